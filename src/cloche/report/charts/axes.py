"""Axis scales and their ticks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from cloche.durations import DAY

type Ticks = list[tuple[float, str]]
"""Each tick's value and label."""

_TIME_TICK_INTERVALS = tuple(pd.Timedelta(minutes=minutes) for minutes in (1, 5, 10, 30, 60, 120, 180, 360, 720))
_MAX_RANGE_WITH_DAY_LABELS = 400 * DAY


@dataclass(frozen=True)
class Scale:
    """Maps values from `low` to `high` onto the pixels from `start` to `end`, and clips those outside."""

    low: float
    high: float
    start: float
    end: float
    is_logarithmic: bool = False

    def __call__(self, values: Any) -> Any:
        low, high, values = self.low, self.high, np.clip(values, self.low, self.high)
        if self.is_logarithmic:
            low, high, values = math.log(low), math.log(high), np.log(values)
        return self.start + (values - low) / (high - low) * (self.end - self.start)


def to_numbers(values: Any) -> Any:
    """Convert `values` to a float array: times to seconds since 1970, and missing or infinite values to NaN."""
    index = pd.Index(values)
    if isinstance(index, pd.DatetimeIndex):
        return (index - pd.Timestamp(0, tz=index.tz)).total_seconds().to_numpy()
    numbers = index.to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def compute_extent(values: Any, is_logarithmic: bool = False, margin: float = 0.0) -> tuple[float, float]:
    """Return a range of nonzero width that contains `values`, extended at each end by the fraction `margin`."""
    values = values[values > 0] if is_logarithmic else values[np.isfinite(values)]
    if not len(values):
        return 1.0, 10.0
    low, high = float(values.min()), float(values.max())
    if math.isclose(low, high, rel_tol=1e-9, abs_tol=0 if is_logarithmic else 1e-12):
        padding = max(1.0, abs(low) * 1e-6)
        return (low / 2, high * 2) if is_logarithmic else (low - padding, high + padding)
    if is_logarithmic:
        return low / (high / low) ** margin, high * (high / low) ** margin
    padding = margin * (high - low)
    return max(low - padding, 0.0 if low >= 0 else -math.inf), high + padding


def compute_number_ticks(
    low: float, high: float, max_count: int, is_logarithmic: bool = False, min_interval: float = 0.0
) -> Ticks:
    """Return about `max_count` ticks or fewer, at round values. Linear ticks are at least `min_interval` apart."""
    if is_logarithmic and high / low > 10:
        exponents = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        for factors in ((1, 2, 5), (1, 3), (1,)):
            candidates = [factor * 10.0**exponent for exponent in exponents for factor in factors]
            values = [value for value in candidates if low <= value <= high]
            if len(values) <= max_count:
                break
        return [(value, f"{value:g}") for value in values[:: math.ceil(len(values) / max_count)]]
    min_interval = max((high - low) / max_count, min_interval)
    magnitude = 10.0 ** math.floor(math.log10(min_interval))
    interval = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_interval)
    multiples = range(math.ceil(low / interval), math.floor(high / interval + 1e-9) + 1)
    return [(multiple * interval, f"{multiple * interval:.10g}") for multiple in multiples]


def compute_time_ticks(
    low_s: float, high_s: float, max_count: int, zone: tzinfo | None, format_day: Callable[[datetime], str]
) -> Ticks:
    """Return ticks at round times on the wall clock of `zone`. Midnight is labelled by `format_day`."""
    first, last = (pd.Timestamp(round(seconds), unit="s", tz=zone).tz_localize(None) for seconds in (low_s, high_s))
    min_interval = (last - first) / max_count
    interval = next((interval for interval in _TIME_TICK_INTERVALS if interval >= min_interval), min_interval.ceil("D"))
    times = pd.date_range(first.ceil(min(interval, DAY)), last, freq=interval)
    times = times.tz_localize(zone, ambiguous=np.ones(len(times), bool), nonexistent="NaT").dropna()
    if last - first > _MAX_RANGE_WITH_DAY_LABELS:
        labels = [f"{time:%Y-%m}" for time in times]
    else:
        labels = [f"{time:%H:%M}" if time.hour or time.minute else format_day(time) for time in times]
    return list(zip(to_numbers(times), labels, strict=True))
