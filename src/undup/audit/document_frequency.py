"""Document frequencies of units, per source and in the corpus. Frames are thresholds on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undup.audit.unit_sets import UnitSets
from undup.config.audit_settings import Framing
from undup.index.boilerplate import compute_min_frequencies
from undup.kernels.arrays import F64, I32, I64, U64, Bools, compute_offsets
from undup.kernels.jit import compile_kernel, i64

_DIRECTORY_BITS = 17
_DIRECTORY_SHIFT = np.uint64(64 - _DIRECTORY_BITS)


@dataclass(frozen=True)
class PopulationSizes:
    """Numbers of distinct texts. A text that is in two sources counts once in `corpus`."""

    per_source: I64
    corpus: int

    @property
    def shares(self) -> F64:
        return self.per_source / max(self.corpus, 1)


@dataclass(frozen=True)
class UnitFrequencies:
    """A row per (unit, source) pair, with the unit's document frequency at both levels."""

    source: I32
    in_source: I64
    in_corpus: I64
    sizes: PopulationSizes

    def is_in_corpus_frame(self, framing: Framing) -> Bools:
        return self.in_corpus >= compute_frame_thresholds(framing, np.array([self.sizes.corpus]))

    def is_in_source_frame(self, framing: Framing) -> Bools:
        thresholds = compute_frame_thresholds(framing, self.sizes.per_source)
        return self.in_source >= thresholds[self.source]

    def is_hidden(self, framing: Framing) -> Bools:
        """Whether each unit is in its source's frame and not in the corpus frame."""
        return self.is_in_source_frame(framing) & ~self.is_in_corpus_frame(framing)

    def count_per_source(self, mask: Bools) -> I64:
        return np.bincount(self.source[mask], minlength=len(self.sizes.per_source))

    def select_rows(self, rows: I64 | Bools) -> "UnitFrequencies":
        return UnitFrequencies(
            self.source[rows], self.in_source[rows], self.in_corpus[rows], self.sizes
        )


@dataclass(frozen=True)
class FrequencyIndex:
    """Searchable frequencies: a row per unit and source that has it, sorted by (unit, source)."""

    units: U64
    frequencies: UnitFrequencies
    dropped_bits: int = 0
    """The number of low bits that are cleared in `units`, because postings do not store them."""

    def look_up_units(self, units: U64, sources: I32) -> UnitFrequencies:
        """Return the frequencies of `units[i]` in `sources[i]`. A missing row has frequency 0."""
        units, stored = truncate_hashes(units, self.dropped_bits), self.frequencies
        in_source, in_corpus = np.zeros((2, len(units)), np.int64)
        if len(self.units):
            rows = np.empty(len(units), np.int64)
            _search_rows(self.units, stored.source, self._directory, units, sources, rows)
            has_unit = self.units[rows] == units
            in_corpus = stored.in_corpus[rows] * has_unit
            in_source = stored.in_source[rows] * (has_unit & (stored.source[rows] == sources))
        return UnitFrequencies(sources, in_source, in_corpus, stored.sizes)

    @cached_property
    def _directory(self) -> I64:
        """The first row for each value of a hash's top `_DIRECTORY_BITS` bits."""
        prefixes = (self.units >> _DIRECTORY_SHIFT).astype(np.int64)
        return compute_offsets(np.bincount(prefixes, minlength=1 << _DIRECTORY_BITS))

    def select_rows(self, rows: I64 | Bools) -> "FrequencyIndex":
        frequencies = self.frequencies.select_rows(rows)
        return FrequencyIndex(self.units[rows], frequencies, self.dropped_bits)


def compute_frame_thresholds(framing: Framing, population_sizes: I64) -> I64:
    """Return the document frequency at which a unit enters the frame of each population."""
    return compute_min_frequencies(population_sizes, framing.share, framing.minimum)


def build_frequency_index(
    sets: UnitSets, source: I32, sizes: PopulationSizes | None = None
) -> FrequencyIndex:
    """Count document frequencies in `sets`, whose document `d` belongs to `source[d]`.

    If `sizes` is given, `sets` is a sample of that population and the counts are scaled to it.
    """
    sample_sizes = np.bincount(source, minlength=len(sizes.per_source) if sizes else 1)
    sizes = sizes or PopulationSizes(sample_sizes, len(source))
    units, entry_unit_ids = sets.factorized_units
    entry_keys = entry_unit_ids * len(sample_sizes) + source[sets.entry_documents]
    row_keys, counts = np.unique(entry_keys, return_counts=True)
    unit_ids, row_sources = np.divmod(row_keys, len(sample_sizes))
    scale = sizes.per_source / np.maximum(sample_sizes, 1)
    in_source = np.rint(counts * scale[row_sources]).astype(np.int64)
    in_corpus = np.minimum(np.bincount(unit_ids, in_source), sizes.corpus).astype(np.int64)
    return FrequencyIndex(
        units[unit_ids],
        UnitFrequencies(row_sources.astype(np.int32), in_source, in_corpus[unit_ids], sizes),
    )


def truncate_hashes(units: U64, dropped_bits: int) -> U64:
    return units & ~np.uint64((1 << dropped_bits) - 1)


@compile_kernel
def _search_rows(
    row_units: U64, row_sources: I32, directory: I64, units: U64, sources: I32, rows: I64
) -> None:
    """Binary-search each (unit, source), and write its row to `rows`.

    If it has none, write another row of the same unit or, failing that, any valid row.
    """
    for query in range(len(units)):
        unit = units[query]
        prefix = i64(unit >> _DIRECTORY_SHIFT)
        low, high = directory[prefix], directory[prefix + 1]
        while low < high:
            middle = (low + high) >> 1
            row_unit = row_units[middle]
            if row_unit < unit or (row_unit == unit and row_sources[middle] < sources[query]):
                low = middle + 1
            else:
                high = middle
        rows[query] = low if low < len(row_units) and row_units[low] == unit else max(low - 1, 0)
