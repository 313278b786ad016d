"""Averaging several probes of one quantity, after they are on the grid."""

import numpy as np
import pandas as pd

from cloche.arrays import FloatArray
from cloche.durations import DAY_S, HOUR_S
from cloche.logs.cleaning.faults import find_stuck_probe_rows
from cloche.logs.cleaning.grid import Bins
from cloche.logs.metadata import ProbeRange
from cloche.quantities import MEASURED_QUANTITIES

_OFFSET_TIME_CONSTANT_S = 3 * HOUR_S
_MAX_READING_AGE_S = HOUR_S


def mask_stuck_probes(name: str, probes: list[FloatArray], probe_bins: list[Bins], step_s: int) -> int:
    """Set to NaN, in place, the rows where the other probes show one to be stuck. Return their number of readings."""
    if name not in MEASURED_QUANTITIES:
        return 0
    reading_count = 0
    for probe, bins in zip(probes, probe_bins, strict=True):
        reference = _average_probes([other for other in probes if other is not probe], step_s)
        if rows := find_stuck_probe_rows(probe, reference, MEASURED_QUANTITIES[name], step_s):
            probe[rows] = np.nan
            reading_count += int(bins.counts[np.isin(bins.rows, rows)].sum())
    return reading_count


def combine_probes(name: str, probes: list[FloatArray], step_s: int) -> FloatArray:
    """Return the log's column `name` from its one or more `probes`."""
    if len(probes) == 1 or name == "out_wind_direction":
        return probes[0]
    mean = _average_probes(probes, step_s)
    return MEASURED_QUANTITIES[name].clip(mean) if name in MEASURED_QUANTITIES else mean


def find_probe_range(probes: list[FloatArray], index: pd.DatetimeIndex, step_s: int) -> ProbeRange | None:
    """Return the range of the last readings of `probes`, if several have a recent one."""
    recent_values = (probe[-(1 + _MAX_READING_AGE_S // step_s) :] for probe in probes)
    last_values = [float(known[-1]) for values in recent_values if len(known := values[~np.isnan(values)])]
    return ProbeRange(index[-1], min(last_values), max(last_values)) if len(last_values) > 1 else None


def _average_probes(probes: list[FloatArray], step_s: int) -> FloatArray:
    """Return the mean of `probes`. A missing value is imputed as the others' mean plus that probe's recent offset."""
    probes = sorted(probes, key=lambda probe: int(np.isnan(probe).sum()))
    mean = probes[0]
    for count, probe in enumerate(probes[1:], 1):
        offset = _extrapolate_offset(probe - mean, step_s)
        mean = np.where(np.isnan(mean), probe - offset, mean) + offset / (count + 1)
    return mean


def _extrapolate_offset(offset: FloatArray, step_s: int) -> FloatArray:
    """Fill each gap in `offset` with an exponential decay from its last value to its mean over the previous day."""
    is_known = ~np.isnan(offset)
    if is_known.all() or not is_known.any():
        return np.nan_to_num(offset)
    rows = np.arange(len(offset))
    latest_rows = np.maximum.accumulate(np.where(is_known, rows, is_known.argmax()))
    daily_mean = pd.Series(offset).rolling(max(1, DAY_S // step_s), min_periods=1).mean().to_numpy()[latest_rows]
    decay = np.exp(-np.abs(rows - latest_rows) * step_s / _OFFSET_TIME_CONSTANT_S)
    return np.asarray(daily_mean + (offset[latest_rows] - daily_mean) * decay)
