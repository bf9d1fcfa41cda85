"""Token boundaries in normalized text, from one bit mask per character class and block.

In normalized text every non-ASCII byte belongs to a token, and spaces surround standalone
characters, so only ASCII needs classifying. To save time, consecutive Han and kana letters have no
spaces, and each starts a token.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from undup.kernels.arrays import U8, U16, U64
from undup.kernels.intrinsics import (
    BLOCK_SIZE,
    copy_block,
    count_trailing_zeros,
    define_byte_mask,
    mask_in_range,
)
from undup.kernels.jit import compile_helper, compile_inline, i64, u64
from undup.kernels.masks import append_bit_indices, make_prefix_mask
from undup.kernels.vectors import ARRAY, Vector, define_intrinsic
from undup.text.normalizer import ASCII_WHITESPACE, CHUNK_SIZE
from undup.text.numbers import NumberState, mask_numbers
from undup.text.token_classes import ASCII_SYMBOLS
from undup.text.utf8 import mask_self_delimiting

MAX_TOKEN_LENGTH = 32
"""A longer run of characters is cut into tokens of this many."""

MAX_TOKEN_BYTES = 4 * MAX_TOKEN_LENGTH

MAX_CHUNK_TOKENS = CHUNK_SIZE + 2 * BLOCK_SIZE
"""More than the tokens that end in one chunk, with a block of padding."""

_mask_whitespace = define_byte_mask(ASCII_WHITESPACE)
_mask_symbols = define_byte_mask(ASCII_SYMBOLS)
_LAST_BIT: Any = np.uint64(BLOCK_SIZE - 1)


class TokenBuffers(NamedTuple):
    """Token `i` of a chunk is the `lengths[i]` bytes at `text[base + starts[i]]`.

    `base` is `MAX_TOKEN_BYTES` before the chunk, since its first token can start in the previous.
    """

    starts: U16
    lengths: U16
    boundary_masks: U64
    """For each block, the masks of its starts and of its stops."""


class ScanState(NamedTuple):
    """What one block passes to the next. Each carry is 1 or 0, for the block's last byte."""

    word_carry: int
    number_carry: int
    symbol_carry: int
    number_state: NumberState
    open_token_start: int
    """The start of the token that continues into the next chunk, from that one's base, or -1."""


