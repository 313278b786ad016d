"""The gating networks: an ensemble of small perceptrons, in NumPy so that a forecast does not load JAX.

A network's inputs are the expert predictions followed by the gating features. Its outputs are a weight for each expert,
followed by the logarithms of the distances down to the 10 % quantile and up to the 90 % quantile. Layer `i` has the
arrays `w{i}` (network, input, output) and `b{i}` (network, 1, output), so the whole ensemble runs in the same calls.
`run_forward_pass` and `compute_gradients` also take JAX arrays, for pretraining.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from cloche.arrays import Array, get_namespace
from cloche.models.contract import Weights

TAIL_COUNT = 2
TAIL_PROBABILITY = 0.1
TAIL_LOSS_WEIGHT = 0.5
LOG_DISTANCE_RANGE = (-6, 4)
MAX_DISTANCE_GRADIENT = 3
"""Caps the gradient of a log distance, so that outliers cannot make it diverge."""
ERROR_SHARPNESS = 20
"""The absolute error is smoothed within about 1 / `ERROR_SHARPNESS` of zero, which stabilises the last steps."""
BATCH_SIZE = 512
FEATURE_NOISE = 0.25
"""The half-width of the uniform noise on the gating features in training, which prevents memorising single days."""
WARMUP_RATE = 20
"""The learning rate warms up over the first 1 / `WARMUP_RATE` of the steps."""


class Examples(NamedTuple):
    expert_predictions: Array
    """(example, expert)"""
    gating_features: Array
    """(example, feature)"""
    labels: Array
    """(example): the true correction, in the unit of `expert_predictions`."""

    @classmethod
    def concatenate(cls, batches: Iterable[Examples]) -> Self:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))


class ForwardPass(NamedTuple):
    median: Array
    """(network, example): the correction."""
    tail_distances: Array
    """(network, example, 2): the distances from `median` to the lower and upper quantiles."""
    layer_inputs: list[Array]


def initialise_layers(
    network_count: int, examples: Examples, hidden_sizes: tuple[int, ...], rng: np.random.Generator
) -> Weights:
    """Return random hidden layers and a zero output layer, sized for `examples`."""
    expert_count, feature_count = examples.expert_predictions.shape[1], examples.gating_features.shape[1]
    layer_sizes = (expert_count + feature_count, *hidden_sizes, expert_count + TAIL_COUNT)
    layers = {}
    for index, (fan_in, fan_out) in enumerate(pairwise(layer_sizes)):
        std = np.sqrt(1 / fan_in) * (index < len(hidden_sizes))
        layers[f"w{index}"] = std * rng.standard_normal((network_count, fan_in, fan_out))
        layers[f"b{index}"] = np.zeros((network_count, 1, fan_out))
    return {key: values.astype(np.float32) for key, values in layers.items()}


def reindex_inputs(
    layers: Weights, expert_indexes: Sequence[int | None], feature_indexes: Sequence[int | None]
) -> Weights:
    """Return `layers` for another list of experts and features.

    Each index is that input's index among the experts, or the features, of `layers`. None gives it zero weights.
    """
    last = len(layers) // 2 - 1
    expert_count = layers[f"b{last}"].shape[-1] - TAIL_COUNT
    inputs = [*expert_indexes, *(None if index is None else expert_count + index for index in feature_indexes)]
    outputs = [*expert_indexes, *range(expert_count, expert_count + TAIL_COUNT)]
    layers = layers | {"w0": _take_or_zero(layers["w0"], inputs, axis=1)}
    return layers | {key: _take_or_zero(layers[key], outputs, axis=2) for key in (f"w{last}", f"b{last}")}


def predict_quantiles(layers: Weights, expert_predictions: Array, gating_features: Array) -> Array:
    """Return (3, ...): the ensemble's mean correction and the distances below and above it, for inputs (..., input)."""
    # In Fortran order, the reshaping copies nothing from `Features`.
    inputs = (values.reshape(-1, values.shape[-1], order="F") for values in (expert_predictions, gating_features))
    median, tail_distances, _ = run_forward_pass(layers, *inputs)
    quantiles = np.vstack([median.mean(axis=0), tail_distances.mean(axis=0).T])
    return quantiles.reshape(3, *expert_predictions.shape[:-1], order="F")


