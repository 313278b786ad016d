"""Random parameters and signals for a batch of simulated greenhouses."""

from dataclasses import dataclass

import numpy as np

from cloche.arrays import Array
from cloche.climate.greenhouse.series import STEP_H, STEPS_PER_DAY, PerHouse, Series, sample_ar1_noise


@dataclass(frozen=True)
class Sampler:
    """Like `numpy.random.Generator`, but a draw has one value for each house, or is a `Series`."""

    house_count: int
    day_count: int
    rng: np.random.Generator

    @property
    def shape(self) -> tuple[int, int]:
        return self.day_count * STEPS_PER_DAY, self.house_count

    @property
    def hour_of_day(self) -> Array:
        """(step, 1)"""
        return np.arange(self.shape[0])[:, None] % STEPS_PER_DAY * STEP_H

    def uniform(self, low: float, high: float) -> Array:
        return self.rng.uniform(low, high, self.house_count)

    def log_uniform(self, low: float, high: float) -> Array:
        return np.exp(self.uniform(np.log(low), np.log(high)))

    def bernoulli(self, probability: PerHouse) -> Array:
        return np.asarray(self.rng.random(self.house_count) < probability)

    def sample_noise(self, time_constant_h: PerHouse) -> Series:
        """Return AR(1) noise of unit variance."""
        return sample_ar1_noise(self.shape, time_constant_h, self.rng)

    def sample_events(self, rate_per_day: PerHouse) -> Series:
        """Return 1 at the steps of a Poisson process, and 0 elsewhere."""
        return np.asarray(self.rng.random(self.shape) < rate_per_day / STEPS_PER_DAY, float)

    def sample_piecewise_noise(self, rate_per_day: PerHouse) -> Series:
        """Return standard normal values, each of which holds until the next event of a Poisson process."""
        steps, houses = np.indices(self.shape)
        last_events = np.maximum.accumulate(steps * (self.sample_events(rate_per_day) > 0))
        return np.asarray(self.rng.standard_normal(self.shape)[last_events, houses])

    def sample_daily_noise(self) -> Series:
        """Return a standard normal value for each calendar day."""
        return self.rng.standard_normal((self.day_count, self.house_count)).repeat(STEPS_PER_DAY, axis=0)

    def sample_daily_period(self, start_h: PerHouse, length_h: PerHouse, jitter_h: PerHouse) -> Series:
        """Return 1 during a daily period and 0 outside it. Its start and length vary from day to day by `jitter_h`."""
        elapsed_h = (self.hour_of_day - start_h - jitter_h * self.sample_daily_noise()) % 24
        return np.asarray(elapsed_h < length_h + jitter_h * self.sample_daily_noise(), float)
