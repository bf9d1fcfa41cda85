"""Charts of fires under a planted register, and of the null instruments."""

from operator import itemgetter
from typing import Literal

from undup.audit.calibration import CONTROL_TOLERANCE
from undup.audit.result_types import (
    CalibrationCell,
    FilterChainRow,
    IntervalResult,
    NullResult,
    PairRelation,
    PrevalenceBracket,
    RegisterResult,
    select_matching_rows,
)
from undup.report.axes import Axis
from undup.report.charts import (
    Bar,
    ChartRow,
    Dot,
    Legend,
    ReferenceLine,
    Series,
    render_figure,
    render_figure_grid,
    render_plot,
    render_row_chart,
)
from undup.report.markup import Html, join_html
from undup.report.number_formats import (
    UNDEFINED,
    compute_rate,
    format_count,
    format_exact_percent,
    format_number,
    format_percent,
)
from undup.report.page import render_paragraphs
from undup.report.tables import TableColumn, render_table

RowFilter = dict[str, float]
"""Conditions for `select_matching_rows`."""

_RELATION_TEXTS: dict[PairRelation, tuple[str, str]] = {
    "control": ("pairs from two sources", "Replacing both sides can put them in one source."),
    "class": ("pairs from one source", "Bigram Dice depends on length, so a null must match it."),
    "near_duplicates": (
        "the pairs found",
        "Replacing a side destroys their similarity, and exact copies tie with each other.",
    ),
}
_NULL_LABELS = {
    "anchored": "one side new",
    "marginal": "both sides new",
    "marginal_enforced": "both, same relation",
    "exchangeable": "another such pair",
    "third": "one, of any length",
}
_CALIBRATION_TEXT = (
    "Calibration sets real pairs against random null pairs of matching length, drawn in five ways. "
    "An unbiased null pair scores higher, by bigram Dice, half of the time."
)


def render_fires_by_prevalence(
    title: str, planted: RegisterResult, conditions: RowFilter, is_logarithmic: bool = False
) -> Html:
    """`conditions` selects the frame share and the Dice threshold."""
    ladder = [
        row
        for row in select_matching_rows(planted["ladder"], **conditions)
        if row["prevalence"] or not is_logarithmic
    ]

    def compute_fire_rates(
        level: Literal["fires_corpus", "fires_source"],
    ) -> list[tuple[float, float | None]]:
        return [(row["prevalence"], compute_rate(row[level], row["eligible"])) for row in ladder]

    critical = get_bracket(planted, conditions["frame_share"])["critical"]
    return render_figure(
        title,
        "Pairs in which both carry the planted block. A gap is undef: no pair was eligible.",
        render_plot(
            [
                Series("corpus frame", compute_fire_rates("fires_corpus"), "red"),
                Series("source frame", compute_fire_rates("fires_source"), "blue", "dashes"),
            ],
            Axis(
                "share of the source that carries the block",
                format_exact_percent,
                maximum=1,
                is_logarithmic=is_logarithmic,
            ),
            Axis("eligible pairs that fire", format_exact_percent, 0, 1),
            [ReferenceLine("θ/s", x=critical)] if critical and critical <= 1 else [],
        ),
    )


def render_induced_by_residue(
    title: str, planted: RegisterResult, conditions: RowFilter, is_logarithmic: bool = False
) -> Html:
    """`conditions` selects the frame share, the Dice threshold and the prevalence."""
    cells = select_matching_rows(planted["grid"]["cells"], sampling="affected", **conditions)
    points = [(cell["residue"], cell["eligible_rate"]) for cell in cells]
    register_size = planted["register_units"]
    return render_figure(
        title,
        f"With the block in {format_exact_percent(conditions['prevalence'])} of the source. "
        "Induced fires are those under the corpus's frame, less those under the source's.",
        render_plot(
            [Series("induced", points, "red")],
            Axis("residue threshold r", is_logarithmic=is_logarithmic),
            Axis("induced fires ÷ eligible pairs", format_exact_percent, maximum=1),
            [ReferenceLine(f"the block's {register_size:,} units", x=register_size)],
        ),
    )


def get_bracket(planted: RegisterResult, frame_share: float) -> PrevalenceBracket:
    return select_matching_rows(planted["certificate"]["brackets"], frame_share=frame_share)[0]


def render_null_figures(nulls: NullResult) -> Html:
    return join_html(
        render_figure_grid(
            _render_filter_chain(nulls["chain"]), _render_intervals(nulls["intervals"])
        ),
        render_paragraphs(_CALIBRATION_TEXT),
        render_figure_grid(
            _render_calibration(nulls["calibration"][key], *texts)
            for key, texts in _RELATION_TEXTS.items()
        ),
    )


def _render_calibration(
    cells: dict[str, CalibrationCell], relation_label: str, explanation: str
) -> Html:
    tolerance_bar = Bar(0.5 - CONTROL_TOLERANCE, 0.5 + CONTROL_TOLERANCE, "grey")
    rows = [
        ChartRow(
            _NULL_LABELS[null],
            [tolerance_bar, Dot(cell["rank"], "blue"), Dot(cell["below_median"], "red")],
            f"{_format_score(cell['below_median'])} · {_format_score(cell['rank'])}",
        )
        for null, cell in cells.items()
    ]
    legend: Legend = [("below the null's median", "red"), ("rank, ties counting half", "blue")]
    return render_figure(
        f"Null calibration: {relation_label}",
        f"Grey is the fair range around 0.5. {explanation}",
        render_row_chart(rows, Axis("", _format_score, 0, 1, ticks=(0, 0.5, 1)), legend),
    )


def _render_filter_chain(chain: list[FilterChainRow]) -> Html:
    columns = [
        TableColumn("Floor m"),
        TableColumn("Found"),
        TableColumn("Surviving"),
        TableColumn("Null survives", format_percent),
        TableColumn("Inflation", lambda value: UNDEFINED if value is None else f"{value:,.2f}×"),
    ]
    fields = ("floor", "naive", "one_sided", "null_survival", "inflation")
    return render_figure(
        "Filter chain",
        "A pair survives when both documents have m units outside the corpus's frame. Filtering "
        "the pairs found, but not the random pairs they are set against, inflates the count.",
        render_table(columns, map(itemgetter(*fields), chain)),
    )


def _render_intervals(intervals: IntervalResult) -> Html:
    rows = [
        ChartRow(
            label,
            [Bar(row["low"] or 0, row["high"], "grey"), Dot(row["median"], "red")],
            f"{_format_score(row['low'])} to {_format_score(row['high'])}"
            if row["pairs"]
            else UNDEFINED,
        )
        for label, row in (
            ("All pairs", intervals["all"]),
            ("Not identical", intervals["non_identical"]),
        )
    ]
    pair_count = round(intervals["non_identical"]["pairs"])
    return render_figure(
        "Intervals",
        "The median Dice of the pairs found, with 95% intervals from resampling whole sources. "
        f"For {format_count(pair_count, 'non-identical pair')}, the Poisson upper bound is "
        f"{format_number(intervals['poisson_one_sided'])}, or "
        f"{format_number(intervals['poisson_two_sided'])} two-sided.",
        render_row_chart(rows, Axis("Dice", _format_score, maximum=1)),
    )


def _format_score(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.2f}"
