"""Counts fires at each level among unmodified documents, without an injected register."""

import math

import numpy as np
from numpy.random import Generator

from undup.audit.gates import DocumentCollection, GateScores, score_pairs
from undup.audit.injection import draw_distinct_pairs
from undup.audit.result_types import FireRow
from undup.config.audit_settings import AuditSettings, Gates

_MAX_SAMPLED_PAIRS = 1_000


def count_all_fires(scores: GateScores, document_count: int, gates: Gates) -> FireRow:
    """`scores` must cover every eligible pair among `document_count` documents."""
    return scores.count_fires(gates)._replace(sampled=math.comb(document_count, 2)).to_row()


def count_sampled_fires(
    members: DocumentCollection, settings: AuditSettings, rng: Generator
) -> FireRow:
    """Use random pairs. With bigrams, enough pairs are eligible for that to estimate the rate."""
    document_count = len(members.sets)
    if math.comb(document_count, 2) <= _MAX_SAMPLED_PAIRS:
        first, second = np.triu_indices(document_count, 1)
    else:
        first, second = draw_distinct_pairs(document_count, _MAX_SAMPLED_PAIRS, rng)
    scores = score_pairs(members, first, second, settings.framing)
    return scores.count_fires(settings.gates).to_row()
