"""Candidates for templates: runs of consecutive frame units in a source's example documents.

Every unit of a run is frequent, but the run as a whole may be in one document only.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undup.audit.document_fetcher import DocumentFetcher
from undup.audit.document_frequency import FrequencyIndex
from undup.audit.frequency_table import FrequencyTable
from undup.config.audit_settings import AuditSettings, Framing
from undup.config.rule import TokenizerOptions
from undup.index.inverted_index import InvertedIndex
from undup.kernels.arrays import I64, U32, U64, Bools
from undup.kernels.runs import find_true_runs
from undup.schemas.texts import Texts
from undup.text.ngrams import assign_ngram_ids
from undup.text.tokenizer import tokenize_texts

MIN_TEMPLATE_UNITS = 3
_EXAMPLES_PER_SOURCE = {"hidden": 10, "visible": 3}
"""How many documents of a source are searched for each kind of template."""
_MAX_EXAMPLE_TOKENS = 50_000
_MAX_HIDDEN_RUNS, _MAX_VISIBLE_RUNS = 60, 12
"""How many runs of a source are candidates, with and without hidden units."""
_MAX_RUN_TOKENS = 1 << 16
"""The limit on the total length of a source's runs of each kind."""
_MAX_VISIBLE_GAP = 10
"""A longer run of units that are also in the corpus frame is a separate candidate."""
_MAX_UNIT_REPEATS = 32
"""A run is split before a unit occurs more often, which bounds the time of `match_passages`."""


@dataclass(frozen=True)
class ExampleDocument:
    """A document that has units of its source's frame."""

    text: str
    file: str
    row: int
    tokens: U32
    units: U64
    """The unit that starts at each token."""

    @classmethod
    def from_text(
        cls, text: str, file: str, row: int, settings: AuditSettings
    ) -> "ExampleDocument":
        options = TokenizerOptions(settings.tokenizer)  # `text` is already stripped of markup.
        tokens = tokenize_texts(Texts.from_strings([text]), options).get_tokens(0)
        unit_ids, hashes = assign_ngram_ids(tokens, settings.ngram)
        return cls(text, file, row, tokens, hashes[unit_ids])


@dataclass(frozen=True)
class FrameRun:
    example: ExampleDocument
    start: int
    """The position of its first token in `example`."""
    tokens: U32
    units: U64
    is_hidden: Bools

    @cached_property
    def is_key(self) -> Bools:
        """Masks the units by which it is ranked: the hidden ones or, if there are none, all."""
        return self.is_hidden if self.is_hidden.any() else ~self.is_hidden

    def select_units(self, start: int, stop: int) -> "FrameRun":
        tokens = self.tokens[start : stop + len(self.tokens) - len(self.units)]
        return FrameRun(
            self.example,
            self.start + start,
            tokens,
            self.units[start:stop],
            self.is_hidden[start:stop],
        )


def find_frame_runs(
    table: FrequencyTable,
    index: InvertedIndex,
    fetcher: DocumentFetcher,
    sources: list[int],
    settings: AuditSettings,
) -> dict[int, list[FrameRun]]:
    documents = _select_examples(table, index, sources)
    texts, locations = fetcher.fetch_texts(documents), fetcher.get_locations(documents)
    examples = [
        ExampleDocument.from_text(text, file, row, settings)
        for text, (file, row) in zip(texts, locations, strict=True)
    ]
    units = np.concatenate([np.empty(0, np.uint64), *(example.units for example in examples)])
    frequency_index = table.load_frequencies("look_up_templates", units)
    example_sources = index.metadata.source_indices[documents]
    return {
        source: _select_runs(
            [examples[example] for example in np.flatnonzero(example_sources == source)],
            source,
            frequency_index,
            settings.framing,
        )
        for source in sources
    }


def _select_examples(table: FrequencyTable, index: InvertedIndex, sources: list[int]) -> I64:
    """Return the documents that cover the most postings of each source's frame."""
    selected, token_counts, source_indices = [], index.token_counts, index.metadata.source_indices
    for kind, example_count in _EXAMPLES_PER_SOURCE.items():
        weights = table.read_example_weights(kind, len(token_counts))
        documents = np.flatnonzero((weights > 0) & (token_counts <= _MAX_EXAMPLE_TOKENS))
        documents = documents[np.lexsort((-token_counts[documents], -weights[documents]))]
        selected += [
            documents[source_indices[documents] == source][:example_count] for source in sources
        ]
    return np.unique(np.concatenate(selected))


def _select_runs(
    examples: list[ExampleDocument], source: int, index: FrequencyIndex, framing: Framing
) -> list[FrameRun]:
    """Return the distinct runs whose key units have the most postings."""
    runs_by_content: dict[bytes, tuple[int, FrameRun]] = {}
    for example in examples:
        sources = np.full(len(example.units), source, np.int32)
        frequencies = index.look_up_units(example.units, sources)
        is_hidden = frequencies.is_hidden(framing)
        document = FrameRun(example, 0, example.tokens, example.units, is_hidden)
        for run_range in _find_run_ranges(frequencies.is_in_source_frame(framing), is_hidden):
            for start, stop in _split_repetitive_range(example.units, *run_range):
                run = document.select_units(start, stop)
                posting_count = int(frequencies.in_source[start:stop][run.is_key].sum())
                runs_by_content.setdefault(run.tokens.tobytes(), (posting_count, run))
    runs = [run for _, run in sorted(runs_by_content.values(), key=lambda item: -item[0])]
    hidden = [run for run in runs if run.is_hidden.any()]
    visible = [run for run in runs if not run.is_hidden.any()]
    return _limit_runs(hidden, _MAX_HIDDEN_RUNS) + _limit_runs(visible, _MAX_VISIBLE_RUNS)


def _limit_runs(runs: list[FrameRun], max_run_count: int) -> list[FrameRun]:
    selected: list[FrameRun] = []
    remaining_tokens = _MAX_RUN_TOKENS
    for run in runs:
        if len(selected) < max_run_count and len(run.tokens) <= remaining_tokens:
            selected.append(run)
            remaining_tokens -= len(run.tokens)
    return selected


def _find_run_ranges(in_frame: Bools, is_hidden: Bools) -> list[list[int]]:
    visible_ranges = _find_long_runs(in_frame & ~is_hidden, _MAX_VISIBLE_GAP + 1)
    remaining = in_frame.copy()
    for start, stop in visible_ranges:
        remaining[start:stop] = False
    return visible_ranges + _find_long_runs(remaining, MIN_TEMPLATE_UNITS)


def _find_long_runs(mask: Bools, min_length: int) -> list[list[int]]:
    ranges = find_true_runs(mask)
    long_ranges: list[list[int]] = ranges[ranges[:, 1] - ranges[:, 0] >= min_length].tolist()
    return long_ranges


def _split_repetitive_range(units: U64, start: int, stop: int) -> Iterator[tuple[int, int]]:
    counts = Counter[int]()
    for position, unit in enumerate(units[start:stop].tolist(), start):
        if counts[unit] == _MAX_UNIT_REPEATS:
            yield start, position
            start = position
            counts.clear()
        counts[unit] += 1
    yield start, stop
