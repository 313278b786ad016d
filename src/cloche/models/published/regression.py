"""The base classes of the feed-forward methods. Each is a regression that serves as a forecaster or virtual sensor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.messages import Option
from cloche.models.contract import Task, Weights
from cloche.models.published.windows import WindowForecaster
from cloche.models.settings import check_range
from cloche.networks.data import Dataset
from cloche.swarm import Optimiser, get_optimiser
lazy from cloche.networks.weight_search import SearchConfig

MIN_TRAINING_ROWS = 10
MAX_FEATURES = 400
MAX_WEIGHT = 1e6
"""The limit on the bounds of searched weights."""
TRAINING_RESIDUAL_LIMIT = 2
"""In units of the baseline's mean absolute error. Rare, larger residuals would dominate a least-squares fit."""
SETTING_RANGES = frozendict(
    hidden=(1, 512),
    population=(1, 1000),
    iterations=(1, 100_000),
    epochs=(0, 100_000),
    nodes=(1, 32),
    batch_size=(1, 100_000),
)


@dataclass(frozen=True)
class Regression(ABC):
    """A map from `x`, shaped (sample, feature), to `y`, shaped (sample, output). Both are of order 1, without NaN.

    Its fields are its settings. Model and sensor files store their names, so they must not change.
    """

    def __post_init__(self) -> None:
        check_range(self, **{name: bounds for name, bounds in SETTING_RANGES.items() if hasattr(self, name)})

    @abstractmethod
    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights:
        """Fit to samples in chronological order."""

    @abstractmethod
    def predict_outputs(self, weights: Weights, x: Array) -> Array: ...


@dataclass(frozen=True)
class SwarmRegression(Regression):
    """A regression whose weights a swarm optimiser searches."""

    optimiser: str | Optimiser = "woa"
    population: int = 30
    iterations: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        check_optimiser(self.optimiser)

    def build_search_config(self, seed: int) -> SearchConfig:
        return SearchConfig(self.optimiser, self.population, self.iterations, seed)


@dataclass(frozen=True)
class RegressionForecaster(WindowForecaster, Regression):
    """A mixin that makes a `Regression` a forecaster, by flattening each window into one row of features."""

    window: int = 1

    def fit_residuals(self, task: Task, dataset: Dataset) -> Weights:
        x = dataset.x.reshape(len(dataset.x), -1)
        if self.window > 1 and x.shape[1] > MAX_FEATURES:
            option = Option("settings", max(1, MAX_FEATURES // dataset.x.shape[-1]), key="window")
            raise InputError("published.window_too_long", window=self.window, max_features=MAX_FEATURES, option=option)
        # A missing residual becomes zero, which means that the baseline is right.
        y = np.nan_to_num(dataset.y).clip(-TRAINING_RESIDUAL_LIMIT, TRAINING_RESIDUAL_LIMIT)
        return self.fit_weights(x, y, task.seed)

    def predict_residuals(self, weights: Weights, x: Array) -> Array:
        return self.predict_outputs(weights, x.reshape(len(x), -1))


@dataclass(frozen=True, eq=False)
class ColumnEstimator:
    """A fitted regression of one column on others of the same row, all min-max scaled on the training rows."""

    regression: Regression
    target: str
    inputs: tuple[str, ...]
    low: Array = field(repr=False)
    """The training minimum of each input, then of the target."""
    span: Array = field(repr=False)
    """The training ranges, in the same order."""
    weights: Weights = field(repr=False)

    @classmethod
    def fit(cls, regression: Regression, training: pd.DataFrame, target: str, inputs: Sequence[str], seed: int) -> Self:
        """Fit to the rows of `training` that have `target` and all `inputs`."""
        rows = training[[*inputs, target]].dropna().to_numpy(float)
        if len(rows) < MIN_TRAINING_ROWS:
            raise InputError(
                "published.too_few_complete_rows",
                count=len(rows),
                target=target,
                inputs=list(inputs),
                min_count=MIN_TRAINING_ROWS,
            )
        low, span = fit_min_max_scale(rows)
        scaled = (rows - low) / span
        weights = regression.fit_weights(scaled[:, :-1], scaled[:, -1:], seed)
        return cls(regression, target, tuple(inputs), low, span, weights)

    def scale_inputs(self, log: pd.DataFrame) -> Array:
        """Return the inputs of `log`, scaled so that their training range is 0 to 1."""
        scaled: Array = (log[list(self.inputs)].to_numpy(float) - self.low[:-1]) / self.span[:-1]
        return scaled

    def estimate(self, log: pd.DataFrame) -> pd.Series:
        """Return the target for each row of `log`, or NaN where an input is missing."""
        x = self.scale_inputs(log)
        y = self.regression.predict_outputs(self.weights, np.nan_to_num(x))[:, 0] * self.span[-1] + self.low[-1]
        return pd.Series(np.where(np.isfinite(x).all(axis=1), y, np.nan), log.index, name=self.target)


def check_optimiser(optimiser: object) -> None:
    """Raise for an unknown name. A file stores a user's optimiser as a mapping, which only `fit` refuses."""
    if isinstance(optimiser, str):
        get_optimiser(optimiser)


def check_search_settings(settings: Any, *names: str) -> None:
    """Raise if one of the settings `names`, which only a search reads, is changed although `optimiser` is None."""
    for name in names:
        if settings.optimiser is None and getattr(settings, name) != getattr(type(settings), name):
            raise InputError("published.no_optimiser", name=name, option=Option("settings", "gwo", key="optimiser"))


def fit_min_max_scale(values: Array) -> tuple[Array, Array]:
    """Return each column's minimum and range. A constant column gets a range of 1."""
    span = np.ptp(values, axis=0)
    return values.min(axis=0), np.where(span > 0, span, 1)
