"""Stored plans and what-ifs, on a simulated house whose model is trained once."""

import threading

import pandas as pd
import pytest
from playwright.sync_api import expect

import cloche
from cloche.service.jobs.request_queue import MAX_PENDING_COUNT
from tests.service.heated_house import LIMITS, copy_data_directory, create_heated_log, train_house  # noqa: F401
from tests.service.helpers import wait_until

PLAN_PATH, WHAT_IF_PATH = "/api/houses/east/plan", "/api/houses/east/what-if"
HOUR = pd.Timedelta(hours=1)


@pytest.fixture
def harness(start_harness):
    return start_harness(model="local")


def put_plan(harness, body):
    response = harness.client.put(PLAN_PATH, json=body)
    assert response.status_code == 200, response.text
    harness.run_forecast_job()
    return response.json()


def get_lowest_temperature(forecast):
    return min(row["air_temp"] for row in forecast["forecast"])


def test_what_if_agrees_with_python_and_stores_nothing(harness, tmp_path):
    before, changes = harness.get_json("forecast"), ["setpoint_heat-=2@18:00-06:00"]
    assert {"setpoint_heat", "heating"} <= set(before["levers"])
    document = harness.client.post(WHAT_IF_PATH, json={"changes": changes, "price": 0.5, "area": 100}).json()

    (path := tmp_path / "model.cloche").write_bytes(harness.client.get("/api/houses/east/model").content)
    model, log = cloche.load(path), harness.build_log()
    expected = model.forecast(log, plan=cloche.edit_plan(log, changes)).to_frame()
    assert [row["air_temp"] for row in document["forecast"]] == pytest.approx(list(expected["air_temp"]), abs=0.01)
    differences = document["what_if"]["differences"]
    assert differences["heat_kwh_per_m2"]["planned"] == pytest.approx(expected["heating"].sum() / 6000, rel=0.01)
    assert differences["cost"]["change"] == pytest.approx(50 * differences["heat_kwh_per_m2"]["change"], abs=0.01)
    assert differences["cost"]["change_lower"] < differences["cost"]["change"] < 0
    assert harness.client.get(PLAN_PATH).status_code == 404
    assert harness.get_json("forecast") == before


def test_changes_are_stored_in_absolute_times_and_survive_a_restart(harness, start_harness, heated_log):
    start, baseline = heated_log.index[-1], harness.get_json("forecast")
    first, last = start + HOUR, start + 23 * HOUR
    plan = put_plan(harness, {"changes": [f"setpoint_heat-=3@{first:%H:%M}-{last:%H:%M}"]})
    assert plan["rows"] == [
        {"time": start.isoformat()},
        {"time": first.isoformat(), "setpoint_heat": 15},
        {"time": last.isoformat()},
    ]
    assert (plan["expires"], plan["expired"]) == (last.isoformat(), False)

    harness = start_harness(model="local")
    harness.run_forecast_job()
    assert harness.get_json("plan") == plan
    forecast = harness.get_json("forecast")
    assert forecast["plan"]["used"]
    assert "stored plan" in forecast["cautions"][-1]
    assert get_lowest_temperature(forecast) < get_lowest_temperature(baseline) - 1

    assert harness.client.delete(PLAN_PATH).status_code == 204
    harness.run_forecast_job()
    assert harness.get_json("forecast")["plan"] is None
    assert harness.get_json("forecast")["forecast"] == baseline["forecast"]


def test_plan_and_what_if_cover_a_week(harness):
    harness.update_settings(horizon="7d")
    harness.run_jobs()
    body = {"changes": ["setpoint_heat-=4@18:00-06:00"]}
    what_if = harness.client.post(WHAT_IF_PATH, json=body).json()["what_if"]
    usual, planned = ([day["heating"]["value"] for day in what_if[key]["days"][2:6]] for key in ("baseline", "planned"))
    assert all(planned_kwh < usual_kwh for planned_kwh, usual_kwh in zip(planned, usual, strict=True))
    put_plan(harness, body)
    assert [day["heating"]["value"] for day in harness.get_json("forecast")["days"][2:6]] == planned
    assert "Heating (kWh/m²)" in harness.client.get("/houses/east").text


def test_plan_expires_with_its_last_row(harness, heated_log):
    start = heated_log.index[-1]
    row = {"time": f"{start:%Y-%m-%d %H:%M}", "screen": "closed"}
    assert put_plan(harness, [row])["expires"] == (start + 24 * HOUR).isoformat()
    end = start + pd.Timedelta(minutes=20)
    assert put_plan(harness, {"rows": [{"time": end.timestamp()}, row]})["expires"] == end.isoformat()
    assert harness.get_json("forecast")["plan"]["used"]

    # The service accepts a logger's clock that is ahead, given a run of readings.
    harness.post_and_run_jobs(heated_log.iloc[-18:].shift(freq=3 * HOUR))
    forecast = harness.get_json("forecast")
    assert (forecast["start"], forecast["plan"]) == ((start + 3 * HOUR).isoformat(), None)


