"""Detecting a log whose clock differs from a weather forecast's or the sun's, as when it is in UTC with no zone."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY_S, HOUR, HOUR_S
from cloche.frames import get_numeric_columns, get_valid_readings, to_datetime64
from cloche.quantities import DAYLIGHT_FACTORS
from cloche.weather.location import Location

type Series = tuple[Array, Array]
"""Times in seconds after the forecast's start, and values. Both are finite."""

MIN_OVERLAP_H = 18
MIN_OVERLAP_SHIFT_H = 2
MAX_OVERLAP_ERROR_RATIO = 0.5
"""A shift must reduce the deviation between the forecast's past rows and the probe by this factor."""
MIN_SPAN_H = 20
MIN_SUN_SHIFT_H, MIN_TEMPERATURE_SHIFT_H = 3.5, 4.5
"""Fronts and clouds move a day's peak by less than this."""
MIN_EXPLAINED_VARIANCE = 0.6
MIN_TEMPERATURE_AMPLITUDE_C = 2
MIN_INDOOR_AMPLITUDE_C = 3.5
"""A smaller daily cycle may follow set-points and lamps more than the sun."""
SOLAR_CYCLE_DAYS = 14
TWILIGHT_RADIATION = 20
"""W/m²."""
SUN_TO_TEMPERATURE_LAG_H = 1.5
INDOOR_TO_OUTDOOR_LAG_H = 1


class _DailyCycle(NamedTuple):
    lag_h: float
    """From solar noon to the usual peak of the daily harmonic."""
    min_amplitude: float
    min_explained: float
    min_shift_h: float
    """Shade, terrain and the way that a house is run move the peak by less than this."""


_DAILY_CYCLES = frozendict(
    **dict.fromkeys(DAYLIGHT_FACTORS, _DailyCycle(0, 0, 0.4, 1.6)),
    out_temp=_DailyCycle(2.5, 1, 0.2, 3),
    air_temp=_DailyCycle(1.5, 1.5, 0.4, 3),
)
"""From the column that follows the sun most closely."""


def estimate_solar_noon(log: pd.DataFrame) -> tuple[float, float] | None:
    """Return the hour of solar noon that the daily cycle of `log` implies, and its tolerance. None without a cycle.

    The hour is in UTC if `log` has a zone, and otherwise on its own clock.
    """
    times = to_datetime64(log.index)
    times_s = (times - times[-1].astype("datetime64[D]")) / np.timedelta64(1, "s")
    for name in filter(get_numeric_columns(log).__contains__, _DAILY_CYCLES):
        cycle, values = _DAILY_CYCLES[name], get_valid_readings(log, name)
        is_kept = np.isfinite(values) & (times_s > -SOLAR_CYCLE_DAYS * DAY_S)
        if name in DAYLIGHT_FACTORS:
            # Shade on the sensor moves the peak by hours, but hardly moves dawn and dusk.
            values = values.clip(max=TWILIGHT_RADIATION * DAYLIGHT_FACTORS[name])
        if peak_h := _find_peak_hour((times_s[is_kept], values[is_kept]), cycle.min_amplitude, cycle.min_explained):
            return (peak_h - cycle.lag_h) % 24, cycle.min_shift_h
    return None


def estimate_solar_shift(log: pd.DataFrame, location: Location) -> pd.Timedelta | None:
    """Return by how many hours the days of the zone-aware `log` run later than the sun, or None if they agree."""
    if (noon := estimate_solar_noon(log)) is None:
        return None
    noon_h, tolerance_h = noon
    noon_s = log.index[-1].timestamp() // DAY_S * DAY_S + noon_h * HOUR_S
    return _round_shift(float(location.compute_solar_hour(np.array(noon_s))) - 12, tolerance_h)


