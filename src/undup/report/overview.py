"""The parts of the page that derive from the summary: introduction, source table and provenance."""

import heapq
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from undup.output.migration import has_current_rule
from undup.output.summary import SourceCounts, Summary, parse_rule
from undup.report.figures import SourceFlow
from undup.report.markup import (
    Content,
    Html,
    join_html,
    render_enumeration,
    render_name,
    render_tag,
)
from undup.report.number_formats import (
    compute_rate,
    format_count,
    format_exact_percent,
    format_number,
    format_percent,
)
from undup.report.page import render_definition_list, render_key_metrics, render_paragraphs
from undup.report.sample import MAX_SOURCE_COUNT, DecisionSample
from undup.report.tables import TableColumn, render_table
from undup.report.view_links import render_view_link
from undup.schemas.decisions import KINDS

MAX_NAMED_SOURCES = 5
MAX_LISTED_FILES = 500

_GUARD_DESCRIPTIONS = {
    "source": "The guard holds it instead if the differences matter, as with "
    "other numbers, terms or passages. Each card gives its reason.",
    "corpus": "The guard holds it instead if the differences matter and the keeper lacks much "
    "of its text outside corpus-wide boilerplate. Each card gives its reason.",
    "strict": "The guard is strict: it holds the document instead unless the differences are "
    "very small. Each card gives its reason.",
    "off": "The guard is off, so shared boilerplate counts like any other text.",
}
_COLUMN_DEFINITIONS = {
    "% of source": "is the documents dropped, out of all the source's documents.",
    "% of clustered": "is the documents dropped, out of those the rule can act on at all: "
    "the dropped, the held and their keepers. It is undef where there are none.",
    "Held": "documents have most of their text in a kept one, but the guard kept them.",
    "Unproven": "documents were kept because their search ran out of budget, so a keeper "
    "may exist.",
}


def compute_drop_rate(counts: SourceCounts) -> float | None:
    return compute_rate(counts["dropped"], counts["documents"])


def rank_sources(summary: Summary) -> list[str]:
    """Return the `MAX_SOURCE_COUNT` most affected sources, by descending drop rate."""
    counts = summary["sources"]
    names = heapq.nsmallest(
        MAX_SOURCE_COUNT,
        counts,
        key=lambda name: (-counts[name]["dropped"] - counts[name]["held"], name),
    )
    return sorted(
        names,
        key=lambda name: (-(compute_drop_rate(counts[name]) or 0), -counts[name]["held"], name),
    )


def format_headline(summary: Summary) -> str:
    total = summary["total"]
    documents = format_count(total["documents"], "document")
    if not total["dropped"]:
        return f"Nothing dropped from {documents}"
    return f"{total['dropped']:,} of {documents} dropped"


def render_introduction(
    summary: Summary, sample: DecisionSample, sampled_source_count: int
) -> Html:
    total = summary["total"]
    character_rate = compute_rate(total["dropped_characters"], total["characters"])
    metrics = [
        (format_percent(compute_drop_rate(total)), "of documents dropped"),
        (format_percent(character_rate), "of characters dropped"),
        (format_number(total["held"]), "held by the guard"),
        (format_number(total["unproven"]), "kept unproven"),
    ]
    paragraphs = render_paragraphs(
        _describe_rule(summary),
        _describe_losses(summary),
        _describe_sample(summary, sample, sampled_source_count) + _describe_omitted_pairs(sample),
    )
    return render_tag("div", paragraphs, render_key_metrics(metrics), class_="overview")


def _describe_rule(summary: Summary) -> str:
    if not has_current_rule(summary):
        return (
            f"These decisions were made by rule {summary['rule']['name']}, an earlier version, and "
            "are shown as stored. Highlighting uses the current tokenizer, and boilerplate is not "
            "marked."
        )
    rule = parse_rule(summary["rule"])
    is_reordered = rule.prefer or summary["reading"].get("keep_by")
    is_reordered = is_reordered or any(
        file["reference"] or file.get("split") for file in summary["inputs"]
    )
    ranking = "an earlier-ranked" if is_reordered else "a longer"
    overrides = f" {format_count(len(rule.sources), 'source')} had separate settings."
    return (
        f"A document was dropped when it copies another, or when {ranking} kept document contains "
        f"at least {format_exact_percent(rule.threshold)} of its n-grams (its distinct runs of "
        f"{format_count(rule.ngram, 'word')}) and at least {rule.min_shared:,} of them. "
        f"{_GUARD_DESCRIPTIONS[rule.guard]}{overrides if rule.sources else ''}"
    )


