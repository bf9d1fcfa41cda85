"""Boilerplate: text whose document frequency reaches a threshold, in the corpus or in a source."""

from typing import NamedTuple

import numpy as np

from undup.config.rule import Rule
from undup.index.copies import DistinctCounts
from undup.kernels.arrays import I64, Array
from undup.matching.parameters import FRACTION_TOLERANCE


class BoilerplateThresholds(NamedTuple):
    """The document frequencies from which a fingerprint is boilerplate."""

    corpus: int
    by_source: I64
    minimum: int
    """The lowest of all these thresholds."""


def compute_boilerplate_thresholds(counts: DistinctCounts, rule: Rule) -> BoilerplateThresholds:
    document_counts = np.append(counts.by_source, counts.corpus)
    thresholds = compute_min_frequencies(document_counts, rule.frame_share, rule.frame_min)
    return BoilerplateThresholds(int(thresholds[-1]), thresholds[:-1], int(thresholds.min()))


def compute_min_frequencies(document_counts: Array, fraction: float, min_frequency: int) -> I64:
    """Return the boilerplate threshold for collections of `document_counts` documents."""
    frequencies: I64 = np.ceil(document_counts * fraction - FRACTION_TOLERANCE).astype(np.int64)
    return np.maximum(frequencies, min_frequency)
