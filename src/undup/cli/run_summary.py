"""The table and the notices that are printed at the end of a run."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from undup.config.resources import format_size
from undup.corpus.discovery.files import FileName
from undup.pipeline.terminal import escape_line, format_table
from undup.redaction import redact_url
from undup.report.number_formats import compute_rate, format_count, format_percent
from undup.storage.layout import (
    CLUSTERS_FILE,
    HELD_FILE,
    KEPT_DIRECTORY,
    MARKERS_DIRECTORY,
    REPORT_FILE,
    SUMMARY_FILE,
)

HEADER = ("source", "documents", "dropped", "% of source", "% of clustered", "held", "unproven")
MAX_LISTED_SOURCES = 500
MAX_EXAMPLE_COUNT = 5
MAX_LISTED_NAMES = 20
MAX_NAME_LENGTH = 60


def print_run_summary(
    summary: dict[str, Any], output_directory: str, updates_index: bool = True
) -> None:
    lines = (
        _describe_totals(summary),
        _describe_index(summary, updates_index),
        _describe_reading(summary),
    )
    sentences = map(escape_line, chain(*lines))
    paths = {"Held": HELD_FILE} | (
        {"Clusters": CLUSTERS_FILE} if summary["format_version"] > 1 else {}
    )
    print(
        format_source_table(summary, HEADER, _list_cells),
        "\n".join(sentences),
        format_output_paths(summary, redact_url(output_directory), paths),
        sep="\n\n",
    )


def format_source_table(
    summary: dict[str, Any],
    header: Sequence[str],
    list_cells: Callable[[dict[str, int]], list[str | int]],
) -> str:
    sources = summary["sources"]
    names_by_loss = sorted(sources, key=lambda name: -sources[name]["percent_of_source"])
    listed_names = set(names_by_loss[:MAX_LISTED_SOURCES])
    rows = [
        [_shorten_name(name), *list_cells(counts)]
        for name, counts in sources.items()
        if name in listed_names
    ]
    lines = format_table(header, [*rows, ["(total)", *list_cells(summary["total"])]])
    if omitted_count := len(sources) - len(listed_names):
        omitted = format_count(omitted_count, "source")
        lines += f"\n{SUMMARY_FILE} also has {omitted} with no higher drop rate."
    return lines


def _shorten_name(name: str) -> str:
    if len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{name[: MAX_NAME_LENGTH // 2]}...{name[3 - MAX_NAME_LENGTH // 2 :]}"


def _list_cells(counts: dict[str, int]) -> list[str | int]:
    documents, dropped = counts["documents"], counts["dropped"]
    rates = (
        format_percent(compute_rate(dropped, denominator))
        for denominator in (documents, counts["clustered"])
    )
    return [documents, dropped, *rates, counts["held"], counts["unproven"]]


def describe_kept_documents(summary: dict[str, Any]) -> str:
    total, drops_bad_records = summary["total"], summary["reading"]["on_bad_record"] == "drop"
    bad_count = summary["bad_records"]["count"] - summary["bad_records"]["in_references"]
    kept_count = total["documents"] - total["dropped"] - drops_bad_records * bad_count
    characters = total["characters"]
    kept_fraction = compute_rate(characters - total["dropped_characters"], characters)
    return (
        f"Kept {kept_count:,} of {format_count(total['documents'], 'document')}, and "
        f"{format_percent(kept_fraction)} of the text that was read."
    )


def _describe_totals(summary: dict[str, Any]) -> list[str]:
    total, lines = summary["total"], [describe_kept_documents(summary)]
    if any((overrides := summary["overrides"]).values()):
        lines.append(f"Overrides: {overrides['keep']:,} kept and {overrides['drop']:,} dropped.")
    if total["held"]:
        lines.append("Held: inside a kept document, but saved by the guard for what it adds.")
    if total["unproven"]:
        lines.append("Unproven: kept because the search for a keeper ran out of budget.")
    return lines


def _describe_index(summary: dict[str, Any], updates_index: bool) -> Iterator[str]:
    if not (index := summary.get("index")):
        return
    if index["batches"]:
        yield (
            f"Index: compared with {format_count(index['documents'], 'document')} of "
            f"{format_names(index['batches'], MAX_EXAMPLE_COUNT)}, and dropped "
            f"{index['dropped']:,} for a keeper there."
        )
    else:
        yield "Index: it has no earlier batch to compare with."
    if not (index["update"] and updates_index):
        yield "Index: not updated."
    elif summary["markers_only"]:
        yield f"Index: `undup apply` will add the kept documents as the batch {index['batch']}."
    else:
        action = "replaced" if index["replaces"] else "added the kept documents as"
        yield f"Index: {action} the batch {index['batch']}."
        if later_batches := index["later_batches"]:
            yield (
                "Index: if the kept documents changed, run the later batches again: "
                f"{format_names(later_batches, MAX_EXAMPLE_COUNT)}."
            )


def _describe_fields(summary: dict[str, Any]) -> Iterator[str]:
    answers = summary["answer_fields"]
    if compared := [name for name in summary["text_fields"] if name not in answers]:
        yield f"Compared by containment: {format_names(compared)}."
    if answers:
        exact = summary["reading"]["compare_answers"] == "exact"
        comparison = "which must be equal" if exact else "by containment"
        yield f"Compared as answers, {comparison}: {format_names(answers)}."
    if summary["ignored_fields"]:
        yield f"Ignored fields: {format_names(summary['ignored_fields'])}."
    if summary["conflicts"]:
        yield f"Conflicts: {format_count(summary['conflicts'], 'prompt')} with different answers."


def _describe_leakage(summary: dict[str, Any]) -> Iterator[str]:
    for row in summary["leakage"][:MAX_LISTED_NAMES]:
        evaluation, other = row["evaluation_source"], row["other_source"]
        if row["dropped"]:
            documents = format_count(row["dropped"], "document")
            yield f"Leakage: dropped {documents} of {other} for a keeper in {evaluation}."
        if row["kept_copies"]:
            documents = format_count(row["kept_copies"], "document")
            yield f"Leakage: kept {documents} of {evaluation} with a copy in {other}."
    if len(summary["leakage"]) > MAX_LISTED_NAMES:
        yield f"{SUMMARY_FILE} lists all {len(summary['leakage']):,} pairs of leaking sources."


def _describe_unread_files(summary: dict[str, Any]) -> Iterator[str]:
    files = sorted(summary["passed_over"], key=lambda file: -file["size"])
    read_bytes = sum(file["size"] for file in summary["inputs"] if not file["reference"])
    unread = summary["unread"]
    for is_copied, action, unread_bytes in (
        (True, f"copied to {KEPT_DIRECTORY}/ unchanged", unread["copied_bytes"]),
        (False, "not copied", unread["bytes"] - unread["copied_bytes"]),
    ):
        selected = [file for file in files if file["copied"] == is_copied]
        if not selected:
            continue
        names = [
            f"{file['file'].rstrip('/').rpartition('/')[2]} ({file['reason']})" for file in selected
        ]
        yield (
            f"Not read, and {action}: {format_size(unread_bytes)} beside the "
            f"{format_size(read_bytes)} read, in {format_names(names, MAX_EXAMPLE_COUNT)}."
        )


def _describe_single_text_file(summary: dict[str, Any]) -> Iterator[str]:
    files = [file for file in summary["inputs"] if not file["reference"]]
    is_single_text = len(files) == 1 and files[0]["format"] == "text"
    if is_single_text and FileName.from_path(files[0]["file"]).extension in ("txt", "text", ""):
        yield "The file was read as one document. For one document a line, set --format lines."


def format_names(names: Iterable[str], max_count: int = MAX_LISTED_NAMES) -> str:
    distinct = list(dict.fromkeys(names))
    omitted = f" and {len(distinct) - max_count:,} more" if len(distinct) > max_count else ""
    return ", ".join(distinct[:max_count]) + omitted


def _describe_reading(summary: dict[str, Any]) -> Iterator[str]:
    """Describe the reader's automatic choices, and the data that it did not read."""
    yield from _describe_fields(summary)
    yield from _describe_leakage(summary)
    yield from describe_unread_data(summary)


