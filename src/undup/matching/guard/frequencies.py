"""What the frequencies of a pair's fingerprints tell: its cluster size, navigation and slots."""

from typing import NamedTuple

from undup.kernels.arrays import I64, U16, U32, Array, Bools
from undup.kernels.intrinsics import BLOCK_SIZE, bit_count, mask_less_than
from undup.kernels.jit import compile_helper, compile_inline, i64, u64
from undup.matching.guard.changes import get_unshared_size
from undup.matching.parameters import AnnotatedDocument, MatchParameters, compute_min_overlap
from undup.schemas.annotations import CORPUS_BOILERPLATE, DOCUMENT_FREQUENCY_MASK
from undup.text.anchors import ANCHOR_LENGTH
from undup.text.fingerprints import (
    FingerprintScheme,
    FingerprintWorkspace,
    is_long_document,
    locate_fingerprints,
)

_CLUSTER_QUANTILE_DIVISOR = 4


class _Spans(NamedTuple):
    """Fingerprints of one `length`, in ascending order of position."""

    positions: U32
    annotations: U16
    length: int


Fingerprints = tuple[_Spans, _Spans]
"""A document's sampled n-grams and, if it is long, its anchors."""


@compile_helper
def load_fingerprints(
    document: AnnotatedDocument,
    scheme: FingerprintScheme,
    workspace: FingerprintWorkspace,
    buffer: U32,
    counts: I64,
) -> Fingerprints:
    """`buffer` and `counts` cache a long document's positions, unless `counts[0]` is 0."""
    positions, annotations = document.positions, document.annotations
    ngram_count = count = len(positions)
    if is_long_document(len(document.tokens), scheme):
        if counts[0] == 0:
            counts[0], counts[1] = locate_fingerprints(document.tokens, scheme, workspace)
            for index in range(counts[1]):
                buffer[u64(index)] = workspace.positions[u64(index)]
        positions, ngram_count, count = buffer, counts[0], counts[1]
    return (
        _Spans(positions[:ngram_count], annotations[:ngram_count], scheme.ngram),
        _Spans(positions[ngram_count:count], annotations[ngram_count:count], i64(ANCHOR_LENGTH)),
    )


@compile_inline
def _find_overlapping(spans: _Spans, start: int, stop: int) -> tuple[int, int]:
    """Return the index range of those that overlap `start:stop`, or span it if it is empty."""
    low, high = 0, len(spans.positions)
    while low < high:
        middle = (low + high) >> 1
        if i64(spans.positions[u64(middle)]) + spans.length <= start:
            low = middle + 1
        else:
            high = middle
    while high < len(spans.positions) and i64(spans.positions[u64(high)]) < stop:
        high += 1
    return low, high


@compile_helper
def copy_intact_annotations(fingerprints: Fingerprints, changes: Array, buffer: U16) -> int:
    """Copy the annotations of the fingerprints that no change overlaps, and return their count."""
    count = 0
    for spans in fingerprints:
        start = 0
        for index in range(len(changes) + 1):
            stop = next_start = len(spans.positions)
            if index < len(changes):
                stop, next_start = _find_overlapping(
                    spans, changes[index].start, changes[index].stop
                )
            for offset in range(stop - start):
                buffer[u64(count + offset)] = spans.annotations[u64(start + offset)]
            count, start = count + max(stop - start, 0), next_start
    return count


@compile_inline
def _count_own(annotations: U16) -> int:
    count = 0
    for index in range(len(annotations)):
        count += annotations[index] & CORPUS_BOILERPLATE == 0
    return count


@compile_helper
def is_own_text_contained(
    fingerprints: Fingerprints, intact: U16, parameters: MatchParameters
) -> bool:
    own_count = _count_own(fingerprints[0].annotations) + _count_own(fingerprints[1].annotations)
    return _count_own(intact) >= compute_min_overlap(own_count, parameters)


@compile_helper
def estimate_cluster_size(buffer: U16, count: int) -> int:
    """Estimate how many documents have the text of the `count` annotations in `buffer`.

    The estimate is a low quantile, since common phrases are more frequent than the text that they
    are in. It is found bit by bit, because counting vectorizes and a histogram does not. `buffer`
    is overwritten, up to `BLOCK_SIZE` entries beyond `count`.
    """
    for index in range(count):
        buffer[u64(index)] &= DOCUMENT_FREQUENCY_MASK
    for index in range(BLOCK_SIZE):
        buffer[u64(count + index)] = DOCUMENT_FREQUENCY_MASK
    rank, cluster_size = count // _CLUSTER_QUANTILE_DIVISOR, 0
    bit = (DOCUMENT_FREQUENCY_MASK + 1) // 2 if count else 0
    while bit:
        lower_count = 0
        for offset in range(0, count, BLOCK_SIZE):
            lower_count += bit_count(mask_less_than(buffer, offset, cluster_size + bit))
        cluster_size += bit * (lower_count <= rank)
        bit //= 2
    return max(cluster_size, 2)


@compile_helper
def measure_navigation(
    changes: Array,
    tokens: U32,
    keeper_tokens: U32,
    fingerprints: Fingerprints,
    boilerplate_bit: int,
    cluster_size: int,
    is_navigation: Bools,
) -> None:
    """Set `has_navigation` and `own_size`. `is_navigation` is scratch, indexed by token.

    Navigation is boilerplate in at least twice `cluster_size` documents.
    """
    for change in changes:
        start, stop = i64(change.start), i64(change.stop)
        if start == stop:
            continue
        for position in range(start, stop):
            is_navigation[u64(position)] = False
        for spans in fingerprints:
            low, high = _find_overlapping(spans, start, stop)
            for index in range(low, high):
                annotation, first = spans.annotations[index], i64(spans.positions[index])
                frequency = annotation & DOCUMENT_FREQUENCY_MASK
                if annotation & boilerplate_bit and frequency >= 2 * cluster_size:
                    for position in range(first, first + spans.length):
                        is_navigation[u64(position)] = True
        keeper_span = keeper_tokens[change.keeper_start : change.keeper_stop]
        for position in range(start, stop):
            if is_navigation[u64(position)]:
                change.has_navigation = True
                change.own_size -= get_unshared_size(tokens, position, keeper_span)


@compile_helper
def _is_usual_text(fingerprints: Fingerprints, start: int, stop: int, cluster_size: int) -> bool:
    """Return whether the range's rarest fingerprint is within a factor of 2 of `cluster_size`."""
    min_frequency = 2 * cluster_size
    for spans in fingerprints:
        low, high = _find_overlapping(spans, start, stop)
        for index in range(low, high):
            min_frequency = min(min_frequency, spans.annotations[index] & DOCUMENT_FREQUENCY_MASK)
    return cluster_size < 2 * min_frequency < 4 * cluster_size


@compile_helper
def mark_slots(
    changes: Array, fingerprints: Fingerprints, keeper_fingerprints: Fingerprints, cluster_size: int
) -> None:
    """A change is an edit if exactly one side has the cluster's usual text, and else a slot."""
    for change in changes:
        change.is_slot = _is_usual_text(
            fingerprints, change.start, change.stop, cluster_size
        ) == _is_usual_text(
            keeper_fingerprints, change.keeper_start, change.keeper_stop, cluster_size
        )
