"""Confidence intervals: whether the median Dice of all fires holds for the non-identical ones."""

import math

import numpy as np
from numpy.random import Generator

from undup.audit.result_types import IntervalResult, MedianInterval
from undup.kernels.arrays import F64, I32, Bools

_DICE_DECIMALS = 4
"""Scores are rounded to bound the size of the bootstrap's table of scores by groups."""


def compute_intervals(
    dice: F64, group: I32, is_identical: Bools, resample_count: int, rng: Generator
) -> IntervalResult:
    all_pairs = bootstrap_median(dice, group, resample_count, rng)
    edited = bootstrap_median(dice[~is_identical], group[~is_identical], resample_count, rng)
    return {
        "all": all_pairs,
        "non_identical": edited,
        "transfers": _contains_value(all_pairs, edited["median"]),
        "poisson_one_sided": compute_poisson_bound(edited["pairs"], 0.05),
        "poisson_two_sided": compute_poisson_bound(edited["pairs"], 0.025),
    }


def bootstrap_median(dice: F64, group: I32, resample_count: int, rng: Generator) -> MedianInterval:
    """Cluster bootstrap: resample whole groups, and return percentiles of the upper median."""
    if not len(dice):
        return {"pairs": 0, "groups": 0, "low": None, "median": None, "high": None}
    groups, group_ids = np.unique(group, return_inverse=True)
    scores, score_ids = np.unique(dice.round(_DICE_DECIMALS), return_inverse=True)
    group_count = len(groups)
    counts = np.bincount(score_ids * group_count + group_ids, minlength=len(scores) * group_count)
    cumulative_counts = counts.reshape(len(scores), group_count).cumsum(axis=0)
    weights = rng.multinomial(group_count, np.full(group_count, 1 / group_count), resample_count)
    median_ranks = weights @ cumulative_counts[-1] // 2
    # In every resample, bisect for the first score whose cumulative count exceeds the median rank.
    low, high = np.zeros(resample_count, np.int64), np.full(resample_count, len(scores) - 1)
    while (low < high).any():
        middle = (low + high) // 2
        exceeds = (weights * cumulative_counts[middle]).sum(axis=1) > median_ranks
        low, high = np.where(exceeds, low, middle + 1), np.where(exceeds, middle, high)
    lower, median, upper = np.percentile(scores[low], [2.5, 50, 97.5]).tolist()
    return {
        "pairs": len(dice),
        "groups": group_count,
        "low": lower,
        "median": median,
        "high": upper,
    }


def _contains_value(interval: MedianInterval, value: float | None) -> bool | None:
    low, high = interval["low"], interval["high"]
    return None if low is None or high is None or value is None else low <= value <= high


def compute_poisson_bound(event_count: int, probability: float) -> float:
    """Solve P(X ≤ `event_count`) = `probability` for the Poisson mean. `probability` is < 0.5."""
    radius = 40 * math.isqrt(event_count) + 40  # Terms further from event_count are negligible.
    outcomes = np.arange(max(event_count - radius, 0), event_count + 1)
    log_factorials = np.array([math.lgamma(outcome + 1) for outcome in outcomes])
    low, high = float(event_count), float(event_count + radius)
    for _ in range(50):
        mean = (low + high) / 2
        if np.exp(outcomes * math.log(mean) - mean - log_factorials).sum() > probability:
            low = mean
        else:
            high = mean
    return high
