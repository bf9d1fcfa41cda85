"""Publishing never removes or overwrites an unmanaged file, even if a run is killed."""

import json
import os
import shutil
import threading
from itertools import count

import pytest
from samples import read_tree

from undup.errors import InputError, UndupError
from undup.output.summary import encode_summary
from undup.storage import paths as storage
from undup.storage.atomic_output import STAGING_DIRECTORY, open_output, write_files
from undup.storage.layout import RUN_OUTPUT_NAMES

FIRST_FILES = {
    "summary.json": b"first",
    "kept/a/1": b"one",
    "kept/b/2": b"two",
    "markers/a/1": b"m",
}
SECOND_FILES = {
    "summary.json": b"second",
    "kept/a/1": b"one again",
    "kept/b": b"b",
    "markers/c": b"c",
}
USER_DATA = b"the user's own file"


def publish_files(output_directory, files):
    with open_output(str(output_directory), list(files), RUN_OUTPUT_NAMES) as output:
        for name, data in files.items():
            output.write_file(name, data)


def create_user_file(output_directory, name):
    (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
    (output_directory / name).write_bytes(USER_DATA)


def test_rerun_removes_stale_files_and_preserves_unmanaged_files(tmp_path):
    publish_files(tmp_path, FIRST_FILES)
    write_files(str(tmp_path), {"audit.html": b"audit"})
    create_user_file(tmp_path, "notes.txt")
    create_user_file(tmp_path, "kept/a/notes.txt")
    (tmp_path / "kept/empty").mkdir()
    publish_files(tmp_path, SECOND_FILES)
    unrelated_files = {
        "audit.html": b"audit",
        "notes.txt": USER_DATA,
        "kept/a/notes.txt": USER_DATA,
    }
    assert read_tree(tmp_path) == SECOND_FILES | unrelated_files
    assert (tmp_path / "kept/empty").is_dir()
    assert not (tmp_path / "markers/a").exists()
    write_files(str(tmp_path), {"audit.html": b"still undup's to replace"})


@pytest.mark.parametrize("name", ["summary.json", "kept/a/1", "kept", "kept/a", "kept/a/1/inner"])
def test_conflicting_unmanaged_file_is_rejected_on_open(tmp_path, name):
    create_user_file(tmp_path, name)
    with pytest.raises(InputError, match="not written by undup"):
        open_output(str(tmp_path), list(FIRST_FILES)).__enter__()
    assert read_tree(tmp_path) == {name: USER_DATA}


def test_unmanaged_file_created_during_run_is_preserved(tmp_path):
    with pytest.raises(InputError), open_output(str(tmp_path), ["report.html"]) as output:
        output.write_file("report.html", b"page")
        create_user_file(tmp_path, "report.html")
    assert read_tree(tmp_path) == {"report.html": USER_DATA}


def test_modified_file_becomes_unmanaged(tmp_path):
    publish_files(tmp_path, FIRST_FILES)
    create_user_file(tmp_path, "markers/a/1")
    with pytest.raises(InputError, match="changed since"):
        publish_files(tmp_path, FIRST_FILES)
    publish_files(tmp_path, SECOND_FILES)
    assert read_tree(tmp_path) == SECOND_FILES | {"markers/a/1": USER_DATA}


@pytest.mark.parametrize("link", ["kept", "kept/a"])
def test_symlink_in_output_path_is_rejected(tmp_path, link):
    output_directory, link_target = tmp_path / "out", tmp_path / "elsewhere"
    link_target.mkdir()
    (output_directory / link).parent.mkdir(parents=True)
    (output_directory / link).symlink_to(link_target)
    with pytest.raises(InputError, match="already exists"):
        publish_files(output_directory, FIRST_FILES)
    assert not read_tree(link_target)


def test_copy_of_output_directory_can_be_replaced(tmp_path):
    publish_files(tmp_path / "out", FIRST_FILES)
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copy)
    publish_files(tmp_path / "copy", SECOND_FILES)
    assert read_tree(tmp_path / "copy") == SECOND_FILES


def test_failure_leaves_output_directory_unchanged(tmp_path):
    publish_files(tmp_path / "old", FIRST_FILES)
    for output_directory in (tmp_path / "old", tmp_path / "new"):
        with (
            pytest.raises(UndupError, match="did not arrive"),
            open_output(str(output_directory), list(SECOND_FILES), RUN_OUTPUT_NAMES) as output,
        ):
            output.write_file("kept/a/1", b"only this")
    assert read_tree(tmp_path / "old") == FIRST_FILES
    assert not (tmp_path / "old" / STAGING_DIRECTORY).exists()
    assert not (tmp_path / "new").exists()


def test_output_location_must_be_a_directory(tmp_path):
    create_user_file(tmp_path, "file")
    storage.write_bytes(key := f"memory://{tmp_path.name}/key", USER_DATA)
    for output_directory in (tmp_path / "file", tmp_path / "file/a/out", key, ""):
        with pytest.raises(InputError, match="directory"):
            publish_files(output_directory, FIRST_FILES)


def test_output_url_behaves_like_a_directory(tmp_path):
    output_directory = f"memory://{tmp_path.name}"
    publish_files(output_directory, FIRST_FILES)
    files = {"summary.json": b"second", "kept/a/1": b"one again"}
    publish_files(output_directory, files)
    assert {name: storage.read_bytes(f"{output_directory}/{name}") for name in files} == files
    assert not storage.path_exists(f"{output_directory}/markers/a/1")


def collect_rerun_snapshots(output_directory, monkeypatch):
    """Copy OUT before each rename or unlink of a rerun, to simulate a kill at that point."""
    counter, snapshots, snapshot_lock = count(), [], threading.Lock()

    def wrap_with_snapshot(operation):
        def snapshot_and_call(*paths):
            with snapshot_lock:
                snapshots.append(
                    shutil.copytree(
                        output_directory, output_directory.with_name(f"killed-{next(counter)}")
                    )
                )
                return operation(*paths)

        return snapshot_and_call

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, wrap_with_snapshot(getattr(os, name)))
        publish_files(output_directory, SECOND_FILES)
    return snapshots


def test_kill_at_any_file_operation_leaves_consistent_output(tmp_path, monkeypatch):
    publish_files(tmp_path / "out", FIRST_FILES)
    snapshots = collect_rerun_snapshots(tmp_path / "out", monkeypatch)
    assert len(snapshots) > len(FIRST_FILES) + len(SECOND_FILES)
    for output_directory in snapshots:
        remaining_files = read_tree(output_directory)
        assert (
            remaining_files in (FIRST_FILES, SECOND_FILES) or "summary.json" not in remaining_files
        )
        for name in {"kept/a/1", "markers/c", "summary.json"} - set(remaining_files):
            create_user_file(output_directory, name)
            with pytest.raises(InputError, match=r"already exists|has changed"):
                publish_files(output_directory, SECOND_FILES)
            assert read_tree(output_directory) == remaining_files | {name: USER_DATA}
            (output_directory / name).unlink()
        publish_files(output_directory, FIRST_FILES)
        assert read_tree(output_directory) == FIRST_FILES


def test_summary_has_one_line_per_file_for_any_name():
    files = [{"file": name, "size": 1} for name in ('a, {"file": \n', "b, {", "\udc80")]
    summary = {"rule": {"prefer": ["a\nb"]}, "inputs": files, "passed_over": []}
    assert json.loads(encode_summary(summary)) == summary
    assert sum(b'"size"' in line for line in encode_summary(summary).splitlines()) == len(files)
