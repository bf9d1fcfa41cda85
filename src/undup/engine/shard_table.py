"""The shards of one dataset, and the index file that lists them for other processes."""

import json
import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from undup.engine.column_layout import ColumnLayout
from undup.engine.columns import ColumnBatch, Schema
from undup.engine.shard_files import (
    NOT_ON_DISK,
    ColumnEntry,
    ShardHeader,
    StepId,
    describe_batch,
    get_shard_path,
    read_headers,
    write_shard,
)
from undup.kernels.arrays import Array

INDEX_FILE = "index"
_MISSING_ENTRY = ColumnEntry("", 0, NOT_ON_DISK)


@dataclass(eq=False)
class Shard:
    header: ShardHeader
    arrays: ColumnBatch
    """The columns that are in memory."""
    is_written: bool = False


class ShardTable:
    """The mutable state behind a `Dataset`. `DatasetStore` moves its shards, but never edits them.

    `get_directory` returns the run directory, and creates it on its first call.
    """

    def __init__(self, name: str, get_directory: Callable[[], str], is_remote: bool) -> None:
        self.name = name
        self.get_directory = get_directory
        self.is_remote = is_remote
        self.shards: dict[StepId, Shard] = {}
        self.dtypes: dict[str, np.dtype[Any]] = {}
        self.shard_paths: list[str] = []
        self.cached_bytes = 0
        self.file_sizes: dict[str, int] = {}
        self.freed_columns: set[str] = set()
        self.pinned_columns: set[str] = set()
        """The columns that a resumed run reads again, even if it skips all of their consumers."""
        self._lock = threading.RLock()
        self._step_ids: list[StepId] = []
        self._layouts: dict[str, ColumnLayout] = {}

    def add_shard(self, step_id: StepId, shard: Shard) -> None:
        with self._lock:
            self.shards[step_id] = shard
            self.cached_bytes += sum(array.nbytes for array in shard.arrays.values())

    def finalize_shards(self, schema: Schema | None) -> None:
        """Order the shards, once all have been added, and infer the dtypes that `schema` lacks."""
        self._set_step_ids(sorted(self.shards))
        self.dtypes = {column: np.dtype(dtype) for column, dtype in (schema or {}).items()}
        headers = [shard.header for shard in self.shards.values()]
        typed_columns = {
            (name, entry.dtype) for header in headers for name, entry in header.items()
        }
        for column, dtype in sorted(typed_columns):
            if self.dtypes.setdefault(column, np.dtype(dtype)) != dtype:
                raise ValueError(f"the shards of column {column!r} differ in type")

    def get_layout(self, column: str) -> ColumnLayout:
        with self._lock:
            if column not in self._layouts:
                self._layouts[column] = self._build_layout(column)
            return self._layouts[column]

    def free_arrays(self, shards: Iterable[Shard], column: str | None = None) -> int:
        """Remove `column`, or every column, of `shards` from memory. Returns the bytes freed."""
        with self._lock:
            if column is None:
                self._layouts.clear()
            else:
                self._layouts.pop(column, None)
            freed_bytes = sum(
                shard.arrays.pop(name).nbytes
                for shard in shards
                for name in list(shard.arrays)
                if column in (None, name)
            )
            self.cached_bytes -= freed_bytes
            return freed_bytes

    def write_index(self) -> None:
        """Write the file that marks the stage as finished. Every live shard must be on disk."""
        dtypes = {column: dtype.str for column, dtype in self.dtypes.items()}
        index: ColumnBatch = {
            "dtypes": np.frombuffer(json.dumps(dtypes).encode(), np.uint8),
            "step_ids": np.array(self._step_ids, np.int64).ravel(),
            "entries": np.array([self._get_entries(column) for column in dtypes], np.int64).ravel(),
        }
        path = f"{self.name}/{INDEX_FILE}"
        write_shard(self.get_directory(), path, describe_batch(index), index, math.inf)

    def _set_step_ids(self, step_ids: list[StepId]) -> None:
        self._step_ids = step_ids
        self.shard_paths = [get_shard_path(self.name, step_id) for step_id in step_ids]

    def _get_entries(self, column: str) -> Array:
        """Return two rows: the length and the position of `column` in each shard."""
        headers = (self.shards[step_id].header for step_id in self._step_ids)
        entries = [header.get(column, _MISSING_ENTRY)[1:] for header in headers]
        return np.ascontiguousarray(np.array(entries, np.int64).reshape(-1, 2).T)

    def _get_arrays(self, column: str) -> list[Array | None]:
        return [self.shards[step_id].arrays.get(column) for step_id in self._step_ids]

    def _build_layout(self, column: str) -> ColumnLayout:
        dtype = self.dtypes[column] if self._step_ids else self.dtypes.get(column, np.int64)
        lengths, positions = self._get_entries(column)
        return ColumnLayout(
            column,
            np.dtype(dtype),
            lengths,
            positions,
            self._get_arrays(column),
            self.shard_paths,
            self.get_directory,
        )


class IndexedShardTable(ShardTable):
    """The shards of a finished stage, read from its index file: on resume, or on a remote worker.

    With `is_broadcast`, a column is loaded into memory on its first use.
    """

    def __init__(self, directory: str, name: str, is_remote: bool, is_broadcast: bool) -> None:
        super().__init__(name, lambda: directory, is_remote)
        self._is_broadcast = is_broadcast
        self._index_path = f"{name}/{INDEX_FILE}"
        dtypes = json.loads(self._open_index_column("dtypes").read_shard(0).tobytes())
        self.dtypes = {column: np.dtype(dtype) for column, dtype in dtypes.items()}
        step_ids = self._open_index_column("step_ids").read_shard(0).reshape(-1, 2)
        self._set_step_ids(list(map(tuple, step_ids.tolist())))
        self._broadcast_arrays: ColumnBatch = {}

    def write_index(self) -> None:
        """It exists already."""

    @cached_property
    def _index_header(self) -> ShardHeader:
        return next(read_headers(self.get_directory(), [self._index_path]))

    def _open_index_column(self, column: str) -> ColumnLayout:
        dtype, length, position = self._index_header[column]
        lengths, positions, paths = np.array([length]), np.array([position]), [self._index_path]
        return ColumnLayout(
            column, np.dtype(dtype), lengths, positions, [None], paths, self.get_directory
        )

    def _get_entries(self, column: str) -> Array:
        if not self._step_ids:
            return super()._get_entries(column)
        entry_count = 2 * len(self._step_ids)
        starts = np.array([list(self.dtypes).index(column) * entry_count])
        layout = self._open_index_column("entries")
        entries = layout.read_ranges(np.zeros_like(starts), starts, starts + entry_count, None)
        return entries.reshape(2, -1)

    def _get_arrays(self, column: str) -> list[Array | None]:
        return [self._broadcast_arrays.get(column)] * len(self._step_ids)

    def _build_layout(self, column: str) -> ColumnLayout:
        if self._is_broadcast:
            self._broadcast_arrays[column] = super()._build_layout(column).read_shard(0)
        return super()._build_layout(column)
