"""The search of one batch of documents, which runs inside the read stage."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.config.rule import TokenizerOptions
from undup.corpus.formats.byte_ranges import expand_ranges
from undup.corpus.formats.tree import decode_utf8
from undup.decontamination.answers import MAX_SHORT_ANSWER_TOKENS
from undup.decontamination.index import ItemIndex
from undup.decontamination.ngram_keys import hash_ranges
from undup.decontamination.search import find_passages
from undup.decontamination.sequences import Sequences, mask_matched_tokens, tokenize_plain_texts
from undup.engine.executor import ColumnBatch, Dataset
from undup.kernels.arrays import F64, I64, U64, Bools, compute_offsets
from undup.kernels.runs import mask_run_starts
from undup.schemas.texts import Text, Texts
from undup.text.markup import get_matched_text
from undup.text.spans import compute_token_spans
from undup.text.tokenizer import TokenizedBatch

STANDALONE_FRACTION = 0.9
"""A passage with this fraction of its document's or turn's tokens is all of it."""
CHARACTER_COUNT_COLUMN = "character_count"

_CLOSING_PUNCTUATION = re.compile(r"[.?!。？！)\]]{0,8}")


class Matches(NamedTuple):
    """One row for each document and item in it, sorted by both."""

    document: I64
    item: I64
    score: F64
    start: I64
    stop: I64
    has_answer: Bools
    is_conclusive: Bools
    """Whether the passage stands alone or has a long answer, which a stock phrase would not."""
    content_hash: U64
    """Equal for copies of a document."""

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "Matches":
        matches = cls(*(dataset.read_column(f"match_{name}") for name in cls._fields))
        shard_offsets = compute_offsets(dataset.get_shard_lengths(CHARACTER_COUNT_COLUMN))
        bases = np.repeat(shard_offsets[:-1], dataset.get_shard_lengths("match_document"))
        return matches._replace(document=matches.document + bases)


class _TokenMatches(NamedTuple):
    """`start` and `stop` are positions in the batch's tokens."""

    document: I64
    item: I64
    score: F64
    start: I64
    stop: I64
    is_embeddable: Bools
    """False for a short item, which matched only as a whole document or turn."""


