"""Fitting a network's weights with a swarm optimiser. The whole search is one compiled loop."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cloche.networks import readout
from cloche.networks.data import AnyArray, Dataset, Network, Weights, subsample_rows
from cloche.networks.runtime import enable_compilation_cache
from cloche.swarm import Optimiser, compiled

type Bounds = Mapping[str, tuple[AnyArray, AnyArray]]
"""The lower and upper bounds of each weight array. The lower bound gives its shape; the upper may broadcast to it."""
type WeightShapes = tuple[tuple[str, tuple[int, ...]], ...]

MAX_CROSS_VALIDATION_ROWS = 1500
MIN_PENALTY = 1e-4
"""Per sample. With less, the ridge solution is unreliable in single precision."""

enable_compilation_cache()


class SearchConfig(NamedTuple):
    """The arguments of `compiled.minimise` with the same names."""

    optimiser: str | Optimiser
    population: int
    iterations: int
    seed: int
    oversample: int = 1


@dataclass(frozen=True)
class TrainingLoss:
    """A fitness function: the mean of `|error| ** power`. It is hashable, so equal searches share compiled code."""

    network: Network
    shapes: WeightShapes
    power: int

    def __call__(self, vector: AnyArray, data: tuple[AnyArray, AnyArray, AnyArray]) -> AnyArray:
        x, y, penalty = data
        predictions = self.predict(_unflatten_weights(vector, self.shapes), x, y, penalty)
        # A trailing axis of length one would make XLA's loop three times slower.
        return (abs(predictions.ravel() - y.ravel()) ** self.power).mean()

    def predict(self, weights: Weights, x: AnyArray, y: AnyArray, penalty: AnyArray) -> AnyArray:
        return self.network(weights, x)


@dataclass(frozen=True)
class CrossValidationLoss(TrainingLoss):
    """The two-fold cross-validation loss of a ridge readout on the hidden layer `network`.

    With the training loss as its fitness, a swarm finds hidden layers that overfit.
    """

    def predict(self, weights: Weights, x: AnyArray, y: AnyArray, penalty: AnyArray) -> AnyArray:
        activations = readout.append_intercept(self.network(weights, x))
        folds = slice(len(y) // 2), slice(len(y) // 2, None)
        first_readout, second_readout = (_solve_ridge(activations[fold], y[fold], penalty) for fold in folds)
        return jnp.concat([activations[folds[0]] @ second_readout, activations[folds[1]] @ first_readout])


def search_weights(
    network: Network,
    bounds: Bounds,
    dataset: Dataset,
    config: SearchConfig,
    *,
    power: int,
    initial_weights: Sequence[Weights] = (),
) -> dict[str, AnyArray]:
    """Return the weights within `bounds` that minimise `TrainingLoss`, and its history under "convergence".

    `initial_weights` replace the first random candidates.
    """
    return _minimise_loss(TrainingLoss(network, _get_shapes(bounds), power), bounds, dataset, config, initial_weights)


def search_hidden_layer(
    layer: Network, bounds: Bounds, dataset: Dataset, config: SearchConfig, *, power: int, initial_weights: Weights
) -> dict[str, AnyArray]:
    """Return the weights of `layer` that minimise `CrossValidationLoss`, and its history under "convergence".

    `initial_weights` join the first population, and every candidate uses the ridge penalty selected for them.
    """
    x = subsample_rows(dataset.x, MAX_CROSS_VALIDATION_ROWS)
    y = subsample_rows(readout.subsample_outputs(dataset.y), MAX_CROSS_VALIDATION_ROWS)
    penalty = max(readout.select_penalty(layer(initial_weights, x), y).penalty, MIN_PENALTY) * len(y) / 2
    loss = CrossValidationLoss(layer, _get_shapes(bounds), power)
    return _minimise_loss(loss, bounds, Dataset(x, y), config, [initial_weights], penalty)


def _minimise_loss(
    loss: TrainingLoss,
    bounds: Bounds,
    dataset: Dataset,
    config: SearchConfig,
    initial_weights: Sequence[Weights],
    penalty: float = 0.0,
) -> dict[str, AnyArray]:
    low = _flatten_weights({name: low for name, (low, _) in bounds.items()}, loss.shapes)
    high = _flatten_weights({name: high for name, (_, high) in bounds.items()}, loss.shapes)
    data = np.asarray(dataset.x, np.float32), np.asarray(dataset.y, np.float32), np.float32(penalty)
    start = [_flatten_weights(weights, loss.shapes) for weights in initial_weights] or None
    result = compiled.minimise(loss, low, high, data=data, start=start, **config._asdict())
    return _unflatten_weights(result.best, loss.shapes) | {"convergence": result.history}


def _get_shapes(bounds: Bounds) -> WeightShapes:
    return tuple((name, np.shape(low)) for name, (low, _) in bounds.items())


def _flatten_weights(weights: Weights, shapes: WeightShapes) -> AnyArray:
    return np.concatenate([np.broadcast_to(weights[name], shape).ravel() for name, shape in shapes])


def _unflatten_weights(vector: AnyArray, shapes: WeightShapes) -> dict[str, AnyArray]:
    weights, offset = {}, 0
    for name, shape in shapes:
        weights[name] = vector[offset : offset + math.prod(shape)].reshape(shape)
        offset += math.prod(shape)
    return weights


def _solve_ridge(x: AnyArray, y: AnyArray, penalty: AnyArray) -> AnyArray:
    """Compute `readout.solve_ridge` by Gauss-Jordan elimination. A positive definite matrix needs no pivoting.

    JAX's solvers submit a batch to its thread pool and block, so two at once deadlock a pool of two threads.
    """
    column_count = x.shape[1]

    def eliminate_column(index: AnyArray, system: AnyArray) -> AnyArray:
        pivot_row = system[index] / system[index, index]
        return (system - system[:, index, None] * pivot_row).at[index].set(pivot_row)

    system = x.T @ jnp.concat([x, y], axis=1) + penalty * jnp.eye(column_count, column_count + y.shape[1])
    return jax.lax.fori_loop(0, column_count, eliminate_column, system)[:, column_count:]
