"""A linear-probing hash table that gives 64-bit keys consecutive ids in order of insertion.

It takes one key at a time. For a whole array of hashes, `chained_hash_table` is faster.

Successive tables reuse one pair of buffers without clearing them. A slot stores a key's id plus
its table's `base_id`, which exceeds every value that earlier tables stored.
"""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I32, I64, U64, get_persistent_buffer, get_scratch_buffer
from undup.kernels.intrinsics import prefetch_element, select_branchless
from undup.kernels.jit import compile_helper, compile_inline, compile_kernel, u64

FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""Multiplying by it is a bijection of 64-bit keys whose top bits are evenly distributed."""
_MAX_SLOT_VALUE = 2**31 - 1
_MAX_SPARSE_TABLE_BITS = 17
"""A table up to this size fits the CPU cache, so it gets a low load factor to avoid collisions."""


class HashTableBuffers(NamedTuple):
    """Storage for successive tables. `slots[-1]` bounds the slot values stored so far."""

    slots: I32
    keys: U64


class HashTable(NamedTuple):
    slots: I32
    keys: U64
    """Indexed by id."""
    base_id: int
    """A slot with a smaller value is empty."""
    shift: int
    mask: int


def allocate_table_buffers(scratch_key: str | None, max_key_count: int) -> HashTableBuffers:
    """Return this thread's buffers named `scratch_key`, or new ones if it is None."""
    table_bits = _compute_table_bits.py_func(int(max_key_count))  # type: ignore[attr-defined]
    return HashTableBuffers(
        get_persistent_buffer(
            scratch_key and f"{scratch_key} slots", (1 << table_bits) + 1, np.int32
        ),
        get_scratch_buffer(scratch_key and f"{scratch_key} keys", max_key_count + 1, np.uint64),
    )


@compile_inline
def _compute_table_bits(max_key_count: int) -> int:
    bits = 2
    while (1 << bits) < 2 * max_key_count or (
        bits < _MAX_SPARSE_TABLE_BITS and (1 << bits) < 32 * max_key_count
    ):
        bits += 1
    return bits


@compile_helper
def create_table(buffers: HashTableBuffers, max_key_count: int) -> HashTable:
    """Return an empty table. It invalidates the previous table created in `buffers`."""
    slots, bits = buffers.slots, _compute_table_bits(max_key_count)
    if slots[-1] + max_key_count + 1 >= _MAX_SLOT_VALUE:
        for slot in range(len(slots)):
            slots[slot] = 0
    base_id = slots[-1] + 1
    slots[-1] = base_id + max_key_count
    return HashTable(slots, buffers.keys, base_id, 64 - bits, (1 << bits) - 1)


@compile_inline
def intern_key(table: HashTable, key: int, key_count: int) -> int:
    """Return the id of `key`. A new key gets `key_count`, the number of keys in `table`."""
    slot, key_id = _probe_slots(table, key, key_count)
    table.slots[slot] = key_id + table.base_id
    return key_id


@compile_inline
def find_key(table: HashTable, key: int, key_count: int) -> int:
    """Return the id of `key`, or if it is absent `key_count`, the number of keys in `table`."""
    return _probe_slots(table, key, key_count)[1]


@compile_inline
def prefetch_key(table: HashTable, key: int) -> None:
    """Start loading the first slot that a later lookup of `key` will probe."""
    prefetch_element(table.slots, (u64(key) * FIBONACCI_MULTIPLIER) >> u64(table.shift))


@compile_inline
def _probe_slots(table: HashTable, key: int, key_count: int) -> tuple[int, int]:
    # The key is stored as a sentinel under the next free id. An empty slot and a match are then
    # the same case, and only a collision takes a branch.
    table.keys[u64(key_count)] = key
    slot = (u64(key) * FIBONACCI_MULTIPLIER) >> u64(table.shift)
    while True:
        key_id = select_branchless(
            table.slots[slot] < table.base_id, key_count, table.slots[slot] - table.base_id
        )
        if table.keys[u64(key_id)] == u64(key):
            return slot, key_id
        slot = (slot + u64(1)) & u64(table.mask)


def factorize_keys(keys: I32) -> tuple[I32, I64]:
    """Return the distinct keys in order of first occurrence, and each key's index among them."""
    buffers, key_ids = allocate_table_buffers("factorize", len(keys)), np.empty(len(keys), np.int64)
    return buffers.keys[: _assign_key_ids(keys, buffers, key_ids)].astype(np.int32), key_ids


@compile_kernel
def _assign_key_ids(keys: I32, buffers: HashTableBuffers, key_ids: I64) -> int:
    table, key_count = create_table(buffers, len(keys)), 0
    for index in range(len(keys)):
        key_ids[index] = intern_key(table, u64(keys[index]), key_count)
        key_count += key_ids[index] == key_count
    return key_count
