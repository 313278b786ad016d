"""Conversions between pandas times and the reader's representation, which is whole seconds since 1970.

With a zone, those seconds are in UTC. Without one, they are on the logger's wall clock.
"""

import re
from datetime import UTC, timedelta, timezone, tzinfo

import pandas as pd

from cloche.arrays import IntArray
from cloche.durations import HOUR_S


def build_index(seconds: IntArray, zone: tzinfo | None) -> pd.DatetimeIndex:
    index = pd.DatetimeIndex(seconds.astype("datetime64[s]").astype("datetime64[us]"), name="time")
    return index if zone is None else index.tz_localize("UTC").tz_convert(zone)


def build_timestamp(seconds: float, zone: tzinfo | None) -> pd.Timestamp:
    return pd.Timestamp(int(seconds), unit="s", tz=zone).as_unit("us")


def build_fixed_zone(offset_s: float) -> tzinfo:
    return timezone(timedelta(seconds=offset_s)) if offset_s else UTC


def parse_utc_offset(text: str) -> int | None:
    """Return the UTC offset in seconds that a text such as "GMT-04:00", "+0800" or "Z" states, or None."""
    match = re.search(r"(?i)(?:^|(?<![a-z])(?:utc|gmt))\s*([+\-−])\s*(\d\d?):?(\d\d)?(?!\d)", text)
    if match and int(match[2]) < 24 and int(match[3] or 0) < 60:
        return (1 if match[1] == "+" else -1) * (int(match[2]) * HOUR_S + int(match[3] or 0) * 60)
    return 0 if re.search(r"(?i)(?<![a-z])(utc|gmt)(?![a-z]|\s*[+\-−])|^z$", text) else None


def format_step(step_s: int) -> str:
    """Return a pandas frequency string, such as "10min", in the largest unit that divides `step_s`."""
    unit_s, suffix = next(unit for unit in ((HOUR_S, "h"), (60, "min"), (1, "s")) if step_s % unit[0] == 0)
    return f"{step_s // unit_s}{suffix}"
