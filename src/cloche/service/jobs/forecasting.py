"""The forecast job: read a house's log, score its past forecasts, decide whether training is due, and forecast."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import to_json

from cloche.cautions import Caution, CautionKind, sort_cautions
from cloche.durations import DAY, HOUR_S
from cloche.errors import InputError
from cloche.forecasting.forecast import RECENT_PERIOD, ForecastRequest, ForecastResult, run_forecast
from cloche.messages import Message
from cloche.models.catalog import get_member_names, get_method_class
from cloche.models.contract import MAX_LOOKBACK
from cloche.models.diagnostics.history import MAX_READING_AGE
from cloche.models.model import Model
from cloche.models.physics.levers import is_lever
from cloche.models.physics.periods import REQUIRED_COLUMNS
from cloche.models.physics.record import PIPE_COEFFICIENT, add_heating
from cloche.models.training.trainer import STEP_RANGE, get_min_history
from cloche.quantities import TARGETS
from cloche.report.forecast.document import build_forecast_document
from cloche.service.clock import HouseClock
from cloche.service.config import ServiceConfig
from cloche.service.errors import convert_to_message
from cloche.service.history import (
    add_missing_columns,
    build_weather_frame,
    drop_columns,
    find_suspect_units,
    load_history,
    select_values,
)
from cloche.service.houses import House, format_house_message
from cloche.service.jobs.cache import BoundedCache
from cloche.service.jobs.training import assess_stored_model
from cloche.service.plans import Plan
from cloche.service.status import ForecastSummary, HouseStatus, LastReading, ModelSpec, WeatherState
from cloche.service.store.database import open_snapshot
from cloche.service.store.forecasts import BAND_SUFFIXES, ForecastScores, StoredForecast, iterate_pending_forecasts
from cloche.service.store.houses import load_plan
from cloche.service.store.latest import load_status
from cloche.service.store.models import StoredModel, load_model
from cloche.service.store.reading_frames import ReadingCache
from cloche.service.store.weather import MAX_WEATHER_AGE_S, load_latest_weather_forecast
from cloche.service.track_record import score_forecasts
from cloche.weather.covariates import select_weather_columns
from cloche.weather.forecast import CREDITS, WeatherForecast

_MAX_FIELD_LIST_LENGTH = 300
MODEL_CACHE_BYTES, READING_CACHE_BYTES = 400 * 2**20, 240 * 2**20
"""For all forecast workers together."""

_model_cache, _reading_cache = BoundedCache[StoredModel](), BoundedCache[ReadingCache]()


@dataclass(frozen=True)
class IssuedForecast:
    summary: ForecastSummary
    document_json: str
    stored: StoredForecast
    is_late: bool
    """Whether it was stale when issued. It then does not overwrite a stored forecast with the same start."""
    used_later_weather: bool
    """Whether its weather forecast was issued well after its start. It is then not scored."""


@dataclass
class HouseUpdate:
    status: HouseStatus
    scores: ForecastScores = field(default_factory=ForecastScores)
    forecast: IssuedForecast | None = None
    cpu_time_s: float = 0.0


def compute_house_update(database_path: Path, config: ServiceConfig, house: House) -> HouseUpdate:
    """Run the forecast job. Unusable readings give `status.problem`, with the rest of the status as far as known."""
    clock, model_name = house.get_clock(config), house.settings.model or config.model
    status = HouseStatus(required_history_s=get_min_history(model_name).total_seconds())
    update, start_cpu_time = HouseUpdate(status), time.process_time()
    cache_key = database_path, house.id
    stored_model = cached_model = _model_cache.get_value(cache_key)
    reading_cache = _reading_cache.pop_value(cache_key) or ReadingCache()
    try:
        with open_snapshot(database_path) as db:
            previous_status = load_status(db, house.id)
            stored_model = load_model(db, house.id, cached_model and _copy_stored_model(cached_model))
            history = load_history(db, house, clock, get_history_duration(stored_model), cache=reading_cache)
            if history is None:
                return update
            step = history.resolve_step(house.settings.step)
            log = history.build_log(db, step)
            log_end = clock.to_unix_seconds(log.index[-1])
            status.future_reading_count = history.future_reading_count
            status.step_s, status.log_end = int(step.total_seconds()), log_end
            is_same_end = log_end == previous_status.log_end
            status.log_end_changed_at = previous_status.log_end_changed_at if is_same_end else time.time()
            _fill_target_status(status, log, clock)
            _check_readings(status, log, house)
            # A faulty target is reported and left out, and the others are still forecast.
            suspect_units = find_suspect_units(log, status.step_s, house.settings)
            status.problem = next(iter(suspect_units.values()), history.problem)
            if suspect_units.keys() >= status.last_readings.keys():
                return update
            log = drop_columns(log, suspect_units)
            measured = add_heating(log, PIPE_COEFFICIENT)
            update.scores = score_forecasts(partial(iterate_pending_forecasts, db, house.id), measured, step, clock)

            columns = _select_trainable_columns(measured, step, status, model_name)
            horizon = house.settings.horizon or config.horizon
            spec = ModelSpec(model_name, horizon, status.step_s, house.get_reading_settings(config), columns)
            model, _, is_training_due = assess_stored_model(stored_model, spec, log_end)
            if is_training_due and status.available_history_s >= status.required_history_s:
                status.requested_spec = spec
            if model is not None and model.task.step != step:
                log = drop_columns(history.build_log(db, model.task.step), suspect_units)
            weather, plan = load_latest_weather_forecast(db, house.id), load_plan(db, house.id)
        if model is not None:
            update.forecast = _issue_forecast(model, log, weather, plan, house, config, status)
    except InputError as error:
        status.problem = convert_to_message(error)
    _reading_cache.store_value(cache_key, reading_cache, READING_CACHE_BYTES // config.worker_count)
    if stored_model is not None and (cached_model is None or cached_model.version != stored_model.version):
        _model_cache.store_value(cache_key, _copy_stored_model(stored_model), MODEL_CACHE_BYTES // config.worker_count)
    update.cpu_time_s = time.process_time() - start_cpu_time
    return update


def get_history_duration(stored: StoredModel | None) -> pd.Timedelta:
    """Return how much of a house's readings a forecast loads."""
    # With the extra day, the oldest rows that the model reads are cleaned as they are in the whole log.
    return MAX_LOOKBACK if stored is None else min(max(stored.model.lookback, RECENT_PERIOD) + DAY, MAX_LOOKBACK)


