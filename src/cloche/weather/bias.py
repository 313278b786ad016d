"""Reconciling a weather forecast with the site's outdoor sensors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, DAY_S, HOUR_S
from cloche.errors import InputError
from cloche.frames import get_valid_readings, to_datetime64
from cloche.quantities import DAYLIGHT_FACTORS
from cloche.weather.history import interpolate_short_gaps

MAX_TEMPERATURE_BIAS_C = 15
"""A temperature in °F exceeds the same one in °C by more than this, down to -20 °C."""
# The time constants with which the initial bias decays.
DAYLIGHT_DECAY_S = HOUR_S
AIR_DECAY_S = 5 * HOUR_S
SITE_BIAS_DAYS, MIN_SITE_BIAS_HOURS = 21, 72
MAX_SITE_BIAS_C = 7
"""A larger difference suggests a wrong location or clock, which must stay visible to the cautions."""


def check_temperature_unit(forecast: float, measured: float) -> None:
    """Raise if the present `forecast` temperature is far above `measured` (°C) but near it as °F. NaN passes."""
    bias_if_fahrenheit = (forecast - 32) / 1.8 - measured
    if forecast - measured > max(MAX_TEMPERATURE_BIAS_C, 2 * abs(bias_if_fahrenheit)):
        raise InputError("weather.suspected_fahrenheit", forecast=forecast, measured=measured)


def correct_initial_bias(forecast: Array, measured: Array, columns: Sequence[str], step_s: float) -> Array:
    """Return `forecast[1:]` plus a decaying correction that makes it start from the `measured` values.

    `forecast` is (step + 1, column) from the present on, and `measured` is (column). NaN there means no correction.
    """
    decay_s = np.array([DAYLIGHT_DECAY_S if name in DAYLIGHT_FACTORS else AIR_DECAY_S for name in columns])
    leads_s = np.arange(1, len(forecast))[:, None] * step_s
    return np.asarray(forecast[1:] + np.nan_to_num(measured - forecast[0]) * np.exp(-leads_s / decay_s))


def correct_site_bias(weather: pd.DataFrame, log: pd.DataFrame) -> pd.DataFrame:
    """Return `weather` with `out_temp` moved by its usual difference from the probe of `log`, at each time of day.

    A model learns from the probe, which may stand in a frost hollow that a weather model's grid does not resolve.
    """
    if "out_temp" not in log or "out_temp" not in weather:
        return weather
    log_days, days = (
        (to_datetime64(frame.index) - to_datetime64(log.index)[-1]) / DAY.to_timedelta64() for frame in (log, weather)
    )
    measured = get_valid_readings(log, "out_temp")
    if not (is_valid := np.isfinite(measured)).any():
        return weather
    differences = interpolate_short_gaps(days * DAY_S, log_days[is_valid] * DAY_S, measured[is_valid], HOUR_S)
    differences -= weather["out_temp"].to_numpy()
    is_paired = np.isfinite(differences) & (days > log_days[is_valid][-1] - SITE_BIAS_DAYS)
    if is_paired.sum() < MIN_SITE_BIAS_HOURS:
        return weather
    design = np.column_stack([np.ones_like(days), np.cos(2 * np.pi * days), np.sin(2 * np.pi * days)])
    bias = design @ np.linalg.lstsq(design[is_paired], differences[is_paired])[0]
    return weather if abs(bias).max() > MAX_SITE_BIAS_C else weather.assign(out_temp=weather["out_temp"] + bias)
