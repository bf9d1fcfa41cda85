"""Batches of named arrays, which tasks produce, and their schemas."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike

from undup.kernels.arrays import Array

ColumnBatch = dict[str, Array]
"""One-dimensional, contiguous arrays by column name. Their lengths may differ.

The arrays may be scratch buffers: the engine copies them before their thread runs another step.
"""

Schema = Mapping[str, DTypeLike]


def check_batch(batch: ColumnBatch, schema: Schema | None = None) -> None:
    """Raise `ValueError` unless `batch` can be stored, and has exactly the columns of `schema`."""
    for column, array in batch.items():
        if array.ndim != 1 or not array.flags.c_contiguous or array.dtype.kind not in "biufS":
            raise ValueError(f"column {column!r} is not a contiguous 1-D array of a primitive type")
    if schema is not None:
        actual = {(column, array.dtype.name) for column, array in batch.items()}
        expected = {(column, np.dtype(dtype).name) for column, dtype in schema.items()}
        if actual != expected:
            raise ValueError(
                f"the batch has the columns {sorted(actual - expected)}, "
                f"but the schema has {sorted(expected - actual)}"
            )
