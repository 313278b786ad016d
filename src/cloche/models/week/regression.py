"""A ridge regression of daily anomalies on the weather's, for each time of day."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cloche.arrays import Array
from cloche.models.physics.record import STEPS_PER_DAY, Record


class Feature(NamedTuple):
    column: str
    time_constant: float
    """Of its low-pass filter, in steps."""
    scale: float
    """In the column's unit. The ridge penalty shrinks a feature more, the larger this is."""


FEATURES = (
    Feature("out_temp", 1, 3),
    Feature("out_temp", 24, 6),
    Feature("out_radiation", 1.5, 130),
    Feature("out_radiation", 24, 150),
    Feature("out_rh", 0.1, 50),
    Feature("out_wind", 1, 16),
)
RIDGE_PENALTY = 0.07
HALF_LIFE_DAYS, LEVEL_HALF_LIFE_DAYS = 14, 2
"""Slopes need many days. The level follows the last few, and with them the grower's latest settings."""
POOLING_SIGMA = 3
"""In steps. Neighbouring times of day share their slopes and residuals."""

_DISTANCES = abs(np.arange(STEPS_PER_DAY)[:, None] - np.arange(STEPS_PER_DAY))
_KERNEL = np.exp(-0.5 * (np.minimum(_DISTANCES, STEPS_PER_DAY - _DISTANCES) / POOLING_SIGMA) ** 2)
_POOLING = _KERNEL / _KERNEL.sum(axis=1, keepdims=True)


def build_features(weather: Record, step_count: int) -> Array:
    """Return (day, step of the day, feature) for `weather`, which has no gaps. A missing column gives zeros."""
    features = np.zeros((step_count, len(FEATURES)))
    for index, (column, time_constant, scale) in enumerate(FEATURES):
        if column in weather:
            kernel = np.exp(-np.arange(int(5 * time_constant) + 1) / time_constant)
            earlier = weather[column][np.arange(1 - len(kernel), 0) % STEPS_PER_DAY]
            features[:, index] = np.convolve(np.r_[earlier, weather[column]], kernel / kernel.sum() / scale, "valid")
    return features.reshape(-1, STEPS_PER_DAY, len(FEATURES))


@dataclass(frozen=True, eq=False)
class DailyRegression:
    """Each array has a row for each step of the day."""

    intercept: Array
    slopes: Array
    """(step, feature)"""
    residual_deviation: Array

    @classmethod
    def fit(cls, features: Array, values: Array) -> Self:
        """Fit `values` (day, step of the day), which may have gaps but must have a reading."""
        is_observed = np.isfinite(values)
        # A time of day without a reading takes those of its neighbours, or else the mean of all.
        neighbours = (_POOLING @ np.nansum(values, axis=0) + 1e-9 * np.nanmean(values)) / (
            _POOLING @ is_observed.sum(axis=0) + 1e-9
        )
        values = np.where(is_observed, values, neighbours)

        def build_weights(half_life_days: float) -> Array:
            weights = 0.5 ** (np.arange(len(values))[::-1, None] / half_life_days) * (is_observed + 1e-6)
            return np.asarray(weights / weights.sum(axis=0))

        weights = build_weights(HALF_LIFE_DAYS)
        feature_means, mean = (weights[..., None] * features).sum(axis=0), (weights * values).sum(axis=0)
        anomalies = (features - feature_means).transpose(1, 2, 0)
        weighted = anomalies * weights.T[:, None]
        covariance = np.tensordot(_POOLING, weighted @ anomalies.mT, 1) + RIDGE_PENALTY * np.eye(len(FEATURES))
        slopes = np.linalg.solve(covariance, np.tensordot(_POOLING, weighted @ (values - mean).T[..., None], 1))[..., 0]
        residuals = values - mean - ((features - feature_means) * slopes).sum(axis=-1)
        level = mean + _POOLING @ (build_weights(LEVEL_HALF_LIFE_DAYS) * residuals).sum(axis=0)
        deviation = np.sqrt(_POOLING @ (weights * residuals**2).sum(axis=0))
        return cls(level - (feature_means * slopes).sum(axis=-1), slopes, deviation)

    def predict(self, features: Array) -> Array:
        return np.asarray(self.intercept + (features * self.slopes).sum(axis=-1)).ravel()

    def propagate_errors(self, deviations: Record, day_count: int) -> Array:
        """Return the standard deviation that independent, slowly varying errors of the weather's columns cause."""
        variance = np.zeros(day_count * STEPS_PER_DAY)
        for name, deviation in deviations.items():
            slope = self.slopes @ [(feature.column == name) / feature.scale for feature in FEATURES]
            variance += (np.tile(slope, day_count) * deviation) ** 2
        return np.sqrt(variance)
