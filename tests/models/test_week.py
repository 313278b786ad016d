"""Forecasts of a week, against simulated houses that meet a cold spell unlike any in their logs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.climate.air import saturation_pressure
from cloche.climate.greenhouse.house import House
from cloche.climate.greenhouse.schedule import Strategy
from cloche.climate.greenhouse.weather import Site, simulate_weather
from cloche.climate.simulator import simulate_house
from cloche.report.briefing import brief

DAY_ROWS = 144
LOG_ROWS = 12 * DAY_ROWS + 91
COLD_DAY = 4


class Case(NamedTuple):
    log: pd.DataFrame
    """It ends at 15:00."""
    weather: pd.DataFrame
    measured: pd.DataFrame
    model: cloche.Model


def simulate_case(house, dropped=()):
    row_count, rng = LOG_ROWS + 7 * DAY_ROWS + 6, np.random.default_rng(3)
    weather = simulate_weather(Site(start_day_of_year=75), row_count, 1, rng)
    days = (np.arange(row_count)[:, None] - LOG_ROWS) / DAY_ROWS
    temp = weather.temp - 20 * np.exp(-(((days - COLD_DAY - 0.6) / 0.8) ** 2))
    weather = replace(weather, temp=temp, vapour_kpa=np.minimum(weather.vapour_kpa, 0.9 * saturation_pressure(temp)))
    columns = simulate_house(house, Strategy(night_temp=16, revisions_per_day=0), weather, rng) | weather.to_columns()
    names = ["air_temp", "air_rh", "out_temp", "out_radiation", *(["pipe_temp"] if house.heating_capacity else [])]
    times = pd.date_range("2026-03-16", periods=row_count, freq="10min")
    frame = pd.DataFrame({name: columns[name][:, 0] for name in names}, times)
    log = frame.iloc[:LOG_ROWS].drop(columns=list(dropped))
    forecast = frame.filter(like="out_").iloc[LOG_ROWS - 1 :: 6]
    return Case(log, forecast, frame.iloc[LOG_ROWS:][: 7 * DAY_ROWS], cloche.train(log, "local", "7d"))


@pytest.fixture(scope="module")
def tunnel():
    return simulate_case(House(heating_capacity=0, screen_saving=0))


@pytest.fixture(scope="module")
def heated():
    return simulate_case(House(heating_capacity=250))


def split_days(values):
    return np.asarray(values).reshape(7, DAY_ROWS, -1)


def sample_lows(case, **options):
    """Return (day, path)."""
    return split_days(case.model.forecast(case.log, case.weather, **options).paths(200)["air_temp"]).min(axis=1)


def test_a_frost_in_five_days_reaches_a_tunnel_that_has_seen_none(tunnel):
    lows, measured_lows = sample_lows(tunnel), split_days(tunnel.measured["air_temp"]).min(axis=1)
    assert tunnel.log["air_temp"].min() > 3
    assert measured_lows[COLD_DAY] < -2
    assert (lows[COLD_DAY] < 0).mean() > 0.6
    assert (lows[[0, 1, 2]] < 0).mean() < 0.05
    assert abs(np.median(lows, axis=1) - measured_lows[:, 0]).mean() < 2


@pytest.mark.parametrize("night", [0, 4])
def test_a_light_frost_outside_is_not_dismissed_in_a_measured_tunnel(shared, night):
    """This tunnel's lows lie about 1 °C above those outside, which stay above 3 °C in these days."""
    log = pd.read_csv(shared / "trial/sites/polytunnel.csv", index_col=0, parse_dates=True).iloc[: 13 * DAY_ROWS]
    log = log.loc[: log.between_time("17:00", "17:00").index[-1]]
    usual = log["out_temp"].iloc[-7 * DAY_ROWS :].groupby(lambda time: time.hour).mean()
    times = pd.date_range(log.index[-1], periods=170, freq="h")
    days = np.arange(170) / 24
    outdoor = usual[times.hour].to_numpy() - (usual.min() + 2) * np.exp(-(((days - night - 0.5) / 0.4) ** 4))
    forecast = cloche.train(log, "local", "7d").forecast(log, pd.DataFrame({"out_temp": outdoor}, times))
    lows = split_days(forecast.paths(200)["air_temp"]).min(axis=1)[night]
    expected = outdoor.min() + 1
    assert (lows < expected).mean() > 0.25
    assert abs(np.median(lows) - expected) < (3 if night else 1)


def test_a_frost_reaches_a_tunnel_without_an_outdoor_probe():
    case = simulate_case(House(heating_capacity=0, screen_saving=0), dropped=["out_temp", "out_radiation"])
    lows = sample_lows(case)
    assert (lows[COLD_DAY] < 0).mean() > 0.6
    assert (lows[[0, 1, 2]] < 0).mean() < 0.1


