"""Charts of frames: their differences, the blind bands and the dilution law."""

from collections.abc import Mapping, Sequence
from typing import Literal

from undup.audit.result_types import BlindBand, DilutionPoint, NestingRow
from undup.report.axes import Axis
from undup.report.charts import (
    Bar,
    ChartRow,
    Color,
    Legend,
    ReferenceLine,
    Series,
    render_figure,
    render_plot,
    render_row_chart,
)
from undup.report.markup import Html, render_name, render_tag
from undup.report.number_formats import format_exact_percent, format_number, format_percent

_SERIES_COLORS: tuple[Color, ...] = ("red", "blue")
_DOT_LABEL = render_tag(
    "output", "Point at a dot, or tap it, to see its source.", class_="dot-label"
)
"""audit.js replaces its text with the tooltip of the selected dot."""


def render_non_nesting(nestings: Mapping[str, NestingRow], unit_label: str) -> Html:
    rows = [
        ChartRow(
            render_name(source),
            [Bar(0, -row["corpus_only"], "blue"), Bar(0, row["source_only"], "red")],
            f"{format_number(row['corpus_only'])} · {format_number(row['source_only'])}",
        )
        for source, row in nestings.items()
    ]
    legend: Legend = [("only in the corpus's frame", "blue"), ("only in the source's", "red")]
    return render_figure(
        f"Where the two frames differ: {unit_label}",
        "Red is boilerplate that a corpus-wide filter leaves in. Blue is text that it removes "
        "although it is not common in this source.",
        render_row_chart(rows, Axis("units", lambda value: _abbreviate_count(abs(value))), legend),
    )


def render_hidden_by_share(
    points: Mapping[str, Sequence[tuple[float, float | None]]],
    point_labels: Sequence[str],
    description: str,
    shape: Literal["dots", "line"],
) -> Html:
    """`points` has a series per kind of unit, and `point_labels` names the points of each."""
    series = [
        Series(label, values, color, shape, point_labels=point_labels)
        for (label, values), color in zip(points.items(), _SERIES_COLORS, strict=False)
    ]
    is_scatter = shape == "dots"
    x_title = "share of the corpus's documents"
    return render_figure(
        "Hidden fraction against share",
        f"{description} The hidden fraction is the part of its frame that the corpus's frame "
        "lacks.",
        render_plot(
            series,
            Axis(x_title, _format_coordinate, maximum=1, is_logarithmic=is_scatter),
            Axis("hidden fraction", _format_coordinate, 0, 1),
        ),
        _DOT_LABEL if is_scatter else None,
    )


def render_blind_bands(bands: Mapping[str, BlindBand]) -> Html:
    def build_row(source: str, band: BlindBand) -> ChartRow:
        if band_range := get_band_range(band):
            return ChartRow(
                render_name(source), [Bar(*band_range, "red")], format_range(band_range)
            )
        return ChartRow(render_name(source), [], "none")

    rows = [build_row(source, band) for source, band in bands.items()]
    return render_figure(
        "Each source's blind band",
        "A passage found only in this source, in a share of its documents within the band, is "
        "boilerplate to the source and original text to the corpus.",
        render_row_chart(
            rows,
            Axis("prevalence in the source", format_exact_percent, maximum=1, is_logarithmic=True),
        ),
    )


def get_band_range(band: BlindBand) -> tuple[float, float] | None:
    """Return the band's bounds, limited to 1, or None if it is empty."""
    low, high = band["from"], band["below"]
    return None if low is None or high is None or low > 1 or high <= low else (low, min(high, 1))


def format_range(band_range: tuple[float, float]) -> str:
    return " to ".join(map(format_share, band_range))


def render_dilution_law(
    sources: Mapping[str, tuple[float, Sequence[DilutionPoint]]],
    frame_share: float,
    unit_label: str,
) -> Html:
    """`sources` maps each source's name to its share of the corpus and points from its frame."""

    def build_series(label: str, color: Color, confined: bool) -> Series:
        dots = [
            (name, (share * in_source, in_corpus))
            for name, (share, points) in sources.items()
            for in_source, in_corpus, is_confined in points
            if is_confined == confined
        ]
        names = [name for name, _ in dots]
        return Series(label, [point for _, point in dots], color, "dots", point_labels=names)

    scatters = [
        build_series("also in other sources", "blue", confined=False),
        build_series("confined", "red", confined=True),
    ]
    predicted = [x for series in scatters for x, _ in series.points]
    ends = [min(predicted), max(predicted)] if predicted else []
    x_title = "frequency in the source × the source's share"
    return render_figure(
        f"Dilution: {unit_label}",
        "Each dot is a unit picked from a source's frame. Confined units lie on the diagonal, and "
        "the corpus's frame misses every dot below θ.",
        render_plot(
            [Series("the law", [(end, end) for end in ends], "grey", "dashes"), *scatters],
            Axis(x_title, _format_coordinate, is_logarithmic=True),
            Axis("frequency in the corpus", _format_coordinate, is_logarithmic=True),
            [ReferenceLine(f"θ = {format_exact_percent(frame_share)}", y=frame_share)],
        ),
        _DOT_LABEL,
    )


def format_share(share: float | None) -> str:
    """Format a fraction as a percentage with at least two significant digits."""
    return (
        format_percent(share)
        if not share or share >= 0.01
        else format_exact_percent(float(f"{share:.2g}"))
    )


def _abbreviate_count(count: float) -> str:
    return f"{count / 1000:g}k" if count >= 1000 else format_number(count)


def _format_coordinate(fraction: float) -> str:
    """Format a tick or a dot's position as a percentage with three significant digits."""
    return format_exact_percent(float(f"{fraction:.3g}"))
