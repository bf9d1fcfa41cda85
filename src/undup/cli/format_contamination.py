"""The terminal output of `decontaminate`, and of `explain` on its result."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from undup.cli.run_summary import (
    describe_kept_documents,
    describe_unread_data,
    format_names,
    format_output_paths,
    format_source_table,
)
from undup.pipeline.terminal import apply_style, escape_line, escape_lines, format_table
from undup.redaction import redact_url
from undup.report.number_formats import compute_rate, format_count, format_percent
from undup.storage.layout import CLEAN_DIRECTORY, ITEMS_FILE

if TYPE_CHECKING:
    from undup.decontamination.excerpts import Pieces
    from undup.decontamination.validation import ExplainedDocument

_BENCHMARK_HEADER = (
    "benchmark",
    "items",
    "found",
    "% found",
    "with answer",
    "too short",
    "generic",
)
_SOURCE_HEADER = ("source", "documents", "dropped", "% of source")


def print_contamination_summary(summary: dict[str, Any], output_directory: str) -> None:
    benchmarks = summary["benchmarks"]
    rows = (
        [
            *(
                name,
                counts["items"],
                counts["found"],
                format_percent(counts["percent_found"] / 100),
            ),
            *(counts["found_with_answer"], counts["too_short"], counts["generic"]),
        ]
        for name, counts in benchmarks.items()
    )
    sentences = [
        describe_kept_documents(summary),
        *_describe_items(benchmarks),
        f"Searched fields: {format_names(summary['text_fields'])}.",
        *[f"Ignored fields: {format_names(summary['ignored_fields'])}."]
        * bool(summary["ignored_fields"]),
        *describe_unread_data(summary),
    ]
    has_files = any(counts["files"] for counts in benchmarks.values())
    item_paths = {"Items": ITEMS_FILE} | (
        {"Clean items": f"{CLEAN_DIRECTORY}/"} if has_files else {}
    )
    print(
        format_table(_BENCHMARK_HEADER, rows),
        format_source_table(summary, _SOURCE_HEADER, _list_source_cells),
        "\n".join(map(escape_line, sentences)),
        format_output_paths(summary, redact_url(output_directory), item_paths),
        sep="\n\n",
    )


def format_explained_documents(
    documents: Sequence["ExplainedDocument"], match_count: int
) -> Iterator[str]:
    from undup.decontamination.page import format_item_name

    for document in documents:
        location = apply_style(escape_line(document.location), "bold")
        if document.is_bad_record:
            yield f"{location} is a bad record, and was not searched."
        elif document.matches:
            yield f"{location} was dropped: it has {format_count(len(document.matches), 'item')}."
        else:
            yield f"{location} was kept: no passage of it counts as a benchmark item."
        for marker, excerpt in document.matches:
            yield (
                f"\n{apply_style(escape_line(format_item_name(marker)), 'bold')}: "
                f"score {format_percent(marker['score'])}, characters {marker['start']:,} to "
                f"{marker['stop']:,}, {'with' if marker['has_answer'] else 'without'} the answer"
            )
            before, after = (
                apply_style(escape_lines(text), "dim") for text in (excerpt.before, excerpt.after)
            )
            for label, text in (
                ("Item", _format_pieces(excerpt.item)),
                ("Document", f"{before}⟦{_format_pieces(excerpt.passage)}⟧{after}"),
            ):
                yield f"  {label:10}" + text.replace("\n", "\n" + " " * 12)
    if omitted_count := match_count - len(documents):
        yield f"\n{omitted_count:,} more documents have this id. Give FILE:ROW for one of them."


def _format_pieces(pieces: "Pieces") -> str:
    return "".join(
        escape_lines(text) if is_shared else apply_style(escape_lines(text), "yellow")
        for text, is_shared in pieces
    )


def _list_source_cells(counts: dict[str, int]) -> list[str | int]:
    documents, dropped = counts["documents"], counts["dropped"]
    return [documents, dropped, format_percent(compute_rate(dropped, documents))]


def _describe_items(benchmarks: dict[str, Any]) -> Iterator[str]:
    if any(counts["too_short"] for counts in benchmarks.values()):
        yield "Too short: found only where a document or turn is just the item. See the page."
    if any(counts["generic"] for counts in benchmarks.values()):
        yield (
            "Generic: in so many documents that most of these were kept. See the page; "
            "to drop all, raise --max-matches."
        )
    for name, counts in benchmarks.items():
        roles = (
            f"{role} from {format_names(fields)}"
            for role, fields in counts["fields"].items()
            if fields
        )
        yield f"Read {name}: {'; '.join(roles)}."
