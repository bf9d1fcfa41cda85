"""Which text of a benchmark's items identifies them, as opposed to text that items share."""

import math
from typing import NamedTuple

import numpy as np

from undup.decontamination.ngram_keys import (
    NGRAM_LENGTH,
    SEED_LENGTH,
    count_frequent_ngrams,
    hash_tokens,
    mask_covered_tokens,
)
from undup.decontamination.sequences import Sequences
from undup.kernels.arrays import I32, I64, U32, U64, Bools
from undup.kernels.jit import compile_inline, compile_kernel, u32, u64

MIN_SHARING_ITEMS = 3
"""A run of `SEED_LENGTH` tokens in this many distinct items is shared text."""
TEMPLATE_FRACTION = 0.2
"""An n-gram in this fraction of the distinct items is part of the benchmark's template."""


class SharedText(NamedTuple):
    """The arrays are indexed by token position."""

    is_shared: Bools
    is_template: Bools
    """Implies `is_shared`."""
    seed_counts: I32
    """The distinct items that have the seed at this position, or 0 if it is not shared."""
    min_template_count: int


class Evidence(NamedTuple):
    ngrams: Sequences
    """For each sequence, the sorted distinct hashes of its n-grams without a shared token."""
    extents: I64
    """For each sequence, the tokens from the start of the first such n-gram to the last's end."""
    has_seed: Bools


class VerbatimRanges(NamedTuple):
    """For each sequence, the token positions of the text that must occur unchanged."""

    starts: I64
    stops: I64
    seed_positions: I64
    """The range's least shared seed, or -1 if the range cannot identify the sequence."""


def find_shared_text(sequences: Sequences, groups: I64) -> SharedText:
    """`groups` numbers the distinct items from 0, and has a value for each sequence."""
    group_count = int(groups.max()) + 1
    min_count = min(MIN_SHARING_ITEMS, max(group_count, 2))
    min_template_count = max(min_count, math.ceil(TEMPLATE_FRACTION * group_count))
    is_template = mask_covered_tokens(
        count_frequent_ngrams(sequences, NGRAM_LENGTH, groups, min_template_count) > 0, NGRAM_LENGTH
    )
    seed_counts = count_frequent_ngrams(sequences, SEED_LENGTH, groups, min_count)
    is_shared = mask_covered_tokens(seed_counts > 0, SEED_LENGTH) | is_template
    return SharedText(is_shared, is_template, seed_counts, min_template_count)


def collect_evidence(sequences: Sequences, is_shared: Bools) -> Evidence:
    count = len(sequences.offsets) - 1
    keys = np.empty(len(sequences.tokens), np.uint64)
    extents, has_seed = np.zeros(count, np.int64), np.zeros(count, np.bool_)
    keys = keys[: _fill_evidence(sequences, is_shared, keys, extents, has_seed)]
    keys.sort()
    is_distinct = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=is_distinct[1:])
    offsets = keys.searchsorted(np.arange(count + 1, dtype=np.uint64) << np.uint64(32))
    offsets -= np.flatnonzero(~is_distinct).searchsorted(offsets)
    return Evidence(Sequences(keys.astype(np.uint32)[is_distinct], offsets), extents, has_seed)


def select_verbatim_ranges(offsets: I64, shared: SharedText, min_lengths: I64) -> VerbatimRanges:
    """Trim the template from the ends of each sequence, if `min_lengths` tokens remain."""
    ranges = VerbatimRanges(offsets[:-1].copy(), offsets[1:].copy(), np.full(len(min_lengths), -1))
    _fill_verbatim_ranges(shared, min_lengths, ranges)
    return ranges


@compile_inline
def hash_ngram(tokens: U32, start: int) -> int:
    """Return the 32-bit hash under which `Evidence.ngrams` stores an n-gram."""
    ngram_hash: int = u32(hash_tokens(tokens, start, start + NGRAM_LENGTH) >> u64(32))
    return ngram_hash


@compile_kernel
def _fill_evidence(
    sequences: Sequences, is_shared: Bools, keys: U64, extents: I64, has_seed: Bools
) -> int:
    """Write each evidence n-gram as its sequence's index followed by its hash."""
    key_count = 0
    for index in range(len(extents)):
        run_length, first_start = 0, -1
        for stop in range(sequences.offsets[index] + 1, sequences.offsets[index + 1] + 1):
            run_length = 0 if is_shared[stop - 1] else run_length + 1
            has_seed[index] |= run_length >= SEED_LENGTH
            if run_length >= NGRAM_LENGTH:
                start = stop - NGRAM_LENGTH
                first_start = start if first_start < 0 else first_start
                extents[index] = stop - first_start
                keys[key_count] = u64(index) << u64(32) | u64(hash_ngram(sequences.tokens, start))
                key_count += 1
    return key_count


@compile_kernel
def _fill_verbatim_ranges(shared: SharedText, min_lengths: I64, ranges: VerbatimRanges) -> None:
    for index in range(len(min_lengths)):
        start, stop = ranges.starts[index], ranges.stops[index]
        if stop - start < min_lengths[index]:
            continue
        while start < stop and shared.is_template[start]:
            start += 1
        while start < stop and shared.is_template[stop - 1]:
            stop -= 1
        if stop - start >= min_lengths[index]:
            ranges.starts[index], ranges.stops[index] = start, stop
        min_count = shared.min_template_count
        for position in range(ranges.starts[index], ranges.stops[index] - SEED_LENGTH + 1):
            if shared.seed_counts[position] < min_count:
                min_count, ranges.seed_positions[index] = shared.seed_counts[position], position
