"""Greedy resolution in rank order, with lazy verification of candidate pairs.

A document is dropped for the first of its candidates that is kept and passes verification. Whether
a candidate is kept may depend on pairs that are not verified yet, so each round speculates and
requests the verdicts that it lacked. Speculation only selects what is verified next: the last round
lacks no verdict, so its result is the rule's.
"""

from typing import NamedTuple

from undup.join.budget import SearchBudget
from undup.kernels.arrays import I32, I64, U8, Bools
from undup.kernels.jit import compile_helper, compile_kernel, u64
from undup.matching.comparison import DUPLICATE, HELD, NOT_COMPARED

INELIGIBLE = DUPLICATE + 1
"""The verdict on a keeper that `max_ratio` or an evaluation split rules out. It uses no budget."""

# The bits of a document's state.
DROPPED = 1
SPECULATIVE = 2
"""Whether it is dropped may still change."""
UNPROVEN = 4


class VerificationRound(NamedTuple):
    max_requests: int
    """How many comparisons one document may request."""
    is_optimistic: bool = False
    """Whether to assume that a requested pair will be a duplicate."""
    is_exhaustive: bool = False
    """Whether to request every pair that any outcome of the undecided documents could need."""
    skips_dropped: bool = False
    """Whether a task may leave requested pairs uncompared. See `search_pairs`."""


_UNLIMITED = 2**31


def list_verification_rounds(has_short_lists: bool) -> list[VerificationRound]:
    """The first round resolves nearly everything, even long chains. The last requests nothing.

    If lists are short, so are the candidates of a cluster, and the first round requests them all:
    a task then indexes each keeper once, and skips the documents that it finds to be duplicates.
    """
    return [
        VerificationRound(_UNLIMITED, skips_dropped=True)
        if has_short_lists
        else VerificationRound(1, is_optimistic=True),
        VerificationRound(_UNLIMITED),
        VerificationRound(_UNLIMITED, is_exhaustive=True),
        VerificationRound(_UNLIMITED),
    ]


class CandidateBatch(NamedTuple):
    """Documents in rank order. Row `i` has the candidate pairs `offsets[i]:offsets[i + 1]`."""

    documents: I64
    replaced_documents: I64
    """For an exempt representative, the document that it replaces if that is dropped. Else -1."""
    offsets: I64
    candidates: I64
    verdicts: U8
    is_requested: Bools
    selected_pairs: I64
    """By row: the pair that drops or holds the document, or -1."""
    is_resolved: Bools


class _ScanResult(NamedTuple):
    pair: int
    """The first duplicate, otherwise the first held pair, otherwise -1."""
    has_requests: bool
    is_speculative: bool
    is_budget_exhausted: bool


@compile_kernel
def resolve_in_rank_order(
    batch: CandidateBatch,
    states: U8,
    token_counts: I32,
    verification_round: VerificationRound,
    budget: SearchBudget,
) -> None:
    """Run one round: update `states`, and set `batch.is_requested` for the pairs to verify next."""
    for row in range(len(batch.documents)):
        document, replaced_document = batch.documents[row], batch.replaced_documents[row]
        if replaced_document >= 0:
            states[document] = states[replaced_document] & (DROPPED | SPECULATIVE) ^ DROPPED
        elif not batch.is_resolved[row]:
            max_comparisons = budget.max_compared_tokens // token_counts[document]
            max_comparisons = min(
                max(max_comparisons, budget.min_comparisons), budget.max_comparisons
            )
            scan = _scan_candidates(batch, row, states, verification_round, max_comparisons)
            is_dropped = scan.pair >= 0 and batch.verdicts[scan.pair] == DUPLICATE
            is_dropped |= verification_round.is_optimistic and scan.has_requests
            states[document] = (
                states[document] & UNPROVEN
                | DROPPED * is_dropped
                | SPECULATIVE * scan.is_speculative
                | UNPROVEN * (scan.is_budget_exhausted and not scan.is_speculative)
            )
            batch.selected_pairs[row], batch.is_resolved[row] = scan.pair, not scan.is_speculative


@compile_helper
def _scan_candidates(
    batch: CandidateBatch,
    row: int,
    states: U8,
    verification_round: VerificationRound,
    max_comparisons: int,
) -> _ScanResult:
    held_pair, request_count, is_speculative = -1, 0, False
    for pair in range(batch.offsets[row], batch.offsets[row + 1]):
        keeper_state, verdict = states[u64(batch.candidates[pair])], batch.verdicts[pair]
        if verdict == INELIGIBLE:
            continue
        is_speculative |= keeper_state & SPECULATIVE != 0
        if verification_round.is_exhaustive and keeper_state & SPECULATIVE:
            batch.is_requested[pair] = verdict == NOT_COMPARED
        elif not keeper_state & DROPPED:
            if max_comparisons == 0:
                return _ScanResult(held_pair, request_count > 0, is_speculative, True)
            max_comparisons -= 1
            if verdict == DUPLICATE:
                return _ScanResult(pair, request_count > 0, is_speculative, False)
            if verdict == HELD and held_pair < 0:
                held_pair = pair
            if verdict == NOT_COMPARED:
                batch.is_requested[pair], request_count, is_speculative = (
                    True,
                    request_count + 1,
                    True,
                )
                if request_count == verification_round.max_requests:
                    break
    return _ScanResult(held_pair, request_count > 0, is_speculative, False)
