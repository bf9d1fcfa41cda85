"""Estimates, by source, of the drops that a higher `--threshold` or a `--max-ratio` would spare."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from undup.kernels.arrays import F64, I32, I64
from undup.matching.parameters import FRACTION_TOLERANCE
from undup.schemas.decisions import DecidedPairs
from undup.schemas.document_metadata import DocumentMetadata

THRESHOLD_PERCENTAGES = (60, 70, 80, 85, 90, 95, 100)
MAX_RATIOS = (100, 10, 3, 2)
MAX_ESTIMATE_SOURCES = 8

Setting = Literal["threshold", "max-ratio"]


@dataclass(frozen=True)
class SettingEstimate:
    setting: Setting
    values: Sequence[int]
    """The values of `setting` that spare any drop, by ascending effect."""
    total_counts: I64
    """For each of `values`."""
    sources: I64
    """The `MAX_ESTIMATE_SOURCES` sources with the most spared drops."""
    source_counts: I64
    """A row for each of `sources`, with a column for each of `values`."""
    example_indices: I64
    """For each of `sources`, a dropped pair that is among the first to be spared."""


def estimate_spared_drops(
    dropped: DecidedPairs, metadata: DocumentMetadata, token_counts: I32
) -> list[SettingEstimate]:
    """Count the stored pairs that each value rules out. Settings without effect are omitted."""
    sources = metadata.source_indices[dropped.document]
    thresholds = np.array(THRESHOLD_PERCENTAGES) / 100 - FRACTION_TOLERANCE
    ratios = token_counts[dropped.keeper] / np.maximum(token_counts[dropped.document], 1)
    estimates = (
        _count_spared("threshold", THRESHOLD_PERCENTAGES, thresholds, dropped.containment, sources),
        _count_spared("max-ratio", MAX_RATIOS, -np.array(MAX_RATIOS, np.float64), -ratios, sources),
    )
    return [estimate for estimate in estimates if estimate.values]


def _count_spared(
    setting: Setting, values: Sequence[int], limits: F64, scores: F64, sources: I32
) -> SettingEstimate:
    """`values[i]` spares the pairs whose score is below `limits[i]`. `limits` ascend."""
    indices = np.flatnonzero(scores < limits[-1])
    scores, sources = scores[indices], sources[indices]
    counts = np.bincount(sources)
    top_sources = np.argsort(-counts, kind="stable")[:MAX_ESTIMATE_SOURCES]
    top_sources = top_sources[counts[top_sources] > 0]
    total_counts = np.array([np.count_nonzero(scores < limit) for limit in limits])
    has_effect = total_counts > 0
    source_counts = np.zeros((len(top_sources), len(limits)), np.int64)
    example_indices = np.zeros(len(top_sources), np.int64)
    for row, source in enumerate(top_sources):
        source_scores = scores[is_in_source := sources == source]
        source_counts[row] = [np.count_nonzero(source_scores < limit) for limit in limits]
        example_indices[row] = indices[is_in_source][source_scores.argmin()]
    return SettingEstimate(
        setting,
        np.array(values)[has_effect].tolist(),
        total_counts[has_effect],
        top_sources,
        source_counts[:, has_effect],
        example_indices,
    )
