"""The 10-minute grid that `local` works on, and resampling between it and a log's step."""

from functools import cache

import numpy as np

from cloche.arrays import Array
from cloche.durations import DAY_S, HOUR_S

GRID_STEP_S = 600
STEPS_PER_HOUR = HOUR_S // GRID_STEP_S
STEPS_PER_DAY = DAY_S // GRID_STEP_S
CONTEXT_DAYS = 14
LEADS = np.arange(1, STEPS_PER_DAY + 1, dtype=np.float32)
"""Each lead, in grid steps."""


def resample_history(values: Array, step_s: float) -> Array:
    """Resample the last `CONTEXT_DAYS` of `values` (row, column) to a grid that ends at the last row."""
    values = values[-round(CONTEXT_DAYS * DAY_S / step_s) :]
    times_s = np.arange(1 - len(values), 1) * step_s
    return _resample_to_grid(values, times_s, np.arange(0, times_s[0] - 1, -GRID_STEP_S)[::-1], step_s)


def resample_future(values: Array, step_s: float) -> Array:
    """Resample `values` to `STEPS_PER_DAY + 1` grid rows that start at the first row, padded with NaN."""
    values = values[: round(DAY_S / step_s) + 1]
    times_s = np.arange(len(values)) * step_s
    rows = _resample_to_grid(values, times_s, np.arange(0, min(times_s[-1], DAY_S) + 1, GRID_STEP_S), step_s)
    return np.concatenate([rows, np.full((STEPS_PER_DAY + 1 - len(rows), rows.shape[1]), np.nan)])


def resample_from_grid(values: Array, step_s: float, step_count: int) -> Array:
    """Resample `values` (lead, column) to the first `step_count` leads of a log with a step of `step_s`."""
    # A grid row is the mean of the finer steps that end in it, so its time is their midpoint.
    leads_s = np.arange(1, STEPS_PER_DAY + 1) * GRID_STEP_S - max(GRID_STEP_S - step_s, 0) / 2
    return _interpolate_columns(values, leads_s, np.arange(1, step_count + 1) * step_s)


@cache
def build_lead_interpolator(knots: tuple[int, ...]) -> Array:
    """Return the (knot, lead) matrix that linearly interpolates values at the leads `knots` to every lead."""
    return np.stack([np.interp(LEADS, knots, basis) for basis in np.eye(len(knots))]).astype(np.float32)


def _resample_to_grid(values: Array, times_s: Array, grid_times_s: Array, step_s: float) -> Array:
    """Interpolate a coarser step, and average a finer one over the grid step that ends at each grid time."""
    if step_s == GRID_STEP_S:
        return values
    if step_s > GRID_STEP_S:
        return _interpolate_columns(values, times_s, grid_times_s)
    observed = np.isfinite(values)
    sums = np.pad(np.where(observed, values, 0).cumsum(axis=0), ((1, 0), (0, 0)))
    counts = np.pad(observed.cumsum(axis=0), ((1, 0), (0, 0)))
    starts = times_s.searchsorted(grid_times_s - GRID_STEP_S, "right")
    stops = times_s.searchsorted(grid_times_s, "right")
    with np.errstate(invalid="ignore"):
        return np.asarray((sums[stops] - sums[starts]) / (counts[stops] - counts[starts]))


def _interpolate_columns(values: Array, times_s: Array, new_times_s: Array) -> Array:
    return np.stack([np.interp(new_times_s, times_s, column) for column in values.T], axis=1)
