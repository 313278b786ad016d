"""Situations in which a forecast must not reassure, each as a grower would meet it: through the command line."""

import html
import json
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.cautions import Caution
from cloche.durations import DAY, HOUR
from cloche.report.briefing import brief
from tests.cli.commands import run_command, run_failing_command

STEPS_PER_DAY = 144


@dataclass
class Answer:
    document: dict
    terminal: str
    page: str

    def get_risk(self, kind):
        return next(risk for risk in self.document["risks"] if risk["kind"] == kind)

    def get_caution(self, kind):
        """Return the caution's document, after checking that its text precedes the headline in every output."""
        [caution] = [caution for caution in self.document["caution_details"] if caution["kind"] == kind]
        assert Caution.from_document(caution).to_document() | {"text": caution["text"]} == caution
        assert caution["text"] in self.document["cautions"]
        for output in (self.terminal, self.page):
            assert output.index(caution["text"]) < output.index(self.document["summary"][0])
        return caution

    def assert_no_all_clear(self):
        assert self.document["verdict"] != "unlikely"
        assert 'class="answer good"' not in self.page


@pytest.fixture
def forecaster(tmp_path):
    """`forecaster(log, options, weather, model)` runs `cloche forecast` from the end of `log`, for every output."""

    def run_forecast(log, options="", weather=None, model=None, is_start_chosen=True):
        log.to_csv(tmp_path / "log.csv")
        (model or cloche.train(log.iloc[-6 * STEPS_PER_DAY :], "local")).save(tmp_path / "model.cloche")
        arguments = [tmp_path / "log.csv", "--model", tmp_path / "model.cloche"]
        if is_start_chosen:
            arguments += ["--at", log.index[-1]]
        if weather is not None:
            weather.to_csv(tmp_path / "weather.csv")
            arguments += ["--weather", tmp_path / "weather.csv"]
        terminal = run_command(f"forecast {options}", *arguments, "-o", tmp_path / "out.json")
        run_command(f"forecast {options}", *arguments, "-o", tmp_path / "out.html")
        page = html.unescape((tmp_path / "out.html").read_text("utf-8")).replace("\N{NO-BREAK SPACE}", " ")
        return Answer(json.loads((tmp_path / "out.json").read_text("utf-8")), re.sub(r"\s+", " ", terminal), page)

    return run_forecast


@pytest.fixture(scope="module")
def tunnel(log):
    """A simulated unheated tunnel, which ends at 18:00."""
    outdoor = log.filter(like="out_").interpolate() + np.array([6, 0, 0, 0])
    return outdoor.assign(air_temp=(outdoor.out_temp + 0.5 + outdoor.out_radiation / 60).round(1)).iloc[:-35]


@pytest.fixture(scope="module")
def tunnel_model(tunnel):
    return cloche.train(tunnel.iloc[: 6 * STEPS_PER_DAY], "local")


@pytest.fixture(scope="module")
def glasshouse(log):
    """A simulated house that is held near 20 °C, which ends at 01:00."""
    noise = np.random.default_rng(0).normal(0, 0.15, len(log))
    return (20 + log.out_radiation.interpolate() / 150 + noise).round(1).to_frame("air_temp").iloc[:-137]


@pytest.fixture(scope="module")
def glasshouse_model(glasshouse):
    return cloche.train(glasshouse.iloc[: 4 * STEPS_PER_DAY], "local")


def repeat_last_day(log, hours=26):
    """Return an hourly weather forecast from the end of `log`, in which the last day repeats."""
    day = log.filter(like="out_").iloc[-1 - STEPS_PER_DAY : -1 : 6]
    days = day.iloc[np.arange(hours) % 24].set_axis(pd.date_range(log.index[-1], periods=hours, freq="h", name="time"))
    return days.assign(out_temp=days.out_temp + log.out_temp.iloc[-1] - days.out_temp.iloc[0]).round(1)


def build_frost(log, low=-4):
    weather = repeat_last_day(log)[["out_temp"]]
    return (weather + (low - weather.out_temp.iloc[8:14].min()) * np.minimum(np.arange(26) / 8, 1)[:, None]).round(1)


