"""Weather, fetched from a mock of Open-Meteo or posted."""

import time
from email.utils import formatdate
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from cloche.durations import DAY_S, HOUR_S
from cloche.retry import ExponentialBackoff
from cloche.service import weather_fetcher
from tests.mock_server import build_met_norway_response, build_open_meteo_response, compute_temperature
from tests.service.helpers import STEPS_PER_DAY

INDOOR_COLUMNS = ["air_temp", "air_rh"]
LOCATION = {"latitude": 36.8812, "longitude": 118.7391}


@pytest.fixture
def weather_config(mock_server):
    mock_server.build_response = build_open_meteo_response
    return {"url": f"http://{mock_server.address}/v1/forecast", "api_key": "paid-key-123"}


def build_hourly_weather(recent_log, hour_count=30):
    times = pd.date_range(recent_log.index[-1], periods=hour_count, freq="h")
    return [{"time": timestamp.isoformat(), "out_temp": 5, "out_rh": 80} for timestamp in times]


def test_house_with_location_uses_and_credits_open_meteo(start_harness, weather_config, mock_server, recent_log):
    harness = start_harness(model="local", weather=weather_config)
    harness.update_settings(**LOCATION)
    harness.update_settings("west", latitude=36.879, longitude=118.741)
    for _ in range(2):
        harness.service.weather_fetcher.fetch_due_locations()
    (query,) = [request["query"] for request in mock_server.requests]
    assert (query["latitude"], query["longitude"], query["apikey"]) == ("36.88", "118.74", "paid-key-123")
    assert (query["past_days"], query["forecast_days"]) == ("92", "9")

    stored = pd.DataFrame(harness.get_json("weather", "west")["weather"])
    times_s = np.array([pd.Timestamp(time_text).timestamp() for time_text in stored["time"]])
    has_temperature, has_radiation = stored["out_temp"].notna(), stored["out_radiation"].notna()
    np.testing.assert_allclose(stored["out_temp"][has_temperature], compute_temperature(times_s[has_temperature]))
    np.testing.assert_allclose(
        stored["out_radiation"][has_radiation], (times_s[has_radiation] + HOUR_S / 2) % DAY_S / HOUR_S
    )
    assert set(stored["out_wind"].dropna()) == {2}

    harness.post_and_run_jobs(recent_log[INDOOR_COLUMNS].iloc[-4 * STEPS_PER_DAY :])
    forecast = harness.get_json("forecast")
    assert (forecast["used_weather"], forecast["weather"]["state"]) == (True, "used")
    assert "Open-Meteo" in forecast["weather"]["credit"]
    assert "Weather data by Open-Meteo.com" in harness.client.get("/houses/east").text

    harness.execute_sql("UPDATE weather SET issued = issued - 2 * 86400")
    harness.run_jobs()
    forecast = harness.get_json("forecast")
    assert (forecast["used_weather"], forecast["weather"]["state"]) == (False, "stale")
    assert "over a day old" in forecast["notes"][-1]


def test_met_norway_is_used_credited_and_not_asked_before_expiry(start_harness, mock_server, recent_log):
    mock_server.build_response = lambda query: build_met_norway_response(query, mock_server.request_headers)
    config = {"provider": "met-norway", "contact": "grower@example.com", "url": f"http://{mock_server.address}/"}
    harness = start_harness(model="local", weather=config)
    for house in ("west", "east"):
        harness.update_settings(house, **LOCATION)
        harness.service.weather_fetcher.fetch_due_locations()
    assert len(mock_server.requests) == 1
    log = recent_log[INDOOR_COLUMNS].iloc[-4 * STEPS_PER_DAY :]
    harness.post_and_run_jobs(log.shift(freq=pd.Timestamp.now(log.index.tz).floor("10min") - log.index[-1]))
    weather = harness.get_json("forecast")["weather"]
    assert (weather["state"], weather["credit"]) == ("used", "Weather data by MET Norway (CC BY 4.0)")
    assert (
        '"https://api.met.no/" rel="noreferrer">Weather data by MET Norway' in harness.client.get("/houses/east").text
    )


def test_house_without_location_sends_no_request(start_harness, weather_config, mock_server, recent_log):
    harness = start_harness(weather=weather_config)
    harness.post_and_run_jobs(recent_log[INDOOR_COLUMNS].iloc[-450:])
    harness.service.weather_fetcher.fetch_due_locations()
    assert (mock_server.requests, harness.get_json("forecast")["weather"]) == ([], {"state": "none"})


@pytest.mark.parametrize(
    ("mock_response", "expected_detail"),
    [
        ((400, {"error": True, "reason": "The key paid-key-123 is invalid."}), "400: The key … is invalid."),
        ((429, {"error": True, "reason": "Daily API request limit exceeded."}), "429: Daily API"),
        ((502, b"<html>"), "502: Bad Gateway"),
        ((200, b"<html>"), "no forecast"),
        ((200, {"hourly": {"time": [0]}}), "no forecast"),
        (None, "did not answer within 0.3 s"),
    ],
)
def test_forecast_continues_and_reports_weather_failure(
    start_harness, weather_config, mock_server, recent_log, caplog, mock_response, expected_detail
):
    mock_server.build_response = lambda query: mock_response or (time.sleep(3), (200, {}))[1]
    harness = start_harness(weather=weather_config | {"timeout_s": 15 if mock_response else 0.3})
    harness.update_settings(**LOCATION)
    for _ in range(2):
        harness.service.weather_fetcher.fetch_due_locations()
    assert len(mock_server.requests) <= 1  # The second attempt falls in the backoff.
    harness.post_and_run_jobs(recent_log[INDOOR_COLUMNS].iloc[-450:])
    assert "from the log alone" in harness.get_json("forecast")["notes"][-1]
    assert expected_detail in harness.get_json()["weather_problem"]
    assert "paid-key" not in caplog.text + harness.client.get("/houses/east").text


