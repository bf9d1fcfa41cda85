"""Immutable files of blocks, each of which has a checksum that is verified when it is read.

A file is its blocks, padding to a multiple of 8 bytes, and a directory: a (start, checksum) pair of
32-bit integers for each block, and one more whose start is the end of the last block.
"""

import json
import mmap
import os
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from undup.archive.manifest import DATA_DIRECTORY, DamagedIndexError, StoredFile
from undup.corpus.formats.byte_ranges import make_readonly
from undup.corpus.reader import encode_json
from undup.engine.dataset import ColumnBatch, Dataset
from undup.kernels.arrays import I64, U8, U32, Array, compute_offsets
from undup.kernels.intrinsics import load_u64, multiply_fold, prefetch_element
from undup.kernels.jit import compile_kernel, u64
from undup.storage import paths as storage

MAX_RANGE_GAP_BYTES = 1 << 20
"""In an object store, skipping fewer bytes than this costs more than reading them."""
_MAX_CONCURRENT_REQUESTS = 32
_READAHEAD_BYTES = 128 << 10
_ENTRY_BYTES = 8
_CODEC = ("zstd", 1)
_CHECKSUM_MULTIPLIER = np.uint64(0xE7037ED1A0B428DB)
_CHECKSUM_INCREMENT = np.uint64(0xA0761D6478BD642F)


class Blocks(NamedTuple):
    """Block `i` is `data[starts[i]:stops[i]]`. At least 8 readable bytes follow each."""

    data: U8
    starts: I64
    stops: I64


def get_file_location(index_location: str, name: str) -> str:
    return storage.join_path(index_location, DATA_DIRECTORY, name)


