"""The context window: up to `CONTEXT_DAYS` whole days of grid rows before a forecast, with the gaps filled.

A *day* here is 24 hours that end at the time of day of the forecast's start. A *profile* has `2 * STEPS_PER_DAY` rows:
the 24 hours before that time of day and the 24 hours after it.

Time is the last axis of every array from here to the features, because NumPy is slow along a short last axis.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cloche.arrays import Array
from cloche.models.local.grid import CONTEXT_DAYS, STEPS_PER_DAY, STEPS_PER_HOUR
from cloche.models.local.kernels import average_last, build_decay_weights, smooth_rows

# Indexes into a profile. `NOW` keeps the axis, so that it broadcasts over the leads.
PAST = np.s_[..., :STEPS_PER_DAY]
NOW = np.s_[..., STEPS_PER_DAY - 1 : STEPS_PER_DAY]
AHEAD = np.s_[..., STEPS_PER_DAY:]

GAP_DECAY_STEPS = 6 * STEPS_PER_HOUR
"""The time constant with which the anomaly at a gap's edge decays into the gap."""


@dataclass(frozen=True)
class ContextWindow:
    values: Array
    """(column, row): whole days that end at the start of the forecast."""
    observed: Array
    """(column, row): True where a value was measured, False where it was filled."""

    @classmethod
    def from_rows(cls, rows: Array) -> Self:
        """Build the window from grid `rows` (row, column) with NaN for gaps, padded at the front to 2 or more days."""
        series = rows[-CONTEXT_DAYS * STEPS_PER_DAY :].T
        series = series[:, np.isfinite(series).any(axis=0).argmax() :]
        column_count, row_count = series.shape
        day_count = max(2, -(-row_count // STEPS_PER_DAY))
        values = np.full((column_count, day_count * STEPS_PER_DAY), np.nan, np.float32)
        values[:, -row_count:] = series
        observed = np.isfinite(values)
        if not observed.all():
            _fill_gaps(values, observed)
        return cls(values, observed)

    @property
    def day_count(self) -> int:
        return int(self.values.shape[1]) // STEPS_PER_DAY

    @cached_property
    def days(self) -> Array:
        """(day + 1, column, row of the day): the last day first, and at the end a predecessor for the oldest day."""
        days = self.values.reshape(-1, self.day_count, STEPS_PER_DAY).swapaxes(0, 1)
        # The oldest day is repeated, with a linear trend that makes the two continuous.
        ramp = np.arange(STEPS_PER_DAY, dtype=np.float32) / (STEPS_PER_DAY - 1)
        predecessor = days[:1] + ramp * (days[0, :, :1] - days[0, :, -1:])
        return np.concatenate([days[::-1], predecessor], out=np.empty((len(days) + 1, *days.shape[1:]), np.float32))

    def build_day_profiles(self, column_count: int) -> Array:
        """Return (day, column, profile row): the first columns' profile on each earlier day, yesterday first."""
        return np.concatenate([self.days[1:, :column_count], self.days[:-1, :column_count]], axis=-1)

    @cached_property
    def mean_profile(self) -> Array:
        """(column, profile row): the mean of the days' profiles, with most of the weight on the last week."""
        return np.concatenate([average_days(days, half_life=4) for days in (self.days[1:], self.days[:-1])], axis=-1)

    @cached_property
    def observed_rows(self) -> Array:
        """(row): True where the first column, or more than half of the columns, were measured."""
        if self.observed[0].all():
            return np.asarray(self.observed[0])
        return np.asarray(self.observed[0] | (2 * self.observed.sum(axis=0) > len(self.observed)))

    @cached_property
    def daily_cycle(self) -> Array:
        """(column, lead): the smoothed mean of all days."""
        return smooth_rows(self.days[-2::-1].sum(axis=0) / self.day_count, sigma=1.5, circular=True)

    @cached_property
    def mean(self) -> Array:
        """(column, 1): the mean of `values`."""
        return average_last(self.daily_cycle, STEPS_PER_DAY)

    @cached_property
    def anomalies(self) -> Array:
        """(column, row): `values` minus the daily cycle."""
        days = self.values.reshape(-1, self.day_count, STEPS_PER_DAY)
        return np.asarray(days - self.daily_cycle[:, None]).reshape(self.values.shape)

    @cached_property
    def std(self) -> Array:
        """(column, 1): the standard deviation of `values`, kept above zero."""
        variance = _compute_mean_square(self.daily_cycle - self.mean) + _compute_mean_square(self.anomalies)
        return np.asarray(np.sqrt(variance) + 1e-3)

    @cached_property
    def anomaly_scale(self) -> Array:
        """(column, 1): the root mean square of `anomalies`, kept above zero."""
        return np.asarray(np.sqrt(_compute_mean_square(self.anomalies)) + 0.05 * self.std)


def average_days(days: Array, half_life: float) -> Array:
    """Return the mean of `days` (day, ...), with weights that halve every `half_life` days from the first."""
    return np.asarray(build_decay_weights(len(days), half_life) @ days.reshape(len(days), -1)).reshape(days.shape[1:])


def _compute_mean_square(values: Array) -> Array:
    return np.asarray(np.vecdot(values, values)[:, None] / values.shape[1])


def _fill_gaps(values: Array, observed: Array) -> None:
    """Fill `values` (column, row) in place with the daily cycle, plus the anomalies at each gap's edges.

    A column without readings becomes zero. The indexes are into the flattened array, so all columns are filled at once.
    """
    (column_count, row_count), flat_values = values.shape, values.reshape(-1)
    has_readings = observed.any(axis=1, keepdims=True)
    values[~has_readings[:, 0]] = 0
    gaps = np.flatnonzero(~observed & has_readings)
    columns, rows = np.divmod(gaps, row_count)
    # Each gap's neighbouring readings. A gap at an end of its column has one, which serves for both sides.
    is_edge = np.diff(gaps + columns, prepend=-2, append=values.size + column_count) > 1
    runs = is_edge[:-1].cumsum() - 1
    before, after = gaps[is_edge[:-1]][runs] - 1, gaps[is_edge[1:]][runs] + 1
    before, after = np.where(gaps - before > rows, after, before), np.where(after % row_count, after, before)
    edge_distances = np.minimum(abs(gaps - before), abs(after - gaps))
    fractions = (gaps - before) / np.maximum(after - before, 1)

    def interpolate_gaps(value_before: Array, value_after: Array) -> Array:
        return np.asarray(value_before + fractions * (value_after - value_before))

    # Interpolated values count towards the daily cycle only near an edge, or where no day has a reading.
    weights = np.exp(-edge_distances / STEPS_PER_HOUR) + 1e-6
    phases, phase_count = columns * STEPS_PER_DAY + rows % STEPS_PER_DAY, column_count * STEPS_PER_DAY
    flat_values[gaps] = 0
    sums = values.reshape(column_count, -1, STEPS_PER_DAY).sum(axis=1, dtype=float).ravel()
    sums += np.bincount(phases, weights * interpolate_gaps(flat_values[before], flat_values[after]), phase_count)
    cycle = sums / (row_count // STEPS_PER_DAY + np.bincount(phases, weights - 1, phase_count))
    anomalies = interpolate_gaps(
        *(flat_values[edge] - cycle[columns * STEPS_PER_DAY + edge % STEPS_PER_DAY] for edge in (before, after))
    )
    flat_values[gaps] = cycle[phases] + anomalies * np.exp(-edge_distances / GAP_DECAY_STEPS)
