"""Spill directories: when they are used, what a resumed run reuses, and their removal."""

import errno
import stat
import tempfile
from functools import partial

import numpy as np
import pytest
from toy_pipeline import TOTAL_STEP_COUNT, RecordingProgress, ToyPipeline, limit_cache

from undup.config.resources import Resources
from undup.engine import launcher, spill_directory
from undup.engine.dataset_store import DatasetStore
from undup.engine.launcher import Workload, run_with_executor
from undup.errors import UndupError
from undup.storage import paths as storage
from undup.storage.listing import list_files


@pytest.fixture(autouse=True)
def mock_free_disk_space(monkeypatch):
    monkeypatch.setattr(storage, "get_free_bytes", lambda _: 10**15)


def run_spilling(pipeline, output_directory, fingerprint="a", progress=None, **resources):
    """Run `pipeline` with no memory for shards."""
    resources = Resources(**{"workers": 1, "memory": "2GB", **resources})
    workload = Workload(fingerprint, str(output_directory), 6 * 10**9)
    with limit_cache(0):
        return run_with_executor(pipeline, resources, workload, progress)


def run_until_interrupted(output_directory, step_count, **options):
    with pytest.raises(KeyboardInterrupt):
        run_spilling(pipeline := ToyPipeline(fail_after=step_count), output_directory, **options)
    return pipeline


def list_stage_files(output_directory, stage_name):
    return [entry for entry in list_files(str(output_directory)) if f"/{stage_name}/" in entry.name]


@pytest.mark.parametrize("has_work_dir", [False, True])
def test_run_that_fits_in_memory_writes_only_to_work_dir(tmp_path, has_work_dir):
    pipeline, workload = ToyPipeline(), Workload("a", str(tmp_path / "out"), 10**10)
    resources = Resources(work_dir=tmp_path / "work" if has_work_dir else None)
    assert run_with_executor(pipeline, resources, workload) == pipeline.expected_sum
    assert (pipeline.spilled_bytes > 0) == has_work_dir
    assert list_files(str(tmp_path)) == []


