"""Batches of unparsed records and their positions, which the format readers produce."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from undup.corpus.discovery.files import File
from undup.corpus.formats.syntax import FileLayout
from undup.corpus.formats.tree import RecordTree
from undup.corpus.records.fields import FieldSelection
from undup.kernels.arrays import I64, U8

MIN_RECORD_BYTES = 64
"""The minimum that a record counts toward a batch's size, to cover the per-record arrays."""


class RawRecords(Protocol):
    """Unparsed records in any format."""

    @property
    def size_bytes(self) -> int: ...

    def parse_trees(self, fields: FieldSelection) -> tuple[RecordTree, RecordTree]:
        """Return a tree with the text fields and one with the id and source, possibly the same."""

    def describe_error(self, record_index: int) -> str:
        """Describe why a record is malformed, and the remedy."""

    def get_start_offset(self, record_index: int) -> int:
        """Return the offset of a record's first byte in its span, after any leading separator."""


@dataclass(frozen=True, slots=True)
class FileRun:
    """Consecutive records of a batch that come from one file."""

    file_index: int
    file: File
    record_count: int


@dataclass(frozen=True)
class RecordChunk:
    """Consecutive records in a padded buffer. Small chunks are concatenated into one batch."""

    layout: FileLayout
    data: U8
    spans: I64
    """The (start, stop) of each record in `data`."""
    file_spans: I64
    """The (start, stop) of each record in its file."""
    file_runs: list[FileRun]
    stored_bytes: int

    @property
    def weighted_size(self) -> int:
        """The size in bytes, but at least `MIN_RECORD_BYTES` per record."""
        return max(int(self.spans[-1, 1] - self.spans[0, 0]), len(self.spans) * MIN_RECORD_BYTES)


@dataclass(frozen=True)
class Batch:
    """The input of one read step."""

    records: RawRecords
    fields: FieldSelection
    file_runs: list[FileRun]
    spans: I64
    """The (start, stop) of each record in its file: byte offsets, or row indices in a table."""
    stored_bytes: int = 0
    """The bytes read from storage for this batch, before decompression. Used for progress."""

    def locate_record(self, record_index: int) -> tuple[FileRun, int]:
        """Return the run that has a record, and the record's offset in its file."""
        run_stops = np.cumsum([run.record_count for run in self.file_runs])
        offset = int(self.spans[record_index, 0]) + self.records.get_start_offset(record_index)
        return self.file_runs[run_stops.searchsorted(record_index, "right")], offset