def allocate_token_buffers() -> TokenBuffers:
    """The second half of `starts` and of `lengths` is the scratch space of `_cut_runs`."""
    starts, lengths = np.empty((2, 2 * MAX_CHUNK_TOKENS), np.uint16)
    return TokenBuffers(starts, lengths, np.empty(2 * CHUNK_SIZE // BLOCK_SIZE, np.uint64))


@compile_inline
def create_scan_state() -> ScanState:
    return ScanState(u64(0), u64(0), u64(0), NumberState(u64(0), -1), -1)


@compile_helper
def find_tokens(
    text: U8,
    chunk_start: int,
    size: int,
    whitespace_only: bool,
    tokens: TokenBuffers,
    state: ScanState,
) -> tuple[int, ScanState]:
    """List the tokens that end in the chunk at `chunk_start`, and return their count.

    Call it for each chunk of `range(size + 1)`, with the state that the previous call returned.
    """
    word_carry, number_carry, symbol_carry, number_state, open_token_start = state
    masks, block_count = (
        tokens.boundary_masks,
        min(size - chunk_start, CHUNK_SIZE - 1) // BLOCK_SIZE + 1,
    )
    for block in range(block_count):
        offset = chunk_start + block * BLOCK_SIZE
        delimiting = u64(0)
        if whitespace_only:
            words, numbers, symbols = ~_mask_whitespace(text, offset), u64(0), u64(0)
            after_word = words << u64(1) | word_carry
        else:
            non_ascii = mask_in_range(text, offset, 0x80, 0xFF)
            words = mask_in_range(text, offset, 0x61, 0x7A) | non_ascii
            if mask_in_range(text, offset, 0xE3, 0xE9):
                delimiting = mask_self_delimiting(text, offset)
            after_word, symbols = words << u64(1) | word_carry, _mask_symbols(text, offset)
            numbers, operators, number_state = mask_numbers(
                text, offset, after_word, symbols | words & ~after_word, number_state
            )
            symbols |= operators
        after_number = numbers << u64(1) | number_carry
        after_symbol = symbols << u64(1) | symbol_carry
        continued = words & after_word & ~delimiting
        masks[u64(2 * block)] = words ^ continued | numbers & ~after_number | symbols
        masks[u64(2 * block + 1)] = after_word ^ continued | after_number & ~numbers | after_symbol
        word_carry, number_carry = words >> _LAST_BIT, numbers >> _LAST_BIT
        symbol_carry = symbols >> _LAST_BIT
    count, open_token_start = _list_tokens(text, chunk_start, block_count, open_token_start, tokens)
    return count, ScanState(word_carry, number_carry, symbol_carry, number_state, open_token_start)


@compile_inline
def _list_tokens(
    text: U8, chunk_start: int, block_count: int, open_token_start: int, tokens: TokenBuffers
) -> tuple[int, int]:
    """Convert `tokens.boundary_masks` to offsets. Returns the count and `open_token_start`."""
    starts, stops, masks = tokens  # The stops become lengths in place.
    starts[0], run_count, stop_count = open_token_start, i64(open_token_start >= 0), i64(0)
    for block in range(block_count):
        offset = MAX_TOKEN_BYTES + block * BLOCK_SIZE
        run_count = append_bit_indices(starts, run_count, offset, masks[u64(2 * block)])
        stop_count = append_bit_indices(stops, stop_count, offset, masks[u64(2 * block + 1)])
    # A run that continues past the chunk is cut too, so its open token fits in `MAX_TOKEN_BYTES`.
    is_open, stops[u64(stop_count)] = run_count > stop_count, MAX_TOKEN_BYTES + CHUNK_SIZE
    long_runs = u64(0)
    for run in range(0, run_count, BLOCK_SIZE):
        long_runs |= _subtract_starts(starts, stops, run) & make_prefix_mask(run_count - run)
    count = (
        _cut_runs(text, chunk_start - MAX_TOKEN_BYTES, run_count, tokens)
        if long_runs
        else run_count
    )
    count -= is_open
    return count, i64(starts[u64(count)]) - CHUNK_SIZE if is_open else -1


@define_intrinsic(types.uint64, ARRAY, ARRAY, types.int64)
def _subtract_starts(builder: Any, starts: Any, stops: Any, index: Any) -> Any:
    """Turn a block of `stops` into lengths, and return the mask of those that may need a cut."""
    start, stop = (
        Vector.load_lanes(builder, array, index, BLOCK_SIZE) for array in (starts, stops)
    )
    (stop - start).store_lanes(stops, index)
    return (stop - start).is_signed_greater(MAX_TOKEN_LENGTH).to_mask()


@compile_helper
def _cut_runs(text: U8, base: int, run_count: int, tokens: TokenBuffers) -> int:
    """Replace each run by its tokens, and return their count."""
    count = 0
    for run in range(run_count):
        start = base + tokens.starts[u64(run)]
        run_stop = start + tokens.lengths[u64(run)]
        while start < run_stop:
            stop = _find_token_stop(text, start, run_stop)
            tokens.starts[u64(MAX_CHUNK_TOKENS + count)] = start - base
            tokens.lengths[u64(MAX_CHUNK_TOKENS + count)] = stop - start
            start, count = stop, count + 1
    for index in range(0, count, BLOCK_SIZE // 2):
        copy_block(tokens.starts, index, tokens.starts, MAX_CHUNK_TOKENS + index)
        copy_block(tokens.lengths, index, tokens.lengths, MAX_CHUNK_TOKENS + index)
    return count


@compile_inline
def _find_token_stop(text: U8, start: int, run_stop: int) -> int:
    """Return `run_stop`, or the offset `MAX_TOKEN_LENGTH` characters after `start` if earlier."""
    if run_stop - start <= MAX_TOKEN_LENGTH:
        return run_stop
    if not mask_in_range(text, start, 0x80, 0xFF) << u64(BLOCK_SIZE - MAX_TOKEN_LENGTH):
        return start + MAX_TOKEN_LENGTH
    stop, remaining = start + 1, MAX_TOKEN_LENGTH - 1
    while stop < run_stop:
        lead_bytes = ~mask_in_range(text, stop, 0x80, 0xBF)
        while remaining and lead_bytes:
            lead_bytes, remaining = lead_bytes & lead_bytes - u64(1), remaining - 1
        stop += count_trailing_zeros(lead_bytes)
        if lead_bytes:
            break
    return min(stop, run_stop, start + MAX_TOKEN_BYTES)
