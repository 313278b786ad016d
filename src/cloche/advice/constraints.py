"""Risks as constraints on a search.

A candidate's rollouts give only its effect, which is added to sample paths of the forecast without advice. That is
quick, and close enough to steer a search. Every chance that advice states comes from the full assessment instead.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.climate import air
from cloche.climate.limits import LIMIT_SPECS, Limits
from cloche.durations import DAY, HOUR_S
from cloche.models.physics.record import STEP, STEP_S, STEPS_PER_DAY
from cloche.risks.assessment import Paths, Risk, trace_events

STEP_H = STEP_S / HOUR_S
SCALES = frozendict(cold=1.0, heat=1.0, humid=4.0, condensation=0.7, dry=0.2)
"""The unit of severity: for each risk, a difference of its quantity that matters about as much as 1 K does."""
HOURS_PER_SCALE = 4
"""This many hours past a limit weigh as much as one unit of severity."""
TOLERATED_CHANCE, TOLERATED_HOURS = 0.05, 0.02
"""How much an open risk that advice does not treat may grow. Chances are stated to the first's precision."""
MAX_CONDENSATION_RESERVE, RESERVE_PERIOD = 0.5, 14 * DAY
"""K by which the limit is tightened in a house that passed it within the period. A duller day than forecast is both
more humid and more sensitive to a lower set-point, which independent paths and effects do not show."""
ROUNDING_ERROR = 1e-3
PATH_STRIDE = 4
REACTION_STEPS = 2


