"""The advice use case: the cheapest few changes to the coming day that keep each risk under a stated chance."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.advice.changes import Changes, Schedule, close_plan
from cloche.advice.constraints import STEP_H, TOLERATED_CHANCE, Constraint
from cloche.advice.objective import TEMPERATURE_RISKS, Objective, Tariff
from cloche.advice.problem import DRAW_COUNT, Problem, is_treated
from cloche.advice.space import Bounds, Space, check_bounds
from cloche.advice.summary import Action, AdviceSummary, Outcome
from cloche.cautions import Caution, CautionKind, sort_cautions
from cloche.durations import DAY
from cloche.errors import InputError
from cloche.forecasting.forecast import ForecastRequest, ForecastResult, run_forecast
from cloche.forecasting.what_if import Price, check_price_and_area, sample_prices
from cloche.messages import Option
from cloche.models.physics.parameters import NAMES, convert_scores
from cloche.models.physics.record import STEP, STEPS_PER_DAY
from cloche.models.physics.rollout import HEATING, OUTPUTS
from cloche.models.physics.scenario import HEATING_LEVERS
from cloche.models.plans.frame import MINUTE, sample_minutes
from cloche.models.plans.planner import STRUCTURAL_ERROR, UNSUPPORTED_ERROR
from cloche.models.plans.support import MAX_TEMP_ERROR, compute_supported_power
from cloche.risks.verdict import HARMLESS_CAUTIONS, PATH_COUNT

MAX_CHANCE = 0.1
RETRY_MARGINS = (0.1, 0.5)
"""Severities. Each time that a plan fails the full assessment, its constraint is tightened by the next of these and by
twice the excess, since a stronger change has a larger error too."""
LOG_RADIATION_ERROR = 0.25
"""The search also varies the sunshine, since it would otherwise lower a set-point that only the sun makes harmless."""
MIN_SAVING_SHARE = 0.01
MIN_TEMP_GAIN, MIN_RH_GAIN = 0.3, 1.0
"""K and %. Nobody would act for less."""

_UNSUPPORTED_KINDS = (CautionKind.LEVER_UNTESTED, CautionKind.PLAN_OUTSIDE_LOG, CautionKind.HEATING_BEYOND_LOG)
_INFORMATIVE_KINDS = (
    *HARMLESS_CAUTIONS,
    *_UNSUPPORTED_KINDS,
    CautionKind.COLD_AFTER_HORIZON,
    CautionKind.HEAT_AFTER_HORIZON,
)
"""These are shown beside the advice. Every other caution withholds it."""


@dataclass(frozen=True, eq=False)
class AdviceRequest:
    forecast: ForecastRequest
    """Its `plan`, if it has one, gives the settings that advice starts from and is compared with."""
    _: KW_ONLY
    vary: Bounds | None = None
    """None selects the levers that suit the house, within what its log shows."""
    price: Price | None = None
    area: float | None = None
    """m² of floor."""
    max_chance: float = MAX_CHANCE
    preserve_mean_temperature: bool = True
    """It applies to a heated house, and gives way to a risk of cold or heat."""
    fahrenheit: bool = False
    """Whether advised temperatures are whole in °F. They are still given in °C."""


@dataclass(frozen=True, eq=False)
class AdviceResult:
    summary: AdviceSummary
    plan: pd.DataFrame
    """The request's own plan with the actions applied."""
    baseline: ForecastResult
    advised: ForecastResult
    """Under `plan`. Without actions, it is `baseline`."""
    sparse_plan: pd.DataFrame
    """`plan` without the set-points' usual values. It gives the same forecast."""


class _Proposal(NamedTuple):
    changes: Changes
    plan: pd.DataFrame
    result: ForecastResult


def run_advice(request: AdviceRequest) -> AdviceResult:
    """Search for the best changes to the 24 hours after the log, and check them against the full assessment."""
    day_count, request = request.forecast.model.task.day_count, _limit_to_day(request)
    baseline = run_forecast(request.forecast)
    problem = build_problem(request, baseline)
    summary = _summarize_baseline(request, problem, baseline)
    chosen = _Proposal((), problem.space.schedule.build_plan((), problem.bounds), baseline)
    if not summary.is_withheld and (summary.is_heated or summary.goals):
        if proposal := _find_proposal(request, problem, summary, RETRY_MARGINS):
            outcome = _build_outcome(problem, proposal.changes, proposal.result)
            if _is_worthwhile(outcome, summary):
                chosen, summary = proposal, replace(summary, advised=outcome)
        if _needs_heater(summary):
            problem = problem.build_heater_problem(chosen.changes)
            # An untested heater's error grows with its power, so retries would only oversize it.
            if proposal := _find_proposal(request, problem, summary, ()):
                summary = replace(summary, heater=_build_outcome(problem, proposal.changes, proposal.result))
    plan = chosen.plan if day_count == 1 else close_plan(chosen.plan)
    sparse_plan = problem.space.schedule.build_sparse_plan(chosen.changes, summary.bounds)
    return AdviceResult(summary, plan, baseline, chosen.result, sparse_plan)


