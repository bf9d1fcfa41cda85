"""Bit masks with one bit per value of a block, for selecting values without branches."""

from undup.kernels.arrays import I32, U16, U32, U64
from undup.kernels.byte_compaction import COMPACTION_TABLE
from undup.kernels.intrinsics import (
    BLOCK_SIZE,
    bit_count,
    store_bit_indices,
)
from undup.kernels.jit import compile_inline, u64


@compile_inline
def make_prefix_mask(count: int) -> int:
    """Return the mask of the lowest `min(count, BLOCK_SIZE)` bits. `count` must be positive."""
    mask: int = ~u64(0) >> u64(max(BLOCK_SIZE - count, 0))
    return mask


@compile_inline
def append_bit_indices(indices: U16 | U32, count: int, base: int, mask: int) -> int:
    """Append `base` plus the index of each set bit to `indices[:count]`, and return the new count.

    Up to a block of values after `count` is overwritten.
    """
    new_count: int = store_bit_indices(indices, count, base, mask, COMPACTION_TABLE)
    return new_count


@compile_inline
def count_bits_before(masks: U64, block_ranks: I32, index: int) -> int:
    """Return the rank of `index` in a bit vector. `block_ranks` has each block's first rank."""
    block, bit = u64(index) // u64(BLOCK_SIZE), u64(index) % u64(BLOCK_SIZE)
    rank: int = block_ranks[block] + bit_count(masks[block] & (u64(1) << bit) - u64(1))
    return rank
