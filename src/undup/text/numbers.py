"""The punctuation that belongs to a number (-1, 1,000.5, 12:30, 2024-05-01) or is an operator."""

from typing import Any, NamedTuple

import numpy as np

from undup.kernels.arrays import U8
from undup.kernels.intrinsics import (
    BLOCK_SIZE,
    count_trailing_zeros,
    define_byte_mask,
    mask_in_range,
)
from undup.kernels.jit import compile_helper, compile_inline, u64
from undup.text.normalizer import ASCII_WHITESPACE, SPACE
from undup.text.utf8 import mask_self_delimiting

_MINUS, _SLASH, _ASTERISK, _PERCENT, _PERIOD, _COMMA, _COLON = b"-/*%.,:"
_SEPARATOR, _IN_NUMBER, _OPERATOR = range(3)
_BRACKETS_BEFORE, _BRACKETS_AFTER = tuple(b")]"), tuple(b"([")
_IS_WHITESPACE = np.isin(np.arange(256), list(ASCII_WHITESPACE))
_mask_operators, _mask_joiners = define_byte_mask(b"-/*%"), define_byte_mask(b",-./:")
_mask_multiplicative = define_byte_mask(b"/*%")
_LAST_BIT: Any = np.uint64(BLOCK_SIZE - 1)


class NumberState(NamedTuple):
    """What one block passes to the next."""

    digit_carry: int
    """1 if the last byte above the space character is a digit, otherwise 0."""
    date_separator: int
    """The offset of the second separator of the latest date."""


@compile_inline
def mask_numbers(
    text: U8, offset: int, after_letter: int, operand_ends: int, state: NumberState
) -> tuple[int, int, NumberState]:
    """Return the masks of the block's bytes that are in numbers and that are operators.

    `after_letter` is the mask of the bytes that follow a letter or mark. `operand_ends` has at
    least the block's closing brackets and one-letter words.
    """
    numbers, operators = mask_digits(text, offset), u64(0)
    digit_carry, date_separator = state
    multiplicative = _mask_multiplicative(text, offset)
    next_is_digit = _is_digit(text[u64(offset + BLOCK_SIZE)])
    if numbers | multiplicative | digit_carry | u64(next_is_digit):
        blanks = mask_in_range(text, offset, 0, SPACE)  # A superset of the whitespace.
        # Adding one at the start of a run of blanks carries to the first byte after the run.
        after_digit = (numbers << u64(1) | digit_carry) + blanks
        before_digit = numbers >> u64(1) | u64(next_is_digit) << _LAST_BIT
        digit_carry = u64(after_digit < blanks) | numbers >> _LAST_BIT
        operator_bytes, joiner_bytes = _mask_operators(text, offset), _mask_joiners(text, offset)
        candidates = (joiner_bytes & before_digit | operator_bytes & after_digit) & ~after_letter
        candidates |= multiplicative & ((operand_ends | numbers) << u64(1) | u64(1)) + blanks
        while candidates:
            index = count_trailing_zeros(candidates)
            role, date_separator = _classify_punctuation(text, offset + index, date_separator)
            numbers |= u64(role == _IN_NUMBER) << u64(index)
            operators |= u64(role == _OPERATOR) << u64(index)
            candidates &= candidates - u64(1)
    return numbers, operators, NumberState(digit_carry, date_separator)


@compile_inline
def mask_digits(text: U8, offset: int) -> int:
    mask: int = mask_in_range(text, offset, 0x30, 0x39)
    return mask


@compile_helper
def _classify_punctuation(text: U8, offset: int, date_separator: int) -> tuple[int, int]:
    """Return the role of `text[offset]`, and the new value of `NumberState.date_separator`."""
    byte, digits_after = text[u64(offset)], _count_digits(text, offset + 1)
    previous_byte = text[u64(offset - 1)] if offset else 0
    if digits_after and _is_digit(previous_byte):
        if (
            byte == _PERIOD
            or (byte == _COMMA and digits_after == 3)
            or (byte == _COLON and digits_after == 2)
            or offset == date_separator
        ):
            return _IN_NUMBER, date_separator
        if byte in (_MINUS, _SLASH) and _is_date(text, offset, digits_after):
            return _IN_NUMBER, offset + 1 + digits_after
    if byte not in (_MINUS, _SLASH, _ASTERISK, _PERCENT):
        return _SEPARATOR, date_separator
    left, right = _skip_whitespace(text, offset, -1), _skip_whitespace(text, offset, 1)
    if left >= 0 and (
        _is_operand(text, left, _BRACKETS_BEFORE) and _is_operand(text, right, _BRACKETS_AFTER)
        if byte != _MINUS
        else _is_digit(text[u64(left)]) and _is_digit(text[u64(right)])
    ):
        return _OPERATOR, date_separator
    is_sign = byte == _MINUS and digits_after > 0 and previous_byte != _MINUS
    return _IN_NUMBER if is_sign else _SEPARATOR, date_separator


@compile_inline
def _is_date(text: U8, separator: int, middle_length: int) -> bool:
    """Return whether `text[separator]` is the first separator of 2024-5-1, 1-5-2024 or 1/5/24."""
    second_separator = separator + 1 + middle_length
    if middle_length > 2 or text[u64(second_separator)] != text[u64(separator)]:
        return False
    first_length, last_length = 1, _count_digits(text, second_separator + 1)
    while first_length < min(separator, 5) and _is_digit(text[u64(separator - 1 - first_length)]):
        first_length += 1
    if first_length == 4:
        return 1 <= last_length <= 2
    is_short_year = last_length == 2 and text[u64(separator)] == _SLASH
    return first_length <= 2 and (last_length == 4 or is_short_year)


@compile_inline
def _skip_whitespace(text: U8, offset: int, step: int) -> int:
    """Return the offset of the nearest byte in direction `step` that is not whitespace, or -1."""
    offset += step
    while offset >= 0 and _IS_WHITESPACE[text[u64(offset)]]:
        offset += step
    return offset


@compile_inline
def _is_operand(text: U8, offset: int, brackets: tuple[int, ...]) -> bool:
    """Return whether `text[offset]` is a digit, one of `brackets` or a one-letter ASCII word.

    Longer words would make operators of bullets and emphasis, which only whitespace distinguishes.
    Tokens must not depend on its kind or amount, because copies share one document's tokens.
    """
    byte = text[u64(offset)]
    if not 0x61 <= byte <= 0x7A:
        return _is_digit(byte) or byte == brackets[0] or byte == brackets[1]
    if offset and _is_letter(text[u64(offset - 1)]):
        return False
    return not _is_letter(text[u64(offset + 1)]) or bool(mask_self_delimiting(text, offset + 1) & 1)


@compile_inline
def _is_letter(byte: int) -> bool:
    return 0x61 <= byte <= 0x7A or byte >= 0x80


@compile_inline
def _count_digits(text: U8, offset: int) -> int:
    """Count the consecutive digits at `offset`, up to a block."""
    count: int = count_trailing_zeros(~mask_digits(text, offset))
    return count


@compile_inline
def _is_digit(byte: int) -> bool:
    return 0x30 <= byte <= 0x39
