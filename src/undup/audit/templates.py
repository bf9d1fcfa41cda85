"""Templates: passages that recur token for token in enough documents of a source to be frame."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from undup.audit.document_frequency import PopulationSizes, compute_frame_thresholds
from undup.audit.frame_runs import MIN_TEMPLATE_UNITS, FrameRun
from undup.audit.passage_frequency import MatchHistogram, match_passages
from undup.audit.result_types import Template
from undup.config.audit_settings import AuditSettings
from undup.engine.executor import Executor
from undup.index.inverted_index import InvertedIndex
from undup.kernels.arrays import I64, Bools
from undup.kernels.runs import mask_run_starts
from undup.text.spans import compute_token_spans

_MAX_QUOTED_WORDS = 50
_MAX_HIDDEN_TEMPLATES, _MAX_VISIBLE_TEMPLATES = 5, 2
"""How many templates are listed per source, with and without hidden units."""
_MAX_BOUNDARIES = 128
"""A passage starts and stops at one of this many positions of a run, where most matches do."""


@dataclass(frozen=True)
class _Passage:
    """A recurring range of a frame run."""

    run: FrameRun
    document_count: int
    quote_document_count: int
    """The number of documents that have its first `_MAX_QUOTED_WORDS` tokens."""

    @cached_property
    def key_units(self) -> set[int]:
        return set(self.run.units[self.run.is_key].tolist())

    @property
    def hidden_count(self) -> int:
        return len(self.key_units) if self.run.is_hidden.any() else 0


def find_templates(
    executor: Executor,
    index: InvertedIndex,
    runs_by_source: dict[int, list[FrameRun]],
    sizes: PopulationSizes,
    settings: AuditSettings,
) -> dict[int, list[Template]]:
    """Count the ranges of each run in its whole source, and list the best that recur."""
    runs = [run for source_runs in runs_by_source.values() for run in source_runs]
    run_sources = [source for source, source_runs in runs_by_source.items() for _ in source_runs]
    histograms = match_passages(
        executor,
        index,
        [run.tokens for run in runs],
        np.array(run_sources, np.int32),
        seed_length=settings.ngram + MIN_TEMPLATE_UNITS - 1,
    )
    min_counts = np.maximum(compute_frame_thresholds(settings.framing, sizes.per_source), 2)
    passages: dict[int, list[_Passage]] = {source: [] for source in runs_by_source}
    for source, run, histogram in zip(run_sources, runs, histograms, strict=True):
        passages[source] += _iterate_passages(run, histogram, int(min_counts[source]), settings)
    return {
        source: [
            _describe_passage(passage, int(sizes.per_source[source]), settings)
            for passage in _select_passages(source_passages, settings)
        ]
        for source, source_passages in passages.items()
    }


def get_min_hidden_units(residue: int) -> int:
    """Return the number of hidden units from which a template passes the second gate alone."""
    return max(residue, 1)


def _iterate_passages(
    run: FrameRun, histogram: MatchHistogram, min_count: int, settings: AuditSettings
) -> Iterator[_Passage]:
    """Greedily yield disjoint ranges of `run` that are in at least `min_count` documents.

    Ranges that reach the residue come first, then those with the most postings of key units.
    """
    starts = _select_boundaries(histogram.starts, histogram.weights)
    stops = _select_boundaries(histogram.stops, histogram.weights)
    document_counts = histogram.count_documents(starts, stops)
    unit_stops = stops - (settings.ngram - 1)
    key_counts = _count_distinct_keys(run, starts, unit_stops)
    is_available = (document_counts >= min_count) & (key_counts >= MIN_TEMPLATE_UNITS)
    scores = document_counts * key_counts
    if run.is_hidden.any():
        reaches_residue = key_counts >= get_min_hidden_units(settings.gates.residue)
        scores += reaches_residue * scores.max(initial=0)
    for _ in range(_MAX_HIDDEN_TEMPLATES):
        if not is_available.any():
            break
        # The columns are reversed, so that a tie goes to the longest range.
        row, reversed_column = divmod(int((scores * is_available)[:, ::-1].argmax()), len(stops))
        column = len(stops) - 1 - reversed_column
        start, stop = int(starts[row]), int(stops[column])
        quote_stop = min(stop, start + _MAX_QUOTED_WORDS)
        quote_count = histogram.count_documents(np.array([start]), np.array([quote_stop]))
        yield _Passage(
            run.select_units(start, int(unit_stops[column])),
            int(document_counts[row, column]),
            int(quote_count[0, 0]),
        )
        is_available &= (starts[:, None] >= unit_stops[column]) | (unit_stops <= start)


def _select_boundaries(positions: I64, weights: I64) -> I64:
    """Return the positions with the most matches in ascending order, the outermost included."""
    distinct, inverse = np.unique(positions, return_inverse=True)
    top_indices = np.argsort(-np.bincount(inverse, weights), kind="stable")[:_MAX_BOUNDARIES]
    return np.unique(np.concatenate([distinct[:1], distinct[top_indices], distinct[-1:]]))


def _count_distinct_keys(run: FrameRun, starts: I64, stops: I64) -> I64:
    """Return the matrix of the numbers of distinct key units in `run.units[starts[i]:stops[j]]`."""
    order = np.argsort(run.units, kind="stable")
    previous_positions = np.empty(len(order), np.int64)
    previous_positions[order] = np.where(mask_run_starts(run.units[order]), -1, np.roll(order, 1))
    positions, counts = np.arange(len(order)), np.empty((len(starts), len(stops)), np.int64)
    for row, start in enumerate(starts):
        is_first = run.is_key & (previous_positions < start) & (start <= positions)
        counts[row] = is_first.cumsum()[stops - 1]
    return counts


def _select_passages(passages: list[_Passage], settings: AuditSettings) -> Iterator[_Passage]:
    """Rank as `_iterate_passages` does, and skip a passage that repeats half of earlier ones."""
    min_hidden_units = get_min_hidden_units(settings.gates.residue)

    def get_priority(passage: _Passage) -> tuple[bool, bool, int]:
        posting_count = passage.document_count * len(passage.key_units)
        return passage.hidden_count >= min_hidden_units, passage.hidden_count > 0, posting_count

    quotas, seen = {True: _MAX_HIDDEN_TEMPLATES, False: _MAX_VISIBLE_TEMPLATES}, set[int]()
    for passage in sorted(passages, key=get_priority, reverse=True):
        has_hidden, units = passage.hidden_count > 0, passage.key_units
        if quotas[has_hidden] and 2 * len(units & seen) < len(units):
            quotas[has_hidden] -= 1
            seen.update(passage.run.units.tolist())
            yield passage


def _describe_passage(passage: _Passage, source_size: int, settings: AuditSettings) -> Template:
    run, example = passage.run, passage.run.example
    unit_count = len(np.unique(run.units))
    is_token_hidden = (np.convolve(run.is_hidden, np.ones(settings.ngram)) > 0)[:_MAX_QUOTED_WORDS]
    spans = compute_token_spans(example.text, settings.tokenizer)
    quoted_spans = spans[run.start : run.start + len(is_token_hidden)]
    return {
        "passage": _split_quote(example.text, quoted_spans, is_token_hidden),
        "cut": len(run.tokens) > _MAX_QUOTED_WORDS,
        "words": len(run.tokens),
        "units": unit_count,
        "hidden_units": passage.hidden_count,
        "reaches_residue": passage.hidden_count >= get_min_hidden_units(settings.gates.residue),
        "documents": passage.document_count,
        "quote_documents": passage.quote_document_count,
        "prevalence": passage.document_count / source_size,
        "share_of_document": unit_count / len(np.unique(example.units)),
        "file": example.file,
        "row": example.row,
    }


def _split_quote(text: str, spans: I64, is_hidden: Bools) -> list[tuple[str, bool]]:
    """Split the text of the tokens at `spans` where `is_hidden` changes, collapsing whitespace."""
    first_tokens = np.flatnonzero(mask_run_starts(is_hidden))
    boundaries = [*spans[first_tokens, 0].tolist(), int(spans[-1, 1])]
    segments = (re.sub(r"\s+", " ", text[start:stop]) for start, stop in pairwise(boundaries))
    return list(zip(segments, is_hidden[first_tokens].tolist(), strict=True))
