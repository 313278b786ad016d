"""Whether the difference between two models' errors is significant.

The unit of evidence is the day, since the errors within one move together. Forecasts from neighbouring days overlap
and share their weather, so days are resampled in blocks (a circular block bootstrap). Each resample is divided by its
own standard error, which keeps the test near its level on a few weeks of data.
"""

import math

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY

ALPHA = 0.05
RESAMPLES = 1999


def count_min_days(horizon: pd.Timedelta) -> int:
    """Return the minimum number of days on which a difference can be significant."""
    return 4 * _count_dependent_days(horizon)


def compute_p_value(differences: Array, horizon: pd.Timedelta) -> float:
    """Return the two-sided p-value of the hypothesis that two models are equally good. NaN on too few days.

    `differences` holds, for each day in order, one model's total error minus the other's.
    """
    day_count = len(differences)
    if day_count < count_min_days(horizon):
        return math.nan
    block_length = max(_count_dependent_days(horizon), round(day_count ** (1 / 3)))
    block_starts = np.random.default_rng(0).integers(
        day_count, size=(RESAMPLES, math.ceil(day_count / block_length), 1)
    )
    indices = (block_starts + np.arange(block_length)).reshape(RESAMPLES, -1)[:, :day_count] % day_count
    resampled = _compute_t_statistic((differences - differences.mean())[indices], block_length)
    return float(1 + (resampled >= _compute_t_statistic(differences, block_length)).sum()) / (1 + RESAMPLES)


def _count_dependent_days(horizon: pd.Timedelta) -> int:
    return math.ceil(horizon / DAY) + 1


def _compute_t_statistic(differences: Array, block_length: int) -> Array:
    """Return the absolute total difference over its Newey-West standard error, along the last axis."""
    residuals = differences - differences.mean(axis=-1, keepdims=True)
    variance = (residuals**2).sum(axis=-1)
    for lag in range(1, 2 * block_length):
        variance += 2 * (1 - lag / (2 * block_length)) * (residuals[..., lag:] * residuals[..., :-lag]).sum(axis=-1)
    statistic: Array = np.abs(differences.sum(axis=-1)) / np.sqrt(variance.clip(min=1e-24))
    return statistic
