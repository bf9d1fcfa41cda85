"""The kernel that turns normalized text into 32-bit token hashes, a group of tokens at a time.

A token of up to `STEP_BYTES` is hashed with NH (Black et al., 1999), which needs only the 32-bit
multiplications that SIMD has. Longer tokens and possible times are then corrected one by one.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from undup.kernels.arrays import U8, U32
from undup.kernels.intrinsics import BLOCK_SIZE, count_trailing_zeros
from undup.kernels.jit import compile_helper, compile_inline, u32, u64
from undup.kernels.masks import make_prefix_mask
from undup.kernels.vectors import ARRAY, Vector, define_intrinsic, load_indices
from undup.text.boundaries import (
    MAX_CHUNK_TOKENS,
    MAX_TOKEN_BYTES,
    TokenBuffers,
    allocate_token_buffers,
    create_scan_state,
    find_tokens,
)
from undup.text.hashing import STEP_BYTES, HashState, hash_token, update_hash_state
from undup.text.normalizer import CHUNK_SIZE
from undup.text.token_classes import LETTER, NUMBER, TIME, emit_low_bytes, is_time

HASHES_FULL = -3
"""A status like those of `normalize_text`: the output array is too small."""

_GROUP_SIZE, _CLASS_GROUP_SIZE = 8, 32
_MIN_TIME_BYTES = 3
_NH_KEYS = (0x8F1B3FDD, 0x6ED93FA2, 0xCA623FD6, 0x5A823F9A)
"""No UTF-8 cancels a key: its negation has the byte 0xC0. Padding plus a later key is odd."""
_FINAL_MULTIPLIER = 0xEFA6F47F
"""Chosen so that the hashes of `CALENDAR_WORDS` all differ in their highest byte."""


class TokenWorkspace(NamedTuple):
    whitespace_only: bool
    calendar_table: U32
    tokens: TokenBuffers
    prefixes: U32
    """The first four bytes of each token of a chunk."""
    lane_checksums: U32
    """`_GROUP_SIZE` partial sums."""


def allocate_token_workspace(whitespace_only: bool, calendar_table: U32) -> TokenWorkspace:
    prefixes, checksums = np.empty(MAX_CHUNK_TOKENS, np.uint32), np.empty(_GROUP_SIZE, np.uint32)
    return TokenWorkspace(
        whitespace_only, calendar_table, allocate_token_buffers(), prefixes, checksums
    )


class TokenTotals(NamedTuple):
    """The running totals of one document."""

    stop: int
    """The index after its last token hash, or `HASHES_FULL`."""
    checksum: int
    """The sum of 32 more bits of each token's hash, which are not stored."""
    content_state: HashState
    """Updated only by the whitespace tokenizer, whose copies are documents with equal tokens."""


@compile_inline
def append_token_hashes(
    text: U8, size: int, part_id: int, workspace: TokenWorkspace, hashes: U32, totals: TokenTotals
) -> TokenTotals:
    """Append the tokens of `text[:size]` to `hashes[:totals.stop]`, and return the new totals."""
    (stop, checksum, content_state), tokens = totals, workspace.tokens
    scan_state = create_scan_state()
    for chunk_start in range(0, size + 1, CHUNK_SIZE):
        if stop + MAX_CHUNK_TOKENS > len(hashes):
            return TokenTotals(HASHES_FULL, checksum, content_state)
        count, scan_state = find_tokens(
            text, chunk_start, size, workspace.whitespace_only, tokens, scan_state
        )
        base = chunk_start - MAX_TOKEN_BYTES
        checksum += _hash_tokens(text, base, count, workspace, hashes, stop)
        for index in range(count * workspace.whitespace_only):
            start = base + tokens.starts[index]
            token_hash = hash_token(text, start, start + tokens.lengths[index])
            content_state = update_hash_state(content_state, token_hash + part_id)
        stop += count
    return TokenTotals(stop, checksum, content_state)


@compile_helper
def _hash_tokens(
    text: U8, base: int, count: int, workspace: TokenWorkspace, hashes: U32, target: int
) -> int:
    """Write the hashes of a chunk's tokens to `hashes[target:]`, and return their checksum."""
    starts, lengths, _ = workspace.tokens
    prefixes, checksums = workspace.prefixes, workspace.lane_checksums
    letter_class, table = LETTER * (not workspace.whitespace_only), workspace.calendar_table
    for lane in range(_GROUP_SIZE):  # Empty tokens fill the last group.
        starts[u64(count + lane)], lengths[u64(count + lane)] = MAX_TOKEN_BYTES, 0
        checksums[lane] = 0
    # One loop for both steps would be slower: its dependency chain would leave the CPU idle.
    for token in range(0, count, _GROUP_SIZE):
        _hash_group(text, base, starts, lengths, token, hashes, target, prefixes, checksums)
    checksum = u64(0)
    for first_token in range(0, count, BLOCK_SIZE):
        unfinished = u64(0)
        for token in range(first_token, min(first_token + BLOCK_SIZE, count), _CLASS_GROUP_SIZE):
            mask = _classify_group(prefixes, lengths, token, table, letter_class, hashes, target)
            unfinished |= mask << u64(token - first_token)
        unfinished &= make_prefix_mask(count - first_token)
        while unfinished:
            token = first_token + count_trailing_zeros(unfinished)
            start = base + starts[u64(token)]
            stop = start + lengths[u64(token)]
            checksum += _finish_hash(text, start, stop, hashes, target + token)
            unfinished &= unfinished - u64(1)
    for lane in range(_GROUP_SIZE):
        checksum += checksums[lane]
    return checksum  # type: ignore[no-any-return]


