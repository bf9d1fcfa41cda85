"""Finds the output of a stage in a previous run's files, and removes corrupt files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from undup.engine.columns import ColumnBatch
from undup.engine.shard_files import (
    ShardHeader,
    StepId,
    get_shard_path,
    is_shard_complete,
    read_headers,
)
from undup.engine.shard_table import INDEX_FILE
from undup.engine.spill_files import CorruptSpillFileError, SpillFileReader
from undup.engine.stage import Step, StreamingStage
from undup.storage import paths as storage
from undup.storage.listing import FileEntry, list_file_sizes, list_files

_SHARD_PATTERN = re.compile(r"(\d+)\.(\d+)")
_DATA_FILE_PATTERN = re.compile(r".*/\d+\.\d+(\.[0-9a-f]+)?")
_STEP_COUNT_PATTERN = re.compile(r"(\d+)\.has-(\d+)")
_FILES_PER_CHECK_TASK = 64


@dataclass
class PreviousOutput:
    """What a previous run left of one stage."""

    has_index: bool = False
    file_sizes: dict[str, int] = field(default_factory=dict)
    """The shards' files, by path in the run directory."""
    headers: dict[StepId, ShardHeader] = field(default_factory=dict)
    """The complete shards of a stage without an index."""
    step_counts: dict[int, int] = field(default_factory=dict)


def find_previous_output(directory: str, stage_name: str) -> PreviousOutput:
    sizes = list_file_sizes(storage.join_path(directory, stage_name))
    file_sizes = {
        path: size_bytes
        for name, size_bytes in sizes.items()
        if _DATA_FILE_PATTERN.fullmatch(path := f"{stage_name}/{name}")
    }
    if INDEX_FILE in sizes:
        return PreviousOutput(True, file_sizes)
    step_ids = _parse_file_names(_SHARD_PATTERN, list(sizes))
    paths = [get_shard_path(stage_name, step_id) for step_id in step_ids]
    headers = {
        step_id: header
        for step_id, path, header in zip(
            step_ids, paths, read_headers(directory, paths), strict=True
        )
        if is_shard_complete(path, header, file_sizes)
    }
    step_counts = dict(_parse_file_names(_STEP_COUNT_PATTERN, list(sizes)))
    return PreviousOutput(False, file_sizes, headers, step_counts)


def write_step_count(directory: str, stage_name: str, task: int, step_count: int) -> None:
    """Write an empty file whose name tells a resumed run how many steps `task` has."""
    storage.write_bytes(storage.join_path(directory, stage_name, f"{task}.has-{step_count}"), b"")


def _parse_file_names(pattern: re.Pattern[str], names: list[str]) -> list[tuple[int, int]]:
    return [(int(match[1]), int(match[2])) for match in map(pattern.fullmatch, names) if match]


def remove_indexes(directory: str) -> None:
    """Make the next attempt recompute every missing shard, including those that were freed."""
    paths = [path for path in list_file_sizes(directory) if path.endswith(f"/{INDEX_FILE}")]
    storage.remove_files(*(storage.join_path(directory, path) for path in paths))


@dataclass
class CheckSpillFilesStage(StreamingStage[list[FileEntry]]):
    """Verifies every spill file, and removes the corrupt ones. A fault rarely affects only one."""

    directory: str
    name = "check_spill_files"

    @property
    def has_side_effects(self) -> bool:
        return True

    def plan_tasks(self) -> Iterator[list[FileEntry]]:
        files = [
            file for file in list_files(self.directory) if _DATA_FILE_PATTERN.fullmatch(file.name)
        ]
        for start in range(0, len(files), _FILES_PER_CHECK_TASK):
            yield files[start : start + _FILES_PER_CHECK_TASK]

    def generate_steps(self, task: list[FileEntry]) -> Iterator[Step]:
        yield partial(self._remove_corrupt_files, task)

    def get_input_bytes(self, task: list[FileEntry]) -> int:
        return sum(file.size for file in task)

    def _remove_corrupt_files(self, files: list[FileEntry]) -> ColumnBatch:
        reader = SpillFileReader(self.directory, [file.name for file in files])
        for index, file in enumerate(files):
            try:
                reader.verify_checksums(index, file.size)
            except CorruptSpillFileError:
                storage.remove_files(storage.join_path(self.directory, file.name))
        return {}
