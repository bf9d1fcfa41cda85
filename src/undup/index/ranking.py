"""The order in which documents are decided, and each document's roles in the index.

Documents rank by ascending rank key, then by id. No stage sorts the whole corpus: the order is
only needed within a posting list, among copies, and among the documents that have candidates.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from undup.config.rule import Rule
from undup.errors import InputError
from undup.kernels.arrays import I32, I64, Array, Bools
from undup.schemas.document_metadata import DocumentMetadata
from undup.text.fingerprints import is_searched_exhaustively

# The bits of a document's roles. Each anchor bit directly follows its n-gram bit.
HOLDS_NGRAMS = 1
HOLDS_ANCHORS = 2
INDEXED = HOLDS_NGRAMS | HOLDS_ANCHORS
"""The document can be a keeper, so it appears in the posting lists of these fingerprints."""
QUERIES_NGRAMS = 4
QUERIES_ANCHORS = 8
QUERIED = QUERIES_NGRAMS | QUERIES_ANCHORS
"""The document is dropped if the posting lists of these fingerprints lead to a keeper."""
COUNTS_IN_CORPUS = 16
"""The document is the one copy of its text that counts in corpus-wide document frequencies."""
COUNTS_IN_SOURCE = 32
"""The document is the one copy of its text that counts in its source's document frequencies."""
HAS_POSTINGS = INDEXED | COUNTS_IN_CORPUS | COUNTS_IN_SOURCE
EXHAUSTIVE = 64
"""See `is_searched_exhaustively`."""
EXEMPT_REPRESENTATIVE = 128
"""The first exempt copy of a text: kept if and only if the text's representative is dropped."""
ROLE_BITS = 8
"""A document's attributes are the integer `rank_key << ROLE_BITS | roles`."""


@dataclass(frozen=True)
class DocumentColumns:
    """A task's slices of the driver's columns."""

    documents: slice
    token_counts: I32
    tiers: I32
    source_indices: I32
    is_reference: Bools
    evaluation_splits: I32
    """Empty if the corpus has none."""


def slice_columns(
    partitions: Iterable[slice], token_counts: I32, tiers: I32, metadata: DocumentMetadata
) -> list[DocumentColumns]:
    columns: tuple[Array, ...] = (
        token_counts,
        tiers,
        metadata.source_indices,
        metadata.is_reference,
        metadata.evaluation_splits,
    )
    return [
        DocumentColumns(documents, *(column[documents] for column in columns))
        for documents in partitions
    ]


@dataclass(frozen=True)
class Ranking:
    """Computes the rank keys and roles of a task's documents."""

    first_tier: int
    last_tier: int
    max_token_count: int
    is_exempt: Bools
    is_exhaustive: Bools
    """These two are indexed by source."""

    @classmethod
    def from_columns(
        cls, token_counts: I32, tiers: I32, source_names: Sequence[str], rule: Rule
    ) -> "Ranking":
        first_tier, last_tier = (int(tiers.min()), int(tiers.max())) if len(tiers) else (0, 0)
        tier_count, max_token_count = last_tier - first_tier + 1, int(token_counts.max(initial=0))
        if tier_count * (max_token_count + 1) >= 1 << 63 - ROLE_BITS:
            raise InputError(
                f"cannot rank {tier_count:,} distinct priorities together with a document of "
                f"{max_token_count:,} words. Split that document."
            )
        return cls(
            first_tier,
            last_tier,
            max_token_count,
            np.array([name in rule.exempt for name in source_names], np.bool_),
            np.array([is_searched_exhaustively(rule, name) for name in source_names], np.bool_),
        )

    @property
    def attribute_type(self) -> type[np.signedinteger]:
        """The narrower type usually suffices, and halves what every reducer process holds."""
        key_count = (self.last_tier - self.first_tier + 1) * (self.max_token_count + 1)
        return np.int32 if key_count << ROLE_BITS <= 1 << 31 else np.int64

    def compute_attributes(self, columns: DocumentColumns) -> I64:
        """Return the attributes that the documents have unless they are blank or copies.

        The rank key orders them by tier, then by descending token count.
        """
        rank_keys = (columns.tiers.astype(np.int64) - self.first_tier) * (self.max_token_count + 1)
        rank_keys += self.max_token_count - columns.token_counts
        attributes = rank_keys << ROLE_BITS | HAS_POSTINGS
        attributes[~columns.is_reference & ~self.is_exempt[columns.source_indices]] |= QUERIED
        attributes[self.is_exhaustive[columns.source_indices]] |= EXHAUSTIVE
        return attributes
