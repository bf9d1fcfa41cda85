"""Writing markers, held pairs and clusters. The bytes depend on the decisions alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from undup.engine.columns import ColumnBatch
from undup.engine.stage import Stage
from undup.kernels.arrays import I32, I64, compute_batch_boundaries, compute_offsets
from undup.output.clusters import CLUSTER_SCHEMA, iterate_clusters
from undup.output.decision_tables import (
    HELD_SCHEMA,
    MARKER_SCHEMA,
    DecisionTables,
    LocationColumns,
    concatenate_tables,
)
from undup.output.reason_column import ReasonColumn
from undup.schemas.decisions import DecidedPairs, Decisions
from undup.storage.layout import CLUSTERS_FILE, HELD_FILE, assign_marker_paths
from undup.storage.staging import StagedOutput

if TYPE_CHECKING:
    from undup.corpus.catalog import Catalog

ROWS_PER_TASK = 1 << 13
ROWS_PER_FILE_OVERHEAD = 8
"""The fixed cost of a file, in rows, when small marker files are grouped into tasks."""
_EMPTY = np.empty(0, np.int64)


@dataclass(frozen=True)
class _MarkerTask:
    """File `paths[i]` has the rows `row_offsets[i]:row_offsets[i + 1]` of `pairs`."""

    paths: list[str]
    row_offsets: I64
    pairs: DecidedPairs
    unproven: I64
    """For `held.parquet`."""
    documents: I64
    source_indices: I32
    """The source of each of `documents`, which are those that the rows mention."""


class WriteMarkersStage(Stage[_MarkerTask]):
    """Writes `clusters.parquet`, `held.parquet` and the marker files."""

    name = "write_markers"

    def __init__(
        self, output: StagedOutput, catalog: "Catalog", decisions: Decisions, reasons: ReasonColumn
    ) -> None:
        self._output, self._reasons = output, reasons
        self._locations = LocationColumns(catalog).replace_sources(None)
        self.tasks = list(_plan_tasks(catalog, decisions))

    @property
    def has_side_effects(self) -> bool:
        return True

    def run_task(self, task: _MarkerTask) -> ColumnBatch:
        get_sources = partial(_look_up_sources, task, np.argsort(task.documents))
        locations = self._locations.replace_sources(get_sources)
        tables = DecisionTables(locations, self._reasons)
        if task.paths == [CLUSTERS_FILE]:
            write_clusters(self._output, locations, task.pairs)
        elif task.paths == [HELD_FILE]:
            batches = tables.iterate_held(task.pairs, task.unproven)
            write_parquet(self._output, HELD_FILE, HELD_SCHEMA, batches)
        else:
            _write_marker_files(self._output, task, tables.iterate_markers(task.pairs))
        return {}


def _plan_tasks(catalog: "Catalog", decisions: Decisions) -> Iterator[_MarkerTask]:
    def create_task(
        paths: list[str], row_offsets: I64, pairs: DecidedPairs, unproven: I64 = _EMPTY
    ) -> _MarkerTask:
        documents = np.concatenate([pairs.document, pairs.keeper, unproven])
        sources = catalog.document_metadata.source_indices[documents]
        return _MarkerTask(paths, row_offsets, pairs, unproven, documents, sources)

    unproven = np.flatnonzero(decisions.is_unproven)
    yield create_task([CLUSTERS_FILE], _EMPTY, decisions.dropped)
    yield create_task([HELD_FILE], _EMPTY, decisions.held, unproven)
    names = [file.name for file in catalog.files if not file.is_reference]
    path_by_name = assign_marker_paths(names)
    # References follow the inputs, and have no drops.
    offsets = decisions.dropped.document.searchsorted(catalog.file_offsets[: len(names) + 1])
    weights = np.diff(offsets) + ROWS_PER_FILE_OVERHEAD
    for start, stop in pairwise(compute_batch_boundaries(weights, ROWS_PER_TASK).tolist()):
        rows = slice(offsets[start], offsets[stop])
        pairs = DecidedPairs(**{key: array[rows] for key, array in vars(decisions.dropped).items()})
        paths = [path_by_name[name] for name in names[start:stop]]
        yield create_task(paths, offsets[start : stop + 1] - offsets[start], pairs)


def _look_up_sources(task: _MarkerTask, order: I64, documents: I64) -> I32:
    return task.source_indices[order[task.documents.searchsorted(documents, sorter=order)]]


def write_clusters(output: StagedOutput, locations: LocationColumns, dropped: DecidedPairs) -> None:
    write_parquet(output, CLUSTERS_FILE, CLUSTER_SCHEMA, iterate_clusters(locations, dropped))


def _write_marker_files(
    output: StagedOutput, task: _MarkerTask, batches: Iterator[pa.Table]
) -> None:
    if len(task.paths) == 1:
        write_parquet(output, task.paths[0], MARKER_SCHEMA, batches)
        return
    table = concatenate_tables(batches, MARKER_SCHEMA)
    files = [
        encode_table(table.slice(start, stop - start)) if start < stop else encode_empty_markers()
        for start, stop in pairwise(task.row_offsets.tolist())
    ]
    offsets = compute_offsets(np.fromiter(map(len, files), np.int64, len(files)))
    output.write_files(task.paths, np.frombuffer(b"".join(files), np.uint8), offsets)


@cache
def encode_empty_markers() -> bytes:
    """Return the marker file of an input without drops."""
    return _encode_tables(MARKER_SCHEMA, [])


def encode_table(table: pa.Table) -> bytes:
    """Return the Parquet file of `table`, in the encoding of the markers."""
    return _encode_tables(table.schema, [table])


def _encode_tables(schema: pa.Schema, tables: Iterable[pa.Table]) -> bytes:
    """Encode into an Arrow buffer: each write to a Python file would wait for the GIL."""
    _encode_parquet(file := pa.BufferOutputStream(), schema, tables)
    return bytes(file.getvalue())


def write_parquet(
    output: StagedOutput, name: str, schema: pa.Schema, tables: Iterable[pa.Table]
) -> None:
    with output.open_writer(name) as file:
        _encode_parquet(file, schema, tables)


def _encode_parquet(file: BinaryIO, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(file, schema, use_dictionary=False, store_schema=False) as writer:
        for table in tables:
            writer.write_table(table)
