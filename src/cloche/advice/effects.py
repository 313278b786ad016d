"""What a list of changes is expected to do, in all and line by line, with ranges."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cloche.advice.objective import RH, TEMP, Objective, compute_aim_distance
from cloche.arrays import Array
from cloche.models.physics.scenario import Rollouts


class Estimate(NamedTuple):
    """A change, and the ends of its range."""

    change: float = 0.0
    lower: float = 0.0
    upper: float = 0.0


class Effects(NamedTuple):
    """Changes over the coming day. The names appear in JSON, so they never change."""

    heat_kwh_per_m2: Estimate = Estimate()
    """It includes the heat that must be made up afterwards, if the day ends colder."""
    cost_per_m2: Estimate = Estimate()
    lowest_temp: Estimate = Estimate()
    mean_temp: Estimate = Estimate()
    highest_temp: Estimate = Estimate()
    mean_rh: Estimate = Estimate()
    aim_distance: Estimate = Estimate()
    """Of RH from its aim, in %, as a mean over the day."""


def estimate_effects(
    rollouts: Rollouts, objective: Objective, level: float, structural_error: float
) -> tuple[Effects, list[Effects]]:
    """Return the effects of all changes, and of each on top of those before it, so that the latter add up.

    `rollouts` are those without advice, and then with one more change each. `structural_error` is the standard
    deviation of a change's error beyond that of the parameters, as a share of its effect. It is taken as independent
    between changes, so a small net gain from large opposite changes has a wide range.
    """
    tariff, aim, normal_score = objective.tariff, objective.aim, NormalDist().inv_cdf((1 + level) / 2)
    temp, rh = objective.levels[:, TEMP], objective.levels[:, RH]
    measures: list[Callable[[Array], Array]] = [
        tariff.compute_heat,
        tariff.compute_cost,
        lambda effects: (temp + effects[..., TEMP]).min(axis=-1),
        lambda effects: effects[..., TEMP].mean(axis=-1),
        lambda effects: (temp + effects[..., TEMP]).max(axis=-1),
        lambda effects: (rh + effects[..., RH]).clip(0, 100).mean(axis=-1),
        lambda effects: compute_aim_distance((rh + effects[..., RH]).clip(0, 100), aim or (0, 100)),
    ]

    def build_estimate(changes: Array, draws: Array) -> Estimate:
        """`changes` is (change) and `draws` (change, draw). The draws are often skewed, and keep an effect's sign."""
        change, totals = float(changes.sum()), draws.sum(axis=0)
        low, high = np.quantile(totals - totals[0], [(1 - level) / 2, (1 + level) / 2])
        below, above = np.hypot([min(low, 0), max(high, 0)], normal_score * structural_error * np.linalg.norm(changes))
        return Estimate(change, change - float(below), change + float(above))

    totals, lines = [], []
    for measure in measures:
        changes, draws = (np.diff(measure(outputs - outputs[0]), axis=0) for outputs in rollouts)
        totals.append(build_estimate(changes, draws))
        lines.append([build_estimate(changes[[index]], draws[[index]]) for index in range(len(changes))])
    return Effects(*totals), [Effects(*estimates) for estimates in zip(*lines, strict=True)]