def _describe_losses(summary: Summary) -> Content:
    sources, total = summary["sources"], summary["total"]
    if not total["dropped"]:
        return f"No document met that rule, in {format_count(len(sources), 'source')}."
    rates = {source: compute_drop_rate(sources[source]) or 0 for source in rank_sources(summary)}
    top_sources = [source for source, rate in rates.items() if rate][:MAX_NAMED_SOURCES]
    total_rate = render_tag("b", format_percent(compute_drop_rate(total)))
    corpus_loss = ("The corpus loses ", total_rate, " of its documents")
    if len(sources) == 1:
        return (corpus_loss, ", all from its one source, ", render_name(top_sources[0]), ".")
    enumeration = render_enumeration(
        (render_name(source), f" ({format_percent(rates[source])})") for source in top_sources
    )
    subject = "rates are in " if len(top_sources) > 1 else "rate is in "
    zero_count = sum(not counts["dropped"] for counts in sources.values())
    low_count = sum(0 < (compute_drop_rate(counts) or 0) < 0.01 for counts in sources.values())
    distribution = (
        f"Of {len(sources):,} sources, {_format_loss_clause(zero_count)} nothing and "
        f"{_format_loss_clause(low_count, is_additional=True)} under 1%."
        if zero_count
        else f"Every source loses documents, and {_format_loss_clause(low_count)} under 1%."
    )
    return (corpus_loss, ". The highest ", subject, enumeration, ". ", distribution)


def _format_loss_clause(source_count: int, is_additional: bool = False) -> str:
    if not source_count:
        return "no other loses" if is_additional else "none loses"
    return f"{source_count:,}{' more' * is_additional} {'loses' if source_count == 1 else 'lose'}"


def _describe_omitted_pairs(sample: DecisionSample) -> str:
    if not sample.omitted_pair_count:
        return ""
    return (
        f" It leaves out {format_count(sample.omitted_pair_count, 'sampled pair')} too long for "
        "the memory cap; `undup report` with a higher --memory shows more."
    )


def _describe_sample(summary: Summary, sample: DecisionSample, source_count: int) -> str:
    counts = {"drop": len(sample.dropped_indices), "held pair": len(sample.held_indices)}
    phrases = [format_count(count, noun) for noun, count in counts.items() if count]
    if not phrases and sample.omitted_pair_count:
        return "This page shows no decisions."
    if not phrases:
        return "There are no decisions to show."
    recheck_note = ", each checked again from its text" if has_current_rule(summary) else ""
    if summary.get("index"):
        recheck_note += " unless its keeper's file is gone"
    return (
        f"This page shows {' and '.join(phrases)} from {format_count(source_count, 'source')}"
        f"{recheck_note}. Rates are counted over every marker of the run, and do not depend on "
        "that sample."
    )


def render_source_table(
    summary: Summary, sampled_sources: set[str], flows: Mapping[str, Sequence[SourceFlow]]
) -> Html:
    """The name of each source in `sampled_sources` links to its cards."""

    def render_source(source: str) -> Content:
        name = render_name(source)
        return render_view_link(name, source) if source in sampled_sources else name

    def build_source_row(source: str) -> list[Any]:
        counts = summary["sources"][source]
        return [source, *_build_row(counts, _describe_largest_flow(flows.get(source), counts))]

    columns = [
        TableColumn("Source", render_source, is_numeric=False),
        TableColumn("Documents"),
        TableColumn("Dropped"),
        TableColumn("% of source", format_percent),
        TableColumn("Loses most to", lambda text: text and render_name(text), is_numeric=False),
        TableColumn("Clustered"),
        TableColumn("% of clustered", format_percent),
        *map(TableColumn, ("Held", "Unproven", *map(str.capitalize, KINDS))),
    ]
    rows = map(build_source_row, rank_sources(summary))
    totals = (
        column.format_value(value)
        for column, value in zip(columns[1:], _build_row(summary["total"]), strict=True)
    )
    definitions = (
        render_tag("p", render_tag("b", term), " ", definition)
        for term, definition in _COLUMN_DEFINITIONS.items()
    )
    return join_html(
        render_tag("div", definitions, class_="terms"),
        _describe_truncation(len(summary["sources"])),
        render_table(columns, rows, ["All sources", *totals], sorted_by="% of source"),
    )


