"""The interface between the pipeline and the engine.

A stage is a set of tasks. Each task produces batches of columns, which become the shards of the
stage's dataset. Tasks are deterministic, and never modify an array that they did not allocate.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from undup.engine.columns import ColumnBatch, Schema
from undup.engine.limits import reserve_memory

Task = TypeVar("Task")

Step = Callable[[], ColumnBatch]
"""The smallest schedulable part of a task. It produces one shard."""


class StreamingStage(ABC, Generic[Task]):
    """A stage whose tasks yield steps sequentially, such as the blocks of a compressed file.

    One worker at a time advances a task's iterator, and then runs the step that it got, so steps
    start in order but overlap. Shards are in order of task and step.

    A stage's fields are its input datasets and its broadcast values. Stages and tasks must be
    picklable: a worker process receives a stage once, and then each of its tasks.
    """

    name: str
    """Unique in the run, and the same on resume."""
    tasks: list[Task]

    @property
    def output_schema(self) -> Schema | None:
        """The columns of every batch. With None, they are inferred from the batches."""
        return None

    @property
    def has_side_effects(self) -> bool:
        """Whether tasks write outside of their dataset, so that a resume must repeat them."""
        return False

    def plan_tasks(self) -> Iterable[Task]:
        """Return the tasks, which must not depend on the number of workers.

        By default they are moved out of `self.tasks`, so that the stage is broadcast without them
        and a finished task releases its inputs.
        """
        tasks, self.tasks = self.tasks, []
        return tasks

    @abstractmethod
    def generate_steps(self, task: Task) -> Iterable[Step]: ...

    def estimate_memory_bytes(self, task: Task) -> int:
        """Return the memory of a task that may need more than `Executor.task_memory_bytes`."""
        return 0

    def get_input_bytes(self, task: Task) -> int | None:
        """Return the task's weight in the progress display. With None, tasks are counted."""
        return None


class Stage(StreamingStage[Task]):
    """A stage whose shard `i` is the batch of task `i`."""

    @abstractmethod
    def run_task(self, task: Task) -> ColumnBatch: ...

    def generate_steps(self, task: Task) -> Iterable[Step]:
        return [partial(self._run_with_reservation, task)]

    def _run_with_reservation(self, task: Task) -> ColumnBatch:
        purpose = f"A long document or a frequent n-gram in the stage {self.name!r}"
        with reserve_memory(int(self.estimate_memory_bytes(task)), purpose):
            return self.run_task(task)


@dataclass
class FunctionStage(Stage[tuple[Task, int]]):
    """Applies `function` to each argument. A task is an argument and its memory in bytes."""

    name: str
    function: Callable[[Task], ColumnBatch]
    tasks: list[tuple[Task, int]]

    def run_task(self, task: tuple[Task, int]) -> ColumnBatch:
        return self.function(task[0])

    def estimate_memory_bytes(self, task: tuple[Task, int]) -> int:
        return task[1]


@dataclass
class GeneratorStage(StreamingStage[tuple[Task, int | None]]):
    """Runs the steps of `generate` for each argument. A task is an argument and its input bytes."""

    name: str
    generate: Callable[[Task], Iterable[Step]]
    tasks: list[tuple[Task, int | None]]
    rerun_on_resume: bool

    @property
    def has_side_effects(self) -> bool:
        return self.rerun_on_resume

    def generate_steps(self, task: tuple[Task, int | None]) -> Iterable[Step]:
        return self.generate(task[0])

    def get_input_bytes(self, task: tuple[Task, int | None]) -> int | None:
        return task[1]
