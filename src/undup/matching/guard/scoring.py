"""The tests on a pair's measured changes, with the reason and evidence of each."""

from undup.kernels.arrays import U32, Array
from undup.kernels.jit import compile_helper, compile_inline, i64
from undup.matching.guard.alignment import RUN_LENGTH
from undup.matching.guard.changes import NO_REASON, WORD, Change, contains_time
from undup.matching.guard.terms import (
    TermBuffers,
    is_respelling,
    mark_lost_terms,
    mark_replaced_terms,
)
from undup.schemas.reasons import (
    REASON_END,
    REASON_MINOR_ADDITION,
    REASON_MINOR_EDITS,
    REASON_NAVIGATION,
    REASON_NUMBERS,
    REASON_OMISSION,
    REASON_OWN_PASSAGE,
    REASON_REPLACEMENT,
    REASON_TERM,
    REASON_TIMESTAMP,
    Verdict,
)

_PHRASE_WORDS = 4
MIN_PHRASE_TOTAL = 12 * WORD
SUBSTITUTION_WEIGHT = 32 * WORD
_END_WEIGHT_PER_WORD = 8
_MIN_MEAN_SCORE = 6 * WORD
_MAX_SCORE = 18 * WORD
"""Among many edits, a few fall on the same position in both texts and look like slots."""
SITE_FRACTION_DIVISOR = 8


@compile_inline
def has_enough_weight(weight: int, change_count: int, token_count: int) -> bool:
    """Return whether the weight per token, times the weight per change, reaches 1.

    `change_count` excludes omissions.
    """
    return float(weight) * weight >= WORD * WORD * max(change_count, 1) * token_count


@compile_inline
def get_phrase_size(change: Change) -> int:
    return change.lost_size if change.lost_size >= _PHRASE_WORDS * WORD else 0


@compile_inline
def _make_verdict(reason: int, change: Change, keeper_length: int) -> Verdict:
    """The evidence of an omission includes the next token, so that both texts are quoted."""
    stop, keeper_stop = i64(change.stop), i64(change.keeper_stop)
    if change.start == stop:
        stop, keeper_stop = stop + 1, min(keeper_stop + 1, keeper_length)
    return Verdict(i64(reason), i64(change.start), stop, i64(change.keeper_start), keeper_stop)


@compile_inline
def _make_replacement_verdict(change: Change, keeper_length: int) -> Verdict:
    is_addition = change.lost_size > 0 and change.gained_size == 0
    reason = REASON_OWN_PASSAGE if is_addition else REASON_REPLACEMENT
    return _make_verdict(reason, change, keeper_length)


@compile_helper
def exclude_site_navigation(changes: Array, token_count: int) -> bool:
    """Return whether navigation differs at both ends. If so, clear the changes that it explains."""
    first = last = -1
    for index in range(len(changes)):
        if changes[index].has_navigation:
            first, last = index if first < 0 else first, index
    if first == last:
        return False
    header, footer = changes[first], changes[last]
    length = header.stop - header.start + footer.stop - footer.start
    if length < _PHRASE_WORDS or max(header.start, token_count - footer.stop) >= RUN_LENGTH:
        return False
    for change in changes:
        if change.has_navigation and change.own_size < _PHRASE_WORDS * WORD:
            change.lost_size, change.reason = 0, NO_REASON
    return True


