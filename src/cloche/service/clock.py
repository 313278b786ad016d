"""A house's clock, which puts stored times on one axis: some are in UTC, and some on a logger's wall clock.

The suffix `_us` marks microseconds since 1970. Each stored time has a `wall_clock` value: 0 if it is in UTC, and
otherwise `FIRST_PASS` or `SECOND_PASS`.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tzlocal import get_localzone

from cloche.arrays import IntArray
from cloche.durations import DAY_S, HOUR_S

SECOND_US = 1_000_000
HOUR_US = HOUR_S * SECOND_US
DAY_US = DAY_S * SECOND_US
EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)

MAX_CLOCK_SKEW_S = 15 * 60
"""How far a logger's clock may be ahead before its readings count as dated in the future."""
_MAX_ZONE_OFFSET_US = 14 * HOUR_US
_MAX_RUN_GAP_US = 3 * HOUR_US

FIRST_PASS = 1
"""An ordinary wall-clock time, or the first pass through the hour that repeats when daylight saving time ends."""
SECOND_PASS = 2
"""The second pass through that hour."""


def to_axis_seconds(times: pd.Index) -> IntArray:
    """Return seconds since 1970: in UTC if `times` have a zone, and otherwise on their wall clock."""
    return times.to_numpy("datetime64[s]").view(np.int64)


def truncate_utc_offset(utc_offset_s: float) -> int:
    """Return `utc_offset_s` without its seconds, which ISO 8601 does not allow and pandas cannot parse."""
    return int(utc_offset_s / 60) * 60


def restore_original_time(time_us: int, wall_clock: int, uploaded: bool) -> tuple[int, int]:
    """Return a stored reading's time and `wall_clock` as its sender wrote them.

    Rows of an uploaded file that share a time are stored a microsecond apart. Such a repeat counts as a second pass.
    """
    repeat_index = time_us % SECOND_US if uploaded else 0
    return time_us - repeat_index, SECOND_PASS if wall_clock and repeat_index else wall_clock


def find_last_plausible_time(times_us: IntArray, now_us: int) -> int | None:
    """Return the last of the sorted `times_us` at which a forecast may start.

    One wrong date must not become the start of every forecast. But a logger in a zone ahead of ours, or a replay, is
    also in the future. Those give a run of at least three readings over an hour or more, which begins near the present.
    """
    past_count = int(np.searchsorted(times_us, now_us, "right"))
    end_us = int(times_us[past_count - 1]) if past_count else None
    future_us = times_us[past_count:]
    for run_us in np.split(future_us, np.flatnonzero(np.diff(future_us) > _MAX_RUN_GAP_US) + 1):
        if len(run_us) >= 3 and run_us[-1] - run_us[0] >= HOUR_US:
            if end_us is not None and run_us[0] - max(end_us, now_us) > _MAX_ZONE_OFFSET_US:
                break
            end_us = int(run_us[-1])
    return end_us


@dataclass(frozen=True)
class HouseClock:
    zone: tzinfo
    is_naive: bool
    """Whether the house's log has times without a zone. `zone` is then only a guess, used to compute their age."""

    @classmethod
    def from_zone(cls, zone_name: str | None, utc_offset_s: int | None) -> Self:
        """Use the configured `zone_name`; else the readings' non-zero `utc_offset_s`; else this machine's zone."""
        if zone_name is not None:
            return cls(ZoneInfo(zone_name), is_naive=False)
        local_zone = get_localzone()
        if utc_offset_s and timedelta(seconds=utc_offset_s) != datetime.now(local_zone).utcoffset():
            return cls(timezone(timedelta(seconds=truncate_utc_offset(utc_offset_s))), is_naive=False)
        return cls(local_zone, is_naive=utc_offset_s is None)

    def to_index(
        self, times_us: ArrayLike, wall_clock: bool = False, second_pass: ArrayLike = True
    ) -> pd.DatetimeIndex:
        """Convert stored times to the axis of the house's log. `second_pass` resolves ambiguous wall-clock times."""
        times = pd.DatetimeIndex(np.asarray(times_us, np.int64).view("datetime64[us]"), name="time")
        if wall_clock:
            return times if self.is_naive else self._localize(times, second_pass)
        times = times.tz_localize("UTC").tz_convert(self.zone)
        return times.tz_localize(None) if self.is_naive else times

    def to_timestamp(self, time_s: float, wall_clock: bool = False) -> pd.Timestamp:
        """Convert one time, truncated to whole seconds, to the axis of the house's log."""
        return self.to_index([int(time_s) * SECOND_US], wall_clock)[0]

    def to_unix_seconds(self, time: datetime) -> float:
        """Convert a `time` on the axis of the house's log to Unix seconds."""
        return (time if time.tzinfo else self._localize(pd.DatetimeIndex([time]))[0]).timestamp()

    def to_utc_and_wall_clock(self, time_us: int, wall_clock: int) -> tuple[int, int]:
        """Return a stored time both in UTC and on this wall clock, in microseconds."""
        # A reading dated 9999 would overflow.
        clamped = datetime.fromtimestamp(min(max(time_us // SECOND_US, 0), 2**32), UTC)
        if wall_clock:
            local = clamped.replace(tzinfo=self.zone, fold=wall_clock == SECOND_PASS)
        else:
            local = clamped.astimezone(self.zone)
        offset_us = (local.utcoffset() or timedelta()) // MICROSECOND
        return (time_us - offset_us, time_us) if wall_clock else (time_us, time_us + offset_us)

    def _localize(self, times: pd.DatetimeIndex, second_pass: ArrayLike = True) -> pd.DatetimeIndex:
        is_daylight_saving = ~np.broadcast_to(second_pass, len(times))
        # A logger that ignores the change to daylight saving time writes times in the hour that does not exist.
        return times.tz_localize(self.zone, ambiguous=is_daylight_saving, nonexistent=timedelta(hours=1))


class TimeBound(NamedTuple):
    time_us: int
    wall_clock: bool


class TimeRange(NamedTuple):
    """A range of stored times that includes both ends. A wall-clock bound matches both passes of a repeated hour."""

    clock: HouseClock
    start: TimeBound = TimeBound(-(2**62), wall_clock=False)
    end: TimeBound = TimeBound(2**62, wall_clock=False)

    def contains(self, time_us: int, wall_clock: int, uploaded: bool) -> bool:
        utc_us, wall_clock_us = self.clock.to_utc_and_wall_clock(*restore_original_time(time_us, wall_clock, uploaded))
        is_after_start = (wall_clock_us if self.start.wall_clock else utc_us) >= self.start.time_us
        is_before_end = (wall_clock_us if self.end.wall_clock else utc_us) <= self.end.time_us
        return is_after_start and is_before_end
