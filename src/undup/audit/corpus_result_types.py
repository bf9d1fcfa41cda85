"""The schema of audit.json for a user's corpus."""

from typing import NotRequired, TypedDict

from undup.audit.result_types import (
    BlindBand,
    DilutionRow,
    FilterChainRow,
    FireRow,
    NestingRow,
    NullResult,
    RegisterResult,
    Template,
)


class FrameResult(TypedDict):
    sampled: bool
    nesting: NestingRow
    dilution: DilutionRow


class FlagsByUnit(TypedDict):
    real: FireRow
    planted: RegisterResult


class SourceFlags(TypedDict):
    sampled: bool
    documents: int
    prevalence: float
    """The prevalence at which the page shows the planted register."""
    words: FlagsByUnit
    bigrams: FlagsByUnit
    chain: list[FilterChainRow]


class SourceResult(TypedDict):
    """Only sampled sources have `templates`, `bigrams` and `flags`."""

    documents: int
    distinct: int
    share: float
    blind_band: BlindBand
    words: FrameResult
    templates: NotRequired[list[Template]]
    bigrams: NotRequired[FrameResult]
    flags: NotRequired[SourceFlags]


class CorpusFlags(TypedDict):
    sampled: bool
    documents: int
    real: FireRow


class SampledNulls(NullResult):
    sampled: bool
    added_copies: int


class RecordedSettings(TypedDict):
    frame_share: float
    frame_min: int
    dice: float
    residue: int
    ngram: int
    sample: int
    max_sources: int
    register: str | None
    carriers: str
    pairs: int
    seed: int
    tokenizer: str
    strip_markup: bool
    sampled_characters: int


class CorpusMeasurements(TypedDict):
    format_version: int
    subject: str
    version: str
    settings: RecordedSettings
    documents: int
    distinct: int
    sources: dict[str, SourceResult]
    """Largest first."""
    flags: CorpusFlags
    nulls: SampledNulls


class InputFileRow(TypedDict):
    file: str
    url: str
    size: int


class InputProvenance(TypedDict):
    """The files that were read and skipped. flags.json has the same keys."""

    bad_records: int
    text_fields: tuple[str, ...]
    inputs: list[InputFileRow]
    listed_inputs: list[str]
    passed_over: list[dict[str, str]]


class AuditResult(CorpusMeasurements, InputProvenance):
    pass
