"""A forecast of several days, day by day: each date's high, the low of the night that follows, and their risks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.climate.limits import LIMIT_SPECS, RISK_KINDS
from cloche.durations import DAY, HOUR
from cloche.risks.assessment import MIN_POSSIBLE_CHANCE, EventPaths, Paths, Risk

NIGHT_KINDS = ("cold", "humid", "condensation")
"""The risks that are counted from noon to noon. The others are counted from midnight to midnight."""

_USUAL_PEAK_HOUR = 14
_MAX_PEAK_SHIFT_H = 4
"""A house whose daily cycle peaks further than this from `_USUAL_PEAK_HOUR` is logged on another zone's clock."""
_MIN_CYCLE_AMPLITUDE_C = 1.0
_WATTS_PER_KILOWATT = 1000


class _Window(NamedTuple):
    """A span of 24 hours. Its times are measured from the midnight at which its date begins."""

    start: pd.Timedelta
    latest_forecast_start: pd.Timedelta
    """A forecast that starts later may have missed the window's extreme."""
    earliest_forecast_end: pd.Timedelta
    """So may one that ends earlier."""


_DAYTIME = _Window(0 * HOUR, 12 * HOUR, 17 * HOUR)
_NIGHT = _Window(12 * HOUR, DAY + 3 * HOUR, DAY + 9 * HOUR)


class _Period(NamedTuple):
    """The part of one date's window that the forecast covers."""

    steps: slice
    has_extreme: bool
    """Whether it includes the hours in which the window's extreme can fall."""
    is_cut_short: bool
    """Whether the horizon ends before those hours do."""


class Estimate(NamedTuple):
    value: float
    lower: float
    upper: float

    def to_document(self) -> dict[str, float]:
        return {"value": round(self.value, 3), "lower": round(self.lower, 3), "upper": round(self.upper, 3)}

    @classmethod
    def from_document(cls, document: Mapping[str, float] | None) -> Self | None:
        return None if document is None else cls(document["value"], document["lower"], document["upper"])


