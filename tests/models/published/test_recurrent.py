from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.messages import Option
from cloche.models.contract import Task
from cloche.models.published import recurrent
from cloche.models.published.analogues import AnalogueSettings, PastDays
from cloche.models.published.profile import ProfiledHistory, fit_baseline
from cloche.networks.training import TrainingConfig, fit_network
from cloche.swarm import Pso

COLUMNS = ("air_temp", "out_temp")
TASK = Task(pd.Timedelta("10min"), 144, ("air_temp",), COLUMNS, (), 0)
SCALING = np.array([20.0, 10.0]), np.array([3.0, 5.0])
NO_NOISE = np.zeros(2)


@pytest.fixture
def training_runs(monkeypatch):
    """The config of each training outside a search, with the number of epochs that it ran."""
    runs = []

    def fit_and_record(network, weights, config, *arguments):
        result = fit_network(network, weights, config, *arguments)
        runs.append((config, len(result.training_loss)))
        return result

    monkeypatch.setattr(recurrent, "fit_network", fit_and_record)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    return runs


@pytest.mark.parametrize("noise", [NO_NOISE, np.array([30.0, 2.0])])
@pytest.mark.parametrize("row", [0, 100, 700, 2900])
def test_features_are_causal_and_the_same_in_training_and_forecasting(log, row, noise):
    history = log[list(COLUMNS)].mask(np.random.default_rng(0).random((len(log), 2)) < 0.2)
    in_training = ProfiledHistory.from_history(TASK, history, *SCALING, noise)
    in_forecast = ProfiledHistory.from_history(TASK, history.iloc[: row + 1], *SCALING, noise, last_rows=6)
    analogue_settings = np.array([[1, 3, 0.2, 2]])
    in_training, in_forecast = (
        replace(each, analogue_settings=analogue_settings) for each in (in_training, in_forecast)
    )
    np.testing.assert_allclose(
        in_forecast.build_features()[-6:], in_training.build_features()[: row + 1][-6:], atol=1e-4
    )
    origins = np.array([len(in_forecast.level) - 1])
    np.testing.assert_allclose(
        in_forecast.build_baseline_features(origins, in_forecast.all_steps, 0),
        in_training.build_baseline_features(np.array([row]), in_training.all_steps, 0),
        atol=1e-5,
    )


def test_baseline_extrapolates_a_daily_cycle(log):
    daily_cycle = np.sin(2 * np.pi * np.arange(len(log)) / 144)
    profiled = ProfiledHistory.from_history(
        TASK, pd.DataFrame({"air_temp": 20 + 3 * daily_cycle, "out_temp": 10.0}, log.index), *SCALING, NO_NOISE
    )
    baseline_weights, _ = fit_baseline(profiled, np.arange(2000))
    np.testing.assert_allclose(
        profiled.predict_baseline(np.array([2500]), profiled.all_steps, baseline_weights).ravel(),
        daily_cycle[2501:2645] - daily_cycle[2500],
        atol=0.02,
    )


def test_analogue_profile_follows_the_day_that_matches_or_else_the_recent_days():
    days = np.array([[1, 1, 10, 10], [5, 5, 20, np.nan], [1, 1, np.nan, np.nan]], np.float32)
    past_days = PastDays.from_column(days.ravel(), np.array([9]), period_steps=4, horizon_steps=2, step_hours=6)
    steps = np.arange(3)
    np.testing.assert_allclose(
        past_days.compute_profile(AnalogueSettings(1, 30, 0, 0.1), steps), [[1, 10, 10]], rtol=1e-3
    )
    # Yesterday has twice the weight of the day before.
    halving = AnalogueSettings(1, 0, np.log(2), 0.1)
    np.testing.assert_allclose(past_days.compute_profile(halving, steps), [[11 / 3, 50 / 3, 10]], rtol=1e-3)


def test_tuned_profile_tells_kinds_of_day_apart_and_is_saved(tmp_path):
    rng, hours = np.random.default_rng(0), np.arange(24)
    shapes = np.array([np.sin(2 * np.pi * hours / period) for period in (24, 8, 6)])
    values = 20 + 3 * shapes[rng.integers(3, size=60)].ravel() + rng.normal(0, 0.05, 60 * 24)
    log = pd.DataFrame({"air_temp": values}, pd.date_range("2024-01-01", periods=len(values), freq="h"))
    tuned, untuned = (cloche.train(log, "elm", "3h", hidden=1, tune_profile=value) for value in (True, None))
    assert tuned.record.mae["air_temp"] < 0.8 * untuned.record.mae["air_temp"]
    tuned.save(tmp_path / "model.cloche")
    pd.testing.assert_frame_equal(
        cloche.load(tmp_path / "model.cloche").forecast(log).to_frame(), tuned.forecast(log).to_frame()
    )


