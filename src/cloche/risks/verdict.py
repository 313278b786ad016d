"""The risks of a forecast together with its cautions. An all-clear needs grounds, which a caution can remove."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import pandas as pd

from cloche.cautions import Caution, CautionKind, sort_cautions
from cloche.climate import air
from cloche.climate.limits import LIMIT_SPECS, Limits
from cloche.durations import DAY, HOUR
from cloche.models.diagnostics.history import MAX_READING_AGE
from cloche.models.forecast import Forecast, Formula
from cloche.risks.assessment import Risk, trace_events
from cloche.risks.days import DaySummary, align_extreme, summarize_days
from cloche.weather.interpolation import MAX_SPACING_S

type Verdict = Literal["now", "likely", "possible", "cannot_tell", "unlikely"]

PATH_COUNT = 400
MIN_RANGE_LEVEL = 0.8
"""A stated extreme lies within the table's range, unless that range is narrower than this."""
OUTDOOR_MARGIN_C = 3
"""A house whose response to the weather is unknown may pass a limit when the outside comes within this of it."""
MAX_LEAD_WITHOUT_WEATHER = 30 * HOUR
"""Without a weather forecast, no risk is unlikely in a period that ends later. It includes the coming night."""
LOOKAHEAD = 12 * HOUR
MIN_LOOKAHEAD_CHANGE_C = 4
"""How far the weather within `LOOKAHEAD` of the horizon's end must exceed the horizon's own extreme for a caution."""

_TARGET_CAUTIONS = (
    CautionKind.SUDDEN_JUMP,
    CautionKind.FALLING,
    CautionKind.RISING,
    CautionKind.STALE_TARGET,
    CautionKind.MISSING_TARGET,
    CautionKind.FROZEN_SENSOR,
    CautionKind.IMPOSSIBLE_READINGS,
    CautionKind.SHORT_HISTORY,
    CautionKind.TEMPERATURE_NOT_FORECAST,
    CautionKind.PHYSICS_MISFIT,
)
HARMLESS_CAUTIONS = (
    CautionKind.WEATHER_PRIOR,
    CautionKind.WEATHER_HINDSIGHT,
    CautionKind.WEATHER_COLUMNS_FAULTY,
    CautionKind.WEATHER_COLUMNS_UNUSED,
    CautionKind.DAYS_WITHOUT_WEATHER,
    CautionKind.WEATHER_ENDS_EARLY,
    CautionKind.SETPOINTS_INFERRED,
    CautionKind.HORIZON_TOO_SHORT,
    CautionKind.TRAINING_OVERLAP,
    CautionKind.PLAN_FOLLOWED,
)
"""These leave an all-clear standing for the risks that are decided."""


@dataclass(frozen=True, eq=False)
class Assessment:
    table: pd.DataFrame
    """The forecast's frame, with every quantity that a risk names."""
    risks: list[Risk]
    """Over the whole horizon."""
    first_day_risks: list[Risk]
    """Over its first 24 hours."""
    days: list[DaySummary]
    """Empty unless the horizon is longer than a day."""
    cautions: tuple[Caution, ...]


