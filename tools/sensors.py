"""The errors of real probes and loggers, applied to simulated greenhouses."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sampler import Sampler

from cloche.arrays import Array
from cloche.climate.greenhouse.schedule import Schedule
from cloche.climate.greenhouse.series import Series, apply_low_pass
from cloche.quantities import TARGETS


class Sensor(NamedTuple):
    noise: float
    """The standard deviation of its typical noise."""
    controlled_probability: float
    """That a controlled house has it."""
    passive_probability: float
    """That another house has it."""


SENSORS = frozendict(
    air_temp=Sensor(0.05, 1.0, 1.0),
    air_rh=Sensor(0.3, 0.95, 0.8),
    co2=Sensor(6.0, 0.8, 0.25),
    out_temp=Sensor(0.06, 0.88, 0.8),
    out_rh=Sensor(0.5, 0.8, 0.65),
    out_radiation=Sensor(0.0, 0.65, 0.45),
    out_wind=Sensor(0.15, 0.6, 0.25),
    vent=Sensor(0.0, 0.7, 0.2),
    screen=Sensor(0.0, 0.6, 0.2),
    screen_shade=Sensor(0.0, 0.25, 0.0),
    lamps=Sensor(0.0, 0.6, 0.0),
    pipe_temp=Sensor(0.1, 0.6, 0.05),
)
MIN_PIPE_EXCESS = 2
"""°C above the air, from which a pipe counts as heating."""


def add_probe_errors(
    columns: dict[str, Series], sampler: Sampler, schedule: Schedule, is_controlled: Array
) -> dict[str, Series]:
    """Return `columns` as probes measure them: warmed by the sun, in moving air, and with a lag."""
    uniform, log_uniform, bernoulli = sampler.uniform, sampler.log_uniform, sampler.bernoulli

    def sample_solar_exposure() -> Series:
        """Return the sun on a poorly shielded probe, which depends on the hour."""
        shading = sum(
            np.sin(sampler.hour_of_day * log_uniform(0.3, 5) + uniform(0, 7)) * uniform(0, 0.5) for _ in range(2)
        )
        return apply_low_pass(columns["out_radiation"] * (1 + shading), 0.2) / 800

    columns = dict(columns)
    solar_exposure = sample_solar_exposure()
    warming = solar_exposure * log_uniform(0.2, 6) * bernoulli(0.5)
    columns["air_temp"] = columns["air_temp"] + warming
    columns["air_rh"] = columns["air_rh"] * np.exp(-0.05 * warming) * uniform(0.88, 1.06)
    outdoor_exposure = np.where(bernoulli(0.5), solar_exposure, sample_solar_exposure())
    outdoor_warming = outdoor_exposure * log_uniform(0.3, 10) * bernoulli(0.4)
    columns["out_temp"] = apply_low_pass(columns["out_temp"] + outdoor_warming, log_uniform(0.02, 0.3))
    columns["out_rh"] = columns["out_rh"] * np.exp(-0.05 * outdoor_warming) * uniform(0.9, 1.06)

    turbulence = uniform(0.15, 0.7) + solar_exposure + columns["vent"] / 100
    noise_scale = np.where(is_controlled, log_uniform(0.3, 1.5), log_uniform(0.1, 1.2))
    probe_lag_h = np.where(is_controlled, log_uniform(0.02, 0.15), log_uniform(0.03, 0.45))
    is_heating = columns["pipe_temp"] - columns["air_temp"] > MIN_PIPE_EXCESS
    for name in TARGETS:
        is_active = np.where(bernoulli(0.5), is_heating, columns["vent"] > 3)
        if name == "co2":
            is_active = np.where(bernoulli(0.7), (schedule.co2 > 0) & (columns[name] > 0.75 * schedule.co2), is_active)
        oscillation = _sample_oscillation(sampler, is_active) * (is_controlled & bernoulli(0.55))
        errors = SENSORS[name].noise * (noise_scale * _sample_disturbances(sampler, turbulence) + oscillation)
        columns[name] = apply_low_pass(columns[name] + errors, probe_lag_h)
    # Some climate computers log 0 for a pipe that is off.
    columns["pipe_temp"] = np.where(bernoulli(0.5) & ~is_heating, 0, columns["pipe_temp"])
    return columns


def simulate_logger(true_values: dict[str, Array], is_controlled: bool, rng: np.random.Generator) -> pd.DataFrame:
    """Return one house's log: a random subset of `true_values`, with noise, rounding and gaps."""
    logged = {}
    for name, (noise, controlled_probability, passive_probability) in SENSORS.items():
        probability = controlled_probability if is_controlled else passive_probability
        if rng.random() < probability and (not name.startswith("out_") or name == "out_temp" or "out_temp" in logged):
            values = true_values[name] + rng.normal(0, noise * rng.lognormal(-0.9, 0.9), len(true_values[name]))
            resolution = max(noise, 0.05) * rng.choice([0.1, 0.1, 1, 2, 3])
            logged[name] = np.round(values / resolution) * resolution
    log = pd.DataFrame(logged)
    for name in log.columns.intersection(["air_rh", "out_rh", "co2", "out_wind"]):
        log[name] = log[name].clip(0, 100 if name.endswith("rh") else None)
    for _ in range(rng.poisson(rng.choice([0.5, 6]))):
        first_row, length = rng.integers(len(log)), round(rng.lognormal(2, 1.6))
        gap_columns = slice(None) if rng.random() < 0.6 else rng.integers(log.shape[1])
        log.iloc[first_row : first_row + length, gap_columns] = np.nan
    return log


def _sample_disturbances(sampler: Sampler, turbulence: Series) -> Series:
    """Return eddies, drift, and the effects of watering and visits, in multiples of a sensor's noise."""
    uniform, log_uniform = sampler.uniform, sampler.log_uniform
    gust_factor = np.exp(uniform(0, 0.8) * sampler.sample_noise(3.0))
    eddies = log_uniform(0.2, 3) * turbulence * gust_factor * sampler.sample_noise(log_uniform(0.08, 1))
    routine = sampler.sample_daily_period(uniform(0, 24), log_uniform(0.2, 2), log_uniform(0.01, 0.5))
    routine *= (sampler.sample_noise(30.0) < 1) * sampler.bernoulli(0.3) * uniform(-2, 2)
    bursts = sampler.rng.laplace(0, 3, sampler.shape) * sampler.sample_events(log_uniform(0.04, 1.5))
    drift = log_uniform(0.5, 6) * sampler.sample_noise(log_uniform(3, 100))
    return np.asarray(eddies + 15 * apply_low_pass(bursts + routine, log_uniform(0.1, 1.5)) + drift)


def _sample_oscillation(sampler: Sampler, is_active: Array) -> Series:
    """Return a controller's oscillation while its equipment `is_active`, in multiples of a sensor's noise."""
    amplitude = np.where(sampler.bernoulli(0.7), is_active, np.maximum(sampler.sample_noise(8.0), 0))
    phase_steps = sampler.uniform(0.4, 2.6) + sampler.uniform(0.2, 0.9) * sampler.rng.standard_normal(sampler.shape)
    return np.asarray(amplitude * sampler.log_uniform(1, 10) * np.sin(phase_steps.cumsum(axis=0)))
