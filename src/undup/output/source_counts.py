"""The summary's counts for each source, in memory and as JSON, for any number of sources."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from undup.engine.executor import Executor

_BYTES_PER_SOURCE = 500
_UNACCOUNTED_SOURCE_COUNT = 200_000
"""This many fit in the tasks' share of the lowest cap, which is idle when they are counted."""


class _SharedKeyCounts:
    """Attribute dictionaries of one class share their keys: 200 bytes each instead of 640."""


def reserve_source_memory(executor: Executor, source_count: int) -> None:
    if (excess_count := source_count - _UNACCOUNTED_SOURCE_COUNT) > 0:
        executor.reserve_driver_memory(
            _BYTES_PER_SOURCE * excess_count, f"Counting {source_count:,} sources"
        )


def compact_counts(counts: Mapping[str, Any]) -> dict[str, Any]:
    """Return an equal dictionary that takes less memory."""
    instance = _SharedKeyCounts()
    for key, value in counts.items():
        setattr(instance, key, value)
    return vars(instance)


def compact_if_counts(json_object: dict[str, Any]) -> dict[str, Any]:
    """An `object_hook` for reading a summary."""
    is_counts = isinstance(json_object.get("percent_of_source"), float)
    return compact_counts(json_object) if is_counts else json_object


def iterate_source_lines(sources: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """Yield a JSON object in pieces, with one line for each source."""
    yield "{"
    for index, (name, counts) in enumerate(sources.items()):
        yield f"{',' if index else ''}\n    {json.dumps(name)}: {json.dumps(counts)}"
    yield "\n  }"
