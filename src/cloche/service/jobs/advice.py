"""The advice job: search for the best changes to a house's coming day, from its latest readings."""

import time
from dataclasses import replace
from pathlib import Path

from pydantic_core import to_json

from cloche.forecasting.advice import AdviceRequest, AdviceResult, run_advice
from cloche.forecasting.forecast import ForecastRequest
from cloche.report.advice.document import build_advice_document, encode_plan_csv
from cloche.report.words import Words
from cloche.service.config import ServiceConfig
from cloche.service.houses import House, resolve_price
from cloche.service.jobs.forecasting import build_weather_metadata, run_forecast_with_fallback
from cloche.service.jobs.what_if import load_planning_inputs
from cloche.service.plans import Plan
from cloche.service.status import AdviceRun, ForecastSummary
from cloche.service.store.latest import StoredAdvice


def compute_advice(
    database_path: Path, config: ServiceConfig, house: House, forecast: ForecastSummary, plan: Plan | None
) -> StoredAdvice:
    """Return the advice that accompanies `forecast`. It starts from the stored `plan`, unless that has expired."""
    settings, clock = house.settings.advice, house.get_clock(config)
    assert settings is not None
    request, weather = load_planning_inputs(database_path, config, house)
    if plan is not None and plan.expires_at > clock.to_unix_seconds(request.log.index[-1]):
        request = replace(request, plan=plan.to_frame(clock))

    def search_changes(forecast_request: ForecastRequest) -> AdviceResult:
        return run_advice(
            AdviceRequest(
                forecast_request,
                vary={name: (low, high) for name, (low, high) in settings.vary.items()} or None,
                price=resolve_price(house.settings.price, request.log.index[-1]),
                area=house.settings.area,
                max_chance=settings.max_chance,
                preserve_mean_temperature=settings.preserve_mean_temperature,
                fahrenheit=config.fahrenheit,
            )
        )

    result, weather_state, _ = run_forecast_with_fallback(search_changes, request, weather, clock)
    if weather_state == "used" and not result.baseline.forecast.used_weather:
        weather_state = "unlearned"
    document = build_advice_document(result, config.words) | {
        "weather": {"state": weather_state} | (build_weather_metadata(weather) if weather else {}),
        "used_plan": request.plan is not None,
    }
    caution_documents = [caution.to_document() for caution in result.summary.baseline.cautions]
    return StoredAdvice(
        replace(AdviceRun.from_forecast(forecast, time.time()), caution_documents=caution_documents),
        to_json(document, inf_nan_mode="null").decode(),
        encode_plan_csv(result, Words()),
    )
