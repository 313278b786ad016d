"""A greenhouse simulator, for the demo, the tests and the pretraining of `local`.

Its logs are labelled as simulated and support no claim of accuracy. Any field of `Site`, `House` or `Strategy` may be
an array, to simulate many greenhouses at once.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from cloche.climate.greenhouse.balance import Climate, Equipment, predict_responses, step_balance
from cloche.climate.greenhouse.controller import Setpoints, read_sensors, step_controller
from cloche.climate.greenhouse.forcing import (
    Conditions,
    Forcing,
    compute_forcing,
    compute_light,
    compute_stomatal_opening,
)
from cloche.climate.greenhouse.house import House
from cloche.climate.greenhouse.schedule import Schedule, Strategy, simulate_schedule
from cloche.climate.greenhouse.series import STEP_S, Series, apply_low_pass, sample_ar1_noise
from cloche.climate.greenhouse.weather import Site, Weather, simulate_weather
from cloche.durations import DAY_S

STOMATAL_TIME_CONSTANT_H = 0.25
SENSORS = {"air_temp": (0.06, 1), "air_rh": (0.4, 1), "co2": (5.0, 0), "out_temp": (0.05, 1), "out_rh": (0.4, 0)}
"""The standard deviation of each sensor's noise, and the number of decimals that it logs."""
OUTAGES_PER_DAY = 0.15


def simulate(days: float = 21, seed: int = 0, start: str = "2026-03-20") -> pd.DataFrame:
    """Return the 10-minute log of a lightly heated glasshouse at 40° N, with sensor noise and a few gaps."""
    rng = np.random.default_rng(seed)
    times = pd.date_range(start, periods=round(days * DAY_S / STEP_S), freq=f"{STEP_S}s", name="time")
    weather = simulate_weather(Site(start_day_of_year=times[0].day_of_year), len(times), 1, rng)
    columns = simulate_house(House(), Strategy(), weather, rng) | weather.to_columns()
    log = pd.DataFrame({name: values[:, 0] for name, values in columns.items()}, times).round(1)
    for name, (deviation, decimals) in SENSORS.items():
        log[name] = (columns[name][:, 0] + rng.normal(0, deviation, len(log))).round(decimals)
    log[["air_rh", "out_rh"]] = log[["air_rh", "out_rh"]].clip(upper=100)
    for first_row in rng.integers(1, max(2, len(log) - 20), rng.poisson(OUTAGES_PER_DAY * days)):
        log.iloc[first_row : first_row + rng.integers(1, 12)] = np.nan
    log.attrs["simulated"] = True
    return log


def simulate_house(house: House, strategy: Strategy, weather: Weather, rng: np.random.Generator) -> dict[str, Series]:
    """Return the indoor climate and the equipment's state under `weather`, without sensor noise."""
    return simulate_climate(house, simulate_schedule(strategy, weather, rng), weather, rng)


def simulate_climate(house: House, schedule: Schedule, weather: Weather, rng: np.random.Generator) -> dict[str, Series]:
    """Like `simulate_house`, for a given `schedule`."""
    forcings, co2_capacities = _sample_forcing(house, schedule, weather, rng)
    temp = np.maximum(weather.temp[0] + 3, schedule.heating_temp[0] * (house.heating_capacity > 0))
    climate, equipment = Climate(temp, temp, weather.vapour_kpa[0], house.outdoor_co2 + 0 * temp), Equipment()
    rows = []
    for step, co2_capacity in enumerate(co2_capacities):
        setpoints = Setpoints(
            heating_temp=schedule.heating_temp[step],
            vent_temp=schedule.vent_temp[step],
            vent_band=house.vent_band,
            max_rh=schedule.max_rh[step],
            min_rh=schedule.min_rh,
            co2=schedule.co2[step],
            max_heating=house.heating_capacity,
            max_co2_dosing=co2_capacity,
        )
        forcing = Forcing(*(values[step] for values in forcings))
        responses = predict_responses(house, climate, forcing, STEP_S)
        readings = read_sensors(climate, responses.saturated_kpa)
        equipment = step_controller(house, equipment, setpoints, readings, STEP_S)
        climate = step_balance(house, climate, forcing, responses, equipment, setpoints.min_rh, STEP_S)
        pipe_temp = climate.temp + equipment.heating / house.pipe_conductance
        rows.append((climate.temp, climate.rh, climate.co2, 100 * equipment.vent, pipe_temp))
    names = ("air_temp", "air_rh", "co2", "vent", "pipe_temp")
    return dict(zip(names, np.stack(rows, axis=1), strict=True)) | {"screen": 100 * schedule.screen}


def _sample_forcing(
    house: House, schedule: Schedule, weather: Weather, rng: np.random.Generator
) -> tuple[Forcing, Series]:
    """Return the forcing and the CO2 dosing capacity at every step, with process noise."""

    def sample_factor(deviation: float, time_constant_h: float) -> Series:
        noise = sample_ar1_noise(weather.temp.shape, time_constant_h, rng)
        return np.asarray(np.exp(deviation * house.noise_scale * noise))

    canopy = house.canopy * sample_factor(0.2, 400) * sample_factor(0.1, 3)
    cover_conductance = house.cover_conductance * sample_factor(0.06, 5)
    gusts = sample_factor(0.2, 0.3)
    leakage_rate = house.leakage_rate * sample_factor(0.25, 12)
    co2_capacity = house.co2_capacity * sample_factor(0.25, 0.25)
    noisy_house = replace(
        house,
        canopy=canopy,
        cover_conductance=cover_conductance,
        leakage_rate=leakage_rate * gusts,
        ventilation_rate=house.ventilation_rate * gusts,
        respiration=house.respiration * sample_factor(0.25, 30),
    )
    conditions = Conditions(
        out_temp=weather.temp,
        out_vapour_kpa=weather.vapour_kpa,
        radiation=weather.radiation,
        wind_speed=weather.wind_speed,
        cloud_cover=weather.cloud_cover,
        screen=schedule.screen,
        shade=schedule.shade,
        lamps=schedule.lamps,
        pad=1.0,
        manual_air_changes=schedule.manual_air_changes * gusts,
    )
    _, light = compute_light(house, conditions)
    stomatal_opening = apply_low_pass(compute_stomatal_opening(light), STOMATAL_TIME_CONSTANT_H)
    return compute_forcing(noisy_house, conditions, stomatal_opening), co2_capacity
