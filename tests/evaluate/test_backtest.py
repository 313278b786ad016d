import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.evaluate import backtest


@pytest.fixture(scope="module")
def ramp():
    """Hourly, and one ppm more each hour, so that every error is known."""
    return pd.DataFrame({"co2": 400 + np.arange(240.0)}, pd.date_range("2024-03-01", periods=240, freq="h"))


@pytest.fixture(scope="module")
def model(ramp):
    return cloche.train(ramp.iloc[:200], "yesterday", "2h")


def test_a_model_is_scored_on_the_rows_after_its_training(model, ramp):
    record = backtest.score(model, ramp, since=ramp.index[0]).loc["co2"]
    # Starts are rows 199 to 238, and the last has only one reading after it.
    assert record["points"] == 79
    assert record["mae"] == record["rmse"] == 24
    assert record["persistence_mae"] == pytest.approx((40 + 2 * 39) / 79)
    assert record["skill"] == pytest.approx(1 - 24 * 79 / 118)
    assert record["days"] == pytest.approx(40 / 24)


def test_since_narrows_the_rows(model, ramp):
    assert backtest.score(model, ramp, since=ramp.index[230]).loc["co2", "points"] == 17


def test_rows_that_the_model_saw_give_no_record(model, ramp):
    assert backtest.score(model, ramp.iloc[:200]).empty


def test_an_unknown_zone_excludes_the_day_after_training(model, ramp):
    assert backtest.score(model, ramp.tz_localize("Asia/Shanghai")).loc["co2", "days"] == pytest.approx(16 / 24)


def test_starts_fall_at_all_hours_even_when_one_a_day_is_asked_for():
    log = pd.DataFrame({"co2": 400.0}, pd.date_range("2024-01-01", periods=150 * 24, freq="h"))
    starts = backtest.select_starts(log, ["co2"], 0, len(log), 150)
    assert list(starts // 24) == list(range(150))
    assert set(np.bincount(starts % 24, minlength=24)) <= {5, 6, 7, 8}


def test_covariates_reach_the_forecast_from_each_start(log):
    model = cloche.train(log.iloc[: 4 * 144][["air_temp", "out_temp"]], "local", "6h")
    recent, requested = log.iloc[: 6 * 144], []

    def get_cold_weather(start):
        requested.append(start)
        return {"weather": log[["out_temp"]].interpolate() - 12 * (log.index > start)[:, None]}

    without_weather = backtest.score(model, recent, starts=4)
    misled = backtest.score(model, recent, starts=4, covariates=get_cold_weather)
    assert len(set(requested)) == 4
    assert min(requested) >= model.trained_to
    assert misled.loc["air_temp", "mae"] > without_weather.loc["air_temp", "mae"] + 1
