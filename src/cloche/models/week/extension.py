"""Extending the members' first day to the model's horizon."""

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, HOUR_S
from cloche.models.calibration.intervals import ErrorDistribution
from cloche.models.contract import Outlook, Task
from cloche.models.physics.coming_weather import expect_weather
from cloche.models.physics.outdoors import get_latest_readings
from cloche.models.physics.record import STEP, STEPS_PER_DAY, drop_empty_columns, interpolate_rows, resample_history
from cloche.models.physics.state import Physics
from cloche.models.week.later_days import SHORT_HISTORY_DAYS, Estimate, estimate_days
from cloche.weather.interpolation import WeatherSeries

CONTEXT = 28 * DAY
SPREAD_FACTOR = 1.28
"""The half-width of the 80 % interval, in standard deviations of the later days' estimates."""
SHORT_HISTORY_SPREAD = 2.5
"""After the shortest history, the least spread of the later days, relative to the first day's mean."""
HANDOVER_S = 6 * HOUR_S
"""The time constant with which the later days lose their difference from the end of the first."""
DAILY_CORRELATION = 0.5
"""Of the errors at the same time on successive days."""


def extend_outlook(
    first_day: Outlook,
    scale: Array,
    task: Task,
    history: pd.DataFrame,
    weather: WeatherSeries | None,
    physics: Physics | None,
) -> Outlook:
    """Append the later days to `first_day`, whose spreads give an 80 % interval when multiplied by `scale`.

    The later days' spreads need no factor. `history` has the targets, the usable weather and the columns of `physics`.
    """
    record = drop_empty_columns(resample_history(history, task.step))
    coming = expect_weather(record, get_latest_readings(history), weather, task.day_count)
    estimates = estimate_days(record, task.targets, coming, physics, task.day_count)
    missing = Estimate(*np.full((2, task.day_count * STEPS_PER_DAY), np.nan))
    by_step = np.array([estimates.get(name, missing) for name in task.targets]).transpose(1, 2, 0)
    knots = (np.arange(by_step.shape[1]) + 0.5) * (STEP / task.step) + 0.5
    day_steps = len(first_day.center)
    center, deviation = interpolate_rows(by_step, knots, np.arange(day_steps, task.steps + 1))
    center = center[1:] + fade_last_row(first_day.center - center[0], task)

    # A few days leave small residuals, and say little of the days to come.
    half_width = scale * (first_day.below + first_day.above) / 2
    observed_days = np.array([np.isfinite(record.get(name, np.nan)).sum() for name in task.targets]) / STEPS_PER_DAY
    min_spread = np.maximum(
        half_width[np.arange(day_steps, task.steps) % task.steps_per_day],
        half_width.mean(axis=0) * np.interp(observed_days, SHORT_HISTORY_DAYS, (SHORT_HISTORY_SPREAD, 0)),
    )
    spread = np.maximum(SPREAD_FACTOR * deviation[1:], min_spread)
    return Outlook(*(np.vstack(parts) for parts in zip(first_day, (center, spread, spread), strict=True)))


def fade_last_row(first_day: Array, task: Task) -> Array:
    """Return (later step, target): the last row of `first_day`, decaying over the rest of the horizon."""
    leads_s = np.arange(1, task.steps - len(first_day) + 1) * task.step.total_seconds()
    return np.asarray(first_day[-1] * np.exp(-leads_s / HANDOVER_S)[:, None])


def extend_distribution(first_day: ErrorDistribution, step_count: int) -> ErrorDistribution:
    """Return the distribution over `step_count` steps. Later days have the first one's shape and correlations."""
    path_count, day_steps, target_count = first_day.basis_paths.shape
    if day_steps == step_count:
        return first_day
    basis = first_day.basis_paths.astype(np.float32)
    basis /= np.sqrt((basis**2).mean(axis=0))
    rng, days = np.random.default_rng(0), [basis]
    while len(days) * day_steps < step_count:
        innovation = basis[rng.permutation(path_count)] * rng.choice([-1, 1], (path_count, 1, 1)).astype(np.float32)
        days.append(DAILY_CORRELATION * days[-1] + (1 - DAILY_CORRELATION**2) ** 0.5 * innovation)
    scale = np.vstack([first_day.scale, np.ones((step_count - day_steps, target_count))])
    return ErrorDistribution(scale, first_day.shape, np.concatenate(days, axis=1)[:, :step_count])
