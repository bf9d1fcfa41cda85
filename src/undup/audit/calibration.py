"""Null model calibration: an unbiased null scores above a reference pair half of the time."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from undup.audit.result_types import CalibrationCell, CalibrationResult, PairRelation
from undup.audit.unit_sets import IndexPairs, UnitSets
from undup.config.audit_settings import NullDesign
from undup.kernels.arrays import F64, I32, I64, Array, Bools
from undup.report.number_formats import compute_rate

_NOT_FOUND = -1
CONTROL_TOLERANCE = 0.15
_CANDIDATES_PER_ROUND = (2, 16, 64, 256)
"""The rounds of rejection sampling. A draw that fails in all of them is `_NOT_FOUND`."""


@dataclass(frozen=True)
class CalibrationPool:
    """The documents from which reference pairs and their null pairs are drawn."""

    bigrams: UnitSets
    character_counts: I64
    community: I32
    source: I32


def calibrate_nulls(
    pool: CalibrationPool, near_duplicates: IndexPairs, design: NullDesign, rng: Generator
) -> CalibrationResult:
    """Score each null model against each set of reference pairs, by bigram Dice.

    "control" pairs span two communities, and "class" pairs share a source.
    """

    def calibrate_relation(relation: PairRelation) -> dict[str, CalibrationCell]:
        sampler = NullPairSampler(pool, relation, design, rng)
        first, second = (
            sampler.subsample_pairs(near_duplicates)
            if relation == "near_duplicates"
            else sampler.draw_references()
        )
        scores, shape = pool.bigrams.compute_dice(first, second), (len(first), design.draws)
        return {
            name: compare_with_null(scores, _score_null_pairs(pool, null_pairs).reshape(shape))
            for name, null_pairs in sampler.draw_nulls(first, second).items()
        }

    control = calibrate_relation("control")
    cells = [control[name]["below_median"] for name in ("anchored", "exchangeable")]
    passed = [is_calibrated(cell, CONTROL_TOLERANCE) for cell in cells if cell is not None]
    return {
        "control": control,
        "class": calibrate_relation("class"),
        "near_duplicates": calibrate_relation("near_duplicates"),
        "controls_calibrated": all(passed) if len(passed) == len(cells) else None,
    }


def compare_with_null(reference_scores: F64, null_scores: F64) -> CalibrationCell:
    """Compare each reference score with its row of `null_scores`, skipping rows that have a NaN.

    `below_median` is the study's statistic, which ties bias toward 0. `rank` counts a tie as half.
    """
    is_complete = ~np.isnan(null_scores).any(axis=1)
    references, nulls = reference_scores[is_complete, None], null_scores[is_complete]
    middle_columns = [(nulls.shape[1] - 1) // 2, nulls.shape[1] // 2]
    medians = np.sort(nulls, axis=1)[:, middle_columns].mean(axis=1)
    rank_sum = (references < nulls).sum() + (references == nulls).sum() / 2
    return {
        "references": len(references),
        "below_median": compute_rate((references[:, 0] < medians).sum(), len(references)),
        "rank": compute_rate(rank_sum, nulls.size),
    }


def is_calibrated(cell: float, tolerance: float) -> bool:
    return abs(cell - 0.5) <= tolerance


def _score_null_pairs(pool: CalibrationPool, pairs: IndexPairs) -> F64:
    """Return each pair's Dice similarity, or NaN where a draw failed."""
    first, second = pairs
    is_drawn = (first != _NOT_FOUND) & (second != _NOT_FOUND)
    scores = np.full(len(first), np.nan)
    scores[is_drawn] = pool.bigrams.compute_dice(first[is_drawn], second[is_drawn])
    return scores


