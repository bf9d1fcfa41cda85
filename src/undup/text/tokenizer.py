"""Texts to tokens: a 32-bit hash for each token, and a 128-bit content hash for each document."""

from functools import cache
from typing import NamedTuple

import numpy as np

from undup.config.rule import TokenizerOptions
from undup.kernels.arrays import I32, I64, U8, U32, U64, get_scratch_buffer
from undup.kernels.intrinsics import BLOCK_SIZE
from undup.kernels.jit import compile_kernel, i64, u64
from undup.schemas.texts import UNNAMED, TextArrays, Texts
from undup.text.boundaries import MAX_CHUNK_TOKENS
from undup.text.character_table import COPY_TABLE, TOKEN_TABLES, TableView
from undup.text.content_hash import hash_content
from undup.text.exact_hash import hash_exact_parts
from undup.text.hashing import create_hash_state, update_hash_state
from undup.text.markup import strip_markup_from_texts
from undup.text.normalizer import (
    BUFFER_FULL,
    CHUNK_SIZE,
    PAGES_MISSING,
    ChunkBuffers,
    allocate_chunk_buffers,
    normalize_text,
)
from undup.text.token_classes import CALENDAR_WORDS, build_calendar_table
from undup.text.token_hashes import (
    HASHES_FULL,
    TokenTotals,
    TokenWorkspace,
    allocate_token_workspace,
    append_token_hashes,
)

CHECKSUM_SIZE = 1
EXACT_HASH_SIZE = 2
"""The number of 32-bit values that hold the hash of a document's exact parts."""


class TokenizedBatch(NamedTuple):
    """Document `d` is `hashes[offsets[d]:offsets[d + 1]]`, which ends with its tokens.

    A header precedes them. It starts with a checksum, which differs between documents whose token
    hashes are equal only by collision. If the document has parts, the hash of its exact parts
    follows, then a (part id, token stop) pair for each segment.
    """

    hashes: U32
    offsets: I64
    token_counts: I32
    character_counts: I32
    content_hashes: U64
    """Two values per document, equal between copies. Both are 0 for a blank document."""

    def get_tokens(self, document: int) -> U32:
        stop = self.offsets[document + 1]
        return self.hashes[stop - self.token_counts[document] : stop]


class _Inputs(NamedTuple):
    original: TextArrays
    matched: TextArrays
    """The text that is tokenized: `original`, or the same without markup."""
    exact_hashes: U64
    strips_markup: bool
    token_table: TableView
    copy_table: TableView
    chunk: ChunkBuffers


def tokenize_texts(
    texts: Texts, options: TokenizerOptions, *, use_scratch: bool = False
) -> TokenizedBatch:
    """With `use_scratch`, the returned `hashes` are valid until this thread's next call."""
    batch = _run_kernel(texts, options, _get_calendar_table())
    return batch if use_scratch else batch._replace(hashes=batch.hashes.copy())


@cache
def _get_calendar_table() -> U32:
    texts, empty_table = Texts.from_strings([CALENDAR_WORDS]), np.zeros(256, np.uint32)
    calendar = _run_kernel(texts, TokenizerOptions("whitespace"), empty_table)
    return build_calendar_table(calendar.get_tokens(0))


