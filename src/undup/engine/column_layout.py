"""Reads ranges of one column, whose shards may be in memory, on disk, or both."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from undup.engine.shard_files import NOT_ON_DISK, SEPARATE_FILE, get_column_suffix
from undup.engine.spill_files import CorruptSpillFileError, SpillFileReader
from undup.kernels.arrays import I64, Array, compute_offsets, get_scratch_buffer
from undup.kernels.copying import copy_from_addresses


class ColumnLayout:
    """A snapshot of where each shard of `column` is.

    It references the arrays that it reads by address, so a concurrent eviction cannot free them.
    `arrays` has None for a shard that is only on disk, at its `ColumnEntry.position`.
    """

    def __init__(
        self,
        column: str,
        dtype: np.dtype[Any],
        lengths: I64,
        positions: I64,
        arrays: Sequence[Array | None],
        shard_paths: Sequence[str],
        get_directory: Callable[[], str],
    ) -> None:
        self.dtype = dtype
        self.lengths = lengths
        self.positions = positions
        self._column = column
        self._arrays = arrays
        self._shard_paths = shard_paths
        self._get_directory = get_directory
        addresses = (0 if array is None else array.ctypes.data for array in arrays)
        self._addresses = np.fromiter(addresses, np.int64, len(arrays))
        self.is_in_memory = not lengths[self._addresses == 0].any()

    def read_shard(self, shard: int) -> Array:
        if (array := self._arrays[shard]) is not None:
            return array
        shards = np.array([range(len(self.lengths))[shard]])
        return self.read_ranges(shards, np.zeros_like(shards), self.lengths[shards], None)

    def view_range(self, shard: int, start: int, stop: int, buffer_name: str) -> Array:
        if (array := self._arrays[shard]) is not None:
            return array[start:stop]
        buffer = get_scratch_buffer(buffer_name, stop - start, self.dtype.type)
        return self.read_ranges(np.array([shard]), np.array([start]), np.array([stop]), buffer)

    def read_ranges(self, shards: I64, starts: I64, stops: I64, out: Array | None) -> Array:
        is_invalid = (shards < 0) | (starts < 0) | (starts > stops) | (stops > self.lengths[shards])
        if is_invalid.any():
            raise IndexError(f"a range of column {self._column!r} is outside of its shard")
        lengths = (stops - starts).astype(np.int64, copy=False)
        offsets = compute_offsets(lengths)
        out = self._prepare_buffer(out, int(offsets[-1]))
        if not len(out):
            return out
        start_bytes = starts.astype(np.int64, copy=False) * out.itemsize
        addresses = self._addresses[shards]
        if not self.is_in_memory:
            spilled = np.flatnonzero((addresses == 0) & (lengths > 0))
            targets = out.ctypes.data + offsets[spilled] * out.itemsize
            sizes = lengths[spilled] * out.itemsize
            self._read_files(shards[spilled], start_bytes[spilled], sizes, targets)
            lengths[spilled] = 0
        copy_from_addresses(out, offsets[:-1], addresses + start_bytes, lengths)
        return out

    def _prepare_buffer(self, out: Array | None, value_count: int) -> Array:
        if out is None:
            return np.empty(value_count, self.dtype)
        has_wrong_type = value_count and out.dtype != self.dtype
        if len(out) < value_count or not out.flags.c_contiguous or has_wrong_type:
            raise ValueError(f"out is not a contiguous buffer of {value_count} {self.dtype} values")
        return out[:value_count]

    def _read_files(self, shards: I64, start_bytes: I64, sizes: I64, targets: I64) -> None:
        positions = self.positions[shards]
        for shard in shards[positions == NOT_ON_DISK][:1]:
            raise CorruptSpillFileError(f"{self._get_directory()}/{self._shard_paths[shard]}")
        if len(shards):
            self._reader.read_payload(shards, positions + start_bytes, sizes, targets)

    @cached_property
    def _reader(self) -> SpillFileReader:
        suffix = get_column_suffix(self._column)
        names = [
            path + suffix if position == SEPARATE_FILE else path
            for path, position in zip(self._shard_paths, self.positions.tolist(), strict=True)
        ]
        return SpillFileReader(self._get_directory(), names)
