"""Containment: which of a document's distinct n-grams, and which of its tokens, a keeper has."""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import (
    I32,
    I64,
    U32,
    U64,
    compute_offsets,
    get_scratch_buffer,
)
from undup.kernels.chained_hash_table import (
    ChainedTableBuffers,
    find_last_index,
    link_keys,
    mark_first_occurrences,
)
from undup.kernels.hash_table import (
    FIBONACCI_MULTIPLIER,
    HashTable,
    HashTableBuffers,
    create_table,
    intern_key,
)
from undup.kernels.intrinsics import (
    BLOCK_SIZE,
    compress_block,
    copy_u32x8_with_offset,
    count_matching_bytes,
    count_trailing_zeros,
    mask_less_than,
)
from undup.kernels.jit import compile_helper, compile_inline, u64
from undup.kernels.masks import append_bit_indices, make_prefix_mask
from undup.matching.document_batch import DocumentView
from undup.matching.parameters import AnnotatedDocument
from undup.text.ngrams import hash_ngrams

_LANE_INDICES = np.arange(8, dtype=np.uint32)
_MAX_FILTERED_NGRAMS = 256
"""A longer candidate is usually contained, and then `_count_empty_slots` is wasted."""


class NgramCache(NamedTuple):
    """The documents' distinct n-grams, so that a document in many pairs is hashed only once."""

    hashes: U64
    positions: U32
    offsets: I64
    ngram_counts: I32
    """By document. -1 until the document is cached."""


class NgramIndex(NamedTuple):
    buffers: ChainedTableBuffers
    table: HashTable
    """Maps an n-gram's hash to its positions."""
    position_count: int


def allocate_ngram_cache(token_counts: I32, documents: I64, max_token_count: int) -> NgramCache:
    # All documents that are in one pair only reuse the first slot, which stays in the CPU cache.
    is_reused = np.bincount(documents, minlength=len(token_counts)) > 1
    offsets = compute_offsets((token_counts + BLOCK_SIZE) * is_reused)
    offsets += max_token_count + BLOCK_SIZE
    return NgramCache(
        get_scratch_buffer("keys", offsets[-1], np.uint64),
        get_scratch_buffer("positions", offsets[-1], np.uint32),
        offsets[:-1] * is_reused,
        np.full(len(is_reused), -1, np.int32),
    )


@compile_helper
def build_ngram_index(tokens: U32, ngram_size: int, buffers: ChainedTableBuffers) -> NgramIndex:
    position_count = hash_ngrams(tokens, ngram_size, buffers.table.keys)
    return NgramIndex(buffers, link_keys(buffers, position_count), position_count)


