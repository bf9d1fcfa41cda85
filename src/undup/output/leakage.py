"""Leakage: documents that an evaluation split shares with the rest of the corpus."""

from collections import Counter
from typing import Any

import numpy as np

from undup.kernels.arrays import Array
from undup.schemas.decisions import Decisions
from undup.schemas.document_metadata import DocumentMetadata


def count_leakage(decisions: Decisions, metadata: DocumentMetadata) -> list[dict[str, Any]]:
    """Return the summary's `leakage`: a row for each evaluation source and each other source."""
    if not len(metadata.evaluation_splits):
        return []

    def count_source_pairs(evaluation: Array, others: Array) -> Counter[tuple[str, str]]:
        leaked = metadata.crosses_split(evaluation, others)
        pairs = metadata.source_indices[np.stack([evaluation[leaked], others[leaked]], axis=1)]
        distinct, counts = np.unique(pairs, axis=0, return_counts=True)
        names = [(metadata.source_names[a], metadata.source_names[b]) for a, b in distinct.tolist()]
        return Counter(dict(zip(names, counts.tolist(), strict=True)))

    dropped = count_source_pairs(decisions.dropped.keeper, decisions.dropped.document)
    kept_copies = count_source_pairs(*decisions.cross_split_copies)
    return [
        {
            "evaluation_source": pair[0],
            "other_source": pair[1],
            "dropped": dropped[pair],
            "kept_copies": kept_copies[pair],
        }
        for pair in sorted(dropped | kept_copies)
    ]
