"""The cells against scalar reference implementations, and the LSTM's gradient against finite differences."""

import math

import jax
import numpy as np
import pytest

from cloche.networks import recurrent
from cloche.networks.data import Dataset
from cloche.networks.training import TrainingConfig, fit_network, predict_outputs


def compute_sigmoid(z):
    return 1 / (1 + math.exp(-z))


def compute_affine(inputs, column):
    return math.fsum(a * b for a, b in zip([*inputs, 1], column, strict=True))


def run_reference_lstm(matrix, rows):
    unit_count = matrix.shape[1] // 4
    h, c, states = [0.0] * unit_count, [0.0] * unit_count, []
    for x in rows:
        inputs = [*h, *x]
        for j in range(unit_count):
            i, f, o, g = (compute_affine(inputs, matrix[:, gate * unit_count + j]) for gate in range(4))
            c[j] = compute_sigmoid(f) * c[j] + compute_sigmoid(i) * max(g, 0)
            h[j] = compute_sigmoid(o) * max(c[j], 0)
        states.append(list(h))
    return np.array(states)


def run_reference_gru(input_matrix, state_matrix, rows):
    unit_count = state_matrix.shape[1] // 3
    h, states = [0.0] * unit_count, []
    for x in rows:
        previous = list(h)
        for j in range(unit_count):
            z, r, n = range(j, 3 * unit_count, unit_count)
            update = compute_sigmoid(
                compute_affine(x, input_matrix[:, z]) + compute_affine(previous, state_matrix[:, z])
            )
            reset = compute_sigmoid(
                compute_affine(x, input_matrix[:, r]) + compute_affine(previous, state_matrix[:, r])
            )
            candidate = max(
                compute_affine(x, input_matrix[:, n]) + reset * compute_affine(previous, state_matrix[:, n]), 0
            )
            h[j] = update * previous[j] + (1 - update) * candidate
        states.append(list(h))
    return np.array(states)


def sample_normal(*shape):
    return np.random.default_rng(shape).normal(0, 0.7, shape)


def test_single_lstm_unit_matches_known_values():
    # Every gate is at 1/2, and the candidate is h + 2x: the cell state is 1, then 1/2 + (1/2 + 4) / 2.
    matrix = np.array([[0, 0, 0, 1], [0, 0, 0, 2], [0, 0, 0, 0]], float)
    states = jax.jit(recurrent.apply_lstm_layer)(matrix, np.array([[[1.0]], [[2.0]]]))
    np.testing.assert_allclose(states.ravel(), [0.5, 1.375], rtol=1e-6)


@pytest.mark.parametrize("window", [1, 4, recurrent.MAX_UNROLLED_STEPS + 1])
def test_lstm_states_and_gradients(window):
    matrix, xs, weights = sample_normal(3 + 2 + 1, 12), sample_normal(window, 2, 2), sample_normal(window, 2, 3)

    def run_reference(matrix, xs):
        return np.stack([run_reference_lstm(matrix, rows) for rows in xs.swapaxes(0, 1)], axis=1)

    def estimate_gradient(values, function):
        perturbations = 1e-6 * np.eye(values.size).reshape(-1, *values.shape)
        differences = [
            ((function(values + perturbation) - function(values - perturbation)) * weights).sum()
            for perturbation in perturbations
        ]
        return np.reshape(differences, values.shape) / 2e-6

    @jax.jit
    def run_compiled(matrix, xs):
        states, apply_vjp = jax.vjp(recurrent.apply_lstm_layer, matrix, xs)
        return states, *apply_vjp(weights.astype(np.float32))

    states, d_matrix, d_xs = run_compiled(matrix, xs)
    assert np.count_nonzero(states) > 0
    np.testing.assert_allclose(states, run_reference(matrix, xs), atol=1e-5)
    np.testing.assert_allclose(
        d_matrix, estimate_gradient(matrix, lambda perturbed: run_reference(perturbed, xs)), atol=1e-4
    )
    np.testing.assert_allclose(
        d_xs, estimate_gradient(xs, lambda perturbed: run_reference(matrix, perturbed)), atol=1e-4
    )


def test_gru_states():
    input_matrix, state_matrix, xs = sample_normal(3, 9), sample_normal(4, 9), sample_normal(5, 1, 2)
    expected = run_reference_gru(input_matrix, state_matrix, xs[:, 0])
    assert expected.any()
    np.testing.assert_allclose(
        jax.jit(recurrent.apply_gru_layer)(input_matrix, state_matrix, xs)[:, 0], expected, atol=1e-5
    )


def test_lstm_gru_chains_its_layers():
    weights, x = recurrent.init_lstm_gru(feature_count=2, hidden_size=6, output_count=2, seed=0), sample_normal(1, 5, 2)
    states = run_reference_lstm(weights["lstm"], x[0])
    for layer in ("gru1", "gru2"):
        states = run_reference_gru(weights[f"{layer}.x"], weights[f"{layer}.h"], states)
    dense = [compute_affine(states[-1], column) for column in weights["dense"].T]
    expected = [compute_affine(dense, column) for column in weights["output"].T]
    assert len(dense) == 3
    assert np.abs(expected).min() > 1e-4
    np.testing.assert_allclose(predict_outputs(recurrent.apply_lstm_gru, weights, x)[0], expected, atol=1e-6)


def test_padding_weights_stay_zero_during_training():
    x = sample_normal(70, 2, 3)
    initial_weights = recurrent.init_lstm(feature_count=3, hidden_size=5, output_count=1, seed=0)
    weights = fit_network(
        recurrent.apply_lstm, initial_weights, TrainingConfig(5, 0.05), Dataset(x, x[:, 0, :1])
    ).weights
    gates = weights["lstm"].reshape(16 + 3 + 1, 4, 16)
    assert not gates[..., 5:].any()
    assert not gates[5:16].any()
    assert not weights["output"][5:16].any()
    assert not np.allclose(weights["lstm"], initial_weights["lstm"], atol=0.01)


@pytest.mark.parametrize(
    ("hidden_size", "padded_size"), [(1, 16), (16, 16), (17, 32), (97, 100), (100, 100), (101, 112)]
)
def test_padded_sizes(hidden_size, padded_size):
    assert recurrent.init_lstm(3, hidden_size, 1, seed=0)["lstm"].shape == (padded_size + 4, 4 * padded_size)
