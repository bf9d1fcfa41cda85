"""Writes and reads spill files: byte sequences that are stored in checksummed pages."""

import hashlib
import os
from collections.abc import Sequence

import numpy as np

from undup.engine.pages import (
    PAGE_BYTES,
    PAYLOAD_BYTES,
    copy_payload,
    plan_extents,
    read_extents,
    write_checksums,
)
from undup.kernels.arrays import I64, U8, Array, compute_offsets, get_scratch_buffer
from undup.storage import paths as storage
from undup.storage.listing import stat_file

# The pages processed at once, and the largest gap that is cheaper to read than to skip. A local
# batch fits in the CPU cache. In an object store a request costs as much as a megabyte.
_LOCAL_BATCH_PAGES, _LOCAL_GAP_PAGES = 128, 1
_REMOTE_BATCH_PAGES, _REMOTE_GAP_PAGES = 4096, 256
_MAX_CONCURRENT_REQUESTS = 32


class CorruptSpillFileError(Exception):
    """A spill file is missing, truncated or fails its checksum. The argument is its location."""


def write_spill_file(directory: str, name: str, arrays: Sequence[Array]) -> int:
    """Atomically write the concatenated bytes of `arrays`. Returns the size of the file."""
    addresses = np.array([array.ctypes.data for array in arrays], np.int64)
    positions = compute_offsets(np.array([array.nbytes for array in arrays]))
    seeds = np.array([_compute_checksum_seed(directory, name)], np.uint64)
    file_page_count = compute_file_bytes(int(positions[-1])) // PAGE_BYTES
    with storage.open_atomic_writer(storage.join_path(directory, name)) as writer:
        for first_page in range(0, file_page_count, _LOCAL_BATCH_PAGES):
            page_count = min(_LOCAL_BATCH_PAGES, file_page_count - first_page)
            pages = get_scratch_buffer("engine.pages", page_count * PAGE_BYTES, np.uint8)
            pages[-PAGE_BYTES:] = 0
            start = first_page * PAYLOAD_BYTES
            bounds = np.minimum(np.maximum(positions, start), start + page_count * PAYLOAD_BYTES)
            sources = addresses + (bounds - positions)[:-1]
            copy_payload(pages, bounds[:-1] - start, sources, bounds[1:] - bounds[:-1], True)
            extents = np.array([[0, first_page, page_count]], np.int64)
            write_checksums(pages.view(np.uint64), seeds, extents)
            writer.write(pages.data)
    return file_page_count * PAGE_BYTES


