"""Sample paths with a greenhouse's own fine structure.

A risk depends on a path's extremes and unbroken runs, so its roughness matters. Held-out errors describe the slow part
well, but their fast part is multiplied by a spread that mostly reflects the slow part, which makes paths too rough. So
the slow part is sampled from the errors, and the fast part is taken from recent days at the same time of day, for all
targets together. That keeps their skew, and the coupling of temperature and RH.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, HOUR
from cloche.models.calibration.intervals import REFERENCE_LEVEL, ErrorDistribution
from cloche.models.contract import Outlook

ERROR_SIGMA = 2 * HOUR
RH_ERROR_SIGMA = HOUR / 3
"""RH keeps more of its errors' roughness: short dips end a humid spell, and the ceiling limits its peaks."""
MAX_SIGMA_PER_LEAD = 0.25
SMOOTHER_RADIUS, SMOOTHER_BLOCK_ROWS = 5, 144
FLUCTUATION_SIGMA = HOUR
"""Fluctuations are the readings minus their Gaussian mean of this width."""
FLUCTUATION_DAYS = 7
MAX_FLUCTUATION_RATIO = 0.7
"""Caps the fluctuations' standard deviation, relative to the forecast's. It binds at short leads."""
CEILING_DAYS, CEILING_QUANTILE, CEILING_SLOPE = 14, 0.9, 0.4
"""Condensation and venting cap RH, so its excess over this quantile of recent readings is multiplied by this slope."""

_REFERENCE_SCORE = NormalDist().inv_cdf((1 + REFERENCE_LEVEL) / 2)


def sample_paths(
    outlook: Outlook, distribution: ErrorDistribution, history: pd.DataFrame, step: pd.Timedelta, count: int, seed: int
) -> Array:
    """Return (path, step, target). `history` has the targets' readings at every `step` up to the forecast's start."""
    center, below, above = outlook
    readings = history.to_numpy()
    fluctuations = _extract_fluctuations(readings, step, len(center))
    deviation = (below + above) / 2 * distribution.scale / _REFERENCE_SCORE
    fluctuation_deviation = np.sqrt((fluctuations**2).mean(axis=0)) + 1e-9
    ratio = np.minimum(fluctuation_deviation / deviation, MAX_FLUCTUATION_RATIO)
    fluctuations *= ratio * deviation / fluctuation_deviation

    sigmas = [RH_ERROR_SIGMA if target == "air_rh" else ERROR_SIGMA for target in history]
    smoothed_basis = np.stack(
        [_smooth_leads(distribution.basis_paths[..., index], sigma / step) for index, sigma in enumerate(sigmas)], -1
    )
    errors = ErrorDistribution(distribution.scale, distribution.shape, smoothed_basis).sample_errors(count, seed)
    # The two parts together keep the variance of the forecast's interval.
    errors = errors * np.sqrt(1 - ratio**2)
    paths = center + errors * np.where(errors < 0, below, above) + fluctuations[np.arange(count) % len(fluctuations)]

    if "air_rh" in history:
        index = list(history).index("air_rh")
        recent_rh = readings[-(CEILING_DAYS * DAY // step) :, index]
        if int(np.isfinite(recent_rh).sum()) * step >= 2 * DAY:
            ceiling = np.maximum(np.nanquantile(recent_rh, CEILING_QUANTILE), center[:, index])
            paths[..., index] -= (1 - CEILING_SLOPE) * np.maximum(paths[..., index] - ceiling, 0)
    return np.asarray(paths)


def _extract_fluctuations(readings: Array, step: pd.Timedelta, step_count: int) -> Array:
    """Return (day, step, target): each recent day's fluctuations at the forecast's times of day, less their mean."""
    steps_per_day = round(DAY / step)
    day_count = min(FLUCTUATION_DAYS, len(readings) // steps_per_day)
    if day_count < 2:
        return np.zeros((1, step_count, readings.shape[1]))
    recent = readings[-day_count * steps_per_day :]
    observed, kernel = np.isfinite(recent), _build_kernel(FLUCTUATION_SIGMA / step)

    def convolve(values: Array) -> Array:
        full = np.stack([np.convolve(column, kernel) for column in values.T], axis=1)
        return full[len(kernel) // 2 :][: len(values)]

    mean = convolve(np.where(observed, recent, 0)) / np.maximum(convolve(observed), 1e-9)
    days = np.where(observed, recent - mean, 0).reshape(day_count, steps_per_day, -1)
    return np.asarray((days - days.mean(axis=0))[:, np.arange(step_count) % steps_per_day])


def _smooth_leads(paths: Array, sigma_rows: float) -> Array:
    """Apply an unnormalised Gaussian filter to `paths` (path, step). The cost grows linearly with the horizon."""
    paths, margin = paths.astype(np.float32), round(SMOOTHER_RADIUS * sigma_rows)
    blocks = []
    for first in range(0, paths.shape[1], SMOOTHER_BLOCK_ROWS):
        rows = range(first, min(first + SMOOTHER_BLOCK_ROWS, paths.shape[1]))
        columns = range(max(first - margin, 0), min(rows.stop + margin, paths.shape[1]))
        blocks.append(paths[:, columns.start : columns.stop] @ _build_smoother(rows, columns, sigma_rows).T)
    return np.hstack(blocks)


@lru_cache(maxsize=32)
def _build_smoother(rows: range, columns: range, sigma_rows: float) -> Array:
    """Return a block of the filter's matrix. The filter is narrower at short leads, where errors grow fast."""
    leads = np.array(rows, np.float32)[:, None] + 1
    distances = abs(leads - 1 - np.array(columns, np.float32)) / np.minimum(sigma_rows, MAX_SIGMA_PER_LEAD * leads)
    return np.asarray(np.exp(-0.5 * np.minimum(distances, 10) ** 2), np.float32)


def _build_kernel(sigma_rows: float) -> Array:
    radius = round(4 * sigma_rows)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma_rows) ** 2)
    return np.asarray(kernel / kernel.sum())
