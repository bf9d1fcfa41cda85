"""A hash table of the fingerprints of query documents, which a scan of the corpus probes.

Under a scheme without anchors, the fingerprints are all of the n-grams.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I32, I64, U32, U64, compute_offsets, get_scratch_buffer
from undup.kernels.hash_table import HashTable, find_key, intern_key, prefetch_key
from undup.kernels.intrinsics import BLOCK_SIZE
from undup.kernels.jit import compile_helper, compile_kernel, u64
from undup.text.fingerprints import (
    MIN_LONG_TOKENS,
    FingerprintScheme,
    FingerprintWorkspace,
    allocate_fingerprint_workspace,
    compute_max_fingerprints,
    list_fingerprints,
)

BYTES_PER_QUERY_TOKEN = 64
"""Covers the hash table, the counters and the annotations."""
_PREFETCH_DISTANCE = 16
"""In n-grams. The table is much larger than the CPU cache."""


class TokenBatch(NamedTuple):
    """Document `d` has the tokens `tokens[starts[d]:stops[d]]`."""

    tokens: U32
    starts: I64
    stops: I64

    def allocate_workspace(self, scratch_key: str) -> tuple[FingerprintWorkspace, U64]:
        """Return the scratch and the output buffer of `list_fingerprints`."""
        token_count = int((self.stops - self.starts).max(initial=0))
        capacity = compute_max_fingerprints(token_count) + BLOCK_SIZE
        hashes = get_scratch_buffer(f"{scratch_key} hashes", capacity, np.uint64)
        return allocate_fingerprint_workspace(scratch_key, token_count), hashes


class BatchScan(NamedTuple):
    """The state for probing `table` with the n-grams of `batch`."""

    batch: TokenBatch
    scheme: FingerprintScheme
    workspace: FingerprintWorkspace
    hashes: U64
    table: HashTable
    query_ngram_count: int
    matched_ids: U32
    """The output buffer of `find_query_ngrams`."""


@dataclass(frozen=True)
class QueryNgramTable:
    """Query `d` has the fingerprints `ngram_ids[offsets[d]:offsets[d + 1]]`."""

    table: HashTable
    ngram_count: int
    ngram_ids: I32
    offsets: I64
    anchor_offsets: I64
    """By query: where its anchors start in `ngram_ids`."""
    scheme: FingerprintScheme

    def prepare_scan(self, batch: TokenBatch) -> BatchScan:
        workspace, hashes = batch.allocate_workspace("scanned_ngrams")
        matched_ids = get_scratch_buffer("matched_ngram_ids", len(hashes), np.uint32)
        return BatchScan(
            batch, self.scheme, workspace, hashes, self.table, self.ngram_count, matched_ids
        )


def build_query_table(batch: TokenBatch, scheme: FingerprintScheme) -> QueryNgramTable:
    token_counts = batch.stops - batch.starts
    max_ngram_count = int(
        (token_counts + token_counts.clip(max=MIN_LONG_TOKENS) * scheme.has_anchors).sum()
    )
    bits = (2 * max_ngram_count + 2).bit_length()
    slots, keys = np.zeros(1 << bits, np.int32), np.empty(max_ngram_count + 1, np.uint64)
    table = HashTable(slots, keys, base_id=1, shift=64 - bits, mask=(1 << bits) - 1)
    ngram_ids, counts = (
        np.empty(max_ngram_count, np.int32),
        np.empty((len(batch.starts), 2), np.int64),
    )
    workspace, hashes = batch.allocate_workspace("query_ngrams")
    ngram_count = _insert_ngrams(batch, scheme, workspace, hashes, table, ngram_ids, counts)
    offsets = compute_offsets(counts[:, 1])
    return QueryNgramTable(
        table, ngram_count, ngram_ids[: offsets[-1]], offsets, offsets[:-1] + counts[:, 0], scheme
    )


@compile_helper
def find_query_ngrams(scan: BatchScan, document: int) -> int:
    """Write the ids of the query n-grams in `document` to `scan.matched_ids`; return the count."""
    tokens = scan.batch.tokens[scan.batch.starts[document] : scan.batch.stops[document]]
    hashes = scan.hashes[: list_fingerprints(tokens, scan.scheme, scan.workspace, scan.hashes)[1]]
    match_count = 0
    for index in range(-_PREFETCH_DISTANCE, len(hashes)):
        if index + _PREFETCH_DISTANCE < len(hashes):
            prefetch_key(scan.table, hashes[u64(index + _PREFETCH_DISTANCE)])
        if index >= 0:
            ngram_id = find_key(scan.table, hashes[u64(index)], scan.query_ngram_count)
            scan.matched_ids[u64(match_count)] = ngram_id
            match_count += ngram_id < scan.query_ngram_count
    return match_count


@compile_kernel
def _insert_ngrams(
    batch: TokenBatch,
    scheme: FingerprintScheme,
    workspace: FingerprintWorkspace,
    hashes: U64,
    table: HashTable,
    ngram_ids: I32,
    counts: I64,
) -> int:
    """Fill `ngram_ids` and `counts`, as `list_fingerprints` returns them. Returns the key count."""
    tokens, starts, stops = batch
    key_count = offset = 0
    for document in range(len(starts)):
        document_tokens = tokens[starts[document] : stops[document]]
        counts[document, 0], counts[document, 1] = list_fingerprints(
            document_tokens, scheme, workspace, hashes
        )
        for key in hashes[: counts[document, 1]]:
            ngram_ids[offset] = intern_key(table, key, key_count)
            key_count += ngram_ids[offset] == key_count
            offset += 1
    return key_count
