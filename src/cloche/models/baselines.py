"""The two naive forecasts that all other methods are compared with."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from cloche.durations import WEEK
from cloche.models.contract import Method, Outlook, Task, Weights


@dataclass(frozen=True)
class Persistence(Method):
    """Repeat the last reading at every step."""

    max_horizon: ClassVar[pd.Timedelta] = WEEK

    def fit(self, task: Task, history: pd.DataFrame) -> Weights:
        return {}

    def predict(self, task: Task, weights: Weights, history: pd.DataFrame, future: pd.DataFrame | None) -> Outlook:
        return Outlook.plain(np.tile(history.ffill().to_numpy()[-1], (task.steps, 1)))


@dataclass(frozen=True)
class Yesterday(Method):
    """Repeat the last day's reading at each step's time of day, or the nearest earlier one."""

    max_horizon: ClassVar[pd.Timedelta] = WEEK

    def fit(self, task: Task, history: pd.DataFrame) -> Weights:
        return {}

    def predict(self, task: Task, weights: Weights, history: pd.DataFrame, future: pd.DataFrame | None) -> Outlook:
        rows = len(history) - task.steps_per_day + np.arange(task.steps) % task.steps_per_day
        return Outlook.plain(history.ffill().bfill().to_numpy()[np.maximum(rows, 0)])
