"""Immutable datasets: the outputs of finished stages."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from undup.engine.column_layout import ColumnLayout
from undup.engine.columns import ColumnBatch as ColumnBatch
from undup.engine.shard_table import IndexedShardTable, ShardTable
from undup.kernels.arrays import I64, Array, get_scratch_buffer

_thread_state = threading.local()


class ColumnReference:
    """The store frees a column once its reference has been garbage collected."""


class Dataset:
    """A view of some columns of a stage's shards. A column is freed when no view of it is left.

    It pickles as its location. `run_id` separates runs that reuse a directory.
    """

    def __init__(
        self,
        table: ShardTable,
        references: Mapping[str, ColumnReference | None],
        run_id: bytes = b"",
        is_broadcast: bool = False,
    ) -> None:
        self._table = table
        self._references = references
        self._run_id = run_id
        self._is_broadcast = is_broadcast

    def __reduce__(self) -> tuple[Any, ...]:
        table = self._table
        location = table.get_directory(), table.name, table.is_remote, self._is_broadcast
        return _unpickle_dataset, (location, self._run_id, self.column_names)

    def __len__(self) -> int:
        """Return the number of shards."""
        return len(self._table.shard_paths)

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(self._references)

    @property
    def is_local(self) -> bool:
        """Whether a read costs at most a system call, rather than a network request."""
        table = self._table
        return not table.is_remote or (table.cached_bytes > 0 and not table.file_sizes)

    def select_columns(self, *columns: str) -> "Dataset":
        references = {column: self._references[column] for column in columns if len(self)}
        return Dataset(self._table, references, self._run_id, self._is_broadcast)

    def exclude_columns(self, *columns: str) -> "Dataset":
        return self.select_columns(*(name for name in self._references if name not in columns))

    def get_dtype(self, column: str) -> np.dtype[Any]:
        return self._get_layout(column).dtype

    def get_shard_lengths(self, column: str) -> I64:
        """Return the length of `column` in each shard."""
        return self._get_layout(column).lengths

    def read_shard(self, column: str, shard: int = 0) -> Array:
        """Return all of `column` in one shard. The caller must not modify it."""
        return self._open_column(column).read_shard(shard)

    def read_ranges(
        self, column: str, shards: I64, starts: I64, stops: I64, out: Array | None = None
    ) -> Array:
        """Concatenate the ranges `starts[i]:stops[i]` of `shards[i]` into a prefix of `out`."""
        return self._open_column(column).read_ranges(shards, starts, stops, out)

    def view_range(self, column: str, shard: int, start: int, stop: int, buffer_name: str) -> Array:
        """Return a range of one shard: a view if it is in memory, and else in a scratch buffer."""
        return self._open_column(column).view_range(shard, start, stop, buffer_name)

    def is_in_memory(self, column: str) -> bool:
        return self._get_layout(column).is_in_memory

    def read_column(self, column: str) -> Array:
        """Concatenate `column` of every shard."""
        lengths = self.get_shard_lengths(column)
        return self.read_ranges(column, np.arange(len(lengths)), np.zeros_like(lengths), lengths)

    def _get_layout(self, column: str) -> ColumnLayout:
        if len(self) and column not in self._references:
            raise KeyError(f"this view of {self._table.name!r} has no column {column!r}")
        return self._table.get_layout(column)

    def _open_column(self, column: str) -> ColumnLayout:
        reads = getattr(_thread_state, "reads", None)
        if reads is None:
            self._table.pinned_columns.add(column)  # A resume replays the driver's reads.
        else:
            reads.add((self._table.name, column))
        return self._get_layout(column)


class ShardRanges(NamedTuple):
    """The arguments of `Dataset.read_ranges`."""

    shards: I64
    starts: I64
    stops: I64

    def select_ranges(self, selection: Array | slice) -> "ShardRanges":
        return ShardRanges(self.shards[selection], self.starts[selection], self.stops[selection])

    def read_values(
        self, dataset: Dataset, column: str, buffer_name: str, dtype: type[np.generic]
    ) -> Array:
        """Concatenate the ranges in this thread's scratch buffer `buffer_name`."""
        buffer = get_scratch_buffer(buffer_name, int((self.stops - self.starts).sum()), dtype)
        return dataset.read_ranges(column, *self, out=buffer) if len(buffer) else buffer


@contextmanager
def record_reads(reads: set[tuple[str, str]]) -> Iterator[None]:
    """Add the dataset name and the column of each read of this thread's task to `reads`."""
    _thread_state.reads = reads
    try:
        yield
    finally:
        _thread_state.reads = None


def _unpickle_dataset(
    location: tuple[str, str, bool, bool], run_id: bytes, columns: tuple[str, ...]
) -> Dataset:
    return Dataset(_open_table(location, run_id), dict.fromkeys(columns), run_id, location[-1])


@lru_cache(maxsize=16)
def _open_table(location: tuple[str, str, bool, bool], run_id: bytes) -> IndexedShardTable:
    """Read a dataset's index, and a broadcast's arrays, once per process."""
    return IndexedShardTable(*location)
