"""Alternates resolution on the driver with verification in tasks, a batch of pairs at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from undup.engine.dataset import Dataset
from undup.index.inverted_index import InvertedIndex
from undup.index.ranking import EXEMPT_REPRESENTATIVE, ROLE_BITS
from undup.join.budget import SearchBudget
from undup.join.resolution import (
    INELIGIBLE,
    CandidateBatch,
    list_verification_rounds,
    resolve_in_rank_order,
)
from undup.join.verification import PairVerifier
from undup.kernels.arrays import I64, U8, Array, compute_batch_boundaries, compute_offsets
from undup.matching.comparison import Comparisons
from undup.text.fingerprints import FingerprintScheme

_BYTES_PER_PAIR = 96
"""Driver memory per candidate pair of the current batch."""
_BYTES_PER_QUERY = 112
"""Driver memory per document that has candidates, while they are resolved."""
_BYTES_PER_MATCH = 48
"""Driver memory per dropped or held document, until the run ends."""


class Matches(NamedTuple):
    documents: I64
    keepers: I64
    comparisons: Comparisons

    def select_rows(self, selection: Array) -> "Matches":
        return Matches(
            self.documents[selection],
            self.keepers[selection],
            self.comparisons.select_rows(selection),
        )


def concatenate_matches(batches: list[Matches]) -> Matches:
    """Concatenate `batches` in order of document. It empties the list, to free their columns."""
    no_ids = np.empty(0, np.int64)
    batches.append(Matches(no_ids, no_ids, Comparisons.create_zeros(0)))
    rows = [(batch.documents, batch.keepers, *batch.comparisons) for batch in batches]
    pending_columns = list(zip(*rows, strict=True))
    del rows, batches[:]
    order, columns = np.argsort(np.concatenate(pending_columns[0])), []
    while pending_columns:
        columns.append(np.concatenate(pending_columns.pop(0)).take(order))
    return Matches(columns[0], columns[1], Comparisons(*columns[2:]))


@dataclass(frozen=True)
class BatchResolver:
    index: InvertedIndex
    verifier: PairVerifier
    budget: SearchBudget
    states: U8
    """By document. The resolver updates it."""

    def resolve_candidates(self, candidates: Dataset) -> Matches:
        """Return the match of each dropped or held document of `CountOverlapsStage`'s output."""
        query_count = int(candidates.get_shard_lengths("documents").sum())
        reserve_memory = self.verifier.executor.reserve_driver_memory
        reserve_memory(_BYTES_PER_QUERY * query_count, f"Resolving {query_count:,} documents")
        batches = enumerate(self._read_batches(candidates))
        matches = concatenate_matches(
            [
                matches
                for index, batch in batches
                for matches in self._resolve_batch(f"verify_pairs-{index}", batch)
            ]
        )
        reserve_memory(
            _BYTES_PER_MATCH * len(matches.documents) - _BYTES_PER_QUERY * query_count, ""
        )
        return matches

    def _read_batches(self, dataset: Dataset) -> Iterator[CandidateBatch]:
        """Yield the documents with candidates and the exempt representatives, in rank order."""
        copies = self.index.copies
        exempt = copies.select_rows(copies.attributes & EXEMPT_REPRESENTATIVE != 0)
        documents = np.append(dataset.read_column("documents"), exempt.documents)
        order = np.lexsort(
            (documents, np.append(dataset.read_column("rank_keys"), exempt.attributes >> ROLE_BITS))
        )
        counts = np.pad(dataset.read_column("candidate_counts"), (0, len(exempt.documents)))
        offsets, shard_offsets = (
            compute_offsets(counts),
            compute_offsets(dataset.get_shard_lengths("candidates")),
        )
        first_exempt_row = len(documents) - len(exempt.documents)
        max_pairs = self.verifier.executor.task_memory_bytes // _BYTES_PER_PAIR
        for start, stop in pairwise(compute_batch_boundaries(counts[order], max_pairs).tolist()):
            rows = order[start:stop]
            is_exempt, replaced_documents = rows >= first_exempt_row, np.full(len(rows), -1)
            replaced_documents[is_exempt] = exempt.representatives[
                rows[is_exempt] - first_exempt_row
            ]
            query_rows = rows[~is_exempt]
            shards = shard_offsets.searchsorted(offsets[query_rows], "right") - 1
            starts = offsets[query_rows] - shard_offsets[shards]
            candidates = dataset.read_ranges(
                "candidates", shards, starts, starts + counts[query_rows]
            )
            yield CandidateBatch(
                documents=documents[rows],
                replaced_documents=replaced_documents,
                offsets=compute_offsets(counts[rows]),
                candidates=candidates.astype(np.int64, copy=False),
                verdicts=np.zeros(len(candidates), np.uint8),
                is_requested=np.zeros(len(candidates), np.bool_),
                selected_pairs=np.full(len(rows), -1),
                is_resolved=np.zeros(len(rows), np.bool_),
            )

    def _resolve_batch(self, name: str, batch: CandidateBatch) -> list[Matches]:
        documents = np.repeat(batch.documents, np.diff(batch.offsets))
        self._mark_ineligible_pairs(batch, documents)
        measured: list[tuple[I64, Comparisons]] = []

        def verify_pairs(suffix: object, pairs: I64, skips_dropped: bool = False) -> None:
            result = self.verifier.verify_pairs(
                f"{name}-{suffix}",
                documents.take(pairs),
                batch.candidates.take(pairs),
                skips_dropped,
            )
            batch.verdicts[pairs] = result.verdicts
            measured.append((pairs.take(result.measured_pairs), result.measures))

        rounds = list_verification_rounds(FingerprintScheme.from_rule(self.index.rule).has_anchors)
        for round_index, verification_round in enumerate(rounds):
            batch.is_requested.fill(False)
            resolve_in_rank_order(
                batch, self.states, self.index.token_counts, verification_round, self.budget
            )
            if not len(pairs := np.flatnonzero(batch.is_requested)):
                break
            verify_pairs(round_index, pairs, verification_round.skips_dropped)
        selected = batch.selected_pairs[batch.selected_pairs >= 0]
        is_unmeasured = np.zeros(len(documents), np.bool_)
        is_unmeasured[selected] = True
        is_selected = is_unmeasured.copy()
        for pairs, _ in measured:
            is_unmeasured[pairs] = False
        if is_unmeasured.any():
            verify_pairs("selected", np.flatnonzero(is_unmeasured))
        return [
            Matches(documents[pairs], batch.candidates[pairs], measures).select_rows(
                is_selected[pairs]
            )
            for pairs, measures in measured
        ]

    def _mark_ineligible_pairs(self, batch: CandidateBatch, documents: I64) -> None:
        metadata, counts = self.index.metadata, self.index.token_counts
        if (max_ratio := self.index.rule.max_ratio) is not None:
            batch.verdicts[counts[batch.candidates] > max_ratio * counts[documents]] = INELIGIBLE
        if len(metadata.evaluation_splits):
            batch.verdicts[metadata.crosses_split(documents, batch.candidates)] = INELIGIBLE