def test_invalid_plan_is_refused_and_keeps_the_stored_one(harness, heated_log):
    start, plan = heated_log.index[-1], put_plan(harness, {"changes": ["setpoint_heat+=1"]})
    now, yesterday = start.isoformat(), (start - 30 * HOUR).isoformat()
    for body, expected_text in [
        ({}, "needs rows or changes"),
        ({"change": ["vent=open"]}, "change"),
        ({"changes": ["warmer"]}, "is not a change"),
        ({"changes": ["irrigation=3"]}, "cannot set 'irrigation'"),
        ({"changes": ["vent=open"], "rows": [{"time": now, "vent": 0}]}, "not both"),
        ([{"setpoint_heat": 16}], "needs the key time"),
        ([{"time": now}], "must give values"),
        ([{"time": True, "vent": 0}], "time"),
        ([{"time": now, "setpoint_heat": 64}], "outside -10 to 40"),
        ([{"time": now, "setpoint_heat": "warm"}], "'warm'"),
        ([{"time": now, "vent": 0}, {"time": now, "vent": 1}], "two rows"),
        ([{"time": yesterday, "vent": 0}], "has passed"),
        ([{"time": "9999-01-01T00:00", "vent": 0}], "more than 14 days"),
        ([{"time": now, "vent": 0}] * 3001, "at most 3000"),
    ]:
        response = harness.client.put(PLAN_PATH, json=body)
        assert (response.status_code, expected_text in response.json()["detail"]) == (422, True), response.text
    assert harness.get_json("plan") == plan
    assert harness.client.post(WHAT_IF_PATH, json={"area": -1}).status_code == 422
    harness.update_settings("west")
    assert harness.client.post("/api/houses/west/what-if", json={}).json()["code"] == "service.plan_without_model"


def test_unusable_plan_gives_no_all_clear(harness):
    harness.update_settings(limits=LIMITS | {"cold": 2})
    harness.run_forecast_job()
    metric = 'cloche_risk_chance{house="east",kind="cold"}'
    assert harness.get_json()["verdict"] == "unlikely"
    assert f"{metric} 0.0" in harness.client.get("/metrics").text
    put_plan(harness, {"changes": ["setpoint_heat-=1"]})

    harness.update_settings(model="yesterday")
    harness.run_jobs()
    forecast, house = harness.get_json("forecast"), harness.get_json()
    assert (forecast["plan"]["used"], forecast["levers"]) == (False, None)
    assert "yesterday cannot follow a plan" in forecast["plan"]["problem"]
    assert forecast["cautions"][0].startswith("The stored plan cannot be used")
    assert {forecast["verdict"], house["verdict"], forecast["risks"][0]["grade"]} == {"cannot_tell"}
    assert "failing" in house["alerts"]
    assert metric not in harness.client.get("/metrics").text
    assert "The stored plan cannot be used" in harness.client.get("/houses/east").text
    assert harness.client.put(PLAN_PATH, json={"changes": ["vent=open"]}).json()["code"] == "plans.unsupported_model"


@pytest.mark.parametrize(
    ("silent_fields", "is_all_clear"), [(["pipe_temp", "setpoint_heat"], True), (["air_temp"], False)]
)
def test_plan_is_followed_while_fields_are_silent(harness, heated_log, silent_fields, is_all_clear):
    harness.update_settings(limits=LIMITS | {"cold": 2})
    put_plan(harness, {"changes": ["screen=closed"]})
    harness.post_readings(heated_log.iloc[-144:-120].shift(freq=24 * HOUR).drop(columns=silent_fields))
    harness.run_forecast_job()
    forecast = harness.get_json("forecast")
    assert (forecast["plan"]["used"], bool(forecast["skipped"])) == (True, True)
    assert (forecast["verdict"] == "unlikely") == is_all_clear, forecast["cautions"]
    assert harness.client.get("/houses/east").status_code == 200
    assert harness.client.post("/preview/east/what-if", json={"changes": ["vent=open"], "price": 1}).status_code == 200


def test_measured_cold_raises_an_alert_whatever_the_plan(harness, heated_log):
    put_plan(harness, {"changes": ["setpoint_heat+=4"]})
    assert harness.get_json()["alerts"] == []
    times = pd.date_range(heated_log.index[-1], periods=4, freq="min")[1:]
    harness.post_readings(pd.DataFrame({"air_temp": [12.5, 12, 11.5]}, times))
    assert "cold" in harness.get_json()["alerts"]


