"""Assigns the steps of one stage to threads, and selects the error to raise."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from undup.engine.dataset import record_reads
from undup.engine.progress import PROGRESS_COLUMN, Progress
from undup.engine.shard_files import StepId
from undup.engine.stage import Step
from undup.engine.stage_run import StageRun
from undup.engine.stats import TaskStats
from undup.errors import InputError

# How long a failed or interrupted stage waits for the steps that are still running.
ERROR_TIMEOUT_SECONDS = 30.0
INTERRUPT_TIMEOUT_SECONDS = 1.0
POLL_INTERVAL_SECONDS = 0.2

_BEFORE_FIRST_STEP = (-1, 0)


@dataclass(eq=False)
class _TaskState:
    """A task that has started."""

    task: int
    unreported_progress: int
    steps: Iterator[Step] | None = None
    started_count: int = 0
    running_count: int = 0
    is_advancing: bool = False
    is_exhausted: bool = False
    stats: TaskStats = field(default_factory=TaskStats)
    max_step_seconds: float = 0

    @property
    def next_step_id(self) -> StepId:
        return self.task, self.started_count


class StepScheduler:
    """Worker threads call `run_steps`, and the driver calls `wait_until_finished`.

    A thread stays with its task, and takes steps of another only when no task is pending. After an
    `InputError`, the steps before it still run, so the first error in input order is raised.
    """

    def __init__(self, run: StageRun, progress: Progress) -> None:
        self._run = run
        self._pending_tasks = deque(run.pending_tasks)
        self._progress = progress
        self._open_tasks: list[_TaskState] = []
        self._running_steps: set[StepId] = set()
        self._error: BaseException | None = None
        self._stop_step_id = (len(run.tasks), 0)
        lock = threading.Lock()
        self._step_available = threading.Condition(lock)
        self._step_finished = threading.Condition(lock)

    def run_steps(self, reserve_step_memory: Callable[[], AbstractContextManager[None]]) -> None:
        """Run steps, each inside `reserve_step_memory()`, until none remains."""
        state = None
        while state := self._select_task(state):
            step_id = state.next_step_id
            try:
                with reserve_step_memory(), record_reads(state.stats.reads):
                    step = self._get_next_step(state)
                    start_time = time.perf_counter()
                    processed_bytes = self._run_step(step, step_id)
                    del step
                self._finish_step(state, processed_bytes, time.perf_counter() - start_time)
            except BaseException as error:
                is_input_error = isinstance(error, InputError)
                self._record_error(error, step_id if is_input_error else _BEFORE_FIRST_STEP)
            with self._step_finished:
                self._running_steps.remove(step_id)
                has_work = self._running_steps or self._open_tasks or self._pending_tasks
                if self._error or not has_work:
                    self._step_finished.notify()

    def wait_until_finished(self) -> None:
        """Return when every task has finished, or raise the error that stopped the stage."""
        try:
            with self._step_finished:
                # Some libraries set SA_RESTART on SIGINT, so an untimed wait would hide Ctrl-C.
                while not self._step_finished.wait_for(self._is_finished, POLL_INTERVAL_SECONDS):
                    pass
        except BaseException as interruption:
            self._record_error(interruption, _BEFORE_FIRST_STEP)
            self._close_tasks(INTERRUPT_TIMEOUT_SECONDS)
            raise
        if self._error:
            self._close_tasks(ERROR_TIMEOUT_SECONDS)
            raise self._error

    def _is_finished(self) -> bool:
        step_ids = [*self._running_steps, *(state.next_step_id for state in self._open_tasks)]
        step_ids += [(self._pending_tasks[0], 0)] if self._pending_tasks else []
        return all(step_id >= self._stop_step_id for step_id in step_ids)

    def _select_task(self, previous: _TaskState | None) -> _TaskState | None:
        """Lock the iterator of a task that may have another step, preferring `previous`."""
        with self._step_available:
            while True:
                runnable = [
                    state for state in self._open_tasks if state.next_step_id < self._stop_step_id
                ]
                unlocked = [state for state in runnable if not state.is_advancing]
                if previous is not None and previous in unlocked:
                    state = previous
                elif self._pending_tasks and not self._error:
                    task = self._pending_tasks.popleft()
                    state = _TaskState(task, self._run.progress_amounts[task])
                    self._open_tasks.append(state)
                elif unlocked:
                    state = unlocked[0]
                elif runnable:
                    self._step_available.wait()
                    continue
                else:
                    return None
                state.is_advancing = True
                state.running_count += 1
                self._running_steps.add(state.next_step_id)
                return state

    def _get_next_step(self, state: _TaskState) -> Step | None:
        start_time = time.perf_counter()
        if state.steps is None:
            state.steps = iter(self._run.stage.generate_steps(self._run.tasks[state.task]))
        step = next(state.steps, None)
        state.stats.span_seconds += time.perf_counter() - start_time
        if step is None:
            self._run.record_step_count(state.task, state.started_count)
        with self._step_available:
            state.is_advancing = False
            state.started_count += 1
            if step is None:
                state.is_exhausted = True
                self._open_tasks.remove(state)
            self._step_available.notify_all()
        return step

    def _run_step(self, step: Step | None, step_id: StepId) -> int:
        """Run `step` unless its shard exists. Returns the input bytes that it processed."""
        if step is None or self._run.has_step(step_id):
            return 0
        batch = step()
        self._run.add_batch(step_id, batch)
        return int(batch[PROGRESS_COLUMN].sum()) if PROGRESS_COLUMN in batch else 0

    def _finish_step(self, state: _TaskState, processed_bytes: int, seconds: float) -> None:
        with self._step_finished:
            state.running_count -= 1
            state.stats.seconds += seconds
            state.max_step_seconds = max(state.max_step_seconds, seconds)
            is_last_step = state.is_exhausted and not state.running_count
            amount = state.unreported_progress
            if not is_last_step:
                amount = min(amount, processed_bytes)
            if amount:
                state.unreported_progress -= amount
                self._progress.add_progress(amount)
        # After an error the driver unwinds, and releases datasets that a resume needs.
        if is_last_step and not self._error:
            state.steps = None
            state.stats.seconds += state.stats.span_seconds
            state.stats.span_seconds += state.max_step_seconds
            self._run.finish_task(state.task, state.stats)

    def _record_error(self, error: BaseException, step_id: StepId) -> None:
        with self._step_available:
            if step_id < self._stop_step_id:
                self._error, self._stop_step_id = error, step_id
            self._step_available.notify_all()

    def _close_tasks(self, timeout_seconds: float) -> None:
        """Close the unfinished tasks' generators, so that they discard their partial output."""
        with self._step_finished:
            self._step_finished.wait_for(lambda: not self._running_steps, timeout_seconds)
        for state in list(self._open_tasks):
            if isinstance(state.steps, Generator):
                with suppress(Exception):  # A generator that is still running cannot be closed.
                    state.steps.close()
