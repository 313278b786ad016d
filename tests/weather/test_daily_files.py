"""Weather files of daily lows and highs."""

import io
import logging
import os
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.logs import InputFile

LOWS, HIGHS = [-3, -7, 2], [8, -1, 11]


def build_log(end="2025-12-30 18:00", zone=None, peak_hour=14):
    """The log ends on a Tuesday."""
    times = pd.date_range(end=end, periods=24 * 5, freq="h", tz=zone)
    return pd.DataFrame({"air_temp": 10 + 7 * np.cos(2 * np.pi * (times.hour - peak_hour) / 24)}, times)


def read_daily(text, log=None, encoding="utf-8"):
    data = text if isinstance(text, bytes) else text.encode(encoding)
    return cloche.read_weather(InputFile("week.txt", data), log=build_log() if log is None else log)


def assert_extremes(weather, atol=0, dawn_lows=(-3, -7, -7)):
    temps = weather["out_temp"]["2025-12-30":"2026-01-01"]
    np.testing.assert_allclose(temps.at_time("06:00"), dawn_lows, atol=atol + 1e-9)
    # At the last midnight, 10 h after the high, 81 % of the fall to the last date's low is complete.
    assert weather["out_temp"].iloc[-1] == pytest.approx(11 - 0.81 * (11 - 2), abs=atol + 1e-9)
    np.testing.assert_allclose(temps.at_time("14:00"), HIGHS, atol=atol + 1e-9)
    np.testing.assert_allclose([temps.min(), temps.max()], [-7, 11], atol=atol + 1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "date,low,high\n2025-12-30,-3,8\n2025-12-31,-7,-1\n2026-01-01,2,11\n",
        "Day;Max (°C);Min (°C)\r\n30.12.2025;8,0;-3,0\r\n31.12.2025;-1;-7\r\n1.1.2026;11;2\r\n",
        "12/30,-3,8\n12/31,-7,-1\n1/1,2,11",
        "30/12 8/-3\n31/12 -1/-7\n01/01 11/2",
        "Today  −3°  8°\nWed  60%  −7°  −1°\nThu  2°  11°\n",
        "Tue 30 Sunny 8° / -3°\nWed 31 Snow -1° / -7°\nThu 1 Cloudy 11° / 2°",
        "Tuesday, Dec 30: H:8 L:-3\nWednesday, Dec 31: H:-1 L:-7\nThursday, Jan 1: H:11 L:2",
        "30 Dec -3 8\n31 Dec -7 -1\n1st January 2 11",
        "Tue 8/-3\nWed -1/-7\nThu 11/2",
        "day low high\ntoday -3 8\ntomorrow -7 -1\nthu 2 11",
        "日期,最低气温(℃),最高气温(℃)\n12月30日,-3,8\n12月31日,-7,-1\n1月1日,2,11",
        "日期，天气，最高，最低\n2025年12月30日，晴，8℃，－3℃\n2025年12月31日，雪，-1℃，-7℃\n2026年1月1日，阴，11℃，2℃",
        "寿光天气\n今天 晴 -3～8℃ 北风3-4级\n明天 小雪 -7～-1℃ 北风5级\n后天 多云 2～11℃ 微风",
        "30日（今天） 8/-3℃\n31日（周三） -1/-7℃\n1日（星期四） 11/2℃",
        "周二 零下3度到8度\n周三 零下7度到零下1度\n周四 2度-11度",
        "日期,天气,气温\n12-30,晴,-3~8\n12-31,雪,-7~-1\n01-01,阴,2~11",
        "周二 -3-8\n周三 -7--1\n周四 2-11",
    ],
)
def test_typed_formats_give_the_same_curve(text):
    assert_extremes(read_daily(text))


