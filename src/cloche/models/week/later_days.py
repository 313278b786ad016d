"""The later days: the physical model under the expected weather, and a regression on the weather for what it misses.

Within the outdoor temperatures of the last weeks, the regression has the larger share, since it is the more accurate.
Beyond them the physical model alone extrapolates, as only it knows of thermostats and of a heater's capacity.
"""

from typing import NamedTuple

import numpy as np

from cloche.arrays import Array
from cloche.models.physics.coming_weather import ComingWeather
from cloche.models.physics.outdoors import forecast_outdoors
from cloche.models.physics.periods import Course, compute_starts
from cloche.models.physics.record import STEPS_PER_DAY, Record, fill_gaps, split_days
from cloche.models.physics.rollout import OUTPUTS, pair_all, roll_out
from cloche.models.physics.settings import build_baseline
from cloche.models.physics.state import Physics
from cloche.models.week.regression import DailyRegression, build_features

PHYSICS_WEIGHT = 0.4
SHORT_HISTORY_DAYS = (2, 10)
"""With the first number of days the regression has learned no slopes, and with the second enough."""
EXTRAPOLATION_MARGIN = 2.0
"""K beyond the outdoor temperatures that were measured at a time of day, up to which the regression applies."""
EXTRAPOLATION_ERROR = 0.25
"""The standard deviation of the extrapolated part, as a share of it."""
RESIDUAL_GROWTH_PER_DAY = 0.04
"""The crop and its grower drift, so the errors exceed the regression's residuals by this much more each day."""


class Estimate(NamedTuple):
    """A target at the physical model's steps from the forecast's start."""

    center: Array
    deviation: Array


def estimate_days(
    record: Record, targets: tuple[str, ...], coming: ComingWeather, physics: Physics | None, day_count: int
) -> dict[str, Estimate]:
    """Return each of `targets` that `record` has. `physics` must be able to run on `record`."""
    past_count, step_count = len(next(iter(record.values()))), day_count * STEPS_PER_DAY
    past_weather = {name: fill_gaps(record[name]) for name in coming.expected}
    familiar = coming.expected | (_clip_temperature(past_weather, coming.expected) if physics else {})
    weather = {name: np.r_[past_weather[name], familiar[name]] for name in familiar}
    past_features, features = np.split(build_features(weather, past_count + step_count), [-day_count])
    # Filled weather would teach the regression that the house ignores it.
    has_weather = np.isfinite(record.get("out_temp", np.zeros(past_count)))

    def regress(values: Array) -> DailyRegression:
        paired = np.where(has_weather, values, np.nan)
        return DailyRegression.fit(past_features, split_days(paired if np.isfinite(paired).any() else values))

    regressions = {name: regress(record[name]) for name in (*targets, "air_temp") if name in record}
    centers = {name: regression.predict(features) for name, regression in regressions.items()}
    extrapolated = dict.fromkeys(centers, np.zeros(step_count))
    if physics is not None:
        past, within, beyond = _roll_out_days(physics, record, centers, [familiar, coming.expected])
        weight = np.interp(has_weather.sum() / STEPS_PER_DAY, SHORT_HISTORY_DAYS, (1, PHYSICS_WEIGHT))
        for index, name in enumerate(OUTPUTS):
            if name in centers:
                remainder = regress(record[name] - weight * past[:, index]).predict(features)
                extrapolated[name] = beyond[:, index] - within[:, index]
                centers[name] = remainder + weight * within[:, index] + extrapolated[name]

    growth = 1 + RESIDUAL_GROWTH_PER_DAY * np.arange(step_count) / STEPS_PER_DAY
    estimates = {}
    for name in regressions.keys() & targets:
        parts = (
            growth * np.tile(regressions[name].residual_deviation, day_count),
            regressions[name].propagate_errors(coming.deviations, day_count),
            EXTRAPOLATION_ERROR * extrapolated[name],
        )
        estimates[name] = Estimate(centers[name], np.linalg.norm(parts, axis=0))
    return estimates


def _clip_temperature(past: Record, coming: Record) -> Record:
    days = split_days(past["out_temp"])
    low, high = days.min(axis=0) - EXTRAPOLATION_MARGIN, days.max(axis=0) + EXTRAPOLATION_MARGIN
    return {"out_temp": split_days(coming["out_temp"]).clip(low, high).ravel()}


def _roll_out_days(physics: Physics, record: Record, centers: Record, weathers: list[Record]) -> list[Array]:
    """Return (step, output) for the days of `record`, and for the coming days under each of `weathers`.

    All days run side by side, which takes the time of one. So each coming day starts from the state in `centers`.
    """
    course = Course(record, physics.levers.include_record(record))
    day_count = len(weathers[0]["out_temp"]) // STEPS_PER_DAY
    baseline = build_baseline(record, course.settings, day_count)
    last_days = slice(-2 * STEPS_PER_DAY, None)
    states = {name: np.r_[fill_gaps(record[name])[last_days], values] for name, values in centers.items()}

    inputs = [course.inputs]
    starts = [course.build_starts(np.maximum(np.arange(-1, course.step_count - 1, STEPS_PER_DAY), 0))]
    for weather in weathers:
        inputs.append(course.levers.build_inputs(forecast_outdoors(record, weather), baseline))
        joined = np.hstack([course.inputs[:, last_days], inputs[-1]])
        starts.append(compute_starts(states, joined, joined.shape[1] - 1 - STEPS_PER_DAY * np.arange(day_count, 0, -1)))
    days = np.hstack(inputs).reshape(len(course.inputs), -1, STEPS_PER_DAY).swapaxes(1, 2)
    outputs = roll_out(physics.fit.scores[None], days, np.hstack(starts), pair_all(1, days.shape[2]))
    return np.split(outputs.reshape(-1, len(OUTPUTS)), np.cumsum([part.shape[1] for part in inputs[:-1]]))
