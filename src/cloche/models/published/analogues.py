"""The analogue profile: a mean of the previous days, weighted by how much each resembled the last hours."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cloche.arrays import Array

DAY_COUNT = 14
MATCH_HOURS = 6
"""The longest period before an origin over which days are compared."""
EPSILON = 1e-6


class AnalogueSettings(NamedTuple):
    """Model files store these as an array, in this order."""

    memory_hours: float
    """The time constant with which older readings count less in the distance between two days."""
    sharpness: float
    """A day's weight falls by this exponent for each mean distance that it is further away than the nearest day."""
    day_decay: float
    """A day's weight falls by this exponent for each day of its age."""
    smoothing_hours: float
    """The standard deviation of a Gaussian filter along the profile."""


@dataclass(frozen=True)
class PastDays:
    """One column's readings around each origin's time of day, on the previous days. No reading follows its origin."""

    offset_hours: Array
    """The time from the origin, from `-MATCH_HOURS` to the horizon."""
    readings: Array
    """Shaped (origin, day, offset), with 0 where missing."""
    observed: Array
    squared_differences: Array
    """From the origin's own day, shaped (origin, day, offset up to 0), with 0 where either is missing."""
    compared: Array
    """1 where `squared_differences` has both readings, and otherwise 0."""

    @classmethod
    def from_column(
        cls, values: Array, origins: Array, period_steps: int, horizon_steps: int, step_hours: float
    ) -> Self:
        """Gather `values` at lags of `period_steps`, which is at least `horizon_steps`."""
        past_count = max(1, round(MATCH_HOURS / step_hours))
        offsets, padding = np.arange(1 - past_count, horizon_steps + 1), DAY_COUNT * period_steps + past_count
        padded = np.pad(values, (padding, 0), constant_values=np.nan)
        columns = np.nan_to_num(padded), np.isfinite(padded).astype(np.float32)
        first_rows = (padding + offsets[0] + origins)[:, None]
        day_rows = first_rows - period_steps * np.arange(1, DAY_COUNT + 1)
        readings, observed = (sliding_window_view(column, len(offsets))[day_rows] for column in columns)
        own_readings, own_observed = (sliding_window_view(column, past_count)[first_rows] for column in columns)
        compared = observed[..., :past_count] * own_observed
        squared_differences = compared * (readings[..., :past_count] - own_readings) ** 2
        return cls(offsets * step_hours, readings, observed, squared_differences, compared)

    def compute_profile(self, settings: AnalogueSettings, steps: Array) -> Array:
        """Return the profile `steps` after each origin, shaped (origin, step), with NaN where no day has readings."""
        past_count = self.squared_differences.shape[-1]
        memory = np.exp(self.offset_hours[:past_count] / settings.memory_hours).astype(np.float32)
        coverage = self.compared @ memory
        is_matched = coverage > 0
        distances = self.squared_differences @ memory / np.where(is_matched, coverage, 1)
        mean_distance = distances.sum(axis=1, keepdims=True) / is_matched.sum(axis=1, keepdims=True).clip(1)
        # A day that cannot be compared counts as an average one.
        relative = np.where(is_matched, distances / (mean_distance + EPSILON), 1)
        exponents = settings.sharpness * relative + settings.day_decay * np.arange(DAY_COUNT)
        weights = (np.exp(exponents.min(axis=1, keepdims=True) - exponents) + EPSILON).astype(np.float32)[:, None]
        separations = self.offset_hours[:, None] - self.offset_hours[past_count - 1 + steps]
        kernel = np.exp(-0.5 * (separations / settings.smoothing_hours) ** 2)
        kernel = np.where(kernel > EPSILON, kernel, 0).astype(np.float32)
        total, count = ((weights @ values)[:, 0] @ kernel for values in (self.readings, self.observed))
        return np.asarray(total / np.where(count > 0, count, np.nan))