@pytest.mark.parametrize(
    "text",
    [
        "morning lows\nToday -3 8\nWed -7 -1\nThu 2 11",
        "清晨最低\n今天 -3~8℃\n明天 -7~-1℃\n后天 2~11℃",
        "date,morning low,high\n2025-12-30,-3,8\n2025-12-31,-7,-1\n2026-01-01,2,11",
        "latitude,longitude\n52.0,4.3\n\ntime,temperature_2m_max (°C),temperature_2m_min (°C),wind_speed_10m_max\n"
        "2025-12-30,8,-3,20\n2025-12-31,-1,-7,9\n2026-01-01,11,2,12",
    ],
)
def test_morning_header_assigns_each_low_to_its_own_date(text):
    assert_extremes(read_daily(text), dawn_lows=LOWS)


def list_coming_lows(text, log=None):
    return read_daily(text, log)["out_temp"]["2025-12-31":].at_time("06:00").tolist()


@pytest.mark.parametrize("text", ["Today 18°C -4°C\nTomorrow 8°C 2°C", "今天 晴 -4~18℃\n明天 晴 5~12℃"])
def test_todays_low_is_not_lost_after_dawn(text, caplog):
    with caplog.at_level(logging.INFO, "cloche"):
        assert list_coming_lows(text) == [-4]
    assert "tonight included, takes the lower" in caplog.text


@pytest.mark.parametrize("seed", range(5))
def test_unstated_timing_is_never_warmer_than_either_stated_timing(seed):
    lows = np.random.default_rng(seed).integers(-9, 9, 7)
    text = "".join(
        f"{day:%F},{low},15°C\n" for day, low in zip(pd.date_range("2025-12-30", periods=7), lows, strict=True)
    )
    unstated = read_daily(text)["out_temp"]
    for header in ("morning lows", "night lows"):
        assert (unstated <= read_daily(f"{header}\n{text}")["out_temp"][unstated.index] + 1e-9).all()


@pytest.mark.parametrize(
    ("measured_low", "expected"),
    [(7, [-4, 2, -6, 3]), (-12, [-4, 2, -6, 3]), (-2, [-4, -6, -6]), (np.nan, [-4, -6, -6])],
)
def test_outdoor_readings_that_contradict_the_morning_low_select_night_lows(measured_low, expected):
    log = build_log()
    log["out_temp"] = log["air_temp"] - log["air_temp"].min() + measured_low
    assert list_coming_lows("Today 18°C -4°C\nWed 2 8\nThu -6 5\nFri 3 9", log) == expected


def test_inferred_night_lows_keep_tomorrows_frost_for_tonight():
    log = build_log().assign(out_temp=lambda log: log["air_temp"] + 8)
    assert list_coming_lows("Today 18°C 3°C\nWed -5 8", log) == [-5, -5]


@pytest.mark.parametrize(
    "text",
    [
        "Tonight -4°C\nTomorrow 8°C 2°C",
        "Today 18°C 7°C\nTonight -4°C\nTomorrow 8°C 2°C",
        "Today 18°C -9°C\nTonight: low -4°C\nTomorrow 8°C 2°C",
        "Today 18°C\nTonight -4°C\nTomorrow 8°C 2°C",
        "Tonight 24.8°F\nTomorrow 46°F 36°F",
        "今夜 晴 -4℃ 北风3级\n明天 晴 5~12℃",
        "今天 晴 7~18℃\n今晚 零下4度\n明天 晴 5~12℃",
    ],
)
def test_tonight_line_sets_the_coming_low(text):
    assert list_coming_lows(text) == pytest.approx([-4])


def test_tonight_line_before_dawn_also_covers_the_current_night():
    temps = read_daily("Today 18°C 7°C\nTonight -4°C\nWed 2 8", build_log("2025-12-30 01:00"))["out_temp"]
    assert temps["2025-12-30":].at_time("06:00").tolist() == [-4, -4]


def test_gbk_and_excel_files_are_read():
    assert_extremes(read_daily("日期,最低气温,最高气温\n12月30日,-3,8\n12月31日,-7,-1\n1月1日,2,11", encoding="gbk"))
    workbook = io.BytesIO()
    pd.DataFrame({"date": pd.date_range("2025-12-30", periods=3), "low": LOWS, "high": HIGHS}).to_excel(
        workbook, index=False
    )
    assert_extremes(read_daily(workbook.getvalue()))


