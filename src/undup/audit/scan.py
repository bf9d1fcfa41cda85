"""An in-memory set-similarity self-join that counts overlaps along posting lists (ScanCount)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from undup.audit.gates import is_eligible
from undup.audit.unit_sets import IndexPairs, UnitSets
from undup.kernels.arrays import I32, I64, compute_offsets
from undup.kernels.jit import compile_kernel, u64

PAIRS_PER_BLOCK = 1 << 18


class _PostingLists(NamedTuple):
    """An inverted index of a `UnitSets`, whose offsets are `entry_offsets`.

    The posting list of entry `e` starts at `documents[list_starts[e]]` and is ascending. It needs
    no end, because a reader stops at the entry's own document.
    """

    entry_offsets: I64
    list_starts: I64
    documents: I32


def iterate_eligible_pairs(sets: UnitSets, min_dice: float) -> Iterator[I64]:
    """Yield blocks of three rows: the earlier document, the later one, and their overlap.

    The result is exact. The time is quadratic in the document frequency of common units.
    """
    return _iterate_pairs(sets, len(sets), min_dice)


def scan_pairs(
    sets: UnitSets, min_dice: float, max_frequency: int | None, min_set_size: int
) -> IndexPairs:
    """Find the eligible pairs whose documents both have at least `min_set_size` units.

    With `max_frequency`, a pair must share a unit of at most that document frequency. That is the
    study's shortcut, which misses every group of more than `max_frequency` copies.
    """
    if max_frequency is None:
        blocks = iterate_eligible_pairs(sets, min_dice)
    else:
        blocks = _iterate_pairs(sets, max_frequency, 0.0)
    first, second, _ = np.concatenate([np.empty((3, 0), np.int64), *blocks], axis=1)
    is_selected = np.minimum(sets.sizes[first], sets.sizes[second]) >= min_set_size
    if max_frequency is not None:
        is_selected &= is_eligible(sets.compute_dice(first, second), min_dice)
    return first[is_selected], second[is_selected]


def _iterate_pairs(sets: UnitSets, max_frequency: int, min_dice: float) -> Iterator[I64]:
    lists = _build_posting_lists(sets, max_frequency)
    overlaps, candidates = np.zeros((2, len(sets)), np.int32)
    next_document = 0
    while next_document < len(sets):
        pairs = np.empty((3, PAIRS_PER_BLOCK + len(sets)), np.int64)
        next_document, pair_count = _fill_block(
            lists, next_document, float(min_dice), overlaps, candidates, pairs
        )
        yield pairs[:, :pair_count]


def _build_posting_lists(sets: UnitSets, max_frequency: int) -> _PostingLists:
    """A unit that is in more than `max_frequency` documents gets an empty list."""
    units, unit_ids = sets.factorized_units
    lengths = np.bincount(unit_ids, minlength=len(units))
    documents = np.sort(unit_ids << 32 | sets.entry_documents).astype(np.int32)
    starts = np.where(lengths <= max_frequency, compute_offsets(lengths)[:-1], len(documents))
    return _PostingLists(sets.offsets, starts[unit_ids], documents)


@compile_kernel
def _fill_block(
    lists: _PostingLists, later: int, min_dice: float, overlaps: I32, candidates: I32, pairs: I64
) -> tuple[int, int]:
    """Join each document from `later` on with all earlier ones, until `pairs` is full.

    Returns the next document and the number of pairs. `overlaps` is all zeros on entry and exit.
    """
    offsets, pair_count = lists.entry_offsets, 0
    while later < len(offsets) - 1 and pair_count < PAIRS_PER_BLOCK:
        candidate_count = 0
        for entry in range(offsets[later], offsets[later + 1]):
            for earlier in lists.documents[lists.list_starts[entry] :]:
                if earlier >= later:
                    break
                if not overlaps[u64(earlier)]:
                    candidates[candidate_count] = earlier
                    candidate_count += 1
                overlaps[u64(earlier)] += 1
        for earlier in candidates[:candidate_count]:
            size_sum = offsets[later + 1] - offsets[later] + offsets[earlier + 1] - offsets[earlier]
            if 2 * overlaps[earlier] / size_sum >= min_dice:
                pairs[0, pair_count], pairs[1, pair_count] = earlier, later
                pairs[2, pair_count] = overlaps[earlier]
                pair_count += 1
            overlaps[earlier] = 0
        later += 1
    return later, pair_count
