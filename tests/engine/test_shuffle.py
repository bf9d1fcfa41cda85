"""The shuffle equals a stable sort by bucket, with any fan-in, partitioning and storage."""

import pickle
from functools import partial

import numpy as np
import pytest
from toy_pipeline import limit_cache

from undup.engine import shard_files
from undup.engine import shuffle as shuffle_module
from undup.engine.dataset import Dataset, ShardRanges
from undup.engine.dataset_store import SpillConfig
from undup.engine.executors.local_executor import LocalExecutor
from undup.engine.gather import prefetch_ranges
from undup.engine.shuffle import Shuffle, plan_merge_rounds

SCHEMA = {"keys": np.int64, "flags": np.uint8}


def generate_rows(rng, bucket_count, mapper_count):
    """Return each mapper's buckets, which are skewed, and its columns."""
    mappers = []
    for row_count in rng.choice([0, 1, 300], mapper_count):
        buckets = (rng.random(row_count) ** 3 * bucket_count).astype(np.int64)
        keys = rng.integers(0, 2**62, row_count)
        mappers.append((buckets, {"keys": keys, "flags": keys.astype(np.uint8)}))
    return mappers


def run_mappers(executor, shuffle, mappers):
    def run_mapper(mapper):
        return shuffle.sort_rows(*mapper) | {"row_count": np.array([len(mapper[0])])}

    return shuffle.merge_runs(executor, executor.map_tasks("map", run_mapper, mappers))


def copy_partition(partition):
    keys, offsets = partition.read_buckets("keys", "keys")
    flags, _ = partition.read_buckets("flags", "flags")
    assert partition.size_bytes == keys.nbytes + flags.nbytes
    return {"keys": keys, "flags": flags, "bucket_sizes": np.diff(offsets)}


@pytest.mark.parametrize("cache_bytes", [10**9, 20_000])
@pytest.mark.parametrize("bucket_count", [1, 5, 100])
@pytest.mark.parametrize(("mapper_count", "max_fan_in"), [(0, 4), (1, 4), (4, 4), (30, 3)])
def test_shuffle_equals_a_stable_sort(
    monkeypatch, cache_bytes, bucket_count, mapper_count, max_fan_in
):
    monkeypatch.setattr(shuffle_module, "MAX_FAN_IN", max_fan_in)
    mappers = generate_rows(np.random.default_rng(0), bucket_count, mapper_count)
    executor = LocalExecutor(2, 6000)
    with limit_cache(cache_bytes):
        shuffled, others = run_mappers(executor, Shuffle("rows", SCHEMA, bucket_count), mappers)
        output = executor.map_tasks("reduce", copy_partition, shuffled.consume_partitions(3000))
    empty = np.empty(0, np.int64)
    buckets = np.concatenate([empty, *(buckets for buckets, _ in mappers)])
    for column in SCHEMA:
        values = np.concatenate([empty, *(columns[column] for _, columns in mappers)])
        assert np.array_equal(output.read_column(column), values[buckets.argsort(kind="stable")])
    expected_sizes = np.bincount(buckets, minlength=bucket_count)
    assert np.array_equal(output.read_column("bucket_sizes"), expected_sizes)
    assert others.read_column("row_count").tolist() == [len(buckets) for buckets, _ in mappers]
    executor.close()


def test_no_task_reads_more_runs_than_the_fan_in(monkeypatch):
    monkeypatch.setattr(shuffle_module, "MAX_FAN_IN", 4)
    run_counts, read_ranges = [], Dataset.read_ranges

    def count_shards(dataset, column, shards, *arguments, **options):
        if column.startswith("rows/"):
            run_counts.append(len(set(shards.tolist())))
        return read_ranges(dataset, column, shards, *arguments, **options)

    monkeypatch.setattr(Dataset, "read_ranges", count_shards)
    executor, mappers = LocalExecutor(), generate_rows(np.random.default_rng(0), 16, 50)
    shuffled, _ = run_mappers(executor, Shuffle("rows", SCHEMA, 16), mappers)
    executor.map_tasks("reduce", copy_partition, shuffled.consume_partitions(1))
    assert max(run_counts) == 4


@pytest.mark.parametrize("run_count", [0, 1024, 1025, 214_000, 1024**2, 1024**2 + 1])
def test_merge_rounds_leave_at_most_the_fan_in(run_count):
    for fan_in in plan_merge_rounds(run_count):
        assert fan_in <= shuffle_module.MAX_FAN_IN < run_count
        run_count = -(-run_count // fan_in)
    assert run_count <= shuffle_module.MAX_FAN_IN


def test_sections_are_freed_while_reducers_run(monkeypatch):
    monkeypatch.setattr(shard_files, "MIN_SEPARATE_FILE_BYTES", 20_000)
    rows = (
        np.arange(100_000) % 64,
        {"keys": np.arange(100_000), "flags": np.ones(100_000, np.uint8)},
    )
    executor = LocalExecutor(1)
    with limit_cache(0):
        shuffled, _ = run_mappers(executor, Shuffle("rows", SCHEMA, 64), [rows] * 4)
        map_bytes = executor.spilled_bytes
        executor.map_tasks("reduce", copy_partition, shuffled.consume_partitions(500_000))
    assert executor.spilled_bytes < 1.3 * map_bytes
    with pytest.raises(ValueError, match="consumed"):
        shuffled.list_partitions(1)
    executor.close()


def test_pickled_partition_reads_the_same_values(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle_module, "MAX_FAN_IN", 3)
    config = SpillConfig(lambda: str(tmp_path), checkpoint_after_seconds=0)
    mappers = generate_rows(np.random.default_rng(1), 20, 8)
    shuffled, _ = run_mappers(
        LocalExecutor(2, 6000, config=config), Shuffle("rows", SCHEMA, 20), mappers
    )
    for partition in shuffled.list_partitions(boundaries=np.array([0, 1, 1, 7, 20])):
        expected = partition.read_buckets("keys", "expected")[0]
        actual = pickle.loads(pickle.dumps(partition)).read_buckets("keys", "actual")[0]
        assert np.array_equal(actual, expected)


def test_bucket_out_of_range_raises():
    with pytest.raises(IndexError, match="outside of 0:4"):
        Shuffle("rows", {"keys": np.int64}, 4).sort_rows(np.array([4]), {"keys": np.array([1])})


@pytest.mark.parametrize("is_remote", [False, True])
def test_prefetched_ranges_equal_direct_reads(tmp_path, is_remote):
    rng = np.random.default_rng(0)
    shards = [{"values": rng.integers(0, 2**32, 500, np.uint32)} for _ in range(6)]
    requests = []
    for range_count in (40, 0, 200):
        starts = rng.integers(0, 400, range_count)
        stops = starts + rng.integers(0, 100, range_count)
        requests.append(ShardRanges(rng.integers(0, 6, range_count), starts, stops))
    executor = LocalExecutor(2, 20_000, config=SpillConfig(lambda: str(tmp_path), is_remote))
    with limit_cache(0):
        dataset = executor.map_tasks("values", dict, shards)
        providers = [partial(ShardRanges, *ranges) for ranges in requests]
        readers = prefetch_ranges(executor, "fetch", dataset, "values", providers)
    assert (len(executor.stage_stats) > 1) == is_remote
    for reader, ranges in zip(readers, requests, strict=True):
        expected = dataset.read_ranges("values", *ranges)
        assert np.array_equal(reader.read_values(ranges, "actual", np.uint32), expected)
