"""A two-stage pipeline that records each step that it runs, and a recording `Progress`."""

from collections import defaultdict
from functools import partial
from unittest.mock import patch

import numpy as np

from undup.engine.memory_budget import MemoryBudget

TASK_COUNT, STEPS_PER_TASK, SHARD_LENGTH = 3, 4, 3000
TOTAL_STEP_COUNT = TASK_COUNT * STEPS_PER_TASK + STEPS_PER_TASK


def limit_cache(capacity_bytes):
    """Return a context manager in which executors keep at most `capacity_bytes` of shards."""
    return patch.object(MemoryBudget, "cache_capacity_bytes", capacity_bytes)


class RecordingProgress:
    def __init__(self):
        self.totals, self.amounts, self.messages = {}, defaultdict(list), []

    def start_stage(self, name, total, unit):
        self.totals[name] = total, unit
        self.current_stage = name

    def add_progress(self, amount):
        self.amounts[self.current_stage].append(amount)

    def show_message(self, message):
        self.messages.append(message)


class ToyPipeline:
    """Generates shards of numbers, then sums a slice of every shard in each task.

    Raises `error` once `fail_after` steps have run.
    """

    def __init__(self, scale=1, fail_after=None, error=KeyboardInterrupt):
        self.scale, self.fail_after, self.error = scale, fail_after, error
        self.executed_steps = []

    @property
    def expected_sum(self):
        return self.scale * SHARD_LENGTH * sum(range(TASK_COUNT * STEPS_PER_TASK))

    def __call__(self, executor):
        self.task_memory_bytes = executor.task_memory_bytes
        numbers = executor.map_streams("generate", self.generate_steps, range(TASK_COUNT))
        sums = executor.map_tasks("sum", partial(self.sum_slice, numbers), range(STEPS_PER_TASK))
        self.spilled_bytes = executor.spilled_bytes
        return int(sums.read_column("sum").sum())

    def generate_steps(self, task):
        for step in range(STEPS_PER_TASK):
            yield partial(self.generate_shard, task * STEPS_PER_TASK + step)

    def generate_shard(self, shard):
        self.record_step(("generate", shard))
        return {"numbers": np.full(SHARD_LENGTH, shard * self.scale)}

    def sum_slice(self, numbers, slice_index):
        self.record_step(("sum", slice_index))
        shards, slice_length = np.arange(len(numbers)), SHARD_LENGTH // STEPS_PER_TASK
        starts = np.full_like(shards, slice_index * slice_length)
        values = numbers.read_ranges("numbers", shards, starts, starts + slice_length)
        return {"sum": values.sum(keepdims=True)}

    def record_step(self, step):
        if len(self.executed_steps) == self.fail_after:
            raise self.error
        self.executed_steps.append(step)
