"""Reading many small local files into one buffer, and writing them from one."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from undup.kernels.arrays import I64, U8, Bools


def read_files(paths: Sequence[str], data: U8, starts: I64, stops: I64) -> Bools:
    """Read file `i` into `data[starts[i]:stops[i]]`. Returns which files had exactly that size.

    To detect a file that has grown, `data[stops[i]]` may be overwritten too. An unreadable file
    gives False.
    """
    has_expected_size, view = np.zeros(len(paths), np.bool_), data.data
    for index, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
        with suppress(OSError), open(paths[index], "rb") as file:
            has_expected_size[index] = file.readinto(view[start : stop + 1]) == stop - start
    return has_expected_size


def write_files(paths: Sequence[str], data: U8, offsets: I64) -> None:
    """Write `data[offsets[i]:offsets[i + 1]]` to `paths[i]`, whose directory must exist."""
    view = data.data
    for path, (start, stop) in zip(paths, pairwise(offsets.tolist()), strict=True):
        with open(path, "wb") as file:
            file.write(view[start:stop])
