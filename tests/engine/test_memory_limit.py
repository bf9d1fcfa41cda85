"""Runs stay within `--memory`, and the value that a `MemoryLimitError` suggests is sufficient."""

import gzip
import json
import pickle
import re
import subprocess

import pytest
from partitioned_runs import build_script_call

from undup.config.resources import Resources
from undup.engine.executors.local_executor import LocalExecutorFactory
from undup.engine.limits import reserve_memory
from undup.engine.progress import NullProgress
from undup.errors import InputError


def extract_suggested_limit(message):
    return re.search(r"--memory ([\d.]+GB)", message)[1]


def write_jsonl(path, records):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


@pytest.mark.parametrize("worker_count", [1, 2, 64])
@pytest.mark.parametrize("driver_bytes", [10**8, 10**9, 10**11])
def test_suggested_limit_fits_the_driver_and_the_larger_tasks(worker_count, driver_bytes):
    record_bytes = 8 * 10**6

    def request_memory(size_bytes):
        with reserve_memory(size_bytes, "A long document"):
            return {}

    def run_stages(memory_limit):
        factory = LocalExecutorFactory(Resources(workers=worker_count, memory=memory_limit))
        executor = factory.create_executor(factory.plan, None, NullProgress())
        executor.map_tasks("read", request_memory, [8 * record_bytes])
        executor.reserve_driver_memory(driver_bytes, "ranking")
        executor.reserve_driver_memory(executor.task_memory_bytes // 2, "indexing")
        assert len(executor.map_tasks("compare", request_memory, [64 * record_bytes])) == 1
        executor.close()

    with pytest.raises(InputError) as error_info:
        run_stages("500MB")
    assert str(pickle.loads(pickle.dumps(error_info.value))) == str(error_info.value)
    run_stages(extract_suggested_limit(str(error_info.value)))


@pytest.mark.parametrize(
    ("name", "token_counts"),
    [("a.jsonl", [3 * 10**6]), ("a.jsonl", [10**7]), ("a.jsonl.gz", [10**7, 2 * 10**7])],
    ids=["rejected when indexed", "rejected when read", "a longer record follows"],
)
def test_suggested_limit_fits_long_records(tmp_path, cli, name, token_counts):
    texts = ["a b c d e " * (count // 5) + f"end{count}" for count in token_counts]
    input_path = write_jsonl(tmp_path / name, ({"text": text} for text in texts))
    command = ("run", input_path, "-o", tmp_path / "out", "--markers-only", "--memory")
    failure = cli(*command, "500MB")
    assert failure.exit_status == 2
    assert cli(*command, extract_suggested_limit(failure.stderr)).exit_status == 0


def test_200_000_sources_fit_the_minimum_limit_and_a_small_report(tmp_path):
    records = (
        {"text": f"document number {index // 2}", "site": f"site-{index}.example"}
        for index in range(200_000)
    )
    input_path, output_directory = write_jsonl(tmp_path / "a.jsonl", records), tmp_path / "out"
    options = ("--source-field", "site", "--memory", "500MB")
    process = subprocess.run(
        **build_script_call("peak_memory.py", "run", input_path, "-o", output_directory, *options),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert int(process.stdout.split()[-1]) < 500 * 10**6
    assert len(json.loads((output_directory / "summary.json").read_text())["sources"]) == 200_000
    page = (output_directory / "report.html").read_text()
    assert len(page) < 10**7 and "summary.json lists all 200,000" in page
