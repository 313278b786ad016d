from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cloche.climate.greenhouse.house import House
from cloche.climate.greenhouse.schedule import Strategy
from cloche.climate.greenhouse.weather import Site, simulate_weather
from cloche.climate.simulator import simulate, simulate_house


def simulate_days(house, day=15, strategy=None):
    weather = simulate_weather(Site(start_day_of_year=day), 5 * 144, 1, np.random.default_rng(0))
    columns = simulate_house(house, strategy or Strategy(), weather, np.random.default_rng(1)) | weather.to_columns()
    return pd.DataFrame({name: values[144:, 0] for name, values in columns.items()})


def test_a_log_is_labelled_repeatable_and_has_gaps(log):
    assert log.attrs["simulated"]
    first, repeated, other_seed = (simulate(3, seed) for seed in (2, 2, 1))
    pd.testing.assert_frame_equal(repeated, first)
    assert not other_seed.equals(first)
    assert 0 < log.air_temp.isna().mean() < 0.05
    assert log.air_rh.dropna().between(5, 100).all()


@pytest.mark.parametrize(("latitude", "day", "hours"), [(0, 80, 12), (52, 172, 16.5), (52, 355, 7.5)])
def test_day_length_matches_the_almanac(latitude, day, hours):
    weather = simulate_weather(Site(latitude=latitude, start_day_of_year=day), 144, 1, np.random.default_rng(0))
    assert (weather.radiation > 0).sum() / 6 == pytest.approx(hours, abs=0.3)


def test_heating_holds_the_set_point_through_a_winter_night():
    heated = simulate_days(
        House(heating_capacity=250), strategy=Strategy(night_temp=16, revisions_per_day=0, revision_scale=0)
    )
    unheated = simulate_days(House(heating_capacity=0))
    night = heated.out_radiation.rolling(18).max() == 0
    assert heated.air_temp[night].median() == pytest.approx(16, abs=0.5)
    assert abs(unheated.air_temp - unheated.out_temp)[night].median() < 5


def test_vents_remove_heat_and_a_crop_adds_moisture():
    house = House()
    default, closed, empty = (
        simulate_days(replace(house, **change), 170) for change in ({}, {"ventilation_rate": 0}, {"canopy": 0})
    )
    assert closed.air_temp.max() > default.air_temp.max() + 5
    assert empty.air_rh.mean() < default.air_rh.mean() - 5
