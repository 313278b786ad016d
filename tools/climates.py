"""Random weather for pretraining: `simulate_weather` at random sites, plus fronts, inversions and showers."""

from dataclasses import replace

import numpy as np
from sampler import Sampler

from cloche.climate.air import saturation_pressure
from cloche.climate.greenhouse.balance import PSYCHROMETRIC_CONSTANT
from cloche.climate.greenhouse.series import STEP_H, PerHouse, Series, apply_low_pass
from cloche.climate.greenhouse.weather import Site, Weather, simulate_weather

DARK_RADIATION = 30
"""W/m², below which the air near the ground can become stable."""


def sample_weather(sampler: Sampler, latitude: PerHouse) -> Weather:
    """Return each house's weather. The numbers are ranges and probabilities, in the units of `Site`."""
    weather = simulate_weather(_sample_site(sampler, latitude), *sampler.shape, sampler.rng)
    return _add_showers(_add_inversions(_add_fronts(weather, sampler), sampler), sampler)


def _sample_site(sampler: Sampler, latitude: PerHouse) -> Site:
    uniform, log_uniform, bernoulli = sampler.uniform, sampler.log_uniform, sampler.bernoulli

    def sample_daily_cycle(peak_h: PerHouse) -> Series:
        return np.asarray(np.cos(2 * np.pi * (sampler.hour_of_day - peak_h) / 24))

    cloudiness = uniform(-2.5, 0.3) + (latitude - 35) / 25 - uniform(1, 3.5) * bernoulli(0.25)
    # Convective cloud peaks in the afternoon, and fog in the morning.
    cloud_cycle = uniform(0, 1.5) * bernoulli(0.5) * sample_daily_cycle(np.where(bernoulli(0.7), uniform(14, 19), 6))
    cloud_spells = uniform(0, 1.3) * bernoulli(0.5) * sampler.sample_piecewise_noise(log_uniform(0.1, 1))
    dryness = uniform(0, 5) + np.maximum(-cloudiness, 0) * uniform(0, 2.5)
    dryness_changes = uniform(-1, 2) * sample_daily_cycle(15) + uniform(0, 2.5) * sampler.sample_noise(80)
    return Site(
        latitude=latitude,
        start_day_of_year=uniform(0, 365),
        solar_noon_h=uniform(11.5, 14),
        mean_temp=33 - 0.44 * latitude + uniform(-4, 3),
        seasonal_amplitude=latitude * uniform(0.1, 0.35),
        daily_range=uniform(6, 15) - 0.9 * cloudiness,
        air_mass_amplitude=log_uniform(0.025, 0.09) * latitude,
        air_mass_duration_h=log_uniform(20, 100),
        dew_point_depression=dryness + dryness_changes,
        cloudiness=cloudiness + cloud_cycle + cloud_spells,
        cloud_amplitude=uniform(0.8, 2.6),
        cloud_duration_h=log_uniform(6, 36),
        broken_cloud=log_uniform(0.3, 1.6) * np.exp(uniform(0, 0.6) * sampler.sample_noise(8)),
        wind_speed=log_uniform(1, 4.5),
        noise_scale=log_uniform(0.2, 1.3) * np.exp(uniform(0, 0.6) * sampler.sample_noise(10)),
    )


def _add_fronts(weather: Weather, sampler: Sampler) -> Weather:
    """Add abrupt changes of temperature, mostly falls, which decay over days. RH is unchanged."""
    jumps = sampler.sample_events(sampler.log_uniform(0.03, 0.3)) * sampler.rng.normal(-0.7, 1, sampler.shape)
    change = _decay_impulses(jumps * sampler.uniform(0, 3.5), sampler.log_uniform(24, 100))
    temp = weather.temp + apply_low_pass(change, sampler.log_uniform(0.5, 5))
    vapour_kpa = weather.vapour_kpa * saturation_pressure(temp) / saturation_pressure(weather.temp)
    return replace(weather, temp=temp, vapour_kpa=vapour_kpa)


def _add_inversions(weather: Weather, sampler: Sampler) -> Weather:
    """Cool the air on calm, clear nights."""
    calmness = np.exp(-((weather.wind_speed / weather.wind_speed.mean(axis=0)) ** 2))
    stability = calmness * (1 - weather.cloud_cover) * (weather.radiation < DARK_RADIATION)
    cooling = sampler.uniform(0, 6) * sampler.bernoulli(0.6) * apply_low_pass(stability, sampler.uniform(0.7, 2.5))
    temp = weather.temp - cooling
    return replace(weather, temp=temp, vapour_kpa=np.minimum(weather.vapour_kpa, saturation_pressure(temp)))


def _add_showers(weather: Weather, sampler: Sampler) -> Weather:
    """Add showers under cloud: each dims the sun, and cools and moistens the air for some hours."""
    rate_per_day = sampler.log_uniform(0.1, 1.5) * sampler.bernoulli(0.7) * weather.cloud_cover
    showers = sampler.sample_events(rate_per_day * (0.5 + 2 * np.maximum(weather.sun_height, 0)))
    showers *= sampler.rng.exponential(0.8, sampler.shape)
    wetness = np.tanh(apply_low_pass(_decay_impulses(showers, sampler.log_uniform(1.5, 6)), 0.25))
    deficit_kpa = saturation_pressure(weather.temp) - weather.vapour_kpa
    # Evaporation moves the air towards its wet-bulb temperature, which is approximated as in `compute_forcing`.
    cooling = 0.8 * wetness * deficit_kpa / (0.12 + 0.006 * abs(weather.temp))
    temp = weather.temp - cooling
    return replace(
        weather,
        temp=temp,
        vapour_kpa=np.minimum(weather.vapour_kpa + PSYCHROMETRIC_CONSTANT * cooling, saturation_pressure(temp)),
        radiation=weather.radiation * (1 - 0.8 * np.tanh(2 * _decay_impulses(showers, 1.0))),
    )


def _decay_impulses(impulses: Series, time_constant_h: PerHouse) -> Series:
    """Return the sum of `impulses`, each of which decays exponentially from its full height."""
    return np.asarray(apply_low_pass(impulses, time_constant_h) / -np.expm1(-STEP_H / time_constant_h))
