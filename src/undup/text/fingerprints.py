"""Fingerprints: the hashes under which a document is indexed and its frequencies are counted.

A document's fingerprints are its distinct sampled n-grams, followed by its distinct anchors, each
in order of first occurrence. A short document samples every n-gram. A long one samples only those
at its two ends, where navigation and payloads are usual and winnowing leaves tokens uncovered.
"""

from typing import NamedTuple

import numpy as np

from undup.config.rule import Rule
from undup.kernels.arrays import U32, U64, get_scratch_buffer
from undup.kernels.chained_hash_table import (
    ChainedTableBuffers,
    allocate_chained_buffers,
    find_first_occurrences,
)
from undup.kernels.intrinsics import BLOCK_SIZE, bit_count, compress_block
from undup.kernels.jit import compile_helper, compile_inline, u64
from undup.kernels.masks import make_prefix_mask
from undup.text.anchors import GUARANTEED_RUN, hash_anchors, select_anchors
from undup.text.ngrams import hash_ngrams

MIN_LONG_TOKENS = 128
EDGE_NGRAMS = 8
"""How many n-grams a long document samples at each end."""
_MIN_SELECTIVE_NGRAM = 3


def is_searched_exhaustively(rule: Rule, source_name: str) -> bool:
    """Whether the documents of a source are compared with every document that could contain them.

    Without the guard, or with very few tokens, a match need not have the run that anchors find.
    """
    return (
        rule.get_guard(source_name) == "off"
        or rule.ngram < _MIN_SELECTIVE_NGRAM
        or rule.min_shared + rule.ngram - 1 < GUARANTEED_RUN
    )


class FingerprintScheme(NamedTuple):
    ngram: int
    has_anchors: bool
    """If false, every document counts as short."""

    @classmethod
    def from_rule(cls, rule: Rule) -> "FingerprintScheme":
        is_exhaustive = any(is_searched_exhaustively(rule, name) for name in ("", *rule.sources))
        return cls(rule.ngram, not is_exhaustive)


class FingerprintWorkspace(NamedTuple):
    table_buffers: ChainedTableBuffers
    order_keys: U32
    window_minima: U32
    positions: U32


def compute_max_fingerprints(token_count: int) -> int:
    return token_count + MIN_LONG_TOKENS


def allocate_fingerprint_workspace(scratch_key: str, max_token_count: int) -> FingerprintWorkspace:
    capacity = compute_max_fingerprints(max_token_count) + BLOCK_SIZE
    buffers = get_scratch_buffer(f"{scratch_key} winnowing", 3 * capacity, np.uint32)
    return FingerprintWorkspace(
        allocate_chained_buffers(scratch_key, capacity), *buffers.reshape(3, -1)
    )


@compile_inline
def is_long_document(token_count: int, scheme: FingerprintScheme) -> bool:
    return scheme.has_anchors and token_count >= MIN_LONG_TOKENS


@compile_helper
def _hash_samples(
    tokens: U32, scheme: FingerprintScheme, workspace: FingerprintWorkspace
) -> tuple[int, int]:
    """Hash and deduplicate the samples. Returns the counts of n-grams and of all, with repeats."""
    keys, positions = workspace.table_buffers.table.keys, workspace.positions
    edge_length, ngram_count = EDGE_NGRAMS + scheme.ngram - 1, 2 * EDGE_NGRAMS
    if is_long_document(len(tokens), scheme):
        tail_start = len(tokens) - edge_length
        hash_ngrams(tokens[:edge_length], scheme.ngram, keys)
        hash_ngrams(tokens[tail_start:], scheme.ngram, keys[EDGE_NGRAMS:])
        for index in range(EDGE_NGRAMS):
            positions[index], positions[index + EDGE_NGRAMS] = index, tail_start + index
    else:
        ngram_count = hash_ngrams(tokens, scheme.ngram, keys)
        for index in range(ngram_count):
            positions[index] = index
    count = ngram_count
    if scheme.has_anchors:
        count += select_anchors(
            tokens, workspace.order_keys, workspace.window_minima, positions[ngram_count:]
        )
        hash_anchors(tokens, positions[ngram_count:count], keys[ngram_count:])
    find_first_occurrences(workspace.table_buffers, count)
    return ngram_count, count


@compile_inline
def _count_distinct(masks: U64, count: int) -> int:
    distinct_count = 0
    for block in range(0, count, BLOCK_SIZE):
        distinct_count += bit_count(
            masks[u64(block // BLOCK_SIZE)] & make_prefix_mask(count - block)
        )
    return distinct_count


@compile_helper
def list_fingerprints(
    tokens: U32, scheme: FingerprintScheme, workspace: FingerprintWorkspace, hashes: U64
) -> tuple[int, int]:
    """Write the fingerprints to `hashes`. Returns how many are n-grams, and how many in all."""
    ngram_count, count = _hash_samples(tokens, scheme, workspace)
    keys, masks = workspace.table_buffers.table.keys, workspace.table_buffers.first_occurrence_masks
    size = 0
    for block in range(0, count, BLOCK_SIZE):
        size = compress_block(hashes, size, keys, block, masks[u64(block // BLOCK_SIZE)])
    return _count_distinct(masks, ngram_count), size


@compile_helper
def locate_fingerprints(
    tokens: U32, scheme: FingerprintScheme, workspace: FingerprintWorkspace
) -> tuple[int, int]:
    """As `list_fingerprints`, but write their token positions to `workspace.positions`."""
    ngram_count, count = _hash_samples(tokens, scheme, workspace)
    positions, masks = workspace.positions, workspace.table_buffers.first_occurrence_masks
    size = 0
    for block in range(0, count, BLOCK_SIZE):
        size = compress_block(positions, size, positions, block, masks[u64(block // BLOCK_SIZE)])
    return _count_distinct(masks, ngram_count), size
