"""Decoding UTF-8 within kernels. Invalid input gives an arbitrary code point that is in range."""

from typing import Any

from numba import types

from undup.kernels.arrays import U8
from undup.kernels.intrinsics import BLOCK_SIZE
from undup.kernels.jit import compile_inline, i64, u64
from undup.kernels.vectors import ARRAY, Vector, define_intrinsic, load_indices
from undup.text.character_table import (
    CODE_POINT_COUNT,
    ENDS_PREVIOUS_TOKEN,
    IS_SELF_DELIMITING,
    IS_UNCHANGED,
)

GROUP_SIZE = 8
"""The number of characters that `decode_group` decodes."""
BYTE_COUNT_BITS = 3


@define_intrinsic(types.uint64, ARRAY, ARRAY, types.int64, ARRAY, ARRAY)
def decode_group(
    builder: Any, text: Any, offsets: Any, index: Any, entries: Any, characters: Any
) -> Any:
    """Decode the characters at a group of `offsets[index:]`, each non-ASCII or below 0x40.

    Sets `characters[index:]` to each code point, shifted by `BYTE_COUNT_BITS`, plus its byte count.
    Returns three masks, one per byte: the characters that have `IS_UNCHANGED`, those that have
    `IS_SELF_DELIMITING` and adjoin the next, and those that have `ENDS_PREVIOUS_TOKEN`.
    """
    words = Vector.gather_lanes(
        builder, text, load_indices(builder, offsets, index, GROUP_SIZE), 32
    )
    lead = words & 0xFF
    byte_counts = (lead & 0) + 1
    for max_lead in (0xBF, 0xDF, 0xEF):
        byte_counts += lead.is_signed_greater(max_lead).convert_lanes(32)
    # Join the payloads of all four bytes, then discard those of the following characters.
    joined = (lead & ((lead & 0) + 0x7F) >> byte_counts) << 18
    joined |= words << 4 & 0x3F << 12 | words >> 10 & 0x3F << 6 | words >> 24 & 0x3F
    code_points = joined >> (byte_counts * -6 + 24)
    is_invalid = code_points.is_signed_greater(CODE_POINT_COUNT - 1)
    code_points = code_points.replace_where(is_invalid, CODE_POINT_COUNT - 1)
    (code_points << BYTE_COUNT_BITS | byte_counts).store_lanes(characters, index)
    flags = Vector.gather_lanes(builder, entries, code_points.list_lanes(), 32)
    starts, next_starts = (
        Vector.load_lanes(builder, offsets, builder.add(index, index.type(i)), GROUP_SIZE)
        for i in (0, 1)
    )
    adjoins_next = (next_starts - starts).convert_lanes(32).equals(byte_counts)
    result = index.type(0)
    for byte, mask in enumerate(
        (
            ~(flags & IS_UNCHANGED).equals(0),
            ~(flags & IS_SELF_DELIMITING).equals(0) & adjoins_next,
            ~(flags & ENDS_PREVIOUS_TOKEN).equals(0),
        )
    ):
        result = builder.or_(result, builder.shl(mask.to_mask(), index.type(8 * byte)))
    return result


@define_intrinsic(types.uint64, ARRAY, types.int64)
def mask_self_delimiting(builder: Any, text: Any, index: Any) -> Any:
    """Return the mask of the block's bytes that start U+4E00 to U+9FFF, or kana but no mark."""
    first, second, third = (
        Vector.load_lanes(builder, text, builder.add(index, index.type(i)), BLOCK_SIZE)
        for i in range(3)
    )
    is_han = first.is_in_range(0xE5, 0xE9) | first.equals(0xE4) & second.is_in_range(0xB8, 0xBF)
    is_kana = first.equals(0xE3) & second.is_in_range(0x81, 0x83)
    return (is_han | is_kana & ~(second.equals(0x82) & third.is_in_range(0x99, 0x9A))).to_mask()


@compile_inline
def decode_character(data: U8, offset: int, stop: int) -> tuple[int, int]:
    """Return the byte count and code point at `offset`. Nothing is read past `stop`."""
    lead = i64(data[u64(offset)])
    if lead < 0xC0 or offset + 1 >= stop:
        return 1, lead
    second = data[u64(offset + 1)] & 0x3F
    if lead < 0xE0 or offset + 2 >= stop:
        return 2, (lead & 0x1F) << 6 | second
    third = data[u64(offset + 2)] & 0x3F
    if lead < 0xF0 or offset + 3 >= stop:
        return 3, (lead & 0x0F) << 12 | second << 6 | third
    code_point = (lead & 0x07) << 18 | second << 12 | third << 6 | data[u64(offset + 3)] & 0x3F
    return 4, min(code_point, CODE_POINT_COUNT - 1)
