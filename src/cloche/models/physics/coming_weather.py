"""The weather to expect after a record: a forecast's, trusted less the further it reaches."""

from typing import NamedTuple

import numpy as np

from cloche.arrays import Array
from cloche.durations import DAY_S
from cloche.models.physics.record import STEP_S, STEPS_PER_DAY, Record, compute_recent_day
from cloche.weather.bias import correct_initial_bias
from cloche.weather.covariates import FORECAST_ERRORS
from cloche.weather.interpolation import WeatherSeries

ANOMALY_DEVIATIONS = frozendict(out_temp=4.0, out_rh=10.0, out_radiation=0.4, out_wind=0.45)
"""How far a later day's weather departs from the last weeks' mean, in the units of `FORECAST_ERRORS`."""
WEATHER_COLUMNS = tuple(ANOMALY_DEVIATIONS)
RECENT_DAYS, USUAL_DAYS = 3, 21
RECENT_DAYS_ERROR = 2
"""Where no forecast reaches, the mean of the recent days stands in, with this many anomaly deviations as its error."""
ERROR_GROWTH_PER_DAY = 0.2
"""A forecast's error grows by this share of the first day's, to about 2.4 times that after a week."""
MAX_SHRINKAGE = 0.8
"""In standard deviations of the forecast's error. Anomalies have heavy tails, so a forecast frost must survive."""


class ComingWeather(NamedTuple):
    """For each weather column of a record, at the physical model's steps."""

    expected: Record
    deviations: Record
    """The standard deviations of the errors of `expected`."""


def compute_error_growth(leads_s: Array) -> Array:
    return np.asarray(1 + ERROR_GROWTH_PER_DAY * leads_s / DAY_S)


def compute_max_temp_shrinkage(leads_s: Array) -> Array:
    """Return the most, in K, by which `expect_weather` moves a forecast temperature."""
    drift, bias, _ = FORECAST_ERRORS["out_temp"]
    return np.asarray(
        MAX_SHRINKAGE * np.hypot(drift, bias) * compute_error_growth(leads_s) * _weigh_later_days(leads_s)
    )


def _weigh_later_days(leads_s: Array) -> Array:
    return np.asarray(np.interp(leads_s / DAY_S, (1, 1.25), (0, 1)))


def expect_weather(
    record: Record, latest: dict[str, float], weather: WeatherSeries | None, day_count: int
) -> ComingWeather:
    """Return the `day_count` days after `record`, starting from the `latest` readings.

    After the first day, a forecast's departure from the mean of the usual days is shrunk as far as its error warrants.
    """
    step_count = day_count * STEPS_PER_DAY
    leads_s = np.r_[0, np.arange(step_count) + 0.5] * STEP_S
    later_weight = _weigh_later_days(leads_s[1:])
    coming = ComingWeather({}, {})
    for name in (name for name in WEATHER_COLUMNS if name in record):
        usual = np.tile(compute_recent_day(record[name], USUAL_DAYS), day_count)
        drift, bias, is_relative = FORECAST_ERRORS[name]
        day = compute_recent_day(record[name], RECENT_DAYS)
        forecast = np.r_[day[-1], np.tile(day, day_count)]
        error = np.full(step_count, RECENT_DAYS_ERROR * ANOMALY_DEVIATIONS[name])
        if weather is not None:
            is_covered = weather.flag_covered(name, leads_s)
            forecast = np.where(is_covered, weather.interpolate(name, leads_s), forecast)
            error = np.where(is_covered[1:], np.hypot(drift, bias) * compute_error_growth(leads_s[1:]), error)
        measured = np.array([latest.get(name, np.nan)])
        forecast = correct_initial_bias(forecast[:, None], measured, [name], STEP_S)[:, 0]
        distrust = error**2 / (error**2 + ANOMALY_DEVIATIONS[name] ** 2)
        error = error * (abs(usual) if is_relative else 1)
        shrinkage = (distrust * (forecast - usual)).clip(-MAX_SHRINKAGE * error, MAX_SHRINKAGE * error)
        coming.expected[name] = forecast - later_weight * shrinkage
        coming.deviations[name] = error * np.sqrt(1 - distrust)
    return coming
