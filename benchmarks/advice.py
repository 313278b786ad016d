"""Follow the advice day after day on simulated houses of another structure, and try it on measured logs.

    python -m benchmarks.advice heated [--flat] [--houses 30] [--days 14] [--seed 0]
    python -m benchmarks.advice frost [--houses 30] [--days 14] [--seed 0]
    python -m benchmarks.advice logs LOG...

`heated` and `frost` are simulated, and support no claim about a real house. Each house has its own model, trained on
14 days of its fixed settings, and an imperfect weather forecast. `logs` measures no saving either: it checks the plan's
bounds and times the search. Times are CPU seconds.
"""

import argparse
import time
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

import cloche
from cloche.advice.objective import TEMP
from cloche.advice.space import FROST_RADIATION
from cloche.climate import crops
from cloche.forecasting.advice import AdviceRequest, build_problem, run_advice
from cloche.forecasting.forecast import ForecastRequest
from cloche.models.physics.rollout import OUTPUTS
from cloche.risks.assessment import trace_events
from tests.advice.houses import ROWS_PER_DAY, sample_houses, simulate_history

TRAINING_DAYS = 14
ROWS_PER_STEP = 3
FROST_LIMIT = 0
KWH_PER_ROW = 1 / 6000


@dataclass
class Run:
    """The true houses under one way of running them."""

    houses: object
    state: object
    days: list = field(default_factory=list)

    def follow_settings(self, rows, settings):
        self.state, outputs = self.houses.simulate_rows(self.state, rows, settings)
        self.days.append(outputs)
        return outputs | settings

    def get_column(self, name):
        """Return (row, house)."""
        return np.concatenate([day[name][..., 0] for day in self.days])


class Trial:
    """Houses that are advised once a day, beside the same houses under their fixed settings."""

    def __init__(self, arguments, is_heated):
        self.rng = np.random.default_rng(arguments.seed)
        self.houses = sample_houses(arguments.houses, TRAINING_DAYS + arguments.days, arguments.seed, is_heated)
        first_row = TRAINING_DAYS * ROWS_PER_DAY + 6 * (arguments.hour or (16 if is_heated else 12))
        self.start_rows = range(first_row, first_row + arguments.days * ROWS_PER_DAY, ROWS_PER_DAY)
        self.initial_state, self.logs = simulate_history(self.houses, first_row, self.rng)
        targets = ["air_temp", "air_rh", "heating"][: 2 + is_heated]
        self.models = [cloche.train(log, "local", targets=targets).fit_physics() for log in self.logs]
        self.fixed, self.advised = self.start_run(), self.start_run()
        self.gives_plan, self.summaries = not arguments.no_plan, []

    @property
    def times(self):
        """Those of the rows since the first advice."""
        return self.houses.times[self.start_rows[0] + 1 :][: len(self.summaries) * ROWS_PER_DAY]

    def start_run(self):
        return Run(self.houses, self.initial_state)

    def advise_day(self, start_row, price=None, **limits):
        """Advise each house and follow the advice for a day. Return the day's rows, the requests and their results."""
        houses, rows = self.houses, slice(start_row + 1, start_row + 1 + ROWS_PER_DAY)
        requests = []
        for index, (model, log) in enumerate(zip(self.models, self.logs, strict=True)):
            weather = houses.sample_weather_forecast(index, start_row, self.rng)
            plan = houses.build_plan(index, start_row) if self.gives_plan else None
            forecast = ForecastRequest(model, log, weather=weather, plan=plan, limit_overrides=limits)
            requests.append(AdviceRequest(forecast, price=price))
        results = [run_advice(request) for request in requests]
        self.fixed.follow_settings(rows, houses.get_timetable(rows))
        columns = self.advised.follow_settings(rows, houses.apply_plans(rows, [result.plan for result in results]))
        new_logs = houses.build_logs(rows, columns, self.rng)
        self.logs = [pd.concat(parts) for parts in zip(self.logs, new_logs, strict=True)]
        self.summaries.append([result.summary for result in results])
        return rows, requests, results

    def format_statuses(self):
        counts = Counter(summary.status.value for day in self.summaries for summary in day)
        line_counts = [len(summary.advised.actions) for day in self.summaries for summary in day]
        return f"Days by status: {dict(counts)}; at most {max(line_counts)} lines"

    def count_hours_past_limits(self, run):
        """Return, by risk, each house's hours in events of the general limits."""
        hours, step = {}, self.times[1] - self.times[0]
        columns = {name: pd.DataFrame(run.get_column(name), self.times) for name in ("air_temp", "air_rh")}
        for house in range(len(self.logs)):
            paths = {name: frame[[house]] for name, frame in columns.items()}
            for events in trace_events(paths, self.times[0] - step, crops.limits()):
                hours.setdefault(events.kind, []).append(events.in_event.sum() / 6)
        return {kind: np.array(values) for kind, values in hours.items()}


