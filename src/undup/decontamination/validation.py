"""`verify` and `explain` for a saved decontamination."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from undup.config.decontamination import RULE_NAME
from undup.decontamination.excerpts import CONTEXT_CHARACTERS, Excerpt, build_excerpt
from undup.decontamination.findings import search_corpus
from undup.decontamination.index import build_item_index
from undup.decontamination.page import Row, find_items, format_item_name, take_rows
from undup.decontamination.saved_run import SavedDecontamination
from undup.engine.executor import Executor
from undup.engine.limits import MAX_RECORD_BYTES
from undup.errors import UndupError
from undup.kernels.arrays import I64
from undup.output.checksum import CHECKSUM_KEY
from undup.output.columns import escape_name
from undup.output.saved_run import SavedRun
from undup.pipeline.run_artifacts import compute_keep_mask
from undup.storage.layout import ITEMS_FILE
from undup.validation.explain import MAX_RECORD_COUNT, resolve_position
from undup.validation.kept_files import compare_kept_files
from undup.validation.verify import VerificationResult, run_check

_COMPARED_SUMMARY_KEYS = ("total", "sources", "benchmarks", "bad_records", CHECKSUM_KEY)


class ExplainedDocument(NamedTuple):
    location: str
    is_bad_record: bool
    matches: list[tuple[Row, Excerpt]]


def verify_decontamination(executor: Executor, run: SavedRun) -> VerificationResult:
    """Search the inputs again for the stored items, and compare every file but the page."""
    saved_run = SavedDecontamination.from_saved_run(run)
    summary, rule = saved_run.summary, saved_run.contamination_rule
    if summary["rule"]["name"] != RULE_NAME:
        raise UndupError(f"The run has rule {summary['rule']['name']}, and not {RULE_NAME}.")
    benchmarks = saved_run.read_benchmarks()
    index = build_item_index(benchmarks, rule)
    findings = search_corpus(executor, saved_run.corpus, benchmarks, index, rule)
    markers, items = findings.build_tables()
    expected_summary = findings.build_summary(summary["markers_only"])
    wrong_keys = (key for key in _COMPARED_SUMMARY_KEYS if summary[key] != expected_summary[key])
    checks = [
        run_check(
            f"the markers ({len(markers):,}) are those of a new search of the input",
            _find_differences(saved_run.read_markers(), markers),
        ),
        run_check(
            f"the clean, short and generic items in {ITEMS_FILE} are those of that search",
            _find_differences(saved_run.read_items(), items),
        ),
        run_check(
            "the summary's counts are those of that search", map("{} differs".format, wrong_keys)
        ),
    ]
    if not summary["markers_only"]:
        reader_options = saved_run.corpus.reader_options
        differences = compare_kept_files(
            executor,
            saved_run.output_directory,
            findings.catalog,
            compute_keep_mask(findings.catalog, reader_options, findings.dropped_documents),
            skipped_names=saved_run.corpus.modified_companions,
        )
        checks.append(
            run_check("the kept files are the input without the dropped rows", differences)
        )
    return VerificationResult(checks, None)


def explain_contamination(
    executor: Executor, run: SavedRun, query: str, shows_whole_text: bool
) -> tuple[list[ExplainedDocument], int]:
    """Explain the first documents whose id, or else `file:row`, is `query`. Also count them all."""
    saved_run = SavedDecontamination.from_saved_run(run)
    markers, items = saved_run.read_tables()
    catalog = saved_run.read_input_catalog(executor)
    documents: I64 = catalog.find_by_id(query)
    if not len(documents):
        documents = np.array([resolve_position(catalog, query)])
    shown = documents[:MAX_RECORD_COUNT]
    marker_rows = np.array(markers["row"].to_pylist(), np.int64)
    options, explained = saved_run.contamination_rule.get_tokenizer_options(), []
    texts = catalog.fetch_texts(executor, shown)
    for document, file_index, row, text in zip(
        shown, *catalog.locate_documents(shown), texts, strict=True
    ):
        name = escape_name(catalog.files[file_index].name)
        candidates = take_rows(markers, np.flatnonzero(marker_rows == row))
        selected = [marker for marker in candidates if marker["file"] == name]
        context = MAX_RECORD_BYTES if shows_whole_text else CONTEXT_CHARACTERS
        matches = [
            (marker, build_excerpt(marker, item, text, options, context))
            for marker, item in zip(
                selected, find_items(saved_run.summary, items, selected), strict=True
            )
        ]
        is_bad = document in catalog.bad_records.documents
        explained.append(ExplainedDocument(f"{name}:{row}", is_bad, matches))
    return explained, len(documents)


def _find_differences(stored: pa.Table, expected: pa.Table) -> Iterator[str]:
    if stored.equals(expected):
        return
    stored_rows, expected_rows = (
        {_describe_row(row): row for row in table.to_pylist()} for table in (stored, expected)
    )
    if len(stored_rows) < len(stored):
        yield "a row is repeated"
    for name, row in (expected_rows | stored_rows).items():
        if name not in stored_rows or name not in expected_rows:
            yield f"{name} is {'not found by the search' if name in stored_rows else 'missing'}"
        elif columns := [key for key, value in row.items() if value != expected_rows[name][key]]:
            yield f"{name} differs in {', '.join(columns)}"


def _describe_row(row: Row) -> str:
    return format_item_name(row) + (f" in {row['file']}:{row['row']}" if "file" in row else "")
