"""Correcting a forecast that was made from the log alone with a weather forecast.

A regression maps outdoor conditions to the indoor ones of the same row. Its output for the forecast weather is compared
with its output for the previous days, and a linear model turns that anomaly into a correction at each lead.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY
from cloche.models.contract import Task, Weights
from cloche.models.published.profile import RESIDUAL_FLOOR
from cloche.models.published.regression import MIN_TRAINING_ROWS, Regression
from cloche.networks.readout import solve_ridge
from cloche.weather import covariates

KEY_PREFIX = "outdoors."
COEFFICIENTS_KEY = "trust"
"""The stored name of the linear model's coefficients, shaped (target, feature)."""
PROFILE_DAYS = 7
CONTEXT_DAYS = 20
"""The history that each training forecast receives. It covers the daily profiles and the volatility."""
MAX_ORIGINS = 200
DECAY_HOURS = np.array([1, 6, np.inf])
"""Each predictor's coefficient is a sum of exponentials in the lead time, with these time constants."""
REWEIGHTING_ITERATIONS = 5
PENALTY_PER_SAMPLE = 1e-3


def fit_weather_correction(
    regression: Regression, task: Task, history: pd.DataFrame, forecast_from_log: Callable[[pd.DataFrame], Array]
) -> Weights:
    """Fit `regression` and the linear model. Returns no weights if `history` has too few rows with weather.

    `forecast_from_log(rows)` returns the uncorrected forecast that follows `rows`, shaped (step, target).
    """
    targets, weather_columns, day = list(task.targets), list(task.future_covariates), task.steps_per_day
    is_complete = history[[*targets, *weather_columns]].notna().all(axis=1).to_numpy()
    valid_origins = np.flatnonzero(is_complete[day : len(is_complete) - task.steps]) + day
    if not weather_columns or len(valid_origins) < MIN_TRAINING_ROWS:
        return {}
    mean, std = history.mean().to_numpy(), history.std().replace(0, 1).to_numpy()
    standardised = history[is_complete].sub(mean).div(std)
    x, y = standardised[weather_columns].to_numpy(), standardised[targets].to_numpy()
    weights = {"mean": mean, "deviation": std} | regression.fit_weights(x, y, task.seed)

    rng = np.random.default_rng(task.seed)
    origins = rng.choice(valid_origins, min(MAX_ORIGINS, len(valid_origins)), replace=False)
    rows = origins[:, None] + np.arange(task.steps + 1)
    futures = covariates.simulate_forecast(history[weather_columns].to_numpy()[rows], weather_columns, task.step, rng)
    centers = [forecast_from_log(history.iloc[max(0, origin - CONTEXT_DAYS * day) : origin + 1]) for origin in origins]
    features = np.concatenate(
        [
            _build_features(regression, task, weights, history.iloc[: origin + 1], future, center)
            for origin, future, center in zip(origins, futures, centers, strict=True)
        ]
    )
    residuals = (history[targets].to_numpy()[rows[:, 1:]] - centers).reshape(len(features), -1) / std[: len(targets)]
    weights[COEFFICIENTS_KEY] = np.stack(
        [_fit_least_absolute(features[:, index], residuals[:, index]) for index in range(len(targets))]
    )
    return {KEY_PREFIX + key: values for key, values in weights.items()}


def predict_weather_correction(
    regression: Regression, task: Task, weights: Weights, history: pd.DataFrame, future: pd.DataFrame, center: Array
) -> Array:
    """Return the amount to add to the forecast `center` for the weather `future`, shaped (step, target)."""
    weights = {key.removeprefix(KEY_PREFIX): values for key, values in weights.items() if key.startswith(KEY_PREFIX)}
    if not weights:
        return np.zeros_like(center)
    features = _build_features(regression, task, weights, history, future.to_numpy(), center)
    return np.asarray((features * weights[COEFFICIENTS_KEY]).sum(axis=-1) * weights["deviation"][: len(task.targets)])


def _build_features(
    regression: Regression, task: Task, weights: Weights, history: pd.DataFrame, future: Array, center: Array
) -> Array:
    """Return the linear model's inputs in standard deviations, shaped (step, target, feature)."""
    day, targets = task.steps_per_day, slice(len(task.targets))
    weather_indices = [task.columns.index(name) for name in task.future_covariates]
    mean, std = weights["mean"], weights["deviation"]
    past = (history.iloc[-PROFILE_DAYS * day :].to_numpy() - mean) / std
    past = np.pad(past, ((PROFILE_DAYS * day - len(past), 0), (0, 0)), constant_values=np.nan)

    def compute_profile(values: Array) -> Array:
        """Return the mean at each time of day, from the origin to the end of the horizon."""
        totals = np.nan_to_num(values).reshape(PROFILE_DAYS, day, -1).sum(axis=0)
        counts = np.isfinite(values).reshape(PROFILE_DAYS, day, -1).sum(axis=0)
        return np.asarray(totals / np.where(counts, counts, np.nan))[np.arange(-1, task.steps) % day]

    past_weather, future = past[:, weather_indices], (future - mean[weather_indices]) / std[weather_indices]
    future = np.where(np.isnan(future), compute_profile(past_weather), future)
    past_estimates = regression.predict_outputs(weights, past_weather)
    estimated_profile, measured_profile = compute_profile(past_estimates), compute_profile(past[:, targets])
    weather_anomaly = regression.predict_outputs(weights, future) - estimated_profile
    forecast_anomaly = (center - mean[targets]) / std[targets] - measured_profile[1:]
    origin_anomalies = [
        weather_anomaly[0],
        past_estimates[-1] - estimated_profile[0],
        past[-1, targets] - measured_profile[0],
    ]
    predictors = np.stack(np.broadcast_arrays(weather_anomaly[1:], forecast_anomaly, *origin_anomalies), axis=-1)
    lead_hours = np.arange(1, task.steps + 1)[:, None] * (24 * (task.step / DAY))
    features = np.nan_to_num(predictors)[..., None] * np.exp(-lead_hours / DECAY_HOURS)[:, None, None]
    return np.asarray(features).reshape(task.steps, len(task.targets), -1)


def _fit_least_absolute(x: Array, y: Array) -> Array:
    """Minimise the absolute error by iteratively reweighted ridge regression, over the rows where `y` is finite."""
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    coefficients = np.zeros(x.shape[1])
    for _ in range(REWEIGHTING_ITERATIONS):
        row_scale = (abs(y - x @ coefficients) + RESIDUAL_FLOOR) ** -0.5
        coefficients = solve_ridge(x * row_scale[:, None], y * row_scale, penalty=PENALTY_PER_SAMPLE * len(y) + 1)
    return coefficients
