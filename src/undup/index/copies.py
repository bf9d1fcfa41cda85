"""Exact copies, found by a shuffle of the documents' 128-bit content hashes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.engine.columns import Schema
from undup.engine.dataset import ColumnBatch
from undup.engine.executor import Executor
from undup.engine.shuffle import Partition, Shuffle
from undup.engine.stage import Stage
from undup.index.partitions import DocumentReader
from undup.index.ranking import (
    COUNTS_IN_CORPUS,
    COUNTS_IN_SOURCE,
    EXEMPT_REPRESENTATIVE,
    HAS_POSTINGS,
    INDEXED,
    QUERIED,
    ROLE_BITS,
    DocumentColumns,
    Ranking,
)
from undup.kernels.arrays import I32, I64, U64, Array, Bools
from undup.kernels.chained_hash_table import find_first_equal_indices

_ROW_SCHEMA = {
    "low_hashes": np.uint64,
    "high_hashes": np.uint64,
    "documents": np.int64,
    "attributes": np.int64,
    "source_indices": np.int32,
    "evaluation_splits": np.int32,
    "is_reference": np.bool_,
}
DOCUMENTS_PER_BUCKET = 1 << 16
_MEMORY_PER_BYTE = 6
_MAX_PARTITION_BYTES = 8 << 20


class Copies(NamedTuple):
    """Every document that has an earlier-ranked copy, by ascending id."""

    documents: I64
    attributes: I64
    first_copies: I64
    representatives: I64
    """As `first_copies`, but for a document of an evaluation split, the first within that split."""
    exempt_representatives: I64
    """The representative's `EXEMPT_REPRESENTATIVE` if it ranks before the document, or else -1."""

    def select_rows(self, selection: Array | slice) -> "Copies":
        return Copies._make(getattr(self, field)[selection] for field in self._fields)

    def get_representatives(self, documents: I64) -> I64:
        """Return each document's representative, which is itself unless it is a copy."""
        rows = self.documents.searchsorted(documents)
        is_copy = rows < self.documents.searchsorted(documents, "right")
        representatives = documents.astype(np.int64)
        representatives[is_copy] = self.representatives[rows[is_copy]]
        return representatives


class DistinctCounts(NamedTuple):
    """The number of distinct texts that are not blank."""

    by_source: I64
    corpus: int


