"""Candidate generation: for each document, the earlier-ranked ones that may be its keeper."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from undup.engine.dataset import Dataset
from undup.engine.executor import Executor
from undup.engine.gather import prefetch_ranges
from undup.index.bucket_grouping import ListLimits
from undup.index.inverted_index import InvertedIndex
from undup.index.posting_lists import build_posting_lists
from undup.join import eligibility
from undup.join.budget import SearchBudget
from undup.join.list_selection import (
    DOCUMENT,
    LIST_COUNT,
    POSTING_COUNT,
    QUERY_WIDTH,
    SelectListsStage,
)
from undup.join.overlap_counting import (
    BYTES_PER_LIST,
    BYTES_PER_POSTING_READ,
    CountOverlapsStage,
    QueryBatch,
)
from undup.kernels.arrays import compute_batch_boundaries, compute_offsets
from undup.matching.parameters import SourceMatchParameters


class Candidates(NamedTuple):
    dataset: Dataset
    """The output of `CountOverlapsStage`."""
    annotations: Dataset
    """The column `annotations` has one for each fingerprint of each document partition."""
    postings_read: int


def find_candidates(
    executor: Executor,
    index: InvertedIndex,
    budget: SearchBudget,
    check_posting_count: Callable[[int], None] | None = None,
) -> Candidates:
    """Find the candidates, which frees `index.postings`.

    `check_posting_count` is called with the number of postings about to be read, and may raise.
    """
    rule, metadata = eligibility.ELIGIBILITY_RULE, index.metadata
    limits = ListLimits(
        rule.max_rare_holders,
        rule.first_holder_count,
        budget.max_list_length,
        budget.truncated_list_length,
    )
    lists, bucket_shards, replies = build_posting_lists(executor, index, limits)
    plans = executor.run_stage(
        SelectListsStage(
            index.document_columns,
            index.partitions.offsets,
            bucket_shards,
            SourceMatchParameters.from_rule(
                index.rule, metadata.source_names, np.empty(0, np.int32)
            ),
            rule,
            budget,
            [
                (partition, metadata.source_indices[documents])
                for partition, documents in zip(
                    replies.consume_partitions(boundaries=np.arange(len(index.partitions) + 1)),
                    index.partitions,
                    strict=True,
                )
            ],
        )
    )
    index.document_columns = index.document_columns.exclude_columns("buckets")
    postings_read = int(plans.read_column("totals")[1::2].sum())
    if check_posting_count:
        check_posting_count(postings_read)
    batches = list(_split_queries(plans, executor.task_memory_bytes))
    readers = prefetch_ranges(
        executor, "lists", lists, "lists", [batch.read_list_ranges for batch in batches]
    )
    stage = CountOverlapsStage(
        lists.get_dtype("lists").type,
        budget.max_candidates,
        list(zip(batches, readers, strict=True)),
    )
    return Candidates(executor.run_stage(stage), plans.select_columns("annotations"), postings_read)


def _split_queries(plans: Dataset, max_bytes: int) -> Iterator[QueryBatch]:
    """Yield a batch for each shard, or several if one cluster fills it with long lists."""
    totals = plans.read_column("totals").reshape(-1, 2)
    sizes = totals @ (BYTES_PER_LIST, BYTES_PER_POSTING_READ)
    for shard, size_bytes in enumerate(sizes.tolist()):
        if size_bytes <= max_bytes:
            yield QueryBatch(plans, shard, slice(None), slice(None))
            continue
        queries = plans.read_shard("queries", shard).reshape(-1, QUERY_WIDTH)
        query_bytes = queries[:, [LIST_COUNT, POSTING_COUNT]] @ (
            BYTES_PER_LIST,
            BYTES_PER_POSTING_READ,
        )
        documents, list_offsets = queries[:, DOCUMENT], compute_offsets(queries[:, LIST_COUNT])
        starts = compute_batch_boundaries(query_bytes, max_bytes)[:-1]
        starts = np.unique(documents.searchsorted(documents[starts]))
        for start, stop in pairwise([*starts.tolist(), len(queries)]):
            yield QueryBatch(
                plans, shard, slice(start, stop), slice(*list_offsets[[start, stop]].tolist())
            )
