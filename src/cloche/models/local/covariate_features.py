"""The expert predictions and gating features that come from the other quantities and from a weather forecast.

A `weather` argument is (lead + 1, column) from the start of the forecast on. Its columns are
`select_weather_columns(columns)`, and one that the forecast lacks is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cloche.arrays import Array
from cloche.models.local.context import AHEAD, NOW, PAST, ContextWindow
from cloche.models.local.experts import analogues, weather_response
from cloche.models.local.grid import GRID_STEP_S, LEADS, STEPS_PER_DAY, STEPS_PER_HOUR
from cloche.models.local.input_names import (
    FORECAST_STATISTICS,
    WEATHER_EXPERT_NAMES,
    WEATHER_QUANTITIES,
    NamedArrays,
)
from cloche.models.local.kernels import average_last, smooth_rows
from cloche.quantities import DAYLIGHT_FACTORS, TARGETS
from cloche.weather.bias import correct_initial_bias
from cloche.weather.covariates import select_weather_columns


class Normalisation(NamedTuple):
    center: float
    scale: float


NORMALISATIONS = frozendict(
    air_temp=Normalisation(20, 10),
    air_rh=Normalisation(70, 20),
    co2=Normalisation(550, 250),
    out_temp=Normalisation(12, 10),
    out_rh=Normalisation(70, 20),
    out_radiation=Normalisation(150, 300),
    out_wind=Normalisation(2, 3),
)
"""The quantities that the networks know by name, each in its registered unit."""

EXTREME_CHANGE_RANGE_C = (4, 10)
"""The part of a forecast temperature change that bypasses the networks grows from 0 to 1 over this range."""
# The time constants with which the weather's present anomaly decays.
DAYLIGHT_DECAY_STEPS = 2 * STEPS_PER_HOUR
AIR_DECAY_STEPS = 12 * STEPS_PER_HOUR
ZERO = np.zeros(1, np.float32)
ZERO_WEATHER_PREDICTIONS = frozendict.fromkeys(WEATHER_EXPERT_NAMES, ZERO)
ZERO_WEATHER_FEATURES = frozendict.fromkeys(
    (f"{name}_{statistic}" for statistic in FORECAST_STATISTICS for name in WEATHER_QUANTITIES), ZERO
)


class Source(NamedTuple):
    """The column that supplies a quantity."""

    column_index: int
    unit_factor: float
    """Converts the column to the quantity's unit, such as PAR to W/m²."""


MISSING_SOURCE = Source(0, 0)


def build_quantity_features(context: ContextWindow, columns: Sequence[str]) -> NamedArrays:
    """Describe each named quantity's level, daily cycle and recent anomalies. One without readings gives zeros."""
    sources = _find_sources(context, columns)
    indexes = [sources.get(name, MISSING_SOURCE).column_index for name in NORMALISATIONS]
    factors = np.array([[sources.get(name, MISSING_SOURCE).unit_factor] for name in NORMALISATIONS], np.float32)
    centers, scales = np.array(list(NORMALISATIONS.values()), np.float32).T[..., None]
    last_day, profile = context.days[0, indexes], context.mean_profile[indexes]
    anomalies = (last_day - profile[PAST]) / context.anomaly_scale[indexes]
    cycle = (profile - average_last(profile, 2 * STEPS_PER_DAY)) / context.std[indexes]
    anomaly_hour_ago = average_last(anomalies[:, : 1 - STEPS_PER_HOUR], 3)
    statistics = {
        "available": np.ones_like(factors),
        "value": (last_day[:, -1:] * factors - centers) / scales,
        "mean_ahead": (profile[AHEAD] * factors - centers) / scales,
        "cycle_now": cycle[NOW],
        "cycle_ahead": cycle[AHEAD],
        "anomaly": anomalies[:, -1:],
        "anomaly_change_step": 4 * (anomalies[:, -1:] - anomalies[:, -2:-1]),
        "anomaly_change_hour": 2 * (average_last(anomalies, 2) - anomaly_hour_ago),
        "anomaly_4h": average_last(anomalies, 4 * STEPS_PER_HOUR),
        "anomaly_day": average_last(anomalies, STEPS_PER_DAY),
        "anomaly_yesterday": smooth_rows(anomalies, sigma=6),
    }
    is_available = np.sign(factors)
    return {
        f"{name}_{statistic}": row
        for statistic, values in statistics.items()
        for name, row in zip(NORMALISATIONS, np.arcsinh(values) * is_available, strict=True)
    }


