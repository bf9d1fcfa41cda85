"""The position of each token in the original text, for display."""

import numpy as np

from undup.kernels.arrays import I32, I64, U8, get_scratch_buffer
from undup.kernels.intrinsics import BLOCK_SIZE, count_trailing_zeros
from undup.kernels.jit import compile_kernel, i64, u64
from undup.schemas.texts import Text
from undup.text.boundaries import (
    MAX_TOKEN_BYTES,
    TokenBuffers,
    allocate_token_buffers,
    create_scan_state,
    find_tokens,
)
from undup.text.character_table import TOKEN_TABLES, TableView
from undup.text.normalizer import (
    BUFFER_FULL,
    BUFFER_MARGIN,
    CHUNK_SIZE,
    PAGES_MISSING,
    OutputState,
    append_character,
    copy_block_lowercase,
    finish_text,
)
from undup.text.utf8 import decode_character


def compute_token_spans(text: Text, tokenizer_name: str) -> I64:
    """Return a (start, stop) row of indices for each token of `text`, without stripping markup.

    For a record with parts, the indices refer to its segments joined by newlines. A character that
    becomes several tokens, such as "½", lies in the span of each.
    """
    if isinstance(text, str):
        return _compute_segment_spans(text, tokenizer_name)
    spans, segment_start = [np.empty((0, 2), np.int64)], 0
    for _, segment in text:
        spans.append(_compute_segment_spans(segment, tokenizer_name) + segment_start)
        segment_start += len(segment) + 1
    return np.concatenate(spans)


def _compute_segment_spans(segment: str, tokenizer_name: str) -> I64:
    data = np.frombuffer(segment.encode("utf-8", "surrogatepass"), np.uint8)
    table, capacity, size = TOKEN_TABLES[tokenizer_name], len(data) + BUFFER_MARGIN, BUFFER_FULL
    view = table.create_view()
    while size < 0:
        if size == PAGES_MISSING:
            table.load_requested_pages(view)
        else:
            capacity *= 2
        normalized = get_scratch_buffer("normalized text", capacity, np.uint8)
        source_indices = get_scratch_buffer("source indices", capacity, np.int32)
        size = _normalize_with_source_indices(data, view, normalized, source_indices)
    spans = get_scratch_buffer("token spans", 2 * size, np.int64).reshape(size, 2)
    whitespace_only, tokens = tokenizer_name == "whitespace", allocate_token_buffers()
    return spans[
        : _find_spans(normalized, size, whitespace_only, source_indices, tokens, spans)
    ].copy()


@compile_kernel
def _normalize_with_source_indices(
    data: U8, table: TableView, output: U8, source_indices: I32
) -> int:
    """Like `normalize_text`, and store the index of the character that each byte came from."""
    offset, character_index, state = i64(0), 0, OutputState(0, 0, 0, False, 0)
    while offset < len(data):
        if state.size + BUFFER_MARGIN > len(output):
            return BUFFER_FULL
        if offset + BLOCK_SIZE <= len(data) and not state.in_standalone_token:
            lookups = copy_block_lowercase(
                output, state.size, data, offset, table.deleted_ascii_byte
            )
            ascii_length = count_trailing_zeros(lookups)
            for index in range(BLOCK_SIZE):
                source_indices[u64(state.size + index)] = character_index + index
            if ascii_length:
                state = OutputState(state.size + ascii_length, 0, 0, state.has_unordered_marks, 0)
            offset, character_index = offset + ascii_length, character_index + ascii_length
            if ascii_length == BLOCK_SIZE:
                continue
        byte_count, code_point = decode_character(data, offset, len(data))
        start, state = state.size, append_character(code_point, table, output, state)
        for output_offset in range(start, state.size):
            source_indices[u64(output_offset)] = character_index
        offset, character_index = offset + byte_count, character_index + 1
    return finish_text(table, output, i64(0), state)


@compile_kernel
def _find_spans(
    text: U8,
    size: int,
    whitespace_only: bool,
    source_indices: I32,
    tokens: TokenBuffers,
    spans: I64,
) -> int:
    token_count, scan_state = 0, create_scan_state()
    for chunk_start in range(0, size + 1, CHUNK_SIZE):
        count, scan_state = find_tokens(
            text, chunk_start, size, whitespace_only, tokens, scan_state
        )
        base = chunk_start - MAX_TOKEN_BYTES
        for index in range(count):
            start = base + tokens.starts[index]
            spans[u64(token_count), 0] = source_indices[u64(start)]
            spans[u64(token_count), 1] = source_indices[u64(start + tokens.lengths[index] - 1)] + 1
            token_count += 1
    return token_count
