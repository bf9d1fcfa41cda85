"""The hash that identifies copies: texts equal up to case, canonical form and whitespace."""

from typing import Any

from numba import types

from undup.kernels.arrays import U8
from undup.kernels.byte_compaction import COMPACTION_TABLE, emit_compacted_store
from undup.kernels.intrinsics import BLOCK_SIZE
from undup.kernels.jit import compile_inline, i64, u64
from undup.kernels.masks import make_prefix_mask
from undup.kernels.vectors import ARRAY, Vector, define_intrinsic
from undup.schemas.texts import UNNAMED, TextArrays
from undup.text.character_table import TableView
from undup.text.hashing import HashState, hash_text, update_hash_state
from undup.text.normalizer import (
    BUFFER_FULL,
    BUFFER_MARGIN,
    SPACE,
    ChunkBuffers,
    emit_lowercase,
    normalize_text,
)


@compile_inline
def hash_content(
    texts: TextArrays,
    document: int,
    copy_table: TableView,
    requires_table: bool,
    chunk: ChunkBuffers,
    buffer: U8,
    state: HashState,
) -> tuple[int, int, HashState]:
    """Update `state` with a document's normalized text and the offset at which each part starts.

    Returns the size of that text or a negative status of `normalize_text`, the number of input
    characters, and the new state. Blank segments, and boundaries within a part, are ignored.

    `requires_table` may be false if no character has `AFFECTS_COPY_FORM`. The character count is
    then undefined.
    """
    size, character_count, part_id = i64(0), 0, u64(UNNAMED)
    for segment in range(texts.segment_offsets[document], texts.segment_offsets[document + 1]):
        data, start, stop = texts.data, texts.starts[segment], texts.stops[segment]
        if requires_table or stop + BLOCK_SIZE > len(data):
            stop, length, _ = normalize_text(data, start, stop, copy_table, chunk, buffer, size)
            if stop < 0:
                return stop, 0, state
            character_count += length
            stop = _append_folded(buffer, size, buffer, size, stop)
        elif size + stop - start + BUFFER_MARGIN > len(buffer):
            return BUFFER_FULL, 0, state
        else:
            stop = _append_folded(buffer, size, data, start, stop)
        if stop > size and texts.part_ids[segment] != part_id:
            part_id = u64(texts.part_ids[segment])
            state = update_hash_state(state, part_id << u64(32) ^ u64(size))
        size = stop
    return size, character_count, hash_text(buffer, size, state)


@compile_inline
def _append_folded(target: U8, target_start: int, data: U8, start: int, stop: int) -> int:
    """Write `data[start:stop]` at `target_start` with ASCII lowercased, and return its end.

    Leading whitespace is removed, every other run becomes one space, and a space ends the text.
    `data` may be `target`, if `start` is `target_start`.
    """
    target_stop, carry = target_start, u64(1)
    for offset in range(start, stop, BLOCK_SIZE):
        whitespace = _mask_whitespace(data, offset)
        kept = ~(whitespace & (whitespace << u64(1) | carry)) & make_prefix_mask(stop - offset)
        if ~kept:
            target_stop = _compact_block(target, target_stop, data, offset, kept, COMPACTION_TABLE)
        else:
            _copy_block(target, target_stop, data, offset)
            target_stop += BLOCK_SIZE
        carry = whitespace >> u64(BLOCK_SIZE - 1)
    target[u64(target_stop)] = SPACE
    return target_stop + (target_stop > target_start and target[u64(target_stop - 1)] != SPACE)


@define_intrinsic(types.uint64, ARRAY, types.int64)
def _mask_whitespace(builder: Any, data: Any, index: Any) -> Any:
    return _load_folded(builder, data, index).equals(SPACE).to_mask()


@define_intrinsic(types.void, ARRAY, types.int64, ARRAY, types.int64)
def _copy_block(builder: Any, target: Any, target_index: Any, data: Any, index: Any) -> None:
    _load_folded(builder, data, index).store_lanes(target, target_index)


@define_intrinsic(types.int64, ARRAY, types.int64, ARRAY, types.int64, types.uint64, ARRAY)
def _compact_block(
    builder: Any, target: Any, target_index: Any, data: Any, index: Any, mask: Any, table: Any
) -> Any:
    block = _load_folded(builder, data, index)
    return emit_compacted_store(block, mask, table, target, target_index)


def _load_folded(builder: Any, data: Any, index: Any) -> Vector:
    """Load a block, and make its ASCII letters lowercase and its ASCII whitespace a space."""
    block = Vector.load_lanes(builder, data, index, BLOCK_SIZE)
    is_whitespace = block.is_in_range(0x09, 0x0D) | block.is_in_range(0x1C, 0x1F)
    return emit_lowercase(block).replace_where(is_whitespace, SPACE)