def _run_kernel(texts: Texts, options: TokenizerOptions, calendar_table: U32) -> TokenizedBatch:
    """Call the kernel, and resume it after supplying each table page or larger buffer it needs."""
    matched = strip_markup_from_texts(texts) if options.strip_markup else texts
    whitespace_only, token_table = options.name == "whitespace", TOKEN_TABLES[options.name]
    inputs = _Inputs(
        texts.get_arrays(),
        matched.get_arrays(),
        hash_exact_parts(texts),
        options.strip_markup,
        token_table.create_view(),
        COPY_TABLE.create_view(),
        allocate_chunk_buffers(),
    )
    workspace = allocate_token_workspace(whitespace_only, calendar_table)
    # The initial sizes suffice for nearly all texts. NFKD can make one 11 times longer.
    byte_counts, count = texts.stops - texts.starts, len(texts)
    buffer = _get_text_buffer(3 * byte_counts.max(initial=0) + CHUNK_SIZE * BLOCK_SIZE)
    output = TokenizedBatch(
        _get_hash_buffer(byte_counts.sum() // 2 + 5 * len(byte_counts) + count + MAX_CHUNK_TOKENS),
        np.zeros(count + 1, np.int64),
        np.empty(count, np.int32),
        np.empty(count, np.int32),
        np.empty(2 * count, np.uint64),
    )
    document = 0
    while document < count:
        document, status = _tokenize_documents(inputs, document, workspace, buffer, output)
        if status == PAGES_MISSING:
            token_table.load_requested_pages(inputs.token_table)
            COPY_TABLE.load_requested_pages(inputs.copy_table)
        elif status == BUFFER_FULL:
            buffer = _get_text_buffer(2 * len(buffer))
        elif status == HASHES_FULL:
            hashes, stop = _get_hash_buffer(2 * len(output.hashes)), output.offsets[document]
            hashes[:stop] = output.hashes[:stop]
            output = output._replace(hashes=hashes)
    return output._replace(hashes=output.hashes[: output.offsets[-1]])


def _get_text_buffer(size: int) -> U8:
    return get_scratch_buffer("normalized text", size, np.uint8)


def _get_hash_buffer(size: int) -> U32:
    return get_scratch_buffer("token hashes", size, np.uint32)


@compile_kernel
def _tokenize_documents(
    inputs: _Inputs,
    first_document: int,
    workspace: TokenWorkspace,
    buffer: U8,
    output: TokenizedBatch,
) -> tuple[int, int]:
    """Return the first document left undone and the negative status that says why, or 0."""
    texts, hashes = inputs.matched, output.hashes
    for document in range(first_document, len(output.token_counts)):
        segments = range(texts.segment_offsets[document], texts.segment_offsets[document + 1])
        has_parts = len(segments) > 0 and texts.part_ids[segments.start] != UNNAMED
        exact_start, exact_hash = (
            output.offsets[document] + CHECKSUM_SIZE,
            inputs.exact_hashes[document],
        )
        token_start = exact_start + (EXACT_HASH_SIZE + 2 * len(segments)) * has_parts
        if token_start > len(hashes):
            return document, HASHES_FULL
        character_count, totals = 0, TokenTotals(token_start, u64(0), create_hash_state(exact_hash))
        requires_copy_table = inputs.strips_markup
        for segment in segments:
            size, segment_length, affects_copy_form = normalize_text(
                texts.data,
                texts.starts[segment],
                texts.stops[segment],
                inputs.token_table,
                inputs.chunk,
                buffer,
                i64(0),
            )
            if size < 0:
                return document, size
            part_id = u64(texts.part_ids[segment])
            totals = append_token_hashes(buffer, size, part_id, workspace, hashes, totals)
            if totals.stop < 0:
                return document, totals.stop
            character_count += segment_length
            requires_copy_table |= affects_copy_form
            if has_parts:
                pair = exact_start + EXACT_HASH_SIZE + 2 * (segment - segments.start)
                hashes[pair], hashes[pair + 1] = part_id, totals.stop - token_start
        hashes[output.offsets[document]] = totals.checksum
        if has_parts:
            hashes[exact_start], hashes[exact_start + 1] = exact_hash, exact_hash >> u64(32)
        content_size, state = totals.stop - token_start, totals.content_state
        if inputs.strips_markup or not workspace.whitespace_only:
            content_size, original_length, state = hash_content(
                inputs.original,
                document,
                inputs.copy_table,
                requires_copy_table,
                inputs.chunk,
                buffer,
                create_hash_state(exact_hash),
            )
            character_count = original_length if inputs.strips_markup else character_count
            if content_size < 0:
                return document, content_size
        state = update_hash_state(state, u64(0))
        output.content_hashes[2 * document] = state[0] * u64(content_size > 0)
        output.content_hashes[2 * document + 1] = state[1] * u64(content_size > 0)
        output.token_counts[document] = totals.stop - token_start
        output.character_counts[document] = character_count
        output.offsets[document + 1] = totals.stop
    return len(output.token_counts), 0
