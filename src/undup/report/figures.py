"""The charts of a whole run: source mixture, source flows, containment and clusters."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undup.matching.parameters import FRACTION_TOLERANCE
from undup.output.summary import Summary
from undup.report.axes import Axis
from undup.report.charts import (
    Bar,
    ChartRow,
    Series,
    render_figure,
    render_legend,
    render_plot,
    render_row_chart,
)
from undup.report.markup import Html, render_name, render_tag
from undup.report.number_formats import (
    compute_rate,
    format_count,
    format_exact_percent,
    format_number,
    format_percent,
)
from undup.report.sample import MAX_SOURCE_COUNT
from undup.report.tables import TableColumn, render_table
from undup.schemas.decisions import COPY, DecidedPairs, Decisions
from undup.schemas.document_metadata import DocumentMetadata

MAX_CHART_ROWS = 12
MAX_FLOW_TABLE_ROWS = 100


@dataclass(frozen=True, slots=True)
class SourceFlow:
    """The number of documents dropped from `source` for a keeper in `keeper_source`."""

    source: str
    keeper_source: str
    document_count: int

    @property
    def crosses_sources(self) -> bool:
        return self.source != self.keeper_source


@dataclass(frozen=True)
class ClusterSummary:
    label: str
    source: str
    preview: str
    dropped_count: int
    held_count: int


def count_source_flows(dropped: DecidedPairs, metadata: DocumentMetadata) -> list[SourceFlow]:
    """Return the flows in descending order. Sources beyond `MAX_SOURCE_COUNT` are merged."""
    names = (*metadata.source_names, "(other sources)", "(another source)")
    sources = metadata.source_indices[dropped.document]
    keeper_sources = metadata.source_indices[dropped.keeper]
    merged_sources = np.argsort(-np.bincount(sources), kind="stable")[MAX_SOURCE_COUNT:]
    is_merged, merged_index = np.isin(sources, merged_sources), len(metadata.source_names)
    keeper_sources = np.where(is_merged, merged_index + (sources != keeper_sources), keeper_sources)
    keys = np.where(is_merged, merged_index, sources).astype(np.int64) * len(names) + keeper_sources
    distinct_keys, counts = np.unique(keys, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return [
        SourceFlow(names[key // len(names)], names[key % len(names)], count)
        for key, count in zip(distinct_keys[order].tolist(), counts[order].tolist(), strict=True)
    ]


def group_flows_by_source(flows: Sequence[SourceFlow]) -> dict[str, list[SourceFlow]]:
    flows_by_source = defaultdict(list)
    for flow in flows:
        flows_by_source[flow.source].append(flow)
    return flows_by_source


def render_mixture_chart(summary: Summary) -> Html:
    total = summary["total"]
    kept_characters = total["characters"] - total["dropped_characters"]

    def compute_fractions(source: str) -> tuple[float, float]:
        counts = summary["sources"][source]
        return (
            compute_rate(counts["characters"], total["characters"]) or 0,
            compute_rate(counts["characters"] - counts["dropped_characters"], kept_characters) or 0,
        )

    def compute_change(source: str) -> float:
        before, after = compute_fractions(source)
        return abs(after - before)

    def build_row(source: str) -> ChartRow:
        before, after = compute_fractions(source)
        bars = [Bar(0, before, "grey"), Bar(0, after, "blue", lane=1)]
        annotation = f"{format_percent(before)} → {format_percent(after)}"
        return ChartRow(render_name(source), bars, annotation)

    def render_chart(sources: list[str]) -> Html:
        ordered_sources = sorted(sources, key=lambda source: -compute_fractions(source)[0])
        return render_row_chart(
            [*map(build_row, ordered_sources)],
            Axis(format_value=format_exact_percent),
            [("before", "grey"), ("after", "blue")],
        )

    sources = heapq.nlargest(MAX_SOURCE_COUNT, summary["sources"], key=compute_change)
    title, caption = "The mixture, before and after", "Each source's fraction of all characters."
    if len(sources) <= MAX_CHART_ROWS + MAX_CHART_ROWS // 4:
        return render_figure(title, caption, render_chart(sources))
    extent = "All" if len(sources) == len(summary["sources"]) else "The first"
    label = render_tag("summary", f"{extent} {len(sources):,} sources")
    full_chart = render_tag("details", label, render_chart(sources))
    caption += f" These are the {MAX_CHART_ROWS} whose fraction changed most."
    return render_figure(title, caption, render_chart(sources[:MAX_CHART_ROWS]), full_chart)


def render_flow_chart(flows: Sequence[SourceFlow]) -> Html:
    """Flows between sources get rows first, because flows within a source usually dominate."""
    cross_flows = [flow for flow in flows if flow.crosses_sources]
    sources: dict[str, None] = {}
    for flow in (*cross_flows[: MAX_CHART_ROWS // 2], *flows):
        extended_sources = sources | {flow.source: None, flow.keeper_source: None}
        sources = extended_sources if len(extended_sources) <= MAX_CHART_ROWS else sources
    drawn_flows = [
        flow for flow in flows if flow.source in sources and flow.keeper_source in sources
    ]
    cross_count = sum(flow.document_count for flow in cross_flows)
    cross_rate = compute_rate(cross_count, sum(flow.document_count for flow in flows))
    caption = (
        f"{format_count(cross_count, 'drop')} ({format_percent(cross_rate)}) went to a keeper in "
        "another source. Wider lines are more drops.",
        f" Counts are among these {len(sources)} sources." * (len(drawn_flows) < len(flows)),
    )
    return render_figure(
        "Which source loses to which",
        caption,
        render_legend([("to another source", "red"), ("within the source", "grey")]),
        _render_sankey_diagram(drawn_flows, list(sources)),
        _render_flow_table(flows[:MAX_FLOW_TABLE_ROWS]) if len(flows) > 1 else None,
    )


def _render_flow_table(flows: Sequence[SourceFlow]) -> Html:
    columns = [
        TableColumn("Loses", render_name, is_numeric=False),
        TableColumn("To", render_name, is_numeric=False),
        TableColumn("Documents"),
    ]
    rows = [(flow.source, flow.keeper_source, flow.document_count) for flow in flows]
    label = render_tag("summary", "The largest flows, as a table")
    return render_tag("details", label, render_table(columns, rows, sorted_by="Documents"))


def _render_sankey_diagram(flows: Sequence[SourceFlow], sources: list[str]) -> Html:
    outflows: Counter[str] = Counter()
    inflows: Counter[str] = Counter()
    for flow in flows:
        outflows[flow.source] += flow.document_count
        inflows[flow.keeper_source] += flow.document_count

    def render_link(flow: SourceFlow) -> Html:
        start_y, stop_y = (
            100 * (sources.index(source) + 0.5) / len(sources)
            for source in (flow.source, flow.keeper_source)
        )
        width = 0.75 + 17 * (flow.document_count / flows[0].document_count) ** 0.5
        return render_tag(
            "path",
            render_tag("title", f"{flow.source} to {flow.keeper_source}: {flow.document_count:,}"),
            d=f"M0 {start_y:.1f}C50 {start_y:.1f} 50 {stop_y:.1f} 100 {stop_y:.1f}",
            stroke_width=f"{width:.2f}",
            class_="red" if flow.crosses_sources else "grey",
        )

    def render_nodes(counts: Counter[str]) -> Html:
        nodes = (
            render_tag("li", render_name(source), render_tag("span", format_number(counts[source])))
            for source in sources
        )
        return render_tag("ol", nodes)

    links = map(render_link, sorted(flows, key=lambda flow: flow.crosses_sources))
    svg = render_tag("svg", links, viewBox="0 0 100 100", preserveAspectRatio="none")
    headers = render_tag("span", "Dropped from"), render_tag("span", "For a keeper in")
    body = render_nodes(outflows), svg, render_nodes(inflows)
    return render_tag("div", headers, body, class_="sankey")


def render_containment_chart(decisions: Decisions) -> Html:
    dropped = decisions.dropped
    containments = dropped.containment[dropped.kind != COPY]
    copy_count = len(dropped.kind) - len(containments)
    title = "How much the keeper contains"
    if not len(containments):
        return render_figure(title, "Every drop is a copy, which no threshold would spare.")
    percentages = np.floor(100 * (containments + FRACTION_TOLERANCE)).astype(np.int64)
    histogram, min_percentage = np.bincount(percentages, minlength=101), int(percentages.min())
    points = [(index / 100, count) for index, count in enumerate(histogram.tolist())]
    series = Series("containment", points[min_percentage:], shape="columns", column_width=0.01)
    step = 5 if min_percentage >= 70 else 20
    ticks = [index / 100 for index in range(min(min_percentage // step * step, 95), 101, step)]
    x_axis = Axis("containment", format_exact_percent, minimum=ticks[0], maximum=1.01, ticks=ticks)
    caption = (
        f"The containment of {format_count(len(containments), 'drop')}; "
        f"{format_count(copy_count, 'copy is', 'copies are')} left out."
    )
    chart = render_plot([series], x_axis, Axis("documents"))
    return render_figure(title, caption, chart)


def render_cluster_chart(clusters: Sequence[ClusterSummary]) -> Html:
    caption = (
        "The keepers with the most documents dropped for them, and the largest clusters with the "
        "held counted too. If a keeper is a compilation that absorbs good articles, ",
        render_tag("code", "--max-ratio"),
        " stops it.",
    )
    legend = render_legend([("dropped", "red"), ("held", "amber")])
    chart = render_row_chart([*map(_build_cluster_row, clusters)], Axis())
    body = render_tag("div", chart, class_="clusters")
    return render_figure("The largest clusters", caption, legend, body)


def _build_cluster_row(cluster: ClusterSummary) -> ChartRow:
    source = render_tag("b", render_name(cluster.source))
    title = render_tag("span", source, " ", render_name(cluster.label))
    preview = render_tag("small", render_name(cluster.preview))
    size = cluster.dropped_count + cluster.held_count
    bars = [Bar(0, cluster.dropped_count, "red"), Bar(cluster.dropped_count, size, "amber")]
    label = render_tag("div", title, preview)
    return ChartRow(label, bars, format_number(size))
