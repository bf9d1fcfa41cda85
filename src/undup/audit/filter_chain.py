"""The filter chain: how much a count is inflated when its null model skips the same filter."""

import numpy as np
from numpy.random import Generator

from undup.audit.injection import draw_distinct_pairs
from undup.audit.result_types import FilterChainRow
from undup.audit.unit_sets import IndexPairs
from undup.config.audit_settings import NullDesign
from undup.kernels.arrays import I64
from undup.report.number_formats import compute_rate


def compute_filter_chain(
    residual_sizes: I64, text_ids: I64, fires: IndexPairs, design: NullDesign, rng: Generator
) -> list[FilterChainRow]:
    """Compare the survival of `fires` with that of random pairs, at each of `design.floors`.

    `residual_sizes` counts each document's units outside the corpus frame, and a pair survives a
    floor when both of its documents reach it. Exact copies have equal `text_ids`. The result does
    not estimate the number of chance duplicates.
    """
    first, second = draw_distinct_pairs(len(residual_sizes), design.null_pairs, rng)
    is_distinct = text_ids[first] != text_ids[second]
    null_sizes = np.minimum(residual_sizes[first], residual_sizes[second])[is_distinct]
    fire_sizes = np.minimum(residual_sizes[fires[0]], residual_sizes[fires[1]])
    rows: list[FilterChainRow] = []
    for floor in design.floors:
        survivor_count = int((fire_sizes >= floor).sum())
        null_survivor_count = int((null_sizes >= floor).sum())
        null_survival = compute_rate(null_survivor_count, len(first))
        rows.append(
            {
                "floor": floor,
                "null_survival": null_survival,
                "naive": len(fire_sizes),
                "one_sided": survivor_count,
                "matched": None if null_survival is None else survivor_count * null_survival,
                "inflation": compute_rate(len(first), null_survivor_count),
            }
        )
    return rows
