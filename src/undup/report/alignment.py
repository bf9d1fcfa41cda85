"""Token alignment of a document with its keeper, by patience diff on n-grams.

The n-grams that occur once in each text are anchors. The longest chain of anchors in the same order
is matched, and the ranges between them are aligned again, with shorter n-grams if necessary.
"""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I32, I64, U32, Bools, get_scratch_buffer
from undup.kernels.hash_table import (
    FIBONACCI_MULTIPLIER,
    HashTableBuffers,
    allocate_table_buffers,
    create_table,
    find_key,
    intern_key,
)
from undup.kernels.jit import compile_helper, compile_inline, compile_kernel, i64, u64

MIN_MOVED_LENGTH = 6
"""In tokens. A shorter unaligned phrase can occur elsewhere in the other text by chance."""
_ANCHOR_LENGTHS = (8, 3, 1)
_MAX_DEPTH = 24
"""Bounds the time on repetitive text to a multiple of the texts' lengths."""
_MAX_END_DISTANCE = 32
"""Outside the matched part, one token anchors only within about this distance of it."""
_MAX_CHANCE_LENGTH = 4
_CHANCE_RATIO = 4
"""A short match between two changes that are each over this many times longer is discarded."""


class Alignment(NamedTuple):
    changes: I64
    """A row `(start, stop, keeper_start, keeper_stop)` for each pair of unaligned token ranges."""
    is_moved: Bools
    """For each token: it is unaligned, but the other text has its passage at another position."""
    is_keeper_moved: Bools
    """For each of the keeper's tokens: it is in such a passage. It may also be aligned."""


class _Range(NamedTuple):
    start: int
    stop: int
    keeper_start: int
    keeper_stop: int


class _Workspace(NamedTuple):
    table: HashTableBuffers
    positions: I32
    """By n-gram id: its first position. The next two are likewise."""
    keeper_positions: I32
    is_repeated: I32
    predecessors: I32
    """By n-gram id: the previous anchor of the longest chain that ends with it."""
    chain_ends: I32
    """By chain length: the anchor with the lowest keeper position that ends such a chain."""
    stack: I32
    """Rows of a `_Range` and its depth."""


def align_pair(tokens: U32, keeper_tokens: U32) -> Alignment:
    size = len(tokens) + 2
    positions, keeper_positions, is_repeated, predecessors, chain_ends = get_scratch_buffer(
        "alignment columns", 5 * size, np.int32
    ).reshape(5, size)
    workspace = _Workspace(
        allocate_table_buffers("alignment", size),
        positions,
        keeper_positions,
        is_repeated,
        predecessors,
        chain_ends,
        get_scratch_buffer("alignment stack", 5 * size, np.int32).reshape(size, 5),
    )
    matches = np.full(len(tokens), -1, np.int32)
    is_moved, is_keeper_moved = (
        np.zeros(len(tokens), np.bool_),
        np.zeros(len(keeper_tokens), np.bool_),
    )
    change_count = _align_tokens(
        tokens, keeper_tokens, workspace, matches, is_moved, is_keeper_moved
    )
    return Alignment(workspace.stack[:change_count, :4].astype(np.int64), is_moved, is_keeper_moved)


@compile_kernel
def _align_tokens(
    tokens: U32,
    keeper_tokens: U32,
    workspace: _Workspace,
    matches: I32,
    is_moved: Bools,
    is_keeper_moved: Bools,
) -> int:
    """Set each token's keeper position in `matches`. Returns the changes in `workspace.stack`."""
    stack = workspace.stack
    whole = _Range(i64(0), len(tokens), i64(0), len(keeper_tokens))
    stack_size = _push_range(stack, i64(0), whole, i64(0))
    while stack_size:
        stack_size -= 1
        depth = i64(stack[stack_size, 4])
        gap = _get_range(stack, stack_size)
        if depth:  # An excerpt can start or end with the keeper's first or last token by chance.
            gap = _match_ends(tokens, keeper_tokens, gap, matches)
        if gap.start == gap.stop or gap.keeper_start == gap.keeper_stop or depth == _MAX_DEPTH:
            continue
        anchor = i64(-1)
        for length in _ANCHOR_LENGTHS:
            if anchor < 0:
                window = _limit_outer_range(gap, len(tokens)) if length == 1 else gap
                anchor = _chain_anchors(tokens, keeper_tokens, window, length, workspace)
        if anchor < 0:
            continue
        stop, keeper_stop = gap.stop, gap.keeper_stop
        while anchor >= 0:
            position = i64(workspace.positions[anchor])
            keeper_position = i64(workspace.keeper_positions[anchor])
            matches[position] = keeper_position
            following = _Range(position + 1, stop, keeper_position + 1, keeper_stop)
            stack_size = _push_range(stack, stack_size, following, depth + 1)
            stop, keeper_stop = position, keeper_position
            anchor = i64(workspace.predecessors[anchor])
        preceding = _Range(gap.start, stop, gap.keeper_start, keeper_stop)
        stack_size = _push_range(stack, stack_size, preceding, depth + 1)
    change_count = _list_changes(matches, len(keeper_tokens), stack)
    _mark_moved(tokens, keeper_tokens, stack[:change_count], workspace, is_moved, is_keeper_moved)
    return change_count


