"""Reading the documents of batches. A position counts the input documents of all of them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from undup.archive.block_file import BlockFile
from undup.archive.document_file import (
    GROUP_TOKENS,
    POSITION,
    concatenate_documents,
    read_documents,
)
from undup.archive.manifest import Batch, StoredFile
from undup.config.index_options import BATCH_SEPARATOR
from undup.corpus.locator import ID_COLUMNS, locate_in_ranges
from undup.engine.executor import ColumnBatch, Dataset, Executor
from undup.kernels.arrays import I32, I64, U64, compute_batch_boundaries, compute_offsets

DOCUMENT_COLUMNS = (
    *("text_tokens", "text_start", "text_size", "text_token_count", "text_character_count"),
    *("text_content_hash", "record_spans", *ID_COLUMNS),
)
"""The columns of the read stage that an index stores."""
_MEMORY_PER_STORED_BYTE = 24
_TASK_STORED_BYTES = 2 << 20
_GROUP_STORED_BYTES = 2 * GROUP_TOKENS


@dataclass(frozen=True)
class BatchHeader:
    """Block 0 of `Batch.header`. Block `i + 1` has the keepers in batch `i` of `drop_counts`."""

    reading: dict[str, Any]
    source_names: list[str]
    files: list[dict[str, Any]]
    """These three are as in the run's summary."""
    file_offsets: list[int]
    kept_offsets: list[int]
    """By file: its first position in the batch, and the number of kept documents before it."""


class PartRead(NamedTuple):
    part: StoredFile
    batch_start: int
    positions: I64 | None
    """Within the batch. None selects all of the part's documents."""

    def estimate_stored_bytes(self) -> int:
        if self.positions is None:
            return self.part.size_bytes
        return min(self.part.size_bytes, _GROUP_STORED_BYTES * (len(self.positions) + 2))


