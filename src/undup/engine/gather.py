"""Lets many tasks read small ranges from all over a dataset.

From memory or a local disk they read directly. In an object store each range would cost a request,
so the ranges are shuffled to their shards, and the values are shuffled back to their readers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from undup.engine.dataset import ColumnBatch, Dataset, ShardRanges
from undup.engine.executor import Executor
from undup.engine.shuffle import Partition, Shuffle
from undup.engine.stage import Step
from undup.kernels.arrays import (
    Array,
    compute_batch_boundaries,
    compute_offsets,
    get_scratch_buffer,
)
from undup.kernels.copying import gather_ranges

_REQUEST_SCHEMA = dict.fromkeys(("shards", "starts", "stops", "readers", "indices"), np.int64)
_MEMORY_PER_BYTE = 4


@dataclass(frozen=True)
class RangeReader:
    """Reads the ranges of one task, from `source`: the dataset itself, or prefetched values."""

    source: Dataset | Partition
    column: str

    def read_values(self, ranges: ShardRanges, buffer_name: str, dtype: type[np.generic]) -> Array:
        """Concatenate `ranges`, as its provider returned them, in a scratch buffer."""
        if isinstance(self.source, Dataset):
            return ranges.read_values(self.source, self.column, buffer_name, dtype)
        indices, _ = self.source.read_buckets("indices", "engine.indices")
        values, _ = self.source.read_buckets("values", "engine.prefetched")
        lengths = ranges.stops - ranges.starts
        starts = np.empty(len(lengths), np.int64)
        starts[indices] = compute_offsets(lengths[indices])[:-1]
        buffer = get_scratch_buffer(buffer_name, len(values), dtype)
        return gather_ranges(values, starts, starts + lengths, buffer)


def prefetch_ranges(
    executor: Executor,
    name: str,
    dataset: Dataset,
    column: str,
    range_providers: Sequence[Callable[[], ShardRanges]],
) -> list[RangeReader]:
    """Return a reader for each provider, which is a task that returns that reader's ranges."""
    dataset, reader_count = dataset.select_columns(column), len(range_providers)
    if dataset.is_local or not reader_count or not len(dataset):
        return [RangeReader(dataset, column)] * reader_count
    request_shuffle = Shuffle(f"requests-{name}", _REQUEST_SCHEMA, len(dataset))
    collect_ranges = partial(_collect_ranges, request_shuffle)
    requests, _ = request_shuffle.merge_runs(
        executor,
        executor.map_tasks(f"collect_ranges-{name}", collect_ranges, [*enumerate(range_providers)]),
    )
    reply_schema = {"indices": np.dtype(np.int64), "values": dataset.get_dtype(column)}
    reply_shuffle = Shuffle(f"replies-{name}", reply_schema, reader_count)
    max_bytes = executor.task_memory_bytes // _MEMORY_PER_BYTE
    # A task reads up to its shards' whole column, however few the requests are.
    shard_bytes = dataset.get_shard_lengths(column) * reply_schema["values"].itemsize
    boundaries = compute_batch_boundaries(requests.bucket_bytes + shard_bytes, max_bytes)
    replies, _ = reply_shuffle.merge_runs(
        executor,
        executor.map_streams(
            f"copy_ranges-{name}",
            partial(_generate_copy_steps, reply_shuffle, dataset, column, max_bytes),
            requests.consume_partitions(boundaries=boundaries),
        ),
    )
    partitions = replies.consume_partitions(boundaries=np.arange(reader_count + 1))
    return [RangeReader(partition, column) for partition in partitions]


def _collect_ranges(shuffle: Shuffle, task: tuple[int, Callable[[], ShardRanges]]) -> ColumnBatch:
    reader, get_ranges = task
    columns = {name: array.astype(np.int64) for name, array in get_ranges()._asdict().items()}
    indices = np.arange(len(columns["shards"]))
    columns |= {"readers": np.full_like(indices, reader), "indices": indices}
    return shuffle.sort_rows(columns["shards"], columns)


def _generate_copy_steps(
    shuffle: Shuffle, dataset: Dataset, column: str, max_bytes: int, partition: Partition
) -> Iterator[Step]:
    """Yield steps of at most `max_bytes` of values: many readers may request the same range."""
    order = np.argsort(partition.read_buckets("readers", "engine.indices")[0], kind="stable")
    requests = {
        name: partition.read_buckets(name, "engine.indices")[0][order] for name in _REQUEST_SCHEMA
    }
    sizes = (requests["stops"] - requests["starts"]) * dataset.get_dtype(column).itemsize
    for start, stop in pairwise(compute_batch_boundaries(sizes, max_bytes)):
        step_requests = {name: array[start:stop] for name, array in requests.items()}
        yield partial(_copy_ranges, shuffle, dataset, column, step_requests)


def _copy_ranges(
    shuffle: Shuffle, dataset: Dataset, column: str, requests: ColumnBatch
) -> ColumnBatch:
    starts, stops = requests["starts"], requests["stops"]
    values = dataset.read_ranges(column, requests["shards"], starts, stops)
    offsets = requests["readers"].searchsorted(np.arange(shuffle.bucket_count + 1))
    value_offsets = compute_offsets(stops - starts)[offsets]
    return shuffle.build_run(
        {"indices": (requests["indices"], offsets), "values": (values, value_offsets)}
    )
