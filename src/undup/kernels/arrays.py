"""Array type aliases, offset arithmetic and thread-local scratch buffers."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
U8 = NDArray[np.uint8]
U16 = NDArray[np.uint16]
U32 = NDArray[np.uint32]
U64 = NDArray[np.uint64]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
F64 = NDArray[np.float64]

Element = TypeVar("Element", bound=np.generic)

LOW_32_BITS = 0xFFFFFFFF

_thread_buffers = threading.local()


def compute_offsets(sizes: Array) -> I64:
    """Return the prefix sums of `sizes` from 0: range `i` is `offsets[i]:offsets[i + 1]`."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def compute_batch_boundaries(item_sizes: Array, max_batch_size: int) -> I64:
    """Split items into consecutive batches whose sizes sum to at most `max_batch_size`.

    Batch `i` is `boundaries[i]:boundaries[i + 1]` of the returned array.
    """
    offsets = compute_offsets(item_sizes)
    boundaries = [0]
    while (start := boundaries[-1]) < len(item_sizes):
        stop = int(offsets.searchsorted(offsets[start] + max_batch_size, "right")) - 1
        # An item larger than max_batch_size forms its own batch.
        boundaries.append(max(stop, start + 1))
    return np.array(boundaries, np.int64)


def argsort_stable(keys: Array) -> I64:
    """Return the stable argsort of up to 2**32 keys of 32 bits.

    Sorting each key packed with its index is several times faster than NumPy's stable argsort.
    """
    packed = keys.astype(np.int64) << 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= LOW_32_BITS
    return packed


def get_scratch_buffer(key: str | None, size: int, dtype: type[Element]) -> NDArray[Element]:
    """Return `size` uninitialized values, valid until this thread next requests `key`.

    Page faults cost as much as a pass over an array, so tasks reuse their buffers. If `key` is
    None, the array is newly allocated.
    """
    byte_count = int(size) * np.dtype(dtype).itemsize
    array: NDArray[Element] = _get_buffer(key, byte_count, np.empty)[:byte_count].view(dtype)
    return array


def get_persistent_buffer(key: str | None, min_size: int, dtype: type[Element]) -> NDArray[Element]:
    """Return at least `min_size` values: all zero, or as this thread last left those of `key`."""
    byte_count = min_size * np.dtype(dtype).itemsize
    array: NDArray[Element] = _get_buffer(key, byte_count, np.zeros).view(dtype)
    return array


def release_scratch_buffers() -> None:
    """Free this thread's scratch and persistent buffers."""
    vars(_thread_buffers).clear()


def _get_buffer(
    key: str | None, byte_count: int, allocate: Callable[[int, type[np.uint8]], U8]
) -> U8:
    if key is None:
        return allocate(byte_count, np.uint8)
    buffers: dict[str, U8] = vars(_thread_buffers)
    if key not in buffers or len(buffers[key]) < byte_count:
        buffers.pop(key, None)  # Frees the old buffer before the new one is allocated.
        buffers[key] = allocate(byte_count + byte_count // 8 + 7 & -8, np.uint8)
    return buffers[key]
