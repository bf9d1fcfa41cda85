"""Locates a run's spill files, finds those of a resumable previous run, and removes them."""

import hashlib
import os
import re
import sys
import tempfile
import unicodedata
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from undup.storage import paths as storage
from undup.storage.listing import check_directory, list_file_sizes, list_files, remove_tree
from undup.storage.lock import lock_directory
from undup.storage.permissions import OWNER_ONLY, compute_mode_mask, restrict_modes

_RUN_NAME_PATTERN = re.compile(r"([0-9a-f]{32})-(\d+)")
"""The name of a run directory: the run's digest, and its task memory in bytes."""

_REMOVAL_THREAD_COUNT = 4


@cache
def compute_code_fingerprint() -> str:
    """Hash everything in the program that could affect a spill file."""
    digest = hashlib.sha256(f"{unicodedata.unidata_version} {sys.byteorder}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class SpillDirectory:
    """`root` belongs to one output directory. It holds one run directory; any other is stale."""

    def __init__(self, root: str, fingerprint: str, mode_mask: int) -> None:
        self.root = root
        self._mode_mask = mode_mask
        self._fingerprint = fingerprint
        self._run_bytes: dict[str, int] = {}
        for entry in list_files(root):
            run_name = entry.name.partition("/")[0]
            if _RUN_NAME_PATTERN.fullmatch(run_name):
                self._run_bytes[run_name] = self._run_bytes.get(run_name, 0) + entry.size

    def find_previous_task_memory(self) -> int | None:
        """Return the task memory of an unfinished run with the same fingerprint and code."""
        for match in map(_RUN_NAME_PATTERN.fullmatch, self._run_bytes):
            if match and match[1] == self._compute_run_digest():
                return int(match[2])
        return None

    def get_size_bytes(self) -> int:
        """Return the size of the previous runs' files that have not been removed."""
        return sum(self._run_bytes.values())

    def create_run_directory(self, task_memory_bytes: int) -> str:
        """Return the directory of this run, and create `root`. Thread-safe and idempotent."""
        run_name = f"{self._compute_run_digest()}-{task_memory_bytes}"
        self._run_bytes.setdefault(run_name, 0)
        if not storage.is_url(self.root):
            os.makedirs(self.root, self._mode_mask, exist_ok=True)
            restrict_modes([self.root], self._mode_mask)
        return storage.join_path(self.root, run_name)

    def remove_stale_runs(self, task_memory_bytes: int) -> None:
        if self._run_bytes:
            self.remove_runs(excluded_name=f"{self._compute_run_digest()}-{task_memory_bytes}")

    def remove_runs(self, excluded_name: str = "") -> None:
        for run_name in self._run_bytes.keys() - {excluded_name}:
            directory = storage.join_path(self.root, run_name)
            dataset_directories = {
                storage.join_path(directory, path.partition("/")[0])
                for path in list_file_sizes(directory)
                if "/" in path
            }
            # Freeing a file's page cache is CPU-bound, so datasets are removed in parallel.
            with ThreadPoolExecutor(_REMOVAL_THREAD_COUNT) as pool:
                list(pool.map(remove_tree, dataset_directories))
            remove_tree(directory)
            del self._run_bytes[run_name]

    def _compute_run_digest(self) -> str:
        return _hash_text(compute_code_fingerprint() + self._fingerprint)


@contextmanager
def open_spill_directory(
    fingerprint: str, output_directory: str | None, work_directory: str | None
) -> Iterator[SpillDirectory]:
    """Yield a run's spill directory, and empty it on success.

    After a failure the files remain for a resume, unless `output_directory` is None.
    """
    if work_directory:
        check_directory(work_directory, "--work-dir")
    if output_directory is None:
        fingerprint = os.urandom(16).hex()
    default_root = output_directory and storage.join_path(
        output_directory, storage.STATE_DIRECTORY, "work"
    )
    if default_root and not work_directory:
        root = default_root
    else:
        parent = work_directory or tempfile.gettempdir()
        root = _get_spill_root(parent, output_directory or fingerprint)
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, root)
        if default_root and work_directory:
            # Machines that share a work directory may have output directories of the same path.
            stack.enter_context(lock_directory(root))
            remove_tree(default_root)
        directory = SpillDirectory(
            root, fingerprint, _compute_spill_mode_mask(output_directory, root)
        )
        if output_directory is None:
            stack.callback(directory.remove_runs)
        yield directory
        directory.remove_runs()


def list_written_directories(
    output_directory: str, work_directory: str | os.PathLike[str] | None
) -> list[str]:
    """List the directories that a run writes, and so must not read as input.

    The rest of `work_directory` may contain input files.
    """
    if work_directory is None:
        return [output_directory]
    parent, owner = storage.make_absolute(work_directory), storage.make_absolute(output_directory)
    return [output_directory, _get_spill_root(parent, owner)]


def _compute_spill_mode_mask(output_directory: str | None, root: str) -> int:
    """Spill files get the permissions of the output's state directory, which follow the inputs'."""
    if output_directory is None or storage.is_url(output_directory):
        return OWNER_ONLY
    return compute_mode_mask([storage.join_path(output_directory, storage.STATE_DIRECTORY)], root)


def _get_spill_root(parent: str, owner: str) -> str:
    return storage.join_path(parent, f"undup-{_hash_text(owner)[:16]}")


def _remove_if_empty(root: str) -> None:
    with suppress(OSError):
        storage.remove_empty_directories(root)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
