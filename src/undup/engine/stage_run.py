"""The state of one running stage, which both executors update."""

import threading
import time
from typing import Any

from undup.engine.columns import ColumnBatch, check_batch
from undup.engine.dataset import Dataset
from undup.engine.dataset_store import DatasetStore
from undup.engine.recovery import PreviousOutput, find_previous_output, write_step_count
from undup.engine.shard_files import ShardHeader, StepId
from undup.engine.shard_table import IndexedShardTable, ShardTable
from undup.engine.stage import Stage, StreamingStage
from undup.engine.stats import StageStats, TaskStats
from undup.storage import paths as storage
from undup.storage.listing import remove_tree


class StageRun:
    """Plans a stage's tasks, skips those that a previous run finished, and collects the shards."""

    def __init__(self, stage: StreamingStage[Any], store: DatasetStore) -> None:
        self.stage = stage
        self.tasks: list[Any] = list(stage.plan_tasks())
        """A finished task is replaced by None, which releases the datasets that it references."""
        self.schema = stage.output_schema
        self.stats = StageStats(stage.name, task_count=len(self.tasks))
        self.is_streaming = not isinstance(stage, Stage)
        input_bytes = [stage.get_input_bytes(task) for task in self.tasks]
        self.progress_unit = "tasks" if None in input_bytes else "bytes"
        self.progress_amounts = [1 if amount is None else int(amount) for amount in input_bytes]
        self._store = store
        self._lock = threading.Lock()
        self._previous = self._find_previous_output()
        self._table = self._open_table()
        self.pending_tasks = []
        for task in range(len(self.tasks)):
            if self._has_task(task):
                self.tasks[task] = None
            else:
                self.pending_tasks.append(task)
        self._start_time = time.perf_counter()

    def has_step(self, step_id: StepId) -> bool:
        """Return whether a previous run stored this step's shard."""
        return step_id in self._previous.headers

    def add_batch(self, step_id: StepId, batch: ColumnBatch) -> None:
        check_batch(batch, self.schema)
        self._store.add_batch(self._table, step_id, batch)

    def add_written_shard(self, step_id: StepId, header: ShardHeader) -> None:
        self._store.add_written_shard(self._table, step_id, header)

    def record_step_count(self, task: int, step_count: int) -> None:
        """Record that `task` has `step_count` steps. Some of them may still be running."""
        if self.is_streaming and (self._table.file_sizes or self._store.is_checkpointing):
            write_step_count(self._table.get_directory(), self._table.name, task, step_count)

    def finish_task(self, task: int, stats: TaskStats) -> None:
        with self._lock:
            self.stats.task_seconds += stats.seconds
            self.stats.span_seconds = max(self.stats.span_seconds, stats.span_seconds)
            self.stats.inputs = sorted({*self.stats.inputs, *(name for name, _ in stats.reads)})
        if self.stage.has_side_effects:
            self._store.pin_columns(stats.reads)
        self.tasks[task] = None
        self._store.free_unreferenced_columns()

    def finish_stage(self, is_broadcast: bool = False) -> Dataset:
        self.stats.elapsed_seconds = time.perf_counter() - self._start_time
        del self.stage  # An idle worker thread may still reference this object.
        if not self._previous.has_index:
            self._table.finalize_shards(self.schema)
        headers = (shard.header for shard in self._table.shards.values())
        self.stats.output_bytes = sum(
            entry.size_bytes for header in headers for entry in header.values()
        )
        return self._store.publish_table(self._table, is_broadcast)

    def _find_previous_output(self) -> PreviousOutput:
        config = self._store.config
        if not config.has_previous_files:
            return PreviousOutput()
        if self.stage.has_side_effects:
            remove_tree(storage.join_path(config.get_directory(), self.stage.name))
        return find_previous_output(config.get_directory(), self.stage.name)

    def _open_table(self) -> ShardTable:
        config, name = self._store.config, self.stage.name
        if self._previous.has_index:
            table: ShardTable = IndexedShardTable(
                config.get_directory(), name, config.is_remote, is_broadcast=False
            )
        else:
            table = ShardTable(name, config.get_directory, config.is_remote)
        self._store.register_table(table)
        self._store.add_files(table, self._previous.file_sizes)
        for step_id, header in self._previous.headers.items():
            self._store.add_written_shard(table, step_id, header)
        return table

    def _has_task(self, task: int) -> bool:
        if self._previous.has_index:
            return True
        count = self._previous.step_counts.get(task) if self.is_streaming else 1
        return count is not None and all(self.has_step((task, step)) for step in range(count))