def find_copies(
    executor: Executor, reader: DocumentReader, ranking: Ranking, partitions: list[DocumentColumns]
) -> tuple[Copies, DistinctCounts]:
    bucket_count = partitions[-1].documents.stop // DOCUMENTS_PER_BUCKET + 1
    shuffle = Shuffle("content_hashes", _ROW_SCHEMA, bucket_count)
    runs, _ = shuffle.merge_runs(
        executor, executor.run_stage(_HashStage(shuffle, reader, ranking, partitions))
    )
    max_bytes = min(executor.task_memory_bytes // _MEMORY_PER_BYTE, _MAX_PARTITION_BYTES)
    dataset = executor.run_stage(_GroupStage(runs.consume_partitions(max_bytes)))
    order = np.argsort(dataset.read_column("documents"))
    copies = Copies._make(dataset.read_column(column)[order] for column in Copies._fields)
    by_source = np.zeros(len(ranking.is_exempt), np.int64)
    np.add.at(by_source, dataset.read_column("sources"), dataset.read_column("source_counts"))
    return copies, DistinctCounts(by_source, int(dataset.read_column("corpus_count").sum()))


@dataclass
class _HashStage(Stage[DocumentColumns]):
    name = "hash_documents"
    shuffle: Shuffle
    reader: DocumentReader
    ranking: Ranking
    tasks: list[DocumentColumns]

    @property
    def output_schema(self) -> Schema:
        return self.shuffle.run_schema

    def run_task(self, task: DocumentColumns) -> ColumnBatch:
        low_hashes, high_hashes = (
            self.reader.read_column("text_content_hash", task.documents, 2).reshape(-1, 2).T
        )
        rows, splits = np.flatnonzero(low_hashes), task.evaluation_splits  # Blank is 0.
        columns: dict[str, Array] = {
            "low_hashes": low_hashes[rows],
            "high_hashes": high_hashes[rows],
            "documents": rows + task.documents.start,
            "attributes": self.ranking.compute_attributes(task)[rows],
            "source_indices": task.source_indices[rows],
            "evaluation_splits": splits[rows] if len(splits) else np.zeros(len(rows), np.int32),
            "is_reference": task.is_reference[rows],
        }
        buckets = columns["high_hashes"] % np.uint64(self.shuffle.bucket_count)
        return self.shuffle.sort_rows(buckets.astype(np.int64), columns)


@dataclass
class _GroupStage(Stage[Partition]):
    name = "find_copies"
    tasks: list[Partition]

    def estimate_memory_bytes(self, task: Partition) -> int:
        return _MEMORY_PER_BYTE * task.size_bytes

    def run_task(self, task: Partition) -> ColumnBatch:
        def read_column(column: str, rows: I64 | None = None) -> Array:
            values, offsets = task.read_buckets(column, "values")
            return values[: offsets[-1]].copy() if rows is None else values[rows]

        first_rows = find_first_equal_indices(read_column("low_hashes"))
        is_repeated = np.bincount(first_rows, minlength=len(first_rows))[first_rows] > 1
        rows = np.flatnonzero(is_repeated)
        rows = rows[np.argsort(read_column("attributes", rows) >> ROLE_BITS, kind="stable")]
        copies, is_counted = _group_copies(
            **{column: read_column(column, rows) for column in _ROW_SCHEMA}
        )
        is_repeated[rows[is_counted]] = False
        sources, counts = np.unique(read_column("source_indices")[~is_repeated], return_counts=True)
        corpus_count = np.array([len(first_rows) - len(copies.documents)])
        return copies._asdict() | {
            "sources": sources,
            "source_counts": counts,
            "corpus_count": corpus_count,
        }


def _group_copies(
    low_hashes: U64,
    high_hashes: U64,
    documents: I64,
    attributes: I64,
    source_indices: I32,
    evaluation_splits: I32,
    is_reference: Bools,
) -> tuple[Copies, Bools]:
    """Assign roles to rows that are in rank order within each text.

    Also returns whether each row is the first of its text in its source.
    """
    rows = np.arange(len(documents))
    first_copies = _find_first_pairs(
        find_first_equal_indices(low_hashes), find_first_equal_indices(high_hashes)
    )
    crosses_split = evaluation_splits != evaluation_splits[first_copies]
    representatives = _find_first_pairs(first_copies, evaluation_splits * crosses_split)
    is_first_in_source = _find_first_pairs(first_copies, source_indices) == rows
    is_droppable, is_later = attributes & QUERIED != 0, representatives != rows

    exempt_rows = rows[is_later & ~is_droppable & ~is_reference & is_droppable[representatives]]
    exempt_by_representative = np.full(len(rows), len(rows))
    np.minimum.at(exempt_by_representative, representatives[exempt_rows], exempt_rows)
    exempt_rows = exempt_by_representative[representatives]

    attributes[is_later] &= ~(HAS_POSTINGS | QUERIED)
    attributes &= ~(COUNTS_IN_CORPUS | COUNTS_IN_SOURCE)
    attributes[is_first_in_source] |= COUNTS_IN_SOURCE
    attributes[exempt_rows == rows] |= EXEMPT_REPRESENTATIVE | INDEXED
    copies = Copies(
        documents,
        attributes,
        documents[first_copies],
        documents[representatives],
        np.where(exempt_rows < rows, documents.take(exempt_rows, mode="clip"), -1),
    )
    return copies.select_rows(first_copies != rows), is_first_in_source


def _find_first_pairs(left: I32, right: I32) -> I32:
    """Return, for each row, the first row with the same two values."""
    return find_first_equal_indices(
        left.astype(np.uint64) << np.uint64(32) | right.astype(np.uint64)
    )