def _describe_truncation(source_count: int) -> Content:
    if source_count <= MAX_SOURCE_COUNT:
        return None
    return render_paragraphs(
        f"This page lists the {MAX_SOURCE_COUNT:,} sources with the most dropped and held "
        f"documents. summary.json lists all {source_count:,}."
    )


def _describe_largest_flow(flows: Sequence[SourceFlow] | None, counts: SourceCounts) -> str | None:
    if not flows:
        return None
    fraction = format_percent(flows[0].document_count / counts["dropped"])
    return f"{flows[0].keeper_source if flows[0].crosses_sources else 'itself'} ({fraction})"


def _build_row(counts: SourceCounts, largest_flow: str | None = None) -> list[Any]:
    return [
        counts["documents"],
        counts["dropped"],
        compute_drop_rate(counts),
        largest_flow,
        counts["clustered"],
        compute_rate(counts["dropped"], counts["clustered"]),
        *(counts[key] for key in ("held", "unproven", *KINDS)),
    ]


def render_provenance(summary: Summary, sample: DecisionSample) -> Html:
    rule = {key: value for key, value in summary["rule"].items() if key != "name"}
    reader_options = summary["reading"] | {"text_fields": summary["text_fields"]}
    sample_options = {"size": sample.size, "per_source": sample.per_source, "seed": sample.seed}
    rows: list[tuple[Content, Content]] = [
        ("Made by", f"undup {summary['version']}, rule {summary['rule']['name']}"),
        ("Settings", _render_settings(rule)),
        ("Reading", _render_settings(reader_options)),
        ("Sample", _render_settings(sample_options)),
        ("Inputs", _render_inputs(summary["inputs"])),
        ("Index", _render_index(summary.get("index"))),
    ]
    return render_definition_list([(name, value) for name, value in rows if value])


def _render_index(index: dict[str, Any] | None) -> Content:
    if not index:
        return None
    return [
        "batch ",
        render_name(index["batch"]),
        f", compared with {format_count(index['documents'], 'indexed document')}",
    ]


def _render_settings(settings: dict[str, Any]) -> Html:
    def render_setting(key: str, value: Any) -> Content:
        name = render_tag("span", key.replace("_", "-"), class_="muted")
        return render_tag("span", name, " ", _render_value(value)), " "

    return join_html(
        render_setting(key, value)
        for key, value in settings.items()
        if value or (value == 0 and value is not False)
    )


def _render_value(value: Any) -> Content:
    if isinstance(value, dict):
        return [
            (render_name(source), " ( ", _render_settings(overrides), ") ")
            for source, overrides in value.items()
        ]
    if isinstance(value, list | tuple):
        return render_enumeration(map(render_name, value))
    return render_name(str(value))


def _render_inputs(files: list[dict[str, Any]]) -> Content:
    """List `files` by relative name: the page gets shared, and a full URL may be private."""
    if not files:
        return "documents in memory"
    items = [*map(_render_input_file, files[:MAX_LISTED_FILES])]
    if (unlisted_count := len(files) - len(items)) > 0:
        items.append(render_tag("li", f"and {unlisted_count:,} more, listed in summary.json"))
    roots = dict.fromkeys(file["url"].removesuffix(file["file"]) for file in files)
    paths = (urlsplit(root).path for root in islice(roots, MAX_LISTED_FILES))
    directories = [*filter(None, dict.fromkeys(PurePosixPath(path).name for path in paths))]
    label: list[Content] = [format_count(len(files), "file")]
    if 0 < len(directories) <= 3:
        label += [" under ", render_enumeration(map(render_name, directories))]
    label.append(f", {format_count(sum(file['size'] for file in files), 'byte')}")
    body = render_tag("summary", label), render_tag("ul", items, class_="files")
    return render_tag("details", body, open=len(files) <= 12)


def _render_input_file(file: dict[str, Any]) -> Html:
    details = f" {format_count(file['size'], 'byte')}{', reference' * bool(file.get('reference'))}"
    return render_tag("li", render_name(file["file"]), render_tag("span", details, class_="muted"))
