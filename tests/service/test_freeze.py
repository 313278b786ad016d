"""A freeze ends in a delivered alert, whatever else is wrong. Readings go in by HTTP, and alerts out to a webhook."""

import math
import random
import socket
import threading
import time
from datetime import UTC, datetime

import httpx
import numpy as np
import pytest
import uvicorn

from cloche.cautions import Caution, CautionKind
from cloche.durations import DAY_S, HOUR_S
from cloche.messages import Message
from cloche.retry import ExponentialBackoff
from cloche.service.alerts import delivery, monitor
from cloche.service.alerts.severity import compute_severity
from cloche.service.alerts.watch_state import load_watch_state
from cloche.service.errors import JobError
from cloche.service.jobs import scheduler
from cloche.service.status import ForecastSummary
from cloche.service.store.alerts import list_open_episodes
from cloche.service.store.houses import find_house_by_name
from cloche.service.store.latest import load_forecast_summary, save_latest_forecast
from tests.service.helpers import wait_until

STEP_S = 600
FREEZE = np.linspace(27, -6, 37).round(1).tolist()
"""Six hours of readings."""
ONLY_TEMPERATURE_LIMITS = dict.fromkeys(["humid", "condensation", "dry"])


def compute_normal_temperature(time_s):
    return round(24 + 3 * math.sin(2 * math.pi * time_s / DAY_S) + 0.2 * math.sin(time_s / 1000), 2)


