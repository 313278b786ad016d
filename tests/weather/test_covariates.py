"""Weather forecasts as covariates: interpolation, bias correction and simulation."""

import numpy as np
import pandas as pd
import pytest

from cloche import InputError
from cloche.weather.bias import correct_initial_bias
from cloche.weather.covariates import simulate_forecast
from cloche.weather.interpolation import WeatherSeries

GRID = pd.date_range("2026-04-01 06:10", periods=145, freq="10min")
HOURS = pd.date_range("2026-04-01 06:00", periods=26, freq="h")
FORECAST = pd.DataFrame({"out_temp": np.arange(26.0), "out_radiation": 100.0}, HOURS)


def interpolate_to_grid(weather, grid, columns):
    series = WeatherSeries.from_frame(weather, grid)
    return np.column_stack([series.interpolate(name, (grid - grid[0]).total_seconds()) for name in columns])


def test_values_are_interpolated_from_their_timestamps():
    temperature, rh, par = interpolate_to_grid(FORECAST, GRID, ["out_temp", "out_rh", "out_par"]).T
    np.testing.assert_allclose(temperature, np.arange(1, 146) / 6)
    assert np.isnan(rh).all()
    assert (par == 200).all()


def test_time_zones_are_matched_by_instant():
    weather = FORECAST.tz_localize("Asia/Shanghai").tz_convert("UTC")
    assert interpolate_to_grid(weather, GRID.tz_localize("Asia/Shanghai"), ["out_temp"])[5] == 1


@pytest.mark.parametrize(
    ("weather", "message"),
    [
        (FORECAST.iloc[:12], "stops at 2026-04-01 17:00. Give one that covers 2026-04-01 06:10 to 2026-04-02 06:10"),
        (FORECAST.assign(out_temp=FORECAST.out_temp.where(HOURS.day == 1, -9999)), "stops at 2026-04-01 23:00"),
        (FORECAST.assign(out_temp=FORECAST.out_temp + 273.15), "out_temp is not in °C"),
        (FORECAST.iloc[3:], "starts only at 2026-04-01 09:00"),
        (FORECAST.drop(HOURS[4:14]), "no out_temp from 2026-04-01 09:00 to 2026-04-01 20:00"),
        (FORECAST.tz_localize("UTC"), "Give the timezone of the log"),
        (FORECAST.add_prefix("my_"), "no numbers under out_temp"),
        (FORECAST.iloc[:0], "The weather forecast has no rows"),
    ],
)
def test_invalid_forecast_is_rejected(weather, message):
    with pytest.raises(InputError, match=message):
        interpolate_to_grid(weather, GRID, ["out_temp"])


def test_bias_correction_starts_at_the_measurement_and_decays():
    corrected = correct_initial_bias(np.full((145, 1), 10.0), np.array([13.0]), ["out_temp"], 600)[:, 0]
    np.testing.assert_allclose(corrected[[0, 29, -1]], [12.9, 10 + 3 / np.e, 10], atol=0.03)


def test_simulated_forecasts_have_realistic_errors_within_physical_ranges():
    measured, columns = np.tile([10.0, 99.0, 0.0], (300, 145, 1)), ["out_temp", "out_rh", "out_radiation"]
    simulated = simulate_forecast(measured, columns, pd.Timedelta("10min"), np.random.default_rng(0))
    assert 1 < (simulated[..., 0] - 10).std() < 2
    assert simulated[..., 1].max() == 100
    assert not simulated[..., 2].any()
