"""The guard's tests in order, cheapest first. `docs/rule.md` states them in prose."""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I64, U16, U32, Array, Bools, get_scratch_buffer
from undup.kernels.intrinsics import BLOCK_SIZE
from undup.kernels.jit import compile_helper, compile_inline, i64, u64
from undup.matching.guard.alignment import MIN_MATCH_LENGTH, RUN_LENGTH, RunIndex, find_next_match
from undup.matching.guard.changes import CHANGE_DTYPE, NO_REASON, measure_change, set_spans
from undup.matching.guard.frequencies import (
    Fingerprints,
    copy_intact_annotations,
    estimate_cluster_size,
    is_own_text_contained,
    load_fingerprints,
    mark_slots,
    measure_navigation,
)
from undup.matching.guard.scoring import (
    MIN_PHRASE_TOTAL,
    SITE_FRACTION_DIVISOR,
    SUBSTITUTION_WEIGHT,
    classify_content,
    classify_edits,
    exclude_site_navigation,
    get_phrase_size,
    has_enough_weight,
)
from undup.matching.guard.terms import TermBuffers, allocate_term_buffers
from undup.matching.guard.vocabulary import Vocabulary, get_vocabulary
from undup.matching.parameters import GUARD_CORPUS, GUARD_STRICT, AnnotatedDocument, MatchParameters
from undup.schemas.annotations import BOILERPLATE, CORPUS_BOILERPLATE
from undup.schemas.reasons import (
    EVIDENCE_LENGTH_BITS,
    FIRST_HOLD_REASON,
    MAX_EVIDENCE_LENGTH,
    REASON_CHANCE,
    REASON_OWN_TEXT_CONTAINED,
    Verdict,
)
from undup.text.fingerprints import FingerprintWorkspace, compute_max_fingerprints


class GuardWorkspace(NamedTuple):
    changes: Array
    terms: TermBuffers
    vocabulary: Vocabulary
    is_navigation: Bools
    """By token of the document."""
    frequencies: U16
    fingerprints: FingerprintWorkspace
    positions: U32
    keeper_positions: U32
    counts: I64
    keeper_counts: I64
    """Arguments of `load_fingerprints`. The keeper's stay valid until `reset_keeper`."""


def allocate_guard_workspace(
    max_token_count: int, max_keeper_token_count: int, fingerprints: FingerprintWorkspace
) -> GuardWorkspace:
    """`fingerprints` must suffice for both token counts, and is used only as scratch."""
    max_change_count = max_token_count // MIN_MATCH_LENGTH + 2
    max_fingerprint_count = compute_max_fingerprints(max_token_count)
    return GuardWorkspace(
        get_scratch_buffer(
            "guard changes", max_change_count * CHANGE_DTYPE.itemsize, np.uint8
        ).view(CHANGE_DTYPE),
        allocate_term_buffers(max(max_token_count, 2 * max_change_count)),
        get_vocabulary(),
        get_scratch_buffer("guard navigation", max_token_count, np.bool_),
        get_scratch_buffer("guard frequencies", max_fingerprint_count + BLOCK_SIZE, np.uint16),
        fingerprints,
        get_scratch_buffer("guard positions", max_fingerprint_count, np.uint32),
        get_scratch_buffer(
            "guard keeper positions", compute_max_fingerprints(max_keeper_token_count), np.uint32
        ),
        *np.zeros((2, 2), np.int64),
    )


@compile_inline
def reset_keeper(workspace: GuardWorkspace) -> None:
    workspace.keeper_counts[0] = 0


@compile_helper
def _collect_changes(
    tokens: U32,
    keeper_tokens: U32,
    keeper_runs: RunIndex,
    stops_early: bool,
    changes: Array,
    vocabulary: Vocabulary,
) -> tuple[int, bool]:
    """Align the tokens and fill `changes`. Returns their count, and whether they may be navigation.

    The count is -1 if the texts match by chance or, with `stops_early`, once a hold is certain.
    """
    count = nonempty_count = run_token_count = changed_count = phrase_size = weight = 0
    start, keeper_start, may_be_navigation = i64(0), i64(0), True
    while start < len(tokens):
        match = find_next_match(tokens, start, keeper_tokens, keeper_start, keeper_runs)
        if match.start > 0:
            change, count = changes[count], count + 1
            set_spans(change, start, keeper_start, match, len(keeper_tokens))
            measure_change(change, tokens, keeper_tokens, vocabulary)
            nonempty_count += start < match.start
            changed_count += match.start - start
            phrase_size += get_phrase_size(change)
            weight += SUBSTITUTION_WEIGHT * (change.reason != NO_REASON)
            may_be_navigation = changes[0].start < RUN_LENGTH and (
                SITE_FRACTION_DIVISOR * changed_count <= len(tokens)
            )
        run_token_count += match.length * (match.length >= RUN_LENGTH)
        start, keeper_start = match.start + match.length, match.keeper_start + match.length
        if start == len(tokens):
            may_be_navigation &= len(tokens) - changes[count - 1].stop < RUN_LENGTH
        # Each further change but the last has a token and is followed by a match.
        max_count = nonempty_count + (len(tokens) - start + MIN_MATCH_LENGTH) // (
            MIN_MATCH_LENGTH + 1
        )
        is_held = phrase_size >= MIN_PHRASE_TOTAL or has_enough_weight(
            weight, max_count, len(tokens)
        )
        if stops_early and is_held and not may_be_navigation:
            return -1, False
    return count if 2 * run_token_count >= len(tokens) else -1, may_be_navigation


