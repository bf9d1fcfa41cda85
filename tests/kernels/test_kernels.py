"""Sorting, hash tables and masks, each against a plain Python equivalent."""

import numpy as np
import pytest

from undup.kernels.arrays import argsort_stable, release_scratch_buffers
from undup.kernels.chained_hash_table import (
    allocate_chained_buffers,
    find_first_equal_indices,
    find_first_occurrences,
)
from undup.kernels.hash_table import factorize_keys
from undup.kernels.intrinsics import BLOCK_SIZE, compress_block
from undup.kernels.jit import compile_kernel
from undup.kernels.masks import append_bit_indices


@compile_kernel
def run_find_first_occurrences(buffers, key_count):
    find_first_occurrences(buffers, key_count)


@compile_kernel
def select_by_mask(values, mask, selected, indices):
    return compress_block(selected, 1, values, 3, mask), append_bit_indices(indices, 1, 3, mask)


def list_first_indices(keys):
    first_indices = {}
    return [first_indices.setdefault(key, index) for index, key in enumerate(keys.tolist())]


@pytest.mark.parametrize("size", [0, 1, 5000])
@pytest.mark.parametrize("max_key", [3, 2**31 - 1])
def test_keys_are_sorted_and_factorized(size, max_key):
    keys = np.random.default_rng(size).integers(-max_key, max_key, size, np.int32, endpoint=True)
    assert np.array_equal(argsort_stable(keys), np.argsort(keys, kind="stable"))
    distinct_keys, key_ids = factorize_keys(keys)
    assert distinct_keys.tolist() == list(dict.fromkeys(keys.tolist()))
    assert np.array_equal(distinct_keys[key_ids], keys)


@pytest.mark.parametrize("size", [0, 1, 300, 300_000])
@pytest.mark.parametrize("key_range", [1, 100, 2**62])
def test_first_equal_indices_match_a_dictionary(size, key_range):
    keys = np.random.default_rng(size).integers(0, key_range, size, np.uint64)
    assert find_first_equal_indices(keys).tolist() == list_first_indices(keys)


@pytest.mark.parametrize("used_id_count", [0, 2**31 - 3000])
def test_buffers_are_reused_by_tables_of_any_size(used_id_count):
    """The keys collide in a few slots, and `base_id` wraps around in the second case."""
    rng = np.random.default_rng(0)
    release_scratch_buffers()
    allocate_chained_buffers("reused", 2000).table.slots[-1] = used_id_count
    for size in [2000, 5, 0, 64, 65, 1500, 63, 9000, 2000]:
        keys = rng.integers(0, 50, size, np.uint64) * np.uint64(2**62 + 1)
        buffers, expected = allocate_chained_buffers("reused", size), list_first_indices(keys)
        buffers.table.keys[:size] = keys
        run_find_first_occurrences(buffers, size)
        assert buffers.first_indices[:size].tolist() == expected
        masks = buffers.first_occurrence_masks[: -(-size // BLOCK_SIZE)]
        bits = np.unpackbits(masks.view(np.uint8), bitorder="little")
        assert np.flatnonzero(bits).tolist() == sorted(set(expected))


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.uint64])
def test_mask_selects_values_and_indices(dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(0, np.iinfo(dtype).max, 3 + BLOCK_SIZE, dtype)
    for mask in [0, 1, 1 << 63, 2**64 - 1, *rng.integers(0, 2**64, 20, np.uint64).tolist()]:
        selected, indices = np.zeros(1 + BLOCK_SIZE, dtype), np.zeros(1 + BLOCK_SIZE, np.uint32)
        expected = [3 + bit for bit in range(BLOCK_SIZE) if mask >> bit & 1]
        stop = 1 + len(expected)
        assert select_by_mask(values, np.uint64(mask), selected, indices) == (stop, stop)
        assert selected[:stop].tolist() == [0, *values[expected]]
        assert indices[:stop].tolist() == [0, *expected]
