"""Adapters for lists and Arrow, pandas, Polars and `datasets` objects. Imports only Arrow."""

import os
from collections.abc import Iterable, Mapping, Set
from itertools import compress
from typing import Any

import pyarrow as pa

from undup.corpus.formats.arrow_filter import filter_rows
from undup.errors import InputError
from undup.kernels.arrays import Bools

Column = Any
"""A list or an Arrow chunked array: both have a length and slices."""

_LIBRARIES = ("pandas", "polars", "datasets", "pyarrow", "numpy")


def is_table(data: Any) -> bool:
    return isinstance(data, Mapping | pa.Table | pa.RecordBatch) or (
        _get_library(data) in ("pandas", "polars", "datasets")
        and _get_names_attribute(data) is not None
    )


def is_table_mapping(data: Any) -> bool:
    """Whether `data` is a `DatasetDict`, or another dictionary whose values are all tables."""
    return isinstance(data, Mapping) and bool(data) and all(map(is_table, data.values()))


def get_columns(data: Any) -> Mapping[str, Any]:
    """Return a table's columns by name, in their library's type. See `convert_to_column`."""
    if _get_library(data) == "datasets":
        if isinstance(data, Mapping) or not hasattr(data, "__len__"):
            raise InputError(
                "Each split must be one Dataset that is not streamed. Load it without streaming."
            )
        data = data.with_format("arrow")[:]
    if type(data).__name__ == "LazyFrame":
        raise InputError("dedup takes a DataFrame, not a LazyFrame. Call collect() first.")
    if isinstance(data, pa.Table | pa.RecordBatch):  # Lookup fails for a repeated name.
        return dict(zip(data.column_names, data.columns, strict=True))
    names = data if isinstance(data, Mapping) else _get_names_attribute(data)
    return {str(name): data[name] for name in names}


def get_column_names(data: Any) -> tuple[str, ...]:
    """Return a table's column names, including duplicates."""
    return tuple(map(str, data if isinstance(data, Mapping) else _get_names_attribute(data)))


def convert_to_column(values: Any, description: str) -> Column:
    """Convert `values` without copying Arrow buffers. `description` names them in errors."""
    library = _get_library(values)
    if isinstance(values, list):
        return values.copy()  # A `Result` can read it after the caller has modified it.
    if isinstance(values, pa.ChunkedArray):
        return values
    if isinstance(values, pa.Array):
        return pa.chunked_array([values])
    if library == "polars" and str(values.dtype) != "Object":
        return pa.chunked_array(values)
    if library == "pandas" and values.ndim == 1 and values.dtype != object:
        return convert_to_column(pa.array(values), description)
    if library == "datasets" and is_table(source := getattr(values, "source", None)):
        return get_columns(source)[values.column_name]
    if isinstance(values, str | bytes | os.PathLike | Set | Mapping) or is_table(values):
        values = None
    if not isinstance(values, Iterable):
        raise InputError(
            f"The {description} must be a list or a column with one value for each document. "
            "For files, use undup.run."
        )
    return values.tolist() if hasattr(values, "tolist") else list(values)


def select_rows(data: Any, row_mask: Bools) -> Any:
    """Filter a table or column by `row_mask`. Returns a list if its type has no row selection."""
    library = _get_library(data)
    if library == "datasets" and hasattr(data, "select"):
        # `Dataset.select` would interpret a mask as the indices 0 and 1.
        return data.select(row_mask.nonzero()[0])
    if library == "pyarrow":
        return filter_rows(data, row_mask)
    if library == "polars":
        return data.filter(row_mask)
    if library in ("numpy", "pandas"):
        return data[row_mask]
    return list(compress(data, row_mask.tolist()))


def _get_library(value: object) -> str:
    """Return the library that defines the type of `value` or one of its base classes, or ""."""
    packages = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    return next((name for name in packages if name in _LIBRARIES), "")


def _get_names_attribute(data: Any) -> Any:
    attribute = "columns" if _get_library(data) in ("pandas", "polars") else "column_names"
    return getattr(data, attribute) if hasattr(type(data), attribute) else None
