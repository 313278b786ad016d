"""A plan beside the baseline: its sentences, its table and its JSON."""

from typing import Any, NamedTuple

from cloche.forecasting.forecast import ForecastResult
from cloche.forecasting.what_if import Difference, Measure, WhatIfResult
from cloche.report.cautions import format_caution
from cloche.report.export import to_json_compatible
from cloche.report.forecast.days import build_days_document, format_day_label, format_heating
from cloche.report.risks import format_risk
from cloche.report.words import Words

_MIN_DIGITS = 3
"""Heat and cost have this many significant digits."""


class WhatIfText(NamedTuple):
    title: str
    headline: str
    headers: list[str]
    rows: list[list[str]]
    footnote: str
    cautions: list[str]
    """Those that the plan adds to the forecast shown beside it."""
    night_table: tuple[list[str], list[list[str]]] | None = None
    """For a plan over several days: the headers and a row for each night."""


def format_what_if(what_if: WhatIfResult, shown: ForecastResult, words: Words) -> WhatIfText:
    planned, level = what_if.planned, words.format_percent(what_if.planned.forecast.level)
    rows = [_format_row(difference, words) for difference in what_if.differences]
    usual_risks = {risk.kind: risk for risk in what_if.baseline.risks}
    for risk in planned.risks:
        texts = [format_risk(item, planned.forecast.start, words) for item in (usual_risks[risk.kind], risk)]
        rows.append([words("what_if.chance", name=texts[0].name), *(text.badge for text in texts), ""])
    headers = ["", words("what_if.baseline"), words("what_if.planned"), words("what_if.change", level=level)]
    if not what_if.has_plan:
        rows = [
            row[:2]
            for row, difference in zip(rows, what_if.differences, strict=False)
            if difference.target == "heating"
        ]
        return WhatIfText(words("what_if.bill"), "", headers[:2], rows, _format_heat_source(what_if, words), [])
    title = words("what_if.title", plan=words.join_items(what_if.request.description) or words("what_if.planned"))
    cautions = [
        format_caution(caution, planned.forecast.start, words)
        for caution in planned.cautions
        if caution not in shown.cautions
    ]
    headline, footnote = _format_headline(what_if, words), _format_heat_source(what_if, words)
    return WhatIfText(title, headline, headers, rows, footnote, cautions, _build_night_table(what_if, words))


def build_what_if_document(what_if: WhatIfResult, words: Words) -> dict[str, Any]:
    """Return `what_if` in JSON's types and the registry's units."""
    baseline, plan = what_if.baseline, what_if.request.forecast.plan
    return {
        "description": list(what_if.request.description),
        "summary": _format_headline(what_if, words) if what_if.has_plan else "",
        "area": what_if.request.area,
        "pipe_coefficient": baseline.model.pipe_coefficient,
        "differences": {
            difference.measure.value: {
                name: round(value, 4)
                for name, value in zip(
                    ("baseline", "planned", "change", "change_lower", "change_upper"),
                    (difference.baseline, difference.planned, difference.change, *difference.bounds),
                    strict=True,
                )
            }
            for difference in what_if.differences
        },
        "plan": None if plan is None else to_json_compatible(plan),
    } | {
        name: {
            "verdict": result.verdict,
            "risks": [risk.to_document() for risk in result.risks],
            **build_days_document(result),
            "forecast": to_json_compatible(result.table.round(3)),
        }
        for name, result in {"baseline": baseline, "planned": what_if.planned}.items()
    }


def _build_night_table(what_if: WhatIfResult, words: Words) -> tuple[list[str], list[list[str]]] | None:
    """Tabulate each night's low and heating, as usual and with the plan."""
    usual_days, rows = {day.date: day for day in what_if.baseline.days}, []
    for day in what_if.planned.days:
        if (usual := usual_days.get(day.date)) and usual.low and day.low:
            pairs = [[words.format_value("air_temp", low.value) for low in (usual.low, day.low)]]
            if usual.heating and day.heating:
                pairs.append([format_heating(heating.value, words) for heating in (usual.heating, day.heating)])
            label = format_day_label(day, what_if.planned.forecast.start, words)
            rows.append([label, *(" → ".join(pair) for pair in pairs)])
    headers = [words("what_if.night"), words("what_if.low", unit=words.get_unit("air_temp")), words("what_if.heating")]
    return (headers[: len(rows[0])], rows) if rows else None


def _format_headline(what_if: WhatIfResult, words: Words) -> str:
    """State the changes of the lowest temperature, the heat and the cost, as far as the result has them."""
    groups = ((Measure.LOWEST_TEMP,), (Measure.TOTAL_HEAT, Measure.HEAT), (Measure.TOTAL_COST, Measure.COST))
    parts = [
        words(
            f"what_if.headline.{difference.measure}",
            change=_format_numbers(difference, words)[2],
            unit=words.get_unit("air_temp"),
        )
        for group in groups
        if (difference := what_if.get_difference(*group))
    ]
    return words("what_if.summary", changes=words.join_items(parts)) if parts else ""


def _format_heat_source(what_if: WhatIfResult, words: Words) -> str:
    if what_if.get_difference(Measure.HEAT) is None:
        return words("what_if.no_heat")
    coefficient = what_if.planned.model.pipe_coefficient
    return (
        words("what_if.from_meter")
        if coefficient is None
        else words("what_if.from_pipes", coefficient=f"{coefficient:g}")
    )


def _format_row(difference: Difference, words: Words) -> list[str]:
    baseline, planned, change, lower, upper = _format_numbers(difference, words)
    label = words(f"what_if.measure.{difference.measure}", unit=words.get_unit(difference.target))
    return [label, baseline, planned, f"{change} ({lower} … {upper})"]


def _format_numbers(difference: Difference, words: Words) -> list[str]:
    """Return the baseline's value and the plan's, then the change and its bounds with their signs."""
    values, changes = (difference.baseline, difference.planned), (difference.change, *difference.bounds)
    if difference.target == "heating":
        decimals = max(0, _MIN_DIGITS - len(str(int(max(map(abs, values))))))
        texts = [words.format_number(value, decimals) for value in (*values, *changes)]
    else:
        texts = [words.format_value(difference.target, value) for value in values]
        texts += [words.format_value(difference.target, value, difference=True) for value in changes]
    return [*texts[:2], *(f"+{text}" if float(text) > 0 else text for text in texts[2:])]
