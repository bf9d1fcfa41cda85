"""Each document's source, reference flag and split, which ranking and matching need."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from undup.kernels.arrays import I32, Array, Bools

EVALUATION_SPLITS = ("test", "validation")
"""In rank order."""


@dataclass(frozen=True)
class DocumentMetadata:
    """The arrays are indexed by document, in input order."""

    source_indices: I32
    """An index into `source_names`."""
    is_reference: Bools
    source_names: tuple[str, ...]
    evaluation_splits: I32 = field(default_factory=lambda: np.empty(0, np.int32))
    """The document's evaluation split from `number_evaluation_splits`. Empty if there is none."""
    keep_by_ranks: I32 = field(default_factory=lambda: np.empty(0, np.int32))
    """The document's dense rank by the fields of `--keep-by`. Empty without that option."""
    archived_count: int = 0
    """The last this many documents are references that were loaded from a saved index."""

    def crosses_split(self, documents: Array, keepers: Array) -> Bools:
        """Return whether each document is in an evaluation split that its keeper is not in."""
        if not len(self.evaluation_splits):
            return np.zeros(np.broadcast(documents, keepers).shape, np.bool_)
        splits = self.evaluation_splits[documents]
        crosses: Bools = (splits > 0) & (splits != self.evaluation_splits[keepers])
        return crosses

    def compute_rank_tiers(self, preferred_sources: Sequence[str]) -> I32:
        """Return each document's primary sort key.

        Archived documents rank first, then other references, evaluation splits, and
        `preferred_sources` in order. Within each of those, `keep_by_ranks` applies, so there can be
        a tier for each document.
        """
        preferences = {name: tier for tier, name in enumerate(dict.fromkeys(preferred_sources))}
        source_tiers = [preferences.get(name, len(preferences)) for name in self.source_names]
        tiers = np.array(source_tiers, np.int32)[self.source_indices]
        if len(splits := self.evaluation_splits):
            tiers = np.where(splits > 0, splits - splits.max() - 1, tiers)
        tiers[self.is_reference] = tiers.min(initial=0) - 1
        tiers[len(tiers) - self.archived_count :] -= 1
        if len(self.keep_by_ranks):
            keys = tiers.astype(np.int64) * len(tiers) + self.keep_by_ranks
            return np.unique(keys, return_inverse=True)[1].astype(np.int32)
        return tiers


def number_evaluation_splits(
    splits: Sequence[tuple[str | None, str]], document_counts: Array
) -> I32:
    """Return `DocumentMetadata.evaluation_splits` for runs of `document_counts` documents.

    `splits` has the split name and the source of each run. Each source's test split and validation
    split gets a number from 1, in rank order. All other documents get 0.
    """
    distinct_splits = sorted({split for split in splits if split[0] in EVALUATION_SPLITS})
    numbers = {split: number for number, split in enumerate(distinct_splits, 1)}
    if not numbers:
        return np.empty(0, np.int32)
    return np.repeat(
        np.array([numbers.get(split, 0) for split in splits], np.int32), document_counts
    )
