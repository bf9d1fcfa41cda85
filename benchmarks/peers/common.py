"""What the drivers share: arguments, banding, connected components and writing."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.peers.shards import SHARD_SUFFIXES, write_kept_records

SHINGLE_SIZE, PERMUTATION_COUNT, BAND_COUNT = 5, 128, 16
SHARD_GLOB = "*/*.jsonl"


@dataclass(frozen=True)
class DriverOptions:
    corpus: Path
    output_directory: Path
    files: list[Path]
    worker_count: int
    mode: str | None
    index_directory: Path | None = None


def parse_options(modes: Sequence[str] = (), has_index: bool = False) -> DriverOptions:
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--workers", dest="worker_count", metavar="N", type=int, default=2)
    parser.add_argument("--mode", choices=modes, required=bool(modes))
    if has_index:
        parser.add_argument("--index", type=Path, help="a saved index, to compare with and extend")
    arguments = parser.parse_args()
    corpus, output_directory = arguments.corpus.resolve(), arguments.output_directory.resolve()
    if output_directory.exists() and any(output_directory.iterdir()):
        parser.error(
            f"{output_directory} is not empty; a cache or a completion marker would fake the timing"
        )
    files = sorted(path for suffix in SHARD_SUFFIXES for path in corpus.glob(f"*/*{suffix}"))
    if not files:
        parser.error(f"no subdirectory of {corpus} has a file ending in {SHARD_SUFFIXES}")
    output_directory.mkdir(parents=True, exist_ok=True)
    return DriverOptions(
        corpus,
        output_directory,
        files,
        arguments.worker_count,
        arguments.mode,
        vars(arguments).get("index"),
    )


def compute_band_keys(signatures: np.ndarray) -> np.ndarray:
    """Return a 64-bit key for each band of each row."""
    rows = PERMUTATION_COUNT // BAND_COUNT
    odd_multipliers = np.random.default_rng(1).integers(0, 2**63, rows, dtype=np.uint64) * 2 + 1
    return signatures.reshape(-1, BAND_COUNT, rows).astype(np.uint64) @ odd_multipliers


def find_duplicates(keys: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Flag each eligible row that is not the first of its component of equal band keys."""
    rows, left, right = np.flatnonzero(eligible), [], []
    for band in keys[rows].T:
        order = np.argsort(band)
        equal_indices = np.flatnonzero(np.diff(band[order]) == 0)
        left.append(rows[order[equal_indices]])
        right.append(rows[order[equal_indices + 1]])
    roots = _find_components(len(keys), np.concatenate(left), np.concatenate(right))
    return roots != np.arange(len(keys))


def _find_components(count: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Union-find over arrays of edges: the lowest row of each row's component."""
    roots = np.arange(count)
    while len(left):
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(grandparents := roots[roots], roots):
            roots = grandparents
        left, right = roots[left], roots[right]
        left, right = left[left != right], right[left != right]
    return roots


def write_output(options: DriverOptions, sketches: Sequence[tuple], mapper: Callable = map) -> None:
    """Find duplicates from each file's band keys and eligible rows, and write the output."""
    keys, eligible = zip(*sketches, strict=True)
    dropped = find_duplicates(np.concatenate(keys), np.concatenate(eligible))
    by_file = np.split(dropped, np.cumsum([len(rows) for rows in eligible])[:-1])
    tasks = [
        (path, options.output_directory, rows.tolist())
        for path, rows in zip(options.files, by_file, strict=True)
    ]
    (options.output_directory / "dropped.txt").write_text(
        "".join(mapper(_write_file, tasks)), encoding="utf-8"
    )


def _write_file(task: tuple[Path, Path, list[bool]]) -> str:
    """Copy one file's kept records; return its lines of dropped.txt."""
    path, output_directory, dropped = task
    directory = output_directory / "kept" / path.parent.name
    directory.mkdir(parents=True, exist_ok=True)
    dropped_ids = write_kept_records(path, directory / path.name, dropped)
    return "".join(f"{directory.name}\t{dropped_id}\n" for dropped_id in dropped_ids)