def run_forward_pass(layers: Weights, expert_predictions: Array, gating_features: Array) -> ForwardPass:
    xp = get_namespace(expert_predictions)
    activations = [xp.concatenate([xp.arcsinh(expert_predictions), gating_features], axis=-1)]
    layer_count, dtype = len(layers) // 2, expert_predictions.dtype
    for index in range(layer_count):
        activations.append(activations[-1] @ layers[f"w{index}"].astype(dtype, copy=False))
        activations[-1] += layers[f"b{index}"].astype(dtype, copy=False)
        if index < layer_count - 1:
            activations[-1] = xp.maximum(activations[-1], 0)
    outputs = activations.pop()
    median = xp.vecdot(outputs[..., :-TAIL_COUNT], expert_predictions)
    return ForwardPass(median, xp.exp(outputs[..., -TAIL_COUNT:].clip(*LOG_DISTANCE_RANGE)), activations)


def compute_gradients(layers: Weights, batch: Examples) -> Weights:
    """Return the gradient of each network's mean pinball loss. The tails' losses do not move the median."""
    median, tail_distances, layer_inputs = run_forward_pass(layers, batch.expert_predictions, batch.gating_features)
    xp, errors = get_namespace(median), batch.labels - median
    is_in_tail = xp.stack([-errors, errors], axis=-1) > tail_distances
    median_gradient = xp.tanh(errors * -ERROR_SHARPNESS) / 2
    expert_gradient = median_gradient[..., None] * batch.expert_predictions
    tail_gradient = (
        TAIL_LOSS_WEIGHT * (TAIL_PROBABILITY - is_in_tail) * xp.minimum(tail_distances, MAX_DISTANCE_GRADIENT)
    )
    delta = xp.concatenate([expert_gradient, tail_gradient], axis=-1, dtype=median.dtype) / errors.shape[-1]
    gradients = {}
    for index in reversed(range(len(layer_inputs))):
        gradients[f"w{index}"] = layer_inputs[index].mT @ delta
        gradients[f"b{index}"] = delta.sum(axis=1, keepdims=True)
        if index:
            delta = delta @ layers[f"w{index}"].mT
            delta *= layer_inputs[index] > 0
    return gradients


def train_layers(
    layers: Weights,
    examples: Examples,
    step_count: int,
    learning_rate: float,
    weight_decay: float,
    rng: np.random.Generator,
) -> Weights:
    """Train a copy of `layers` by AdamW (betas 0.9 and 0.99), with linear warm-up and linear decay to zero."""
    layers = {key: values.astype(np.float32) for key, values in layers.items()}
    first_moments = {key: np.zeros_like(values) for key, values in layers.items()}
    second_moments = {key: np.zeros_like(values) for key, values in layers.items()}
    for step in range(1, step_count + 1):
        rows = rng.integers(len(examples.labels), size=BATCH_SIZE)
        rate = learning_rate * min(WARMUP_RATE * step / step_count, 1 - (step - 1) / step_count)
        corrected_rate = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        predictions, features, labels = (values[rows].astype(np.float32) for values in examples)
        features += FEATURE_NOISE * (2 * rng.random(features.shape, np.float32) - 1)
        for key, gradient in compute_gradients(layers, Examples(predictions, features, labels)).items():
            # Adding 1e-20 keeps the moments of unused inputs out of the slow subnormal range.
            first_moments[key] += 0.1 * (gradient - first_moments[key]) + 1e-20
            second_moments[key] += 0.01 * (gradient**2 - second_moments[key]) + 1e-20
            update = corrected_rate * first_moments[key] / (np.sqrt(second_moments[key]) + 1e-7)
            layers[key] -= update + rate * weight_decay * layers[key]
    return layers


def _take_or_zero(values: Array, indexes: Sequence[int | None], axis: int) -> Array:
    padded = np.insert(values, values.shape[axis], 0, axis=axis)
    return padded.take([-1 if index is None else index for index in indexes], axis=axis)
