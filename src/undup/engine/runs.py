"""Sorted runs, in which a shuffle stores its values, and reads of a bucket range from many runs.

A run has values for every bucket, in bucket order. A mapper's run is one shard. A merged run is
several shards, each a *fragment* with a range of the buckets. Within a shard, the buckets are split
into `SECTION_COUNT` sections with separate columns, so that each can be freed on its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from undup.engine.columns import ColumnBatch, Schema
from undup.engine.dataset import Dataset
from undup.kernels.arrays import I64, Array, compute_offsets, get_scratch_buffer
from undup.kernels.copying import scatter_ranges

SECTION_COUNT = 8

SortedColumns = Mapping[str, tuple[Array, I64]]
"""By column: values in bucket order, and the offset of each bucket and of the end."""


@dataclass(frozen=True)
class RunFormat:
    """The columns in which a shard stores a run of `schema` with `bucket_count` buckets."""

    name: str
    schema: Schema
    bucket_count: int

    @cached_property
    def run_schema(self) -> dict[str, np.typing.DTypeLike]:
        """The stored columns, for a stage's `output_schema`."""
        return {
            stored_column: dtype
            for section in range(len(self.section_bounds))
            for stored_column, dtype in self.get_section_schema(section).items()
        }

    @cached_property
    def section_bounds(self) -> list[tuple[int, int]]:
        section_count = min(SECTION_COUNT, self.bucket_count)
        return list(
            pairwise(
                self.bucket_count * index // section_count for index in range(section_count + 1)
            )
        )

    def get_section_schema(self, section: int) -> Schema:
        return {self.get_offsets_column(section): np.int64} | {
            self.get_values_column(section, column): dtype for column, dtype in self.schema.items()
        }

    def get_offsets_column(self, section: int) -> str:
        """It has one row of offsets for each column of `schema`."""
        return f"{self.name}/{section}"

    def get_values_column(self, section: int, column: str) -> str:
        return f"{self.name}/{section}/{column}"

    def list_sections(self, start_bucket: int, stop_bucket: int) -> list[tuple[int, int, int]]:
        """Return each section that overlaps the buckets, with the start and stop of the overlap."""
        return [
            (section, max(start, start_bucket), min(stop, stop_bucket))
            for section, (start, stop) in enumerate(self.section_bounds)
            if max(start, start_bucket) < min(stop, stop_bucket)
        ]

    def build_run(self, columns: SortedColumns, start_bucket: int = 0) -> ColumnBatch:
        """Return the stored columns of a run, or of a fragment that begins at `start_bucket`."""
        bucket_offsets = np.array([columns[column][1] for column in self.schema], np.int64)
        batch = {}
        for section, bounds in enumerate(self.section_bounds):
            start, stop = (
                min(max(bucket - start_bucket, 0), bucket_offsets.shape[1] - 1) for bucket in bounds
            )
            offsets = bucket_offsets[:, start : stop + 1]
            batch[self.get_offsets_column(section)] = (offsets - offsets[:, :1]).ravel()
            for column, row in zip(self.schema, offsets, strict=True):
                batch[self.get_values_column(section, column)] = columns[column][0][
                    row[0] : row[-1]
                ]
        return batch


class Fragments(NamedTuple):
    """The shards of some runs, in order of run and then of bucket, with their bucket ranges."""

    shards: I64
    start_buckets: I64
    stop_buckets: I64

    def select_overlapping(self, start_bucket: int, stop_bucket: int) -> "Fragments":
        mask = (self.start_buckets < stop_bucket) & (self.stop_buckets > start_bucket)
        return Fragments(*(array[mask] for array in self))


class _SectionSlice(NamedTuple):
    """Where one column's values of a bucket range are, in the shards of one section."""

    shards: I64
    starts: I64
    stops: I64
    cell_sizes: I64
    """The number of values, by run and bucket."""


