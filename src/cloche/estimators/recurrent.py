"""The networks of the recurrent forecasters."""

import math
from dataclasses import dataclass

import numpy as np

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.estimators.base import Regressor
from cloche.models.published.recurrent import Gru, GwoLstm, Lstm, LstmGru
from cloche.swarm import Optimiser

PREDICTION_BATCH_SIZE = 256


@dataclass(kw_only=True, eq=False, repr=False)
class RecurrentRegressor(Regressor):
    """A row of `X` is `window` time steps side by side, the oldest first. Parameters that are None are automatic."""

    window: int = 1
    hidden: int | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int = 32

    def _predict_scaled(self, x: Array) -> Array:
        """Pad to batches of one size, since each size is compiled separately and rounds differently."""
        batches = np.resize(x, (math.ceil(len(x) / PREDICTION_BATCH_SIZE), PREDICTION_BATCH_SIZE, *x.shape[1:]))
        return np.concatenate([self.method_.predict_outputs(self.weights_, batch) for batch in batches])[: len(x)]

    def _scale_inputs(self, x: Array) -> Array:
        """Scale each feature alike at every time step, and shape the result (sample, time step, feature)."""
        if x.shape[1] % self.window:
            raise InputError("published.uneven_window", column_count=x.shape[1], window=self.window)
        low = self.x_low_.reshape(self.window, -1).min(axis=0)
        span = (self.x_low_ + self.x_span_).reshape(self.window, -1).max(axis=0) - low
        scaled: Array = (x.reshape(len(x), self.window, -1) - low) / span
        return scaled


@dataclass(kw_only=True, eq=False, repr=False)
class LstmRegressor(RecurrentRegressor):
    """One LSTM layer."""

    method_class = Lstm


@dataclass(kw_only=True, eq=False, repr=False)
class GruRegressor(RecurrentRegressor):
    """One GRU layer."""

    method_class = Gru


@dataclass(kw_only=True, eq=False, repr=False)
class LstmGruRegressor(RecurrentRegressor):
    """The mean of three networks, each an LSTM layer and two GRU layers. It neither filters nor selects inputs."""

    method_class = LstmGru

    optimiser: str | Optimiser | None = None
    population: int = LstmGru.population
    iterations: int = LstmGru.iterations


@dataclass(kw_only=True, eq=False, repr=False)
class GwoLstmRegressor(RecurrentRegressor):
    """The mean of the three best LSTMs of a search over those hyperparameters that are None."""

    method_class = GwoLstm

    optimiser: str | Optimiser = GwoLstm.optimiser
    population: int = GwoLstm.population
    iterations: int = GwoLstm.iterations
