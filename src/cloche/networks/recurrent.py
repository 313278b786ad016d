"""LSTM, GRU and the stacked LSTM-GRU, with ReLU instead of tanh as in the papers.

Each network maps windows shaped (sample, time, feature) to outputs shaped (sample, output). Layers are time-major.
Weights are initialised as in Keras, and a layer's bias is the last row of its matrix.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cloche.arrays import Array
from cloche.networks.data import Network, Weights
from cloche.networks.mlp import apply_sigmoid
from cloche.networks.pruning import WeightIndices

type LstmState = tuple[jax.Array, jax.Array]
"""The hidden state and the cell state, or their gradients."""

HIDDEN_SIZE_MULTIPLE = 16
"""Multiples of this fill a processor's vector registers, and run faster than some sizes just below them."""
PAPER_MAX_HIDDEN_SIZE = 100
"""GWO's candidates accumulate at this upper bound of its search, so it is not padded further."""
MAX_UNROLLED_STEPS = 8
"""Unrolled LSTM steps run a third faster, but their compile time grows with the window."""
ACTIVITY_BATCH_SIZE = 64
"""The states of this many windows fit in a processor's cache."""


def apply_lstm(weights: Weights, x: jax.Array) -> jax.Array:
    """Apply one LSTM layer and a linear output."""
    return _apply_dense(weights["output"], apply_lstm_layer(weights["lstm"], x.swapaxes(0, 1))[-1])


def apply_gru(weights: Weights, x: jax.Array) -> jax.Array:
    """Apply one GRU layer and a linear output."""
    return _apply_dense(weights["output"], apply_gru_layer(weights["gru.x"], weights["gru.h"], x.swapaxes(0, 1))[-1])


def apply_lstm_gru(weights: Weights, x: jax.Array) -> jax.Array:
    """Apply an LSTM layer, two GRU layers, a dense layer and a linear output."""
    states = apply_lstm_layer(weights["lstm"], x.swapaxes(0, 1))
    for layer in ("gru1", "gru2"):
        states = apply_gru_layer(weights[f"{layer}.x"], weights[f"{layer}.h"], states)
    return _apply_dense(weights["output"], _apply_dense(weights["dense"], states[-1]))


def init_lstm(
    feature_count: int, hidden_size: int, output_count: int, seed: int, min_padded_size: int = 0
) -> dict[str, Array]:
    """Return initial weights for `apply_lstm`, padded with zero units so that similar sizes share compiled code.

    A unit whose weights are all zero has no state and, because of its ReLU, no gradient, so padding needs no mask.
    """
    rng = np.random.default_rng(seed)
    padding = get_padded_size(max(hidden_size, min_padded_size)) - hidden_size
    gates = _init_lstm_layer(rng, feature_count, hidden_size).reshape(-1, 4, hidden_size)
    gates = np.pad(np.insert(gates, [hidden_size] * padding, 0, axis=0), ((0, 0), (0, 0), (0, padding)))
    output = np.insert(_init_dense(rng, hidden_size, output_count), [hidden_size] * padding, 0, axis=0)
    return {"lstm": gates.reshape(len(gates), -1), "output": output}


def init_gru(feature_count: int, hidden_size: int, output_count: int, seed: int) -> dict[str, Array]:
    rng = np.random.default_rng(seed)
    layer = _init_gru_layer(rng, "gru", feature_count, hidden_size)
    return layer | {"output": _init_dense(rng, hidden_size, output_count)}