@dataclass(frozen=True)
class BlockFileWriter:
    """Writes files whose names start with `prefix`. Tasks on other machines may hold one."""

    index_location: str
    prefix: str
    mode: int

    def write_blocks(self, suffix: str, data: U8, offsets: I64, start: int = 0) -> StoredFile:
        """Write the blocks `data[offsets[i]:offsets[i + 1]]`."""
        name, block_count, size = f"{self.prefix}.{suffix}", len(offsets) - 1, int(offsets[-1])
        if size >= 1 << 32:
            raise ValueError(f"{name} would have {size:,} bytes, and its offsets have 32 bits")
        content = np.zeros(_ENTRY_BYTES * (-(-size // _ENTRY_BYTES) + block_count + 1), np.uint8)
        content[:size] = data[:size]
        directory = _view_directory(content, block_count)
        directory[:, 0] = offsets
        blocks = Blocks(make_readonly(content), offsets[:-1], offsets[1:])
        directory[:-1, 1] = _compute_checksums(name, blocks, np.arange(block_count))
        location = get_file_location(self.index_location, name)
        with storage.open_atomic_writer(location, self.mode) as file:
            file.write(content.data)
        return StoredFile(name, len(content), block_count, start)

    def write_arrays(self, suffix: str, arrays: Iterable[Array], start: int = 0) -> StoredFile:
        """Write each array as a block: its size in bytes, and a Zstandard frame."""
        compress = pa.Codec(*_CODEC).compress
        blocks = [
            array.nbytes.to_bytes(4, "little")
            + compress(np.ascontiguousarray(array).ravel().data, asbytes=True)
            for array in arrays
        ]
        offsets = compute_offsets(np.fromiter(map(len, blocks), np.int64, len(blocks)))
        return self.write_blocks(suffix, np.frombuffer(b"".join(blocks), np.uint8), offsets, start)


@dataclass(frozen=True)
class BlockFile:
    """Reads a local file through a memory map, and an object by ranges."""

    index_location: str
    stored: StoredFile

    def read_blocks(self, indices: I64) -> Blocks:
        """`indices` ascend. Raises DamagedIndexError unless each block matches its checksum."""
        data, directory_start = self._data, self._get_directory_start()
        entry_starts = directory_start + _ENTRY_BYTES * indices
        self._load_ranges(entry_starts, entry_starts + 2 * _ENTRY_BYTES)
        directory = _view_directory(data, self.stored.block_count)
        starts, stops = (directory[rows, 0].astype(np.int64) for rows in (indices, indices + 1))
        is_valid = (starts <= stops) & (stops <= directory_start)
        blocks = Blocks(make_readonly(data), starts * is_valid, stops * is_valid)
        self._load_ranges(blocks.starts, blocks.stops)
        is_valid &= _compute_checksums(self.stored.name, blocks, indices) == directory[indices, 1]
        if not is_valid.all():
            raise self._build_error(f"fails the checksum of block {indices[is_valid.argmin()]}")
        return blocks

    def read_arrays(self, indices: Sequence[int] | I64) -> list[U8]:
        """Return the bytes of blocks that `BlockFileWriter.write_arrays` wrote."""
        data, starts, stops = self.read_blocks(np.asarray(indices, np.int64))
        view, decompress = data.data, pa.Codec(*_CODEC).decompress
        return [
            np.frombuffer(
                decompress(
                    view[start + 4 : stop], int.from_bytes(view[start : start + 4], "little")
                ),
                np.uint8,
            )
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)
        ]

    @property
    def _location(self) -> str:
        return get_file_location(self.index_location, self.stored.name)

    @cached_property
    def _mapping(self) -> mmap.mmap:
        try:
            with storage.open_reader(self._location) as file:
                if os.fstat(file.fileno()).st_size != self.stored.size_bytes:
                    raise self._build_error("has the wrong size")
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except FileNotFoundError:
            raise self._build_error("is missing") from None

    @cached_property
    def _data(self) -> U8:
        if storage.is_url(self.index_location):
            return np.zeros(self.stored.size_bytes, np.uint8)
        return np.frombuffer(self._mapping, np.uint8)

    def _get_directory_start(self) -> int:
        return self.stored.size_bytes - _ENTRY_BYTES * (self.stored.block_count + 1)

    def _load_ranges(self, starts: I64, stops: I64) -> None:
        if not storage.is_url(self.index_location):
            read_bytes = _READAHEAD_BYTES * len(starts) + int((stops - starts).sum())
            is_sparse = read_bytes < self.stored.size_bytes
            self._mapping.madvise(mmap.MADV_RANDOM if is_sparse else mmap.MADV_NORMAL)
            return
        starts, stops = starts[starts < stops], stops[starts < stops]
        is_first = np.ones(len(starts), np.bool_)
        is_first[1:] = starts[1:] > stops[:-1] + MAX_RANGE_GAP_BYTES
        bounds = zip(starts[is_first].tolist(), stops[np.roll(is_first, -1)].tolist(), strict=True)
        ranges = [(self._location, start, stop) for start, stop in bounds]
        results = storage.read_ranges(ranges, _MAX_CONCURRENT_REQUESTS)
        for (_, start, stop), result in zip(ranges, results, strict=True):
            if isinstance(result, FileNotFoundError):
                raise self._build_error("is missing")
            if isinstance(result, OSError):
                raise result
            if len(result) != stop - start:
                raise self._build_error("has the wrong size")
            self._data[start:stop] = np.frombuffer(result, np.uint8)

    def _build_error(self, problem: str) -> DamagedIndexError:
        return DamagedIndexError.from_problem(self._location, problem)


def encode_stored_file(stored: StoredFile) -> ColumnBatch:
    """Return the output of a task that wrote `stored`."""
    return {"stored_file": encode_json(stored)}


def decode_stored_files(dataset: Dataset) -> tuple[StoredFile, ...]:
    shards = (dataset.read_shard("stored_file", shard) for shard in range(len(dataset)))
    return tuple(StoredFile(*json.loads(shard.tobytes())) for shard in shards)


def transpose_bytes(values: I64) -> U8:
    """Group the first bytes of all `values`, then the second, and so on, which compresses well."""
    return np.ascontiguousarray(values, "<i8").view(np.uint8).reshape(-1, 8).T.ravel()


def restore_values(data: U8) -> I64:
    """Invert `transpose_bytes`."""
    return np.ascontiguousarray(data.reshape(8, -1).T).view("<i8").ravel()


def _view_directory(data: U8, block_count: int) -> U32:
    return data[len(data) - _ENTRY_BYTES * (block_count + 1) :].view("<u4").reshape(-1, 2)


def _compute_checksums(file_name: str, blocks: Blocks, indices: I64) -> U32:
    """The file's name and the block's index are the seed, so a misplaced block fails too."""
    checksums = np.empty(len(indices), np.uint32)
    _hash_blocks(blocks, indices << 32 | zlib.crc32(file_name.encode()), checksums)
    return checksums


@compile_kernel
def _hash_blocks(blocks: Blocks, seeds: I64, checksums: U32) -> None:
    data, starts, stops = blocks
    for block in range(len(seeds)):
        prefetch_element(data, starts[min(block + 8, len(seeds) - 1)])
        state = multiply_fold(u64(seeds[block]) + _CHECKSUM_INCREMENT, _CHECKSUM_MULTIPLIER)
        state += u64(stops[block] - starts[block])
        for offset in range(starts[block], stops[block], 8):
            excess_bits = u64(8 * max(offset + 8 - stops[block], 0))
            word = load_u64(data, offset) << excess_bits >> excess_bits
            state = multiply_fold((state + _CHECKSUM_INCREMENT) ^ word, _CHECKSUM_MULTIPLIER)
        checksums[block] = state ^ state >> u64(32)
