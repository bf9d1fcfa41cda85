"""Decides where each shard is stored, and frees it after its last use.

Shards stay in memory while the budget has capacity. Under pressure, the dataset that uses the most
memory spills, shard by shard, so that small datasets, which tend to be read at random, stay.

A resumed run reuses every complete shard on disk. Once a run is checkpointing, every live shard is
on disk as well, and each finished stage gets an index file, so a resume skips it even if its
columns have been freed.
"""

import math
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from undup.engine.columns import ColumnBatch
from undup.engine.dataset import ColumnReference, Dataset
from undup.engine.memory_budget import MemoryBudget
from undup.engine.shard_files import (
    ShardHeader,
    StepId,
    compute_file_sizes,
    describe_batch,
    get_column_suffix,
    get_shard_path,
    write_shard,
)
from undup.engine.shard_table import Shard, ShardTable
from undup.storage import paths as storage

_FILES_PER_REMOVAL = 64
_EVICTION_FRACTION = 1 / 32
"""Of the cache, in addition to what is needed: each eviction makes readers rebuild a layout."""


@dataclass(frozen=True)
class SpillConfig:
    get_directory: Callable[[], str]
    """Returns the run directory, and creates it on its first call."""
    is_remote: bool = False
    has_previous_files: bool = False
    checkpoint_after_seconds: float = math.inf
    """Infinite for a run that cannot resume."""