@compile_inline
def _load_keeper_fingerprints(
    keeper: AnnotatedDocument, parameters: MatchParameters, workspace: GuardWorkspace
) -> Fingerprints:
    return load_fingerprints(
        keeper,
        parameters.scheme,
        workspace.fingerprints,
        workspace.keeper_positions,
        workspace.keeper_counts,
    )


@compile_helper
def evaluate_guard(
    document: AnnotatedDocument,
    keeper: AnnotatedDocument,
    keeper_runs: RunIndex,
    parameters: MatchParameters,
    needs_hold_reason: bool,
    workspace: GuardWorkspace,
) -> Verdict:
    """Return the verdict on a document that `keeper` contains, and that is not an excerpt of it.

    Without `needs_hold_reason`, a held document may get any reason that holds.
    """
    tokens, is_corpus = document.tokens, parameters.guard == GUARD_CORPUS
    is_strict, stops_early = parameters.guard == GUARD_STRICT, not (needs_hold_reason or is_corpus)
    count, may_be_navigation = _collect_changes(
        tokens, keeper.tokens, keeper_runs, stops_early, workspace.changes, workspace.vocabulary
    )
    if count < 0:
        return Verdict(REASON_CHANCE, 0, 0, 0, 0)
    changes, may_be_navigation = workspace.changes[:count], may_be_navigation and not is_strict
    needs_frequencies = is_corpus or may_be_navigation
    if not needs_frequencies:
        verdict = classify_content(changes, tokens, keeper.tokens, False, workspace.terms)
        if verdict.reason >= FIRST_HOLD_REASON:
            return verdict
    workspace.counts[0] = 0
    fingerprints = load_fingerprints(
        document, parameters.scheme, workspace.fingerprints, workspace.positions, workspace.counts
    )
    intact_count = copy_intact_annotations(fingerprints, changes, workspace.frequencies)
    intact = workspace.frequencies[:intact_count]
    if is_corpus and is_own_text_contained(fingerprints, intact, parameters):
        return Verdict(REASON_OWN_TEXT_CONTAINED, 0, 0, 0, 0)
    cluster_size = estimate_cluster_size(workspace.frequencies, intact_count)
    measure_navigation(
        changes,
        tokens,
        keeper.tokens,
        fingerprints,
        i64(CORPUS_BOILERPLATE if is_corpus else BOILERPLATE),
        cluster_size,
        workspace.is_navigation,
    )
    if needs_frequencies:
        on_another_site = may_be_navigation and exclude_site_navigation(changes, len(tokens))
        verdict = classify_content(changes, tokens, keeper.tokens, on_another_site, workspace.terms)
        if on_another_site or verdict.reason >= FIRST_HOLD_REASON:
            return verdict
    if cluster_size > 2 or is_strict:
        keeper_fingerprints = _load_keeper_fingerprints(keeper, parameters, workspace)
        mark_slots(changes, fingerprints, keeper_fingerprints, cluster_size)
    return classify_edits(changes, tokens, keeper.tokens, cluster_size, is_strict)


@compile_inline
def _pack_range(start: int, stop: int) -> int:
    is_representable = start < stop and start >> (32 - EVIDENCE_LENGTH_BITS) == 0
    return (
        start << EVIDENCE_LENGTH_BITS | min(stop - start, MAX_EVIDENCE_LENGTH)
    ) * is_representable


@compile_helper
def pack_evidence(verdict: Verdict) -> int:
    """Return the verdict's ranges in the form that `unpack_evidence` reads."""
    keeper_range = _pack_range(verdict.keeper_start, verdict.keeper_stop)
    evidence: int = u64(_pack_range(verdict.start, verdict.stop)) | u64(keeper_range) << u64(32)
    return evidence
