"""The forecasting scheme that the published methods share.

Each lead is forecast directly, as a change from the latest reading. A linear baseline (see `profile`) predicts the part
that follows the daily profiles. The network reads a window of recent rows and predicts the residual, at geometrically
spaced leads; the other leads are interpolated.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.models.contract import Method, Outlook, Task, Weights
from cloche.models.published.profile import ProfiledHistory, fit_baseline
from cloche.models.published.profile_search import search_analogue_settings
from cloche.models.settings import check_range
from cloche.networks.data import Dataset
from cloche.quantities import EQUIPMENT, get_family

INPUT_FAMILIES = frozenset({"air", "co2", "par", "light", "out", *EQUIPMENT})
MIN_SAMPLES = 4
MAX_SAMPLES = 12_000
MAX_WINDOW = 288
MAX_LEADS = 20
"""With every lead as an output, the many long ones, on which a network only overfits, would dominate the loss."""
RESIDUAL_LIMIT = 10
"""The largest residual that a network may predict, in units of the baseline's mean absolute error."""
KEY_PREFIX = "windows."
PREPROCESSING_KEYS = tuple(KEY_PREFIX + name for name in ("mean", "deviation", "noise", "blend", "spread", "leads"))
"""The keys under which model files store the fields of `Preprocessing`, in order."""
ANALOGUE_KEY = KEY_PREFIX + "analogues"


class Preprocessing(NamedTuple):
    """The fitted values that turn a history into a network's samples, and its outputs into a forecast."""

    mean: Array
    std: Array
    noise_ratios: Array
    baseline_weights: Array
    baseline_error_scale: Array
    lead_indices: Array
    """The steps that the network predicts."""
    analogue_settings: Array | None

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        return cls._make([*(weights[key] for key in PREPROCESSING_KEYS), weights.get(ANALOGUE_KEY)])

    def to_weights(self) -> Weights:
        pairs = zip((*PREPROCESSING_KEYS, ANALOGUE_KEY), self, strict=True)
        return {key: values for key, values in pairs if values is not None}


