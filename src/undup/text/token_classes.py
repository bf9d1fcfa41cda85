"""The low bits of a token's 32-bit hash, which tell the guard what kind of token it is."""

from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from undup.kernels.arrays import U8, U32
from undup.kernels.intrinsics import BLOCK_SIZE, bit_count, mask_equal, mask_in_range
from undup.kernels.jit import compile_inline, u64
from undup.kernels.masks import make_prefix_mask
from undup.kernels.vectors import Vector
from undup.text.character_table import SYMBOL_PREFIX
from undup.text.numbers import mask_digits

TIME = 1
"""A time, date or dotted section number (12:30, 2024-05-01, 6.3.4), or one of `CALENDAR_WORDS`."""
NUMBER = 2
"""Any other token that starts with a digit, or with one ASCII punctuation character and a digit."""
SYMBOL = 4
"""A symbol, bracket or operator."""
LETTER = 8
"""One Thai, Lao, Myanmar or Khmer letter, which is much less than a word."""
CLASS_MASK = TIME | NUMBER | SYMBOL | LETTER
INITIAL_MASK = 0xF0
"""A hash of a word's or number's first character, which abbreviations and most typos preserve."""

CALENDAR_WORDS = (
    "january february march april may june july august september october november december "
    "jan feb mar apr jun jul aug sep sept oct nov dec "
    "monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat sun "
    "am pm utc gmt 年 月 日"
)

ASCII_SYMBOLS = b"$()+<=>[]^{|}~"
"""Each is always a token. An operator is one only in some contexts."""

_LETTER_RANGES = ("\u0e00\u0eff", "\u1000\u10bf", "\u1780\u17ff")
_PADDING_BYTE = 0xFF


def build_calendar_table(calendar_hashes: U32) -> U32:
    """Index the hashes of `CALENDAR_WORDS` by their highest byte, which is a perfect hash."""
    table = np.zeros(256, np.uint32)
    table[calendar_hashes >> 24] = calendar_hashes
    return table


def emit_low_bytes(first: Vector, second: Vector, letter_class: Any) -> Vector:
    """Return the classes and initials of tokens from their first two bytes. No class is `TIME`.

    `second` is 0xFF for a token of one byte. `letter_class` is `LETTER`, or 0 if such letters are
    not tokens of their own.
    """
    is_punctuation = first.is_in_range(0x21, 0x7E) & ~first.is_in_range(0x61, 0x7A)
    is_number = first.is_in_range(0x30, 0x39) | is_punctuation & second.is_in_range(0x30, 0x39)
    is_symbol = first.is_one_of(ASCII_SYMBOLS + b"-*/%") & second.equals(_PADDING_BYTE)
    is_symbol |= first.equals(ord(SYMBOL_PREFIX))
    is_letter = reduce(
        or_,
        (
            first.equals(encoded[0]) & second.is_in_range(encoded[1], encoded[4])
            for encoded in map(str.encode, _LETTER_RANGES)
        ),
    )
    initials = first + second.replace_where(first.is_signed_greater(-1), 0) << 4
    classes = is_number.convert_lanes(8) * NUMBER | is_symbol.convert_lanes(8) * SYMBOL
    return initials | classes | (first & 0).replace_where(is_letter, letter_class)


@compile_inline
def is_time(text: U8, start: int, stop: int) -> bool:
    """Return whether digits are joined by a colon, or twice by a hyphen, period or slash."""
    separator_weight, offset = 0, start
    while offset < stop - 2:
        joined = mask_digits(text, offset) & mask_digits(text, offset + 2)
        joined &= make_prefix_mask(stop - 2 - offset)
        separator_weight += 2 * bit_count(joined & mask_equal(text, offset + 1, 0x3A))
        separator_weight += bit_count(joined & mask_in_range(text, offset + 1, 0x2D, 0x2F))
        offset += BLOCK_SIZE
    return separator_weight > 1 and not _is_version(text, start, stop)


@compile_inline
def _is_version(text: U8, start: int, stop: int) -> bool:
    """Return whether the token has only digits and periods, and a component is 0 or has 3 digits.

    Versions and IP addresses mostly do, unlike section numbers and dates.
    """
    has_component, length = False, 0
    for position in range(start, stop + 1):
        if position == stop or text[u64(position)] == 0x2E:
            has_component |= length == 3 or (length == 1 and text[u64(position - 1)] == 0x30)
            length = 0
        elif 0x30 <= text[u64(position)] <= 0x39:
            length += 1
        else:
            return False
    return has_component
