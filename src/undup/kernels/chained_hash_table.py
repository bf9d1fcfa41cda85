"""A hash table with separate chaining that finds the equal keys in an array of hashes.

One pass links each index to the previous index in its slot, without comparing keys. The load
factor is low, so only the few linked indices need a comparison afterwards.
"""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I32, U32, U64, get_scratch_buffer
from undup.kernels.hash_table import (
    FIBONACCI_MULTIPLIER,
    HashTable,
    HashTableBuffers,
    allocate_table_buffers,
    create_table,
)
from undup.kernels.intrinsics import BLOCK_SIZE, count_trailing_zeros, mask_less_than
from undup.kernels.jit import compile_helper, compile_inline, compile_kernel, i64, u32, u64
from undup.kernels.masks import make_prefix_mask


class ChainedTableBuffers(NamedTuple):
    """Arrays parallel to `table.keys`, which the caller fills. Each is padded by a block."""

    table: HashTableBuffers
    links: I32
    """The previous index in the same slot, or a negative number."""
    first_indices: U32
    """The first index with an equal key."""
    first_occurrence_masks: U64
    """For each block, the mask of the indices at which a key first occurs."""


def allocate_chained_buffers(scratch_key: str | None, max_key_count: int) -> ChainedTableBuffers:
    """Return this thread's buffers named `scratch_key`, or new ones if it is None."""
    size = max_key_count + BLOCK_SIZE
    indices = get_scratch_buffer(scratch_key and f"{scratch_key} links", 2 * size, np.int32)
    masks = get_scratch_buffer(
        scratch_key and f"{scratch_key} masks", size // BLOCK_SIZE, np.uint64
    )
    return ChainedTableBuffers(
        allocate_table_buffers(scratch_key, size),
        indices[:size],
        indices[size:].view(np.uint32),
        masks,
    )


def find_first_equal_indices(keys: U64) -> I32:
    """Return, for each key, the first index with an equal key. The keys need not be hashes."""
    buffers = allocate_chained_buffers(None, len(keys))
    np.multiply(keys, FIBONACCI_MULTIPLIER, out=buffers.table.keys[: len(keys)])
    _fill_first_indices(buffers, len(keys))
    return buffers.first_indices[: len(keys)].astype(np.int32)


@compile_kernel
def _fill_first_indices(buffers: ChainedTableBuffers, key_count: int) -> None:
    find_first_occurrences(buffers, key_count)


@compile_inline
def link_keys(buffers: ChainedTableBuffers, key_count: int) -> HashTable:
    """Fill `links` for the first `key_count` keys, and return the table for `find_last_index`."""
    table, links = create_table(buffers.table, key_count), buffers.links
    for index in range(u64(key_count)):
        slot = table.keys[index] >> u64(table.shift)
        links[index] = table.slots[slot] - table.base_id
        table.slots[slot] = table.base_id + i64(index)
    return table


@compile_helper
def find_first_occurrences(buffers: ChainedTableBuffers, key_count: int) -> HashTable:
    """Like `link_keys`, and also fill `first_indices` and `first_occurrence_masks`."""
    table = link_keys(buffers, key_count)
    mark_first_occurrences(buffers, key_count)
    return table


@compile_inline
def mark_first_occurrences(buffers: ChainedTableBuffers, key_count: int) -> None:
    """Fill `first_indices` and `first_occurrence_masks`, after `link_keys`."""
    keys, links, first_indices = buffers.table.keys, buffers.links, buffers.first_indices
    for index in range(key_count):
        first_indices[index] = index
    for block_start in range(0, key_count, BLOCK_SIZE):
        first_mask = make_prefix_mask(key_count - block_start)
        linked_mask = first_mask & ~mask_less_than(links, block_start, 0)
        while linked_mask:
            bit = u64(count_trailing_zeros(linked_mask))
            index, linked_mask = u64(block_start) + bit, linked_mask & linked_mask - u64(1)
            previous_index = find_previous_index(buffers, keys[index], index)
            if previous_index >= 0:
                first_indices[index] = first_indices[u64(previous_index)]
                first_mask ^= u64(1) << bit
        buffers.first_occurrence_masks[u64(block_start // BLOCK_SIZE)] = first_mask


@compile_inline
def find_last_index(buffers: ChainedTableBuffers, table: HashTable, key: int) -> int:
    """Return the last index of `key`, or a negative number."""
    head = i64(table.slots[u64(key) >> u64(table.shift)]) - table.base_id
    return _search_chain(buffers, key, head)


@compile_inline
def find_previous_index(buffers: ChainedTableBuffers, key: int, index: int) -> int:
    """Return the last index of `key` before `index`, which is in its slot, or a negative number."""
    return _search_chain(buffers, key, i64(buffers.links[u64(index)]))


@compile_inline
def _search_chain(buffers: ChainedTableBuffers, key: int, index: int) -> int:
    while index >= 0 and buffers.table.keys[u32(index)] != key:
        index = i64(buffers.links[u32(index)])
    return index
