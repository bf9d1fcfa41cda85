"""Counts the documents of a source that contain any given range of a few candidate passages.

One scan of the tokenized corpus finds the maximal exact matches between each document and the
passages of its source, by seed and extend. The matches are aggregated into a `MatchHistogram`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from undup.audit.ngram_index import mask_distinct_documents, read_token_ranges
from undup.engine.executor import ColumnBatch, Dataset, Executor
from undup.engine.limits import reserve_memory
from undup.index.inverted_index import InvertedIndex
from undup.kernels.arrays import I32, I64, U32, U64, compute_batch_boundaries, compute_offsets
from undup.kernels.intrinsics import bit_length
from undup.kernels.jit import compile_kernel, i64, u64
from undup.kernels.runs import mask_run_starts
from undup.text.ngrams import assign_ngram_ids, hash_ngrams

MATCHES_PER_BLOCK = 1 << 18
_SEPARATOR = -1
"""Equal to no token, so the extension of a match stops at it without a bounds check."""
_SOURCE_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""A source's index times this salts its seeds, so a document matches only its source's passages."""
_BYTES_PER_TOKEN = 32
_BYTES_PER_SEED = 96
_MAX_TASK_TOKENS = 1 << 22
_MAX_DIRECTORY_BITS = 20


@dataclass(frozen=True)
class MatchHistogram:
    """Weighted token ranges of one passage.

    The number of documents that contain a range of the passage is the total weight of the ranges
    that enclose it. That is exact for every range that is at least as long as a seed.
    """

    starts: I64
    stops: I64
    weights: I64

    def count_documents(self, starts: I64, stops: I64) -> I64:
        """Return the matrix of counts for `starts[i]:stops[j]`. Both arguments are ascending."""
        # A weight goes to the cell (first start, last stop + 1) of the ranges that its own
        # encloses. Cumulative sums add it to every later start and earlier stop. The last row and
        # the first column collect the weights that enclose no range.
        table = np.zeros((len(starts) + 1, len(stops) + 1), np.int64)
        cells = starts.searchsorted(self.starts), stops.searchsorted(self.stops, "right")
        np.add.at(table, cells, self.weights)
        return table[:-1, :0:-1].cumsum(axis=0).cumsum(axis=1)[:, ::-1]


class _SeedIndex(NamedTuple):
    """A hash index from (source, seed) to positions in the concatenated passages."""

    tokens: I64
    """All passages, with a `_SEPARATOR` before and after each."""
    keys: U64
    """Ascending, and parallel to `positions`."""
    positions: I64
    directory: I64
    """The first index in `keys` for each value of a key's top bits."""