@compile_inline
def _get_range(rows: I32, index: int) -> _Range:
    return _Range(
        i64(rows[index, 0]), i64(rows[index, 1]), i64(rows[index, 2]), i64(rows[index, 3])
    )


@compile_inline
def _set_range(rows: I32, index: int, gap: _Range) -> None:
    rows[index, 0], rows[index, 1], rows[index, 2], rows[index, 3] = gap


@compile_helper
def _push_range(stack: I32, stack_size: int, gap: _Range, depth: int) -> int:
    """Return the new size of `stack`. A range that is empty on either side is not pushed."""
    if gap.start == gap.stop or gap.keeper_start == gap.keeper_stop:
        return stack_size
    _set_range(stack, stack_size, gap)
    stack[stack_size, 4] = depth
    return stack_size + 1


@compile_helper
def _match_prefix(tokens: U32, keeper_tokens: U32, gap: _Range, matches: I32) -> _Range:
    start, stop, keeper_start, keeper_stop = gap
    while (
        start < stop and keeper_start < keeper_stop and tokens[start] == keeper_tokens[keeper_start]
    ):
        matches[start] = keeper_start
        start, keeper_start = start + 1, keeper_start + 1
    return _Range(start, stop, keeper_start, keeper_stop)


@compile_helper
def _match_ends(tokens: U32, keeper_tokens: U32, gap: _Range, matches: I32) -> _Range:
    """Match the common prefix and suffix of `gap`, and return the rest of it.

    The end that adjoins a match has precedence over the start or the end of the texts.
    """
    if gap.start > 0:
        gap = _match_prefix(tokens, keeper_tokens, gap, matches)
    start, stop, keeper_start, keeper_stop = gap
    while (
        start < stop
        and keeper_start < keeper_stop
        and tokens[stop - 1] == keeper_tokens[keeper_stop - 1]
    ):
        stop, keeper_stop = stop - 1, keeper_stop - 1
        matches[stop] = keeper_stop
    return _match_prefix(
        tokens, keeper_tokens, _Range(start, stop, keeper_start, keeper_stop), matches
    )


@compile_inline
def _limit_outer_range(gap: _Range, token_count: int) -> _Range:
    """If `gap` precedes or follows every match, limit it to the keeper's tokens near the match."""
    start, stop, keeper_start, keeper_stop = gap
    max_length = 2 * (stop - start) + _MAX_END_DISTANCE
    if start == 0 and stop < token_count:
        keeper_start = max(keeper_start, keeper_stop - max_length)
    elif start > 0 and stop == token_count:
        keeper_stop = min(keeper_stop, keeper_start + max_length)
    return _Range(start, stop, keeper_start, keeper_stop)


@compile_inline
def _hash_ngram(tokens: U32, start: int, length: int) -> int:
    ngram_hash: int = u64(0)
    for index in range(start, start + length):
        ngram_hash = (ngram_hash + u64(tokens[u64(index)])) * FIBONACCI_MULTIPLIER
    return ngram_hash