class DatasetStore:
    def __init__(self, config: SpillConfig, budget: MemoryBudget, thread_count: int) -> None:
        self.config = config
        self.peak_spill_bytes = 0
        self._budget = budget
        self._checkpoint_time = time.monotonic() + config.checkpoint_after_seconds
        self._run_id = os.urandom(8)
        self._tables: dict[str, ShardTable] = {}
        self._unindexed_tables: list[ShardTable] = []
        self._spill_bytes = 0
        self._unreferenced_columns: deque[tuple[ShardTable, str]] = deque()
        self._is_closed = False
        self._accounting_lock = threading.Lock()
        self._eviction_lock = threading.Lock()
        # Freeing a file's page cache is CPU-bound, and must not block the driver.
        self._removal_pool = ThreadPoolExecutor(thread_count, "undup-remove")
        budget.evict_shards = self._evict_shards

    @property
    def is_checkpointing(self) -> bool:
        return time.monotonic() >= self._checkpoint_time

    def register_table(self, table: ShardTable) -> None:
        if self._tables.setdefault(table.name, table) is not table:
            raise ValueError(f"two stages are named {table.name!r}")

    def add_batch(self, table: ShardTable, step_id: StepId, batch: ColumnBatch) -> None:
        """Store a copy of `batch` in memory, on disk, or both."""
        size_bytes = sum(array.nbytes for array in batch.values())
        is_cached = self._budget.try_reserve_cache(size_bytes)
        if not is_cached and size_bytes <= self._budget.cache_capacity_bytes:
            self._evict_shards(size_bytes, table)
            is_cached = self._budget.try_reserve_cache(size_bytes)
        shard = Shard(describe_batch(batch), batch)
        if self.is_checkpointing or not is_cached:
            self._write_shard(table, step_id, shard)
        shard.arrays = {name: array.copy() for name, array in batch.items() if is_cached}
        table.add_shard(step_id, shard)

    def add_written_shard(self, table: ShardTable, step_id: StepId, header: ShardHeader) -> None:
        """Add a shard that a remote task or a previous run wrote."""
        table.add_shard(step_id, Shard(header, {}, is_written=True))
        self.add_files(table, compute_file_sizes(get_shard_path(table.name, step_id), header))

    def add_files(self, table: ShardTable, file_sizes: dict[str, int]) -> None:
        with self._accounting_lock:
            for path, size_bytes in file_sizes.items():
                self._spill_bytes += size_bytes - table.file_sizes.get(path, 0)
            table.file_sizes.update(file_sizes)
            self.peak_spill_bytes = max(self.peak_spill_bytes, self._spill_bytes)

    def publish_table(self, table: ShardTable, is_broadcast: bool = False) -> Dataset:
        """Return the dataset of a finished stage, after a checkpoint if one is due."""
        self._unindexed_tables.append(table)
        if self.is_checkpointing:
            self._write_checkpoint()
        references = {column: ColumnReference() for column in table.dtypes}
        for column, reference in references.items():
            # Finalizers also run while an exception unwinds, so they must not remove anything.
            weakref.finalize(reference, self._unreferenced_columns.append, (table, column))
        return Dataset(table, references, self._run_id, is_broadcast)

    def pin_columns(self, columns: Iterable[tuple[str, str]]) -> None:
        """Keep `columns`, pairs of a dataset name and a column, for a resume."""
        for name, column in columns:
            if name in self._tables:
                self._tables[name].pinned_columns.add(column)

    def free_unreferenced_columns(self) -> None:
        if not self._unreferenced_columns:
            return
        with self._eviction_lock:
            while self._unreferenced_columns and not self._is_closed:
                self._free_column(*self._unreferenced_columns.popleft())

    def close(self) -> None:
        """Release the memory. The files remain for a resume, until the caller removes them."""
        with self._eviction_lock:
            self._is_closed = True
            for table in self._tables.values():
                table.free_arrays(list(table.shards.values()))
        self._removal_pool.shutdown()

    def _write_shard(self, table: ShardTable, step_id: StepId, shard: Shard) -> None:
        if not shard.is_written:
            path = get_shard_path(table.name, step_id)
            shard.header = write_shard(table.get_directory(), path, shard.header, shard.arrays)
            shard.is_written = True
            self.add_files(table, compute_file_sizes(path, shard.header))

    def _write_checkpoint(self) -> None:
        with self._eviction_lock:
            for table in self._unindexed_tables:
                for step_id, shard in table.shards.items():
                    if shard.arrays or not shard.header:
                        self._write_shard(table, step_id, shard)
            # Last stage first: after a kill in this loop, a stage without an index has its inputs.
            while self._unindexed_tables:
                self._unindexed_tables.pop().write_index()

    def _evict_shards(self, required_bytes: int = 0, producer: ShardTable | None = None) -> None:
        """Spill until `required_bytes` fit in the cache, or `producer` is its largest dataset."""
        budget = self._budget
        while budget.free_cache_bytes < required_bytes:
            table = max(
                list(self._tables.values()), key=lambda table: table.cached_bytes, default=None
            )
            if table is None or table is producer or not table.cached_bytes:
                return
            with self._eviction_lock:
                excess_bytes = required_bytes - budget.free_cache_bytes
                if excess_bytes > 0:
                    excess_bytes += int(budget.cache_capacity_bytes * _EVICTION_FRACTION)
                    self._evict_from_table(table, excess_bytes)

    def _evict_from_table(self, table: ShardTable, size_bytes: int) -> None:
        """Spill the last shards first, since consumers start with the first."""
        evicted_shards = []
        for step_id, shard in reversed(list(table.shards.items())):
            if size_bytes > 0 and shard.arrays:
                self._write_shard(table, step_id, shard)
                size_bytes -= sum(array.nbytes for array in shard.arrays.values())
                evicted_shards.append(shard)
        self._budget.release_cache(table.free_arrays(evicted_shards))

    def _free_column(self, table: ShardTable, column: str) -> None:
        if column in table.pinned_columns and math.isfinite(self._checkpoint_time):
            return
        self._budget.release_cache(table.free_arrays(table.shards.values(), column))
        table.freed_columns.add(column)
        suffix = "" if table.freed_columns == table.dtypes.keys() else get_column_suffix(column)
        with self._accounting_lock:
            paths = [path for path in table.file_sizes if path.endswith(suffix)]
            self._spill_bytes -= sum(map(table.file_sizes.pop, paths))
        # A file that cannot be removed now raises when the run directory is removed.
        for start in range(0, len(paths), _FILES_PER_REMOVAL):
            locations = [
                storage.join_path(table.get_directory(), path)
                for path in paths[start : start + _FILES_PER_REMOVAL]
            ]
            self._removal_pool.submit(storage.remove_files, *locations)
