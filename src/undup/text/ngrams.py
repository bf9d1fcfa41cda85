"""A document's distinct token n-grams, with ids in order of first occurrence.

The n-gram at position `p` is `tokens[p : p + ngram_size]`.
"""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I32, U32, U64, get_scratch_buffer
from undup.kernels.chained_hash_table import (
    ChainedTableBuffers,
    allocate_chained_buffers,
    find_first_occurrences,
    find_last_index,
)
from undup.kernels.hash_table import HashTable
from undup.kernels.intrinsics import BLOCK_SIZE, compress_block
from undup.kernels.jit import compile_helper, compile_inline, compile_kernel, u64
from undup.kernels.masks import count_bits_before

_POLYNOMIAL_BASE = np.uint64(0xC2B2AE3D27D4EB4F)
_DEFAULT_NGRAM_SIZE = 3


class NgramWorkspace(NamedTuple):
    """Buffers for the n-grams of one document at a time, padded by a block."""

    table_buffers: ChainedTableBuffers
    block_ranks: I32
    """For each block of positions, the number of distinct n-grams before it."""
    hashes: U64


class DistinctNgrams(NamedTuple):
    """One document's n-grams, valid until its workspace is reused."""

    hashes: U64
    """Indexed by n-gram id."""
    table: HashTable
    """Maps an n-gram's hash to its positions."""


def allocate_ngram_workspace(scratch_key: str, max_token_count: int) -> NgramWorkspace:
    return NgramWorkspace(
        allocate_chained_buffers(scratch_key, max_token_count),
        get_scratch_buffer(f"{scratch_key} counts", max_token_count // BLOCK_SIZE + 1, np.int32),
        get_scratch_buffer(f"{scratch_key} hashes", max_token_count + BLOCK_SIZE, np.uint64),
    )


def assign_ngram_ids(tokens: U32, ngram_size: int) -> tuple[I32, U64]:
    """Return the n-gram id at each position of one document, and the hash of each id."""
    workspace = allocate_ngram_workspace("one document", len(tokens))
    ngram_ids = np.empty(max(len(tokens) - ngram_size + 1, 0), np.int32)
    tokens = np.require(tokens, np.uint32, ["C", "W"])
    distinct_count = _fill_ngram_ids(tokens, ngram_size, workspace, ngram_ids)
    return ngram_ids, workspace.hashes[:distinct_count].copy()


@compile_kernel
def _fill_ngram_ids(tokens: U32, ngram_size: int, workspace: NgramWorkspace, ngram_ids: I32) -> int:
    distinct_count = len(index_ngrams(tokens, ngram_size, workspace).hashes)
    for position in range(len(ngram_ids)):
        ngram_ids[position] = get_ngram_id(workspace, position)
    return distinct_count


@compile_helper
def hash_ngrams(tokens: U32, ngram_size: int, hashes: U64) -> int:
    """Store the hash of the n-gram at each position, and return the number of positions.

    Tokens are already hashes, so a polynomial of them needs no further mixing. Adding one term to
    all positions at a time vectorizes, which a rolling hash would not.
    """
    position_count = max(len(tokens) - ngram_size + 1, 0)
    if ngram_size == _DEFAULT_NGRAM_SIZE:  # The same polynomial, in one pass.
        square = _POLYNOMIAL_BASE * _POLYNOMIAL_BASE
        for position in range(position_count):
            hashes[position] = (
                u64(tokens[position]) * (square * _POLYNOMIAL_BASE)
                + u64(tokens[position + 1]) * square
                + u64(tokens[position + 2]) * _POLYNOMIAL_BASE
            )
        return position_count
    weight, last_tokens = _POLYNOMIAL_BASE, tokens[ngram_size - 1 :]
    for position in range(position_count):
        hashes[position] = u64(last_tokens[position]) * weight
    for offset in range(ngram_size - 2, -1, -1):
        shifted_tokens, weight = tokens[offset:], weight * _POLYNOMIAL_BASE
        for position in range(position_count):
            hashes[position] += u64(shifted_tokens[position]) * weight
    return position_count


@compile_helper
def index_ngrams(tokens: U32, ngram_size: int, workspace: NgramWorkspace) -> DistinctNgrams:
    """Find the distinct n-grams, and prepare `workspace` for `get_ngram_id`."""
    keys = workspace.table_buffers.table.keys
    position_count, distinct_count = hash_ngrams(tokens, ngram_size, keys), 0
    table = find_first_occurrences(workspace.table_buffers, position_count)
    for block_start in range(0, position_count, BLOCK_SIZE):
        block = u64(block_start // BLOCK_SIZE)
        mask = workspace.table_buffers.first_occurrence_masks[block]
        workspace.block_ranks[block] = distinct_count
        distinct_count = compress_block(workspace.hashes, distinct_count, keys, block_start, mask)
    return DistinctNgrams(workspace.hashes[:distinct_count], table)


@compile_inline
def get_ngram_id(workspace: NgramWorkspace, position: int) -> int:
    buffers = workspace.table_buffers
    first_position = buffers.first_indices[u64(position)]
    return count_bits_before(buffers.first_occurrence_masks, workspace.block_ranks, first_position)


@compile_inline
def contains_ngram(ngrams: DistinctNgrams, workspace: NgramWorkspace, ngram_hash: int) -> bool:
    return find_last_index(workspace.table_buffers, ngrams.table, ngram_hash) >= 0
