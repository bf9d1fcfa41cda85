"""An item and its passage for display, split into the text that they share and the rest."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from undup.config.rule import TokenizerOptions
from undup.decontamination.ngram_keys import NGRAM_LENGTH, mask_covered_tokens
from undup.decontamination.scanner import join_segments
from undup.decontamination.sequences import iterate_ngrams, locate_tokens
from undup.kernels.arrays import I64, U32
from undup.kernels.runs import find_true_runs
from undup.schemas.texts import Text
from undup.text.markup import get_matched_text

CONTEXT_CHARACTERS = 160
_WHITESPACE = re.compile(r"\s+")

Pieces = list[tuple[str, bool]]
"""Consecutive (text, whether the other side has it too) pairs."""


class Excerpt(NamedTuple):
    item: Pieces
    before: str
    passage: Pieces
    after: str


def build_excerpt(
    marker: dict[str, Any],
    item: dict[str, Any],
    document: Text,
    options: TokenizerOptions,
    context_characters: int = CONTEXT_CHARACTERS,
) -> Excerpt:
    """`marker` and `item` are rows of their tables."""
    text, start, stop = (
        join_segments(get_matched_text(document, options)),
        marker["start"],
        marker["stop"],
    )
    prompt = f"{item['question']}\n{item['choices']}".strip("\n")
    prompt, passage = join_segments(get_matched_text(prompt, options)), text[start:stop]
    context_start, context_stop = max(start - context_characters, 0), stop + context_characters
    located_prompt, located_passage = locate_tokens(prompt), locate_tokens(passage)
    return Excerpt(
        _split_by_overlap(prompt, *located_prompt, located_passage[0]),
        "…" * (context_start > 0) + _WHITESPACE.sub(" ", text[context_start:start]),
        _split_by_overlap(passage, *located_passage, located_prompt[0]),
        _WHITESPACE.sub(" ", text[stop:context_stop]) + "…" * (context_stop < len(text)),
    )


def _split_by_overlap(text: str, tokens: U32, spans: I64, other_tokens: U32) -> Pieces:
    length = max(min(NGRAM_LENGTH, len(tokens), len(other_tokens)), 1)
    other_ngrams = set(iterate_ngrams(other_tokens, length))
    is_shared = np.zeros(len(tokens), np.bool_)
    is_shared[: len(tokens) - length + 1] = [
        n in other_ngrams for n in iterate_ngrams(tokens, length)
    ]
    boundaries = [0]
    for start, stop in find_true_runs(mask_covered_tokens(is_shared, length)).tolist():
        boundaries += (max(int(spans[start, 0]), boundaries[-1]), int(spans[stop - 1, 1]))
    return [
        (text[start:stop], index % 2 == 1)
        for index, (start, stop) in enumerate(pairwise([*boundaries, len(text)]))
        if start < stop
    ]
