import json

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.forecasting.forecast import ForecastRequest
from cloche.forecasting.what_if import WhatIfRequest, run_what_if
from cloche.report.briefing import brief
from cloche.report.forecast.days import format_days
from cloche.report.forecast.terminal import build_terminal_view
from cloche.report.forecast.what_if import format_what_if
from cloche.report.terminal import print_view
from cloche.report.words import Words


@pytest.fixture(scope="module")
def model(log):
    return cloche.train(log, "yesterday", horizon="7d", targets=["air_temp", "air_rh", "heating"])


@pytest.fixture(scope="module")
def local_model(log):
    return cloche.train(log.iloc[-6 * 144 :], "local", horizon="3d", targets=["air_temp"])


def test_only_a_forecast_of_several_days_has_days_in_its_document(model, log):
    week, day = (json.loads(brief(model, log, "tomato", steps=steps).to_json()) for steps in (None, 144))
    assert week.keys() - day.keys() == {"days", "first_day"}
    assert [risk["kind"] for risk in week["first_day"]["risks"]] == [risk["kind"] for risk in day["risks"]]
    assert week["first_day"]["risks"][0] == day["risks"][0]
    dates = pd.DatetimeIndex([item["date"] for item in week["days"]])
    assert len(dates) >= 7
    assert (np.diff(dates) == pd.Timedelta(days=1)).all()


def test_week_without_weather_gives_no_all_clear_after_the_first_day(model, log):
    briefing = brief(model, log, cold=-30, heat=None, humid=None, condensation=None, dry=None)
    assert [risk.grade for risk in briefing.result.first_day_risks] == ["unlikely"]
    assert {risk.grade for day in briefing.days[2:] for risk in day.risks} == {"cannot_tell"}
    assert briefing.verdict == "cannot_tell"


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_terminal_shows_each_low_on_one_line(model, log, capsys, monkeypatch, lang):
    monkeypatch.setenv("COLUMNS", "80")
    result, words = brief(model, log, "tomato").result, Words(lang, fahrenheit=True)
    print_view(build_terminal_view(result, words))
    lines = capsys.readouterr().out.splitlines()
    for day in result.days[1:-1]:
        low, lower, upper = (f"{value * 1.8 + 32:.1f}" for value in day.low)
        assert any(words.format_day(day.date) in line and f"{low} ({lower}–{upper})" in line for line in lines)


@pytest.mark.parametrize(("width", "lang"), [(340, "en"), (390, "zh"), (1200, "en")])
def test_table_of_days_fits_the_page_and_shows_every_warning(model, log, tmp_path, page_opener, width, lang):
    briefing, path = brief(model, log, "tomato", cold=25), tmp_path / "week.html"
    path.write_text(briefing.to_html(lang), encoding="utf-8")
    page = page_opener(path, width)
    assert page.locator(".days tbody tr").count() == len(briefing.days)
    assert page.eval_on_selector(".scroll:has(.days)", "table => table.scrollWidth <= table.clientWidth")
    warning_count = sum(risk.grade != "unlikely" for day in briefing.days for risk in day.risks)
    assert page.locator(".days td:is(.warn, .bad):visible").count() == warning_count


@pytest.mark.parametrize("limit_overrides", [{}, {"cold": None, "heat": None}])
def test_what_if_summary_and_night_labels_agree_with_the_daily_table(local_model, log, limit_overrides):
    log, words = log.loc[: log.index[log.index.hour == 0][-1]], Words()
    plan = cloche.edit_plan(log, ["setpoint_heat-=2@18:00-06:00"], horizon="3d")
    what_if = run_what_if(WhatIfRequest(ForecastRequest(local_model, log, plan=plan, limit_overrides=limit_overrides)))
    result = what_if.planned
    text, rows = (
        format_what_if(what_if, result, words),
        format_days(result.days, result.forecast.start, 0.8, words).rows,
    )
    planned_values = {row[0]: row[2] for row in text.rows}
    assert planned_values["Lowest temperature (°C)"] == f"{min(day.low.value for day in result.days if day.low):.1f}"
    assert planned_values["Highest temperature (°C)"] == f"{max(day.high.value for day in result.days if day.high):.1f}"
    labels = [row[0] for row in text.night_table[1]]
    assert labels[0] == "Until noon"
    assert labels == [row.label for row in rows[: len(labels)]]