def build_forecast_request(model: Model, log: pd.DataFrame, house: House) -> ForecastRequest:
    log, settings = add_missing_columns(log, model), house.settings
    return ForecastRequest(model, log, crop=settings.crop, stage=settings.stage, limit_overrides=settings.limits)


def run_forecast_with_fallback[T](
    run: Callable[[ForecastRequest], T], request: ForecastRequest, weather: WeatherForecast | None, clock: HouseClock
) -> tuple[T, WeatherState, Message | None]:
    """Call `run` with `weather` in `request` if it is usable. Otherwise leave it out, and return a note on why."""
    if weather is None:
        return run(request), "none", None
    if clock.to_unix_seconds(request.log.index[-1]) - weather.issued_at > MAX_WEATHER_AGE_S:
        return run(request), "stale", Message("service.weather_stale")
    try:
        return run(replace(request, weather=build_weather_frame(weather.rows, clock))), "used", None
    except InputError as error:
        return run(request), "unfit", Message("service.weather_unfit", cause=convert_to_message(error))


def build_weather_metadata(weather: WeatherForecast) -> dict[str, Any]:
    """Return the API's keys `source`, `issued` and, where the source's licence requires it, `credit`."""
    metadata = {"source": weather.source, "issued": datetime.fromtimestamp(int(weather.issued_at), UTC)}
    return metadata | {"credit": CREDITS[weather.source].text} if weather.source in CREDITS else metadata


def _copy_stored_model(stored: StoredModel) -> StoredModel:
    """Return a copy that shares the weights, but not the planner that a model keeps for its last log."""
    return stored._replace(model=replace(stored.model))


def _fill_target_status(status: HouseStatus, log: pd.DataFrame, clock: HouseClock) -> None:
    """Set `status.last_readings` and `status.available_history_s`."""
    for target in (name for name in TARGETS if name in log):
        values = select_values(log, [target])[:, 0]
        if len(valid_indices := np.flatnonzero(np.isfinite(values))):
            first_index, last_index = int(valid_indices[0]), int(valid_indices[-1])
            last_time = clock.to_unix_seconds(log.index[last_index])
            status.last_readings[target] = LastReading(last_time, float(values[last_index]))
            # Training allows half of the history to be gaps.
            row_count = min(len(log) - first_index, 2 * len(valid_indices))
            status.available_history_s = max(status.available_history_s, row_count * status.step_s)


def _check_readings(status: HouseStatus, log: pd.DataFrame, house: House) -> None:
    """Raise what would prevent any forecast."""
    if not status.last_readings:
        if targets := [name for name in TARGETS if name in log]:
            raise InputError("service.impossible_readings", names=targets)
        raise InputError("service.no_target", names=", ".join(house.field_names)[:_MAX_FIELD_LIST_LENGTH])
    max_step_s = STEP_RANGE[1].total_seconds()
    if status.step_s > max_step_s and status.available_history_s >= status.required_history_s:
        raise InputError("service.sparse_readings", hours=max_step_s / HOUR_S)