def match_passages(
    executor: Executor,
    index: InvertedIndex,
    passages: Sequence[U32],
    passage_sources: I32,
    seed_length: int,
) -> list[MatchHistogram]:
    """Match each passage against the distinct texts of its source, as frames count them.

    The time is proportional to the number of pairs of equal seeds, so a passage must not repeat a
    seed of `seed_length` tokens many times.
    """
    if not passages:
        return []
    source_indices = index.metadata.source_indices
    documents = np.flatnonzero(
        mask_distinct_documents(index) & np.isin(source_indices, passage_sources)
    )
    ranges, token_counts = (
        read_token_ranges(index).select_ranges(documents),
        index.token_counts[documents],
    )
    document_columns: ColumnBatch = {
        "shards": ranges.shards,
        "stops": ranges.stops,
        "token_counts": token_counts,
        "sources": source_indices[documents],
    }
    # Each passage's start in `_SeedIndex.tokens`, after its separator.
    offsets = 1 + compute_offsets(np.array([len(passage) + 1 for passage in passages]))
    seed_bytes = _BYTES_PER_SEED * int(offsets[-1])
    executor.reserve_driver_memory(seed_bytes, "The templates, which --max-sources can reduce")
    seeds = _build_seed_index(passages, passage_sources, offsets, seed_length)
    task = partial(
        _match_documents,
        index.tokenized,
        executor.broadcast_arrays("match_templates-documents", document_columns),
        executor.broadcast_arrays("match_templates-seeds", seeds._asdict()),
        seed_length,
    )
    task_tokens = min(executor.task_memory_bytes // _BYTES_PER_TOKEN, _MAX_TASK_TOKENS)
    boundaries = compute_batch_boundaries(token_counts, task_tokens).tolist()
    results = executor.map_tasks("match_templates", task, list(pairwise(boundaries)))
    keys, weights = _sum_by_key(results.read_column("ranges"), results.read_column("weights"))
    executor.reserve_driver_memory(-seed_bytes, "")
    # The keys are sorted by start, so each passage's ranges are consecutive.
    starts, stops = keys >> 32, keys & 0xFFFFFFFF
    rows = [slice(*bounds) for bounds in pairwise(starts.searchsorted(offsets))]
    return [
        MatchHistogram(starts[row] - offset, stops[row] - offset, weights[row])
        for row, offset in zip(rows, offsets[:-1], strict=True)
    ]


def _build_seed_index(
    passages: Sequence[U32], sources: I32, offsets: I64, seed_length: int
) -> _SeedIndex:
    tokens = np.full(offsets[-1], _SEPARATOR, np.int64)
    key_arrays, position_arrays = [], []
    salts = sources.astype(np.uint64) * _SOURCE_MULTIPLIER
    for passage, salt, offset in zip(passages, salts, offsets[:-1], strict=True):
        tokens[offset : offset + len(passage)] = passage
        seed_ids, hashes = assign_ngram_ids(passage, seed_length)
        key_arrays.append(hashes[seed_ids] + salt)
        position_arrays.append(offset + np.arange(len(seed_ids)))
    keys, positions = np.concatenate(key_arrays), np.concatenate(position_arrays)
    order = np.argsort(keys, kind="stable")
    # With over 8 slots for each key, most lookups find an empty slot and read no key.
    directory_bits = min(len(keys).bit_length() + 3, _MAX_DIRECTORY_BITS)
    prefixes = (keys >> np.uint64(64 - directory_bits)).astype(np.int64)
    directory = compute_offsets(np.bincount(prefixes, minlength=1 << directory_bits))
    return _SeedIndex(tokens, keys[order], positions[order], directory)


def _match_documents(
    tokenized: Dataset,
    documents: Dataset,
    seed_columns: Dataset,
    seed_length: int,
    bounds: tuple[int, int],
) -> ColumnBatch:
    """Return the weighted ranges of the documents in `bounds`, packed as `start << 32 | stop`."""
    shards, stops, token_counts, sources = (
        documents.read_shard(column)[slice(*bounds)].copy()
        for column in ("shards", "stops", "token_counts", "sources")
    )
    max_token_count, seed_count = int(token_counts.max()), seed_columns.get_shard_lengths("keys")[0]
    size_bytes = _BYTES_PER_TOKEN * max_token_count + _BYTES_PER_SEED * int(seed_count)
    with reserve_memory(size_bytes, "Counting templates"):
        # Copies are writable, and Numba would compile the kernel again for read-only arrays.
        seeds = _SeedIndex(*(seed_columns.read_shard(name).copy() for name in _SeedIndex._fields))
        tokens = tokenized.read_ranges("text_tokens", shards, stops - token_counts, stops)
        offsets, hashes = compute_offsets(token_counts), np.empty(max_token_count, np.uint64)
        # The last document of a block can add one match for each seed.
        matches = np.empty((3, MATCHES_PER_BLOCK + len(seeds.keys)), np.int64)
        match_stops = np.zeros(len(seeds.tokens), np.int64)
        keys, weights, document = np.empty(0, np.int64), np.empty(0, np.int64), 0
        while document < len(sources):
            document, match_count = _find_matches(
                tokens, offsets, sources, document, seeds, seed_length, hashes, match_stops, matches
            )
            new_keys, new_weights = _weigh_matches(*matches[:, :match_count])
            keys, weights = _sum_by_key(np.append(keys, new_keys), np.append(weights, new_weights))
    return {"ranges": keys, "weights": weights}


def _weigh_matches(documents: I64, starts: I64, stops: I64) -> tuple[I64, I64]:
    """Weigh matches so that a document counts once for a range, however many of them enclose it.

    Without the matches that lie inside another, those of a document that enclose a range are
    consecutive. By inclusion-exclusion, each match weighs 1 and the overlap of two neighbours -1.
    """
    order = np.argsort(documents << 32 | starts)
    documents, starts, stops = documents[order], starts[order], stops[order]
    # In order of start, a match lies inside no earlier one if it raises the maximum stop.
    is_maximal = mask_run_starts(np.maximum.accumulate(documents << 32 | stops))
    documents, starts, stops = documents[is_maximal], starts[is_maximal], stops[is_maximal]
    overlaps = (documents[1:] == documents[:-1]) & (starts[1:] < stops[:-1])
    keys = np.append(starts << 32 | stops, (starts[1:] << 32 | stops[:-1])[overlaps])
    return keys, np.where(np.arange(len(keys)) < len(starts), 1, -1)


def _sum_by_key(keys: I64, weights: I64) -> tuple[I64, I64]:
    distinct_keys, inverse = np.unique(keys, return_inverse=True)
    return distinct_keys, np.bincount(inverse, weights).astype(np.int64)


@compile_kernel
def _find_matches(
    tokens: U32,
    offsets: I64,
    sources: I32,
    document: int,
    seeds: _SeedIndex,
    seed_length: int,
    hashes: U64,
    match_stops: I64,
    matches: I64,
) -> tuple[int, int]:
    """Write (document, start, stop) columns to `matches`, from `document` on, until it is full.

    A document gets only its longest match for each start. Returns the next document and the
    number of matches. `match_stops` is all zeros on entry and exit.
    """
    # The directory has 2**bits + 1 entries, and the shift is 64 - bits.
    shift, match_count = u64(65 - bit_length(u64(len(seeds.directory) - 1))), 0
    while document < len(sources) and match_count < MATCHES_PER_BLOCK:
        text, first_match = tokens[offsets[document] : offsets[document + 1]], match_count
        salt = u64(sources[document]) * _SOURCE_MULTIPLIER
        for position in range(hash_ngrams(text, seed_length, hashes)):
            key = hashes[position] + salt
            prefix = i64(key >> shift)
            for seed in range(seeds.directory[prefix], seeds.directory[prefix + 1]):
                if seeds.keys[seed] != key:
                    continue
                start = seeds.positions[seed]
                if position and text[position - 1] == seeds.tokens[start - 1]:
                    continue  # The match that starts one token earlier includes this seed.
                length = seed_length
                while (
                    position + length < len(text)
                    and text[position + length] == seeds.tokens[start + length]
                ):
                    length += 1
                if not match_stops[start]:
                    matches[1, match_count] = start
                    match_count += 1
                match_stops[start] = max(match_stops[start], start + length)
        for match in range(first_match, match_count):
            start = matches[1, match]
            matches[0, match], matches[2, match] = document, match_stops[start]
            match_stops[start] = 0
        document += 1
    return document, match_count
