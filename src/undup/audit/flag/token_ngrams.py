"""Flags pairs by word units, with the same prefix-filtered join that `run` uses.

A Dice similarity of at least τ implies a containment of at least τ / (2 - τ) in both directions,
so the join's candidates at that threshold include every eligible pair.
"""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from undup.audit.flag.duplicate_groups import EMPTY_TEXT_ID, DuplicateGroups
from undup.audit.flag.gate_task import CandidatePartition, GateTask
from undup.audit.flag.verdicts import BYTES_PER_LISTED_PAIR, VerdictAccumulator, check_pair_count
from undup.audit.frequency_table import build_frequency_table
from undup.audit.ngram_index import mask_blank_documents
from undup.audit.unit_sets import IndexPairs
from undup.config.audit_settings import FlagSettings
from undup.config.rule import Rule
from undup.engine.dataset import Dataset
from undup.engine.executor import Executor
from undup.errors import InputError
from undup.index.inverted_index import InvertedIndex
from undup.join.budget import SearchBudget
from undup.join.candidates import find_candidates
from undup.kernels.arrays import I64, compute_batch_boundaries, compute_offsets

_POSTINGS_PER_PAIR = 100
"""The join may read this many postings for each pair that `max_pairs` allows."""
_MAX_INT32 = 2**31 - 1
_UNLIMITED_BUDGET = SearchBudget(
    base_postings=1 << 60,
    max_list_length=_MAX_INT32,
    max_candidates=_MAX_INT32,
)


def flag_words(
    executor: Executor, index: InvertedIndex, settings: FlagSettings
) -> VerdictAccumulator:
    metadata = index.metadata
    text_ids = index.copies.get_representatives(np.arange(len(index.token_counts)))
    text_ids[mask_blank_documents(index)] = EMPTY_TEXT_ID
    groups = DuplicateGroups.from_text_ids(text_ids, metadata.source_indices, settings.copies_once)
    repost_count = groups.count_reposts()
    check_pair_count(repost_count, settings)
    repost_bytes = BYTES_PER_LISTED_PAIR * repost_count // 2
    executor.reserve_driver_memory(repost_bytes, f"Measuring {repost_count:,} pairs of reposts")
    table = build_frequency_table(executor, index, settings.framing, settings.framing)
    min_containment = settings.gates.dice / (2 - settings.gates.dice)
    rule = Rule(threshold=min_containment, min_shared=1, ngram=settings.ngram, guard="off")
    candidates = find_candidates(
        executor,
        replace(index, rule=rule),
        _UNLIMITED_BUDGET,
        partial(_check_posting_count, settings),
    ).dataset
    ngram_counts = index.document_columns.read_column("ngram_counts")
    set_sizes = ngram_counts[groups.text_ids].astype(np.int64)
    verdicts = VerdictAccumulator(groups, set_sizes, len(metadata.source_names), settings)
    task = GateTask.from_candidates(executor, candidates, index, ngram_counts, table, verdicts)
    partitions = _plan_partitions(index, candidates, groups.find_repost_pairs(), groups.text_ids)
    _apply_gates(executor, task, partitions, verdicts)
    executor.reserve_driver_memory(-repost_bytes, "")
    return verdicts


def _apply_gates(
    executor: Executor,
    task: GateTask,
    partitions: list[CandidatePartition],
    verdicts: VerdictAccumulator,
) -> None:
    """Run in rounds, so that exceeding `max_pairs` fails before all candidates are compared."""
    sizes = np.array([partition.candidate_counts.sum(dtype=np.int64) for partition in partitions])
    round_size = min(2 * executor.worker_count * verdicts.settings.max_pairs, int(sizes.sum()))
    boundaries = compute_batch_boundaries(sizes, round_size).tolist()
    for round_index, (start, stop) in enumerate(pairwise(boundaries)):
        results = executor.map_tasks(f"apply_gates-{round_index}", task, partitions[start:stop])
        for shard in range(len(results)):
            verdicts.merge_batch(
                {column: results.read_shard(column, shard) for column in ("counts", "listed")}
            )


def _check_posting_count(settings: FlagSettings, posting_count: int) -> None:
    limit = _POSTINGS_PER_PAIR * settings.max_pairs
    if posting_count > limit:
        raise InputError(
            f"too many documents are similar: an exact search would read {posting_count:,} "
            f"postings, and the limit is {limit:,}. Raise --dice, flag fewer sources at a time, or "
            f"raise --max-pairs, which allows {_POSTINGS_PER_PAIR} postings per pair."
        )


def _plan_partitions(
    index: InvertedIndex, candidates: Dataset, reposts: IndexPairs, text_ids: I64
) -> list[CandidatePartition]:
    """`reposts` are pairs of duplicate groups, and `text_ids` has each group's first document."""
    documents, counts = map(candidates.read_column, ("documents", "candidate_counts"))
    offsets, shard_offsets = (
        compute_offsets(counts),
        compute_offsets(candidates.get_shard_lengths("candidates")),
    )
    repost_texts, partitions = text_ids[reposts[0]], []
    for partition in index.partitions:
        start, stop = documents.searchsorted([partition.start, partition.stop])
        in_partition = (partition.start <= repost_texts) & (repost_texts < partition.stop)
        partitions.append(
            CandidatePartition(
                documents=documents[start:stop],
                candidate_counts=counts[start:stop],
                shard_offsets=shard_offsets - offsets[start],
                repost_pairs=(reposts[0][in_partition], reposts[1][in_partition]),
            )
        )
    return partitions
