"""Simulated greenhouses of every kind, for pretraining.

The numbers are ranges and probabilities, in the units of `House` and `Strategy`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from climates import sample_weather
from sampler import Sampler
from sensors import add_probe_errors, simulate_logger

from cloche.arrays import Array
from cloche.climate.greenhouse.house import House
from cloche.climate.greenhouse.schedule import Schedule, Strategy, simulate_schedule
from cloche.climate.greenhouse.series import STEPS_PER_DAY, Series, apply_low_pass
from cloche.climate.greenhouse.weather import Weather
from cloche.climate.simulator import simulate_climate

CONTROLLED_PROBABILITY = 0.62
SOLAR_PROBABILITY = 0.25
"""The share of uncontrolled houses that have a storage wall and a blanket, as a Chinese solar greenhouse does."""


def generate_random_logs(house_count: int, day_count: int, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
    """Yield `house_count` logs, from unheated tunnels to lit glasshouses. The first of `day_count` days is dropped."""
    sampler = Sampler(house_count, day_count, rng)
    is_controlled = sampler.bernoulli(CONTROLLED_PROBABILITY)
    is_solar = ~is_controlled & sampler.bernoulli(SOLAR_PROBABILITY)
    weather = sample_weather(
        sampler, np.where(is_controlled | is_solar, sampler.uniform(25, 60), sampler.uniform(10, 56))
    )
    schedule = simulate_schedule(_sample_strategy(sampler, weather, is_controlled), weather, rng)
    schedule = _add_manual_work(schedule, sampler, is_controlled, is_solar)
    columns = simulate_climate(_sample_house(sampler, is_controlled, is_solar), schedule, weather, rng)
    columns |= weather.to_columns() | {"lamps": 100 * schedule.lamps, "screen_shade": 100 * schedule.shade}
    columns = add_probe_errors(columns, sampler, schedule, is_controlled)
    for index in range(house_count):
        true_values = {name: values[STEPS_PER_DAY:, index] for name, values in columns.items()}
        yield simulate_logger(true_values, is_controlled[index], rng)


def _sample_strategy(sampler: Sampler, weather: Weather, is_controlled: Array) -> Strategy:
    uniform, log_uniform, bernoulli = sampler.uniform, sampler.log_uniform, sampler.bernoulli

    def sample_offsets(max_amplitude: float) -> Series:
        """Return a set-point's further daily periods, and its changes from day to day."""
        periods = sum(
            uniform(-1, 1) * bernoulli(0.4) * sampler.sample_daily_period(uniform(0, 24), uniform(1, 9), jitter_h)
            for _ in range(2)
        )
        changes = uniform(0, 0.3) * bernoulli(0.35) * sampler.sample_piecewise_noise(log_uniform(0.5, 4))
        return np.asarray(max_amplitude * (periods + changes))

    jitter_h = log_uniform(0.02, 0.8) * bernoulli(0.5)
    is_lit = is_controlled & bernoulli(0.35)
    # Growers raise the set-points with the present light, or with the day's light sum.
    brightness = apply_low_pass(weather.radiation, log_uniform(0.2, 1.5)) / 600
    light_sum = apply_low_pass(weather.radiation, log_uniform(8, 24)) / 200
    light_increase = uniform(0, 3) * bernoulli(0.4) * brightness + uniform(0, 2) * bernoulli(0.25) * light_sum
    night_temp = np.where(is_controlled, uniform(11, 21), uniform(4, 16))
    dead_band = np.where(is_controlled, log_uniform(0.6, 6), uniform(3, 16))
    co2_target = uniform(500, 1200) * (is_controlled & bernoulli(0.72))
    return Strategy(
        night_temp=night_temp + light_increase + sample_offsets(3),
        day_increase=uniform(0, 6),
        dead_band=dead_band + sample_offsets(2.5),
        day_period=(np.where(is_lit, uniform(0, 8), uniform(5, 10)), np.where(is_lit, uniform(12, 20), uniform(7, 13))),
        follows_sun=bernoulli(0.5),
        ramp_h=log_uniform(0.1, 1.5),
        dip=uniform(-4, 2) * bernoulli(0.5),
        dip_period=(uniform(0, 24), uniform(1, 6)),
        max_rh=np.where(is_controlled & bernoulli(0.8), uniform(72, 93), 200) + sample_offsets(8),
        min_rh=uniform(45, 75) * (is_controlled & bernoulli(0.25)),
        co2_target=co2_target * np.exp(sample_offsets(0.4)),
        co2_night_share=uniform(0.5, 1) * bernoulli(0.3),
        lamp_period=(uniform(-2, 7), uniform(6, 20) * is_lit),
        screen_below=np.where(is_controlled | bernoulli(0.2), uniform(5, 18), -99),
        shade_above=np.where(is_controlled & bernoulli(0.6), uniform(400, 800), 9999),
        revisions_per_day=log_uniform(0.02, 0.5),
        revision_scale=log_uniform(0.3, 2.2),
    )


