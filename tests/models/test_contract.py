"""The contract of every model. A method is tested here as soon as it is in the catalog."""

import os

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.evaluate.backtest import score
from cloche.models.calibration.hindcast import Hindcast
from cloche.models.catalog import METHODS
from cloche.models.chronos import has_pretrained_extra

# Settings that keep a model's training short.
FAST_SETTINGS = {
    "gwo-lstm": {"hidden": 16, "population": 3, "iterations": 2},
    "lstm": {"hidden": 16},
    "gru": {"hidden": 8, "epochs": 2},
    "lstm-gru": {"hidden": 8, "epochs": 2, "window": 3},
    "chronos2": {"context_days": 1},
}
HORIZON = "6h"
STEP_COUNT = 36
TRAINING_ROWS = 7 * 144
START_ROW = 9 * 144 + 50


@pytest.fixture(scope="module", params=METHODS)
def name(request):
    if request.param == "chronos2" and not has_pretrained_extra() and not os.environ.get("CI"):
        pytest.skip("the pretrained extra is not installed")
    return request.param


@pytest.fixture(scope="module")
def log_with_gaps(log):
    """A log with random gaps, a day-long outage, and an RH that is often saturated at 100 %."""
    log_with_gaps = log.assign(air_rh=(log.air_rh + 12).clip(upper=100))
    log_with_gaps = log_with_gaps.mask(np.random.default_rng(0).random(log_with_gaps.shape) < 0.03)
    log_with_gaps.iloc[300:450] = np.nan
    return log_with_gaps


def train_model(name, log, seed=1):
    return cloche.train(log.iloc[:TRAINING_ROWS], name, HORIZON, seed=seed, **FAST_SETTINGS.get(name, {}))


@pytest.fixture(scope="module")
def model(name, log_with_gaps):
    return train_model(name, log_with_gaps)


@pytest.fixture(scope="module", params=["log", "weather"])
def weather(request, log):
    return log.filter(like="out_").interpolate().iloc[::6] if request.param == "weather" else None


def assert_valid_forecast(table, start):
    assert list(table.index) == list(pd.date_range(start, periods=STEP_COUNT + 1, freq="10min")[1:])
    assert np.isfinite(table).all(axis=None)
    for name in ("air_temp", "air_rh", "co2", "vpd", "dew_point", "humidity_deficit"):
        assert (table[f"{name}_lower"] <= table[name]).all()
        assert (table[name] <= table[f"{name}_upper"]).all()
    assert table.air_rh_lower.min() >= 0
    assert table.air_rh_upper.max() <= 100
    assert table.air_temp.between(-10, 50).all()


@pytest.mark.parametrize("start", [START_ROW, START_ROW + 40, START_ROW + 90])
def test_forecast_is_complete_ordered_and_physical(model, log_with_gaps, weather, start):
    forecast = model.forecast(log_with_gaps.iloc[:start], weather)
    assert_valid_forecast(forecast.to_frame(), log_with_gaps.index[start - 1])
    humidity = forecast.paths(50)["air_rh"]
    assert humidity.shape == (STEP_COUNT, 50)
    assert ((humidity >= 0) & (humidity <= 100)).all(axis=None)


@pytest.mark.parametrize(
    "gap_pattern", ["last two hours", "yesterday", "other columns", "all but the last rows", "short"]
)
def test_gaps_in_recent_history_give_a_valid_forecast(model, log, weather, gap_pattern):
    history = log.iloc[:START_ROW].interpolate()
    if gap_pattern == "last two hours":
        history.iloc[-12:] = np.nan
    elif gap_pattern == "yesterday":
        history.iloc[-200:-3] = np.nan
    elif gap_pattern == "other columns":
        history[history.columns.difference(model.task.targets)] = np.nan
    elif gap_pattern == "all but the last rows":
        history.iloc[:-2] = np.nan
    else:
        history = history.iloc[-1:]
    assert_valid_forecast(model.forecast(history, weather).to_frame(), history.index[-1])


def test_same_seed_gives_the_same_forecast(name, model, log_with_gaps):
    history = log_with_gaps.iloc[:START_ROW]
    pd.testing.assert_frame_equal(
        train_model(name, log_with_gaps).forecast(history).to_frame(), model.forecast(history).to_frame()
    )


def test_earlier_calls_do_not_change_a_forecast(model, log_with_gaps, weather):
    expected = model.forecast(log_with_gaps.iloc[:START_ROW], weather)
    model.forecast(0.5 * log_with_gaps, level=0.5).paths(3)
    actual = model.forecast(log_with_gaps.iloc[:START_ROW], weather)
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame(), check_exact=True)
    pd.testing.assert_frame_equal(actual.paths(9)["co2"], expected.paths(9)["co2"], check_exact=True)


def test_later_rows_do_not_change_a_hindcast(model, log):
    history = log[list(model.task.columns)].interpolate()
    altered = history.copy()
    altered.iloc[START_ROW + 1 :] *= 0.5
    starts = np.array([START_ROW, START_ROW + 200])
    expected, actual = (
        Hindcast(model.task, frame, starts, day_count=1).predict_starts(model.members[0], [None, None])
        for frame in (history, altered)
    )
    np.testing.assert_array_equal(np.stack(actual)[:, 0], np.stack(expected)[:, 0])
    # The second start follows the altered rows, which shows that they matter once they are visible.
    assert not np.array_equal(actual.center[1], expected.center[1])


def test_later_rows_do_not_change_a_backtest(model, log):
    # The targets end at START_ROW, so every scored forecast starts before it. The other columns change from there on.
    original = log.iloc[: START_ROW + 144].interpolate()
    original.loc[original.index[START_ROW + 1] :, list(model.task.targets)] = np.nan
    altered = original.copy()
    altered.loc[altered.index[START_ROW] :, altered.columns.difference(model.task.targets)] *= 0.5
    expected, actual = (score(model, frame, since=log.index[START_ROW - 2]) for frame in (original, altered))
    assert list(expected.index) == list(model.task.targets)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_arguments_are_not_modified(model, log_with_gaps, weather):
    history = log_with_gaps.iloc[:START_ROW].copy()
    model.forecast(history, weather)
    pd.testing.assert_frame_equal(history, log_with_gaps.iloc[:START_ROW])


def test_higher_level_widens_the_interval(model, log_with_gaps):
    narrow, wide = (model.forecast(log_with_gaps.iloc[:START_ROW], level=level).to_frame() for level in (0.5, 0.95))
    assert (wide.air_temp_lower < narrow.air_temp_lower).all()
    assert (wide.air_temp_upper > narrow.air_temp_upper).all()
    assert wide.air_temp.equals(narrow.air_temp)


def test_save_and_load_preserve_the_forecast(model, log_with_gaps, weather, tmp_path):
    model.save(tmp_path / "house.cloche")
    before = model.forecast(log_with_gaps.iloc[:START_ROW], weather)
    after = cloche.load(tmp_path / "house.cloche").forecast(log_with_gaps.iloc[:START_ROW], weather)
    pd.testing.assert_frame_equal(after.to_frame(), before.to_frame(), check_exact=True)
    pd.testing.assert_frame_equal(after.paths(9)["air_temp"], before.paths(9)["air_temp"], check_exact=True)