@pytest.mark.parametrize(
    "outdoor_rows",
    [slice(0), slice(-16 * STEPS_PER_DAY), slice(-3 * STEPS_PER_DAY, None)],
    ids=["no probe", "blank for 16 days", "3 days of past weather"],
)
def test_frost_reaches_a_tunnel_without_enough_outdoor_readings(forecaster, tunnel, outdoor_rows):
    log = tunnel[["air_temp"]].assign(out_temp=tunnel.out_temp.iloc[outdoor_rows]).dropna(axis=1, how="all")
    model = cloche.train(log.iloc[: 4 * STEPS_PER_DAY].dropna(axis=1, how="all"), "local")
    answer = forecaster(log, "--cold 0", build_frost(tunnel), model)
    assert answer.document["used_weather"]
    assert answer.get_risk("cold")["grade"] == "likely"
    assert answer.get_risk("cold")["extreme"] == pytest.approx(-3.5, abs=2.5)
    assert answer.get_caution("weather_prior")["value"] == pytest.approx(-4, abs=0.1)


def test_prior_leaves_a_heated_house_warm_but_gives_no_all_clear(forecaster, glasshouse, glasshouse_model):
    times = pd.date_range(glasshouse.index[-1], periods=26, freq="h", name="time")
    weather = pd.DataFrame({"out_temp": np.linspace(-2, -6, 26)}, times)
    answer = forecaster(glasshouse, "--cold 12", weather, glasshouse_model)
    assert answer.get_risk("cold")["extreme"] > 16
    assert (answer.get_risk("cold")["grade"], answer.document["verdict"]) == ("cannot_tell", "cannot_tell")
    assert "Cannot tell: cold." in answer.terminal
    assert "under 5 % chance of falling" not in answer.terminal + answer.page


def test_method_without_weather_gives_no_all_clear_in_a_frost(tunnel):
    briefing = brief(cloche.train(tunnel, "yesterday"), tunnel, weather=build_frost(tunnel), cold=0, heat=None)
    assert not briefing.forecast.used_weather
    assert (briefing.risks[0].grade, briefing.verdict) == ("cannot_tell", "cannot_tell")


@pytest.mark.parametrize(
    ("change", "kind", "text"),
    [
        (-6, "falling", r"Falling 3\.\d °C an hour.*check the heating.*At this rate, 12 °C by 0[12]:\d0"),
        (6, "rising", r"Rising 3\.\d °C an hour.*check the vents.*At this rate, 35 °C by 0[34]:\d0"),
    ],
)
def test_unusual_trend_is_projected_to_the_limit(forecaster, glasshouse, glasshouse_model, change, kind, text):
    log = glasshouse.copy()
    log.iloc[-13:, 0] = 20 + change * 1.02 * np.linspace(0, 1, 13)
    answer = forecaster(log, "--crop cucumber", model=glasshouse_model)
    assert re.search(text, answer.get_caution(kind)["text"])
    assert answer.document["record"] == []
    answer.assert_no_all_clear()


@pytest.mark.parametrize("count", [1, 2, 5, 12])
def test_newest_readings_after_a_jump_are_quoted(forecaster, glasshouse, glasshouse_model, count):
    log = glasshouse.copy()
    log.iloc[-count:, 0] = 4.0
    answer = forecaster(log, "--cold 0", model=glasshouse_model)
    assert "to 4.0 °C" in answer.get_caution("sudden_jump")["text"]
    answer.assert_no_all_clear()


def test_zeros_at_the_end_of_a_coarse_log_are_quoted(forecaster, glasshouse):
    log = (glasshouse.iloc[::6] - 7).round()
    log.iloc[-3:, 0] = [13, 0, 0]
    answer = forecaster(log, "--cold -2")
    assert "from 13.0 °C to 0.0 °C" in answer.get_caution("sudden_jump")["text"]
    answer.assert_no_all_clear()


def test_reading_past_the_limit_is_stated_as_a_fact(forecaster, glasshouse):
    log = glasshouse - 7.5
    log.iloc[-4:, 0] = [12.3, 12.1, 12.0, 11.0]
    answer = forecaster(log, "--cold 12")
    assert (answer.document["verdict"], answer.get_risk("cold")["current"]) == ("now", 11)
    assert answer.document["summary"][0].startswith("Now: cold.")
    for output in (answer.terminal, answer.page, answer.document["summary"][1]):
        assert "Below 12 °C now, at 11.0 °C" in output


