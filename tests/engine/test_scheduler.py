"""The local executor: shard order, concurrency, errors, interrupts and memory reservations."""

import os
import random
import signal
import threading
import time
from functools import partial

import numpy as np
import pytest
from toy_pipeline import RecordingProgress

from undup.engine.executors.local_executor import LocalExecutor
from undup.engine.limits import reserve_memory, suspend_reservation
from undup.engine.memory_plan import BASELINE_MEMORY_BYTES
from undup.engine.progress import PROGRESS_COLUMN
from undup.errors import InputError

TIMEOUT_SECONDS = 20


def build_batch(*numbers):
    return {"values": np.array(numbers, np.int64)}


def sleep_randomly():
    time.sleep(random.random() / 2000)


@pytest.mark.parametrize("worker_count", [1, 2, 7])
def test_shards_are_ordered_by_task_and_step(worker_count):
    step_counts = [3, 0, 40, 1, 0, 5]

    def generate_steps(task):
        for step in range(step_counts[task]):
            sleep_randomly()
            yield lambda step=step: sleep_randomly() or build_batch(task, step)

    dataset = LocalExecutor(worker_count).map_streams(
        "streams", generate_steps, range(len(step_counts))
    )
    expected = [[task, step] for task, count in enumerate(step_counts) for step in range(count)]
    assert dataset.read_column("values").reshape(-1, 2).tolist() == expected


def test_steps_of_one_task_run_on_all_workers():
    barrier = threading.Barrier(3, timeout=TIMEOUT_SECONDS)
    dataset = LocalExecutor(3).map_streams(
        "streams", lambda _: [lambda: build_batch(barrier.wait())] * 3, [0]
    )
    assert sorted(dataset.read_column("values")) == [0, 1, 2]


@pytest.mark.parametrize("seed", range(20))
def test_first_input_error_is_raised_and_every_task_is_closed(seed):
    rng = random.Random(seed)
    failures = {(rng.randrange(4), rng.randrange(8)): rng.random() < 0.5 for _ in range(5)}
    open_tasks = set()

    def run_step(step_id):
        sleep_randomly()
        if step_id in failures:
            raise InputError(str(step_id))
        return build_batch(0)

    def generate_steps(task):
        open_tasks.add(task)
        try:
            for step in range(8):
                if failures.get((task, step)):
                    raise InputError(str((task, step)))
                yield partial(run_step, (task, step))
        finally:
            open_tasks.remove(task)

    with pytest.raises(InputError) as error_info:
        LocalExecutor(5).map_streams("streams", generate_steps, range(4))
    assert (str(error_info.value), open_tasks) == (str(min(failures)), set())


@pytest.mark.parametrize("interrupts_system_calls", [True, False])
def test_interrupt_neither_waits_for_a_blocked_step_nor_starts_another(interrupts_system_calls):
    signal.siginterrupt(signal.SIGINT, interrupts_system_calls)
    released, started = threading.Event(), []

    def run_task(index):
        started.append(index)
        os.kill(os.getpid(), signal.SIGINT)
        return build_batch(released.wait(TIMEOUT_SECONDS))

    executor = LocalExecutor(1)
    with pytest.raises(KeyboardInterrupt):
        executor.map_tasks("blocked", run_task, range(5))
    released.set()
    executor.map_tasks("next", build_batch, [0])
    assert started == [0]


def test_progress_sums_to_the_stage_total():
    progress = RecordingProgress()
    executor = LocalExecutor(3, progress=progress)
    executor.map_tasks("map", build_batch, range(9))
    executor.map_streams(
        "streams",
        lambda step_count: [lambda: {PROGRESS_COLUMN: np.array([40])}] * step_count,
        [3, 0],
        input_bytes=[100, 7],
    )
    assert progress.totals == {"map": (9, "tasks"), "streams": (107, "bytes")}
    assert sum(progress.amounts["map"]) == 9
    assert sorted(progress.amounts["streams"]) == [7, 20, 40, 40]


def test_large_tasks_block_to_stay_within_the_limit(monkeypatch):
    monkeypatch.setattr(
        "undup.engine.executors.local_executor.release_unused_memory", lambda: None
    )  # Slow in a large process.
    monkeypatch.setattr("gc.collect", lambda: None)
    task_bytes = random.Random(0).choices([10, 10, 10, 25, 40], k=100)
    running_bytes, totals = {}, []

    def run_task(index):
        running_bytes[index] = task_bytes[index]
        totals.append(sum(list(running_bytes.values())))
        sleep_randomly()
        del running_bytes[index]
        return {}

    LocalExecutor(3, 10, memory_limit_bytes=BASELINE_MEMORY_BYTES + 40).map_tasks(
        "map", run_task, range(100), task_memory_bytes=task_bytes
    )
    assert max(totals) == 40


def test_suspended_reservation_unblocks_an_earlier_step():
    second_started, first_done = threading.Event(), threading.Event()

    def run_first_step():
        assert second_started.wait(TIMEOUT_SECONDS)
        with reserve_memory(1000, "a record"):
            first_done.set()
        return {}

    def run_second_step():
        second_started.set()
        with suspend_reservation():
            assert first_done.wait(TIMEOUT_SECONDS)
        return {}

    assert (
        len(
            LocalExecutor(2, 100, memory_limit_bytes=BASELINE_MEMORY_BYTES + 1000).map_streams(
                "streams", iter, [[run_first_step, run_second_step]]
            )
        )
        == 2
    )


def test_reservation_above_the_limit_raises_with_a_suggestion():
    def run_task(_):
        with reserve_memory(2 * 10**9, "a.jsonl, line 7"):
            return build_batch(0)

    executor = LocalExecutor(2, 10**6, memory_limit_bytes=10**9)
    with pytest.raises(InputError, match=r"a\.jsonl, line 7: .* 1 GB .* --memory \d"):
        executor.map_tasks("map", run_task, [0])
    with pytest.raises(InputError, match=r"Ranking: .* --memory \d"):
        executor.reserve_driver_memory(10**9, "ranking")
    assert (
        len(LocalExecutor(2, 10**6, memory_limit_bytes=24 * 10**8).map_tasks("map", run_task, [0]))
        == 1
    )
