"""The expert predictions and gating features that come from each target's history."""

import numpy as np

from cloche.arrays import Array
from cloche.models.local.context import AHEAD, NOW, PAST, ContextWindow, average_days
from cloche.models.local.experts import analogues, autoregression
from cloche.models.local.grid import LEADS, STEPS_PER_DAY, STEPS_PER_HOUR
from cloche.models.local.input_names import NamedArrays
from cloche.models.local.kernels import average_last, smooth_rows

# Gaussian tapers over the leads, for the experts that are fitted to short leads only.
BALANCE_TAPER = np.exp(-((LEADS / 14) ** 2))
NEIGHBOUR_TAPER = np.exp(-((LEADS / 40) ** 2))
DAY_HALF_LIFE = 5


def build_target_inputs(
    context: ContextWindow, target_count: int, baseline_change: Array, error_scale: Array
) -> tuple[NamedArrays, NamedArrays]:
    """Return the expert predictions and the gating features.

    `baseline_change` and `error_scale` are (target, lead). Each prediction is a correction to `baseline_change`, in the
    target's unit, which keeps the experts' weights nearly independent.
    """
    last_day, days = context.days[0, :target_count], context.build_day_profiles(target_count)
    mean_profile, std = context.mean_profile[:target_count], context.std[:target_count]
    last_value, last_day_anomalies = last_day[:, -1:], last_day - mean_profile[PAST]
    first_scale, last_scale = error_scale[:, :1], error_scale[:, -1:]

    def smooth_days(values: Array, sigma: float = 3) -> Array:
        """Average `values` (day, target, row) over the days, then smooth over the rows."""
        return smooth_rows(average_days(values, DAY_HALF_LIFE), sigma)

    anomalies = days - mean_profile
    spread = smooth_days(abs(anomalies)) + 0.1 * last_scale
    start_anomalies = average_last(anomalies[PAST], 3)
    start_variance = average_days(start_anomalies**2, DAY_HALF_LIFE) + 0.1 * last_scale**2
    anomaly_persistence = smooth_days(anomalies[AHEAD] * start_anomalies) / start_variance
    slope = smooth_rows(np.gradient(mean_profile, axis=1), sigma=2)
    mean_level, anomaly = average_last(mean_profile, STEPS_PER_DAY), average_last(last_day_anomalies, 3)
    cycle = context.daily_cycle[:target_count]
    cycle_correction = cycle - cycle[:, -1:] - baseline_change
    day_anomaly = (np.vecdot(last_day_anomalies, spread[PAST]) / np.vecdot(spread[PAST], spread[PAST]))[:, None]
    balance_change = autoregression.predict_linear_balance(context, target_count)
    neighbours = autoregression.predict_from_neighbours(context, target_count)
    predictions = {
        "error_scale": error_scale,
        "baseline_change": baseline_change,
        "mean_reversion": -last_day_anomalies[:, -1:],
        "median_change": analogues.predict_median_change(days) - baseline_change,
        "anomaly_regression": autoregression.predict_anomaly_change(context, target_count) + cycle_correction,
        "linear_balance": (balance_change - baseline_change) * BALANCE_TAPER,
        "neighbour_change": (neighbours.change - baseline_change) * NEIGHBOUR_TAPER,
        "neighbour_anomaly_change": (neighbours.anomaly_change + cycle_correction) * NEIGHBOUR_TAPER,
        "spread": spread[AHEAD],
        "scaled_anomaly": anomaly * np.minimum(spread[AHEAD] / spread[NOW], 3),
        "persistent_anomaly": anomaly * anomaly_persistence,
        "day_anomaly": day_anomaly * spread[AHEAD],
        "slope_ahead": slope[AHEAD],
        "slope_now": slope[NOW],
    }
    profiles = analogues.compute_profiles(context, days)
    for name, profile in profiles.items():
        profile_anomaly = profile - mean_profile
        predictions[f"{name}_ahead"], predictions[f"{name}_now"] = profile_anomaly[AHEAD], profile_anomaly[NOW]
    for window in (2, 3, 6, 12, 24, 72, 144):
        predictions[f"anomaly_{window}"] = average_last(last_day_anomalies, window) - last_day_anomalies[:, -1:]
    for lag in (1, 2, 3, 6):
        predictions[f"lag_{lag}"] = last_day[:, -1 - lag, None] - last_value

    step_changes = np.zeros_like(days)
    np.subtract(days[..., 1:], days[..., :-1], out=step_changes[..., 1:])
    roughness = smooth_days(abs(step_changes)) + 0.05 * first_scale
    anomaly_change_spread = smooth_days(abs(anomalies[AHEAD] - anomalies[NOW]), sigma=1)
    persistence_error = smooth_days(abs(days[AHEAD] - days[NOW]), sigma=1)
    day_to_day = abs(days[AHEAD] - days[PAST])
    last_day_to_day = smooth_rows(day_to_day[0], sigma=6)
    mean_day_to_day = average_last(average_days(day_to_day, half_life=3), STEPS_PER_DAY)
    values = context.values[:target_count]
    min_value, max_value = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    last_day_observed = context.observed[:target_count, -STEPS_PER_DAY:]
    features = {
        "observed_today": average_last(last_day_observed, STEPS_PER_DAY) - 1,
        "reading_age": np.log1p(last_day_observed[:, ::-1].argmax(axis=1, keepdims=True)),
        "error_scale": _compute_log_ratio(error_scale, std) + 1,
        "error_scale_first": _compute_log_ratio(first_scale, last_scale) + 1,
        "error_scale_hour": _compute_log_ratio(first_scale, error_scale[:, STEPS_PER_HOUR, None]) + 1,
        "error_scale_last": _compute_log_ratio(last_scale, std),
        "spread_ahead": _compute_log_ratio(spread[AHEAD], last_scale),
        "spread_now": _compute_log_ratio(spread[NOW], last_scale),
        "roughness_ahead": _compute_log_ratio(roughness[AHEAD], first_scale),
        "roughness_now": _compute_log_ratio(roughness[NOW], first_scale),
        "neighbour_spread": _compute_log_ratio(neighbours.spread, error_scale) * NEIGHBOUR_TAPER,
        "anomaly_change_spread": _compute_log_ratio(anomaly_change_spread, error_scale),
        "persistence_error": _compute_log_ratio(persistence_error, error_scale),
        "day_to_day": _compute_log_ratio(smooth_days(day_to_day, sigma=6), spread[AHEAD]),
        "last_day_to_day": _compute_log_ratio(last_day_to_day, spread[AHEAD]),
        "mean_day_to_day": _compute_log_ratio(mean_day_to_day, last_scale),
        "anomaly_persistence": anomaly_persistence,
        "level_ahead": (mean_profile[AHEAD] - mean_level) / std,
        "level_now": (mean_profile[NOW] - mean_level) / std,
        "last_value": (last_value - mean_level) / std,
        "distance_to_min": _compute_log_ratio(last_value - min_value, std) / 2,
        "distance_to_max": _compute_log_ratio(max_value - last_value, std) / 2,
        "slope_ahead": np.arcsinh(slope[AHEAD] / first_scale),
    }
    for name in ("yesterday", "two_days", "two_weeks", "median_7"):
        errors = abs(last_day - profiles[name][PAST])
        features[f"{name}_error_24h"] = _compute_log_ratio(average_last(errors, STEPS_PER_DAY), last_scale)
        features[f"{name}_error_3h"] = _compute_log_ratio(average_last(errors, 3 * STEPS_PER_HOUR), spread[NOW])
    return predictions, features | _build_difference_features(context, target_count, first_scale)