def test_three_hours_after_a_long_gap_show_no_record(forecaster, tunnel, tunnel_model):
    log = pd.concat([tunnel.iloc[: 6 * STEPS_PER_DAY], tunnel.iloc[-18:].shift(freq=40 * DAY)])
    answer = forecaster(log, "--cold -20 --heat off", model=tunnel_model)
    assert answer.get_caution("short_history")["duration"] == 180
    assert answer.document["record"] == []
    assert "missed by" not in answer.terminal
    assert "past errors do not apply" in answer.page
    answer.assert_no_all_clear()


@pytest.mark.parametrize("shift_h", [-8, 8])
@pytest.mark.parametrize("columns", [["out_temp"], ["out_temp", "out_radiation"]], ids=["temperature", "sun"])
@pytest.mark.parametrize("has_probe", [True, False])
def test_weather_on_another_clock_is_named(tunnel, tunnel_model, columns, shift_h, has_probe):
    log = tunnel if has_probe else tunnel.assign(**dict.fromkeys(tunnel.filter(like="out_"), np.nan))
    weather = repeat_last_day(tunnel, 72)[columns].shift(freq=-DAY + shift_h * HOUR).loc[tunnel.index[-1] :]
    briefing = brief(tunnel_model, log, weather=weather, cold=-20, heat=None)
    [caution] = [caution for caution in briefing.cautions if caution.kind == "weather_shifted"]
    assert caution.duration / HOUR == pytest.approx(shift_h, abs=2)
    assert briefing.verdict == "cannot_tell"


def test_past_rows_of_the_weather_give_the_exact_shift(forecaster, tunnel, tunnel_model):
    weather = tunnel[["out_temp"]].iloc[::6].shift(freq=-8 * HOUR)
    answer = forecaster(tunnel.iloc[: -2 * STEPS_PER_DAY], weather=weather, model=tunnel_model)
    assert "about 8 h earlier than the log's" in answer.get_caution("weather_shifted")["text"]


@pytest.mark.parametrize("difference", [-12, 10])
def test_weather_far_from_the_probe_is_questioned(tunnel, tunnel_model, difference):
    weather = repeat_last_day(tunnel)
    forecast = tunnel_model.forecast(tunnel, weather.assign(out_temp=weather.out_temp + difference))
    assert [caution.kind for caution in forecast.cautions] == ["weather_mismatch"]


def test_old_log_leads_with_its_age_and_dates(forecaster, glasshouse, glasshouse_model):
    log = glasshouse.shift(freq=pd.Timestamp.now().floor("10min") - 5 * DAY - glasshouse.index[-1])
    answer = forecaster(log, model=glasshouse_model, is_start_chosen=False)
    assert answer.get_caution("old_log")["text"].startswith("This log is 5 days old")
    assert answer.document["caution_details"][0]["kind"] == "old_log"
    assert f"{log.index[-1]:%Y, %H:%M} to " in answer.document["summary"][0]
    assert "in the next" not in answer.terminal
    answer.assert_no_all_clear()
    assert "old_log" not in str(forecaster(log, model=glasshouse_model).document["caution_details"])


def test_fresh_ordinary_log_gets_its_all_clear(forecaster, glasshouse):
    log = glasshouse.shift(freq=pd.Timestamp.now().floor("10min") - glasshouse.index[-1])
    answer = forecaster(log, is_start_chosen=False)
    assert (answer.document["verdict"], answer.document["cautions"]) == ("unlikely", [])
    assert 'class="answer good"' in answer.page


def test_frost_just_past_the_horizon_is_named(forecaster, tunnel, tunnel_model):
    weather = repeat_last_day(tunnel, 36)
    weather.iloc[26:, 0] = np.linspace(3, -7.9, 10)
    answer = forecaster(tunnel, "--cold -3 --heat off", weather, tunnel_model)
    assert "-7.9 °C outside" in answer.get_caution("cold_after_horizon")["text"]
    answer.assert_no_all_clear()


def test_unused_weather_columns_are_named(forecaster, tunnel, tunnel_model):
    weather = repeat_last_day(tunnel).assign(out_rain=0.1, ground_frost="yes")
    names = forecaster(tunnel, weather=weather, model=tunnel_model).get_caution("weather_columns_unused")["names"]
    assert sorted(names) == ["ground_frost", "out_rain"]


