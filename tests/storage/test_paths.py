"""File operations, listings and locks behave the same on a local disk and in S3."""

import errno
import fcntl
import gc
import os
import subprocess
import sys

import pytest

from undup.errors import InputError
from undup.storage import lock as locks
from undup.storage import paths as storage
from undup.storage.atomic_output import write_files
from undup.storage.listing import expand_glob, list_file_sizes, list_files, remove_tree, stat_file
from undup.storage.lock import DirectoryLockedError, Lease, lock_directory


@pytest.fixture(autouse=True)
def short_leases(monkeypatch):
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(locks, "EXPIRE_SECONDS", 2.0)


def read_directory(directory):
    return {
        entry.name: storage.read_bytes(f"{directory}/{entry.name}")
        for entry in list_files(directory)
    }


def test_files_are_written_moved_and_removed_by_their_exact_names(storage_directory):
    for name in ["new/a[1].txt", "new/a1.txt", "new/deep/é *.txt", "newer/b"]:
        storage.write_bytes(f"{storage_directory}/{name}", name.encode())
    storage.move_path(f"{storage_directory}/new", f"{storage_directory}/kept")
    storage.move_path(f"{storage_directory}/newer/b", f"{storage_directory}/kept/deep/é *.txt")
    storage.remove_files(f"{storage_directory}/kept/a[1].txt", f"{storage_directory}/never there")
    assert read_directory(storage_directory) == {
        "kept/a1.txt": b"new/a1.txt",
        "kept/deep/é *.txt": b"newer/b",
    }
    assert (
        stat_file(f"{storage_directory}/kept"),
        stat_file(f"{storage_directory}/kept/a1.txt").size,
    ) == (None, 10)
    remove_tree(f"{storage_directory}/kept")
    assert not storage.path_exists(f"{storage_directory}/kept")
    with pytest.raises(FileNotFoundError):
        stat_file(f"{storage_directory}/kept/a1.txt")


@pytest.mark.parametrize("size", [10, 6 << 20])
def test_failed_write_preserves_existing_file(storage_directory, size, monkeypatch):
    monkeypatch.setattr(storage, "UPLOAD_BLOCK_BYTES", 5 << 20)
    storage.write_bytes(f"{storage_directory}/file", b"old")
    with (
        pytest.raises(KeyboardInterrupt),
        storage.open_atomic_writer(f"{storage_directory}/file") as writer,
    ):
        writer.write(bytes(size))
        raise KeyboardInterrupt
    del writer
    gc.collect()
    assert read_directory(storage_directory) == {"file": b"old"}
    storage.write_bytes(f"{storage_directory}/file", bytes(size))
    assert read_directory(storage_directory) == {"file": bytes(size)}


def test_listing_detects_change_by_another_client(bucket, s3_server):
    storage.write_bytes(f"{bucket}/a/x.jsonl", b"one")
    [before] = list_files(bucket)
    s3_server.call_s3("put_object", Bucket=bucket[5:], Key="a/x.jsonl", Body=b"two")
    [after] = list_files(bucket)
    assert before.version != after.version == stat_file(f"{bucket}/a/x.jsonl").version
    assert expand_glob(f"{bucket}/*/*.jsonl") == [f"{bucket}/a/x.jsonl"]


def test_same_size_edit_of_an_output_file_is_detected(storage_directory):
    for _ in range(2):
        write_files(storage_directory, {"report.html": b"page", "kept/a": b"text"})
    storage.write_bytes(f"{storage_directory}/kept/a", b"TEXT")
    with pytest.raises(InputError, match="kept/a has changed"):
        write_files(storage_directory, {"kept/a": b"text"})


def test_list_files_follows_symlinks_on_request_and_detects_cycles(tmp_path):
    storage.write_bytes(f"{tmp_path}/elsewhere/file", b"text")
    (tmp_path / "in").mkdir()
    for name, target in [("directory", "../elsewhere"), ("loop", "."), ("broken", "nothing")]:
        (tmp_path / "in" / name).symlink_to(target)
    entries = list_files(f"{tmp_path}/in", follow_links=True)
    assert [entry.name for entry in entries] == ["broken", "directory/file"]
    assert list_file_sizes(str(tmp_path)) == {
        entry.name: entry.size for entry in list_files(str(tmp_path))
    }
    remove_tree(f"{tmp_path}/in")
    assert read_directory(str(tmp_path)) == {"elsewhere/file": b"text"}


def test_unknown_url_scheme_raises_input_error():
    with pytest.raises(InputError, match="nowhere:// URLs"):
        storage.path_exists("nowhere://bucket/file")


def test_lock_directory_is_exclusive(storage_directory):
    for _ in range(2):
        with (
            lock_directory(storage_directory),
            pytest.raises(DirectoryLockedError, match="Another undup run"),
            lock_directory(storage_directory),
        ):
            pass
    assert list_files(storage_directory) == []


def test_lock_and_partial_files_of_killed_run_are_removed(storage_directory):
    script = (
        "import os, sys; from undup.storage import lock, paths\n"
        "with lock.lock_directory(sys.argv[1]), paths.open_atomic_writer(sys.argv[1] + '/file'):\n"
        "    os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, storage_directory]).returncode == -9
    assert list_files(storage_directory)
    with lock_directory(storage_directory):
        pass
    assert list_files(storage_directory) == []


def test_expired_lease_blocks_commits(bucket):
    with (suspended := Lease(bucket)):
        suspended._stop_event.set()
        suspended._renewal_thread.join()
        successor = Lease(bucket)
        successor.__enter__()
        successor.__exit__()
        with pytest.raises(DirectoryLockedError):
            storage.write_bytes(f"{bucket}/summary.json", b"{}")
    assert list_files(bucket) == []


def test_lock_falls_back_to_lease_without_flock(tmp_path, monkeypatch):
    def raise_unsupported(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", raise_unsupported)
    with (
        lock_directory(str(tmp_path)),
        pytest.raises(DirectoryLockedError),
        lock_directory(str(tmp_path)),
    ):
        pass
    assert list_files(str(tmp_path)) == []


def test_lock_reports_an_io_error_with_its_path(tmp_path, monkeypatch):
    def raise_io_error(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(fcntl, "flock", raise_io_error)
    with pytest.raises(OSError, match=r"\.undup/lock") as raised, lock_directory(str(tmp_path)):
        pass
    assert raised.value.errno == errno.EIO


def test_existing_s3_object_is_rejected_as_output_directory(bucket, cli, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}')
    storage.write_bytes(f"{bucket}/out", b"mine")
    result = cli("run", tmp_path, "-o", f"{bucket}/out")
    assert result.exit_status == 2 and "OUT must be a directory" in result.stderr
    assert [entry.name for entry in list_files(bucket)] == ["out"]


def test_work_directory_under_a_file_is_rejected(cli, tmp_path):
    (corpus := tmp_path / "a.jsonl").write_text('{"text": "a"}')
    result = cli("run", corpus, "-o", tmp_path / "out", "--work-dir", corpus / "work")
    assert result.exit_status == 2 and "--work-dir must be a directory" in result.stderr


def test_s3a_is_the_same_store_as_s3(bucket, cli):
    storage.write_bytes(f"{bucket}/in/a.jsonl", b'{"text": "a"}')
    alias_url = bucket.replace("s3://", "s3a://")
    assert "in the output" in cli("run", f"{alias_url}/in", "-o", bucket).stderr
    assert "in the output" in cli("run", f"{bucket}/in", "-o", alias_url).stderr
    assert (
        "only once" in cli("run", f"{bucket}/in", f"x={alias_url}/in", "-o", f"{bucket}/out").stderr
    )