def describe_unread_data(summary: dict[str, Any]) -> Iterator[str]:
    yield from _describe_unread_files(summary)
    yield from _describe_single_text_file(summary)
    if count := summary["bad_records"]["count"]:
        action = "Left out" if summary["reading"]["on_bad_record"] == "drop" else "Kept unread"
        yield f"{action}: {format_count(count, 'bad record')}, not among the drops above."
        yield from (
            f"  {record['message']}"
            for record in summary["bad_records"]["first"][:MAX_EXAMPLE_COUNT]
        )


def format_output_paths(
    summary: dict[str, Any], output_directory: str, other_paths: dict[str, str]
) -> str:
    """`other_paths` has the command's own files within OUT, by label."""
    directory = output_directory.rstrip("/")
    apply_hint = f"not written yet; run `undup apply {shlex.quote(output_directory)}`"
    paths = {
        "Kept documents": apply_hint
        if summary["markers_only"]
        else f"{directory}/{KEPT_DIRECTORY}/",
        "Markers": f"{directory}/{MARKERS_DIRECTORY}/",
        **{label: f"{directory}/{path}" for label, path in other_paths.items()},
        "Summary": f"{directory}/{SUMMARY_FILE}",
        "Open this page": f"{directory}/{REPORT_FILE}",
    }
    return "\n".join(f"{label:16}{escape_line(path)}" for label, path in paths.items())
