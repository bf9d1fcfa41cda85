"""Tuned rensa on the `text` column of an Arrow file, as `undup.dedup` is run: nothing is written.

Usage: python -m benchmarks.peers.run_rensa_in_memory FILE WORKER_COUNT
"""

import sys
from functools import partial
from multiprocessing import get_context

import numpy as np
import pyarrow as pa

from benchmarks.peers.common import find_duplicates
from benchmarks.peers.run_rensa import sketch_chunks, sketch_tuned
from benchmarks.peers.shards import split_arrow_texts


def sketch_batch(path: str, batch_index: int) -> tuple[np.ndarray, np.ndarray]:
    batch = pa.ipc.open_file(pa.memory_map(path)).get_batch(batch_index)
    return sketch_chunks(sketch_tuned, split_arrow_texts(batch["text"], bytes))


def main() -> None:
    path, worker_count = sys.argv[1], int(sys.argv[2])
    batch_count = pa.ipc.open_file(pa.memory_map(path)).num_record_batches
    pool = get_context("fork").Pool(worker_count)
    keys, eligible = zip(*pool.map(partial(sketch_batch, path), range(batch_count), 1), strict=True)
    pool.close()
    pool.join()
    print(find_duplicates(np.concatenate(keys), np.concatenate(eligible)).sum(), "duplicates")


if __name__ == "__main__":
    main()
