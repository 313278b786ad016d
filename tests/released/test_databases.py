"""Service databases written by a release still open in `cloche serve`, with all their contents.

The service rewrites each house's status and forecast when it starts, so the tests wait for that and compare the
result with the release's responses. The house `failing` sends RH as a fraction, so only its temperature is forecast.
"""

import hashlib
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pandas as pd
import pytest

import cloche
from cloche.climate.limits import Limits
from cloche.report.risks import assess

RELEASED = Path(__file__).parent
HOUSES = ["autumn", "empty", "failing", "north", "untrained", "uploaded", "东棚"]
TRAINED_HOUSES = ["failing", "north", "uploaded", "东棚"]
CONFIG = 'model = "local"\nhorizon = "24h"\ntimezone = "UTC"\nworkers = 1\n[alerts]\nurls = ["{url}"]\n'


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was not met within {timeout} s."
        time.sleep(0.1)
    return result


def assert_contains(actual, expected, tolerance=1e-9, path="$"):
    """Assert that JSON value `actual` equals `expected`, except for keys that a later release added."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            assert_contains(actual[key], value, tolerance, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, tolerance, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=tolerance), path
    else:
        assert actual == expected, path


def omit_keys(document, *keys):
    return {key: value for key, value in document.items() if key not in keys}


@contextmanager
def run_webhook():
    """Yield the Apprise URL of a loopback webhook, and the list of JSON bodies that it has received."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"json://127.0.0.1:{server.server_port}/alerts", bodies
        finally:
            server.shutdown()


class RunningService:
    """`cloche serve` on a copy of the database in `fixture_directory`."""

    def __init__(self, fixture_directory, client, webhook_bodies):
        self.fixture_directory, self.client, self.webhook_bodies = fixture_directory, client, webhook_bodies
        self._responses = json.loads((fixture_directory / "responses.json").read_text("utf-8"))

    def get_actual(self, house, route=""):
        return self.client.get(f"/api/houses/{house}{route}").raise_for_status().json()

    def get_expected(self, house, route=""):
        return self._responses[f"/api/houses/{house}{route}"]

    def query_fixture(self, query, *parameters):
        uri = f"{(self.fixture_directory / 'cloche.db').as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            return connection.execute(query, parameters).fetchall()

    def is_idle(self):
        """Whether no forecast, training or alert is queued."""
        counts = re.findall(r"^cloche_(?:jobs|alerts)_waiting\S* (\S+)", self.client.get("/metrics").text, re.MULTILINE)
        assert counts
        return not any(map(float, counts))

    def has_new_forecast(self, house):
        response = self.client.get(f"/api/houses/{house}/forecast")
        old_issue_time = self._responses.get(f"/api/houses/{house}/forecast", {}).get("issued")
        return response.status_code == 200 and response.json()["issued"] != old_issue_time


@contextmanager
def run_service(fixture_directory, data_directory):
    with run_webhook() as (url, webhook_bodies), pytest.MonkeyPatch.context() as patch:
        for name in ("NO_PROXY", "no_proxy"):
            patch.setenv(name, "*")
        shutil.copyfile(fixture_directory / "cloche.db", data_directory / "cloche.db")
        (data_directory / "cloche.toml").write_text(CONFIG.format(url=url), "utf-8")
        # The outbox addresses a destination by a digest of its URL, and drops alerts that are over a day old.
        channel = hashlib.sha256(url.encode()).hexdigest()[:16]
        with closing(sqlite3.connect(data_directory / "cloche.db")) as connection, connection:
            connection.execute("UPDATE outbox SET channel = ?, created = ?", (channel, time.time()))

        stderr_path = data_directory / "stderr.txt"
        with stderr_path.open("w") as stderr:
            command = [sys.executable, "-m", "cloche", "serve", "--data", data_directory, "--port", "0"]
            process = subprocess.Popen(command, stderr=stderr)

        def read_stderr():
            return stderr_path.read_text("utf-8", errors="replace")

        def find_address():
            assert process.poll() is None, read_stderr()
            return re.search(r"http://127\.0\.0\.1:\d+", read_stderr())

        try:
            with httpx.Client(base_url=wait_until(find_address)[0], timeout=60) as client:
                service = RunningService(fixture_directory, client, webhook_bodies)
                wait_until(lambda: all(map(service.has_new_forecast, [*TRAINED_HOUSES, "untrained"])))
                wait_until(service.is_idle)
                yield service
        finally:
            process.terminate()
            process.wait(60)
        assert "Traceback" not in read_stderr()


def check_stored_data(service):
    assert sorted(house["name"] for house in service.client.get("/api/houses").json()) == HOUSES
    for house in HOUSES:
        assert service.get_actual(house, "/readings") == service.get_expected(house, "/readings")
        assert service.client.get(f"/houses/{house}").status_code == 200
    assert_contains(service.get_actual("东棚", "/weather"), service.get_expected("东棚", "/weather"))
    for house in TRAINED_HOUSES:
        for route in ("/forecasts?limit=200", "/record?days=10000"):
            actual = service.get_actual(house, route)
            # The release stopped at this house's fault. Now it gets a further forecast, scores and a training.
            if house == "failing" and isinstance(actual, list):
                actual = actual[1:]
            elif house == "failing":
                actual |= {"scores": [], "trainings": actual["trainings"][1:]}
            assert_contains(actual, service.get_expected(house, route), path=house + route)


