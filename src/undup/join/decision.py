"""Runs the whole search, from tokenized documents to `Decisions`."""

from dataclasses import dataclass

import numpy as np

from undup.config.rule import Rule
from undup.engine.dataset import Dataset
from undup.engine.executor import Executor
from undup.index.base_index import BaseIndex
from undup.index.copies import Copies
from undup.index.inverted_index import build_index
from undup.index.ranking import EXEMPT_REPRESENTATIVE
from undup.join.batch_resolver import BatchResolver, Matches, concatenate_matches
from undup.join.budget import SearchBudget, get_search_budget
from undup.join.candidates import find_candidates
from undup.join.document_store import DocumentStore
from undup.join.resolution import DROPPED, UNPROVEN
from undup.join.verification import PairVerifier
from undup.kernels.arrays import I64, U8, U16, Bools
from undup.matching.comparison import Comparisons
from undup.matching.parameters import SourceMatchParameters
from undup.schemas.decisions import DecidedPairs, Decisions
from undup.schemas.document_metadata import DocumentMetadata


@dataclass(frozen=True)
class SearchEvidence:
    """What it takes, besides the texts, to repeat a comparison of the search."""

    store: DocumentStore
    copies: Copies

    def read_annotations(self, executor: Executor, documents: I64) -> list[U16]:
        return self.store.read_annotations(executor, self.copies.get_representatives(documents))


def find_duplicates(
    executor: Executor,
    tokenized: Dataset,
    metadata: DocumentMetadata,
    rule: Rule,
    budget: SearchBudget | None = None,
    base: BaseIndex | None = None,
) -> tuple[Decisions, SearchEvidence]:
    """Decide which documents of `tokenized`, the output of `tokenize_batch`, are dropped.

    With a `base`, every candidate that it has must be among the documents.
    """
    budget, index = (
        budget or get_search_budget(rule),
        build_index(executor, tokenized, metadata, rule, base),
    )
    candidates = find_candidates(executor, index, budget)
    index.document_columns = index.document_columns.select_columns("locations")
    store = DocumentStore(
        index.tokenized, index.document_columns, candidates.annotations, index.partitions.offsets
    )
    parameters = SourceMatchParameters.from_rule(
        rule, metadata.source_names, metadata.source_indices
    )
    states = np.zeros(len(index.token_counts), np.uint8)
    states[candidates.dataset.read_column("unproven")] = UNPROVEN
    verifier = PairVerifier(executor, store, index.token_counts, parameters)
    matches = BatchResolver(index, verifier, budget, states).resolve_candidates(candidates.dataset)

    is_held, copies = states[matches.documents] & DROPPED == 0, index.copies
    batches = [_match_copies(copies, metadata.is_reference, states, matches)]
    batches.append(matches.select_rows(~is_held))
    held = matches.select_rows(is_held)
    del matches
    dropped = concatenate_matches(batches)
    is_kept = np.ones(len(states), np.bool_)
    is_kept[dropped.documents] = False
    kept_across_splits = copies.select_rows(
        (copies.representatives != copies.first_copies) & is_kept[copies.documents]
    )
    decisions = Decisions(
        dropped=_to_decided_pairs(dropped),
        held=_to_decided_pairs(held),
        is_kept=is_kept,
        is_unproven=states == UNPROVEN,
        character_counts=index.tokenized.read_column("text_character_count"),
        postings_read=candidates.postings_read,
        cross_split_copies=(kept_across_splits.documents, kept_across_splits.first_copies),
    )
    return decisions, SearchEvidence(store, copies)


def _match_copies(copies: Copies, is_reference: Bools, states: U8, matches: Matches) -> Matches:
    """Match each dropped copy to an earlier kept copy, or else to its representative's keeper."""
    has_kept_representative = states[copies.representatives] & DROPPED == 0
    is_kept = (copies.representatives == copies.documents) | is_reference[copies.documents]
    is_kept |= (copies.attributes & EXEMPT_REPRESENTATIVE != 0) & ~has_kept_representative
    keepers = np.where(
        has_kept_representative, copies.representatives, copies.exempt_representatives
    )[~is_kept]
    copies, comparisons = copies.select_rows(~is_kept), Comparisons.create_zeros(len(keepers))
    comparisons.mark_copies(keepers >= 0)
    rows = np.flatnonzero(keepers < 0)
    inherited = matches.select_rows(matches.documents.searchsorted(copies.representatives[rows]))
    keepers[rows] = inherited.keepers
    comparisons.assign_rows(rows, inherited.comparisons)
    return Matches(copies.documents, keepers, comparisons)


def _to_decided_pairs(matches: Matches) -> DecidedPairs:
    measures = matches.comparisons._asdict()
    del measures["verdict"]
    return DecidedPairs(document=matches.documents, keeper=matches.keepers, **measures)
