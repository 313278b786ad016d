from dataclasses import replace

import pandas as pd
import pytest

from cloche.climate.limits import Limits
from cloche.durations import HOUR
from cloche.report.risks import format_headline, format_risk
from cloche.report.words import Words
from cloche.risks.assessment import Risk
from tests.risks.paths import START, assess_hourly_paths, build_hourly_log, build_two_minimum_path

COLD_RISK = Risk(
    kind="cold",
    quantity="air_temp",
    limit=5.0,
    needs=pd.Timedelta(0),
    chance=0.36,
    extreme=6.1,
    extreme_time=START + pd.Timedelta("340min"),
    start=START + 4 * HOUR,
    length=2 * HOUR,
    ongoing=False,
)


def test_event_that_is_occurring_is_worded_as_a_fact():
    log = build_hourly_log(air_temp=[20, 35, 34])
    heat = assess_hourly_paths(Limits(heat=30), log, air_temp=[[29, 20, 20, 25, 25]])["heat"]
    text = format_risk(heat, START, Words())
    assert text.sentence == "Above 30 °C now, at 34.0 °C; since Thu 23:00. Ahead: High of 29.0 °C near 01:00."
    assert (heat.chance, text.badge, format_headline([heat], HOUR, Words())) == (1, "Now", ("Now: heat.", "bad"))


def test_duration_of_an_ongoing_spell_is_worded_as_a_total():
    log, limits = build_hourly_log(air_rh=[60, 95, 95]), Limits(humid=85, humid_hours=3)
    humid = assess_hourly_paths(limits, log, air_rh=[[95, 95, 95, 60]])["humid"]
    expected = "Under way since Thu 23:00. This spell and any later ones add up to about 5 h."
    assert format_risk(humid, START, Words()).sentence.endswith(expected)


def test_two_peaks_share_one_chance():
    paths = [build_two_minimum_path(4, 1)] * 3 + [build_two_minimum_path(7, 1)]
    cold = assess_hourly_paths(Limits(cold=5), air_temp=paths)["cold"]
    assert format_risk(cold, START, Words()).sentence == (
        "Low of 1.0 °C near 21:00; over 95 % chance of falling below 5 °C. From about 02:00, for 5 h in all. "
        "It may ease, and return near 20:00."
    )


def test_uncertain_time_of_an_extreme_is_worded_as_a_period():
    paths = [[9 if hour == coldest_hour else 10 for hour in range(9)] for coldest_hour in range(9)]
    cold = assess_hourly_paths(Limits(cold=5), air_temp=paths)["cold"]
    assert format_risk(cold, START, Words()).lead == "Low of 9.0 °C between 01:00 and 07:00"


def test_humid_event_does_not_take_the_extreme_of_a_shorter_exceedance():
    humid = assess_hourly_paths(Limits(humid=85, humid_hours=3), air_rh=[[99, *[60] * 8, 90, 92, 90]])["humid"]
    assert format_risk(humid, START, Words()).sentence == (
        "Humidity up to 92 % near 11:00; over 95 % chance of staying above 85 % for 3 h. "
        "From about 10:00, for 3 h in all."
    )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            Words(),
            "Low of 6.1 °C near 05:40; 35 % chance of falling below 5 °C. If so, from about 04:00, for 2 h in all.",
        ),
        (Words(fahrenheit=True), "Low of 43.0 °F near 05:40; 35 % chance of falling below 41 °F."),
        (Words("zh"), "最低 6.1 °C，约在05:40；低于 5 °C 的概率：35%。"),
    ],
)
def test_sentence_follows_language_and_unit(words, expected):
    assert format_risk(COLD_RISK, START, words).sentence.startswith(expected)


def test_chance_is_never_worded_as_certain():
    percents = [format_risk(replace(COLD_RISK, chance=chance), START, Words()).badge for chance in (0, 1)]
    assert percents == ["under 5 %", "over 95 %"]


def test_headline_calls_only_assessed_risks_unlikely():
    headline = format_headline([replace(COLD_RISK, chance=0)], 6 * HOUR, Words())
    assert headline == ("Unlikely in the next 6 h: cold.", "good")
    assert format_headline([], 6 * HOUR, Words())[1] != "good"
