"""Writes an audit's result, which consists of plain JSON values, to audit.json and audit.html."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from undup.storage.atomic_output import write_files

AUDIT_FORMAT_VERSION = 1
AUDIT_PAGE_FILE = "audit.html"
AUDIT_JSON_FILE = "audit.json"
AUDIT_FILES = (AUDIT_PAGE_FILE, AUDIT_JSON_FILE)
_LONG_TABLE_KEYS = ("ladder", "cells")


def write_audit_files(
    output_directory: str,
    result: Mapping[str, object],
    page: str,
    input_urls: Iterable[str],
    overwrite: bool,
) -> None:
    encoded = json.dumps(_pack_tables(result), allow_nan=False, separators=(",", ":")) + "\n"
    contents = {AUDIT_PAGE_FILE: page.encode(), AUDIT_JSON_FILE: encoded.encode()}
    write_files(output_directory, contents, input_urls=input_urls, overwrite=overwrite)


def _pack_tables(value: Any, key: str = "") -> Any:
    """Recursively rewrite long tables as `columns` and `rows`, which takes a fifth of the size."""
    if isinstance(value, dict):
        return {name: _pack_tables(child, name) for name, child in value.items()}
    if isinstance(value, list) and key in _LONG_TABLE_KEYS:
        columns = list(value[0]) if value else []
        return {"columns": columns, "rows": [list(row.values()) for row in value]}
    return [_pack_tables(child) for child in value] if isinstance(value, list) else value
