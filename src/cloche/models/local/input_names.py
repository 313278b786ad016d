"""The names of the gating networks' inputs, which are stored with the weights and bind each weight to its input.

`EXPERT_NAMES` and `FEATURE_NAMES` may grow and may be reordered. Never remove or rename an entry, and never change how
one is computed: saved models depend on it. Weights that lack a name get zeros for it, so their forecasts do not change.
"""

import json
from collections.abc import Sequence

import numpy as np

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.models.contract import Weights
from cloche.models.local import network

type NamedArrays = dict[str, Array]
"""Inputs by name. Each array broadcasts to (target, lead)."""

EXPERT_NAMES_KEY = "expert_names"
FEATURE_NAMES_KEY = "feature_names"

INDOOR_QUANTITIES = ("air_temp", "air_rh", "co2")
WEATHER_QUANTITIES = ("out_temp", "out_rh", "out_radiation", "out_wind")
PROFILE_NAMES = (
    *("yesterday", "two_days", "two_weeks", "similar_now", "similar_today", "median_3", "median_7", "median_14"),
    *("low", "high", "smooth_yesterday", "smooth_two_days", "smooth_median_7"),
)
QUANTITY_STATISTICS = (
    *("available", "value", "mean_ahead", "cycle_now", "cycle_ahead", "anomaly"),
    *("anomaly_change_step", "anomaly_change_hour", "anomaly_4h", "anomaly_day", "anomaly_yesterday"),
)
FORECAST_STATISTICS = (
    *("forecast_available", "forecast_anomaly", "forecast_anomaly_lagged", "forecast_anomaly_day"),
    *("forecast_bias", "forecast_innovation", "forecast_anomaly_scale"),
)
WEATHER_EXPERT_NAMES = (
    *("response_extrapolated", "response_now", "response_corrected_forecast", "response_raw_forecast"),
    "similar_weather",
    *(f"{name}_regression" for name in WEATHER_QUANTITIES),
)

EXPERT_NAMES: tuple[str, ...] = (
    *("error_scale", "baseline_change", "mean_reversion", "median_change", "anomaly_regression", "linear_balance"),
    *("neighbour_change", "neighbour_anomaly_change", "spread", "scaled_anomaly", "persistent_anomaly", "day_anomaly"),
    *("slope_ahead", "slope_now"),
    *(f"{name}_{time}" for name in PROFILE_NAMES for time in ("ahead", "now")),
    *(f"anomaly_{window}" for window in (2, 3, 6, 12, 24, 72, 144)),
    *(f"lag_{lag}" for lag in (1, 2, 3, 6)),
    *WEATHER_EXPERT_NAMES,
)
FEATURE_NAMES: tuple[str, ...] = (
    *("lead_log", "lead_linear", "lead_inverse", "observed_today", "reading_age"),
    *("error_scale", "error_scale_first", "error_scale_hour", "error_scale_last"),
    *("spread_ahead", "spread_now", "roughness_ahead", "roughness_now", "neighbour_spread", "anomaly_change_spread"),
    *("persistence_error", "day_to_day", "last_day_to_day", "mean_day_to_day", "anomaly_persistence"),
    *("level_ahead", "level_now", "last_value", "distance_to_min", "distance_to_max", "slope_ahead"),
    *(
        f"{name}_error_{period}"
        for name in ("yesterday", "two_days", "two_weeks", "median_7")
        for period in ("24h", "3h")
    ),
    *("roughness_6", "roughness_18", "roughness_144"),
    *("acf_context_1", "acf_context_2", "acf_context_3", "burstiness_context"),
    *("acf_4h_1", "acf_4h_2", "acf_4h_3", "burstiness_4h"),
    *(f"{name}_{statistic}" for statistic in QUANTITY_STATISTICS for name in INDOOR_QUANTITIES + WEATHER_QUANTITIES),
    *(f"{name}_{statistic}" for statistic in FORECAST_STATISTICS for name in WEATHER_QUANTITIES),
    *(f"is_{name}" for name in INDOOR_QUANTITIES),
    *("context_days", "step_ratio"),
)


def attach_names(layers: Weights, expert_names: Sequence[str], feature_names: Sequence[str]) -> Weights:
    """Add the names of the inputs of the network `layers`, each list as an array of UTF-8 JSON."""
    names_by_key = {EXPERT_NAMES_KEY: expert_names, FEATURE_NAMES_KEY: feature_names}
    return layers | {key: np.frombuffer(json.dumps(names).encode(), np.uint8) for key, names in names_by_key.items()}


def pack_layers(layers: Weights) -> Weights:
    """Return trained `layers` in their stored form: float16, with the current input names."""
    return attach_names({key: values.astype(np.float16) for key, values in layers.items()}, EXPERT_NAMES, FEATURE_NAMES)


def get_layers(weights: Weights) -> Weights:
    """Return the network layers of `weights`, without the names."""
    return {key: values for key, values in weights.items() if key not in (EXPERT_NAMES_KEY, FEATURE_NAMES_KEY)}


def align_weights(weights: Weights) -> Weights:
    """Reorder stored `weights` to `EXPERT_NAMES` and `FEATURE_NAMES`, with zeros for the inputs that they lack."""
    stored_experts, stored_features = (
        tuple(json.loads(weights[key].tobytes())) for key in (EXPERT_NAMES_KEY, FEATURE_NAMES_KEY)
    )
    if (stored_experts, stored_features) == (EXPERT_NAMES, FEATURE_NAMES):
        return weights
    layers = network.reindex_inputs(
        get_layers(weights), _find_indexes(stored_experts, EXPERT_NAMES), _find_indexes(stored_features, FEATURE_NAMES)
    )
    return attach_names(layers, EXPERT_NAMES, FEATURE_NAMES)


def _find_indexes(stored_names: Sequence[str], current_names: Sequence[str]) -> list[int | None]:
    """Return the index in `stored_names` of each of `current_names`, or None where it is absent."""
    if unknown_names := [name for name in stored_names if name not in current_names]:
        raise InputError("models.unknown_local_inputs", names=unknown_names)
    return [stored_names.index(name) if name in stored_names else None for name in current_names]
