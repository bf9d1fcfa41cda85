"""The kernel that compares pairs, one keeper at a time, so that each keeper is indexed once."""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I32, I64, U8, U32, get_scratch_buffer
from undup.kernels.chained_hash_table import ChainedTableBuffers, allocate_chained_buffers
from undup.kernels.hash_table import HashTableBuffers, allocate_table_buffers
from undup.kernels.intrinsics import BLOCK_SIZE
from undup.kernels.jit import compile_inline, compile_kernel, u64
from undup.matching.comparison import DUPLICATE, HELD, NOT_CONTAINED, Comparisons
from undup.matching.containment import (
    NgramCache,
    allocate_ngram_cache,
    build_ngram_index,
    count_novel_tokens,
    get_cached_ngrams,
    index_tokens,
    list_first_positions,
    match_ngrams,
)
from undup.matching.document_batch import DocumentBatch, get_document_view
from undup.matching.guard.alignment import build_run_index
from undup.matching.guard.excerpts import is_excerpt
from undup.matching.guard.verdict import (
    GuardWorkspace,
    allocate_guard_workspace,
    evaluate_guard,
    pack_evidence,
    reset_keeper,
)
from undup.matching.parameters import (
    GUARD_OFF,
    AnnotatedDocument,
    SourceMatchParameters,
    compute_min_count,
    compute_min_overlap,
    get_document_parameters,
)
from undup.schemas.decisions import EXCERPT, OVERLAP, REVISION
from undup.schemas.reasons import (
    FIRST_HOLD_REASON,
    REASON_EXCERPT,
    REASON_GUARD_OFF,
    REASON_SAME_TOKENS,
)
from undup.text.fingerprints import allocate_fingerprint_workspace

COMPARISON_BYTES_PER_TOKEN = 192
"""Task memory per token of the longest document compared."""

NO_PAIR = 1 << 62


class PairScan(NamedTuple):
    """The pairs of one batch, and their results."""

    documents: I64
    keepers: I64
    order: I64
    """The pairs to compare, grouped by keeper."""
    measures_all: bool
    """If true, `results` has a row for each pair. Otherwise it has one for each document."""
    skips_dropped: bool
    verdicts: U8
    """By pair."""
    measured_pairs: I64
    """By row: the pair that it describes, or `NO_PAIR`."""
    results: Comparisons


class _Workspace(NamedTuple):
    cache: NgramCache
    keeper_ngrams: ChainedTableBuffers
    keeper_positions: U32
    keeper_runs: ChainedTableBuffers
    keeper_tokens: ChainedTableBuffers
    novel_tokens: HashTableBuffers
    matches: I32
    guard: GuardWorkspace


def scan_pairs(
    batch: DocumentBatch, scan: PairScan, source_parameters: SourceMatchParameters
) -> None:
    """Fill the last three fields of `scan`."""
    max_tokens = int(batch.token_counts[scan.documents].max(initial=0))
    max_keeper_tokens = int(batch.token_counts[scan.keepers].max(initial=0))
    fingerprints = allocate_fingerprint_workspace("document", max(max_tokens, max_keeper_tokens))
    workspace = _Workspace(
        allocate_ngram_cache(batch.token_counts, scan.documents, max_tokens),
        allocate_chained_buffers("keeper", max_keeper_tokens),
        get_scratch_buffer("keeper_positions", max_keeper_tokens + BLOCK_SIZE, np.uint32),
        allocate_chained_buffers("keeper_runs", max_keeper_tokens),
        allocate_chained_buffers("bucket", max_keeper_tokens),
        allocate_table_buffers("novel_tokens", max_tokens),
        get_scratch_buffer("matches", max_tokens + BLOCK_SIZE, np.int32),
        allocate_guard_workspace(max_tokens, max_keeper_tokens, fingerprints),
    )
    _scan_pairs(batch, scan, source_parameters, workspace)


@compile_inline
def _is_skipped(scan: PairScan, pair: int) -> bool:
    verdicts = scan.results.verdict
    return scan.skips_dropped and (
        verdicts[u64(scan.documents[pair])] == DUPLICATE
        or verdicts[u64(scan.keepers[pair])] == DUPLICATE
    )