def compute_file_bytes(payload_bytes: int) -> int:
    return -(-payload_bytes // PAYLOAD_BYTES) * PAGE_BYTES


def _compute_checksum_seed(directory: str, name: str) -> int:
    """Hash the run directory's base name and `name`, so that its parent can be moved."""
    relative_path = f"{directory.rpartition('/')[2]}/{name}".encode()
    return int.from_bytes(hashlib.blake2b(relative_path, digest_size=8).digest())


class SpillFileReader:
    """Reads the spill files `names` of `directory` by index. It keeps no file open."""

    def __init__(self, directory: str, names: Sequence[str]) -> None:
        self._locations = [storage.join_path(directory, name) for name in names]
        self._seeds = np.array(
            [_compute_checksum_seed(directory, name) for name in names], np.uint64
        )
        self._is_remote = storage.is_url(directory)
        self._batch_pages = _REMOTE_BATCH_PAGES if self._is_remote else _LOCAL_BATCH_PAGES
        c_strings = [os.fsencode(location) + b"\0" for location in self._locations]
        self._path_bytes = np.frombuffer(b"".join(c_strings), np.uint8)
        path_offsets = compute_offsets(np.array([len(string) for string in c_strings]))
        self._path_addresses = self._path_bytes.ctypes.data + path_offsets

    def verify_checksums(self, file: int, file_bytes: int) -> None:
        """Raise `CorruptSpillFileError` unless all `file_bytes` are complete, valid pages."""
        file_page_count = max(1, -(-file_bytes // PAGE_BYTES))
        for first_page in range(0, file_page_count, self._batch_pages):
            page_count = min(self._batch_pages, file_page_count - first_page)
            self._load_pages(np.array([[file, first_page, page_count]], np.int64))

    def read_payload(self, files: I64, starts: I64, sizes: I64, targets: I64) -> None:
        """Copy `sizes[i]` bytes from position `starts[i]` of `files[i]` to address `targets[i]`."""
        files, starts, sizes, targets = _split_and_sort_ranges(
            np.array([files, starts, sizes, targets], np.int64),
            (self._batch_pages - 1) * PAYLOAD_BYTES,
        )
        max_gap_pages = _REMOTE_GAP_PAGES if self._is_remote else _LOCAL_GAP_PAGES
        extents = np.empty((self._batch_pages, 3), np.int64)
        positions = np.empty(len(files), np.int64)
        index = 0
        while index < len(files):
            range_count, extent_count = plan_extents(
                files[index:], starts[index:], sizes[index:], max_gap_pages, extents, positions
            )
            pages = self._load_pages(extents[:extent_count])
            copy_payload(pages, positions[:range_count], targets[index:], sizes[index:], False)
            index += range_count

    def _load_pages(self, extents: I64) -> U8:
        pages = get_scratch_buffer("engine.pages", self._batch_pages * PAGE_BYTES, np.uint8)
        if self._is_remote or not read_extents(self._path_addresses, extents, pages.ctypes.data):
            self._fetch_extents(extents.tolist(), pages)
        corrupt_file = write_checksums(pages.view(np.uint64), self._seeds, extents)
        if corrupt_file >= 0:
            raise CorruptSpillFileError(self._locations[corrupt_file])
        return pages

    def _fetch_extents(self, extents: list[list[int]], pages: U8) -> None:
        """Read through Python: from an object store, or to get the error of a failed local read."""
        ranges = [
            (self._locations[file], first_page * PAGE_BYTES, (first_page + page_count) * PAGE_BYTES)
            for file, first_page, page_count in extents
        ]
        offset = 0
        blocks = storage.read_ranges(ranges, _MAX_CONCURRENT_REQUESTS)
        for (location, start, stop), block in zip(ranges, blocks, strict=True):
            if isinstance(block, OSError) and _has_min_size(location, stop):
                raise block
            if isinstance(block, OSError) or len(block) != stop - start:
                raise CorruptSpillFileError(location)
            pages[offset : offset + len(block)] = np.frombuffer(block, np.uint8)
            offset += len(block)


def _has_min_size(location: str, min_bytes: int) -> bool:
    try:
        entry = stat_file(location)
    except FileNotFoundError:
        return False
    return entry is not None and entry.size >= min_bytes


def _split_and_sort_ranges(ranges: I64, max_bytes: int) -> I64:
    """Drop empty ranges, split those over `max_bytes`, and sort by file and start.

    The rows of `ranges` are files, starts, sizes and target addresses.
    """
    chunk_counts = -(-ranges[2] // max_bytes)
    if (chunk_counts != 1).any():
        ranges = np.repeat(ranges, chunk_counts, axis=1)
        first_chunks = compute_offsets(chunk_counts)[:-1].repeat(chunk_counts)
        chunk_offsets = (np.arange(ranges.shape[1]) - first_chunks) * max_bytes
        ranges[1] += chunk_offsets
        ranges[2] = np.minimum(ranges[2] - chunk_offsets, max_bytes)
        ranges[3] += chunk_offsets
    sort_keys = ranges[0] * (int(ranges[1].max(initial=0)) + 1) + ranges[1]
    if (sort_keys[1:] < sort_keys[:-1]).any():
        ranges = ranges.take(sort_keys.argsort(), axis=1)
    return ranges
