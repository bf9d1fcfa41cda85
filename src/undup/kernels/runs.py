"""Runs of equal or true values in arrays."""

import numpy as np

from undup.kernels.arrays import I64, Array, Bools


def mask_run_starts(*columns: Array) -> Bools:
    """Return True for the first row and for each row that differs from the previous one."""
    is_run_start = np.zeros(len(columns[0]), np.bool_)
    is_run_start[:1] = True
    for column in columns:
        is_run_start[1:] |= column[1:] != column[:-1]
    return is_run_start


def compute_run_positions(values: Array) -> I64:
    """Return each value's index within its run of equal values."""
    indices = np.arange(len(values))
    return indices - np.maximum.accumulate(indices * mask_run_starts(values))


def find_true_runs(mask: Bools) -> I64:
    """Return a (start, stop) row for each run of true values."""
    padded = np.zeros(len(mask) + 2, np.bool_)
    padded[1:-1] = mask
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
