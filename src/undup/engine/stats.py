"""Measurements of a run's tasks, stages and shuffles, for `stats.json`."""

from dataclasses import dataclass, field


@dataclass
class TaskStats:
    seconds: float = 0
    span_seconds: float = 0
    """The time that the task would take with a worker for each of its steps."""
    reads: set[tuple[str, str]] = field(default_factory=set)
    """The dataset name and the column of everything that it read."""


@dataclass
class StageStats:
    """The work and the span of a stage, which bound its time on any number of workers."""

    name: str
    inputs: list[str] = field(default_factory=list)
    task_count: int = 0
    elapsed_seconds: float = 0
    """From the start of the first task to the end of the last. The rest of a run is serial."""
    task_seconds: float = 0
    span_seconds: float = 0
    output_bytes: int = 0


@dataclass
class ShuffleStats:
    name: str
    run_count: int
    column_count: int
    bucket_count: int
    size_bytes: int
