"""Advice and tariffs in the service, on a simulated house whose model is trained once."""

import json
import re
import time
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import cloche
from cloche.forecasting.schedule_files import read_plan
from cloche.messages import Message
from cloche.report.words import Words
from cloche.service.errors import JobError
from cloche.service.houses import resolve_price
from cloche.service.mqtt import publisher
from cloche.service.mqtt.home_assistant import build_advice_state
from cloche.service.service import MIN_ADVICE_INTERVAL_S
from tests.service.broker import create_broker, render_entities  # noqa: F401
from tests.service.conftest import InProcessWorker, ServiceHarness
from tests.service.heated_house import LIMITS, copy_data_directory, create_heated_log, train_house  # noqa: F401
from tests.service.helpers import STEPS_PER_DAY, convert_to_records, wait_until

HOUSE_PATH, CSV_PATH = "/api/houses/east", "/api/houses/east/advice?format=csv"
TARIFF = {"07:00": 0.2, "23:00": 0.1}
OPTIONS = {"vary": {"setpoint_heat": [15, 17]}, "preserve_mean_temperature": False}
SETTINGS = {"advice": OPTIONS, "price": TARIFF, "area": 500, "limits": LIMITS | {"cold": 5}}


class CallbackWorker:
    """Runs `callback` in place of the job."""

    def __init__(self, callback):
        self.run_job = lambda *_: callback()


@pytest.fixture(scope="module", autouse=True)
def store_advice(trained_directory):
    harness = ServiceHarness(trained_directory, {"model": "local"})
    harness.update_settings(**SETTINGS)
    harness.run_forecast_job()
    run_advice_job(harness)
    harness.service.database.close()


@pytest.fixture
def harness(start_harness):
    return start_harness(model="local")


@pytest.fixture
def connect_harness(broker, start_harness, monkeypatch):
    """`connect_harness(**mqtt_config)` returns a harness that is connected to Mosquitto."""
    monkeypatch.setattr(publisher, "REPUBLISH_DELAY_S", 0)
    clients = []

    def start_connected_harness(**mqtt_config):
        broker.start()
        harness = start_harness(model="local", mqtt={"host": "127.0.0.1", "port": broker.port, **mqtt_config})
        clients.append(harness.service.mqtt_client)
        clients[-1].start()
        broker.wait_until_online()
        return harness

    yield start_connected_harness
    for client in clients:
        client.stop()


def run_advice_job(harness, worker=None):
    harness.service.run_advice_job(worker or InProcessWorker(), 1)


def assert_withheld(harness, reason):
    """Check that no route shows the stored advice, and return the API's document."""
    document = harness.get_json("advice")
    assert (document["status"], document["reason"]) == ("withheld", reason), document
    assert not document.keys() & {"advised", "plan"}
    assert harness.client.get(CSV_PATH).status_code == 409
    page = harness.client.get("/houses/east")
    assert page.status_code == 200
    assert 'class="card actions"' not in page.text
    assert "advice?format=csv" not in page.text
    return document


def advance_clock(monkeypatch, duration_s):
    get_time = time.time
    monkeypatch.setattr(time, "time", lambda: get_time() + duration_s)


