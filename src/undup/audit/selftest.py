"""`undup audit --selftest`: runs the instruments on inputs with known results."""

from collections.abc import Callable

import numpy as np

from undup.audit import calibration, dilution, intervals, nesting
from undup.audit.document_frequency import FrequencyIndex, build_frequency_index
from undup.audit.ngrams import build_word_sets
from undup.config.audit_settings import Framing
from undup.report.number_formats import compute_rate


def run_selftest() -> dict[str, bool]:
    """Return whether each check passes, keyed by the check's docstring."""
    return {str(check.__doc__): bool(check()) for check in _CHECKS}


def _index_texts(texts: list[str], sources: list[int]) -> FrequencyIndex:
    return build_frequency_index(build_word_sets(texts, 3), np.array(sources, np.int32))


def _index_ten_pools() -> FrequencyIndex:
    """All 100 documents have one unit, and the 10 of the first pool have two more."""
    texts = ["said by all" + " and few" * (document < 10) for document in range(100)]
    return _index_texts(texts, [document // 10 for document in range(100)])


def _measure_shifted_null(shift: float) -> float:
    rng = np.random.default_rng(0)
    reference_scores, null_scores = rng.normal(size=400), rng.normal(shift, size=(400, 7))
    return calibration.compare_with_null(reference_scores, null_scores)["below_median"] or 0


def _check_single_pool() -> bool:
    """A pool equal to the corpus has the same frame."""
    index = _index_texts(["a b c d", "a b c e", "b c d", "x y z"], [0] * 4)
    row = nesting.compute_nesting(index, Framing(0.5)).to_row(0)
    return (row["source_frame"], row["corpus_only"], row["source_only"]) == (2, 0, 0)


def _check_hidden_unit() -> bool:
    """A unit that fills one of ten equal pools is hidden at θ = 0.5."""
    counts = nesting.compute_nesting(_index_ten_pools(), Framing(0.5))
    return bool(counts.hidden.tolist() == [2] + [0] * 9)


def _check_confined_unit() -> bool:
    """That unit is confined and obeys the dilution law; a ubiquitous unit is not confined."""
    counts = dilution.compute_dilution(_index_ten_pools().frequencies, Framing(0.5))
    return bool(counts.confined.tolist() == [2] + [0] * 9 and counts.max_error.max() < 1e-12)


def _check_frame_threshold() -> bool:
    """One document in 20 reaches θ = 0.05, and one in 21 does not."""
    indexes = (_index_texts(["a b c"] + [""] * (size - 1), [0] * size) for size in (20, 21))
    frame_sizes = [nesting.compute_nesting(index, Framing(0.05)).corpus_frame for index in indexes]
    return frame_sizes == [1, 0]


def _check_short_text() -> bool:
    """Two words give no word 3-gram, and three give one."""
    return bool(build_word_sets(["two words", "now three words"], 3).sizes.tolist() == [0, 1])


def _check_dice() -> bool:
    """Dice is 1 for identical sets, 0.5 for half-shared ones and 0 for empty ones."""
    sets = build_word_sets(["a b c d", "a b c d", "a b c e", "", ""], 3)
    return bool(sets.compute_dice(np.array([0, 0, 3]), np.array([1, 2, 4])).tolist() == [1, 0.5, 0])


def _check_undefined_rate() -> bool:
    """0/0 is undefined."""
    return compute_rate(0, 0) is None and compute_rate(0, 1) == 0


def _check_poisson_bounds() -> bool:
    """The Poisson bounds at k = 5 are 10.513 and 11.668."""
    bounds = [intervals.compute_poisson_bound(5, probability) for probability in (0.05, 0.025)]
    return [round(bound, 3) for bound in bounds] == [10.513, 11.668]


def _check_unbiased_null() -> bool:
    """An unbiased null scores within 0.1 of 0.5."""
    return calibration.is_calibrated(_measure_shifted_null(0), 0.1)


def _check_biased_null() -> bool:
    """A null shifted by +0.5 is detected."""
    return not calibration.is_calibrated(_measure_shifted_null(0.5), 0.1)


_CHECKS: tuple[Callable[[], bool], ...] = (
    _check_single_pool,
    _check_hidden_unit,
    _check_confined_unit,
    _check_frame_threshold,
    _check_short_text,
    _check_dice,
    _check_undefined_rate,
    _check_poisson_bounds,
    _check_unbiased_null,
    _check_biased_null,
)
