"""Plans one query: which posting lists to read, and what a candidate must score in them.

A query is a document's n-grams or its anchors. A fingerprint that no earlier document has is
*novel*. Every keeper lacks it, so most queries end by counting those. If containment implies
eligibility, only the cheapest lists that any keeper must appear in are read: prefix filtering
(Chaudhuri, Ganti and Kaushik, 2006). Otherwise all are, and the scores are exact.
"""

from typing import NamedTuple

import numpy as np

from undup.index.posting_lists import EARLIER_COUNT, LIST_SIGNATURE, LIST_START
from undup.join.budget import SearchBudget
from undup.join.eligibility import EligibilityRule, compute_min_rare_overlap, compute_min_votes
from undup.kernels.arrays import I32, I64, LOW_32_BITS, U32, get_scratch_buffer
from undup.kernels.hash_table import (
    HashTableBuffers,
    allocate_table_buffers,
    create_table,
    intern_key,
)
from undup.kernels.jit import compile_helper, compile_inline, i64, u64
from undup.kernels.sorting import shell_sort
from undup.matching.parameters import MatchParameters

VOTE = 1 << 32
"""A list's weight is its number of rare fingerprints, or `VOTE` times that of common ones."""
_MAX_TRUNCATED_LISTS = 3


class Query(NamedTuple):
    fingerprint_count: int
    max_missing: int
    probe_count: int
    """The number of its fingerprints that are not novel, which are in `PlanningWorkspace`."""
    is_anchor: bool
    is_exhaustive: bool
    parameters: MatchParameters


class QueryPlan(NamedTuple):
    """A candidate needs `min_overlap`, and either `min_rare_overlap` or `min_votes`."""

    list_count: int
    min_overlap: int
    min_rare_overlap: int
    min_votes: int
    is_proven: bool


class SelectedLists(NamedTuple):
    shards: I32
    starts: U32
    lengths: I32
    weights: I64


class PlanningWorkspace(NamedTuple):
    probe_references: U32
    probe_shards: I32
    """These two are the input, by fingerprint that is not novel."""
    table_buffers: HashTableBuffers
    lists: SelectedLists
    """The query's distinct lists."""
    order: I64
    seeds: I64
    """Ascending `earlier_count << 32 | list_id` of the common fingerprints with fewest holders."""


def allocate_lists(scratch_key: str, capacity: int) -> SelectedLists:
    shards, starts, lengths = get_scratch_buffer(scratch_key, 3 * capacity, np.int32).reshape(3, -1)
    weights = get_scratch_buffer(f"{scratch_key} weights", capacity, np.int64)
    return SelectedLists(shards, starts.view(np.uint32), lengths, weights)


def allocate_planning_workspace(max_probe_count: int, rule: EligibilityRule) -> PlanningWorkspace:
    capacity = max_probe_count + 1
    references, shards = get_scratch_buffer("counters", 2 * capacity, np.int32).reshape(2, -1)
    return PlanningWorkspace(
        references.view(np.uint32),
        shards,
        allocate_table_buffers("bucket", capacity),
        allocate_lists("query_lists", capacity),
        get_scratch_buffer("keys", capacity, np.int64),
        np.empty(rule.seed_count, np.int64),
    )


@compile_helper
def plan_query(
    query: Query,
    references: U32,
    rule: EligibilityRule,
    budget: SearchBudget,
    workspace: PlanningWorkspace,
    selected: SelectedLists,
    offset: int,
) -> QueryPlan:
    """Write the lists to read to `selected`, from `offset` on."""
    list_count, common_count = _collect_lists(query, references, rule, workspace)
    rare_count = query.fingerprint_count - common_count
    min_overlap = rare_count - query.max_missing
    min_rare_overlap = compute_min_rare_overlap(rare_count, query.parameters, rule)
    if query.is_exhaustive or (not query.is_anchor and min_overlap >= min_rare_overlap):
        max_missing = query.max_missing - (query.fingerprint_count - query.probe_count)
        return _plan_prefix(query, list_count, max_missing, budget, workspace, selected, offset)
    min_votes, lists, count = compute_min_votes(common_count, rule), workspace.lists, 0
    for index in range(min(common_count, len(workspace.seeds))):
        lists.weights[workspace.seeds[index] & LOW_32_BITS] += min_votes * VOTE
    needs_rare_lists = min_overlap > 0 or query.probe_count - common_count >= min_rare_overlap
    for list_id in range(list_count):
        _copy_list(lists, list_id, selected, offset + count)
        count += needs_rare_lists or lists.weights[list_id] >= VOTE
    return QueryPlan(count, min_overlap, min_rare_overlap, min_votes, True)


