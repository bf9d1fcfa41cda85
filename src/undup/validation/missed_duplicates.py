"""Estimation of the join's miss rate, by exhaustive search for a sample of kept documents."""

import math
from dataclasses import dataclass

import numpy as np

from undup.kernels.arrays import I64
from undup.kernels.runs import mask_run_starts
from undup.matching.comparison import DUPLICATE, Comparisons
from undup.matching.parameters import FRACTION_TOLERANCE
from undup.schemas.decisions import Decisions
from undup.validation.nearest_keepers import MAX_NEAREST_KEEPERS, find_nearest_keepers
from undup.validation.tokenized_corpus import TokenizedCorpus

Z_SCORE_95 = 1.959964


@dataclass(frozen=True)
class MissRateEstimate:
    population_size: int
    """The number of kept documents that the rule could drop, from which the sample is drawn."""
    sample_size: int
    missed_count: int
    truncated_count: int
    """Sampled documents without a miss whose candidates were limited to `MAX_NEAREST_KEEPERS`."""

    @property
    def confidence_interval(self) -> tuple[float, float] | None:
        """The 95% Wilson score interval. It has zero width if the whole population is sampled."""
        if not self.sample_size:
            return None
        rate, weight = self.missed_count / self.sample_size, Z_SCORE_95**2 / self.sample_size
        if self.sample_size == self.population_size:
            return rate, rate
        half_width = math.sqrt(weight * (rate * (1 - rate) + weight / 4)) / (1 + weight)
        center = (rate + weight / 2) / (1 + weight)
        return center - half_width if self.missed_count else 0, min(center + half_width, 1)


@dataclass(frozen=True)
class MissCandidates:
    """Pairs of a sampled document and a kept one that reaches the containment threshold."""

    population_size: int
    sample_size: int
    document: I64
    keeper: I64

    def find_misses(self, comparisons: Comparisons) -> I64:
        """Return the index of each document's first pair whose verdict is `DUPLICATE`."""
        indices = np.flatnonzero(comparisons.verdict == DUPLICATE)
        return indices[mask_run_starts(self.document[indices])]

    def estimate_miss_rate(self, comparisons: Comparisons) -> MissRateEstimate:
        missed = self.document[self.find_misses(comparisons)]
        documents, candidate_counts = np.unique(self.document, return_counts=True)
        truncated = np.setdiff1d(documents[candidate_counts == MAX_NEAREST_KEEPERS], missed)
        return MissRateEstimate(self.population_size, self.sample_size, len(missed), len(truncated))


def find_miss_candidates(
    corpus: TokenizedCorpus, decisions: Decisions, sample_size: int, seed: int
) -> MissCandidates:
    rule, metadata = corpus.rule, corpus.metadata
    is_droppable = decisions.is_kept & ~metadata.is_reference & ~corpus.mask_sources(rule.exempt)
    is_long_enough = corpus.token_counts - rule.ngram + 1 >= rule.min_shared
    population = np.flatnonzero(is_droppable & is_long_enough)
    sample_size = min(sample_size, len(population))
    sample = np.random.default_rng(seed).choice(population, sample_size, replace=False)
    nearest = find_nearest_keepers(corpus, np.sort(sample), decisions.is_kept)
    thresholds = np.array([*map(rule.get_threshold, metadata.source_names)], np.float64)
    required_counts = thresholds[metadata.source_indices[nearest.document]] * nearest.ngram_counts
    required_counts = np.maximum(required_counts - FRACTION_TOLERANCE, rule.min_shared)
    is_contained = nearest.shared_counts >= required_counts
    documents, keepers = nearest.document[is_contained], nearest.keeper[is_contained]
    return MissCandidates(len(population), sample_size, documents, keepers)
