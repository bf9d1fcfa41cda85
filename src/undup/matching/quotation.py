"""Reasons that quote their evidence from the texts of a pair."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from undup.config.rule import TokenizerOptions
from undup.kernels.arrays import I64, U8, U64, compute_batch_boundaries, compute_offsets
from undup.schemas.reasons import MAX_EVIDENCE_LENGTH, REASON_NUMBERS, REASONS, unpack_evidence
from undup.schemas.texts import Text
from undup.text.markup import get_matched_text
from undup.text.spans import compute_token_spans

MAX_QUOTE_CHARACTERS = 120
_CHARACTERS_PER_BATCH = 1 << 18
_SEPARATOR = " ; "
"""Between segments, so that no token of one depends on the next. It is a token when splitting on
whitespace only."""


def quote_reasons(
    reasons: U8,
    evidence: U64,
    texts: Sequence[Text],
    text_indices: I64,
    options: TokenizerOptions,
) -> list[str]:
    """Return a description of each pair, such as `the numbers differ: 110, 100`.

    `text_indices` has a row for each pair: the indices of its document and keeper in `texts`.
    """
    starts, lengths = unpack_evidence(evidence)
    quotes = np.full(starts.shape, "", object)
    has_quote = lengths > 0
    quotes[has_quote] = _extract_quotes(
        texts, text_indices[has_quote], starts[has_quote], lengths[has_quote], options
    )
    return list(map(_format_reason, reasons.tolist(), quotes.tolist()))


def _format_reason(reason: int, quotes: list[str]) -> str:
    template = "{}" if reason == REASON_NUMBERS else '"{}"'
    quoted = ", ".join(template.format(quote) for quote in quotes if quote)
    return f"{REASONS[reason]}: {quoted}" if quoted else REASONS[reason]


def _extract_quotes(
    texts: Sequence[Text], text_indices: I64, starts: I64, lengths: I64, options: TokenizerOptions
) -> list[str]:
    """Tokenize the quoted texts in batches, and return the source text of each token range."""
    order = np.argsort(text_indices, kind="stable")
    quoted_indices, quote_counts = np.unique(text_indices, return_counts=True)
    quote_offsets = compute_offsets(quote_counts)
    documents = [_list_segments(texts[index], options) for index in quoted_indices.tolist()]
    sizes = np.array([sum(map(len, segments)) for segments in documents], np.int64)
    quotes = [""] * len(order)
    for low, high in pairwise(compute_batch_boundaries(sizes, _CHARACTERS_PER_BATCH).tolist()):
        joined, spans, token_offsets = _tokenize_joined(documents[low:high], options.name)
        selection = order[quote_offsets[low] : quote_offsets[high]]
        first_tokens = np.repeat(token_offsets, quote_counts[low:high]) + starts[selection]
        last_tokens = first_tokens + lengths[selection] - 1
        is_truncated = lengths[selection] == MAX_EVIDENCE_LENGTH
        bounds = spans[first_tokens, 0], spans[last_tokens - is_truncated, 1]
        rows = np.stack([selection, *bounds, is_truncated], axis=1).tolist()
        for index, start, stop, has_more in rows:
            quote = " ".join(joined[start:stop].split())
            has_more |= len(quote) > MAX_QUOTE_CHARACTERS
            quotes[index] = quote[:MAX_QUOTE_CHARACTERS] + "…" * has_more
    return quotes


def _list_segments(text: Text, options: TokenizerOptions) -> list[str]:
    matched = get_matched_text(text, options)
    return [matched] if isinstance(matched, str) else [segment for _, segment in matched]


def _tokenize_joined(documents: list[list[str]], tokenizer_name: str) -> tuple[str, I64, I64]:
    """Return the joined text, its token spans, and the index of each document's first token."""
    segments = [segment for document in documents for segment in document]
    joined = _SEPARATOR.join(segments)
    segment_starts = compute_offsets(np.array([len(s) + len(_SEPARATOR) for s in segments]))
    spans = compute_token_spans(joined, tokenizer_name)
    if tokenizer_name == "whitespace":
        spans = spans[~np.isin(spans[:, 0], segment_starts - len(_SEPARATOR) + 1)]
    first_segments = compute_offsets(np.array([len(document) for document in documents]))[:-1]
    return joined, spans, spans[:, 0].searchsorted(segment_starts[first_segments])