@compile_helper
def classify_content(
    changes: Array, tokens: U32, keeper_tokens: U32, on_another_site: bool, terms: TermBuffers
) -> Verdict:
    """Apply the substitution and phrase tests. The reason is navigation if neither holds."""
    if not on_another_site:
        mark_replaced_terms(changes, tokens, keeper_tokens, terms)
        mark_lost_terms(changes, tokens, keeper_tokens, terms)
    substitution = largest = changes[0]
    weight = phrase_size = change_count = 0
    for change in changes:
        change_count += change.start < change.stop
        weight += SUBSTITUTION_WEIGHT * (change.reason != NO_REASON)
        phrase_size += get_phrase_size(change)
        substitution = change if change.reason < substitution.reason else substitution
        largest = change if change.lost_size > largest.lost_size else largest
    if has_enough_weight(weight, change_count, len(tokens)):
        reason = i64(substitution.reason)
        if reason == REASON_NUMBERS:
            position, keeper_position = i64(substitution.number), i64(substitution.keeper_number)
            return Verdict(reason, position, position + 1, keeper_position, keeper_position + 1)
        if reason == REASON_TERM:
            position, keeper_position = i64(substitution.first_lost), i64(substitution.first_gained)
            keeper_stop = keeper_position + (substitution.gained_size > 0)
            return Verdict(reason, position, position + 1, keeper_position, keeper_stop)
        return _make_verdict(reason, substitution, len(keeper_tokens))
    if phrase_size >= MIN_PHRASE_TOTAL:
        return _make_replacement_verdict(largest, len(keeper_tokens))
    return _make_verdict(REASON_NAVIGATION, changes[0], len(keeper_tokens))


@compile_inline
def _score_change(change: Change, tokens: U32, cluster_size: int) -> int:
    """Values from a small vocabulary can differ though no word is lost, so a slot has a minimum."""
    score: int = 2 * min(change.own_size, change.gained_size)
    if change.is_slot and cluster_size > 2:
        size = i64(change.lost_size)
        if change.start == change.stop:
            size = WORD // 2 if change.gained_size > 0 else 0
        elif size < WORD and not contains_time(tokens, change.start, change.stop):
            size = WORD
        score = max(score, size * cluster_size)
    return min(score, _MAX_SCORE)


@compile_inline
def _compute_end_weight(change: Change, tokens: U32, keeper_tokens: U32) -> int:
    """Return the weight of words replaced at the start or end, unless they are only respelled."""
    if change.has_numbers or min(change.start, len(tokens) - change.stop) >= _PHRASE_WORDS:
        return 0
    if change.lost_size <= _PHRASE_WORDS * WORD and is_respelling(change, tokens, keeper_tokens):
        return 0
    replaced_size: int = min(change.own_size, change.gained_size)
    return min(_END_WEIGHT_PER_WORD * replaced_size, SUBSTITUTION_WEIGHT)


@compile_helper
def classify_edits(
    changes: Array, tokens: U32, keeper_tokens: U32, cluster_size: int, is_strict: bool
) -> Verdict:
    """Apply the slot and end tests, after `classify_content`, and name the reason for a drop."""
    slot = end = largest = changes[0]
    total_score = max_score = weight = max_end_weight = change_count = 0
    violates_strict, keeper_length = False, len(keeper_tokens)
    for change in changes:
        score = _score_change(change, tokens, cluster_size)
        if score > max_score:
            slot, max_score = change, score
        total_score += score
        change_count += change.start < change.stop
        if change.reason != NO_REASON:
            weight += SUBSTITUTION_WEIGHT
        else:
            end_weight = _compute_end_weight(change, tokens, keeper_tokens)
            weight += end_weight
            if end_weight > max_end_weight:
                end, max_end_weight = change, end_weight
        largest = change if change.lost_size > largest.lost_size else largest
        is_replacement = min(change.lost_size, change.gained_size) > 0
        violates_strict |= change.lost_size > WORD or (is_replacement and change.is_slot)
    if total_score >= _MIN_MEAN_SCORE * len(changes):
        return _make_replacement_verdict(slot, keeper_length)
    if has_enough_weight(weight, change_count, len(tokens)):
        return _make_verdict(REASON_END, end, keeper_length)
    if is_strict and violates_strict:
        return _make_replacement_verdict(largest, keeper_length)
    if largest.lost_size > 0:
        reason = REASON_MINOR_EDITS if largest.gained_size > 0 else REASON_MINOR_ADDITION
        return _make_verdict(reason, largest, keeper_length)
    for change in changes:
        if contains_time(tokens, change.start, change.stop):
            return _make_verdict(REASON_TIMESTAMP, change, keeper_length)
    return Verdict(REASON_OMISSION, 0, 0, 0, 0)
