"""Filtering the rows of Arrow data of any type."""

from typing import Any

import numpy as np
import pyarrow as pa

from undup.kernels.arrays import Bools


def filter_rows(rows: Any, keep_mask: Bools) -> Any:
    """Return the rows where `keep_mask` is set, of an array, chunked array, batch or table."""
    bits = pa.py_buffer(np.packbits(keep_mask, bitorder="little"))
    try:
        return rows.filter(pa.Array.from_buffers(pa.bool_(), len(keep_mask), [None, bits]))
    except pa.ArrowNotImplementedError:
        # Arrow has no filter kernel for view types, but can slice and concatenate any type.
        kept_ranges = np.flatnonzero(np.diff(keep_mask, prepend=False, append=False)).reshape(-1, 2)
    kept_slices = [rows[start:stop] for start, stop in kept_ranges.tolist()] or [rows[:0]]
    if isinstance(rows, pa.ChunkedArray):
        return pa.chunked_array([chunk for part in kept_slices for chunk in part.chunks], rows.type)
    if isinstance(rows, pa.Table):
        return pa.concat_tables(kept_slices).combine_chunks()
    if isinstance(rows, pa.Array):
        return pa.concat_arrays(kept_slices)
    return pa.concat_batches(kept_slices)
