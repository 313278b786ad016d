"""The local time, in a table that also has each row's time in UTC."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cloche.arrays import FloatArray
from cloche.durations import DAY_S, HOUR_S
from cloche.logs.times.parsing import ParsedTimes

_MIN_UTC_OFFSET_S = -10.75 * HOUR_S
"""A clock time without a date fits two offsets that are 24 h apart. This bound covers Hawaii to New Zealand."""
_OFFSET_RESOLUTION_S = 1800
_MAX_UPLOAD_DELAY_S = 120


def convert_to_local_clock(
    utc_seconds: FloatArray, local_times: ParsedTimes, *, has_dates: bool, is_reading_time: bool
) -> ParsedTimes | None:
    """Return `utc_seconds` on the clock of `local_times`, or None if their difference is not a UTC offset.

    If `local_times` are not those of the readings, but those of an upload for example, they give only the offset.
    """
    for date_order in local_times.dates_by_order:
        wall_seconds = local_times.to_seconds(date_order)
        offsets = wall_seconds - utc_seconds
        if not has_dates:
            offsets = (offsets - _MIN_UTC_OFFSET_S) % DAY_S + _MIN_UTC_OFFSET_S
        if not is_reading_time:
            rounded = np.round(offsets / _OFFSET_RESOLUTION_S) * _OFFSET_RESOLUTION_S
            offsets = np.where(np.abs(offsets - rounded) < _MAX_UPLOAD_DELAY_S, rounded, np.nan)
        if _are_zone_offsets(offsets):
            seconds = utc_seconds + _fill_missing(offsets)
            if has_dates and is_reading_time:
                seconds = np.where(np.isnan(wall_seconds), seconds, wall_seconds)
            stated_offsets = None if local_times.utc_offsets is None else _fill_missing(local_times.utc_offsets)
            return replace(ParsedTimes.from_seconds(seconds), utc_offsets=stated_offsets)
    return None


def _fill_missing(values: FloatArray) -> FloatArray:
    return np.asarray(pd.Series(values).ffill().bfill(), np.float64)


def _are_zone_offsets(offsets: FloatArray) -> bool:
    """Return whether `offsets` are nonzero and constant except for daylight saving time, unlike those of a sunrise."""
    valid = offsets[np.abs(offsets) < 15 * HOUR_S]
    if len(valid) < max(2, len(offsets) / 2) or (np.abs(valid) > 0.8 * HOUR_S).mean() < 0.01:
        return False
    is_near_median = np.abs(valid - np.median(valid)) < 1.1 * HOUR_S
    return bool(is_near_median.mean() > 0.9 and np.median(np.abs(np.diff(valid))) < 60)
