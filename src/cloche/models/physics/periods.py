"""Day-long periods of a record: what drove the house, the state that it started from, and what was measured."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cloche.arrays import Array
from cloche.climate.air import saturation_pressure
from cloche.errors import InputError
from cloche.models.physics.levers import OPENING_FAMILIES, Levers
from cloche.models.physics.outdoors import Outdoors, build_outdoors
from cloche.models.physics.record import STEPS_PER_DAY, Record, fill_gaps
from cloche.models.physics.rollout import OUTPUTS, Inputs, Start
from cloche.models.physics.settings import complete_settings

REQUIRED_COLUMNS = ("air_temp", "out_temp")
UNMEASURED_STATE = frozendict(air_rh=75.0, co2=420.0, heating=0.0)
STORAGE_WEIGHTS = np.exp(-np.arange(2 * STEPS_PER_DAY) / 28)
"""By age in steps: the ground's temperature follows the air's with a time constant of 14 h."""
MIN_WEATHER_COVERAGE = 0.6


class Periods(NamedTuple):
    inputs: Array
    """(field of `Inputs`, step, period)"""
    starts: Array
    """(field of `Start`, period)"""
    measured: Array
    """(period, step, output), with NaN where there is no reading."""
    ages: Array
    """(period): the days from its end to the end of the record."""


@dataclass(frozen=True, eq=False)
class Course:
    """A record, completed so that the physical model can run from any of its steps."""

    record: Record
    """Without empty columns."""
    levers: Levers

    def __post_init__(self) -> None:
        if missing_columns := [name for name in REQUIRED_COLUMNS if name not in self.record]:
            raise InputError("plans.missing_readings", columns=missing_columns)

    @property
    def step_count(self) -> int:
        return len(self.record["air_temp"])

    @cached_property
    def outdoors(self) -> Outdoors:
        return build_outdoors(self.record)

    @cached_property
    def settings(self) -> Record:
        return complete_settings(self.record, self.outdoors, self.levers)

    @cached_property
    def inputs(self) -> Array:
        return self.levers.build_inputs(self.outdoors, self.settings)

    def build_starts(self, rows: Array, readings: dict[str, float] | None = None) -> Array:
        """Return (field of `Start`, row): the state after each of `rows`, with any of `readings` in its place."""
        states = {name: fill_gaps(self.record[name]) for name in ("air_temp", *UNMEASURED_STATE) if name in self.record}
        return compute_starts(states, self.inputs, rows, readings)

    def cut_periods(self, stride: int, replays_vents: bool = False) -> Periods:
        """Return the periods that end every `stride` steps back from the last, except those that lack readings.

        With `replays_vents`, every other period runs on the logged openings instead of the venting set-points.
        """
        rows = np.arange(self.step_count - STEPS_PER_DAY - 1, -1, -stride)
        steps = rows[:, None] + 1 + np.arange(STEPS_PER_DAY)
        has_weather = np.isfinite(self.record["out_temp"])
        is_kept = np.isfinite(self.record["air_temp"][rows]) & (has_weather[steps].mean(axis=1) > MIN_WEATHER_COVERAGE)
        rows, steps = rows[is_kept], steps[is_kept]
        outputs = self.record | {"vent": self.levers.compute_opening(self.record)}
        measured = np.full((self.step_count, len(OUTPUTS)), np.nan)
        for index, name in enumerate(OUTPUTS):
            if (values := outputs.get(name)) is not None:
                measured[has_weather, index] = values[has_weather]
        inputs = self.inputs[:, steps.T]
        if replays_vents:
            names = self.record.keys() & self.levers.list_columns(*OPENING_FAMILIES)
            replayed = self.settings | {name: self.record[name] for name in sorted(names)}
            inputs[..., 1::2] = self.levers.build_inputs(self.outdoors, replayed)[:, steps[1::2].T]
        ages = (self.step_count - 1 - steps[:, -1]) / STEPS_PER_DAY
        return Periods(inputs, self.build_starts(rows), measured[steps], ages)


def compute_starts(states: Record, inputs: Array, rows: Array, readings: dict[str, float] | None = None) -> Array:
    """Return (field of `Start`, row) after each of `rows` of the climate `states` and the `inputs`, without gaps."""
    state = {
        name: states[name][rows] if name in states else np.full(len(rows), default)
        for name, default in {"air_temp": np.nan, **UNMEASURED_STATE}.items()
    }
    state |= {name: np.full(len(rows), value) for name, value in (readings or {}).items() if name in state}
    earlier_rows = np.maximum(rows[:, None] - np.arange(len(STORAGE_WEIGHTS)), 0)
    drivers = Inputs(*inputs)
    stored = np.array([states["air_temp"], drivers.radiation, drivers.lamps])
    means = np.average(stored[:, earlier_rows], axis=2, weights=STORAGE_WEIGHTS)
    vapour_kpa = saturation_pressure(state["air_temp"]) * state["air_rh"] / 100
    return np.array(Start(state["air_temp"], vapour_kpa, state["co2"], state["heating"], *means))
