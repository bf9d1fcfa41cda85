"""Documents as sets of unit hashes, for populations that fit in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from undup.corpus.formats.byte_ranges import expand_ranges
from undup.kernels.arrays import F64, I32, I64, U64, Bools, compute_offsets
from undup.kernels.chained_hash_table import find_first_equal_indices
from undup.kernels.jit import compile_kernel, u64

IndexPairs = tuple[I64, I64]


class OverlapCounter(NamedTuple):
    """Counts intersections of sets whose units are mapped to small integer ids."""

    unit_ids: I32
    """One id per entry."""
    weights: I32
    """The number of units that each entry represents."""
    offsets: I64
    last_documents: I32
    """For each id, the last `second` document that had it. It stays valid between calls."""

    def count_shared(self, first: I64, second: I64) -> I64:
        counts = np.empty(len(first), np.int64)
        first, second = (np.ascontiguousarray(side, np.int64) for side in (first, second))
        _count_shared(self, first, second, counts)
        return counts


@dataclass(frozen=True)
class UnitSets:
    """Sets in CSR layout: the *entries* of document `d` are `units[offsets[d]:offsets[d + 1]]`."""

    units: U64
    offsets: I64

    @classmethod
    def from_arrays(cls, documents: Sequence[U64]) -> "UnitSets":
        sizes = np.array([len(units) for units in documents], np.int64)
        return cls(np.concatenate([np.empty(0, np.uint64), *documents]), compute_offsets(sizes))

    @classmethod
    def concatenate_sets(cls, *batches: "UnitSets") -> "UnitSets":
        units = np.concatenate([np.empty(0, np.uint64), *(batch.units for batch in batches)])
        sizes = np.concatenate([np.empty(0, np.int64), *(batch.sizes for batch in batches)])
        return cls(units, compute_offsets(sizes))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, document: int) -> U64:
        return self.units[self.offsets[document] : self.offsets[document + 1]]

    @cached_property
    def sizes(self) -> I64:
        return np.diff(self.offsets)

    @cached_property
    def entry_documents(self) -> I64:
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def factorized_units(self) -> tuple[U64, I64]:
        """The distinct units in ascending order, and each entry's index among them."""
        return np.unique(self.units, return_inverse=True)

    @cached_property
    def _overlap_counter(self) -> OverlapCounter:
        return OverlapCounter(
            unit_ids=find_first_equal_indices(self.units),
            weights=np.ones(len(self.units), np.int32),
            offsets=self.offsets,
            last_documents=np.full(len(self.units), -1, np.int32),
        )

    def select_documents(self, documents: I64) -> "UnitSets":
        sizes = self.sizes[documents]
        entries = expand_ranges(self.offsets[documents], sizes)
        return UnitSets(self.units[entries], compute_offsets(sizes))

    def filter_entries(self, mask: Bools) -> "UnitSets":
        return UnitSets(self.units[mask], compute_offsets(mask)[self.offsets])

    def count_shared(self, first: I64, second: I64) -> I64:
        """Return each pair's intersection size. It is fastest when `second` is sorted."""
        return self._overlap_counter.count_shared(first, second)

    def compute_dice(self, first: I64, second: I64) -> F64:
        size_sums = self.sizes[first] + self.sizes[second]
        return compute_dice(self.count_shared(first, second), size_sums)


def compute_dice(shared_counts: I64, size_sums: I64) -> F64:
    """Return the Sørensen–Dice coefficient, which is 0 for two empty sets."""
    scores: F64 = 2 * shared_counts / np.maximum(size_sums, 1)
    return scores


@compile_kernel
def _count_shared(counter: OverlapCounter, firsts: I64, seconds: I64, counts: I64) -> None:
    unit_ids, weights, offsets = counter.unit_ids, counter.weights, counter.offsets
    last_documents, previous_second = counter.last_documents, -1
    for pair in range(len(counts)):
        first, second = firsts[pair], seconds[pair]
        if second != previous_second:
            previous_second = second
            for unit_id in unit_ids[offsets[second] : offsets[second + 1]]:
                last_documents[u64(unit_id)] = second
        count = 0
        for entry in range(offsets[first], offsets[first + 1]):
            count += weights[u64(entry)] * (last_documents[u64(unit_ids[u64(entry)])] == second)
        counts[pair] = count