@compile_helper
def _chain_anchors(
    tokens: U32, keeper_tokens: U32, gap: _Range, length: int, workspace: _Workspace
) -> int:
    """Find the longest increasing chain of anchors in `gap`, and return its last one or -1.

    If no shared n-gram of `length` tokens is unique, the first occurrences are the anchors.
    """
    keeper_positions, is_repeated = workspace.keeper_positions, workspace.is_repeated
    if gap.stop - gap.start < length:
        return -1
    table, ngram_count = create_table(workspace.table, gap.stop - gap.start), i64(0)
    for position in range(gap.start, gap.stop - length + 1):
        ngram_id = i64(intern_key(table, _hash_ngram(tokens, position, length), ngram_count))
        is_repeated[ngram_id] = ngram_id < ngram_count
        if ngram_id == ngram_count:
            workspace.positions[ngram_id], keeper_positions[ngram_id] = position, -1
            ngram_count += 1
    for position in range(gap.keeper_start, gap.keeper_stop - length + 1):
        ngram_id = i64(find_key(table, _hash_ngram(keeper_tokens, position, length), ngram_count))
        if ngram_id < ngram_count:
            if keeper_positions[ngram_id] < 0:
                keeper_positions[ngram_id] = position
            else:
                is_repeated[ngram_id] = 1
    has_unique = False
    for ngram_id in range(ngram_count):
        has_unique |= keeper_positions[ngram_id] >= 0 and not is_repeated[ngram_id]
    chain_ends, chain_length = workspace.chain_ends, i64(0)
    for ngram_id in range(ngram_count):
        if keeper_positions[ngram_id] < 0 or (has_unique and is_repeated[ngram_id]):
            continue
        low, high = i64(0), chain_length
        while low < high:
            middle = (low + high) // 2
            if keeper_positions[chain_ends[middle]] < keeper_positions[ngram_id]:
                low = middle + 1
            else:
                high = middle
        workspace.predecessors[ngram_id] = chain_ends[low - 1] if low else -1
        chain_ends[low], chain_length = ngram_id, max(chain_length, low + 1)
    return i64(chain_ends[chain_length - 1]) if chain_length else -1


@compile_inline
def _get_length(change: _Range) -> int:
    return max(change.stop - change.start, change.keeper_stop - change.keeper_start)


@compile_helper
def _list_changes(matches: I32, keeper_token_count: int, changes: I32) -> int:
    """Write the ranges between `matches`, merged across chance matches. Returns their count."""
    change_count: int = i64(0)
    start = keeper_start = i64(0)
    for position in range(len(matches) + 1):
        keeper_position = i64(matches[position]) if position < len(matches) else keeper_token_count
        if keeper_position < 0:
            continue
        change = _Range(start, position, keeper_start, keeper_position)
        start, keeper_start = position + 1, keeper_position + 1
        if _get_length(change) == 0:
            continue
        while change_count:
            previous = _get_range(changes, change_count - 1)
            match_length = change.start - previous.stop
            min_length = min(_get_length(previous), _get_length(change))
            # An excerpt is short beside the keeper's text around it, but replaces none of it.
            has_own_text = previous.start < previous.stop or change.start < change.stop
            is_chance = (
                match_length <= _MAX_CHANCE_LENGTH and min_length > _CHANCE_RATIO * match_length
            )
            if not (is_chance and has_own_text):
                break
            change = _Range(previous.start, change.stop, previous.keeper_start, change.keeper_stop)
            change_count -= 1
        _set_range(changes, change_count, change)
        change_count += 1
    return change_count


@compile_helper
def _mark_moved(
    tokens: U32,
    keeper_tokens: U32,
    changes: I32,
    workspace: _Workspace,
    is_moved: Bools,
    is_keeper_moved: Bools,
) -> None:
    """Mark, in both texts, the n-grams of the document's changes that the keeper has."""
    table, ngram_count = create_table(workspace.table, len(tokens)), i64(0)
    is_in_keeper, length = workspace.is_repeated, MIN_MOVED_LENGTH
    for index in range(len(changes)):
        for position in range(changes[index, 0], changes[index, 1] - length + 1):
            ngram_id = i64(intern_key(table, _hash_ngram(tokens, position, length), ngram_count))
            is_in_keeper[ngram_id] = 0
            ngram_count += ngram_id == ngram_count
    if ngram_count == 0:
        return
    for position in range(len(keeper_tokens) - length + 1):
        ngram_id = i64(find_key(table, _hash_ngram(keeper_tokens, position, length), ngram_count))
        if ngram_id < ngram_count:
            is_in_keeper[ngram_id] = 1
            for offset in range(length):
                is_keeper_moved[position + offset] = True
    for index in range(len(changes)):
        for position in range(changes[index, 0], changes[index, 1] - length + 1):
            if is_in_keeper[find_key(table, _hash_ngram(tokens, position, length), ngram_count)]:
                for offset in range(length):
                    is_moved[position + offset] = True
