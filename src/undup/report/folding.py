"""Division of a highlighted document into visible and folded regions, within a character limit."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from undup.kernels.arrays import I64, U8
from undup.report.highlighting import UNSHARED, HighlightedDocument

# All lengths are in characters.
CONTEXT_LENGTH = 110
"""Visible on each side of a focus range."""
EMPTY_CONTEXT_LENGTH = 260
"""Visible after an empty focus range, such as the start of the text."""
MAX_FOCUS_LENGTH = 420
MIN_FOLD_LENGTH = 160
MIN_FOLD_TOKENS = 12
MAX_SPARSE_GAP_LENGTH = 1000
"""A longer gap is folded even if it has fewer than `MIN_FOLD_TOKENS`: it is mostly whitespace."""
LINE_LENGTH = 70
MAX_SNAP_DISTANCE = 40

SEGMENT_NAME, OMISSION = -1, -2
TextSpan = tuple[int, str | int]
"""`(token flags, text)`, `(SEGMENT_NAME, name)` or `(OMISSION, omitted token count)`."""


@dataclass(frozen=True)
class TextRegion:
    is_folded: bool
    token_count: int
    unshared_count: int
    spans: list[TextSpan]


def fold_document(highlighted: HighlightedDocument, max_characters: int) -> list[TextRegion]:
    """Show a window around each focus range, and fold the text between the windows.

    The part of `max_characters` that the windows leave is divided among the folds. A longer fold
    keeps the text next to its windows, and omits the rest.
    """
    text = _HighlightedText(highlighted)
    windows = text.select_windows(max_characters)
    ranges = list(pairwise([0, *(offset for window in windows for offset in window), text.length]))
    remaining_characters = max(max_characters - sum(stop - start for start, stop in windows), 0)
    fold_lengths = [stop - start for start, stop in ranges[::2]]
    max_fold_length = compute_fair_limit(fold_lengths, remaining_characters)
    return [
        text.build_region(start, stop, None if index % 2 else max_fold_length)
        for index, (start, stop) in enumerate(ranges)
        if start < stop
    ]


def compute_fair_limit(demands: list[int], capacity: int) -> int:
    """Return the largest allocation in a max-min fair division of `capacity` among `demands`."""
    for index, demand in enumerate(sorted(demands)):
        if demand * (len(demands) - index) > capacity:
            return capacity // (len(demands) - index)
        capacity -= demand
    return max(demands, default=0)


def _compute_visible_length(text: str) -> int:
    """Return the length of the prefix that has as many lines as `text` would fill if wrapped."""
    match = _compile_lines_pattern(len(text) // LINE_LENGTH + 1).match(text)
    return match.end() if match else len(text)


@cache
def _compile_lines_pattern(line_break_count: int) -> re.Pattern[str]:
    return re.compile(rf"(?:[^\n]*+\n\s*+){{{line_break_count}}}[^\n]*+")


def _find_flag_runs(flags: U8, token_spans: I64) -> tuple[I64, U8]:
    """Return the character offset of each run of equal flags but the first, and each run's flags.

    The text between two tokens has the flags that both have.
    """
    if not flags.any():
        return np.empty(0, np.int64), np.zeros(1, np.uint8)
    starts, stops = token_spans
    padded_flags = np.zeros(len(flags) + 2, np.uint8)
    padded_flags[1:-1] = flags
    # One character can be several tokens, such as "½". Each gets the flags of all.
    if len(repeats := np.flatnonzero(starts[1:] == starts[:-1]) + 1):
        first_indices = starts.searchsorted(starts[repeats])
        np.bitwise_or.at(padded_flags, first_indices + 1, flags[repeats])
        padded_flags[repeats + 1] = padded_flags[first_indices + 1]
    indices = np.flatnonzero(padded_flags[1:] != padded_flags[:-1])
    previous_flags, next_flags = padded_flags[indices], padded_flags[indices + 1]
    next_starts = np.where(indices < len(flags), starts.take(indices, mode="clip"), stops[-1])
    # Each change can start two runs: the text between its tokens, then the next token.
    run_starts = np.array([np.minimum(stops[indices - 1], next_starts), next_starts]).T
    run_flags = np.array([previous_flags & next_flags, next_flags]).T
    is_run = np.array([previous_flags & ~next_flags, next_flags & ~previous_flags], np.bool_).T
    return run_starts[is_run], np.append(np.uint8(0), run_flags[is_run])


class _HighlightedText:
    """Offsets are in characters. Arrays are held as memoryviews, which `bisect` searches faster."""

    def __init__(self, highlighted: HighlightedDocument) -> None:
        document, flags = highlighted.document, highlighted.token_flags
        self._highlighted, self._text = highlighted, document.text
        self._token_starts, self.length = document.token_spans[0].data, len(document.text)
        run_starts, run_flags = _find_flag_runs(flags, document.token_spans)
        self._run_starts, self._run_flags = run_starts.data, run_flags.data

    def select_windows(self, max_characters: int) -> list[tuple[int, int]]:
        windows: list[tuple[int, int]] = []
        for start_token, stop_token in self._highlighted.focus_ranges:
            start = stop = self._get_token_offset(start_token)
            if stop_token > start_token:
                max_stop = self._extend_forward(start, MAX_FOCUS_LENGTH)
                stop = min(self._get_token_offset(stop_token), max_stop)
            context_length = CONTEXT_LENGTH if stop_token > start_token else EMPTY_CONTEXT_LENGTH
            stop = self._extend_forward(stop, context_length)
            start = self._extend_backward(start, CONTEXT_LENGTH)
            if stop - start > max_characters:
                stop = min(stop, self._snap_to_token(start + max_characters))
            overlaps = (min(stop, window[1]) - max(start, window[0]) for window in windows)
            overlap = max(overlaps, default=0)
            windows.append((start, stop))
            max_characters -= stop - start + (-overlap if overlap > 0 else MIN_FOLD_LENGTH)
            if max_characters < 2 * CONTEXT_LENGTH:
                break
        return self._merge_windows(windows)

    def build_region(self, start: int, stop: int, max_fold_length: int | None) -> TextRegion:
        """Build a folded region, or a visible one if `max_fold_length` is None."""
        if max_fold_length is None or stop - start <= max_fold_length:
            spans = self._build_spans(start, stop)
        else:
            spans = self._build_truncated_spans(start, stop, max_fold_length)
        flags = self._get_flags(start, stop)
        unshared_count = int(np.count_nonzero(flags & UNSHARED))
        return TextRegion(max_fold_length is not None, len(flags), unshared_count, spans)

    def _build_truncated_spans(self, start: int, stop: int, max_length: int) -> list[TextSpan]:
        """Keep `max_length` characters, at the ends of the range that touch a window."""
        head_length = 0 if start == 0 else max_length if stop == self.length else max_length // 2
        head_stop = max(self._snap_to_token(start + head_length), start)
        tail_start = max(self._snap_to_token(stop - max_length + head_length), head_stop)
        return [
            *self._build_spans(start, head_stop),
            (OMISSION, len(self._get_flags(head_stop, tail_start))),
            *self._build_spans(tail_start, stop),
        ]

    def _merge_windows(self, windows: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Absorb the gaps that are too short to fold into the adjacent windows."""
        merged: list[tuple[int, int]] = []
        for start, stop in sorted(windows):
            if self._is_short_gap(merged[-1][1] if merged else 0, start):
                start, previous_stop = merged.pop() if merged else (0, 0)
                stop = max(stop, previous_stop)
            merged.append((start, self.length if self._is_short_gap(stop, self.length) else stop))
        return merged

    def _is_short_gap(self, start: int, stop: int) -> bool:
        length = stop - start
        if length <= MAX_SPARSE_GAP_LENGTH and len(self._get_flags(start, stop)) < MIN_FOLD_TOKENS:
            return True
        return (
            length <= MIN_FOLD_LENGTH and _compute_visible_length(self._text[start:stop]) >= length
        )

    def _extend_forward(self, offset: int, max_length: int) -> int:
        text = self._text[offset : offset + max_length]
        stop = offset + _compute_visible_length(text)
        return stop if stop < offset + len(text) else max(self._snap_to_token(stop), offset)

    def _extend_backward(self, offset: int, max_length: int) -> int:
        text = self._text[max(offset - max_length, 0) : offset]
        return self._snap_to_token(offset - _compute_visible_length(text[::-1]))

    def _get_token_offset(self, index: int) -> int:
        return self._token_starts[index] if index < len(self._token_starts) else self.length

    def _snap_to_token(self, offset: int) -> int:
        """Move `offset` back to the start of a token, if one is within `MAX_SNAP_DISTANCE`."""
        if not 0 < offset < self.length:
            return min(max(offset, 0), self.length)
        index = bisect_right(self._token_starts, offset) - 1
        if index >= 0 and offset - self._token_starts[index] < MAX_SNAP_DISTANCE:
            return int(self._token_starts[index])
        return offset

    def _get_flags(self, start: int, stop: int) -> U8:
        start_token, stop_token = (bisect_left(self._token_starts, end) for end in (start, stop))
        return self._highlighted.token_flags[start_token:stop_token]

    def _build_spans(self, start: int, stop: int) -> list[TextSpan]:
        spans: list[TextSpan] = []
        for offset, name in self._highlighted.document.segment_starts:
            if start <= offset < stop:
                spans += [*self._split_by_flags(start, offset), (SEGMENT_NAME, name)]
                start = offset
        return spans + self._split_by_flags(start, stop)

    def _split_by_flags(self, start: int, stop: int) -> list[TextSpan]:
        if start >= stop:
            return []
        first_run = bisect_right(self._run_starts, start)
        last_run = bisect_left(self._run_starts, stop)
        boundaries = [start, *self._run_starts[first_run:last_run], stop]
        texts = [self._text[left:right] for left, right in pairwise(boundaries)]
        spans = zip(self._run_flags[first_run : last_run + 1], texts, strict=True)
        return [(flags, text) for flags, text in spans if text]
