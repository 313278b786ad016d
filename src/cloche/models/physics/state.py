"""What a trained model holds of the physical model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cloche.durations import DAY
from cloche.models.physics.fit import Fit, fit_parameters
from cloche.models.physics.levers import Levers, is_lever
from cloche.models.physics.parameters import NAMES, RANGES, convert_scores
from cloche.models.physics.periods import REQUIRED_COLUMNS, Course
from cloche.models.physics.record import Record, drop_empty_columns, resample_history
from cloche.quantities import TARGETS
from cloche.weather.covariates import select_weather_columns

MAX_TRAINING_HISTORY = 60 * DAY
NORMAL_80 = 1.2816
"""Half the width of a standard normal distribution's central 80 %."""


class Estimate(NamedTuple):
    """A fitted parameter with its 80 % range, which assumes that the model's structure is right."""

    value: float
    lower: float
    upper: float
    unit: str


def select_columns(names: Iterable[str]) -> list[str]:
    """Return those of `names` that the physical model reads."""
    names = list(names)
    return [*(name for name in names if name in TARGETS or is_lever(name)), *select_weather_columns(names)]


@dataclass(frozen=True, eq=False)
class Physics:
    columns: tuple[str, ...]
    """Those of the log that it reads."""
    levers: Levers
    source: Fit | Record = field(repr=False)
    """The fit or, until one is needed, the record to make it from. Most models never see a plan."""

    @classmethod
    def from_history(cls, history: pd.DataFrame, step: pd.Timedelta) -> Self:
        recent = history.iloc[-(MAX_TRAINING_HISTORY // step) :]
        columns = select_columns(name for name in history.columns if recent[name].count())
        record = drop_empty_columns(resample_history(recent[columns], step))
        levers = Levers({}).include_record(record)
        source = {name: values.astype(np.float32) for name, values in sorted(record.items())}
        return cls(tuple(columns), levers, source if set(REQUIRED_COLUMNS) <= set(columns) else {})

    @property
    def missing_columns(self) -> list[str]:
        """The required columns that the training log lacked. With any, there can be no fit."""
        return [name for name in REQUIRED_COLUMNS if name not in self.columns]

    @cached_property
    def fit(self) -> Fit:
        if isinstance(self.source, Fit):
            return self.source
        return fit_parameters(Course({name: values.astype(float) for name, values in self.source.items()}, self.levers))

    def store_fit(self) -> Self:
        """Return a copy that holds the fit in place of the record, if a fit is possible."""
        return self if self.missing_columns else replace(self, source=self.fit)

    def estimate_parameters(self) -> dict[str, Estimate]:
        deviations = np.sqrt(np.diag(np.linalg.inv(self.fit.precision)))
        values = convert_scores(self.fit.scores + np.outer([0, -NORMAL_80, NORMAL_80], deviations)).T.tolist()
        return {
            name: Estimate(value, lower, upper, RANGES[name].unit)
            for name, (value, lower, upper) in zip(NAMES, values, strict=True)
        }
