"""The JSON in the database. The texts here are as 0.2.0 wrote them, so they are never edited."""

import json

import pytest

from cloche.messages import Message, Option
from cloche.service.houses import HouseSettings
from cloche.service.status import HouseStatus
from cloche.service.store import documents

SPEC = (
    '{"model":"local","horizon":"24h","step_s":3600,'
    '"reading":{"columns":{"air_temp":"T1"},"units":{"air_temp":"F"},"zone":"Asia/Shanghai"},"columns":["air_temp"]}'
)
STATUS = (
    '{"log_end":7200.0,"moved":7230.0,"step_s":3600,"needed_s":172800.0,"found_s":381600.0,'
    f'"last_readings":{{"air_temp":[7200.0,22.5]}},"strays":2,"problem":null,"cause":null,"wanted":{SPEC}}}'
)
SETTINGS = (
    '{"crop": "tomato", "stage": "flowering", "limits": {"cold": 14.0, "dry": null}, "alerts": false, '
    '"timezone": "Asia/Shanghai", "latitude": 36.9, "longitude": 118.7, "model": "local", "step": "1h", '
    '"columns": {"air_temp": "T1"}, "units": {"air_temp": "F"}}'
)
SUMMARY = '{"issued":7231.0,"start":7200.0,"end":93600.0,"step_s":3600,"weather":"used","risks":[],"moved":7230.0}'
UPLOAD_OPTIONS = (
    '{"columns": {"air_temp": ["T2"]}, "units": {"air_rh": "%"}, "date_order": "dmy", "decimal": "comma", '
    '"encoding": "gbk", "timezone": "UTC", "house": "2", "like": {"options": {"units": {"air_temp": "F"}}}}'
)
ALERT = (
    '{"episode": 1, "house": "东棚", "kind": "silent", "state": "alert", "time": "2026-03-22T11:00:30+00:00", '
    '"title": "东棚: No readings", "message": "Nothing usable has come.", "risk": null}'
)


@pytest.mark.parametrize(
    ("text", "decode", "encode"),
    [
        (SETTINGS, documents.decode_settings, documents.encode_settings),
        (SPEC, documents.decode_model_spec, documents.encode_model_spec),
        (SUMMARY, documents.decode_forecast_summary, documents.encode_forecast_summary),
        (UPLOAD_OPTIONS, documents.decode_upload_options, documents.encode_upload_options),
        (ALERT, documents.decode_alert, documents.encode_alert),
    ],
    ids=["settings", "spec", "summary", "upload options", "alert"],
)
def test_released_document_round_trips(text, decode, encode):
    expected, actual = json.loads(text), json.loads(encode(decode(text)))
    assert {key: actual[key] for key in expected} == expected
    assert not any(actual[key] for key in actual.keys() - expected.keys())  # A later release's keys are empty.


def test_released_status_round_trips():
    expected = json.loads(STATUS.replace('"cause"', '"problem_message"'))
    assert json.loads(documents.encode_status(documents.decode_status(STATUS))) == expected


def test_every_house_setting_has_a_stored_key():
    assert sorted(documents.SETTINGS_FIELD_BY_KEY.values()) == sorted(HouseSettings.model_fields)


def test_problem_is_stored_as_a_message():
    status = HouseStatus(problem=Message("service.weather_unfit", cause=Option("units", "F", key="air_temp")))
    assert documents.decode_status(documents.encode_status(status)) == status


@pytest.mark.parametrize(
    ("cause", "english", "chinese"),
    [
        (["dashboard.cause.no_target", {"names": "a, b"}], "found among: a, b.", "没有找到气温"),
        (["dashboard.cause.impossible", {"names": "co2"}], "Every reading of co2", "co2 的读数"),
        (
            ["dashboard.cause.unit", {"name": "air_temp", "low": "50", "high": "57.2", "unit": "°C"}],
            "from 50 to 57.2 for a day",
            "50 到 57.2",
        ),
        (["dashboard.cause.sparse", {"hours": "3"}], "every 3 h", "3 小时"),
        (["dashboard.cause.future", {}], "dated in the future", "都在未来"),
        (None, "Stored {text}.", "Stored {text}."),
    ],
)
def test_released_problem_is_formatted_in_both_languages(cause, english, chinese):
    text = json.dumps(json.loads(STATUS) | {"problem": "Stored {text}.", "cause": cause})
    problem = documents.decode_status(text).problem
    assert english in problem.format("en")
    assert chinese in problem.format("zh")
