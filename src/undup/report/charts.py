"""SVG charts. Coordinates are percentages, so a chart resizes without scaling its text.

A value of None is undefined and is not drawn. Colors are CSS classes, which follow the theme.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from undup.report.axes import Axis, AxisScale, fit_scale
from undup.report.markup import Content, Html, join_html, render_tag

Color = Literal["blue", "red", "amber", "green", "violet", "grey"]
Legend = Sequence[tuple[Content, Color]]


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[tuple[float, float | None]]
    color: Color = "blue"
    shape: Literal["line", "dashes", "dots", "columns"] = "line"
    column_width: float = 1
    """In units of the x axis. A column starts at its point's x."""
    point_labels: Sequence[str] = ()
    """If given, a name for each point, which starts its tooltip."""


@dataclass(frozen=True)
class ReferenceLine:
    """A labelled line across the plot: vertical at `x`, or horizontal at `y`."""

    label: str
    x: float | None = None
    y: float | None = None


@dataclass(frozen=True)
class Bar:
    start: float
    stop: float | None
    color: Color = "blue"
    lane: int = 0
    """The vertical slot within the row. Bars with the same `lane` overlap."""


@dataclass(frozen=True)
class Dot:
    value: float | None
    color: Color = "blue"


@dataclass(frozen=True)
class ChartRow:
    label: Content
    marks: Sequence[Bar | Dot]
    annotation: Content = None


def render_figure(title: str, caption: Content, *body: Content) -> Html:
    header = render_tag("figcaption", render_tag("h3", title), render_tag("p", caption))
    return render_tag("figure", header, body)


def render_figure_grid(*figures: Content) -> Html:
    return render_tag("div", figures, class_="figures")


def render_legend(legend: Legend) -> Html:
    entries = (render_tag("span", render_tag("i", class_=color), label) for label, color in legend)
    return render_tag("div", entries, class_="legend") if legend else Html()


def render_plot(
    series: Sequence[Series],
    x_axis: Axis,
    y_axis: Axis,
    reference_lines: Sequence[ReferenceLine] = (),
) -> Html:
    """Render a line, scatter or column chart."""
    points = [point for item in series for point in item.points]
    x_scale = fit_scale(x_axis, [*(x for x, _ in points), *(line.x for line in reference_lines)])
    y_scale = fit_scale(y_axis, [*(y for _, y in points), *(line.y for line in reference_lines)])
    groups = (
        render_tag("g", _render_series(item, x_scale, y_scale), class_=f"{item.color} {item.shape}")
        for item in series
    )
    svg = render_tag(
        "svg",
        _render_y_ticks(y_scale),
        _render_x_ticks(x_scale, y="100%", dy=18),
        groups,
        (_render_reference_line(line, x_scale, y_scale) for line in reference_lines),
        role="img",
        aria_label=f"{y_axis.title} by {x_axis.title}",
    )
    legend = [(item.label, item.color) for item in series if item.label and len(series) > 1]
    return join_html(
        render_legend(legend),
        render_tag("div", y_axis.title, class_="axis-title"),
        render_tag("div", svg, class_="plot"),
        render_tag("div", x_axis.title, class_="axis-title horizontal"),
    )


def render_row_chart(rows: Sequence[ChartRow], axis: Axis, legend: Legend = ()) -> Html:
    """Render labelled rows of horizontal bars and dots over one shared `axis`."""
    marks = [mark for row in rows for mark in row.marks]
    extents = (
        (mark.start, mark.stop) if isinstance(mark, Bar) else (mark.value,) for mark in marks
    )
    scale = fit_scale(axis, (value for extent in extents for value in extent))
    lane_count = 1 + max((mark.lane for mark in marks if isinstance(mark, Bar)), default=0)
    grid_lines = join_html(
        _render_vertical_line(scale.compute_position(tick), "grid") for tick in scale.ticks
    )

    def render_row(row: ChartRow) -> Html:
        shapes = (_render_mark(mark, scale, lane_count) for mark in row.marks)
        return join_html(
            render_tag("div", row.label, class_="label"),
            render_tag("svg", grid_lines, shapes, aria_hidden="true"),
            render_tag("div", row.annotation, class_="annotation"),
        )

    ticks = render_tag("svg", _render_x_ticks(scale, y=15), class_="ticks", aria_hidden="true")
    return join_html(
        render_legend(legend),
        render_tag("div", map(render_row, rows), ticks, class_="rows"),
        render_tag("div", axis.title, class_="axis-title horizontal") if axis.title else None,
    )


