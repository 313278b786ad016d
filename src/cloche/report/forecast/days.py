"""A forecast of several days as a table with a row for each day, and as keys of its JSON document."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from cloche.climate.limits import RISK_KINDS
from cloche.forecasting.forecast import ForecastResult
from cloche.report.forecast.table import format_range
from cloche.report.risks import TONES, format_chance
from cloche.report.words import BLANK, Words
from cloche.risks.days import DaySummary, Estimate
from cloche.risks.verdict import decide_verdict

_UNDECIDED = "?"


class EstimateCell(NamedTuple):
    value: str
    range: str


class ChanceCell(NamedTuple):
    text: str
    tone: str
    """The CSS class `good`, `warn` or `bad`, or "" if the risk is not assessed."""


class DayRow(NamedTuple):
    label: str
    estimates: list[EstimateCell]
    chances: list[ChanceCell]


class DaysText(NamedTuple):
    estimate_headers: list[str]
    risk_names: list[str]
    rows: list[DayRow]
    footnote: str


def format_days(days: Sequence[DaySummary], start: pd.Timestamp, level: float, words: Words) -> DaysText | None:
    """Tabulate the `days` of the forecast from `start`, if it has any. A column without any value is left out."""
    if not days:
        return None
    format_temperature, unit = partial(words.format_value, "air_temp"), words.get_unit("air_temp")
    columns = {
        words("common.with_unit", name=words(f"days.{key}"), unit=column_unit): [
            _format_estimate(estimate, format_value) for estimate in estimates
        ]
        for key, column_unit, format_value, estimates in (
            ("high", unit, format_temperature, [day.high for day in days]),
            ("low", unit, format_temperature, [day.low for day in days]),
            ("heating", "kWh/m²", partial(format_heating, words=words), [day.heating for day in days]),
        )
        if any(estimates)
    }
    kinds = [kind for kind in RISK_KINDS if any(day.get_risk(kind) for day in days)]
    rows = [
        DayRow(
            format_day_label(day, start, words),
            [cells[index] for cells in columns.values()],
            [_format_chance_cell(day, kind, words) for kind in kinds],
        )
        for index, day in enumerate(days)
    ]
    texts = {cell[0] for row in rows for cell in (*row.estimates, *row.chances)}
    limits = {risk.kind: risk.limit for day in days for risk in day.risks if risk.quantity == "air_temp"}
    sentences = [
        *(words(f"days.limit.{kind}", limit=words.format_limit("air_temp", limits[kind])) for kind in sorted(limits)),
        words("days.footnote", level=words.format_percent(level)),
        words("days.blank") if BLANK in texts else "",
        words("days.undecided") if _UNDECIDED in texts else "",
    ]
    return DaysText(
        list(columns), [words(f"risks.name.{kind}") for kind in kinds], rows, words.join_sentences(sentences)
    )


def format_day_label(day: DaySummary, start: pd.Timestamp, words: Words) -> str:
    """Return the label of a row: its date, or `Until noon` for the rest of the night in which `start` falls."""
    is_current_night = day.date.date() < start.date() and start.hour < 12
    return words("days.until_noon") if is_current_night else words.format_day(day.date)


def format_heating(kwh_per_m2: float, words: Words) -> str:
    return words.format_number(kwh_per_m2, 2)


def build_days_document(result: ForecastResult) -> dict[str, Any]:
    """Return the keys that only a forecast of more than a day has."""
    if not result.days:
        return {}
    return {
        "days": [day.to_document() for day in result.days],
        "first_day": {
            "verdict": decide_verdict(result.first_day_risks, result.first_day_cautions),
            "risks": [risk.to_document() for risk in result.first_day_risks],
        },
    }


def _format_estimate(estimate: Estimate | None, format_value: Callable[[float], str]) -> EstimateCell:
    if estimate is None:
        return EstimateCell(BLANK, "")
    value, lower, upper = map(format_value, estimate)
    return EstimateCell(value, format_range(lower, upper))


def _format_chance_cell(day: DaySummary, kind: str, words: Words) -> ChanceCell:
    if (risk := day.get_risk(kind)) is None:
        return ChanceCell(BLANK, "")
    text = _UNDECIDED if risk.grade == "cannot_tell" else format_chance(risk, words)
    if kind in day.partial_kinds and risk.percent < 100:
        text = f"≥ {text}"
    return ChanceCell(text if risk.current is None else words("risks.grade.now"), TONES[risk.grade])
