"""Decides which missed duplicates the search was bound to find, by recounting their fingerprints.

Eligibility depends on how many earlier documents have a fingerprint, which a recount only bounds.
So this is a sufficient condition: the pair is eligible whichever of the frequent ones are common.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from undup.engine.dataset import ColumnBatch
from undup.join.eligibility import ELIGIBILITY_RULE
from undup.kernels.arrays import F64, I64, Bools, compute_batch_boundaries
from undup.schemas.annotations import DOCUMENT_FREQUENCY_MASK
from undup.text.fingerprints import MIN_LONG_TOKENS, FingerprintScheme, is_searched_exhaustively
from undup.validation.query_ngrams import BYTES_PER_QUERY_TOKEN, build_query_table
from undup.validation.recount import CountedDocuments, recount_annotations, select_counted_documents
from undup.validation.tokenized_corpus import DocumentSubset, TokenizedCorpus

_MAX_RARE_FREQUENCY = ELIGIBILITY_RULE.max_rare_holders // 4
"""A text counts once in a frequency, but its exempt copy and each split's are holders too."""


def mask_eligible_pairs(corpus: TokenizedCorpus, documents: I64, keepers: I64) -> Bools:
    """The keepers must contain the documents."""
    rule, names, executor = corpus.rule, corpus.metadata.source_names, corpus.executor
    sources = corpus.metadata.source_indices[documents]
    is_eligible: Bools = np.array(
        [is_searched_exhaustively(rule, name) for name in names], np.bool_
    )[sources]
    if is_eligible.all():
        return is_eligible
    thresholds = np.array([*map(rule.get_threshold, names)], np.float64)[sources]
    subset = corpus.create_subset("missed_pairs", np.stack([documents, keepers], axis=1).ravel())
    pair_bytes = BYTES_PER_QUERY_TOKEN * (
        corpus.token_counts[documents].astype(np.int64) + corpus.token_counts[keepers]
    )
    batches = [
        slice(*bounds)
        for bounds in pairwise(
            compute_batch_boundaries(pair_bytes, executor.large_task_memory_bytes).tolist()
        )
    ]
    results = executor.map_tasks(
        "recount_ngrams-misses",
        partial(
            _check_batch,
            subset,
            select_counted_documents(corpus, "misses"),
            FingerprintScheme.from_rule(rule),
        ),
        [(batch, thresholds[batch]) for batch in batches],
        task_memory_bytes=[int(pair_bytes[batch].sum()) for batch in batches],
    )
    is_eligible |= results.read_column("is_eligible")
    return is_eligible


def _check_batch(
    subset: DocumentSubset,
    counted_documents: CountedDocuments,
    scheme: FingerprintScheme,
    task: tuple[slice, F64],
) -> ColumnBatch:
    pairs, thresholds = task
    batch = subset.read_batch(slice(2 * pairs.start, 2 * pairs.stop))
    table, is_long = (
        build_query_table(batch, scheme),
        scheme.has_anchors & (batch.stops - batch.starts >= MIN_LONG_TOKENS),
    )
    is_rare = (
        recount_annotations(table, counted_documents) & DOCUMENT_FREQUENCY_MASK
        <= _MAX_RARE_FREQUENCY
    )
    is_eligible = np.zeros(len(thresholds), np.bool_)
    for pair, threshold in enumerate(thresholds.tolist()):
        (start, keeper_start, keeper_stop), anchor_start = (
            table.offsets[2 * pair : 2 * pair + 3],
            table.anchor_offsets[2 * pair],
        )
        uses_anchors = is_long[2 * pair] or is_long[2 * pair + 1]
        rows = slice(anchor_start, keeper_start) if uses_anchors else slice(start, anchor_start)
        is_shared = np.isin(table.ngram_ids[rows], table.ngram_ids[keeper_start:keeper_stop])
        rare_overlap = np.count_nonzero(is_shared & is_rare[rows])
        max_rare_count = rare_overlap + np.count_nonzero(~is_shared)
        min_fraction = ELIGIBILITY_RULE.overlap_fraction * threshold
        is_eligible[pair] = (
            rare_overlap >= max(min_fraction * max_rare_count, 1)
            and is_shared.mean() >= min_fraction
        )
    return {"is_eligible": is_eligible}
