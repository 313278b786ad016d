"""The interface of a forecasting method.

A method is a frozen dataclass of its settings with two pure functions, `fit` and `predict`. Its learned state is a flat
dictionary of arrays. `train` and `Model` add input validation, calibrated intervals, physical limits and serialization.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY
from cloche.weather.covariates import select_weather_columns

Weights = dict[str, Array]

MAX_LOOKBACK = 45 * DAY
"""The longest history that any forecast reads."""


@dataclass(frozen=True)
class Task:
    """What to forecast, and from which columns."""

    step: pd.Timedelta
    steps: int
    """The horizon, in steps."""
    targets: tuple[str, ...]
    columns: tuple[str, ...]
    """The columns of every history, with the targets first."""
    future_covariates: tuple[str, ...]
    """Those of `columns` whose future values `predict` may receive."""
    seed: int

    @property
    def steps_per_day(self) -> int:
        return round(DAY / self.step)

    @property
    def day_count(self) -> int:
        """The number of days that the horizon reaches into. A last step that straddles a day's end adds none."""
        return int((self.steps - 1) * self.step // DAY) + 1

    def limit_horizon(self, horizon: pd.Timedelta) -> Task:
        return replace(self, steps=min(self.steps, -(-horizon // self.step)))

    @property
    def weather_columns(self) -> tuple[str, ...]:
        """The future covariates that a weather forecast supplies."""
        return select_weather_columns(self.future_covariates)

    def build_future_frame(self, start: pd.Timestamp, values: Array, columns: Sequence[str]) -> pd.DataFrame:
        """Build the `future` of `Method.predict` from `values` (step + 1, column). Other future covariates are NaN."""
        future = pd.DataFrame(values, pd.date_range(start, periods=self.steps + 1, freq=self.step), list(columns))
        return (
            future if tuple(columns) == self.future_covariates else future.reindex(columns=list(self.future_covariates))
        )


class Outlook(NamedTuple):
    """A method's prediction. Each array is (step, target), in the target's unit.

    `below` and `above` are the spread on each side of `center`, up to a factor for each lead that calibration fits.
    A method that predicts no spread uses `Outlook.plain`.
    """

    center: Array
    below: Array
    above: Array

    @classmethod
    def plain(cls, center: Array) -> Outlook:
        return cls(center, np.ones_like(center), np.ones_like(center))


@dataclass(frozen=True)
class Method(ABC):
    """A forecasting method. Its fields are its settings: the keywords of `train`, and `--set` on the command line.

    A history is a frame of `task.columns` on an even index without a time zone, with NaN for missing values. It may
    have gaps anywhere, and in `predict` it may be as short as one row or lack every reading of a column.
    """

    min_history: ClassVar[pd.Timedelta] = 2 * DAY
    """The length of log that training needs, including the rows held out for calibration."""
    max_horizon: ClassVar[pd.Timedelta] = DAY
    """The longest horizon that `predict` is asked for."""
    uses_weather: ClassVar[bool] = False
    """Whether the weather columns are among the method's future covariates."""
    uses_plans: ClassVar[bool] = False
    """Whether a model with this member gets a physical model, and so takes plans and horizons of up to a week."""
    predicts_spread: ClassVar[bool] = False
    """Whether the outlook's `below` and `above` already estimate an 80 % interval before calibration."""
    max_calibration_starts: ClassVar[int] = 160
    """Limits the number of held-out forecasts that calibration requests."""

    @property
    def lookback(self) -> pd.Timedelta:
        """The longest history that `predict` reads."""
        return MAX_LOOKBACK

    def select_inputs(self, log: pd.DataFrame, targets: tuple[str, ...]) -> list[str]:
        """Return the columns of `log` that the method reads besides the targets."""
        return []

    def select_future_covariates(self, columns: Sequence[str]) -> tuple[str, ...]:
        """Return those of the task's `columns` whose future values the method can use."""
        return select_weather_columns(columns) if self.uses_weather else ()

    def start_training(self) -> Method:
        """Return the method that one training calls. It sees one history, so it may cache its work at each start."""
        return self

    @abstractmethod
    def fit(self, task: Task, history: pd.DataFrame) -> Weights:
        """Learn from `history`, which excludes the rows held out for calibration."""

    def refit(self, task: Task, history: pd.DataFrame, weights: Weights) -> Weights:
        """Update `weights` on the whole `history` after calibration. The default keeps them."""
        return weights

    def restore_weights(self, weights: Weights) -> Weights:
        """Adapt `weights` from a model file, which an earlier version may have written. The default keeps them."""
        return weights

    @abstractmethod
    def predict(self, task: Task, weights: Weights, history: pd.DataFrame, future: pd.DataFrame | None) -> Outlook:
        """Forecast the `task.steps` rows after `history`.

        `future` has the columns `task.future_covariates` from the last row of `history` to the end of the horizon
        (`task.steps + 1` rows), with NaN for missing values. The result must be finite for every target with a reading
        in `history`.
        """