@pytest.mark.parametrize(
    "text",
    ["date,low (F),high (F)\n12/30,27,46\n12/31,19,30\n1/1,36,52", "Today 46°F 27°F\nWed 30° 19°\nThu 52° 36°"],
)
def test_fahrenheit_is_converted(text):
    assert_extremes(read_daily(text), atol=0.3)


@pytest.mark.parametrize("header", ["日期,白天,夜间", "date,high,overnight low"])
def test_night_column_is_the_night_after_its_date(header):
    temps = read_daily(f"{header}\n2025-12-30,8,-7\n2025-12-31,9,2")["out_temp"]
    assert (temps["2025-12-31 06:00"], temps["2026-01-01 06:00"]) == (-7, 2)


def test_curve_follows_the_logs_clock_and_zone():
    temps = read_daily("Today -3 8\nWed -7 -1", build_log(zone="Asia/Shanghai", peak_hour=16.2))["out_temp"]
    assert temps.idxmin() == pd.Timestamp("2025-12-31 09:00", tz="Asia/Shanghai")


def test_today_is_the_date_on_which_the_file_was_saved(tmp_path):
    path = tmp_path / "week.txt"
    path.write_text("Today -3 8\nTomorrow -7 -1")
    os.utime(path, 2 * (datetime(2025, 12, 31, 12).timestamp(),))
    assert cloche.read_weather(path, log=build_log())["out_temp"].idxmin() == pd.Timestamp("2026-01-01 06:00")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Today 46° 27°\nWed 30° 19°\nThu 52° 36°", "ambiguous_daily_unit"),
        ("Today 46°F 27°F\nWed 3°C 9°C", "mixed_daily_units"),
        ("Today -3 8\nWed -70 -1 °C", "impossible_daily_values"),
        ("Tonight -4°C", "invalid_daily_line"),
        ("Tonight -4°C\nFri 2 8", "invalid_daily_dates"),
        ("Tonight -400°C\nWed 2 8", "impossible_daily_values"),
        ("Today -3 8\nThu -7 -1", "invalid_daily_dates"),
        ("2025-12-30,-3,8\n2026-01-01,2,11", "invalid_daily_dates"),
        ("Today -3 8\nWed -7\nThu 2 11", "invalid_daily_line"),
        ("Today -3 8\nWen -7 -1\nThu 2 11", "invalid_daily_line"),
        ("date,low,high\n2025-12-30,8,-3\n2025-12-31,-7,-1", "invalid_daily_line"),
        ("date,low,high\n2025-12-30,-3,5,8\n2025-12-31,-7,-1", "invalid_daily_line"),
    ],
)
def test_doubtful_files_are_refused(text, code):
    with pytest.raises(cloche.InputError) as raised:
        read_daily(text)
    assert raised.value.code == f"weather.{code}"


@pytest.mark.parametrize(
    "text",
    [
        "date,temperature,rain\n2025-12-30,3,8\n2025-12-31,4,0",
        "date,out_temp,out_rh\n2025-12-30,3,50\n2025-12-31,4,55",
        "date,mean,x\n2025-12-30,3,5\n2025-12-31,4,5",
    ],
)
def test_two_other_columns_are_not_taken_for_a_low_and_a_high(text):
    with pytest.raises(cloche.InputError, match="date,low,high"):
        read_daily(text)


def test_cold_night_in_a_daily_file_lowers_the_forecast(log):
    model = cloche.train(log.iloc[-6 * 144 :], "local", targets="air_temp")
    dates = pd.date_range(log.index[-1].date(), periods=3)
    mild, cold = (
        model.forecast(log, read_daily("".join(f"{day:%Y-%m-%d},{low},{low + 12}\n" for day in dates), log))
        for low in (8, -8)
    )
    assert cold.used_weather
    assert cold.to_frame()["air_temp"].mean() < mild.to_frame()["air_temp"].mean()
