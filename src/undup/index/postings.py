"""The map side of indexing: one posting for each fingerprint of each document."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from undup.engine.dataset import ColumnBatch
from undup.engine.stage import Stage
from undup.index.copies import Copies
from undup.index.partitions import DocumentReader
from undup.index.posting_keys import PostingFormat
from undup.index.ranking import (
    HAS_POSTINGS,
    HOLDS_ANCHORS,
    HOLDS_NGRAMS,
    QUERIES_NGRAMS,
    DocumentColumns,
    Ranking,
)
from undup.kernels.arrays import I32, I64, U32, U64, Array, compute_offsets, get_scratch_buffer
from undup.kernels.intrinsics import BLOCK_SIZE
from undup.kernels.jit import compile_kernel
from undup.kernels.runs import mask_run_starts
from undup.text.fingerprints import (
    MIN_LONG_TOKENS,
    FingerprintScheme,
    FingerprintWorkspace,
    allocate_fingerprint_workspace,
    list_fingerprints,
)

BYTES_PER_TOKEN = 64
"""The task memory for each token of the longest document."""


class DocumentLocations(NamedTuple):
    """The fields of a document's row in the column `locations`, each stored in 32 bits."""

    token_shards: Array
    token_starts: Array
    stored_sizes: Array
    token_counts: Array
    fingerprint_starts: Array
    """An offset among the fingerprints of the document's partition."""
    fingerprint_counts: Array


@dataclass
class EmitPostingsStage(Stage[tuple[DocumentColumns, Copies]]):
    """Returns a document partition's run of postings, and columns that describe its documents.

    These are `attributes`, `ngram_counts`, `fingerprint_counts` and `locations` by document, and
    `buckets` by fingerprint. A copy that has no role gets no fingerprints.
    """

    name = "emit_postings"
    reader: DocumentReader
    ranking: Ranking
    scheme: FingerprintScheme
    posting_format: PostingFormat
    tasks: list[tuple[DocumentColumns, Copies]]

    def estimate_memory_bytes(self, task: tuple[DocumentColumns, Copies]) -> int:
        return BYTES_PER_TOKEN * int(task[0].token_counts.max(initial=0))

    def run_task(self, task: tuple[DocumentColumns, Copies]) -> ColumnBatch:
        columns, copies = task
        attributes = self._compute_attributes(columns, copies)
        ranges = self.reader.read_token_ranges(columns.documents)
        stored_sizes = ranges.stops - ranges.starts
        token_counts = np.where(attributes & HAS_POSTINGS, columns.token_counts, np.int32(0))
        max_token_count = int(token_counts.max(initial=0))
        capacity = token_counts.sum() + token_counts.clip(max=MIN_LONG_TOKENS).sum() + BLOCK_SIZE
        hashes = get_scratch_buffer("values", capacity, np.uint64)
        ngram_counts, fingerprint_counts = np.empty((2, len(token_counts)), np.int32)
        workspace = allocate_fingerprint_workspace("keeper", max_token_count)
        size, shard_starts = 0, np.flatnonzero(mask_run_starts(ranges.shards)).tolist()
        for start, stop in pairwise([*shard_starts, len(token_counts)]):
            origin, rows = ranges.starts[start], slice(start, stop)
            tokens = self.reader.tokenized.view_range(
                "text_tokens", ranges.shards[start], origin, ranges.stops[stop - 1], "words"
            )
            size += _list_fingerprints(
                tokens,
                ranges.stops[rows] - origin,
                token_counts[rows],
                self.scheme,
                workspace,
                hashes[size:],
                ngram_counts[rows],
                fingerprint_counts[rows],
            )
        run, buckets = self.posting_format.pack_postings(
            hashes[:size], ngram_counts, fingerprint_counts, columns.documents.start
        )
        locations = DocumentLocations(
            ranges.shards,
            ranges.starts,
            stored_sizes,
            columns.token_counts,
            compute_offsets(fingerprint_counts)[:-1],
            fingerprint_counts,
        )
        return run | {
            "attributes": attributes.astype(self.ranking.attribute_type),
            "ngram_counts": ngram_counts,
            "fingerprint_counts": fingerprint_counts,
            "locations": np.stack(locations, axis=1, dtype=np.uint32, casting="unsafe").ravel(),
            "buckets": buckets,
        }

    def _compute_attributes(self, columns: DocumentColumns, copies: Copies) -> I64:
        attributes = self.ranking.compute_attributes(columns)
        attributes[copies.documents - columns.documents.start] = copies.attributes
        if self.scheme.has_anchors:
            is_long = columns.token_counts >= MIN_LONG_TOKENS
            attributes[is_long] &= ~(HOLDS_NGRAMS | QUERIES_NGRAMS)
            # Short documents find each other by n-grams. Only a tier ranks one before a long one.
            attributes[~is_long & (columns.tiers == self.ranking.last_tier)] &= ~HOLDS_ANCHORS
        return attributes


@compile_kernel
def _list_fingerprints(
    tokens: U32,
    stops: I64,
    token_counts: I32,
    scheme: FingerprintScheme,
    workspace: FingerprintWorkspace,
    hashes: U64,
    ngram_counts: I32,
    fingerprint_counts: I32,
) -> int:
    """Fill the last three arrays, and return the number of `hashes`."""
    size = 0
    for document in range(len(stops)):
        document_tokens = tokens[stops[document] - token_counts[document] : stops[document]]
        ngram_counts[document], fingerprint_counts[document] = list_fingerprints(
            document_tokens, scheme, workspace, hashes[size:]
        )
        size += fingerprint_counts[document]
    return size
