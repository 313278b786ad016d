"""All checks of each target's recent readings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.cautions import Caution, CautionKind
from cloche.durations import DAY, HOUR
from cloche.models.contract import Task
from cloche.models.diagnostics.changes import detect_jump, detect_trend
from cloche.models.diagnostics.frozen import find_frozen_row
from cloche.quantities import TARGETS

MAX_READING_AGE = 3 * HOUR
"""A target is forecast only if it has a reading this recent."""
MIN_VALID_FRACTION = 0.9
"""A target with a smaller fraction of possible readings may have the wrong unit."""
MIN_HISTORY = 0.75 * DAY
"""With fewer readings, a model has not seen the daily cycle."""


def diagnose_history(task: Task, log: pd.DataFrame, history: pd.DataFrame) -> Iterator[Caution]:
    """Yield the cautions for the targets of `history`, which holds the valid readings of `log` at every step."""
    times = pd.date_range(end=log.index[-1], periods=len(history), freq=task.step)
    for target, values in zip(task.targets, history.to_numpy().T, strict=False):
        observed_rows = np.flatnonzero(np.isfinite(values))
        if len(observed_rows) < MIN_VALID_FRACTION * log[target].count():
            yield Caution(CautionKind.IMPOSSIBLE_READINGS, target)
        if not len(observed_rows):
            yield Caution(CautionKind.MISSING_TARGET, target)
        elif times[-1] - (last_time := times[int(observed_rows[-1])]) > MAX_READING_AGE:
            yield Caution(CautionKind.STALE_TARGET, target, time=last_time)
        else:
            if (duration := len(observed_rows) * task.step) < MIN_HISTORY:
                yield Caution(CautionKind.SHORT_HISTORY, target, duration=duration)
            if target in TARGETS:
                yield from _diagnose_sensor(target, values, times, task.step)


def _diagnose_sensor(target: str, values: Array, times: pd.DatetimeIndex, step: pd.Timedelta) -> Iterator[Caution]:
    if (row := find_frozen_row(target, values, step)) is not None:
        duration = times[-1] - times[row]
        yield Caution(CautionKind.FROZEN_SENSOR, target, value=float(values[row]), time=times[row], duration=duration)
    if jump := detect_jump(target, values, times, step):
        yield jump
    elif target == "air_temp" and (trend := detect_trend(values, step)):
        yield trend