def _format_length(percentage: float) -> str:
    return f"{percentage:.2f}%"


def _format_x(scale: AxisScale, value: float) -> str:
    return _format_length(scale.compute_position(value))


def _format_y(scale: AxisScale, value: float) -> str:
    """SVG's y coordinate increases downward."""
    return _format_length(100 - scale.compute_position(value))


def _render_vertical_line(position: float, css_class: str) -> Html:
    x = _format_length(position)
    return render_tag("line", x1=x, x2=x, y1=0, y2="100%", class_=css_class)


def _render_horizontal_line(y: str, css_class: str) -> Html:
    return render_tag("line", x1=0, x2="100%", y1=y, y2=y, class_=css_class)


def _render_x_ticks(scale: AxisScale, **attributes: str | float) -> Iterator[Html]:
    for tick in scale.ticks:
        label = scale.axis.format_value(tick)
        yield render_tag("text", label, x=_format_x(scale, tick), **attributes)


def _render_y_ticks(scale: AxisScale) -> Iterator[Html]:
    for tick in scale.ticks:
        y = _format_y(scale, tick)
        yield _render_horizontal_line(y, "grid")
        yield render_tag("text", scale.axis.format_value(tick), x=-8, y=y, dy=4, class_="end")


def _render_reference_line(line: ReferenceLine, x_scale: AxisScale, y_scale: AxisScale) -> Html:
    if line.x is not None:
        position, x = x_scale.compute_position(line.x), _format_x(x_scale, line.x)
        anchor, offset = ("end", -5) if position > 60 else ("start", 5)
        label = render_tag("text", line.label, x=x, dx=offset, y=12, class_=anchor)
        return join_html(_render_vertical_line(position, "reference-line"), label)
    y = _format_y(y_scale, line.y or 0)
    label = render_tag("text", line.label, x="100%", y=y, dy=-5, class_="end")
    return join_html(_render_horizontal_line(y, "reference-line"), label)


def _render_series(series: Series, x_scale: AxisScale, y_scale: AxisScale) -> Iterator[Html]:
    if series.shape in ("line", "dashes"):
        for (x1, y1), (x2, y2) in pairwise(series.points):
            if y1 is not None and y2 is not None:
                yield render_tag(
                    "line",
                    x1=_format_x(x_scale, x1),
                    x2=_format_x(x_scale, x2),
                    y1=_format_y(y_scale, y1),
                    y2=_format_y(y_scale, y2),
                )
    for index, (x, y) in enumerate(series.points):
        if y is None:
            continue
        values = f"{x_scale.axis.format_value(x)}: {y_scale.axis.format_value(y)}"
        name = f"{series.point_labels[index]} · " if series.point_labels else ""
        tooltip = render_tag("title", name, f"{series.label} {values}".strip())
        if series.shape != "columns":
            center_x, center_y = _format_x(x_scale, x), _format_y(y_scale, y)
            yield render_tag("circle", tooltip, cx=center_x, cy=center_y, r=3)
        elif y:
            width = x_scale.compute_position(x + series.column_width) - x_scale.compute_position(x)
            height = max(y_scale.compute_position(y), 0.5)
            yield render_tag(
                "rect",
                tooltip,
                x=_format_x(x_scale, x),
                y=_format_length(100 - height),
                width=_format_length(0.88 * width),
                height=_format_length(height),
            )


def _render_mark(mark: Bar | Dot, scale: AxisScale, lane_count: int) -> Html | None:
    if isinstance(mark, Dot):
        if mark.value is None:
            return None
        center_x = _format_x(scale, mark.value)
        return render_tag("circle", cx=center_x, cy="50%", r=4.5, class_=mark.color)
    if mark.stop is None or mark.stop == mark.start:
        return None
    left, right = sorted(map(scale.compute_position, (mark.start, mark.stop)))
    lane_height = (44 + 12 * min(lane_count - 1, 2)) / lane_count
    return render_tag(
        "rect",
        x=_format_length(left),
        y=_format_length(51.5 + lane_height * (mark.lane - lane_count / 2)),
        rx=1.5,
        class_=mark.color,
        width=_format_length(max(right - left, 0.3)),
        height=_format_length(lane_height - 3),
    )
