"""The linear output layer that the MLP, the RBF network and the ELM share, and its least-squares fit.

Like those networks, it takes its array namespace from its arguments: training runs it on JAX, and forecasting on NumPy,
which needs no compilation. `activations` are the outputs of the hidden layer, shaped (sample, node).
"""

from typing import NamedTuple

import numpy as np

from cloche.networks.data import AnyArray, Dataset, Weights
from cloche.sampling import generate_golden_sequence

PENALTIES = np.logspace(-7, 2, 19)
"""The ridge penalties per sample to choose from. The largest shrinks the weights almost to zero."""
VALIDATION_FRACTION = 0.2
MAX_VALIDATION_OUTPUTS = 24


class PenaltySelection(NamedTuple):
    validation_mae: float
    penalty: float
    """Per sample."""


def compute_outputs(weights: Weights, activations: AnyArray) -> AnyArray:
    matrix = weights["output"]
    # For one output, XLA fuses a plain sum with the hidden layer, which nearly halves the time of a swarm search.
    product = (matrix * activations.T).sum(axis=0)[:, None] if matrix.shape[1] == 1 else activations @ matrix
    return product + weights.get("offset", 0)


def solve_ridge(x: AnyArray, y: AnyArray, penalty: float) -> AnyArray:
    """Return the b that minimises `|x b - y|² + penalty |b|²`."""
    return np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)


def append_intercept(x: AnyArray) -> AnyArray:
    """Append a column of ones."""
    xp = x.__array_namespace__()
    return xp.concat([x, xp.ones_like(x[:, :1])], axis=1)


def select_penalty(activations: AnyArray, y: AnyArray) -> PenaltySelection:
    """Choose among `PENALTIES` by the MAE on the latest samples of a ridge fit to the earlier ones."""
    training, validation = Dataset(append_intercept(np.asarray(activations, float)), y).split(VALIDATION_FRACTION)
    # One eigendecomposition solves the ridge problem for every penalty.
    eigenvalues, eigenvectors = np.linalg.eigh(training.x.T @ training.x)
    projected_targets, projected_inputs = eigenvectors.T @ (training.x.T @ training.y), validation.x @ eigenvectors
    errors = []
    for penalty in PENALTIES:
        coefficients = projected_targets / (eigenvalues + penalty * len(training.y))[:, None]
        errors.append(abs(projected_inputs @ coefficients - validation.y).mean())
    return PenaltySelection(float(min(errors)), float(PENALTIES[np.argmin(errors)]))


def fit_weights(activations: AnyArray, y: AnyArray) -> dict[str, AnyArray]:
    """Fit the output weights and offset to all samples, with the penalty from `select_penalty`."""
    penalty = select_penalty(activations, subsample_outputs(y)).penalty
    solution = solve_ridge(append_intercept(np.asarray(activations, float)), y, penalty * len(y)).astype(np.float32)
    return {"output": solution[:-1], "offset": solution[-1]}


def subsample_outputs(y: AnyArray) -> AnyArray:
    """Take at most `MAX_VALIDATION_OUTPUTS` columns of `y`. Neighbouring leads are similar, so these suffice."""
    if y.shape[1] <= MAX_VALIDATION_OUTPUTS:
        return y
    return y[:, (generate_golden_sequence(MAX_VALIDATION_OUTPUTS) * y.shape[1]).astype(int)]
