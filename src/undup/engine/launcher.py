"""Runs a pipeline on the executor that `Resources` selects, resuming a previous run if it can."""

import errno
import gc
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Protocol, TypeVar

from undup.config.resources import Resources, format_size
from undup.engine.dataset_store import SpillConfig
from undup.engine.executor import Executor
from undup.engine.executors.local_executor import LocalExecutorFactory
from undup.engine.memory_plan import MemoryPlan, release_unused_memory
from undup.engine.progress import NullProgress, Progress
from undup.engine.recovery import CheckSpillFilesStage, remove_indexes
from undup.engine.spill_directory import SpillDirectory, open_spill_directory
from undup.engine.spill_files import CorruptSpillFileError
from undup.errors import UndupError
from undup.storage import paths as storage

PipelineResult = TypeVar("PipelineResult")

DATASET_BYTES_PER_INPUT_BYTE = 1.5
"""The peak size of the live datasets, for input that is all uncompressed text."""

CHECKPOINT_AFTER_SECONDS = 300.0
"""A shorter run is cheaper to repeat than to checkpoint."""

MAX_REPAIR_ATTEMPTS = 3


@dataclass(frozen=True)
class Workload:
    """Identifies a run. `fingerprint` covers the inputs and every setting that affects a stage.

    The caller holds the lock on `output_directory`. Without one the run cannot resume, and spills
    to a temporary directory.
    """

    fingerprint: str = ""
    output_directory: str | None = None
    input_bytes: int = 0


class ExecutorFactory(Protocol):
    plan: MemoryPlan

    def adapt_plan(self, task_memory_bytes: int) -> MemoryPlan | None:
        """Return a plan for the tasks of a previous run, or None if they do not fit."""

    def create_executor(
        self, plan: MemoryPlan, config: SpillConfig, progress: Progress
    ) -> Executor: ...


def run_with_executor(
    pipeline: Callable[[Executor], PipelineResult],
    resources: Resources,
    workload: Workload,
    progress: Progress | None = None,
) -> PipelineResult:
    """Call `pipeline` with an executor, whose datasets are readable until it returns.

    `pipeline` is called again only if a spill file is corrupt.
    """
    progress = progress or NullProgress()
    output_directory, work_directory = (
        None if directory is None else storage.make_absolute(directory)
        for directory in (workload.output_directory, resources.work_dir)
    )
    with (
        _open_factory(resources, output_directory) as factory,
        open_spill_directory(workload.fingerprint, output_directory, work_directory) as directory,
    ):
        previous_task_bytes = directory.find_previous_task_memory()
        resumed_plan = factory.adapt_plan(previous_task_bytes) if previous_task_bytes else None
        plan = resumed_plan or factory.plan
        directory.remove_stale_runs(plan.task_memory_bytes)
        if resumed_plan:
            progress.show_message(f"Resuming from the spill files in {directory.root}.")
        checkpoint_seconds = 0 if resumed_plan or work_directory else CHECKPOINT_AFTER_SECONDS
        config = SpillConfig(
            cache(partial(directory.create_run_directory, plan.task_memory_bytes)),
            is_remote=storage.is_url(directory.root),
            has_previous_files=bool(resumed_plan),
            checkpoint_after_seconds=checkpoint_seconds if output_directory else math.inf,
        )
        spill_bytes = int(workload.input_bytes * DATASET_BYTES_PER_INPUT_BYTE)
        if resources.engine == "local" and config.checkpoint_after_seconds:
            spill_bytes -= resources.memory_limit_bytes // 2
        _check_disk_space(directory, spill_bytes, progress)
        create_executor = partial(factory.create_executor, plan, progress=progress)
        return _run_with_repairs(pipeline, create_executor, config, directory.root, progress)


def _open_factory(
    resources: Resources, output_directory: str | None
) -> AbstractContextManager[ExecutorFactory]:
    if resources.engine == "local":
        return nullcontext(LocalExecutorFactory(resources))
    from undup.engine.executors.ray_executor import connect_to_cluster

    return connect_to_cluster(resources, output_directory)


def _run_with_repairs(
    pipeline: Callable[[Executor], PipelineResult],
    create_executor: Callable[[SpillConfig], Executor],
    config: SpillConfig,
    spill_root: str,
    progress: Progress,
) -> PipelineResult:
    for repair_count in range(MAX_REPAIR_ATTEMPTS + 1):
        if repair_count:
            gc.collect()  # The failed attempt's exception holds its arrays in a reference cycle.
            release_unused_memory()
            remove_indexes(config.get_directory())
            config = replace(config, has_previous_files=True)
        try:
            with closing(create_executor(config)) as executor:
                if repair_count:
                    executor.run_stage(CheckSpillFilesStage(config.get_directory()))
                return pipeline(executor)
        except CorruptSpillFileError as error:
            progress.show_message(f"The spill file {error} is corrupt, and will be recomputed.")
            storage.remove_files(str(error))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise UndupError(
                f"The disk is full at {error.filename or spill_root}. Free some space, and "
                "run the same command to continue."
            ) from error
    raise UndupError(
        f"Spill files in {spill_root} are repeatedly corrupt or missing. "
        "Check that disk, or choose another with --work-dir."
    )


def _check_disk_space(directory: SpillDirectory, spill_bytes: int, progress: Progress) -> None:
    """Warn if `spill_bytes` do not fit, and raise if not even a quarter of them does.

    They are an estimate: the fraction of the input that is text is not known yet.
    """
    required_bytes = spill_bytes - directory.get_size_bytes()
    free_bytes = storage.get_free_bytes(directory.root) if required_bytes > 0 else None
    if free_bytes is None or free_bytes >= required_bytes:
        return
    message = (
        f"{directory.root} has {format_size(free_bytes)} free, and the spill files may need "
        f"{format_size(required_bytes)}. Free some space, or choose another disk with --work-dir."
    )
    if free_bytes + directory.get_size_bytes() < spill_bytes // 4:
        raise UndupError(message)
    progress.show_message(message)
