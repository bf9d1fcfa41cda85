"""The dilution law: a unit confined to one source is rarer in the corpus by the source's share."""

from dataclasses import dataclass

import numpy as np

from undup.audit.document_frequency import (
    FrequencyIndex,
    PopulationSizes,
    UnitFrequencies,
    compute_frame_thresholds,
)
from undup.audit.result_types import BlindBand, DilutionPoint, DilutionRow
from undup.config.audit_settings import Framing
from undup.kernels.arrays import F64, I64, Bools
from undup.kernels.runs import compute_run_positions
from undup.report.number_formats import compute_rate

_PLOTTED_UNITS_PER_SOURCE = 80


@dataclass(frozen=True)
class DilutionCounts:
    """Unit counts, indexed by source. The counts of disjoint sets of units can be added."""

    units: I64
    confined: I64
    confined_in_frame: I64
    confined_hidden: I64
    max_error: F64
    """The largest difference between a confined unit's actual and predicted corpus frequency."""

    def __add__(self, other: "DilutionCounts") -> "DilutionCounts":
        return DilutionCounts(
            self.units + other.units,
            self.confined + other.confined,
            self.confined_in_frame + other.confined_in_frame,
            self.confined_hidden + other.confined_hidden,
            np.maximum(self.max_error, other.max_error),
        )

    def to_row(self, source: int) -> DilutionRow:
        unit_count, confined_count = int(self.units[source]), int(self.confined[source])
        return {
            "units": unit_count,
            "confined": confined_count,
            "confined_fraction": compute_rate(confined_count, unit_count),
            "confined_in_frame": int(self.confined_in_frame[source]),
            "confined_hidden": int(self.confined_hidden[source]),
            "largest_error": float(self.max_error[source]) if confined_count else None,
        }


def compute_dilution(
    frequencies: UnitFrequencies, framing: Framing, weights: I64 | None = None
) -> DilutionCounts:
    """`weights` is the number of units that each row of `frequencies` represents, by default 1."""
    sizes, source = frequencies.sizes, frequencies.source
    weights = np.ones(len(source), np.int64) if weights is None else weights

    def count_units(mask: Bools | bool) -> I64:
        return np.bincount(source, weights * mask, len(sizes.per_source)).astype(np.int64)

    confined = is_confined(frequencies)
    in_source, in_corpus = _compute_relative_frequencies(frequencies)
    errors = np.abs(in_corpus - sizes.shares[source] * in_source)
    max_error = np.zeros(len(sizes.per_source))
    np.maximum.at(max_error, source, errors * confined)
    return DilutionCounts(
        units=count_units(True),
        confined=count_units(confined),
        confined_in_frame=count_units(confined & frequencies.is_in_source_frame(framing)),
        confined_hidden=count_units(confined & frequencies.is_hidden(framing)),
        max_error=max_error,
    )


def is_confined(frequencies: UnitFrequencies) -> Bools:
    confined: Bools = frequencies.in_source == frequencies.in_corpus
    return confined


def _compute_relative_frequencies(frequencies: UnitFrequencies) -> tuple[F64, F64]:
    """Return each row's frequency as a fraction of its source, and as a fraction of the corpus."""
    sizes = frequencies.sizes
    return (
        frequencies.in_source / sizes.per_source[frequencies.source],
        frequencies.in_corpus / max(sizes.corpus, 1),
    )


def compute_blind_band(sizes: PopulationSizes, source: int, framing: Framing) -> BlindBand:
    """Find the prevalences at which a confined unit is in the source frame only.

    `critical` is θ/s. `from` and `below` also account for `framing.minimum` and for rounding to
    whole documents. Either can exceed 1, which means that the unit never enters that frame.
    """
    source_size = int(sizes.per_source[source])
    source_threshold, corpus_threshold = compute_frame_thresholds(
        framing, np.array([source_size, sizes.corpus])
    )
    return {
        "critical": compute_rate(framing.share, sizes.shares[source]),
        "from": compute_rate(source_threshold, source_size),
        "below": compute_rate(corpus_threshold, source_size),
    }


def select_plotted_rows(index: FrequencyIndex, framing: Framing) -> I64:
    """Sample rows of each source's frame by taking its lowest hashes (bottom-k sampling)."""
    source = index.frequencies.source
    rows = np.flatnonzero(index.frequencies.is_in_source_frame(framing))
    rows = rows[np.argsort(source[rows], kind="stable")]
    return np.sort(rows[compute_run_positions(source[rows]) < _PLOTTED_UNITS_PER_SOURCE])


def compute_dilution_points(index: FrequencyIndex, framing: Framing) -> list[list[DilutionPoint]]:
    """Return the points of the dilution chart, indexed by source."""
    plotted = index.frequencies.select_rows(select_plotted_rows(index, framing))
    points: list[list[DilutionPoint]] = [[] for _ in plotted.sizes.per_source]
    arrays = (plotted.source, *_compute_relative_frequencies(plotted), is_confined(plotted))
    columns = [array.tolist() for array in arrays]
    for source, in_source, in_corpus, confined in zip(*columns, strict=True):
        points[source].append((in_source, in_corpus, confined))
    return points
