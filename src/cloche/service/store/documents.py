"""The schema of the JSON documents in the database.

Every stored key is a string literal in this module, so renaming a Python field changes no stored data. A released key
is never renamed, and a key that is added later is decoded with a default.

    houses.settings    HouseSettings      only the values that differ from their defaults; also `SenderIds`
    models.remit       ModelSpec
    latest.status      HouseStatus
    latest.outline     ForecastSummary    with the formats of `Risk`, `Caution` and `DaySummary`
    advice.run         AdviceRun
    uploads.options    UploadOptions
    outbox.alert       Alert              also the payload of the MQTT topic `alert`
    episodes.alert     Alert

`latest.forecast` and `advice.document` are the HTTP API's. The other JSON columns are keyed by data, such as field
names and times, and are described in the migrations.
"""

import json
from typing import Any

from pydantic_core import from_json, to_json

from cloche.messages import Message
from cloche.service.houses import AdviceSettings, HouseSettings, ReadingSettings, format_house_message
from cloche.service.notifications import Alert
from cloche.service.readings import UploadOptions
from cloche.service.status import AdviceRun, ForecastSummary, HouseStatus, LastReading, ModelSpec

type Document = dict[str, Any]

SETTINGS_FIELD_BY_KEY = frozendict(
    {
        "crop": "crop",
        "stage": "stage",
        "limits": "limits",
        "alerts": "alerts",
        "timezone": "timezone",
        "latitude": "latitude",
        "longitude": "longitude",
        "model": "model",
        "horizon": "horizon",
        "step": "step",
        "columns": "columns",
        "units": "units",
        "price": "price",
        "area": "area",
        "advice": "advice",
    }
)
"""The field of `HouseSettings` for each stored key."""


def encode_settings(settings: HouseSettings) -> str:
    key_by_field = {field: key for key, field in SETTINGS_FIELD_BY_KEY.items()}
    values = settings.model_dump(exclude_defaults=True)
    if (advice := settings.advice) is not None:
        values["advice"] = {
            "vary": advice.vary,
            "preserve_mean_temperature": advice.preserve_mean_temperature,
            "max_chance": advice.max_chance,
        }
    return json.dumps({key_by_field[field]: value for field, value in values.items()})


def decode_settings(text: str) -> HouseSettings:
    document = json.loads(text)
    values = {field: document[key] for key, field in SETTINGS_FIELD_BY_KEY.items() if key in document}
    if advice := values.get("advice"):
        values["advice"] = AdviceSettings.model_construct(
            vary=advice["vary"],
            preserve_mean_temperature=advice["preserve_mean_temperature"],
            max_chance=advice["max_chance"],
        )
    # Settings were validated when they were saved. One that has become invalid must fail only its own house's jobs.
    return HouseSettings.model_construct(**values)


def encode_model_spec(spec: ModelSpec) -> str:
    return _dump_json(_build_spec_document(spec))


def decode_model_spec(text: str) -> ModelSpec:
    return _parse_spec_document(from_json(text))


def _build_spec_document(spec: ModelSpec) -> Document:
    settings = spec.reading_settings
    return {
        "model": spec.model_name,
        "horizon": spec.horizon,
        "step_s": spec.step_s,
        "reading": {"columns": settings.columns, "units": settings.units, "zone": settings.zone_name},
        "columns": spec.columns,
    }


def _parse_spec_document(document: Document) -> ModelSpec:
    settings = document["reading"]
    return ModelSpec(
        model_name=document["model"],
        horizon=document["horizon"],
        step_s=document["step_s"],
        reading_settings=ReadingSettings(
            columns=settings["columns"], units=settings["units"], zone_name=settings["zone"]
        ),
        columns=document["columns"],
    )


def encode_status(status: HouseStatus) -> str:
    problem, spec = status.problem, status.requested_spec
    return _dump_json(
        {
            "log_end": status.log_end,
            "moved": status.log_end_changed_at,
            "step_s": status.step_s,
            "needed_s": status.required_history_s,
            "found_s": status.available_history_s,
            "last_readings": {target: [last.time, last.value] for target, last in status.last_readings.items()},
            "strays": status.future_reading_count,
            # 0.2.0 opens the same schema version, and reads only the English text.
            "problem": problem and format_house_message(problem),
            "problem_message": problem and problem.to_document(),
            "wanted": spec and _build_spec_document(spec),
        }
    )


