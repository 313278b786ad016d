import time

import pytest

from cloche.durations import HOUR_S
from cloche.retry import ExponentialBackoff
from cloche.service.alerts import delivery
from cloche.service.alerts.monitor import STORAGE_CLEAR_DELAY_S
from cloche.service.notifications import create_apprise_senders
from tests.service.helpers import convert_to_records, wait_until

OTHER_RISKS_DISABLED = dict.fromkeys(["heat", "humid", "condensation", "dry"])


@pytest.fixture
def temperatures(recent_log):
    """They lie a little below 24 °C throughout, which is the cold limit of most tests here."""
    temperatures = recent_log[["air_temp"]].interpolate().iloc[-450:]
    return 22 + (temperatures - temperatures.mean()) / 20


@pytest.fixture
def start_alerting_harness(start_harness, mock_server, monkeypatch):
    """Starts, or restarts, a service that sends its alerts to the mock server."""
    monkeypatch.setattr(delivery, "BACKOFF", ExponentialBackoff(0.05, 300))
    monitors = []

    def restart_harness(**settings):
        while monitors:
            monitors.pop().stop()
        harness = start_harness(alerts={"urls": [f"json://{mock_server.address}/hook?rto=0.5"]}, **settings)
        harness.service.alert_monitor.start()
        monitors.append(harness.service.alert_monitor)
        return harness

    yield restart_harness
    monitors.pop().stop()


@pytest.fixture
def get_delivered_titles(mock_server):
    def wait_for_titles(harness):
        wait_until(lambda: not harness.execute_sql("SELECT * FROM outbox"))
        return [request["body"]["title"] for request in mock_server.requests if request["status"] == 200]

    return wait_for_titles


def test_episode_sends_one_alert_and_one_all_clear_across_restarts(
    start_alerting_harness, get_delivered_titles, mock_server, temperatures
):
    harness = start_alerting_harness()
    harness.update_settings(limits=OTHER_RISKS_DISABLED | {"cold": 24})
    harness.post_and_run_jobs(temperatures.iloc[:-12])
    harness.post_and_run_jobs(temperatures.iloc[-12:-10])
    assert get_delivered_titles(harness) == ["east: Cold"]
    assert mock_server.requests[0]["body"]["message"] in harness.get_json("record")["alerts"][0]["message"]
    assert "Below 24 °C now" in mock_server.requests[0]["body"]["message"]

    harness = start_alerting_harness()
    harness.post_and_run_jobs(temperatures.iloc[-10:-9])
    harness.update_settings(limits=OTHER_RISKS_DISABLED | {"cold": -20})
    harness.run_jobs()
    harness.post_and_run_jobs(temperatures.iloc[-9:-4])
    # Clear, but not yet for an hour.
    assert (get_delivered_titles(harness), harness.get_json()["alerts"]) == (["east: Cold"], ["cold"])
    harness.post_and_run_jobs(temperatures.iloc[-4:-3])
    harness.post_and_run_jobs(temperatures.iloc[-3:])
    assert (get_delivered_titles(harness), harness.get_json()["alerts"]) == (
        ["east: Cold", "east: all clear (Cold)"],
        [],
    )


def test_alert_is_delivered_after_errors_timeouts_and_restart(
    start_alerting_harness, get_delivered_titles, mock_server, temperatures
):
    mock_server.build_response = lambda query: (500, {})
    harness = start_alerting_harness(language="zh")
    harness.update_settings("东棚", limits=OTHER_RISKS_DISABLED | {"cold": 24})
    harness.post_and_run_jobs(temperatures, "东棚")
    wait_until(lambda: len(mock_server.requests) >= 2)
    assert "cloche_alerts_waiting 1.0" in harness.client.get("/metrics").text
    assert "正在重试" in harness.client.get("/").text

    mock_server.build_response = lambda query: (time.sleep(1), (504, {}))[1]
    harness = start_alerting_harness(language="zh")
    wait_until(lambda: harness.service.alert_monitor.channels[0].is_failing)
    mock_server.build_response = lambda query: (200, {})
    assert set(get_delivered_titles(harness)) == {"东棚：低温预警"}


def test_silence_is_alerted_once_and_cleared(start_alerting_harness, get_delivered_titles, temperatures):
    harness = start_alerting_harness()
    harness.update_settings(limits=OTHER_RISKS_DISABLED | {"cold": None})
    harness.post_and_run_jobs(temperatures.iloc[:-1])
    harness.service.alert_monitor.check_all_houses(time.time() + HOUR_S - 60)
    assert get_delivered_titles(harness) == []
    for hours in (2, 3):
        harness.service.alert_monitor.check_all_houses(time.time() + hours * HOUR_S)
    harness.post_and_run_jobs(temperatures.iloc[-1:])
    assert get_delivered_titles(harness) == ["east: No readings", "east: all clear (No readings)"]