def test_stored_advice_agrees_with_python_and_its_plan_reads_back(harness, tmp_path):
    document, log = harness.get_json("advice"), harness.build_log()
    (model_path := tmp_path / "model.cloche").write_bytes(harness.client.get(f"{HOUSE_PATH}/model").content)
    model, hours = cloche.load(model_path), pd.date_range(log.index[-1].floor("D"), periods=72, freq="h")
    price = pd.Series(np.where((hours.hour >= 7) & (hours.hour < 23), 0.2, 0.1), hours)
    expected = json.loads(cloche.advise(model, log, price=price, area=500, **OPTIONS, **SETTINGS["limits"]).to_json())
    assert (document["status"], document["reason"], document["used_plan"]) == ("change", None, False)
    assert (document["summary"], document["plan"]) == (expected["summary"], expected["plan"])
    assert document["usual_cost_per_m2"] == pytest.approx(expected["usual_cost_per_m2"], rel=0.01)
    assert pd.Timestamp(document["expires"]) == log.index[-1] + pd.Timedelta(minutes=30)

    (plan_path := tmp_path / "plan.csv").write_bytes(harness.client.get(CSV_PATH).content)
    plan = read_plan(plan_path, log.index[-1])
    assert pd.to_numeric(plan["setpoint_heat"]).dropna().between(15, 17).all()
    advised = pytest.approx([row["air_temp"] for row in document["advised"]["forecast"]], abs=0.02)
    assert list(model.forecast(log, plan=plan).to_frame()["air_temp"]) == advised

    assert harness.client.put(f"{HOUSE_PATH}/plan", json=document["plan"]).status_code == 200
    assert_withheld(harness, "pending")
    harness.run_forecast_job()
    assert [row["air_temp"] for row in harness.get_json("forecast")["forecast"]] == advised
    run_advice_job(harness)
    assert harness.get_json("advice")["used_plan"]


def test_week_house_gets_a_day_of_advice_with_its_weather(harness, heated_log):
    weather = heated_log[["out_temp", "out_radiation"]].iloc[-STEPS_PER_DAY::6]
    week = pd.concat(weather.shift(day, freq="D") for day in range(1, 9))
    assert harness.client.post(f"{HOUSE_PATH}/weather", json=convert_to_records(week)).status_code == 200
    harness.update_settings(horizon="7d")
    harness.run_jobs()
    run_advice_job(harness)
    document = harness.get_json("advice")
    assert document["status"] == "change", document
    assert (document["weather"]["state"], len(document["advised"]["forecast"])) == ("used", STEPS_PER_DAY)
    assert pd.Timestamp(document["plan"][-1]["time"]) == heated_log.index[-1] + pd.Timedelta(days=1)
    assert "advice?format=csv" in harness.client.get("/houses/east").text


def test_advice_is_off_by_default_and_costs_nothing(harness, heated_log):
    harness.post_readings(heated_log.iloc[-1:], "west")
    assert harness.get_json("advice", "west")["reason"] == "off"
    harness.update_settings("west", advice=True)
    assert harness.get_json("advice", "west")["reason"] == "no_forecast"
    harness.update_settings(advice=False)
    harness.run_forecast_job()
    assert "advice=true" in assert_withheld(harness, "off")["summary"][0]
    assert harness.service.advice_scheduler.pending_count == 0


def test_current_advice_is_kept_and_recomputed_only_after_the_minimum_interval(harness, monkeypatch):
    document, delays_s = harness.get_json("advice"), []
    scheduler = harness.service.advice_scheduler
    monkeypatch.setattr(scheduler, "schedule_job", lambda _, not_before: delays_s.append(not_before - time.monotonic()))
    harness.execute_sql("UPDATE advice SET run = json_set(run, '$.issued', ?)", time.time())
    harness.run_forecast_job()
    assert harness.get_json("advice")["plan"] == document["plan"]
    harness.update_settings(price=0.3)
    harness.run_forecast_job()
    assert_withheld(harness, "pending")
    assert delays_s[1] <= 0 < delays_s[0] <= MIN_ADVICE_INTERVAL_S


def test_advice_expires_with_its_own_forecast(harness, heated_log, monkeypatch):
    advance_clock(monkeypatch, heated_log.index[-1].timestamp() + 31 * 60 - time.time())
    assert_withheld(harness, "stale")
    harness.post_readings(heated_log.iloc[[-1]].shift(freq="30min"))
    harness.run_forecast_job()
    assert_withheld(harness, "pending")


def test_new_caution_withholds_advice_before_any_advice_job(harness, heated_log):
    harness.post_readings(heated_log[["air_temp"]].iloc[-6:] - 1.5 * np.arange(6)[:, None])
    harness.run_forecast_job()
    assert assert_withheld(harness, "caution")["cautions"]
    run_advice_job(harness, CallbackWorker(lambda: pytest.fail("The search must not run.")))


