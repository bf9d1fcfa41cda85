"""Counts document frequencies by unit and source in one hash partition of the postings."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.audit.document_frequency import PopulationSizes, UnitFrequencies
from undup.engine.dataset import Dataset
from undup.engine.shuffle import Partition
from undup.index.bucket_grouping import DocumentAttributes
from undup.index.posting_keys import HASH_BITS, PackedPostings, PostingFormat, unpack_bucket
from undup.index.ranking import COUNTS_IN_CORPUS, COUNTS_IN_SOURCE, ROLE_BITS
from undup.kernels.arrays import I32, I64, U32, U64, get_scratch_buffer
from undup.kernels.chained_hash_table import (
    ChainedTableBuffers,
    allocate_chained_buffers,
    find_first_occurrences,
)
from undup.kernels.hash_table import (
    HashTableBuffers,
    allocate_table_buffers,
    create_table,
    intern_key,
)
from undup.kernels.jit import compile_helper, compile_kernel, i64, u64

DROPPED_HASH_BITS = 64 - HASH_BITS
"""The low bits of a unit's hash that a posting does not store."""
_RARE_FREQUENCY = 4
"""Units of a lower frequency, the majority, go into a histogram unless they can be in a frame."""


@dataclass(frozen=True)
class PartitionCounts:
    """An unordered row per frequent unit and source, and a histogram of the rare units."""

    units: U64
    frequencies: UnitFrequencies
    example_documents: I64
    """For each row, the source's shortest document that has the unit."""
    rare_frequencies: UnitFrequencies
    rare_unit_counts: I64
    """How many units have the frequencies of each row of `rare_frequencies`."""


class _RowBuffers(NamedTuple):
    units: U64
    source: I32
    in_source: I32
    in_corpus: I32
    example_documents: I64


class _BucketWorkspace(NamedTuple):
    """Scratch memory for one bucket. A unit's id is the index of its first posting."""

    unit_table: ChainedTableBuffers
    row_table: HashTableBuffers
    documents: I64
    corpus_frequencies: U32


def count_partition(
    posting_format: PostingFormat,
    document_columns: Dataset,
    sizes: PopulationSizes,
    partition: Partition,
    min_threshold: int,
) -> PartitionCounts:
    """Every unit whose corpus frequency reaches `min_threshold` is guaranteed to get rows."""
    postings = posting_format.read_postings(partition)
    bucket_capacity, row_capacity = (
        int(np.diff(postings.bucket_offsets).max()) + 1,
        int(postings.bucket_offsets[-1]) + 1,
    )
    documents = DocumentAttributes(*map(document_columns.read_shard, DocumentAttributes._fields))
    workspace = _BucketWorkspace(
        allocate_chained_buffers("bucket", bucket_capacity),
        allocate_table_buffers("rows", bucket_capacity),
        get_scratch_buffer("keys", bucket_capacity, np.int64),
        get_scratch_buffer("counters", bucket_capacity, np.uint32),
    )
    columns = get_scratch_buffer("rows", 3 * row_capacity, np.int32).reshape(3, -1)
    units, examples = get_scratch_buffer("row units", 2 * row_capacity, np.int64).reshape(2, -1)
    rows = _RowBuffers(units.view(np.uint64), columns[0], columns[1], columns[2], examples)
    bin_count = min(min_threshold, _RARE_FREQUENCY)
    histogram = np.zeros((len(sizes.per_source), bin_count, bin_count), np.int64)
    row_count = _count_postings(
        postings, documents, partition.start_bucket, workspace, rows, histogram
    )
    source, in_source, in_corpus = columns[:, :row_count].copy()
    bins = histogram.nonzero()
    return PartitionCounts(
        rows.units[:row_count].copy(),
        UnitFrequencies(source, in_source.astype(np.int64), in_corpus.astype(np.int64), sizes),
        examples[:row_count].copy(),
        UnitFrequencies(bins[0].astype(np.int32), bins[1], bins[2], sizes),
        histogram[bins],
    )


@compile_kernel
def _count_postings(
    postings: PackedPostings,
    documents: DocumentAttributes,
    first_bucket: int,
    workspace: _BucketWorkspace,
    rows: _RowBuffers,
    histogram: I64,
) -> int:
    """Fill `rows` and `histogram[source, in_source, in_corpus]`. Return the number of rows."""
    bucket_bits, row_count = u64(postings.bucket_bits), 0
    keys, unit_ids = workspace.unit_table.table.keys, workspace.unit_table.first_indices
    for bucket in range(len(postings.bucket_offsets) - 1):
        posting_count = unpack_bucket(postings, bucket, keys, workspace.documents)
        find_first_occurrences(workspace.unit_table, posting_count)
        for posting in range(posting_count):
            workspace.corpus_frequencies[posting] = 0
            attributes = documents.attributes[u64(workspace.documents[posting])]
            workspace.corpus_frequencies[unit_ids[posting]] += attributes & COUNTS_IN_CORPUS != 0
        hash_prefix = u64(first_bucket + bucket) << u64(64) - bucket_bits
        table, new_row_count = create_table(workspace.row_table, posting_count), 0
        for posting in range(posting_count):
            unit_id, document = unit_ids[posting], workspace.documents[posting]
            source, in_corpus = (
                documents.source_indices[document],
                workspace.corpus_frequencies[unit_id],
            )
            if not documents.attributes[document] & COUNTS_IN_SOURCE:
                continue
            if in_corpus == 1 and histogram.shape[1] > 1:
                histogram[u64(source), 1, 1] += 1
                continue
            next_row = u64(row_count + new_row_count)
            rows.in_source[next_row], rows.example_documents[next_row] = 0, document
            row = u64(row_count + intern_key(table, i64(unit_id) << 32 | source, new_row_count))
            new_row_count += row == next_row
            rows.units[row] = hash_prefix | keys[posting] >> bucket_bits
            rows.source[row], rows.in_corpus[row] = source, in_corpus
            example_attributes = documents.attributes[rows.example_documents[row]]
            if documents.attributes[document] >> ROLE_BITS >= example_attributes >> ROLE_BITS:
                rows.example_documents[row] = document
            rows.in_source[row] += 1
        row_count = _move_rare_rows(rows, row_count, row_count + new_row_count, histogram)
    return row_count


@compile_helper
def _move_rare_rows(rows: _RowBuffers, start: int, stop: int, histogram: I64) -> int:
    """Move the rare rows of `start:stop` to `histogram`, compact the rest, and return their end."""
    end = start
    for row in range(start, stop):
        if rows.in_corpus[row] < histogram.shape[1]:
            histogram[rows.source[row], rows.in_source[row], rows.in_corpus[row]] += 1
        else:
            rows.units[end], rows.source[end] = rows.units[row], rows.source[row]
            rows.in_source[end], rows.in_corpus[end] = rows.in_source[row], rows.in_corpus[row]
            rows.example_documents[end] = rows.example_documents[row]
            end += 1
    return end
