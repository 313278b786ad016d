"""Forecasts that are given a weather forecast."""

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche import InputError


@pytest.fixture(scope="module")
def model(log):
    return cloche.train(log.iloc[: 10 * 144], "local")


def compute_mae(model, log, weather):
    starts = range(11 * 144, 20 * 144, 53)
    forecasts = (model.forecast(log.iloc[:start], weather).to_frame().air_temp for start in starts)
    return np.mean([(forecast - log.air_temp).abs().mean() for forecast in forecasts])


def test_weather_forecast_reduces_the_error_even_when_biased(model, log):
    hourly = log.filter(like="out_").interpolate().rolling(7, center=True, min_periods=1).mean().iloc[::6]
    biased = hourly.assign(out_temp=hourly.out_temp + 2, out_rh=hourly.out_rh - 8, out_wind=1.8 * hourly.out_wind)
    log_only_mae = compute_mae(model, log, None)
    assert compute_mae(model, log, hourly) < 0.8 * log_only_mae
    assert compute_mae(model, log, biased) < log_only_mae


def test_fahrenheit_is_rejected_and_a_missing_temperature_gives_a_note(model, log):
    history, weather = log.iloc[: 12 * 144 + 30], log.filter(like="out_").interpolate()
    with pytest.raises(InputError, match="give its unit if that is °F"):
        model.forecast(history, weather.assign(out_temp=(1.8 * weather.out_temp + 32).clip(upper=59)))
    assert model.forecast(history, weather).notes == ()
    assert "no column out_temp" in model.forecast(history, weather.rename(columns={"out_temp": "T"})).notes[0]


def test_unprecedented_frost_reaches_an_unheated_tunnel(log):
    out_temp = log.out_temp.interpolate()
    tunnel = pd.DataFrame({"air_temp": out_temp + 1 + log.out_radiation.interpolate() / 60, "out_temp": out_temp})
    history = tunnel[:"2026-04-01 18:00"]
    frost = tunnel[["out_temp"]]["2026-04-01 18:00":].iloc[:145] - 12 * np.minimum(np.arange(145) / 50, 1)[:, None]
    min_temperature = cloche.train(history, "local").forecast(history, frost).to_frame().air_temp.min()
    assert min_temperature == pytest.approx(frost.out_temp.min() + 1, abs=2)


def test_weather_without_temperature_is_not_used_by_an_indoor_model(log):
    temperature_log = log[["air_temp"]].iloc[: 3 * 144]
    forecast = cloche.train(temperature_log, "local").forecast(temperature_log, log[["out_wind"]].interpolate())
    assert not forecast.used_weather
    assert [caution.kind for caution in forecast.cautions] == ["weather_lacks_temperature", "weather_columns_unused"]
