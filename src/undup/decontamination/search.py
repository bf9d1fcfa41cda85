"""Seed-and-verify search: a Bloom filter finds seeds, and a sliding window scores each."""

from typing import Any, NamedTuple

import numpy as np

from undup.decontamination.evidence import hash_ngram
from undup.decontamination.ngram_keys import (
    HASH_BASE,
    HASH_MASK,
    LABEL_MASK,
    NGRAM_LENGTH,
    SEED_LENGTH,
    find_lower_bound,
)
from undup.decontamination.sequences import Sequences
from undup.kernels.arrays import I32, I64, LOW_32_BITS, U32, U64, get_scratch_buffer
from undup.kernels.jit import compile_helper, compile_inline, compile_kernel, i64, u64
from undup.kernels.runs import mask_run_starts

_SEEDS_PER_FILTER_WORD = 3
_MIN_FILTER_WORDS = 1 << 11
_MIN_HIT_CAPACITY = 1 << 16
_EXPIRED_TOKEN_FACTOR: Any = np.uint64(pow(int(HASH_BASE), SEED_LENGTH, 1 << 64))


class Patterns(NamedTuple):
    """The token sequences that are searched for. A pattern without evidence is verbatim."""

    sequences: Sequences
    evidence: Sequences
    required_counts: I64
    """The evidence n-grams that a passage must have."""
    window_lengths: I64
    """The maximum tokens of a passage."""
    seed_offsets: I64
    """In a verbatim pattern, the position of its only seed."""


class SeedIndex(NamedTuple):
    keys: U64
    """Sorted, and labelled with their patterns."""
    bloom_filter: U64


class Passages(NamedTuple):
    """The best passage of a document for a pattern, as positions in the batch's tokens."""

    patterns: I64
    documents: I64
    shared_counts: I64
    starts: I64
    stops: I64


