from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from cloche.networks.data import Dataset
from cloche.networks.population import Population, Trial
from cloche.networks.recurrent import apply_lstm, init_lstm, select_active_lstm_weights
from cloche.networks.training import TrainingConfig, fit_network, fit_vectorised

X = np.random.default_rng(0).normal(size=(50, 3))
Y = X @ [[1.0], [-2.0], [0.5]]
WINDOWS = np.stack([X, X[::-1]], axis=1)
INITIAL_WEIGHTS = {"slopes": np.zeros((3, 1))}
TRAINING = Dataset(X, Y)
# As the slopes grow from zero, this loss first decreases and then increases.
VALIDATION = Dataset(X, Y / 2)
SGD_CONFIG = TrainingConfig(40, 0.05, batch_size=None, update_rule="sgd")


def apply_linear(weights, x):
    return x @ weights["slopes"]


def fit_linear(config, training=TRAINING, validation=None, seed=0):
    return fit_network(apply_linear, INITIAL_WEIGHTS, config, training, validation, seed)


def compute_gradient(slopes):
    return 2 * X.T @ (X @ slopes - Y) / len(Y)


@pytest.mark.parametrize("cosine_decay", [False, True])
def test_gradient_descent_matches_a_reference_implementation(cosine_decay):
    slopes, losses = INITIAL_WEIGHTS["slopes"], []
    for epoch in range(40):
        losses.append(np.mean((X @ slopes - Y) ** 2))
        slopes = slopes - 0.05 * (np.cos(np.pi * epoch / 80) ** 2 if cosine_decay else 1) * compute_gradient(slopes)
    result = fit_linear(replace(SGD_CONFIG, cosine_decay=cosine_decay))
    np.testing.assert_allclose(result.weights["slopes"], slopes, rtol=1e-5)
    np.testing.assert_allclose(result.training_loss, losses, rtol=1e-3)


def test_adam_matches_a_reference_implementation():
    slopes, first_moment, second_moment = INITIAL_WEIGHTS["slopes"], 0, 0
    for step in range(1, 6):
        gradient = compute_gradient(slopes)
        first_moment, second_moment = 0.9 * first_moment + 0.1 * gradient, 0.999 * second_moment + 0.001 * gradient**2
        slopes = slopes - 0.1 * first_moment / (1 - 0.9**step) / (np.sqrt(second_moment / (1 - 0.999**step)) + 1e-7)
    np.testing.assert_allclose(fit_linear(TrainingConfig(5, 0.1, None)).weights["slopes"], slopes, rtol=1e-4)


def test_epoch_uses_every_observed_sample_once():
    y_with_nan = np.where(np.arange(50)[:, None] % 7, Y, np.nan)
    config = TrainingConfig(9, 0, batch_size=8, loss="absolute")
    result = fit_linear(config, Dataset(X, y_with_nan), Dataset(X[:11], Y[:11]))
    np.testing.assert_allclose(result.training_loss, [np.nanmean(np.abs(y_with_nan))] * 9, rtol=1e-5)
    np.testing.assert_allclose(result.validation_loss, [np.abs(Y[:11]).mean()] * 9, rtol=1e-5)


def test_shuffling_depends_only_on_the_seed():
    first, repeated, other = (fit_linear(TrainingConfig(8, 0.01, 8), seed=seed).training_loss for seed in (1, 1, 2))
    assert (first == repeated).all()
    assert (first != other).all()
    assert (fit_linear(TrainingConfig(3, 0.01, 8), seed=1).training_loss == first[:3]).all()


def test_early_stopping_returns_the_best_weights():
    complete = fit_linear(SGD_CONFIG, validation=VALIDATION)
    best_epoch = complete.validation_loss.argmin() + 1
    stopped = fit_linear(replace(SGD_CONFIG, early_stopping_epochs=3), validation=VALIDATION)
    assert len(complete.validation_loss) == 40
    assert len(stopped.validation_loss) == best_epoch + 3 < 40
    expected = fit_linear(replace(SGD_CONFIG, epochs=best_epoch), validation=VALIDATION)
    np.testing.assert_array_equal(stopped.weights["slopes"], expected.weights["slopes"])


def test_target_loss_thresholds_and_divergence_stop_training():
    def compute_losses(**overrides):
        return fit_linear(replace(SGD_CONFIG, **overrides)).training_loss

    losses = compute_losses(target_loss=0.1)
    assert losses[-1] <= 0.1 < losses[-2]
    assert len(compute_losses(loss_thresholds=(np.inf, 100, 0.001))) == 3
    assert len(compute_losses(loss_thresholds=(np.inf, 100))) == 40
    assert np.isinf(compute_losses(learning_rate=1e4)).sum() == 1


