"""The jobs that answer a request about a plan."""

import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cloche.errors import InputError
from cloche.forecasting.forecast import ForecastRequest
from cloche.forecasting.what_if import WhatIfRequest, WhatIfResult, run_what_if
from cloche.report.charts import Chart
from cloche.report.export import encode_json
from cloche.report.forecast.charts import build_forecast_charts
from cloche.report.forecast.document import build_forecast_document
from cloche.report.forecast.summary import format_answer, format_cautions
from cloche.report.forecast.what_if import WhatIfText, format_what_if
from cloche.report.words import Words
from cloche.service.config import ServiceConfig
from cloche.service.history import find_suspect_units, load_history
from cloche.service.houses import House, resolve_price
from cloche.service.ingest.plans import PlanBody, WhatIfBody
from cloche.service.jobs.forecasting import build_forecast_request, get_history_duration, run_forecast_with_fallback
from cloche.service.jobs.training import assess_stored_model
from cloche.service.plans import Plan
from cloche.service.store.database import open_snapshot
from cloche.service.store.models import load_model
from cloche.service.store.weather import load_latest_weather_forecast
from cloche.weather.forecast import WeatherForecast

_CHART_COLUMNS = ("air_temp", "heating", "air_rh")


class Comparison(NamedTuple):
    """What the dashboard shows of a what-if."""

    text: WhatIfText
    cautions: list[str]
    risk_headline: str
    tone: str
    charts: dict[str, Chart]
    pipe_coefficient: float | None


def validate_plan(database_path: Path, config: ServiceConfig, house: House, body: PlanBody) -> Plan:
    """Return the plan in `body`, once the house's model has made a forecast with it."""
    plan, _ = _run_what_if(database_path, config, house, WhatIfBody(changes=body.changes, rows=body.rows))
    if plan is None:
        raise InputError("service.empty_plan")
    if plan.expires_at <= time.time():
        raise InputError("service.plan_in_past", time=house.get_clock(config).to_timestamp(plan.expires_at))
    return plan


def encode_what_if(database_path: Path, config: ServiceConfig, house: House, body: WhatIfBody) -> bytes:
    _, what_if = _run_what_if(database_path, config, house, body)
    return encode_json(build_forecast_document(what_if.planned, config.words, what_if))


def build_comparison(
    database_path: Path, config: ServiceConfig, house: House, body: WhatIfBody, words: Words
) -> Comparison:
    _, what_if = _run_what_if(database_path, config, house, body)
    result, alternative = what_if.planned, (words("what_if.baseline"), what_if.baseline.table)
    charts = build_forecast_charts(result.table, result.log, result.limits, result.forecast.level, words, alternative)
    return Comparison(
        format_what_if(what_if, result, words),
        format_cautions(result, words),
        *format_answer(result, words),
        charts={name: charts[name] for name in _CHART_COLUMNS if name in charts and what_if.has_plan},
        pipe_coefficient=result.model.pipe_coefficient if "heating" in result.forecast.targets else None,
    )


def load_planning_inputs(
    database_path: Path, config: ServiceConfig, house: House
) -> tuple[ForecastRequest, WeatherForecast | None]:
    """Return the request for a forecast from the latest readings, and the weather. Raise if the model takes no plan."""
    clock = house.get_clock(config)
    with open_snapshot(database_path) as db:
        stored = load_model(db, house.id)
        if stored is None or (history := load_history(db, house, clock, get_history_duration(stored))) is None:
            raise InputError("service.plan_without_model")
        log = history.build_log(db, stored.model.task.step)
        weather = load_latest_weather_forecast(db, house.id)
    start = clock.to_unix_seconds(log.index[-1])
    spec = replace(stored.spec, reading_settings=house.get_reading_settings(config))
    if (model := assess_stored_model(stored, spec, start).usable_model) is None:
        raise InputError("service.plan_without_model")
    if obstacle := model.find_plan_obstacle():
        raise obstacle
    log = log.drop(columns=list(find_suspect_units(log, spec.step_s, house.settings)))
    return replace(build_forecast_request(model, log, house), now=clock.to_timestamp(time.time())), weather


def _run_what_if(
    database_path: Path, config: ServiceConfig, house: House, body: WhatIfBody
) -> tuple[Plan | None, WhatIfResult]:
    """Compare the plan in `body` with the baseline, which ignores any stored plan, from the latest readings."""
    request, weather = load_planning_inputs(database_path, config, house)
    clock, task = house.get_clock(config), request.model.task
    plan = body.resolve_plan(request.log, task.steps * task.step, clock)
    # Without a forecast of heating, a price or an area in the body is refused, but the house's own only serve advice.
    defaults = house.settings if "heating" in task.targets else body
    price = resolve_price(defaults.price if body.price is None else body.price, request.log.index[-1])
    what_if, _, _ = run_forecast_with_fallback(
        lambda forecast: run_what_if(
            WhatIfRequest(forecast, price=price, area=body.area or defaults.area, description=tuple(body.changes))
        ),
        replace(request, plan=plan.to_frame(clock) if plan else None),
        weather,
        clock,
    )
    return plan, what_if
