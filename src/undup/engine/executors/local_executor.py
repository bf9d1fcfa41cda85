"""The executor that runs tasks on threads of this process."""

import gc
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from undup.config.resources import Resources, get_available_core_count
from undup.engine.columns import ColumnBatch, check_batch
from undup.engine.dataset import Dataset
from undup.engine.dataset_store import SpillConfig
from undup.engine.executor import Executor
from undup.engine.executors.thread_pool import DaemonThreadPool
from undup.engine.memory_budget import MemoryBudget, MemoryReservation
from undup.engine.memory_plan import (
    BASELINE_MEMORY_BYTES,
    MemoryPlan,
    compute_memory_plan,
    count_concurrent_tasks,
    get_peak_resident_bytes,
    get_resident_bytes,
    release_unused_memory,
)
from undup.engine.progress import NullProgress, Progress
from undup.engine.scheduler import StepScheduler
from undup.engine.shard_files import describe_batch
from undup.engine.shard_table import Shard, ShardTable
from undup.engine.stage_run import StageRun

# Scratch buffers are expensive to reallocate, so a thread frees them after a stage or a step only
# if resident memory exceeds these fractions of the limit.
STAGE_RELEASE_THRESHOLD = 0.75
STEP_RELEASE_THRESHOLD = 0.9


class LocalExecutorFactory:
    def __init__(self, resources: Resources) -> None:
        self._limit_bytes = resources.memory_limit_bytes
        self._max_worker_count = resources.workers or get_available_core_count()
        self.plan = compute_memory_plan(self._limit_bytes, self._max_worker_count)

    def adapt_plan(self, task_memory_bytes: int) -> MemoryPlan | None:
        task_count = count_concurrent_tasks(self._limit_bytes, task_memory_bytes)
        worker_count = min(self._max_worker_count, task_count)
        plan = MemoryPlan(worker_count, task_memory_bytes, self.plan.large_task_memory_bytes)
        return plan if worker_count else None

    def create_executor(
        self, plan: MemoryPlan, config: SpillConfig | None, progress: Progress
    ) -> "LocalExecutor":
        return LocalExecutor(
            plan.worker_count,
            plan.task_memory_bytes,
            large_task_memory_bytes=plan.large_task_memory_bytes,
            memory_limit_bytes=self._limit_bytes,
            config=config,
            progress=progress,
        )


class LocalExecutor(Executor):
    """Without a `config`, shards spill to a temporary directory."""

    def __init__(
        self,
        worker_count: int = 2,
        task_memory_bytes: int = 1 << 30,
        *,
        large_task_memory_bytes: int = 0,
        memory_limit_bytes: int = 1 << 60,
        config: SpillConfig | None = None,
        progress: Progress | None = None,
    ) -> None:
        config = config or _create_temporary_config()
        budget = MemoryBudget(
            memory_limit_bytes - BASELINE_MEMORY_BYTES,
            memory_limit_bytes,
            worker_count * task_memory_bytes,
        )
        plan = MemoryPlan(worker_count, task_memory_bytes, large_task_memory_bytes)
        super().__init__(plan, budget, config, progress or NullProgress())
        self._pool = DaemonThreadPool(worker_count)
        self._caller_bytes = max(0, get_resident_bytes() - BASELINE_MEMORY_BYTES)

    def broadcast_arrays(self, name: str, batch: ColumnBatch) -> Dataset:
        """Threads read the driver's arrays without a copy. The driver has reserved their memory."""
        check_batch(batch)
        table = ShardTable(name, self._store.config.get_directory, is_remote=False)
        table.add_shard((0, 0), Shard(describe_batch(batch), dict(batch)))
        table.finalize_shards(None)
        return Dataset(table, dict.fromkeys(batch))

    def close(self) -> None:
        self._pool.close()
        super().close()

    def _run_tasks(self, run: StageRun) -> None:
        self._release_after_stage()
        scheduler = StepScheduler(run, self._progress)
        self._pool.submit_to_all(partial(scheduler.run_steps, self._reserve_step_memory))
        # The next stage cannot reuse the scratch buffers of file readers and writers.
        self._pool.submit_to_all(
            release_unused_memory if run.is_streaming else self._release_after_stage
        )
        scheduler.wait_until_finished()

    @contextmanager
    def _reserve_step_memory(self) -> Iterator[None]:
        with MemoryReservation(self._budget, self.task_memory_bytes):
            yield
            if self._exceeds_limit_fraction(STEP_RELEASE_THRESHOLD):
                gc.collect()  # Collections are triggered by object counts, not by array sizes.
                release_unused_memory()

    def _release_after_stage(self) -> None:
        if self._exceeds_limit_fraction(STAGE_RELEASE_THRESHOLD):
            release_unused_memory()

    def _exceeds_limit_fraction(self, fraction: float) -> bool:
        max_bytes = self._caller_bytes + fraction * self._budget.limit_bytes
        return get_peak_resident_bytes() > max_bytes and get_resident_bytes() > max_bytes


def _create_temporary_config() -> SpillConfig:
    """The directory is removed once no executor or dataset references it."""
    directory = tempfile.mkdtemp(prefix="undup-")
    get_directory = partial(str, directory)
    weakref.finalize(get_directory, shutil.rmtree, directory, ignore_errors=True)
    return SpillConfig(get_directory)
