"""Kernels that hash and count the n-grams of token sequences.

A key is the high bits of an n-gram's hash, followed by a label such as a pattern's index.
"""

from typing import Any

import numpy as np

from undup.decontamination.sequences import Sequences
from undup.kernels.arrays import I32, I64, U32, U64, Array, Bools
from undup.kernels.jit import compile_inline, compile_kernel, u64

NGRAM_LENGTH = 3
"""The tokens in the n-grams that the score counts."""
SEED_LENGTH = 6
"""The tokens in a seed: a run that an item and a passage must share to be compared at all."""

MAX_LABEL = (1 << 24) - 1
LABEL_MASK: Any = np.uint64(MAX_LABEL)
HASH_MASK: Any = ~LABEL_MASK
HASH_BASE: Any = np.uint64(0x9E3779B97F4A7C15)


@compile_inline
def hash_tokens(tokens: U32, start: int, stop: int) -> int:
    """Return the polynomial hash of `tokens[start:stop]`, whose high bits are the best mixed."""
    result: int = u64(0)
    for position in range(start, stop):
        result = (result + u64(tokens[u64(position)])) * HASH_BASE
    return result


@compile_inline
def find_lower_bound(values: Array, start: int, stop: int, value: int) -> int:
    """Return the first index of the ascending `values[start:stop]` with at least `value`."""
    while start < stop:
        middle = (start + stop) >> 1
        if values[u64(middle)] < value:
            start = middle + 1
        else:
            stop = middle
    return start


def hash_ranges(tokens: U32, starts: I64, stops: I64) -> U64:
    hashes = np.empty(len(starts), np.uint64)
    _hash_ranges(tokens, starts, stops, hashes)
    return hashes


def hash_sequences(sequences: Sequences) -> U64:
    return hash_ranges(sequences.tokens, sequences.offsets[:-1], sequences.offsets[1:])


def build_keys(sequences: Sequences, length: int, labels: I64, is_excluded: Bools) -> U64:
    """Return a key for each n-gram of `length` tokens that are not `is_excluded`, in order."""
    keys = np.empty(len(sequences.tokens), np.uint64)
    return keys[: _fill_keys(sequences, length, labels, is_excluded, keys)]


def count_frequent_ngrams(sequences: Sequences, length: int, labels: I64, min_count: int) -> I32:
    """For each position, count the distinct `labels` of the sequences that have its n-gram.

    A count under `min_count` is returned as 0.
    """
    keys = build_keys(sequences, length, labels, np.zeros(len(sequences.tokens), np.bool_))
    keys.sort()
    frequent_keys = keys[: _reduce_to_counts(keys, min_count)].copy()
    del keys
    counts = np.zeros(len(sequences.tokens), np.int32)
    _look_up_counts(sequences, length, frequent_keys, counts)
    return counts


def mask_covered_tokens(is_ngram_start: Bools, length: int) -> Bools:
    """Return which tokens lie in an n-gram of `length` tokens that starts at a true position."""
    is_covered = is_ngram_start.copy()
    for shift in range(1, length):
        is_covered[shift:] |= is_ngram_start[:-shift]
    return is_covered


@compile_kernel
def _hash_ranges(tokens: U32, starts: I64, stops: I64, hashes: U64) -> None:
    for index in range(len(starts)):
        hashes[index] = hash_tokens(tokens, starts[index], stops[index])


@compile_kernel
def _fill_keys(
    sequences: Sequences, length: int, labels: I64, is_excluded: Bools, keys: U64
) -> int:
    key_count = 0
    for index in range(len(labels)):
        run_length = 0
        for stop in range(sequences.offsets[index] + 1, sequences.offsets[index + 1] + 1):
            run_length = 0 if is_excluded[stop - 1] else run_length + 1
            if run_length >= length:
                ngram_hash = hash_tokens(sequences.tokens, stop - length, stop) & HASH_MASK
                keys[key_count] = ngram_hash | u64(labels[index])
                key_count += 1
    return key_count


@compile_kernel
def _reduce_to_counts(keys: U64, min_count: int) -> int:
    """Overwrite the sorted `keys` with one key per frequent hash, labelled with its count."""
    start = frequent_count = 0
    while start < len(keys):
        ngram_hash, label_count, stop = keys[start] & HASH_MASK, 1, start + 1
        while stop < len(keys) and keys[stop] & HASH_MASK == ngram_hash:
            label_count += keys[stop] != keys[stop - 1]
            stop += 1
        if label_count >= min_count:
            keys[frequent_count] = ngram_hash | u64(label_count)
            frequent_count += 1
        start = stop
    return frequent_count


@compile_kernel
def _look_up_counts(sequences: Sequences, length: int, frequent_keys: U64, counts: I32) -> None:
    for index in range(1, len(sequences.offsets)):
        for start in range(sequences.offsets[index - 1], sequences.offsets[index] - length + 1):
            ngram_hash = hash_tokens(sequences.tokens, start, start + length) & HASH_MASK
            slot = find_lower_bound(frequent_keys, 0, len(frequent_keys), ngram_hash)
            if slot < len(frequent_keys) and frequent_keys[slot] & HASH_MASK == ngram_hash:
                counts[start] = frequent_keys[slot] & LABEL_MASK
