"""Why a contained document is dropped or held: reason codes, their descriptions and evidence."""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I64, U64

REASON_DESCRIPTIONS = {
    "copy": "it is a copy of the keeper",
    "guard_off": "the keeper has most of its text, and the guard is off",
    "same_tokens": "only punctuation, spacing or formatting differs",
    "excerpt": "it is a word-for-word excerpt of the keeper",
    "own_text_contained": "apart from boilerplate, the keeper has most of its text",
    "omission": "the keeper has the same words, with additions or in another order",
    "timestamp": "only a date, time or section number differs",
    "navigation": "it is the same page with other navigation",
    "minor_addition": "the keeper has all of its text but short additions",
    "minor_edits": "the keeper has all of its text but short edits",
    "chance": "it shares short phrases with the keeper, but few longer passages",
    "own_passage": "it has text that the keeper lacks",
    "numbers": "the numbers differ",
    "term": "a term differs throughout",
    "code": "code or a formula differs",
    "negation": "one has a negation that the other lacks",
    "replacement": "the keeper has other text in the same position",
    "end": "its first or last words are replaced",
}
"""In the order of the codes. None is a prefix of another, so a stored reason names its code."""
(
    REASON_COPY,
    REASON_GUARD_OFF,
    REASON_SAME_TOKENS,
    REASON_EXCERPT,
    REASON_OWN_TEXT_CONTAINED,
    REASON_OMISSION,
    REASON_TIMESTAMP,
    REASON_NAVIGATION,
    REASON_MINOR_ADDITION,
    REASON_MINOR_EDITS,
    REASON_CHANCE,
    REASON_OWN_PASSAGE,
    REASON_NUMBERS,
    REASON_TERM,
    REASON_CODE,
    REASON_NEGATION,
    REASON_REPLACEMENT,
    REASON_END,
) = range(len(REASON_DESCRIPTIONS))
REASONS = tuple(REASON_DESCRIPTIONS.values())
FIRST_HOLD_REASON = REASON_CHANCE
"""Lower codes drop the document."""

EVIDENCE_LENGTH_BITS = 4
MAX_EVIDENCE_LENGTH = (1 << EVIDENCE_LENGTH_BITS) - 1
"""Evidence is two token ranges in 64 bits: the document's in the low half, and the keeper's. Each
half is the start above the length, which saturates at this value. 0 is no evidence."""


class Verdict(NamedTuple):
    """A reason code, and its evidence as a token range in each text. A range may be empty."""

    reason: int
    start: int
    stop: int
    keeper_start: int
    keeper_stop: int


def unpack_evidence(evidence: U64) -> tuple[I64, I64]:
    """Return the starts and the lengths, each with a row of (document, keeper) for each pair."""
    halves = np.stack([evidence & 0xFFFF_FFFF, evidence >> 32], axis=1).astype(np.int64)
    return halves >> EVIDENCE_LENGTH_BITS, halves & MAX_EVIDENCE_LENGTH
