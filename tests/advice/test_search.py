"""The search and its constraints, against exhaustive search and direct counts."""

from itertools import groupby, product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from cloche.advice.constraints import SCALES, Constraint
from cloche.advice.controls import PeriodControl, WindowControl
from cloche.advice.search import DEVIATION_PENALTY, LINE_PENALTY, ChangeSearch, run_steps
from cloche.climate.air import saturation_pressure
from cloche.climate.limits import Limits

USUAL = np.full(1440, 17.0)


def apply_changes(changes):
    values = USUAL.copy()
    for change in changes:
        values[change.first : change.stop] = change.value
    return values


@pytest.mark.parametrize("seed", range(4))
def test_the_search_comes_near_the_exhaustive_optimum(seed):
    """The cost is linear in the set-point, with a price for each period, and the mean must not fall."""
    prices = np.random.default_rng(seed).uniform(2, 8, 3).repeat([420, 480, 540])
    control = PeriodControl("setpoint_heat", np.arange(15, 20.1, 0.5).tolist(), [0, 420, 900, 1440], USUAL, 1)

    def compute_cost(changes):
        offsets = apply_changes(changes) - USUAL
        return (prices * offsets).mean() + 50 * max(-offsets.mean(), 0)

    def compute_fitness(changes):
        deviation = abs(apply_changes(changes) - USUAL).sum() / 60
        return compute_cost(changes) + LINE_PENALTY * len(changes) + DEVIATION_PENALTY * deviation

    search = ChangeSearch([control])
    point = run_steps(search.find_best(), lambda batch: np.array([compute_cost(changes) for changes in batch]))
    points = product(*(range(low, high + 1) for low, high in control.bounds))
    optimum = min(compute_fitness(control.decode_point(other)) for other in points)
    assert compute_fitness(search.decode_point(point)) <= 0.9 * optimum


def test_changes_of_one_lever_never_overlap():
    controls = [WindowControl("vent", [value], list(range(0, 1441, 120)), USUAL, 15) for value in (0, 50)]
    search = ChangeSearch(controls)

    def reward_duration(batch):
        return np.array([-sum(change.stop - change.first for change in changes) for changes in batch])

    changes = search.decode_point(run_steps(search.find_best(), reward_duration))
    assert sum(change.stop - change.first for change in changes) == 1440


@pytest.mark.parametrize(("min_steps", "elapsed_steps"), [(1, 0), (5, 0), (16, 0), (16, 9), (7, 30)])
def test_the_critical_severity_is_positive_when_too_many_paths_have_an_event(min_steps, elapsed_steps):
    paths = np.random.default_rng(min_steps).normal(size=(101, 48)).cumsum(axis=1) - 2
    # Steps before the start extend an event, but make none alone.
    elapsed = [True] * min(elapsed_steps, min_steps - 1)
    runs = [[len(list(run)) for is_past, run in groupby([*elapsed, *(path > 0)]) if is_past] for path in paths]
    chance = np.mean([max(lengths, default=0) >= min_steps for lengths in runs])
    for offset in (-0.02, 0.02):
        constraint = Constraint("humid", Limits(), chance + offset, paths, True, True, min_steps, elapsed_steps)
        assert (constraint.find_critical(paths[None])[0] > 0) == (offset < 0)


def build_condensation_constraint(margins, logged_rh):
    """Return the untreated constraint for a certain forecast at 20 °C, with leaves `margins` above the dew point."""
    times = pd.date_range("2026-01-10 00:10", periods=144, freq="10min")
    rh = 100 * saturation_pressure(20 - margins) / saturation_pressure(20)
    paths = {
        name: pd.DataFrame(np.tile(values[:, None], 4), times)
        for name, values in {"air_temp": np.full(144, 20.0), "air_rh": rh}.items()
    }
    log = pd.DataFrame({"air_temp": 20.0, "air_rh": logged_rh}, [times[0] - times.freq])
    risk = SimpleNamespace(kind="condensation", chance=float(margins.min() < 1), needs=pd.Timedelta(0), current=None)
    return Constraint.from_risk(risk, paths, log, Limits(condensation=1, leaf_offset=0), 0.1, is_treated=False)


@pytest.mark.parametrize(
    ("logged_rh", "margins", "changes", "is_allowed"),
    [
        (97, (3, 3), (1, -1), True),
        (97, (3, 2.2), (1, -1), False),  # The day ends up 0.2 K short of the limit, within the reserve.
        (60, (3, 2.2), (1, -1), True),  # A house that has stayed dry needs no reserve.
        (60, (0.5, 2), (2, -1.5), False),  # Fewer wet hours in all, but new ones by day.
        (60, (0.5, 4), (2, -1.5), True),
    ],
)
def test_a_plan_brings_no_new_hours_near_condensation(logged_rh, margins, changes, is_allowed):
    """`margins` and their `changes` are in K, for the night and the day."""
    step_counts = np.array([33, 15])
    constraint = build_condensation_constraint(np.repeat(margins, 3 * step_counts), logged_rh)
    effects = -np.repeat(changes, step_counts)[None, None] / SCALES["condensation"]
    assert (constraint.measure_violation(effects)[0] == 0) == is_allowed
