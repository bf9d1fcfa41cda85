"""Sorting inside kernels, where NumPy's sort would allocate and be slow to compile."""

from undup.kernels.arrays import I64
from undup.kernels.jit import compile_helper, u64


@compile_helper
def shell_sort(values: I64) -> None:
    """Sort `values` in place. Shell sort is fast on the few values of one document."""
    gap = 1
    while 4 * gap < len(values):
        gap = gap * 9 // 4 + 2
    while gap > 0:
        for index in range(gap, len(values)):
            value, target = values[u64(index)], index
            while target >= gap and values[u64(target - gap)] > value:
                values[u64(target)] = values[u64(target - gap)]
                target -= gap
            values[u64(target)] = value
        gap = 1 if 1 < gap < 4 else gap * 4 // 9
