"""Unary, Elias gamma and Golomb-Rice codes, least significant bit first.

A writer returns the next bit position, and needs zeroed bytes. A reader returns the value and the
next bit position. Both access 8 bytes from a position.
"""

from undup.kernels.arrays import U8
from undup.kernels.intrinsics import bit_length, count_trailing_zeros, load_u64, store_u64
from undup.kernels.jit import compile_helper, compile_inline, i64, u64

_WINDOW_BITS = 56
"""The widest value: it fits in 8 bytes at any bit offset."""


@compile_helper
def write_bits(data: U8, position: int, value: int, width: int) -> int:
    bits = u64(value & (1 << width) - 1) << u64(position & 7)
    store_u64(data, position >> 3, load_u64(data, position >> 3) | bits)
    return position + width


@compile_helper
def write_rice(data: U8, position: int, value: int, width: int) -> int:
    """Write `value >> width` as that many zeros and a one, and then the low `width` bits."""
    return write_bits(data, position + (value >> width), value << 1 | 1, width + 1)


@compile_helper
def write_gamma(data: U8, position: int, value: int) -> int:
    """Write `value + 1` as a zero for each bit after its first, a one, and those bits."""
    width = bit_length(u64(value + 1)) - 1
    return write_bits(data, position + width, value + 1 << 1 | 1, width + 1)


@compile_inline
def read_bits(data: U8, position: int, width: int) -> tuple[int, int]:
    bits = i64(load_u64(data, position >> 3) >> u64(position & 7))
    return bits & (1 << width) - 1, position + width


@compile_inline
def _read_unary(data: U8, position: int) -> tuple[int, int]:
    count, bits = i64(0), load_u64(data, position >> 3) >> u64(position & 7)
    while not bits:
        count += _WINDOW_BITS
        bits = load_u64(data, position + count >> 3) >> u64(position & 7)
    count += count_trailing_zeros(bits)
    return count, position + count + 1


@compile_helper
def read_rice(data: U8, position: int, width: int) -> tuple[int, int]:
    quotient, position = _read_unary(data, position)
    remainder, position = read_bits(data, position, width)
    return quotient << width | remainder, position


@compile_helper
def read_gamma(data: U8, position: int) -> tuple[int, int]:
    width, position = _read_unary(data, position)
    low_bits, position = read_bits(data, position, width)
    return (1 << width | low_bits) - 1, position