@compile_helper
def list_first_positions(index: NgramIndex, positions: U32) -> int:
    """Write the first position of each distinct n-gram to `positions`, and return their count."""
    buffers, count = index.buffers, 0
    mark_first_occurrences(buffers, index.position_count)
    for block in range(0, index.position_count, BLOCK_SIZE):
        mask = buffers.first_occurrence_masks[u64(block // BLOCK_SIZE)]
        count = append_bit_indices(positions, count, block, mask)
    return count


@compile_inline
def get_cached_ngrams(
    cache: NgramCache,
    document: int,
    view: DocumentView,
    ngram_size: int,
    buffers: ChainedTableBuffers,
) -> tuple[U64, AnnotatedDocument]:
    """Return the hashes of the distinct n-grams, and the document. `buffers` is scratch."""
    start = size = cache.offsets[u64(document)]
    if cache.ngram_counts[u64(document)] < 0:
        ngrams = build_ngram_index(view.tokens, ngram_size, buffers)
        cache.ngram_counts[u64(document)] = list_first_positions(ngrams, cache.positions[start:])
        for block in range(0, ngrams.position_count, BLOCK_SIZE):
            mask = buffers.first_occurrence_masks[u64(block // BLOCK_SIZE)]
            size = compress_block(cache.hashes, size, buffers.table.keys, block, mask)
    stop = start + cache.ngram_counts[u64(document)]
    return cache.hashes[start:stop], AnnotatedDocument(
        view.tokens, cache.positions[start:stop], view.annotations
    )


@compile_inline
def _count_empty_slots(hashes: U64, table: HashTable) -> int:
    """Return a lower bound on the `hashes` that `table` lacks. Unlike lookups, it has no branch."""
    count = 0
    for index in range(len(hashes)):
        count += table.slots[hashes[index] >> u64(table.shift)] < table.base_id
    return count


@compile_inline
def match_ngrams(hashes: U64, keeper: NgramIndex, matches: I32, min_overlap: int) -> int:
    """Set `matches` to a position of each n-gram in the keeper, or -1, and return the overlap.

    Stops early once the overlap cannot reach `min_overlap`, and then returns an upper bound.
    """
    if len(hashes) <= _MAX_FILTERED_NGRAMS:
        max_overlap = len(hashes) - _count_empty_slots(hashes, keeper.table)
        if max_overlap < min_overlap:
            return max_overlap
    index = missing_count = 0
    while index < len(hashes) and len(hashes) - missing_count >= min_overlap:
        keeper_index = find_last_index(keeper.buffers, keeper.table, hashes[u64(index)])
        if keeper_index < 0:
            matches[u64(index)], index, missing_count = -1, index + 1, missing_count + 1
            continue
        # In a shared passage the following n-grams match too, and need no table lookup.
        max_length, length = min(len(hashes) - index, keeper.position_count - keeper_index), 0
        while length < max_length:
            copy_u32x8_with_offset(matches, index + length, _LANE_INDICES, 0, keeper_index + length)
            matching_bytes = count_matching_bytes(
                hashes, index + length, keeper.table.keys, keeper_index + length
            )
            if matching_bytes < BLOCK_SIZE:
                length += matching_bytes >> 3
                break
            length += 8
        index += min(length, max_length)
    return len(hashes) - missing_count


@compile_helper
def index_tokens(tokens: U32, buffers: ChainedTableBuffers) -> HashTable:
    for position in range(len(tokens)):
        buffers.table.keys[position] = u64(tokens[position]) * FIBONACCI_MULTIPLIER
    return link_keys(buffers, len(tokens))


@compile_helper
def count_novel_tokens(
    document: AnnotatedDocument,
    matches: I32,
    ngram_size: int,
    keeper_buffers: ChainedTableBuffers,
    keeper_table: HashTable,
    scratch: HashTableBuffers,
) -> int:
    """Count the distinct tokens of `document` that the keeper's table of `index_tokens` lacks.

    Such a token starts an unmatched n-gram, or is one of the last `ngram_size - 1` tokens.
    """
    tokens, count = document.tokens, 0
    novel_tokens = create_table(scratch, len(tokens))
    for block in range(0, len(matches), BLOCK_SIZE):
        mask = mask_less_than(matches, block, 0) & make_prefix_mask(len(matches) - block)
        while mask:
            token = tokens[document.positions[u64(block + count_trailing_zeros(mask))]]
            count = _add_novel_token(token, keeper_buffers, keeper_table, novel_tokens, count)
            mask &= mask - u64(1)
    for token in tokens[len(tokens) - ngram_size + 1 :]:
        count = _add_novel_token(token, keeper_buffers, keeper_table, novel_tokens, count)
    return count


@compile_inline
def _add_novel_token(
    token: int,
    keeper_buffers: ChainedTableBuffers,
    keeper_table: HashTable,
    novel_tokens: HashTable,
    count: int,
) -> int:
    """Return the size of `novel_tokens`, which was `count`."""
    if find_last_index(keeper_buffers, keeper_table, u64(token) * FIBONACCI_MULTIPLIER) >= 0:
        return count
    return count + (intern_key(novel_tokens, u64(token), count) == count)
