import io

import pandas as pd
import pytest

import cloche
from cloche import InputError
from cloche.logs import InputFile
from tests.logs.helpers import build_climate, raises_code, read_contents

CELSIUS = [4.0, 0.0, -5.0]
FAHRENHEIT = [39.2, 32.0, 23.0]
HOURS = pd.date_range("2024-03-14", periods=3, freq="h", name="time")


def read_forecast(log, **columns):
    return cloche.read_weather(io.StringIO(pd.DataFrame(columns, HOURS).to_csv()), log=log)


@pytest.fixture
def logs():
    """One log, which ends at 5 °C outside, as it is read from loggers that write it in different units."""
    climate = build_climate()
    metric = pd.DataFrame(
        {"Inside": climate.air_temp, "Outside": (climate.air_temp - climate.air_temp.iloc[-1]) / 2 + 5}
    )
    imperial = (metric * 1.8 + 32).assign(Wind=10)
    units = {"air_temp": "F", "out_temp": "F", "out_wind": "mph"}
    unitless = imperial.set_axis(["Inside temp", "Outside temp", "Wind"], axis=1)
    explicit = read_contents(unitless, units=units)
    return {
        "metric": read_contents(metric.add_suffix(" temp")),
        "in_header": read_contents(imperial.set_axis(["Inside temp (°F)", "Outside temp (°F)", "Wind (mph)"], axis=1)),
        "explicit": explicit,
        "inherited": read_contents(unitless, like=explicit.attrs),
    }


@pytest.mark.parametrize("header", ["out_temp", "Temperature"])
@pytest.mark.parametrize("values", [CELSIUS, FAHRENHEIT])
def test_unitless_temperature_uses_the_scale_that_matches_the_log(logs, header, values):
    for log in logs.values():
        assert read_forecast(log, **{header: values}).out_temp.tolist() == pytest.approx(CELSIUS)


def test_stated_unit_overrides_the_logs_unit(logs):
    stated = {"Temperature (°C)": [30, 31, 32], "Wind (km/h)": 36}
    assert read_forecast(logs["explicit"], **stated).iloc[0].tolist() == [30, 10]


@pytest.mark.parametrize("name", ["explicit", "inherited"])
def test_wind_inherits_the_logs_unit_only_if_the_temperature_scales_match(logs, name):
    assert read_forecast(logs[name], Temperature=FAHRENHEIT, Wind=10).out_wind.iloc[0] == pytest.approx(4.4704)
    assert read_forecast(logs[name], out_temp=CELSIUS, out_wind=10).out_wind.iloc[0] == 10
    with pytest.raises(InputError, match=r"'Wind \(m/s\)' or 'Wind \(mph\)'"):
        read_forecast(logs[name], Temperature=CELSIUS, Wind=10)


def test_stale_or_missing_reading_cannot_change_the_scale(logs):
    stale = logs["inherited"][:-144]
    assert read_forecast(stale, Temperature=FAHRENHEIT).out_temp.tolist() == pytest.approx(CELSIUS)
    for log in (stale, stale.drop(columns="out_temp")):
        with pytest.raises(InputError, match=r"'Temperature \(°C\)' or 'Temperature \(°F\)'"):
            read_forecast(log, Temperature=CELSIUS)


@pytest.mark.parametrize("outdoor_row_count", [0, 144])
def test_frost_in_fahrenheit_is_not_read_as_celsius_without_a_recent_outdoor_reading(outdoor_row_count):
    climate = build_climate()
    columns = {"Inside temp (°F)": climate.air_temp * 1.8 + 32}
    if outdoor_row_count:
        columns["Outside temp (°F)"] = climate.air_temp[:outdoor_row_count] * 0.2 + 66
    log = read_contents(pd.DataFrame(columns))
    with raises_code("logs.ambiguous_weather_unit", match=r"'out_temp \(°C\)' or 'out_temp \(°F\)'"):
        read_forecast(log, out_temp=[30, 26, 23])
    assert read_forecast(log, **{"out_temp (°F)": FAHRENHEIT}).out_temp.tolist() == pytest.approx(CELSIUS)


def test_forecast_unit_applied_to_the_log_is_rejected(logs):
    misconverted = read_contents(logs["metric"], units={"out_temp": "F"})
    with raises_code("logs.ambiguous_weather_unit", match="units=, which is for the log"):
        read_forecast(misconverted, Temperature=FAHRENHEIT)


def test_cold_site_does_not_make_a_celsius_forecast_fahrenheit(logs):
    log = logs["metric"].assign(out_temp=-28.0)
    assert read_forecast(log, Temperature=[-20, -21, -22]).out_temp.tolist() == [-20, -21, -22]