def test_advice_is_withdrawn_when_a_newer_forecast_raises_a_risk(harness):
    harness.execute_sql("UPDATE latest SET outline = json_set(outline, '$.risks[0].chance', 0.4)")
    assert_withheld(harness, "pending")


def test_failure_replaces_earlier_advice_and_leaves_the_forecast(harness, start_harness):
    def crash():
        raise JobError(Message("service.worker_died", exit_code=9))

    with pytest.raises(JobError):
        run_advice_job(harness, CallbackWorker(crash))
    harness = start_harness(model="local")
    assert "exit code 9" in assert_withheld(harness, "failed")["summary"][0]

    harness.update_settings(advice={"vary": {"setpoint_heat": [59, 72]}})
    harness.run_forecast_job()
    run_advice_job(harness)
    assert "outside -10 to 40" in assert_withheld(harness, "failed")["summary"][0]
    assert (harness.get_json()["state"], harness.get_json()["alerts"]) == ("forecasting", [])


@pytest.mark.parametrize(
    ("method", "route", "body"),
    [("PATCH", "", {"crop": "tomato"}), ("PUT", "/plan", {"changes": ["setpoint_heat+=1"]})],
)
def test_result_is_discarded_if_its_inputs_change_during_the_job(harness, method, route, body):
    def edit_house():
        assert harness.client.request(method, HOUSE_PATH + route, json=body).status_code == 200
        raise cloche.InputError("A result for the earlier inputs.")

    run_advice_job(harness, CallbackWorker(edit_house))
    assert_withheld(harness, "pending")


def test_invalid_settings_are_refused(harness):
    before = harness.get_json()["settings"]
    invalid_prices = [-1, True, "0.1", {}, {"24:00": 1}, {"7:00": 1}, {"07:00": None}, [0.1]]
    for body, expected_text in [
        *(({"price": price}, "A price is a number") for price in invalid_prices),
        ({"area": 0}, "area"),
        ({"advice": "yes"}, "advice"),
        ({"advice": {"bounds": {}}}, "advice.bounds"),
        ({"advice": {"vary": {"irrigation": [0, 1]}}}, "cannot vary 'irrigation'"),
        ({"advice": {"vary": {"setpoint_heat": [22, 15]}}}, "the lower first"),
        ({"advice": {"max_chance": 10}}, "max_chance"),
    ]:
        response = harness.client.patch(HOUSE_PATH, json=body)
        assert (response.status_code, expected_text in response.json()["detail"]) == (422, True), response.text
    assert harness.get_json()["settings"] == before
    assert harness.get_json("advice")["status"] == "change"


def test_what_if_uses_the_tariff_on_the_house_clock(harness):
    harness.update_settings(timezone="Etc/GMT-8")
    harness.run_jobs()
    for body, day_price, night_price in [
        ({}, 0.2, 0.1),
        ({"price": {"23:00": 0, "07:00": 1}}, 1, 0),
        ({"price": 3}, 3, 3),
    ]:
        document = harness.client.post(f"{HOUSE_PATH}/what-if", json=body).json()
        rows = pd.DataFrame(document["forecast"])
        hours = (pd.DatetimeIndex(rows["time"]).tz_convert("Etc/GMT-8") - pd.Timedelta(minutes=5)).hour
        expected = 500 * rows["heating"] @ np.where((hours >= 7) & (hours < 23), day_price, night_price) / 6000
        assert document["what_if"]["differences"]["cost"]["baseline"] == pytest.approx(expected, rel=0.02)


def test_hourly_tariff_has_one_price_at_the_start_of_daylight_saving_time():
    start = pd.Timestamp("2026-03-28 12:00", tz="Europe/Amsterdam")
    prices = resolve_price({f"{hour:02}:00": hour for hour in reversed(range(24))}, start)
    assert prices.index.is_unique
    assert list(prices) == list(prices.index.hour)


