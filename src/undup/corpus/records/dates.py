"""Parsing dates and times. Only each distinct date and time zone is parsed in Python."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from undup.kernels.arrays import F64

INVALID, AMBIGUOUS = np.nan, np.inf
"""The results for a text that is not a date, and for one whose component order is unknown."""

_SECONDS_PER_DAY = 86_400
_TIME_START = r"(?i)(?:t|[\s,]+(?:at\s+)?)\d{1,2}:\d\d.*"
_TIME = (
    r"(?i)^(?:t|[\s,]+(?:at\s+)?)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?(?P<suffix>(?:\D.*)?)$"
)
_SUFFIX = re.compile(
    r"\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?P<zone>[a-z]*)\s*"
    r"(?:(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)?\s*(?:\(.*\)|\[.*\])?"
)
_TRAILING_YEAR = r"(?i)^(.*[a-z]{3}\s+\d{1,2})(\s+\d{1,2}:\d\d.*)\s(\d{4})$"
_ZONE_HOURS = {"": 0, "z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "jst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5}
_ZONE_HOURS |= {"mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_FILLER = re.compile(
    r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b|\bof\b"
    r"|(?<=\d)(?:st|nd|rd|th)\b|[年月日년월일]|[,./-]"
)
_FIRST_TWO_DIGIT_YEAR = 1969
"""As in POSIX: 69 is 1969, and 68 is 2068."""


def parse_timestamps(texts: pa.Array, order: str | None) -> tuple[F64, F64]:
    """Return whole seconds since 0001-01-01 UTC, or `INVALID` or `AMBIGUOUS`, and their fractions.

    `order` is one of `DATE_ORDERS`, or None. A time without a zone is in UTC.
    """
    is_ctime = pc.match_substring_regex(texts, r"^[A-Za-z].*:.* \d{4}$")
    if pc.any(is_ctime).as_py():
        texts = pc.replace_substring_regex(texts, _TRAILING_YEAR, r"\1 \3\2")
    dates = pc.replace_substring_regex(texts, _TIME_START, "", max_replacements=1)
    seconds = map_distinct(dates, lambda text: _parse_date(text, order)) * _SECONDS_PER_DAY
    fractions, date_lengths = np.zeros(len(texts)), np.from_dlpack(pc.binary_length(dates))
    has_time = date_lengths < np.from_dlpack(pc.binary_length(texts))
    for length in np.unique(date_lengths[has_time & np.isfinite(seconds)]).tolist():
        indices = np.flatnonzero(has_time & (date_lengths == length))
        selected = take_values(texts, indices).cast(pa.large_binary())
        times = pc.binary_replace_slice(selected, 0, length, b"").cast(pa.large_string())
        time_seconds, fractions[indices] = _parse_times(times)
        seconds[indices] += time_seconds
    return seconds, fractions


def take_values(values: pa.Array, indices: np.ndarray) -> pa.Array:
    """`Array.take` would import pandas to convert `indices`."""
    buffer = pa.py_buffer(np.ascontiguousarray(indices, np.int64))
    return values.take(pa.Array.from_buffers(pa.int64(), len(indices), [None, buffer]))


def map_distinct(texts: pa.Array, parse: Callable[[str], float]) -> F64:
    """Apply `parse` to each of `texts`, with one call for each distinct text. Null is `INVALID`."""
    encoded = pc.dictionary_encode(texts, null_encoding="encode")
    values = [INVALID if text is None else parse(text) for text in encoded.dictionary.to_pylist()]
    return np.array(values, np.float64)[np.from_dlpack(encoded.indices).astype(np.int64)]


def _parse_times(texts: pa.Array) -> tuple[F64, F64]:
    hours, minutes, seconds, fractions, suffixes = pc.extract_regex(texts, _TIME).flatten()
    hour, minute, second = (
        map_distinct(part, lambda digits: int(digits or 0)) for part in (hours, minutes, seconds)
    )
    half_day = map_distinct(suffixes, _parse_half_day)
    is_valid = (hour <= np.where(half_day < 0, 24, 12)) & (minute < 60) & (second <= 60)
    hour = np.where(half_day < 0, hour, hour % 12 + 12 * half_day)
    total = hour * 3600 + minute * 60 + second - map_distinct(suffixes, _parse_utc_offset)
    decimals = pc.binary_replace_slice(fractions, 0, 0, "0.").cast(pa.float64())
    fraction = np.frombuffer(decimals.buffers()[1], np.float64, len(decimals))
    return np.where(is_valid, total, INVALID), fraction


def _parse_half_day(suffix: str) -> int:
    """Return 0 for a.m., 1 for p.m., and -1 for a 24-hour time."""
    match = _SUFFIX.fullmatch(suffix.lower())
    return "ap".index(match["half"]) if match and match["half"] else -1


def _parse_utc_offset(suffix: str) -> float:
    match = _SUFFIX.fullmatch(suffix.lower())
    if not match or match["zone"] not in _ZONE_HOURS:
        return INVALID
    if not match["sign"]:
        return 3600 * _ZONE_HOURS[match["zone"]]
    seconds = 3600 * int(match["hours"]) + 60 * int(match["minutes"] or 0)
    return -seconds if match["sign"] == "-" else seconds


@lru_cache(maxsize=1 << 15)
def _parse_date(text: str, order: str | None) -> float:
    """Return the date's ordinal. Without `order`, every order that is valid must agree."""
    components = re.findall(r"[0-9]+|[^\s0-9]+", _FILLER.sub(" ", text.lower()))
    if len(components) == 1 and len(digits := components[0]) == 8 and order:
        year_start = 0 if order == "ymd" else 4
        rest = digits[:year_start] + digits[year_start + 4 :]
        components = [digits[year_start : year_start + 4], rest[:2], rest[2:]]
        return _convert_to_ordinal(components, "y" + order.replace("y", "")) or INVALID
    if len(components) == 3:
        has_leading_year = len(components[0]) == 4 and components[0].isdigit()
        orders = ["ymd"] if has_leading_year else [order] if order else ["dmy", "mdy", "ymd"]
        if len(components[2]) == 4 and not all(map(str.isdigit, components)):
            orders = ["dmy", "mdy"]  # The month is named.
    else:
        has_year = any(len(part) == 4 and part.isdigit() for part in components)
        orders = ["ym", "my", *["y"] * bool(order)] if has_year else []
    ordinals = {_convert_to_ordinal(components, candidate) for candidate in orders} - {0}
    return AMBIGUOUS if len(ordinals) > 1 else ordinals.pop() if ordinals else INVALID


def _convert_to_ordinal(components: list[str], order: str) -> int:
    """Return 0 if `components` are not a date in this `order`. A missing day or month is 1."""
    with suppress(ValueError):
        values = {"m": "1", "d": "1"} | dict(zip(order, components, strict=True))
        year, month, day = values["y"], values["m"], values["d"]
        if len(month) >= 3:
            month = str([name.startswith(month) for name in _MONTHS].index(True) + 1)
        if len(year) == 2:
            year = str(_FIRST_TWO_DIGIT_YEAR + (int(year) - _FIRST_TWO_DIGIT_YEAR) % 100)
        if len(year) == 4 and len(day) <= 2 and (year + month + day).isdigit():
            return date(int(year), int(month), int(day)).toordinal()
    return 0
