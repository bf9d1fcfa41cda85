"""Injects a register, a shared block of text, into some of a source's documents: its carriers."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from undup.audit.document_frequency import UnitFrequencies
from undup.audit.gates import DocumentCollection, GateScores, is_eligible, is_in_frame
from undup.audit.result_types import PairSampling
from undup.audit.unit_sets import IndexPairs, compute_dice
from undup.config.audit_settings import FRAME_LEVELS, Framing, InjectionDesign
from undup.kernels.arrays import I64, U64, Bools


@dataclass(frozen=True)
class Injection:
    """The register, injected at one prevalence."""

    carrier_count: int
    corpus_carrier_count: int
    frequencies: UnitFrequencies
    """The frequencies of the register's units after the injection."""


class InjectionExperiment:
    """Scores pairs of one source's documents as if some of them contained `register`.

    `members` is the source or a sample of it, in the order in which documents become carriers.
    Each set is split into register units and other units, so an injection rebuilds no set.
    """

    def __init__(self, members: DocumentCollection, register: U64, design: InjectionDesign) -> None:
        sets, frequency_index = members.sets, members.frequency_index
        self.register = np.sort(register)
        self.design = design
        self.source = int(members.source[0])
        self.sizes = frequency_index.frequencies.sizes
        self._natural_frequencies = frequency_index.look_up_units(
            self.register, np.full(len(register), self.source, np.int32)
        )
        in_register = np.isin(sets.units, self.register)
        self._other_units = sets.filter_entries(~in_register)
        # Indexed by document and register unit: whether the original document has the unit.
        self._has_naturally = np.zeros((len(sets), len(register)), np.bool_)
        unit_indices = self.register.searchsorted(sets.units[in_register])
        self._has_naturally[sets.entry_documents[in_register], unit_indices] = True
        others = DocumentCollection(self._other_units, members.source, frequency_index)
        self._residual_units = {
            (level, framing): others.remove_frame(level, framing)
            for level in FRAME_LEVELS[1:]
            for framing in design.framings
        }

    def inject_register(self, prevalence: float) -> Injection:
        """A carrier that already has a unit counts once. Their number is estimated on `members`."""
        natural = self._natural_frequencies
        carrier_count = round(prevalence * int(self.sizes.per_source[self.source]))
        sampled_carriers = self._has_naturally[:carrier_count]
        added = (~sampled_carriers).sum(axis=0) * carrier_count / max(len(sampled_carriers), 1)
        in_source = np.maximum(natural.in_source + np.rint(added).astype(np.int64), carrier_count)
        in_corpus = natural.in_corpus + in_source - natural.in_source
        corpus_carrier_count = carrier_count
        if prevalence == 1 and self.design.corpus_control:
            corpus_carrier_count = self.sizes.corpus
            in_corpus = np.full_like(in_corpus, corpus_carrier_count)
        frequencies = UnitFrequencies(natural.source, in_source, in_corpus, self.sizes)
        return Injection(carrier_count, corpus_carrier_count, frequencies)

    def score_sample(
        self, injection: Injection, sampling: PairSampling, rng: Generator
    ) -> dict[Framing, GateScores]:
        """Draw one sample of pairs, and score it under each of the design's framings."""
        member_count, others = len(self._has_naturally), self._other_units
        if sampling == "affected":
            pool_size = carrier_count = min(injection.carrier_count, member_count)
        else:
            source_size = int(self.sizes.per_source[self.source])
            pool_size = member_count
            carrier_count = round(injection.carrier_count * member_count / source_size)
        first, second = draw_distinct_pairs(pool_size, self.design.pairs, rng)
        in_first = self._mask_register_units(first, carrier_count)
        in_second = self._mask_register_units(second, carrier_count)
        in_both = in_first & in_second
        shared_counts = others.count_shared(first, second) + in_both.sum(axis=1)
        size_sums = others.sizes[first] + others.sizes[second] + in_first.sum(1) + in_second.sum(1)
        dice = compute_dice(shared_counts, size_sums)
        eligible = np.flatnonzero(is_eligible(dice, min(self.design.dices)))
        first, second, in_both = first[eligible], second[eligible], in_both[eligible]
        scores = {}
        for framing in self.design.framings:
            residues = np.tile(shared_counts, (len(FRAME_LEVELS), 1))
            for row, level in enumerate(FRAME_LEVELS[1:], 1):
                from_register = in_both & ~is_in_frame(injection.frequencies, level, framing)
                from_others = self._residual_units[level, framing].count_shared(first, second)
                residues[row, eligible] = from_others + from_register.sum(axis=1)
            scores[framing] = GateScores(dice, residues)
        return scores

    def _mask_register_units(self, documents: I64, carrier_count: int) -> Bools:
        """Whether each of `documents` (rows) has each register unit (columns) after injection."""
        mask: Bools = self._has_naturally[documents] | (documents < carrier_count)[:, None]
        return mask


def draw_distinct_pairs(population_size: int, pair_count: int, rng: Generator) -> IndexPairs:
    """Draw uniform pairs of two different indices below `population_size`, with replacement."""
    if population_size < 2:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    first = rng.integers(population_size, size=pair_count)
    return first, (first + rng.integers(1, population_size, size=pair_count)) % population_size
