"""Hindcasting: forecasting the held-out end of the training log, to measure the members' errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import HOUR
from cloche.messages import Message
from cloche.models.calibration.blend import blend_outlooks, fit_blend_weights
from cloche.models.calibration.ensemble import EnsembleCalibration, InputMode
from cloche.models.calibration.intervals import estimate_scale, fit_error_distribution
from cloche.models.contract import Outlook, Task
from cloche.models.member import Member
from cloche.models.scoring import sum_errors
from cloche.progress import track_progress
from cloche.sampling import generate_golden_sequence
from cloche.weather.covariates import simulate_forecast

STARTS_PER_DAY = 10


@dataclass(frozen=True)
class Hindcast:
    task: Task
    history: pd.DataFrame
    starts: Array
    """The rows of `history` that the forecasts start from."""
    day_count: float
    """The number of held-out days with readings."""

    @classmethod
    def from_split(cls, task: Task, history: pd.DataFrame, split_row: int, max_starts: int) -> Self:
        """Choose starts from `split_row` on, spread over the days and the times of day.

        A target that has readings at fewer than a third of them gets additional starts.
        """
        observed = history.iloc[split_row:, : len(task.targets)].notna().to_numpy()
        day_count = observed.any(axis=1).sum() / task.steps_per_day
        start_count = min(max_starts, max(STARTS_PER_DAY, round(day_count * STARTS_PER_DAY)))

        def sample_rows(mask: Array) -> Array:
            rows = np.flatnonzero(mask[:-1])
            return np.asarray(rows[(generate_golden_sequence(start_count) * len(rows)).astype(int)])

        starts = sample_rows(np.asarray(observed.any(axis=1)))
        for target_observed in observed.T:
            if target_observed[starts].sum() < start_count / 3:
                starts = np.concatenate([starts, sample_rows(target_observed)[: start_count // 3]])
        return cls(task, history, split_row + np.unique(starts), day_count)

    @cached_property
    def windows(self) -> Array:
        """(start, step + 1, column): the readings from each start on."""
        padded = np.pad(self.history.to_numpy(), ((0, self.task.steps), (0, 0)), constant_values=np.nan)
        return np.asarray(padded[self.starts[:, None] + np.arange(self.task.steps + 1)])

    @property
    def persistence(self) -> Array:
        """(start, 1, target): the reading at each start."""
        return self.windows[:, :1, : len(self.task.targets)]

    @cached_property
    def measured(self) -> Array:
        """(start, step, target): the readings to forecast. NaN where the target had no reading at the start."""
        return np.where(np.isfinite(self.persistence), self.windows[:, 1:, : len(self.task.targets)], np.nan)

    def calibrate_members(self, members: Sequence[Member], mode: InputMode) -> tuple[EnsembleCalibration, pd.DataFrame]:
        """Return the calibration of `members` for `mode`, and the blend's scores in the form of `Model.record`."""
        futures = self._simulate_weather_forecasts() if mode is InputMode.WEATHER else [None] * len(self.starts)
        outlooks = [self.predict_starts(member, futures) for member in members]
        blend_weights = fit_blend_weights([outlook.center for outlook in outlooks], self.measured)
        center, below, above = blend_outlooks(outlooks, blend_weights)
        errors = self.measured - center
        distribution = fit_error_distribution(
            errors / np.where(errors < 0, below, above),
            self.day_count,
            self.task.step / HOUR,
            predicts_spread=all(member.method.predicts_spread for member in members),
        )
        persistence_spread = (estimate_scale(self.measured - self.persistence) / distribution.scale).astype(np.float32)

        sums = sum_errors(self.measured, center, self.persistence, axis=(0, 1))
        scores = {"mae": sums.mae, "persistence_mae": sums.persistence_mae, "days": self.day_count}
        record = pd.DataFrame(scores, list(self.task.targets))
        return EnsembleCalibration(blend_weights, distribution, persistence_spread), record

    def predict_starts(self, member: Member, futures: Sequence[pd.DataFrame | None]) -> Outlook:
        """Return arrays (start, step, target): the forecast from each start, given the rows up to it and its future."""
        label = Message("progress.calibrating", name=member.name)
        cases = track_progress(zip(self.starts, futures, strict=True), label, len(self.starts))
        outlooks = [member.predict(self.task, self.history.iloc[: start + 1], future) for start, future in cases]
        return Outlook(*(np.stack(arrays) for arrays in zip(*outlooks, strict=True)))

    def _simulate_weather_forecasts(self) -> list[pd.DataFrame]:
        task, columns = self.task, self.task.weather_columns
        measured_weather = self.windows[:, :, [task.columns.index(name) for name in columns]]
        forecasts = simulate_forecast(measured_weather, columns, task.step, np.random.default_rng(task.seed))
        return [
            task.build_future_frame(self.history.index[start], values, columns).interpolate(limit_direction="both")
            for start, values in zip(self.starts, forecasts, strict=True)
        ]
