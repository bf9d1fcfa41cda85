"""A view of an executor in which stages that the run has already used can run once more."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from undup.engine.executor import ColumnBatch, Dataset, Executor
from undup.engine.stage import StreamingStage
from undup.engine.stage_run import StageRun


@contextmanager
def open_scope(executor: Executor, scope_name: str) -> Iterator[Executor]:
    """Append `scope_name` to each stage's name. The block's driver reservations end with it."""
    scoped_executor = _ScopedExecutor(executor, scope_name)
    yield scoped_executor
    executor.reserve_driver_memory(-scoped_executor.reserved_bytes, "")


class _ScopedExecutor(Executor):
    def __init__(self, executor: Executor, scope_name: str) -> None:
        self._executor, self._scope_name, self.reserved_bytes = executor, scope_name, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executor, name)

    def run_stage(self, stage: StreamingStage[Any]) -> Dataset:
        stage.name = f"{stage.name}-{self._scope_name}"
        return self._executor.run_stage(stage)

    def broadcast_arrays(self, name: str, batch: ColumnBatch) -> Dataset:
        return self._executor.broadcast_arrays(f"{name}-{self._scope_name}", batch)

    def reserve_driver_memory(self, size_bytes: int, purpose: str) -> None:
        self._executor.reserve_driver_memory(size_bytes, purpose)
        self.reserved_bytes += int(size_bytes)

    def _run_tasks(self, run: StageRun) -> None:
        self._executor._run_tasks(run)
