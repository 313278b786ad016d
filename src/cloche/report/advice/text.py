"""The sentences and the table of advice, which its terminal view, its page and its JSON share."""

from collections.abc import Iterator
from math import floor, isfinite, log10
from typing import NamedTuple

import pandas as pd

from cloche.advice.constraints import TOLERATED_CHANCE
from cloche.advice.effects import Effects, Estimate
from cloche.advice.objective import TEMPERATURE_RISKS
from cloche.advice.summary import Action, AdviceSummary, Outcome, Status
from cloche.durations import DAY
from cloche.quantities import get_family
from cloche.report.cautions import format_caution
from cloche.report.risks import format_headline, format_risk
from cloche.report.words import Words
from cloche.risks.assessment import MIN_POSSIBLE_CHANCE, Risk

_SIGNIFICANT_DIGITS, _MAX_DECIMALS = 2, 5
_MIN_SHOWN = frozendict(air_temp=0.05, air_rh=0.5, heating=0.0005)
"""K, % and kWh/m². A line leaves out smaller effects."""


class ActionText(NamedTuple):
    instruction: str
    """`Close the vents by 15:00, until Sun 09:00.`"""
    gain: str
    """`Raises the lowest temperature by 1.2 °C (0.8 to 1.6).`"""


class AdviceText(NamedTuple):
    title: str
    cautions: list[str]
    headline: str
    actions: list[ActionText]
    notes: list[str]
    """What the advice does not achieve, and what a heater would."""
    verdict: str
    """The risks under the advice, in one line."""
    tone: str
    """The CSS class of `verdict`."""
    headers: list[str]
    rows: list[list[str]]
    """The risks without and with the advice. Without actions there are none."""
    footnote: str

    def list_lines(self, words: Words) -> list[str]:
        """Return the headline, each instruction with its gain, and the notes."""
        return [self.headline, *map(words.join_sentences, self.actions), *self.notes]


def format_advice(summary: AdviceSummary, words: Words) -> AdviceText:
    advised = summary.advised
    verdict, tone = format_headline(advised.risks, DAY, words, advised.cautions)
    if advised.actions:
        verdict = words("advice.with_advice", verdict=verdict[0].lower() + verdict[1:])
    return AdviceText(
        title=words("advice.title", start=words.format_datetime(summary.start)),
        cautions=[format_caution(caution, summary.start, words) for caution in advised.cautions],
        headline=words.join_sentences(_format_headline(summary, words)),
        actions=[format_action(action, summary, words) for action in advised.actions],
        notes=[] if summary.is_withheld else list(_format_notes(summary, words)),
        verdict=words.join_sentences([verdict, *_format_extremes(summary, words)]),
        tone=tone,
        headers=["", words("what_if.baseline"), words("advice.advised")],
        rows=list(_format_rows(summary, words)) if advised.actions else [],
        footnote=words.join_sentences(_format_footnote(summary, words)),
    )


def format_action(action: Action, summary: AdviceSummary, words: Words) -> ActionText:
    gains = list(_format_gains(action.effects, summary, words))
    gain = words("advice.sentence", text=words("advice.clause_separator").join(gains)) if gains else ""
    return ActionText(_format_instruction(action, summary, words), _capitalize(gain))


def _format_headline(summary: AdviceSummary, words: Words) -> Iterator[str]:
    advised = summary.advised
    if summary.status is Status.WITHHELD:
        yield words("advice.withheld")
    elif not advised.actions:
        reason = "no_lever" if not summary.bounds else "no_gain" if summary.is_heated or summary.goals else "no_need"
        if reason == "no_gain" and summary.preserves_mean_temperature:
            reason = "no_gain_at_mean"
        yield words(f"advice.change_nothing.{reason}")
    else:
        clauses = [_format_goal(goal, summary, advised, words) for goal in summary.goals]
        if _shows_expense(advised.effects, summary):
            clauses.append(_format_expense(advised.effects, summary, words, with_share=True))
        gains = words("advice.clause_separator").join(filter(None, clauses))
        yield words("advice.changes", count=len(advised.actions), gains=gains)