@dataclass(frozen=True, eq=False)
class Constraint:
    kind: str
    limits: Limits
    max_chance: float
    severities: Array
    """(path, step) without advice. The number of paths is a multiple of the number of draws."""
    is_open: bool = False
    """Whether the risk is above the user's `max_chance` without advice, or within its reserve."""
    is_goal: bool = False
    """Whether advice tries to lower it."""
    min_steps: int = 1
    """How long the limit must be passed for an event."""
    elapsed_steps: int = 0
    """How long it has been passed at the start."""
    ignored_steps: int = 0
    """The first steps, in which nothing can end an event that is occurring already."""
    margin: float = 0.0
    """The severity by which the full assessment is taken to exceed this one."""

    @classmethod
    def from_risk(
        cls, risk: Risk, paths: Paths, log: pd.DataFrame, limits: Limits, max_chance: float, is_treated: bool
    ) -> Self:
        """`risk` was assessed in `paths`, which follow `log`. `is_treated` says whether a lever can lower it."""
        start, elapsed = log.index[-1], pd.Timedelta(0)
        if risk.needs:
            # A spell that is about to end counts too, since a plan may prolong it.
            traces = trace_events({name: frame.iloc[:, :1] for name, frame in paths.items()}, start, limits, log)
            elapsed = next(trace.elapsed_steps * trace.step for trace in traces if trace.kind == risk.kind)
        is_open = risk.chance > max_chance
        constraint = cls(
            risk.kind,
            limits,
            min(risk.chance + TOLERATED_CHANCE, 1) if is_open and not is_treated else max_chance,
            np.empty(0),
            is_open=is_open,
            is_goal=is_open and is_treated,
            min_steps=max(ceil(risk.needs / STEP), 1),
            elapsed_steps=ceil(elapsed / STEP),
            ignored_steps=REACTION_STEPS if is_open and is_treated and risk.current is not None else 0,
        )
        subset = np.ascontiguousarray(constraint._convert_paths(paths, start)[::PATH_STRIDE])
        excess = constraint.measure_excess(paths, start)
        margin = excess - float(constraint.find_critical(subset[None])[0])
        if risk.kind == "condensation" and not constraint.is_goal:
            reserve = constraint._compute_reserve(log)
            return replace(constraint, severities=subset + reserve, margin=margin, is_open=is_open or excess > -reserve)
        return replace(constraint, severities=subset, margin=margin)

    def measure_excess(self, paths: Paths, start: pd.Timestamp) -> float:
        """Return the severity by which a forecast's `paths` would have to fall to meet `max_chance`."""
        return float(self.find_critical(self._convert_paths(paths, start)[None])[0])

    def compute_severity(self, temp: Array, rh: Array) -> Array:
        """Return how far the climate is past the limit."""
        match self.kind:
            case "humid":
                values = rh
            case "condensation":
                values = air.compute_leaf_margin(temp, rh, self.limits.leaf_offset)
            case "dry":
                values = air.leaf_vpd(temp, rh, self.limits.leaf_offset)
            case _:
                values = temp
        scale = LIMIT_SPECS[self.kind].direction / SCALES[self.kind]
        return np.asarray(scale * (values - getattr(self.limits, self.kind)), np.float32)

    def measure_violation(self, effects: Array) -> Array:
        """Return each plan's violation, in units of severity. `effects` on the severity are (plan, draw, step)."""
        if (self.severities.max(axis=0) + effects.max(axis=(0, 1))).max() + self.margin < 0:
            return np.zeros(len(effects))
        paths = self.severities.reshape(effects.shape[1], -1, STEPS_PER_DAY) + effects[:, :, None]
        paths = paths.reshape(len(effects), -1, STEPS_PER_DAY)
        excess = self.find_critical(paths) + self.margin if self.max_chance < 1 else np.zeros(len(effects))
        if self.is_goal:
            # The hours still tell plans apart where the worst moment is beyond reach.
            hours = _compute_step_hours(paths).sum(axis=1)
            return np.asarray(excess.clip(0) + excess.clip(0, 1) * hours / HOURS_PER_SCALE)
        # The settings without advice pass the full assessment, whatever this one makes of them.
        violation = np.maximum(excess - max(self._usual_critical + self.margin + ROUNDING_ERROR, 0), 0)
        if self.is_open:
            extra_hours = _compute_step_hours(paths) - _compute_step_hours(self.severities[None])
            if self.kind == "condensation":
                # A drier night does not make up for wet leaves by day.
                extra_hours = extra_hours.clip(0)
            violation += np.maximum(extra_hours.sum(axis=1) - TOLERATED_HOURS, 0) / HOURS_PER_SCALE
        # The step makes it a hard constraint: where RH is held near its limit, a small excess is a likely event.
        return np.asarray(violation + (violation > 0))

    def find_critical(self, paths: Array) -> Array:
        """Return the severity of the event that `paths` (plan, path, step) pass with `max_chance`."""
        if not self.is_goal:
            # A spell that begins late in the day would go on as the day began, where no later advice can prevent it.
            paths = np.concatenate([paths, paths[..., : self.min_steps - 1]], axis=2)
        if elapsed_steps := min(self.elapsed_steps, self.min_steps - 1):
            paths = np.pad(paths, [(0, 0), (0, 0), (elapsed_steps, 0)], constant_values=np.inf)
        # The running minimum over `min_steps`, by doubling.
        length, min_steps = 1, min(self.min_steps, paths.shape[2])
        while shift := min(length, min_steps - length):
            paths, length = np.minimum(paths[..., shift:], paths[..., :-shift]), length + shift
        return np.asarray(np.quantile(paths.max(axis=2), 1 - self.max_chance, axis=1))

    def _compute_reserve(self, log: pd.DataFrame) -> float:
        """Return `MAX_CONDENSATION_RESERVE` less the closest approach to the limit in `log`, as a severity."""
        recent = log.loc[log.index[-1] - RESERVE_PERIOD :]
        severities = self.compute_severity(recent["air_temp"].to_numpy(), recent["air_rh"].to_numpy())
        max_reserve = MAX_CONDENSATION_RESERVE / SCALES[self.kind]
        return max_reserve + min(float(np.nanmax(severities, initial=-max_reserve)), 0)

    def _convert_paths(self, paths: Paths, start: pd.Timestamp) -> Array:
        """Return the severities (path, step). A step has its worst row or, towards a spell, its mildest."""
        temp, rh = (paths.get(name, next(iter(paths.values()))) for name in ("air_temp", "air_rh"))
        first_rows = np.arange(STEPS_PER_DAY) * STEP.value // (temp.index[0] - start).value
        rows = self.compute_severity(temp.to_numpy(), rh.to_numpy())
        severities = (np.minimum if self.min_steps > 1 else np.maximum).reduceat(rows, first_rows).T
        severities[:, : self.ignored_steps] = np.minimum(severities[:, : self.ignored_steps], -1)
        return np.asarray(severities)

    @cached_property
    def _usual_critical(self) -> float:
        return float(self.find_critical(self.severities[None])[0])


def _compute_step_hours(paths: Array) -> Array:
    """Return (plan, step): the expected hours past the limit in `paths` (plan, path, step)."""
    return np.asarray((paths > 0).sum(axis=1, dtype=np.int16) * (STEP_H / paths.shape[1]))
