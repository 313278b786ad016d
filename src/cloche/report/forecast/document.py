"""A forecast for other programs: its JSON document and its CSV. Values are in the registry's units, never °F."""

from typing import Any

import numpy as np
import pandas as pd

from cloche.climate.limits import LIMIT_SPECS
from cloche.forecasting.forecast import ForecastResult
from cloche.forecasting.what_if import WhatIfResult
from cloche.report.export import encode_csv, to_json_compatible
from cloche.report.forecast.days import build_days_document
from cloche.report.forecast.summary import format_answer, format_cautions
from cloche.report.forecast.what_if import build_what_if_document
from cloche.report.risks import format_risk, sort_by_grade
from cloche.report.words import Words

DECIMALS = 3


def build_forecast_document(
    result: ForecastResult, words: Words, what_if: WhatIfResult | None = None
) -> dict[str, Any]:
    """Return `result` in JSON's types. `words` applies to `summary` and `cautions`; `notes` are always English."""
    forecast = result.forecast
    headline, _ = format_answer(result, words)
    cautions = format_cautions(result, words)
    return {
        "verdict": result.verdict,
        "cautions": cautions,
        "caution_details": [
            caution.to_document() | {"text": text} for caution, text in zip(result.cautions, cautions, strict=True)
        ],
        "model": forecast.model,
        "members": list(forecast.members),
        "start": forecast.start.isoformat(),
        "level": float(forecast.level),
        "used_weather": forecast.used_weather,
        "weather_source": result.weather_source and result.weather_source.to_document(),
        "notes": list(forecast.notes),
        "simulated": result.is_simulated,
        "summary": [
            headline,
            *(format_risk(risk, forecast.start, words).sentence for risk in sort_by_grade(result.risks)),
        ],
        "skipped": to_json_compatible(forecast.skipped),
        "frozen": to_json_compatible(forecast.frozen),
        "limits": {name: to_json_compatible(getattr(result.limits, name)) for name in (*LIMIT_SPECS, "rh_aim")},
        "risks": [risk.to_document() for risk in result.risks],
        **build_days_document(result),
        "record": to_json_compatible(result.record.rename_axis("target")),
        "forecast": build_row_documents(result.table),
    } | ({"what_if": build_what_if_document(what_if, words)} if what_if else {})


def build_row_documents(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of a numeric, time-indexed `table` as `to_json_compatible` would, rounded to `DECIMALS`.

    The service calls this at every step of every greenhouse, and the general function takes ten times as long.
    """
    values = table.to_numpy().round(DECIMALS)
    if not (is_finite := np.isfinite(values)).all():
        values = values.astype(object)
        values[~is_finite] = None
    keys = ["time", *table.columns]
    rows = zip(pd.DatetimeIndex(table.index).to_pydatetime(), values.tolist(), strict=True)
    return [dict(zip(keys, [time.isoformat(), *row], strict=True)) for time, row in rows]


def encode_forecast_csv(result: ForecastResult, what_if: WhatIfResult | None = None) -> bytes:
    """Encode the table of `result`. That of a plan is followed by the baseline's targets, as `air_temp_baseline`."""
    table = result.table
    if what_if and result is not what_if.baseline:
        table = table.join(what_if.baseline.table[list(result.forecast.targets)].add_suffix("_baseline"))
    table = table.assign(simulated=True) if result.is_simulated else table
    return encode_csv(table, decimals=DECIMALS)
