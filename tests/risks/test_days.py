import json

import numpy as np
import pandas as pd
import pytest

from cloche.climate.limits import Limits
from cloche.durations import DAY, HOUR
from cloche.report.forecast.days import format_days
from cloche.report.risks import format_headline
from cloche.report.words import Words
from cloche.risks.assessment import trace_events
from cloche.risks.days import DaySummary, summarize_days

MONDAY = pd.Timestamp("2026-03-02")
LIMITS = Limits(cold=5, heat=35)
OFFSETS = np.linspace(-1, 1, 101)


def build_week(start, sun_shift_h=0):
    """Return hourly paths that are within 1 °C of a cycle between 10 °C at 03:00 and 20 °C at 15:00."""
    times = pd.date_range(start + HOUR, periods=168, freq="h")
    cycle = 15 + 5 * np.cos(2 * np.pi * (times.hour.to_numpy() - 15 - sun_shift_h) / 24)
    return pd.DataFrame(cycle[:, None] + OFFSETS, times)


def summarize(limits=LIMITS, **paths):
    table = pd.DataFrame({target: frame.median(axis=1) for target, frame in paths.items()})
    start = table.index[0] - HOUR
    return summarize_days(table, paths, trace_events(paths, start, limits), start, 0.8, lambda risk, _: risk)


def list_chances(days, kind):
    return [(risk := day.get_risk(kind)) and round(risk.chance, 2) for day in days]


def test_extremes_and_heating_equal_those_of_the_paths():
    temperatures = build_week(MONDAY + 10 * HOUR)
    days = summarize(air_temp=temperatures, heating=temperatures * 0 + 100 + 10 * OFFSETS)
    assert [day.date for day in days] == list(pd.date_range(MONDAY, periods=7))
    for day in days:
        assert (*day.low, *day.high) == pytest.approx((10, 9.2, 10.8, 20, 19.2, 20.8))
    assert days[1].heating == pytest.approx((2.4, 2.4 * 0.92, 2.4 * 1.08))
    assert json.loads(json.dumps(days[1].to_document()))["low"] == {"value": 10, "lower": 9.2, "upper": 10.8}
    assert DaySummary.from_document(days[1].to_document()).risks == days[1].risks


def test_cold_before_and_after_midnight_counts_for_one_night():
    paths = build_week(MONDAY + 10 * HOUR)
    paths.loc["2026-03-05 23:00", :29] = 2
    paths.loc["2026-03-06 07:00", 30:60] = 1
    days = summarize(air_temp=paths)
    assert list_chances(days, "cold") == [0, 0, 0, 0.6, 0, 0, 0]
    assert days[3].low.value == 2


@pytest.mark.parametrize("start_hour", range(24))
def test_partial_days_give_no_false_extreme_and_hide_no_event(start_hour):
    paths = build_week(MONDAY + start_hour * HOUR)
    days = summarize(air_temp=paths)
    assert all(day.low.value < 10.2 for day in days if day.low)
    assert {day.high.value for day in days if day.high} == {20}
    assert sum(day.low is not None for day in days) >= 6
    assert (days[-1].low is None) == (days[-1].get_risk("cold") is None)
    for row_index, kind, value in [(0, "cold", 0), (-1, "cold", 0), (0, "heat", 40), (-1, "heat", 40)]:
        with_event = paths.copy()
        with_event.iloc[row_index] = value
        assert list_chances(summarize(air_temp=with_event), kind).count(1) == 1


def test_chance_in_a_night_that_is_cut_short_is_a_lower_bound():
    paths = build_week(MONDAY + 23 * HOUR)
    paths.iloc[-1, :30] = 0
    days = summarize(air_temp=paths)
    rows = format_days(days, MONDAY + 23 * HOUR, 0.8, Words()).rows
    assert (days[-1].low, days[-1].partial_kinds, rows[-1].chances[0].text) == (None, ("cold",), "≥ 30 %")


def test_humid_spell_that_the_horizon_cuts_short_is_not_unlikely():
    humidity = build_week(MONDAY + 10 * HOUR) * 0 + 70
    humidity.iloc[-7:] = 95
    assert list_chances(summarize(Limits(humid=85, humid_hours=8), air_rh=humidity), "humid") == [0] * 6 + [None]


@pytest.mark.parametrize("sun_shift_h", [-8, 6, 9])
def test_night_is_whole_on_the_clock_of_another_zone(sun_shift_h):
    paths = build_week(MONDAY + (10 + sun_shift_h) * HOUR, sun_shift_h)
    night_start = MONDAY + 2 * DAY + (20 + sun_shift_h) * HOUR
    paths.loc[night_start : night_start + 11 * HOUR] -= 12
    assert list_chances(summarize(air_temp=paths), "cold") == [0, 0, 1, 0, 0, 0, 0]


def test_nights_follow_the_wall_clock_across_daylight_saving():
    paths = build_week(pd.Timestamp("2026-03-25 10:00", tz="Europe/Berlin"))
    days = summarize(air_temp=paths, heating=paths * 0 + 1000)
    assert [day.heating.value for day in days[:6]] == pytest.approx([24, 24, 24, 23, 24, 24])


def test_first_night_at_risk_leads_and_a_colder_one_is_named():
    paths = build_week(MONDAY + 10 * HOUR)
    paths.loc["2026-03-03 14:00"] = 40
    paths.loc["2026-03-05 03:00", :29] = 4
    paths.loc["2026-03-07 03:00"] = -2
    risks = [
        event.summarize_period(slice(None)) for event in trace_events({"air_temp": paths}, MONDAY + 10 * HOUR, LIMITS)
    ]
    assert format_headline(risks, 7 * DAY, Words(), days=summarize(air_temp=paths)) == (
        "First night at risk of cold: Wed 4 Mar to Thu (30 %). Coldest: -2.0 °C, Fri 6 Mar to Sat. Likely: cold, heat.",
        "bad",
    )


@pytest.mark.parametrize("next_night_path_count", [0, 20])
def test_headline_names_the_first_night_that_makes_the_week_possible(next_night_path_count):
    paths = build_week(MONDAY + 10 * HOUR)
    paths.loc["2026-03-03 03:00", 20:24] = 2
    paths.loc["2026-03-05 03:00", :14] = 2
    paths.loc["2026-03-06 03:00", : next_night_path_count - 1] = 2
    risks = [
        event.summarize_period(slice(None))
        for event in trace_events({"air_temp": paths}, paths.index[0] - HOUR, LIMITS)
    ]
    headline, _ = format_headline(risks, 7 * DAY, Words(), days=summarize(air_temp=paths))
    assert headline == "First night at risk of cold: Wed 4 Mar to Thu (15 %). Expected low: 10.0 °C. Possible: cold."


def test_daily_table_states_its_limits_and_writes_negative_ranges_with_dots():
    days = summarize(Limits(cold=0, heat=35), air_temp=build_week(MONDAY + 10 * HOUR) - 10)
    text = format_days(days, MONDAY + 10 * HOUR, 0.8, Words())
    assert text.footnote.startswith("Cold is below 0 °C. Heat is above 35 °C.")
    assert [cell.range for cell in text.rows[0].estimates] == ["9.2–10.8", "-0.8 … 0.8"]
