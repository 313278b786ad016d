"""The regular grid of a log, on which row t is the mean of the readings in (t - step, t]."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.arrays import FloatArray, IntArray
from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.logs.columns.channel import SAMPLE_SIZE, Channel, estimate_step, select_primary_channels
from cloche.logs.timestamps import build_timestamp, format_step
from cloche.messages import Option

MIN_DEFAULT_STEP_S = 600
MAX_ROWS = 6_000_000
MAX_VALUES = 150_000_000

_VALID_STEPS_S = np.array([step_s for step_s in range(MIN_DEFAULT_STEP_S, DAY_S + 1, 60) if DAY_S % step_s == 0])
_COMMON_STEPS_S = 60 * np.array([10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440])


class Bins(NamedTuple):
    """The assignment of a series' readings to a grid's rows. The arrays have an entry for each non-empty row."""

    covered: slice
    """The readings that are within the grid."""
    starts: IntArray
    """Each bin's first reading, as an index into the `covered` readings."""
    counts: IntArray
    rows: IntArray


@dataclass(frozen=True)
class Grid:
    start_s: int
    step_s: int
    row_count: int
    zone: tzinfo | None

    @property
    def end_s(self) -> int:
        """The time of the last row."""
        return self.start_s + (self.row_count - 1) * self.step_s

    @property
    def seconds(self) -> IntArray:
        return self.start_s + self.step_s * np.arange(self.row_count)

    def build_index(self) -> pd.DatetimeIndex:
        start = build_timestamp(self.start_s, self.zone)
        return pd.date_range(start, periods=self.row_count, freq=format_step(self.step_s), name="time")

    def find_row_range(self, seconds: IntArray) -> tuple[int, int]:
        """Return the rows of the first and the last of `seconds`. They may be outside the grid."""
        first, last = (seconds[[0, -1]] - self._find_bin_origin(seconds)) // self.step_s
        return int(first), int(last)

    def compute_bins(self, seconds: IntArray) -> Bins:
        rows = (seconds - self._find_bin_origin(seconds)) // self.step_s
        start, end = np.searchsorted(rows, [0, self.row_count])
        starts = np.flatnonzero(np.diff(rows[start:end], prepend=-1))
        return Bins(slice(start, end), starts, np.diff(starts, append=end - start), rows[start:end][starts])

    def average_values(self, bins: Bins, values: FloatArray) -> FloatArray:
        """Return the mean of `values` in each row, ignoring NaN."""
        means, values, counts = np.full(self.row_count, np.nan), values[bins.covered], bins.counts
        if len(missing := np.flatnonzero(np.isnan(values))):
            values = values.copy()
            values[missing] = 0
            counts = counts - np.bincount(np.searchsorted(bins.starts, missing, "right") - 1, minlength=len(counts))
        with np.errstate(invalid="ignore"):
            means[bins.rows] = np.add.reduceat(values, bins.starts) / counts
        return means

    def average_directions(self, bins: Bins, degrees: FloatArray) -> FloatArray:
        """Return the circular mean of `degrees` in each row, so that 350° and 10° give 0°."""
        east, north = (self.average_values(bins, project(np.radians(degrees))) for project in (np.sin, np.cos))
        return np.asarray(np.degrees(np.arctan2(east, north)).round(8) % 360, np.float64)

    def _find_bin_origin(self, seconds: IntArray) -> int:
        """Return the earliest time that belongs to row 0. Jittered times go to the nearest row."""
        return self.start_s - (self.step_s // 2 if self._has_jitter(seconds) else self.step_s - 1)

    def _has_jitter(self, seconds: IntArray) -> bool:
        """Return whether `seconds` scatter around the grid's times, which would leave some rows empty."""
        if abs(estimate_step(seconds) - self.step_s) > self.step_s / 8:
            return False
        sample, half_step = seconds[:: max(1, len(seconds) // SAMPLE_SIZE)], self.step_s // 2
        delays = (sample - self.start_s + half_step) % self.step_s - half_step
        return bool((np.abs(delays) <= self.step_s / 8).mean() > 0.9 and (delays <= 0).mean() > 0.02)


def choose_step(channels: list[Channel]) -> int:
    """Return the finest step of `channels` in seconds, rounded to a divisor of a day and at least 10 minutes."""
    steps = (estimate_step(channel.drop_missing()[0]) for channel in channels if not channel.is_on_change)
    step_s = min(filter(None, steps), default=MIN_DEFAULT_STEP_S)
    if step_s in _VALID_STEPS_S:
        return int(step_s)
    return int(_COMMON_STEPS_S[min(int(np.searchsorted(_COMMON_STEPS_S, step_s / 1.05)), len(_COMMON_STEPS_S) - 1)])


def build_grid(channels: list[Channel], step_s: int | None, zone: tzinfo | None) -> Grid:
    """Return the grid that covers the indoor readings, with its rows at round times of the local clock.

    Weather and operation logs affect neither its period nor its default step.
    """
    primary = select_primary_channels(channels)
    step_s = step_s or choose_step(primary)
    table_names = {channel.table_name for channel in primary}
    indoor = [
        channel for channel in channels if channel.table_name in table_names and not channel.name.startswith("out_")
    ]
    covered = indoor or primary
    timelines = list({id(times): times for times in map(_get_reading_times, covered) if len(times)}.values())
    if not timelines:
        raise InputError("logs.no_readings_left")
    end = build_timestamp(max(times[-1] for times in timelines), zone)
    utc_offset = end.utcoffset()
    epoch_grid = Grid(-int(utc_offset.total_seconds()) if utc_offset else 0, step_s, 0, zone)
    first_rows, last_rows = zip(*map(epoch_grid.find_row_range, timelines), strict=True)
    row_count = max(last_rows) - min(first_rows) + 1
    column_count = len({(channel.name, channel.label) for channel in channels})
    if row_count > MAX_ROWS or row_count * column_count > MAX_VALUES:
        raise InputError(
            "logs.grid_too_large",
            file=covered[0].table_name,
            start=build_timestamp(min(times[0] for times in timelines), zone),
            end=end,
            step=format_step(step_s),
            row_count=row_count,
            column_count=column_count,
            max_rows=MAX_ROWS,
            max_values=MAX_VALUES,
            option=Option("step"),
        )
    return Grid(epoch_grid.start_s + min(first_rows) * step_s, step_s, row_count, zone)


def _get_reading_times(channel: Channel) -> IntArray:
    """Return times that start at the channel's first reading and end at its last."""
    return channel.drop_missing()[0] if np.isnan(channel.values[[0, -1]]).any() else channel.seconds
