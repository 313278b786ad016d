"""Future inputs for a backtest, made from the log itself: its settings as the plan, and its weather as a forecast."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cloche.models.model import Model
from cloche.models.physics.levers import is_lever, is_override
from cloche.weather.covariates import simulate_forecast

MIN_WEATHER_COVERAGE = 0.8


@dataclass(frozen=True, eq=False)
class Replay:
    """The `covariates` of a backtest of `model`, as far as it can use them."""

    model: Model
    log: pd.DataFrame
    """With a row for every step."""
    replays_plan: bool
    replays_weather: bool

    @property
    def plan_columns(self) -> list[str]:
        """Vents and heating are left out: they respond to the very climate that is forecast."""
        physics = self.model.physics if self.replays_plan and not self.model.find_plan_obstacle() else None
        columns = physics.columns if physics else ()
        return [name for name in columns if is_lever(name) and not is_override(name)]

    @property
    def weather_columns(self) -> tuple[str, ...]:
        return self.model.task.weather_columns if self.replays_weather else ()

    def __call__(self, start: pd.Timestamp) -> dict[str, pd.DataFrame]:
        task = self.model.task
        window = self.log.loc[start : start + task.steps * task.step]
        covariates = {}
        if self.model.physics and self.plan_columns:
            # A row of a log describes the step before its time, and a row of a plan the step after.
            settings = window[self.plan_columns].shift(-1).iloc[:-1]
            hourly = settings.resample(max(pd.Timedelta(hours=1), task.step), origin="start").mean()
            ranges = {name: self.model.physics.levers.get_range(name) for name in hourly.columns}
            covariates["plan"] = pd.DataFrame({name: hourly[name].clip(*ranges[name]) for name in ranges})
        columns = [name for name in self.weather_columns if window[name].notna().mean() >= MIN_WEATHER_COVERAGE]
        if columns:
            measured = window[columns].interpolate(limit_direction="both").to_numpy()
            rng = np.random.default_rng([task.seed, len(self.log.loc[:start])])
            covariates["weather"] = pd.DataFrame(
                simulate_forecast(measured, columns, task.step, rng), window.index, columns
            )
        return covariates
