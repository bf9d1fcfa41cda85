"""What the tokens alone tell about one change: its words, its numbers, and whether it is code.

A change is an unmatched range of the document, which may be empty, and the keeper's range at that
position. Sizes are in quarter words, so that a Thai letter can count as one.
"""

from typing import Any

import numpy as np

from undup.kernels.arrays import U32
from undup.kernels.jit import compile_helper, compile_inline, i64, u32, u64
from undup.matching.guard.alignment import MIN_MATCH_LENGTH, WINDOW, Match, contains_token
from undup.matching.guard.vocabulary import Vocabulary
from undup.schemas.reasons import REASON_CODE, REASON_NEGATION, REASON_NUMBERS
from undup.text.token_classes import LETTER, NUMBER, SYMBOL, TIME

WORD = 4
NO_REASON = 255
_MAX_KEEPER_SPAN = 256
_MIN_CODE_SYMBOLS = 5
_MAX_TOKENS_PER_NUMBER = 4

CHANGE_DTYPE = np.dtype(
    [
        ("start", np.int32),
        ("stop", np.int32),
        ("keeper_start", np.int32),
        ("keeper_stop", np.int32),
        # The tokens, other than times, that only the document's or only the keeper's range has.
        ("lost_size", np.int32),
        ("gained_size", np.int32),  # Counted only until it reaches `lost_size`.
        ("own_size", np.int32),  # The part of `lost_size` that is not navigation.
        ("first_lost", np.int32),
        ("first_gained", np.int32),
        # The positions of the first two numbers that differ.
        ("number", np.int32),
        ("keeper_number", np.int32),
        ("reason", np.uint8),  # The kind of substitution, or `NO_REASON`.
        ("has_numbers", np.bool_),  # In both ranges.
        ("has_navigation", np.bool_),
        ("is_slot", np.bool_),
    ],
    align=True,
)
Change = Any
"""A record of `CHANGE_DTYPE`."""


@compile_inline
def set_spans(
    change: Change, start: int, keeper_start: int, match: Match, keeper_length: int
) -> None:
    """Set the ranges between the end of a match, at `start` and `keeper_start`, and the next."""
    keeper_stop = match.keeper_start
    if keeper_stop < keeper_start:
        keeper_stop = min(keeper_start + WINDOW, keeper_length)
    if start == 0:
        keeper_start = max(keeper_stop - _MAX_KEEPER_SPAN, 0)
    change.start, change.stop, change.keeper_start = start, match.start, keeper_start
    change.keeper_stop = min(keeper_stop, keeper_start + _MAX_KEEPER_SPAN)


@compile_inline
def _is_time(tokens: U32, position: int) -> bool:
    """A number counts as a time up to two tokens after a time token, or directly before one."""
    flags = tokens[u64(position)]
    if flags & NUMBER:
        for neighbor in range(max(position - 2, 0), min(position + 2, len(tokens))):
            flags |= tokens[u64(neighbor)]
    return bool(flags & TIME != 0)


@compile_helper
def contains_time(tokens: U32, start: int, stop: int) -> bool:
    has_time = False
    for position in range(start, stop):
        has_time |= _is_time(tokens, position)
    return has_time


@compile_inline
def get_unshared_size(tokens: U32, position: int, other_span: U32) -> int:
    """Return the size of the token at `position`, or 0 if it is a time or `other_span` has it."""
    token = tokens[u64(position)]
    if _is_time(tokens, position) or contains_token(other_span, token):
        return 0
    return 1 if token & LETTER else WORD


@compile_inline
def _measure_unshared(
    tokens: U32, start: int, stop: int, other_span: U32, max_size: int
) -> tuple[int, int]:
    """Return the size of the unshared tokens, counted up to `max_size`, and the first position."""
    size, first_position = 0, start
    for position in range(start, stop):
        if size == 0:
            first_position = position
        size += get_unshared_size(tokens, position, other_span)
        if size >= max_size:
            break
    return size, first_position


