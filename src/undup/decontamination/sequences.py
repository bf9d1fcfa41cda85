"""Texts as sequences of the tokens that decontamination matches: words, numbers and operators."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from undup.config.rule import TokenizerOptions
from undup.kernels.arrays import (
    I64,
    U32,
    Array,
    Bools,
    compute_batch_boundaries,
    compute_offsets,
    get_scratch_buffer,
)
from undup.kernels.copying import gather_ranges
from undup.kernels.jit import compile_kernel, u64
from undup.schemas.texts import Texts
from undup.text.spans import compute_token_spans
from undup.text.token_classes import SYMBOL
from undup.text.tokenizer import TokenizedBatch, tokenize_texts

OPERATORS = "+ = ^ < × ÷ 0-0 0*0 0/0"
"""The only symbols that are matched. Others, such as `>` and `$`, come and go with formatting."""

_OPERATOR_SHIFT = 20
"""The hashes of `OPERATORS` all differ in the bits from this one up: a perfect hash."""
_CHARACTERS_PER_BATCH = 1 << 22


class Sequences(NamedTuple):
    """Sequence `i` is `tokens[offsets[i]:offsets[i + 1]]`."""

    tokens: U32
    offsets: I64

    def get_lengths(self) -> I64:
        return np.diff(self.offsets)

    def get_tokens(self, index: int) -> U32:
        return self.tokens[self.offsets[index] : self.offsets[index + 1]]

    def select_ranges(self, starts: I64, stops: I64) -> "Sequences":
        return Sequences(gather_ranges(self.tokens, starts, stops), compute_offsets(stops - starts))

    def select_sequences(self, indices: Array) -> "Sequences":
        return self.select_ranges(self.offsets[:-1][indices], self.offsets[1:][indices])


def concatenate_sequences(parts: Sequence[Sequences]) -> Sequences:
    if len(parts) == 1:
        return parts[0]
    return Sequences(
        np.concatenate([np.empty(0, np.uint32), *(part.tokens for part in parts)]),
        compute_offsets(np.concatenate([[0], *(part.get_lengths() for part in parts)])[1:]),
    )


def tokenize_strings(strings: Sequence[str], options: TokenizerOptions) -> Sequences:
    sizes = np.fromiter(map(len, strings), np.int64, len(strings))
    parts = []
    for start, stop in pairwise(compute_batch_boundaries(sizes, _CHARACTERS_PER_BATCH).tolist()):
        texts = Texts.from_strings(strings[start:stop])
        _, sequences = tokenize_plain_texts(texts, options)
        parts.append(sequences._replace(tokens=sequences.tokens.copy()))
    return concatenate_sequences(parts)


def tokenize_plain_texts(
    texts: Texts, options: TokenizerOptions
) -> tuple[TokenizedBatch, Sequences]:
    """Return all tokens and the matched ones, which are valid until this thread next tokenizes."""
    operator_table = _build_operator_table()  # First, because it uses the same scratch buffer.
    batch = tokenize_texts(texts, options, use_scratch=True)
    tokens = get_scratch_buffer("matched tokens", len(batch.hashes), np.uint32)
    offsets = np.zeros_like(batch.offsets)
    _copy_matched_tokens(batch, operator_table, Sequences(tokens, offsets))
    return batch, Sequences(tokens[: offsets[-1]], offsets)


def mask_matched_tokens(tokens: U32) -> Bools:
    is_operator = _build_operator_table()[tokens >> _OPERATOR_SHIFT] == tokens
    is_matched: Bools = (tokens & SYMBOL == 0) | is_operator
    return is_matched


def locate_tokens(text: str) -> tuple[U32, I64]:
    """Return the matched tokens of `text`, and a (start, stop) row of string indices for each."""
    options = TokenizerOptions()
    tokens = tokenize_texts(Texts.from_strings([text]), options).get_tokens(0)
    is_matched = mask_matched_tokens(tokens)
    return tokens[is_matched], compute_token_spans(text, options.name)[is_matched]


def iterate_ngrams(tokens: U32, length: int) -> Iterator[tuple[int, ...]]:
    values = tokens.tolist()
    return zip(*(values[shift:] for shift in range(length)), strict=False)


@cache
def _build_operator_table() -> U32:
    tokens = tokenize_texts(Texts.from_strings([OPERATORS]), TokenizerOptions()).get_tokens(0)
    operators = tokens[tokens & SYMBOL != 0]
    table = np.zeros(1 << 32 - _OPERATOR_SHIFT, np.uint32)
    table[operators >> _OPERATOR_SHIFT] = operators
    return table


@compile_kernel
def _copy_matched_tokens(source: TokenizedBatch, operator_table: U32, target: Sequences) -> None:
    count = u64(0)
    for index in range(1, len(source.offsets)):
        stop = source.offsets[index]
        for token in source.hashes[stop - source.token_counts[index - 1] : stop]:
            target.tokens[count] = token
            is_operator = operator_table[u64(token) >> u64(_OPERATOR_SHIFT)] == token
            count += u64((token & SYMBOL == 0) | is_operator)
        target.offsets[index] = count
