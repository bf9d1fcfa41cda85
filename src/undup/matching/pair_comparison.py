"""Applies the rule to (document, keeper) pairs of one batch: parts, containment and the guard."""

from collections.abc import Sequence

import numpy as np

from undup.kernels.arrays import I64, U8, U16, argsort_stable, compute_offsets
from undup.matching.comparison import NOT_COMPARED, NOT_CONTAINED, Comparisons
from undup.matching.document_batch import DocumentBatch
from undup.matching.keeper_scan import NO_PAIR, PairScan, scan_pairs
from undup.matching.parameters import SourceMatchParameters
from undup.matching.parts import check_part_containment
from undup.text.tokenizer import TokenizedBatch


def compare_tokenized(
    tokenized: TokenizedBatch,
    annotations: Sequence[U16],
    documents: I64,
    keepers: I64,
    source_parameters: SourceMatchParameters,
) -> Comparisons:
    """Compare pairs of indices into `tokenized`, which may be copies, given their `annotations`."""
    batch = DocumentBatch(
        tokenized.hashes,
        tokenized.offsets,
        tokenized.token_counts,
        np.concatenate([np.empty(0, np.uint16), *annotations]),
        compute_offsets(np.array([len(values) for values in annotations], np.int64)),
    )
    results = compare_pairs(batch, documents, keepers, source_parameters)
    content_hashes = tokenized.content_hashes.reshape(-1, 2)
    is_copy = (content_hashes[documents] == content_hashes[keepers]).all(axis=1)
    results.mark_copies(is_copy & (content_hashes[documents, 0] != 0))
    return results


def compare_pairs(
    batch: DocumentBatch, documents: I64, keepers: I64, source_parameters: SourceMatchParameters
) -> Comparisons:
    """Measure every pair of indices into `batch`. They must not be copies of each other."""
    return _run_scan(batch, documents, keepers, source_parameters, measures_all=True).results


def search_pairs(
    batch: DocumentBatch,
    documents: I64,
    keepers: I64,
    source_parameters: SourceMatchParameters,
    skips_dropped: bool,
) -> tuple[U8, I64, Comparisons]:
    """Return every pair's verdict, and the indices and measures of those likely to be selected.

    Of a document's pairs, that is the first duplicate, or else the first that is held. With
    `skips_dropped`, a document that is found to be a duplicate is not compared again, nor with.
    """
    scan = _run_scan(batch, documents, keepers, source_parameters, skips_dropped=skips_dropped)
    rows = np.flatnonzero(scan.measured_pairs != NO_PAIR)
    return scan.verdicts, scan.measured_pairs[rows], scan.results.select_rows(rows)


def _run_scan(
    batch: DocumentBatch,
    documents: I64,
    keepers: I64,
    source_parameters: SourceMatchParameters,
    measures_all: bool = False,
    skips_dropped: bool = False,
) -> PairScan:
    # If documents are in rank order, a keeper first appears after its own pairs.
    first_pairs = np.full(len(batch.token_counts), len(keepers))
    np.minimum.at(first_pairs, keepers, np.arange(len(keepers)))
    order = argsort_stable(first_pairs[keepers])
    has_parts = check_part_containment(batch, documents, keepers, order, source_parameters)
    row_count = len(documents) if measures_all else len(batch.token_counts)
    scan = PairScan(
        documents,
        keepers,
        order[has_parts[order]],
        measures_all,
        skips_dropped,
        np.where(has_parts, np.uint8(NOT_COMPARED), np.uint8(NOT_CONTAINED)),
        np.full(row_count, NO_PAIR),
        Comparisons.create_zeros(row_count),
    )
    scan.results.verdict.fill(NOT_CONTAINED)
    scan_pairs(batch, scan, source_parameters)
    return scan