def test_silent_or_faulty_sensor_is_named(start_alerting_harness, get_delivered_titles, recent_log):
    harness, log = start_alerting_harness(), recent_log[["air_temp", "air_rh"]].interpolate().iloc[-100:]
    harness.post_and_run_jobs(log.iloc[:-10])
    harness.post_and_run_jobs(log.iloc[-10:-1].assign(air_rh=-999))
    assert harness.get_json()["alerts"] == ["silent_air_rh"]
    harness.post_and_run_jobs(log.iloc[-1:])
    assert get_delivered_titles(harness) == ["east: Humidity sensor silent", "east: all clear (Humidity sensor silent)"]


def test_unmonitored_episode_closes_without_all_clear(start_alerting_harness, get_delivered_titles, temperatures):
    harness = start_alerting_harness()
    harness.update_settings(limits=OTHER_RISKS_DISABLED | {"cold": 24})
    harness.post_and_run_jobs(temperatures.iloc[:3].assign(air_rh=70))
    harness.post_and_run_jobs(temperatures.iloc[3:])
    harness.post_readings(temperatures.iloc[-1:].assign(air_rh=-999))
    assert sorted(harness.get_json()["alerts"]) == ["cold", "silent_air_rh"]
    harness.update_settings(limits=OTHER_RISKS_DISABLED | {"cold": None})
    for start, end in (temperatures.index[[0, 2]], temperatures.index[[-1, -1]]):
        harness.client.delete("/api/houses/east/readings", params={"start": start.isoformat(), "end": end.isoformat()})
    harness.run_jobs()
    assert (len(get_delivered_titles(harness)), harness.get_json()["alerts"]) == (2, [])


def test_deleting_readings_invalidates_forecast_and_model(start_alerting_harness, get_delivered_titles, temperatures):
    def delete_until(end):
        harness.client.delete("/api/houses/east/readings", params={"start": "2000-01-01", "end": end.isoformat()})

    class ConcurrentDeletionWorker:
        def run_job(self, job, *arguments):
            result = job(*arguments)
            delete_until(temperatures.index[-1])
            return result

    harness = start_alerting_harness()
    harness.update_settings(limits=OTHER_RISKS_DISABLED | {"cold": 24})
    harness.post_and_run_jobs(temperatures)
    delete_until(temperatures.index[2])
    assert harness.client.get("/api/houses/east/forecast").status_code == 409
    harness.run_jobs()
    assert (harness.get_json()["state"], harness.get_json()["alerts"]) == ("forecasting", ["cold"])

    harness.service.run_forecast_job(ConcurrentDeletionWorker(), 1)
    harness.run_jobs()
    assert (harness.get_json()["forecast_start"], harness.get_json()["alerts"], len(get_delivered_titles(harness))) == (
        None,
        [],
        1,
    )
    assert [harness.client.get(f"/api/houses/east/{route}").status_code for route in ("forecast", "model")] == [
        409,
        409,
    ]


def test_storage_failure_is_notified_once_and_cleared(start_alerting_harness, mock_server, temperatures):
    harness = start_alerting_harness()
    harness.update_settings(alerts=False)
    for max_page_count, status_code in ((1, 507), (10**6, 200)):
        harness.execute_sql(f"PRAGMA max_page_count = {max_page_count}")
        assert (
            harness.client.post("/api/houses/east/readings", json=convert_to_records(temperatures)).status_code
            == status_code
        )
        harness.service.alert_monitor.check_all_houses()
        assert len(wait_until(lambda: mock_server.requests)) == 1
    harness.service.alert_monitor.check_all_houses(time.time() + STORAGE_CLEAR_DELAY_S)
    wait_until(lambda: len(mock_server.requests) > 1)
    assert [request["body"]["type"] for request in mock_server.requests] == ["warning", "success"]


def test_old_log_and_disabled_alerts_send_nothing(start_alerting_harness, get_delivered_titles, log, temperatures):
    harness = start_alerting_harness()
    harness.update_settings("old", limits={"cold": 24})
    harness.post_readings(log[["air_temp"]].iloc[:450].shift(-3000, "D"), "old")
    harness.update_settings("muted", limits={"cold": 24}, alerts=False)
    harness.post_and_run_jobs(temperatures, "muted")
    harness.service.alert_monitor.check_all_houses(time.time() + 2 * HOUR_S)
    assert [house["risks"][0]["chance"] for house in harness.client.get("/api/houses").json()] == [1, 1]
    assert get_delivered_titles(harness) == []


@pytest.mark.parametrize(
    "url",
    [
        "wecombot://693a91f6-7aoc-4bc4-97a0-0ec2sifa5aaa",
        "dingtalk://SECabc123@0123456789abcdef",
        "ntfys://ntfy.example/greenhouse",
        "mailtos://user:secret@mail.example?to=grower@farm.example",
        "jsons://farm.example/hook",
    ],
)
def test_documented_apprise_urls_are_accepted(url):
    [sender] = create_apprise_senders(url)  # Nothing is sent.
    assert sender.name
    assert sender.key not in url
