"""The rule's parameters and a document's n-grams, in forms that kernels accept."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from undup.config.rule import GUARDS, Rule
from undup.kernels.arrays import F64, I32, I64, U16, U32, Array
from undup.kernels.jit import compile_helper
from undup.text.fingerprints import FingerprintScheme

GUARD_SOURCE, GUARD_CORPUS, GUARD_STRICT, GUARD_OFF = (
    GUARDS.index(name) for name in ("source", "corpus", "strict", "off")
)

FRACTION_TOLERANCE = 1e-9
"""Keeps 0.7 * 10, which floating point makes 7.000000000000001, from rounding up to 8."""


class AnnotatedDocument(NamedTuple):
    tokens: U32
    positions: U32
    """By distinct n-gram, in ascending order: the token position of its first occurrence."""
    annotations: U16
    """By fingerprint."""


class MatchParameters(NamedTuple):
    """The rule, as it applies to one document that may be dropped."""

    ngram: int
    threshold: float
    min_shared: int
    guard: int
    scheme: FingerprintScheme


@compile_helper
def compute_min_count(total: int, fraction: float) -> int:
    """Return the smallest integer that is at least `fraction` of `total`."""
    return math.ceil(total * fraction - FRACTION_TOLERANCE)


@compile_helper
def compute_min_overlap(ngram_count: int, parameters: MatchParameters) -> int:
    """Return how many of a document's `ngram_count` distinct n-grams a keeper must contain."""
    return max(compute_min_count(ngram_count, parameters.threshold), parameters.min_shared)


class SourceMatchParameters(NamedTuple):
    """The rule for many documents, whose sources may have different thresholds and guards."""

    scheme: FingerprintScheme
    min_shared: int
    thresholds: F64
    guards: I64
    source_indices: I32
    """By document: an index into `thresholds` and `guards`."""

    @classmethod
    def from_rule(
        cls, rule: Rule, source_names: Sequence[str], source_indices: I32
    ) -> "SourceMatchParameters":
        thresholds = np.array([rule.get_threshold(name) for name in source_names], np.float64)
        guards = np.array([GUARDS.index(rule.get_guard(name)) for name in source_names], np.int64)
        return cls(
            FingerprintScheme.from_rule(rule), rule.min_shared, thresholds, guards, source_indices
        )

    def select_documents(self, documents: Array | slice) -> "SourceMatchParameters":
        return self._replace(source_indices=self.source_indices[documents])


@compile_helper
def get_document_parameters(parameters: SourceMatchParameters, document: int) -> MatchParameters:
    source = parameters.source_indices[document]
    return MatchParameters(
        parameters.scheme.ngram,
        parameters.thresholds[source],
        parameters.min_shared,
        parameters.guards[source],
        parameters.scheme,
    )