def test_failed_fetch_is_retried(start_harness, weather_config, mock_server, monkeypatch):
    monkeypatch.setattr(weather_fetcher, "BACKOFF", ExponentialBackoff(0, 0))
    harness = start_harness(weather=weather_config)
    harness.update_settings(**LOCATION)
    for mock_server.build_response in (lambda query: (429, {}), build_open_meteo_response):
        harness.service.weather_fetcher.fetch_due_locations()
    assert (harness.get_json()["weather_problem"], harness.get_json("weather")["source"]) == (None, "open-meteo")


@pytest.mark.parametrize(
    ("build_header", "expected_delay_s"),
    [
        (lambda: "7200", 7200),
        (lambda: formatdate(time.time() + 7200, usegmt=True), 7200),
        (lambda: "9" * 400, DAY_S),
        (lambda: "1", 60),
        (lambda: "soon", 60),
    ],
)
def test_retry_after_delays_next_request(
    start_harness, weather_config, mock_server, monkeypatch, build_header, expected_delay_s
):
    mock_server.build_response = lambda query: (429, {"error": True}, ("Retry-After", build_header()))
    harness = start_harness(weather=weather_config)
    harness.update_settings(**LOCATION)
    request_counts = []
    for elapsed_s in (0, expected_delay_s - 30, expected_delay_s + 1):
        monkeypatch.setattr(weather_fetcher, "time", SimpleNamespace(time=time.time, monotonic=elapsed_s.__float__))
        harness.service.weather_fetcher.fetch_due_locations()
        request_counts.append(len(mock_server.requests))
    assert request_counts == [1, 1, 2]


@pytest.mark.parametrize(
    ("reason", "expected_request_count"),
    [("The supplied API key is invalid.", 1), ("No data is available for this location", 2)],
)
def test_invalid_key_suspends_every_location(
    start_harness, weather_config, mock_server, monkeypatch, reason, expected_request_count
):
    monkeypatch.setattr(weather_fetcher, "REQUEST_INTERVAL_S", 0)
    mock_server.build_response = lambda query: (400, {"error": True, "reason": reason})
    harness = start_harness(weather=weather_config)
    harness.update_settings(**LOCATION)
    harness.update_settings("west", latitude=52, longitude=5)
    harness.service.weather_fetcher.fetch_due_locations()
    assert len(mock_server.requests) == expected_request_count
    assert all(reason in harness.get_json(house=house)["weather_problem"] for house in ("east", "west"))


def test_posted_weather_changes_forecast_and_later_weather_is_not_scored(start_harness, recent_log):
    harness, log = start_harness(model="local"), recent_log[[*INDOOR_COLUMNS, "out_temp", "out_rh"]].interpolate()
    past, url = log.iloc[-5 * STEPS_PER_DAY : -150], "/api/houses/east/weather"
    harness.post_and_run_jobs(past.iloc[:-1])
    forecast_without_weather = harness.get_json("forecast")
    harness.client.post(url, json=build_hourly_weather(past, hour_count=6)).raise_for_status()
    harness.run_jobs()
    assert harness.get_json("forecast")["weather"]["state"] == "unfit"

    harness.client.post(url, json=build_hourly_weather(past)).raise_for_status()
    harness.run_jobs()
    assert harness.get_json("forecast")["used_weather"]
    assert harness.get_json("forecast")["forecast"] != forecast_without_weather["forecast"]
    harness.post_and_run_jobs(past.iloc[-1:])
    assert [stored_forecast["used_weather"] for stored_forecast in harness.get_json("forecasts")] == [True, False]
    harness.post_and_run_jobs(log.iloc[-150:])
    assert sum(score["points"] for score in harness.get_json("record")["scores"]) == STEPS_PER_DAY * len(INDOOR_COLUMNS)


@pytest.mark.parametrize(
    ("rows", "expected_detail"),
    [
        ([], "1 to 10,000 rows"),
        ([{"time": "2025-03-01T00:00Z", "out_temp": 283}], "out_temp cannot be 283"),
        ([{"time": "2025-03-01T00:00Z", "cloud": 3}], "none of out_temp"),
        ([{"time": "9000-03-01T00:00Z", "out_temp": 3}], "over a year ahead"),
    ],
)
def test_invalid_weather_is_rejected_with_its_cause(harness, rows, expected_detail):
    harness.update_settings()
    response = harness.client.post("/api/houses/east/weather", json=rows)
    assert (response.status_code, harness.client.get("/api/houses/east/weather").status_code) == (422, 404)
    assert expected_detail in response.json()["detail"]


def test_latest_issue_time_wins_regardless_of_posting_order(harness, recent_log):
    harness.update_settings()
    for issued in ("2025-03-01T06:00:00+08:00", "2025-03-01T05:00:00+08:00"):
        harness.client.post(
            f"/api/houses/east/weather?issued={issued}", json=build_hourly_weather(recent_log)
        ).raise_for_status()
    assert harness.get_json("weather")["issued"] == "2025-02-28T22:00:00Z"
