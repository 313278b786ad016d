"""The backtest: forecasts from past start times, each made from the log up to that time only."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY
from cloche.frames import build_history, get_numeric_columns, infer_step, sort_by_time
from cloche.messages import Message
from cloche.models.model import Model
from cloche.models.physics.record import add_heating
from cloche.models.scoring import ErrorSums, sum_errors
from cloche.progress import track_progress
from cloche.sampling import generate_golden_sequence

type Covariates = Callable[[pd.Timestamp], Mapping[str, pd.DataFrame]]
"""For a start time, the future inputs that were known then, as keywords of `Model.forecast`: `{"weather": frame}`."""


class Predictions(NamedTuple):
    """One model's forecasts, shaped (start, step, target), with NaN for a target that it skipped."""

    center: Array
    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False)
class Observations:
    """The readings after each start. Arrays are shaped (start, step, target), with NaN at unscored points."""

    starts: Array
    """Row indices in the log."""
    targets: tuple[str, ...]
    step: pd.Timedelta
    measured: Array
    persistence: Array
    """The last reading up to each start, repeated."""

    @classmethod
    def from_log(
        cls, log: pd.DataFrame, starts: Array, targets: Sequence[str], step: pd.Timedelta, step_count: int
    ) -> Self:
        readings = log.reindex(columns=list(targets))
        padded = np.pad(readings.to_numpy(float), [(0, step_count), (0, 0)], constant_values=np.nan)
        measured = padded[starts[:, None] + np.arange(1, step_count + 1)]
        last_readings = readings.ffill().to_numpy(float)[starts, None]
        return cls(starts, tuple(targets), step, measured, np.broadcast_to(last_readings, measured.shape))

    def keep_common_points(self, forecasts: Iterable[Predictions]) -> Self:
        """Keep only the points that all `forecasts` cover, so that none gains by skipping difficult ones."""
        is_common = np.isfinite(np.stack([self.persistence, *(forecast.center for forecast in forecasts)])).all(axis=0)
        return replace(self, measured=np.where(is_common, self.measured, np.nan))

    def sum_errors(self, predictions: Predictions, axis: int | tuple[int, ...] | None, index: Any = ...) -> ErrorSums:
        """Score `predictions` at the points that `index` selects, summing along `axis`."""
        center, lower, upper = (values[index] for values in predictions)
        return sum_errors(self.measured[index], center, self.persistence[index], (lower, upper), axis)

    @property
    def step_count(self) -> int:
        return int(self.measured.shape[1])

    @property
    def horizon(self) -> pd.Timedelta:
        return self.step_count * self.step

    @property
    def day_indices(self) -> Array:
        """The day of each start, counted from the first."""
        return np.asarray((self.starts - self.starts[0]) // round(DAY / self.step))


def score(
    model: Model,
    log: pd.DataFrame,
    since: pd.Timestamp | None = None,
    starts: int = 48,
    level: float = 0.8,
    *,
    covariates: Covariates | None = None,
) -> pd.DataFrame:
    """Score a trained model on the rows of `log` after `since`, beside persistence.

    Rows up to `model.trained_to` are never scored. Models with the same targets and the same `since` are scored from
    the same starts. The result has a row for each target that could be scored: `mae`, `persistence_mae`, `skill`,
    `rmse`, `coverage`, `days` (from the first start to the end of the log) and `points`.
    """
    log, task = fill_grid(add_heating(sort_by_time(log, "log"), model.pipe_coefficient)), model.task
    first_row = max(find_first_row_from(time, log) for time in (model.trained_to, since) if time is not None)
    start_rows = select_starts(log, task.targets, first_row, len(log) - 2, starts)
    predictions = replay_forecasts(
        model, log, start_rows, task.targets, task.steps, level, Message("progress.scoring"), covariates
    )
    sums = Observations.from_log(log, start_rows, task.targets, task.step, task.steps).sum_errors(predictions, (0, 1))
    columns = {
        "mae": sums.mae,
        "persistence_mae": sums.persistence_mae,
        "skill": sums.skill,
        "rmse": sums.rmse,
        "coverage": sums.coverage,
        "days": (log.index[-1] - log.index[start_rows[0]]) / DAY if len(start_rows) else np.nan,
        "points": sums.point_count,
    }
    return pd.DataFrame(columns, pd.Index(task.targets, name="target"))[sums.point_count > 0]


def fill_grid(log: pd.DataFrame) -> pd.DataFrame:
    """Return the numeric columns of `log` with a row for every step, so that row indices measure time."""
    log = sort_by_time(log, "log")
    step = infer_step(log) or DAY
    filled = build_history(log, get_numeric_columns(log), step, None)
    return filled.set_axis(pd.date_range(log.index[0], periods=len(filled), freq=step, name="time"))


def find_first_row_from(time: pd.Timestamp, log: pd.DataFrame) -> int:
    """Return the index of the first row of `log` that is certainly not before `time`."""
    times = pd.DatetimeIndex(log.index)
    if (time.tz is None) != (times.tz is None):
        # Only one of the two states its time zone, so allow for any offset.
        time, times = time.tz_localize(None) + DAY, times.tz_localize(None)
    return int((times < time).sum())


def find_measured_rows(log: pd.DataFrame, targets: Sequence[str]) -> Array:
    return np.flatnonzero(log.reindex(columns=list(targets)).notna().any(axis=1))


def select_starts(log: pd.DataFrame, targets: Sequence[str], first_row: int, last_row: int, count: int) -> Array:
    """Pick up to `count` evenly spread rows, from `first_row` to `last_row`, at which a target was measured."""
    candidates = find_measured_rows(log, targets)
    candidates = candidates[(first_row <= candidates) & (candidates <= last_row)]
    if len(candidates) <= count:
        return candidates
    edges = np.arange(count + 1) * len(candidates) // count
    offsets = (generate_golden_sequence(count) * np.diff(edges)).astype(int)
    return np.asarray(candidates[edges[:-1] + offsets])


def replay_forecasts(
    model: Model,
    log: pd.DataFrame,
    starts: Array,
    targets: Sequence[str],
    step_count: int,
    level: float,
    description: Message,
    covariates: Covariates | None = None,
) -> Predictions:
    """Forecast `step_count` rows from each of the rows `starts`. The model sees no later row of `log`."""
    columns = [target + suffix for suffix in ("", "_lower", "_upper") for target in targets]
    values = np.full((len(starts), step_count, len(columns)), np.nan)
    has_reading = np.isin(starts, find_measured_rows(log, model.task.targets))
    for index in track_progress(np.flatnonzero(has_reading), description):
        history = log.iloc[: starts[index] + 1]
        future_inputs = covariates(history.index[-1]) if covariates else {}
        table = model.forecast(history, level=level, **future_inputs).to_frame()
        values[index] = table.reindex(columns=columns).to_numpy()[:step_count]
    return Predictions(*np.split(values, 3, axis=-1))