@pytest.mark.parametrize("has_probe", [True, False])
@pytest.mark.parametrize("dropped_hours", [slice(60, None), slice(60, 90)])
def test_days_beyond_a_short_weather_forecast_get_no_all_clear(tunnel, dropped_hours, has_probe):
    log = tunnel.log if has_probe else tunnel.log.assign(out_temp=np.nan)
    weather = tunnel.weather.drop(tunnel.weather.index[dropped_hours])
    short, whole = (brief(tunnel.model, log, weather=frame, cold=-15) for frame in (weather, tunnel.weather))
    pd.testing.assert_frame_equal(short.table.iloc[:300, :1], whole.table.iloc[:300, :1], atol=0.3)
    assert weather.index[59] in [caution.time for caution in short.cautions if caution.kind == "weather_ends_early"]
    grades = [risk.grade for day in short.days for risk in day.risks if risk.kind == "cold"]
    assert grades[:2] == ["unlikely"] * 2
    assert set(grades[2:]) == {"cannot_tell"}


def test_a_heated_house_is_held_through_the_cold_spell(heated):
    lows, measured_lows = sample_lows(heated), split_days(heated.measured["air_temp"]).min(axis=1)
    assert abs(np.median(lows, axis=1) - measured_lows[:, 0]).max() < 3
    assert lows.min() > 3


def test_ranges_widen_with_the_weather_forecasts_error(tunnel):
    steady_weather = tunnel.weather.assign(
        out_temp=np.resize(tunnel.log["out_temp"].iloc[-145:-1:6], len(tunnel.weather))
    )
    table = tunnel.model.forecast(tunnel.log, steady_weather).to_frame()
    widths = split_days(table["air_temp_upper"] - table["air_temp_lower"]).mean(axis=(1, 2))
    assert (np.diff(widths) > 0).all()
    assert widths[6] > 1.25 * widths[1]


def test_the_first_day_is_that_of_a_model_for_one_day(tunnel):
    expected = cloche.train(tunnel.log, "local").forecast(tunnel.log, tunnel.weather).to_frame(derived={})
    for model in (tunnel.model, tunnel.model.limit_to_first_day()):
        table = model.forecast(tunnel.log, tunnel.weather).to_frame(derived={})
        pd.testing.assert_frame_equal(table.iloc[:DAY_ROWS], expected)


def test_a_plan_acts_on_every_night_of_the_week(heated):
    def forecast_edit(edit):
        plan = cloche.edit_plan(heated.log, [edit], "7d")
        return heated.model.forecast(heated.log, heated.weather, plan=plan).to_frame(derived={})["air_temp"]

    baseline = heated.model.forecast(heated.log, heated.weather).to_frame(derived={})["air_temp"]
    np.testing.assert_allclose(forecast_edit("setpoint_heat+=0"), baseline, atol=1e-3)
    warming = (forecast_edit("setpoint_heat+=3@18:00-06:00") - baseline).at_time("05:00")
    # The log does not show that the heater could do more in the cold spell.
    assert warming.drop(warming.index[COLD_DAY]).between(2, 3.2).all()
    unheated = split_days(forecast_edit("heating=off")).min(axis=1)[:, 0]
    assert unheated.argmin() == COLD_DAY
    assert unheated[COLD_DAY] < 4


@pytest.mark.parametrize("row_count", [1, 40, 300])
def test_a_short_or_broken_log_gives_a_finite_week_with_a_wide_range(tunnel, row_count):
    log = tunnel.log.iloc[-row_count:].copy()
    log.iloc[3:30, 1:] = np.nan
    for weather in (None, tunnel.weather):
        table = tunnel.model.forecast(log, weather).to_frame(derived={})
        assert np.isfinite(table.to_numpy()).all()
        assert (table["air_temp_upper"] - table["air_temp_lower"]).iloc[DAY_ROWS:].min() > 4


@pytest.mark.parametrize(("stride", "horizon"), [(6, "7d"), (7, "7d"), (18, "25h"), (1, "50h")])
def test_any_step_and_horizon_survive_saving(heated, stride, horizon):
    log = heated.log.iloc[-4 * DAY_ROWS :].iloc[::-stride].iloc[::-1]
    model = cloche.train(log, "local", horizon, ["air_temp", "heating"], with_weather=False)
    forecast = cloche.Model.from_bytes(model.to_bytes()).forecast(log)
    pd.testing.assert_frame_equal(forecast.to_frame(), model.forecast(log).to_frame())
    assert (
        pd.Timedelta(0)
        <= forecast.times[-1] - forecast.start - pd.Timedelta(horizon.replace("d", "D"))
        < model.task.step
    )
    assert np.isfinite(forecast.paths(4)["heating"].to_numpy()).all()
