"""The word frames of a whole corpus, counted exactly from a posting for every n-gram."""

from dataclasses import dataclass, fields
from functools import partial, reduce
from operator import add

import numpy as np

from undup.audit.dilution import DilutionCounts, compute_dilution, select_plotted_rows
from undup.audit.document_frequency import (
    FrequencyIndex,
    PopulationSizes,
    UnitFrequencies,
    compute_frame_thresholds,
    truncate_hashes,
)
from undup.audit.nesting import NestingCounts, compute_nesting
from undup.audit.partition_counting import DROPPED_HASH_BITS, count_partition
from undup.config.audit_settings import Framing
from undup.engine.executor import ColumnBatch, Dataset, Executor
from undup.engine.shuffle import Partition
from undup.index.inverted_index import InvertedIndex, estimate_reducer_memory
from undup.index.posting_keys import PostingFormat
from undup.kernels.arrays import I64, U64, Array, Bools

_COLUMNS = ("unit", "source", "in_source", "in_corpus")
_PLOTTED_PREFIX = "plotted_"


@dataclass(frozen=True)
class FrequencyTable:
    """The frequencies of all frame units, in a dataset with a shard per range of hashes.

    Each shard also has the partial nesting and dilution counts of its range.
    """

    executor: Executor
    dataset: Dataset
    sizes: PopulationSizes

    def read_nesting(self) -> NestingCounts:
        shards = range(len(self.dataset))
        corpus_frame, source_frame, hidden = (
            reduce(add, (self.dataset.read_shard(field.name, shard) for shard in shards))
            for field in fields(NestingCounts)
        )
        return NestingCounts(int(corpus_frame[0]), source_frame, hidden)

    def read_dilution(self) -> DilutionCounts:
        columns = [field.name for field in fields(DilutionCounts)]
        partial_counts = (
            DilutionCounts(*(self.dataset.read_shard(column, shard) for column in columns))
            for shard in range(len(self.dataset))
        )
        total: DilutionCounts = reduce(add, partial_counts)
        return total

    def read_plotted_rows(self) -> FrequencyIndex:
        """Return a superset of the rows that `select_plotted_rows` selects from the whole table."""
        return read_frequency_index(self.dataset, self.sizes, _PLOTTED_PREFIX)

    def read_example_weights(self, kind: str, document_count: int) -> I64:
        """For each document, sum the source frequencies of the units whose example document it is.

        `kind` selects the "hidden" or the "visible" units of the source frames.
        """
        weights = np.zeros(document_count, np.int64)
        for shard in range(len(self.dataset)):
            documents = self.dataset.read_shard(f"{kind}_documents", shard)
            weights[documents] += self.dataset.read_shard(f"{kind}_postings", shard)
        return weights

    def load_frequencies(self, stage_name: str, units: U64) -> FrequencyIndex:
        """Load the rows of `units` into memory. A unit that is in no frame has no rows."""
        requested = self.executor.broadcast_arrays(
            f"{stage_name}-units", {"unit": np.sort(truncate_hashes(units, DROPPED_HASH_BITS))}
        )
        task = partial(_select_requested_rows, self.dataset, requested)
        rows = self.executor.map_tasks(stage_name, task, range(len(self.dataset)))
        return read_frequency_index(rows, self.sizes)


def build_frequency_table(
    executor: Executor,
    index: InvertedIndex,
    framing: Framing,
    loosest_framing: Framing,
    *,
    consume: bool = False,
) -> FrequencyTable:
    """Count nesting and dilution at `framing`, and store the frames of `loosest_framing`.

    With `consume`, the postings of `index` are freed.
    """
    sizes = PopulationSizes(*index.distinct_counts)
    list_partitions = (
        index.postings.consume_partitions if consume else index.postings.list_partitions
    )
    partitions = list_partitions(index.compute_reducer_bytes(executor))
    documents = index.broadcast_attributes(executor, "frame_attributes")
    dataset = executor.map_tasks(
        "count_frames",
        partial(_count_frames, index.posting_format, documents, sizes, framing, loosest_framing),
        partitions,
        task_memory_bytes=[
            estimate_reducer_memory(partition.size_bytes) for partition in partitions
        ],
    )
    return FrequencyTable(executor, dataset, sizes)


def read_frequency_index(
    dataset: Dataset, sizes: PopulationSizes, column_prefix: str = ""
) -> FrequencyIndex:
    units, source, in_source, in_corpus = (
        dataset.read_column(column_prefix + column) for column in _COLUMNS
    )
    frequencies = UnitFrequencies(source, in_source, in_corpus, sizes)
    return FrequencyIndex(units, frequencies, DROPPED_HASH_BITS)


def _to_columns(index: FrequencyIndex, column_prefix: str = "") -> ColumnBatch:
    rows = index.frequencies
    arrays: list[Array] = [index.units, rows.source, rows.in_source, rows.in_corpus]
    return {column_prefix + name: array for name, array in zip(_COLUMNS, arrays, strict=True)}


def _count_frames(
    posting_format: PostingFormat,
    documents: Dataset,
    sizes: PopulationSizes,
    framing: Framing,
    loosest_framing: Framing,
    partition: Partition,
) -> ColumnBatch:
    """Compute one shard of the table."""
    population_sizes = np.append(sizes.per_source, sizes.corpus)
    min_threshold = int(compute_frame_thresholds(loosest_framing, population_sizes).min())
    counts = count_partition(posting_format, documents, sizes, partition, min_threshold)
    frequencies = counts.frequencies
    dilution = compute_dilution(frequencies, framing) + compute_dilution(
        counts.rare_frequencies, framing, counts.rare_unit_counts
    )
    rows = np.flatnonzero(
        frequencies.is_in_source_frame(loosest_framing)
        | frequencies.is_in_corpus_frame(loosest_framing)
    )
    rows = rows[np.lexsort((frequencies.source[rows], counts.units[rows]))]
    frames = FrequencyIndex(counts.units[rows], frequencies.select_rows(rows), DROPPED_HASH_BITS)

    def sum_example_weights(kind: str, mask: Bools) -> ColumnBatch:
        documents, inverse = np.unique(counts.example_documents[rows[mask]], return_inverse=True)
        weights = np.bincount(inverse, frames.frequencies.in_source[mask]).astype(np.int64)
        return {f"{kind}_documents": documents, f"{kind}_postings": weights}

    is_hidden, nesting = frames.frequencies.is_hidden(framing), compute_nesting(frames, framing)
    return {
        **_to_columns(frames),
        **_to_columns(frames.select_rows(select_plotted_rows(frames, framing)), _PLOTTED_PREFIX),
        **{name: np.atleast_1d(value) for name, value in vars(nesting).items()},
        **vars(dilution),
        **sum_example_weights("hidden", is_hidden),
        **sum_example_weights(
            "visible", frames.frequencies.is_in_source_frame(framing) & ~is_hidden
        ),
    }


def _select_requested_rows(table: Dataset, requested: Dataset, shard: int) -> ColumnBatch:
    units, queries = table.read_shard("unit", shard), requested.read_shard("unit")
    is_requested = queries.searchsorted(units, "right") > queries.searchsorted(units, "left")
    return {column: table.read_shard(column, shard)[is_requested] for column in _COLUMNS}
