"""Greedy alignment of a document's tokens with its keeper's, in time linear in their lengths."""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import U32
from undup.kernels.chained_hash_table import ChainedTableBuffers, find_last_index, link_keys
from undup.kernels.hash_table import FIBONACCI_MULTIPLIER, HashTable
from undup.kernels.intrinsics import BLOCK_SIZE, count_matching_bytes, count_trailing_zeros
from undup.kernels.jit import compile_helper, compile_inline, i64, u32, u64
from undup.text.token_classes import NUMBER

RUN_LENGTH = 8
"""A match of this many tokens is found anywhere in the keeper, and is not due to chance."""
WINDOW = 32
"""A shorter match must start within this many tokens after the previous match in the keeper."""
MIN_MATCH_LENGTH = 3
_OUTGOING_FACTOR = np.uint64(pow(int(FIBONACCI_MULTIPLIER), RUN_LENGTH, 1 << 64))
_TOKENS_PER_BLOCK = BLOCK_SIZE // 4


class Match(NamedTuple):
    start: int
    keeper_start: int
    length: int


class RunIndex(NamedTuple):
    """The keeper's runs of `RUN_LENGTH` tokens, last first, so that a lookup finds the first."""

    buffers: ChainedTableBuffers
    table: HashTable


@compile_inline
def count_common_prefix(tokens: U32, start: int, other_tokens: U32, other_start: int) -> int:
    length, max_length = 0, min(len(tokens) - start, len(other_tokens) - other_start)
    while length + _TOKENS_PER_BLOCK <= max_length:
        step: int = (
            count_matching_bytes(tokens, start + length, other_tokens, other_start + length) // 4
        )
        length += step
        if step < _TOKENS_PER_BLOCK:
            return length
    while (
        length < max_length
        and tokens[u64(start + length)] == other_tokens[u64(other_start + length)]
    ):
        length += 1
    return length


@compile_helper
def are_tokens_equal(tokens: U32, other_tokens: U32) -> bool:
    return len(tokens) == len(other_tokens) and (
        count_common_prefix(tokens, i64(0), other_tokens, i64(0)) == len(tokens)
    )


@compile_inline
def contains_token(tokens: U32, token: int) -> bool:
    match_count = u32(0)
    for index in range(len(tokens)):
        match_count = u32(match_count + (tokens[index] == u32(token)))
    return bool(match_count > 0)


@compile_inline
def _hash_run(tokens: U32, start: int) -> int:
    run_hash: int = u64(0)
    for offset in range(RUN_LENGTH):
        run_hash = (run_hash + u64(tokens[u64(start + offset)])) * FIBONACCI_MULTIPLIER
    return run_hash


@compile_helper
def build_run_index(keeper_tokens: U32, buffers: ChainedTableBuffers) -> RunIndex:
    run_count, keys = max(len(keeper_tokens) - RUN_LENGTH + 1, 0), buffers.table.keys
    run_hash = _hash_run(keeper_tokens, 0) if run_count else u64(0)
    for start in range(run_count):
        if start:
            outgoing, incoming = (
                keeper_tokens[u64(start - 1)],
                keeper_tokens[u64(start - 1 + RUN_LENGTH)],
            )
            run_hash += u64(incoming) - u64(outgoing) * _OUTGOING_FACTOR
            run_hash *= FIBONACCI_MULTIPLIER
        keys[u64(run_count - 1 - start)] = run_hash
    return RunIndex(buffers, link_keys(buffers, run_count))


@compile_inline
def _mask_candidates(tokens: U32, start: int, window: U32) -> int:
    """Return a bit for each of the first `WINDOW` positions that has the two tokens at `start`."""
    first, second = tokens[u64(start)], tokens[u64(start + 1)]
    mask: int = u32(0)
    if len(window) > WINDOW:  # With a constant length, the loop becomes a few vector operations.
        for offset in range(WINDOW):
            is_match = (window[offset] == first) & (window[offset + 1] == second)
            mask = u32(mask | (u32(1 << offset) if is_match else u32(0)))
    else:
        for offset in range(len(window) - 1):
            mask = u32(mask | u32(window[offset] == first) << u32(offset))
    return mask


@compile_inline
def _find_match(
    tokens: U32, start: int, keeper_tokens: U32, window_start: int, runs: RunIndex
) -> tuple[int, int]:
    """Return the keeper position and length of the match at `start`; length 0 if none."""
    best_start, best_length, token = window_start, 0, tokens[u64(start)]
    candidates = _mask_candidates(tokens, start, keeper_tokens[window_start:])
    while candidates:
        candidate = window_start + count_trailing_zeros(candidates)
        candidates &= candidates - u32(1)
        length = count_common_prefix(tokens, start, keeper_tokens, candidate)
        if length > best_length:
            best_start, best_length = candidate, length
    if best_length < RUN_LENGTH and start + RUN_LENGTH <= len(tokens):
        reversed_index = find_last_index(runs.buffers, runs.table, _hash_run(tokens, start))
        if reversed_index >= 0:
            candidate = len(keeper_tokens) - RUN_LENGTH - reversed_index
            length = count_common_prefix(tokens, start, keeper_tokens, candidate)
            if length > best_length:
                best_start, best_length = candidate, length
    if best_length < MIN_MATCH_LENGTH:
        return best_start, 0
    # Sequences of digits have short matches by chance.
    is_numeric = token & tokens[u64(start + 1)] & tokens[u64(start + 2)] & NUMBER
    return best_start, 0 if is_numeric and best_length < WINDOW else best_length


@compile_inline
def find_next_match(
    tokens: U32, start: int, keeper_tokens: U32, window_start: int, runs: RunIndex
) -> Match:
    """Return the first match from `start` on, or else an empty one at the end of both texts."""
    for position in range(start, len(tokens) - MIN_MATCH_LENGTH + 1):
        keeper_start, length = _find_match(tokens, position, keeper_tokens, window_start, runs)
        if length > 0:
            return Match(position, keeper_start, length)
    return Match(len(tokens), len(keeper_tokens), i64(0))
