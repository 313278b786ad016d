"""The providers' clients, against a loopback mock server."""

import socket
import time
from datetime import date

import httpx
import numpy as np
import pandas as pd
import pytest

from cloche import InputError
from cloche.durations import DAY_S, HOUR_S
from cloche.weather.location import Location
from cloche.weather.providers.client import create_client
from cloche.weather.providers.transport import WeatherError
from tests.mock_server import (  # noqa: F401
    build_met_norway_response,
    build_open_meteo_response,
    compute_temperature,
    disabled_proxy,
    mock_server,
)

LOCATION = Location(36.88, 118.74)
MET_NORWAY = {"provider": "met-norway", "contact": "grower@example.com"}


@pytest.fixture
def open_meteo(mock_server):  # noqa: F811
    mock_server.build_response = build_open_meteo_response
    return mock_server


def fetch_from(address, **options):
    return create_client(url=f"http://{address}/v1/forecast", **options).fetch_forecast(LOCATION, 1, 2)


def test_response_is_converted_to_rows(open_meteo):
    forecast = fetch_from(open_meteo.address)
    query = open_meteo.requests[0]["query"]
    assert [query[key] for key in ("latitude", "longitude", "past_days", "forecast_days")] == [
        "36.88",
        "118.74",
        "1",
        "2",
    ]
    assert "apikey" not in query
    assert forecast.source == "open-meteo"
    assert len(forecast.rows) == 2 * (3 * 24 - 1)  # The first hour is null.
    for time_s, values in forecast.rows:
        if time_s % HOUR_S:
            assert values == {"out_radiation": (time_s + HOUR_S / 2) % DAY_S / HOUR_S}
        else:
            assert (values["out_temp"], values["out_wind"]) == pytest.approx((compute_temperature(time_s), 2))


@pytest.mark.parametrize(
    ("status_code", "reason", "is_location_specific"),
    [(400, "Bad latitude for", True), (400, "Bad key", False), (429, "Bad key", False)],
)
def test_error_response_redacts_the_api_key(open_meteo, status_code, reason, is_location_specific):
    open_meteo.build_response = lambda query: (status_code, {"reason": f"{reason} {query['apikey']}."})
    with pytest.raises(WeatherError) as raised:
        fetch_from(open_meteo.address, api_key="paid-key-123")
    assert str(raised.value) == f"Open-Meteo answered {status_code}: {reason} …."
    assert raised.value.is_location_specific == is_location_specific


def test_unreachable_server_raises_weather_error():
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(WeatherError, match=r"could not be reached|did not answer"):
            fetch_from(f"127.0.0.1:{non_listening_socket.getsockname()[1]}", timeout_s=2)


@pytest.mark.parametrize(("api_key", "prefix"), [(None, ""), ("key", "customer-")])
def test_hosts_depend_on_the_api_key_and_the_period(monkeypatch, api_key, prefix):
    urls = []
    monkeypatch.setattr(httpx, "get", lambda url, **_: urls.append(url) or httpx.Response(500))
    client = create_client(api_key=api_key)
    with pytest.raises(WeatherError):
        client.fetch_forecast(LOCATION, 1, 2)
    with pytest.raises(WeatherError):
        client.fetch_history(LOCATION, date(2023, 1, 1), date(2023, 1, 2))
    assert urls == [f"https://{prefix}{name}.open-meteo.com/v1/forecast" for name in ("api", "historical-forecast-api")]


def compute_clear_day_temperature(times_s):
    """From -4 °C at 07:00 to 8 °C at 14:00 in Beijing time. The 6-hourly times, 02:00 and 08:00, miss the low."""
    return np.interp((times_s / HOUR_S + 8) % 24, [7, 8, 14], [-4, -1, 8], period=24)


def test_met_norway_rows_are_hourly_and_keep_the_lows_between_its_times(mock_server):  # noqa: F811
    mock_server.build_response = lambda query: build_met_norway_response(
        query, mock_server.request_headers, compute_clear_day_temperature
    )
    forecast = fetch_from(mock_server.address, **MET_NORWAY, api_key="paid-key-123")
    assert mock_server.requests[0]["query"] == {"lat": "36.88", "lon": "118.74"}
    assert mock_server.request_headers["User-Agent"].endswith(" grower@example.com")
    times_s, rows = zip(*forecast.rows, strict=True)
    assert set(np.diff(times_s)) == {HOUR_S}
    frame = pd.DataFrame(rows, pd.to_datetime(times_s, unit="s", utc=True).tz_convert("Asia/Shanghai"))
    days = frame.resample("D")
    assert set(days.min()["out_temp"].iloc[1:-1]) == {-4}
    assert set(days.max()["out_temp"].iloc[1:-1]) == {8}
    assert set(frame.between_time("20:00", "04:00")["out_radiation"]) == {0}
    assert frame.at_time("12:00")["out_radiation"].between(450, 1050).all()
    assert frame["out_rh"].between(45, 80).all()


@pytest.mark.parametrize(("valid_s", "expected_statuses"), [(1800, [200]), (-1, [200, 304])])
def test_met_norway_is_not_asked_before_expiry_and_then_conditionally(mock_server, valid_s, expected_statuses):  # noqa: F811
    mock_server.build_response = lambda query: build_met_norway_response(
        query, mock_server.request_headers, valid_s=valid_s
    )
    client = create_client(**MET_NORWAY, url=f"http://{mock_server.address}/")
    first = client.fetch_forecast(LOCATION, 0, 9)
    assert client.fetch_forecast(LOCATION, 0, 9, first).rows == first.rows
    assert [request["status"] for request in mock_server.requests] == expected_statuses


@pytest.mark.parametrize(
    ("response", "expected_text"),
    [
        ((429, b"", ("Retry-After", "60")), "MET Norway answered 429: Too Many Requests."),
        ((403, b"Forbidden"), "MET Norway answered 403: Forbidden."),
        ((200, b"<html>"), "MET Norway's response held no forecast."),
        ((200, {"properties": {"timeseries": []}}), "MET Norway's response held no forecast."),
        ((200, {"properties": {"timeseries": [{"time": 3}]}}), "MET Norway's response held no forecast."),
        (None, "MET Norway did not answer within 0.2 s."),
    ],
)
def test_met_norway_failures_name_their_cause(mock_server, response, expected_text):  # noqa: F811
    mock_server.build_response = lambda query: response or (time.sleep(1), (200, {}))[1]
    with pytest.raises(WeatherError) as raised:
        fetch_from(mock_server.address, **MET_NORWAY, timeout_s=15 if response else 0.2)
    assert str(raised.value) == expected_text


@pytest.mark.parametrize("contact", [None, "", "me", "a@example.com\r\nX: y", "张三@example.com"])
def test_met_norway_requires_a_valid_contact(contact):
    with pytest.raises(InputError, match="e-mail address or website"):
        create_client("met-norway", contact=contact)
