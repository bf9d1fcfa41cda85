"""The executor: the pipeline's handle on the engine. Subclasses decide where tasks run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from undup.engine.columns import ColumnBatch as ColumnBatch
from undup.engine.dataset import Dataset as Dataset
from undup.engine.dataset_store import DatasetStore, SpillConfig
from undup.engine.memory_budget import MemoryBudget
from undup.engine.memory_plan import MemoryPlan
from undup.engine.progress import Progress
from undup.engine.stage import FunctionStage, GeneratorStage, StreamingStage, Task
from undup.engine.stage import Step as Step
from undup.engine.stage_run import StageRun
from undup.engine.stats import ShuffleStats, StageStats


class Executor(ABC):
    """Runs the stages of one run, one at a time. Their datasets are readable until `close`."""

    def __init__(
        self, plan: MemoryPlan, budget: MemoryBudget, config: SpillConfig, progress: Progress
    ) -> None:
        self.worker_count = plan.worker_count
        """The number of tasks that run concurrently. It may change on resume."""
        self.task_memory_bytes = plan.task_memory_bytes
        """The default memory reservation of a task. It is stable on resume."""
        self.large_task_memory_bytes = max(plan.large_task_memory_bytes, plan.task_memory_bytes)
        """For tasks with a high fixed cost, in runs that do not resume: it depends on workers."""
        self.stage_stats: list[StageStats] = []
        self.shuffle_stats: list[ShuffleStats] = []
        self._budget = budget
        self._store = DatasetStore(config, budget, plan.worker_count)
        self._progress = progress

    @property
    def spilled_bytes(self) -> int:
        """The peak size of the spill files so far."""
        return self._store.peak_spill_bytes

    @property
    def driver_bytes(self) -> int:
        """The peak of the driver's reservations so far."""
        return self._budget.peak_driver_bytes

    def run_stage(self, stage: StreamingStage[Any]) -> Dataset:
        """Run the tasks that no previous run finished, and return the stage's output."""
        run = StageRun(stage, self._store)
        self._store.free_unreferenced_columns()
        total_amount = sum(run.progress_amounts)
        self._progress.start_stage(stage.name, total_amount, run.progress_unit)
        pending_amount = sum(run.progress_amounts[task] for task in run.pending_tasks)
        if pending_amount < total_amount:
            self._progress.add_progress(total_amount - pending_amount)
        if run.pending_tasks:
            self._run_tasks(run)
        self.stage_stats.append(run.stats)
        return run.finish_stage()

    def map_tasks(
        self,
        name: str,
        task: Callable[[Task], ColumnBatch],
        arguments: Sequence[Task],
        *,
        task_memory_bytes: Sequence[int] | None = None,
    ) -> Dataset:
        """Run a `Stage` that applies `task` to each argument.

        `task_memory_bytes` estimates each task's memory, for those that exceed the default.
        """
        estimates = [0] * len(arguments) if task_memory_bytes is None else task_memory_bytes
        stage = FunctionStage(name, task, list(zip(arguments, estimates, strict=True)))
        del arguments  # A finished task must release the datasets that it references.
        return self.run_stage(stage)

    def map_streams(
        self,
        name: str,
        task: Callable[[Task], Iterable[Step]],
        arguments: Sequence[Task],
        *,
        input_bytes: Sequence[int] | None = None,
        rerun_on_resume: bool = False,
    ) -> Dataset:
        """Run a `StreamingStage` in which `task` yields the steps of each argument.

        `input_bytes` has each task's input size. Tasks with side effects need `rerun_on_resume`.
        """
        sizes = [None] * len(arguments) if input_bytes is None else input_bytes
        stage = GeneratorStage(name, task, [*zip(arguments, sizes, strict=True)], rerun_on_resume)
        del arguments
        return self.run_stage(stage)

    def reserve_driver_memory(self, size_bytes: int, purpose: str) -> None:
        """Count `size_bytes` against the memory limit, or raise `MemoryLimitError`."""
        self._store.free_unreferenced_columns()
        purpose = purpose[:1].upper() + purpose[1:]
        self._budget.reserve_for_driver(int(size_bytes), self.task_memory_bytes, purpose)

    def close(self) -> None:
        self._store.close()

    @abstractmethod
    def broadcast_arrays(self, name: str, batch: ColumnBatch) -> Dataset:
        """Return the driver's arrays as a dataset of one shard, which each process loads once."""

    @abstractmethod
    def _run_tasks(self, run: StageRun) -> None:
        """Run `run.pending_tasks`. Of several `InputError`s, raise that of the first task."""