def _add_manual_work(schedule: Schedule, sampler: Sampler, is_controlled: Array, is_solar: Array) -> Schedule:
    """Add vents that open by the clock on most days, and a solar greenhouse's blanket."""
    uniform, log_uniform = sampler.uniform, sampler.log_uniform
    start_h = np.where(is_controlled, uniform(0, 24), uniform(7, 12))
    is_open = sampler.sample_daily_period(start_h, uniform(2, 10), log_uniform(0.1, 1.5))
    is_open *= sampler.sample_daily_noise() < uniform(0.3, 3)
    air_changes = log_uniform(1, 20) * np.where(is_controlled, 0.3, 1) * sampler.bernoulli(0.35) * is_open
    is_uncovered = sampler.sample_daily_period(uniform(7.5, 9.5), uniform(7, 10), log_uniform(0.1, 0.6))
    return replace(
        schedule,
        manual_air_changes=schedule.manual_air_changes + air_changes,
        screen=np.where(is_solar, 1 - is_uncovered, schedule.screen),
    )


def _sample_house(sampler: Sampler, is_controlled: Array, is_solar: Array) -> House:
    uniform, log_uniform, bernoulli = sampler.uniform, sampler.log_uniform, sampler.bernoulli
    # Whitewash, and a CO2 supply that fails or is rationed.
    whitewash = np.exp(0.15 * bernoulli(0.3) * sampler.sample_piecewise_noise(0.05))
    co2_supply = np.exp(uniform(0, 1) * bernoulli(0.4) * sampler.sample_piecewise_noise(log_uniform(0.1, 2)))
    return House(
        height=np.where(is_controlled, uniform(4, 7), uniform(2, 4.5)),
        transmission=uniform(0.35, 0.8) * whitewash,
        cover_conductance=uniform(4, 9),
        cover_wind_sensitivity=uniform(0.02, 0.1),
        sky_depression=uniform(1, 5),
        air_capacity=log_uniform(8e3, 60e3),
        ground_capacity=log_uniform(1e5, 1e6) * np.where(is_solar, 2, 1),
        ground_conductance=np.where(is_solar, uniform(6, 15), log_uniform(1, 10)),
        ground_absorption=np.where(is_solar, uniform(0.25, 0.5), uniform(0.03, 0.3)),
        leakage_rate=np.where(is_controlled | is_solar, log_uniform(0.15, 1.2), log_uniform(0.3, 20)),
        ventilation_rate=log_uniform(12, 80) * (is_controlled | bernoulli(0.5)),
        airflow_wind_sensitivity=uniform(0.02, 0.28),
        pad_efficiency=uniform(0.4, 0.85) * (is_controlled & bernoulli(0.3)),
        screen_saving=np.where(is_solar, uniform(0.55, 0.8), uniform(0.2, 0.6)),
        screen_shading=np.where(is_solar, 1, 0),
        shade_shading=uniform(0.2, 0.6),
        screen_vent_reduction=uniform(0, 0.7),
        screen_condensation_reduction=uniform(0.3, 0.9),
        lamp_power=uniform(25, 110),
        canopy=log_uniform(0.15, 1.3),
        dark_leaf_conductance=log_uniform(3e-4, 1.8e-3),
        light_leaf_conductance=log_uniform(3e-3, 1e-2),
        condensation_conductance=log_uniform(1e-3, 4e-3),
        cover_indoor_weight=uniform(0.3, 0.65),
        moisture_buffer=log_uniform(1.2, 6),
        photosynthesis=log_uniform(1500, 5000),
        respiration=log_uniform(10, 100),
        outdoor_co2=uniform(370, 470),
        heating_capacity=log_uniform(60, 250) * (is_controlled & bernoulli(0.9) | bernoulli(0.1)),
        heating_time_constant_h=log_uniform(0.08, 0.7),
        heating_gain=log_uniform(12, 50),
        heating_integral_gain=log_uniform(6, 45),
        vent_band=log_uniform(1.8, 12),
        vent_time_constant_h=log_uniform(0.12, 0.6),
        vent_stages=np.where(bernoulli(0.2), sampler.rng.integers(1, 6, sampler.house_count), 100),
        dehumidifying_gain=log_uniform(0.005, 0.04),
        max_dehumidifying_opening=log_uniform(0.05, 0.5),
        co2_capacity=log_uniform(500, 4000) * co2_supply,
        co2_gain=log_uniform(2, 9),
        co2_vent_cutback=uniform(0.2, 1),
        noise_scale=log_uniform(0.25, 2),
    )
