"""Evaluation of the rule on given pairs, with document frequencies recounted from the corpus."""

from functools import partial
from itertools import pairwise

import numpy as np

from undup.engine.executor import ColumnBatch
from undup.kernels.arrays import I32, I64, compute_batch_boundaries
from undup.kernels.runs import mask_run_starts
from undup.matching.comparison import Comparisons
from undup.matching.document_batch import DocumentBatch
from undup.matching.pair_comparison import compare_pairs
from undup.matching.parameters import GUARD_OFF, SourceMatchParameters
from undup.validation.query_ngrams import BYTES_PER_QUERY_TOKEN, TokenBatch, build_query_table
from undup.validation.recount import CountedDocuments, recount_annotations
from undup.validation.tokenized_corpus import DocumentSubset, TokenizedCorpus


def recompare_pairs(
    corpus: TokenizedCorpus, counted_documents: CountedDocuments, documents: I64, keepers: I64
) -> Comparisons:
    """Each task takes the pairs that fit in its memory, and scans the corpus for their n-grams."""
    comparisons, token_counts = Comparisons.create_zeros(len(documents)), corpus.token_counts
    is_copy = corpus.first_copies[documents] == corpus.first_copies[keepers]
    comparisons.mark_copies(is_copy & corpus.has_text[documents])
    order = np.flatnonzero(~is_copy)
    if not len(order):
        return comparisons
    order = order[np.argsort(keepers[order], kind="stable")]
    # A copy inherits the decision on its representative, so that document's settings apply.
    documents, keepers = corpus.representatives[documents[order]], keepers[order]
    pair_sizes = token_counts[documents].astype(np.int64)
    pair_sizes += token_counts[keepers] * mask_run_starts(keepers)
    executor, metadata = corpus.executor, corpus.metadata
    balanced_size = int(pair_sizes.sum()) // executor.worker_count + 1 + pair_sizes.max()
    max_task_size = min(executor.large_task_memory_bytes // BYTES_PER_QUERY_TOKEN, balanced_size)
    boundaries = compute_batch_boundaries(pair_sizes, max_task_size).tolist()
    tasks = [slice(start, stop) for start, stop in pairwise(boundaries)]
    parameters = SourceMatchParameters.from_rule(
        corpus.rule, metadata.source_names, np.zeros(0, np.int32)
    )
    paired = np.union1d(documents, keepers)
    subset = corpus.create_subset(
        "paired_documents", paired, source=metadata.source_indices[paired]
    )
    document_indices, keeper_indices = paired.searchsorted(documents), paired.searchsorted(keepers)
    results = executor.map_tasks(
        "recount_ngrams",
        partial(_compare_batch, subset, counted_documents, parameters),
        [(document_indices[task], keeper_indices[task]) for task in tasks],
        task_memory_bytes=[
            _estimate_task_bytes(pair_sizes[task], token_counts[keepers[task]]) for task in tasks
        ],
    )
    comparisons.assign_rows(order, Comparisons(*map(results.read_column, Comparisons._fields)))
    return comparisons


def _estimate_task_bytes(pair_sizes: I64, keeper_token_counts: I32) -> int:
    """`pair_sizes` can omit the task's first keeper, and the longest one needs scratch buffers."""
    return BYTES_PER_QUERY_TOKEN * max(int(pair_sizes.sum()), 4 * int(keeper_token_counts.max()))


def _compare_batch(
    subset: DocumentSubset,
    counted_documents: CountedDocuments,
    parameters: SourceMatchParameters,
    pair_indices: tuple[I64, I64],
) -> ColumnBatch:
    """`pair_indices` has the documents' and the keepers' indices in `subset`."""
    indices, local_indices = np.unique(np.concatenate(pair_indices), return_inverse=True)
    batch = subset.read_batch(indices, includes_headers=True)
    token_counts = subset.read_values("token_count", indices)
    without_headers = TokenBatch(batch.tokens, batch.stops - token_counts, batch.stops)
    query_table = build_query_table(without_headers, parameters.scheme)
    if (parameters.guards != GUARD_OFF).any():
        annotations = recount_annotations(query_table, counted_documents)
    else:
        annotations = np.zeros_like(query_table.ngram_ids, np.uint16)
    document_batch = DocumentBatch(
        batch.tokens,
        np.append(0, batch.stops),
        token_counts,
        annotations,
        query_table.offsets,
    )
    parameters = parameters._replace(source_indices=subset.read_values("source", indices))
    documents, keepers = local_indices.reshape(2, -1)
    return compare_pairs(document_batch, documents, keepers, parameters)._asdict()
