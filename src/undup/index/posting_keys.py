"""The storage format of postings: 64-bit keys, in runs that are sorted by bucket and document id.

A fingerprint is identified by the top `HASH_BITS` bits of its hash, of which the first select the
bucket. From the top, a key has the other bits, a bit that is set for an anchor, and the low bits of
the document id. Only a corpus whose ids do not fit there also stores their high bits.
"""

from typing import NamedTuple

import numpy as np

from undup.engine.dataset import ColumnBatch
from undup.engine.runs import SortedColumns
from undup.engine.shuffle import Partition, Shuffle
from undup.index.partitions import BYTES_PER_POSTING
from undup.kernels.arrays import I32, I64, U32, U64, Array, compute_offsets, get_scratch_buffer
from undup.kernels.intrinsics import prefetch_element
from undup.kernels.jit import compile_helper, compile_inline, compile_kernel, i64, u64

HASH_BITS = 50
_BASE_ID_BITS = 64 - HASH_BITS - 1
_POSTINGS_PER_BUCKET = 1 << 15
"""The size of a bucket whose hash table fits in a core's cache."""
_MAX_CACHE_SIZED_BUCKET_BITS = 13
"""With more buckets, a mapper's slice of each would be too short to copy efficiently."""


class PackedPostings(NamedTuple):
    """A reducer's postings. Bucket `b` has the rows `bucket_offsets[b]:bucket_offsets[b + 1]`."""

    keys: U64
    high_ids: U32
    bucket_offsets: I64
    bucket_bits: int


class PostingFormat(NamedTuple):
    bucket_bits: int
    has_high_ids: bool

    @classmethod
    def from_counts(
        cls, posting_count: int, document_count: int, task_memory_bytes: int
    ) -> "PostingFormat":
        id_bits = max(document_count - 1, 0).bit_length()
        preferred_bits = max(
            (posting_count // _POSTINGS_PER_BUCKET).bit_length(), id_bits - _BASE_ID_BITS, 1
        )
        min_bits = (2 * BYTES_PER_POSTING * posting_count // task_memory_bytes).bit_length()
        bucket_bits = max(min(preferred_bits, _MAX_CACHE_SIZED_BUCKET_BITS), min_bits)
        return cls(bucket_bits, id_bits > _BASE_ID_BITS + bucket_bits)

    @property
    def shuffle(self) -> Shuffle:
        schema = {"keys": np.uint64} | ({"high_ids": np.uint32} if self.has_high_ids else {})
        return Shuffle("postings", schema, 1 << self.bucket_bits)

    def pack_postings(
        self, hashes: U64, ngram_counts: I32, fingerprint_counts: I32, first_document: int
    ) -> tuple[ColumnBatch, Array]:
        """Return the run of `hashes`, which has each document's fingerprints in turn.

        Also returns the bucket of each posting, in the order of `hashes`.
        """
        buckets = get_scratch_buffer(
            "buckets", len(hashes), np.uint16 if self.bucket_bits <= 16 else np.uint32
        )
        bucket_sizes = np.zeros(1 << self.bucket_bits, np.int64)
        _count_buckets(hashes, self.bucket_bits, buckets, bucket_sizes)
        offsets = compute_offsets(bucket_sizes)
        packed = PackedPostings(
            get_scratch_buffer("run", len(hashes), np.uint64),
            get_scratch_buffer("high_ids", len(hashes) * self.has_high_ids, np.uint32),
            offsets.copy(),
            self.bucket_bits,
        )
        _scatter_keys(hashes, ngram_counts, fingerprint_counts, first_document, packed)
        columns: SortedColumns = {
            "keys": (packed.keys, offsets),
            "high_ids": (packed.high_ids, offsets),
        }
        return self.shuffle.build_run(columns), buckets

    def read_postings(self, partition: Partition) -> PackedPostings:
        keys, bucket_offsets = partition.read_buckets("keys", "values")
        high_ids = np.empty(0, np.uint32)
        if self.has_high_ids:
            high_ids, _ = partition.read_buckets("high_ids", "high_ids")
        return PackedPostings(keys, high_ids, bucket_offsets, self.bucket_bits)


@compile_kernel
def _count_buckets(hashes: U64, bucket_bits: int, buckets: Array, bucket_sizes: I64) -> None:
    for posting in range(len(hashes)):
        buckets[posting] = hashes[posting] >> u64(64 - bucket_bits)
    for posting in range(len(hashes)):
        bucket_sizes[buckets[posting]] += 1


@compile_kernel
def _scatter_keys(
    hashes: U64,
    ngram_counts: I32,
    fingerprint_counts: I32,
    first_document: int,
    packed: PackedPostings,
) -> None:
    """Counting-sort the postings into `packed`, whose `bucket_offsets` serve as cursors."""
    keys, high_ids, cursors, bucket_bits = packed
    id_bits, posting = u64(_BASE_ID_BITS + bucket_bits), u64(0)
    for index in range(len(ngram_counts)):
        document = u64(first_document + index)
        low_id = document & (u64(1) << id_bits) - u64(1)
        for fingerprint in range(fingerprint_counts[index]):
            bucket = hashes[posting] >> u64(64 - bucket_bits)
            stored_hash = hashes[posting] >> u64(64 - HASH_BITS) << u64(1)
            row = u64(cursors[bucket])
            keys[row] = (stored_hash | u64(fingerprint >= ngram_counts[index])) << id_bits | low_id
            if len(high_ids):
                high_ids[row] = document >> id_bits
            cursors[bucket], posting = row + u64(1), posting + u64(1)
            prefetch_element(keys, row + u64(8))  # Too many streams for the hardware prefetcher.


@compile_helper
def unpack_bucket(postings: PackedPostings, bucket: int, keys: U64, documents: I64) -> int:
    """Decode a bucket into `keys`, without their id bits, and `documents`. Returns its size."""
    start, stop = postings.bucket_offsets[bucket], postings.bucket_offsets[bucket + 1]
    packed_keys, id_bits = postings.keys[start:stop], u64(_BASE_ID_BITS + postings.bucket_bits)
    id_mask = (u64(1) << id_bits) - u64(1)
    for posting in range(len(packed_keys)):
        keys[posting], documents[posting] = (
            packed_keys[posting] & ~id_mask,
            packed_keys[posting] & id_mask,
        )
    high_ids = postings.high_ids[start:stop]
    for posting in range(len(high_ids)):
        documents[posting] |= i64(u64(high_ids[posting]) << id_bits)
    return len(packed_keys)


@compile_inline
def get_anchor_bit(key: int, bucket_bits: int) -> int:
    bit: int = i64(u64(key) >> u64(_BASE_ID_BITS + bucket_bits)) & 1
    return bit
