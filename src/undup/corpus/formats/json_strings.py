"""Unescaping JSON strings within a kernel.

The functions read `data[position:stop]`, write to `text[text_offset:]`, and return the new
`(position, text_offset)`.
"""

from typing import Any

import numpy as np
from numba import types

from undup.corpus.formats.byte_constants import BACKSLASH, QUOTE, SPACE
from undup.kernels.arrays import U8
from undup.kernels.byte_compaction import COMPACTION_TABLE, emit_compacted_store
from undup.kernels.intrinsics import (
    BLOCK_SIZE,
    copy_block,
    count_trailing_zeros,
    mask_equal,
    mask_in_range,
    store_u32,
)
from undup.kernels.jit import compile_helper, compile_inline, u64
from undup.kernels.vectors import ARRAY, Vector, define_intrinsic

FAILED = 1 << 62
"""The position after a syntax error. It exceeds every `stop`, which ends all loops."""

_U = ord("u")
_COMMON_ESCAPES = dict(zip(b'"\\/nrt', b'"\\/\n\r\t', strict=True))
"""The escapes that whole blocks handle. The XOR of a key's nibbles is a perfect hash."""
_UNESCAPED_BYTES = np.zeros(256, np.uint8)
_UNESCAPED_BYTES[[*_COMMON_ESCAPES, *b"bf"]] = [*_COMMON_ESCAPES.values(), *b"\b\f"]
# A byte that is not a hexadecimal digit makes the whole code unit negative.
_HEX_DIGIT_VALUES = np.full(256, -(1 << 20), np.int64)
_HEX_DIGIT_VALUES[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_ODD_BITS = np.uint64(0xAAAAAAAAAAAAAAAA)


@compile_helper
def read_string(data: U8, position: int, stop: int, text: U8, text_offset: int) -> tuple[int, int]:
    """Unescape a string, from after its opening quote through its closing quote."""
    while position < stop:
        position, text_offset = _unescape_blocks(data, position, stop, text, text_offset)
        if position >= stop:
            break
        if data[u64(position)] != BACKSLASH:
            return (position + 1 if data[u64(position)] == QUOTE else FAILED), text_offset
        unescaped_byte = _UNESCAPED_BYTES[data[u64(position + 1)]]
        if unescaped_byte:
            text[u64(text_offset)] = unescaped_byte
            position, text_offset = position + 2, text_offset + 1
            continue
        position, text_offset = _write_code_point(data, position, text, text_offset)
        while position < stop and _starts_code_unit(data, position):
            position, text_offset = _write_code_point(data, position, text, text_offset)
    return FAILED, text_offset


@compile_inline
def _unescape_blocks(
    data: U8, position: int, stop: int, text: U8, text_offset: int
) -> tuple[int, int]:
    """Unescape without a branch per escape. Up to a block after the result is overwritten.

    Stops at a quote, a control byte, or an escape that is not common or extends past its block.
    """
    while position < stop:
        backslashes = mask_equal(data, position, BACKSLASH)
        stops = mask_equal(data, position, QUOTE)
        controls = mask_in_range(data, position, 0, SPACE - 1)
        if backslashes & ~(stops | controls) & (stops | controls) - u64(1):
            escape_starts = _mask_escape_starts(backslashes)
            escaped = escape_starts << u64(1)
            stops = stops & ~escaped | controls
            stops |= escape_starts & ~(_mask_common_escapes(data, position) >> u64(1))
            is_before_stop = ~stops & stops - u64(1)
            if escape_starts & is_before_stop:
                kept = is_before_stop & ~escape_starts
                text_offset = _store_unescaped(
                    text, text_offset, data, position, escaped, kept, COMPACTION_TABLE
                )
                if stops:
                    return position + count_trailing_zeros(stops), text_offset
                position += BLOCK_SIZE
                continue
        copy_block(text, text_offset, data, position)
        if stops | controls:
            length = count_trailing_zeros(stops | controls)
            return position + length, text_offset + length
        position, text_offset = position + BLOCK_SIZE, text_offset + BLOCK_SIZE
    return position, text_offset


@define_intrinsic(types.uint64, ARRAY, types.int64)
def _mask_common_escapes(builder: Any, data: Any, index: Any) -> Any:
    """Return the mask of the block's bytes that are keys of `_COMMON_ESCAPES`."""
    block = Vector.load_lanes(builder, data, index, BLOCK_SIZE)
    return _translate_escapes(block, {key: key for key in _COMMON_ESCAPES}).equals(block).to_mask()


@define_intrinsic(
    types.int64, ARRAY, types.int64, ARRAY, types.int64, types.uint64, types.uint64, ARRAY
)
def _store_unescaped(
    builder: Any,
    text: Any,
    text_offset: Any,
    data: Any,
    index: Any,
    escaped: Any,
    kept: Any,
    table: Any,
) -> Any:
    """Translate the block's `escaped` bytes, store its `kept` bytes, and return their end."""
    block = Vector.load_lanes(builder, data, index, BLOCK_SIZE)
    is_escaped = Vector(builder, builder.bitcast(escaped, block.equals(0).value.type))
    block = block.replace_where(is_escaped, _translate_escapes(block, _COMMON_ESCAPES))
    return emit_compacted_store(block, kept, table, text, text_offset)


def _translate_escapes(block: Vector, values: dict[int, int]) -> Vector:
    """Replace each key of `_COMMON_ESCAPES` by its value, and any other byte by a different one."""
    table = [values[QUOTE]] * 16
    for key, value in values.items():
        table[(key ^ key >> 4) & 15] = value
    return ((block ^ block >> 4) & 15).look_up_bytes(block.select_lanes(range(16)) & 0 | table)


@compile_inline
def _mask_escape_starts(backslashes: int) -> int:
    """Return the mask of the backslashes that start an escape: every other one of each run.

    Adding a run's first bit clears the run, which selects the runs that start at an odd index.
    """
    odd_starts = backslashes & ~(backslashes << u64(1)) & _ODD_BITS
    odd_runs = backslashes & ~(backslashes + odd_starts)
    escape_starts: int = backslashes & ~(odd_runs ^ _ODD_BITS)
    return escape_starts


@compile_inline
def _write_code_point(data: U8, position: int, text: U8, text_offset: int) -> tuple[int, int]:
    """Write a `\\u` escape, or a surrogate pair of them, as UTF-8."""
    code_point, end = _parse_code_unit(data, position), position + 6
    if code_point < 0:
        return FAILED, text_offset
    if code_point >> 10 == 0xD800 >> 10:
        low_surrogate = _parse_code_unit(data, end)
        if low_surrogate >> 10 == 0xDC00 >> 10:
            end = end + 6
            code_point = 0x10000 + ((code_point & 0x3FF) << 10 | low_surrogate & 0x3FF)
    last_byte, high_bits = 0x80 | code_point & 0x3F, code_point >> 6
    if code_point < 0x80:
        encoded, byte_count = code_point, 1
    elif code_point < 0x800:
        encoded, byte_count = 0xC0 | high_bits | last_byte << 8, 2
    elif code_point < 0x10000:
        encoded, byte_count = 0x80E0 | high_bits >> 6 | (high_bits & 0x3F) << 8 | last_byte << 16, 3
    else:
        encoded = 0x8080F0 | high_bits >> 12 | (high_bits >> 6 & 0x3F) << 8
        encoded, byte_count = encoded | (high_bits & 0x3F) << 16 | last_byte << 24, 4
    store_u32(text, text_offset, encoded)
    return end, text_offset + byte_count


@compile_inline
def _starts_code_unit(data: U8, position: int) -> bool:
    return bool((data[u64(position)] == BACKSLASH) & (data[u64(position + 1)] == _U))


@compile_inline
def _parse_code_unit(data: U8, position: int) -> int:
    """Return the value of the `\\uXXXX` at `position`, or a negative number if it is invalid."""
    value = 0 if _starts_code_unit(data, position) else -1
    for i in range(2, 6):
        value = value * 16 + _HEX_DIGIT_VALUES[data[u64(position + i)]]
    return value