class Greenhouse:
    """A sender, and a service on a loopback port. They share a simulated clock, which starts at 18:00 UTC."""

    def __init__(self, start_harness, webhook, monkeypatch):
        self.now = (time.time() // DAY_S + 1) * DAY_S + 18 * HOUR_S
        monkeypatch.setattr(time, "time", lambda: self.now)
        self.webhook, self.url = webhook, f"json://{webhook.address}/hook"
        self.clock_error_s = 0
        self._start_harness = start_harness
        self._start([self.url])
        self.harness.update_settings(limits=ONLY_TEMPERATURE_LIMITS)

    def restart(self, *urls):
        self.stop()
        self._start(urls or [self.url])

    def _start(self, urls):
        self.harness = self._start_harness(timezone="UTC", alerts={"urls": urls})
        self.monitor = self.harness.service.alert_monitor
        self.monitor.start()
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server = uvicorn.Server(uvicorn.Config(self.harness.client.app, log_config=None, ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()
        self.harness.client = httpx.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60, verify=False
        )

    def stop(self):
        self.harness.client.close()
        self._server.should_exit = True
        self._thread.join()
        self.monitor.stop()

    def send_history(self, day_count, field="air_temp", **other_fields):
        times = np.arange(self.now - day_count * DAY_S, self.now + 1, STEP_S) + self.clock_error_s
        records = [
            {"time": time_s, field: compute_normal_temperature(time_s)}
            | {name: compute(time_s) for name, compute in other_fields.items()}
            for time_s in times.tolist()
        ]
        self.harness.post_and_run_jobs(records)

    def send(self, step_s=STEP_S, **fields):
        """Advance the clock, run the periodic check, and post any `fields`."""
        self.now += step_s
        self.monitor.check_all_houses()
        if fields:
            time_text = datetime.fromtimestamp(self.now + self.clock_error_s, UTC).isoformat()
            self.harness.post_readings([{"time": time_text} | fields])

    def send_temperatures(self, values, field="air_temp", step_s=STEP_S, **other_fields):
        for value in values:
            self.send(step_s, **{field: value}, **other_fields)
            self.wait_for_delivery()

    def wait_for_delivery(self):
        wait_until(lambda: not self.harness.execute_sql("SELECT 1 FROM outbox"))

    def take_alerts(self):
        """Return the bodies that the webhook has accepted since the last call."""
        self.wait_for_delivery()
        requests, self.webhook.requests = self.webhook.requests, []
        return [request["body"] for request in requests if request["status"] == 200]

    def take_titles(self):
        return [alert["title"].removeprefix("east: ") for alert in self.take_alerts()]

    def get_watch_state(self):
        service = self.harness.service
        with service.database.begin_read() as db:
            return load_watch_state(db, find_house_by_name(db, "east"), service.config, self.now)

    def replace_forecast(self, cold_risk, *cautions):
        """Make the stored forecast start now, with these changes to its cold risk and these cautions."""
        with self.harness.service.database.begin_write() as db:
            risks = load_forecast_summary(db, 1).risk_documents
            risks = [risk | cold_risk if risk["kind"] == "cold" else risk for risk in risks]
            documents = [caution.to_document() for caution in cautions]
            summary = ForecastSummary(self.now, self.now, self.now + DAY_S, STEP_S, "none", risks, None, documents)
            save_latest_forecast(db, 1, summary, '{"risks": []}')
        self.monitor.check_all_houses()


@pytest.fixture
def greenhouse(start_harness, mock_server, monkeypatch):
    monkeypatch.setattr(delivery, "BACKOFF", ExponentialBackoff(0.02, 0.05))
    greenhouse = Greenhouse(start_harness, mock_server, monkeypatch)
    yield greenhouse
    greenhouse.stop()


FREEZE_TITLES = ["Cold", "Cold (frost)", "Cold (frost)", "Cold (frost)"]
"""Below 5 °C, and at 0, -3 and -6 °C."""


@pytest.mark.parametrize(
    ("kind", "limit", "values", "expected"),
    [
        ("cold", 10, [10, 9.9, 6.1, 6, 2, 0.1, 0, -2.9, -3, -6], [0, 1, 1, 2, 3, 3, 4, 4, 5, 6]),
        ("cold", 0.5, [0.5, 0.2, 0, -3], [0, 1, 2, 3]),
        ("cold", -2, [0, -2, -2.1, -5], [0, 0, 1, 2]),
        ("heat", 35, [35, 35.1, 40, 45], [0, 1, 2, 3]),
    ],
)
def test_severity_steps(kind, limit, values, expected):
    assert [compute_severity(kind, value, limit) for value in values] == expected


def test_first_reading_of_a_real_server_alerts_without_a_model(start_server, mock_server):
    server = start_server(f'fahrenheit = true\n[alerts]\nurls = ["json://{mock_server.address}/hook"]')
    server.client.post("/api/houses/east/readings", json={"time": time.time(), "temperature": -5}).raise_for_status()
    [request] = wait_until(lambda: mock_server.requests)
    assert request["body"]["title"] == "east: Cold (frost)"
    assert request["body"]["message"].startswith("Below 41 °F now: 23.0 °F")


def test_house_without_a_model_gets_alerts_and_an_all_clear(greenhouse):
    greenhouse.send_history(1)
    assert greenhouse.harness.get_json()["state"] == "collecting"
    greenhouse.send_temperatures(FREEZE)
    assert greenhouse.take_titles() == FREEZE_TITLES
    greenhouse.send_temperatures([5.5] * 8 + [8] * 6)
    assert greenhouse.take_titles() == []
    greenhouse.send_temperatures([8])
    assert greenhouse.take_titles() == ["all clear (Cold)"]


def test_open_mild_episode_escalates_reminds_and_alerts_each_night(greenhouse):
    greenhouse.send_history(3)
    greenhouse.replace_forecast({"chance": 0.4, "extreme": 5.5})
    assert greenhouse.take_titles() == ["Cold"]
    greenhouse.replace_forecast({"chance": 0.9, "extreme": -1})
    assert greenhouse.take_titles() == ["Cold (frost forecast)"]
    for value in FREEZE:
        greenhouse.send_temperatures([value])
        greenhouse.replace_forecast({})
    assert greenhouse.take_titles() == FREEZE_TITLES

    reminder_hours = []
    for hour in range(1, 9):
        greenhouse.send_temperatures([-5.9, -6], step_s=HOUR_S / 2)
        greenhouse.replace_forecast({})
        reminder_hours += [hour] * len(greenhouse.take_titles())
    assert reminder_hours == [1, 3, 7]

    alert_hours = []
    for index in range(40):
        greenhouse.send_temperatures([4 + index % 2 / 10], step_s=HOUR_S)
        greenhouse.replace_forecast({"extreme": 3})
        alert_hours += [datetime.fromtimestamp(greenhouse.now, UTC).hour] * len(greenhouse.take_titles())
    assert alert_hours == [16, 16]
    greenhouse.send_temperatures([-1])
    assert greenhouse.take_titles() == ["Cold (frost)"]
    assert len(greenhouse.harness.get_json("record")["alerts"]) == 1


def test_heat_is_measured_in_the_declared_field_and_unit(greenhouse):
    greenhouse.harness.update_settings(columns={"air_temp": "ch3"}, units={"air_temp": "F"})
    greenhouse.send_temperatures([80, 96, 97, 115], "ch3", temperature=-10)
    assert greenhouse.take_titles() == ["Heat", "Heat (severe)"]


def test_heat_that_may_be_a_freeze_in_fahrenheit_has_no_all_clear_until_the_unit_is_set(greenhouse):
    greenhouse.send_temperatures(range(38, 8, -1))
    [alert] = greenhouse.take_alerts()
    assert ("38.0 is 3.3 °C" in alert["message"], greenhouse.harness.get_json()["alerts"]) == (True, ["heat"])
    greenhouse.send_temperatures([38])
    assert greenhouse.take_titles() == ["Heat"]
    greenhouse.harness.update_settings(units={"air_temp": "C"})
    greenhouse.send_temperatures(range(27, 19, -1))
    assert greenhouse.take_titles() == ["all clear (Heat)"]


def test_heat_in_a_stated_unit_has_no_note_on_fahrenheit(greenhouse):
    greenhouse.harness.update_settings(units={"air_temp": "C"})
    greenhouse.send_temperatures([38, 37, 36, 33, 32, 31, 30, 29, 28, 27, 26])
    alert, all_clear = (body["message"] for body in greenhouse.take_alerts())
    assert "°F" not in alert + all_clear


def test_three_mild_days_end_the_doubt_that_a_hot_first_reading_raised(greenhouse):
    greenhouse.send_temperatures([38, *[18, 19] * 35], step_s=HOUR_S)
    assert greenhouse.take_titles() == ["Heat"]
    greenhouse.send_temperatures([18, 19] * 2, step_s=HOUR_S)
    assert greenhouse.take_titles() == ["all clear (Heat)"]


def test_notice_on_the_dashboard_names_settings_as_the_page_does(greenhouse):
    greenhouse.send_temperatures([70, 71])
    page = greenhouse.harness.client.get("/houses/east").text
    assert "“The sensor sends temperature in °F” in Settings" in page
    assert "units=" not in page


def test_faulty_humidity_does_not_hide_a_cold_forecast(greenhouse):
    greenhouse.harness.update_settings(limits=ONLY_TEMPERATURE_LIMITS | {"cold": 22})
    greenhouse.send_history(3, air_rh=lambda time_s: 0.7 + 0.1 * math.sin(time_s / 5000))
    house = greenhouse.harness.get_json()
    assert house["state"] == "failing"
    assert house["verdict"] in ("now", "likely")
    assert "22 °C" in greenhouse.harness.client.get("/").text


@pytest.mark.parametrize("stray_field", ["temp", "air_temp", "T9"])
def test_stray_field_displaces_nothing(greenhouse, stray_field):
    greenhouse.send_history(3, "temperature")
    greenhouse.send(**{stray_field: 1})
    greenhouse.send(temperature=(value := compute_normal_temperature(greenhouse.now + STEP_S)))
    greenhouse.harness.run_jobs()
    house = greenhouse.harness.get_json()
    assert (house["state"], house["last_readings"]["air_temp"]["value"]) == ("forecasting", value)
    assert greenhouse.harness.build_log()["air_temp"].min() > 20
    assert greenhouse.take_titles() == []
    greenhouse.send_temperatures(FREEZE, "temperature")
    assert [title for title in greenhouse.take_titles() if "Cold" in title] == FREEZE_TITLES


@pytest.mark.parametrize("offset_s", [0, 5])
def test_coldest_of_two_senders_counts(greenhouse, offset_s):
    greenhouse.send_history(1)
    for index in range(20):
        greenhouse.send()
        cold_record = {"time": greenhouse.now - offset_s, "id": 2, "air_temp": 2 + index / 100}
        greenhouse.harness.post_readings([cold_record, {"time": greenhouse.now, "id": 1, "air_temp": 18}])
        assert greenhouse.take_titles() == ["Cold"] * (index == 0)


def test_renamed_field_takes_over(greenhouse):
    greenhouse.send_history(1, "temperature")
    greenhouse.send_temperatures(FREEZE, "temp")
    assert greenhouse.take_titles() == FREEZE_TITLES
    assert greenhouse.harness.build_log()["air_temp"].iloc[-1] == -6


@pytest.mark.parametrize("field", ["air_rh", "rh (g/m3)", "co2 (°C)"])
def test_faulty_target_stops_no_other(greenhouse, field):
    greenhouse.send_history(3, **{field: lambda time_s: 1 + math.sin(time_s) / 30})
    assert {risk["kind"] for risk in greenhouse.harness.get_json("forecast")["risks"]} == {"cold", "heat"}
    if field == "air_rh":
        [alert] = greenhouse.take_alerts()
        assert (alert["title"], greenhouse.harness.get_json()["state"]) == ("east: Forecast failing", "failing")
        assert "air_rh has stayed from" in alert["message"]
    greenhouse.send_temperatures(FREEZE, **{field: 1})
    assert [title for title in greenhouse.take_titles() if "Cold" in title] == FREEZE_TITLES


def test_failing_worker_reaches_the_phone_and_stops_no_measured_alert(greenhouse, monkeypatch):
    def crash(*_):
        raise JobError(Message("service.worker_died", exit_code=9))

    monkeypatch.setattr(scheduler, "BACKOFF", ExponentialBackoff(0.01, 0.1))
    monkeypatch.setattr(scheduler.Worker, "run_job", crash)
    forecast_scheduler = greenhouse.harness.service.forecast_scheduler
    forecast_scheduler.start()
    greenhouse.send_temperatures(FREEZE[:1])
    wait_until(lambda: forecast_scheduler.get_persistent_error(1))
    greenhouse.send_temperatures(FREEZE)
    forecast_scheduler.stop()
    assert greenhouse.take_titles() == ["Forecast failing", *FREEZE_TITLES]


def test_error_in_the_check_is_an_alert_and_loses_no_reading(greenhouse, monkeypatch):
    monkeypatch.setattr(monitor, "load_forecast_summary", lambda *_: 1 / 0)
    greenhouse.send(air_temp=20)
    assert (greenhouse.take_titles(), len(greenhouse.harness.get_json("readings"))) == (["Temperature not watched"], 1)


def test_corrected_clock_is_watched_and_forecast_at_once(greenhouse):
    greenhouse.clock_error_s = 8 * HOUR_S
    greenhouse.send_history(3)
    greenhouse.clock_error_s = 0
    greenhouse.send(air_temp=compute_normal_temperature(greenhouse.now))
    greenhouse.harness.run_jobs()
    assert datetime.fromisoformat(greenhouse.harness.get_json()["forecast_start"]).timestamp() == greenhouse.now
    greenhouse.send_temperatures(FREEZE)
    assert [title for title in greenhouse.take_titles() if "Cold" in title] == FREEZE_TITLES


@pytest.mark.parametrize("clock_error_h", [-30, -50 * 8760, 70 * 8760])
def test_sender_with_a_wrong_clock_is_judged_by_arrival(greenhouse, clock_error_h):
    greenhouse.clock_error_s = -30 * HOUR_S if clock_error_h == -30 else 0
    greenhouse.send_history(3)
    greenhouse.clock_error_s = clock_error_h * HOUR_S
    for value in FREEZE[:12]:
        greenhouse.send(air_temp=value)
    greenhouse.harness.run_jobs()
    [alert] = greenhouse.take_alerts()
    assert (alert["title"], "clock is wrong" in alert["message"]) == ("east: Forecast failing", True)
    greenhouse.send_temperatures(FREEZE[12:])
    assert greenhouse.take_titles() == FREEZE_TITLES
    greenhouse.send_temperatures([4])
    greenhouse.send(HOUR_S + 1)
    assert greenhouse.take_titles() == ["No readings"]


def test_backfill_and_resent_readings_are_not_current(greenhouse):
    greenhouse.send(air_temp=20)
    greenhouse.harness.post_readings([{"time": greenhouse.now - 5 * HOUR_S, "air_temp": -3}])
    assert greenhouse.take_titles() == []
    record = {"time": greenhouse.now, "air_temp": 20}
    for battery in range(12):
        greenhouse.send()
        greenhouse.harness.post_readings([record | {"battery": battery}])
    assert greenhouse.take_titles() == ["Temperature sensor silent"]


@pytest.mark.parametrize(
    ("fields", "expected_reason", "expected_title", "expected_detail"),
    [
        ({"Kanal 1": 1.2}, "no_temperature", "Temperature not watched", "Kanal 1"),
        ({"air_temp": 21.5}, "faulty", "Temperature not watched", "has stayed at 21.5"),
        ({"temperature": 68}, "faulty", "Temperature not watched", "°F"),
        ({"air_temp": -127}, "silent", "Temperature sensor silent", "-127"),
    ],
)
def test_whatever_stops_the_watch_is_an_alert(greenhouse, fields, expected_reason, expected_title, expected_detail):
    assert greenhouse.get_watch_state().reason == "no_live_readings"
    for _ in range(14):
        greenhouse.send(HOUR_S / 2, **fields)
    [alert] = greenhouse.take_alerts()
    assert (greenhouse.get_watch_state().reason, alert["title"]) == (expected_reason, f"east: {expected_title}")
    assert "not watched" in alert["message"]
    assert expected_detail in alert["message"]


def test_falling_fahrenheit_values_do_not_end_the_doubt_about_the_unit(greenhouse):
    greenhouse.send_temperatures([60, 58, 50, 40, 33, 28, 24, 23, 22, 21], field="temperature")
    assert (greenhouse.take_titles(), greenhouse.get_watch_state().reason) == (["Temperature not watched"], "faulty")
    greenhouse.harness.update_settings(units={"air_temp": "F"})
    greenhouse.send_temperatures([20], field="temperature")
    assert any("-6.1 °C" in alert["message"] for alert in greenhouse.take_alerts())


def test_frost_is_reported_while_the_unit_is_in_doubt(greenhouse):
    greenhouse.send_temperatures([48, 40, 30, 20, 10, -1])
    assert "-1.0 °C" in greenhouse.take_alerts()[-1]["message"]


def test_frost_within_one_batch_is_reported(greenhouse):
    greenhouse.send(air_temp=9)
    greenhouse.now += 6 * STEP_S
    values = [4, 0.5, -3, -1, 3, 7]
    greenhouse.harness.post_readings(
        [{"time": greenhouse.now - (5 - index) * STEP_S, "air_temp": value} for index, value in enumerate(values)]
    )
    [alert] = greenhouse.take_alerts()
    assert alert["message"].startswith("Was below 5 °C: -3.0 °C")


def test_silence_is_repeated_on_seven_evenings(greenhouse):
    greenhouse.send(air_temp=20)
    titles = []
    for _ in range(10 * 6):
        greenhouse.send(4 * HOUR_S)
        titles += greenhouse.take_titles()
    assert titles == ["No readings"] * 8


def test_reset_value_of_a_probe_is_no_frost(greenhouse):
    greenhouse.send_temperatures([20, 0, 20.1, -40, 85, 20.2])
    assert (greenhouse.take_titles(), greenhouse.get_watch_state().is_watched) == ([], True)


def test_cautions_lead_alerts_and_withhold_the_all_clear(greenhouse):
    greenhouse.send_history(3)
    falling = Caution(CautionKind.FALLING, "air_temp", value=15, rate=4)
    greenhouse.replace_forecast({"chance": 0.4}, falling)
    alerts = greenhouse.take_alerts()
    assert [alert["title"] for alert in alerts] == ["east: Cold", "east: Temperature falling"]
    assert all(alert["message"].startswith("Falling 4.0 °C an hour") for alert in alerts)
    query = "SELECT json_extract(alert, '$.cautions[0].kind') FROM episodes"
    assert greenhouse.harness.execute_sql(query) == [("falling",)] * 2

    for grade, expected_titles in (("cannot_tell", []), ("unlikely", ["all clear (Cold)"])):
        for index in range(8):
            greenhouse.send(HOUR_S / 2, air_temp=20 + index)
            greenhouse.replace_forecast({"chance": 0, "grade": grade})
        assert greenhouse.take_titles() == expected_titles
    assert greenhouse.harness.get_json()["alerts"] == []


def test_real_forecast_of_a_falling_temperature_alerts_before_the_limit(greenhouse):
    greenhouse.send_history(8)
    start_value = compute_normal_temperature(greenhouse.now)
    greenhouse.send_temperatures([start_value - 0.9 * index for index in range(1, 10)])
    greenhouse.take_alerts()
    greenhouse.harness.run_jobs()
    assert "Temperature falling" in greenhouse.take_titles()


def list_titles(webhook, status, topic=None):
    bodies = [request["body"] for request in webhook.requests if request["status"] == status]
    return [body["title"].removeprefix("east: ") for body in bodies if body.get("topic") == topic]


def test_bad_target_of_a_url_neither_repeats_nor_delays_the_good_one(greenhouse):
    webhook = greenhouse.webhook
    webhook.is_body_refused = lambda body: body["topic"] == "bad"
    greenhouse.restart(f"ntfy://{webhook.address}/bad/good?mode=private&image=no")
    for count, value in enumerate([4, -1], 1):
        greenhouse.send(air_temp=value)
        wait_until(lambda count=count: len(list_titles(webhook, 200, "good")) >= count)
    wait_until(lambda: list_titles(webhook, 403, "bad").count("Cold (frost)") >= 2)
    assert list_titles(webhook, 200, "good") == ["Cold", "Cold (frost)"]


def test_refused_alert_blocks_no_newer_one(greenhouse, monkeypatch):
    monkeypatch.setattr(delivery, "BACKOFF", ExponentialBackoff(3600, 3600))
    greenhouse.webhook.is_body_refused = lambda body: "Heat" in body["title"]
    greenhouse.send(air_temp=36)
    wait_until(lambda: greenhouse.webhook.requests)
    greenhouse.send(air_temp=-1)
    assert wait_until(lambda: list_titles(greenhouse.webhook, 200)) == ["Cold (frost)"]


def test_open_episode_reaches_a_corrected_and_an_added_url_once(greenhouse):
    greenhouse.webhook.build_response = lambda query: (404 if "typo" in query else 200, {})
    greenhouse.restart(f"{greenhouse.url}?-typo=1")
    greenhouse.send(air_temp=-1)
    wait_until(lambda: list_titles(greenhouse.webhook, 404))
    for urls, expected_count in (
        ([greenhouse.url], 1),
        ([greenhouse.url], 0),
        ([greenhouse.url, f"{greenhouse.url}2"], 1),
    ):
        greenhouse.restart(*urls)
        assert greenhouse.take_titles() == ["Cold (frost)"] * expected_count


def test_long_outage_drops_only_the_alerts_of_closed_episodes(greenhouse):
    greenhouse.webhook.build_response = lambda query: (503, {})
    for value in [-1] + [20] * 7 + [36]:
        greenhouse.send(air_temp=value)
    for index in range(26):
        greenhouse.send(HOUR_S, air_temp=36 + index % 2)
    wait_until(lambda: len(greenhouse.harness.execute_sql("SELECT 1 FROM outbox")) == 1)
    greenhouse.webhook.build_response = lambda query: (200, {})
    assert greenhouse.take_titles() == ["Heat"]


@pytest.mark.parametrize("seed", range(16))
def test_freeze_ends_in_an_alert_whatever_the_mix_of_faults(greenhouse, seed):
    rng = random.Random(seed)
    fields, webhook = ["temperature", "temp", "air_temp", "T1", "Kanal 1"], greenhouse.webhook
    field, clock_errors_h = rng.choice(fields), [0, 0, 8, -30, -1, -400_000, 500_000]
    greenhouse.clock_error_s = rng.choice(clock_errors_h[:4]) * HOUR_S
    greenhouse.send_history(rng.choice([0.1, 1, 3]), field, air_rh=lambda time_s: 70 + math.sin(time_s))
    probe_fault, humidity = None, 70
    # The frost then lasts long enough for any probe that fails during the fall to be noticed.
    for index, value in enumerate(FREEZE + [-6.2, -6.1] * 8):
        record = {}
        match rng.randrange(50) if index < len(FREEZE) else None:
            case 0 | 1:
                record = {rng.choice(fields): rng.uniform(15, 30)}
            case 2 | 3:
                greenhouse.clock_error_s = rng.choice(clock_errors_h) * HOUR_S
            case 4:
                probe_fault = rng.choice([{}, {field: -127}, {field: 85}, {field: value}, {field: "nan"}])
            case 5:
                field = rng.choice(fields)
            case 6:
                humidity = rng.choice([1, -999])
            case 7 | 8:
                greenhouse.restart(f"{greenhouse.url}{rng.randrange(2)}")
            case 9 | 10:
                status = rng.choice([200, 503, 503])
                webhook.build_response = lambda query, status=status: (status, {})
            case 11:
                greenhouse.harness.run_jobs()
        record |= {field: value} if probe_fault is None else probe_fault
        greenhouse.send(STEP_S if index < len(FREEZE) else HOUR_S / 2, **record, air_rh=humidity)
    webhook.build_response = lambda query: (200, {})

    # It counts only if its episode is still open, so that no all-clear has followed it.
    delivered_messages = {alert["message"] for alert in greenhouse.take_alerts()}
    with greenhouse.harness.service.database.begin_read() as db:
        messages = [episode.message for episode in list_open_episodes(db, 1) if episode.message in delivered_messages]
    assert any("Below 5 °C now" in message or "not watched" in message for message in messages)
