"""The results of comparing (document, keeper) pairs: verdicts, and the measures of markers."""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import F64, I32, U8, U64, Array
from undup.schemas.decisions import COPY
from undup.schemas.reasons import REASON_COPY

NOT_COMPARED, NOT_CONTAINED, HELD, DUPLICATE = range(4)
"""Verdicts. A `HELD` document is contained in the keeper, but the guard rejects the pair."""


class Comparisons(NamedTuple):
    """Results by pair. A `NOT_CONTAINED` pair has only `containment` and `jaccard`."""

    verdict: U8
    kind: U8
    containment: F64
    jaccard: F64
    novel_words: I32
    reason: U8
    evidence: U64

    @classmethod
    def create_zeros(cls, count: int) -> "Comparisons":
        verdict, kind, reason = np.zeros((3, count), np.uint8)
        containment, jaccard = np.zeros((2, count))
        novel_words, evidence = np.zeros(count, np.int32), np.zeros(count, np.uint64)
        return cls(verdict, kind, containment, jaccard, novel_words, reason, evidence)

    def select_rows(self, selection: Array) -> "Comparisons":
        return Comparisons._make(getattr(self, field)[selection] for field in self._fields)

    def assign_rows(self, selection: Array, values: "Comparisons") -> None:
        for field in self._fields:
            getattr(self, field)[selection] = getattr(values, field)

    def mark_copies(self, selection: Array) -> None:
        self.verdict[selection], self.kind[selection] = DUPLICATE, COPY
        self.containment[selection] = self.jaccard[selection] = 1
        self.novel_words[selection] = self.evidence[selection] = 0
        self.reason[selection] = REASON_COPY