@dataclass(frozen=True)
class WindowForecaster(Method):
    """A forecaster built on a network that maps windows of features to the baseline's residuals.

    The network's `x` is shaped (sample, window row, feature). Its `y` is shaped (sample, lead * target), and is NaN
    where the reading is missing. Both are float32 and of order 1.
    """

    window: int = 6
    """The number of recent rows that the network reads."""
    tune_profile: bool | None = field(default=None, kw_only=True)
    """Whether to search an analogue profile (see `profile_search`). If None, only methods with an optimiser do."""

    @abstractmethod
    def fit_residuals(self, task: Task, dataset: Dataset) -> Weights:
        """Fit the network. Keys that start with `KEY_PREFIX` are reserved."""

    def refit_residuals(self, task: Task, dataset: Dataset, weights: Weights) -> Weights:
        """Fit the network again on the whole log. A method may start from its earlier `weights`."""
        return self.fit_residuals(task, dataset)

    @abstractmethod
    def predict_residuals(self, weights: Weights, x: Array) -> Array:
        """Return `y` for `x`, with the weights from `fit_residuals`."""

    def estimate_noise_ratios(self, history: pd.DataFrame) -> Array:
        """Return each column's noise ratio for `Kalman`. Zero leaves the column unfiltered."""
        return np.zeros(history.shape[1])

    def select_inputs(self, log: pd.DataFrame, targets: tuple[str, ...]) -> list[str]:
        columns = [name for name in log if get_family(str(name)) in INPUT_FAMILIES and name not in targets]
        return [str(name) for name in columns if log[name].count() > len(log) / 2 and log[name].nunique() > 1]

    def fit(self, task: Task, history: pd.DataFrame) -> Weights:
        check_range(self, window=(1, MAX_WINDOW))
        dataset, preprocessing = self._build_dataset(task, history)
        return self.fit_residuals(task, dataset) | preprocessing.to_weights()

    def refit(self, task: Task, history: pd.DataFrame, weights: Weights) -> Weights:
        dataset, preprocessing = self._build_dataset(task, history, weights.get(ANALOGUE_KEY))
        return self.refit_residuals(task, dataset, _drop_preprocessing(weights)) | preprocessing.to_weights()

    def predict(self, task: Task, weights: Weights, history: pd.DataFrame, future: pd.DataFrame | None) -> Outlook:
        mean, std, noise_ratios, baseline_weights, error_scale, lead_indices, analogues = Preprocessing.from_weights(
            weights
        )
        profiled = ProfiledHistory.from_history(task, history, mean, std, noise_ratios, last_rows=self.window)
        profiled = replace(profiled, analogue_settings=analogues)
        origins, targets = np.array([len(profiled.level) - 1]), slice(len(task.targets))
        scale = error_scale * profiled.volatility[-1, targets]
        y = self.predict_residuals(_drop_preprocessing(weights), self._build_windows(profiled, origins))
        y = np.nan_to_num(y).clip(-RESIDUAL_LIMIT, RESIDUAL_LIMIT).reshape(len(lead_indices), -1)
        residuals = scale * np.column_stack([np.interp(np.arange(task.steps), lead_indices, column) for column in y.T])
        baseline = profiled.predict_baseline(origins, profiled.all_steps, baseline_weights)[0]
        center = profiled.level[-1, targets] + baseline + residuals
        half_width = scale * profiled.compute_time_of_day_scale() * std[targets]
        return Outlook(mean[targets] + center * std[targets], half_width, half_width)

    def _build_dataset(
        self, task: Task, history: pd.DataFrame, analogues: Array | None = None
    ) -> tuple[Dataset, Preprocessing]:
        mean, std = np.nan_to_num(history.mean().to_numpy()), history.std().to_numpy()
        std, noise_ratios = np.where(std > 0, std, 1), self.estimate_noise_ratios(history)
        profiled = ProfiledHistory.from_history(task, history, mean, std, noise_ratios)
        origins = _select_origins(profiled)
        optimiser = getattr(self, "optimiser", None)
        if analogues is None and (optimiser if self.tune_profile is None else self.tune_profile):
            analogues = search_analogue_settings(profiled, origins, optimiser or "random", task.seed)
        profiled = replace(profiled, analogue_settings=analogues)
        baseline_weights, error_scale = fit_baseline(profiled, origins)
        lead_indices = np.unique(np.geomspace(1, task.steps, MAX_LEADS).round().astype(int)) - 1
        changes = profiled.compute_future_changes(origins, lead_indices + 1)
        residuals = changes - profiled.predict_baseline(origins, lead_indices + 1, baseline_weights)
        scale = error_scale[lead_indices] * profiled.volatility[origins, None, : len(task.targets)]
        y = (residuals / scale).reshape(len(origins), -1).astype(np.float32)
        preprocessing = Preprocessing(mean, std, noise_ratios, baseline_weights, error_scale, lead_indices, analogues)
        return Dataset(self._build_windows(profiled, origins), y), preprocessing

    def _build_windows(self, profiled: ProfiledHistory, origins: Array) -> Array:
        rows = origins[:, None] + np.arange(1 - self.window, 1)
        return np.asarray(profiled.build_features().take(rows, axis=0, mode="clip"))


def _drop_preprocessing(weights: Weights) -> Weights:
    return {key: values for key, values in weights.items() if not key.startswith(KEY_PREFIX)}


def _select_origins(profiled: ProfiledHistory) -> Array:
    """Return the rows that have a reading of some target, evenly subsampled to at most `MAX_SAMPLES`."""
    origins = np.flatnonzero(np.isfinite(profiled.measured[:-1, : profiled.target_count]).any(axis=1))
    if len(origins) < MIN_SAMPLES:
        raise InputError("published.too_few_readings")
    return np.asarray(origins[np.linspace(0, len(origins) - 1, min(len(origins), MAX_SAMPLES)).astype(int)])
