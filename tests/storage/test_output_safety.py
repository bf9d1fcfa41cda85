"""Commands protect earlier results and edits, sync their files and keep the inputs' permissions."""

import errno
import json
import os
import shutil
import stat

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import generate_text, read_tree

from undup.engine.spill_directory import open_spill_directory
from undup.storage import durability
from undup.storage import paths as storage
from undup.storage.atomic_output import open_output, write_files
from undup.storage.layout import RUN_OUTPUT_NAMES, assign_marker_paths
from undup.storage.manifest import MANIFEST_PATH

SUMMARY_BY_COMMAND = {"run": "summary.json", "audit": "audit.json", "flag": "flags.json"}


@pytest.fixture(autouse=True)
def default_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def create_corpus(directory, name="part.jsonl"):
    records = [{"text": generate_text(seed)} for seed in (1, 2, 1)]
    directory.mkdir(parents=True, exist_ok=True)
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(records), directory / name)
    else:
        (directory / name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return directory


def flip_case(path):
    """Edit a file without changing its size or modification time."""
    file_status = path.stat()
    path.write_bytes(path.read_bytes().swapcase())
    os.utime(path, ns=(file_status.st_atime_ns, file_status.st_mtime_ns))


def collect_modes(directory):
    return {stat.S_IMODE(path.stat().st_mode) for path in directory.rglob("*")}


@pytest.mark.parametrize("command", SUMMARY_BY_COMMAND)
def test_result_of_other_inputs_is_replaced_only_with_overwrite(cli, tmp_path, command):
    first, second, output_directory = (
        create_corpus(tmp_path / "a"),
        tmp_path / "b",
        tmp_path / "out",
    )
    assert cli(command, first, "-o", output_directory).exit_status == 0
    create_corpus(first, "added.jsonl")
    assert cli(command, first, "-o", output_directory).exit_status == 0
    expected = read_tree(output_directory)
    first.rename(second)
    result = cli(command, second, "-o", output_directory)
    assert (
        result.exit_status == 2
        and "other inputs" in result.stderr
        and "--overwrite" in result.stderr
    )
    assert read_tree(output_directory) == expected
    assert cli(command, second, "-o", output_directory, "--overwrite").exit_status == 0
    assert str(second) in (output_directory / SUMMARY_BY_COMMAND[command]).read_text()


def test_same_inputs_are_recognized_under_other_paths_and_settings(cli, tmp_path):
    corpus, output_directory = create_corpus(tmp_path / "a"), tmp_path / "out"
    (tmp_path / "link").symlink_to(corpus)
    reference = create_corpus(tmp_path / "old", "old.jsonl")
    for arguments in (
        [corpus],
        [tmp_path / "link", "--threshold", "0.9"],
        [corpus / "*.jsonl", "--markers-only"],
        [corpus / "part.jsonl", "--reference", reference],
        [corpus],
    ):
        result = cli("run", *arguments, "-o", output_directory)
        assert result.exit_status == 0, result.stderr


def test_directory_whose_files_were_all_replaced_is_another_input(cli, tmp_path):
    corpus, output_directory = create_corpus(tmp_path / "a"), tmp_path / "out"
    assert cli("run", corpus, "-o", output_directory).exit_status == 0
    (corpus / "part.jsonl").rename(corpus / "next.jsonl")
    assert "other inputs" in cli("run", corpus, "-o", output_directory).stderr


def test_demo_result_is_replaceable_but_demo_replaces_no_result(cli, tmp_path):
    output_directory = tmp_path / "out"
    assert cli("demo", "-o", output_directory).exit_status == 0
    assert cli("run", create_corpus(tmp_path / "a"), "-o", output_directory).exit_status == 0
    assert "other inputs" in cli("demo", "-o", output_directory).stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [("run", "kept/part.jsonl"), ("apply", "kept/part.jsonl"), ("report", "report.html")],
)
def test_same_size_edit_in_a_copy_is_replaced_only_with_overwrite(cli, tmp_path, command, name):
    corpus, output_directory = create_corpus(tmp_path / "a"), tmp_path / "copy"
    assert cli("run", corpus, "-o", tmp_path / "out").exit_status == 0
    shutil.copytree(tmp_path / "out", output_directory, copy_function=shutil.copy)
    arguments = (
        [command, corpus, "-o", output_directory]
        if command == "run"
        else [command, output_directory]
    )
    assert cli(*arguments).exit_status == 0
    original = read_tree(output_directory)
    flip_case(output_directory / name)
    edited = read_tree(output_directory)
    result = cli(*arguments)
    assert result.exit_status == 2 and f"{name} has changed" in result.stderr
    assert read_tree(output_directory) == edited
    assert cli(*arguments, "--overwrite").exit_status == 0
    assert read_tree(output_directory) == original


