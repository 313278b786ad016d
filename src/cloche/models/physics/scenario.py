"""The physical model at a forecast's start: adapted to the last days, and ready to run any number of plans."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.models.physics.coming_weather import compute_error_growth, expect_weather
from cloche.models.physics.correction import Correction
from cloche.models.physics.fit import update_fit
from cloche.models.physics.levers import is_override
from cloche.models.physics.outdoors import Outdoors, forecast_outdoors, get_latest_readings
from cloche.models.physics.parameters import NAMES, convert_scores
from cloche.models.physics.periods import Course
from cloche.models.physics.record import (
    STEP_S,
    STEPS_PER_DAY,
    Record,
    compute_mean,
    drop_empty_columns,
    resample_history,
)
from cloche.models.physics.rollout import HEATING, Inputs, roll_out
from cloche.models.physics.settings import build_baseline
from cloche.models.physics.state import Physics
from cloche.weather.interpolation import WeatherSeries

DRAW_COUNT = 12
CAPACITY = NAMES.index("heating_capacity")
FORECAST_TEMP_ERROR, RECENT_DAYS_TEMP_ERROR = 1.2, 2.5
"""K: the standard deviation of the coming day's outdoor temperature, with and without a weather forecast."""
HEATING_LEVERS = ("setpoint_heat", "heating")
"""What these ask for follows from the heat loss, which every log shows, and counts in full."""
USUAL_HEATING_QUANTILE, EXTRAPOLATED_HEATING_SHARE = 0.95, 0.3
"""Where other levers take heating beyond this quantile of recent readings, the excess counts by this share."""


class Rollouts(NamedTuple):
    corrected: Array
    """(plan, step, output): the best estimate."""
    draws: Array
    """(plan, 1 + draw, step, output), uncorrected: with the fitted parameters, and then with drawn ones."""