def test_ensemble_averages_distinct_networks():
    x = np.random.default_rng(0).random((40, 1, 2))
    weights = recurrent.GwoLstm(hidden=3, epochs=2, learning_rate=0.01).fit_weights(x, x[:, 0, :1], seed=0)
    members = [{name: weights[f"{index}/{name}"] for name in ("lstm", "output")} for index in range(3)]
    outputs = [recurrent.Lstm().predict_outputs(member, x) for member in members]
    assert not np.allclose(outputs[0], outputs[1])
    np.testing.assert_allclose(recurrent.GwoLstm().predict_outputs(weights, x), sum(outputs) / 3, atol=1e-6)


def test_model_trained_with_an_optimiser_instance_loads_and_forecasts(log, tmp_path):
    settings = {"hidden": 3, "epochs": 2, "learning_rate": 0.01, "batch_size": 64, "window": 1}
    model = cloche.train(log.iloc[:400], "gwo-lstm", "10min", optimiser=Pso(lambda progress: 0.5), **settings)
    model.save(tmp_path / "model.cloche")
    pd.testing.assert_frame_equal(
        cloche.load(tmp_path / "model.cloche").forecast(log).to_frame(), model.forecast(log).to_frame()
    )


def test_lstm_gru_refuses_a_search_budget_without_an_optimiser():
    with pytest.raises(cloche.InputError, match="population belongs to a search"):
        recurrent.LstmGru(population=3)


def test_the_network_learns_what_the_daily_profile_cannot(log):
    driver = pd.Series(np.random.default_rng(0).normal(size=len(log)), log.index)
    lagged_log = pd.DataFrame({"air_temp": 20 + driver.shift(1), "out_temp": driver})
    record = cloche.train(lagged_log, "lstm", "10min", hidden=16, window=1).record.loc["air_temp"]
    assert record.mae < 0.7 * driver.abs().mean()


def test_lstm_gru_filters_noisy_sensors_but_not_equipment(log):
    rng = np.random.default_rng(0)
    truth = 20 + 3 * np.sin(2 * np.pi * np.arange(len(log)) / 144)
    history = pd.DataFrame({"air_temp": truth + rng.normal(0, 0.5, len(log)), "vent": rng.random(len(log))}, log.index)
    task = replace(TASK, columns=("air_temp", "vent"))

    def compute_levels(method):
        return ProfiledHistory.from_history(
            task, history, np.zeros(2), np.ones(2), method.estimate_noise_ratios(history)
        ).level

    filtered, raw = compute_levels(recurrent.LstmGru()), compute_levels(recurrent.LstmGru(kalman=False))
    np.testing.assert_allclose(raw, history, rtol=1e-6)
    np.testing.assert_array_equal(filtered[:, 1], raw[:, 1])
    assert np.std(filtered[:, 0] - truth) < 0.7 * np.std(raw[:, 0] - truth)


def test_lstm_gru_selects_inputs_correlated_with_some_target():
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    log = pd.DataFrame({"air_temp": a, "air_rh": b, "out_temp": -a + c, "vent": b + c, "out_wind": c})
    targets = ("air_temp", "air_rh")
    assert recurrent.LstmGru().select_inputs(log, targets) == ["out_temp", "vent", "out_wind"]
    assert recurrent.LstmGru(correlation=0.4).select_inputs(log, targets) == ["out_temp", "vent"]


@pytest.mark.parametrize("model", ["lstm", "gwo-lstm"])
def test_explicit_settings_are_used_and_disable_early_stopping(log, training_runs, model):
    settings = {"hidden": 3, "epochs": 70, "learning_rate": 0.0123, "batch_size": 64, "window": 1}
    cloche.train(log.iloc[:400], model, "10min", **settings)
    config, epochs = training_runs[0]
    assert (epochs, config.learning_rate, config.batch_size) == (70, 0.0123, 64)


def test_search_selects_only_unset_hyperparameters(log, training_runs):
    search_settings = {"optimiser": "woa", "population": 2, "iterations": 2}
    cloche.train(log.iloc[:400], "gwo-lstm", "10min", hidden=3, epochs=70, batch_size=64, window=1, **search_settings)
    config, epochs = training_runs[0]
    assert epochs == 70
    assert config.learning_rate != recurrent.DEFAULT_LEARNING_RATE


def test_divergence_suggests_a_lower_learning_rate():
    with pytest.raises(cloche.InputError, match="diverged at a learning_rate of 0.5") as caught:
        recurrent.check_finite_weights({"output": np.array([np.nan])}, TrainingConfig(1, 0.5))
    assert caught.value.option == Option("settings", "0.05", key="learning_rate")


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden": 0},
        {"epochs": -1},
        {"learning_rate": "nan"},
        {"batch_size": 0},
        {"window": 10**6},
        {"optimiser": "ant"},
    ],
)
def test_invalid_setting_is_named_in_the_error(log, setting):
    with pytest.raises(cloche.InputError, match=next(iter(setting))):
        cloche.train(log, "gwo-lstm", **setting)
