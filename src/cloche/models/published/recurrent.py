"""The recurrent forecasters: `gwo-lstm` and `lstm-gru`, and their baselines `lstm` and `gru`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.messages import Message, Option
from cloche.models.contract import Task, Weights
from cloche.models.published.cleaning import Kalman
from cloche.models.published.lstm_search import (
    ENSEMBLE_SIZE,
    PAPER_SPACE,
    VALIDATION_FRACTION,
    Hyperparameters,
    LstmSearch,
)
from cloche.models.published.regression import check_optimiser, check_search_settings
from cloche.models.published.windows import MAX_WINDOW, WindowForecaster
from cloche.models.settings import check_range
from cloche.networks.data import Dataset
from cloche.networks.recurrent import GRU, LSTM, LSTM_GRU, Architecture
from cloche.networks.training import TrainingConfig, TrainingResult, fit_network, predict_outputs
from cloche.swarm import Dimension, Optimiser

logger = logging.getLogger(__name__)

DEFAULT_HIDDEN_SIZE = 32
DEFAULT_LEARNING_RATE = 0.002
MAX_EPOCHS = 60
EARLY_STOPPING_EPOCHS = 5
REFIT_EPOCHS = 4
SEARCH_SPACE = PAPER_SPACE | {
    "hidden": replace(PAPER_SPACE["hidden"], high=48),
    "learning_rate": replace(PAPER_SPACE["learning_rate"], log=True),
    "epochs": Dimension(2, MAX_EPOCHS, integer=True),
}
"""A forecaster's network overfits within a few epochs, long before the paper's minimum. Each further 16 units
would cost a compilation."""
SETTING_RANGES = frozendict(
    window=(1, MAX_WINDOW),
    hidden=(1, 1024),
    epochs=(1, 100_000),
    learning_rate=(1e-8, 1),
    batch_size=(1, 100_000),
    population=(1, 1000),
    iterations=(1, 1000),
    goal=(0, 100),
    trust=(0, 1),
    correlation=(0, 1),
)


@dataclass(frozen=True)
class RecurrentForecaster(WindowForecaster):
    """A recurrent network, trained by Adam on the absolute error."""

    architecture: ClassVar[Architecture]

    hidden: int | None = None
    """The units in each recurrent layer. If None, `DEFAULT_HIDDEN_SIZE` or a search's result."""
    learning_rate: float | None = None
    """If None, `DEFAULT_LEARNING_RATE` or a search's result."""
    epochs: int | None = None
    """If None, training stops when the validation loss no longer improves."""
    batch_size: int = 128
    trust: float = 0.5
    """The shrinkage factor on the network's output. A log has few distinct days, and networks overfit them."""

    def __post_init__(self) -> None:
        check_settings(self)

    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights:
        """Fit to windows in chronological order. The result includes the learning rate, for `refit_residuals`."""
        if self.epochs:
            result = self._fit_network(self._get_untuned(self.epochs), Dataset(x, y), seed)
        else:
            result = self._fit_with_early_stopping(Dataset(x, y), seed)
        return result.weights | {"learning_rate": np.array([self.learning_rate or DEFAULT_LEARNING_RATE])}

    def predict_outputs(self, weights: Weights, x: Array) -> Array:
        return predict_outputs(self.architecture.network, _drop_learning_rate(weights), x)

    def fit_residuals(self, task: Task, dataset: Dataset) -> Weights:
        return self.fit_weights(dataset.x, dataset.y, task.seed)

    def refit_residuals(self, task: Task, dataset: Dataset, weights: Weights) -> Weights:
        config = self._build_config(min(self.epochs or MAX_EPOCHS, REFIT_EPOCHS), float(weights["learning_rate"][0]))
        network, config = self.architecture.network, replace(config, cosine_decay=True)
        refitted = fit_network(network, _drop_learning_rate(weights), config, dataset, None, task.seed).weights
        check_finite_weights(refitted, config)
        return weights | refitted

    def predict_residuals(self, weights: Weights, x: Array) -> Array:
        return self.trust * self.predict_outputs(weights, x)

    def _get_untuned(self, epochs: int) -> Hyperparameters:
        return Hyperparameters(self.hidden or DEFAULT_HIDDEN_SIZE, self.learning_rate or DEFAULT_LEARNING_RATE, epochs)

    def _build_config(self, epochs: int, learning_rate: float) -> TrainingConfig:
        return TrainingConfig(epochs, learning_rate, self.batch_size, loss="absolute")

    def _fit_with_early_stopping(self, dataset: Dataset, seed: int) -> TrainingResult:
        training, validation = dataset.split(VALIDATION_FRACTION)
        return self._fit_network(self._get_untuned(MAX_EPOCHS), training, seed, validation)

    def _fit_network(
        self,
        network: Hyperparameters,
        training: Dataset,
        seed: int,
        validation: Dataset | None = None,
        *,
        cosine_decay: bool = False,
    ) -> TrainingResult:
        """Train from random weights. A `validation` set enables early stopping."""
        weights = self.architecture.init_weights(training.x.shape[-1], network.hidden_size, training.y.shape[-1], seed)
        config = replace(
            self._build_config(network.epochs, network.learning_rate),
            cosine_decay=cosine_decay,
            early_stopping_epochs=EARLY_STOPPING_EPOCHS if validation else None,
        )
        result = fit_network(self.architecture.network, weights, config, training, validation, seed)
        check_finite_weights(result.weights, config)
        return result


