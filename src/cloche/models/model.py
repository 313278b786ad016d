"""A trained model, and the validation and notes around each of its forecasts."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.cautions import sort_cautions
from cloche.errors import InputError
from cloche.files import write_atomically
from cloche.frames import (
    build_history,
    get_numeric_columns,
    get_valid_readings,
    infer_step,
    sort_by_time,
    to_datetime64,
)
from cloche.logs import add_former_names
from cloche.messages import Message, Option
from cloche.models.calibration.ensemble import InputMode
from cloche.models.calibration.intervals import ErrorDistribution
from cloche.models.contract import Outlook, Task
from cloche.models.diagnostics.history import MAX_READING_AGE, diagnose_history
from cloche.models.forecast import SKIPPING_KINDS, Forecast
from cloche.models.physics.periods import REQUIRED_COLUMNS
from cloche.models.physics.record import CONTEXT as PHYSICS_CONTEXT
from cloche.models.physics.record import add_heating
from cloche.models.physics.scenario import Scenario
from cloche.models.plans.planner import PLANNED_TARGETS, Planner
from cloche.models.serialization.container import read_file
from cloche.models.serialization.model_file import ModelState, decode_model, encode_model
from cloche.models.weather_input import WeatherInput
from cloche.models.week.extension import CONTEXT as WEEK_CONTEXT
from cloche.models.week.extension import extend_distribution, extend_outlook
from cloche.weather.interpolation import WeatherSeries


class _PreparedPlanner(NamedTuple):
    log: pd.DataFrame
    weather: pd.DataFrame | None
    level: float
    planner: Planner

    def matches(self, log: pd.DataFrame, weather: pd.DataFrame | None, level: float) -> bool:
        if weather is None or self.weather is None:
            has_same_weather = weather is self.weather
        else:
            has_same_weather = self.weather.equals(weather) and self.weather.attrs == weather.attrs
        return has_same_weather and level == self.level and self.log.equals(log)


@dataclass(frozen=True, eq=False)
class Model(ModelState):
    """The result of `cloche.train` and `cloche.load`. It is immutable: a forecast depends only on its arguments."""

    @property
    def lookback(self) -> pd.Timedelta:
        """The longest history that a forecast reads. Earlier rows of a log may be left out."""
        lookback = max(member.method.lookback for member in self.members)
        return lookback if self._member_task == self.task else max(lookback, WEEK_CONTEXT)

    @cached_property
    def _member_task(self) -> Task:
        """The part of the horizon that the members forecast."""
        return self.task.limit_horizon(min(member.method.max_horizon for member in self.members))

    @cached_property
    def _error_distributions(self) -> dict[InputMode, ErrorDistribution]:
        """Over the whole horizon. They are kept, since each keeps its samples."""
        return {
            mode: extend_distribution(calibration.error_distribution, self.task.steps)
            for mode, calibration in self.calibrations.items()
        }

    def forecast(
        self,
        log: pd.DataFrame,
        weather: pd.DataFrame | None = None,
        level: float = 0.8,
        *,
        plan: pd.DataFrame | None = None,
    ) -> Forecast:
        """Forecast the steps after the last row of `log`.

        `weather` is a forecast of `out_*` columns that covers at least 24 h, usually hourly. `level` is the fraction of
        readings that the interval should contain. `plan` has set-points or equipment positions, and each of its rows
        holds until the next. A missing column or a NaN means "as on recent days".
        """
        if plan is not None:
            return self.forecast_plans(log, [plan], weather, level)[0]
        log = self._select_recent_rows(log)
        # Heating depends on the weather and the settings more than on its own past, so the physical model shares in it.
        if "heating" in self.task.targets and not (self.find_plan_obstacle() or self._find_log_obstacle(log)):
            return next(self._get_planner(log, weather, level).forecast_plans([None]))
        return self._forecast_with_members(log, weather, level)[0]

    def forecast_plans(
        self,
        log: pd.DataFrame,
        plans: Iterable[pd.DataFrame | None],
        weather: pd.DataFrame | None = None,
        level: float = 0.8,
    ) -> list[Forecast]:
        """Return the forecast under each of `plans`, far faster than one at a time. None stands for the baseline."""
        return list(self.prepare_planner(log, weather, level).forecast_plans(list(plans)))

    def prepare_planner(self, log: pd.DataFrame, weather: pd.DataFrame | None = None, level: float = 0.8) -> Planner:
        """Return the physical model at the end of `log`, ready to run plans."""
        if obstacle := self.find_plan_obstacle():
            raise obstacle
        log = self._select_recent_rows(log)
        if obstacle := self._find_log_obstacle(log):
            raise obstacle
        return self._get_planner(log, weather, level)

    def limit_to_first_day(self) -> Self:
        """Return this model without the days that follow its members' forecast."""
        return self if self._member_task == self.task else replace(self, task=self._member_task)

    def fit_physics(self) -> Self:
        """Return this model with its physical model fitted, which its first plan would otherwise wait for."""
        return replace(self, physics=self.physics and self.physics.store_fit())

    def find_plan_obstacle(self) -> InputError | None:
        """Return the error with which this model refuses every plan, or None if it takes plans."""
        if self.physics is None:
            is_old = any(member.method.uses_plans for member in self.members)
            return InputError("plans.old_model") if is_old else InputError("plans.unsupported_model", model=self.name)
        if self.physics.missing_columns:
            return InputError("plans.missing_readings", columns=self.physics.missing_columns)
        if targets := [name for name in self.task.targets if name not in PLANNED_TARGETS]:
            return InputError("plans.unsupported_target", targets=targets, choices=PLANNED_TARGETS)
        return None

    def _find_log_obstacle(self, log: pd.DataFrame) -> InputError | None:
        """Return the reason why the physical model cannot start from the recent rows `log`, if there is one."""
        assert self.physics is not None
        if missing_columns := sorted(set(self.physics.columns) - set(get_numeric_columns(log))):
            return InputError("models.missing_columns", columns=missing_columns)
        if empty_columns := [name for name in REQUIRED_COLUMNS if np.isnan(get_valid_readings(log, name)).all()]:
            return InputError("plans.missing_readings", columns=empty_columns)
        return None

    def _get_planner(self, log: pd.DataFrame, weather: pd.DataFrame | None, level: float) -> Planner:
        """Return the planner for these arguments. The last one is kept, since users try many plans on one log."""
        assert self.physics is not None
        for prepared in self._prepared_planners[:]:
            if prepared.matches(log, weather, level):
                return prepared.planner
        forecast, series = self._forecast_with_members(log, weather, level)
        step = self.task.step
        history = build_history(log, self.physics.columns, step, None).iloc[-(PHYSICS_CONTEXT // step) :]
        planner = Planner(
            self.task, forecast, Scenario.prepare(self.physics, history, step, series, self.task.day_count)
        )
        self._prepared_planners[:] = [
            _PreparedPlanner(log.copy(), None if weather is None else weather.copy(), level, planner)
        ]
        return planner

    @cached_property
    def _prepared_planners(self) -> list[_PreparedPlanner]:
        return []

    def _forecast_with_members(
        self, log: pd.DataFrame, weather: pd.DataFrame | None, level: float
    ) -> tuple[Forecast, WeatherSeries | None]:
        """Return the members' forecast from the recent rows `log`, and the validated `weather`."""
        if not isinstance(level, Real) or not 0 < level < 1:
            raise InputError("models.invalid_level", option=Option("level"), value=repr(level))
        task = self.task
        history = build_history(log, task.columns, task.step, self.utc_offset)
        grid = pd.date_range(log.index[-1], periods=task.steps + 1, freq=task.step, name="time")

        cautions = list(diagnose_history(task, log, history))
        skipped = {caution.column: caution.time for caution in cautions if caution.kind in SKIPPING_KINDS}
        is_forecast = np.array([target not in skipped for target in task.targets])
        if not is_forecast.any():
            last_time = max(filter(None, skipped.values()), default=None)
            if last_time is None:
                raise InputError("models.no_recent_readings", targets=task.targets, max_age=MAX_READING_AGE)
            raise InputError("models.all_targets_stale", targets=task.targets, max_age=MAX_READING_AGE, time=last_time)

        weather_input, future = None, None
        if weather is not None:
            weather_input = self._build_weather_input(weather, log, history, grid)
            cautions += weather_input.detect_cautions(self.name)
            future = weather_input.build_future()
        if future is not None and InputMode.WEATHER not in self.calibrations:
            raise InputError("models.weather_not_calibrated", option=Option("settings", key="with_weather"))

        mode = InputMode.LOG if future is None else InputMode.WEATHER
        calibration = self.calibrations[mode]
        member_task = self._member_task
        member_future = None if future is None else future.iloc[: member_task.steps + 1]
        outlooks = [member.predict(member_task, history, member_future) for member in self.members]
        outlook, distribution = calibration.combine_outlooks(outlooks, history, task), self._error_distributions[mode]
        uses_prior = weather_input is not None and weather_input.uses_prior
        series = weather_input and weather_input.weather
        if member_task != task:
            outlook = self._add_later_days(outlook, calibration.error_distribution.scale, log, series, uses_prior)
        if weather_input and uses_prior:
            outlook = weather_input.apply_prior(outlook, distribution.scale)
        elif weather_input and self.physics is not None:  # Files of format 1 have none, and keep their forecasts.
            outlook = weather_input.apply_cold_spell(outlook, distribution.scale)
        forecast = Forecast(
            start=grid[0],
            times=grid[1:],
            targets=tuple(target for target in task.targets if target not in skipped),
            level=level,
            model=self.name,
            members=tuple(member.name for member in self.members),
            used_weather=future is not None or uses_prior,
            cautions=sort_cautions(cautions),
            outdoor_temperatures=weather_input and weather_input.get_outdoor_temperatures(),
            _history=history,
            _outlook=Outlook(*(values[:, is_forecast] for values in outlook)),
            _error_distribution=distribution.select_targets(is_forecast),
        )
        return forecast, series

    def _add_later_days(
        self, first_day: Outlook, scale: Array, log: pd.DataFrame, weather: WeatherSeries | None, uses_prior: bool
    ) -> Outlook:
        """With `uses_prior` the weather's effect is added afterwards, so the later days must leave it out."""
        columns = [*self.task.targets, *(() if uses_prior else self.task.weather_columns)]
        physics = self.physics
        if uses_prior or physics is None or physics.missing_columns or self._find_log_obstacle(log):
            physics = None
        else:
            columns += physics.columns
        history = build_history(log, list(dict.fromkeys(columns)), self.task.step, None)
        return extend_outlook(first_day, scale, self.task, history, weather, physics)

    def to_bytes(self) -> bytes:
        return encode_model(self)

    @classmethod
    def from_bytes(cls, data: bytes, source: str | None = None) -> Self:
        """Decode the contents of a model file. `source` names the file in error messages."""
        return decode_model(cls, data, source or Message("models.unnamed_model"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one file. An interrupted save leaves any earlier file intact."""
        write_atomically(path, self.to_bytes())

    def _select_recent_rows(self, log: pd.DataFrame) -> pd.DataFrame:
        """Return the rows within `lookback`, after checking that their columns and step match the model's."""
        log = add_former_names(sort_by_time(log, "log"), self.reading)
        times = to_datetime64(log.index)
        log = log.iloc[times.searchsorted(times[-1] - self.lookback.to_timedelta64(), "right") :]
        log.attrs = {}  # pandas would make a deep copy of them for every column that is read.
        log = add_heating(log, self.pipe_coefficient)
        numeric_columns = get_numeric_columns(log)
        if missing_columns := [name for name in self.task.columns if name not in numeric_columns]:
            raise InputError("models.missing_columns", columns=missing_columns)
        step = infer_step(log) or self.task.step
        if step < self.task.step:
            raise InputError("models.step_too_short", step=step, model_step=self.task.step)
        if step > self.task.step:
            raise InputError("models.step_too_long", step=step, model_step=self.task.step)
        return log

    def _build_weather_input(
        self, weather: pd.DataFrame, log: pd.DataFrame, history: pd.DataFrame, grid: pd.DatetimeIndex
    ) -> WeatherInput:
        series = WeatherSeries.from_frame(weather, grid)
        # `read_weather` lists the columns of the file that it did not recognise.
        names = [*map(str, weather.columns), *weather.attrs.get("ignored_columns", ())]
        is_supported = any(member.method.uses_weather for member in self.members)
        return WeatherInput(self.task, log, history, series, names, is_supported)


def load(path: str | os.PathLike[str]) -> Model:
    """Load a model that `Model.save` wrote. Loading runs no code from the file."""
    return Model.from_bytes(read_file(path), str(path))
