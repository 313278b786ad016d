"""A perceptron with one hidden layer of tanh units: the papers' BP network."""

import numpy as np

from cloche.networks import readout
from cloche.networks.data import AnyArray, Weights


def init_weights(feature_count: int, hidden_size: int, output_count: int, seed: int) -> dict[str, AnyArray]:
    """Return Glorot-uniform weights and zero biases."""
    rng = np.random.default_rng(seed)

    def sample_glorot(*shape: int) -> AnyArray:
        return np.sqrt(6 / sum(shape)) * rng.uniform(-1, 1, shape)

    return {
        "input": sample_glorot(feature_count, hidden_size),
        "bias": np.zeros(hidden_size),
        "output": sample_glorot(hidden_size, output_count),
        "offset": np.zeros(output_count),
    }


def compute_activations(weights: Weights, x: AnyArray) -> AnyArray:
    return x.__array_namespace__().tanh(x @ weights["input"] + weights["bias"])


def compute_outputs(weights: Weights, x: AnyArray) -> AnyArray:
    return readout.compute_outputs(weights, compute_activations(weights, x))


def compute_sigmoid_outputs(weights: Weights, x: AnyArray) -> AnyArray:
    """Return outputs between 0 and 1, as in the PSO-BP paper."""
    return apply_sigmoid(compute_outputs(weights, x))


def apply_sigmoid(z: AnyArray) -> AnyArray:
    """Compute the logistic function through tanh, which cannot overflow and is faster in XLA than an exponential."""
    return 0.5 * z.__array_namespace__().tanh(0.5 * z) + 0.5
