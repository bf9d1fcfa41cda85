"""Flags for the tokens of two aligned documents, and the ranges to display first."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undup.config.rule import Rule
from undup.kernels.arrays import I32, I64, U8, U32, Bools
from undup.report.alignment import align_pair
from undup.schemas.texts import Text
from undup.text.markup import get_matched_text
from undup.text.ngrams import assign_ngram_ids
from undup.text.spans import compute_token_spans

UNSHARED, BOILERPLATE, MOVED, EVIDENCE = 1, 2, 4, 8
"""The bits of `HighlightedDocument.token_flags`. An unaligned token is `UNSHARED` or `MOVED`."""
RangePair = tuple[int, int, int, int]
"""The start and stop of a token range in the document, and of one in the keeper."""

MAX_FOCUSED_CHANGES = 5
MAX_OUTER_FOCUS_TOKENS = 20
MIN_BOILERPLATE_RUN = 4
"""In n-grams. Shorter runs are common phrases, such as "one of the"."""


@dataclass(frozen=True)
class DisplayDocument:
    """A document's segments joined by newlines, with its n-grams."""

    text: str
    segment_starts: list[tuple[int, str]]
    """The character offset and the name of each named segment."""
    tokens: U32
    ngram_size: int
    matched_text: Text
    tokenizer_name: str

    @classmethod
    def from_text(cls, text: Text, tokens: U32, rule: Rule) -> "DisplayDocument":
        """With `rule.strip_markup`, the document is displayed without its markup."""
        text = get_matched_text(text, rule.get_tokenizer_options())
        segment_starts, offset = [], 0
        for name, segment in () if isinstance(text, str) else text:
            segment_starts.append((offset, name))
            offset += len(segment) + 1
        return cls(join_segments(text), segment_starts, tokens, rule.ngram, text, rule.tokenizer)

    @property
    def token_count(self) -> int:
        return len(self.tokens)

    @cached_property
    def ngram_ids(self) -> I32:
        """For each n-gram position, the index of its n-gram among the distinct ones."""
        return assign_ngram_ids(self.tokens, self.ngram_size)[0]

    @cached_property
    def token_spans(self) -> I64:
        """Two rows: the character offset of each token's start, and that of its end."""
        return compute_token_spans(self.matched_text, self.tokenizer_name).T.copy()


@dataclass(frozen=True)
class HighlightedDocument:
    document: DisplayDocument
    token_flags: U8
    focus_ranges: list[tuple[int, int]]
    """Token ranges to display, by priority. The lists of a pair correspond by index."""


def join_segments(text: Text) -> str:
    return text if isinstance(text, str) else "\n".join(segment for _, segment in text)


def build_unhighlighted(document: DisplayDocument) -> HighlightedDocument:
    return HighlightedDocument(document, np.zeros(document.token_count, np.uint8), [(0, 0)])


def highlight_pair(
    document: DisplayDocument, keeper: DisplayDocument, evidence: RangePair | None = None
) -> tuple[HighlightedDocument, HighlightedDocument]:
    """Flag the tokens that an alignment leaves unmatched, and the guard's `evidence`.

    The focus ranges are the evidence, the largest changes, and the start of the aligned text.
    """
    if np.array_equal(document.tokens, keeper.tokens):
        return build_unhighlighted(document), build_unhighlighted(keeper)
    alignment = align_pair(document.tokens, keeper.tokens)
    changes: list[RangePair] = [*map(tuple, alignment.changes.tolist())]
    flags = _compute_flags([change[:2] for change in changes], alignment.is_moved)
    keeper_flags = _compute_flags([change[2:] for change in changes], alignment.is_keeper_moved)
    focused = _select_focus_ranges(changes, flags, keeper_flags)
    if evidence and any(evidence):
        start, stop, keeper_start, keeper_stop = evidence
        flags[start:stop] |= EVIDENCE
        keeper_flags[keeper_start:keeper_stop] |= EVIDENCE
        if keeper_start == keeper_stop:
            # The keeper is displayed at its side of the first change that ends after `start`.
            change = next((change for change in changes if change[1] > start), changes[-1])
            keeper_start = keeper_stop = _clip_outer_change(change, len(flags))[2]
        focused.insert(0, (start, stop, keeper_start, keeper_stop))
    return (
        HighlightedDocument(document, flags, [ranges[:2] for ranges in focused]),
        HighlightedDocument(keeper, keeper_flags, [ranges[2:] for ranges in focused]),
    )


def highlight_boilerplate(
    highlighted: HighlightedDocument, is_boilerplate: Bools
) -> HighlightedDocument:
    """`is_boilerplate` has one element for each distinct n-gram."""
    document = highlighted.document
    ngram_mask = _mask_long_runs(is_boilerplate.take(document.ngram_ids), MIN_BOILERPLATE_RUN)
    flags = _expand_to_tokens(ngram_mask, document.token_count) * np.uint8(BOILERPLATE)
    return HighlightedDocument(document, highlighted.token_flags | flags, highlighted.focus_ranges)


def _compute_flags(ranges: list[tuple[int, int]], is_moved: Bools) -> U8:
    flags = np.zeros(len(is_moved), np.uint8)
    for start, stop in ranges:
        flags[start:stop] = UNSHARED
    flags[is_moved & flags.view(np.bool_)] = MOVED
    return flags


def _select_focus_ranges(changes: list[RangePair], flags: U8, keeper_flags: U8) -> list[RangePair]:
    def count_unshared(change: RangePair) -> tuple[int, int]:
        start, stop, keeper_start, keeper_stop = change
        return (
            flags[start:stop].tobytes().count(UNSHARED),
            keeper_flags[keeper_start:keeper_stop].tobytes().count(UNSHARED),
        )

    largest = heapq.nlargest(MAX_FOCUSED_CHANGES, changes, key=count_unshared)
    _, start, _, keeper_start = changes[0] if changes[0][0] == 0 else (0, 0, 0, 0)
    clipped = [_clip_outer_change(change, len(flags)) for change in largest]
    return [*clipped, (start, start, keeper_start, keeper_start)]


def _clip_outer_change(change: RangePair, token_count: int) -> RangePair:
    """Limit the keeper's text before or after the aligned part to the tokens next to that part."""
    start, stop, keeper_start, keeper_stop = change
    if start == 0 and stop < token_count:
        keeper_start = max(keeper_start, keeper_stop - MAX_OUTER_FOCUS_TOKENS)
    elif stop == token_count:
        keeper_stop = min(keeper_stop, keeper_start + MAX_OUTER_FOCUS_TOKENS)
    return start, stop, keeper_start, keeper_stop


def _expand_to_tokens(ngram_mask: Bools, token_count: int) -> Bools:
    """Return a mask of the tokens of the n-grams that `ngram_mask` selects by start position."""
    token_mask = np.zeros(token_count, np.bool_)
    for offset in range(token_count - len(ngram_mask) + 1 if len(ngram_mask) else 0):
        token_mask[offset : offset + len(ngram_mask)] |= ngram_mask
    return token_mask


def _mask_long_runs(mask: Bools, min_length: int) -> Bools:
    starts = mask[: max(len(mask) - min_length + 1, 0)].copy()
    for offset in range(1, min_length):
        starts &= mask[offset : offset + len(starts)]
    return _expand_to_tokens(starts, len(mask))