@pytest.mark.parametrize(("rows", "value"), [(slice(4, 16), np.nan), (slice(None), 0)], ids=["gap", "zero"])
def test_faulty_secondary_weather_column_is_left_out(forecaster, tunnel, tunnel_model, rows, value):
    weather = repeat_last_day(tunnel)
    expected = tunnel_model.forecast(tunnel, weather.drop(columns="out_rh")).to_frame().air_temp
    weather.iloc[rows, weather.columns.get_loc("out_rh")] = value
    answer = forecaster(tunnel, weather=weather, model=tunnel_model)
    assert answer.get_caution("weather_columns_faulty")["names"] == ["out_rh"]
    assert [row["air_temp"] for row in answer.document["forecast"]] == pytest.approx(list(expected), abs=0.01)


def test_silent_temperature_probe_gives_no_all_clear(model, log):
    log = log.assign(air_temp=log["air_temp"].iloc[:-40])
    briefing = brief(model, log, humid=99.9)
    assert ([risk.grade for risk in briefing.risks], briefing.verdict) == (["cannot_tell"], "cannot_tell")


def test_model_without_temperature_gives_no_all_clear(log):
    briefing = brief(cloche.train(log, "yesterday", targets="air_rh"), log, humid=99.9)
    assert (briefing.cautions[0].kind, briefing.verdict) == ("temperature_not_forecast", "cannot_tell")


def test_caution_follows_the_language_and_the_unit(forecaster, glasshouse, glasshouse_model):
    log = glasshouse.copy()
    log.iloc[-2:, 0] = 5.0
    answer = forecaster(log, "--lang zh --fahrenheit", model=glasshouse_model)
    assert "突变为 41.0 °F" in answer.get_caution("sudden_jump")["text"]
    assert "to 5 °C" in answer.document["notes"][0]


@pytest.mark.parametrize("crop", ["tomato", "lettuce"])
def test_every_answer_agrees_with_its_table(log, crop):
    model = cloche.train(log.iloc[: 5 * STEPS_PER_DAY], "local", with_weather=False)
    graded_count = 0
    for end in range(6 * STEPS_PER_DAY, len(log), 173):
        briefing = brief(model, log.iloc[:end], crop, leaf_offset=-1)
        for risk in briefing.risks:
            rows = briefing.table.loc[slice(*(risk.extreme_period or [risk.extreme_time] * 2))]
            assert risk.extreme_time in rows.index
            assert (rows[f"{risk.quantity}_lower"] <= risk.extreme).all()
            assert (risk.extreme <= rows[f"{risk.quantity}_upper"]).all()
            assert risk.start is None or risk.start <= risk.extreme_time
            graded_count += risk.grade != "unlikely"
    assert graded_count > 10


def test_cold_house_in_fahrenheit_is_asked_for_its_unit(tmp_path, tunnel):
    fahrenheit = ((tunnel.air_temp - tunnel.air_temp.median()) * 0.9 + 37).round(1)
    fahrenheit.rename("temperature").to_csv(tmp_path / "log.csv")
    assert "--unit air_temp=F or --unit air_temp=C" in run_failing_command("forecast", tmp_path / "log.csv")
    log = cloche.read(tmp_path / "log.csv", units={"air_temp": "F"})
    assert log.air_temp.median() == pytest.approx((37 - 32) / 1.8, abs=0.1)


def test_one_cold_probe_is_not_hidden_in_the_mean(forecaster):
    times = pd.date_range("2026-03-01", periods=6 * STEPS_PER_DAY, freq="10min", name="time")
    rng = np.random.default_rng(0)
    temperature = 22 + 2 * np.sin(2 * np.pi * np.arange(len(times)) / STEPS_PER_DAY)
    log = pd.DataFrame(
        {f"Temp {number}": temperature + rng.normal(0, 0.1, len(times)) for number in range(1, 7)}, times
    )
    model = cloche.train(log.mean(axis=1).to_frame("air_temp"), "local")
    assert forecaster(log, "--cold 12", model=model).document["verdict"] == "unlikely"

    log.iloc[-STEPS_PER_DAY:, -1] -= np.linspace(0, 13, STEPS_PER_DAY)
    answer = forecaster(log, "--cold 12", model=model)
    assert answer.get_caution("probe_past_limit")["value"] == pytest.approx(log.iloc[-1, -1], abs=0.01)
    assert (answer.get_risk("cold")["grade"], answer.get_risk("heat")["grade"]) == ("cannot_tell", "unlikely")
    answer.assert_no_all_clear()
