"""The simulation's time step and array types, and its two signal generators."""

from typing import Any

import numpy as np

from cloche.arrays import FloatArray
from cloche.durations import DAY_S, HOUR_S

STEP_S = 600
STEP_H = STEP_S / HOUR_S
STEPS_PER_DAY = DAY_S // STEP_S

type Series = FloatArray
"""Shaped (step, greenhouse)."""
type PerHouse = Any
"""One number for all greenhouses, or an array with one for each."""


def apply_low_pass(values: Series, time_constant_h: PerHouse) -> Series:
    """Filter `values` with a first-order lag, starting from the mean of the first day."""
    gain = 1 - np.exp(-STEP_H / time_constant_h)
    filtered = np.empty_like(values)
    state = values[:STEPS_PER_DAY].mean(axis=0)
    for step, value in enumerate(values):
        state = filtered[step] = state + gain * (value - state)
    return filtered


def sample_ar1_noise(shape: tuple[int, ...], time_constant_h: PerHouse, rng: np.random.Generator) -> Series:
    """Sample stationary noise of unit variance whose autocorrelation decays over `time_constant_h`."""
    correlation = np.exp(-STEP_H / time_constant_h)
    noise = rng.standard_normal(shape)
    noise[1:] *= np.sqrt(1 - correlation**2)
    for step in range(1, shape[0]):
        noise[step] += correlation * noise[step - 1]
    return noise
