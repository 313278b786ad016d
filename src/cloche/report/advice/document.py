"""Advice for other programs: its JSON document, and its plan as a CSV file that `--plan` reads."""

from typing import Any

from cloche.advice.changes import close_plan
from cloche.forecasting.advice import AdviceResult
from cloche.report.advice.text import format_advice
from cloche.report.export import encode_csv, to_json_compatible
from cloche.report.forecast.document import build_row_documents
from cloche.report.words import Words

PLAN_DECIMALS = 4
"""Rounding to these leaves a usual value within the tolerance of a plan's changes."""


def build_advice_document(result: AdviceResult, words: Words) -> dict[str, Any]:
    """Return `result` in JSON's types and the registry's units. `AdviceSummary.from_document` reads it."""
    text, document = format_advice(result.summary, words), result.summary.to_document()
    for name, side in {"baseline": result.baseline, "advised": result.advised}.items():
        document[name] |= {"verdict": side.verdict, "forecast": build_row_documents(side.table)}
    for action, action_text in zip(document["advised"]["actions"], text.actions, strict=True):
        action |= action_text._asdict()
    return {
        "status": document["status"],
        "summary": text.list_lines(words),
        "cautions": text.cautions,
        "weather_source": result.baseline.weather_source and result.baseline.weather_source.to_document(),
        "simulated": result.baseline.is_simulated,
        "plan": to_json_compatible(close_plan(result.plan).round(PLAN_DECIMALS)),
    } | document


def encode_plan_csv(result: AdviceResult, words: Words) -> bytes:
    """Encode the plan in the units of `words`, which is how `--plan` reads it with the same options."""
    plan = close_plan(result.sparse_plan)
    # A plan's file needs a column. An empty one changes nothing.
    plan = plan if len(plan.columns) else plan.assign(setpoint_heat=float("nan"))
    return encode_csv(plan.apply(lambda column: words.convert_unit(str(column.name), column)), decimals=PLAN_DECIMALS)