class BatchStore:
    """The documents of `batches`, in the index at `location`."""

    def __init__(self, location: str, batches: Sequence[Batch]) -> None:
        self.location, self.batches = location, tuple(batches)
        self.batch_offsets = compute_offsets(
            np.array([b.position_count for b in batches], np.int64)
        )
        self._headers: dict[int, BatchHeader] = {}
        self._batch_indices = {batch.name: index for index, batch in enumerate(batches)}
        self._file_starts: dict[str, dict[str, int]] = {}

    def read_header(self, batch_index: int) -> BatchHeader:
        if batch_index not in self._headers:
            (data,) = BlockFile(self.location, self.batches[batch_index].header).read_arrays([0])
            self._headers[batch_index] = BatchHeader(**json.loads(data.tobytes()))
        return self._headers[batch_index]

    def read_keeper_hashes(self, batch_index: int, keeper_batch_name: str) -> U64:
        """Return the low content hash of the keeper of each drop that has it in that batch."""
        batch = self.batches[batch_index]
        block = sorted(batch.drop_counts).index(keeper_batch_name) + 1
        return BlockFile(self.location, batch.header).read_arrays([block])[0].view("<u8")

    def split_positions(self, positions: I64) -> list[tuple[int, slice]]:
        """Return each batch that has some of the ascending `positions`, with their range."""
        bounds = enumerate(pairwise(positions.searchsorted(self.batch_offsets).tolist()))
        return [(index, slice(start, stop)) for index, (start, stop) in bounds if start < stop]

    def locate_positions(self, batch_index: int, positions: I64) -> tuple[I64, I64]:
        """Return the file index within the batch, and the row, of each of its `positions`."""
        file_offsets = np.array(self.read_header(batch_index).file_offsets)
        return locate_in_ranges(file_offsets, positions - self.batch_offsets[batch_index])

    def find_file_start(self, name: str) -> int | None:
        """Return the first position of a file that is named as in markers, if there is one."""
        batch_name, separator, _ = name.partition(BATCH_SEPARATOR)
        if not separator or batch_name not in self._batch_indices:
            return None
        if batch_name not in self._file_starts:
            index = self._batch_indices[batch_name]
            header, batch_start = self.read_header(index), int(self.batch_offsets[index])
            self._file_starts[batch_name] = {
                format_file_name(batch_name, file["file"]): batch_start + offset
                for file, offset in zip(header.files, header.file_offsets, strict=False)
            }
        return self._file_starts[batch_name].get(name)

    def plan_reads(self, positions: I64) -> list[PartRead]:
        """Plan to read the documents at the ascending `positions`."""
        reads: list[PartRead] = []
        for index, rows in self.split_positions(positions):
            parts, batch_start = self.batches[index].parts, int(self.batch_offsets[index])
            selected = positions[rows] - batch_start
            bounds = [
                *selected.searchsorted([part.start for part in parts]).tolist(),
                len(selected),
            ]
            reads += (
                PartRead(part, batch_start, selected[start:stop])
                for part, (start, stop) in zip(parts, pairwise(bounds), strict=True)
                if start < stop
            )
        return reads

    def plan_batch_reads(self, first_batch: int = 0) -> list[PartRead]:
        """Plan to read all documents of the batches from index `first_batch` on."""
        return [
            PartRead(part, int(self.batch_offsets[index]), None)
            for index in range(first_batch, len(self.batches))
            for part in self.batches[index].parts
        ]

    def load_documents(
        self, executor: Executor, name: str, reads: Sequence[PartRead], first: Dataset | None = None
    ) -> Dataset:
        """Return the `DOCUMENT_COLUMNS` of the dataset `first`, and then those of `reads`."""
        sizes = np.array([read.estimate_stored_bytes() for read in reads], np.int64)
        bounds = list(pairwise(compute_batch_boundaries(sizes, _TASK_STORED_BYTES).tolist()))
        shards = range(0 if first is None else len(first))
        # Small reads share a task, unless one turns out to be a long document: hence the maximum.
        memory_bytes = [
            max(int(sizes[start:stop].sum()), *(read.part.size_bytes for read in reads[start:stop]))
            for start, stop in bounds
        ]
        return executor.map_tasks(
            f"load_archive-{name}",
            partial(_load_shard, self.location, first),
            [*shards, *(reads[start:stop] for start, stop in bounds)],
            task_memory_bytes=[0] * len(shards)
            + [_MEMORY_PER_STORED_BYTE * size for size in memory_bytes],
        )

    def read_sources(self, dataset: Dataset, names: dict[str, int]) -> I32:
        """Return the index in `names` of each loaded document's source, adding the new names."""
        sources: I32 = read_archive_column(dataset, "archive_sources").astype(np.int32)
        for index, rows in self.split_positions(read_archive_column(dataset, "archive_positions")):
            stored_names = self.read_header(index).source_names
            codes = np.zeros(len(stored_names), np.int32)
            for source in np.flatnonzero(np.bincount(sources[rows])).tolist():
                codes[source] = names.setdefault(stored_names[source], len(names))
            sources[rows] = codes[sources[rows]]
        return sources


def format_file_name(batch_name: str, file_name: str) -> str:
    """Return the name of an archived file as markers store it, with invalid bytes escaped."""
    return f"{batch_name}{BATCH_SEPARATOR}{file_name}".encode("utf-8", "backslashreplace").decode()


def read_archive_column(dataset: Dataset, column: str) -> I64:
    """Read a column that only loaded documents have, of which there may be none."""
    return dataset.read_column(column) if column in dataset.column_names else np.empty(0, np.int64)


def _load_shard(
    location: str, first: Dataset | None, task: int | Sequence[PartRead]
) -> ColumnBatch:
    if isinstance(task, int):
        assert first is not None
        return {column: first.read_shard(column, task) for column in DOCUMENT_COLUMNS}
    batches = []
    for read in task:
        batches.append(read_documents(BlockFile(location, read.part), read.positions))
        batches[-1].fields[POSITION] += read.batch_start
    return concatenate_documents(batches).to_columns()
