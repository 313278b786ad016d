"""Correcting a rollout by the errors that the physical model made in similar recent hours: a Gaussian process.

Similarity rests on the rollout's own outputs rather than on the temperature set-points. So a set-point that has no
effect in the physical model has none here, and the correction keeps the signs of effects.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cloche.arrays import Array
from cloche.models.physics.periods import Periods
from cloche.models.physics.record import STEPS_PER_DAY, compute_mean, interpolate_rows
from cloche.models.physics.rollout import OUTPUTS, Inputs

LENGTH_SCALES = frozendict(
    out_temp=25,
    screen=1.2,
    shade=1.2,
    lamps=1.2,
    setpoint_pipe_min=100,
    setpoint_deficit=9,
    setpoint_co2=900,
    air_temp=12,
    air_rh=45,
    co2=900,
    heating=60,
    vent=0.6,
)
TIME_OF_DAY_LENGTH_SCALE = 4.2
"""On the unit circle."""
MEMORY_DAYS = 120
PERSISTENT_VARIANCE, PERSISTENCE_DAYS = 0.03, 3 / 24
MIN_CORRELATION = 0.05
NOISE_VARIANCE = 0.06
"""Like `PERSISTENT_VARIANCE`, relative to the variance that similarity explains."""

_HOUR_STEPS = STEPS_PER_DAY // 24
_HOURS = np.arange(24)


@dataclass(frozen=True, eq=False)
class Correction:
    features: Array
    """(past hour, feature)"""
    days: Array
    """(past hour): its time, counted from the forecast's start."""
    coefficients: Array
    """(past hour, output)"""

    @classmethod
    def from_periods(cls, periods: Periods, outputs: Array) -> Self:
        """Fit the errors of `outputs` (period, step, output). An hour without a reading counts as no error."""
        errors = (periods.measured - outputs).reshape(-1, _HOUR_STEPS, len(OUTPUTS))
        errors = compute_mean(errors.swapaxes(0, 1))
        is_kept = np.isfinite(errors).any(axis=1)
        features = _build_features(periods.inputs, outputs)
        features = features.reshape(-1, features.shape[-1])[is_kept]
        days = (_HOURS / 24 - 1 - periods.ages[:, None]).ravel()[is_kept]
        covariance, errors = _compute_covariance(features, days, features, days), np.nan_to_num(errors[is_kept]).T
        coefficients = [np.linalg.solve(covariance + _estimate_noise(row) * np.eye(len(row)), row) for row in errors]
        return cls(features, days, np.array(coefficients).T)

    def predict_errors(self, inputs: Array, outputs: Array) -> Array:
        """Return what to add to the coming days' `outputs` (plan, step, output). `inputs` are (field, step, plan)."""
        features = _build_features(inputs, outputs)
        hours = np.arange(features.shape[1])
        errors = _compute_covariance(features, hours / 24, self.features, self.days) @ self.coefficients
        return interpolate_rows(errors, (hours + 0.5) * _HOUR_STEPS - 0.5, np.arange(outputs.shape[1]))


def _estimate_noise(errors: Array) -> float:
    """Return the relative noise variance of hourly `errors`. Those of a cycling boiler, say, predict nothing."""
    correlation = max(errors[1:] @ errors[:-1] / (errors @ errors + 1e-9), MIN_CORRELATION)
    return float(NOISE_VARIANCE * (1 + ((1 - correlation) / correlation) ** 2))


def _build_features(inputs: Array, outputs: Array) -> Array:
    """Return (period, hour, feature)."""
    columns = Inputs(*inputs)._asdict() | dict(zip(OUTPUTS, outputs.T, strict=True))
    angles = 2 * np.pi * np.arange(outputs.shape[1])[:, None] / STEPS_PER_DAY
    features = [columns[name] / length_scale for name, length_scale in LENGTH_SCALES.items()]
    features += [np.sin(angles) / TIME_OF_DAY_LENGTH_SCALE, np.cos(angles) / TIME_OF_DAY_LENGTH_SCALE]
    steps = np.array(np.broadcast_arrays(*features), float).T
    return np.asarray(steps.reshape(len(outputs), len(angles) // _HOUR_STEPS, _HOUR_STEPS, len(features)).mean(axis=2))


def _compute_covariance(features: Array, days: Array, past_features: Array, past_days: Array) -> Array:
    squares = (features**2).sum(axis=-1)[..., None] + (past_features**2).sum(axis=-1) - 2 * features @ past_features.T
    lags = abs(days[:, None] - past_days)
    similarity = np.exp(-np.sqrt(np.maximum(squares, 0)) - lags / MEMORY_DAYS)
    return np.asarray(similarity + PERSISTENT_VARIANCE * np.exp(-lags / PERSISTENCE_DAYS))