def simulate_candidates(run, rows, batches):
    """Return the true (house, candidate, step, output) for each house's batch of changes."""
    width = max(map(len, batches))
    settings = {name: values.repeat(width, axis=2) for name, values in run.houses.get_timetable(rows).items()}
    for house, batch in enumerate(batches):
        for index, changes in enumerate(batch):
            for change in changes:
                settings[change.name][change.first // 10 : change.stop // 10, house, index] = change.value
    columns = run.houses.simulate_rows(run.state, rows, settings)[1]
    outputs = np.stack([columns.get(name, columns["vent"]) for name in OUTPUTS], axis=-1)
    return outputs.reshape(-1, ROWS_PER_STEP, *outputs.shape[1:]).mean(axis=1).transpose(1, 2, 0, 3)


def search_true_houses(run, rows, problems):
    """Return the plans that the same search finds with the true houses and the true weather, all houses at once."""
    usual = simulate_candidates(run, rows, [[()]] * len(problems))
    objectives = []
    for problem, outputs in zip(problems, usual, strict=True):
        constraints = []
        for constraint in problem.objective.constraints:
            severities = constraint.compute_severity(outputs[..., TEMP], outputs[..., OUTPUTS.index("air_rh")])
            is_open = bool(constraint.find_critical(severities[None])[0] > 0)
            changes = {"is_open": is_open, "is_goal": False, "max_chance": 1 if is_open else 0, "margin": 0}
            constraints.append(replace(constraint, severities=severities, **changes))
        objectives.append(replace(problem.objective, usual=outputs, levels=outputs[0], constraints=constraints))
    searches = [problem.build_search() for problem in problems]
    steps = [search.find_best() for search in searches]
    batches, best = [next(generator) for generator in steps], {}
    while len(best) < len(problems):
        outputs = simulate_candidates(run, rows, batches)
        for house in set(range(len(problems))) - best.keys():
            try:
                values = objectives[house].evaluate_outputs(outputs[house, : len(batches[house]), None])
                batches[house] = steps[house].send(values)
            except StopIteration as end:
                best[house], batches[house] = searches[house].decode_point(end.value), []
    return [problem.space.schedule.build_plan(best[house], ()) for house, problem in enumerate(problems)]


def report_heated(arguments):
    trial = Trial(arguments, is_heated=True)
    houses, times = trial.houses, trial.houses.times
    price = pd.Series(np.where(((times.hour >= 7) & (times.hour < 23)) | arguments.flat, 0.2, 0.1), times)
    oracle, warmer = trial.start_run(), trial.start_run()
    for start_row in trial.start_rows:
        rows, requests, results = trial.advise_day(start_row, price)
        problems = [build_problem(request, result.baseline) for request, result in zip(requests, results, strict=True)]
        oracle.follow_settings(rows, houses.apply_plans(rows, search_true_houses(oracle, rows, problems)))
        timetable = houses.get_timetable(rows)
        warmer.follow_settings(rows, timetable | {"setpoint_heat": timetable["setpoint_heat"] + 0.5})
        if len(trial.summaries) % arguments.every == 0 or start_row == trial.start_rows[-1]:
            print_savings(trial, oracle, warmer, price)


def print_savings(trial, oracle, warmer, price):
    prices = price.shift()[trial.times].to_numpy()

    def measure_run(run):
        return prices @ run.get_column("heating") * KWH_PER_ROW, run.get_column("air_temp").mean(axis=0)

    (fixed_cost, fixed_temp), (warmer_cost, warmer_temp) = measure_run(trial.fixed), measure_run(warmer)
    cost_per_degree = (warmer_cost - fixed_cost) / (warmer_temp - fixed_temp)
    print(
        f"{len(trial.logs)} simulated houses, {len(trial.summaries)} days, prices {prices.max() / prices.min():g} to 1"
    )
    print(trial.format_statuses())
    savings, usual_hours = {}, trial.count_hours_past_limits(trial.fixed)
    for label, run in {"Advice": trial.advised, "True model": oracle}.items():
        cost, temp = measure_run(run)
        # A house that ends up cooler is charged what its fixed settings would save by being as cool.
        saving = savings[label] = fixed_cost - cost - cost_per_degree * np.maximum(fixed_temp - temp, 0)
        shares, warming = 100 * saving / fixed_cost, temp - fixed_temp
        print(
            f"{label}: saves {100 * saving.sum() / fixed_cost.sum():.1f} % ({shares.min():.1f} to {shares.max():.1f}),"
            f" costs more in {(saving < 0).sum()} houses;"
            f" mean temperature {warming.mean():+.2f} K ({warming.min():+.2f} to {warming.max():+.2f})"
        )
        for kind, hours in trial.count_hours_past_limits(run).items():
            print(f"  {kind}: {hours.sum():.0f} h against {usual_hours[kind].sum():.0f} h", end="")
            print(f", more in {(hours > usual_hours[kind]).sum()} houses")
    promised = -np.sum([[item.advised.effects.cost_per_m2.change for item in day] for day in trial.summaries], axis=0)
    realised = savings["Advice"]
    print(f"Realised: {100 * realised.sum() / savings['True model'].sum():.0f} % of the true model's saving")
    print(f"Promised: {100 * promised.sum() / realised.sum():.0f} % of the realised saving", end="")
    print(f"; within 25 % in {(abs(promised - realised) <= 0.25 * abs(realised)).sum()} houses")


def report_frost(arguments):
    """Hours are avoidable if they vanish when the vents never open, and the blanket is closed in all dim light."""
    trial = Trial(arguments, is_heated=False)
    houses, closed = trial.houses, trial.start_run()
    is_dim = houses.weather["out_radiation"] <= FROST_RADIATION
    hours = houses.times.hour.to_numpy()[:, None, None]
    is_night = is_dim & (abs(hours - 12) > 1)
    for start_row in trial.start_rows:
        rows = trial.advise_day(start_row, cold=FROST_LIMIT)[0]
        timetable = houses.get_timetable(rows)
        screen = np.maximum(timetable["screen"], 100 * is_night[rows], dtype=np.float32)
        closed.follow_settings(rows, {"screen": screen, "vent": 0 * timetable["vent"]})
        if len(trial.summaries) % arguments.every == 0 or start_row == trial.start_rows[-1]:
            print_frost(trial, closed)


def print_frost(trial, closed):
    runs = trial.fixed, trial.advised, closed
    fixed, advised, least = ((run.get_column("air_temp") < FROST_LIMIT).sum() / 6 for run in runs)
    print(f"{len(trial.logs)} simulated houses run by hand, {len(trial.summaries)} days\n{trial.format_statuses()}")
    print(f"Frost: {fixed:.0f} h on the timetable, {advised:.0f} h advised, {least:.0f} h closed throughout")
    print(f"Avoided: {100 * (fixed - advised) / (fixed - least):.0f} % of the avoidable hours")


def report_logs(arguments):
    """Train on each log's first half, and lower the heat from starts in the second, with the measured weather."""
    counts, seconds = Counter(), []
    for path in arguments.paths:
        log = cloche.read(path)
        model = cloche.train(log.iloc[: len(log) // 2], "local", targets=["air_temp", "air_rh", "co2", "heating"])
        for stop in np.linspace(len(log) // 2, len(log) - 2 * ROWS_PER_DAY, arguments.starts).astype(int):
            history, weather = log.iloc[:stop], log.filter(like="out_").interpolate().iloc[stop - 6 :: 6][:30]
            usual = history["setpoint_heat"].iloc[-2 * ROWS_PER_DAY :].mean()
            saved, start_s = cloche.Model.from_bytes(model.to_bytes()), time.process_time()
            vary = {"setpoint_heat": (usual - 3, usual + 3)}
            advice = cloche.advise(saved, history, weather, vary, preserve_mean_temperature=False)
            seconds.append(time.process_time() - start_s)
            counts[advice.status.value] += 1
            if advice.actions:
                heat, usual_heat = (side.to_frame()["heating"].mean() for side in (advice.forecast, advice.baseline))
                counts["within bounds"] += int(advice.plan["setpoint_heat"].between(*vary["setpoint_heat"]).all())
                counts["less heat"] += int(heat < usual_heat)
    print(f"{len(seconds)} starts: {dict(counts)}")
    print(f"Advice from a saved model: median {np.median(seconds):.2f} s, at most {max(seconds):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["heated", "frost", "logs"])
    parser.add_argument("paths", nargs="*")
    parser.add_argument("--houses", type=int, default=30)
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hour", type=int, help="the hour of the advice: otherwise 16, or 12 against frost")
    parser.add_argument("--every", type=int, default=7, help="the days between reports")
    parser.add_argument("--starts", type=int, default=6, help="for each log")
    parser.add_argument("--flat", action="store_true", help="one price at all hours")
    parser.add_argument("--no-plan", action="store_true", help="start from recent days, not from the fixed settings")
    arguments = parser.parse_args()
    {"heated": report_heated, "frost": report_frost, "logs": report_logs}[arguments.part](arguments)
