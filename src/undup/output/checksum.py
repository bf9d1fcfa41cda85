"""The checksum that ties a run's markers to its summary.

It covers which rows of which files are dropped, and not the markers' bytes, so markers that another
tool has saved again still pass. It catches accidents: whoever can edit the summary can forge it.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

from undup.kernels.arrays import I32, I64

CHECKSUM_KEY = "markers_checksum"
"""Its key in the summary."""


def compute_rows_checksum(dropped: Iterable[tuple[int, I64]]) -> str:
    """Hash `dropped`: pairs of a file index and its dropped rows, all ascending."""
    checksum = hashlib.sha256()
    for file_index, rows in dropped:
        if len(rows):
            checksum.update(np.concatenate([[file_index, len(rows)], rows], dtype="<i8").data)
    return checksum.hexdigest()


def compute_documents_checksum(dropped: I64 | I32, file_offsets: I64) -> str:
    """Like `compute_rows_checksum`, for ascending document indices."""
    drop_offsets = dropped.searchsorted(file_offsets)
    return compute_rows_checksum(
        (
            file_index,
            dropped[drop_offsets[file_index] : drop_offsets[file_index + 1]]
            - file_offsets[file_index],
        )
        for file_index in np.flatnonzero(np.diff(drop_offsets)).tolist()
    )
