"""The interface through which documents that were indexed earlier take part in a search.

They rank before all others, so they are a prefix of each posting list, and they add to each
frequency. Only those that a search compares are loaded, as the last documents of its corpus.
"""

from typing import NamedTuple, Protocol

import numpy as np

from undup.index.copies import DistinctCounts
from undup.index.posting_keys import HASH_BITS, PackedPostings, get_anchor_bit, unpack_bucket
from undup.kernels.arrays import I32, I64, U32, U64, Bools
from undup.kernels.jit import compile_kernel, u64


class BasePostings(NamedTuple):
    """What the base index has for a reducer's fingerprints. Row 0 stands for an absent one."""

    rows: U32
    """By posting. Empty without a base index. The other arrays are indexed by row."""
    holder_counts: U32
    frequencies: U32
    signatures: U32
    head_signatures: U32
    """Hashes of the set of `holders`, and of the first few that are read of a common list."""
    holder_offsets: I64
    holders: I64
    """Document ids in rank order. Of a common list, only the first few."""
    source_offsets: I64
    sources: I32
    source_frequencies: U32

    @classmethod
    def create_empty(cls) -> "BasePostings":
        counts, offsets = np.zeros(1, np.uint32), np.zeros(2, np.int64)
        return cls(
            *(counts[:0], counts, counts, counts, counts),
            *(offsets, offsets[:0], offsets, np.empty(0, np.int32), counts[:0]),
        )


class BaseIndex(Protocol):
    """It is sent to every reducer."""

    @property
    def id_limit(self) -> int:
        """Documents that are not loaded have ids from the corpus's document count to this."""

    def add_distinct_counts(self, counts: DistinctCounts) -> DistinctCounts:
        """Add the texts that are not loaded. Their sources can follow those of the corpus."""

    def look_up_postings(self, postings: "UnpackedPostings") -> BasePostings: ...


class UnpackedPostings(NamedTuple):
    hashes: U64
    """Only the top `HASH_BITS` bits are set."""
    is_anchor: Bools
    documents: I64


def unpack_postings(postings: PackedPostings, start_bucket: int) -> UnpackedPostings:
    """Decode a reducer's postings, whose first bucket is `start_bucket`."""
    size = int(postings.bucket_offsets[-1])
    unpacked = UnpackedPostings(
        np.empty(size, np.uint64), np.empty(size, np.bool_), np.empty(size, np.int64)
    )
    _unpack_postings(postings, start_bucket, unpacked)
    return unpacked


@compile_kernel
def _unpack_postings(postings: PackedPostings, start_bucket: int, output: UnpackedPostings) -> None:
    bucket_bits, unused_bits = u64(postings.bucket_bits), u64(64 - HASH_BITS)
    for bucket in range(len(postings.bucket_offsets) - 1):
        start = postings.bucket_offsets[bucket]
        hashes, is_anchor = output.hashes[start:], output.is_anchor[start:]
        prefix = u64(start_bucket + bucket) << u64(64) - bucket_bits
        for posting in range(unpack_bucket(postings, bucket, hashes, output.documents[start:])):
            key = hashes[posting]
            is_anchor[posting] = get_anchor_bit(key, postings.bucket_bits)
            hashes[posting] = (prefix | key >> bucket_bits) >> unused_bits << unused_bits
