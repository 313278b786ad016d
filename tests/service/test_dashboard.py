"""The dashboard in headless Chromium, against `cloche serve`."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.service.helpers import convert_to_records, hide_progress_bars

TIMEOUT_MS = 90_000
TARGETS = ["air_temp", "air_rh", "co2"]


@pytest.fixture(autouse=True)
def assertion_timeout():
    expect.set_options(timeout=TIMEOUT_MS)


def test_upload_forecast_settings_and_deletion_flow(start_server, page_opener, recent_log, tmp_path):
    server, name = start_server(), "1号棚 <b>#2?%41"
    table = recent_log[TARGETS].iloc[-5 * 144 :].set_axis(["温度(℃)", "湿度(%)", "二氧化碳"], axis=1)
    table.rename_axis("时间").to_csv(path := tmp_path / "大棚.csv", encoding="gbk")

    page = page_opener(server.url, width=390)
    hide_progress_bars(page)
    page.set_input_files("[name=files]", path)
    expect(page.locator("[name=name]")).to_have_value("大棚")
    page.fill("[name=name]", name)
    page.select_option("[name=crop]", label="Tomato")
    expect(page.locator("#extent")).to_contain_text("720 readings")
    assert server.client.get("/api/houses").json() == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.click(".submit button")
    expect(page.locator("#forecast figure").first).to_be_visible()
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator("#state")).to_have_count(0)
    forecast = server.get_forecast(quote(name, safe=""))
    expect(page.locator(".answer")).to_have_text(forecast["summary"][0])
    min_temperature = next(risk["extreme"] for risk in forecast["risks"] if risk["kind"] == "cold")
    expect(page.locator(".tile b", has_text=f"{min_temperature:.1f} °C")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.click("text=Settings")
    expect(page.locator("#settings .submit button")).to_be_enabled()
    page.fill("[name=cold]", "24")
    page.uncheck("[name=enable_dry]")
    page.click("#settings .submit button")
    expect(page.locator(".risk.bad h3", has_text="Cold")).to_be_visible()
    assert server.client.get("/api/houses").json()[0]["settings"]["limits"] == {"cold": 24, "dry": None}

    page.click("text=中文")
    page.click("nav >> text=全部温室")
    expect(page.locator(".house.bad .badge")).to_contain_text("低温")
    page.click(".house")
    page.click("text=设置")
    page.click("summary")
    page.check("#remove input")
    page.click("#remove button")
    expect(page.locator("form#new")).to_be_visible()
    assert server.client.get("/api/houses").json() == []


def test_rejected_upload_is_answered_by_choices_and_shown_as_stale(start_server, browser, log, tmp_path):
    server = start_server('model = "yesterday"')
    (log[["air_temp"]].iloc[:450] * 1.8 + 32).set_axis(["ch3"], axis=1).to_csv(path := tmp_path / "east.csv")
    page = browser.new_page()  # Not `page_opener`, which fails the test on a failed request.
    hide_progress_bars(page)
    page.goto(server.url)
    page.set_input_files("[name=files]", path)
    expect(page.locator("#refusal")).to_contain_text("east.csv")
    expect(page.locator(".submit button")).to_be_disabled()
    assert server.client.get("/api/houses").json() == []

    page.get_by_role("radio", name="ch3").click()
    expect(page.locator(".preview .notice")).to_contain_text("was read as °F")
    page.click(".submit button")
    expect(page.locator("#forecast.faded")).to_be_visible()
    expect(page.locator("#state")).to_contain_text("Out of date")
    assert server.client.get("/api/houses/east/readings").json()[0]["air_temp"] == pytest.approx(
        log["air_temp"].iloc[0]
    )

    assert server.stop() == 0
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#unreachable")).to_be_visible()


def test_settings_page_maps_fields_converts_fahrenheit_and_sends_test_alert(
    start_server, page_opener, mock_server, log
):
    server = start_server(f'model = "yesterday"\nfahrenheit = true\n[alerts]\nurls = ["json://{mock_server.address}/"]')
    server.client.post(
        "/api/houses/east/readings", json=convert_to_records(log[["air_temp"]].iloc[:450].set_axis(["ch3"], axis=1))
    )
    page = page_opener(f"{server.url}houses/east/settings")
    hide_progress_bars(page)
    page.click("#test")
    expect(page.locator("output")).to_have_text("JSON: sent")
    assert "test" in mock_server.requests[0]["body"]["message"]
    page.select_option("[name=field_air_temp]", "ch3")
    page.select_option("[name=unit_air_temp]", "C")
    page.select_option("[name=unit_air_rh]", "%")
    page.fill("[name=cold]", "41")
    page.click("#settings .submit button")
    page.click("text=Confirm and save")
    expect(page.locator(".tile b").first).to_contain_text("°F")
    settings = server.client.get("/api/houses/east").json()["settings"]
    assert (settings["columns"], settings["limits"]) == ({"air_temp": "ch3"}, {"cold": 5})
    assert settings["units"] == {"air_temp": "C", "air_rh": "%"}


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_houses_are_sorted_by_urgency_and_all_pages_render(harness, recent_log, log, lang):
    other_risks_disabled = dict.fromkeys(["heat", "humid", "condensation", "dry"])
    harness.update_settings("a-new")
    harness.post_readings(recent_log[TARGETS].iloc[-20:], "b-collecting")
    harness.update_settings("c-calm", limits=other_risks_disabled | {"cold": -20})
    harness.post_readings(log[TARGETS].iloc[:450], "d-old")
    harness.update_settings("e-cold", limits=other_risks_disabled | {"cold": 24})
    for rows in (recent_log.iloc[-600:-150], recent_log.iloc[-150:]):
        harness.post_readings(rows[TARGETS], "c-calm")
        harness.post_and_run_jobs(rows[TARGETS], "e-cold")
    names = [house["name"] for house in harness.client.get("/api/houses").json()]
    assert names == ["e-cold", "d-old", "c-calm", "a-new", "b-collecting"]
    assert sorted(names, key=harness.client.get(f"/?lang={lang}").text.index) == names
    for path in ("/new", "/docs", *(f"/houses/{name}{suffix}" for name in names for suffix in ("", "/settings"))):
        page = harness.client.get(path)
        assert (page.status_code, f'<html lang="{lang}' in page.text) == (200, True)
    assert 'data-name="last-scored"' in harness.client.get("/houses/c-calm").text
    assert harness.client.get("/houses/absent").status_code == 404