@compile_inline
def _finish_hash(text: U8, start: int, stop: int, hashes: U32, index: int) -> int:
    """Correct `hashes[index]` if the token is long or a time. Returns a term of the checksum."""
    token_hash, low_byte = u64(hashes[u64(index)]), hashes[u64(index)] & 0xFF
    if stop - start > STEP_BYTES:
        token_hash = hash_token(text, start, stop)
    if low_byte & NUMBER and is_time(text, start, stop):
        low_byte = low_byte & ~NUMBER | TIME
    hashes[u64(index)] = u32(token_hash) & ~0xFF | low_byte
    return token_hash >> u64(32)  # type: ignore[no-any-return]


@define_intrinsic(
    types.void, ARRAY, types.int64, ARRAY, ARRAY, types.int64, ARRAY, types.int64, ARRAY, ARRAY
)
def _hash_group(
    builder: Any,
    text: Any,
    base: Any,
    starts: Any,
    lengths: Any,
    token: Any,
    hashes: Any,
    target: Any,
    prefixes: Any,
    checksums: Any,
) -> None:
    """Hash the group at `token` into `hashes[target + token :]`, `prefixes` and `checksums`."""
    text, zero = builder.gep(text, [base]), token.type(0)
    offsets = load_indices(builder, starts, token, _GROUP_SIZE)
    words = _transpose_words([Vector.load_lanes(builder, text, i, STEP_BYTES) for i in offsets])
    byte_counts = Vector.load_lanes(builder, lengths, token, _GROUP_SIZE).convert_lanes(32)
    words = _pad_words(words, byte_counts)
    words[0].store_lanes(prefixes, token)
    low, high = _compute_nh(words)
    ((low ^ high) * _FINAL_MULTIPLIER).store_lanes(hashes, builder.add(target, token))
    terms = high.replace_where(byte_counts.equals(0), 0)
    (Vector.load_lanes(builder, checksums, zero, _GROUP_SIZE) + terms).store_lanes(checksums, zero)


@define_intrinsic(types.uint64, ARRAY, ARRAY, types.int64, ARRAY, types.uint8, ARRAY, types.int64)
def _classify_group(
    builder: Any,
    prefixes: Any,
    lengths: Any,
    token: Any,
    calendar_table: Any,
    letter_class: Any,
    hashes: Any,
    target: Any,
) -> Any:
    """Set the low byte of `hashes[target + token :]`. Returns the mask for `_finish_hash`."""
    size, target = _CLASS_GROUP_SIZE, builder.add(target, token)
    pairs = Vector.load_lanes(builder, prefixes, token, size).convert_lanes(16)
    low_bytes = emit_low_bytes(pairs.convert_lanes(8), (pairs >> 8).convert_lanes(8), letter_class)
    for lane in range(0, size, _GROUP_SIZE):
        pointer = builder.gep(hashes, [builder.add(target, token.type(lane))])
        hash_bytes = builder.bitcast(pointer, letter_class.type.as_pointer())
        high_bytes = load_indices(builder, hash_bytes, token.type(3), _GROUP_SIZE, stride=4)
        classified = Vector.load_lanes(builder, pointer, token.type(0), _GROUP_SIZE) & ~0xFF
        classified |= low_bytes.select_lanes(range(lane, lane + _GROUP_SIZE)).convert_lanes(32)
        calendar_hashes = Vector.gather_lanes(builder, calendar_table, high_bytes, 32)
        classified |= classified.equals(calendar_hashes).convert_lanes(32) * TIME
        classified.store_lanes(pointer, token.type(0))
    last_indices = Vector.load_lanes(builder, lengths, token, size).convert_lanes(8) - 1
    is_short = last_indices.is_signed_less(_MIN_TIME_BYTES - 1)
    may_be_time = ~((low_bytes & NUMBER).equals(0) | is_short)
    return (may_be_time | last_indices.is_signed_greater(STEP_BYTES - 1)).to_mask()


def _transpose_words(tokens: list[Vector]) -> list[Vector]:
    """Given 16 bytes of each token, return four vectors: every token's first 32 bits, and so on.

    After the first step no value crosses a 128-bit boundary, so each step is one instruction.
    """
    rows = [token.view_lanes(32) for token in tokens]
    a, b, c, d = (rows[i].select_lanes(range(8), rows[i + 4]) for i in range(4))
    words = []
    for interleaved in ((0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)):
        left, right = a.select_lanes(interleaved, b), c.select_lanes(interleaved, d)
        for pairs in ((0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)):
            words.append(left.select_lanes(pairs, right))
    return words


def _pad_words(words: list[Vector], lengths: Vector) -> list[Vector]:
    """Set the bytes after each token to 0xFF, which UTF-8 never contains."""
    byte_indices = range(4 * _GROUP_SIZE)
    # The last byte's index is at most 127, so it fits in a signed byte.
    last_indices = (lengths - 1).view_lanes(8).select_lanes(i - i % 4 for i in byte_indices)
    return [
        word.view_lanes(8)
        .replace_where(last_indices.is_signed_less([4 * row + i % 4 for i in byte_indices]), 0xFF)
        .view_lanes(32)
        for row, word in enumerate(words)
    ]


def _compute_nh(words: list[Vector]) -> tuple[Vector, Vector]:
    """Return the 32-bit halves of `a * b + c * d`, where the factors are the words plus keys."""
    factors = [(word + key).view_lanes(64) for word, key in zip(words, _NH_KEYS, strict=True)]
    sums = []
    for shift in (0, 32):  # The even tokens, then the odd ones.
        a, b, c, d = (factor >> shift & 0xFFFFFFFF for factor in factors)
        sums.append((a * b + c * d).view_lanes(32))
    even, odd = sums
    low_lanes = (0, 8, 2, 10, 4, 12, 6, 14)
    return even.select_lanes(low_lanes, odd), even.select_lanes((i + 1 for i in low_lanes), odd)