@dataclass(frozen=True)
class WeatherExperts:
    """The experts that read the weather columns. They are fitted once, and then take any weather forecast."""

    context: ContextWindow
    columns: Sequence[str]
    sources: dict[str, Source]
    response: weather_response.WeatherResponse
    extrapolated: Array
    """(source, lead): the expected weather without a forecast."""
    extrapolated_response: Array
    """(target, lead + 1)"""

    @classmethod
    def fit(cls, context: ContextWindow, columns: Sequence[str], target_count: int) -> Self | None:
        """Return None if no weather column has readings."""
        sources = _find_sources(context, columns)
        if not (sources := {name: source for name, source in sources.items() if name in WEATHER_QUANTITIES}):
            return None
        indexes = [source.column_index for source in sources.values()]
        response = weather_response.WeatherResponse.fit(context, target_count, indexes)
        extrapolated = _extrapolate_weather(context, indexes, list(sources))
        return cls(context, columns, sources, response, extrapolated, response.predict(extrapolated))

    @property
    def target_count(self) -> int:
        return len(self.extrapolated_response)

    def predict_without_forecast(self) -> NamedArrays:
        context, response = self.context, self.extrapolated_response
        return {
            "response_extrapolated": response[:, 1:] - context.mean_profile[: self.target_count][AHEAD],
            "response_now": response[:, :1] - context.values[: self.target_count, -1:],
        }

    def build_forecast_inputs(self, weather: Array) -> tuple[NamedArrays, NamedArrays]:
        """Return the predictions and the gating features of the columns that the forecast `weather` has."""
        context, extrapolated, target_count = self.context, self.extrapolated, self.target_count
        names, indexes = list(self.sources), [source.column_index for source in self.sources.values()]
        profile, scales = context.mean_profile[indexes], context.anomaly_scale[indexes]
        last_values = context.values[indexes, -1]
        forecast_indexes = [self.columns.index(name) for name in select_weather_columns(self.columns)]
        weather = weather[:, [forecast_indexes.index(index) for index in indexes]].astype(np.float32)
        is_forecast = np.isfinite(weather).all(axis=0)[:, None]
        corrected = correct_initial_bias(weather, last_values, names, GRID_STEP_S).astype(np.float32)
        corrected, raw = (np.where(is_forecast, values.T, extrapolated) for values in (corrected, weather[1:]))

        corrected_response, raw_response = (self.response.predict(scenario)[:, 1:] for scenario in (corrected, raw))
        similar_days = analogues.predict_from_similar_weather(context, target_count, indexes, corrected)
        predictions = {
            "response_corrected_forecast": corrected_response - self.extrapolated_response[:, 1:],
            "response_raw_forecast": raw_response - corrected_response,
            "similar_weather": similar_days - context.mean_profile[:target_count][AHEAD],
        }
        past_anomalies = context.anomalies[indexes] / scales
        gram = past_anomalies @ past_anomalies.T + 0.05 * past_anomalies.shape[1] * np.eye(len(indexes))
        slopes = np.linalg.solve(gram, past_anomalies @ context.anomalies[:target_count].T)
        innovations, anomalies = (corrected - extrapolated) / scales, (corrected - profile[AHEAD]) / scales
        lag = 2 * STEPS_PER_HOUR
        latest_anomalies = (context.values[indexes, -lag:] - profile[PAST][:, -lag:]) / scales
        unit_scales = [[4 * source.unit_factor / NORMALISATIONS[name].scale] for name, source in self.sources.items()]
        statistics = {
            "forecast_available": np.ones_like(scales),
            "forecast_anomaly": anomalies,
            "forecast_anomaly_lagged": np.concatenate([latest_anomalies, anomalies[:, :-lag]], axis=1),
            "forecast_anomaly_day": average_last(anomalies, STEPS_PER_DAY),
            "forecast_bias": (last_values - weather[0])[:, None] / scales,
            "forecast_innovation": 2 * innovations,
            "forecast_anomaly_scale": np.log(scales * unit_scales) / 2,
        }
        compressed = {statistic: np.arcsinh(values) for statistic, values in statistics.items()}
        features: dict[str, Array] = {}
        for index, name in enumerate(names):
            if is_forecast[index, 0]:
                predictions[f"{name}_regression"] = slopes[index, :, None] * innovations[index]
                features |= {f"{name}_{statistic}": values[index] for statistic, values in compressed.items()}
        return predictions, features

    def split_extreme_weather(self, weather: Array) -> tuple[Array, Array]:
        """Remove a forecast frost or heat wave from `weather`. Return the remainder, and the (target, lead) effect.

        The networks discount part of any forecast change as forecast error, and do not extrapolate beyond their
        training data. A change beyond any likely error is real, so it reaches `air_temp` by the recent sensitivity.
        """
        context, columns = self.context, self.columns
        effect = np.zeros((self.target_count, STEPS_PER_DAY), np.float32)
        if "air_temp" not in columns[: self.target_count] or "out_temp" not in self.sources:
            return weather, effect
        indoor_index, outdoor_index = columns.index("air_temp"), columns.index("out_temp")
        forecast_index = select_weather_columns(columns).index("out_temp")
        last_value = context.values[outdoor_index, -1:]
        corrected = correct_initial_bias(weather[:, [forecast_index]], last_value, ["out_temp"], GRID_STEP_S)[:, 0]
        extrapolated = self.extrapolated[list(self.sources).index("out_temp")]
        innovation = smooth_rows(np.nan_to_num(corrected - extrapolated).astype(np.float32), sigma=STEPS_PER_HOUR)
        extreme_change = innovation * np.interp(abs(innovation), EXTREME_CHANGE_RANGE_C, (0, 1))
        if not extreme_change.any():
            return weather, effect
        remainder = weather.copy()
        remainder[1:, forecast_index] -= extreme_change
        sensitivity = weather_response.estimate_sensitivity(context, indoor_index, outdoor_index)
        effect[indoor_index] = extreme_change * sensitivity
        return remainder, effect


