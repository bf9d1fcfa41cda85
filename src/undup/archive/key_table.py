"""Key tables: maps from a hash to its documents and their counts, in blocks of a few dozen keys.

The top bits of a key are its block's index. A block is its key count, and for each key the gap to
the previous one and an entry. Documents are ranks within the segment, so a list ascends.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from undup.archive.bit_codes import (
    read_bits,
    read_gamma,
    read_rice,
    write_bits,
    write_gamma,
    write_rice,
)
from undup.archive.block_file import BlockFile, Blocks
from undup.archive.manifest import KeyLayout, KeyTable
from undup.kernels.arrays import I32, I64, U8, U32, U64
from undup.kernels.counting_sort import compute_bucket_offsets, scatter_rows
from undup.kernels.intrinsics import bit_length
from undup.kernels.jit import compile_helper, compile_inline, compile_kernel, i64, u64
from undup.kernels.runs import mask_run_starts
from undup.kernels.sorting import shell_sort

# A posting's flags. Each implies the next.
IS_HOLDER, IS_COUNTED, IS_COUNTED_IN_SOURCE = 4, 2, 1
ALL_FLAGS, FLAG_BITS = 7, 3
RANK_BITS = 31
_SUFFIX_SHIFT = RANK_BITS + FLAG_BITS
_MAX_BYTES_PER_POSTING = 24
_MAX_BYTES_PER_BLOCK = 8


class Entries(NamedTuple):
    """The result of a lookup. A row is an index into the hashes that were looked up."""

    holder_counts: U32
    frequencies: U32
    """These two are indexed by row."""
    holders: I64
    """A (row, rank) pair for each stored holder, ascending."""
    sources: I64
    """A (row, source, frequency) triple for each source, by ascending row."""


def encode_blocks(
    layout: KeyLayout, blocks: range, hashes: U64, postings: I64, sources_by_rank: I32
) -> tuple[U8, I64]:
    """Return the bytes and offsets of `blocks`. A posting is `rank << FLAG_BITS | flags`."""
    keys = _truncate_hashes(layout, hashes)
    block_indices = (keys >> layout.suffix_bits) - blocks.start
    packed = (keys & (1 << layout.suffix_bits) - 1) << _SUFFIX_SHIFT | postings
    offsets, sorted_postings = np.zeros(len(blocks) + 1, np.int64), np.empty_like(packed)
    compute_bucket_offsets(block_indices, offsets)
    scatter_rows(
        block_indices, offsets.copy(), packed.view(np.uint64), sorted_postings.view(np.uint64)
    )
    capacity = _MAX_BYTES_PER_POSTING * len(packed) + _MAX_BYTES_PER_BLOCK * (len(blocks) + 1)
    data, counters = np.zeros(capacity, np.uint8), np.zeros((2, layout.source_count), np.int64)
    _encode_blocks(layout, sorted_postings, sources_by_rank, counters, data, offsets)
    return data, offsets


def look_up_hashes(index_location: str, table: KeyTable, hashes: U64) -> Entries:
    """`hashes` ascend. Only the blocks that could have them are read."""
    layout, keys = table.layout, _truncate_hashes(table.layout, hashes)
    block_indices = keys >> layout.suffix_bits
    holder_counts, frequencies = np.zeros((2, len(keys)), np.uint32)
    holders, sources = [np.empty((0, 2), np.int64)], [np.empty((0, 3), np.int64)]
    bounds = [*block_indices.searchsorted([part.start for part in table.parts]).tolist(), len(keys)]
    for part, (start, stop) in zip(table.parts, pairwise(bounds), strict=True):
        if start == stop:
            continue
        indices = block_indices[start:stop]
        blocks = BlockFile(index_location, part).read_blocks(
            indices[mask_run_starts(indices)] - part.start
        )
        capacities = sizes = (4 * (stop - start), 2 * (stop - start))
        for _ in range(2):  # The second attempt knows the sizes.
            capacities = sizes
            entries = Entries(
                holder_counts,
                frequencies,
                np.empty((capacities[0], 2), np.int64),
                np.empty((capacities[1], 3), np.int64),
            )
            sizes = _look_up_keys(layout, blocks, keys[:stop], start, entries)
            if sizes[0] <= capacities[0] and sizes[1] <= capacities[1]:
                break
        holders.append(entries.holders[: sizes[0]])
        sources.append(entries.sources[: sizes[1]])
    return Entries(holder_counts, frequencies, np.concatenate(holders), np.concatenate(sources))


def _truncate_hashes(layout: KeyLayout, hashes: U64) -> I64:
    return (hashes >> np.uint64(64 - layout.block_bits - layout.suffix_bits)).view(np.int64)


@compile_inline
def _get_width(value_count: int) -> int:
    width: int = bit_length(u64(max(value_count - 1, 0)))
    return width


@compile_inline
def _get_rice_width(value_range: int, count: int) -> int:
    """Return the Rice parameter for the gaps between `count` values below `value_range`."""
    return max(_get_width(value_range) - _get_width(count + 1), 0)


@compile_inline
def _get_stored_length(layout: KeyLayout, holder_count: int) -> int:
    return holder_count if holder_count <= layout.max_list_length else layout.head_length


@compile_kernel
def _encode_blocks(
    layout: KeyLayout, postings: I64, sources_by_rank: I32, counters: I64, data: U8, offsets: I64
) -> None:
    """Replace the `offsets` of the blocks in `postings` by their offsets in `data`."""
    block_start = position = i64(0)
    for block in range(len(offsets) - 1):
        values, block_start = postings[block_start : offsets[block + 1]], offsets[block + 1]
        shell_sort(values)
        size = key_count = 0
        previous = i64(-1)
        for value in values:  # Two fingerprints of one document can have the same key.
            values[size] = value
            size += value >> FLAG_BITS != previous >> FLAG_BITS
            key_count += value >> _SUFFIX_SHIFT != previous >> _SUFFIX_SHIFT
            previous = value
        position = write_gamma(data, position, key_count)
        width, start, previous_suffix = _get_rice_width(1 << layout.suffix_bits, key_count), 0, 0
        while start < size:
            suffix, stop = values[start] >> _SUFFIX_SHIFT, start + 1
            while stop < size and values[stop] >> _SUFFIX_SHIFT == suffix:
                stop += 1
            position = write_rice(data, position, suffix - previous_suffix, width)
            position = _write_entry(
                layout, values[start:stop], sources_by_rank, counters, data, position
            )
            start, previous_suffix = stop, suffix
        position = position + 7 & -8
        offsets[block + 1] = position >> 3


@compile_inline
def _get_rank(posting: int) -> int:
    return posting >> FLAG_BITS & (1 << RANK_BITS) - 1


@compile_helper
def _write_entry(
    layout: KeyLayout, postings: I64, sources_by_rank: I32, counters: I64, data: U8, position: int
) -> int:
    """`counters` has a zeroed row of frequencies by source, and a row of scratch."""
    source_width = _get_width(layout.source_count)
    if len(postings) == 1 and postings[0] & IS_HOLDER:
        rank = _get_rank(postings[0])
        position = write_bits(data, position, rank << 1 | 1, _get_width(layout.document_count) + 1)
        source = sources_by_rank[rank] if source_width else 0
        return write_bits(data, position, i64(source), source_width)
    holder_count = frequency = source_count = 0
    for posting in postings:
        holder_count += posting & IS_HOLDER != 0
        frequency += posting & IS_COUNTED != 0
        source = sources_by_rank[_get_rank(posting)] if source_width else 0
        if not counters[0, source]:
            counters[1, source_count] = source
            source_count += 1
        counters[0, source] += 1
    position = write_gamma(data, position + 1, holder_count)
    position = write_gamma(data, position, frequency - holder_count)
    position = write_gamma(data, position, len(postings) - frequency)
    position = write_gamma(data, position, source_count - 1)
    for index in range(source_count):
        source = counters[1, index]
        position = write_bits(data, position, source, source_width)
        if index + 1 < source_count:  # The last frequency is the remainder.
            position = write_gamma(data, position, counters[0, source] - 1)
        counters[0, source] = 0
    width, previous_rank = _get_rice_width(layout.document_count, holder_count), 0
    remaining = _get_stored_length(layout, holder_count)
    for posting in postings:
        if remaining and posting & IS_HOLDER:
            position = write_rice(data, position, _get_rank(posting) - previous_rank, width)
            previous_rank, remaining = _get_rank(posting), remaining - 1
    return position


@compile_kernel
def _look_up_keys(
    layout: KeyLayout, blocks: Blocks, keys: I64, first_row: int, entries: Entries
) -> tuple[int, int]:
    """Look up `keys[first_row:]`. Returns the rows that `holders` and `sources` need."""
    data, block, suffix_limit = blocks.data, -1, 1 << layout.suffix_bits
    position = remaining = width = suffix = i64(0)
    sizes = (i64(0), i64(0))
    for row in range(first_row, len(keys)):
        if block < 0 or keys[row] ^ keys[row - 1] >= suffix_limit:
            block += 1
            remaining, position = read_gamma(data, 8 * blocks.starts[block])
            width, suffix = _get_rice_width(suffix_limit, remaining), suffix_limit
            if remaining:
                suffix, position = read_rice(data, position, width)
        target = keys[row] & suffix_limit - 1
        while suffix < target:
            remaining -= 1
            if not remaining:
                suffix = suffix_limit
                break
            position = _read_entry(layout, data, position, i64(-1), entries, sizes)[0]
            gap, position = read_rice(data, position, width)
            suffix += gap
        if suffix == target:
            sizes = _read_entry(layout, data, position, row, entries, sizes)[1]
    return sizes


@compile_inline
def _read_entry(
    layout: KeyLayout, data: U8, position: int, row: int, entries: Entries, sizes: tuple[int, int]
) -> tuple[int, tuple[int, int]]:
    """Append an entry to `entries` as far as it fits, or skip it if `row` is negative.

    Returns the next position, and the new `sizes` of `holders` and `sources`.
    """
    (holder_size, source_size), source_width = sizes, _get_width(layout.source_count)
    holders, sources, rank_width = (
        entries.holders,
        entries.sources,
        _get_width(layout.document_count),
    )
    is_single, position = read_bits(data, position, i64(1))
    if is_single and row < 0:
        return position + rank_width + source_width, sizes
    holder_count = frequency = remainder = source_count = i64(1)
    rank = i64(0)
    if is_single:
        rank, position = read_bits(data, position, rank_width)
    else:
        holder_count, position = read_gamma(data, position)
        frequency, position = read_gamma(data, position)
        remainder, position = read_gamma(data, position)
        source_count, position = read_gamma(data, position)
        frequency += holder_count
        remainder, source_count = remainder + frequency, source_count + 1
    for index in range(source_count):
        source, position = read_bits(data, position, source_width)
        count = remainder
        if index + 1 < source_count:
            count, position = read_gamma(data, position)
            count += 1
        remainder -= count
        if row >= 0 and source_size < len(sources):
            sources[source_size, 0], sources[source_size, 1] = row, source
            sources[source_size, 2] = count
        source_size += 1
    width = _get_rice_width(layout.document_count, holder_count)
    for _ in range(_get_stored_length(layout, holder_count)):
        if not is_single:
            gap, position = read_rice(data, position, width)
            rank += gap
        if row >= 0 and holder_size < len(holders):
            holders[holder_size, 0], holders[holder_size, 1] = row, rank
        holder_size += 1
    if row >= 0:
        entries.holder_counts[row], entries.frequencies[row] = holder_count, frequency
    return position, (holder_size, source_size)
