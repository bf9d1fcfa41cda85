"""Exhaustive top-k search: the kept documents that share the most n-grams with each query."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from undup.engine.executor import ColumnBatch
from undup.kernels.arrays import I64, U32, Bools, compute_batch_boundaries, compute_offsets
from undup.kernels.equivalence_classes import find_equivalent_ngrams
from undup.kernels.jit import compile_helper, compile_kernel
from undup.kernels.runs import compute_run_positions
from undup.text.fingerprints import FingerprintScheme
from undup.validation.query_ngrams import (
    BYTES_PER_QUERY_TOKEN,
    BatchScan,
    QueryNgramTable,
    build_query_table,
    find_query_ngrams,
)
from undup.validation.tokenized_corpus import DocumentSubset, TokenizedCorpus

MAX_NEAREST_KEEPERS = 16
SCANNED_TOKENS_PER_TASK = 1 << 25


@dataclass(frozen=True)
class NearestKeepers:
    """Pairs, sorted by `document` and then by descending `shared_counts`."""

    document: I64
    keeper: I64
    shared_counts: I64
    ngram_counts: I64
    """The number of distinct n-grams of `document`."""


class _NgramClasses(NamedTuple):
    """Classes of n-grams that occur in the same queries, so that a template is counted once.

    Class `c` occurs in `queries[offsets[c]:offsets[c + 1]]`.
    """

    class_by_ngram: I64
    offsets: I64
    queries: I64


class _TopKeepers(NamedTuple):
    """For each query, a row of keepers by ascending shared count, and the limits on a keeper."""

    shared_counts: I64
    keepers: I64
    min_ranks: I64
    query_ranks: I64
    max_token_counts: I64


class _OverlapAccumulators(NamedTuple):
    """One scanned document's n-gram counts by class and by query, with their nonzero indices."""

    class_counts: I64
    touched_classes: I64
    query_counts: I64
    touched_queries: I64


def find_nearest_keepers(corpus: TokenizedCorpus, documents: I64, is_kept: Bools) -> NearestKeepers:
    """Find up to `MAX_NEAREST_KEEPERS` eligible keepers for each of `documents`."""
    executor, max_ratio = corpus.executor, float(corpus.rule.max_ratio or 2**31)
    token_counts, kept = corpus.token_counts[documents], np.flatnonzero(is_kept)
    queries = corpus.create_subset(
        "query_documents",
        documents,
        max_token_count=np.minimum(token_counts * max_ratio, 2**31).astype(np.int64),
        min_rank=_compute_min_keeper_ranks(corpus, documents),
        rank=corpus.ranks[documents],
    )
    keepers = corpus.create_subset("kept_documents", kept, rank=corpus.ranks[kept], document=kept)
    bytes_per_token = 2 * BYTES_PER_QUERY_TOKEN
    max_query_tokens = executor.large_task_memory_bytes // bytes_per_token
    query_boundaries = compute_batch_boundaries(token_counts, max_query_tokens)
    keeper_boundaries = compute_batch_boundaries(corpus.token_counts[kept], SCANNED_TOKENS_PER_TASK)
    tasks = list(product(pairwise(query_boundaries.tolist()), pairwise(keeper_boundaries.tolist())))
    if not tasks:
        return NearestKeepers(*np.zeros((4, 0), np.int64))
    results = executor.map_tasks(
        "find_nearest_keepers",
        partial(_scan_keepers, queries, keepers, corpus.rule.ngram),
        tasks,
        task_memory_bytes=[
            bytes_per_token * int(token_counts[start:stop].sum()) for (start, stop), _ in tasks
        ],
    )
    query, keeper, shared_counts, ngram_counts = map(
        results.read_column, ("query", "keeper", "shared_count", "ngram_count")
    )
    order = np.lexsort((keeper, -shared_counts, query))
    order = order[~corpus.metadata.crosses_split(documents[query[order]], keeper[order])]
    top = order[compute_run_positions(query[order]) < MAX_NEAREST_KEEPERS]
    return NearestKeepers(documents[query[top]], keeper[top], shared_counts[top], ngram_counts[top])


def _compute_min_keeper_ranks(corpus: TokenizedCorpus, documents: I64) -> I64:
    """Return the first rank of each document's evaluation split, or 0 if it is in none."""
    splits = corpus.metadata.evaluation_splits
    if not len(splits):
        return np.zeros(len(documents), np.int64)
    first_ranks = np.full(splits.max() + 1, len(splits), np.int64)
    np.minimum.at(first_ranks, splits, corpus.ranks)
    first_ranks[0] = 0
    return first_ranks[splits[documents]]


