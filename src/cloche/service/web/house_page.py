"""The context of a house's page: its forecast, its advice, its track record and the health of its data."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from cloche.advice.summary import AdviceSummary
from cloche.cautions import Caution
from cloche.climate.limits import Limits
from cloche.errors import InputError
from cloche.report.advice.text import format_advice
from cloche.report.cautions import format_caution
from cloche.report.charts import Chart, Marker
from cloche.report.forecast.charts import build_forecast_charts
from cloche.report.forecast.days import DaysText, format_days
from cloche.report.forecast.page import format_data_problems
from cloche.report.forecast.table import build_summary_table, select_main_quantities
from cloche.report.risks import TONES, RiskText, format_headline, format_risk
from cloche.report.words import Words
from cloche.risks.assessment import Risk
from cloche.risks.days import DaySummary
from cloche.service.advice.state import Withholding
from cloche.service.history import load_history
from cloche.service.status import ForecastSummary
from cloche.service.store.alerts import list_episodes
from cloche.service.store.database import Connection
from cloche.service.store.forecasts import BAND_SUFFIXES, ScoreTotal, load_last_scored_forecast, load_score_totals
from cloche.service.store.houses import load_plan
from cloche.service.store.latest import load_advice_json, load_forecast_json
from cloche.service.store.models import list_trainings
from cloche.service.store.uploads import iterate_extents
from cloche.service.track_record import RECORD_BAND_HOURS, add_error_sums
from cloche.service.web.upload.questions import format_page_message
from cloche.service.web.view import HouseView
from cloche.service.web.what_if_panel import build_lever_controls, format_plan
from cloche.weather.forecast import CREDITS

RECORD_DAY_COUNT = 14
LOG_DURATION = pd.Timedelta(days=7)
MAX_READING_COUNT = 100_000
"""The page is rendered in the service's own process, so it loads few readings."""
MAX_EPISODE_COUNT = 8
MAX_TABLE_ROW_COUNT = 24

type _Table = tuple[list[str], list[list[str]]]
"""Headers and rows."""


@dataclass(frozen=True)
class _ForecastSection:
    cautions: list[str]
    headline: str
    tone: str
    days: DaysText | None
    risk_texts: list[RiskText]
    charts: dict[str, Chart]
    table: _Table


@dataclass(frozen=True)
class _RecordSection:
    errors: pd.DataFrame
    """By target: `mae`, `persistence_mae` and, for issued forecasts, `coverage`."""
    day_count: int = 0
    """The number of scored days. It is 0 while `errors` are those from the model's training."""
    lead_table: _Table | None = None
    last_scored_chart: Chart | None = None


@dataclass(frozen=True)
class _UploadItem:
    id: int
    title: str
    description: str
    notes: list[str]


def build_house_context(db: Connection, view: HouseView, words: Words) -> dict[str, Any]:
    house_id, log = view.house.id, None
    with suppress(InputError):  # The view already shows it as the house's problem.
        history = load_history(db, view.house, view.clock, LOG_DURATION, MAX_READING_COUNT)
        log = history.build_log(db, view.step) if history else None
    context: dict[str, Any] = {
        "forecast": None,
        "plan": None,
        "is_advice_pending": False,
        "data_problems": [],
        "columns": [],
        "last_training": next(iter(list_trainings(db, house_id, limit=1)), None),
        "uploads": _list_upload_items(db, view, words),
        "episodes": list_episodes(db, house_id, MAX_EPISODE_COUNT),
    }
    if plan := load_plan(db, house_id):
        context |= {"plan": plan, "plan_lines": format_plan(plan, words)}
    if log is not None:
        targets = tuple(name for name in view.status.last_readings if name in log)
        context |= {"data_problems": format_data_problems(log, targets, view.step, words), "columns": list(log.columns)}
    if view.summary is not None and (forecast_json := load_forecast_json(db, house_id, view.now)):
        document = json.loads(forecast_json)
        levers = document.get("levers")
        context |= {
            "forecast": document,
            "weather_credit": CREDITS.get(document["weather"].get("source")),
            "lever_controls": [] if levers is None else build_lever_controls(levers, words),
            "forecast_section": _build_forecast_section(document, view.summary, log, view, words),
            "record_section": _build_record_section(db, document, log, view, words),
            **_build_advice_context(db, view, view.clock.to_timestamp(view.summary.start), words),
        }
    return context


def _build_advice_context(db: Connection, view: HouseView, start: pd.Timestamp, words: Words) -> dict[str, Any]:
    if isinstance(view.advice, Withholding):
        cautions = [format_caution(caution, start, words) for caution in view.advice.cautions]
        return {"advice_text": None, "advice_cautions": cautions, "is_advice_pending": view.advice.reason == "pending"}
    summary = AdviceSummary.from_document(json.loads(load_advice_json(db, view.house.id)))
    return {"advice_text": format_advice(summary, words)}


