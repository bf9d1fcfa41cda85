"""Kernels over pages, the blocks in which spill files are written, read and checksummed.

A page is `PAYLOAD_BYTES` of data and a checksum, which also depends on the file and the page's
index. A *position* is an offset that counts payload bytes only. An *extent* is a range of
consecutive pages of one file.
"""

from typing import Any

from numba import types

from undup.kernels.arrays import I64, U8, U64
from undup.kernels.intrinsics import copy_memory, multiply_fold
from undup.kernels.jit import compile_kernel, i64, u64

PAGE_BYTES = 4096
PAYLOAD_BYTES = PAGE_BYTES - 8
FILE_INDEX, FIRST_PAGE, PAGE_COUNT = range(3)
"""The columns of a table of extents."""

_WORDS_PER_PAGE = PAGE_BYTES // 8
_KEY_INCREMENT = 0x9E3779B97F4A7C15
_O_RDONLY = 0

# From Python, each of these calls would release the GIL, which costs more than reading a page.
_open: Any = types.ExternalFunction("open", types.intc(types.intp, types.intc))
_close: Any = types.ExternalFunction("close", types.intc(types.intc))
_pread: Any = types.ExternalFunction(
    "pread", types.intp(types.intc, types.intp, types.intp, types.int64)
)


@compile_kernel
def plan_extents(
    files: I64, starts: I64, sizes: I64, max_gap_pages: int, extents: I64, positions: I64
) -> tuple[int, int]:
    """Cover as many of the sorted ranges as fit in `len(extents)` pages.

    Ranges at most `max_gap_pages` apart share an extent. Fills `extents`, and `positions` with each
    range's position in the concatenated extents. Returns `(range_count, extent_count)`.
    """
    page_count = pages_before_extent = extent_stop = 0
    extent = -1
    for i in range(len(files)):
        first_page = starts[i] // PAYLOAD_BYTES
        stop_page = (starts[i] + sizes[i] - 1) // PAYLOAD_BYTES + 1
        extends_extent = (
            extent >= 0
            and files[i] == extents[extent, FILE_INDEX]
            and first_page <= extent_stop + max_gap_pages
        )
        added_pages = max(stop_page - extent_stop, 0) if extends_extent else stop_page - first_page
        if page_count + added_pages > len(extents):
            return i, extent + 1
        if not extends_extent:
            extent += 1
            extents[extent, FILE_INDEX] = files[i]
            extents[extent, FIRST_PAGE] = extent_stop = first_page
            pages_before_extent = page_count
        page_count += added_pages
        extent_stop += added_pages
        extents[extent, PAGE_COUNT] = page_count - pages_before_extent
        page_shift = pages_before_extent - extents[extent, FIRST_PAGE]
        positions[i] = starts[i] + page_shift * PAYLOAD_BYTES
    return len(files), extent + 1


@compile_kernel
def read_extents(path_addresses: I64, extents: I64, target_address: int) -> bool:
    """Concatenate extents of local files at `target_address`. Returns whether all were read.

    `path_addresses` point to C strings.
    """
    descriptor, is_complete = -1, True
    for i in range(len(extents)):
        if i == 0 or extents[i, FILE_INDEX] != extents[i - 1, FILE_INDEX]:
            if descriptor >= 0:
                _close(descriptor)
            descriptor = _open(path_addresses[extents[i, FILE_INDEX]], _O_RDONLY)
        size_bytes = extents[i, PAGE_COUNT] * PAGE_BYTES
        offset = extents[i, FIRST_PAGE] * PAGE_BYTES
        is_complete &= _pread(descriptor, target_address, size_bytes, offset) == size_bytes
        target_address += size_bytes
    if descriptor >= 0:
        _close(descriptor)
    return is_complete


@compile_kernel
def write_checksums(words: U64, file_seeds: U64, extents: I64) -> int:
    """Compute and store the checksum of each page in `words`, the concatenated `extents`.

    Returns the index of a file with a page whose stored checksum differed, or -1.
    """
    mismatched_file = -1
    offset = u64(0)
    for i in range(len(extents)):
        first_page = extents[i, FIRST_PAGE]
        for page in range(first_page, first_page + extents[i, PAGE_COUNT]):
            stored_checksum = words[offset + u64(_WORDS_PER_PAGE - 1)]
            words[offset + u64(_WORDS_PER_PAGE - 1)] = 0
            left_key = right_key = checksum = file_seeds[extents[i, FILE_INDEX]] + u64(page)
            for _ in range(_WORDS_PER_PAGE // 2):
                left_key += u64(_KEY_INCREMENT)
                right_key -= u64(_KEY_INCREMENT)
                checksum += multiply_fold(
                    words[offset] ^ left_key, words[offset + u64(1)] ^ right_key
                )
                offset += u64(2)
            words[offset - u64(1)] = checksum
            if checksum != stored_checksum:
                mismatched_file = extents[i, FILE_INDEX]
    return mismatched_file


@compile_kernel
def copy_payload(pages: U8, positions: I64, addresses: I64, sizes: I64, into_pages: bool) -> None:
    """Copy `sizes[i]` bytes between `addresses[i]` and the payload at `positions[i]`."""
    for i in range(len(positions)):
        page, page_offset = positions[i] // PAYLOAD_BYTES, positions[i] % PAYLOAD_BYTES
        address, stop_address = addresses[i], addresses[i] + sizes[i]
        while address < stop_address:
            page_address = i64(pages.ctypes.data) + page * PAGE_BYTES + page_offset
            size_bytes = min(PAYLOAD_BYTES - page_offset, stop_address - address)
            if into_pages:
                copy_memory(page_address, address, size_bytes)
            else:
                copy_memory(address, page_address, size_bytes)
            address += size_bytes
            page += 1
            page_offset = 0