def test_vectorised_networks_follow_their_separate_configs():
    configs = [
        SGD_CONFIG,
        replace(SGD_CONFIG, epochs=7, learning_rate=0.01),
        replace(SGD_CONFIG, early_stopping_epochs=2),
    ]
    results = dict(fit_vectorised(apply_linear, [INITIAL_WEIGHTS] * 3, configs, TRAINING, VALIDATION))
    for index, config in enumerate(configs):
        expected = fit_linear(config, validation=VALIDATION)
        np.testing.assert_allclose(results[index].weights["slopes"], expected.weights["slopes"], rtol=1e-5)
        np.testing.assert_allclose(results[index].validation_loss, expected.validation_loss, rtol=1e-3)


def test_finished_network_is_yielded_while_others_still_train():
    configs = [replace(SGD_CONFIG, epochs=2**30), SGD_CONFIG]
    index, result = next(fit_vectorised(apply_linear, [INITIAL_WEIGHTS] * 2, configs, TRAINING))
    assert (index, len(result.training_loss)) == (1, 40)


def test_population_has_the_same_losses_vectorised_as_in_workers(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    dataset = Dataset(WINDOWS, Y)
    trials = [
        Trial(3, TrainingConfig(4, 0.01)),
        Trial(18, TrainingConfig(9, 0.003)),
        Trial(9, TrainingConfig(9, 0.02, loss_thresholds=(np.inf, 0))),
    ]
    population = Population(dataset, dataset, seed=0, size=5)
    separate, vectorised = dict(population.fit_in_workers(trials)), dict(population.fit_vectorised(trials))
    assert sorted(vectorised) == [0, 1, 2]
    assert [len(vectorised[index].validation_loss) for index in range(3)] == [4, 9, 2]
    assert vectorised[0].weights["lstm"].shape != separate[0].weights["lstm"].shape
    for index in range(3):
        np.testing.assert_allclose(vectorised[index].validation_loss, separate[index].validation_loss, rtol=1e-4)


@pytest.fixture
def half_active_weights():
    """An LSTM of 32 units, of which the odd ones have a candidate bias far below zero."""
    weights = init_lstm(3, 32, 1, seed=0)
    weights["lstm"][-1, 3 * 32 :] = np.tile([0.5, -100], 16)
    return weights


def test_unit_is_active_if_any_window_activates_it(half_active_weights):
    weights, x = half_active_weights, WINDOWS.copy()
    assert list(select_active_lstm_weights(x, weights)["output"][0]) == [*range(0, 32, 2), 32]
    weights["lstm"][-1, 3 * 32] = -100
    weights["lstm"][32, 3 * 32 + 31] = 20
    x[-1, 0, 0] = 6
    assert list(select_active_lstm_weights(x, weights)["output"][0]) == [*range(2, 32, 2), 31, 32]


@pytest.mark.parametrize("early_stopping_epochs", [None, 8])
def test_pruning_inactive_units_does_not_change_the_result(half_active_weights, early_stopping_epochs):
    config = TrainingConfig(30, 0.003, early_stopping_epochs=early_stopping_epochs)
    arguments = apply_lstm, half_active_weights, config, Dataset(WINDOWS, Y), Dataset(WINDOWS, Y / 2)
    expected = fit_network(*arguments)
    pruned = fit_network(*arguments, select_active=partial(select_active_lstm_weights, WINDOWS))
    np.testing.assert_allclose(pruned.validation_loss, expected.validation_loss, rtol=1e-4)
    for name, values in expected.weights.items():
        np.testing.assert_allclose(pruned.weights[name], values, atol=1e-4)


def test_pruned_weights_are_frozen_until_selected_again():
    """A chunk has 6 epochs here, so the active weights are selected after epochs 6 and 24."""
    selections = iter([[0, 1], [0, 1, 2]])

    def apply_prunable(weights, x):
        return x[:, : len(weights["slopes"])] @ weights["slopes"]

    def fit_third_slope(epochs, select_active):
        config = TrainingConfig(epochs, 0.01, 8)
        result = fit_network(apply_prunable, INITIAL_WEIGHTS, config, TRAINING, select_active=select_active)
        return result.weights["slopes"][2, 0]

    before_pruning = fit_third_slope(6, None)
    assert fit_third_slope(24, lambda _: {"slopes": ([0, 1],)}) == before_pruning
    assert fit_third_slope(30, lambda _: {"slopes": (next(selections),)}) != before_pruning