def assess_forecast(forecast: Forecast, limits: Limits, log: pd.DataFrame | None, step_count: int | None) -> Assessment:
    """Assess the first `step_count` steps of `forecast`, or all, which was made from the sorted `log`."""
    table = ranges = _build_table(forecast, limits.leaf_offset).iloc[:step_count]
    if forecast.level < MIN_RANGE_LEVEL:
        ranges = _build_table(replace(forecast, level=MIN_RANGE_LEVEL), limits.leaf_offset).iloc[:step_count]
    paths = {target: frame.iloc[:step_count] for target, frame in forecast.paths(PATH_COUNT).items()}
    events = trace_events(paths, forecast.start, limits, log, ranges)
    risks = [event.summarize_first_day() for event in events]

    times, start = pd.DatetimeIndex(table.index), forecast.start
    first_day = times[times - (times[0] - start) < start + DAY]
    cautions = [_project_trend(caution, limits, start, first_day[-1]) for caution in forecast.cautions]
    cautions += _detect_unassessed_risks(forecast, limits, risks)
    if log is not None:
        cautions += _detect_probes_past_limit(log, start, risks)
    outdoor = forecast.outdoor_temperatures
    if outdoor is not None:
        cautions += _detect_later_weather(outdoor, times[-1], limits)
    informed_end, shortfall = start + MAX_LEAD_WITHOUT_WEATHER, Caution(CautionKind.DAYS_WITHOUT_WEATHER)
    if forecast.used_weather and outdoor is not None and len(outdoor):
        informed_end = max(informed_end, outdoor.index[-1] + pd.Timedelta(seconds=MAX_SPACING_S / 2))
        shortfall = Caution(CautionKind.WEATHER_ENDS_EARLY, time=outdoor.index[-1])
    if times[-1] > informed_end:
        cautions.append(shortfall)

    def apply_cautions(risk: Risk, period: pd.DatetimeIndex) -> Risk:
        is_undecided = any(_undermines_risk(caution, risk, period, outdoor) for caution in cautions)
        return replace(risk, is_undecided=is_undecided or period[-1] > informed_end)

    risks = [apply_cautions(risk, first_day) for risk in risks]
    if len(first_day) == len(times):
        return Assessment(table, risks, risks, [], sort_cautions(cautions))
    days = summarize_days(table, paths, events, start, forecast.level, apply_cautions)
    overall_risks = [
        align_extreme(apply_cautions(event.summarize_period(slice(None)), times), days) for event in events
    ]
    return Assessment(table, overall_risks, risks, days, sort_cautions(cautions))


def decide_verdict(risks: Sequence[Risk], cautions: Iterable[Caution]) -> Verdict:
    """Return the answer in one word. Only `unlikely` is an all-clear."""
    cautions, grades = list(filter(_concerns_risks, cautions)), {risk.grade for risk in risks}
    is_current = all(caution.kind is not CautionKind.OLD_LOG for caution in cautions)
    if is_current and any(risk.current is not None for risk in risks):
        return "now"
    for grade in ("likely", "cannot_tell", "possible"):
        if grade in grades:
            return grade
    is_clear = grades == {"unlikely"} and all(caution.kind in HARMLESS_CAUTIONS for caution in cautions)
    return "unlikely" if is_clear else "cannot_tell"


def _concerns_risks(caution: Caution) -> bool:
    """No risk depends on CO2, or on the sensor that measures heating."""
    return not (caution.column == "co2" or (caution.column == "heating" and caution.kind in _TARGET_CAUTIONS))


def _build_table(forecast: Forecast, leaf_offset: float) -> pd.DataFrame:
    """Return the forecast's frame with further moisture quantities, sampled as often as the risks are."""
    formulas: dict[str, Formula] = {"absolute_humidity": air.absolute_humidity}
    if leaf_offset:
        formulas["leaf_vpd"] = partial(air.leaf_vpd, offset=leaf_offset)
    formulas["leaf_margin"] = partial(air.compute_leaf_margin, offset=leaf_offset)
    table, moisture = forecast.to_frame(), forecast.to_frame(derived=formulas, path_count=PATH_COUNT)
    return table.join(moisture.drop(columns=table.columns, errors="ignore"))


