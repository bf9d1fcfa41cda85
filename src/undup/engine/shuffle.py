"""The shuffle: a sort-based exchange of values between two stages, with a bounded fan-in.

Each map task writes one run, sorted by bucket. A reduce task reads one partition, a range of
buckets, from every run. With more than `MAX_FAN_IN` runs, merge rounds first combine consecutive
runs, so no task reads from more than that many, and requests grow linearly with the data. A
bucket's values always stay in order of map task and row.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from undup.engine.columns import ColumnBatch, Schema
from undup.engine.dataset import Dataset
from undup.engine.executor import Executor
from undup.engine.runs import Fragments, RunFormat, RunReader
from undup.engine.stage import Stage
from undup.engine.stats import ShuffleStats
from undup.kernels.arrays import (
    I64,
    Array,
    compute_batch_boundaries,
    compute_offsets,
    get_scratch_buffer,
)
from undup.kernels.counting_sort import compute_bucket_offsets, scatter_rows
from undup.kernels.intrinsics import BLOCK_SIZE

MAX_FAN_IN = 1024
MEMORY_PER_MERGED_BYTE = 3
CELLS_PER_COUNT = 1 << 20
"""How many pairs of a run and a bucket are measured at a time."""


@dataclass(frozen=True)
class Partition:
    """The input of one reduce task: the buckets `start_bucket:stop_bucket` of every run."""

    index: int
    start_bucket: int
    stop_bucket: int
    size_bytes: int
    reader: RunReader

    def read_buckets(self, column: str, buffer_name: str) -> tuple[Array, I64]:
        """Return the values in bucket order, and the offset of each bucket and of the end.

        The values are in this thread's scratch buffer `buffer_name`, which is `BLOCK_SIZE` longer.
        """
        return self.reader.read_buckets(
            column, self.start_bucket, self.stop_bucket, buffer_name, BLOCK_SIZE
        )

    def __reduce__(self) -> tuple[Any, ...]:
        fragments = self.reader.fragments.select_overlapping(self.start_bucket, self.stop_bucket)
        reader = replace(self.reader, fragments=fragments)
        return Partition, (self.index, self.start_bucket, self.stop_bucket, self.size_bytes, reader)


class ShuffledRuns:
    """At most `MAX_FAN_IN` runs, ready to be split into partitions."""

    def __init__(self, reader: RunReader, bucket_bytes: I64) -> None:
        self.bucket_bytes = bucket_bytes
        self._reader: RunReader | None = reader

    def compute_boundaries(self, max_partition_bytes: int) -> I64:
        """Return the first bucket of each partition, and the bucket count."""
        return compute_batch_boundaries(self.bucket_bytes, max_partition_bytes)

    def list_partitions(
        self, max_partition_bytes: int = 0, *, boundaries: I64 | None = None
    ) -> list[Partition]:
        """Split the buckets by size, or at `boundaries`. A bucket is never split."""
        if self._reader is None:
            raise ValueError("the partitions of this shuffle have been consumed")
        if boundaries is None:
            boundaries = self.compute_boundaries(max_partition_bytes)
        sizes = np.diff(compute_offsets(self.bucket_bytes)[boundaries])
        return _create_partitions(self._reader, boundaries, sizes)

    def consume_partitions(
        self, max_partition_bytes: int = 0, *, boundaries: I64 | None = None
    ) -> list[Partition]:
        """List the partitions for the last time, so that each section is freed once it is read."""
        partitions = self.list_partitions(max_partition_bytes, boundaries=boundaries)
        self._reader = None
        return partitions


@dataclass(frozen=True)
class Shuffle(RunFormat):
    """One exchange of the columns of `schema`. `name` is unique in the run."""

    def sort_rows(self, buckets: Array, columns: Mapping[str, Array]) -> ColumnBatch:
        """Return the run of the rows `columns`, where row `i` goes to `buckets[i]`."""
        if len(buckets) and not 0 <= buckets.min() <= buckets.max() < self.bucket_count:
            raise IndexError(f"a bucket of {self.name!r} is outside of 0:{self.bucket_count}")
        offsets = np.zeros(self.bucket_count + 1, np.int64)
        compute_bucket_offsets(buckets, offsets)
        sorted_columns = {}
        for index, (column, values) in enumerate(columns.items()):
            if len(values) != len(buckets):
                raise ValueError(f"{column!r} has {len(values)} rows, for {len(buckets)} buckets")
            # A stage may sort for several shuffles before it returns.
            buffer_name = f"engine.sorted.{self.name.partition('-')[0]}.{index}"
            sorted_values = get_scratch_buffer(buffer_name, len(values), values.dtype.type)
            unsigned = f"u{values.itemsize}"  # One kernel for all dtypes of a size.
            scatter_rows(
                buckets, offsets.copy(), values.view(unsigned), sorted_values.view(unsigned)
            )
            sorted_columns[column] = sorted_values, offsets
        return self.build_run(sorted_columns)

    def merge_runs(self, executor: Executor, dataset: Dataset) -> tuple[ShuffledRuns, Dataset]:
        """Prepare the runs in `dataset` for reducers. Also returns its other columns."""
        other_columns, shards = dataset.exclude_columns(*self.run_schema), np.arange(len(dataset))
        fragments = Fragments(
            shards, np.zeros_like(shards), np.full_like(shards, self.bucket_count)
        )
        reader = RunReader(self, dataset.exclude_columns(*other_columns.column_names), fragments)
        del dataset
        for round_index, fan_in in enumerate(plan_merge_rounds(len(shards))):
            stage = _plan_merge(executor, f"merge_runs-{self.name}-{round_index}", reader, fan_in)
            del reader
            reader = RunReader(self, executor.run_stage(stage), stage.fragments)
        sizes = executor.run_stage(_MeasureBucketsStage(f"measure_buckets-{self.name}", reader))
        bucket_bytes = sizes.read_column("bucket_bytes")
        executor.shuffle_stats.append(
            ShuffleStats(
                self.name, len(shards), len(self.schema), len(bucket_bytes), int(bucket_bytes.sum())
            )
        )
        return ShuffledRuns(reader, bucket_bytes), other_columns


def plan_merge_rounds(run_count: int) -> list[int]:
    """Return the fan-in of each merge round: the fewest rounds, with the smallest equal fan-in."""
    round_count = 0
    while MAX_FAN_IN ** (round_count + 1) < run_count:
        round_count += 1
    return [min(math.ceil(run_count ** (1 / (round_count + 1))), MAX_FAN_IN)] * round_count


def _create_partitions(reader: RunReader, boundaries: I64, sizes: I64) -> list[Partition]:
    """Give each partition a view of only the sections that it reads."""
    readers: dict[tuple[int, ...], RunReader] = {}
    partitions = []
    for index, (start, stop) in enumerate(pairwise(boundaries.tolist())):
        sections = tuple(overlap[0] for overlap in reader.format.list_sections(start, stop))
        if sections not in readers:
            schemas = map(reader.format.get_section_schema, sections)
            view = reader.dataset.select_columns(*(name for schema in schemas for name in schema))
            readers[sections] = replace(reader, dataset=view)
        partitions.append(Partition(index, start, stop, int(sizes[index]), readers[sections]))
    return partitions


def _measure_buckets(reader: RunReader, start_bucket: int, stop_bucket: int) -> I64:
    bucket_bytes = np.zeros(stop_bucket - start_bucket, np.int64)
    run_count = np.count_nonzero(reader.fragments.start_buckets == 0)
    chunk_size = CELLS_PER_COUNT // max(1, int(run_count))
    for start in range(start_bucket, stop_bucket, chunk_size):
        stop = min(start + chunk_size, stop_bucket)
        for column, dtype in reader.format.schema.items():
            value_counts = reader.count_values(column, start, stop)
            bucket_bytes[start - start_bucket : stop - start_bucket] += (
                value_counts * np.dtype(dtype).itemsize
            )
    return bucket_bytes


@dataclass
class _MeasureBucketsStage(Stage[tuple[int, int]]):
    name: str
    reader: RunReader

    def plan_tasks(self) -> list[tuple[int, int]]:
        return self.reader.format.section_bounds

    def run_task(self, task: tuple[int, int]) -> ColumnBatch:
        return {"bucket_bytes": _measure_buckets(self.reader, *task)}


@dataclass
class _MergeStage(Stage[Partition]):
    """Each task writes a fragment of a merged run. `fragments` describes the output."""

    name: str
    format: RunFormat
    tasks: list[Partition]
    fragments: Fragments

    @property
    def output_schema(self) -> Schema:
        return self.format.run_schema

    def estimate_memory_bytes(self, task: Partition) -> int:
        return MEMORY_PER_MERGED_BYTE * task.size_bytes

    def run_task(self, task: Partition) -> ColumnBatch:
        columns = {
            column: task.read_buckets(column, f"engine.merged.{index}")
            for index, column in enumerate(self.format.schema)
        }
        return self.format.build_run(columns, task.start_bucket)


def _plan_merge(executor: Executor, name: str, reader: RunReader, fan_in: int) -> _MergeStage:
    """Plan the tasks that merge each group of `fan_in` consecutive runs into one."""
    group_starts = np.flatnonzero(reader.fragments.start_buckets == 0)[::fan_in].tolist()
    groups = [
        replace(reader, fragments=Fragments(*(array[start:stop] for array in reader.fragments)))
        for start, stop in pairwise([*group_starts, len(reader.fragments.shards)])
    ]
    max_bytes = executor.task_memory_bytes // MEMORY_PER_MERGED_BYTE
    plans = executor.map_tasks(f"plan_{name}", _split_group, [(runs, max_bytes) for runs in groups])
    partitions = [
        partition
        for index, runs in enumerate(groups)
        for partition in _create_partitions(
            runs, plans.read_shard("boundaries", index), plans.read_shard("sizes", index)
        )
    ]
    starts = np.array([partition.start_bucket for partition in partitions])
    stops = np.array([partition.stop_bucket for partition in partitions])
    # Tasks run in bucket order, so that the input's sections are freed one by one.
    order = np.argsort(starts, kind="stable")
    fragments = Fragments(np.argsort(order), starts, stops)
    return _MergeStage(name, reader.format, [partitions[index] for index in order], fragments)


def _split_group(task: tuple[RunReader, int]) -> ColumnBatch:
    reader, max_bytes = task
    bucket_bytes = _measure_buckets(reader, 0, reader.format.bucket_count)
    boundaries = compute_batch_boundaries(bucket_bytes, max_bytes)
    return {"boundaries": boundaries, "sizes": np.diff(compute_offsets(bucket_bytes)[boundaries])}
