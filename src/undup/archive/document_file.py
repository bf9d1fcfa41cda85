"""Files of documents: their tokens and locations, in compressed groups that are read separately.

Block 0 is a dictionary of frequent tokens, and block 1 has each group's first position. A group is
then four blocks: its rows and ids, the low and the high bytes of its tokens' dictionary codes, and
the tokens that have the code 0 because the dictionary lacks them.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from undup.archive.block_file import BlockFile, BlockFileWriter, restore_values, transpose_bytes
from undup.archive.manifest import StoredFile
from undup.engine.dataset import ColumnBatch
from undup.kernels.arrays import (
    I64,
    U8,
    U16,
    U32,
    Array,
    Bools,
    compute_batch_boundaries,
    compute_offsets,
)
from undup.kernels.copying import gather_ranges

(
    POSITION,
    KEPT_POSITION,
    SPAN_START,
    SPAN_SIZE,
    SOURCE,
    STORED_SIZE,
    TOKEN_COUNT,
    CHARACTER_COUNT,
    ID_SIZE,
    LOW_HASH,
    HIGH_HASH,
) = range(11)
FIELD_COUNT = 11
"""The fields of a document, and their count. `KEPT_POSITION` counts only kept documents."""

GROUP_TOKENS = 1 << 13
_TOKENS_PER_DOCUMENT = 8
"""A document's fields fill a group as much as this many tokens."""
_HEADER_BLOCKS, _BLOCKS_PER_GROUP = 2, 4
_MAX_DICTIONARY_SIZE = 1 << 14
_MAX_SAMPLE_SIZE = 1 << 19
_SLOT_BITS = 18
_SLOT_MULTIPLIER = np.uint32(0x9E3779B1)


class Documents(NamedTuple):
    fields: I64
    """A row for each field, and a column for each document."""
    tokens: U32
    """With the header of each document."""
    id_bytes: U8

    @classmethod
    def from_columns(cls, columns: ColumnBatch) -> "Documents":
        """Convert a shard of the read stage. The positions and the sources are left 0."""
        fields = np.zeros((FIELD_COUNT, len(columns["text_size"])), np.int64)
        starts, stops = columns["record_spans"].reshape(-1, 2).T
        fields[SPAN_START], fields[SPAN_SIZE] = starts, stops - starts
        fields[STORED_SIZE], fields[TOKEN_COUNT] = columns["text_size"], columns["text_token_count"]
        fields[CHARACTER_COUNT] = columns["text_character_count"]
        fields[ID_SIZE] = np.diff(columns["id_offsets"])
        fields[LOW_HASH:] = columns["text_content_hash"].view(np.int64).reshape(-1, 2).T
        return cls(fields, columns["text_tokens"], columns["id_bytes"])

    def to_columns(self) -> ColumnBatch:
        """Return the columns of the read stage, and those that only archived documents have."""
        fields = self.fields
        spans = fields[SPAN_START], fields[SPAN_START] + fields[SPAN_SIZE]
        return {
            "text_tokens": self.tokens,
            "text_start": compute_offsets(fields[STORED_SIZE])[:-1],
            "text_size": fields[STORED_SIZE].astype(np.int32),
            "text_token_count": fields[TOKEN_COUNT].astype(np.int32),
            "text_character_count": fields[CHARACTER_COUNT].astype(np.int32),
            "text_content_hash": fields[LOW_HASH:].T.ravel().view(np.uint64),
            "record_spans": np.stack(spans, axis=1).ravel(),
            "id_offsets": compute_offsets(fields[ID_SIZE]),
            "id_bytes": self.id_bytes,
            "archive_positions": fields[POSITION].copy(),
            "archive_kept_positions": fields[KEPT_POSITION].copy(),
            "archive_sources": fields[SOURCE].astype(np.int32),
        }

    def select_documents(self, mask: Bools) -> "Documents":
        def select_values(values: Array, size_field: int) -> Array:
            offsets = compute_offsets(self.fields[size_field])
            return gather_ranges(values, offsets[:-1][mask], offsets[1:][mask])

        return Documents(
            self.fields[:, mask],
            select_values(self.tokens, STORED_SIZE),
            select_values(self.id_bytes, ID_SIZE),
        )


def concatenate_documents(batches: Sequence[Documents]) -> Documents:
    return Documents(*(np.concatenate(arrays, axis=-1) for arrays in zip(*batches, strict=True)))


