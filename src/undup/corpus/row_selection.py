"""The kept rows of data in memory, which may be a `DatasetDict` or a dictionary of columns."""

from collections.abc import Mapping, Sized
from typing import Any

from undup.corpus.dataframes import is_table_mapping, select_rows
from undup.errors import InputError
from undup.kernels.arrays import Bools


def select_kept_rows(data: Any, row_mask: Bools, split_sizes: Mapping[str, int]) -> Any:
    """Filter `data` by `row_mask`, which covers the splits of `split_sizes` in order."""
    if is_table_mapping(data):
        masks = _split_mask(row_mask, split_sizes, list(map(str, data)))
        splits = {name: select_kept_rows(data[name], masks[str(name)], {}) for name in data}
        return type(data)(splits) if hasattr(data, "column_names") else splits
    if isinstance(data, Mapping):
        return {name: select_kept_rows(column, row_mask, {}) for name, column in data.items()}
    rows = data if isinstance(data, Sized) else list(data)
    if len(rows) != len(row_mask):
        raise InputError(f"data has {len(rows):,} rows, but the run had {len(row_mask):,}.")
    return select_rows(rows, row_mask)


def _split_mask(
    row_mask: Bools, split_sizes: Mapping[str, int], names: list[str]
) -> dict[str, Bools]:
    if not split_sizes and len(names) == 1:
        return {names[0]: row_mask}
    masks, offset = {}, 0
    for name, row_count in split_sizes.items():
        masks[name], offset = row_mask[offset : offset + row_count], offset + row_count
    for name in names:
        if name not in masks:
            known_names = ", ".join(map(repr, masks)) or "no splits"
            raise InputError(
                f"data has the split {name!r}, but the run had {known_names}. "
                "Pass the same dictionary to dedup and to filter."
            )
    return masks
