"""Validating and converting the DataFrames that callers pass to `train` and `forecast`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.messages import Message
from cloche.quantities import flag_impossible

MAX_ROWS = 10_000_000
MIN_ADJACENT_FRACTION = 0.25
"""On an even grid with absent rows, at least this fraction of the intervals between rows is one step long."""
FRAME_LABELS = frozendict(
    log=Message("models.frame_log"), weather=Message("models.frame_weather"), plan=Message("models.frame_plan")
)


def sort_by_time(frame: pd.DataFrame, kind: Literal["log", "weather", "plan"]) -> pd.DataFrame:
    """Check that `frame` has a unique time index and unique column names, and return it sorted by time."""
    label = FRAME_LABELS[kind]
    if not isinstance(frame, pd.DataFrame) or not isinstance(frame.index, pd.DatetimeIndex):
        raise InputError("models.not_a_time_frame", frame=label)
    if len(frame) == 0:
        raise InputError("models.empty_frame", frame=label)
    if frame.index.hasnans:
        raise InputError("models.missing_times", frame=label)
    if frame.columns.has_duplicates:
        raise InputError("models.duplicate_column", frame=label, column=frame.columns[frame.columns.duplicated()][0])
    frame = (frame if frame.index.is_monotonic_increasing else frame.sort_index()).infer_objects()
    if frame.index.has_duplicates:
        raise InputError("models.duplicate_time", frame=label, time=frame.index[frame.index.duplicated()][0])
    return frame


def get_times(frame: pd.DataFrame) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(frame.index)


def to_datetime64(times: pd.Index) -> Array:
    """Return `times` as a NumPy array, in UTC if they have a time zone."""
    dtype: Any = times.dtype
    return np.asarray(times, dtype=dtype.base)


def infer_step(log: pd.DataFrame) -> pd.Timedelta | None:
    """Return the step of the even grid that the rows of `log` lie on, or None for a single row."""
    intervals = np.diff(to_datetime64(log.index))
    if not len(intervals):
        return None
    step: np.timedelta64 = intervals.min()
    if (intervals != step).any() and ((intervals % step).any() or (intervals == step).mean() < MIN_ADJACENT_FRACTION):
        raise InputError("models.uneven_rows")
    return pd.Timedelta(step)


def get_numeric_columns(frame: pd.DataFrame) -> list[str]:
    dtypes = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    return [name for name, dtype in dtypes if isinstance(name, str) and dtype.kind in "biuf"]


def get_valid_readings(frame: pd.DataFrame, name: str) -> Array:
    """Return the column `name` as floats, with NaN for values that no sensor can report."""
    return _mask_impossible(name, frame[name].to_numpy(float, na_value=np.nan))


def _mask_impossible(name: str, values: Array) -> Array:
    return np.where(np.isinf(values) | flag_impossible(name, values), np.nan, values)


def build_history(
    log: pd.DataFrame, columns: Sequence[str], step: pd.Timedelta, utc_offset: timedelta | None
) -> pd.DataFrame:
    """Return the valid readings of `columns` as floats, with a row for every `step` and no time zone.

    A zone-aware log is converted at the fixed `utc_offset`, since the daily cycle ignores daylight saving time.
    With None, the offset of its last row is used.
    """
    times, instants = get_times(log), to_datetime64(log.index)
    rows = (instants - instants[0]) // step.to_timedelta64()
    if rows[-1] >= MAX_ROWS:
        raise InputError("models.too_many_rows", first=times[0], last=times[-1], max_rows=MAX_ROWS)
    values = np.full((rows[-1] + 1, len(columns)), np.nan, order="F")
    readings = log[list(columns)].to_numpy(float, na_value=np.nan)
    for name, column, column_readings in zip(columns, values.T, readings.T, strict=True):
        column[rows] = _mask_impossible(name, column_readings)
    if utc_offset is None or times.tz is None:
        end = times[-1].tz_localize(None)
    else:
        end = times[-1].tz_convert(None) + utc_offset
    return pd.DataFrame(values, pd.date_range(end=end, periods=len(values), freq=step), list(columns), copy=False)
