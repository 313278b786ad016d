"""Durations: the shared constants, and parsing of text such as "90min". The suffix `_S` marks a number of seconds."""

from datetime import timedelta

import pandas as pd

from cloche.errors import InputError

HOUR_S = 3600
DAY_S = 86400
HOUR = pd.Timedelta(hours=1)
DAY = pd.Timedelta(days=1)
WEEK = pd.Timedelta(days=7)


def parse_duration(value: str | timedelta) -> pd.Timedelta:
    """Parse a duration of at least one second, such as "90min", "24h" or "2d"."""
    text = value.strip().lower().replace("d", "D") if isinstance(value, str) else value
    try:
        duration = pd.Timedelta(text)
    except ValueError, OverflowError:
        duration = pd.Timedelta(0)
    # pandas parses a number without a unit as nanoseconds.
    if not duration >= pd.Timedelta(seconds=1):
        raise InputError("common.invalid_duration", value=repr(value))
    return duration