def _format_extremes(summary: AdviceSummary, words: Words) -> Iterator[str]:
    for risk in summary.unmet_risks:
        if risk.kind in TEMPERATURE_RISKS and isfinite(risk.extreme):
            extreme, limit = words.format_amount("air_temp", risk.extreme), words.format_limit("air_temp", risk.limit)
            yield words(f"advice.extreme.{risk.kind}", extreme=extreme, limit=limit)


def _format_goal(goal: str, summary: AdviceSummary, outcome: Outcome, words: Words) -> str:
    """Return how `outcome` moves the chance of `goal` or, where that says nothing, its extreme."""
    if goal == "aim":
        before, after = (words.format_percent(item.aim_share) for item in (summary.baseline, outcome))
        if before != after:
            return words("advice.goal.aim", before=before, after=after)
        return _format_change("aim_distance", "air_rh", outcome.effects.aim_distance, words)
    usual, risk = summary.baseline.get_risk(goal), outcome.get_risk(goal)
    before, after = (_format_chance(item, summary.start, words) for item in (usual, risk))
    if before != after and "cannot_tell" not in (usual.grade, risk.grade):
        return words("advice.goal.chance", risk=words(f"risks.noun.{goal}"), before=before, after=after)
    before, after = (words.format_amount(risk.quantity, item.extreme) for item in (usual, risk))
    return words(f"advice.goal.{goal}", before=before, after=after) if before != after else ""


def _format_notes(summary: AdviceSummary, words: Words) -> Iterator[str]:
    def list_risks(risks: list[Risk]) -> str:
        return words.join_items(
            words(
                "common.with_unit",
                name=words(f"risks.noun.{risk.kind}"),
                unit=_format_chance(risk, start, words).lower(),
            )
            for risk in risks
        )

    start, max_chance = summary.start, words.format_percent(summary.max_chance)
    if missed := [risk for risk in summary.unmet_risks if risk.kind in summary.goals]:
        key = "advice.best_possible" if summary.advised.actions else "advice.insufficient"
        yield words(key, risks=list_risks(missed), max_chance=max_chance)
    if shift := summary.compute_mean_shift(summary.advised.mean_temp):
        amount = words.format_amount("air_temp", abs(shift), difference=True)
        yield words("advice.mean_lowered" if shift < 0 else "advice.mean_raised", amount=amount)
    has_price_or_area = summary.area is not None or summary.usual_cost is not None
    if summary.heater:
        yield _format_heater(summary.heater, summary, words)
    elif has_price_or_area and not summary.has_heating_measure and "heating" not in summary.bounds:
        yield words("advice.unmeasured_heat" if summary.is_heated else "advice.unused_price")
    if "aim" in summary.goals and summary.advised.aim_share != 1:
        yield words("advice.aim_missed", share=words.format_percent(summary.advised.aim_share))
    others = [risk for risk in summary.unmet_risks if risk.kind not in summary.goals]
    raised = [risk for risk in others if risk.chance > summary.baseline.get_risk(risk.kind).chance + TOLERATED_CHANCE]
    if raised:
        yield words("advice.raised", risks=list_risks(raised))
    if untreated := [risk for risk in others if risk not in raised]:
        yield words("advice.untreated", risks=list_risks(untreated), max_chance=max_chance)


def _format_heater(heater: Outcome, summary: AdviceSummary, words: Words) -> str:
    cold, effects = heater.get_risk("cold"), heater.effects
    heat = _format_total("heat", effects.heat_kwh_per_m2.change, summary, words)
    if summary.usual_cost is not None:
        heat = words(
            "advice.with_cost", heat=heat, cost=_format_total("cost", effects.cost_per_m2.change, summary, words)
        )
    # An untested heater's wide range lowers `cold.extreme`, however strong the heater is.
    lowest = cold.extreme if heater.min_temp is None else heater.min_temp
    if cold.chance < MIN_POSSIBLE_CHANCE:
        key = "advice.heater"
    else:
        key = "advice.heater_uncertain" if lowest > cold.limit else "advice.heater_insufficient"
    return words(
        key,
        instructions=words.join_sentences(_format_instruction(action, summary, words) for action in heater.actions),
        lowest=words.format_amount("air_temp", lowest),
        heat=heat,
        chance=_format_chance(cold, summary.start, words),
    )


