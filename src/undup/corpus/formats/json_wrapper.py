"""A JSON object that only wraps the array of records, such as `{"version": 1, "data": [...]}`."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from undup.config.reader_options import BenchmarkReaderOptions, ReaderOptions
from undup.corpus.formats.stream_buffer import StreamBuffer
from undup.corpus.records.fields import FieldSelectionError, normalize_name, select_fields
from undup.errors import InputError

_ARRAY_KEYS = {"data", "records", "rows", "items", "examples", "instances", "documents", "texts"}
"""An array under one of these keys holds the records, whatever fields its first item has."""

_MEMBER_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_ARRAY_START = re.compile(r'\[\s*(?=[{"\]])')
_OBJECT_END = re.compile(r"\s*\}\s*")
_decode_value = json.JSONDecoder(parse_int=float).raw_decode


def find_wrapped_array(head: bytes, reader_options: ReaderOptions) -> int | None:
    """Return the offset after the `[` of the records in the object that `head` starts with.

    Returns None if there is no such array, or if the object is itself a record.
    """
    text = head.decode("utf-8", "surrogateescape")
    keys: list[str] = []
    position, array_position = 0, None
    with suppress(ValueError, RecursionError):  # The head can end within a value.
        while member := _MEMBER_KEY.match(text, position):
            keys.append(json.loads(member[1]))
            if _has_text_field(keys, reader_options):
                return None
            if array_position is None and (array := _ARRAY_START.match(text, member.end())):
                is_known_key = keys[-1].lower() in _ARRAY_KEYS
                if is_known_key or _is_record(
                    _decode_first_item(text, array.end()), reader_options
                ):
                    array_position = member.end() + 1
            _, position = _decode_value(text, member.end())
        if (end := _OBJECT_END.match(text, position)) and end.end() < len(text):
            return None  # More objects follow, so this is JSON Lines.
    if array_position is None:
        return None
    return len(text[:array_position].encode("utf-8", "surrogateescape"))


def check_wrapper_suffix(
    buffer: StreamBuffer, suffix: bytes, reader_options: ReaderOptions
) -> None:
    """Raise unless `suffix`, which follows the array, closes the wrapper and holds no records."""
    try:
        members = json.loads(b'{"": 0' + suffix, parse_int=float)
    except (ValueError, RecursionError):
        raise InputError(
            f"{buffer.format_location(buffer.position)}: the object around the array of records "
            "is truncated or invalid, or more JSON follows it. Write the file again."
        ) from None
    for key, value in members.items():
        has_records = isinstance(value, list) and value and _is_record(value[0], reader_options)
        if has_records or _has_text_field([key], reader_options):
            raise InputError(
                f"{buffer.format_location(buffer.position)}: both the array that ends here "
                f"and the member {key!r} hold text. Write each array of records to its own file."
            )


def _decode_first_item(text: str, position: int) -> Any:
    return None if text[position] == "]" else _decode_value(text, position)[0]


def _is_record(value: Any, reader_options: ReaderOptions) -> bool:
    """A chat turn has a text field too, but is only a part of a record."""
    is_object = isinstance(value, dict) and "role" not in value
    return is_object and _has_text_field(value, reader_options)


def _has_text_field(keys: Iterable[str], reader_options: ReaderOptions) -> bool:
    if isinstance(reader_options, BenchmarkReaderOptions):
        return not reader_options.question_names.isdisjoint(map(normalize_name, keys))
    try:
        select_fields(tuple(dict.fromkeys(keys)), reader_options)
    except FieldSelectionError as error:
        return error.is_ambiguous
    return True
