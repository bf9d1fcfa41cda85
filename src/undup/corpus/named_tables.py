"""Resolution of the `data` and `reference` arguments of `dedup` to named tables."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from undup.corpus.dataframes import is_table, is_table_mapping
from undup.errors import InputError

DATA_NAME = "data"
"""The file name and the default source of data that has no splits."""
REFERENCE_NAME = "reference"
REFERENCE_PATH_MESSAGE = (
    "reference names a file, but dedup takes documents in memory. Load the file, as with "
    "datasets.load_dataset, or use undup.run."
)


def list_input_tables(data: Any) -> list[tuple[str, Any]]:
    """Return the name and the table of each split, or else `data` under `DATA_NAME`."""
    if is_table_mapping(data):
        return [(str(name), table) for name, table in data.items()]
    return [(DATA_NAME, data)]


def iterate_reference_tables(value: Any, name: str = REFERENCE_NAME) -> Iterator[tuple[str, Any]]:
    """Yield the tables within `value`, named like paths: `reference/old/train`, `reference/0`."""
    if is_table_mapping(value):
        members = list(value.items())
    elif isinstance(value, list | tuple) and value and all(map(_is_collection, value)):
        members = list(enumerate(value))
    elif is_location(value):
        raise InputError(REFERENCE_PATH_MESSAGE)
    else:
        yield name, value
        return
    for key, member in members:
        yield from iterate_reference_tables(member, f"{name}/{key}")


def _is_collection(value: Any) -> bool:
    """Whether an item of a list holds many documents. Any other dictionary is one record."""
    return is_table_mapping(value) if isinstance(value, Mapping) else is_table(value)


def is_location(value: Any) -> bool:
    """Whether `value` is a path, or a list of existing paths, which must not be read as texts."""
    if isinstance(value, list | tuple):
        return bool(value) and all(
            isinstance(item, os.PathLike) or (isinstance(item, str) and os.path.exists(item))
            for item in value
        )
    return isinstance(value, str | os.PathLike)
