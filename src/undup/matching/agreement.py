"""Checks stored pairs against a new comparison of their texts."""

from collections.abc import Iterator

import numpy as np

from undup.kernels.arrays import Array
from undup.matching.comparison import DUPLICATE, NOT_CONTAINED, Comparisons
from undup.schemas.decisions import KINDS, DecidedPairs
from undup.schemas.reasons import REASONS

MEASURE_TOLERANCE = 1e-9


def take_pairs(pairs: DecidedPairs, selection: Array) -> DecidedPairs:
    return DecidedPairs(**{name: column[selection] for name, column in vars(pairs).items()})


def find_disagreements(
    stored: DecidedPairs, computed: Comparisons, expected_verdict: int
) -> Iterator[tuple[int, str]]:
    """Yield the index of each pair where `stored` and `computed` differ, with a description."""
    fields = ["kind", "containment", "jaccard", "novel_words", "reason"]
    is_equal = {
        field: np.isclose(getattr(stored, field), getattr(computed, field), 0, MEASURE_TOLERANCE)
        for field in fields
    }
    agrees = np.logical_and.reduce([computed.verdict == expected_verdict, *is_equal.values()])
    for index in np.flatnonzero(~agrees).tolist():
        if computed.verdict[index] != expected_verdict:
            yield index, _describe_verdict(computed, index)
            continue
        field = next(field for field in fields if not is_equal[field][index])
        stored_value = _format_value(field, getattr(stored, field)[index])
        computed_value = _format_value(field, getattr(computed, field)[index])
        yield (
            index,
            f"its {field} is recorded as {stored_value}, but the text gives {computed_value}",
        )


def _describe_verdict(computed: Comparisons, index: int) -> str:
    if computed.verdict[index] == NOT_CONTAINED:
        return "its keeper does not contain it"
    outcome = "the rule drops it" if computed.verdict[index] == DUPLICATE else "the guard holds it"
    return f"{outcome} ({REASONS[computed.reason[index]]})"


def _format_value(field: str, value: float) -> str:
    names = {"kind": KINDS, "reason": REASONS}.get(field)
    if names is None:
        return f"{value:.10g}"
    return repr(names[int(value)]) if value < len(names) else "an unknown value"
