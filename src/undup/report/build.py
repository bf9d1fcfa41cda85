"""Assembly of report.html from a run's summary, its decisions and the texts of a sample."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from undup.output.summary import Summary
from undup.report import figures, overview
from undup.report.cards import Card, embed_cards
from undup.report.charts import render_figure_grid
from undup.report.controls import render_controls
from undup.report.estimate_tables import render_estimate
from undup.report.evidence import SampleEvidence
from undup.report.markup import Content, escape_invisible
from undup.report.number_formats import format_percent
from undup.report.override_table import render_overrides
from undup.report.page import Page, Section, read_asset, render_page
from undup.report.sample import DecisionSample
from undup.schemas.decisions import Decisions
from undup.schemas.document_metadata import DocumentMetadata

MAX_NAMED_FLOWS = 3


def build_page(
    summary: Summary,
    decisions: Decisions,
    metadata: DocumentMetadata,
    sample: DecisionSample,
    evidence: SampleEvidence,
    overrides: pa.Table | None = None,
) -> str:
    """Return the page's HTML. The executor may already be closed.

    Raises UndupError if recomputing a sampled decision from its texts gives another result.
    """
    cards = evidence.build_cards(decisions)
    flows = figures.count_source_flows(decisions.dropped, metadata)
    flows_by_source = figures.group_flows_by_source(flows)
    estimates = [render_estimate(estimate, metadata, cards) for estimate in sample.estimates]
    charts = _render_charts(
        summary, decisions, flows, evidence.build_clusters(decisions), estimates
    )
    sampled_sources = {card.document.source for card in cards}
    source_table = overview.render_source_table(summary, sampled_sources, flows_by_source)
    sections = [
        Section("decisions", "Decisions", render_controls(summary) if cards else None),
        Section("overrides", "Overrides", render_overrides(overrides)),
        Section("charts", "The run in charts", charts, "Charts"),
        Section("sources", "Every source", source_table, "Sources"),
        Section("run", "This run", overview.render_provenance(summary, sample)),
    ]
    sources = _serialize_sources(summary, flows_by_source, cards)
    return render_page(
        Page(
            product="decision browser",
            headline=overview.format_headline(summary),
            introduction=overview.render_introduction(summary, sample, len(sampled_sources)),
            sections=[section for section in sections if section.body],
            styles=[read_asset("browser.css")],
            scripts=[*map(read_asset, ("card.js", "overrides.js", "browser.js"))] if cards else [],
            embedded_json=embed_cards(cards, sources) if cards else None,
        )
    )


def _render_charts(
    summary: Summary,
    decisions: Decisions,
    flows: Sequence[figures.SourceFlow],
    clusters: Sequence[figures.ClusterSummary],
    estimates: Content,
) -> Content:
    if not clusters:
        return None
    drop_charts = flows and (
        figures.render_mixture_chart(summary),
        figures.render_flow_chart(flows),
        figures.render_containment_chart(decisions),
    )
    return render_figure_grid(
        drop_charts or None, figures.render_cluster_chart(clusters), estimates
    )


def _serialize_sources(
    summary: Summary, flows: Mapping[str, Sequence[figures.SourceFlow]], cards: Sequence[Card]
) -> dict[str, dict[str, Any]]:
    """List the sources in the picker's order, and then any others that contain a card's keeper."""
    sources = {}
    for source in overview.rank_sources(summary):
        counts = summary["sources"][source]
        sources[source] = {
            "name": escape_invisible(source),
            "rate": format_percent(overview.compute_drop_rate(counts)),
            "flows": [*map(_serialize_flow, flows.get(source, ())[:MAX_NAMED_FLOWS])],
            **{key: counts[key] for key in ("documents", "dropped", "held")},
        }
    for card in cards:
        sources.setdefault(card.keeper.source, {"name": escape_invisible(card.keeper.source)})
    return sources


def _serialize_flow(flow: figures.SourceFlow) -> tuple[str | None, int]:
    """The name is None for a flow within the source."""
    name = escape_invisible(flow.keeper_source) if flow.crosses_sources else None
    return name, flow.document_count
