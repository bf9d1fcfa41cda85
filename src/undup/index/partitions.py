"""Document partitions: ranges of consecutive document ids, each processed by one task.

A document's id is its index in the input, so a partition's tokens are one sequential read.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from undup.engine.dataset import Dataset, ShardRanges
from undup.engine.memory_plan import compute_task_size
from undup.kernels.arrays import I32, I64, Array, compute_batch_boundaries, compute_offsets
from undup.text.fingerprints import EDGE_NGRAMS, MIN_LONG_TOKENS, FingerprintScheme

BYTES_PER_POSTING = 64
"""The task memory for each posting of a document partition or of a range of buckets."""
_POSTINGS_PER_DOCUMENT = 2
"""A document's own columns cost as much as this many postings."""
_MIN_PARTITION_POSTINGS = 1 << 20
_DOCUMENTS_PER_CHUNK = 1 << 20


@dataclass(frozen=True)
class DocumentPartitions:
    offsets: I64
    """The first document of each partition, followed by the document count."""
    posting_count: int
    """An estimate for the whole corpus."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[slice]:
        return (slice(start, stop) for start, stop in pairwise(self.offsets.tolist()))


def plan_partitions(
    token_counts: I32, scheme: FingerprintScheme, task_memory_bytes: int
) -> DocumentPartitions:
    """Split the documents by their estimated postings. There is always at least one partition."""
    chunk_starts = range(0, len(token_counts), _DOCUMENTS_PER_CHUNK)

    def estimate_postings(start: int) -> I32:
        counts = token_counts[start : start + _DOCUMENTS_PER_CHUNK]
        if not scheme.has_anchors:
            return counts + _POSTINGS_PER_DOCUMENT
        ngram_counts = np.where(counts < MIN_LONG_TOKENS, counts, np.int32(2 * EDGE_NGRAMS))
        return ngram_counts + counts // 4 + _POSTINGS_PER_DOCUMENT

    posting_count = sum(int(estimate_postings(start).sum()) for start in chunk_starts)
    max_postings = compute_task_size(
        posting_count, task_memory_bytes // BYTES_PER_POSTING, _MIN_PARTITION_POSTINGS
    )
    stops = [
        start + compute_batch_boundaries(estimate_postings(start), max_postings)[1:]
        for start in chunk_starts
    ]
    origin = np.zeros(1, np.int64)
    return DocumentPartitions(np.concatenate([origin, *(stops or [origin])]), posting_count)


@dataclass(frozen=True)
class DocumentReader:
    """Reads the columns of `tokenize_batch` for a range of documents."""

    tokenized: Dataset
    shard_offsets: I64

    @classmethod
    def from_dataset(cls, tokenized: Dataset) -> "DocumentReader":
        return cls(tokenized, compute_offsets(tokenized.get_shard_lengths("text_token_count")))

    def get_row_ranges(self, documents: slice) -> ShardRanges:
        edges = self.shard_offsets.clip(documents.start, documents.stop)
        shards = np.flatnonzero(np.diff(edges))
        origins = self.shard_offsets[shards]
        return ShardRanges(shards, edges[shards] - origins, edges[shards + 1] - origins)

    def read_column(self, column: str, documents: slice, values_per_row: int = 1) -> Array:
        shards, starts, stops = self.get_row_ranges(documents)
        return self.tokenized.read_ranges(
            column, shards, values_per_row * starts, values_per_row * stops
        )

    def read_token_ranges(self, documents: slice) -> ShardRanges:
        """Return each document's range of `text_tokens`. Its tokens are the end of that range."""
        shards, first_rows, stop_rows = self.get_row_ranges(documents)
        starts = self.read_column("text_start", documents)
        stops = starts + self.read_column("text_size", documents)
        return ShardRanges(np.repeat(shards, stop_rows - first_rows), starts, stops)
