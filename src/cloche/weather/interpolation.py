"""Validating a weather forecast, and interpolating it to a model's time grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, HOUR_S
from cloche.errors import InputError
from cloche.frames import get_numeric_columns, get_times, get_valid_readings, sort_by_time, to_datetime64
from cloche.messages import Option
from cloche.quantities import DAYLIGHT_FACTORS, get_quantity
from cloche.weather.alignment import Series
from cloche.weather.covariates import FORECAST_ERRORS
from cloche.weather.forecast import SOURCE_KEY
from cloche.weather.history import convert_to_clock

MAX_GAP_S = 6 * HOUR_S
MAX_SPACING_S = 3 * HOUR_S
"""Caps the row spacing, which sets how far a forecast may fall short of the grid's ends."""


@dataclass(frozen=True, eq=False)
class WeatherSeries:
    """The columns of a weather forecast that cover a horizon, by seconds after its start."""

    series: dict[str, Series]
    faulty_columns: tuple[str, ...]
    """Those with a long gap or mostly impossible values, which `series` omits."""
    is_fetched: bool = False
    """Whether a provider chose the columns, and not the user."""

    @classmethod
    def from_frame(cls, weather: pd.DataFrame, grid: pd.DatetimeIndex) -> Self:
        """Validate `weather` for `grid`. A fault is an error in `out_temp`, or if it leaves no column.

        Only the first day must be covered. After it, a column ends at its first long gap.
        """
        weather = convert_to_clock(sort_by_time(weather, "weather"), grid)
        times = get_times(weather)
        times_s = (to_datetime64(times) - to_datetime64(grid)[0]) / np.timedelta64(1, "s")
        series, errors = {}, {}
        for name in get_numeric_columns(weather):
            if name in FORECAST_ERRORS:
                values = get_valid_readings(weather, name)
                observed = np.isfinite(values)
                try:
                    if not observed.any() or observed.sum() < weather[name].count() / 2:
                        raise InputError("weather.wrong_unit", column=name, unit=get_quantity(name).unit)
                    row_count = _count_covering_rows(name, times_s[observed], grid)
                    series[name] = times_s[observed][:row_count], values[observed][:row_count]
                except InputError as error:
                    errors[name] = error
        if "out_temp" in errors:
            raise errors["out_temp"]
        if not series:
            raise next(iter(errors.values()), InputError("weather.no_numeric_columns"))
        return cls(series, tuple(errors), SOURCE_KEY in weather.attrs)

    def find_source(self, column: str) -> str | None:
        """Return the name of the series that supplies `column`. Any daylight column can supply another."""
        candidates = (column, *DAYLIGHT_FACTORS) if column in DAYLIGHT_FACTORS else (column,)
        return next((candidate for candidate in candidates if candidate in self.series), None)

    def flag_covered(self, column: str, times_s: Array) -> Array:
        """Flag those of `times_s` that the forecast of `column` reaches."""
        source = self.find_source(column)
        return times_s <= (self.series[source][0][-1] + MAX_SPACING_S / 2 if source else -np.inf)

    def interpolate(self, column: str, times_s: Array) -> Array:
        """Return `column` at `times_s`, or NaN if the forecast lacks it."""
        if (source := self.find_source(column)) is None:
            return np.full(len(times_s), np.nan)
        factor = DAYLIGHT_FACTORS[column] / DAYLIGHT_FACTORS[source] if source != column else 1
        return np.asarray(factor * np.interp(times_s, *self.series[source]))


def _count_covering_rows(column: str, times_s: Array, grid: pd.DatetimeIndex) -> int:
    """Return how many of `times_s`, in seconds after the grid's start, precede any long gap within `grid`.

    Raise unless they cover its first day.
    """
    start, end = grid[0], min(grid[-1], grid[0] + DAY)
    end_s, horizon_s = (end - start).total_seconds(), (grid[-1] - start).total_seconds()

    def to_timestamp(seconds: float) -> pd.Timestamp:
        return start + pd.Timedelta(seconds=seconds)

    intervals_s = np.diff(times_s)
    spacing_s = min(float(np.median(intervals_s)), MAX_SPACING_S) if len(intervals_s) else 0
    if times_s[-1] + spacing_s / 2 < end_s:
        time = to_timestamp(times_s[-1])
        raise InputError("weather.ends_early", column=column, time=time, start=start, end=end, option=Option("horizon"))
    if times_s[0] > max(spacing_s, HOUR_S):
        raise InputError("weather.starts_late", column=column, time=to_timestamp(times_s[0]), start=start, end=end)
    gap_indexes = np.flatnonzero((intervals_s > MAX_GAP_S) & (times_s[1:] > 0) & (times_s[:-1] < horizon_s))
    if len(gap_indexes) and times_s[gap_indexes[0]] < end_s:
        gap_start, gap_end = map(to_timestamp, times_s[gap_indexes[0] : gap_indexes[0] + 2])
        raise InputError("weather.long_gap", column=column, gap_start=gap_start, gap_end=gap_end, start=start, end=end)
    return int(gap_indexes[0]) + 1 if len(gap_indexes) else len(times_s)
