"""Analogue experts: each predicts the next day as a weighted mean or a quantile of earlier days."""

import numpy as np

from cloche.arrays import Array
from cloche.models.local.context import AHEAD, NOW, ContextWindow, average_days
from cloche.models.local.grid import STEPS_PER_DAY, STEPS_PER_HOUR
from cloche.models.local.kernels import build_decay_weights, smooth_rows

MEAN_HALF_LIFE_DAYS = frozendict(yesterday=0.01, two_days=1.3, two_weeks=15)
SIMILARITY_HALF_LIFE_STEPS = frozendict(similar_now=STEPS_PER_HOUR, similar_today=10 * STEPS_PER_HOUR)


def compute_profiles(context: ContextWindow, days: Array) -> dict[str, Array]:
    """Return each analogue's (target, profile row) profile, by name, from the targets' day profiles `days`."""
    profiles = {name: average_days(days, half_life) for name, half_life in MEAN_HALF_LIFE_DAYS.items()}
    similar_profiles = _weight_similar_days(context, days.shape[1]).transpose(1, 2, 0) @ days.swapaxes(0, 1)
    profiles |= zip(SIMILARITY_HALF_LIFE_STEPS, similar_profiles.swapaxes(0, 1), strict=True)
    sorted_days = np.sort(days, axis=0)
    for day_count in (3, 7):
        profiles[f"median_{day_count}"] = _get_median(np.sort(days[:day_count], axis=0))
    profiles["median_14"] = _get_median(sorted_days)
    sextile_index = len(sorted_days) // 6
    profiles["low"], profiles["high"] = sorted_days[sextile_index], sorted_days[-1 - sextile_index]
    for name in ("yesterday", "two_days", "median_7"):
        profiles[f"smooth_{name}"] = smooth_rows(profiles[name], sigma=4)
    return profiles


def predict_median_change(days: Array) -> Array:
    """Return (target, lead): the median over the first 7 profiles of `days` of the change from now to each lead."""
    return _get_median(np.sort(days[:7][AHEAD] - days[:7][NOW], axis=0))


def predict_from_similar_weather(
    context: ContextWindow, target_count: int, weather_indexes: list[int], weather: Array
) -> Array:
    """Return (target, lead): at each lead, the mean of the days whose weather was closest to `weather` at that time.

    `weather` (column, lead) is a forecast of the context's columns `weather_indexes`.
    """
    days = context.days[:-1]
    differences = (days[:, weather_indexes] - weather) / context.anomaly_scale[weather_indexes]
    distances = smooth_rows((differences**2).mean(axis=1), sigma=9)
    weights = _compute_softmin(distances) * build_decay_weights(context.day_count, half_life=7)[:, None]
    return np.asarray(np.einsum("dr,dtr->tr", weights / weights.sum(axis=0), days[:, :target_count]))


def _weight_similar_days(context: ContextWindow, target_count: int) -> Array:
    """Return (day, target, half-life) weights that favour the days whose preceding hours were like today's."""
    differences = abs(context.days[1:] - context.days[0])
    row_weights = [build_decay_weights(STEPS_PER_DAY, steps)[::-1] for steps in SIMILARITY_HALF_LIFE_STEPS.values()]
    distances = differences @ np.stack(row_weights, axis=1) / context.anomaly_scale
    weights = _compute_softmin(distances[:, :target_count] + distances.mean(axis=1, keepdims=True))
    weights = weights * build_decay_weights(context.day_count, half_life=6)[:, None, None]
    return np.asarray(weights / weights.sum(axis=0))


def _compute_softmin(distances: Array) -> Array:
    """Return unnormalised weights along axis 0. The bandwidth grows with the smallest distance."""
    min_distance = distances.min(axis=0)
    bandwidth = 0.3 * min_distance + 0.1
    return np.asarray(np.exp((min_distance - distances) / bandwidth) + 1e-9)


def _get_median(sorted_values: Array) -> Array:
    """Return the median along axis 0, which is sorted. `np.median` is slower on arrays this short."""
    count = len(sorted_values)
    return np.asarray((sorted_values[count // 2] + sorted_values[(count - 1) // 2]) / 2)
