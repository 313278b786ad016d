"""The track record: a forecast's first day is scored once it has been measured, and its later days once they have."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd

from cloche.arrays import FloatArray
from cloche.durations import DAY_S
from cloche.models.scoring import LEAD_BAND_HOURS, ErrorSums, split_leads, sum_errors
from cloche.service.clock import HouseClock, to_axis_seconds
from cloche.service.status import count_first_day_steps
from cloche.service.store.forecasts import SCORING_TIMEOUT_S, ForecastScores, ScoreKey, ScoringStage, StoredForecast

RECORD_BAND_HOURS = tuple(sorted({*LEAD_BAND_HOURS, 12}))
"""Stored scores also split the first day at 12 hours, and new ones are added to them."""
_MIN_MEASURED_FRACTION = 0.9
"""A forecast with readings for less of its horizon waits for late ones, up to `SCORING_TIMEOUT_S`."""


def score_forecasts(
    iterate_pending: Callable[[ScoringStage], Iterable[StoredForecast]],
    log: pd.DataFrame,
    step: pd.Timedelta,
    clock: HouseClock,
) -> ForecastScores:
    """Score each pending stage that ends before the last row of `log`. `iterate_pending` yields in order of start."""
    scores = ForecastScores()
    log_times_s, columns = to_axis_seconds(log.index), dict(zip(log.columns, log.to_numpy(float).T, strict=True))
    missing_column = np.full(len(log), np.nan)
    stages = {ScoringStage.FIRST_DAY: scores.starts_s, ScoringStage.LATER_DAYS: scores.later_day_starts_s}
    for stage, scored_starts_s in stages.items():
        for forecast in iterate_pending(stage):
            first_day_count = count_first_day_steps(forecast.step_s)
            steps = slice(first_day_count) if stage is ScoringStage.FIRST_DAY else slice(first_day_count, None)
            leads_s = forecast.step_s * np.arange(1, len(forecast.bands) + 1)[steps]
            times_s = _get_axis_start_s(forecast, clock) + leads_s
            if (times_s >= log_times_s[-1]).any():  # The log's last row may still receive readings.
                break
            row_indices = np.searchsorted(log_times_s, times_s)
            readings = np.column_stack(
                [columns.get(name, missing_column)[row_indices] for name in forecast.last_values]
            )
            readings[(log_times_s[row_indices] != times_s) | (forecast.step_s != step.total_seconds())] = np.nan
            is_incomplete = np.isfinite(readings).any(axis=1).sum() < _MIN_MEASURED_FRACTION * len(readings)
            if is_incomplete and log_times_s[-1] - times_s[-1] < SCORING_TIMEOUT_S:
                continue
            measured = np.full(forecast.bands.shape[:2], np.nan)
            measured[steps] = readings
            for key, sums in _sum_errors_by_lead_band(forecast, measured):
                scores.sums[key] = add_error_sums([scores.sums[key], sums]) if key in scores.sums else sums
            scored_starts_s.append(forecast.start_s)
    return scores


def add_error_sums(terms: Iterable[ErrorSums]) -> ErrorSums:
    """Add scalar error sums, of which there is at least one."""
    return ErrorSums(*(np.asarray(sum(values)) for values in zip(*terms, strict=True)))


def _get_axis_start_s(forecast: StoredForecast, clock: HouseClock) -> int:
    """Return the forecast's start on the log's axis, which has changed if the house has gained or lost its zone."""
    if forecast.wall_clock == clock.is_naive:
        return forecast.start_s
    return int(clock.to_timestamp(forecast.start_s, forecast.wall_clock).timestamp())


def _sum_errors_by_lead_band(forecast: StoredForecast, measured: FloatArray) -> Iterator[tuple[ScoreKey, ErrorSums]]:
    """Yield the sums of each target and band that has a reading in `measured`, which is shaped (step, target)."""
    persistence = np.array(list(forecast.last_values.values()))
    for end_h, in_band in split_leads(pd.Timedelta(seconds=forecast.step_s), len(measured), RECORD_BAND_HOURS):
        center, lower, upper = np.moveaxis(forecast.bands[in_band], -1, 0)
        sums = sum_errors(measured[in_band], center, persistence, (lower, upper), axis=0)
        for target_index, target in enumerate(forecast.last_values):
            if sums.point_count[target_index]:
                key = ScoreKey(forecast.start_s // DAY_S, target, end_h)
                yield key, ErrorSums(*(values[target_index] for values in sums))