@pytest.mark.parametrize("cause", ["shards", "driver", "task"])
def test_memory_pressure_spills_some_shards_without_a_restart(tmp_path, monkeypatch, cause):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    shard_bytes, shard_count, executed_tasks = 8 * 10**6, 12 if cause == "shards" else 6, []

    def generate_shard(index):
        executed_tasks.append(index)
        return {"values": np.full(shard_bytes // 8, index)}

    def run_pipeline(executor):
        dataset = executor.map_tasks("large", generate_shard, range(shard_count))
        assert (executor.spilled_bytes > 0) == (cause == "shards")
        if cause == "driver":
            executor.reserve_driver_memory(30 * 10**6, "ranks")
        if cause == "task":
            executor.map_tasks("oversized", dict, [{}], task_memory_bytes=[10**8])
        assert 0 < executor.spilled_bytes < shard_count * shard_bytes // 2 + 10**6
        assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o700]
        return [dataset.read_shard("values", shard)[-1] for shard in range(shard_count)]

    results = run_with_executor(run_pipeline, Resources(1, "500MB"), Workload())
    assert results == executed_tasks == list(range(shard_count))
    assert list(tmp_path.iterdir()) == []


def test_largest_dataset_spills_first(tmp_path):
    def run_pipeline(executor):
        datasets = [
            executor.map_tasks(name, lambda _: {"values": np.zeros(1000)}, range(shard_count))
            for name, shard_count in [("early", 2), ("large", 20), ("late", 2)]
        ]
        return [
            bool(list_stage_files(tmp_path, name)) for name in ("early", "large", "late")
        ], datasets

    with limit_cache(100_000):
        has_files, _ = run_with_executor(run_pipeline, Resources(1), Workload("a", str(tmp_path)))
    assert has_files == [False, True, False]


class ChainPipeline:
    """Ten stages of four 400 kB shards. Each adds 1 to the previous one, which is then released."""

    def __init__(self, fail_after=None):
        self.fail_after, self.executed_steps = fail_after, []

    def __call__(self, executor):
        dataset, checksum = None, 0
        for index in range(10):
            task = partial(self.increment_shard, dataset)
            dataset = executor.map_tasks(f"stage{index}", task, range(4))
            del task
            checksum += dataset.read_column("first").sum()
        self.spilled_bytes = executor.spilled_bytes
        return checksum, dataset.read_column("values").sum()

    def increment_shard(self, dataset, shard):
        if len(self.executed_steps) == self.fail_after:
            raise KeyboardInterrupt
        self.executed_steps.append(shard)
        values = np.zeros(50_000) if dataset is None else dataset.read_shard("values", shard) + 1
        return {"values": values, "first": values[:1]}


CHAIN_RESULT = 4 * sum(range(10)), 4 * 9 * 50_000


@pytest.mark.parametrize(("cache_bytes", "max_spill_bytes"), [(3_300_000, 0), (0, 3_700_000)])
def test_datasets_are_freed_after_their_last_use(tmp_path, cache_bytes, max_spill_bytes):
    pipeline, workload = ChainPipeline(), Workload("a", str(tmp_path))
    with limit_cache(cache_bytes):
        assert run_with_executor(pipeline, Resources(2), workload) == CHAIN_RESULT
    assert pipeline.spilled_bytes <= max_spill_bytes


@pytest.mark.parametrize("cache_bytes", [0, 1_000_000, 10**9])
@pytest.mark.parametrize("checkpoint_step", [0, 14, None])
def test_resume_after_freeing_datasets(tmp_path, monkeypatch, cache_bytes, checkpoint_step):
    first_run, second_run, progress = ChainPipeline(26), ChainPipeline(), RecordingProgress()
    run = partial(run_with_executor, resources=Resources(1), workload=Workload("a", str(tmp_path)))
    is_checkpointing = property(
        lambda _: checkpoint_step is not None and len(first_run.executed_steps) >= checkpoint_step
    )
    with limit_cache(cache_bytes):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(DatasetStore, "is_checkpointing", is_checkpointing)
            run(first_run)
        assert sum(entry.size for entry in list_files(str(tmp_path))) < 3_000_000
        assert run(second_run, progress=progress) == CHAIN_RESULT
    assert not any("corrupt" in message for message in progress.messages)
    if checkpoint_step is not None:
        assert len(second_run.executed_steps) == 40 - 26


def test_corrupt_shard_is_recomputed_from_freed_datasets(tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "CHECKPOINT_AFTER_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        run_spilling(ChainPipeline(24), tmp_path)
    largest_file = max(list_stage_files(tmp_path, "stage5"), key=lambda entry: entry.size)
    (tmp_path / largest_file.name).write_bytes(bytes(largest_file.size))
    assert run_spilling(ChainPipeline(), tmp_path) == CHAIN_RESULT


@pytest.mark.parametrize("step_count", [1, 6, 12, 14])
def test_resume_runs_only_unfinished_steps(storage_directory, step_count):
    first_run, second_run = run_until_interrupted(storage_directory, step_count), ToyPipeline()
    assert run_spilling(second_run, storage_directory) == second_run.expected_sum
    assert (
        len(set(first_run.executed_steps + second_run.executed_steps))
        == len(first_run.executed_steps + second_run.executed_steps)
        == TOTAL_STEP_COUNT
    )
    assert list_files(storage_directory) == []


@pytest.mark.parametrize("change", [{"workers": 7}, {"memory": "9GB"}])
def test_resume_on_a_larger_machine_reuses_the_plan_and_files(tmp_path, change):
    first_run, second_run = (
        run_until_interrupted(tmp_path, 6, workers=1, memory="1GB"),
        ToyPipeline(),
    )
    assert run_spilling(second_run, tmp_path, **change) == second_run.expected_sum
    assert (second_run.task_memory_bytes, len(second_run.executed_steps)) == (
        first_run.task_memory_bytes,
        TOTAL_STEP_COUNT - 6,
    )


@pytest.mark.parametrize("change", ["fingerprint", "code", "less memory"])
def test_stale_spill_files_are_removed_before_the_first_stage(tmp_path, monkeypatch, change):
    run_until_interrupted(tmp_path, 14)
    stale_files = list_stage_files(tmp_path, "generate")
    if change == "code":
        monkeypatch.setattr(spill_directory, "compute_code_fingerprint", lambda: "next")
    options = {
        "fingerprint": {"fingerprint": "other"},
        "code": {},
        "less memory": {"memory": "500MB"},
    }[change]
    pipeline = ToyPipeline(scale=2)

    def run_pipeline(executor):
        assert stale_files and not list_stage_files(tmp_path, "generate")
        return pipeline(executor)

    assert run_spilling(run_pipeline, tmp_path, **options) == pipeline.expected_sum
    assert list_files(str(tmp_path)) == []


def test_cleanup_keeps_other_files_in_work_dir(tmp_path):
    (tmp_path / "notes.txt").write_text("unmanaged")
    run_until_interrupted(tmp_path / "one", 6, work_dir=tmp_path)
    run_spilling(ToyPipeline(), tmp_path / "two", work_dir=tmp_path)
    run_spilling(resumed := ToyPipeline(), tmp_path / "one", work_dir=tmp_path)
    assert len(resumed.executed_steps) == TOTAL_STEP_COUNT - 6
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_resume_recomputes_only_corrupt_files(storage_directory, monkeypatch):
    monkeypatch.setattr(launcher, "CHECKPOINT_AFTER_SECONDS", 0)
    run_until_interrupted(storage_directory, 12)
    files = {
        entry.name.rpartition("/")[2]: f"{storage_directory}/{entry.name}"
        for entry in list_stage_files(storage_directory, "generate")
    }
    storage.write_bytes(files["0.1"], storage.read_bytes(files["0.1"])[:4096])
    storage.write_bytes(files["1.0"], storage.read_bytes(files["1.0"]).replace(b"\4", b"\5"))
    storage.write_bytes(files["2.2"], b"")
    storage.write_bytes(files["index"], b"invalid")
    storage.remove_files(files["2.3"])
    pipeline, progress = ToyPipeline(), RecordingProgress()
    assert run_spilling(pipeline, storage_directory, progress=progress) == pipeline.expected_sum
    assert sorted(
        index for stage_name, index in pipeline.executed_steps if stage_name == "generate"
    ) == [1, 4, 10, 11]
    assert sum("is corrupt" in message for message in progress.messages) == 1


def test_repeated_corruption_raises(tmp_path):
    def run_pipeline(executor):
        dataset = executor.map_tasks("lost", lambda index: {"values": np.arange(index)}, [5])
        storage.remove_files(
            *(f"{tmp_path}/{entry.name}" for entry in list_stage_files(tmp_path, "lost"))
        )
        return dataset.read_shard("values")

    with pytest.raises(UndupError, match="repeatedly corrupt"):
        run_spilling(run_pipeline, tmp_path)


def test_tasks_with_side_effects_rerun_on_resume(tmp_path):
    executed_tasks = []

    def run_pipeline(executor):
        executor.map_streams(
            "write",
            lambda index: [lambda: executed_tasks.append(index) or {}],
            range(2),
            rerun_on_resume=True,
        )
        raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_spilling(run_pipeline, tmp_path)
    assert executed_tasks == [0, 1, 0, 1]


def test_full_disk_raises_and_is_resumable(tmp_path):
    with pytest.raises(UndupError, match=r"disk is full.*same command"):
        run_spilling(
            ToyPipeline(fail_after=6, error=OSError(errno.ENOSPC, "No space left on device")),
            tmp_path,
        )
    assert run_spilling(pipeline := ToyPipeline(), tmp_path) == pipeline.expected_sum
    assert len(pipeline.executed_steps) == TOTAL_STEP_COUNT - 6


def test_free_disk_is_checked_before_any_task(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "get_free_bytes", lambda _: 10**9)
    with pytest.raises(UndupError, match=r"1 GB free.*8 GB.*--work-dir"):
        run_spilling(pipeline := ToyPipeline(), tmp_path)
    assert pipeline.executed_steps == []
    monkeypatch.setattr(storage, "get_free_bytes", lambda _: 5 * 10**9)
    assert (
        run_spilling(pipeline, tmp_path, progress=(progress := RecordingProgress()))
        == pipeline.expected_sum
    )
    assert "5 GB free" in progress.messages[0]