@dataclass(frozen=True)
class BatchScanner:
    """The `TextProcessor` that adds the columns of `Matches` to the read stage's dataset."""

    index: ItemIndex
    options: TokenizerOptions

    def __call__(self, texts: Texts) -> ColumnBatch:
        segment_texts = Texts.from_ranges(texts.data, texts.starts, texts.stops)
        batch, segments = tokenize_plain_texts(segment_texts, self.options)
        segment_offsets = texts.segment_offsets
        documents = Sequences(segments.tokens, segments.offsets[segment_offsets])
        matches = _select_best(
            self._find_passages(documents), self._find_forms(documents, segments, segment_offsets)
        )
        answer_lengths = self._measure_answers(documents, matches)
        part_starts = segments.offsets[segments.offsets.searchsorted(matches.start, "right") - 1]
        part_stops = segments.offsets[segments.offsets.searchsorted(matches.stop)]
        is_alone = matches.stop - matches.start >= STANDALONE_FRACTION * (part_stops - part_starts)
        columns = Matches(
            *matches[:3],
            *self._locate_characters(texts, batch, documents.offsets, matches),
            answer_lengths > 0,
            is_alone & matches.is_embeddable | (answer_lengths > MAX_SHORT_ANSWER_TOKENS),
            np.add.reduceat(batch.content_hashes[::2], segment_offsets[:-1])[matches.document],
        )
        character_counts = np.diff(compute_offsets(batch.character_counts)[segment_offsets])
        return {
            CHARACTER_COUNT_COLUMN: character_counts.astype(np.int32),
            **{f"match_{name}": column for name, column in columns._asdict().items()},
        }

    def _find_passages(self, documents: Sequences) -> _TokenMatches:
        passages = find_passages(documents, self.index.patterns, self.index.seeds)
        offsets = self.index.patterns.evidence.offsets
        evidence_counts = offsets[passages.patterns + 1] - offsets[passages.patterns]
        return _TokenMatches(
            passages.documents,
            self.index.pattern_items[passages.patterns],
            passages.shared_counts.clip(1) / evidence_counts.clip(1),  # 1 for a verbatim pattern.
            passages.starts,
            passages.stops,
            np.ones(len(evidence_counts), np.bool_),
        )

    def _find_forms(
        self, documents: Sequences, segments: Sequences, segment_offsets: I64
    ) -> _TokenMatches:
        """Find the segments, and the documents of several segments, that are just an item."""
        forms, has_parts = self.index.forms, np.diff(segment_offsets) > 1
        starts = np.concatenate([segments.offsets[:-1], documents.offsets[:-1][has_parts]])
        stops = np.concatenate([segments.offsets[1:], documents.offsets[1:][has_parts]])
        is_possible = (stops > starts) & (stops - starts <= forms.lengths.max(initial=0))
        starts, stops = starts[is_possible], stops[is_possible]
        hashes = hash_ranges(documents.tokens, starts, stops)
        first_slots = forms.hashes.searchsorted(hashes)
        counts = forms.hashes.searchsorted(hashes, "right") - first_slots
        starts, slots = np.repeat(starts, counts), expand_ranges(first_slots, counts)
        return _TokenMatches(
            documents.offsets.searchsorted(starts, "right") - 1,
            forms.items[slots],
            np.ones(len(starts)),
            starts,
            starts + forms.prompt_lengths[slots],
            np.zeros(len(starts), np.bool_),
        )

    def _measure_answers(self, documents: Sequences, matches: _TokenMatches) -> I64:
        bases = documents.offsets[matches.document]
        rows = np.stack([*matches[:2], matches.start - bases, matches.stop - bases], 1).tolist()
        lengths = [
            self.index.answer_key.measure_answer(item, documents.get_tokens(document), start, stop)
            for document, item, start, stop in rows
        ]
        return np.array(lengths, np.int64)

    def _locate_characters(
        self, texts: Texts, batch: TokenizedBatch, document_offsets: I64, matches: _TokenMatches
    ) -> tuple[I64, I64]:
        """Convert the token positions of `matches` to indices into `join_segments`."""
        starts, stops = np.empty_like(matches.start), np.empty_like(matches.stop)
        for row, document in enumerate(matches.document.tolist()):
            if not row or document != matches.document[row - 1]:
                indices = range(*texts.segment_offsets[document : document + 2])
                segments = [
                    ("", decode_utf8(texts.data[texts.starts[index] : texts.stops[index]]))
                    for index in indices
                ]
                matched_text = get_matched_text(segments, self.options)
                spans = compute_token_spans(matched_text, self.options.name)
                spans = spans[
                    mask_matched_tokens(np.concatenate([*map(batch.get_tokens, indices)]))
                ]
                text, base = join_segments(matched_text), document_offsets[document]
            starts[row] = spans[matches.start[row] - base, 0]
            stop = spans[matches.stop[row] - base - 1, 1]
            punctuation = _CLOSING_PUNCTUATION.match(text, stop)
            stops[row] = punctuation.end() if punctuation else stop
        return starts, stops


def join_segments(text: Text) -> str:
    """Return the string that a marker's `start` and `stop` index."""
    return text if isinstance(text, str) else "\n".join(segment for _, segment in text)


def _select_best(*parts: _TokenMatches) -> _TokenMatches:
    """Keep one match per document and item: the highest score, the earliest, the longest."""
    matches = _TokenMatches(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((-matches.stop, matches.start, -matches.score, *matches[1::-1]))
    order = order[mask_run_starts(matches.document[order], matches.item[order])]
    return _TokenMatches._make(column[order] for column in matches)