def check_statuses(service):
    for house in ("autumn", "empty"):
        assert_contains(service.get_actual(house), service.get_expected(house), path=house)
    assert_contains(
        service.get_actual("failing"), omit_keys(service.get_expected("failing"), "forecast_start", "risks")
    )
    for house in ("north", "uploaded", "东棚"):
        # `message` has the age of the forecast. check_forecasts compares the risks.
        assert_contains(
            service.get_actual(house), omit_keys(service.get_expected(house), "message", "risks"), path=house
        )
    [training] = service.get_actual("untrained", "/record")["trainings"]
    assert (training["model"], training["outcome"]) == ("yesterday", "first")


def check_forecasts(service):
    assert [risk["kind"] for risk in service.get_actual("failing", "/forecast")["risks"]] == ["cold", "heat"]
    for house in ("north", "uploaded", "东棚"):
        actual, expected = service.get_actual(house, "/forecast"), service.get_expected(house, "/forecast")
        assert_contains(actual, omit_keys(expected, "issued", "summary", "risks"), tolerance=0.05, path=house)
        assert [risk["kind"] for risk in actual["risks"]] == [risk["kind"] for risk in expected["risks"]]
        chances = {risk["kind"]: risk["chance"] for risk in actual["risks"]}
        assert chances == pytest.approx(compute_fixture_chances(service, house), abs=0.003)


def compute_fixture_chances(service, house):
    """Assess the release's model, readings and limits in Python. Its own chances came from other sample paths."""

    def build_frame(rows):
        frame = pd.DataFrame(rows)
        return frame.set_index(pd.to_datetime(frame.pop("time")))

    [(model_file,)] = service.query_fixture("SELECT file FROM models JOIN houses ON id = house WHERE name = ?", house)
    log, weather = build_frame(service.get_expected(house, "/readings")), None
    if house == "东棚":
        log["air_temp"] = (log.pop("T1") - 32) / 1.8
        weather = build_frame(service.get_expected(house, "/weather")["weather"])
        rows = service.query_fixture("SELECT time, fields FROM outdoors")
        past = pd.DataFrame.from_dict({time_s: json.loads(fields) for time_s, fields in rows}, "index")
        log = log.join(past.set_axis(pd.to_datetime(past.index, unit="s", utc=True).tz_convert(log.index.tz)))
    forecast = cloche.Model.from_bytes(model_file).forecast(log, weather)
    limits = Limits(**service.get_expected(house, "/forecast")["limits"])
    return {risk.kind: risk.chance for risk in assess(forecast, limits, log)}


def check_models_are_not_retrained(service):
    models = dict(service.query_fixture("SELECT name, file FROM models JOIN houses ON houses.id = house"))
    assert sorted(models) == TRAINED_HOUSES
    for house, model_file in models.items():
        is_replaced = house == "failing" and service.get_actual(house, "/record")["trainings"][0]["outcome"] != "kept"
        assert is_replaced or service.client.get(f"/api/houses/{house}/model").content == model_file


def check_queued_alerts_are_delivered_once(service):
    queued = [json.loads(alert) for (alert,) in service.query_fixture("SELECT alert FROM outbox ORDER BY id")]
    assert queued
    delivered = [(body["title"], body["message"]) for body in service.webhook_bodies]
    assert delivered == [(alert["title"], alert["message"]) for alert in queued]


def check_open_episodes_continue(service):
    """New cold readings end the stored `silent` episode, and escalate the stored `cold` one."""
    service.webhook_bodies.clear()
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    readings = [{"time": (hour - timedelta(hours=age)).isoformat(), "air_temp": 5 + age / 10} for age in range(6)]
    service.client.post("/api/houses/north/readings", json=readings).raise_for_status()
    wait_until(lambda: service.webhook_bodies and service.is_idle())

    forecast = service.get_actual("north", "/forecast")
    assert not forecast["stale"]
    assert {risk["kind"]: risk["chance"] for risk in forecast["risks"]}["cold"] > 0.9
    assert [body["type"] for body in service.webhook_bodies] == ["warning", "success"]
    assert service.get_actual("north")["alerts"] == ["cold"]
    actual, expected = (
        [(alert["episode"], alert["kind"], alert["opened"]) for alert in get("north", "/record?days=10000")["alerts"]]
        for get in (service.get_actual, service.get_expected)
    )
    assert actual == expected


def check_upload_can_be_replaced(service):
    """The stored upload is recognised and undone, which restores the 10 readings that it overwrote."""
    files = {"file": ("upload.csv", (service.fixture_directory / "upload.csv").read_bytes())}
    response = service.client.post("/api/houses/uploaded/upload", params={"timezone": "UTC"}, files=files)
    assert response.raise_for_status().json()["removed"] == 18
    before = service.get_expected("uploaded", "/readings")[:90]
    after = {reading["time"]: reading for reading in service.get_actual("uploaded", "/readings")}
    changes = [after[reading["time"]]["air_temp"] - reading["air_temp"] for reading in before]
    assert changes == pytest.approx([0] * 80 + [-0.5] * 10)


# One test for each database: the service takes seconds to start, and the last checks change its state.
@pytest.mark.parametrize("schema", [1, 2])
def test_database_opens_with_all_its_contents(schema, tmp_path):
    with run_service(RELEASED / f"database-{schema}", tmp_path) as service:
        assert service.query_fixture("PRAGMA user_version") == [(schema,)]
        check_stored_data(service)
        check_statuses(service)
        check_forecasts(service)
        check_models_are_not_retrained(service)
        check_queued_alerts_are_delivered_once(service)
        check_open_episodes_continue(service)
        if schema >= 2:
            check_upload_can_be_replaced(service)
