"""The pipelines of `run`, `dedup` and `apply`."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from undup.config.index_options import IndexOptions
from undup.config.options import Options, check_source_names
from undup.config.resources import Resources
from undup.config.rule import Rule
from undup.corpus.annotation import (
    ClusterAnnotation,
    build_annotation,
    check_field_is_new,
    check_record_formats,
)
from undup.corpus.catalog import Catalog
from undup.corpus.corpus import Corpus
from undup.corpus.discovery.inputs import InputFiles
from undup.engine.executor import Executor
from undup.engine.launcher import Workload, run_with_executor
from undup.engine.progress import Progress
from undup.errors import InputError
from undup.join.decision import find_duplicates
from undup.kernels.arrays import I64, Bools
from undup.output.override_file import OverrideSource
from undup.output.saved_run import SavedRun
from undup.output.source_counts import reserve_source_memory
from undup.output.stats import StageTimer, save_stats
from undup.output.summary import describe_rule, encode_summary
from undup.pipeline.output_stage import KeptFileWriter, open_kept_output, open_run_output, write_run
from undup.pipeline.result import Result
from undup.pipeline.result_pages import bind_pages, read_unchanged_catalog, rebuild_result_page
from undup.pipeline.run_artifacts import (
    ReadableCorpus,
    RunArtifacts,
    add_index_location,
    compute_content_checksum,
    compute_keep_mask,
    get_page_memory,
)
from undup.report.evidence import GuardInputs
from undup.report.sample import select_sample
from undup.storage import paths as storage
from undup.storage.layout import SUMMARY_FILE
from undup.text.tokenize_batch import bind_tokenizer

if TYPE_CHECKING:
    from undup.pipeline.incremental import IndexSession


def deduplicate_corpus(
    executor: Executor,
    corpus: ReadableCorpus,
    rule: Rule,
    annotate_field: str | None = None,
    index: "IndexSession | None" = None,
) -> RunArtifacts:
    catalog = corpus.read_catalog(executor, bind_tokenizer(rule.get_tokenizer_options()))
    metadata = catalog.document_metadata
    reserve_source_memory(executor, len(metadata.source_names))
    source_names = metadata.source_names
    check_source_names(rule, index.extend_source_names(source_names) if index else source_names)
    if annotate_field and not metadata.is_reference.any():
        # The writer checks each file too, but only after the search.
        check_field_is_new(
            annotate_field, catalog.ignored_fields + catalog.text_fields, "The input"
        )
    catalog, base = index.attach_archive(executor, catalog) if index else (catalog, None)
    metadata = catalog.document_metadata
    decisions, evidence = find_duplicates(executor, catalog.dataset, metadata, rule, base=base)
    sample = select_sample(
        decisions,
        metadata,
        catalog.dataset.read_column("text_token_count"),
        memory_bytes=get_page_memory(executor),
    )
    guard_inputs = GuardInputs(
        evidence.read_annotations(executor, sample.documents),
        metadata.source_indices[evidence.copies.get_representatives(sample.documents)],
    )
    del evidence
    description = index.describe_use(catalog, decisions) if index else None
    artifacts = RunArtifacts(
        executor, corpus, rule, catalog, decisions, sample, guard_inputs, description
    )
    if index:
        index.prepare_update(executor, catalog, artifacts.get_keep_mask(), decisions.dropped.keeper)
    catalog.dataset = catalog.dataset.exclude_columns("text_tokens")
    return artifacts


def run(
    inputs: InputFiles,
    output_directory: str,
    options: Options,
    progress: Progress,
    max_rows_in_memory: int = 0,
) -> Result:
    """Deduplicate `inputs`, and write all files of the run to `output_directory`.

    With more than `max_rows_in_memory` marker and held rows, the result reads them on demand.
    """
    timer, rule, resources = StageTimer(progress), options.rule, options.resources
    corpus = Corpus.from_inputs(inputs)
    if options.annotate_field:
        check_record_formats(corpus.files)

    def read_catalog(executor: Executor) -> Catalog:
        for file in corpus.files:
            if change := file.detect_change():
                raise InputError(f"{file.url} {change} since the run. Run undup again.")
        return corpus.read_catalog(executor, bind_tokenizer(rule.get_tokenizer_options()))

    def run_pipeline(executor: Executor) -> Result:
        artifacts = deduplicate_corpus(executor, corpus, rule, options.annotate_field, index)
        timer.start_interval("summary")
        summary = artifacts.build_summary(options.markers_only, options.annotate_field)
        page, reasons = write_run(artifacts, summary, output, timer)
        saved_run = SavedRun(storage.make_absolute(output_directory), summary)
        tables = (
            artifacts.materialize_tables(reasons)
            if artifacts.get_max_row_count() <= max_rows_in_memory
            else saved_run.read_tables
        )
        get_page = bind_pages(
            read_catalog, corpus.size_bytes, summary, tables, lambda: page, resources
        )
        return Result(artifacts.get_keep_mask(), summary, tables, get_page, artifacts.get_stats())

    with (
        _open_index(options, corpus, output_directory) as index,
        open_run_output(
            output_directory,
            add_index_location(corpus, index.quoted_location if index else None),
            options.markers_only,
            timer,
            overwrite=options.overwrite,
        ) as output,
    ):
        state = [
            corpus.compute_fingerprint(),
            describe_rule(rule),
            index and index.compute_fingerprint(),
        ]
        workload = Workload(json.dumps(state), output_directory, corpus.size_bytes)
        result = run_with_executor(run_pipeline, resources, workload, timer)
        if index:
            index.announce_output()
    result.stats["seconds"] = timer.get_seconds()
    save_stats(output_directory, result.stats)
    return result


def dedup(corpus: ReadableCorpus, options: Options, progress: Progress) -> Result:
    timer = StageTimer(progress)

    def run_pipeline(executor: Executor) -> Result:
        artifacts = deduplicate_corpus(executor, corpus, options.rule, index=index)
        timer.start_interval("summary")
        summary = artifacts.build_summary(markers_only=True)
        build_page, reasons = artifacts.prepare_page_and_reasons(summary)
        page = cache(build_page)
        tables = artifacts.materialize_tables(reasons)
        read_catalog = partial(
            read_unchanged_catalog,
            corpus,
            options.rule,
            compute_content_checksum(artifacts.catalog),
        )
        get_page = bind_pages(
            read_catalog, corpus.size_bytes, summary, tables, page, options.resources
        )
        return Result(artifacts.get_keep_mask(), summary, tables, get_page, artifacts.get_stats())

    with _open_index(options, corpus) as index:
        result = run_with_executor(
            run_pipeline, options.resources, Workload(input_bytes=corpus.size_bytes), timer
        )
    result.stats["seconds"] = timer.get_seconds()
    return result


def _open_index(
    options: Options, corpus: ReadableCorpus, output_directory: str | None = None
) -> AbstractContextManager["IndexSession | None"]:
    if not options.index:
        return nullcontext()
    from undup.pipeline.incremental import open_index

    markers_only = options.markers_only and output_directory is not None
    return open_index(
        options.index, options.rule, corpus, output_directory, options.overwrite, markers_only
    )


def apply(
    saved_run: SavedRun,
    resources: Resources,
    progress: Progress,
    overwrite: bool = False,
    overrides: OverrideSource | None = None,
    updates_index: bool = True,
) -> Result:
    with _reopen_index(saved_run, updates_index, overwrite) as index:
        if overrides is None:
            is_kept, applied_run = write_kept_files(
                saved_run, resources, progress, overwrite, index
            )
        else:
            from undup.pipeline.overriding import override_run

            is_kept, applied_run = override_run(
                saved_run, overrides, resources, progress, overwrite, index
            )
    # `applied_run.corpus` is lazy, so it detects inputs that change before the report.
    get_page = partial(
        rebuild_result_page,
        applied_run.read_catalog,
        saved_run.corpus.size_bytes,
        applied_run.summary,
        applied_run.read_tables,
        resources,
        applied_run.overrides,
    )
    return Result(is_kept, applied_run.summary, applied_run.read_tables, get_page)


def _reopen_index(
    saved_run: SavedRun, updates_index: bool, overwrite: bool
) -> AbstractContextManager["IndexSession | None"]:
    """Open the index to which a saved run's kept documents are to be added, if there is one."""
    description = saved_run.summary.get("index")
    if not (updates_index and description and description["update"]):
        return nullcontext()
    from undup.archive.saved_runs import read_run_manifest
    from undup.pipeline.incremental import open_index

    if not saved_run.summary["markers_only"]:  # Only a batch's first addition may create the index.
        read_run_manifest(description)
    options = IndexOptions(description["location"], description["batch"])
    return open_index(
        options, saved_run.rule, saved_run.corpus, saved_run.output_directory, overwrite
    )


