"""The instruments' results, as typed in audit.json. None is a rate with a zero denominator.

docs/audit.md defines the terms: frame, hidden, confined, register, carrier, residue and fire.
"""

from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict, TypeVar

_Row = TypeVar("_Row", bound=Mapping[str, object])

PairSampling = Literal["affected", "source"]
"""Whether pairs are drawn from a register's carriers, or from their whole source."""
PairRelation = Literal["control", "class", "near_duplicates"]
"""Reference pairs: from two communities, from one source, or those that the scan found."""
DilutionPoint = tuple[float, float, bool]
"""A unit's frequency in a source and in the corpus, and whether it is confined."""

BlindBand = TypedDict(
    "BlindBand", {"critical": float | None, "from": float | None, "below": float | None}
)
"""The prevalences at which a confined unit is hidden; see `compute_blind_band`."""


class NestingRow(TypedDict):
    """The sizes, in units, of the two frames and of their set differences."""

    corpus_frame: int
    source_frame: int
    corpus_only: int
    source_only: int
    hidden_fraction: float | None
    """`source_only / source_frame`."""


class DilutionRow(TypedDict):
    """Counts of one source's distinct units."""

    units: int
    confined: int
    confined_fraction: float | None
    confined_in_frame: int
    confined_hidden: int
    largest_error: float | None
    """The maximum difference between a confined unit's corpus frequency and the law's value."""
    points: NotRequired[list[DilutionPoint]]


class Template(TypedDict):
    """A passage that recurs word for word in one source, quoted from `file` and `row`."""

    passage: list[tuple[str, bool]]
    """Text segments, each with whether it is hidden."""
    cut: bool
    """Whether `passage` is only the start of the template."""
    words: int
    units: int
    hidden_units: int
    reaches_residue: bool
    documents: int
    """The number of the source's distinct texts that contain the whole template."""
    quote_documents: int
    """The number that contain `passage`."""
    prevalence: float
    share_of_document: float
    """`units` over the distinct units of the quoted document."""
    file: str
    row: int


class FireRow(TypedDict):
    """How many pairs were tested, passed the first gate, and fired at each frame level."""

    sampled: int
    eligible: int
    fires_none: int
    fires_corpus: int
    fires_source: int
    induced: int
    """The fires that the corpus level adds: negative if its frame removes more."""
    eligible_rate: float | None
    """`induced / eligible`."""
    pass_fraction: float | None
    """`eligible / sampled`."""


class TrialParameters(TypedDict):
    """How a register was injected and scored."""

    prevalence: float
    sampling: PairSampling
    frame_share: float


class LadderRow(TrialParameters, FireRow):
    """The fires of one trial at one Dice threshold."""

    dice: float
    carriers: int


class GridCell(TrialParameters, FireRow):
    """The fires of one trial at one Dice threshold and one residue threshold."""

    dice: float
    residue: int
    largest_residue_none: int | None
    largest_residue_corpus: int | None
    largest_residue_source: int | None


class GridResult(TypedDict):
    cells: list[GridCell]
    beyond_register: int
    """The number of cells whose residue threshold exceeds the register's units."""
    induced_beyond_register: int
    """How many of those have induced fires, which the register alone cannot cause."""


class CertificateCell(TypedDict):
    """Whether the corpus frame misses the register: by the dilution law, and as counted."""

    frame_share: float
    prevalence: float
    predicted_hidden: bool
    observed_hidden: bool
    in_source_frame: bool


class PrevalenceBracket(TypedDict):
    """The tested prevalences on either side of the critical one, θ/s."""

    frame_share: float
    critical: float | None
    last_hidden: float | None
    first_visible: float | None


class Certificate(TypedDict):
    cells: list[CertificateCell]
    agreements: int
    """The number of cells whose prediction equals the observation."""
    brackets: list[PrevalenceBracket]


class CopyControlRow(TypedDict):
    """Whether a document of `units` units fires against its exact or edited copy."""

    frame_share: float
    copy: str
    units: int
    fires_none: bool
    fires_corpus: bool
    fires_source: bool


class RegisterResult(TypedDict):
    """Every instrument that injects a register, for one source and one kind of unit."""

    register_units: int
    ladder: list[LadderRow]
    certificate: Certificate
    grid: GridResult
    copy_controls: list[CopyControlRow]


class FilterChainRow(TypedDict):
    """The pairs whose documents both have at least `floor` units outside the corpus frame."""

    floor: int
    null_survival: float | None
    """The fraction of random pairs that pass the floor and are not copies."""
    naive: int
    """The number of pairs found, before the floor."""
    one_sided: int
    """How many of those pass it."""
    matched: float | None
    """`one_sided * null_survival`."""
    inflation: float | None
    """`1 / null_survival`."""


class MedianInterval(TypedDict):
    """A 95% interval of the median Dice similarity, from resampling the pairs' sources."""

    pairs: int
    groups: int
    low: float | None
    median: float | None
    high: float | None


class IntervalResult(TypedDict):
    all: MedianInterval
    non_identical: MedianInterval
    transfers: bool | None
    """Whether the interval of all pairs contains the median of the non-identical ones."""
    poisson_one_sided: float
    """The 95% upper bound on the expected number of non-identical pairs."""
    poisson_two_sided: float
    """The upper end of the two-sided 95% interval of that number."""


class CalibrationCell(TypedDict):
    """How often reference pairs score below one null model. An unbiased model gives 0.5."""

    references: int
    below_median: float | None
    rank: float | None


CalibrationResult = TypedDict(
    "CalibrationResult",
    {
        "control": dict[str, CalibrationCell],
        "class": dict[str, CalibrationCell],
        "near_duplicates": dict[str, CalibrationCell],
        "controls_calibrated": bool | None,
    },
)
"""For each `PairRelation`, the cells by null model."""


class NullResult(TypedDict):
    """The null instruments, on the `scan_pairs` similar pairs among `documents`."""

    documents: int
    scan_pairs: int
    non_identical: int
    chain: list[FilterChainRow]
    intervals: IntervalResult
    calibration: CalibrationResult


def select_matching_rows(rows: list[_Row], **conditions: object) -> list[_Row]:
    """Return the rows that have the given value under every key of `conditions`."""
    return [row for row in rows if all(row[key] == value for key, value in conditions.items())]
