"""Copying many ranges of memory in one call. No function here checks bounds."""

import numpy as np
from numpy.typing import NDArray

from undup.kernels.arrays import I64, Array, Element, compute_offsets
from undup.kernels.intrinsics import copy_memory
from undup.kernels.jit import compile_kernel


def gather_ranges(
    data: NDArray[Element], starts: I64, stops: I64, out: NDArray[Element] | None = None
) -> NDArray[Element]:
    """Concatenate every `data[starts[i]:stops[i]]`, at the start of `out` if it is given."""
    sizes = stops - starts
    offsets = compute_offsets(sizes)
    result = np.empty(offsets[-1], data.dtype) if out is None else out[: offsets[-1]]
    scatter_ranges(data, starts, sizes, result, offsets[:-1])
    return result


def scatter_ranges(data: Array, starts: I64, sizes: I64, target: Array, offsets: I64) -> None:
    """Copy `sizes[i]` values from `data[starts[i]:]` to `target[offsets[i]:]`."""
    copy_from_addresses(target, offsets, data.ctypes.data + starts * data.itemsize, sizes)


def copy_from_addresses(target: Array, offsets: I64, addresses: I64, sizes: I64) -> None:
    """Copy `sizes[i]` values from `addresses[i]` to `target[offsets[i]:]`."""
    target_addresses = target.ctypes.data + offsets * target.itemsize
    _copy_ranges(addresses, target_addresses, sizes * target.itemsize)


@compile_kernel
def _copy_ranges(source_addresses: I64, target_addresses: I64, byte_counts: I64) -> None:
    for index in range(len(byte_counts)):
        copy_memory(target_addresses[index], source_addresses[index], byte_counts[index])