def write_kept_files(
    saved_run: SavedRun,
    resources: Resources,
    progress: Progress,
    overwrite: bool,
    index: "IndexSession | None" = None,
) -> tuple[Bools, SavedRun]:
    """Write `kept/` from the markers, and return the keep mask and the updated run.

    The summary and the markers keep their stored format.
    """
    output_directory, corpus = saved_run.output_directory, saved_run.corpus
    applied_run = replace(
        saved_run, stored_summary=saved_run.stored_summary | {"markers_only": False}
    )

    def write_kept(executor: Executor) -> Bools:
        catalog = saved_run.read_input_catalog(executor, has_tokens=bool(index))
        is_kept = compute_keep_mask(
            catalog, corpus.reader_options, _locate_rows(catalog, dropped_rows)
        )
        if index:
            index.prepare_saved_update(executor, saved_run, catalog, is_kept)
        annotation = _read_annotation(saved_run, catalog)
        catalog.write_kept(executor, is_kept, KeptFileWriter(output), annotation=annotation)
        return is_kept

    with open_kept_output(output_directory, corpus, overwrite=overwrite) as output:
        saved_run.check_current()
        saved_run.check_nothing_added(resources.work_dir)
        dropped_rows = saved_run.get_dropped_rows(saved_run.iterate_marker_tables())
        is_kept = run_with_executor(
            write_kept, resources, Workload(input_bytes=corpus.size_bytes), progress
        )
        output.write_file(SUMMARY_FILE, encode_summary(applied_run.stored_summary))
        if index:
            index.announce_output()
    return is_kept, applied_run


def _read_annotation(saved_run: SavedRun, catalog: Catalog) -> ClusterAnnotation | None:
    if not (field := saved_run.summary.get("annotate")):  # `decontaminate` has none.
        return None
    from undup.output.stored_decisions import locate_keepers

    return build_annotation(field, locate_keepers(saved_run.iterate_marker_tables(), catalog))


def _locate_rows(catalog: Catalog, rows_by_file: Sequence[I64]) -> I64:
    """Convert each file's ascending rows to document numbers."""
    row_counts = np.diff(catalog.file_offsets)
    for file, rows, row_count in zip(catalog.files, rows_by_file, row_counts, strict=True):
        if len(rows) and rows[-1] >= row_count:
            raise InputError(f"{file.url} has no row {rows[-1]}. Run undup again.")
    return np.concatenate([*map(np.add, catalog.file_offsets, rows_by_file)])
