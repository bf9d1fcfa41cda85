"""Ranges of a byte buffer: padded allocation, FNV-1a hashing and UTF-8 validation."""

from functools import lru_cache

import numpy as np

from undup.kernels.arrays import I64, U8, U64, Bools, compute_offsets, get_scratch_buffer
from undup.kernels.intrinsics import BLOCK_SIZE, copy_memory, mask_equal, mask_in_range
from undup.kernels.jit import compile_helper, compile_kernel, u64
from undup.kernels.masks import make_prefix_mask

PADDING_BYTES = 2 * BLOCK_SIZE
"""SIMD kernels access whole blocks, so this many bytes of any value must follow their data."""

_FNV_OFFSET_BASIS, _FNV_PRIME = np.array([0xCBF29CE484222325, 0x100000001B3], np.uint64)
_MAX_SCRATCH_BYTES = 32 << 20


def make_readonly(data: U8) -> U8:
    """Return a read-only view, like Arrow's buffers, so that a kernel compiles only once."""
    view = data.view()
    view.flags.writeable = False
    return view


def get_padded_buffer(scratch_key: str, size: int) -> U8:
    """Return `size` bytes plus padding: the thread's scratch buffer, or a new one if large."""
    if size > _MAX_SCRATCH_BYTES:
        return np.empty(size + PADDING_BYTES, np.uint8)
    return get_scratch_buffer(scratch_key, size + PADDING_BYTES, np.uint8)


def expand_ranges(starts: I64, sizes: I64) -> I64:
    """Concatenate `arange(start, start + size)` for each of `starts` and `sizes`."""
    offsets = compute_offsets(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])


@compile_helper
def hash_bytes(data: U8, start: int, stop: int) -> int:
    """Return the signed FNV-1a hash of `data[start:stop]`. It is slow for long texts."""
    value = _FNV_OFFSET_BASIS
    for position in range(start, stop):
        value = (value ^ u64(data[position])) * _FNV_PRIME
    return np.int64(value)  # type: ignore[return-value]


@lru_cache(maxsize=4096)
def hash_field_name(name: str) -> int:
    """Return `hash_bytes` of `name`. It runs interpreted, to avoid compiling a kernel."""
    data = np.frombuffer(name.encode("utf-8", "surrogatepass"), np.uint8)
    with np.errstate(over="ignore"):
        return int(hash_bytes.py_func(data, 0, len(data)))  # type: ignore[attr-defined]


def hash_ranges(data: U8, starts: I64, stops: I64) -> I64:
    hashes = np.empty(len(starts), np.int64)
    _hash_ranges(make_readonly(data), starts, stops, hashes)
    return hashes


@compile_kernel
def _hash_ranges(data: U8, starts: I64, stops: I64, hashes: I64) -> None:
    for i in range(len(hashes)):
        hashes[i] = hash_bytes(data, starts[i], stops[i])


def find_invalid_utf8(data: U8, starts: I64, stops: I64) -> Bools:
    """Return which ranges are invalid UTF-8. Surrogates are accepted. `data` needs no padding."""
    is_invalid = np.zeros(len(starts), np.bool_)
    tail_block = np.zeros(BLOCK_SIZE, np.uint8)
    _check_utf8(
        make_readonly(data),
        data.ctypes.data,
        starts,
        stops,
        make_readonly(tail_block),
        tail_block.ctypes.data,
        is_invalid,
    )
    return is_invalid


@compile_kernel
def _check_utf8(
    data: U8,
    data_address: int,
    starts: I64,
    stops: I64,
    tail_block: U8,
    tail_address: int,
    is_invalid: Bools,
) -> None:
    """Set `is_invalid[i]` if `data[starts[i]:stops[i]]` is invalid UTF-8.

    Blocks that are not ASCII overlap the next by three bytes, so each byte is checked in a block
    that has its lead byte. A block that would overrun `data` is first copied to `tail_block`, at
    `tail_address`.
    """
    for i in range(len(is_invalid)):
        position, checked_mask = starts[i], ~u64(0)
        while position <= stops[i]:
            while position + BLOCK_SIZE <= stops[i] and not mask_in_range(
                data, position, 0x80, 0xFF
            ):
                position, checked_mask = position + BLOCK_SIZE, ~u64(0)
            size, block, block_offset = stops[i] - position, data, position
            if position + BLOCK_SIZE > len(data):
                copy_memory(tail_address, data_address + position, size)
                block, block_offset = tail_block, 0
            range_mask = make_prefix_mask(size) if size else u64(0)
            non_ascii = mask_in_range(block, block_offset, 0x80, 0xFF) & range_mask
            if non_ascii and _mask_invalid_bytes(block, block_offset, non_ascii) & checked_mask:
                is_invalid[i] = True
            position, checked_mask = position + BLOCK_SIZE - 3, ~u64(7)


@compile_helper
def _mask_invalid_bytes(data: U8, position: int, non_ascii: U64) -> U64:
    """Return the mask of the bytes in a block that are invalid after the preceding bytes."""
    continuations = mask_in_range(data, position, 0x80, 0xBF) & non_ascii
    leads = mask_in_range(data, position, 0xC2, 0xF4) & non_ascii
    long_leads = mask_in_range(data, position, 0xE0, 0xF4) & non_ascii
    four_byte_leads = mask_in_range(data, position, 0xF0, 0xF4) & non_ascii
    expected = leads << u64(1) | long_leads << u64(2) | four_byte_leads << u64(3)
    below_90 = mask_in_range(data, position, 0x80, 0x8F)
    below_a0 = mask_in_range(data, position, 0x80, 0x9F)
    overlong = (mask_equal(data, position, 0xE0) & non_ascii) << u64(1) & below_a0
    overlong |= (mask_equal(data, position, 0xF0) & non_ascii) << u64(1) & below_90
    out_of_range = (mask_equal(data, position, 0xF4) & non_ascii) << u64(1) & ~below_90
    illegal = non_ascii & ~(continuations | leads)
    invalid: U64 = (expected ^ continuations) | illegal | overlong | out_of_range
    return invalid