def _list_upload_items(db: Connection, view: HouseView, words: Words) -> list[_UploadItem]:
    items = []
    for upload_id, record, extent in iterate_extents(db, view.house.id):
        start, end = map(words.format_datetime, extent.get_span(view.clock))
        sentences = [words("dashboard.uploads.extent", count=f"{extent.reading_count:,}", start=start, end=end)]
        if record.received_at is not None:
            sentences.append(words("dashboard.uploads.received", time=view.format_time(record.received_at, words)))
        title = words.join_items(record.file_names) or words("dashboard.uploads.migrated")
        notes = [format_page_message(note, words) for note in record.notes]
        items.append(_UploadItem(upload_id, title, words.join_sentences(sentences), notes))
    return items


def _build_forecast_section(
    document: dict[str, Any], summary: ForecastSummary, log: pd.DataFrame | None, view: HouseView, words: Words
) -> _ForecastSection:
    table = pd.DataFrame(document["forecast"]).drop(columns="time").astype(float)
    start, step = view.clock.to_timestamp(summary.start), pd.Timedelta(seconds=summary.step_s)
    row_indices = summary.select_row_indices()
    table = table.set_axis(row_indices).reindex(range(row_indices[-1] + 1)).interpolate(limit_area="inside")
    table.index = pd.date_range(start + step, periods=len(table), freq=step)
    measured = table.iloc[:0] if log is None else log
    cautions, (headline, tone) = view.cautions, view.format_headline(words)
    if days := list(map(DaySummary.from_document, document.get("days", []))):
        cautions = list(map(Caution.from_document, document["caution_details"]))
        risks = list(map(Risk.from_document, document["risks"]))
        headline, week_tone = format_headline(risks, view.horizon, words, cautions, days)
        tone = tone if week_tone == TONES["unlikely"] else week_tone
    return _ForecastSection(
        cautions=[format_caution(caution, start, words) for caution in cautions],
        headline=headline,
        tone=tone,
        days=format_days(days, start, document["level"], words),
        risk_texts=[format_risk(risk, start, words) for risk in view.risks],
        charts=build_forecast_charts(table, measured, Limits(**document["limits"]), document["level"], words),
        table=build_summary_table(table, select_main_quantities(table), start, MAX_TABLE_ROW_COUNT, words),
    )


def _build_record_section(
    db: Connection, document: dict[str, Any], log: pd.DataFrame | None, view: HouseView, words: Words
) -> _RecordSection:
    """Show the scores of issued forecasts or, until there are some, those from the model's training."""
    totals = load_score_totals(db, view.house.id, RECORD_DAY_COUNT)
    if not totals:
        return _RecordSection(pd.DataFrame(document["record"]).set_index("target").astype(float))
    scored_targets = sorted({total.target for total in totals})
    targets = [name for name in view.status.last_readings if name in scored_targets] or scored_targets
    all_sums = [add_error_sums(total.sums for total in totals if total.target == target) for target in targets]
    errors = pd.DataFrame(
        [[float(sums.mae), float(sums.persistence_mae), float(sums.coverage)] for sums in all_sums],
        index=pd.Index(targets, name="target"),
        columns=["mae", "persistence_mae", "coverage"],
    )
    return _RecordSection(
        errors=errors,
        day_count=max(total.day_count for total in totals),
        lead_table=_build_lead_table(totals, targets, words),
        last_scored_chart=None if log is None else _build_last_scored_chart(db, log, document["level"], view, words),
    )


def _build_lead_table(totals: list[ScoreTotal], targets: list[str], words: Words) -> _Table:
    """Tabulate the error by band of lead times, with that of persistence in parentheses."""
    cells = {}
    for total in totals:
        mae, persistence_mae = (
            words.format_value(total.target, float(error), difference=True)
            for error in (total.sums.mae, total.sums.persistence_mae)
        )
        cells[total.lead_hours, total.target] = f"{mae} ({persistence_mae})"
    scored_bands = {total.lead_hours for total in totals}
    rows = [
        [words("dashboard.record.lead", start=start, end=end), *(cells.get((end, target), "") for target in targets)]
        for start, end in zip((0, *RECORD_BAND_HOURS), RECORD_BAND_HOURS, strict=False)
        if end in scored_bands
    ]
    return [words("dashboard.record.lead_heading"), *map(words.format_heading, targets)], rows


def _build_last_scored_chart(
    db: Connection, log: pd.DataFrame, level: float, view: HouseView, words: Words
) -> Chart | None:
    """Draw the first target of the latest scored forecast over what was then measured."""
    if (forecast := load_last_scored_forecast(db, view.house.id)) is None:
        return None
    table = forecast.to_frame(view.clock).iloc[:, : len(BAND_SUFFIXES)]
    measured = log.loc[table.index[0] : table.index[-1]]
    if measured.empty:
        return None
    target, chart = next(iter(build_forecast_charts(table, measured, Limits(), level, words).items()))
    start_text = words.format_datetime(view.clock.to_timestamp(forecast.start_s, forecast.wall_clock))
    title = words("dashboard.record.last_scored", name=words.get_label(target), time=start_text)
    return replace(chart, title=title, marks=[mark for mark in chart.marks if not isinstance(mark, Marker)])
