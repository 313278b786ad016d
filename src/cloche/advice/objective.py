"""What the search minimises: the cost of heat, plus penalties for risks, a missed aim and a changed mean temperature.

Its unit is the cost of 1 W/m² for a day at the mean price.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cloche.advice.constraints import STEP_H, Constraint
from cloche.arrays import Array
from cloche.durations import HOUR_S
from cloche.models.physics.record import STEP_S, STEPS_PER_DAY
from cloche.models.physics.rollout import HEATING, OUTPUTS
from cloche.quantities import Range

TEMP, RH = OUTPUTS.index("air_temp"), OUTPUTS.index("air_rh")
TEMPERATURE_RISKS = ("cold", "heat")
TEMPERATURE_RISK_PENALTY, MOISTURE_RISK_PENALTY = 2000, 100
"""For each unit of a constraint's violation. Frost and heat kill a crop within hours, so they come before moisture."""
STRUCTURAL_SCORES = np.array([0, 1.4, -1.4, 0.7, -0.7], np.float32)
"""The structural error in each draw, in standard deviations."""
POWER_PENALTY = 300
AIM_PENALTY = 10
"""For each % by which RH is outside its aim, as a mean over the day."""
COOLING_PENALTY, WARMING_PENALTY, TOLERATED_WARMING = 50, 10, 0.15
"""For each K by which the mean temperature falls, or rises by more than the tolerance."""
EXCESS_COOLING_PENALTY, TOLERATED_COOLING = 500, 0.1
"""For each K by which it falls by more than the tolerance. Only a risk of cold or heat outweighs that."""


def compute_aim_distance(rh: Array, aim: Range) -> Array:
    """Return the mean distance of `rh` (..., step) from the range `aim`."""
    return np.asarray(abs(rh - rh.clip(*aim)).mean(axis=-1))


@dataclass(frozen=True, eq=False)
class Tariff:
    prices: Array
    """Per kWh, at each step."""
    storage: Array
    """kWh/m² that each K at each step leaves in the air and the ground at the day's end, and that spares later heat."""

    @classmethod
    def from_parameters(cls, prices: Array, parameters: Mapping[str, float], heated_share: float) -> Self:
        """`heated_share` is the share of the day at the heating set-point, when stored heat spares heating."""
        retention = 1 - STEP_S * parameters["ground_conductance"] / parameters["ground_capacity"]
        joules = STEP_S * parameters["ground_conductance"] * retention ** np.arange(STEPS_PER_DAY)[::-1]
        joules[-1] += parameters["air_capacity"]
        return cls(prices, heated_share * joules / (1000 * HOUR_S))

    def compute_heat(self, effects: Array) -> Array:
        """Return the change of heat, in kWh/m², for a plan's `effects` (..., step, output) on the rollout."""
        return np.asarray(effects[..., HEATING].sum(axis=-1) * STEP_H / 1000 + self._compute_deficit(effects))

    def compute_cost(self, effects: Array) -> Array:
        """Return the cost of `compute_heat`."""
        deferred_cost = self.prices.mean() * self._compute_deficit(effects)
        return np.asarray(effects[..., HEATING] @ self.prices * STEP_H / 1000 + deferred_cost)

    def _compute_deficit(self, effects: Array) -> Array:
        """A plan that ends the day cold has saved less than its meter shows. A surplus earns nothing."""
        return np.asarray(np.maximum(-effects[..., TEMP] @ self.storage, 0))


@dataclass(frozen=True, eq=False)
class Objective:
    usual: Array
    """(draw, step, output): the rollouts without advice."""
    levels: Array
    """(step, output): the forecast without advice."""
    tariff: Tariff
    constraints: Sequence[Constraint]
    aim: Range | None
    """The range of RH to reach."""
    preserves_mean_temperature: bool
    max_power: float
    """W/m². Only a goal of cold or heat justifies more heating."""
    structural_error: float
    """The standard deviation of an effect's error beyond that of the parameters, as a share of the effect."""
    cooling_margin: float = 0.0
    """K by which the full forecast's mean temperature is taken to fall further than a rollout's."""

    def evaluate_outputs(self, outputs: Array) -> Array:
        """Return the value of each plan's `outputs` (plan, draw, step, output). Lower is better."""
        effects = outputs - self.usual
        unit_cost = 24 / 1000 * (abs(self.tariff.prices).mean() or 1)
        values = self.tariff.compute_cost(effects).mean(axis=1) / unit_cost
        if self.preserves_mean_temperature:
            # The draws' effects are skewed, so their mean would differ from the forecast, which follows draw 0.
            warming = effects[:, 0, :, TEMP].mean(axis=1) - self.cooling_margin
            values += EXCESS_COOLING_PENALTY * np.maximum(-warming - TOLERATED_COOLING, 0)
            values += COOLING_PENALTY * np.maximum(-warming, 0)
            values += WARMING_PENALTY * np.maximum(warming - TOLERATED_WARMING, 0)
        values += POWER_PENALTY * (outputs[:, 0, :, HEATING].max(axis=1) > self.max_power)
        effects = effects * (1 + self.structural_error * STRUCTURAL_SCORES[: effects.shape[1], None, None])
        levels = self.levels.astype(np.float32)
        usual_climate = levels[:, TEMP], levels[:, RH].clip(1, 100)
        temp, rh = levels[:, TEMP] + effects[..., TEMP], (levels[:, RH] + effects[..., RH]).clip(1, 100)
        if self.aim:
            values += AIM_PENALTY * compute_aim_distance(rh, self.aim).mean(axis=1)
        for constraint in self.constraints:
            changes = constraint.compute_severity(temp, rh) - constraint.compute_severity(*usual_climate)
            weight = TEMPERATURE_RISK_PENALTY if constraint.kind in TEMPERATURE_RISKS else MOISTURE_RISK_PENALTY
            values += weight * constraint.measure_violation(changes)
        return np.asarray(values)