@dataclass(frozen=True)
class RecurrentEnsemble(RecurrentForecaster):
    """The mean of `ENSEMBLE_SIZE` networks, each with its own seed and a learning rate that decays to zero.

    With an `optimiser`, they are the best of a search over those of `hidden`, `learning_rate` and `epochs` that are
    None. The weights of network i have the prefix "i/". Older files have one network, without a prefix.
    """

    optimiser: str | Optimiser | None = None
    population: int = 6
    iterations: int = 3
    full: bool = False
    """Whether every candidate trains for all its epochs."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_search_settings(self, "population", "iterations", "full")

    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights:
        return self._fit_members(self._select_networks(Dataset(x, y), seed), Dataset(x, y), seed)

    def refit_residuals(self, task: Task, dataset: Dataset, weights: Weights) -> Weights:
        networks = [
            Hyperparameters(int(size), rate, int(epochs)) for size, rate, epochs in weights["networks"].tolist()
        ]
        return self._fit_members(networks, dataset, task.seed)

    def predict_outputs(self, weights: Weights, x: Array) -> Array:
        if "networks" not in weights:
            return super().predict_outputs(weights, x)
        members = [
            {key.removeprefix(f"{index}/"): values for key, values in weights.items() if key.startswith(f"{index}/")}
            for index in range(len(weights["networks"]))
        ]
        return np.asarray(
            np.mean([predict_outputs(self.architecture.network, member, x) for member in members], axis=0)
        )

    def _fit_members(self, networks: Sequence[Hyperparameters], dataset: Dataset, seed: int) -> Weights:
        networks = [networks[index % len(networks)] for index in range(ENSEMBLE_SIZE)]
        weights = {"networks": np.array(networks)}
        for index, network in enumerate(networks):
            member = self._fit_network(network, dataset, ENSEMBLE_SIZE * seed + index, cosine_decay=True).weights
            weights |= {f"{index}/{key}": values for key, values in member.items()}
        return weights

    def _select_networks(self, dataset: Dataset, seed: int) -> list[Hyperparameters]:
        fixed = {name: value for name in SEARCH_SPACE if (value := getattr(self, name)) is not None}
        if self.optimiser is None or len(fixed) == len(SEARCH_SPACE):
            if self.epochs:
                return [self._get_untuned(self.epochs)]
            losses = self._fit_with_early_stopping(dataset, seed).validation_loss
            best_epoch = 1 + int(np.nan_to_num(losses, nan=np.inf).argmin())
            return [self._get_untuned(best_epoch + 1)]  # The decay makes the last epoch count for little.
        search = LstmSearch(
            self.optimiser,
            self.population,
            self.iterations,
            full=self.full or "epochs" in fixed,
            seed=seed,
            space=SEARCH_SPACE
            | {name: Dimension(value, value, SEARCH_SPACE[name].integer) for name, value in fixed.items()},
            base_config=self._build_config(epochs=0, learning_rate=0),
            early_stopping_epochs=EARLY_STOPPING_EPOCHS,
            architecture=self.architecture,
        )
        result = search.run(*dataset.split(VALIDATION_FRACTION))
        hidden_size, learning_rate, epochs = result.best
        logger.info(Message("published.search_result", hidden=hidden_size, learning_rate=learning_rate, epochs=epochs))
        return result.leaders


@dataclass(frozen=True)
class Lstm(RecurrentForecaster):
    """One LSTM layer."""

    architecture = LSTM


@dataclass(frozen=True)
class Gru(RecurrentForecaster):
    """One GRU layer."""

    architecture = GRU


@dataclass(frozen=True)
class LstmGru(RecurrentEnsemble):
    """An LSTM layer and two GRU layers, on Kalman-filtered inputs that are selected by correlation (Qiao et al.)."""

    architecture = LSTM_GRU

    window: int = 16
    kalman: bool = True
    correlation: float = 0.0
    """The minimum Pearson |r| of an input with some target. The paper's "medium" starts at 0.4."""

    def select_inputs(self, log: pd.DataFrame, targets: tuple[str, ...]) -> list[str]:
        columns = super().select_inputs(log, targets)
        correlations = log[[*targets, *columns]].corr()[list(targets)].abs().fillna(0)
        return [name for name in columns if correlations.loc[name].max() >= self.correlation]

    def estimate_noise_ratios(self, history: pd.DataFrame) -> Array:
        ratios = Kalman.fit(select_smooth_columns(history)).noise if self.kalman else {}
        return np.array([ratios.get(name, 0.0) for name in history.columns])


@dataclass(frozen=True)
class GwoLstm(RecurrentEnsemble):
    """LSTMs whose hyperparameters the grey wolf optimiser selects (Mao et al.)."""

    architecture = LSTM

    optimiser: str | Optimiser = "gwo"


def check_settings(settings: object) -> None:
    """Validate the settings of a recurrent method or study against `SETTING_RANGES` and the optimisers' names."""
    check_range(settings, **{name: bounds for name, bounds in SETTING_RANGES.items() if hasattr(settings, name)})
    check_optimiser(getattr(settings, "optimiser", None))


def select_smooth_columns(log: pd.DataFrame) -> pd.DataFrame:
    """Return the columns in which a jump is noise. In equipment, rain and wind direction, jumps are real."""
    return log.filter(regex="^(air_|co2|par|light|out_(?!rain|wind_direction))")


def check_finite_weights(weights: Weights, config: TrainingConfig) -> None:
    """Raise `InputError` if training with `config` left any of `weights` non-finite."""
    if not all(np.isfinite(values).all() for values in weights.values()):
        option = Option("settings", f"{config.learning_rate / 10:g}", key="learning_rate")
        raise InputError("published.training_diverged", learning_rate=config.learning_rate, option=option)


def _drop_learning_rate(weights: Weights) -> Weights:
    return {key: values for key, values in weights.items() if key != "learning_rate"}
