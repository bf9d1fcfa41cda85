"""The tokens and fingerprint annotations of the documents that one task compares."""

from typing import NamedTuple

from undup.kernels.arrays import I32, I64, U16, U32
from undup.kernels.jit import compile_helper, u64
from undup.text.tokenizer import CHECKSUM_SIZE, EXACT_HASH_SIZE


class DocumentBatch(NamedTuple):
    """Document `d` is `hashes[offsets[d]:offsets[d + 1]]`, laid out as in `TokenizedBatch`."""

    hashes: U32
    offsets: I64
    token_counts: I32
    annotations: U16
    annotation_offsets: I64


class DocumentView(NamedTuple):
    tokens: U32
    segments: U32
    """A part id and an end position for each segment. Empty if the document has no parts."""
    annotations: U16
    exact_hash: int
    """The hash of the document's exact parts, or 0 if it has none."""
    token_checksum: int


@compile_helper
def get_document_view(batch: DocumentBatch, document: int) -> DocumentView:
    start, stop = batch.offsets[document] + CHECKSUM_SIZE, batch.offsets[document + 1]
    token_start = stop - batch.token_counts[document]
    exact_hash = u64(0)
    if token_start > start:
        exact_hash = u64(batch.hashes[start]) | u64(batch.hashes[start + 1]) << u64(32)
        start += EXACT_HASH_SIZE
    annotation_offsets = batch.annotation_offsets
    return DocumentView(
        batch.hashes[token_start:stop],
        batch.hashes[start:token_start],
        batch.annotations[annotation_offsets[document] : annotation_offsets[document + 1]],
        exact_hash,
        batch.hashes[batch.offsets[document]],
    )