def estimate_clock_shift(
    forecast_temp: Series | None,
    forecast_sun: Series | None,
    outdoor_temp: Series | None,
    sun: Series | None,
    indoor_temp: Series | None,
) -> pd.Timedelta | None:
    """Return by how many hours the forecast's days run later than the log's, or None if they seem aligned.

    The evidence, from the strongest: the forecast's past rows beside the outdoor probe; the time of its sunshine; the
    time of its daily temperature cycle. The log's daily cycle comes from the closest quantity that it has.
    """
    if forecast_temp and outdoor_temp and (errors := _compute_overlap_errors(forecast_temp, outdoor_temp)):
        shift_h = min(errors, key=errors.__getitem__)
        if errors[shift_h] < MAX_OVERLAP_ERROR_RATIO * errors.get(0, np.inf) and abs(shift_h) >= MIN_OVERLAP_SHIFT_H:
            return shift_h * HOUR
    temp_peak_h = _find_peak_hour(outdoor_temp, 1, 0.2)
    if not temp_peak_h and (indoor_peak_h := _find_peak_hour(indoor_temp, MIN_INDOOR_AMPLITUDE_C, 0.4)):
        temp_peak_h = indoor_peak_h + INDOOR_TO_OUTDOOR_LAG_H
    sun_peak_h = _find_peak_hour(sun, 0, 0.2) or (temp_peak_h and temp_peak_h - SUN_TO_TEMPERATURE_LAG_H)
    if sun_peak_h and (peak_h := _find_peak_hour(forecast_sun, 0, 0.4)):
        return _round_shift(peak_h - sun_peak_h, MIN_SUN_SHIFT_H if sun else MIN_TEMPERATURE_SHIFT_H)
    if temp_peak_h and (peak_h := _find_peak_hour(forecast_temp, MIN_TEMPERATURE_AMPLITUDE_C, MIN_EXPLAINED_VARIANCE)):
        return _round_shift(peak_h - temp_peak_h, MIN_TEMPERATURE_SHIFT_H)
    return None


def _compute_overlap_errors(forecast: Series, probe: Series) -> dict[int, float]:
    """Return the deviation of `forecast` from `probe` for each shift in hours. Empty if they overlap too little."""
    times_s, values = forecast
    errors = {}
    if (times_s <= 0).sum() * np.median(np.diff(times_s, prepend=times_s[0])) >= MIN_OVERLAP_H * HOUR_S:
        for shift_h in range(-12, 13):
            shifted_s = times_s - shift_h * HOUR_S
            nearest = np.searchsorted(probe[0], shifted_s).clip(max=len(probe[0]) - 1)
            is_paired = abs(probe[0][nearest] - shifted_s) <= HOUR_S / 2
            if is_paired.sum() >= 6:
                errors[shift_h] = float(np.std((values - probe[1][nearest])[is_paired]))
    return errors if 0 in errors else {}


def _find_peak_hour(series: Series | None, min_amplitude: float, min_explained: float) -> float | None:
    """Return the peak of the daily harmonic, from 24 to 48 h after the start. None if there is no clear daily cycle."""
    if series is None or len(series[0]) < 6 or np.ptp(series[0]) < MIN_SPAN_H * HOUR_S:
        return None
    days, values = series[0] / DAY_S, series[1]
    design = np.column_stack([np.ones_like(days), days, np.cos(2 * np.pi * days), np.sin(2 * np.pi * days)])
    coefficients = np.linalg.lstsq(design, values)[0]
    unexplained = np.var(values - design @ coefficients)
    amplitude = np.hypot(*coefficients[2:])
    if amplitude <= min_amplitude or amplitude**2 / 2 < min_explained * (amplitude**2 / 2 + unexplained):
        return None
    return 24 + float(np.arctan2(coefficients[3], coefficients[2]) * 12 / np.pi) % 24


def _round_shift(shift_h: float, min_shift_h: float) -> pd.Timedelta | None:
    shift_h = (shift_h + 12) % 24 - 12
    return round(shift_h) * HOUR if abs(shift_h) >= min_shift_h else None