def _undermines_risk(caution: Caution, risk: Risk, period: pd.DatetimeIndex, outdoor: pd.Series | None) -> bool:
    """Return whether `caution` removes the grounds for calling `risk` unlikely during `period`."""
    if caution.kind in _TARGET_CAUTIONS:
        # Every risk depends on the temperature, and all but cold and heat on RH.
        return caution.column == "air_temp" or (caution.column == "air_rh" and risk.quantity != "air_temp")
    if caution.kind in (CautionKind.LEVER_UNTESTED, CautionKind.PLAN_OUTSIDE_LOG):
        return caution.column != "setpoint_co2"
    if caution.kind is CautionKind.PROBE_PAST_LIMIT:
        return risk.quantity == caution.column and risk.limit == caution.limit
    if caution.kind in (CautionKind.CLOCK_SHIFTED, CautionKind.WEATHER_SHIFTED, CautionKind.WEATHER_MISMATCH):
        return True
    if caution.kind is CautionKind.WEATHER_UNAVAILABLE:
        return risk.quantity == "air_temp"
    if caution.kind is CautionKind.HEATING_BEYOND_LOG:
        return risk.kind == "cold"
    if caution.kind in (CautionKind.WEATHER_PRIOR, CautionKind.WEATHER_UNSUPPORTED) and risk.quantity == "air_temp":
        direction = LIMIT_SPECS[risk.kind].direction
        if outdoor is not None:
            nearby = outdoor[period[0] - HOUR : period[-1] + HOUR].to_numpy()
            return bool((direction * (nearby - risk.limit) > -OUTDOOR_MARGIN_C).any())
    return False


def _project_trend(caution: Caution, limits: Limits, start: pd.Timestamp, end: pd.Timestamp) -> Caution:
    """Add to a falling or rising temperature the time at which it would reach its limit, if that is before `end`."""
    if caution.kind not in (CautionKind.FALLING, CautionKind.RISING) or caution.value is None or not caution.rate:
        return caution
    limit, direction = (limits.cold, -1) if caution.kind is CautionKind.FALLING else (limits.heat, 1)
    if limit is None or (hours := direction * (limit - caution.value) / caution.rate) <= 0:
        return caution
    time = start + (hours * HOUR).ceil("10min")
    return replace(caution, limit=limit, time=time) if time <= end else caution


def _detect_unassessed_risks(forecast: Forecast, limits: Limits, risks: Sequence[Risk]) -> Iterator[Caution]:
    has_temperature_limit = limits.cold is not None or limits.heat is not None
    if has_temperature_limit and "air_temp" not in (*forecast.targets, *forecast.skipped):
        yield Caution(CautionKind.TEMPERATURE_NOT_FORECAST, "air_temp")
    if limits.humid is not None and "air_rh" in forecast.targets and all(risk.kind != "humid" for risk in risks):
        yield Caution(CautionKind.HORIZON_TOO_SHORT, duration=limits.humid_hours * HOUR)


def _detect_probes_past_limit(log: pd.DataFrame, start: pd.Timestamp, risks: Sequence[Risk]) -> Iterator[Caution]:
    """Yield a caution for a thermometer that has passed a limit which the mean of the thermometers has not."""
    probe_range = log.attrs.get("probe_range")
    if not probe_range:
        return
    age = start.tz_localize(None) - pd.Timestamp(probe_range["time"]).tz_localize(None)
    for risk in risks:
        if risk.quantity == "air_temp" and risk.current is None and pd.Timedelta(0) <= age <= MAX_READING_AGE:
            direction = LIMIT_SPECS[risk.kind].direction
            value = probe_range["min" if direction < 0 else "max"]
            if direction * (value - risk.limit) > 0:
                yield Caution(CautionKind.PROBE_PAST_LIMIT, "air_temp", value=round(value, 2), limit=risk.limit)


def _detect_later_weather(outdoor: pd.Series, end: pd.Timestamp, limits: Limits) -> Iterator[Caution]:
    """Yield a caution for cold or heat in the weather forecast just after `end`, which no risk covers."""
    within, later = outdoor[outdoor.index <= end], outdoor[(outdoor.index > end) & (outdoor.index <= end + LOOKAHEAD)]
    if later.empty or within.empty:
        return
    for kind, limit, direction in (
        (CautionKind.COLD_AFTER_HORIZON, limits.cold, -1),
        (CautionKind.HEAT_AFTER_HORIZON, limits.heat, 1),
    ):
        severity = direction * later
        is_new = severity.max() >= (direction * within).max() + MIN_LOOKAHEAD_CHANGE_C
        if is_new and limit is not None and severity.max() > direction * limit - OUTDOOR_MARGIN_C:
            time = later.index[int(severity.argmax())]
            yield Caution(kind, "out_temp", value=round(float(later[time]), 2), time=time)