def test_overwrite_preserves_unmanaged_file(cli, tmp_path):
    (output_directory := tmp_path / "out").mkdir()
    (output_directory / "summary.json").write_text("[]")
    result = cli("run", create_corpus(tmp_path / "a"), "-o", output_directory, "--overwrite")
    assert "not written by undup" in result.stderr
    assert read_tree(output_directory) == {"summary.json": b"[]"}


def test_manifest_of_format_1_is_read(tmp_path):
    (tmp_path / ".undup").mkdir()
    (tmp_path / MANIFEST_PATH).write_text(json.dumps({"report.html": [3]}))
    (tmp_path / "report.html").write_text("old")
    write_files(str(tmp_path), {"report.html": b"new page"})
    assert read_tree(tmp_path) == {"report.html": b"new page"}


@pytest.mark.parametrize("max_fsync_count", [256, 0])
def test_files_are_synced_before_removal_and_before_summary(tmp_path, monkeypatch, max_fsync_count):
    files, events = {"kept/a/1": b"one", "summary.json": b"{}"}, []
    write_files(str(tmp_path), files)

    def record_calls(module, name, path_index):
        function = getattr(module, name)

        def record_call(*arguments):
            events.append((name, os.path.relpath(arguments[path_index], tmp_path)))
            return function(*arguments)

        monkeypatch.setattr(module, name, record_call)

    monkeypatch.setattr(durability, "MAX_FSYNC_COUNT", max_fsync_count)
    record_calls(durability, "_sync_path", 0)
    record_calls(os, "unlink", 0)
    record_calls(os, "replace", 1)
    with open_output(str(tmp_path), list(files), RUN_OUTPUT_NAMES) as output:
        for name, data in files.items():
            output.write_file(name, data)
    staged = ["", "/kept", "/kept/a", "/kept/a/1", "/summary.json"] if max_fsync_count else [""]
    removal = events.index(("unlink", "summary.json"))
    assert {("_sync_path", f".undup/new{path}") for path in staged} <= set(events[:removal])
    for event in [("unlink", "summary.json"), ("replace", "kept"), ("replace", "summary.json")]:
        assert events[events.index(event) + 1] == ("_sync_path", ".")


def test_stats_have_a_sync_stage(cli, tmp_path):
    assert cli("run", create_corpus(tmp_path / "a"), "-o", tmp_path / "out").exit_status == 0
    assert "sync" in json.loads((tmp_path / "out/.undup/stats.json").read_text())["seconds"]


