"""Compares the study's results with the published values and with an independent measurement.

The tolerances surround the independent measurement, which used the same editions of the books.
Results of the null instruments are means over the seeds.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from undup.audit.intervals import compute_poisson_bound
from undup.audit.result_types import (
    CalibrationResult,
    NullResult,
    PairRelation,
    select_matching_rows,
)
from undup.audit.study.result_types import (
    AcceptedRange,
    CommunityResult,
    ReferenceComparison,
    StudyFrames,
    StudyMeasurements,
)
from undup.config.audit_settings import NGRAM_KINDS, NgramKind
from undup.report.number_formats import format_number

_Values = Sequence[float | None]
_Communities = Mapping[str, CommunityResult]


def compare_with_reference(result: StudyMeasurements) -> list[ReferenceComparison]:
    return [
        *_compare_documents(result),
        *_compare_nesting(result["frames"]),
        *_compare_dilution(result["frames"]),
        *_compare_sweep(result["frames"]),
        *_compare_ladder(result["registers"]["communities"]),
        *_compare_grid(result["registers"]["communities"]),
        *_compare_nulls(result["nulls"]["mean"]),
        *_compare_calibration(result["nulls"]["mean"]["calibration"]),
    ]


def format_measured(row: ReferenceComparison) -> str:
    return "; ".join(map(_format_value, row["ours"]))


def format_accepted(row: ReferenceComparison) -> str:
    ranges = (
        dict.fromkeys(_format_value(max(bound, 0)) for bound in bounds)
        for bounds in row["accepted"]
    )
    return "; ".join("–".join(ends) for ends in ranges)


def _build_comparison(
    quantity: str, published: str, measured: _Values, accepted: list[AcceptedRange]
) -> ReferenceComparison:
    pairs = zip(measured, accepted, strict=True)
    within = all(value is not None and low <= value <= high for value, (low, high) in pairs)
    return {
        "quantity": quantity,
        "published": published,
        "ours": measured,
        "accepted": accepted,
        "within": within,
    }


def _format_value(value: float | None) -> str:
    if value is None or value >= 100:
        return format_number(value)
    return f"{value:.2g}" if value < 0.001 else f"{round(value, 3):g}"


def _accept_absolute(
    tolerance: float, *values: float, exact_zeros: bool = False
) -> list[AcceptedRange]:
    return [
        (0, 0) if exact_zeros and not value else (value - tolerance, value + tolerance)
        for value in values
    ]


def _accept_relative(tolerance: float, *values: float) -> list[AcceptedRange]:
    return [(value * (1 - tolerance), value * (1 + tolerance)) for value in values]


def _compare_documents(result: StudyMeasurements) -> Iterator[ReferenceComparison]:
    yield _build_comparison(
        "Documents A", "14,684", [result["frames"]["documents"]], _accept_relative(0.01, 14_649)
    )
    measured = [result["registers"]["documents"], result["nulls"]["mean"]["documents"]]
    yield _build_comparison(
        "Documents B; C with copies", "7,521; 4,763", measured, _accept_absolute(2, 7_521, 4_763)
    )


def _compare_nesting(frames: StudyFrames) -> Iterator[ReferenceComparison]:
    def count_non_nested(kind: NgramKind) -> _Values:
        cells = [cell for pool in frames["pools"] for cell in pool[kind]["nesting"]]
        return [
            sum(cell["corpus_only"] > 0 for cell in cells),
            sum(cell["source_only"] > 0 for cell in cells),
        ]

    name = "Non-nested cells of 24, {}: corpus only; book only"
    yield _build_comparison(
        name.format("bigrams"), "24; 24", count_non_nested("bigrams"), _accept_absolute(0, 24, 24)
    )
    yield _build_comparison(
        name.format("words"), "not run", count_non_nested("words"), _accept_absolute(2, 14, 24)
    )


def _compare_dilution(frames: StudyFrames) -> Iterator[ReferenceComparison]:
    rows_by_kind = [[pool[kind]["dilution"] for pool in frames["pools"]] for kind in NGRAM_KINDS]
    confined = [sum(row["confined"] for row in rows) for rows in rows_by_kind]
    accepted = _accept_relative(0.01, 685_813) + _accept_relative(0.25, 376)
    yield _build_comparison("Confined units: words; bigrams", "685,502; 318", confined, accepted)
    error = max(row["largest_error"] or 0 for rows in rows_by_kind for row in rows)
    yield _build_comparison("Dilution error", "8.7e-19", [error], [(0, 1e-12)])
    hidden = [sum(row["confined_hidden"] for row in rows) for rows in rows_by_kind]
    accepted = [
        *_accept_absolute(5, 33),
        (1, confined[1]),
    ]  # Any number of the bigrams, but not none.
    yield _build_comparison("Confined and hidden: words; bigrams", "35; 7", hidden, accepted)


def _compare_sweep(frames: StudyFrames) -> Iterator[ReferenceComparison]:
    def list_hidden_percentages(kind: NgramKind) -> _Values:
        return [100 * (step["hidden_fraction"] or 0) for step in frames["sweep"][kind]]

    name = "Hidden %, 1, 2, 4 and 8 books: {}"
    accepted = _accept_absolute(5, 89.2, 75, 71.4, 0, exact_zeros=True)
    yield _build_comparison(
        name.format("words"), "88.6; 76.0; 68.2; 0", list_hidden_percentages("words"), accepted
    )
    accepted = _accept_absolute(2, 3.8, 3.2, 6.4, 0)
    yield _build_comparison(
        name.format("bigrams"), "3.9; 2.6; 4.9; 0", list_hidden_percentages("bigrams"), accepted
    )


def _compare_ladder(communities: _Communities) -> Iterator[ReferenceComparison]:
    def list_fires(language: str, level: Literal["fires_corpus", "fires_source"]) -> list[float]:
        rows = select_matching_rows(
            communities[language]["words"]["ladder"], frame_share=0.05, dice=0.5
        )
        return [row[level] for row in rows if row["prevalence"] in (0, 0.05, 0.2, 0.5, 1)]

    name = "{} corpus-level fires at φ = 0, .05, .2, .5, 1"
    accepted = _accept_absolute(10, 0, 120, 111, 0, 0, exact_zeros=True)
    yield _build_comparison(
        name.format("Italian"), "0; 120; 107; 0; 0", list_fires("it", "fires_corpus"), accepted
    )
    accepted = _accept_absolute(10, 0, 17, 0, 0, 0, exact_zeros=True)
    yield _build_comparison(
        name.format("English"), "0; 16; 0; 0; 0", list_fires("en", "fires_corpus"), accepted
    )
    measured: _Values = [sum(list_fires("it", "fires_source") + list_fires("en", "fires_source"))]
    yield _build_comparison("Community-level fires there", "0", measured, _accept_absolute(0, 0))
    measured = [communities[language]["blind_band"]["critical"] for language in ("it", "en")]
    yield _build_comparison(
        "φ*: Italian; English", ".278; .118", measured, _accept_absolute(0.001, 0.278, 0.118)
    )
    measured = [
        sum(community[kind]["certificate"]["agreements"] for community in communities.values())
        for kind in NGRAM_KINDS
    ]
    yield _build_comparison(
        "Certificate agreements of 48: words; bigrams",
        "48; 0",
        measured,
        _accept_absolute(0, 48, 24),
    )


def _compare_grid(communities: _Communities) -> Iterator[ReferenceComparison]:
    grids = [community[kind]["grid"] for community in communities.values() for kind in NGRAM_KINDS]
    measured: list[float] = [sum(len(grid["cells"]) for grid in grids)]
    measured.append(sum(grid["beyond_register"] for grid in grids))
    measured.append(sum(grid["induced_beyond_register"] for grid in grids))
    name = "Grid cells; with r above the register; of those, inducing"
    yield _build_comparison(name, "1,980; 198; 0", measured, _accept_absolute(0, 1_980, 198, 0))
    italian = communities["it"]["words"]["grid"]["cells"]
    cells = select_matching_rows(italian, prevalence=0.2, frame_share=0.05, dice=0.5)
    measured = [cell["induced"] for cell in select_matching_rows(cells, sampling="affected")]
    name, accepted = (
        "Italian induced at φ = .2, r = 5, 10, 20, 27, 40",
        _accept_absolute(10, *[111] * 4),
    )
    yield _build_comparison(
        name, "108 up to r = 27; 0", measured, accepted + _accept_absolute(0, 0)
    )
    measured = [select_matching_rows(cells, sampling="source")[0]["eligible"]]
    yield _build_comparison("Eligible there under community sampling", "3", measured, [(0, 11)])


def _compare_nulls(nulls: NullResult) -> Iterator[ReferenceComparison]:
    all_pairs, edited = nulls["intervals"]["all"], nulls["intervals"]["non_identical"]
    measured: _Values = [nulls["scan_pairs"], nulls["non_identical"]]
    yield _build_comparison(
        "Scan pairs; non-identical",
        "37; 12",
        measured,
        [*_accept_absolute(2, 36), (11 - 2, 12 + 2)],
    )
    measured, accepted = (
        [row["inflation"] for row in nulls["chain"]],
        _accept_relative(0.1, 1, 1.4, 3.77, 16.24),
    )
    yield _build_comparison(
        "Inflation at m = 10, 25, 50, 100", "1.00; 1.40; 3.88; 16.68", measured, accepted
    )
    measured = [all_pairs["low"], all_pairs["high"]]
    yield _build_comparison("Interval of all fires", "1; 1", measured, [(0.85, 1)] * 2)
    measured = [edited["low"], edited["median"], edited["high"]]
    accepted = _accept_absolute(0.08, 0.729, 0.774, 0.843)
    yield _build_comparison(
        "Non-identical: low; median; high", ".739; .788; .880", measured, accepted
    )
    measured = [compute_poisson_bound(12, probability) for probability in (0.05, 0.025)]
    yield _build_comparison(
        "Poisson bounds at k = 12", "19.4; 21.0", measured, _accept_absolute(0.001, 19.443, 20.962)
    )


def _compare_calibration(calibration: CalibrationResult) -> Iterator[ReferenceComparison]:
    def list_cells(relation: PairRelation) -> _Values:
        nulls = ("anchored", "exchangeable", "marginal")
        return [calibration[relation][null]["below_median"] for null in nulls]

    name, accepted = (
        "{}: anchored; exchangeable; marginal",
        _accept_absolute(0.08, 0.467, 0.502, 0.564),
    )
    yield _build_comparison(
        name.format("Control"), ".487; .460; .587", list_cells("control"), accepted
    )
    measured: _Values = [calibration["control"]["marginal_enforced"]["below_median"]]
    yield _build_comparison(
        "Control: marginal, class enforced", "not run", measured, _accept_absolute(0.08, 0.47)
    )
    measured, accepted = list_cells("near_duplicates"), _accept_absolute(0.06, 0, 0.317, 0)
    yield _build_comparison(name.format("Near-duplicates"), "0; .324; 0", measured, accepted)
    measured = [calibration["near_duplicates"]["exchangeable"]["rank"]]
    yield _build_comparison(
        "Near-duplicates: exchangeable, tie-aware",
        "not run",
        measured,
        _accept_absolute(0.05, 0.501),
    )
