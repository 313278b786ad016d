"""Training examples for the gating networks: the inputs of a past forecast, labelled with what was then measured."""

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.models.contract import Task
from cloche.models.local.features import FittedExperts
from cloche.models.local.grid import GRID_STEP_S, LEADS, resample_future
from cloche.models.local.network import Examples
from cloche.weather.covariates import simulate_forecast

# Neighbouring long leads are highly correlated, so short leads are sampled more often.
LEAD_PROBABILITIES = 1 / (LEADS.astype(float) + 2.5)
LEAD_PROBABILITIES /= LEAD_PROBABILITIES.sum()
WEATHER_PROBABILITY = 0.5
COLUMN_DROPOUT_PROBABILITY = 0.07
"""Some weather forecasts lack some of the quantities."""
MAX_LABEL = 50
MAX_READING_AGE_ROWS = 12


def sample_examples(
    task: Task,
    history: Array,
    start: int,
    lead_count: int,
    rng: np.random.Generator,
    experts: FittedExperts | None = None,
) -> Examples:
    """Sample `lead_count` leads of a forecast from row `start` of `history`, with or without simulated weather.

    `experts` are those of that start, if they have been fitted already.
    """
    target_count = len(task.targets)
    measured = resample_future(history[start:], task.step.total_seconds())
    weather = None
    if task.future_covariates and rng.random() < WEATHER_PROBABILITY:
        measured_weather = measured[:, [task.columns.index(name) for name in task.future_covariates]]
        weather = simulate_forecast(measured_weather, task.future_covariates, pd.Timedelta(seconds=GRID_STEP_S), rng)
        weather[:, rng.random(len(task.future_covariates)) < COLUMN_DROPOUT_PROBABILITY] = np.nan
    features = (experts or FittedExperts.fit(task, history[: start + 1])).build_features(weather)
    residuals = measured[1:, :target_count] - features.baseline - features.extreme_weather_effect
    labels = (residuals / features.error_scale).clip(-MAX_LABEL, MAX_LABEL)
    lead_indexes = rng.choice(len(LEAD_PROBABILITIES), lead_count, p=LEAD_PROBABILITIES)
    recent_targets = history[max(start - MAX_READING_AGE_ROWS, 0) : start + 1, :target_count]
    draws, targets = np.nonzero(np.isfinite(labels[lead_indexes]) & np.isfinite(recent_targets).any(axis=0))
    arrays = (features.expert_predictions, features.gating_features, labels)
    return Examples(*(values[lead_indexes[draws], targets].astype(np.float16) for values in arrays))