@compile_inline
def _find_next_number(tokens: U32, start: int, stop: int) -> int:
    while start < stop and (not tokens[u64(start)] & NUMBER or _is_time(tokens, start)):
        start += 1
    return start


@compile_inline
def _compare_numbers(change: Change, tokens: U32, keeper_tokens: U32) -> bool:
    """Return whether the change has another number, and is one token or dense in paired numbers."""
    stop, keeper_stop = i64(change.stop), i64(change.keeper_stop)
    position, change.has_numbers = _find_next_number(tokens, i64(change.start), stop), False
    if position == stop:
        return False
    keeper_position = _find_next_number(keeper_tokens, i64(change.keeper_start), keeper_stop)
    change.has_numbers, has_difference, count = keeper_position < keeper_stop, False, 0
    while position < stop and keeper_position < keeper_stop:
        if not has_difference and tokens[u64(position)] != keeper_tokens[u64(keeper_position)]:
            change.number, change.keeper_number, has_difference = position, keeper_position, True
        position, count = _find_next_number(tokens, position + 1, stop), count + 1
        keeper_position = _find_next_number(keeper_tokens, keeper_position + 1, keeper_stop)
    has_equal_counts = position == stop and keeper_position == keeper_stop
    length = stop - change.start
    is_dense = has_equal_counts and length <= _MAX_TOKENS_PER_NUMBER * count
    return has_difference and (is_dense or length == 1)


@compile_inline
def _replaces_number_word(change: Change, tokens: U32, keeper_tokens: U32, words: U32) -> bool:
    return (
        min(change.lost_size, change.gained_size) > 0
        and contains_token(words, tokens[change.first_lost])
        and contains_token(words, keeper_tokens[change.first_gained])
    )


@compile_inline
def _is_in_code(change: Change, tokens: U32, prose_symbols: U32) -> bool:
    context = tokens[max(change.start - WINDOW // 2, 0) : change.stop + WINDOW // 2]
    symbol_count = u32(0)
    for index in range(len(context)):
        symbol_count = u32(symbol_count + (context[index] & u32(SYMBOL) != 0))
    if symbol_count >= _MIN_CODE_SYMBOLS:
        for token in context:
            if token & SYMBOL and not contains_token(prose_symbols, token):
                return True
    return False


@compile_inline
def _contains_any(span: U32, tokens: U32) -> bool:
    has_token = False
    for index in range(len(span)):
        has_token |= contains_token(tokens, span[index])
    return has_token


@compile_inline
def measure_change(change: Change, tokens: U32, keeper_tokens: U32, vocabulary: Vocabulary) -> None:
    """Set the fields that follow from the change's ranges, and clear the others."""
    span = tokens[change.start : change.stop]
    keeper_span = keeper_tokens[change.keeper_start : change.keeper_stop]
    lost_size, change.first_lost = _measure_unshared(
        tokens, i64(change.start), i64(change.stop), keeper_span, WORD * len(span)
    )
    change.gained_size, change.first_gained = _measure_unshared(
        keeper_tokens, i64(change.keeper_start), i64(change.keeper_stop), span, max(lost_size, 1)
    )
    change.lost_size = change.own_size = lost_size
    change.reason, change.has_navigation, change.is_slot = NO_REASON, False, False
    is_short = max(len(span), len(keeper_span)) <= MIN_MATCH_LENGTH
    alters_tokens = lost_size > 0 or (is_short and change.gained_size > 0)
    if _compare_numbers(change, tokens, keeper_tokens):
        change.reason = REASON_NUMBERS
    elif is_short and _replaces_number_word(change, tokens, keeper_tokens, vocabulary.number_words):
        change.reason = REASON_NUMBERS
        change.number, change.keeper_number = change.first_lost, change.first_gained
    elif alters_tokens and _is_in_code(change, tokens, vocabulary.prose_symbols):
        change.reason = REASON_CODE
    elif is_short and (
        _contains_any(span, vocabulary.negations)
        != _contains_any(keeper_span, vocabulary.negations)
    ):
        change.reason = REASON_NEGATION
