"""The options that attach a run to a saved index."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from undup.config.rule import check_boolean
from undup.errors import InputError

BATCH_SEPARATOR = "::"
"""Separates a batch's name from that of one of its files, in markers."""


@dataclass(frozen=True)
class IndexOptions:
    location: str
    batch_name: str | None = None
    """None derives the name from the inputs."""
    updates_index: bool = True


def parse_index_options(settings: Mapping[str, Any]) -> IndexOptions | None:
    location, name = settings.get("index"), settings.get("batch")
    updates_index = settings.get("update_index", True)
    check_boolean("update-index", updates_index)
    if location is None:
        if name is not None or not updates_index:
            raise InputError("batch and update-index apply to a saved index. Set index too.")
        return None
    if not (isinstance(location, str | os.PathLike) and os.fspath(location)):
        raise InputError(f"index is {location!r}; use a directory's path or URL.")
    if name is not None and not (
        isinstance(name, str) and name.strip() and name.isprintable() and ":" not in name
    ):
        raise InputError(f"batch is {name!r}; use a name without a colon, such as 2025-01.")
    return IndexOptions(os.fspath(location), name, updates_index)
