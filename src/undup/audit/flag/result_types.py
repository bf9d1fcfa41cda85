"""The schema of flags.json."""

from collections.abc import Mapping
from typing import TypedDict

from undup.audit.corpus_result_types import InputProvenance


class GateCounts(TypedDict):
    documents: int
    too_short_documents: int
    reposts: int
    eligible: int
    too_short: int
    fires: int
    fire_rate: float | None


class FlagCounts(TypedDict):
    format_version: int
    settings: Mapping[str, object]
    listed: int
    notes: list[str]
    total: GateCounts
    sources: dict[str, GateCounts]


class FlagSummary(FlagCounts, InputProvenance):
    pass
