"""Effects in simulated houses that are run without a climate computer's log: by hand, or by pad and fan."""

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.climate.greenhouse.house import House
from cloche.climate.greenhouse.schedule import Strategy
from cloche.climate.greenhouse.weather import Site, simulate_weather
from cloche.climate.simulator import simulate_house
from cloche.forecasting.forecast import ForecastRequest
from cloche.forecasting.what_if import Measure, WhatIfRequest, run_what_if

LOG_ROWS = 9 * 144 + 91
TOTAL_ROWS = LOG_ROWS + 144
IS_COMING = np.arange(TOTAL_ROWS)[:, None] >= LOG_ROWS


def simulate_frame(house, strategy, site):
    rng = np.random.default_rng(1)
    weather = simulate_weather(site, TOTAL_ROWS, 1, rng)
    columns = simulate_house(house, strategy, weather, rng) | weather.to_columns()
    times = pd.date_range("2026-04-01", periods=TOTAL_ROWS, freq="10min")
    return pd.DataFrame({name: values[:, 0] for name, values in columns.items()}, times)


def predict_difference(frame, edit, measure):
    log, weather = frame.iloc[:LOG_ROWS], frame.filter(like="out_").iloc[LOG_ROWS - 1 :: 6]
    request = ForecastRequest(cloche.train(log, "local"), log, weather=weather, plan=cloche.edit_plan(log, [edit]))
    return run_what_if(WhatIfRequest(request)).get_difference(measure)


def test_closing_a_tunnel_whose_standing_opening_is_not_logged_warms_it():
    def simulate_tunnel(leakage_rate):
        house = House(heating_capacity=0, screen_saving=0, leakage_rate=leakage_rate, ventilation_rate=0.01)
        frame = simulate_frame(house, Strategy(), Site(start_day_of_year=91))
        return frame[["air_temp", "air_rh", "out_temp", "out_rh", "out_radiation"]]

    usual, closed = simulate_tunnel(8.0), simulate_tunnel(np.where(IS_COMING, 0.8, 8.0))
    true_change = (closed - usual)["air_temp"].iloc[LOG_ROWS:].mean()
    difference = predict_difference(usual, "vent=closed", Measure.MEAN_TEMP)
    low, high = difference.bounds

    assert 0 <= low < true_change < high
    assert abs(difference.change / true_change - 1) < 0.5


def test_a_dry_pad_makes_a_cooled_house_hotter():
    def simulate_cooling(efficiency):
        house = House(pad_efficiency=efficiency, ventilation_rate=60, vent_stages=3, screen_saving=0)
        frame = simulate_frame(house, Strategy(dead_band=4, shade_above=2000), Site(latitude=30, start_day_of_year=170))
        names = ["air_temp", "air_rh", "out_temp", "out_rh", "out_radiation"]
        return frame[names].assign(fan=frame["vent"], pad=1.0)

    usual, dry = simulate_cooling(0.75), simulate_cooling(np.where(IS_COMING, 0, 0.75))
    true_change = (dry - usual)["air_temp"].iloc[LOG_ROWS:].mean()
    difference = predict_difference(usual, "pad=off", Measure.MEAN_TEMP)

    assert true_change > 1
    # The pad was always wet, so its efficiency rests largely on the prior, and only the range can be expected to hold.
    assert 0 <= difference.bounds[0] < true_change < difference.bounds[1] < 2 * true_change


def test_steady_lows_count_as_heated_only_if_the_cooling_stops():
    times = pd.date_range("2026-01-05 06:00", periods=8 * 48, freq="30min")
    hours = np.arange(len(times)) / 2 % 24
    cycle = np.interp(hours, [0, 8, 12, 24], [0, 1, 0.45, 0])
    outdoor = 8 * cycle + np.interp(np.arange(len(times)), np.arange(8) * 48, [0, -6, 1, -4, 3, -7, 0, -3])
    walled = pd.DataFrame({"air_temp": 10 + 16 * cycle, "out_temp": outdoor}, times)
    plan = cloche.edit_plan(walled.assign(air_temp=walled["air_temp"].clip(lower=15)), ["setpoint_heat+=1"])
    np.testing.assert_allclose(plan["setpoint_heat"], 16, atol=0.8)
    with pytest.raises(cloche.InputError, match="nothing to start from"):
        cloche.edit_plan(walled, ["setpoint_heat+=1"])
