"""A log at the physical model's half-hour step, as plain arrays that end at its last row and span whole days."""

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, DAY_S
from cloche.frames import get_numeric_columns, get_valid_readings
from cloche.quantities import DAYLIGHT_FACTORS

STEP_S = 1800
STEP = pd.Timedelta(seconds=STEP_S)
STEPS_PER_DAY = DAY_S // STEP_S
CONTEXT = 14 * DAY
"""The history that a forecast reads."""
BASELINE_DAYS = 2
"""A setting that a plan leaves out is its mean over these last days, at the same time of day."""
PIPE_COEFFICIENT = 2.5
"""W per m² of floor for each °C that a heating pipe is above the air: about 1.25 m of 51 mm pipe per m²."""

type Record = dict[str, Array]
"""Each column's mean over every step, with NaN where it has no reading."""


def list_pipe_columns(log: pd.DataFrame) -> list[str]:
    """Return the columns that `add_heating` would use: none if `log` has a heat meter."""
    columns = get_numeric_columns(log)
    if "heating" in log.columns or "air_temp" not in columns:
        return []
    return [name for name in columns if name.startswith("pipe_temp")]


def add_heating(log: pd.DataFrame, pipe_coefficient: float | None) -> pd.DataFrame:
    """Return `log` with `heating` (W/m²) from its mean pipe temperature, if it has pipes and no such column."""
    if pipe_coefficient is None or not (columns := list_pipe_columns(log)):
        return log
    excess = np.array([get_valid_readings(log, name) for name in columns]) - get_valid_readings(log, "air_temp")
    return log.assign(heating=pipe_coefficient * compute_mean(np.maximum(excess, 0)))


def resample_history(history: pd.DataFrame, step: pd.Timedelta) -> Record:
    """Return the record of `history`, which has a row at every `step`. Daylight becomes `out_radiation`."""
    ages = np.arange(len(history))[::-1] * step.value / STEP.value
    step_count = STEPS_PER_DAY * (int(ages[0]) // STEPS_PER_DAY + 1)
    indexes = step_count - 1 - ages.astype(int)
    record = {}
    for name, values in zip(history.columns, history.to_numpy().T, strict=True):
        if step > STEP:
            means = np.interp(np.arange(1 - step_count, 1), -ages, values, left=np.nan)
        else:
            observed = np.isfinite(values)
            counts = np.bincount(indexes[observed], minlength=step_count)
            means = np.bincount(indexes[observed], values[observed], step_count) / np.where(counts, counts, np.nan)
        record["out_radiation" if name in DAYLIGHT_FACTORS else name] = means / DAYLIGHT_FACTORS.get(name, 1)
    return record


def drop_empty_columns(record: Record) -> Record:
    return {name: values for name, values in record.items() if np.isfinite(values).any()}


def split_days(values: Array) -> Array:
    """Return (day, step of the day). Each day ends at the same time of day as the record."""
    return values.reshape(-1, STEPS_PER_DAY)


def compute_mean(values: Array) -> Array:
    """Return the mean of the finite `values` along the first axis, or NaN where there are none."""
    counts = np.isfinite(values).sum(axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(counts, counts, np.nan))


def fill_gaps(values: Array) -> Array:
    """Interpolate over the NaN of `values`, which must have a reading."""
    observed = np.flatnonzero(np.isfinite(values))
    if len(observed) == len(values):
        return values
    return np.asarray(np.interp(np.arange(len(values)), observed, values[observed]))


def compute_recent_day(values: Array, day_count: int = BASELINE_DAYS) -> Array:
    """Return the day after `values` as the mean of their last `day_count` days, or of earlier ones where those lack."""
    days = split_days(values)
    recent = compute_mean(days[-day_count:])
    return fill_gaps(np.where(np.isnan(recent), compute_mean(days), recent)) if np.isnan(recent).any() else recent


def interpolate_rows(values: Array, knots: Array, positions: Array) -> Array:
    """Return `values` (..., knot, column) at `positions`, linearly between `knots` and constant beyond them."""
    indexes = np.interp(positions, knots, np.arange(len(knots)))
    earlier = np.minimum(indexes.astype(int), len(knots) - 2)
    weights = (indexes - earlier)[:, None]
    return np.asarray((1 - weights) * values[..., earlier, :] + weights * values[..., earlier + 1, :])
