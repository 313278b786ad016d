import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.climate.greenhouse.house import House
from cloche.climate.greenhouse.schedule import Strategy
from cloche.climate.greenhouse.weather import Site, simulate_weather
from cloche.climate.simulator import simulate_house
from tests.models.plans.two_zone_house import simulate_change

TARGETS = ["air_temp", "air_rh", "heating"]


@pytest.fixture(scope="session")
def simulated_change():
    """Ten simulated houses: their logs, the next day's weather, and what 2 °C less at night truly saves."""
    return simulate_change(house_count=10, day_count=9, night_change=-2, seed=7)


@pytest.fixture(scope="session")
def heated_log(simulated_change):
    """Of a simulated house with a screen. It ends at 17:00."""
    return next(log for log in simulated_change[0] if log["screen"].max() > 0)


@pytest.fixture(scope="session")
def heated_model(heated_log):
    return cloche.train(heated_log, "local", targets=TARGETS, with_weather=False)


@pytest.fixture(scope="session")
def solar_house():
    """A simulated Chinese solar greenhouse in winter: a blanket, a storage wall and no heater.

    Return its log, which ends at 15:00, and by how much it is colder at 05:00 if the blanket stays open from then on.
    """
    row_count, total_count = 8 * 144 + 91, 9 * 144 + 31
    times = pd.date_range("2026-01-05", periods=total_count, freq="10min")

    def simulate_log(last_saving):
        rng = np.random.default_rng(0)
        weather = simulate_weather(Site(latitude=37, start_day_of_year=5, cloudiness=-3), total_count, 1, rng)
        saving = np.where(np.arange(total_count) < row_count, 0.75, last_saving)[:, None]
        wall = {"ground_absorption": 0.4, "ground_capacity": 900e3, "ground_conductance": 10}
        house = House(heating_capacity=0, screen_saving=saving, **wall)
        columns = simulate_house(house, Strategy(dead_band=16), weather, rng) | weather.to_columns()
        return pd.DataFrame({name: columns[name][:, 0] for name in ("air_temp", "air_rh", "screen", "out_temp")}, times)

    usual, uncovered = simulate_log(0.75), simulate_log(0)
    return usual.iloc[:row_count], (usual - uncovered)["air_temp"].iloc[-1]
