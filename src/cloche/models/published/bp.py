"""Nonlinear PSO-BP (Guo, Liu, Linghu and Sun) and its baseline, a perceptron trained by back-propagation alone."""

from dataclasses import dataclass, replace

import numpy as np

from cloche.arrays import Array
from cloche.models.contract import Weights
from cloche.models.published.regression import Regression, RegressionForecaster, SwarmRegression
from cloche.models.settings import check_range
from cloche.networks import mlp, readout
from cloche.networks.data import Dataset, compute_rms_radius
from cloche.swarm import CurvedInertia, Optimiser, Pso
lazy from cloche.networks.training import TrainingConfig, fit_network
lazy from cloche.networks.weight_search import SearchConfig, search_hidden_layer, search_weights

MAX_EPOCHS = 100
EARLY_STOPPING_EPOCHS = 8
PAPER_WEIGHT_BOUNDS = (-5.0, 5.0)
PAPER_TARGET_LOSS = 1e-4


@dataclass(frozen=True)
class BpRegression(Regression):
    """Adam on the absolute error, from random weights."""

    hidden: int = 16
    epochs: int | None = None
    """If None, a preliminary run selects the number with the lowest validation loss."""
    learning_rate: float = 0.003
    batch_size: int = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, learning_rate=(1e-6, 10))

    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights:
        weights = self.init_weights(x, y, seed)
        search_history = {"convergence": weights.pop("convergence")} if "convergence" in weights else {}
        return search_history | self.run_backpropagation(weights, Dataset(x, y), seed)

    def init_weights(self, x: Array, y: Array, seed: int) -> Weights:
        """Return the weights that back-propagation starts from."""
        weights = mlp.init_weights(x.shape[1], self.hidden, y.shape[1], seed)
        return weights | {"output": 0 * weights["output"], "offset": np.median(y, axis=0)}

    def run_backpropagation(self, weights: Weights, dataset: Dataset, seed: int) -> Weights:
        config = TrainingConfig(MAX_EPOCHS, self.learning_rate, self.batch_size, loss="absolute")
        epochs = self.epochs
        if epochs is None:
            trial_config = replace(config, early_stopping_epochs=EARLY_STOPPING_EPOCHS)
            training, validation = dataset.split(readout.VALIDATION_FRACTION)
            trial = fit_network(mlp.compute_outputs, weights, trial_config, training, validation, seed)
            epochs = 1 + int(np.nan_to_num(trial.validation_loss, nan=np.inf).argmin())
        return fit_network(mlp.compute_outputs, weights, replace(config, epochs=epochs), dataset, seed=seed).weights

    def predict_outputs(self, weights: Weights, x: Array) -> Array:
        return np.asarray(mlp.compute_outputs(weights, x))


@dataclass(frozen=True)
class PsoBpRegression(BpRegression, SwarmRegression):
    """PSO searches the hidden layer, least squares gives the output layer, and back-propagation refines both."""

    optimiser: str | Optimiser = "pso"

    def init_weights(self, x: Array, y: Array, seed: int) -> Weights:
        # The initial weights must not be fitted to the validation samples that will select the number of epochs.
        training, _ = Dataset(x, y).split(readout.VALIDATION_FRACTION)
        limits = np.full((x.shape[1], self.hidden), 1 / compute_rms_radius(training.x))
        bounds = {"input": (-limits, limits), "bias": (-np.ones(self.hidden), np.ones(self.hidden))}
        random_weights = mlp.init_weights(x.shape[1], self.hidden, 1, seed)
        initial = {name: random_weights[name].clip(low, high) for name, (low, high) in bounds.items()}
        config = self.build_search_config(seed)
        layer = search_hidden_layer(mlp.compute_activations, bounds, training, config, power=2, initial_weights=initial)
        return layer | readout.fit_weights(mlp.compute_activations(layer, training.x), training.y)


@dataclass(frozen=True)
class PaperBp(BpRegression):
    """As published: a sigmoid output, and full-batch gradient descent on the squared error, to `PAPER_TARGET_LOSS`."""

    hidden: int = 5
    epochs: int = 1000
    learning_rate: float = 0.05

    def init_weights(self, x: Array, y: Array, seed: int) -> Weights:
        return mlp.init_weights(x.shape[1], self.hidden, y.shape[1], seed)

    def run_backpropagation(self, weights: Weights, dataset: Dataset, seed: int) -> Weights:
        config = TrainingConfig(
            self.epochs, self.learning_rate, batch_size=None, update_rule="sgd", target_loss=PAPER_TARGET_LOSS
        )
        result = fit_network(mlp.compute_sigmoid_outputs, weights, config, dataset)
        return result.weights | {"descent": result.training_loss}

    def predict_outputs(self, weights: Weights, x: Array) -> Array:
        return np.asarray(mlp.compute_sigmoid_outputs(weights, x))


@dataclass(frozen=True)
class PaperPsoBp(PaperBp, SwarmRegression):
    """As published: PSO searches every weight before back-propagation."""

    optimiser: str | Optimiser = "pso"
    iterations: int = 1000
    factor: float = 0.9
    """The control factor of `CurvedInertia`, for the optimiser "pso"."""
    weight_bounds: tuple[float, float] = PAPER_WEIGHT_BOUNDS

    def build_search_config(self, seed: int) -> SearchConfig:
        config = super().build_search_config(seed)
        return config._replace(optimiser=Pso(CurvedInertia(self.factor))) if self.optimiser == "pso" else config

    def init_weights(self, x: Array, y: Array, seed: int) -> Weights:
        bounds = {
            name: (np.full_like(values, self.weight_bounds[0]), self.weight_bounds[1])
            for name, values in super().init_weights(x, y, seed).items()
        }
        config = self.build_search_config(seed)
        return search_weights(mlp.compute_sigmoid_outputs, bounds, Dataset(x, y), config, power=2)


@dataclass(frozen=True)
class Bp(RegressionForecaster, BpRegression):
    hidden: int = 32
    learning_rate: float = 0.001


@dataclass(frozen=True)
class PsoBp(RegressionForecaster, PsoBpRegression):
    hidden: int = 32
    learning_rate: float = 0.001
    iterations: int = 30
