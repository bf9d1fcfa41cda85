"""Hashes of the exact text of a document's segments, independent of tokenization."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from undup.kernels.arrays import I64, U8, U32, U64, Bools
from undup.kernels.intrinsics import load_u64, multiply_fold
from undup.kernels.jit import compile_helper, compile_kernel, u64
from undup.kernels.vectors import Vector, define_intrinsic
from undup.schemas.texts import EXACT_BIT, Texts

_SEED = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
_SPACE, _TAB, _LINE_FEED, _CARRIAGE_RETURN = b" \t\n\r"


def hash_exact_parts(texts: Texts) -> U64:
    """Hash, for each document, the parts that its keeper must have unchanged."""
    return hash_segments(texts, (texts.part_ids & EXACT_BIT) != 0)


def hash_segments(texts: Texts, is_selected: Bools) -> U64:
    """Hash the names and bytes of each document's selected segments, in order.

    Trailing ASCII whitespace is ignored and CRLF equals LF. Empty segments are skipped, and a
    document without a selected segment has the hash 0.
    """
    hashes, segments = np.zeros(len(texts), np.uint64), np.flatnonzero(is_selected)
    if len(segments):
        data = texts.data.view()
        data.flags.writeable = False
        documents = texts.segment_offsets.searchsorted(segments, "right") - 1
        starts, stops, part_ids = (
            texts.starts[segments],
            texts.stops[segments],
            texts.part_ids[segments],
        )
        _hash_segments(data, starts, stops, part_ids, documents, hashes)
    return hashes


@compile_kernel
def _hash_segments(
    data: U8, starts: I64, stops: I64, part_ids: U32, documents: I64, hashes: U64
) -> None:
    for segment in range(len(starts)):
        start, stop = starts[segment], stops[segment]
        while stop > start and (
            data[stop - 1] == _SPACE or _TAB <= data[stop - 1] <= _CARRIAGE_RETURN
        ):
            stop -= 1
        if stop > start:
            state = _update_hash(hashes[documents[segment]], u64(part_ids[segment]))
            hashes[documents[segment]] = _hash_bytes(data[start:stop], state)


@compile_helper
def _hash_bytes(data: U8, state: int) -> int:
    """Add `data`, which does not end in a carriage return, to the hash `state`."""
    block, index = u64(1), 0  # The leading 1 encodes the length of a block of up to 7 bytes.
    while index < len(data):
        if (
            block == 1
            and index + 8 <= len(data)
            and not _has_carriage_return(load_u64(data, index))
        ):
            block, index = _swap_bytes(load_u64(data, index)) >> u64(8) | u64(1 << 56), index + 7
        else:
            if data[index] != _CARRIAGE_RETURN or data[index + 1] != _LINE_FEED:
                block = block << u64(8) | u64(data[index])
            index += 1
        if block >> u64(56):
            state, block = _update_hash(state, block), u64(1)
    return _update_hash(state, block)


@define_intrinsic(types.boolean, types.uint64)
def _has_carriage_return(builder: Any, word: Any) -> Any:
    word_bytes = Vector(builder, builder.bitcast(word, ir.VectorType(ir.IntType(8), 8)))
    return builder.icmp_unsigned("!=", word_bytes.equals(_CARRIAGE_RETURN).to_mask(), word.type(0))


@define_intrinsic(types.uint64, types.uint64)
def _swap_bytes(builder: Any, word: Any) -> Any:
    return builder.bswap(word)


@compile_helper
def _update_hash(state: int, value: int) -> int:
    updated: int = multiply_fold(state ^ value ^ _SEED, _MULTIPLIER) + state
    return updated
