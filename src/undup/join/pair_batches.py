"""Divides candidate pairs among tasks, so that few documents are fetched by more than one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from undup.engine.memory_plan import compute_task_size
from undup.kernels.arrays import I32, I64, compute_offsets
from undup.kernels.hash_table import (
    HashTableBuffers,
    allocate_table_buffers,
    create_table,
    intern_key,
)
from undup.kernels.jit import compile_kernel, u64
from undup.kernels.runs import mask_run_starts

# A batch's cost is in tokens: those of its distinct documents, and a part of each pair's document.
_DOCUMENT_OVERHEAD_TOKENS = 64
_PAIR_OVERHEAD_TOKENS = 8
_PAIR_TOKEN_DIVISOR = 4
_BYTES_PER_BATCH_TOKEN = 32
_MIN_BATCH_TOKENS = 1 << 21
_LONG_KEEPER_RATIO = 8


class PairBatch(NamedTuple):
    pairs: I64
    """Indices of pairs, grouped by document or by keeper."""
    document_ids: I64
    """The distinct ids on both sides, in no particular order."""


def _order_pairs(documents: I64, keepers: I64, token_counts: I32) -> I64:
    """Keep pairs grouped by document, unless the keeper is much longer.

    So a book is fetched once for all of its sentences, and either way a pair costs at most a few
    times its document's tokens.
    """
    has_long_keeper = token_counts.take(keepers) // _LONG_KEEPER_RATIO > token_counts.take(
        documents
    )
    by_document, by_keeper = np.flatnonzero(~has_long_keeper), np.flatnonzero(has_long_keeper)
    # The documents of a cluster mostly have the same lowest keeper, which brings them together.
    starts = np.flatnonzero(mask_run_starts(documents.take(by_document)))
    groups = np.argsort(np.minimum.reduceat(keepers.take(by_document), starts), kind="stable")
    sizes = np.diff(starts, append=len(by_document))[groups]
    shifts = np.repeat(starts[groups] - compute_offsets(sizes)[:-1], sizes)
    return np.concatenate(
        [
            by_document.take(np.arange(len(shifts)) + shifts),
            by_keeper[np.argsort(keepers.take(by_keeper), kind="stable")],
        ]
    )


def generate_batches(
    documents: I64, keepers: I64, token_counts: I32, task_memory_bytes: int
) -> Iterator[PairBatch]:
    """Divide pairs that are grouped by document."""
    order = _order_pairs(documents, keepers, token_counts)
    max_cost = compute_task_size(
        int(token_counts.take(documents).sum()),
        task_memory_bytes // _BYTES_PER_BATCH_TOKEN,
        _MIN_BATCH_TOKENS,
    )
    max_id_count = min(max_cost // _DOCUMENT_OVERHEAD_TOKENS, 2 * len(order)) + 2
    buffers = allocate_table_buffers(None, max_id_count)
    while len(order):
        pair_count, id_count = _fill_batch(
            documents, keepers, order, token_counts, max_cost, buffers, max_id_count
        )
        yield PairBatch(order[:pair_count], buffers.keys[:id_count].astype(np.int64))
        order = order[pair_count:]


@compile_kernel
def _fill_batch(
    documents: I64,
    keepers: I64,
    order: I64,
    token_counts: I32,
    max_cost: int,
    buffers: HashTableBuffers,
    max_id_count: int,
) -> tuple[int, int]:
    """Take pairs until their cost exceeds `max_cost`. Returns the counts of pairs and of ids."""
    table, pair_count, id_count, cost = create_table(buffers, max_id_count), 0, 0, 0
    while pair_count < len(order) and cost <= max_cost:
        pair, pair_count = u64(order[pair_count]), pair_count + 1
        cost += token_counts[u64(documents[pair])] // _PAIR_TOKEN_DIVISOR + _PAIR_OVERHEAD_TOKENS
        for document in (documents[pair], keepers[pair]):
            if intern_key(table, u64(document), id_count) == id_count:
                cost += token_counts[u64(document)] + _DOCUMENT_OVERHEAD_TOKENS
                id_count += 1
    return pair_count, id_count