def _select_trainable_columns(log: pd.DataFrame, step: pd.Timedelta, status: HouseStatus, model_name: str) -> list[str]:
    """Return the targets, weather columns and usable levers that have enough history and a recent reading."""
    names = [*(name for name in status.last_readings if name in log), *select_weather_columns(list(log.columns))]
    uses_plans = any(get_method_class(name).uses_plans for name in get_member_names(model_name))
    if uses_plans and set(REQUIRED_COLUMNS) <= set(names):
        names += filter(is_lever, log.columns)
    is_valid = np.isfinite(select_values(log, names))
    has_history = is_valid.sum(axis=0) * status.step_s >= status.required_history_s
    has_recent_reading = is_valid[-1 - MAX_READING_AGE // step :].any(axis=0)
    return [name for name, is_trainable in zip(names, has_history & has_recent_reading, strict=True) if is_trainable]


def _issue_forecast(
    model: Model,
    log: pd.DataFrame,
    weather: WeatherForecast | None,
    plan: Plan | None,
    house: House,
    config: ServiceConfig,
    status: HouseStatus,
) -> IssuedForecast:
    """Forecast under `plan`, unless it has expired. If it is unusable, set `status.problem` and ignore it."""
    clock, request = house.get_clock(config), build_forecast_request(model, log, house)
    issued_at, start = time.time(), clock.to_unix_seconds(log.index[-1])
    plan, plan_problem = plan if plan and plan.expires_at > start else None, None
    try:
        planned_request = replace(request, plan=plan.to_frame(clock) if plan else None)
        result, weather_state, weather_note = run_forecast_with_fallback(run_forecast, planned_request, weather, clock)
    except InputError as error:
        if plan is None:
            raise
        result, weather_state, weather_note = run_forecast_with_fallback(run_forecast, request, weather, clock)
        plan_problem = Message("service.plan_unusable", cause=convert_to_message(error))
        status.problem = status.problem or plan_problem
    if plan is not None:
        result = _add_plan_caution(result, clock.to_timestamp(plan.expires_at))
    if weather_state == "used" and not result.forecast.used_weather:
        weather_state = "unlearned"
    if weather is None and house.settings.location:
        weather_note = Message("service.weather_not_fetched")

    document = {
        "house": house.name,
        "issued": datetime.fromtimestamp(issued_at, UTC),
        **build_forecast_document(result, config.words),
        "weather": {"state": weather_state} | (build_weather_metadata(weather) if weather else {}),
        "plan": plan
        and plan.describe(clock)
        | {"used": result.forecast.used_plan, "problem": plan_problem and format_house_message(plan_problem)},
        "levers": _list_levers(model),
    }
    if weather_note is not None:
        document["notes"].append(str(weather_note))
    stored = _build_stored_forecast(result, issued_at, clock)
    summary = ForecastSummary(
        issued_at=issued_at,
        start=start,
        end=start + len(result.table) * stored.step_s,
        step_s=stored.step_s,
        weather_state=weather_state,
        risk_documents=[risk.to_document() for risk in result.first_day_risks],
        log_end_changed_at=status.log_end_changed_at,
        caution_documents=[caution.to_document() for caution in result.first_day_cautions],
        day_documents=[
            replace(day, risks=tuple(risk for risk in day.risks if risk.quantity == "air_temp")).to_document()
            for day in result.days
        ],
    )
    document["forecast"] = [document["forecast"][index] for index in summary.select_row_indices()]
    return IssuedForecast(
        summary=summary,
        document_json=to_json(document, inf_nan_mode="null").decode(),
        stored=stored,
        is_late=summary.is_stale(issued_at),
        used_later_weather=weather is not None and stored.used_weather and summary.is_stale(weather.issued_at),
    )


def _add_plan_caution(result: ForecastResult, expiry_time: pd.Timestamp) -> ForecastResult:
    """State whether `result` follows the stored plan. If it does not, no risk can be called unlikely."""
    if result.forecast.used_plan:
        caution = Caution(CautionKind.PLAN_FOLLOWED, time=expiry_time)
        return replace(result, cautions=sort_cautions([*result.cautions, caution]))
    mark_undecided = partial(replace, is_undecided=True)
    return replace(
        result,
        risks=list(map(mark_undecided, result.risks)),
        first_day_risks=list(map(mark_undecided, result.first_day_risks)),
        days=[replace(day, risks=tuple(map(mark_undecided, day.risks))) for day in result.days],
        cautions=sort_cautions([*result.cautions, Caution(CautionKind.PLAN_UNUSABLE)]),
    )


def _list_levers(model: Model) -> list[str] | None:
    """Return the levers in the training log of `model`, or None if it takes no plan."""
    return None if model.physics is None or model.find_plan_obstacle() else list(model.physics.levers.spans)


def _build_stored_forecast(result: ForecastResult, issued_at: float, clock: HouseClock) -> StoredForecast:
    forecast = result.forecast
    last_values = {}
    for target in forecast.targets:
        values = select_values(result.log, [target])[:, 0]
        last_values[target] = float(values[np.isfinite(values)][-1])
    names = [target + suffix for target in forecast.targets for suffix in BAND_SUFFIXES]
    bands = select_values(result.table, names)
    return StoredForecast(
        start_s=int(forecast.start.timestamp()),
        wall_clock=clock.is_naive,
        issued_at=issued_at,
        step_s=int(result.model.task.step.total_seconds()),
        model_name=result.model.name,
        used_weather=forecast.used_weather,
        last_values=last_values,
        bands=bands.reshape(len(bands), len(last_values), len(BAND_SUFFIXES)),
    )
