"""Parsing the overrides that a user wrote, with the readers of the input formats."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from undup.config.reader_options import ReaderOptions
from undup.corpus.discovery.files import File, FileName
from undup.corpus.formats.tree import MALFORMED
from undup.corpus.reader import format_locations
from undup.corpus.sequential_reader import read_file_batches
from undup.errors import InputError
from undup.storage import listing
from undup.storage import paths as storage

OverrideSource = str | os.PathLike[str] | Iterable[Mapping[str, object]]
"""The path or URL of an overrides file, or its rows."""

KEEP, DROP = "keep", "drop"
_KEYS = ("action", "file", "row", "id")
_READER_OPTIONS = ReaderOptions(text_fields=_KEYS[:1], answer_fields=_KEYS[1:])
_BATCH_BYTES = 1 << 20
_FORMAT_ADVICE = "Each override needs file and row, or id, and an action of keep or drop"
_TEXT_FIELD_ADVICE = re.compile(r"(?:Name|Select) one with --text-field.*")
_ROW_NUMBER = re.compile(
    r"\+?(?:(\d{1,18})(?:\.0+|,00?)?|(\d{1,3}(?:[,'\u2019\s]\d{3}){1,5})(?:\.0+)?)"
)
_AMBIGUOUS_ROW_NUMBER = re.compile(r"[1-9]\d{0,2}\.000")


@dataclass(frozen=True)
class OverrideRequest:
    """One row of an overrides file. It has `file` and `row`, or `id`, or all three."""

    action: str
    file: str
    row: int | None
    id: str
    format_location: Callable[[], str]
    """Lazy, because a line number requires reading the file again."""

    def build_error(self, message: str) -> InputError:
        return InputError(f"{self.format_location()}: {message}")


def read_override_requests(source: OverrideSource) -> list[OverrideRequest]:
    """Raises InputError for a row that is malformed. Blank rows are skipped."""
    if isinstance(source, str | os.PathLike):
        rows = _iterate_file_rows(_describe_file(os.fspath(source)))
    else:
        rows = _iterate_mappings(source)
    try:
        return [_parse_request(values, locate) for values, locate in rows]
    except InputError as error:
        raise InputError(_TEXT_FIELD_ADVICE.sub(f"{_FORMAT_ADVICE}.", str(error))) from None


def _describe_file(location: str) -> File:
    url, name = storage.make_absolute(location), FileName.from_path(location)
    if not (storage.path_exists(url) and (entry := listing.stat_file(url))):
        raise InputError(f"The overrides file {location} does not exist, or is a directory.")
    if name.format is None or name.format == "text":
        raise InputError(
            f"The overrides file {location} needs the extension .jsonl, .json, .csv, .tsv or "
            ".parquet, which selects its format."
        )
    return File(location, url, entry.size, entry.version, "", False, name.format, name.compression)


_Row = tuple[dict[str, str], Callable[[], str]]


def _iterate_mappings(rows: object) -> Iterator[_Row]:
    for index, item in enumerate(rows if isinstance(rows, Iterable) else [rows]):
        if not isinstance(item, Mapping):
            raise InputError("overrides must be a file's path, or a list of dictionaries.")
        values = {key: "" if item.get(key) is None else str(item[key]) for key in _KEYS}
        yield values, partial("overrides[{}]".format, index)


def _iterate_file_rows(file: File) -> Iterator[_Row]:
    def format_location(offset: int) -> str:
        return format_locations(file, [offset])[0]

    for batch in read_file_batches(file, _READER_OPTIONS, _BATCH_BYTES):
        tree, _ = batch.records.parse_trees(batch.fields)
        columns = {
            field.name: tree.factorize_values(tree.resolve_path(field.path))
            for field in batch.fields.text
            if field.name in _KEYS
        }
        kinds = tree.get_kinds(tree.roots).tolist()
        for index, (kind, start) in enumerate(zip(kinds, batch.spans[:, 0].tolist(), strict=True)):
            locate = partial(format_location, start + batch.records.get_start_offset(index))
            if kind == MALFORMED:
                raise InputError(f"{locate()}: {batch.records.describe_error(index)}.")
            values = {key: labels[codes[index]] for key, (codes, labels) in columns.items()}
            if file.format == "json" or any(map(str.strip, values.values())):
                yield dict.fromkeys(_KEYS, "") | values, locate


def _parse_request(values: Mapping[str, str], locate: Callable[[], str]) -> OverrideRequest:
    action, row_text = values["action"].strip(), values["row"].strip()
    if action.lower() not in (KEEP, DROP):
        raise InputError(f"{locate()}: action is {action!r}; use keep or drop.")
    if not (values["file"] and row_text) and (row_text or not values["id"]):
        raise InputError(f"{locate()}: this names no document. {_FORMAT_ADVICE}.")
    match = _ROW_NUMBER.fullmatch(row_text)
    if row_text and (not match or _AMBIGUOUS_ROW_NUMBER.fullmatch(row_text)):
        raise InputError(
            f"{locate()}: row is {row_text!r}; use a whole number from 0, without separators."
        )
    row = int(re.sub(r"\D", "", match[1] or match[2])) if match else None
    return OverrideRequest(action.lower(), values["file"], row, values["id"], locate)
