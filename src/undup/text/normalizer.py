"""The kernel that normalizes UTF-8, one chunk at a time, with no branch per character.

It lowercases the chunk's ASCII by blocks, decodes the other characters by groups, and replaces only
those that a lookup table changes. The bytes between them are copied by blocks.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from undup.kernels.arrays import U8, U16, U32, U64
from undup.kernels.intrinsics import (
    BLOCK_SIZE,
    bit_count,
    copy_block,
    count_trailing_zeros,
    load_u64,
    mask_in_range,
    store_u64,
)
from undup.kernels.jit import compile_helper, compile_inline, i64, u64
from undup.kernels.masks import append_bit_indices, make_prefix_mask
from undup.kernels.vectors import ARRAY, Vector, define_intrinsic
from undup.text.character_table import (
    AFFECTS_COPY_FORM,
    ENDS_STANDALONE_SHIFT,
    FIRST_COMBINING_CLASS_SHIFT,
    LAST_COMBINING_CLASS_SHIFT,
    LENGTH_SHIFT,
    NEEDS_BOUNDARY_SHIFT,
    ONLY_MARKS_SHIFT,
    POOL_OFFSET_SHIFT,
    TableView,
    request_page,
)
from undup.text.mark_order import reorder_marks
from undup.text.utf8 import BYTE_COUNT_BITS, GROUP_SIZE, decode_group

CHUNK_SIZE = 64 * BLOCK_SIZE
"""The bytes that pass through all steps together, so that they stay in the CPU cache."""

BUFFER_MARGIN = 4 * BLOCK_SIZE
"""The free bytes that appending a character and then `finish_text` need."""

BUFFER_FULL = -1
PAGES_MISSING = -2

SPACE = ord(" ")
ASCII_WHITESPACE = bytes(byte for byte in range(128) if chr(byte).isspace())


class OutputState(NamedTuple):
    """The end of the normalized text so far."""

    size: int
    last_combining_class: int
    in_standalone_token: int
    """1 after a standalone character and any marks, otherwise 0."""
    has_unordered_marks: bool
    entry_flags: int
    """The bitwise OR of the table entries used so far."""


class ChunkBuffers(NamedTuple):
    """The scratch arrays of `normalize_text`. A lookup is a character that the table may change."""

    text: U8
    """The chunk, with its ASCII lowercased."""
    lookup_masks: U64
    lookup_offsets: U16
    characters: U32
    """For each lookup, the result of `decode_group`."""


def allocate_chunk_buffers() -> ChunkBuffers:
    capacity = CHUNK_SIZE + 2 * BLOCK_SIZE
    return ChunkBuffers(
        np.zeros(capacity, np.uint8),
        np.empty(CHUNK_SIZE // BLOCK_SIZE, np.uint64),
        np.zeros(capacity, np.uint16),  # A group can end with stale offsets, which must be valid.
        np.empty(capacity, np.uint32),
    )


@compile_helper
def normalize_text(
    data: U8,
    start: int,
    stop: int,
    table: TableView,
    chunk: ChunkBuffers,
    output: U8,
    output_start: int,
) -> tuple[int, int, bool]:
    """Write `data[start:stop]`, normalized and then padded with spaces, at `output_start`.

    Returns the end of the text in `output`, or `BUFFER_FULL` or `PAGES_MISSING`, the number of
    input characters, and whether any of them has `AFFECTS_COPY_FORM`.
    """
    character_count, state = stop - start, OutputState(output_start, 0, 0, False, 0)
    while start < stop:
        size = min(stop - start, CHUNK_SIZE)
        while start + size < stop and size > CHUNK_SIZE - 3 and data[u64(start + size)] >> 6 == 2:
            size -= 1  # A chunk does not end before a continuation byte.
        lookup_count, continuation_count = _load_chunk(
            data, start, size, table.deleted_ascii_byte, chunk
        )
        # No character's normal form is longer than a block.
        if state.size + size + lookup_count * BLOCK_SIZE + BUFFER_MARGIN > len(output):
            return BUFFER_FULL, 0, False
        state = _append_chunk(chunk, size, lookup_count, table, output, state)
        start, character_count = start + size, character_count - continuation_count
    affects_copy_form = state.entry_flags & AFFECTS_COPY_FORM != 0
    return finish_text(table, output, output_start, state), character_count, affects_copy_form


@define_intrinsic(types.uint64, ARRAY, types.int64, ARRAY, types.int64, types.uint8)
def copy_block_lowercase(
    builder: Any, target: Any, target_index: Any, data: Any, index: Any, deleted_byte: Any
) -> Any:
    """Like `copy_block`, and lowercase ASCII. Returns the mask of non-ASCII and `deleted_byte`."""
    block = Vector.load_lanes(builder, data, index, BLOCK_SIZE)
    emit_lowercase(block).store_lanes(target, target_index)
    return (block.is_signed_less(0) | block.equals(deleted_byte)).to_mask()


def emit_lowercase(block: Vector) -> Vector:
    return block | block.is_in_range(ord("A"), ord("Z")).convert_lanes(8) * 0x20


@compile_inline
def _load_chunk(
    data: U8, start: int, size: int, deleted_byte: int, chunk: ChunkBuffers
) -> tuple[int, int]:
    """Fill `chunk.text` and `chunk.lookup_offsets`. Count the lookups and continuation bytes."""
    text, masks, blocks_with_lookups = chunk.text, chunk.lookup_masks, u64(0)
    block_count = (size + BLOCK_SIZE - 1) // BLOCK_SIZE
    readable_count = min(block_count, (len(data) - start) // BLOCK_SIZE)
    for block in range(readable_count):
        offset = block * BLOCK_SIZE
        masks[u64(block)] = copy_block_lowercase(text, offset, data, start + offset, deleted_byte)
        blocks_with_lookups |= u64(masks[u64(block)] != 0) << u64(block)
    if readable_count < block_count:
        offset = readable_count * BLOCK_SIZE
        for index in range(offset, offset + BLOCK_SIZE):
            text[u64(index)] = data[u64(min(start + index, len(data) - 1))]
        masks[u64(readable_count)] = copy_block_lowercase(text, offset, text, offset, deleted_byte)
        blocks_with_lookups |= u64(1) << u64(readable_count)
    lookup_count, continuation_count = i64(0), 0
    while blocks_with_lookups:
        block = count_trailing_zeros(blocks_with_lookups)
        offset = block * BLOCK_SIZE
        mask = masks[u64(block)] & make_prefix_mask(size - offset)
        continuations = mask & mask_in_range(text, offset, 0x80, 0xBF)
        lookups = mask ^ continuations
        lookup_count = append_bit_indices(chunk.lookup_offsets, lookup_count, offset, lookups)
        continuation_count += bit_count(continuations)
        blocks_with_lookups &= blocks_with_lookups - u64(1)
    return lookup_count, continuation_count


@compile_inline
def _append_chunk(
    chunk: ChunkBuffers,
    size: int,
    lookup_count: int,
    table: TableView,
    output: U8,
    state: OutputState,
) -> OutputState:
    position = i64(0)
    for first_lookup in range(0, lookup_count, BLOCK_SIZE):
        changed = _mask_changed(chunk, first_lookup, lookup_count - first_lookup, table)
        while changed:
            lookup = u64(first_lookup + count_trailing_zeros(changed))
            offset, character = i64(chunk.lookup_offsets[lookup]), i64(chunk.characters[lookup])
            state = _append_unchanged(chunk.text, position, offset, output, state)
            state = append_character(character >> BYTE_COUNT_BITS, table, output, state)
            position = offset + (character & (1 << BYTE_COUNT_BITS) - 1)
            changed &= changed - u64(1)
    return _append_unchanged(chunk.text, position, size, output, state)


@compile_inline
def _mask_changed(chunk: ChunkBuffers, first_lookup: int, count: int, table: TableView) -> int:
    """Decode up to a block of `count` lookups, and return the mask of those to be replaced."""
    unchanged = delimiting = ends_previous = u64(0)
    for index in range(0, min(count, BLOCK_SIZE), GROUP_SIZE):
        masks = decode_group(
            chunk.text, chunk.lookup_offsets, first_lookup + index, table.entries, chunk.characters
        )
        unchanged |= (masks & u64(0xFF)) << u64(index)
        delimiting |= (masks >> u64(8) & u64(0xFF)) << u64(index)
        ends_previous |= masks >> u64(16) << u64(index)
    in_range = make_prefix_mask(count)
    changed: int = in_range & ~(unchanged | delimiting & (ends_previous & in_range) >> u64(1))
    return changed


@compile_inline
def _append_unchanged(
    text: U8, start: int, stop: int, output: U8, state: OutputState
) -> OutputState:
    """Append `text[start:stop]`, which is lowercased and has no character to be replaced."""
    length = max(stop - start, 0)  # Only invalid UTF-8 makes characters overlap.
    is_empty = length == 0
    output[u64(state.size)] = SPACE
    target = state.size + (state.in_standalone_token & ~i64(is_empty))
    copy_block(output, target, text, start)
    copied = BLOCK_SIZE
    while copied < length:
        copy_block(output, target + copied, text, start + copied)
        copied += BLOCK_SIZE
    return OutputState(
        target + length,
        state.last_combining_class & -i64(is_empty),
        state.in_standalone_token & is_empty,
        state.has_unordered_marks,
        state.entry_flags,
    )


@compile_inline
def finish_text(table: TableView, output: U8, start: int, state: OutputState) -> int:
    """Pad the text and order its marks. Returns its end or a negative status."""
    if state.size + 3 * BLOCK_SIZE > len(output):
        return BUFFER_FULL
    pad_text(output, state.size)
    if state.has_unordered_marks:
        reorder_marks(output, start, state.size, table)
    return PAGES_MISSING if table.requested_pages[-1] else state.size


@compile_inline
def pad_text(text: U8, size: int) -> None:
    """Append a block of spaces, then a semicolon to end any search for the next other byte."""
    for offset in range(0, BLOCK_SIZE, 8):
        store_u64(text, size + offset, 0x2020202020202020)
    text[u64(size + BLOCK_SIZE)] = 0x3B


@compile_inline
def append_character(
    code_point: int, table: TableView, output: U8, state: OutputState
) -> OutputState:
    """Append the normalized form of `code_point`. Up to a block and one byte are overwritten."""
    entry = i64(table.entries[u64(code_point)])
    output[u64(state.size)] = SPACE
    start = state.size + (state.in_standalone_token & entry >> NEEDS_BOUNDARY_SHIFT)
    length, pool_offset = entry >> LENGTH_SHIFT & 0xFF, u64(entry) >> u64(POOL_OFFSET_SHIFT)
    store_u64(output, start, load_u64(table.pool, pool_offset))
    store_u64(output, start + 8, load_u64(table.pool, pool_offset + u64(8)))
    if length > 16:
        copy_block(output, start, table.pool, pool_offset)
    if not entry:
        request_page(code_point, table)
    last_class = entry >> LAST_COMBINING_CLASS_SHIFT & 0xFF
    is_unordered = entry >> FIRST_COMBINING_CLASS_SHIFT & 0xFF < state.last_combining_class
    in_standalone_token = (
        entry >> ENDS_STANDALONE_SHIFT | state.in_standalone_token & entry >> ONLY_MARKS_SHIFT
    ) & 1
    return OutputState(
        start + length,
        last_class,
        in_standalone_token,
        state.has_unordered_marks | is_unordered,
        state.entry_flags | entry,
    )
