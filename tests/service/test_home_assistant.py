"""What Home Assistant shows: the discovery messages' templates, rendered on the state that Mosquitto delivers."""

import json
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from cloche.report.words import Words
from cloche.service.alerts.watch_state import WatchState
from cloche.service.mqtt import publisher
from cloche.service.mqtt.home_assistant import build_state
from cloche.service.mqtt.publisher import build_forecast_payload
from tests.service.broker import create_broker, render_entities  # noqa: F401

LIMITS = {"cold": -10, "heat": 60, "humid": None, "condensation": None, "dry": None}


@pytest.fixture
def harness(broker, start_harness, monkeypatch):
    monkeypatch.setattr(publisher, "REPUBLISH_DELAY_S", 0)
    broker.start()
    harness = start_harness(mqtt={"host": "127.0.0.1", "port": broker.port})
    harness.service.mqtt_client.start()
    broker.wait_until_online()
    harness.update_settings(limits=LIMITS)
    yield harness
    harness.service.mqtt_client.stop()


def test_all_clear_is_withdrawn_when_a_caution_leaves_the_risk_undecided(harness, broker, recent_log):
    log = recent_log[["air_temp"]].interpolate().iloc[-20 * 144 :]
    harness.post_and_run_jobs(log)
    values = render_entities(broker, lambda state: state["verdict"] == "unlikely")
    assert [values[name] for name in ("cold_chance", "cold_alert", "unwatched", "cautions")] == ["0", "OFF", "OFF", "0"]

    harness.post_and_run_jobs(log.iloc[-12:] - 1.2 * np.arange(12)[:, None])
    values = render_entities(broker, lambda state: state["cautions"])
    assert [values[name] for name in ("verdict", "cold_chance", "cold_alert")] == ["cannot_tell", "None", "None"]
    assert json.loads(values["cautions.attributes"])["cautions"] == harness.get_json("forecast")["caution_details"]
    forecast = broker.wait_for_payload("cloche/east/forecast", lambda forecast: forecast["cautions"])
    assert list(forecast)[:3] == ["verdict", "cautions", "caution_details"]
    assert {(risk["grade"], risk["chance"]) for risk in forecast["risks"]} == {("cannot_tell", None)}


def test_house_without_recognized_temperature_shows_as_not_watched(harness, broker):
    harness.post_and_run_jobs({"time": pd.Timestamp.now("UTC").isoformat(), "Kanal 1": 1.2})
    values = render_entities(broker, lambda state: state["watch"]["reason"] == "no_temperature")
    assert [values[name] for name in ("unwatched", "verdict", "cold_alert")] == ["ON", "cannot_tell", "None"]
    assert "Kanal 1" in json.loads(values["unwatched.attributes"])["message"]


def test_all_clear_is_withdrawn_when_readings_stop_and_alerts_are_off(harness, broker, recent_log, monkeypatch):
    harness.update_settings(alerts=False)
    harness.post_and_run_jobs(recent_log[["air_temp"]].interpolate().iloc[-20 * 144 :])
    render_entities(broker, lambda state: state["verdict"] == "unlikely")
    monkeypatch.setattr(publisher, "time", SimpleNamespace(time=lambda: time.time() + 3 * 3600))
    harness.service._publisher.refresh_houses()
    values = render_entities(broker, lambda state: state["watch"]["reason"] == "silent")
    assert [values[name] for name in ("unwatched", "verdict", "cold_alert")] == ["ON", "cannot_tell", "None"]
    assert broker.wait_for_payload("cloche/east/forecast", lambda payload: payload["stale"])["verdict"] == "cannot_tell"


def test_week_has_its_own_entities_and_leaves_those_of_the_first_day(harness, broker, recent_log):
    harness.update_settings(horizon="7d")
    harness.post_and_run_jobs(recent_log[["air_temp"]].interpolate().iloc[-20 * 144 :])
    values = render_entities(broker, lambda state: state["days"])
    assert [values[name] for name in ("verdict", "cold_chance", "cold_alert")] == ["unlikely", "0", "OFF"]
    # There is no weather forecast, so the later days are unknown.
    assert [values[name] for name in ("week_verdict", "week_first_cold", "cold_ahead")] == [
        "cannot_tell",
        "None",
        "None",
    ]
    days, expected_days = json.loads(values["week_verdict.attributes"])["days"], harness.get_json("forecast")["days"]
    assert [day["date"] for day in days] == [day["date"] for day in expected_days]
    assert days[3]["cold_chance"] is None
    assert float(values["week_low"]) == round(min(day["low"]["value"] for day in expected_days if day["low"]), 1)
    hours = pd.DatetimeIndex([row["time"] for row in json.loads(values["issued.attributes"])["hourly"]])
    assert len(hours) > 48
    assert (np.diff(hours) == pd.Timedelta(hours=1)).all()
    assert all(len(text.encode()) < 16_384 for text in values.values())


def test_open_alert_is_on_without_a_forecast():
    assert build_state(None, 600, ["cold"], WatchState(), Words())["cold_alert"] is True


@pytest.mark.parametrize(("is_stale", "watch"), [(True, WatchState()), (False, WatchState("silent"))])
def test_stale_or_unwatched_forecast_gives_no_all_clear(is_stale, watch):
    risks = [{"kind": "cold", "chance": 0.01, "grade": "unlikely"}]
    payload = build_forecast_payload({"stale": is_stale, "verdict": "unlikely", "risks": risks}, watch)
    assert (payload["verdict"], payload["risks"][0]["chance"]) == ("cannot_tell", None)


def test_attributes_of_a_week_fit_in_the_recorder():
    columns = [target + suffix for target in ("air_temp", "air_rh", "co2") for suffix in ("", "_lower", "_upper")]
    times = pd.date_range("2025-03-01", periods=7 * 24, freq="h", tz="Asia/Shanghai")
    rows = [{"time": timestamp.isoformat()} | dict.fromkeys(columns, 123.456) for timestamp in times]
    forecast = {"stale": False, "issued": None, "forecast": rows, "caution_details": [{"text": "温" * 500}] * 20}
    state = build_state(forecast, 3600, [], WatchState(), Words())
    assert state["hourly"][:48] == rows[:48]
    assert all(8000 < len(json.dumps({key: state[key]})) < 16_384 for key in ("hourly", "cautions"))
