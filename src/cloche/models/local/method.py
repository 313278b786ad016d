"""`local` as a `Method`: the pretrained gating networks, fine-tuned on one greenhouse."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import safetensors.numpy

from cloche.arrays import Array
from cloche.durations import DAY
from cloche.messages import Message
from cloche.models.contract import Method, Outlook, Task, Weights
from cloche.models.local import network
from cloche.models.local.covariate_features import NORMALISATIONS
from cloche.models.local.examples import sample_examples
from cloche.models.local.features import FittedExperts
from cloche.models.local.grid import CONTEXT_DAYS, resample_from_grid, resample_future
from cloche.models.local.input_names import align_weights, get_layers, pack_layers
from cloche.progress import track_progress
from cloche.quantities import EQUIPMENT, get_family
from cloche.sampling import generate_golden_sequence
from cloche.weather.covariates import select_weather_columns

PRETRAINED_PATH = Path(__file__).with_name("pretrained.safetensors")
"""Written by tools/pretrain.py, from simulated greenhouses only."""

# Indoor light shows the state of screens and lamps.
EQUIPMENT_FAMILIES = (*EQUIPMENT, "par", "light")
MAX_EQUIPMENT_COLUMNS = 12
EXTREME_WEATHER_UNCERTAINTY_RATIO = 3
"""The effect of extreme weather divided by the uncertainty that it adds."""

# Fine-tuning is slight, since a season has few independent days. It does not help with fewer than `CONTEXT_DAYS`.
MIN_CONTEXT_DAYS = 3
STARTS_PER_DAY = 6
MAX_STARTS = 240
MAX_NEW_FITS = 40
"""Limits the distinct starts before the held-out rows. A repeated one samples other leads and weather."""
LEADS_PER_START = 72
TRAINING_STEPS_PER_START = 0.28
RECENCY_HALF_LIFE_DAYS = 30
LEARNING_RATE = 1.5e-4


@dataclass(frozen=True)
class Local(Method):
    uses_weather: ClassVar[bool] = True
    uses_plans: ClassVar[bool] = True
    predicts_spread: ClassVar[bool] = True
    max_calibration_starts: ClassVar[int] = 64

    @property
    def lookback(self) -> pd.Timedelta:
        return CONTEXT_DAYS * DAY

    def select_inputs(self, log: pd.DataFrame, targets: tuple[str, ...]) -> list[str]:
        varying = [name for name in log.columns if log[name].max() > log[name].min()]
        climate = [name for name in varying if name in NORMALISATIONS or name in select_weather_columns(varying)]
        equipment = [name for name in varying if get_family(name) in EQUIPMENT_FAMILIES]
        return climate + equipment[:MAX_EQUIPMENT_COLUMNS]

    def start_training(self) -> Method:
        return _LocalInTraining()

    def fit(self, task: Task, history: pd.DataFrame) -> Weights:
        return align_weights(dict(_load_pretrained_weights()))

    def restore_weights(self, weights: Weights) -> Weights:
        return align_weights(weights)

    def predict(self, task: Task, weights: Weights, history: pd.DataFrame, future: pd.DataFrame | None) -> Outlook:
        step_s = task.step.total_seconds()
        weather = None
        if future is not None:
            weather = pd.DataFrame(resample_future(future.to_numpy(), step_s)).ffill().to_numpy()
        features = self._fit_experts(task, history).build_features(weather)
        correction, below, above = features.error_scale * network.predict_quantiles(
            get_layers(weights), features.expert_predictions, features.gating_features
        )
        center = features.baseline + correction + features.extreme_weather_effect
        uncertainty = features.extreme_weather_effect / EXTREME_WEATHER_UNCERTAINTY_RATIO
        on_grid = center, np.hypot(below, uncertainty), np.hypot(above, uncertainty)
        return Outlook(*(resample_from_grid(values, step_s, task.steps) for values in on_grid))

    def _fit_experts(self, task: Task, history: pd.DataFrame) -> FittedExperts:
        return FittedExperts.fit(task, history.to_numpy())


@dataclass(frozen=True)
class _LocalInTraining(Local):
    """Fitting the experts is most of training's cost, so calibration's fits serve both input modes and fine-tuning."""

    experts_by_start: dict[pd.Timestamp, FittedExperts] = field(default_factory=dict)

    def refit(self, task: Task, history: pd.DataFrame, weights: Weights) -> Weights:
        values, rng = history.to_numpy(), np.random.default_rng(task.seed)
        observed_rows = np.flatnonzero(np.isfinite(values[:, : len(task.targets)]).any(axis=1))
        if len(observed_rows) < CONTEXT_DAYS * task.steps_per_day:
            return weights
        experts_by_row = {history.index.searchsorted(time): experts for time, experts in self.experts_by_start.items()}
        starts = _sample_starts(observed_rows, np.array(list(experts_by_row)), task.steps_per_day, rng)

        def generate_examples() -> Iterator[network.Examples]:
            description = Message("progress.training_model", name="local")
            for start, count in track_progress(Counter(starts).items(), description):
                experts = experts_by_row.get(start) or FittedExperts.fit(task, values[: start + 1])
                yield from (sample_examples(task, values, start, LEADS_PER_START, rng, experts) for _ in range(count))

        examples = network.Examples.concatenate(generate_examples())
        step_count = round(TRAINING_STEPS_PER_START * len(starts))
        layers = network.train_layers(get_layers(weights), examples, step_count, LEARNING_RATE, weight_decay=0, rng=rng)
        return pack_layers(layers)

    def _fit_experts(self, task: Task, history: pd.DataFrame) -> FittedExperts:
        if (start := history.index[-1]) not in self.experts_by_start:
            self.experts_by_start[start] = super()._fit_experts(task, history)
        return self.experts_by_start[start]


def _sample_starts(
    observed_rows: Array, calibration_rows: Array, steps_per_day: int, rng: np.random.Generator
) -> Array:
    """Return the rows to fine-tune from, with repeats, favouring recent ones. Held-out ones are `calibration_rows`."""
    candidates = observed_rows[MIN_CONTEXT_DAYS * steps_per_day : -1]
    cumulative = np.cumsum(0.5 ** ((candidates[-1] - candidates) / (RECENCY_HALF_LIFE_DAYS * steps_per_day)))
    start_count = min(MAX_STARTS, STARTS_PER_DAY * len(candidates) // steps_per_day)
    starts = candidates[cumulative.searchsorted(cumulative[-1] * generate_golden_sequence(start_count, rng.random()))]
    earlier_starts = starts[starts < calibration_rows.min()]
    return np.concatenate(
        [
            np.resize(earlier_starts[:MAX_NEW_FITS], len(earlier_starts)),
            np.resize(rng.permutation(calibration_rows), start_count - len(earlier_starts)),
        ]
    )


@cache
def _load_pretrained_weights() -> Weights:
    return safetensors.numpy.load(PRETRAINED_PATH.read_bytes())
