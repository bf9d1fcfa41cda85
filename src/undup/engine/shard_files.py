"""How a shard is stored in spill files.

A shard's main file has one page with a JSON header, and then its small columns. Each large column
has a file of its own, so that it can be removed after its last use. The main file is written last,
and so commits the shard.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from undup.engine.columns import ColumnBatch
from undup.engine.pages import PAYLOAD_BYTES
from undup.engine.spill_files import SpillFileReader, compute_file_bytes, write_spill_file

StepId = tuple[int, int]
"""A task's index in its stage, and a step's index in that task."""

SEPARATE_FILE = 0
NOT_ON_DISK = -1
"""Special values of `ColumnEntry.position`."""

MIN_SEPARATE_FILE_BYTES = 128 << 10
_HEADERS_PER_READ = 4096


class ColumnEntry(NamedTuple):
    """One column of one shard."""

    dtype: str
    length: int
    position: int
    """Its payload position in the main file, `SEPARATE_FILE` or `NOT_ON_DISK`."""

    @property
    def size_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * self.length


ShardHeader = dict[str, ColumnEntry]


def describe_batch(batch: ColumnBatch) -> ShardHeader:
    """Return the header of a shard that has not been written."""
    return {
        column: ColumnEntry(array.dtype.str, len(array), NOT_ON_DISK)
        for column, array in batch.items()
    }


def get_shard_path(dataset_name: str, step_id: StepId) -> str:
    return f"{dataset_name}/{step_id[0]}.{step_id[1]}"


def get_column_suffix(column: str) -> str:
    """Return what the path of a separate file of `column` adds to that of its shard."""
    return "." + hashlib.blake2b(column.encode(), digest_size=6).hexdigest()


def write_shard(
    directory: str,
    path: str,
    header: ShardHeader,
    batch: ColumnBatch,
    min_separate_bytes: float | None = None,
) -> ShardHeader:
    """Write `batch`, and return `header` with the positions. Freed columns are not in `batch`."""
    header, small_arrays, position = dict(header), [], PAYLOAD_BYTES
    for column, array in batch.items():
        if array.nbytes >= (min_separate_bytes or MIN_SEPARATE_FILE_BYTES):
            write_spill_file(directory, path + get_column_suffix(column), [array])
            header[column] = header[column]._replace(position=SEPARATE_FILE)
        else:
            small_arrays.append(array)
            header[column] = header[column]._replace(position=position)
            position += array.nbytes
    encoded_header = json.dumps(header, separators=(",", ":")).encode()
    if len(encoded_header) > PAYLOAD_BYTES:
        raise ValueError(f"a header of {len(header)} columns does not fit in one page")
    header_page = np.frombuffer(encoded_header.ljust(PAYLOAD_BYTES), np.uint8)
    write_spill_file(directory, path, [header_page, *small_arrays])
    return header


def read_headers(directory: str, paths: Sequence[str]) -> Iterator[ShardHeader]:
    for start in range(0, len(paths), _HEADERS_PER_READ):
        batch_paths = paths[start : start + _HEADERS_PER_READ]
        files = np.arange(len(batch_paths))
        pages = np.empty((len(files), PAYLOAD_BYTES), np.uint8)
        SpillFileReader(directory, batch_paths).read_payload(
            files,
            np.zeros_like(files),
            np.full_like(files, PAYLOAD_BYTES),
            pages.ctypes.data + files * PAYLOAD_BYTES,
        )
        for page in pages:
            entries = json.loads(page.tobytes())
            yield {column: ColumnEntry(*entry) for column, entry in entries.items()}


def compute_file_sizes(path: str, header: ShardHeader) -> dict[str, int]:
    """Return the size of each file of the written shard at `path`."""
    main_bytes = PAYLOAD_BYTES + sum(
        entry.size_bytes for entry in header.values() if entry.position > SEPARATE_FILE
    )
    return {path: compute_file_bytes(main_bytes)} | {
        path + get_column_suffix(column): compute_file_bytes(entry.size_bytes)
        for column, entry in header.items()
        if entry.position == SEPARATE_FILE
    }


def is_shard_complete(path: str, header: ShardHeader, file_sizes: Mapping[str, int]) -> bool:
    """Return whether every column of the shard is in the files that `file_sizes` lists."""
    return all(entry.position != NOT_ON_DISK for entry in header.values()) and all(
        file_sizes.get(name) == size for name, size in compute_file_sizes(path, header).items()
    )