def check_advice_options(vary: object, max_chance: object) -> None:
    """Raise for what is invalid whatever the log."""
    if vary is not None:
        check_bounds(vary)
    if not (isinstance(max_chance, Real) and 0.01 <= float(max_chance) <= 0.5):
        raise InputError("advice.invalid_max_chance", option=Option("max_chance"), value=repr(max_chance))


def build_problem(request: AdviceRequest, baseline: ForecastResult) -> Problem:
    """Return the search problem for `request`, whose forecast without advice is `baseline`."""
    model, start = request.forecast.model, baseline.forecast.start
    scenario = model.prepare_planner(request.forecast.log, request.forecast.weather, request.forecast.level).scenario
    scenario = replace(scenario, log_radiation_error=LOG_RADIATION_ERROR)
    levers, plan = scenario.course.levers, request.forecast.plan
    schedule = Schedule(
        start, levers, scenario.baseline, {} if plan is None else sample_minutes(plan, start, DAY, levers)
    )
    settings = schedule.build_settings(())
    corrected, draws = (values[1] for values in scenario.run_plans([settings]))
    times = pd.date_range(start + STEP / 2, periods=STEPS_PER_DAY, freq=STEP)
    prices = np.ones(STEPS_PER_DAY) * (1 if request.price is None else sample_prices(request.price, times))
    space = Space(scenario, schedule, draws[0], prices, request.fahrenheit, list(request.vary or ()))

    aim = baseline.limits.rh_aim if "air_rh" in baseline.table else None
    bounds = request.vary or space.select_default_bounds(aim is not None)
    space.check_ranges(bounds)
    paths, thermal_screens = baseline.forecast.paths(PATH_COUNT), levers.list_thermal_screens()
    # By default, advice spends no heat on drying, since the general limits of moisture suit few houses.
    treats_moisture = request.vary is not None or aim is not None
    constraints = [
        Constraint.from_risk(
            risk,
            paths,
            baseline.log,
            baseline.limits,
            request.max_chance,
            (treats_moisture or risk.kind in TEMPERATURE_RISKS) and is_treated(risk.kind, [*bounds], thermal_screens),
        )
        for risk in baseline.risks
    ]
    levels = corrected.astype(float)
    for name in baseline.forecast.targets:
        leads = (pd.DatetimeIndex(baseline.table.index) - start) / STEP
        levels[:, OUTPUTS.index(name)] = np.interp(np.arange(STEPS_PER_DAY) + 0.5, leads, baseline.table[name])
    parameters = dict(zip(NAMES, convert_scores(scenario.scores[0]).tolist(), strict=True))
    tariff = Tariff.from_parameters(prices, parameters, space.measure_heated_share())
    preserves_mean = request.preserve_mean_temperature and space.is_heated
    has_power_limit = space.is_heated and "heating" not in bounds
    max_power = compute_supported_power(scenario, draws[0, :, HEATING]) if has_power_limit else np.inf
    error = STRUCTURAL_ERROR if space.is_heated else UNSUPPORTED_ERROR
    objective = Objective(draws[:DRAW_COUNT], levels, tariff, constraints, aim, preserves_mean, max_power, error)
    return Problem(space, objective, bounds)


def _limit_to_day(request: AdviceRequest) -> AdviceRequest:
    """Validate `request`, and return it with a forecast of 24 hours."""
    check_advice_options(request.vary, request.max_chance)
    check_price_and_area(request.price, request.area)
    model = request.forecast.model
    if obstacle := model.find_plan_obstacle():
        raise obstacle
    if (horizon := model.task.steps * model.task.step) < DAY:
        raise InputError("advice.horizon_too_short", horizon=horizon, option=Option("horizon", "24h"))
    return replace(request, forecast=replace(request.forecast, model=model.limit_to_first_day(), step_count=None))


def _summarize_baseline(request: AdviceRequest, problem: Problem, baseline: ForecastResult) -> AdviceSummary:
    """Return the summary that advises no change."""
    outcome, temp_error = _build_outcome(problem, (), baseline), problem.space.scenario.recent_temp_error
    if temp_error > MAX_TEMP_ERROR and all(item.kind is not CautionKind.PHYSICS_MISFIT for item in outcome.cautions):
        misfit = Caution(CautionKind.PHYSICS_MISFIT, "air_temp", rate=round(temp_error, 2))
        outcome = replace(outcome, cautions=sort_cautions([*outcome.cautions, misfit]))
    heat = problem.objective.levels[:, HEATING].clip(0) * STEP_H / 1000
    return AdviceSummary(
        start=baseline.forecast.start,
        level=float(baseline.forecast.level),
        max_chance=float(request.max_chance),
        bounds=problem.bounds,
        goals=tuple(problem.goals),
        is_heated=problem.space.is_heated,
        has_heat_meter="heating" in request.forecast.log,
        has_heating_measure="heating" in problem.space.scenario.course.record,
        preserves_mean_temperature=problem.objective.preserves_mean_temperature,
        area=request.area,
        usual_heat=float(heat.sum()),
        usual_cost=None if request.price is None else float(heat @ problem.space.prices),
        is_withheld=any(map(withholds_advice, outcome.cautions)),
        baseline=outcome,
        advised=outcome,
    )


