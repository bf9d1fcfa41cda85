"""The executor that runs tasks on a Ray cluster.

Tasks read and write the shared spill directory directly. Ray transfers only their arguments, in
which a dataset is its location, and the headers of the files that they wrote.
"""

import importlib
import logging
import os
import pickle
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import count
from typing import Any, NamedTuple

from undup.config.resources import Resources
from undup.engine.columns import ColumnBatch, check_batch
from undup.engine.dataset import Dataset, record_reads
from undup.engine.dataset_store import SpillConfig
from undup.engine.executor import Executor
from undup.engine.memory_budget import MemoryBudget, MemoryReservation
from undup.engine.memory_plan import (
    BASELINE_MEMORY_BYTES,
    MAX_TASK_MEMORY_BYTES,
    MIN_TASK_MEMORY_BYTES,
    MemoryPlan,
    get_resident_bytes,
    release_unused_memory,
)
from undup.engine.progress import Progress
from undup.engine.recovery import write_step_count
from undup.engine.shard_files import ShardHeader, describe_batch, get_shard_path, write_shard
from undup.engine.spill_directory import compute_code_fingerprint
from undup.engine.spill_files import CorruptSpillFileError
from undup.engine.stage import FunctionStage, Stage, StreamingStage
from undup.engine.stage_run import StageRun
from undup.engine.stats import TaskStats
from undup.errors import InputError, UndupError
from undup.storage import paths as storage

try:
    ray: Any = importlib.import_module("ray")
except ImportError:
    raise InputError("--engine ray needs Ray: install undup with its `ray` extra.") from None

MAX_RETRIES = 10
"""How often Ray reruns a task whose process or node has died."""

TOKEN_FILE = "shared_storage_token"


@contextmanager
def connect_to_cluster(
    resources: Resources, output_directory: str | None
) -> Iterator["RayExecutorFactory"]:
    """Use the caller's connection to Ray, or open one for this run. Never starts a cluster."""
    if output_directory is None and resources.work_dir is None:
        raise InputError("--engine ray needs a --work-dir that every node can reach.")
    owns_connection = not ray.is_initialized()
    if owns_connection:
        try:
            ray.init(address="auto", log_to_driver=False, logging_level=logging.ERROR)
        except ConnectionError as error:
            raise InputError(
                "No Ray cluster was found. Run on one of its nodes, or set RAY_ADDRESS."
            ) from error
    try:
        yield RayExecutorFactory(resources, output_directory)
    finally:
        if owns_connection:
            ray.shutdown()


