"""The output bytes do not depend on workers, memory, storage, executor or interruptions."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest
from partitioned_runs import (
    build_script_call,
    read_audit_outputs,
    read_outputs,
    run_audit_commands,
    run_batches,
    run_in_small_tasks,
    write_corpus,
)
from ray_namespace import run_script_in_namespace
from toy_pipeline import limit_cache

import undup
from undup.engine import shuffle
from undup.storage import paths as storage
from undup.storage.listing import list_files

KILL_COUNT = 20


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("determinism") / "corpus")


@pytest.fixture(scope="module")
def expected_outputs(corpus):
    total = undup.run([str(corpus)], str(corpus.with_name("out")), workers=1).summary["total"]
    assert all(total[key] for key in ("copy", "excerpt", "revision", "held"))
    return read_outputs(corpus.with_name("out"))


@pytest.fixture(scope="module")
def expected_audit_outputs(corpus):
    run_audit_commands(corpus, corpus.with_name("audits"))
    return read_audit_outputs(corpus.with_name("audits"))


@pytest.fixture
def s3_corpus(corpus, bucket):
    for entry in list_files(str(corpus)):
        storage.write_bytes(f"{bucket}/corpus/{entry.name}", (corpus / entry.name).read_bytes())
    return f"{bucket}/corpus"


def list_temporary_files(directory):
    names = (entry.name for entry in list_files(str(directory)))
    return [name for name in names if "undup" in name and not name.endswith(".json")]


@pytest.mark.parametrize("workers", [1, 2, 7])
@pytest.mark.parametrize("task_bytes", [1 << 19, 1 << 30])
@pytest.mark.parametrize("cache_bytes", [0, 100_000, 10**9])
def test_output_is_independent_of_workers_and_memory(
    corpus, expected_outputs, tmp_path, workers, task_bytes, cache_bytes
):
    run_in_small_tasks(corpus, tmp_path / "out", task_bytes, workers, cache_bytes)
    assert read_outputs(tmp_path / "out") == expected_outputs
    assert list_temporary_files(tmp_path) == []


def test_output_is_independent_of_the_fan_in(corpus, expected_outputs, tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "MAX_FAN_IN", 2)
    stats = run_in_small_tasks(corpus, tmp_path / "out", 1 << 18).stats
    assert any(stage["name"].startswith("merge_runs") for stage in stats["stages"])
    assert read_outputs(tmp_path / "out") == expected_outputs


def test_output_is_identical_on_s3(s3_corpus, expected_outputs, bucket):
    with limit_cache(0):
        undup.run([s3_corpus], f"{bucket}/out", work_dir=f"{bucket}/work")
    assert read_outputs(f"{bucket}/out") == expected_outputs
    assert list_temporary_files(bucket) == []


def test_audit_and_flag_are_identical_on_s3(s3_corpus, expected_audit_outputs, bucket):
    with limit_cache(0):
        run_audit_commands(s3_corpus, bucket, "--work-dir", f"{bucket}/work")
    assert read_audit_outputs(bucket) == expected_audit_outputs
    assert list_files(f"{bucket}/work") == []


def test_output_is_identical_after_kill_and_resume(corpus, expected_outputs, tmp_path):
    subprocess.run(
        **build_script_call("killed_runs.py", corpus, tmp_path, KILL_COUNT), check=True, timeout=600
    )
    for index in range(KILL_COUNT):
        assert read_outputs(tmp_path / str(index) / "out") == expected_outputs
    assert list_temporary_files(tmp_path) == []


def test_output_is_identical_on_ray_after_node_loss(
    corpus, expected_outputs, expected_audit_outputs, tmp_path
):
    script_path = Path(__file__).with_name("ray_cluster_runs.py")
    output = run_script_in_namespace(script_path, corpus, tmp_path)
    observations = json.loads(output.splitlines()[-1])
    assert (observations["nodes"], observations["error"], observations["stalled"]) == (
        2,
        "task 1",
        True,
    )
    assert observations["loads_per_process"] == 1
    assert observations["index"] == run_batches(corpus, tmp_path / "local")
    assert read_audit_outputs(tmp_path) == expected_audit_outputs
    assert "cannot access the output directory" in observations["unshared"]
    assert read_outputs(tmp_path / "out") == expected_outputs
    assert list_temporary_files(tmp_path / "out") == []


def test_oversized_compressed_record_is_rejected_within_the_memory_limit(tmp_path):
    input_path = tmp_path / "oversized.jsonl.gz"
    input_path.write_bytes(gzip.compress(b'{"text": "') + gzip.compress(b"a" * 10**7) * 400)
    process = subprocess.run(
        **build_script_call(
            "peak_memory.py", "run", input_path, "-o", tmp_path / "out", "--memory", "600MB"
        ),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 2
    assert "oversized.jsonl.gz" in process.stderr and "Traceback" not in process.stderr
    assert int(process.stdout.split()[-1]) < 600 * 10**6