def _format_rows(summary: AdviceSummary, words: Words) -> Iterator[list[str]]:
    pairs = [(summary.baseline.get_risk(risk.kind), risk) for risk in summary.advised.risks]
    for pair in pairs:
        if measure := {"cold": "lowest_temp", "heat": "highest_temp"}.get(pair[0].kind):
            label = words(f"what_if.measure.{measure}", unit=words.get_unit("air_temp"))
            yield [label, *(words.format_value("air_temp", risk.extreme) for risk in pair)]
    if means := [item.mean_temp for item in (summary.baseline, summary.advised) if item.mean_temp is not None]:
        label = words("what_if.measure.mean_temp", unit=words.get_unit("air_temp"))
        yield [label, *(words.format_value("air_temp", mean) for mean in means)]
    for pair in pairs:
        label = words("what_if.chance", name=words(f"risks.name.{pair[0].kind}"))
        yield [label, *(_format_chance(risk, summary.start, words) for risk in pair)]
    effects, area = summary.advised.effects, summary.area
    for measure, usual, estimate in (
        ("heat_kwh" if area else "heat_kwh_per_m2", summary.usual_heat, effects.heat_kwh_per_m2),
        ("cost" if area else "cost_per_m2", summary.usual_cost, effects.cost_per_m2),
    ):
        if usual is not None and (summary.is_heated or "heating" in summary.bounds):
            values = [(area or 1) * value for value in (usual, max(usual + estimate.change, 0))]
            decimals = _count_decimals(max(values) / 10)
            label = words(f"what_if.measure.{measure}")
            label = words("advice.with_make_up", name=label) if summary.is_heated else label
            yield [label, *(words.format_number(value, decimals) for value in values)]


def _format_footnote(summary: AdviceSummary, words: Words) -> Iterator[str]:
    def format_bounds(name: str, low: float, high: float) -> str:
        low_text, high_text = (words.format_limit(name, round(end, 1)) for end in (low, high))
        return words("advice.bounds", name=_get_lever_label(name, words), low=low_text, high=high_text)

    if summary.bounds and not summary.is_withheld:
        bounds = words.join_items(format_bounds(name, *ends) for name, ends in summary.bounds.items())
        yield words("advice.searched", bounds=bounds)
    if summary.advised.actions:
        yield words("advice.ranges", level=words.format_percent(summary.level))
        if summary.is_heated:
            yield words("advice.deferred_heat")
            yield "" if summary.has_heat_meter else words("advice.no_heat_meter")
    yield words("advice.no_control")


def _format_instruction(action: Action, summary: AdviceSummary, words: Words) -> str:
    family, name = get_family(action.lever), action.lever
    start, end = (words.format_time(time, summary.start) for time in (action.start, action.end))
    timing = words("advice.from_now" if action.start == summary.start else "advice.from_time", start=start, end=end)
    label = _get_lever_label(name, words)
    if name == "heating":
        power = words.format_limit(name, action.value)
        if summary.area:
            kilowatts = action.value * summary.area / 1000
            total = f"{words.format_number(kilowatts, _count_decimals(kilowatts))} kW"
            power = words("common.with_unit", name=power, unit=total)
        return words(
            "advice.action.heating" if action.value else "advice.action.no_heating", value=power, timing=timing
        )
    if action.full_scale is None:
        value = words.format_limit(name, action.value)
        if action.usual is None:
            return words("advice.action.new_setpoint", name=label, value=value, timing=timing)
        usual = words.format_amount(name, action.usual).replace(".0 ", " ")
        return words("advice.action.setpoint", name=label, value=value, usual=usual, timing=timing)
    share = action.value / action.full_scale
    verbs = {"screen": ("open", "close"), "vent": ("close", "open")}.get(family, ("off", "on"))
    verb = verbs[0] if share == 0 else verbs[1] if share == 1 else f"{verbs[1]}_partly"
    deadline = words("advice.now" if action.start == summary.start else "advice.by_time", time=start)
    return words(f"advice.action.{verb}", name=label, value=words.format_percent(share), deadline=deadline, end=end)


