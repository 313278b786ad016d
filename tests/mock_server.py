"""A loopback HTTP server that replaces webhooks and the weather providers."""

import json
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest

from cloche.durations import DAY_S, HOUR_S

LAST_MODIFIED = "Tue, 16 Jun 2020 12:11:59 GMT"


@pytest.fixture(autouse=True)
def disabled_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def mock_server():
    """It records `requests`. `build_response(query)` returns each one's status code, JSON body and headers.

    `request_headers` are those of the latest one. A request whose JSON body satisfies `is_body_refused` gets a 403.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            request_body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            query = dict(parse_qsl(urlsplit(self.path).query))
            server.request_headers = self.headers
            status_code, body, *headers = (
                (403, {}) if server.is_body_refused(request_body) else server.build_response(query)
            )
            server.requests.append({"query": query, "body": request_body, "status": status_code})
            self.send_response(status_code)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.build_response = [], lambda query: (200, {})
        server.is_body_refused = lambda body: False
        server.address = f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # A client that timed out has closed its connection.
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def provider(mock_server, tmp_path, monkeypatch):
    """The mock, as the weather provider of the command line and of `fetch_weather`, with an empty cache."""
    mock_server.build_response = build_open_meteo_response
    monkeypatch.setenv("CLOCHE_WEATHER_URL", f"http://{mock_server.address}/v1/forecast")
    monkeypatch.setenv("CLOCHE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CLOCHE_WEATHER_API_KEY", raising=False)
    return mock_server


def compute_temperature(times_s):
    return 10 + 6 * np.sin(2 * np.pi * times_s / DAY_S) + 3 * np.sin(times_s / 1e5)


def list_open_meteo_times(query, zone_name, now_s):
    """Return the Unix times that Open-Meteo gives for `query`: whole days, at today's UTC offset. None if invalid."""
    offset_s = int(pd.Timestamp(now_s, unit="s", tz=zone_name).utcoffset().total_seconds())
    today, past_days = (int(now_s) + offset_s) // DAY_S, int(query.get("past_days", 0))
    forecast_days = int(query.get("forecast_days", 7))
    first_day, end_day = today - past_days, today + forecast_days
    if "start_date" in query:
        first_day, last_day = (int(pd.Timestamp(query[key]).timestamp()) // DAY_S for key in ("start_date", "end_date"))
        end_day = last_day + 1
    is_valid = 0 <= past_days <= 92 and 0 <= forecast_days <= 16 and first_day < end_day <= today + 16
    if not is_valid or query.get("timeformat") != "unixtime" or {"start_date", "past_days"} <= query.keys():
        return None
    return np.arange(first_day * DAY_S, end_day * DAY_S, HOUR_S) - offset_s


def build_open_meteo_response(query, zone_name="GMT"):
    """Respond as Open-Meteo's documentation specifies. The radiation is the hour of the day in UTC."""
    zone_name = zone_name if query.get("timezone") == "auto" else "GMT"
    if (times_s := list_open_meteo_times(query, zone_name, time.time())) is None:
        return 400, {"error": True, "reason": "Bad query"}
    variables = {
        "temperature_2m": compute_temperature(times_s),
        "relative_humidity_2m": 70 + 15 * np.cos(2 * np.pi * times_s / DAY_S),
        "wind_speed_10m": np.full(len(times_s), 2.0 if query.get("wind_speed_unit") == "ms" else 7.2),
        "shortwave_radiation": times_s % DAY_S / HOUR_S,
    }
    # The oldest hours of a long past are null.
    hourly = {name: [None, *variables[name].tolist()[1:]] for name in query["hourly"].split(",")}
    return 200, {"timezone": zone_name, "hourly": {"time": times_s.tolist(), **hourly}}


def build_met_norway_response(query, headers, get_temperature=compute_temperature, valid_s=1800):
    """Respond as Locationforecast 2.0's documentation specifies: hourly for 60 hours, and then 6-hourly."""
    if "." not in headers["User-Agent"].partition(" ")[2]:
        return 403, b"Forbidden"
    if any(len(query[key].partition(".")[2]) > 4 for key in ("lat", "lon")):
        return 403, b"Forbidden"
    hour_s = int(time.time()) // HOUR_S * HOUR_S
    response_headers = [("Expires", formatdate(time.time() + valid_s, usegmt=True)), ("Last-Modified", LAST_MODIFIED)]
    if headers["If-Modified-Since"] == LAST_MODIFIED:
        return 304, b"", *response_headers
    timeseries = []
    for time_s in range(hour_s, hour_s + 9 * DAY_S + 1, HOUR_S):
        if time_s < hour_s + 60 * HOUR_S or time_s % (6 * HOUR_S) == 0:
            temps = get_temperature(time_s + HOUR_S * np.arange(7)).round(1)
            instant = {"air_temperature": temps[0], "relative_humidity": 60, "wind_speed": 3, "cloud_area_fraction": 0}
            extremes = {"air_temperature_min": temps.min(), "air_temperature_max": temps.max()}
            data = {"instant": {"details": instant}, "next_6_hours": {"details": extremes}}
            timeseries.append({"time": f"{pd.Timestamp(time_s, unit='s'):%Y-%m-%dT%H:%M:%SZ}", "data": data})
    del timeseries[-1]["data"]["next_6_hours"]
    return 200, {"type": "Feature", "properties": {"timeseries": timeseries}}, *response_headers