def _scan_keepers(
    queries: DocumentSubset,
    keepers: DocumentSubset,
    ngram_size: int,
    ranges: tuple[tuple[int, int], tuple[int, int]],
) -> ColumnBatch:
    """Compare the `queries` in `ranges[0]` with the `keepers` in `ranges[1]`."""
    query_range, keeper_range = slice(*ranges[0]), ranges[1]
    query_table = build_query_table(
        queries.read_batch(query_range), FingerprintScheme(ngram_size, False)
    )
    classes, query_count = _group_ngrams(query_table), query_range.stop - query_range.start
    top = _TopKeepers(
        shared_counts=np.zeros((query_count, MAX_NEAREST_KEEPERS), np.int64),
        keepers=np.zeros((query_count, MAX_NEAREST_KEEPERS), np.int64),
        min_ranks=queries.read_values("min_rank", query_range),
        query_ranks=queries.read_values("rank", query_range),
        max_token_counts=queries.read_values("max_token_count", query_range),
    )
    accumulator_size = max(len(classes.offsets), query_count + 1)
    accumulators = _OverlapAccumulators(*np.zeros((4, accumulator_size), np.int64))
    for batch_range, batch in keepers.iterate_batches(*keeper_range):
        ranks, documents = (keepers.read_values(name, batch_range) for name in ("rank", "document"))
        scan = query_table.prepare_scan(batch)
        _update_top_keepers(scan, ranks, documents, classes, top, accumulators)
    rows, columns = np.nonzero(top.shared_counts)
    return {
        "query": query_range.start + rows,
        "keeper": top.keepers[rows, columns],
        "shared_count": top.shared_counts[rows, columns],
        "ngram_count": np.diff(query_table.offsets)[rows],
    }


def _group_ngrams(table: QueryNgramTable) -> _NgramClasses:
    ngram_counts = np.diff(table.offsets)
    queries = np.repeat(np.arange(len(ngram_counts)), ngram_counts)
    representatives = find_equivalent_ngrams(table.ngram_ids, table.offsets, table.ngram_count)
    is_representative = representatives == np.arange(table.ngram_count)
    class_by_ngram = (np.cumsum(is_representative) - 1)[representatives]
    postings = np.flatnonzero(is_representative[table.ngram_ids])
    posting_classes = class_by_ngram[table.ngram_ids[postings]]
    order = np.argsort(posting_classes, kind="stable")
    offsets = compute_offsets(np.bincount(posting_classes))
    return _NgramClasses(class_by_ngram, offsets, queries[postings[order]])


@compile_kernel
def _update_top_keepers(
    scan: BatchScan,
    ranks: I64,
    documents: I64,
    classes: _NgramClasses,
    top: _TopKeepers,
    accumulators: _OverlapAccumulators,
) -> None:
    for index in range(len(ranks)):
        token_count = scan.batch.stops[index] - scan.batch.starts[index]
        ngram_ids = scan.matched_ids[: find_query_ngrams(scan, index)]
        touched_count = _count_overlaps(ngram_ids, classes, accumulators)
        for query in accumulators.touched_queries[:touched_count]:
            is_eligible = top.min_ranks[query] <= ranks[index] < top.query_ranks[query]
            if is_eligible and token_count <= top.max_token_counts[query]:
                _insert_keeper(top, query, accumulators.query_counts[query], documents[index])
            accumulators.query_counts[query] = 0


@compile_helper
def _count_overlaps(
    ngram_ids: U32, classes: _NgramClasses, accumulators: _OverlapAccumulators
) -> int:
    """Count how many of `ngram_ids` each query has. Returns the number of touched queries."""
    class_counts, touched_classes, query_counts, touched_queries = accumulators
    touched_class_count = touched_query_count = 0
    for ngram_id in ngram_ids:
        class_id = touched_classes[touched_class_count] = classes.class_by_ngram[ngram_id]
        touched_class_count += class_counts[class_id] == 0
        class_counts[class_id] += 1
    for class_id in touched_classes[:touched_class_count]:
        for query in classes.queries[classes.offsets[class_id] : classes.offsets[class_id + 1]]:
            touched_queries[touched_query_count] = query
            touched_query_count += query_counts[query] == 0
            query_counts[query] += class_counts[class_id]
        class_counts[class_id] = 0
    return touched_query_count


@compile_helper
def _insert_keeper(top: _TopKeepers, query: int, shared_count: int, keeper: int) -> None:
    """Insert `keeper` into the sorted row of `query`, evicting the lowest shared count."""
    index = 0
    while index < MAX_NEAREST_KEEPERS and top.shared_counts[query, index] < shared_count:
        if index:
            top.shared_counts[query, index - 1] = top.shared_counts[query, index]
            top.keepers[query, index - 1] = top.keepers[query, index]
        index += 1
    if index:
        top.shared_counts[query, index - 1], top.keepers[query, index - 1] = shared_count, keeper