@compile_kernel
def _scan_pairs(
    batch: DocumentBatch,
    scan: PairScan,
    source_parameters: SourceMatchParameters,
    workspace: _Workspace,
) -> None:
    scheme, results, cache, index = source_parameters.scheme, scan.results, workspace.cache, 0
    while index < len(scan.order):
        if _is_skipped(scan, scan.order[index]):
            index += 1
            continue
        keeper_index = scan.keepers[scan.order[index]]
        keeper_view = get_document_view(batch, keeper_index)
        keeper_ngrams = build_ngram_index(keeper_view.tokens, scheme.ngram, workspace.keeper_ngrams)
        # Placeholders, until a pair needs the keeper's distinct n-grams, its runs or its tokens.
        keeper = AnnotatedDocument(
            keeper_view.tokens, workspace.keeper_positions[:0], keeper_view.annotations
        )
        keeper_runs = build_run_index(keeper.tokens[:0], workspace.keeper_runs)
        token_table, has_token_table, has_run_index = keeper_ngrams.table, False, False
        while index < len(scan.order) and scan.keepers[scan.order[index]] == keeper_index:
            pair, index = scan.order[index], index + 1
            if _is_skipped(scan, pair):
                continue
            document_index = scan.documents[pair]
            row = pair if scan.measures_all else document_index
            parameters = get_document_parameters(source_parameters, document_index)
            view = get_document_view(batch, document_index)
            hashes, document = get_cached_ngrams(
                cache,
                document_index,
                view,
                scheme.ngram,
                workspace.guard.fingerprints.table_buffers,
            )
            ngram_count, matches = len(hashes), workspace.matches[: len(hashes)]
            min_overlap = compute_min_overlap(ngram_count, parameters)
            overlap = match_ngrams(
                hashes, keeper_ngrams, matches, 0 if scan.measures_all else min_overlap
            )
            scan.verdicts[pair] = NOT_CONTAINED
            if not len(keeper.positions) and (scan.measures_all or overlap >= min_overlap):
                count = list_first_positions(keeper_ngrams, workspace.keeper_positions)
                keeper = AnnotatedDocument(
                    keeper.tokens, workspace.keeper_positions[:count], keeper.annotations
                )
            keeper_ngram_count = len(keeper.positions)
            if scan.measures_all:
                _record_overlap(results, row, overlap, ngram_count, keeper_ngram_count)
            if overlap < min_overlap:
                continue
            # Whether the pair is measured if it is held. If not, that verdict alone is used.
            is_measured = pair < scan.measured_pairs[row] and results.verdict[row] != DUPLICATE
            is_unguarded, reason, evidence = parameters.guard == GUARD_OFF, REASON_GUARD_OFF, u64(0)
            is_mutual = overlap >= compute_min_count(keeper_ngram_count, parameters.threshold)
            kind = REVISION if is_mutual else OVERLAP
            if overlap == ngram_count and is_excerpt(
                document, keeper.tokens, workspace.keeper_ngrams.first_indices, matches
            ):
                is_equal = len(document.tokens) == len(keeper.tokens)
                # Some of a large template's instances have equal token hashes by collision.
                has_collision = is_equal and view.token_checksum != keeper_view.token_checksum
                if has_collision and not is_unguarded:
                    continue
                kind, reason = EXCERPT, REASON_SAME_TOKENS if is_equal else REASON_EXCERPT
            elif not is_unguarded:
                if not has_run_index:
                    keeper_runs = build_run_index(keeper.tokens, workspace.keeper_runs)
                    reset_keeper(workspace.guard)
                    has_run_index = True
                guard_verdict = evaluate_guard(
                    document, keeper, keeper_runs, parameters, is_measured, workspace.guard
                )
                reason, evidence = guard_verdict.reason, pack_evidence(guard_verdict)
            scan.verdicts[pair] = verdict = HELD if reason >= FIRST_HOLD_REASON else DUPLICATE
            if verdict < results.verdict[row] or (
                verdict == results.verdict[row] and pair > scan.measured_pairs[row]
            ):
                continue
            scan.measured_pairs[row], results.verdict[row], results.kind[row] = pair, verdict, kind
            results.reason[row], results.evidence[row], results.novel_words[row] = (
                reason,
                evidence,
                0,
            )
            _record_overlap(results, row, overlap, ngram_count, keeper_ngram_count)
            if kind == EXCERPT:
                continue
            if not has_token_table:
                token_table = index_tokens(keeper.tokens, workspace.keeper_tokens)
                has_token_table = True
            results.novel_words[row] = count_novel_tokens(
                document,
                matches,
                scheme.ngram,
                workspace.keeper_tokens,
                token_table,
                workspace.novel_tokens,
            )


@compile_inline
def _record_overlap(
    results: Comparisons, row: int, overlap: int, ngram_count: int, keeper_ngram_count: int
) -> None:
    results.containment[row] = overlap / max(ngram_count, 1)
    results.jaccard[row] = overlap / max(ngram_count + keeper_ngram_count - overlap, 1)
