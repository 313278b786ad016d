"""Past weather as a substitute for the outdoor sensors that a log lacks."""

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, HOUR, HOUR_S
from cloche.errors import InputError
from cloche.frames import get_numeric_columns, get_times, get_valid_readings, sort_by_time, to_datetime64
from cloche.messages import Option
from cloche.quantities import DAYLIGHT_FACTORS
from cloche.weather.covariates import select_weather_columns
from cloche.weather.forecast import WeatherSource

MAX_GAP_S = 3 * HOUR_S
"""Past weather is not interpolated across longer gaps."""
MAX_SENSOR_SILENCE = 3 * HOUR
MIN_COVERAGE = 4 * DAY
"""A column is added only if it covers this much of the log, or half of it. A model could learn nothing from less."""


def add_past_weather(log: pd.DataFrame, weather: pd.DataFrame) -> pd.DataFrame:
    """Return `log` with the outdoor columns that it lacks, interpolated from the past rows of `weather`.

    Measured readings are never replaced. `weather` extends a sensor that starts or stops over 3 hours inside the log.
    """
    log = sort_by_time(log, "log")
    times = get_times(log)
    weather = convert_to_clock(sort_by_time(weather, "weather"), times)
    times_s, weather_times_s = (
        (to_datetime64(index) - to_datetime64(times)[0]) / np.timedelta64(1, "s") for index in (times, weather.index)
    )
    columns = {}
    for name in select_weather_columns(get_numeric_columns(weather)):
        values = get_valid_readings(weather, name)
        if (is_valid := np.isfinite(values)).any():
            values = interpolate_short_gaps(times_s, weather_times_s[is_valid], values[is_valid], MAX_GAP_S)
            if name in log or np.isfinite(values).mean() >= MIN_COVERAGE / max(times[-1] - times[0], 2 * MIN_COVERAGE):
                columns[name] = values
    filled = fill_outdoor_columns(log, pd.DataFrame(columns, times))
    if (source := WeatherSource.from_attrs(weather.attrs)) and not filled.equals(log):
        filled.attrs |= source.to_attrs()
    return filled


def fill_outdoor_columns(log: pd.DataFrame, weather: pd.DataFrame) -> pd.DataFrame:
    """Return `log` with `weather`, which has the same index, in place of outdoor sensors that are absent or silent."""
    log = log.copy(deep=False)
    attrs, log.attrs = log.attrs, {}  # pandas would copy them in every operation below.
    daylight_column = next((name for name in DAYLIGHT_FACTORS if name in log), None)
    for name in weather.columns:
        values = weather[name]
        if name in DAYLIGHT_FACTORS and daylight_column:
            name, values = daylight_column, values * DAYLIGHT_FACTORS[daylight_column] / DAYLIGHT_FACTORS[name]
        measured_times = log.index[log[name].notna()] if name in log else log.index[:0]
        if measured_times.empty:
            if values.notna().any():
                log[name] = values
            continue
        if measured_times[0] - log.index[0] > MAX_SENSOR_SILENCE:
            log[name] = log[name].where(log.index >= measured_times[0], values)
        if log.index[-1] - measured_times[-1] > MAX_SENSOR_SILENCE:
            log[name] = log[name].where(log.index <= measured_times[-1], values)
    log.attrs = attrs
    return log


def convert_to_clock(weather: pd.DataFrame, log_times: pd.DatetimeIndex) -> pd.DataFrame:
    """Return the sorted `weather` on the clock of `log_times`, or raise if a zone is missing.

    A log without a zone is taken to be in local time at the location that `weather` was fetched for.
    """
    if (get_times(weather).tz is None) == (log_times.tz is None):
        return weather if log_times.tz is None else weather.tz_convert(log_times.tz)
    if log_times.tz is not None:
        raise InputError("weather.forecast_without_timezone", option=Option("timezone"))
    source = WeatherSource.from_attrs(weather.attrs)
    if source is None or source.timezone is None:
        raise InputError("weather.log_without_timezone", option=Option("timezone"))
    weather = weather.tz_convert(source.timezone).tz_localize(None)
    return weather[~weather.index.duplicated()].sort_index()  # A wall clock repeats an hour in autumn.


def interpolate_short_gaps(times_s: Array, known_times_s: Array, values: Array, max_gap_s: float) -> Array:
    """Interpolate `values` from the sorted `known_times_s` to `times_s`. NaN outside them and in longer gaps."""
    previous_indices = (np.searchsorted(known_times_s, times_s, "right") - 1).clip(min=0)
    next_indices = np.searchsorted(known_times_s, times_s, "left").clip(max=len(known_times_s) - 1)
    in_gap = known_times_s[next_indices] - known_times_s[previous_indices] > max_gap_s
    return np.where(in_gap, np.nan, np.interp(times_s, known_times_s, values, left=np.nan, right=np.nan))
