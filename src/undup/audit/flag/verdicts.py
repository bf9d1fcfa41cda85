"""Classifies measured pairs, counts the verdicts by source, and collects the pairs to list."""

from dataclasses import dataclass

import numpy as np

from undup.audit.flag.duplicate_groups import DuplicateGroups
from undup.audit.flag.result_types import GateCounts
from undup.audit.unit_sets import compute_dice
from undup.config.audit_settings import FlagSettings
from undup.engine.executor import ColumnBatch
from undup.errors import InputError
from undup.kernels.arrays import F64, I32, I64, U8, Array
from undup.report.number_formats import compute_rate

VERDICT_NAMES = ("repost", "fires", "too short", "low residue")
REPOST, FIRES, TOO_SHORT, LOW_RESIDUE = range(len(VERDICT_NAMES))
BYTES_PER_LISTED_PAIR = 90
"""The driver's peak memory per listed pair."""


@dataclass(frozen=True)
class MeasuredGroupPairs:
    """Pairs of duplicate groups that are eligible or have the same text."""

    first: I64
    second: I64
    shared_counts: I64
    residues: I64


@dataclass(frozen=True)
class ListedPairs:
    """Pairs of documents, sorted by (`later`, `earlier`)."""

    earlier: I32
    later: I32
    dice: F64
    shared_counts: I32
    residues: I32
    verdicts: U8


class VerdictAccumulator:
    """Accumulates the verdicts of pairs of `groups`. `set_sizes` counts each group's units."""

    def __init__(
        self, groups: DuplicateGroups, set_sizes: I64, source_count: int, settings: FlagSettings
    ) -> None:
        self.groups, self.set_sizes, self.settings = groups, set_sizes, settings
        self.listed_count = 0
        # Indexed by source and verdict. The last row is the total.
        self._counts = np.zeros((source_count + 1, len(VERDICT_NAMES)), np.int64)
        self._listed_batches: list[Array] = [np.empty(0, np.int32)]

    def add_pairs(self, pairs: MeasuredGroupPairs) -> None:
        groups, min_residue = self.groups, self.settings.gates.residue
        first, second = pairs.first, pairs.second
        conditions = [
            groups.text_ids[first] == groups.text_ids[second],
            pairs.residues >= min_residue,
            np.minimum(self.set_sizes[first], self.set_sizes[second]) < min_residue,
        ]
        verdicts = np.select(conditions, [REPOST, FIRES, TOO_SHORT], LOW_RESIDUE)
        weights = groups.count_document_pairs(first, second)
        counts, stride = np.zeros(self._counts.size, np.int64), len(VERDICT_NAMES)
        source, other_source = groups.source[first], groups.source[second]
        np.add.at(counts, stride * source + verdicts, weights)
        np.add.at(counts, stride * other_source + verdicts, weights * (source != other_source))
        np.add.at(counts[-stride:], verdicts, weights)
        is_listed = (verdicts <= FIRES) | self.settings.eligible
        columns = (first, second, pairs.shared_counts, pairs.residues, verdicts)
        rows = np.stack([column[is_listed] for column in columns], 1, dtype=np.int32)
        self.merge_batch({"counts": counts, "listed": rows.ravel()})

    def to_batch(self) -> ColumnBatch:
        """Export the state, for `merge_batch` of another accumulator."""
        return {"counts": self._counts.ravel(), "listed": np.concatenate(self._listed_batches)}

    def merge_batch(self, batch: ColumnBatch) -> None:
        self._counts += batch["counts"].reshape(self._counts.shape)
        listed_verdict_count = len(VERDICT_NAMES) if self.settings.eligible else FIRES + 1
        self.listed_count = int(self._counts[-1, :listed_verdict_count].sum())
        check_pair_count(self.listed_count, self.settings)
        self._listed_batches.append(batch["listed"])

    def list_pairs(self) -> ListedPairs:
        rows = np.concatenate(self._listed_batches).reshape(-1, 5)
        first, second, shared_counts, residues, verdicts = rows.T
        indices, earlier, later = self.groups.expand_group_pairs(first, second)
        order = np.argsort(later << 32 | earlier)
        indices = indices[order]
        dice = compute_dice(shared_counts, self.set_sizes[first] + self.set_sizes[second])
        return ListedPairs(
            earlier=earlier[order].astype(np.int32),
            later=later[order].astype(np.int32),
            dice=dice[indices],
            shared_counts=shared_counts[indices],
            residues=residues[indices],
            verdicts=verdicts[indices].astype(np.uint8),
        )

    def count_by_source(self, document_sources: I32) -> list[GateCounts]:
        """Return a row per source, then the total. A pair counts for both documents' sources."""
        groups, source_count = self.groups, len(self._counts) - 1
        long_counts = groups.sizes * (self.set_sizes >= self.settings.gates.residue)
        documents = np.bincount(document_sources, minlength=source_count)
        short = documents - np.bincount(groups.source, long_counts, source_count).astype(np.int64)
        document_counts = np.append(documents, documents.sum()).tolist()
        short_counts = np.append(short, short.sum()).tolist()
        return [
            {
                "documents": document_counts[row],
                "too_short_documents": short_counts[row],
                "reposts": counts[REPOST],
                "eligible": sum(counts[FIRES:]),
                "too_short": counts[TOO_SHORT],
                "fires": counts[FIRES],
                "fire_rate": compute_rate(counts[FIRES], sum(counts[FIRES:])),
            }
            for row, counts in enumerate(self._counts.tolist())
        ]


def check_pair_count(pair_count: int, settings: FlagSettings) -> None:
    if pair_count > settings.max_pairs:
        hint = "" if settings.copies_once else "pair copies only with their first (--copies-once), "
        raise InputError(
            f"there are at least {pair_count:,} pairs to list, and the limit is "
            f"{settings.max_pairs:,}. Raise --dice, {hint}flag fewer sources at a time, or raise "
            "--max-pairs."
        )
