"""The schema of audit.json for the study."""

from collections.abc import Sequence
from typing import TypedDict

from undup.audit.result_types import BlindBand, DilutionRow, NestingRow, NullResult, RegisterResult
from undup.config.audit_settings import NgramKind

AcceptedRange = tuple[float, float]


class NestingAt(NestingRow):
    frame_share: float


class BookFrames(TypedDict):
    nesting: list[NestingAt]
    dilution: DilutionRow


class BookRow(TypedDict):
    book: str
    documents: int
    share: float
    words: BookFrames
    bigrams: BookFrames


class SweepStep(NestingRow):
    books: int
    share: float


class StudyFrames(TypedDict):
    documents: int
    frame_share: float
    pools: list[BookRow]
    sweep: dict[NgramKind, list[SweepStep]]


class CommunityResult(TypedDict):
    documents: int
    share: float
    blind_band: BlindBand
    words: RegisterResult
    bigrams: RegisterResult


class StudyRegisters(TypedDict):
    documents: int
    frame_share: float
    dice: float
    residue: int
    communities: dict[str, CommunityResult]


class NullRuns(TypedDict):
    seeds: int
    mean: NullResult
    """The mean over the runs, so counts and booleans may be fractions."""
    runs: list[NullResult]


class ReferenceComparison(TypedDict):
    quantity: str
    published: str
    ours: Sequence[float | None]
    accepted: Sequence[AcceptedRange]
    within: bool


class StudyMeasurements(TypedDict):
    format_version: int
    subject: str
    seed: int
    books: list[dict[str, str]]
    frames: StudyFrames
    registers: StudyRegisters
    nulls: NullRuns


class StudyResult(StudyMeasurements):
    reference: list[ReferenceComparison]
