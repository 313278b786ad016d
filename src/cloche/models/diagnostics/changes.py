"""Changes at the end of a history that recent days do not explain, as after an equipment failure.

A model expects the greenhouse to return to its usual course, so it would forecast a recovery from them.
"""

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.cautions import Caution, CautionKind
from cloche.durations import DAY, HOUR
from cloche.quantities import get_quantity

COMPARED_DAYS = 14
JUMP_PERIOD = 3 * HOUR
"""A jump is reported for this long."""
JUMP_QUANTILE, JUMP_FACTOR = 0.999, 1.5
"""A jump exceeds this quantile of the earlier steps by this factor."""
TREND_WINDOWS = (HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR)
TIME_OF_DAY_TOLERANCE = HOUR
"""The changes that a trend is compared with end within this of its time of day."""
MIN_TREND_C = 2.5
TREND_MARGIN_C = 1.0
"""How far both the change and the level must lie beyond those of the compared days."""
LEVEL_QUANTILE = 0.05


def detect_jump(column: str, values: Array, times: pd.DatetimeIndex, step: pd.Timedelta) -> Caution | None:
    """Detect a recent step between consecutive readings that the latest reading has not reversed."""
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[rows >= len(values) - COMPARED_DAYS * DAY // step]
    # Across a long gap, a large difference is no jump.
    changes = np.where(np.diff(rows) <= max(HOUR // step, 1), np.diff(values[rows]), 0)
    first_recent = int(np.searchsorted(rows[1:], len(values) - 1 - JUMP_PERIOD // step))
    if first_recent == len(changes):
        return None
    index = first_recent + int(abs(changes[first_recent:]).argmax())
    if abs(changes[index]) <= get_quantity(column).spike_threshold:
        return None
    largest_usual = np.quantile(abs(changes[:first_recent]), JUMP_QUANTILE) if first_recent else 0
    before, latest = float(values[rows[index]]), float(values[rows[-1]])
    if abs(changes[index]) <= JUMP_FACTOR * largest_usual or (latest - before) / changes[index] < 0.5:
        return None
    row = int(rows[index + 1])
    return Caution(CautionKind.SUDDEN_JUMP, column, value=float(values[row]), reference=before, time=times[row])


def detect_trend(temperatures: Array, step: pd.Timedelta) -> Caution | None:
    """Detect a fall or a rise beyond any at this time of day on recent days, to a level that is unusual too."""
    observed_rows = np.flatnonzero(np.isfinite(temperatures))
    steps_per_day, tolerance = round(DAY / step), TIME_OF_DAY_TOLERANCE // step
    last_row = int(observed_rows[-1])
    same_time_rows = last_row - steps_per_day * np.arange(1, COMPARED_DAYS + 1)[:, None]
    compared_rows = (same_time_rows + np.arange(-tolerance, tolerance + 1)).ravel()
    # Short gaps are bridged, so that a missing reading at a window's start does not hide a trend.
    nearest = observed_rows[np.searchsorted(observed_rows, np.arange(last_row + 1))]
    filled = np.where(nearest - np.arange(last_row + 1) <= HOUR // step, temperatures[nearest], np.nan)
    for window in TREND_WINDOWS:
        lag = max(1, window // step)
        rows = compared_rows[compared_rows >= lag]
        rows = rows[np.isfinite(filled[rows] - filled[rows - lag])]
        if not len(rows):
            return None
        change = filled[-1] - filled[-1 - lag]
        if not abs(change) >= MIN_TREND_C:
            continue
        sign = np.sign(change)
        change_excess = abs(change) - (sign * (filled[rows] - filled[rows - lag])).max()
        level_excess = sign * filled[-1] - np.quantile(sign * filled[rows], 1 - LEVEL_QUANTILE)
        # At dusk a fall is normal, so there an extreme level makes up for a change that is only as large as usual.
        if level_excess >= TREND_MARGIN_C and (
            change_excess >= TREND_MARGIN_C or (change_excess >= 0 and level_excess >= MIN_TREND_C)
        ):
            kind = CautionKind.RISING if sign > 0 else CautionKind.FALLING
            rate = float(abs(change) / (lag * step / HOUR))
            return Caution(kind, "air_temp", value=float(filled[-1]), rate=round(rate, 2))
    return None
