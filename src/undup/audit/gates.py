"""The two gates: Dice on whole sets, then the residue of shared units outside a level's frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from undup.audit.document_frequency import FrequencyIndex, UnitFrequencies, build_frequency_index
from undup.audit.result_types import FireRow
from undup.audit.unit_sets import UnitSets, compute_dice
from undup.config.audit_settings import FRAME_LEVELS, FrameLevel, Framing, Gates
from undup.kernels.arrays import F64, I32, I64, Bools
from undup.report.number_formats import compute_rate


@dataclass(frozen=True)
class DocumentCollection:
    """Documents in memory, with the frequencies of the corpus that they were drawn from."""

    sets: UnitSets
    source: I32
    frequency_index: FrequencyIndex

    @classmethod
    def from_corpus(cls, sets: UnitSets, source: I32) -> "DocumentCollection":
        """Treat `sets` as the whole corpus, and count the frequencies in it."""
        return cls(sets, source, build_frequency_index(sets, source))

    @cached_property
    def _entry_frequencies(self) -> UnitFrequencies:
        entry_sources = self.source[self.sets.entry_documents]
        return self.frequency_index.look_up_units(self.sets.units, entry_sources)

    def select_documents(self, documents: I64) -> "DocumentCollection":
        sets = self.sets.select_documents(documents)
        return DocumentCollection(sets, self.source[documents], self.frequency_index)

    def remove_frame(self, level: FrameLevel, framing: Framing) -> UnitSets:
        """Return each document's units outside its frame. A pair's residue is their intersection.

        At the source level, a pair from two sources is therefore filtered by both frames.
        """
        return self.sets.filter_entries(~is_in_frame(self._entry_frequencies, level, framing))


class FireCounts(NamedTuple):
    """How many pairs were tested, passed the first gate, and fired at each level."""

    sampled: int
    eligible: int
    fires_none: int
    fires_corpus: int
    fires_source: int

    def to_row(self) -> FireRow:
        induced = self.fires_corpus - self.fires_source
        return {
            "sampled": self.sampled,
            "eligible": self.eligible,
            "fires_none": self.fires_none,
            "fires_corpus": self.fires_corpus,
            "fires_source": self.fires_source,
            "induced": induced,
            "eligible_rate": compute_rate(induced, self.eligible),
            "pass_fraction": compute_rate(self.eligible, self.sampled),
        }


@dataclass(frozen=True)
class GateScores:
    """The inputs of both gates, for a list of pairs."""

    dice: F64
    residues: I64
    """A row for each of `FRAME_LEVELS`. The values are valid only for eligible pairs."""

    def select_pairs(self, pairs: I64 | Bools) -> "GateScores":
        return GateScores(self.dice[pairs], self.residues[:, pairs])

    def get_eligible_residues(self, min_dice: float) -> I64:
        return self.residues[:, is_eligible(self.dice, min_dice)]

    def count_fires(self, gates: Gates) -> FireCounts:
        return self.count_fires_by_residue(gates.dice, [gates.residue])[0]

    def count_fires_by_residue(
        self, min_dice: float, min_residues: Sequence[int]
    ) -> list[FireCounts]:
        residues = self.get_eligible_residues(min_dice)
        fire_counts = (residues >= np.array(min_residues)[:, None, None]).sum(axis=2).tolist()
        return [FireCounts(len(self.dice), residues.shape[1], *counts) for counts in fire_counts]


def score_pairs(
    collection: DocumentCollection, first: I64, second: I64, framing: Framing
) -> GateScores:
    residues = np.stack(
        [
            collection.remove_frame(level, framing).count_shared(first, second)
            for level in FRAME_LEVELS
        ]
    )
    shared_counts, sizes = residues[FRAME_LEVELS.index("none")], collection.sets.sizes
    return GateScores(compute_dice(shared_counts, sizes[first] + sizes[second]), residues)


def is_in_frame(frequencies: UnitFrequencies, level: FrameLevel, framing: Framing) -> Bools:
    if level == "none":
        return np.zeros(len(frequencies.source), np.bool_)
    if level == "corpus":
        return frequencies.is_in_corpus_frame(framing)
    return frequencies.is_in_source_frame(framing)


def is_eligible(dice: F64, min_dice: float) -> Bools:
    """No tolerance is needed: division is correctly rounded, so 7/10 compares equal to 0.7."""
    return dice >= min_dice
