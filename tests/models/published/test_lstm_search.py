import logging
import os
from dataclasses import replace

import jax
import numpy as np
import pytest

from cloche.models.published.lstm_search import LstmSearch
from cloche.networks import population, training
from cloche.networks.data import Dataset
from cloche.networks.population import Population
from cloche.networks.recurrent import apply_lstm, init_lstm
from cloche.networks.training import TrainingConfig, fit_network, predict_outputs
from cloche.swarm import Dimension

X = np.random.default_rng(0).random((160, 2, 3))
Y = X[:, 0, :1] * X[:, 1, 1:2]
TRAINING, VALIDATION = Dataset(X[:100], Y[:100]), Dataset(X[100:], Y[100:])
SPACE = {
    "hidden": Dimension(2, 16, integer=True),
    "learning_rate": Dimension(1e-4, 1e-2),
    "epochs": Dimension(20, 60, integer=True),
}
SEARCH = LstmSearch(population=6, iterations=4, space=SPACE)
ORIGINAL_FIT = Population.fit


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOCHE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    return tmp_path / "cache"


def record_trials(monkeypatch, interrupt_after=None, reorder=iter):
    """Patch `Population.fit`, and return a list that receives each trial as it finishes."""
    finished_trials = []

    def fit_and_record(self, trials):
        for index, result in reorder(ORIGINAL_FIT(self, trials)):
            if len(finished_trials) == interrupt_after:
                raise KeyboardInterrupt
            finished_trials.append(trials[index])
            yield index, result

    monkeypatch.setattr(Population, "fit", fit_and_record)
    return finished_trials


@pytest.mark.parametrize(("optimiser", "full"), [("gwo", True), ("gwo", False), ("woa", False), ("pso", False)])
def test_reported_loss_is_that_of_the_best_candidate(optimiser, full):
    result = replace(SEARCH, optimiser=optimiser, full=full).run(TRAINING, VALIDATION)
    hidden_size, learning_rate, epochs = result.best

    def compute_loss(epochs):
        config = TrainingConfig(epochs, learning_rate)
        weights = fit_network(apply_lstm, init_lstm(3, hidden_size, 1, seed=0), config, TRAINING).weights
        return np.mean((predict_outputs(apply_lstm, weights, VALIDATION.x) - VALIDATION.y) ** 2)

    expected = np.mean([compute_loss(epochs - offset) for offset in range(1 if full else 5)])
    assert result.loss == pytest.approx(expected, rel=1e-3)
    assert len({leader.network_key for leader in result.leaders}) == 3
    assert result.loss == result.history[-1] == min(result.history) < VALIDATION.y.var()
    assert result.candidate_count == 24


def test_only_the_default_search_stops_candidates_early(monkeypatch):
    default = SEARCH.run(TRAINING, VALIDATION)
    assert default.trained_epochs < 0.7 * default.requested_epochs
    trials = record_trials(monkeypatch)
    full = replace(SEARCH, full=True).run(TRAINING, VALIDATION)
    assert full.trained_epochs == sum(trial.config.epochs for trial in trials) > default.trained_epochs


def test_no_candidate_is_trained_twice(monkeypatch):
    trials = record_trials(monkeypatch)
    space = {
        "hidden": Dimension(3, 4, integer=True),
        "learning_rate": Dimension(0.01, 0.01),
        "epochs": Dimension(20, 20, integer=True),
    }
    replace(SEARCH, space=space).run(TRAINING, VALIDATION)
    assert sorted(trial.hidden_size for trial in trials) == [3, 4]


def test_interrupted_search_resumes_to_the_same_result(monkeypatch, tmp_path, caplog):
    trials_before = record_trials(monkeypatch, interrupt_after=9)
    with pytest.raises(KeyboardInterrupt):
        SEARCH.run(TRAINING, VALIDATION)
    trials_after = record_trials(monkeypatch)
    with caplog.at_level(logging.INFO, "cloche"):
        resumed = SEARCH.run(TRAINING, VALIDATION)
    assert caplog.text.count("Resuming from the finished candidates") == 1

    monkeypatch.setenv("CLOCHE_CACHE", str(tmp_path / "empty_cache"))
    all_trials = record_trials(monkeypatch, reorder=lambda results: reversed(list(results)))
    assert SEARCH.run(TRAINING, VALIDATION) == resumed
    assert len(trials_before) + len(trials_after) == len(all_trials)
    assert {*trials_before, *trials_after} == set(all_trials)


@pytest.mark.parametrize("full", [False, True])
def test_gpu_search_logs_the_device_compiles_once_and_matches_the_cpu(monkeypatch, tmp_path, caplog, full):
    """Only the device's name is patched, so the CPU runs the vectorised code."""
    search = replace(SEARCH, full=full)
    expected = search.run(TRAINING, VALIDATION)
    monkeypatch.setenv("CLOCHE_CACHE", str(tmp_path / "empty_cache"))
    for module in (population, training):
        monkeypatch.setattr(module, "get_gpu_name", lambda: f"GPU {full}")
    monkeypatch.delattr(Population, "fit_in_workers")
    jax.clear_caches()  # Otherwise an earlier test may have compiled the same shapes.
    with caplog.at_level(logging.INFO, "cloche"), jax.log_compiles():
        result = search.run(TRAINING, VALIDATION)
    assert caplog.text.count(f"Training on the GPU: GPU {full}.") == 1
    assert caplog.text.count("Compiling jit(run_epochs)") == 1
    assert result.best == expected.best
    assert result.trained_epochs == expected.trained_epochs
    assert result.history == pytest.approx(expected.history, rel=1e-2)


def test_corrupt_checkpoints_and_those_of_other_data_are_not_used(cache_directory):
    expected = SEARCH.run(TRAINING, VALIDATION)
    assert SEARCH.run(TRAINING, Dataset(VALIDATION.x, VALIDATION.y + 1)).loss > 10 * expected.loss
    paths = list(cache_directory.glob("searches/*/*"))
    assert paths
    for path in paths:
        path.write_bytes(path.read_bytes()[:-3])
    assert SEARCH.run(TRAINING, VALIDATION) == expected


def test_expired_checkpoints_are_deleted(cache_directory):
    expired = cache_directory / "searches" / "expired"
    expired.mkdir(parents=True)
    os.utime(expired, (0, 0))
    SEARCH.run(TRAINING, VALIDATION)
    assert not expired.exists()
    assert len(list(expired.parent.iterdir())) == 1


def test_unwritable_cache_only_disables_resuming(cache_directory, caplog):
    cache_directory.write_text("not a directory")
    assert np.isfinite(SEARCH.run(TRAINING, VALIDATION).loss)
    assert caplog.text.count("cannot resume") == 1


def test_target_loss_ends_the_search():
    assert replace(SEARCH, target_loss=1.0).run(TRAINING, VALIDATION).candidate_count == 6


def test_chosen_epochs_stay_within_their_bounds_although_earlier_ones_validate_better():
    result = SEARCH.run(TRAINING, Dataset(VALIDATION.x, -VALIDATION.y))
    assert min(leader.epochs for leader in result.leaders) == 20


def test_validation_blocks_are_spread_out_and_separated_from_training():
    training, validation = Dataset(np.arange(60), np.arange(60)).split_blocks(0.15, block_count=3, gap=2)
    assert validation.y.tolist() == [17, 18, 19, 37, 38, 39, 57, 58, 59]
    assert training.y.tolist() == [*range(15), *range(22, 35), *range(42, 55)]
