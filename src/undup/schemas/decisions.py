"""The result of the similarity join: the dropped and held pairs, and per-document flags."""

from dataclasses import dataclass

import numpy as np

from undup.kernels.arrays import F64, I32, I64, U8, U64, Bools

KINDS = ("copy", "excerpt", "revision", "overlap")
COPY, EXCERPT, REVISION, OVERLAP = range(len(KINDS))


@dataclass(frozen=True)
class DecidedPairs:
    """Documents, in input order, each with the kept document that contains it.

    A document is identified by its index in the input, references included.
    """

    document: I64
    keeper: I64
    kind: U8
    containment: F64
    jaccard: F64
    novel_words: I32
    reason: U8
    evidence: U64
    """A reason code and two packed token ranges: see `schemas/reasons.py`."""


@dataclass(frozen=True)
class Decisions:
    dropped: DecidedPairs
    held: DecidedPairs
    is_kept: Bools
    """Indexed by document, like the next two arrays."""
    is_unproven: Bools
    character_counts: I32
    postings_read: int
    """The number of postings that the join read."""
    cross_split_copies: tuple[I64, I64] = (np.empty(0, np.int64), np.empty(0, np.int64))
    """Kept documents of evaluation splits that have an earlier copy elsewhere, and those copies."""