def test_advice_reaches_mqtt_and_home_assistant_and_is_withdrawn(connect_harness, broker, monkeypatch):
    harness = connect_harness()
    document = harness.get_json("advice")
    payload = broker.wait_for_payload("cloche/east/advice")
    assert (payload["status"], payload["plan"]) == ("change", document["plan"])
    values = render_entities(broker, lambda state: state["advice"] == "change")
    attributes = json.loads(values["advice.attributes"])
    instructions = [action["instruction"] for action in document["advised"]["actions"]]
    assert [action["instruction"] for action in attributes["actions"]] == instructions

    manual = (Path(__file__).parents[2] / "docs/reference/mqtt.md").read_text(encoding="utf-8")
    template = jinja2.Template(re.search('message: "(.*)"', manual)[1])
    assert instructions[0] in template.render(state_attr=lambda _, name: attributes[name])

    advance_clock(monkeypatch, 3600)
    harness.service._publisher.refresh_houses()
    assert "plan" not in broker.wait_for_payload("cloche/east/advice", lambda advice: advice["reason"] == "stale")
    values = render_entities(broker, lambda state: state["advice"] == "withheld")
    assert json.loads(values["advice.attributes"])["actions"] == []

    harness.update_settings(advice=None)
    harness.run_forecast_job()
    wait_until(lambda: broker.get_payloads("cloche/east/advice")[-1] == "")


def test_home_assistant_attributes_fit_its_limit(harness):
    document = harness.get_json("advice")
    document["advised"]["actions"] *= 100
    details = build_advice_state(document | {"summary": ["关闭通风口。" * 1000]}, Words("zh"))["advice_details"]
    assert details["actions"]
    assert len(json.dumps(details)) < 16_384


def test_setpoints_sent_by_mqtt_reach_the_log_and_plans(connect_harness, broker, heated_log):
    harness = connect_harness(readings=[{"topic": "plc/{house}", "fields": {"setpoint_heat": "heating.target"}}])

    def get_planned_setpoint():
        plan = harness.client.put(f"{HOUSE_PATH}/plan", json={"changes": ["setpoint_heat-=2"]}).json()
        return plan["rows"][0]["setpoint_heat"]

    assert get_planned_setpoint() == 16
    times = heated_log.index[-3 * STEPS_PER_DAY :]
    broker.publish("plc/east", [{"time": stamp.isoformat(), "heating": {"target": 19.5}} for stamp in times])
    wait_until(lambda: harness.build_log()["setpoint_heat"].iloc[-1] == 19.5)
    assert get_planned_setpoint() == 17.5


def test_advice_is_turned_on_and_read_on_a_phone(harness, start_server, page_opener):
    harness.update_settings(advice=None, price=None, area=None)
    harness.service.database.close()
    expect.set_options(timeout=120_000)
    server = start_server('model = "local"')
    page = page_opener(f"{server.url}houses/east?degrees=F", width=360)
    page.click("text=Turn advice on")
    page.wait_for_load_state()
    page.check("[name=advice]")
    page.uncheck("[name=preserve_mean_temperature]")
    page.fill("[name=setpoint_low]", "59")
    page.fill("[name=setpoint_high]", "62.6")
    page.click("text=Add a period")
    for period, (start, price) in zip(page.locator(".tariff-period").all(), TARIFF.items(), strict=True):
        period.locator("[type=time]").fill(start)
        period.locator("[type=number]").fill(str(price))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.click("#settings .submit button")

    expect(page.locator("#advice .actions li").first).to_contain_text("°F")
    settings = server.client.get(HOUSE_PATH).json()["settings"]
    assert (settings["advice"], settings["price"]) == (OPTIONS | {"max_chance": 0.1}, TARIFF)
    expect(page.locator("#advice")).to_contain_text("cloche never operates equipment")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert server.client.get(page.get_attribute("#advice a[download]", "href")).text.startswith("time,setpoint_heat")
    page.click("text=中文")
    expect(page.locator("#advice")).to_contain_text("从不操作任何设备")
