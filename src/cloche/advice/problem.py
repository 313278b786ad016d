"""One house's problem: its levers, the risks that they can lower, and the search for the best changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cloche.advice.changes import Changes
from cloche.advice.controls import Point
from cloche.advice.effects import Effects, estimate_effects
from cloche.advice.objective import STRUCTURAL_SCORES, TEMP, Objective
from cloche.advice.search import MAX_REFINEMENTS, ChangeSearch, run_steps
from cloche.advice.space import DRYING_SETPOINTS, FROST_RADIATION, Bounds, Space
from cloche.arrays import Array
from cloche.models.physics.scenario import Rollouts
from cloche.quantities import get_family

DRAW_COUNT = len(STRUCTURAL_SCORES)
"""Of parameters and weather error, for each candidate."""
MAX_HEATER_POWER = 300
"""W/m²."""
HEATER_MARGIN = 1.0
"""K in reserve, since no log supports a new heater's effect."""
HEATER_LEAD_STEPS = 2
"""How long before the air may be cold a heater may start."""
HEATER_REFINEMENTS = 40
"""Each moves the power or one end of a single period."""
IGNORED_SEVERITY = -100
TREATMENTS = frozendict(
    cold=("setpoint_heat", "setpoint_vent", "heating", "screen", "vent", "fan"),
    heat=("setpoint_vent", "setpoint_vent_wind", "vent", "fan", "pad", "screen"),
    humid=(*DRYING_SETPOINTS, "vent", "fan"),
    condensation=(*DRYING_SETPOINTS, "vent", "fan"),
    dry=("pad", "screen"),
)
"""For each risk, the levers and families that can lower it."""


@dataclass(frozen=True, eq=False)
class Problem:
    space: Space
    objective: Objective
    bounds: Bounds
    fixed_changes: Changes = ()
    """Those that every candidate includes."""
    max_refinements: int = MAX_REFINEMENTS

    @property
    def goals(self) -> list[str]:
        """The risks to lower, and `aim` for a range of RH."""
        kinds = [constraint.kind for constraint in self.objective.constraints if constraint.is_goal]
        return [*kinds, "aim"] if self.objective.aim else kinds

    def build_search(self) -> ChangeSearch:
        return ChangeSearch(self.space.build_controls(self.bounds, self.goals), self.max_refinements)

    def find_best(self, start: Point | None = None) -> tuple[Point, Changes]:
        """Return the best point and its changes. From `start`, only the local search runs."""
        search = self.build_search()
        if not search.controls:
            return (), ()
        point = run_steps(search.find_best() if start is None else search.refine_point(start), self.evaluate_candidates)
        return point, search.decode_point(point)

    def evaluate_candidates(self, candidates: Sequence[Changes]) -> Array:
        return self.objective.evaluate_outputs(self._roll_out_candidates(candidates))

    def build_heater_problem(self, changes: Changes) -> Self:
        """Return the problem of the least heat that holds the cold limit on top of `changes`.

        It has draw 0 only: an untested heater's error grows with its power, so the other draws would demand the
        maximum. The forecast's own error still counts, through the constraint's paths.
        """
        cold = next(item for item in self.objective.constraints if item.kind == "cold")
        usual, changed = self._roll_out_candidates([(), changes])[:, 0, :, TEMP]
        severities = cold.severities - (changed - usual) + HEATER_MARGIN
        may_be_cold, is_cold = np.quantile(severities, [1 - cold.max_chance / 2, 0.5], axis=0) > 0
        # In sunshine the forecast's range is wide although the house is expected to be warm.
        needs_heat = is_cold | (may_be_cold & (self.space.scenario.outdoors.radiation <= FROST_RADIATION))
        heating_steps = np.array([needs_heat[step:][: HEATER_LEAD_STEPS + 1].any() for step in range(len(needs_heat))])
        # A step that the heater cannot warm must not raise its power.
        needs_heat[: cold.ignored_steps] = False
        cold = replace(
            cold,
            severities=np.where(needs_heat, cold.severities, IGNORED_SEVERITY),
            margin=cold.margin + HEATER_MARGIN,
        )
        return replace(
            self,
            space=replace(self.space, heating_steps=heating_steps),
            objective=replace(self.objective, usual=self.objective.usual[:1], constraints=[cold], aim=None),
            bounds={"heating": (0, MAX_HEATER_POWER)},
            fixed_changes=changes,
            max_refinements=HEATER_REFINEMENTS,
        )

    def add_cooling_margin(self, cooling: float) -> Self:
        """Return this problem with the mean temperature's target raised by `cooling`, in K."""
        return replace(self, objective=replace(self.objective, cooling_margin=self.objective.cooling_margin + cooling))

    def add_margins(self, margins: Mapping[str, float]) -> Self:
        """Return this problem with the constraints on the risks in `margins` tightened by those severities."""
        constraints = [
            replace(constraint, margin=constraint.margin + margins.get(constraint.kind, 0))
            for constraint in self.objective.constraints
        ]
        return replace(self, objective=replace(self.objective, constraints=constraints))

    def estimate_effects(
        self, changes: Changes, level: float, structural_error: float
    ) -> tuple[Effects, list[Effects]]:
        """Return the effects of `changes` in all and one by one."""
        stages = [self.fixed_changes + changes[:count] for count in range(len(changes) + 1)]
        rollouts = self.space.scenario.run_plans([self.space.schedule.build_settings(stage) for stage in stages])
        return estimate_effects(
            Rollouts(rollouts.corrected[1:], rollouts.draws[1:]), self.objective, level, structural_error
        )

    def _roll_out_candidates(self, candidates: Sequence[Changes]) -> Array:
        settings = [self.space.schedule.build_settings(self.fixed_changes + changes) for changes in candidates]
        return self.space.scenario.roll_out_settings(settings, len(self.objective.usual))


def is_treated(kind: str, names: Sequence[str], thermal_screens: Sequence[str]) -> bool:
    """Return whether one of the levers `names` can lower the risk `kind`. A thermal screen serves against cold only."""
    names = names if kind == "cold" else [name for name in names if name not in thermal_screens]
    return any(name in TREATMENTS[kind] or get_family(name) in TREATMENTS[kind] for name in names)