def init_lstm_gru(feature_count: int, hidden_size: int, output_count: int, seed: int) -> dict[str, Array]:
    """Return initial weights for `apply_lstm_gru`. The dense layer has half as many units as the others."""
    rng, dense_size = np.random.default_rng(seed), max(hidden_size // 2, 1)
    return {
        "lstm": _init_lstm_layer(rng, feature_count, hidden_size),
        **_init_gru_layer(rng, "gru1", hidden_size, hidden_size),
        **_init_gru_layer(rng, "gru2", hidden_size, hidden_size),
        "dense": _init_dense(rng, hidden_size, dense_size),
        "output": _init_dense(rng, dense_size, output_count),
    }


class Architecture(NamedTuple):
    network: Network
    init_weights: Callable[[int, int, int, int], dict[str, Array]]
    """Takes the feature count, hidden size, output count and seed."""


LSTM = Architecture(apply_lstm, init_lstm)
GRU = Architecture(apply_gru, init_gru)
LSTM_GRU = Architecture(apply_lstm_gru, init_lstm_gru)


def get_padded_size(hidden_size: int) -> int:
    padded_size = math.ceil(hidden_size / HIDDEN_SIZE_MULTIPLE) * HIDDEN_SIZE_MULTIPLE
    return PAPER_MAX_HIDDEN_SIZE if hidden_size <= PAPER_MAX_HIDDEN_SIZE < padded_size else padded_size


def select_active_lstm_weights(x: Array, weights: Weights) -> WeightIndices:
    """Index the units whose state is nonzero in some window of `x`, with enough others to reach a padded size."""
    row_count, hidden_size = len(weights["lstm"]), len(weights["output"]) - 1
    active = np.asarray(_flag_active_units(weights["lstm"], x))
    units = np.sort(np.argsort(~active, kind="stable")[: get_padded_size(max(active.sum(), 1))])
    gate_columns = (units + hidden_size * np.arange(4)[:, None]).ravel()
    return {"lstm": np.ix_(np.r_[units, hidden_size:row_count], gate_columns), "output": (np.r_[units, hidden_size],)}


@jax.jit
def _flag_active_units(matrix: jax.Array, x: jax.Array) -> jax.Array:
    batches = jnp.resize(x, (math.ceil(len(x) / ACTIVITY_BATCH_SIZE), ACTIVITY_BATCH_SIZE, *x.shape[1:]))
    maxima = jax.lax.map(lambda batch: apply_lstm_layer(matrix, batch.swapaxes(0, 1)).max(axis=(0, 1)), batches)
    return jnp.max(maxima, axis=0) > 0


def apply_gru_layer(input_matrix: jax.Array, state_matrix: jax.Array, xs: jax.Array) -> jax.Array:
    """Return the state after each step. Column blocks are the update gate, reset gate and candidate, as in Keras."""
    hidden_size = state_matrix.shape[1] // 3
    gates, candidate = slice(2 * hidden_size), slice(2 * hidden_size, None)

    def run_step(h: jax.Array, input_terms: jax.Array) -> tuple[jax.Array, jax.Array]:
        state_terms = _apply_dense(state_matrix, h)
        update, reset = jnp.split(apply_sigmoid(input_terms[:, gates] + state_terms[:, gates]), 2, axis=1)
        h = update * h + (1 - update) * jax.nn.relu(input_terms[:, candidate] + reset * state_terms[:, candidate])
        return h, h

    return jax.lax.scan(run_step, jnp.zeros((xs.shape[1], hidden_size), xs.dtype), _apply_dense(input_matrix, xs))[1]


@jax.custom_vjp
def apply_lstm_layer(matrix: jax.Array, xs: jax.Array) -> jax.Array:
    """Return the hidden state after each step.

    The rows of `matrix` multiply the previous state, the input and 1. Its column blocks are the input, forget and
    output gates and the candidate.

    The gradient is hand-written: autodiff accumulates the matrix's gradient at every step, and replacing that with one
    matrix product halves the time on a CPU.
    """
    return _run_lstm_forward(matrix, xs)[0]


def _run_lstm_forward(matrix: jax.Array, xs: jax.Array) -> tuple[jax.Array, Any]:
    hidden_size = matrix.shape[1] // 4

    def run_step(state: LstmState, x: jax.Array, first_row: int = 0) -> tuple[LstmState, Any]:
        h, previous_cell = state
        inputs = jnp.concatenate([h, x, jnp.ones_like(x[:, :1])], axis=1)
        logits = inputs[:, first_row:] @ matrix[first_row:]
        gates, candidate = apply_sigmoid(logits[:, : 3 * hidden_size]), jnp.maximum(logits[:, 3 * hidden_size :], 0)
        input_gate, forget_gate, output_gate = jnp.split(gates, 3, axis=1)
        cell = forget_gate * previous_cell + input_gate * candidate
        h = output_gate * cell  # The cell state is never negative, so it needs no ReLU.
        return (h, cell), (h, inputs, (gates, candidate, previous_cell, cell))

    zeros = jnp.zeros((xs.shape[1], hidden_size), xs.dtype)
    state, first_step = run_step((zeros, zeros), xs[0], first_row=hidden_size)  # A zero state need not be multiplied.
    later_steps = jax.lax.scan(run_step, state, xs[1:], unroll=1 < len(xs) <= MAX_UNROLLED_STEPS)[1]
    states, inputs, activations = jax.tree.map(
        lambda first, later: jnp.concatenate([first[None], later]), first_step, later_steps
    )
    return states, (matrix, inputs, activations)


def _run_lstm_backward(residuals: Any, d_states: jax.Array) -> tuple[jax.Array, jax.Array]:
    matrix, inputs, activations = residuals
    hidden_size = matrix.shape[1] // 4
    recurrent_transposed = matrix[:hidden_size].T

    def run_step(d_next: LstmState, step_values: Any) -> tuple[LstmState, jax.Array]:
        d_output, (gates, candidate, previous_cell, cell) = step_values
        input_gate, forget_gate, output_gate = jnp.split(gates, 3, axis=1)
        d_h = d_next[0] + d_output
        d_cell = d_next[1] + d_h * output_gate
        d_logits = jnp.concatenate(
            [
                d_cell * candidate * input_gate * (1 - input_gate),
                d_cell * previous_cell * forget_gate * (1 - forget_gate),
                d_h * cell * output_gate * (1 - output_gate),
                jnp.where(candidate > 0, d_cell * input_gate, 0),
            ],
            axis=1,
        )
        return (d_logits @ recurrent_transposed, d_cell * forget_gate), d_logits

    zeros, unroll = jnp.zeros_like(d_states[0]), len(inputs) <= MAX_UNROLLED_STEPS
    d_logits = jax.lax.scan(run_step, (zeros, zeros), (d_states, activations), reverse=True, unroll=unroll)[1]
    return jax.lax.collapse(inputs, 0, 2).T @ jax.lax.collapse(d_logits, 0, 2), d_logits @ matrix[hidden_size:-1].T


apply_lstm_layer.defvjp(_run_lstm_forward, _run_lstm_backward)


def _apply_dense(matrix: jax.Array, x: jax.Array) -> jax.Array:
    return x @ matrix[:-1] + matrix[-1]


def _init_dense(rng: np.random.Generator, input_count: int, output_count: int) -> Array:
    """Return Glorot-uniform weights, followed by a row of zero biases."""
    limit = np.sqrt(6 / (input_count + output_count))
    return np.vstack([rng.uniform(-limit, limit, (input_count, output_count)), np.zeros(output_count)])


def _init_orthogonal(rng: np.random.Generator, row_count: int, column_count: int) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((column_count, row_count)))
    matrix: Array = (q * np.sign(r.diagonal())).T
    return matrix


def _init_lstm_layer(rng: np.random.Generator, feature_count: int, hidden_size: int) -> Array:
    state_matrix = _init_orthogonal(rng, hidden_size, 4 * hidden_size)
    matrix = np.vstack([state_matrix, _init_dense(rng, feature_count, 4 * hidden_size)])
    matrix[-1, hidden_size : 2 * hidden_size] = 1  # The forget gate starts open.
    return matrix


def _init_gru_layer(rng: np.random.Generator, name: str, feature_count: int, hidden_size: int) -> dict[str, Array]:
    state_matrix = np.vstack([_init_orthogonal(rng, hidden_size, 3 * hidden_size), np.zeros(3 * hidden_size)])
    return {f"{name}.x": _init_dense(rng, feature_count, 3 * hidden_size), f"{name}.h": state_matrix}