@dataclass(frozen=True)
class RunReader:
    """Reads bucket ranges of the runs that `fragments` of `dataset` form."""

    format: RunFormat
    dataset: Dataset
    fragments: Fragments

    def count_values(self, column: str, start_bucket: int, stop_bucket: int) -> I64:
        """Count the values of `column` in each bucket."""
        counts = [
            self._locate_values(column, *overlap).cell_sizes.sum(axis=0)
            for overlap in self.format.list_sections(start_bucket, stop_bucket)
        ]
        return np.concatenate([np.empty(0, np.int64), *counts])

    def read_buckets(
        self, column: str, start_bucket: int, stop_bucket: int, buffer_name: str, padding: int
    ) -> tuple[Array, I64]:
        """Merge the runs into a scratch buffer. Returns the values and each bucket's offset."""
        slices = {
            overlap[0]: self._locate_values(column, *overlap)
            for overlap in self.format.list_sections(start_bucket, stop_bucket)
        }
        bucket_sizes = [section_slice.cell_sizes.sum(axis=0) for section_slice in slices.values()]
        bucket_offsets = compute_offsets(np.concatenate([np.empty(0, np.int64), *bucket_sizes]))
        dtype = np.dtype(self.format.schema[column]).type
        values = get_scratch_buffer(buffer_name, bucket_offsets[-1] + padding, dtype)
        offset = 0
        for section, section_slice in slices.items():
            stored_column = self.format.get_values_column(section, column)
            offset += self._merge_section(stored_column, section_slice, values[offset:])
        return values[:offset], bucket_offsets

    def _merge_section(self, stored_column: str, section_slice: _SectionSlice, out: Array) -> int:
        shards, starts, stops, cell_sizes = section_slice
        if min(cell_sizes.shape) <= 1:
            return len(self.dataset.read_ranges(stored_column, shards, starts, stops, out))
        source_offsets = compute_offsets(cell_sizes.ravel())
        if len(shards) == len(cell_sizes) and self.dataset.is_in_memory(stored_column):
            # Each run is one shard, so its cells are copied directly, without a staging buffer.
            cell_stops = (starts[:, None] + cell_sizes.cumsum(axis=1)).T.ravel()
            cell_starts = cell_stops - cell_sizes.T.ravel()
            cell_shards = np.tile(shards, cell_sizes.shape[1])
            self.dataset.read_ranges(stored_column, cell_shards, cell_starts, cell_stops, out)
            return int(source_offsets[-1])
        buffer = get_scratch_buffer("engine.runs", source_offsets[-1], out.dtype.type)
        self.dataset.read_ranges(stored_column, shards, starts, stops, buffer)
        target_offsets = compute_offsets(cell_sizes.T.ravel())[:-1]
        target_offsets = target_offsets.reshape(cell_sizes.shape[::-1]).T.ravel()
        scatter_ranges(buffer, source_offsets[:-1], cell_sizes.ravel(), out, target_offsets)
        return len(buffer)

    def _locate_values(
        self, column: str, section: int, start_bucket: int, stop_bucket: int
    ) -> _SectionSlice:
        shards, first_buckets, stop_buckets = self.fragments.select_overlapping(
            start_bucket, stop_bucket
        )
        section_start, section_stop = self.format.section_bounds[section]
        first_buckets = np.maximum(first_buckets, section_start)
        row_lengths = np.minimum(stop_buckets, section_stop) - first_buckets + 1
        bases = list(self.format.schema).index(column) * row_lengths - first_buckets
        starts = bases + np.maximum(first_buckets, start_bucket)
        stops = bases + np.minimum(stop_buckets, stop_bucket) + 1
        offsets_column = self.format.get_offsets_column(section)
        offsets = self.dataset.read_ranges(offsets_column, shards, starts, stops)
        bounds = compute_offsets(stops - starts)
        cell_sizes = np.delete(np.diff(offsets), bounds[1:-1] - 1)
        return _SectionSlice(
            shards,
            offsets[bounds[:-1]],
            offsets[bounds[1:] - 1],
            cell_sizes.reshape(-1, stop_bucket - start_bucket),
        )
