"""Forecasts under plans: the physical model gives each plan's effect, and shares the level with the model's members."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.cautions import CautionKind, sort_cautions
from cloche.durations import DAY, HOUR_S
from cloche.models.contract import Outlook, Task
from cloche.models.forecast import Forecast
from cloche.models.physics.record import STEP_S, STEPS_PER_DAY, Record, interpolate_rows
from cloche.models.physics.rollout import HEATING, OUTPUTS
from cloche.models.physics.scenario import Rollouts, Scenario, get_normal_draws
from cloche.models.physics.state import NORMAL_80
from cloche.models.plans.frame import average_steps, sample_minutes
from cloche.models.plans.support import detect_heating_caution, detect_lever_cautions
from cloche.models.week.extension import fade_last_row

PLANNED_TARGETS = ("air_temp", "air_rh", "co2", "heating")
BATCH_SIZE = 128

# The members' weight in the level, against the physical model's. It starts high and decays.
MEMBER_WEIGHT, MEMBER_WEIGHT_WITHOUT_WEATHER = 0.27, 0.5
INITIAL_MEMBER_WEIGHT, MEMBER_WEIGHT_DECAY_S = 0.6, 1.5 * HOUR_S
HEATING_CUT = 1 / 3
"""Below this share of the baseline's heat, the members' part of the level fades, so that no heat can be forecast."""
STRUCTURAL_ERROR, UNSUPPORTED_ERROR = 0.15, 0.35
"""The standard deviation of an effect's error beyond that of the parameters, as a share of the effect."""


@dataclass(frozen=True, eq=False)
class Planner:
    task: Task
    forecast: Forecast
    """The members' own, which knows no plan."""
    scenario: Scenario

    def forecast_plans(self, frames: Sequence[pd.DataFrame | None]) -> Iterator[Forecast]:
        """Yield the forecast under each of `frames`. None stands for the baseline."""
        plans = [{} if frame is None else self._convert_frame(frame) for frame in frames]
        for first in range(0, len(plans), BATCH_SIZE):
            batch = plans[first : first + BATCH_SIZE]
            rollouts = self.scenario.run_plans(batch)
            for index, plan in enumerate(batch, start=1):
                rows = [0, index if plan else 0]
                forecast = self._build_forecast(plan, Rollouts._make(values[rows] for values in rollouts))
                yield replace(forecast, used_plan=frames[first + index - 1] is not None)

    def _convert_frame(self, frame: pd.DataFrame) -> Record:
        minutes = sample_minutes(
            frame, self.forecast.start, self.task.steps * self.task.step, self.scenario.course.levers
        )
        return average_steps(minutes, self.scenario.baseline)

    def _build_forecast(self, plan: Record, rollouts: Rollouts) -> Forecast:
        """`rollouts` are those of the baseline and of `plan`."""
        forecast, (levels, draws) = self.forecast, rollouts
        baseline_heating, heating = draws[:, 0, : self._step_count, HEATING]
        cautions = [
            *detect_lever_cautions(self.scenario, {name: values[: self._step_count] for name, values in plan.items()}),
            *detect_heating_caution(self.scenario, heating, baseline_heating),
        ]
        baseline, planned = (
            self._interpolate_changes(levels - self._initial_values) + self._initial_values[self._indexes]
        )
        center, below, above = forecast._outlook
        # The later days have their share of the physical model already.
        shift = (1 - self._member_weights) * (baseline - center)[: len(self._member_weights)]
        offset = center - baseline + np.vstack([shift, fade_last_row(shift, self.task)])

        fitted_effect, effects = np.split(self._interpolate_changes(draws[1] - draws[0]), [1])
        is_supported = all(caution.kind is CautionKind.SETPOINTS_INFERRED for caution in cautions)
        relative_errors = (STRUCTURAL_ERROR if is_supported else UNSUPPORTED_ERROR) * get_normal_draws()[:, :1, None]
        parameter_errors = effects - effects.mean(axis=0)
        structural_errors = relative_errors * fitted_effect
        # With both signs the two kinds of error are uncorrelated, however few the draws.
        errors = np.concatenate([parameter_errors + structural_errors, parameter_errors - structural_errors])
        spread = NORMAL_80 * errors.std(axis=0) / forecast._error_distribution.scale
        outlook = Outlook(planned + offset, np.hypot(below, spread), np.hypot(above, spread))
        if "heating" in forecast.targets:
            index = forecast.targets.index("heating")
            share = min(1, (heating.sum() + 1) / (baseline_heating.sum() + 1) / HEATING_CUT)
            outlook.center[:, index] -= (1 - share) * offset[:, index]
            fixed = plan.get("heating", np.full(levels.shape[1], np.nan))[np.ceil(self._leads).astype(int) - 1]
            for values, fixed_values in zip(outlook, (fixed, 1e-6, 1e-6), strict=True):
                values[:, index] = np.where(np.isnan(fixed), values[:, index], fixed_values)
        return replace(
            forecast, cautions=sort_cautions([*forecast.cautions, *cautions]), _outlook=outlook, _effect_errors=errors
        )

    def _interpolate_changes(self, changes: Array) -> Array:
        """Convert `changes` (..., step, output), which are zero at the start, to the forecast's steps and targets."""
        changes = changes[..., self._indexes]
        # A step's mean is that of the log's rows in it, of which the last is at its end.
        knots = np.r_[0, np.arange(changes.shape[-2]) + min(1, (1 + self._leads[0]) / 2)]
        return interpolate_rows(np.concatenate([0 * changes[..., :1, :], changes], axis=-2), knots, self._leads)

    @cached_property
    def _initial_values(self) -> Array:
        """(output): the last readings, or where one is missing the members' first estimate."""
        estimates = dict(zip(self.forecast.targets, self.forecast._outlook.center[0], strict=True))
        return np.array([(estimates | self.scenario.latest).get(name, 0) for name in OUTPUTS])

    @cached_property
    def _member_weights(self) -> Array:
        """(step of the first day, target). With a weight of 1, the forecast under the baseline is the members' own."""
        weight = MEMBER_WEIGHT if self.forecast.used_weather else MEMBER_WEIGHT_WITHOUT_WEATHER
        leads_s = STEP_S * self._leads[: self.task.limit_horizon(DAY).steps]
        weights = weight + (INITIAL_MEMBER_WEIGHT - weight) * np.exp(-leads_s / MEMBER_WEIGHT_DECAY_S)
        # Inferred set-points tell the physical model nothing about the climate that the members do not know.
        has_setpoints = "setpoint_heat" in self.scenario.course.record
        is_blended = [
            "heating" in self.task.targets and (has_setpoints or name == "heating") for name in self.forecast.targets
        ]
        return np.where(is_blended, weights[:, None], 1)

    @cached_property
    def _indexes(self) -> list[int]:
        return [OUTPUTS.index(name) for name in self.forecast.targets]

    @cached_property
    def _leads(self) -> Array:
        """Of the forecast's rows, in the physical model's steps."""
        leads = np.arange(1, self.task.steps + 1) * self.task.step.total_seconds() / STEP_S
        return np.minimum(leads, self.task.day_count * STEPS_PER_DAY)

    @property
    def _step_count(self) -> int:
        return int(np.ceil(self._leads[-1]))