class RayExecutorFactory:
    """The memory limit applies to the driver and to each worker process separately."""

    def __init__(self, resources: Resources, output_directory: str | None) -> None:
        self.resources = resources
        self.output_directory = output_directory
        limit_bytes = resources.memory_limit_bytes
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        nodes = [node for node in nodes if node.get("CPU")]
        bytes_per_core = min((node["memory"] // node["CPU"] for node in nodes), default=limit_bytes)
        max_node_bytes = max((node["memory"] for node in nodes), default=limit_bytes)
        self.worker_limit_bytes = int(min(limit_bytes, max_node_bytes))
        task_bytes = (min(int(bytes_per_core), limit_bytes) - BASELINE_MEMORY_BYTES) // 2
        task_bytes = min(max(task_bytes, MIN_TASK_MEMORY_BYTES), MAX_TASK_MEMORY_BYTES)
        self.plan = MemoryPlan(resources.workers or _count_cluster_cores(), task_bytes >> 20 << 20)

    def adapt_plan(self, task_memory_bytes: int) -> MemoryPlan | None:
        max_task_bytes = (self.worker_limit_bytes - BASELINE_MEMORY_BYTES) // 2
        if task_memory_bytes > max(self.plan.task_memory_bytes, max_task_bytes):
            return None
        return replace(self.plan, task_memory_bytes=task_memory_bytes)

    def create_executor(
        self, plan: MemoryPlan, config: SpillConfig, progress: Progress
    ) -> "RayExecutor":
        return RayExecutor(self, plan, config, progress)


@dataclass(frozen=True)
class _WorkerConfig:
    """A worker that shares the driver's storage reads `token` from each of `token_paths`."""

    directory: str
    code_fingerprint: str
    token_paths: tuple[str, ...]
    token: bytes
    task_memory_bytes: int
    limit_bytes: int


class _TaskResult(NamedTuple):
    headers: dict[int, ShardHeader]
    """By step index."""
    stats: TaskStats


class RayExecutor(Executor):
    def __init__(
        self, factory: RayExecutorFactory, plan: MemoryPlan, config: SpillConfig, progress: Progress
    ) -> None:
        limit_bytes = factory.resources.memory_limit_bytes
        # No task runs in the driver, so the memory that a reservation leaves for one is added.
        capacity_bytes = limit_bytes - BASELINE_MEMORY_BYTES + plan.task_memory_bytes
        # Workers find a dataset through its index file, and the driver caches no shard.
        budget = MemoryBudget(capacity_bytes, limit_bytes, step_headroom_bytes=capacity_bytes)
        super().__init__(plan, budget, replace(config, checkpoint_after_seconds=0), progress)
        directory = config.get_directory()
        self._factory = factory
        token_paths = [storage.join_path(directory, TOKEN_FILE)]
        if output_directory := factory.output_directory:
            token_paths += [
                storage.join_path(output_directory, storage.STATE_DIRECTORY, TOKEN_FILE)
            ]
        self._config = _WorkerConfig(
            directory,
            compute_code_fingerprint(),
            tuple(token_paths),
            os.urandom(8),
            plan.task_memory_bytes,
            factory.worker_limit_bytes,
        )
        self._remote_function = ray.remote(num_cpus=1, max_retries=MAX_RETRIES)(_run_task)
        for path in token_paths:
            storage.write_bytes(path, self._config.token)

    def broadcast_arrays(self, name: str, batch: ColumnBatch) -> Dataset:
        run = StageRun(FunctionStage(name, dict, [(batch, 0)]), self._store)
        if run.pending_tasks:
            run.add_batch((0, 0), batch)
        return run.finish_stage(is_broadcast=True)

    def close(self) -> None:
        super().close()
        for path in self._config.token_paths:
            with suppress(OSError):
                storage.remove_files(path)

    def _run_tasks(self, run: StageRun) -> None:
        stage_reference = ray.put(_serialize_value(run.stage))
        queue = deque(run.pending_tasks)
        running_tasks: dict[Any, int] = {}
        first_error: InputError | None = None
        try:
            while running_tasks or queue:
                # Oversubscribe, so that no core idles and an autoscaler sees demand.
                max_running = self._factory.resources.workers or 2 * _count_cluster_cores()
                while queue and len(running_tasks) < max_running:
                    task = queue.popleft()
                    running_tasks[self._submit_task(stage_reference, run, task)] = task
                [reference], _ = ray.wait(list(running_tasks))
                task, result = running_tasks.pop(reference), _get_task_result(reference)
                if isinstance(result, InputError):
                    first_error = result
                    queue.clear()
                    _cancel_tasks(running_tasks, first_task=task + 1)
                else:
                    for step, header in result.headers.items():
                        run.add_written_shard((task, step), header)
                    run.finish_task(task, result.stats)
                    self._progress.add_progress(run.progress_amounts[task])
        finally:
            _cancel_tasks(running_tasks, first_task=0)
        if first_error:
            raise first_error
        if run.stage.has_side_effects and self._factory.output_directory:
            storage.remove_partial_files(self._factory.output_directory)

    def _submit_task(self, stage_reference: Any, run: StageRun, task: int) -> Any:
        task_bytes = max(self.task_memory_bytes, run.stage.estimate_memory_bytes(run.tasks[task]))
        memory_bytes = min(BASELINE_MEMORY_BYTES + int(task_bytes), self._config.limit_bytes)
        first_step = next(step for step in count() if not run.has_step((task, step)))
        payload = _serialize_value((task, first_step, run.tasks[task]))
        # Ray would fetch a top-level reference for every task.
        return self._remote_function.options(memory=memory_bytes).remote(
            self._config, [stage_reference], payload
        )


def _count_cluster_cores() -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 0)))


