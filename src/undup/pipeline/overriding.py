"""The pipeline of `apply --overrides`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from undup.config.resources import Resources
from undup.corpus.annotation import build_annotation
from undup.corpus.catalog import Catalog
from undup.engine.executor import Executor
from undup.engine.launcher import Workload, run_with_executor
from undup.engine.progress import Progress
from undup.errors import InputError
from undup.kernels.arrays import Bools
from undup.output.checksum import CHECKSUM_KEY, compute_documents_checksum
from undup.output.decision_tables import (
    MARKER_SCHEMA,
    OVERRIDE_SCHEMA,
    LocationColumns,
    concatenate_tables,
)
from undup.output.markers import write_clusters, write_parquet
from undup.output.override_file import OverrideRequest, OverrideSource, read_override_requests
from undup.output.override_resolution import build_override_table, merge_overrides, resolve_actions
from undup.output.overrides import override_markers
from undup.output.saved_run import SavedRun
from undup.output.stored_decisions import StoredDecisions
from undup.output.summary import Summary, count_sources, get_quoted_index
from undup.pipeline.output_stage import KeptFileWriter, open_overridden_output, write_summary
from undup.pipeline.report_rebuild import rebuild_page
from undup.pipeline.run_artifacts import add_index_location, compute_keep_mask
from undup.schemas.decisions import Decisions
from undup.storage.layout import OVERRIDES_FILE, REPORT_FILE
from undup.storage.staging import StagedOutput

if TYPE_CHECKING:
    from undup.pipeline.incremental import IndexSession


def override_run(
    saved_run: SavedRun,
    source: OverrideSource,
    resources: Resources,
    progress: Progress,
    overwrite: bool,
    index: "IndexSession | None",
) -> tuple[Bools, SavedRun]:
    """Add the overrides in `source` to the run. Returns the keep mask and the updated run."""
    if saved_run.is_decontamination:
        raise InputError("--overrides needs the result of `undup run`, not of `decontaminate`.")
    requests, corpus = read_override_requests(source), saved_run.corpus

    def write_files(executor: Executor) -> tuple[Bools, SavedRun]:
        catalog = saved_run.read_catalog(executor)
        decisions, changes = _write_decisions(executor, saved_run, catalog, requests, output)
        dropped = np.flatnonzero(~decisions.is_kept)
        is_kept = compute_keep_mask(catalog, corpus.reader_options, dropped)
        if index:
            index.resume_batch(executor, catalog, saved_run.summary["index"])
            index.prepare_update(executor, catalog, is_kept, decisions.dropped.keeper)
        annotation = build_annotation(saved_run.summary["annotate"], decisions.dropped.keeper)
        catalog.write_kept(
            executor, decisions.is_kept, KeptFileWriter(output), annotation=annotation
        )
        updated_run = replace(saved_run, stored_summary=saved_run.stored_summary | changes)
        write_summary(output, updated_run.stored_summary)
        return is_kept, updated_run

    with open_overridden_output(
        saved_run.output_directory,
        add_index_location(corpus, get_quoted_index(saved_run.summary)),
        saved_run.marker_paths.values(),
        overwrite=overwrite,
    ) as output:
        saved_run.check_current()
        saved_run.check_nothing_added(resources.work_dir)
        workload = Workload(input_bytes=corpus.size_bytes)
        result = run_with_executor(write_files, resources, workload, progress)
        if index:
            index.announce_output()
        return result


def _write_decisions(
    executor: Executor,
    saved_run: SavedRun,
    catalog: Catalog,
    requests: Sequence[OverrideRequest],
    output: StagedOutput,
) -> tuple[Decisions, Summary]:
    """Write the markers, overrides, clusters and page. Also returns the summary's changed keys."""
    stored_markers = list(saved_run.iterate_marker_tables())
    saved_run.get_dropped_rows(stored_markers)  # Raises if the markers do not match the checksum.
    stored = StoredDecisions.from_saved_run(saved_run, stored_markers)
    rule_decisions = stored.to_decisions(
        catalog, catalog.dataset.read_column("text_character_count")
    )
    drops_bad_records = saved_run.corpus.reader_options.on_bad_record == "drop"
    actions = resolve_actions(requests, catalog, drops_bad_records)
    overridden = merge_overrides(stored.locate_overrides(catalog), actions, rule_decisions, catalog)
    decisions = overridden.override_decisions(rule_decisions)
    summary_changes = {
        "markers_only": False,
        CHECKSUM_KEY: compute_documents_checksum(
            np.flatnonzero(~decisions.is_kept), catalog.file_offsets
        ),
        **count_sources(decisions, catalog.document_metadata),
        "overrides": overridden.count_actions(),
    }
    if "index" in saved_run.summary:
        is_archived = (
            decisions.dropped.keeper >= len(catalog) - catalog.document_metadata.archived_count
        )
        summary_changes["index"] = saved_run.summary["index"] | {"dropped": int(is_archived.sum())}

    overrides = build_override_table(
        overridden, stored.markers, rule_decisions.dropped.document, catalog
    )
    paths = saved_run.marker_paths
    markers = override_markers(saved_run.restore_rule_markers(stored_markers), [*paths], overrides)
    for path, table, stored_table in zip(paths.values(), markers, stored_markers, strict=True):
        if table is not stored_table:
            write_parquet(output, path, MARKER_SCHEMA, filter(len, [table]))
    if len(overrides):
        write_parquet(output, OVERRIDES_FILE, OVERRIDE_SCHEMA, [overrides])
    write_clusters(output, LocationColumns(catalog), decisions.dropped)
    tables = concatenate_tables(filter(len, markers), MARKER_SCHEMA), saved_run.read_held()
    page = rebuild_page(executor, catalog, saved_run.summary | summary_changes, tables, overrides)
    output.write_file(REPORT_FILE, page.encode())
    return decisions, summary_changes