@compile_helper
def _collect_lists(
    query: Query, references: U32, rule: EligibilityRule, workspace: PlanningWorkspace
) -> tuple[int, int]:
    """Find the distinct lists. Returns their count, and the number of common fingerprints."""
    table, lists, seeds = (
        create_table(workspace.table_buffers, query.probe_count),
        workspace.lists,
        workspace.seeds,
    )
    list_count = common_count = 0
    for probe in range(query.probe_count):
        row, next_id = workspace.probe_references[probe], u64(list_count)
        earlier_count = i64(references[row, EARLIER_COUNT])
        is_common = (earlier_count > rule.max_rare_holders) & (not query.is_exhaustive)
        lists.shards[next_id], lists.starts[next_id] = (
            workspace.probe_shards[probe],
            references[row, LIST_START],
        )
        lists.lengths[next_id] = rule.first_holder_count if is_common else earlier_count
        lists.weights[next_id] = 0
        list_id = intern_key(
            table,
            earlier_count * (not is_common) << 32 | references[row, LIST_SIGNATURE],
            list_count,
        )
        lists.weights[u64(list_id)] += VOTE if is_common else 1
        list_count += list_id == list_count
        if is_common:
            index = min(common_count, len(seeds))
            while index > 0 and seeds[index - 1] >> 32 > earlier_count:
                if index < len(seeds):
                    seeds[index] = seeds[index - 1]
                index -= 1
            if index < len(seeds):
                seeds[index] = earlier_count << 32 | list_id
            common_count += 1
    return list_count, common_count


@compile_helper
def _plan_prefix(
    query: Query,
    list_count: int,
    max_missing: int,
    budget: SearchBudget,
    workspace: PlanningWorkspace,
    selected: SelectedLists,
    offset: int,
) -> QueryPlan:
    """Select the cheapest rare lists whose weight exceeds `max_missing`."""
    lists, order, rare_list_count = workspace.lists, workspace.order, 0
    for list_id in range(list_count):
        length, weight = i64(lists.lengths[list_id]), lists.weights[list_id]
        cost = min(4 * length // weight, 1 << 29) | (length > budget.max_list_length) << 30
        order[u64(rare_list_count)] = cost << 32 | list_id
        rare_list_count += weight < VOTE
    shell_sort(order[:rare_list_count])
    max_postings = budget.base_postings + budget.postings_per_ngram * query.fingerprint_count
    count = posting_count = total_weight = 0
    while count < rare_list_count:
        list_id = order[count] & LOW_32_BITS
        posting_count += lists.lengths[list_id]
        if posting_count > max_postings or lists.lengths[list_id] > budget.max_list_length:
            break
        _copy_list(lists, list_id, selected, offset + count)
        if total_weight <= max_missing < total_weight + lists.weights[list_id]:
            # Reading further lists costs less than comparing the chance matches that they rule out.
            max_postings = min(max_postings, 2 * posting_count + budget.extra_postings)
        count, total_weight = count + 1, total_weight + lists.weights[list_id]
    is_proven = total_weight > max_missing
    if not is_proven:
        for index in range(count, min(count + _MAX_TRUNCATED_LISTS, rare_list_count)):
            row = offset + index
            _copy_list(lists, order[index] & LOW_32_BITS, selected, row)
            selected.lengths[row] = min(selected.lengths[row], budget.truncated_list_length)
            selected.weights[row] *= VOTE
            count += 1
    return QueryPlan(count, total_weight - max_missing, i64(1), i64(1), is_proven)


@compile_inline
def _copy_list(
    source: SelectedLists, source_index: int, target: SelectedLists, target_index: int
) -> None:
    row, target_row = u64(source_index), u64(target_index)
    target.shards[target_row], target.starts[target_row] = source.shards[row], source.starts[row]
    target.lengths[target_row], target.weights[target_row] = (
        source.lengths[row],
        source.weights[row],
    )
