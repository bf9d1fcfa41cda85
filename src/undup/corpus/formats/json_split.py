"""Kernels that find the boundaries of JSON records, without validating them.

Each fills `spans` with the complete records in `data[position:size]`, and returns the record count
and the position of the next record.
"""

from undup.corpus.formats.byte_constants import (
    BACKSLASH,
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COMMA,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
)
from undup.corpus.formats.json_scan import is_whitespace, skip_whitespace
from undup.kernels.arrays import I64, U8
from undup.kernels.intrinsics import BLOCK_SIZE, count_trailing_zeros, mask_equal
from undup.kernels.jit import compile_helper, compile_kernel


@compile_kernel
def split_lines(
    data: U8, position: int, size: int, is_final: bool, terminator: int, spans: I64
) -> tuple[int, int]:
    """Find the non-blank lines, with their `terminator`. `is_final` means end of file."""
    record_count = 0
    while position < size and record_count < len(spans):
        end = position
        while end < size and not mask_equal(data, end, terminator):
            end += BLOCK_SIZE
        if end < size:
            end += count_trailing_zeros(mask_equal(data, end, terminator))
        if end >= size and not is_final:
            break
        end = end + 1 if end < size else size
        spans[record_count, 0], spans[record_count, 1] = position, end
        record_count += skip_whitespace(data, position, end) < end
        position = end
    return record_count, position


@compile_kernel
def split_values(data: U8, position: int, size: int, is_array: bool, spans: I64) -> tuple[int, int]:
    """Find concatenated objects, or with `is_array` the items of an array.

    A span includes the comma and whitespace before its record. The closing bracket of the array is
    not consumed.
    """
    record_count, depth, start, end = 0, 0, position, position
    while position < size and record_count < len(spans):
        byte = data[position]
        if (
            is_array
            and depth == 0
            and (byte == CLOSE_ARRAY or (byte == COMMA and position > start))
        ):
            spans[record_count, 0], spans[record_count, 1] = start, end
            record_count += end > start
            start = position
            if byte == CLOSE_ARRAY:
                break
            continue
        position = _skip_string(data, position + 1, size) if byte == QUOTE else position + 1
        end = end if is_whitespace(byte) else position
        depth += (byte == OPEN_OBJECT) | (byte == OPEN_ARRAY)
        if depth and (byte == CLOSE_OBJECT) | (byte == CLOSE_ARRAY):
            depth -= 1
            if depth == 0 and not is_array:
                spans[record_count, 0], spans[record_count, 1] = start, end
                record_count, start = record_count + 1, end
    return record_count, start


@compile_helper
def _skip_string(data: U8, position: int, size: int) -> int:
    while position < size:
        literal_length: int = count_trailing_zeros(
            mask_equal(data, position, QUOTE) | mask_equal(data, position, BACKSLASH)
        )
        position += literal_length
        if literal_length < BLOCK_SIZE:
            if data[position] == QUOTE:
                return position + 1
            position += 2
    return position
