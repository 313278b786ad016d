"""Where a log is divided into training and test rows: at a share of its rows, or at a time."""

from contextlib import suppress
from datetime import date, datetime

import pandas as pd

from cloche.errors import InputError

type Split = float | str | datetime | date
"""The share of the rows to train on, or the first time to test on."""


def parse_split(split: Split) -> float | pd.Timestamp:
    """Return a share between 0 and 1, or a time. Text is a number or an ISO 8601 date, which has only one reading."""
    with suppress(TypeError, ValueError):
        if isinstance(split, date):
            return pd.Timestamp(split.isoformat()).as_unit("us")
        if isinstance(split, str) and "-" in split:
            return pd.Timestamp(datetime.fromisoformat(split))
        if 0 < float(split) < 1:
            return float(split)
    raise InputError("evaluate.invalid_split", value=repr(split))


def count_training_rows(split: Split, times: pd.Index) -> int:
    """Return how many of the sorted `times` precede `split`. A time without a zone is in the zone of `times`."""
    boundary, times = parse_split(split), pd.DatetimeIndex(times)
    if isinstance(boundary, float):
        return round(boundary * len(times))
    if boundary.tz is None:
        times = times.tz_localize(None)
    elif times.tz is None:
        raise InputError("evaluate.split_has_zone", value=repr(split))
    # Local times repeat when daylight saving ends, so the first match counts.
    is_test_row = times >= boundary
    return int(is_test_row.argmax()) if is_test_row.any() else len(times)
