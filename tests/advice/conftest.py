from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import cloche
from tests.advice.houses import ROWS_PER_DAY, Houses, State, sample_houses, simulate_history


class Case(NamedTuple):
    """One simulated house at a forecast's start, with its model and the true house to try advice on."""

    houses: Houses
    state: State
    start_row: int
    log: pd.DataFrame
    weather: pd.DataFrame
    model: cloche.Model

    def follow_plan(self, plan):
        """Return the true house's next 24 hours under `plan`."""
        rows = slice(self.start_row + 1, self.start_row + 1 + ROWS_PER_DAY)
        outputs = self.houses.simulate_rows(self.state, rows, self.houses.apply_plans(rows, [plan]))[1]
        return pd.DataFrame({name: values[:, 0, 0] for name, values in outputs.items()}, self.houses.times[rows])


def build_case(seed, is_heated, hour, targets):
    houses, rng, start_row = sample_houses(1, 7, seed, is_heated), np.random.default_rng(0), 6 * ROWS_PER_DAY + 6 * hour
    state, (log,) = simulate_history(houses, start_row, rng)
    model = cloche.train(log, "local", targets=targets).fit_physics()
    return Case(houses, state, start_row, log, houses.sample_weather_forecast(0, start_row, rng), model)


@pytest.fixture(scope="package")
def heated():
    return build_case(seed=3, is_heated=True, hour=16, targets=["air_temp", "air_rh", "heating"])


@pytest.fixture(scope="package")
def hand_run():
    return build_case(seed=3, is_heated=False, hour=14, targets=["air_temp", "air_rh"])
