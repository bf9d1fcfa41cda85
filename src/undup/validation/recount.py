"""The document frequencies of query fingerprints, counted in one scan of the corpus.

This is independent of the inverted index on purpose, so that `verify` can detect its errors.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I32, I64, U16, Bools
from undup.kernels.jit import compile_kernel
from undup.kernels.runs import mask_run_starts
from undup.matching.parameters import FRACTION_TOLERANCE
from undup.schemas.annotations import BOILERPLATE, CORPUS_BOILERPLATE, DOCUMENT_FREQUENCY_MASK
from undup.validation.query_ngrams import BatchScan, QueryNgramTable, find_query_ngrams
from undup.validation.tokenized_corpus import DocumentSubset, TokenizedCorpus

_CORPUS_FREQUENCY, _LAST_SOURCE, _SOURCE_FREQUENCY, _IS_SOURCE_BOILERPLATE = range(4)
"""The columns of the counters, which have one row for each query n-gram."""


@dataclass(frozen=True)
class CountedDocuments:
    """The documents that count towards document frequencies, sorted by source."""

    subset: DocumentSubset
    min_corpus_frequency: int
    """The document frequency from which an n-gram is boilerplate of the corpus."""


class _CountedColumns(NamedTuple):
    """The columns of `CountedDocuments.subset`, for one batch."""

    source: I32
    min_source_frequency: I64
    counts_in_corpus: Bools


def select_counted_documents(corpus: TokenizedCorpus, purpose: str = "pairs") -> CountedDocuments:
    """Copies count once in each source that has them, and once in the corpus."""
    rule, sources, first_copies = corpus.rule, corpus.metadata.source_indices, corpus.first_copies
    documents = np.flatnonzero(corpus.has_text)
    documents = documents[np.lexsort((first_copies[documents], sources[documents]))]
    documents = documents[mask_run_starts(sources[documents], first_copies[documents])]
    counts_in_corpus = np.zeros(len(documents), np.bool_)
    counts_in_corpus[np.unique(first_copies[documents], return_index=True)[1]] = True

    def compute_min_frequency(document_count: int) -> int:
        frequency = math.ceil(document_count * rule.frame_share - FRACTION_TOLERANCE)
        return max(frequency, rule.frame_min)

    sources = sources[documents].astype(np.int32)
    min_frequencies = [*map(compute_min_frequency, np.bincount(sources).tolist())]
    columns = _CountedColumns(
        sources, np.array(min_frequencies, np.int64)[sources], counts_in_corpus
    )
    subset = corpus.create_subset(f"counted_documents-{purpose}", documents, **columns._asdict())
    return CountedDocuments(subset, compute_min_frequency(int(counts_in_corpus.sum())))


def recount_annotations(query_table: QueryNgramTable, counted_documents: CountedDocuments) -> U16:
    """Return an annotation for each of `query_table.ngram_ids`, with the bits the guard reads."""
    counters, subset = np.zeros((query_table.ngram_count, 4), np.int32), counted_documents.subset
    for batch_range, batch in subset.iterate_batches(0, len(subset)):
        columns = (subset.read_values(name, batch_range) for name in _CountedColumns._fields)
        _count_frequencies(query_table.prepare_scan(batch), _CountedColumns(*columns), counters)
    frequencies = counters[:, _CORPUS_FREQUENCY]
    annotations = np.minimum(frequencies, DOCUMENT_FREQUENCY_MASK).astype(np.uint16)
    is_corpus_boilerplate = frequencies >= counted_documents.min_corpus_frequency
    annotations[is_corpus_boilerplate] |= CORPUS_BOILERPLATE | BOILERPLATE
    annotations[counters[:, _IS_SOURCE_BOILERPLATE] > 0] |= BOILERPLATE
    return annotations[query_table.ngram_ids]


@compile_kernel
def _count_frequencies(scan: BatchScan, columns: _CountedColumns, counters: I32) -> None:
    """Documents are sorted by source, so an n-gram needs a counter only for the current source."""
    for document in range(len(columns.source)):
        source, min_frequency = columns.source[document], columns.min_source_frequency[document]
        for ngram_id in scan.matched_ids[: find_query_ngrams(scan, document)]:
            is_same_source = counters[ngram_id, _LAST_SOURCE] == source
            source_frequency = counters[ngram_id, _SOURCE_FREQUENCY] * is_same_source + 1
            counters[ngram_id, _LAST_SOURCE] = source
            counters[ngram_id, _SOURCE_FREQUENCY] = source_frequency
            counters[ngram_id, _CORPUS_FREQUENCY] += columns.counts_in_corpus[document]
            counters[ngram_id, _IS_SOURCE_BOILERPLATE] |= source_frequency >= min_frequency
