"""Parsing the values of a `--keep-by` field, as numbers or as dates."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from undup.config.keep_by import DATE_ORDERS, DECIMAL_COMMA, DECIMAL_POINT
from undup.corpus.records.dates import AMBIGUOUS, map_distinct, parse_timestamps, take_values
from undup.kernels.arrays import F64, U8, Bools


class ValueType(IntEnum):
    MISSING = 0
    NUMBER = 1
    POINT_NUMBER = 2
    """A string such as 1.234, which is an integer where numbers have a decimal comma."""
    COMMA_NUMBER = 3
    DATE = 4
    AMBIGUOUS_NUMBER = 5
    AMBIGUOUS_DATE = 6
    INVALID = 7


_MISSING = r"(?i)^(?:|-|--|nan|nat|na|n/a|#n/a|<na>|null|none)$"
_PLAIN_NUMBER = r"(?i)^[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)$"
_POINT_NUMBER = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_NUMBER_CHARACTERS = r"(?i)^(?:[-+\x{2212}]?[\d.,'\x{2019}\s\p{Zs}]+(?:e[+-]?\d+)?%?|true|false)$"
_LONG_INTEGER = r"^-?\d{16,300}$"
_NUMBER_BY_NOTATION = {
    notation: re.compile(
        rf"(?P<integer>[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+))"
        rf"(?:[{decimal}](?P<fraction>\d+))?(?<=\d)(?P<exponent>e[+-]?\d+)?\s*(?P<percent>%?)"
    )
    for notation, decimal, group in ((DECIMAL_POINT, ".", ","), (DECIMAL_COMMA, ",", "."))
}


@dataclass(frozen=True)
class SortValues:
    """Values compare by `major` and then `minor`. `major` is NaN for a missing value."""

    types: U8
    major: F64
    minor: F64
    """What `major` has no precision for: a fraction of a second, or the rest of a long integer."""


def parse_sort_values(texts: pa.Array, is_string: Bools, notation: str | None) -> SortValues:
    """`is_string` is false for the values that their file stores as numbers or dates."""
    texts, count = pc.utf8_trim_whitespace(texts), len(texts)
    values = SortValues(np.zeros(count, np.uint8), np.full(count, np.nan), np.zeros(count))
    is_pending = ~_match_pattern(texts, _MISSING)
    values.types[is_pending] = ValueType.INVALID
    if notation not in DATE_ORDERS:
        is_plain = _match_pattern(texts, _PLAIN_NUMBER)
        if notation == DECIMAL_COMMA:
            is_plain &= ~(is_string & _match_pattern(texts, r"\."))
        _parse_plain_numbers(texts, is_plain, values)
        if notation is None and (is_plain & is_string).any():
            values.types[is_string & _match_pattern(texts, _POINT_NUMBER)] = ValueType.POINT_NUMBER
        if (is_pending := is_pending & ~is_plain).any():
            is_candidate = is_pending & _match_pattern(texts, _NUMBER_CHARACTERS)
            _parse_formatted_numbers(texts, is_candidate, notation, values)
    if notation in (None, *DATE_ORDERS):
        indices = np.flatnonzero(values.types == ValueType.INVALID)
        if len(indices):
            seconds, values.minor[indices] = parse_timestamps(take_values(texts, indices), notation)
            values.major[indices] = seconds
            values.types[indices[np.isfinite(seconds)]] = ValueType.DATE
            values.types[indices[seconds == AMBIGUOUS]] = ValueType.AMBIGUOUS_DATE
    return values


def _match_pattern(texts: pa.Array, pattern: str) -> Bools:
    return np.from_dlpack(pc.match_substring_regex(texts, pattern).cast(pa.uint8())).astype(
        np.bool_
    )


def _parse_plain_numbers(texts: pa.Array, is_selected: Bools, values: SortValues) -> None:
    if not len(indices := np.flatnonzero(is_selected)):
        return
    selected = take_values(texts, indices)
    numbers = np.from_dlpack(selected.cast(pa.float64()))
    values.types[indices], values.major[indices] = ValueType.NUMBER, numbers
    if (np.abs(numbers) >= 2**53).any():
        indices = indices[_match_pattern(selected, _LONG_INTEGER)]
        values.minor[indices] = map_distinct(
            take_values(texts, indices), lambda text: int(text) - int(float(text))
        )


def _parse_formatted_numbers(
    texts: pa.Array, is_selected: Bools, notation: str | None, values: SortValues
) -> None:
    """Parse booleans, percentages, and numbers with digit groups or a decimal comma."""
    if not len(indices := np.flatnonzero(is_selected)):
        return
    selected = take_values(texts, indices)
    with_point = map_distinct(selected, lambda text: _parse_number(text, notation or DECIMAL_POINT))
    with_comma = map_distinct(selected, lambda text: _parse_number(text, notation or DECIMAL_COMMA))
    has_point, has_comma = ~np.isnan(with_point), ~np.isnan(with_comma)
    values.major[indices] = np.where(has_point, with_point, with_comma)
    values.types[indices] = np.select(
        [has_point & has_comma & (with_point != with_comma), has_point, has_comma],
        [ValueType.AMBIGUOUS_NUMBER, ValueType.NUMBER, ValueType.COMMA_NUMBER],
        ValueType.INVALID,
    )


def _parse_number(text: str, notation: str) -> float:
    text = text.lower().replace("\u2212", "-")
    if text in ("true", "false"):
        return float(text == "true")
    if not (match := _NUMBER_BY_NOTATION[notation].fullmatch(text)):
        return np.nan
    integer = re.sub(r"[^\d-]", "", match["integer"])
    exponent = int((match["exponent"] or "e0")[1:][:9]) - 2 * bool(match["percent"])
    return float(f"{integer}.{match['fraction'] or 0}e{exponent}")
