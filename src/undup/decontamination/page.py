"""The page of a decontamination: the counts, and items beside the passages that contain them."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
import pyarrow as pa

from undup.config.decontamination import ContaminationRule
from undup.decontamination.excerpts import Excerpt, Pieces, build_excerpt
from undup.engine.executor import Executor
from undup.kernels.arrays import I64, Array
from undup.kernels.runs import compute_run_positions
from undup.output.columns import escape_name, wrap_numbers
from undup.output.summary import Summary
from undup.pipeline.run_artifacts import ReadableCorpus
from undup.report.markup import Content, Html, render_name, render_tag
from undup.report.number_formats import format_count, format_exact_percent, format_percent
from undup.report.page import Page, Section, render_key_metrics, render_page, render_paragraphs
from undup.report.sample import validate_sample_options
from undup.report.tables import TableColumn, render_table
from undup.schemas.texts import Text

DEFAULT_SAMPLE_SIZE = 200
MAX_LISTED_ITEMS = 200
MAX_LISTED_SOURCES = 500
MAX_TEXT_CHARACTERS = 3000

Row = dict[str, Any]


def select_markers(
    markers: pa.Table, size: int = DEFAULT_SAMPLE_SIZE, per_source: int | None = None, seed: int = 0
) -> I64:
    """Sample up to `size` rows: each benchmark in turn, and each item once before any repeats."""
    benchmarks, sources, items = (
        np.from_dlpack(markers[name].combine_chunks().dictionary_encode().indices).astype(np.int64)
        for name in ("benchmark", "source", "item")
    )
    rows = np.random.default_rng(seed).permutation(len(markers))
    for groups in (benchmarks << 32 | items, benchmarks):
        rows = rows[_rank_within_groups(groups[rows]).argsort(kind="stable")]
    if per_source is not None:
        rows = rows[_rank_within_groups(sources[rows]) < per_source]
    return np.sort(rows[:size])


def take_rows(table: pa.Table, indices: Array) -> list[Row]:
    rows: list[Row] = table.take(wrap_numbers(indices, np.int64)).to_pylist()
    return rows


def find_items(summary: Summary, items: pa.Table, markers: Sequence[Row]) -> list[Row]:
    """Return the row of `items` that each of `markers` names."""
    starts, start = {}, 0
    for name, counts in summary["benchmarks"].items():
        starts[escape_name(name)], start = start, start + counts["items"]
    return take_rows(items, np.array([starts[row["benchmark"]] + row["item"] for row in markers]))


def format_item_name(row: Row) -> str:
    return f"{row['benchmark']} item {row['item']}" + f" ({row['item_id']})" * bool(row["item_id"])


def rebuild_match_page(
    executor: Executor,
    corpus: ReadableCorpus,
    summary: Summary,
    tables: tuple[pa.Table, pa.Table],
    **sampling: int,
) -> str:
    """Read `corpus` again for the texts of another sample of the markers."""
    validate_sample_options(**sampling)
    sample = take_rows(tables[0], select_markers(tables[0], **sampling))
    catalog = corpus.read_catalog(executor, lambda _: {})
    names = (escape_name(file.name) for file in catalog.files)
    offsets = dict(zip(names, catalog.file_offsets.tolist(), strict=False))
    documents = np.array([offsets[marker["file"]] + marker["row"] for marker in sample], np.int64)
    return build_page(summary, tables, sample, catalog.fetch_texts(executor, documents))


def build_page(
    summary: Summary,
    tables: tuple[pa.Table, pa.Table],
    sample: Sequence[Row],
    texts: Sequence[Text],
) -> str:
    """`tables` are the markers and the items, and `texts` the documents of the `sample` markers."""
    (markers, items), total = tables, summary["total"]
    rule, benchmarks = ContaminationRule.from_dict(summary["rule"]), summary["benchmarks"].values()
    item_count, found_count, short_count, generic_count = (
        sum(counts[key] for counts in benchmarks)
        for key in ("items", "found", "too_short", "generic")
    )
    rows = zip(sample, find_items(summary, items, sample), texts, strict=True)
    cards = [
        _render_match(marker, item, build_excerpt(marker, item, text, rule.get_tokenizer_options()))
        for marker, item, text in sorted(rows, key=lambda row: row[0]["score"])
    ]
    sections = [
        Section("benchmarks", "Benchmarks", _render_benchmarks(summary)),
        Section("sources", "Sources", _render_sources(summary)),
        *_list_item_sections(items),
    ]
    if cards:
        explanation = render_paragraphs(
            f"Showing {len(cards):,} of {format_count(len(markers), 'match', 'matches')}, lowest "
            "score first. Text that the item and the passage share is highlighted."
        )
        sections.append(Section("matches", "Matches", [explanation, cards]))
    introduction = [
        render_key_metrics(
            [
                (format_percent(found_count / item_count), "of the items were found"),
                (
                    f"{total['dropped']:,}",
                    f"of {format_count(total['documents'], 'document')} dropped",
                ),
                (f"{short_count:,}", "items too short"),
                (f"{generic_count:,}", "generic items"),
            ]
        ),
        render_paragraphs(
            f"A document is dropped if one passage has {format_exact_percent(rule.threshold)} of "
            "an item's question. Text that several items share, such as an instruction, does not "
            "count."
        ),
    ]
    headline = (
        f"Found {found_count:,} of {format_count(item_count, 'benchmark item')} in the corpus"
    )
    style = (files("undup.decontamination") / "page.css").read_text("utf-8")
    return render_page(Page("decontaminate", headline, introduction, sections, [style]))


def _rank_within_groups(groups: I64) -> I64:
    """Count, for each value of `groups`, the equal values before it."""
    order, ranks = groups.argsort(kind="stable"), np.empty_like(groups)
    ranks[order] = compute_run_positions(groups[order])
    return ranks


def _format_percentage(percent: float) -> str:
    return format_percent(percent / 100)


def _render_benchmarks(summary: Summary) -> Html:
    columns = {
        "items": TableColumn("Items"),
        "found": TableColumn("Found"),
        "percent_found": TableColumn("% found", _format_percentage),
        "found_with_answer": TableColumn("With answer"),
        "clean": TableColumn("Clean"),
        "too_short": TableColumn("Too short"),
        "generic": TableColumn("Generic"),
        "documents": TableColumn("Documents"),
    }
    return _render_counts("Benchmark", list(summary["benchmarks"].items()), columns)


def _render_sources(summary: Summary) -> Html:
    columns = {
        "documents": TableColumn("Documents"),
        "dropped": TableColumn("Dropped"),
        "percent_of_source": TableColumn("% of source", _format_percentage),
    }
    sources = sorted(summary["sources"].items(), key=lambda pair: -pair[1]["percent_of_source"])
    return _render_counts("Source", sources[:MAX_LISTED_SOURCES], columns)


def _render_counts(
    title: str, counts_by_name: Sequence[tuple[str, Row]], columns: dict[str, TableColumn]
) -> Html:
    rows = ([name, *map(counts.get, columns)] for name, counts in counts_by_name)
    return render_table([TableColumn(title, render_name, False), *columns.values()], rows)


def _list_item_sections(items: pa.Table) -> Iterator[Section]:
    explanations = {
        ("too_short", "Too short"): "These items have too little text of their own to be "
        "recognized within a longer text. They match only a document or turn that is just the "
        "item.",
        ("generic", "Generic"): "These items match so many documents that a match is no evidence. "
        "They count only where they stand alone or come with a long answer. To count every match, "
        "raise --max-matches.",
    }
    for (column, title), explanation in explanations.items():
        if len(indices := np.flatnonzero(items[column].to_pylist())):
            rows = take_rows(items, indices[:MAX_LISTED_ITEMS])
            table = render_table(
                [TableColumn("Item", render_name, False), TableColumn("Question", str, False)],
                ((format_item_name(row), _truncate_text(row["question"], 300)) for row in rows),
            )
            label = f"Showing {len(rows):,} of {len(indices):,}; items.parquet has all"
            details = render_tag(
                "details", render_tag("summary", label), table, open=len(rows) <= 10
            )
            yield Section(column, title, [render_paragraphs(explanation), details])


def _render_match(marker: Row, item: Row, excerpt: Excerpt) -> Html:
    location = f"{marker['file']}:{marker['row']}" + f" ({marker['id']})" * bool(marker["id"])
    facts = f"score {format_percent(marker['score'])}" + " · with the answer" * marker["has_answer"]
    answer = render_tag(
        "p", "Answer: ", _truncate_text(item["answer"].strip(), 300), class_="text muted"
    )
    item_side = render_tag(
        "div",
        render_tag("h3", render_name(format_item_name(marker))),
        render_tag("p", _render_pieces(excerpt.item), class_="text"),
        answer if item["answer"] else None,
    )
    before, after = (
        render_tag("span", text, class_="muted") for text in (excerpt.before, excerpt.after)
    )
    document_side = render_tag(
        "div",
        render_tag("h3", render_name(location), render_tag("span", facts, class_="muted")),
        render_tag("p", before, _render_pieces(excerpt.passage), after, class_="text"),
    )
    return render_tag("article", item_side, document_side, class_="match")


def _render_pieces(pieces: Pieces) -> Iterator[Content]:
    remaining = MAX_TEXT_CHARACTERS
    for text, is_shared in pieces:
        shown_text = _truncate_text(text, remaining)
        yield render_tag("mark", shown_text) if is_shared else shown_text
        if (remaining := remaining - len(text)) < 0:
            return


def _truncate_text(text: str, max_characters: int) -> str:
    return text if len(text) <= max_characters else f"{text[:max_characters]}…"