@dataclass(frozen=True, eq=False)
class Scenario:
    course: Course
    baseline: Record
    """The coming days' settings, as on recent days."""
    latest: dict[str, float]
    """The readings in the log's last row."""
    outdoors: Outdoors
    temp_error: float
    scores: Array
    """(1 + draw, parameter)"""
    correction: Correction
    recent_temp_error: float
    """K: the mean absolute error of the uncorrected model over recent days, or NaN without a whole day."""
    usual_heating: float
    """W/m²; infinite without a measure of heating."""
    max_heating: float
    """W/m²: the most that the log shows or, without a measure of heating, that recent days needed."""
    log_radiation_error: float = 0.0
    """The standard deviation, over the draws, of the logarithm of the coming sunshine."""

    @classmethod
    def prepare(
        cls, physics: Physics, history: pd.DataFrame, step: pd.Timedelta, weather: WeatherSeries | None, day_count: int
    ) -> Self:
        """`history` has the columns of `physics` at every `step` up to the start."""
        record = drop_empty_columns(resample_history(history, step))
        course = Course(record, physics.levers.include_record(record))
        latest = get_latest_readings(history)
        periods = course.cut_periods(STEPS_PER_DAY)
        fit, outputs = update_fit(physics.fit, periods)
        offsets = np.linalg.solve(np.linalg.cholesky(fit.precision).T, get_normal_draws()[:, 2:].T).T
        span = course.levers.spans.get("heating")
        if span is not None:
            # No draw weakens the heater to less than the log shows.
            is_weak = convert_scores(fit.scores + offsets)[:, CAPACITY] < span.high
            offsets[is_weak, CAPACITY] = offsets[is_weak, CAPACITY].clip(0)
        return cls(
            course=course,
            baseline=build_baseline(record, course.settings, day_count),
            latest=latest,
            outdoors=forecast_outdoors(record, expect_weather(record, latest, weather, day_count).expected),
            temp_error=FORECAST_TEMP_ERROR if weather and "out_temp" in weather.series else RECENT_DAYS_TEMP_ERROR,
            scores=fit.scores + np.vstack([0 * fit.scores, offsets]),
            correction=Correction.from_periods(periods, outputs),
            recent_temp_error=float(compute_mean(abs(periods.measured - outputs)[..., 0].ravel())),
            usual_heating=np.nanquantile(record["heating"], USUAL_HEATING_QUANTILE) if "heating" in record else np.inf,
            max_heating=span.maximum if span else float(outputs[..., HEATING].max(initial=0)),
        )

    def run_plans(self, plans: Sequence[Record]) -> Rollouts:
        """Roll out the coming days under the baseline, then under each of `plans`, which replace its columns.

        Each plan also runs with only the levers that the correction may follow, and with only `HEATING_LEVERS`.
        The later days serve only for the plans' effects, so without any they repeat the first, which saves their time.
        """
        day_count = len(self.outdoors.out_temp) // STEPS_PER_DAY
        has_effects = any(plans)
        plans = [{}, *plans]
        plan_count, member_count = len(plans), len(self.scores)
        learned_parts = [{name: plan[name] for name in plan if self._is_learned(name)} for plan in plans]
        heating_parts = [{name: plan[name] for name in plan if name in HEATING_LEVERS} for plan in plans]
        settings = [self.baseline | plan for plan in (*learned_parts, *heating_parts, *plans)]
        inputs = self._build_inputs(settings)
        draw_counts = np.repeat([1, 1, member_count], plan_count)
        outputs = self._roll_out(inputs if has_effects else inputs[:, :STEPS_PER_DAY], draw_counts)
        outputs = outputs if has_effects else np.tile(outputs, (1, day_count, 1))
        learned_outputs, heating_outputs, outputs = np.split(outputs, [plan_count, 2 * plan_count])
        outputs = outputs.reshape(plan_count, member_count, *outputs.shape[1:])

        errors = self.correction.predict_errors(inputs[..., :plan_count], learned_outputs)
        corrected = outputs[:, 0] + errors
        supported = np.maximum((heating_outputs + errors[0])[..., HEATING], self.usual_heating)
        excess = np.maximum(corrected[..., HEATING] - supported, 0)
        corrected[..., HEATING] -= (1 - EXTRAPOLATED_HEATING_SHARE) * excess
        return Rollouts(corrected, outputs)

    def roll_out_settings(self, settings: Sequence[Record], draw_count: int) -> Array:
        """Return (plan, draw, step, output), uncorrected, for `settings` that replace the baseline's columns.

        Draw 0 has the fitted parameters and the expected weather.
        """
        inputs = self._build_inputs([self.baseline | columns for columns in settings])
        outputs = self._roll_out(inputs, np.full(len(settings), draw_count))
        return outputs.reshape(len(settings), draw_count, *outputs.shape[1:])

    def _build_inputs(self, settings: Sequence[Record]) -> Array:
        # A plan's parts are often the plan itself or the baseline, and then share their arrays.
        keys = [tuple((name, id(values)) for name, values in columns.items()) for columns in settings]
        distinct = dict(zip(keys, settings, strict=True))
        inputs = {key: self.course.levers.build_inputs(self.outdoors, columns) for key, columns in distinct.items()}
        return np.moveaxis(np.array([inputs[key] for key in keys]), 0, -1)

    def _roll_out(self, inputs: Array, draw_counts: Array) -> Array:
        """Return (member, step, output): each plan of `inputs` (field, step, plan) under its number of draws."""
        members = inputs.astype(np.float32).repeat(draw_counts, axis=-1)
        draws = np.concatenate([np.arange(count) for count in draw_counts])
        temp_errors = self.temp_error * compute_error_growth(STEP_S * np.arange(inputs.shape[1]))[:, None]
        # A day that is both colder and duller than expected is the one on which settings matter most.
        weather_scores = np.r_[0, get_normal_draws()[:, 1]][draws]
        members[Inputs._fields.index("out_temp")] += temp_errors * weather_scores
        members[Inputs._fields.index("radiation")] *= np.exp(self.log_radiation_error * weather_scores)
        starts = self.course.build_starts(np.array([self.course.step_count - 1]), self.latest)
        return roll_out(self.scores, members, starts.repeat(len(draws), axis=1), (draws, np.arange(len(draws))))

    def _is_learned(self, name: str) -> bool:
        """Return whether the correction follows the lever `name`, and so shares in its effect.

        It could reverse the signs of the strongest levers, or of any where the past settings are only inferred.
        """
        return "setpoint_heat" in self.course.record and name not in HEATING_LEVERS and not is_override(name)


@cache
def get_normal_draws() -> Array:
    """Return (draw, variable), antithetic and of unit variance: for the structure, the weather, then each parameter."""
    half = np.random.default_rng(0).standard_normal((DRAW_COUNT // 2, 2 + len(NAMES)))
    return np.asarray(np.vstack([half, -half]) / np.sqrt((half**2).mean(axis=0)))
