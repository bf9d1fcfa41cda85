"""Daft's native runner: normalize, then MinHash of word 5-grams, 128 permutations, 16 bands of 8.

Components and writing are done outside Daft, which spares it the iterated joins of its recipe.
"""

from pathlib import Path

import daft
import numpy as np
from daft import col, functions

from benchmarks.peers.common import (
    PERMUTATION_COUNT,
    SHINGLE_SIZE,
    compute_band_keys,
    parse_options,
    write_output,
)


def sketch_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    records = daft.read_json(str(path), infer_schema=False, schema={"text": daft.DataType.string()})
    text = functions.normalize(
        col("text"), remove_punct=True, lowercase=True, nfd_unicode=True, white_space=True
    )
    signature = functions.minhash(
        col("text"), num_hashes=PERMUTATION_COUNT, ngram_size=SHINGLE_SIZE, hash_function="xxhash"
    )
    size = functions.length_bytes(col("text"))
    normalized = records.select(text.alias("text"))
    table = normalized.select(signature.alias("signature"), size.alias("size")).to_arrow()
    signatures = table["signature"].combine_chunks().flatten().to_numpy()
    return compute_band_keys(signatures), table["size"].to_numpy() > 0


def main() -> None:
    options = parse_options()
    daft.set_runner_native(num_threads=options.worker_count)
    write_output(options, [sketch_file(path) for path in options.files])


if __name__ == "__main__":
    main()
