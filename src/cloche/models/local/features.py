"""Assembling the gating networks' inputs for one forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cloche.arrays import Array
from cloche.models.contract import Task
from cloche.models.local import covariate_features, input_names, target_features
from cloche.models.local.context import AHEAD, NOW, ContextWindow
from cloche.models.local.covariate_features import ZERO_WEATHER_FEATURES, ZERO_WEATHER_PREDICTIONS, WeatherExperts
from cloche.models.local.experts import autoregression
from cloche.models.local.grid import GRID_STEP_S, LEADS, STEPS_PER_DAY, resample_history
from cloche.models.local.input_names import NamedArrays

LEAD_FEATURES = {"lead_log": np.log(LEADS) / 2 - 1, "lead_linear": LEADS / 72 - 1, "lead_inverse": 2 / LEADS}
DAMPING_THRESHOLD = 8
"""Beyond this many error scales an expert's prediction grows as its square root, so no single one can dominate."""


@dataclass(frozen=True)
class Features:
    baseline: Array
    """(lead, target): the last reading plus the change of the mean profile."""
    error_scale: Array
    """(lead, target): the typical size of the error, in the target's unit."""
    expert_predictions: Array
    """(lead, target, expert): each expert's correction to `baseline`, in multiples of `error_scale`."""
    gating_features: Array
    """(lead, target, feature): values of order 1 that describe the situation."""
    extreme_weather_effect: Array
    """(lead, target): the effect of an extreme weather forecast, which bypasses the networks."""


@dataclass(frozen=True)
class FittedExperts:
    """The experts at one start, which give the features with any weather forecast or with none."""

    log_only_features: Features
    weather_experts: WeatherExperts | None

    @classmethod
    def fit(cls, task: Task, history: Array) -> Self:
        """Fit them for a forecast from the last row of `history` (row, column), which is at the task's step."""
        target_count, step_s = len(task.targets), task.step.total_seconds()
        context = ContextWindow.from_rows(resample_history(history, step_s))
        error_scale = autoregression.estimate_error_scale(context, target_count)
        mean_profile = context.mean_profile[:target_count]
        baseline_change = mean_profile[AHEAD] - mean_profile[NOW]

        predictions, features = target_features.build_target_inputs(context, target_count, baseline_change, error_scale)
        predictions.update(ZERO_WEATHER_PREDICTIONS)
        if weather_experts := WeatherExperts.fit(context, task.columns, target_count):
            predictions |= weather_experts.predict_without_forecast()
        features |= LEAD_FEATURES | covariate_features.build_quantity_features(context, task.columns)
        features.update(ZERO_WEATHER_FEATURES)
        for name in input_names.INDOOR_QUANTITIES:
            features[f"is_{name}"] = np.array([[target == name] for target in task.targets])
        features["context_days"] = np.log([context.day_count / 7])
        features["step_ratio"] = np.log([max(step_s / GRID_STEP_S, 1)])
        expert_predictions = _stack_inputs(predictions, input_names.EXPERT_NAMES, target_count)
        log_only_features = Features(
            baseline=(context.values[:target_count, -1:] + baseline_change).T,
            error_scale=error_scale.T,
            expert_predictions=_normalise_predictions(expert_predictions, error_scale).T,
            gating_features=_stack_inputs(features, input_names.FEATURE_NAMES, target_count).T,
            extreme_weather_effect=np.zeros_like(error_scale).T,
        )
        return cls(log_only_features, weather_experts)

    def build_features(self, weather: Array | None) -> Features:
        """`weather` has the future covariates on `STEPS_PER_DAY + 1` grid rows from the start, with NaN if missing."""
        log_only = self.log_only_features
        if weather is None or self.weather_experts is None:
            return log_only
        weather, extreme_effect = self.weather_experts.split_extreme_weather(weather)
        predictions, features = self.weather_experts.build_forecast_inputs(weather)
        error_scale = log_only.error_scale.T
        predictions = {name: _normalise_predictions(values, error_scale) for name, values in predictions.items()}
        return replace(
            log_only,
            expert_predictions=_replace_inputs(log_only.expert_predictions.T, input_names.EXPERT_NAMES, predictions).T,
            gating_features=_replace_inputs(log_only.gating_features.T, input_names.FEATURE_NAMES, features).T,
            extreme_weather_effect=extreme_effect.T,
        )


def _normalise_predictions(predictions: Array, error_scale: Array) -> Array:
    multiples = predictions / error_scale
    return np.asarray(multiples / np.sqrt(1 + abs(multiples) / DAMPING_THRESHOLD))


def _replace_inputs(stacked: Array, names: Sequence[str], inputs: NamedArrays) -> Array:
    """Return a copy of `stacked` (name, target, lead) with `inputs` at their indexes in `names`."""
    stacked = stacked.copy()
    for name, values in inputs.items():
        stacked[names.index(name)] = values
    return stacked


def _stack_inputs(inputs: NamedArrays, names: Sequence[str], target_count: int) -> Array:
    """Return (name, target, lead): `inputs` broadcast and stacked in the order of `names`."""
    stacked = np.empty((len(names), target_count, STEPS_PER_DAY), np.float32)
    for index, name in enumerate(names):
        stacked[index] = inputs[name]
    return stacked
