"""Chart axes: their ranges, their ticks, and the mapping from values to positions."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from undup.report.number_formats import format_number

MAX_TICK_INTERVALS = 5


@dataclass(frozen=True)
class Axis:
    """`fit_scale` derives `minimum`, `maximum` and `ticks` from the data where they are None."""

    title: str = ""
    format_value: Callable[[float], str] = format_number
    minimum: float | None = None
    maximum: float | None = None
    is_logarithmic: bool = False
    ticks: Sequence[float] | None = None


@dataclass(frozen=True)
class AxisScale:
    axis: Axis
    minimum: float
    maximum: float
    ticks: Sequence[float]

    def compute_position(self, value: float) -> float:
        """Return the position of `value` in percent of the axis length, clamped to the axis."""
        transform = math.log if self.axis.is_logarithmic else float
        start, stop = transform(self.minimum), transform(self.maximum)
        clamped_value = min(max(value, self.minimum), self.maximum)
        return 100 * (transform(clamped_value) - start) / (stop - start)


def fit_scale(axis: Axis, values: Iterable[float | None]) -> AxisScale:
    defined_values = [value for value in (*values, axis.minimum, axis.maximum) if value is not None]
    if axis.is_logarithmic:
        ticks = _compute_logarithmic_ticks([value for value in defined_values if value > 0] or [1])
    else:
        ticks = _compute_linear_ticks(defined_values if axis.minimum else [0, *defined_values])
    minimum = ticks[0] if axis.minimum is None else axis.minimum
    maximum = ticks[-1] if axis.maximum is None or axis.maximum <= minimum else axis.maximum
    tolerance = abs(maximum) * 1e-9
    ticks = ticks if axis.ticks is None else list(axis.ticks)
    visible_ticks = [tick for tick in ticks if minimum - tolerance <= tick <= maximum + tolerance]
    return AxisScale(axis, minimum, maximum, visible_ticks)


def _compute_linear_ticks(values: Sequence[float]) -> list[float]:
    """Cover `values` with multiples of a step that is 1, 2 or 5 times a power of ten."""
    minimum, maximum = min(values), max(values)
    extent = maximum - minimum or 1
    magnitude = 10.0 ** math.floor(math.log10(extent / MAX_TICK_INTERVALS))
    candidate_steps = (magnitude * factor for factor in (1, 2, 5, 10))
    step = next(step for step in candidate_steps if extent / step <= MAX_TICK_INTERVALS + 1e-9)
    if all(isinstance(value, int) for value in values):
        step = max(step, 1)
    first_index = math.floor(minimum / step + 1e-9)
    last_index = max(math.ceil(maximum / step - 1e-9), first_index + 1)
    return [round(step * index, 12) for index in range(first_index, last_index + 1)]


def _compute_logarithmic_ticks(values: Sequence[float]) -> list[float]:
    first_exponent = math.floor(math.log10(min(values)))
    decade_count = max(math.ceil(math.log10(max(values))) - first_exponent, 1)
    stride = math.ceil(decade_count / MAX_TICK_INTERVALS)
    exponents = range(first_exponent, first_exponent + decade_count + stride, stride)
    return [10.0**exponent for exponent in exponents]