def withholds_advice(caution: Caution) -> bool:
    # Advice for a day that is over cannot be acted on. It shows what cloche would have said.
    is_past = caution.kind is CautionKind.OLD_LOG and caution.duration is not None and caution.duration > DAY
    return not (is_past or caution.kind in _INFORMATIVE_KINDS or caution.column == "co2")


def _find_proposal(
    request: AdviceRequest, problem: Problem, summary: AdviceSummary, retry_margins: tuple[float, ...]
) -> _Proposal | None:
    """Return the best changes that pass the full assessment.

    Moisture and the mean temperature give way to a goal of cold or heat.
    """
    best: _Proposal | None = None
    proposal, point = best, None
    is_urgent = any(goal in TEMPERATURE_RISKS for goal in problem.goals)
    for margin in (*retry_margins, 0):
        point, changes = problem.find_best(point)
        if not changes:
            break
        if proposal is None or changes != proposal.changes:
            plan = problem.space.schedule.build_plan(problem.fixed_changes + changes, problem.bounds)
            proposal = _Proposal(changes, plan, run_forecast(replace(request.forecast, plan=plan)))
        chances = {risk.kind: risk.chance for risk in proposal.result.risks}
        failed = [
            item
            for item in problem.objective.constraints
            if chances[item.kind] > item.max_chance and (item.kind in TEMPERATURE_RISKS or not is_urgent)
        ]
        cooling = max(-summary.compute_mean_shift(_compute_mean_temp(proposal.result)), 0)
        if all(item.is_goal for item in failed) and (is_urgent or not cooling):
            best = proposal
        if not (failed or cooling) or not margin:
            break
        paths, start = proposal.result.forecast.paths(PATH_COUNT), proposal.result.forecast.start
        excesses = {item.kind: 2 * max(item.measure_excess(paths, start), 0) + margin for item in failed}
        problem = problem.add_margins(excesses).add_cooling_margin(cooling)
    return best


def _compute_mean_temp(result: ForecastResult) -> float | None:
    return float(result.table["air_temp"].mean()) if "air_temp" in result.table else None


def _build_outcome(problem: Problem, changes: Changes, result: ForecastResult) -> Outcome:
    """`result` is the forecast under `changes`."""
    space, aim, start = problem.space, problem.objective.aim, result.forecast.start
    aim_share = float(result.table["air_rh"].between(*aim).mean()) if aim else None
    outcome = Outcome(
        tuple(result.risks),
        result.cautions,
        aim_share,
        mean_temp=_compute_mean_temp(result),
        min_temp=float(result.table["air_temp"].min()) if "air_temp" in result.table else None,
    )
    if not changes:
        return outcome
    is_supported = all(caution.kind not in _UNSUPPORTED_KINDS for caution in result.cautions)
    error = STRUCTURAL_ERROR if is_supported else UNSUPPORTED_ERROR
    total, effects = problem.estimate_effects(changes, result.forecast.level, error)
    actions = (
        Action(
            lever=change.name,
            value=float(change.value),
            start=start + change.first * MINUTE,
            end=start + change.stop * MINUTE,
            usual=space.compute_usual_mean(change),
            full_scale=space.get_full_scale(change.name),
            effects=change_effects,
        )
        for change, change_effects in zip(changes, effects, strict=True)
    )
    return replace(outcome, actions=tuple(actions), effects=total)


def _is_worthwhile(outcome: Outcome, summary: AdviceSummary) -> bool:
    """Return whether `outcome` has a gain that is both beyond the model's error and worth acting for."""
    effects = outcome.effects
    has_gain = {
        "cold": effects.lowest_temp.change >= MIN_TEMP_GAIN and effects.lowest_temp.lower > 0,
        "heat": effects.highest_temp.change <= -MIN_TEMP_GAIN and effects.highest_temp.upper < 0,
        "aim": effects.aim_distance.change <= -MIN_RH_GAIN and effects.aim_distance.upper < 0,
    }
    for risk in outcome.risks:
        if risk.chance <= max(summary.baseline.get_risk(risk.kind).chance - TOLERATED_CHANCE, summary.max_chance):
            has_gain[risk.kind] = True
    cost, usual_cost = effects.cost_per_m2, summary.usual_heat if summary.usual_cost is None else summary.usual_cost
    is_cheaper = summary.is_heated and cost.upper < 0 and -cost.change >= MIN_SAVING_SHARE * usual_cost
    is_cooler = summary.compute_mean_shift(outcome.mean_temp) < 0
    return (is_cheaper and not is_cooler) or any(has_gain.get(goal) for goal in summary.goals)


def _needs_heater(summary: AdviceSummary) -> bool:
    is_cold = any(risk.kind == "cold" for risk in summary.unmet_risks)
    has_heater = summary.is_heated or any(name in summary.bounds for name in HEATING_LEVERS)
    return is_cold and "cold" in summary.goals and not has_heater
