"""Weather as a model's future covariates: which columns qualify, and simulated forecasts of them for training."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import HOUR_S
from cloche.quantities import DAYLIGHT_FACTORS, get_quantity


class ForecastError(NamedTuple):
    """The typical error of a day-ahead forecast, in the quantity's unit or as a fraction of its value."""

    drift: float
    """The standard deviation of the part that varies within a forecast."""
    bias: float
    """The size of the constant offset from the site's sensor."""
    is_relative: bool = False


FORECAST_ERRORS = frozendict(
    out_temp=ForecastError(1.3, 0.7),
    out_rh=ForecastError(7.0, 4.0),
    out_wind=ForecastError(0.3, 0.25, is_relative=True),
    **dict.fromkeys(DAYLIGHT_FACTORS, ForecastError(0.25, 0.1, is_relative=True)),
)
"""Every column that a weather forecast can supply."""

SMOOTHING_SIGMA_H = 0.45
DRIFT_TIME_CONSTANT_H = 3
DRIFT_MARGIN_H = 8
"""The drift's noise extends this far beyond both ends of the forecast."""
DRIFT_FACTOR_LOGNORMAL = (-0.15, 0.35)
"""The mean and standard deviation of the logarithm of each forecast's factor on `drift`."""
BIAS_LAPLACE_SCALE = 0.7


def select_weather_columns(columns: Sequence[str]) -> tuple[str, ...]:
    """Return those of `columns` that a weather forecast is used for, with at most one daylight column."""
    daylight = [name for name in DAYLIGHT_FACTORS if name in columns][:1]
    return tuple(name for name in ("out_temp", "out_rh", *daylight, "out_wind") if name in columns)


def clip_weather(values: Array, columns: Sequence[str]) -> Array:
    """Clip `values` (..., column) to the physical range of each of `columns`."""
    lower, upper = np.array([get_quantity(name).physical_range for name in columns]).T
    return np.asarray(values.clip(lower, upper))


def simulate_forecast(measured: Array, columns: Sequence[str], step: pd.Timedelta, rng: np.random.Generator) -> Array:
    """Simulate the forecast that a weather service might have issued for `measured` (..., time, column).

    Logs contain no past forecasts, and a model trained on measured weather would rely too much on real ones. So each
    series is smoothed to hourly resolution and gets a drifting error and a bias, both of random size.
    """
    smoother, basis = _build_error_matrices(measured.shape[-2], step)
    observed = np.isfinite(measured)
    with np.errstate(invalid="ignore", divide="ignore"):
        smoothed = (smoother @ np.where(observed, measured, 0)) / (smoother @ observed.astype(float))

    *batch_shape, _, column_count = measured.shape
    drift = basis @ rng.standard_normal((*batch_shape, basis.shape[1], column_count))
    drift_scale, bias_scale, is_relative = np.array([FORECAST_ERRORS[name] for name in columns]).T
    drift_factor = rng.lognormal(*DRIFT_FACTOR_LOGNORMAL, (*batch_shape, 1, 1))
    bias = rng.laplace(0, BIAS_LAPLACE_SCALE, (*batch_shape, 1, column_count))
    errors = drift_factor * drift_scale * drift + bias_scale * bias
    return clip_weather(np.where(is_relative, smoothed * np.maximum(1 + errors, 0), smoothed + errors), columns)


@lru_cache(maxsize=2)
def _build_error_matrices(row_count: int, step: pd.Timedelta) -> tuple[Array, Array]:
    """Return the unnormalised (row, row) smoother, and the (row, knot) basis that gives the drift unit variance."""
    hours = np.arange(row_count) * (step.total_seconds() / HOUR_S)
    smoother = np.exp(-0.5 * ((hours[:, None] - hours) / SMOOTHING_SIGMA_H) ** 2)
    knots_h = np.arange(-DRIFT_MARGIN_H, hours[-1] + (DRIFT_MARGIN_H + 1))
    basis = np.exp(-np.abs(hours[:, None] - knots_h) / DRIFT_TIME_CONSTANT_H)
    return smoother, basis / np.linalg.norm(basis, axis=1, keepdims=True)