@dataclass(frozen=True)
class DaySummary:
    """One date and the night that follows it. What the forecast covers too little of is None, or is not in `risks`."""

    date: pd.Timestamp
    """Midnight, without a time zone."""
    high: Estimate | None
    low: Estimate | None
    heating: Estimate | None
    """kWh/m², from noon to noon."""
    risks: tuple[Risk, ...]
    partial_kinds: tuple[str, ...] = ()
    """The `risks` whose period the horizon cuts short, so that their chances are lower bounds."""

    def get_risk(self, kind: str) -> Risk | None:
        return next((risk for risk in self.risks if risk.kind == kind), None)

    def get_extreme(self, kind: str) -> Estimate | None:
        """Return `low` for the `kind` cold, and `high` for heat."""
        return {"cold": self.low, "heat": self.high}.get(kind)

    def to_document(self) -> dict[str, Any]:
        """Return the day in JSON's types. The service stores these documents, so a key must never change."""
        return {
            "date": self.date.date().isoformat(),
            "high": self.high and self.high.to_document(),
            "low": self.low and self.low.to_document(),
            "heating": self.heating and self.heating.to_document(),
            "risks": [risk.to_document() for risk in self.risks],
            "partial": list(self.partial_kinds),
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(
            date=pd.Timestamp(document["date"]),
            high=Estimate.from_document(document["high"]),
            low=Estimate.from_document(document["low"]),
            heating=Estimate.from_document(document["heating"]),
            risks=tuple(map(Risk.from_document, document["risks"])),
            partial_kinds=tuple(document["partial"]),
        )


class DayRisk(NamedTuple):
    day: DaySummary
    risk: Risk


def list_raised_risks(days: Sequence[DaySummary], overall_risks: Sequence[Risk] = ()) -> list[DayRisk]:
    """Return the possible and likely risks of `days`, by kind in the order of `RISK_KINDS`, and then by date.

    A kind that is raised in `overall_risks` also has the days with at least half its highest daily chance.
    """
    raised_kinds, selected = {risk.kind for risk in overall_risks if risk.is_raised}, []
    for kind in RISK_KINDS:
        items = _list_day_risks(days, kind)
        min_chance = MIN_POSSIBLE_CHANCE
        if kind in raised_kinds:
            min_chance = min(min_chance, max((item.risk.chance for item in items), default=0) / 2)
        selected += [item for item in items if item.risk.chance >= min_chance > 0]
    return selected


def align_extreme(overall_risk: Risk, days: Sequence[DaySummary]) -> Risk:
    """Give a cold or heat `overall_risk` the most extreme of the temperatures that `days` state.

    The median of the paths' extremes over a week lies beyond that of every single day, so it would contradict them.
    """
    kind = overall_risk.kind
    risks = [risk for day, risk in _list_day_risks(days, kind) if day.get_extreme(kind) or risk.is_raised]
    if overall_risk.quantity != "air_temp" or not risks:
        return overall_risk
    worst = max(risks, key=lambda risk: LIMIT_SPECS[kind].direction * risk.extreme)
    return replace(
        overall_risk,
        extreme=worst.extreme,
        extreme_time=worst.extreme_time,
        extreme_period=worst.extreme_period,
        start=overall_risk.start and min(overall_risk.start, worst.extreme_time),
    )


def _list_day_risks(days: Sequence[DaySummary], kind: str) -> list[DayRisk]:
    return [DayRisk(day, risk) for day in days if (risk := day.get_risk(kind))]


def summarize_days(
    table: pd.DataFrame,
    paths: Paths,
    events: Sequence[EventPaths],
    start: pd.Timestamp,
    level: float,
    apply_cautions: Callable[[Risk, pd.DatetimeIndex], Risk],
) -> list[DaySummary]:
    """Summarize by date the forecast with the frame `table`, whose first row is one step after `start`.

    The ranges hold the fraction `level` of `paths`. `apply_cautions` is given each risk and the times that it covers.
    """
    times, shift = pd.DatetimeIndex(table.index), _estimate_clock_shift(table)
    step = times[0] - start
    wall_times, wall_start = times.tz_localize(None) - shift, start.tz_localize(None) - shift
    daytimes, nights = (dict(_split_periods(wall_times, wall_start, window)) for window in (_DAYTIME, _NIGHT))

    def estimate(path_values: Array, value: float) -> Estimate:
        lower, upper = np.quantile(path_values, [(1 - level) / 2, (1 + level) / 2])
        return Estimate(value, min(float(lower), value), max(float(upper), value))

    def estimate_extreme(period: _Period | None, reduce: Callable[..., Array], risk: Risk | None) -> Estimate | None:
        if period is None or not period.has_extreme or "air_temp" not in paths:
            return None
        extremes = reduce(paths["air_temp"].to_numpy()[period.steps], axis=0)
        return estimate(extremes, risk.extreme if risk else float(np.median(extremes)))

    def estimate_heating(period: _Period | None) -> Estimate | None:
        if period is None or not period.has_extreme or "heating" not in paths:
            return None
        kwh_per_watt = step / HOUR / _WATTS_PER_KILOWATT
        total = float(table["heating"].to_numpy()[period.steps].sum() * kwh_per_watt)
        return estimate(paths["heating"].to_numpy()[period.steps].sum(axis=0) * kwh_per_watt, total)

    days = []
    for date in sorted({*daytimes, *nights}):
        daytime, night, risks, partial_kinds = daytimes.get(date), nights.get(date), {}, []
        for event in events:
            if period := night if event.kind in NIGHT_KINDS else daytime:
                risk = event.summarize_period(period.steps)
                is_cut_short = period.is_cut_short or (period.steps.stop == len(times) and event.has_unfinished_spell)
                if risk.is_raised or not is_cut_short:
                    risks[event.kind] = apply_cautions(risk, times[period.steps])
                    partial_kinds += [event.kind] * is_cut_short
        has_extreme = any(period and period.has_extreme for period in (daytime, night))
        if has_extreme or any(risk.is_raised for risk in risks.values()):
            high = estimate_extreme(daytime, np.max, risks.get("heat"))
            low = estimate_extreme(night, np.min, risks.get("cold"))
            days.append(
                DaySummary(date, high, low, estimate_heating(night), tuple(risks.values()), tuple(partial_kinds))
            )
    return days


def _split_periods(
    times: pd.DatetimeIndex, start: pd.Timestamp, window: _Window
) -> Iterator[tuple[pd.Timestamp, _Period]]:
    """Yield each date whose `window` has some of the wall-clock `times`, of a forecast that starts at `start`."""
    dates, first_indices = np.unique((times - window.start).normalize(), return_index=True)
    for value, first_index, stop_index in zip(dates, first_indices, [*first_indices[1:], len(times)], strict=True):
        date = pd.Timestamp(value)
        is_cut_short = times[-1] < date + window.earliest_forecast_end
        has_extreme = not is_cut_short and start <= date + window.latest_forecast_start
        yield date, _Period(slice(int(first_index), int(stop_index)), has_extreme, is_cut_short)


def _estimate_clock_shift(table: pd.DataFrame) -> pd.Timedelta:
    """Return how far the log's clock is ahead of the sun, if that could cut a night in two, as UTC does in America."""
    if "air_temp" not in table:
        return 0 * HOUR
    hours = pd.DatetimeIndex(table.index).hour
    hourly_means = table["air_temp"].groupby(hours).mean()
    phasors = np.exp(2j * np.pi * (hourly_means.index.to_numpy() - _USUAL_PEAK_HOUR) / 24)
    harmonic = 2 * np.mean((hourly_means - hourly_means.mean()).to_numpy() * phasors)
    shift_h = round(float(np.angle(harmonic)) * 24 / (2 * np.pi))
    is_shifted = abs(harmonic) >= _MIN_CYCLE_AMPLITUDE_C and abs(shift_h) > _MAX_PEAK_SHIFT_H
    return (shift_h if is_shifted else 0) * HOUR
