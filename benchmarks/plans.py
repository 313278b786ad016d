"""Time weeks and plans, and score the plans' effects on simulated houses of another structure.

    python -m benchmarks.plans time
    python -m benchmarks.plans effects [--houses 30] [--seed 0]

Times are CPU seconds. Every log here is simulated, and supports no claim about a real house.
"""

import argparse
import sys
import time
from functools import partial

import numpy as np

import cloche
from cloche.climate.simulator import simulate
from cloche.forecasting.forecast import ForecastRequest
from cloche.forecasting.what_if import Measure, WhatIfRequest, run_what_if
from tests.models.plans.two_zone_house import simulate_change

TARGETS = ["air_temp", "air_rh", "co2", "heating"]
REPEAT_COUNT = 9


def measure_time(function, *arguments, **keywords):
    start_s = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - start_s, result


def report_times():
    simulation = simulate(108, start="2026-01-01")
    log = simulation.iloc[: 100 * 144]
    weather = simulation.filter(like="out_").interpolate().iloc[len(log) - 36 :: 6]
    plain_s, plain = measure_time(cloche.train, log, "local")
    fit_s, _ = measure_time(plain.fit_physics)
    training_s, model = measure_time(cloche.train, log, "local", targets=TARGETS)
    print(f"Training on 100 days: {plain_s:.1f} s, its physical fit {fit_s:.1f} s, with heating {training_s:.1f} s")

    model = cloche.Model.from_bytes(model.to_bytes())
    week_model = cloche.Model.from_bytes(cloche.train(log, "local", "7d").to_bytes())
    plans = [cloche.edit_plan(log, [f"setpoint_heat={value:.2f}@18:00-06:00"]) for value in np.linspace(14, 20, 100)]
    new_logs = [log.iloc[: len(log) - index] for index in reversed(range(REPEAT_COUNT))]
    cases = {
        "A plain model without a plan": [partial(plain.forecast, history, weather) for history in new_logs],
        "A week without a plan": [partial(week_model.forecast, history, weather) for history in new_logs],
        "A plan on a new log": [partial(model.forecast, history, weather, plan=plans[0]) for history in new_logs],
        "Another plan on the same log": [
            partial(model.forecast, log, weather, plan=plan) for plan in plans[:REPEAT_COUNT]
        ],
        "100 plans on a new log": [partial(model.forecast_plans, history, plans, weather) for history in new_logs],
    }
    for label, calls in cases.items():
        print(f"{label}: {1000 * np.median([measure_time(call)[0] for call in calls]):.0f} ms")
    print(f"JAX loaded: {'jax' in sys.modules}")


def report_effects(house_count, seed):
    """Score the heat saved by 2 °C less at night, given the measured weather as its forecast."""
    houses = list(zip(*simulate_change(house_count, day_count=12, night_change=-2, seed=seed), strict=True))
    for label, dropped in {"Logged set-points": [], "Inferred set-points": ["setpoint_heat"]}.items():
        is_near, is_covered = [], []
        for full_log, weather, true_change in houses:
            log = full_log.drop(columns=dropped)
            model = cloche.train(log, "local", targets=["air_temp", "heating"])
            plan = cloche.edit_plan(log, ["setpoint_heat-=2@18:00-06:00"])
            result = run_what_if(WhatIfRequest(ForecastRequest(model, log, weather=weather, plan=plan)))
            heat = result.get_difference(Measure.HEAT)
            is_near.append(abs(heat.change / true_change - 1) <= 0.2)
            is_covered.append(heat.bounds[0] <= true_change <= heat.bounds[1])
        print(f"{label}, {house_count} simulated houses: {sum(is_near)} within 20 %, {sum(is_covered)} in the range")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["time", "effects"])
    parser.add_argument("--houses", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.part == "time":
        report_times()
    else:
        report_effects(arguments.houses, arguments.seed)
