"""Every dataset returns the values that were written, and detects corrupt spill files."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from toy_pipeline import limit_cache

from undup.engine.dataset_store import SpillConfig
from undup.engine.executors.local_executor import LocalExecutor
from undup.engine.pages import PAGE_BYTES, PAYLOAD_BYTES
from undup.engine.spill_files import CorruptSpillFileError
from undup.engine.stage import Stage

COLUMN_DTYPES = {"bytes": np.uint8, "annotations": np.uint16, "keys": np.uint64}


def generate_batches(rng, lengths):
    return [
        {
            column: rng.integers(0, 2**63, rng.choice(lengths)).astype(dtype)
            for column, dtype in COLUMN_DTYPES.items()
        }
        for _ in range(5)
    ]


def create_dataset(batches, directory, cache_bytes=0):
    config = SpillConfig(
        lambda: str(directory), "://" in str(directory), checkpoint_after_seconds=0
    )
    with limit_cache(cache_bytes if directory else 10**9):
        executor = LocalExecutor(config=directory and config)
        return executor.map_tasks("dataset", batches.__getitem__, range(len(batches)))


@pytest.fixture(params=["memory", "disk", "s3"])
def directory(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("bucket") + "/work"
    return tmp_path if request.param == "disk" else None


@pytest.mark.parametrize("cache_bytes", [0, 1_000_000])
def test_read_ranges_equals_slicing(directory, cache_bytes):
    rng = np.random.default_rng(0)
    batches = generate_batches(rng, [0, 1, PAYLOAD_BYTES, 3 * PAGE_BYTES, 200_000])
    dataset = create_dataset(batches, directory, cache_bytes)
    for column, dtype in COLUMN_DTYPES.items():
        arrays = [batch[column] for batch in batches]
        shard_lengths = dataset.get_shard_lengths(column)
        assert shard_lengths.tolist() == [len(array) for array in arrays]
        assert np.array_equal(dataset.read_column(column), np.concatenate(arrays))
        assert np.array_equal(dataset.read_shard(column, 3), arrays[3])
        for range_count, max_length in [(0, 1), (1, 5), (2000, 3), (300, 2000), (6, 10**6)]:
            shards = rng.integers(0, len(arrays), range_count)
            starts = rng.integers(0, shard_lengths[shards] + 1)
            stops = np.minimum(
                starts + rng.integers(0, max_length, range_count), shard_lengths[shards]
            )
            slices = [
                arrays[shard][start:stop]
                for shard, start, stop in zip(shards, starts, stops, strict=True)
            ]
            expected = np.concatenate([np.empty(0, dtype), *slices])
            buffer = np.full(len(expected) + 1, 7, dtype)
            assert np.array_equal(
                dataset.read_ranges(column, shards, starts, stops, buffer), expected
            )
            assert buffer[-1] == 7


def test_dataset_without_shards_is_empty(directory):
    dataset = create_dataset([], directory)
    assert (
        len(dataset),
        len(dataset.read_column("keys")),
        len(dataset.get_shard_lengths("keys")),
    ) == (0, 0, 0)


@pytest.mark.parametrize("directory", ["memory", "disk"], indirect=True)
def test_out_of_bounds_reads_raise(directory):
    dataset = create_dataset([{"keys": np.arange(4)}], directory)
    for invalid_range in [(0, -1, 2), (0, 3, 2), (0, 0, 5), (1, 0, 0), (-1, 0, 1)]:
        with pytest.raises(IndexError):
            dataset.read_ranges("keys", *np.array(invalid_range)[:, None])
    for buffer in [np.empty(3, np.int64), np.empty(4, np.int32), np.empty(8, np.int64)[::2]]:
        with pytest.raises(ValueError, match="buffer"):
            dataset.read_ranges("keys", *np.array([[0], [0], [4]]), buffer)


@pytest.mark.parametrize("directory", ["memory", "disk"], indirect=True)
def test_shards_of_different_dtypes_raise(directory):
    with pytest.raises(ValueError, match="differ in type"):
        create_dataset(
            [{"keys": np.arange(4)}, {"keys": np.ones(4, np.uint8)}], directory
        ).read_column("keys")


def test_spilled_dataset_pickles_as_its_location(tmp_path):
    dataset = create_dataset([{"keys": np.arange(50)}] * 200, tmp_path)
    pickled = pickle.dumps(dataset)
    assert len(pickled) < 250 + len(str(tmp_path))
    assert np.array_equal(pickle.loads(pickled).read_column("keys"), dataset.read_column("keys"))


def test_checksum_detects_any_flipped_bit(tmp_path):
    dataset = create_dataset([{"keys": np.zeros(1500, np.uint64)}], tmp_path)
    file = tmp_path / "dataset" / "0.0"
    original_bytes = file.read_bytes()
    rng = np.random.default_rng(0)
    for offset in [
        PAGE_BYTES,
        2 * PAGE_BYTES - 9,
        2 * PAGE_BYTES - 1,
        len(original_bytes) - 1,
        *rng.integers(PAGE_BYTES, len(original_bytes), 200),
    ]:
        corrupted_bytes = bytearray(original_bytes)
        corrupted_bytes[offset] ^= 1 << int(rng.integers(8))
        file.write_bytes(corrupted_bytes)
        with pytest.raises(CorruptSpillFileError):
            dataset.read_shard("keys")


@pytest.mark.parametrize(
    "corrupt_file",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(file.read_bytes()[:PAGE_BYTES]),
        lambda file: file.write_bytes(bytes(file.stat().st_size)),
        lambda file: file.write_bytes(file.read_bytes()[:PAGE_BYTES] * 4),
        lambda file: file.write_bytes(file.with_name("1.0").read_bytes()),
    ],
    ids=["removed", "truncated", "zeroed", "repeated page", "another shard"],
)
def test_checksum_detects_missing_and_misplaced_pages(tmp_path, corrupt_file):
    dataset = create_dataset([{"keys": np.arange(1500)}] * 2, tmp_path)
    corrupt_file(tmp_path / "dataset" / "0.0")
    with pytest.raises(CorruptSpillFileError) as error_info:
        dataset.read_column("keys")
    assert Path(str(error_info.value)) == tmp_path / "dataset" / "0.0"


class RangeStage(Stage):
    name = "range"
    output_schema = {"values": np.uint16}  # noqa: RUF012

    def __init__(self, dtypes):
        self.dtypes = dtypes

    def plan_tasks(self):
        return self.dtypes

    def run_task(self, dtype):
        return {"values": np.arange(3, dtype=dtype)}


def test_schema_types_an_empty_dataset_and_rejects_other_batches():
    assert LocalExecutor().run_stage(RangeStage([])).read_column("values").dtype == np.uint16
    with pytest.raises(ValueError, match=r"int32.*schema.*uint16"):
        LocalExecutor().run_stage(RangeStage([np.uint16, np.int32]))


def test_view_cannot_read_an_excluded_column():
    dataset = create_dataset([{"keys": np.arange(4), "values": np.arange(2)}], None)
    with pytest.raises(KeyError, match="no column 'keys'"):
        dataset.exclude_columns("keys").read_column("keys")