def test_pending_what_ifs_are_limited_and_delay_no_readings(harness, heated_log):
    queue, release = harness.service.what_if_queue, threading.Event()
    threads = [threading.Thread(target=queue.run_job, args=(release.wait, 60)) for _ in range(MAX_PENDING_COUNT)]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: queue.pending_count == MAX_PENDING_COUNT)
        assert harness.client.post(WHAT_IF_PATH, json={}).status_code == 429
        assert harness.post_readings(heated_log.iloc[-1:] + 0.1)["changed"] == 1
    finally:
        release.set()
    for thread in threads:
        thread.join()
    assert harness.client.post(WHAT_IF_PATH, json={}).status_code == 200


def test_alert_follows_the_stored_plan(start_server, mock_server):
    server = start_server(
        f'model = "local"\ntoken = "0123456789abcdef"\n[alerts]\nurls = ["json://{mock_server.address}/hook"]'
    )
    body = {"changes": ["heating=0"]}
    assert server.client.put(PLAN_PATH, json=body).status_code == 401
    assert server.client.post(WHAT_IF_PATH, json=body).status_code == 401
    server.client.headers["Authorization"] = "Bearer 0123456789abcdef"
    what_if = server.client.post(WHAT_IF_PATH, json=body).json()["what_if"]
    assert (what_if["baseline"]["verdict"], what_if["planned"]["verdict"]) == ("unlikely", "likely")
    assert mock_server.requests == []

    assert server.client.put(PLAN_PATH, json=body).status_code == 200
    alert = wait_until(lambda: mock_server.requests)[0]["body"]
    assert alert["title"].startswith("east: ")
    assert "stored plan" in alert["message"]
    assert server.client.get("/api/houses/east").json()["alerts"] == ["cold"]


def test_panel_redraws_stores_and_clears_on_a_phone(start_server, page_opener):
    expect.set_options(timeout=90_000)
    server = start_server('model = "local"')
    page = page_opener(f"{server.url}houses/east?degrees=F", width=360)
    page.fill("[name=price]", "0.5")
    expect(page.locator(".comparison")).to_contain_text("Cost per m²")
    expect(page.locator(".store")).to_be_hidden()

    # The response for +9 °F arrives after the slider has moved on.
    held_routes = []
    page.route("**/what-if", lambda route: held_routes.append(route))
    page.fill("[name=setpoint_heat]", "9")
    wait_until(lambda: page.wait_for_timeout(10) or held_routes)
    page.fill("[name=setpoint_heat]", "-9")
    held_routes[0].continue_()
    wait_until(lambda: page.wait_for_timeout(10) or len(held_routes) == 2)
    expect(page.locator(".comparison .lead")).to_have_count(0)
    held_routes[1].continue_()
    body = {"changes": ["setpoint_heat-=5@18:00-06:00"], "price": 0.5}
    assert held_routes[1].request.post_data_json == body
    page.unroute("**/what-if")
    change_c = server.client.post(WHAT_IF_PATH, json=body).json()["what_if"]["differences"]["lowest_temp"]["change"]
    expect(page.locator(".comparison .lead")).to_contain_text(f"lowest temperature changed by {1.8 * change_c:z.1f} °F")
    expect(page.locator(".comparison")).to_contain_text("Heating set-point: the log shows no change of it,")
    expect(page.locator(".comparison figure")).to_have_count(3)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator(".comparison .scroll").evaluate("table => table.scrollWidth <= table.clientWidth")

    # A refresh of the page's live section keeps the controls.
    server.client.patch("/api/houses/east", json={"crop": "tomato"})
    version = page.get_attribute("#live", "data-version")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#live")).not_to_have_attribute("data-version", version)
    expect(page.locator(".lever output").first).to_have_text("−9 °F")

    page.click("text=Store as the plan")
    expect(page.locator("#plan li")).to_have_text("Heating set-point -9.0 °F, 18:00–06:00")
    expect(page.locator("#forecast")).to_contain_text("assumes the stored plan")
    assert server.client.get(PLAN_PATH).json()["changes"] == body["changes"]

    # A control is set before the page's script has loaded.
    held_routes.clear()
    page.route("**/dashboard.js", lambda route: held_routes.append(route))
    page.goto(f"{server.url}houses/east?lang=zh", wait_until="commit")
    page.select_option("[name=heating]", label="关闭")
    wait_until(lambda: page.wait_for_timeout(10) or held_routes)
    held_routes[0].continue_()
    page.unroute("**/dashboard.js")
    expect(page.locator(".comparison .lead")).to_contain_text("按此方案")
    page.click("text=清除方案")
    expect(page.locator("#plan")).to_have_count(0)
    expect(page.locator("#forecast")).not_to_contain_text("已保存的方案")
    assert server.client.get(PLAN_PATH).status_code == 404
