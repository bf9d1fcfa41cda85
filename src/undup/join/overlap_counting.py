"""ScanCount (Li, Lu and Lu, 2008): scores the documents in each query's lists."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.engine.dataset import ColumnBatch, Dataset, ShardRanges
from undup.engine.gather import RangeReader
from undup.engine.stage import Stage
from undup.join.list_selection import (
    DOCUMENT,
    IS_PROVEN,
    LIST_COUNT,
    MIN_OVERLAP,
    MIN_RARE_OVERLAP,
    MIN_VOTES,
    POSTING_COUNT,
    QUERY_WIDTH,
    RANK_KEY,
)
from undup.kernels.arrays import I32, I64, LOW_32_BITS, Array, get_scratch_buffer
from undup.kernels.hash_table import (
    HashTableBuffers,
    allocate_table_buffers,
    create_table,
    intern_key,
)
from undup.kernels.jit import compile_helper, compile_kernel, u64
from undup.kernels.runs import mask_run_starts
from undup.kernels.sorting import shell_sort

BYTES_PER_POSTING_READ = 16
BYTES_PER_LIST = 96


class QueryBatch(NamedTuple):
    """A range of one shard of `SelectListsStage`, which does not split a document's queries."""

    plans: Dataset
    shard: int
    queries: slice
    lists: slice

    def read_queries(self) -> I64:
        queries: I64 = self.plans.read_shard("queries", self.shard).reshape(-1, QUERY_WIDTH)
        return queries[self.queries]

    def read_list_column(self, column: str) -> Array:
        return self.plans.read_shard(column, self.shard)[self.lists]

    def read_list_ranges(self) -> ShardRanges:
        shards, starts = (
            self.read_list_column(column).astype(np.int64)
            for column in ("list_shards", "list_starts")
        )
        return ShardRanges(shards, starts, starts + self.read_list_column("list_lengths"))


class _ScanWorkspace(NamedTuple):
    """Scratch, by distinct document in the lists of one query."""

    table_buffers: HashTableBuffers
    weights: I64
    order: I64


@dataclass
class CountOverlapsStage(Stage[tuple[QueryBatch, RangeReader]]):
    """Returns the `documents` that have candidates, by ascending id, and the `unproven` ones.

    The former have `rank_keys`, `candidate_counts` and `candidates`, the likeliest first.
    """

    name = "count_overlaps"
    id_type: type[np.generic]
    max_candidates: int
    tasks: list[tuple[QueryBatch, RangeReader]]

    def run_task(self, task: tuple[QueryBatch, RangeReader]) -> ColumnBatch:
        batch, reader = task
        queries = batch.read_queries()
        postings = reader.read_values(batch.read_list_ranges(), "values", self.id_type)
        capacity = int(queries[:, POSTING_COUNT].max(initial=0)) + 1
        workspace = _ScanWorkspace(
            allocate_table_buffers("bucket", capacity),
            *get_scratch_buffer("keys", 2 * capacity, np.int64).reshape(2, -1),
        )
        counts, lengths, weights = (
            np.empty(len(queries), np.int64),
            *map(batch.read_list_column, ("list_lengths", "list_weights")),
        )
        size = _count_overlaps(
            queries, lengths, weights, self.max_candidates, workspace, postings, counts
        )
        is_unproven = (queries[:, IS_PROVEN] == 0) | (counts > self.max_candidates)
        rows = np.flatnonzero(counts)
        firsts = np.flatnonzero(mask_run_starts(queries[rows, DOCUMENT]))
        return {
            "documents": queries[rows[firsts], DOCUMENT],
            "rank_keys": queries[rows[firsts], RANK_KEY],
            "candidate_counts": np.add.reduceat(
                counts[rows].clip(max=self.max_candidates), firsts
            ).astype(np.int32),
            "candidates": postings[:size],
            "unproven": queries[is_unproven, DOCUMENT],
        }


@compile_kernel
def _count_overlaps(
    queries: I64,
    lengths: I32,
    weights: I64,
    max_candidates: int,
    workspace: _ScanWorkspace,
    postings: Array,
    counts: I64,
) -> int:
    """Overwrite `postings` with up to `max_candidates` for each query, and return their number.

    `counts` receives each query's candidate count before that limit.
    """
    posting = first_list = size = 0
    for index in range(len(queries)):
        query = queries[index]
        last_list = first_list + query[LIST_COUNT]
        document_count = _sum_weights(
            postings[posting : posting + query[POSTING_COUNT]],
            lengths[first_list:last_list],
            weights[first_list:last_list],
            workspace,
        )
        count = 0
        for key_id in range(document_count):
            overlap, votes = (
                workspace.weights[key_id] & LOW_32_BITS,
                workspace.weights[key_id] >> 32,
            )
            workspace.order[u64(count)] = -(overlap + votes) << 32 | key_id
            is_linked = (overlap >= query[MIN_RARE_OVERLAP]) | (votes >= query[MIN_VOTES])
            count += (overlap >= query[MIN_OVERLAP]) & is_linked
        shell_sort(workspace.order[:count])
        counts[index] = count
        for candidate in workspace.order[: min(count, max_candidates)]:
            postings[u64(size)] = workspace.table_buffers.keys[u64(candidate & LOW_32_BITS)]
            size += 1
        posting, first_list = posting + query[POSTING_COUNT], last_list
    return size


@compile_helper
def _sum_weights(postings: Array, lengths: I32, weights: I64, workspace: _ScanWorkspace) -> int:
    """Sum the list weights of each distinct document in `postings`, and return their count."""
    table, document_count, start = create_table(workspace.table_buffers, len(postings)), 0, 0
    workspace.weights[0] = 0
    for index in range(len(lengths)):
        for posting in range(u64(start), u64(start + lengths[index])):
            key_id = intern_key(table, u64(postings[posting]), document_count)
            workspace.weights[u64(key_id)] += weights[index]
            document_count += key_id == document_count
            workspace.weights[u64(document_count)] = 0
        start += lengths[index]
    return document_count