def _serialize_value(value: Any) -> bytes:
    """Ray's own serialization makes arrays read-only, for which Numba would recompile kernels."""
    return bytes(ray.cloudpickle.dumps(value, protocol=4))


def _get_task_result(reference: Any) -> Any:
    """Return a `_TaskResult` or an `InputError`. Any other failure is raised."""
    try:
        result = ray.get(reference)
    except ray.exceptions.RayTaskError:
        raise
    except ray.exceptions.RayError as error:
        reason = str(error).strip().partition("\n")[0]
        raise UndupError(
            f"Ray could not finish a task: {reason} Run the same command to continue."
        ) from error
    if isinstance(result, Exception) and not isinstance(result, InputError):
        raise result
    return result


def _cancel_tasks(running_tasks: dict[Any, int], first_task: int) -> None:
    for reference, task in list(running_tasks.items()):
        if task >= first_task:
            del running_tasks[reference]
            ray.cancel(reference)


def _run_task(config: _WorkerConfig, stage_references: list[Any], payload: bytes) -> Any:
    """Run a task on a worker. Expected errors are returned, since Ray wraps raised ones."""
    try:
        _check_worker(config)
        capacity_bytes = max(config.limit_bytes - BASELINE_MEMORY_BYTES, config.task_memory_bytes)
        budget = MemoryBudget(capacity_bytes, config.limit_bytes, capacity_bytes)
        stats, start_time = TaskStats(), time.perf_counter()
        with MemoryReservation(budget, config.task_memory_bytes), record_reads(stats.reads):
            stage = _load_stage(stage_references[0])
            headers = _run_steps(config.directory, stage, *pickle.loads(payload))
        stats.seconds = stats.span_seconds = time.perf_counter() - start_time
        return _TaskResult(headers, stats)
    except (UndupError, CorruptSpillFileError, OSError) as error:
        return error
    finally:
        if get_resident_bytes() > BASELINE_MEMORY_BYTES + config.task_memory_bytes // 2:
            release_unused_memory()


@lru_cache(maxsize=1)
def _load_stage(reference: Any) -> Any:
    """Fetch a stage, with the values that it broadcasts, once per process."""
    return pickle.loads(ray.get(reference))


def _run_steps(
    directory: str, stage: StreamingStage[Any], task_index: int, first_step: int, task: Any
) -> dict[int, ShardHeader]:
    """Write the shards of the steps from `first_step` on, and return their headers."""
    headers, step_count = {}, 0
    for step_count, run_step in enumerate(stage.generate_steps(task), 1):
        if (step := step_count - 1) >= first_step:
            check_batch(batch := run_step(), stage.output_schema)
            path = get_shard_path(stage.name, (task_index, step))
            headers[step] = write_shard(directory, path, describe_batch(batch), batch)
    if not isinstance(stage, Stage):
        write_step_count(directory, stage.name, task_index, step_count)
    return headers


@cache
def _check_worker(config: _WorkerConfig) -> None:
    if config.code_fingerprint != compute_code_fingerprint():
        raise InputError("A Ray node has another undup or Python. Install the same on every node.")
    for path in config.token_paths:
        if not storage.path_exists(path) or storage.read_bytes(path) != config.token:
            raise InputError(
                "A Ray node cannot access the output directory or --work-dir. Both must be on a "
                "file system that every node mounts at the same path, or in an object store."
            )