@pytest.mark.parametrize(
    ("file_mode", "directory_mode", "expected_modes"),
    [
        (0o644, 0o755, {0o644, 0o755}),
        (0o600, 0o755, {0o600, 0o700}),
        (0o640, 0o755, {0o640, 0o750}),
        (0o644, 0o700, {0o600, 0o700}),
    ],
)
def test_outputs_are_no_more_readable_than_inputs(
    cli, tmp_path, file_mode, directory_mode, expected_modes
):
    corpus, output_directory = create_corpus(tmp_path / "parent/a"), tmp_path / "out"
    (corpus / "part.jsonl").chmod(file_mode)
    corpus.parent.chmod(directory_mode)
    for arguments in (
        ["run", corpus, "-o", output_directory, "--markers-only"],
        ["apply", output_directory],
        ["report", output_directory],
        ["audit", corpus, "-o", output_directory],
        ["flag", corpus, "-o", output_directory],
    ):
        assert cli(*arguments).exit_status == 0
        assert collect_modes(output_directory) == expected_modes, arguments


def test_spill_directory_is_no_more_readable_than_inputs(tmp_path):
    corpus, output_directory = create_corpus(tmp_path / "private/a"), str(tmp_path / "private/out")
    corpus.parent.chmod(0o700)
    with open_output(output_directory, [], input_urls=[str(corpus / "part.jsonl")]) as output:
        os.makedirs(output.staging_directory)
        for run_output in (output_directory, None):
            with open_spill_directory("key", run_output, str(tmp_path / "work")) as spill_directory:
                spill_directory.create_run_directory(1)
                assert stat.S_IMODE(os.stat(spill_directory.root).st_mode) == 0o700


def test_full_disk_error_names_the_path(tmp_path):
    with (
        pytest.raises(OSError, match=r"No space left.*kept/a") as raised,
        open_output(str(tmp_path), ["kept/a"]) as output,
        open("/dev/full", "wb") as full_device,
        output.open_writer("kept/a") as writer,
    ):
        os.dup2(full_device.fileno(), writer.fileno())
        writer.write(b"data")
    assert raised.value.errno == errno.ENOSPC
    with (
        pytest.raises(OSError, match=r"No space left.*spill"),
        open("/dev/full", "wb") as full_device,
        storage.open_atomic_writer(str(tmp_path / "spill")) as writer,
    ):
        os.dup2(full_device.fileno(), writer.fileno())
        writer.write(b"data")


def test_marker_paths_keep_parquet_names_and_never_collide():
    expected_names = {
        "a": "a.parquet.parquet",
        "a.parquet": "a.parquet",
        "b.jsonl": "b.jsonl.parquet.parquet",
        "b.jsonl.parquet": "b.jsonl.parquet",
        "c.csv": "c.csv.parquet",
        "d": "d.parquet.parquet",
        "d.parquet/part-0.snappy.parquet": "d.parquet/part-0.snappy.parquet",
        "e.parquet.gzip": "e.parquet.gzip",
    }
    expected = {name: f"markers/{marker}" for name, marker in expected_names.items()}
    assert assign_marker_paths(list(expected_names)) == expected
    assert assign_marker_paths(["a.parquet"], 1) == {"a.parquet": "markers/a.parquet.parquet"}


def test_run_with_colliding_marker_names_verifies(cli, tmp_path):
    corpus, output_directory = create_corpus(tmp_path / "a", "a.jsonl"), tmp_path / "out"
    create_corpus(corpus, "a.jsonl.parquet")
    assert cli("run", corpus, "-o", output_directory).exit_status == 0
    assert sorted(os.listdir(output_directory / "markers")) == [
        "a.jsonl.parquet",
        "a.jsonl.parquet.parquet",
    ]
    assert cli("verify", output_directory).exit_status == 0


def test_failed_background_sync_keeps_the_earlier_output(tmp_path, monkeypatch):
    write_files(str(tmp_path), {"report.html": b"old page"})
    errors, fsync = [OSError(errno.EIO, "Input/output error")], os.fsync

    def fail_once(descriptor):
        if errors and os.fstat(descriptor).st_size == 1 << 20:
            raise errors.pop()
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(OSError, match=r"Input/output error.*report\.html"):
        write_files(str(tmp_path), {"report.html": bytes(1 << 20)})
    assert read_tree(tmp_path) == {"report.html": b"old page"}
