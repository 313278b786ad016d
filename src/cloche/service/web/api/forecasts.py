"""The routes for forecasts, their track record, their model and their weather."""

import time
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse
from pydantic_core import to_json

from cloche.messages import Message
from cloche.report.export import to_json_compatible
from cloche.report.forecast.document import build_row_documents
from cloche.report.words import Words
from cloche.service.history import build_weather_frame
from cloche.service.ingest.payloads import decode_json, parse_records
from cloche.service.ingest.weather import parse_posted_weather
from cloche.service.jobs.forecasting import build_weather_metadata
from cloche.service.store import alerts, forecasts, latest, models, weather
from cloche.service.web.api.formats import (
    HOUSE_PATH,
    JSON_TYPE,
    RECORDS_SCHEMA,
    EndTime,
    StartTime,
    describe_body,
    format_utc_time,
    parse_time_range,
    restore_plus_sign,
)
from cloche.service.web.dependencies import (
    CurrentService,
    ExistingHouse,
    RawBody,
    get_house_or_404,
)
from cloche.service.web.errors import HttpError
from cloche.service.web.view import load_house_view

_MAX_RECORD_ITEM_COUNT = 100

router = APIRouter()


@router.get(f"{HOUSE_PATH}/forecast")
async def get_forecast(service: CurrentService, house: str) -> Response:
    """The latest forecast, with its risks. Check `stale` before acting on it.

    Until there is one, a 409 says what the house is waiting for.
    """
    # This takes under a millisecond, so it runs on the event loop and does not queue for a thread behind writers.
    with service.database.begin_read() as db:
        existing = get_house_or_404(db, house)
        if (forecast_json := latest.load_forecast_json(db, existing.id, time.time())) is not None:
            return Response(forecast_json, media_type=JSON_TYPE)
        document = load_house_view(service, db, existing).to_document()
    return JSONResponse({"detail": document["message"], "code": "service.no_forecast"} | document, 409)


@router.get(f"{HOUSE_PATH}/forecasts")
def get_past_forecasts(
    service: CurrentService,
    house: ExistingHouse,
    start: StartTime = None,
    end: EndTime = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 10,
) -> Response:
    """Stored forecasts that start from `start` to `end`, the newest first."""
    time_range = parse_time_range(service, house, start, end)
    with service.database.begin_read() as db:
        stored_forecasts = forecasts.list_forecasts(db, house.id, time_range, limit)
    documents = [
        {
            "start": time_range.clock.to_timestamp(forecast.start_s, forecast.wall_clock).isoformat(),
            "issued": datetime.fromtimestamp(forecast.issued_at, UTC),
            "model": forecast.model_name,
            "used_weather": forecast.used_weather,
            "forecast": build_row_documents(forecast.to_frame(time_range.clock)),
        }
        for forecast in stored_forecasts
    ]
    return Response(to_json(documents), media_type=JSON_TYPE)


@router.get(f"{HOUSE_PATH}/record")
def get_record(
    service: CurrentService, house: ExistingHouse, days: Annotated[int, Query(ge=1, le=10_000)] = 14
) -> dict[str, Any]:
    """How issued forecasts did against what happened, by lead time; and the latest trainings and alerts."""
    with service.database.begin_read() as db:
        totals = forecasts.load_score_totals(db, house.id, days)
        trainings = models.list_trainings(db, house.id, _MAX_RECORD_ITEM_COUNT)
        episodes = alerts.list_episodes(db, house.id, _MAX_RECORD_ITEM_COUNT)
    return {
        "scores": [
            {
                "target": total.target,
                "lead_hours": total.lead_hours,
                "days": total.day_count,
                "points": int(total.sums.point_count),
                "mae": float(total.sums.mae),
                "persistence_mae": float(total.sums.persistence_mae),
                "coverage": float(total.sums.coverage),
            }
            for total in totals
        ],
        "trainings": [
            {
                "finished": format_utc_time(training.finished_at),
                "model": training.model_name,
                "outcome": training.outcome,
                "error_ratio": training.error_ratio,
            }
            for training in trainings
        ],
        "alerts": [
            {
                "episode": episode.id,
                "kind": episode.kind,
                "message": episode.message,
                "opened": format_utc_time(episode.opened_at),
                "closed": None if episode.closed_at is None else format_utc_time(episode.closed_at),
            }
            for episode in episodes
        ],
    }


@router.get(f"{HOUSE_PATH}/model")
def get_model(service: CurrentService, house: ExistingHouse) -> Response:
    """The model in service, as a file for `cloche.load` and `cloche forecast --model`."""
    with service.database.begin_read() as db:
        if (model_file := models.load_model_file(db, house.id)) is None:
            state_text = load_house_view(service, db, house).format_state(Words())
            return JSONResponse({"detail": state_text, "code": "service.no_model"}, 409)
    headers = {"Content-Disposition": f'attachment; filename="house-{house.id}.cloche"'}
    return Response(model_file, headers=headers, media_type="application/octet-stream")


@router.post(
    f"{HOUSE_PATH}/weather",
    openapi_extra=describe_body(RECORDS_SCHEMA, [{"time": "2025-03-01T06:00:00Z", "out_temp": 3.5}]),
)
def post_weather(
    service: CurrentService,
    house: ExistingHouse,
    body: RawBody,
    issued: Annotated[str | None, Query(description="When the forecast was made. By default, now.")] = None,
) -> dict[str, Any]:
    """Store a weather forecast of out_temp (°C), out_rh (%), out_radiation (W/m²) and out_wind (m/s).

    It must cover the horizon. Rows from the past are used for training, where the house has no outdoor sensors.
    """
    batch = parse_records(decode_json(body), columns={})
    forecast = parse_posted_weather(batch, issued and restore_plus_sign(issued), house.get_clock(service.config))
    service.save_posted_weather(house, forecast)
    return {"received": len(forecast.rows), "issued": datetime.fromtimestamp(forecast.issued_at, UTC)}


@router.get(f"{HOUSE_PATH}/weather")
def get_weather(service: CurrentService, house: ExistingHouse) -> dict[str, Any]:
    """The latest weather forecast, with its source and its issue time."""
    with service.database.begin_read() as db:
        if (forecast := weather.load_latest_weather_forecast(db, house.id)) is None:
            raise HttpError(404, Message("service.no_weather_forecast"))
    frame = build_weather_frame(forecast.rows, house.get_clock(service.config))
    return build_weather_metadata(forecast) | {"weather": to_json_compatible(frame)}
