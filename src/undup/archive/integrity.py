"""Checks that the files of a saved index are present and undamaged."""

from collections.abc import Iterable
from functools import partial
from itertools import pairwise

import numpy as np

from undup.archive.block_file import BlockFile, get_file_location
from undup.archive.manifest import DATA_DIRECTORY, DamagedIndexError, StoredFile
from undup.engine.executor import ColumnBatch, Executor
from undup.kernels.arrays import compute_batch_boundaries
from undup.storage import listing
from undup.storage import paths as storage

_TASK_BYTES = 32 << 20


def find_incomplete_files(location: str, files: Iterable[StoredFile]) -> dict[str, str]:
    """Return the problem of each file that is missing or has the wrong size, from one listing."""
    sizes = listing.list_file_sizes(storage.join_path(location, DATA_DIRECTORY))
    return {
        file.name: "has the wrong size" if file.name in sizes else "is missing"
        for file in files
        if sizes.get(file.name) != file.size_bytes
    }


def check_files_complete(location: str, files: Iterable[StoredFile]) -> None:
    for name, problem in find_incomplete_files(location, files).items():
        raise DamagedIndexError.from_problem(get_file_location(location, name), problem)


def find_damaged_files(
    executor: Executor, location: str, files: list[StoredFile]
) -> dict[str, str]:
    """Read every block of `files`, and return the problem of each damaged one."""
    problems = find_incomplete_files(location, files)
    if files := [file for file in files if file.name not in problems]:
        sizes = np.array([file.size_bytes for file in files])
        bounds = pairwise(compute_batch_boundaries(sizes, _TASK_BYTES).tolist())
        tasks = [files[start:stop] for start, stop in bounds]
        results = executor.map_tasks("verify_index", partial(_check_blocks, location), tasks)
        for index in np.flatnonzero(results.read_column("is_damaged")).tolist():
            problems[files[index].name] = "fails a checksum"
    return problems


def _check_blocks(location: str, files: list[StoredFile]) -> ColumnBatch:
    is_damaged = np.zeros(len(files), np.bool_)
    for index, file in enumerate(files):
        try:
            BlockFile(location, file).read_blocks(np.arange(file.block_count))
        except DamagedIndexError:
            is_damaged[index] = True
    return {"is_damaged": is_damaged}