def write_documents(writer: BlockFileWriter, suffix: str, documents: Documents) -> StoredFile:
    """There is at least one document."""
    fields, tokens = documents.fields, documents.tokens
    dictionary, codes = _encode_tokens(tokens)
    boundaries = compute_batch_boundaries(fields[STORED_SIZE] + _TOKENS_PER_DOCUMENT, GROUP_TOKENS)
    token_offsets, id_offsets = (compute_offsets(fields[field]) for field in (STORED_SIZE, ID_SIZE))

    def iterate_blocks() -> Iterator[Array]:
        yield dictionary
        yield fields[POSITION, boundaries[:-1]]
        for start, stop in pairwise(boundaries.tolist()):
            ids = documents.id_bytes[id_offsets[start] : id_offsets[stop]]
            yield _encode_fields(fields[:, start:stop], ids)
            token_range = slice(token_offsets[start], token_offsets[stop])
            yield from codes[token_range].view(np.uint8).reshape(-1, 2).T
            yield tokens[token_range][codes[token_range] == 0]

    return writer.write_arrays(suffix, iterate_blocks(), int(fields[POSITION, 0]))


def read_documents(file: BlockFile, positions: I64 | None) -> Documents:
    """Read all documents, or those of the ascending `positions` that the file has."""
    dictionary, first_positions = file.read_arrays(range(_HEADER_BLOCKS))
    groups = np.arange(len(first_positions) // 8)
    if positions is not None:
        groups = np.unique(first_positions.view("<i8")[1:].searchsorted(positions, "right"))
    indices = _HEADER_BLOCKS + _BLOCKS_PER_GROUP * groups[:, None] + np.arange(_BLOCKS_PER_GROUP)
    blocks = file.read_arrays(indices.ravel())
    fields, ids = zip(*map(_decode_fields, blocks[::_BLOCKS_PER_GROUP]), strict=True)
    low_bytes, high_bytes, literals = (
        np.concatenate(blocks[index::_BLOCKS_PER_GROUP]) for index in (1, 2, 3)
    )
    codes = high_bytes.astype(np.uint16) << 8 | low_bytes
    tokens = dictionary.view("<u4").take(codes)
    tokens[np.flatnonzero(codes == 0)] = literals.view("<u4")
    documents = Documents(np.concatenate(fields, axis=1), tokens, np.concatenate(ids))
    if positions is None:
        return documents
    stored_positions = documents.fields[POSITION]
    return documents.select_documents(
        positions.take(positions.searchsorted(stored_positions), mode="clip") == stored_positions
    )


def _encode_tokens(tokens: U32) -> tuple[U32, U16]:
    """Return a dictionary, by descending frequency from index 1, and each token's index or 0."""
    distinct, counts = np.unique(tokens[:: len(tokens) // _MAX_SAMPLE_SIZE + 1], return_counts=True)
    distinct, counts = distinct[counts > 1], counts[counts > 1]
    frequent = distinct[np.argsort(-counts, kind="stable")[:_MAX_DICTIONARY_SIZE]]
    # A token is left out if a more frequent one has its slot, so that encoding needs no probing.
    frequent = frequent[np.sort(np.unique(_compute_slots(frequent), return_index=True)[1])]
    dictionary = np.append(np.uint32(0), frequent)
    codes_by_slot = np.zeros(1 << _SLOT_BITS, np.uint16)
    codes_by_slot[_compute_slots(frequent)] = np.arange(1, len(dictionary))
    codes = codes_by_slot.take(_compute_slots(tokens))
    codes *= dictionary.take(codes) == tokens
    return dictionary, codes


def _compute_slots(tokens: U32) -> U32:
    slots: U32 = tokens * _SLOT_MULTIPLIER >> np.uint32(32 - _SLOT_BITS)
    return slots


def _encode_fields(fields: I64, id_bytes: U8) -> U8:
    """Positions are stored as differences, and a span's start relative to the previous stop."""
    values = fields.copy()
    values[:SPAN_SIZE, 1:] -= fields[:SPAN_SIZE, :-1]
    values[SPAN_START, 1:] -= fields[SPAN_SIZE, :-1]
    count = np.array([fields.shape[1]], "<u4").view(np.uint8)
    hashes = values[LOW_HASH:].ravel().view(np.uint8)
    return np.concatenate([count, transpose_bytes(values[:LOW_HASH].ravel()), id_bytes, hashes])


def _decode_fields(data: U8) -> tuple[I64, U8]:
    count = int(data[:4].view("<u4")[0])
    id_start, id_stop = 4 + 8 * LOW_HASH * count, len(data) - 16 * count
    values = restore_values(data[4:id_start]), data[id_stop:].view("<i8")
    fields = np.concatenate(values).reshape(FIELD_COUNT, count)
    fields[SPAN_START, 1:] += fields[SPAN_SIZE, :-1]
    fields[:SPAN_SIZE] = fields[:SPAN_SIZE].cumsum(axis=1)
    return fields, data[id_start:id_stop]