def _extrapolate_weather(context: ContextWindow, indexes: list[int], names: Sequence[str]) -> Array:
    """Return (column, lead): the expected weather without a forecast, the mean profile plus a decaying anomaly."""
    profile, is_daylight = context.mean_profile[indexes], np.array([[name in DAYLIGHT_FACTORS] for name in names])
    decay = np.exp(-LEADS / np.where(is_daylight, DAYLIGHT_DECAY_STEPS, AIR_DECAY_STEPS))
    anomalies = (context.values[indexes, -1:] - profile[NOW]) * decay
    # Daylight has no anomaly at night, so its anomaly scales with its mean level.
    relative_level = (profile[AHEAD] / (abs(profile[NOW]) + context.anomaly_scale[indexes])).clip(0, 2)
    return np.asarray(profile[AHEAD] + anomalies * np.where(is_daylight, relative_level, 1), np.float32)


def _find_sources(context: ContextWindow, columns: Sequence[str]) -> dict[str, Source]:
    """Return the source of each named quantity that has readings. Any daylight column supplies `out_radiation`."""
    sources = {}
    for name in (*TARGETS, *select_weather_columns(columns)):
        if name in columns and context.observed[index := columns.index(name)].any():
            quantity = "out_radiation" if name in DAYLIGHT_FACTORS else name
            sources[quantity] = Source(index, 1 / DAYLIGHT_FACTORS.get(name, 1))
    return sources
