"""Features of a history relative to its daily profiles, and the linear baseline forecast that they give.

A daily profile is the mean at each time of day over the previous days. Every array is causal: row t depends only on
readings up to t. An origin is the row that a forecast starts from.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, HOUR
from cloche.models.contract import Task
from cloche.models.published.analogues import AnalogueSettings, PastDays
from cloche.models.published.cleaning import Kalman
from cloche.networks.data import subsample_rows

PROFILE_DAYS = (1, 3, 7, 14)
"""The number of days that each profile averages."""
YESTERDAY_INDEX, WEEK_INDEX = PROFILE_DAYS.index(1), PROFILE_DAYS.index(7)
VOLATILITY_DAYS = 3
MIN_VOLATILITY = 0.1
"""In standard deviations. Without a floor, the first change after a calm period would give huge features."""
FEATURE_LIMIT = 5
DAY_HARMONICS = (1, 2)
"""The last features are the sine and cosine of these multiples of the time of day."""
MAX_BASELINE_ORIGINS = 4000
BASELINE_PENALTY = 5
BASELINE_ITERATIONS = 4
RESIDUAL_FLOOR = 0.02
"""In standard deviations. Added to the residuals in iteratively reweighted least squares, to bound the weights."""
MIN_ERROR_SCALE = 1e-3
ANALOGUE_BATCH_SIZE = 256
"""The past days of this many origins are in memory at once."""


@dataclass(frozen=True)
class ProfiledHistory:
    """A standardised history with its daily profiles. Arrays are shaped (row, column), the targets first."""

    measured: Array
    level: Array
    """The latest reading, Kalman-filtered in a noisy column. Before the first reading it is the training mean."""
    profiles: Array
    """Shaped (row, column, profile). They extend to the end of the horizon, and are NaN where unknown."""
    anomalies: Array
    """`level` minus each profile, shaped (row, column, profile)."""
    volatility: Array
    """`MIN_VOLATILITY` plus the mean absolute anomaly from the weekly profile over the last `VOLATILITY_DAYS`."""
    day_angle: Array
    """The time of day in radians, shaped (row,)."""
    target_count: int
    horizon_steps: int
    steps_per_day: int
    step_hours: float
    analogue_settings: Array | None = None
    """Shaped (target, setting). If given, the baseline also blends an analogue profile (see `analogues`)."""

    @classmethod
    def from_history(
        cls,
        task: Task,
        history: pd.DataFrame,
        mean: Array,
        std: Array,
        noise_ratios: Array,
        last_rows: int | None = None,
    ) -> Self:
        """Profile `history`, or only as much of it as its `last_rows` rows depend on.

        `mean`, `std` and `noise_ratios` (see `Kalman`) have an entry for each column.
        """
        steps_per_day = max(task.steps_per_day, task.steps)
        context_rows = (PROFILE_DAYS[-1] + VOLATILITY_DAYS) * steps_per_day
        rows = slice(None if last_rows is None else -(last_rows + context_rows), None)
        measured = ((history.to_numpy(float)[rows] - mean) / std).astype(np.float32, order="C")
        filtered = Kalman(dict(zip(task.columns, noise_ratios.tolist(), strict=True))).filter(history.iloc[rows])
        latest = filtered.ffill().to_numpy(float)
        if np.isnan(latest).any():  # The latest reading may precede `rows`.
            latest = np.where(np.isnan(latest), history.ffill().to_numpy(float)[rows], latest)
        level = np.nan_to_num((latest - mean) / std).astype(np.float32, order="C")
        profiles = _compute_profiles(measured, steps_per_day, task.steps)
        anomalies = np.nan_to_num(level[..., None] - profiles[: len(level)])
        mean_anomaly = _compute_trailing_mean(np.abs(anomalies[..., WEEK_INDEX]), VOLATILITY_DAYS * steps_per_day)
        times = pd.DatetimeIndex(history.index[rows])
        return cls(
            measured=measured,
            level=level,
            profiles=profiles,
            anomalies=anomalies,
            volatility=MIN_VOLATILITY + mean_anomaly,
            day_angle=2 * np.pi * ((times - times.normalize()) / DAY).to_numpy(),
            target_count=len(task.targets),
            horizon_steps=task.steps,
            steps_per_day=steps_per_day,
            step_hours=task.step / HOUR,
        )

    @property
    def steps_per_hour(self) -> int:
        return max(self.steps_per_day // 24, 1)

    @property
    def all_steps(self) -> Array:
        """From 1 to `horizon_steps`."""
        return np.arange(1, self.horizon_steps + 1)

    def build_features(self) -> Array:
        """Return a network's inputs, shaped (row, feature). Saved weights depend on their order."""
        targets = slice(self.target_count)
        weekly_anomaly = self.anomalies[..., WEEK_INDEX]
        # Changes over a short lag are smaller than anomalies, so they are scaled up to a similar size.
        groups = [
            weekly_anomaly,
            2 * self._compute_differences(self.steps_per_hour),
            4 * self._compute_differences(1)[:, targets],
            self.anomalies[:, targets, YESTERDAY_INDEX],
            _compute_trailing_mean(weekly_anomaly[:, targets], self.steps_per_day // 4),
            _compute_trailing_mean(weekly_anomaly[:, targets], self.steps_per_day),
        ]
        normalised = [group / (2 * self.volatility[:, : group.shape[1]]) for group in groups]
        time_features = [
            function(harmonic * self.day_angle) for harmonic in DAY_HARMONICS for function in (np.sin, np.cos)
        ]
        return np.column_stack([*normalised, *time_features]).clip(-FEATURE_LIMIT, FEATURE_LIMIT).astype(np.float32)

    def compute_future_changes(self, origins: Array, steps: Array) -> Array:
        """Return the targets' measured changes `steps` after `origins`, shaped (origin, step, target)."""
        padding = ((0, self.horizon_steps), (0, 0))
        measured = np.pad(self.measured[:, : self.target_count], padding, constant_values=np.nan)
        origin_level = np.where(np.isnan(measured[origins]), np.nan, self.level[origins, : self.target_count])
        changes: Array = measured.take(origins[:, None] + steps, axis=0) - origin_level[:, None]
        return changes

    def build_baseline_features(self, origins: Array, steps: Array, target_index: int) -> Array:
        """Return the linear predictors of one target's change, shaped (feature, step, origin)."""
        level = self.level[:, target_index]
        future_profiles = self.profiles[:, target_index].T.take(origins + steps[:, None], axis=1)
        trends = [level[origins] - level[np.maximum(origins - lag, 0)] for lag in (1, self.steps_per_hour)]
        origin_features = np.vstack([self.anomalies[origins, target_index].T, *trends])
        groups = [
            np.where(np.isnan(future_profiles), 0, future_profiles - level[origins]),
            np.broadcast_to(origin_features[:, None], (len(origin_features), len(steps), len(origins))),
        ]
        if self.analogue_settings is not None:
            settings, offsets = AnalogueSettings(*self.analogue_settings[target_index]), np.r_[0, steps]
            batches = np.split(origins, range(ANALOGUE_BATCH_SIZE, len(origins), ANALOGUE_BATCH_SIZE))
            parts = [self.gather_past_days(rows, target_index).compute_profile(settings, offsets) for rows in batches]
            groups.append(self.build_analogue_features(origins, target_index, np.concatenate(parts)))
        return np.concatenate(groups)

    def gather_past_days(self, origins: Array, target_index: int) -> PastDays:
        values = self.measured[:, target_index]
        return PastDays.from_column(values, origins, self.steps_per_day, self.horizon_steps, self.step_hours)

    def build_analogue_features(self, origins: Array, target_index: int, profile: Array) -> Array:
        """Return the predictors from a `profile` at the origin and at later steps, shaped (feature, step, origin)."""
        differences = np.nan_to_num(profile.T - self.level[origins, target_index])
        return np.stack(np.broadcast_arrays(differences[1:], differences[0]))

    def predict_baseline(self, origins: Array, steps: Array, weights: Array) -> Array:
        """Return the changes that the `weights` of `fit_baseline` predict, shaped (origin, step, target)."""
        changes = [
            self.build_baseline_features(origins, steps, index).transpose(1, 2, 0) @ weights[index, steps - 1]
            for index in range(self.target_count)
        ]
        return np.concatenate(changes, axis=-1).swapaxes(0, 1)

    def compute_time_of_day_scale(self) -> Array:
        """Return the targets' recent variability at each step's time of day, about 1, shaped (step, target)."""
        day, hour = self.steps_per_day, self.steps_per_hour
        variability = _compute_trailing_mean(np.abs(self._compute_differences(1)[:, : self.target_count]), 2 * hour)
        # Rolling by an hour centres the two-hour means.
        by_time_of_day = np.roll(_compute_profiles(variability, day, day)[-day:, :, -1], -hour, axis=0)
        ratio = np.nan_to_num(by_time_of_day / (variability.mean(axis=0) + 1e-9), nan=1)[: self.horizon_steps]
        scale: Array = np.sqrt(0.2 + 0.8 * ratio)  # Shrunk towards 1, since the ratio is a noisy estimate.
        return scale

    def _compute_differences(self, lag: int) -> Array:
        differences: Array = self.level - self.level[np.maximum(np.arange(len(self.level)) - lag, 0)]
        return differences


def fit_baseline(history: ProfiledHistory, origins: Array) -> tuple[Array, Array]:
    """Fit the baseline for each target and step.

    Returns its weights, shaped (target, step, feature, 1), and its mean absolute error in units of `volatility`,
    shaped (step, target).
    """
    origins, steps = subsample_rows(origins, MAX_BASELINE_ORIGINS), history.all_steps
    target_weights, error_scales = [], []
    for target_index, changes in enumerate(history.compute_future_changes(origins, steps).T):
        weights, residuals = fit_absolute_error(history.build_baseline_features(origins, steps, target_index), changes)
        observed = np.isfinite(changes)
        target_weights.append(weights)
        relative_errors = residuals / history.volatility[origins, target_index]
        error_scales.append(MIN_ERROR_SCALE + relative_errors.sum(axis=1) / np.maximum(observed.sum(axis=1), 1))
    return np.stack(target_weights), np.column_stack(error_scales)


def fit_absolute_error(features: Array, changes: Array) -> tuple[Array, Array]:
    """Minimise each step's absolute error by iteratively reweighted ridge regression.

    `features` is shaped (feature, step, origin), and `changes` (step, origin). Returns the weights, shaped
    (step, feature, 1), and the absolute residuals, which are 0 where `changes` is NaN.
    """
    changes, by_step = np.ascontiguousarray(changes), np.ascontiguousarray(features.swapaxes(0, 1))
    observed, changes = np.isfinite(changes), np.nan_to_num(changes)
    residuals = np.abs(changes)
    for _ in range(BASELINE_ITERATIONS):
        weighted = by_step * (observed / (residuals + RESIDUAL_FLOOR))[:, None]
        gram = weighted @ by_step.mT + BASELINE_PENALTY * np.eye(len(features))
        weights = np.linalg.solve(gram, weighted @ changes[..., None]).astype(np.float32)
        residuals = np.abs(changes - (weights.mT @ by_step)[:, 0]) * observed
    return weights, residuals


def _compute_profiles(values: Array, steps_per_day: int, future_steps: int) -> Array:
    """Return the profiles, shaped (row + future step, column, profile). A NaN falls back to the next longer profile."""
    row_count = len(values) + future_steps
    padded = np.pad(values, ((PROFILE_DAYS[-1] * steps_per_day, 0), (0, 0)), constant_values=np.nan)
    observed, readings = np.isfinite(padded).astype(np.float32), np.nan_to_num(padded)
    total, count = np.zeros((2, row_count, values.shape[1]), np.float32)
    means = []
    for days_ago in range(1, PROFILE_DAYS[-1] + 1):
        offset = (PROFILE_DAYS[-1] - days_ago) * steps_per_day
        total += readings[offset : offset + row_count]
        count += observed[offset : offset + row_count]
        if days_ago in PROFILE_DAYS:
            means.append(total / np.where(count > 0, count, np.nan))
    for index in reversed(range(len(PROFILE_DAYS) - 1)):
        means[index] = np.where(np.isnan(means[index]), means[index + 1], means[index])
    return np.stack(means, axis=-1)


def _compute_trailing_mean(values: Array, window: int) -> Array:
    window = max(window, 1)
    total = values.cumsum(axis=0, dtype=float)
    total[window:] = total[window:] - total[:-window]
    mean: Array = (total / np.minimum(np.arange(1, len(values) + 1), window)[:, None]).astype(np.float32)
    return mean
