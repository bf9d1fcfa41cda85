"""Hash functions for tokens and whole texts, built on the mixing step of wyhash."""

from typing import Any

import numpy as np

from undup.kernels.arrays import U8
from undup.kernels.intrinsics import load_u64, multiply_fold
from undup.kernels.jit import compile_helper, compile_inline, u64

STEP_BYTES = 16
"""The number of bytes that `hash_step` reads."""

HashState = tuple[int, int]
"""The two 64-bit halves of a content hash."""

TOKEN_SEED: Any = np.uint64(0xAEF17502108EF2D9)
_STATE_SEEDS = (np.uint64(0xDB4F0B9175AE2165), np.uint64(0xF1357AEA2E62A9C5))
_MULTIPLIER = np.uint64(0xD1B54A32D192ED03)
_PADDING_MASKS = np.array(
    [(-1 << 8 * min(max(length, 0), 8)) % 2**64 for length in range(-8, STEP_BYTES + 1)], np.uint64
)
"""Set the bytes after a token to 0xFF, which UTF-8 never contains."""


@compile_inline
def hash_step(text: U8, start: int, length: int, seed: int) -> int:
    """Hash `length` bytes at `start`. Both are unsigned, and `length` is at most `STEP_BYTES`."""
    prefix = load_u64(text, start) | _PADDING_MASKS[length + u64(8)]
    suffix = load_u64(text, start + u64(8)) | _PADDING_MASKS[length]
    result: int = multiply_fold(prefix ^ _MULTIPLIER, suffix ^ seed)
    return result


@compile_inline
def hash_token(text: U8, start: int, stop: int) -> int:
    token_hash: int = TOKEN_SEED
    while start < stop:
        token_hash = hash_step(text, u64(start), u64(min(stop - start, STEP_BYTES)), token_hash)
        start += STEP_BYTES
    return token_hash


@compile_inline
def create_hash_state(seed: int) -> HashState:
    return u64(seed) ^ _STATE_SEEDS[0], u64(_STATE_SEEDS[1])


@compile_inline
def update_hash_state(state: HashState, value: int) -> HashState:
    """Mix `value` into one half of `state` and swap the halves, so consecutive products overlap.

    Both halves depend on `value` only after one more update.
    """
    return state[1], multiply_fold(state[0] ^ value, _MULTIPLIER) + state[1]


@compile_helper
def hash_text(text: U8, size: int, state: HashState) -> HashState:
    """Return `state` updated with `text[:size]`."""
    tail_start = size - size % STEP_BYTES
    for offset in range(0, tail_start, STEP_BYTES):
        state = update_hash_state(state, hash_step(text, u64(offset), u64(STEP_BYTES), TOKEN_SEED))
    tail_hash = hash_step(text, u64(tail_start), u64(size - tail_start), TOKEN_SEED)
    return update_hash_state(state, tail_hash)