def _build_difference_features(context: ContextWindow, target_count: int, scale: Array) -> NamedArrays:
    """Describe the row-to-row differences: their size relative to `scale`, autocorrelation and burstiness."""
    differences = np.diff(context.values[:target_count])
    magnitudes = abs(differences)
    features = {
        f"roughness_{window}": _compute_log_ratio(average_last(magnitudes, window), scale) for window in (6, 18, 144)
    }
    for period, row_count in {"context": context.values.shape[1], "4h": 4 * STEPS_PER_HOUR}.items():
        window = differences[:, None, -row_count:]
        sum_of_squares = np.vecdot(window, window) + (0.1 * scale) ** 2
        for lag in (1, 2, 3):
            features[f"acf_{period}_{lag}"] = 2 * np.vecdot(window[..., lag:], window[..., :-lag]) / sum_of_squares
        # The ratio of the mean magnitude to the RMS is low where a few bursts dominate.
        magnitude_sum = magnitudes[:, -row_count:].sum(axis=1, keepdims=True)
        features[f"burstiness_{period}"] = 4 * magnitude_sum / np.sqrt(sum_of_squares * row_count) - 2.5
    return features


def _compute_log_ratio(values: Array, reference: Array) -> Array:
    return np.asarray(np.log(values / reference + 0.05))
