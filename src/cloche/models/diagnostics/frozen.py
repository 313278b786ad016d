"""Detecting a frozen sensor before its reading has been constant for long enough to be dropped as stuck."""

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, HOUR
from cloche.quantities import get_quantity

MIN_FROZEN_DURATION = HOUR
MAX_NORMAL_DURATION = DAY
"""No working sensor has a constant reading for longer."""
MIN_READINGS = 3
LOOKBACK = 14 * DAY
TOLERANCE = 1e-6
"""Means of equal readings differ in their last bits."""


def find_frozen_start(readings: pd.Series) -> pd.Timestamp | None:
    """Return when `readings` last changed, if their sensor seems frozen.

    Only temperature, RH and CO2 are checked: other quantities are often constant.
    """
    name = str(readings.name)
    if np.isinf(get_quantity(name).spike_threshold) or readings.count() < MIN_READINGS:
        return None
    readings = readings.dropna()
    recent = readings.loc[readings.index[-1] - LOOKBACK :]
    if not (step := recent.index.to_series().diff().median()) > pd.Timedelta(0):
        return None
    row = find_frozen_row(name, recent.to_numpy(), pd.Timedelta(step))
    return None if row is None else pd.Timestamp(recent.index[row])


def mask_frozen(readings: pd.Series) -> pd.Series:
    """Return `readings` with NaN for the repeats of a frozen reading at their end."""
    start = find_frozen_start(readings)
    return readings.mask(readings.index > start) if start else readings


def find_frozen_row(name: str, values: Array, step: pd.Timedelta) -> int | None:
    """Return the first row of the final constant run in `values`, if it is over twice as long as this sensor's normal.

    The normal length is that of the second longest earlier run, so that one earlier freeze does not hide the next.
    """
    observed_rows = np.flatnonzero(np.isfinite(values))
    readings = values[observed_rows]
    run_starts = np.flatnonzero(np.abs(np.diff(readings, prepend=np.inf)) > TOLERANCE)
    run_lengths = np.diff(run_starts, append=len(readings))
    # In saturated air a reading may be constant all night, so such runs are compared only with each other.
    is_saturated = readings[run_starts] >= get_quantity(name).steady_range[0]
    normal_length = np.sort(np.r_[0, 0, run_lengths[:-1][is_saturated[:-1] == is_saturated[-1]]])[-2]
    threshold = np.clip(2 * normal_length, max(MIN_FROZEN_DURATION / step, MIN_READINGS), MAX_NORMAL_DURATION / step)
    return int(observed_rows[run_starts[-1]]) if run_lengths[-1] > threshold else None