def _format_gains(effects: Effects, summary: AdviceSummary, words: Words) -> Iterator[str]:
    """Yield those of one action's `effects` that the advice is after or, failing those, the mean temperature's."""
    if _shows_expense(effects, summary):
        yield _format_expense(effects, summary, words)
    measures = {"cold": "lowest_temp", "heat": "highest_temp", "aim": "aim_distance"}
    names = [measures.get(goal, "mean_rh") for goal in summary.goals]
    columns = {name: "air_temp" if name.endswith("temp") else "air_rh" for name in (*names, "mean_temp")}
    shown = [name for name, column in columns.items() if abs(getattr(effects, name).change) >= _MIN_SHOWN[column]]
    for name in [name for name in shown if name in names] or shown:
        yield _format_change(name, columns[name], getattr(effects, name), words)


def _format_change(measure: str, column: str, estimate: Estimate, words: Words) -> str:
    change, *bounds = _orient_estimate(estimate)
    amount = words.format_amount(column, change, difference=True)
    lower, upper = (words.format_value(column, bound, difference=True) for bound in bounds)
    amount = amount if lower == upper else words("advice.with_range", amount=amount, lower=lower, upper=upper)
    return words(f"advice.change.{measure}.{'up' if estimate.change > 0 else 'down'}", amount=amount)


def _shows_expense(effects: Effects, summary: AdviceSummary) -> bool:
    """Return whether to state the cost of `effects`. Less heat at a lower mean than was asked for is no saving."""
    if effects.cost_per_m2.change < 0 and summary.compute_mean_shift(summary.advised.mean_temp) < 0:
        return False
    return abs(effects.heat_kwh_per_m2.change) + abs(effects.cost_per_m2.change) >= _MIN_SHOWN["heating"]


def _format_expense(effects: Effects, summary: AdviceSummary, words: Words, with_share: bool = False) -> str:
    """Return the change of cost or, without a price, of heat."""
    usual, estimate, measure = summary.usual_cost, effects.cost_per_m2, "cost"
    if usual is None:
        usual, estimate, measure = summary.usual_heat, effects.heat_kwh_per_m2, "heat"
    values = [(summary.area or 1) * value for value in _orient_estimate(estimate)]
    change, lower, upper = (words.format_number(value, _count_decimals(max(values))) for value in values)
    amount = words(f"advice.amount.{measure}{'' if summary.area else '_per_m2'}", number=change)
    text = words(
        f"advice.{'saves' if estimate.change < 0 else 'adds'}_{measure}",
        amount=words("advice.with_range", amount=amount, lower=lower, upper=upper),
    )
    if with_share and abs(estimate.change) <= usual:
        return words("advice.with_share", text=text, share=words.format_percent(abs(estimate.change) / usual))
    return text


def _format_total(measure: str, value_per_m2: float, summary: AdviceSummary, words: Words) -> str:
    total = value_per_m2 * (summary.area or 1)
    number = words.format_number(total, _count_decimals(total))
    return words(f"advice.amount.{measure}{'' if summary.area else '_per_m2'}", number=number)


def _format_chance(risk: Risk, now: pd.Timestamp, words: Words) -> str:
    return format_risk(risk, now, words).badge


def _get_lever_label(name: str, words: Words) -> str:
    """Return `the vents`, or `the screen (screen_energy)` for one column of a family."""
    family = get_family(name)
    if family == "setpoint":
        label = words.get_label(name)
        return words("advice.lever.setpoint", name=label[0].lower() + label[1:])
    label = words(f"advice.lever.{family}")
    return label if name == family else words("common.with_unit", name=label, unit=name)


def _orient_estimate(estimate: Estimate) -> Estimate:
    """Return `estimate` in the direction of its change, which is then positive."""
    return estimate if estimate.change >= 0 else Estimate(-estimate.change, -estimate.upper, -estimate.lower)


def _count_decimals(value: float) -> int:
    return min(max(_SIGNIFICANT_DIGITS - 1 - floor(log10(value)), 0), _MAX_DECIMALS) if value > 0 else 0


def _capitalize(text: str) -> str:
    return text[:1].upper() + text[1:]
