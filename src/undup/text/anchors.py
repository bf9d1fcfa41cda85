"""Anchors: a sample of a document's 6-grams, by winnowing (Schleimer, Wilkerson and Aiken, 2003).

Of every `WINDOW_SIZE` consecutive 6-grams, those with the smallest 32-bit hash are anchors. That
selects a quarter of them, and two documents that share `GUARANTEED_RUN` tokens share an anchor.
"""

import numpy as np

from undup.kernels.arrays import U32, U64
from undup.kernels.intrinsics import BLOCK_SIZE, load_u64, mask_less_than, multiply_fold
from undup.kernels.jit import compile_helper, i64, u32, u64
from undup.kernels.masks import append_bit_indices, make_prefix_mask

ANCHOR_LENGTH = 6
WINDOW_SIZE = 7
GUARANTEED_RUN = ANCHOR_LENGTH + WINDOW_SIZE - 1

_ORDER_MULTIPLIER = np.uint32(0x9E3779B1)
_HASH_MULTIPLIERS = tuple(
    map(np.uint64, (0xA0761D6478BD642F, 0xE7037ED1A0B428DB, 0x9E3779B97F4A7C15))
)


@compile_helper
def select_anchors(tokens: U32, order_keys: U32, window_minima: U32, positions: U32) -> int:
    """Write the anchors' token positions to `positions`, and return their count.

    All three buffers need `len(tokens) + BLOCK_SIZE` values. A 6-gram is the minimum of some window
    exactly if its key equals the largest minimum of the windows that contain it, so a minimum
    filter and a maximum filter find the anchors, and both vectorize.
    """
    count = len(tokens) - ANCHOR_LENGTH + 1
    if count < WINDOW_SIZE:
        return 0
    for position in range(count):
        key = u32(0)
        for offset in range(ANCHOR_LENGTH):
            key = u32(u32(key + tokens[u64(position + offset)]) * _ORDER_MULTIPLIER)
        order_keys[position] = key
    for offset in range(WINDOW_SIZE - 1):
        window_minima[offset] = window_minima[u64(count + offset)] = 0
    full_windows = window_minima[WINDOW_SIZE - 1 :]
    for position in range(count - WINDOW_SIZE + 1):
        key = order_keys[position]
        for offset in range(1, WINDOW_SIZE):
            key = min(key, order_keys[u64(position + offset)])
        full_windows[position] = key
    for position in range(count):
        key = window_minima[position]
        for offset in range(1, WINDOW_SIZE):
            key = max(key, window_minima[u64(position + offset)])
        order_keys[position] = -u32(key == order_keys[position])
    anchor_count = 0
    for block in range(0, count, BLOCK_SIZE):
        mask = mask_less_than(order_keys, block, 0) & make_prefix_mask(count - block)
        anchor_count = append_bit_indices(positions, anchor_count, block, mask)
    return anchor_count


@compile_helper
def hash_anchors(tokens: U32, positions: U32, hashes: U64) -> None:
    """Hash the 6-grams at `positions`, as three words of two tokens.

    A word's second token reaches only the high half of a product, so two products are folded.
    """
    for index in range(len(positions)):
        position = i64(positions[index])
        hashes[index] = _HASH_MULTIPLIERS[2] * (
            multiply_fold(load_u64(tokens, position), _HASH_MULTIPLIERS[0])
            + multiply_fold(load_u64(tokens, position + 2), _HASH_MULTIPLIERS[1])
            + load_u64(tokens, position + 4)
        )
