"""Records with parts: the keeper must contain each part in its own part of the same name.

Exact parts, such as answers, must be equal in both documents, and are compared by one hash. The
tokens of any other part are salted with its id, so one table serves all of a keeper's parts.
"""

from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import I64, U32, Bools, get_scratch_buffer
from undup.kernels.jit import compile_helper, compile_kernel, i64
from undup.matching.document_batch import (
    DocumentBatch,
    DocumentView,
    get_document_view,
)
from undup.matching.guard.alignment import are_tokens_equal
from undup.matching.parameters import (
    MatchParameters,
    SourceMatchParameters,
    compute_min_count,
    get_document_parameters,
)
from undup.schemas.texts import EXACT_BIT
from undup.text.ngrams import (
    DistinctNgrams,
    NgramWorkspace,
    allocate_ngram_workspace,
    contains_ngram,
    index_ngrams,
)
from undup.text.tokenizer import CHECKSUM_SIZE

MIN_FUZZY_PART_TOKENS = 12
"""A part with fewer tokens, such as a label, must match token for token."""


class _PartBuffers(NamedTuple):
    """Scratch for one side of a pair. Part `p` is `tokens[offsets[p]:offsets[p + 1]]`."""

    workspace: NgramWorkspace
    tokens: U32
    part_ids: U32
    offsets: I64


def check_part_containment(
    batch: DocumentBatch,
    documents: I64,
    keepers: I64,
    order: I64,
    source_parameters: SourceMatchParameters,
) -> Bools:
    """Return whether each pair's keeper contains every part. `order` sorts the pairs by keeper."""
    is_contained = np.ones(len(order), np.bool_)
    header_sizes = np.diff(batch.offsets) - batch.token_counts
    if header_sizes.max(initial=0) > CHECKSUM_SIZE:  # Some document has parts.
        document_parts = _allocate_part_buffers("document", batch, documents)
        keeper_parts = _allocate_part_buffers("keeper", batch, keepers)
        _check_parts(
            batch,
            documents,
            keepers,
            order,
            source_parameters,
            document_parts,
            keeper_parts,
            is_contained,
        )
    return is_contained


def _allocate_part_buffers(scratch_key: str, batch: DocumentBatch, documents: I64) -> _PartBuffers:
    max_tokens = int(batch.token_counts[documents].max(initial=0))
    max_segments = int((np.diff(batch.offsets) - batch.token_counts).max()) // 2
    return _PartBuffers(
        allocate_ngram_workspace(scratch_key, max_tokens),
        get_scratch_buffer(f"{scratch_key} parts", max_tokens, np.uint32),
        np.empty(max_segments, np.uint32),
        np.zeros(max_segments + 1, np.int64),
    )


@compile_kernel
def _check_parts(
    batch: DocumentBatch,
    documents: I64,
    keepers: I64,
    order: I64,
    source_parameters: SourceMatchParameters,
    document_parts: _PartBuffers,
    keeper_parts: _PartBuffers,
    is_contained: Bools,
) -> None:
    index = 0
    while index < len(order):
        keeper = keepers[order[index]]
        keeper_view = get_document_view(batch, keeper)
        keeper_part_count = _collect_parts(keeper_view, keeper_parts)
        keeper_ngrams = index_ngrams(
            keeper_parts.tokens[: keeper_parts.offsets[keeper_part_count]],
            source_parameters.scheme.ngram,
            keeper_parts.workspace,
        )
        while index < len(order) and keepers[order[index]] == keeper:
            pair, index = order[index], index + 1
            parameters = get_document_parameters(source_parameters, documents[pair])
            view = get_document_view(batch, documents[pair])
            if view.exact_hash != keeper_view.exact_hash:
                is_contained[pair] = False
                continue
            for part in range(_collect_parts(view, document_parts)):
                start, stop = document_parts.offsets[part], document_parts.offsets[part + 1]
                tokens, part_id = document_parts.tokens[start:stop], document_parts.part_ids[part]
                keeper_part = _find_part(part_id, keeper_parts.part_ids[:keeper_part_count])
                keeper_start = keeper_parts.offsets[keeper_part]
                keeper_stop = keeper_parts.offsets[min(keeper_part + 1, keeper_part_count)]
                if are_tokens_equal(tokens, keeper_parts.tokens[keeper_start:keeper_stop]):
                    continue
                if not _contains_part(
                    keeper_ngrams,
                    keeper_parts.workspace,
                    tokens,
                    document_parts.workspace,
                    parameters,
                ):
                    is_contained[pair] = False
                    break


@compile_helper
def _collect_parts(document: DocumentView, parts: _PartBuffers) -> int:
    """Concatenate and salt the segments of each part, except exact ones. Returns the part count."""
    segments, part_count = document.segments, 0
    for first_segment in range(0, len(segments), 2):
        part_id, size = segments[first_segment], parts.offsets[part_count]
        if part_id & EXACT_BIT or _find_part(part_id, parts.part_ids[:part_count]) < part_count:
            continue
        for segment in range(first_segment, len(segments), 2):
            if segments[segment] == part_id:
                start = i64(segments[segment - 1]) if segment else 0
                tokens, salted = document.tokens[start : segments[segment + 1]], parts.tokens[size:]
                for position in range(len(tokens)):
                    salted[position] = tokens[position] ^ part_id
                size += len(tokens)
        parts.part_ids[part_count], parts.offsets[part_count + 1] = part_id, size
        part_count += 1
    return part_count


@compile_helper
def _find_part(part_id: int, part_ids: U32) -> int:
    """Return the index of `part_id`, or `len(part_ids)` if it is absent."""
    index = 0
    while index < len(part_ids) and part_ids[index] != part_id:
        index += 1
    return index


@compile_helper
def _contains_part(
    keeper_ngrams: DistinctNgrams,
    keeper_workspace: NgramWorkspace,
    tokens: U32,
    workspace: NgramWorkspace,
    parameters: MatchParameters,
) -> bool:
    if len(tokens) < max(MIN_FUZZY_PART_TOKENS, parameters.ngram):
        return False
    hashes, overlap = index_ngrams(tokens, parameters.ngram, workspace).hashes, 0
    for ngram_hash in hashes:
        overlap += contains_ngram(keeper_ngrams, keeper_workspace, ngram_hash)
    return overlap >= compute_min_count(len(hashes), parameters.threshold)