def test_forecast_with_utc_and_local_times_follows_the_log(logs):
    text = "timestamp,time,out_temp\n" + "".join(f"{int(hour.timestamp()) - 8 * 3600},{hour},4\n" for hour in HOURS)
    for log in (logs["metric"], logs["metric"].tz_localize("Asia/Shanghai")):
        assert cloche.read_weather(io.StringIO(text), log=log).index[0] == HOURS[0].tz_localize(log.index.tz)


def test_open_meteo_export_is_converted_and_its_radiation_centered():
    text = (
        "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation\n"
        "52.0,4.3,1.0,7200,Europe/Amsterdam,GMT+2\n\n"
        "time,temperature_2m (°C),relative_humidity_2m (%),wind_speed_10m (km/h),shortwave_radiation (W/m²)\n"
        "2024-06-01T09:00,14.0,80,18.0,300.0\n2024-06-01T10:00,15.0,75,36.0,450.0\n"
    )
    weather = cloche.read_weather(InputFile("export.csv", text.encode()))
    time = pd.Timestamp("2024-06-01T10:00+02:00")
    assert weather.loc[time].dropna().to_dict() == {"out_temp": 15, "out_rh": 75, "out_wind": 10}
    assert weather.out_radiation[time - pd.Timedelta("30min")] == 450


def format_issue(start_hour, values, issued=None):
    times = pd.date_range(HOURS[0] + pd.Timedelta(hours=start_hour), periods=len(values), freq="h")
    return "".join(
        f"{time},{value}{f',{issued}' if issued else ''}\n" for time, value in zip(times, values, strict=True)
    )


def read_texts(*texts):
    return cloche.read_weather([InputFile(f"{index}.csv", text.encode()) for index, text in enumerate(texts)])


@pytest.mark.parametrize("header", ["issued", "init_time", "forecast_reference_time", "发布时间", "created_at"])
@pytest.mark.parametrize("direction", [1, -1])
def test_newest_issue_replaces_the_older(header, direction):
    issues = [format_issue(0, [14, 13, 12, 11], "2024-03-13 06:00"), format_issue(0, [3, 2, 1], "2024-03-13 18:00")]
    header_row = f"time,out_temp,{header}\n"
    in_time_order = "".join(sorted("".join(issues).splitlines(keepends=True)))
    for texts in (["".join(issues[::direction])], issues[::direction], [in_time_order]):
        assert read_texts(*(header_row + text for text in texts)).out_temp.tolist() == [3, 2, 1, 11]


@pytest.mark.parametrize("direction", [1, -1])
def test_issue_that_starts_later_is_the_newer(direction):
    issues = [format_issue(0, [14, 13, 12, 11]), format_issue(1, [3, 2, 1, 0])][::direction]
    for texts in (["".join(issues)], issues):
        assert read_texts(*("time,out_temp\n" + text for text in texts)).out_temp.tolist() == [14, 3, 2, 1, 0]


def test_issues_of_unknown_order_are_rejected():
    issues = [format_issue(0, [14, 13, 12]), format_issue(0, [3, 2, 1])]
    for texts in (["".join(issues)], issues):
        with raises_code("logs.ambiguous_issues"):
            read_texts(*("time,out_temp\n" + text for text in texts))
    assert read_texts("time,out_temp\n" + 2 * issues[0]).out_temp.tolist() == [14, 13, 12]


@pytest.mark.parametrize("blank_line", ["\n", "\r\n", ",,\n"])
def test_current_and_daily_sections_are_skipped(blank_line):
    sections = [
        "latitude,longitude,utc_offset_seconds\n52.0,4.3,3600\n",
        "time,temperature_2m (°C),wind_speed_10m (km/h)\n2024-03-14T00:15,9.5,20.0\n",
        "time,temperature_2m (°C),relative_humidity_2m (%)\n2024-03-14T00:00,4.0,80\n2024-03-14T01:00,3.0,85\n",
        "time,temperature_2m_max (°C),sunrise (iso8601)\n2024-03-14,12.0,2024-03-14T06:58\n"
        "2024-03-15,11.0,2024-03-15T06:56\n",
    ]
    weather = read_texts(blank_line.join(sections))
    assert weather.to_dict("list") == {"out_temp": [4, 3], "out_rh": [80, 85]}
    assert weather.index[0] == pd.Timestamp("2024-03-14T00:00+01:00")


def test_wind_beside_fahrenheit_is_in_mph(logs):
    assert read_forecast(logs["metric"], temp=FAHRENHEIT, windspeed=10).out_wind.iloc[0] == pytest.approx(4.4704)


def test_daily_means_are_rejected():
    with pytest.raises(InputError, match=r"daily\.csv.*at most 6 h apart.*date,low,high"):
        cloche.read_weather(InputFile("daily.csv", b"date,temp\n2024-04-29,3\n2024-04-30,-4\n"))