def build_seed_index(keys: U64) -> SeedIndex:
    """Sorts `keys` in place."""
    keys.sort()
    keys = keys[mask_run_starts(keys)]
    bloom_filter = np.zeros(max(len(keys) // _SEEDS_PER_FILTER_WORD, _MIN_FILTER_WORDS), np.uint64)
    _fill_filter(keys, bloom_filter)
    return SeedIndex(keys, bloom_filter)


def find_passages(documents: Sequences, patterns: Patterns, seeds: SeedIndex) -> Passages:
    hits, hit_count = np.empty(0, np.int64), _MIN_HIT_CAPACITY
    while hit_count > len(hits):
        hits = get_scratch_buffer("seed hits", hit_count, np.int64)
        hit_count = _find_seed_hits(documents.tokens, patterns, seeds, hits)
    hits = hits[:hit_count]
    hits.sort()
    # A window is longer than its pattern's evidence.
    occurrences = np.empty(patterns.window_lengths[hits >> 32].max(initial=0), np.int32)
    passages = Passages(*np.empty((len(Passages._fields), hit_count), np.int64))
    passage_count = _verify_hits(documents, patterns, hits, occurrences, passages)
    return Passages(*(column[:passage_count] for column in passages))


@compile_inline
def _locate_filter_bits(seed_hash: int, word_count: int) -> tuple[int, int]:
    """Return the index of a word of the blocked Bloom filter, and three bits in it."""
    word_index = (seed_hash >> u64(32)) * u64(word_count) >> u64(32)
    bits = u64(1) << (seed_hash >> u64(24) & u64(63))
    bits |= u64(1) << (seed_hash >> u64(30) & u64(63))
    return word_index, bits | u64(1) << (seed_hash >> u64(36) & u64(63))


@compile_kernel
def _fill_filter(keys: U64, bloom_filter: U64) -> None:
    for key in keys:
        word_index, bits = _locate_filter_bits(key, len(bloom_filter))
        bloom_filter[word_index] |= bits


@compile_kernel
def _find_seed_hits(tokens: U32, patterns: Patterns, seeds: SeedIndex, hits: I64) -> int:
    """Write `pattern << 32 | position` for each seed. The returned count may exceed `hits`."""
    seed_hash, hit_count, bloom_filter = u64(0), 0, seeds.bloom_filter
    for position in range(len(tokens)):
        change = u64(tokens[u64(position)])
        if position >= SEED_LENGTH:
            change -= u64(tokens[u64(position - SEED_LENGTH)]) * _EXPIRED_TOKEN_FACTOR
        seed_hash = (seed_hash + change) * HASH_BASE
        word_index, bits = _locate_filter_bits(seed_hash, len(bloom_filter))
        if bloom_filter[word_index] & bits == bits and position >= SEED_LENGTH - 1:
            start, key = position - SEED_LENGTH + 1, seed_hash & HASH_MASK
            hit_count = _append_hits(tokens, start, key, patterns, seeds.keys, hits, hit_count)
    return hit_count


@compile_helper
def _append_hits(
    tokens: U32, position: int, key: int, patterns: Patterns, keys: U64, hits: I64, hit_count: int
) -> int:
    """A verbatim pattern is compared here, and its hit has the position of its first token."""
    slot, offsets = find_lower_bound(keys, 0, len(keys), key), patterns.sequences.offsets
    while slot < len(keys) and keys[slot] & HASH_MASK == key:
        pattern = i64(keys[slot] & LABEL_MASK)
        start = position - patterns.seed_offsets[pattern]
        is_hit = patterns.required_counts[pattern] > 0
        if not is_hit and start >= 0:
            expected = patterns.sequences.tokens[offsets[pattern] : offsets[pattern + 1]]
            is_hit = _count_equal_tokens(tokens[start:], expected) == len(expected)
        if is_hit and hit_count < len(hits):
            hits[hit_count] = pattern << 32 | start
        hit_count += is_hit
        slot += 1
    return hit_count


@compile_inline
def _count_equal_tokens(left: U32, right: U32) -> int:
    count = 0
    while count < min(len(left), len(right)) and left[count] == right[count]:
        count += 1
    return count


@compile_kernel
def _verify_hits(
    documents: Sequences, patterns: Patterns, hits: I64, occurrences: I32, passages: Passages
) -> int:
    first_hit = passage_count = 0
    offsets, evidence_offsets = patterns.sequences.offsets, patterns.evidence.offsets
    while first_hit < len(hits):
        pattern, position = hits[first_hit] >> 32, hits[first_hit] & LOW_32_BITS
        document = find_lower_bound(documents.offsets, 0, len(documents.offsets), position + 1) - 1
        base, end = documents.offsets[document], documents.offsets[document + 1]
        stop_hit = find_lower_bound(hits, first_hit, len(hits), pattern << 32 | end)
        tokens = documents.tokens[base:end]
        expected = patterns.sequences.tokens[offsets[pattern] : offsets[pattern + 1]]
        evidence = patterns.evidence.tokens[
            evidence_offsets[pattern] : evidence_offsets[pattern + 1]
        ]
        shared_count, start, stop = 0, position - base, position - base + len(expected)
        if len(evidence):
            counts, window_length = occurrences[: len(evidence)], patterns.window_lengths[pattern]
            shared_count, start = _find_best_window(
                tokens, hits[first_hit:stop_hit], base, window_length, evidence, counts
            )
            is_match = shared_count >= patterns.required_counts[pattern]
            if is_match:
                start, stop = _shrink_window(tokens, start, shared_count, evidence, counts)
                start -= _measure_extension(tokens[: start + NGRAM_LENGTH][::-1], expected[::-1])
                stop += _measure_extension(tokens[stop - NGRAM_LENGTH :], expected)
        else:
            is_match = stop <= len(tokens)
        if is_match:
            passages.patterns[passage_count], passages.documents[passage_count] = pattern, document
            passages.starts[passage_count] = base + start
            passages.stops[passage_count] = base + stop
            passages.shared_counts[passage_count] = shared_count
            passage_count += 1
        first_hit = stop_hit
    return passage_count


@compile_helper
def _update_count(tokens: U32, position: int, change: int, evidence: U32, counts: I32) -> int:
    """Add or remove the n-gram at `position`. Return the change in distinct evidence n-grams."""
    ngram_hash = hash_ngram(tokens, position)
    slot = find_lower_bound(evidence, 0, len(evidence), ngram_hash)
    if slot == len(evidence) or evidence[slot] != ngram_hash:
        return 0
    counts[slot] += change
    return change if counts[slot] == max(change, 0) else 0


@compile_helper
def _find_best_window(
    tokens: U32, hits: I64, base: int, window_length: int, evidence: U32, counts: I32
) -> tuple[int, int]:
    """Return the most evidence n-grams of a window around a seed, and the first such window."""
    counts[:] = 0
    low = high = next_start = shared_count = best_count = best_start = 0
    for hit in hits:
        position = (hit & LOW_32_BITS) - base
        if position + SEED_LENGTH > len(tokens):  # The seed runs into the next document.
            break
        for start in range(max(next_start, position + SEED_LENGTH - window_length), position + 1):
            while low < min(start, high):
                shared_count += _update_count(tokens, low, i64(-1), evidence, counts)
                low += 1
            low, high = start, max(start, high)
            while high + NGRAM_LENGTH <= min(start + window_length, len(tokens)):
                shared_count += _update_count(tokens, high, i64(1), evidence, counts)
                high += 1
            if shared_count > best_count:
                best_count, best_start = shared_count, start
        next_start = position + 1
    return best_count, best_start


@compile_helper
def _shrink_window(
    tokens: U32, start: int, shared_count: int, evidence: U32, counts: I32
) -> tuple[int, int]:
    """Return the shortest range from `start` on that has `shared_count` evidence n-grams."""
    counts[:] = 0
    position = start
    while shared_count:
        shared_count -= _update_count(tokens, position, i64(1), evidence, counts)
        position += 1
    while not _update_count(tokens, start, i64(-1), evidence, counts):
        start += 1
    return start, position + NGRAM_LENGTH - 1


@compile_helper
def _measure_extension(tokens: U32, expected: U32) -> int:
    """Count the tokens after the first n-gram of `tokens` that continue it as in `expected`."""
    max_count = NGRAM_LENGTH
    for start in range(len(expected)):
        max_count = max(max_count, _count_equal_tokens(tokens, expected[start:]))
    return max_count - NGRAM_LENGTH