def decode_status(text: str) -> HouseStatus:
    document = from_json(text)
    return HouseStatus(
        log_end=document["log_end"],
        log_end_changed_at=document.get("moved"),
        step_s=document["step_s"],
        required_history_s=document["needed_s"],
        available_history_s=document["found_s"],
        last_readings={
            target: LastReading(time=time, value=value) for target, (time, value) in document["last_readings"].items()
        },
        future_reading_count=document["strays"],
        problem=_parse_problem(document),
        requested_spec=document["wanted"] and _parse_spec_document(document["wanted"]),
    )


def _parse_problem(status_document: Document) -> Message | None:
    if message_document := status_document.get("problem_message"):
        return Message.from_document(message_document)
    # 0.2.0 stored the English text as `problem` and, for five problems, a phrase key with its values as `cause`.
    match status_document.get("cause"):
        case ["dashboard.cause.no_target", {"names": names}]:
            return Message("service.no_target", names=names)
        case ["dashboard.cause.impossible", {"names": names}]:
            return Message("service.impossible_readings", names=names)
        case ["dashboard.cause.unit", {"name": name, "low": low, "high": high, "unit": unit}]:
            return Message("service.suspect_unit", name=name, low=float(low), high=float(high), unit=unit)
        case ["dashboard.cause.sparse", {"hours": hours}]:
            return Message("service.sparse_readings", hours=float(hours))
        case ["dashboard.cause.future", _]:
            return Message("service.only_future_readings")
    return Message(text) if (text := status_document["problem"]) else None


def encode_forecast_summary(summary: ForecastSummary) -> str:
    return _dump_json(
        {
            "issued": summary.issued_at,
            "start": summary.start,
            "end": summary.end,
            "step_s": summary.step_s,
            "weather": summary.weather_state,
            "risks": summary.risk_documents,
            "moved": summary.log_end_changed_at,
            "cautions": summary.caution_documents,
            "days": summary.day_documents,
        }
    )


def decode_forecast_summary(text: str) -> ForecastSummary:
    document = from_json(text)
    return ForecastSummary(
        issued_at=document["issued"],
        start=document["start"],
        end=document["end"],
        step_s=document["step_s"],
        weather_state=document["weather"],
        risk_documents=document["risks"],
        caution_documents=document.get("cautions", []),
        log_end_changed_at=document.get("moved"),
        day_documents=document.get("days", []),
    )


def encode_advice_run(run: AdviceRun) -> str:
    return _dump_json(
        {
            "issued": run.issued_at,
            "expires": run.expires_at,
            "chances": run.chances,
            "cautions": run.caution_documents,
            "problem": run.problem and run.problem.to_document(),
        }
    )


def decode_advice_run(text: str) -> AdviceRun:
    document = from_json(text)
    return AdviceRun(
        issued_at=document["issued"],
        expires_at=document["expires"],
        chances=document["chances"],
        caution_documents=document["cautions"],
        problem=document["problem"] and Message.from_document(document["problem"]),
    )


def encode_upload_options(options: UploadOptions) -> str:
    defaults = {"columns": options.default_columns, "units": options.default_units}
    return json.dumps(
        {
            "columns": options.columns,
            "units": options.units,
            "date_order": options.date_order,
            "decimal": options.decimal,
            "encoding": options.encoding,
            "timezone": options.timezone,
            "house": options.house,
            "like": {"options": {key: values for key, values in defaults.items() if values}},
        }
    )


def decode_upload_options(text: str) -> UploadOptions:
    document = json.loads(text)
    defaults = document["like"]["options"]
    return UploadOptions(
        columns=document["columns"],
        units=document["units"],
        date_order=document["date_order"],
        decimal=document["decimal"],
        encoding=document["encoding"],
        timezone=document["timezone"],
        house=document["house"],
        default_columns=defaults.get("columns", {}),
        default_units=defaults.get("units", {}),
    )


def encode_alert(alert: Alert) -> str:
    document = {
        "episode": alert.episode_id,
        "house": alert.house_name,
        "kind": alert.kind,
        "state": alert.state,
        "time": alert.time,
        "title": alert.title,
        "message": alert.message,
        "risk": alert.risk_document,
        "reading": alert.reading,
        "severity": alert.severity,
        "cautions": alert.caution_documents,
    }
    return json.dumps(document, ensure_ascii=False)


def decode_alert(text: str) -> Alert:
    document = json.loads(text)
    return Alert(
        episode_id=document["episode"],
        house_name=document["house"],
        kind=document["kind"],
        state=document["state"],
        time=document["time"],
        title=document["title"],
        message=document["message"],
        risk_document=document["risk"],
        reading=document.get("reading"),
        severity=document.get("severity", 0),
        caution_documents=document.get("cautions", []),
    )


def _dump_json(document: Document) -> str:
    return to_json(document, inf_nan_mode="null").decode()
