"""The two passes of a stable counting sort."""

from undup.kernels.arrays import I64, Array
from undup.kernels.jit import compile_kernel, u64


@compile_kernel
def compute_bucket_offsets(buckets: Array, offsets: I64) -> None:
    """Fill `offsets`, which is zero, with the start of each bucket and the row count."""
    for row in range(len(buckets)):
        offsets[u64(buckets[row]) + u64(1)] += 1
    for bucket in range(1, len(offsets)):
        offsets[bucket] += offsets[bucket - 1]


@compile_kernel
def scatter_rows(buckets: Array, cursors: I64, values: Array, sorted_values: Array) -> None:
    """Append each value to its bucket. `cursors` starts as the bucket offsets, and is modified."""
    for row in range(len(buckets)):
        bucket = u64(buckets[row])
        sorted_values[u64(cursors[bucket])] = values[row]
        cursors[bucket] += 1
