"""Previews, uploads and settings in headless Chromium, against a server in this process that runs no jobs."""

import re
import threading

import pandas as pd
import pytest
import uvicorn
from playwright.sync_api import expect

from cloche.messages import CATALOG_DIRECTORY, find_entry, load_catalog
from tests.service.helpers import wait_until
from tests.service.uploading import build_day_first_csv, build_two_location_csv

PHONE_WIDTH = 360
TOKEN = "a-long-enough-token-for-tests"


@pytest.fixture
def open_page(browser):
    """`open_page(harness, path)` serves the harness on a loopback port, and opens `path` at a phone's width."""
    expect.set_options(timeout=30_000)
    context, servers, errors = browser.new_context(viewport={"width": PHONE_WIDTH, "height": 800}), [], []

    def serve_and_open(harness, path):
        server = uvicorn.Server(uvicorn.Config(harness.client.app, port=0, ws="none", log_config=None))
        servers.append((server, thread := threading.Thread(target=server.run)))
        thread.start()
        wait_until(lambda: server.started)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.goto(f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}{path}")
        return page

    yield serve_and_open
    context.close()
    for server, thread in servers:
        server.should_exit = True
        thread.join()
    assert not errors


def choose_file(page, text, name="log.csv"):
    page.set_input_files("[name=files]", {"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def assert_fits_phone(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH


def test_wrong_file_is_previewed_stored_and_removed(harness, open_page, log):
    harness.client.post("/api/houses/east/upload", content=build_day_first_csv(log, "2025-01-20"))
    before = harness.get_json("readings")
    page = open_page(harness, "/houses/east")
    choose_file(page, build_day_first_csv(log - 6, "2025-01-20 12:00"), "<i>west.csv")
    expect(page.locator("#extent")).to_have_text("144 readings, from 20 Jan 2025, 12:00 to 21 Jan 2025, 11:50.")
    expect(page.locator("#overlap")).to_contain_text("already has 72 readings in that period. The upload changes 72")
    expect(page.locator(".preview .narrow")).to_contain_text("Already stored")
    expect(page.locator(".preview tr", has_text="Humidity")).to_contain_text("%")
    assert_fits_phone(page)
    assert harness.get_json("readings") == before

    page.click("#upload .submit button")
    expect(page.locator(".upload h3")).to_have_text(["<i>west.csv", "log.csv"])
    assert len(harness.get_json("readings")) == 216
    page.locator(".upload summary").first.click()
    page.locator(".upload button").first.click()
    expect(page.locator(".upload h3")).to_have_text(["log.csv"])
    assert harness.get_json("readings") == before


@pytest.mark.parametrize(("lang", "choice"), [("en", "day, month, year"), ("zh", "日、月、年")])
def test_date_order_is_asked_as_a_choice(harness, open_page, log, lang, choice):
    page = open_page(harness, f"/new?lang={lang}")
    choose_file(page, build_day_first_csv(log, "2025-02-01"), "east.csv")
    expect(page.locator("#refusal")).to_contain_text("01/02/2025")
    assert "=" not in page.inner_text("#refusal")
    page.get_by_role("radio", name=choice).click()
    expect(page.locator("#extent")).to_be_visible()
    page.click(".submit button")
    expect(page.locator("h1")).to_have_text("east")
    assert harness.get_json("readings")[0]["time"] == "2025-02-01T00:00:00"


def test_locations_are_offered_as_houses(harness, open_page, log):
    page = open_page(harness, "/new")
    choose_file(page, build_two_location_csv(log), "east.csv")
    page.get_by_role("radio", name="North", exact=True).click()
    expect(page.locator(".preview tr", has_text="Humidity")).to_contain_text(["%", "another greenhouse"])
    page.click(".submit button")
    expect(page.locator("h1")).to_have_text("east")
    assert harness.get_json("readings")[0]["air_rh"] == round(log["air_rh"].iloc[0], 1)


@pytest.mark.parametrize(
    ("headers", "offset", "query_key", "expected_values"),
    [
        (["House 1 Temp", "House 2 Temp"], 0, "part", ["1", "2"]),
        (["Temp alpha", "Temp omega"], 0, "column", ["Temp alpha", "Temp omega"]),
        (["", ""], 0, "column", ["2", "3"]),
        (["Temperature", "Battery"], 200, "unit", ["°C", "°F", "K", "0.1 °C"]),
    ],
)
def test_refusal_offers_the_candidates(harness, log, headers, offset, query_key, expected_values):
    temperature = log["air_temp"].iloc[:300].round(1) + offset
    text = pd.concat([temperature, temperature + 2], axis=1).set_axis(headers, axis=1).to_csv()
    for lang in ("en", "zh"):
        html = harness.client.post(f"/preview/upload?lang={lang}", content=text).text
        assert re.findall(f'type="radio" data-query-key="{query_key}"[^>]* value="(.*?)"', html) == expected_values
        assert "=" not in re.search('id="refusal".*?>(.*?)</p>', html)[1]


def test_page_messages_use_only_the_parameters_of_the_messages_that_they_replace():
    entries = load_catalog(CATALOG_DIRECTORY, "service")["page"]
    assert entries
    for name, entry in entries.items():
        original = find_entry(CATALOG_DIRECTORY, f"logs.{name}")
        assert set(re.findall(r"{\w+", entry["en"])) <= set(re.findall(r"{\w+", original["en"])), name


def test_refused_file_leaves_no_house(harness, open_page, log):
    page = open_page(harness, "/new")
    choose_file(page, "nothing here", "east.csv")
    expect(page.locator("#refusal")).to_contain_text("east.csv")
    assert harness.client.get("/api/houses").json() == []

    choose_file(page, build_day_first_csv(log, "2025-01-20"))
    page.route(
        "**/api/houses/east/upload*", lambda route: route.fulfill(status=507, json={"detail": "Disk full"}), times=1
    )
    page.click(".submit button")
    expect(page.locator(".error")).to_have_text("Disk full")
    assert harness.client.get("/api/houses").json() == []
    page.click(".submit button")
    expect(page.locator("h1")).to_have_text("east")


def test_house_with_unrecognized_temperature_shows_the_note_and_is_not_calm(harness, open_page, recent_log):
    table = pd.DataFrame({"Kanal 1": recent_log["air_temp"] / 10, "Humidity": recent_log["air_rh"] / 2}).iloc[-450:]
    page = open_page(harness, "/new")
    choose_file(page, table.tz_localize(None).to_csv(), "east.csv")
    expect(page.get_by_role("radio", name="Kanal 1")).to_be_visible()
    page.click(".submit button")
    expect(page.locator(".upload > .notice")).to_contain_text("No indoor temperature was found among 'Kanal 1'")
    harness.run_jobs()
    page.click("nav >> text=Houses")
    expect(page.locator(".house .badge")).to_have_text("Not watched")
    assert harness.get_json()["verdict"] == "cannot_tell"


def test_change_of_meaning_is_confirmed_and_display_unit_changes_nothing(harness, open_page):
    times = pd.date_range("2025-02-20", periods=20, freq="10min")
    harness.post_and_run_jobs(pd.DataFrame({"air_temp": 41.0}, times))
    page = open_page(harness, "/houses/east/settings")
    page.select_option("[name=unit_air_temp]", "F")
    page.click("#settings .submit button")
    expect(page.locator(".confirmation tbody td")).to_have_text(
        ["Temperature", "41.0 °C (41.0 to 41.0)", "5.0 °C (5.0 to 5.0)"]
    )
    assert_fits_phone(page)
    assert harness.get_json()["settings"]["units"] == {}

    page.click("#display-unit >> text=°F")
    page.click("nav >> text=Houses")
    expect(page.locator(".now")).to_contain_text("105.8 °F")
    assert harness.get_json()["settings"]["units"] == {}

    page.click(".house")
    page.click("header >> text=Settings")
    page.select_option("[name=unit_air_temp]", "F")
    page.click("#settings .submit button")
    page.click("text=Confirm and save")
    expect(page.locator("h1")).to_have_text("east")
    assert harness.get_json()["settings"]["units"] == {"air_temp": "F"}


def test_change_of_zone_shows_the_time_before_and_after(harness):
    harness.update_settings(timezone="Asia/Shanghai")
    harness.post_readings([{"time": "2025-02-20T10:00:00", "air_temp": 20}])
    html = harness.client.post("/preview/east/settings", json={"timezone": "Europe/Amsterdam"}).text
    assert re.findall(r"10:00 UTC(\S+?)<", html) == ["+08:00", "+01:00"]
    assert harness.client.post("/preview/east/settings", json={"crop": "tomato"}).status_code == 204


def test_form_cannot_be_submitted_before_its_script_has_loaded(harness):
    harness.update_settings()
    for path in ("/new", "/houses/east", "/houses/east/settings"):
        buttons = re.findall('<p class="submit"><button( disabled)?', harness.client.get(path).text)
        assert set(buttons) == {" disabled"}


def test_limits_in_fahrenheit_are_refused_in_fahrenheit(harness, open_page):
    harness.update_settings()
    page = open_page(harness, "/houses/east/settings?degrees=F")
    for cold, expected in (("150", "from -40 °F to 104 °F"), ("95", "95 °F, must be below the heat limit, 86 °F")):
        page.fill("[name=cold]", cold)
        page.fill("[name=heat]", "86")
        page.click("#settings .submit button")
        expect(page.locator("#settings .error")).to_contain_text(expected)


@pytest.mark.parametrize("is_recreated", [False, True])
def test_stale_page_cannot_change_a_deleted_house(harness, open_page, log, is_recreated):
    harness.update_settings()
    page = open_page(harness, "/houses/east/settings")
    harness.client.delete("/api/houses/east")
    if is_recreated:
        harness.update_settings(crop="tomato")
    before = harness.client.get("/api/houses").json()
    page.click("#settings .submit button")
    expect(page.locator("#settings .error")).to_contain_text("has been deleted")
    for method, route, body in (("PATCH", "", "{}"), ("POST", "/upload", build_day_first_csv(log, "2025-01-20"))):
        response = harness.client.request(
            method, f"/api/houses/east{route}", content=body, headers={"Cloche-House-Id": "1"}
        )
        assert response.json()["code"] == "service.house_deleted"
    assert harness.client.get("/api/houses").json() == before


def test_empty_first_page_shows_a_new_house_without_losing_input(harness, open_page):
    untouched, edited = open_page(harness, "/"), open_page(harness, "/")
    edited.fill("[name=name]", "west")
    harness.update_settings()
    expect(untouched.locator("h1")).to_have_text("Houses")
    expect(edited.locator(".house h3")).to_contain_text("east")
    expect(edited.locator("[name=name]")).to_have_value("west")


@pytest.mark.parametrize(("lang", "expected"), [("en", "token is missing or wrong"), ("zh", "令牌缺失或有误")])
def test_wrong_token_gets_a_page_in_a_browser_and_json_otherwise(start_harness, lang, expected):
    client = start_harness(token=TOKEN).client
    response = client.get("/", auth=("", "wrong"), headers={"Accept": "text/html", "Accept-Language": lang})
    assert (response.status_code, expected in response.text, TOKEN in response.text) == (401, True, False)
    assert response.headers["www-authenticate"].startswith("Basic")
    assert client.get("/", auth=("", "wrong")).json()["code"] == "service.unauthorized"


def test_only_a_watched_house_without_cautions_is_calm(harness, recent_log):
    limits = dict.fromkeys(["heat", "humid", "condensation", "dry"]) | {"cold": -20}
    readings = recent_log[["air_temp", "air_rh"]].iloc[-600:]
    for name in ("live", "stuck", "uploaded"):
        harness.update_settings(name, limits=limits)
    harness.post_readings(readings, "live")
    harness.post_readings(readings.assign(air_rh=readings["air_rh"].iloc[:-30]), "stuck")
    harness.client.post("/api/houses/uploaded/upload", content=readings.to_csv())
    harness.run_jobs()
    houses = {house["name"]: house for house in harness.client.get("/api/houses").json()}
    verdicts = [(name, house["verdict"]) for name, house in houses.items()]
    assert verdicts == [("stuck", "cannot_tell"), ("uploaded", "cannot_tell"), ("live", "unlikely")]
    assert "air_rh" in [caution.get("column") for caution in houses["stuck"]["cautions"]]
    html = harness.client.get("/").text
    assert re.findall('class="badge">(.*?)<', html) == ["Cannot tell", "Not watched", "Calm"]
    assert re.search('class="notice warn">[^<]*[Hh]umidity', html)


def test_measured_cold_is_listed_first_without_a_forecast(harness, recent_log):
    for name, temperatures in (("mild", [20.0, 20.1, 20.2]), ("seedlings", [1.4, 1.3, 1.2])):
        harness.update_settings(name, limits={"cold": 5})
        harness.post_and_run_jobs(pd.DataFrame({"air_temp": temperatures}, recent_log.index[-3:]), name)
    assert re.findall('class="badge">(.*?)<', harness.client.get("/").text) == ["Alert: Cold", "Collecting history"]
    assert 'class="answer bad">Alert: Cold<' in harness.client.get("/houses/seedlings").text


def test_house_page_charts_every_quantity_that_a_risk_names(harness, recent_log):
    harness.update_settings(crop="tomato", limits={"leaf_offset": -1})
    harness.post_and_run_jobs(recent_log[["air_temp", "air_rh"]].iloc[-600:])
    quantities = {risk["quantity"] for risk in harness.get_json()["risks"]}
    assert quantities == {"air_temp", "air_rh", "leaf_margin", "leaf_vpd"}
    assert quantities <= set(re.findall('<figure data-name="(.*?)"', harness.client.get("/houses/east").text))