class NullPairSampler:
    """Draws pairs of length-matched documents that satisfy `relation`."""

    def __init__(
        self, pool: CalibrationPool, relation: PairRelation, design: NullDesign, rng: Generator
    ) -> None:
        self._pool, self._relation, self._design, self._rng = pool, relation, design, rng
        # Documents are sorted by length. "class" partners share a source, so for that relation
        # each source gets a disjoint range of sort keys.
        key_stride = 2 * int(pool.character_counts.max(initial=0)) + 2
        self._key_bases = pool.source.astype(np.int64) * (key_stride if relation == "class" else 0)
        keys = self._key_bases + pool.character_counts
        self._order = np.argsort(keys, kind="stable")
        self._sorted_keys = keys[self._order]

    def draw_references(self) -> IndexPairs:
        """Draw pairs whose lengths differ by at most `length_tolerance` of the longer one."""
        design = self._design
        usable = np.flatnonzero(self._pool.bigrams.sizes >= design.min_bigrams)
        first = self._rng.choice(usable, 2 * design.references) if len(usable) else usable
        lengths, min_ratio = self._pool.character_counts[first], 1 - design.length_tolerance
        second = self._draw_partners(lengths * min_ratio, lengths / min_ratio, first, [first])
        selected = np.flatnonzero(second != _NOT_FOUND)[: design.references]
        return first[selected], second[selected]

    def subsample_pairs(self, pairs: IndexPairs) -> IndexPairs:
        first, second = pairs
        selected = self._rng.permutation(len(first))[: self._design.references]
        return first[selected], second[selected]

    def draw_nulls(self, first: I64, second: I64) -> dict[str, IndexPairs]:
        """Draw `design.draws` consecutive null pairs per reference pair, under each null model."""
        left, right = np.repeat(first, self._design.draws), np.repeat(second, self._design.draws)
        originals = [left, right]
        resampled = self._rng.integers(max(len(first), 1), size=len(left))
        random_documents = self._rng.integers(len(self._order), size=len(left))
        new_left = self._draw_replacements(left, right, originals)
        return {
            "anchored": (left, self._draw_replacements(right, left, originals)),
            "marginal": (new_left, self._draw_replacements(right, left, originals)),
            "marginal_enforced": (
                new_left,
                self._draw_replacements(right, new_left, [*originals, new_left]),
            ),
            "exchangeable": (first[resampled], second[resampled]),
            "third": (left, self._draw_replacements(random_documents, left, originals)),
        }

    def _draw_replacements(self, replaced: I64, anchors: I64, excluded: list[I64]) -> I64:
        """Draw a partner for each anchor, of about the length of the `replaced` document."""
        lengths, tolerance = self._pool.character_counts[replaced], self._design.length_tolerance
        return self._draw_partners(
            lengths * (1 - tolerance), lengths * (1 + tolerance), anchors, excluded
        )

    def _draw_partners(
        self, min_lengths: Array, max_lengths: Array, anchors: I64, excluded: list[I64]
    ) -> I64:
        """For each anchor, draw uniformly a document in the length range that is related to it.

        Result `i` differs from element `i` of every array in `excluded`.
        """
        starts = self._sorted_keys.searchsorted(self._key_bases[anchors] + min_lengths, "left")
        stops = self._sorted_keys.searchsorted(self._key_bases[anchors] + max_lengths, "right")
        partners = np.full(len(anchors), _NOT_FOUND)
        for candidate_count in _CANDIDATES_PER_ROUND:
            pending = np.flatnonzero((partners == _NOT_FOUND) & (starts < stops))
            shape = (len(pending), candidate_count)
            positions = self._rng.integers(starts[pending, None], stops[pending, None], shape)
            candidates = self._order[positions]
            is_valid = self._satisfies_relation(candidates, anchors[pending, None])
            for documents in excluded:
                is_valid &= candidates != documents[pending, None]
            first_valid = candidates[np.arange(len(pending)), is_valid.argmax(axis=1)]
            partners[pending] = np.where(is_valid.any(axis=1), first_valid, _NOT_FOUND)
        return partners

    def _satisfies_relation(self, candidates: I64, anchors: I64) -> Bools:
        """Only "control" needs a check, since the sort keys enforce "class"."""
        differs: Bools = self._pool.community[candidates] != self._pool.community[anchors]
        return differs | (self._relation != "control")
