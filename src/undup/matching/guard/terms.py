"""Detection of a term that differs throughout a pair."""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I32, U32, Array, get_scratch_buffer
from undup.kernels.hash_table import (
    HashTableBuffers,
    allocate_table_buffers,
    create_table,
    find_key,
    intern_key,
)
from undup.kernels.jit import compile_helper, compile_inline, u32, u64
from undup.matching.guard.changes import Change, get_unshared_size
from undup.schemas.reasons import REASON_TERM
from undup.text.token_classes import INITIAL_MASK, LETTER, SYMBOL

_MIN_LOSSES = 3
_MAX_USES_PER_CHANGE = 4
_MAX_SCANNED_TERMS = 8
"""Up to this many terms, a vectorized scan for each is faster than a lookup for every token."""


class TermBuffers(NamedTuple):
    table: HashTableBuffers
    change_counts: I32
    use_counts: I32
    """By term id, with one spare entry."""


def allocate_term_buffers(max_term_count: int) -> TermBuffers:
    counts = get_scratch_buffer("guard term counts", 2 * (max_term_count + 1), np.int32)
    table = allocate_table_buffers("guard terms", max_term_count)
    return TermBuffers(table, *counts.reshape(2, -1))


@compile_inline
def _has_terms(change: Change, tokens: U32) -> bool:
    """Return whether the change replaces a word. Its terms are `first_lost` and `first_gained`."""
    return min(change.lost_size, change.gained_size) > 0 and not tokens[change.first_lost] & SYMBOL


@compile_inline
def is_respelling(change: Change, tokens: U32, keeper_tokens: U32) -> bool:
    """Return whether the change's terms have the same initial, as abbreviations and typos do."""
    return _has_terms(change, tokens) and not (
        (tokens[change.first_lost] ^ keeper_tokens[change.first_gained]) & (INITIAL_MASK | SYMBOL)
    )


@compile_inline
def _count_uses(tokens: U32, term: int) -> int:
    count: int = u32(0)
    for index in range(len(tokens)):
        count = u32(count + (tokens[index] == u32(term)))
    return count


@compile_helper
def mark_replaced_terms(
    changes: Array, tokens: U32, keeper_tokens: U32, buffers: TermBuffers
) -> None:
    """Mark the changes whose two terms both recur, for a respelling in a quarter of the uses."""
    table, term_count = create_table(buffers.table, 2 * len(changes)), 0
    change_counts, use_counts, repeated_count = buffers.change_counts, buffers.use_counts, 0
    for change in changes:
        if _has_terms(change, tokens):
            for term in (tokens[change.first_lost], keeper_tokens[change.first_gained]):
                term_id = intern_key(table, u64(term), term_count)
                if term_id == term_count:
                    change_counts[term_id], use_counts[term_id] = 0, 0
                    term_count += 1
                change_counts[term_id] += 1
                repeated_count += change_counts[term_id] == 2
    if repeated_count < 2:
        return
    if repeated_count > _MAX_SCANNED_TERMS:
        for token in tokens:
            use_counts[find_key(table, u64(token), term_count)] += 1
    for change in changes:
        if not _has_terms(change, tokens) or change.reason < REASON_TERM:
            continue
        term_id = find_key(table, u64(tokens[change.first_lost]), term_count)
        other_id = find_key(table, u64(keeper_tokens[change.first_gained]), term_count)
        if min(change_counts[term_id], change_counts[other_id]) < 2:
            continue
        if is_respelling(change, tokens, keeper_tokens):
            if use_counts[term_id] == 0:
                use_counts[term_id] = _count_uses(tokens, tokens[change.first_lost])
            if _MAX_USES_PER_CHANGE * change_counts[term_id] < use_counts[term_id]:
                continue
        change.reason = REASON_TERM


@compile_inline
def _is_lost_word(change: Change, position: int, tokens: U32, keeper_tokens: U32) -> bool:
    keeper_span = keeper_tokens[change.keeper_start : change.keeper_stop]
    is_word = not tokens[u64(position)] & (SYMBOL | LETTER)
    return is_word and get_unshared_size(tokens, position, keeper_span) > 0


@compile_helper
def mark_lost_terms(changes: Array, tokens: U32, keeper_tokens: U32, buffers: TermBuffers) -> None:
    """Mark the changes of unequal lengths that lose a word which `_MIN_LOSSES` changes lose.

    That word becomes their `first_lost`.
    """
    losing_count = token_count = term_count = max_count = 0
    for change in changes:
        losing_count += change.lost_size > 0
        token_count += change.stop - change.start
    if losing_count < _MIN_LOSSES:
        return
    table = create_table(buffers.table, token_count)
    change_counts, last_starts = buffers.change_counts, buffers.use_counts
    for change in changes:
        for position in range(change.start, change.stop):
            if _is_lost_word(change, position, tokens, keeper_tokens):
                term_id = intern_key(table, u64(tokens[position]), term_count)
                if term_id == term_count:
                    change_counts[term_id], last_starts[term_id] = 0, -1
                    term_count += 1
                change_counts[term_id] += last_starts[term_id] != change.start
                last_starts[term_id] = change.start
                max_count = max(max_count, change_counts[term_id])
    if max_count < _MIN_LOSSES:
        return
    change_counts[term_count] = 0
    for change in changes:
        is_swap = change.stop - change.start == change.keeper_stop - change.keeper_start
        if is_swap or change.reason <= REASON_TERM:
            continue
        for position in range(change.start, change.stop):
            count = change_counts[find_key(table, u64(tokens[position]), term_count)]
            if count >= _MIN_LOSSES and _is_lost_word(change, position, tokens, keeper_tokens):
                change.reason, change.first_lost = REASON_TERM, position
                break
