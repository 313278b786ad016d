import json
import runpy

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from cloche.logs import InputFile, clean_readings, normalize_readings, read_raw_readings
from cloche.messages import Message
from tests.logs.helpers import raises_code, read_contents


def test_files_split_by_period_and_variable_may_overlap(climate):
    hourly = climate[["air_temp"]][::6] + 0.1
    assert_frame_equal(
        read_contents(climate[150:], climate[["air_temp"]][:200], climate[["air_rh"]][:160], hourly), climate
    )


@pytest.mark.parametrize(("name", "header"), [("a.csv", "Outside temperature"), ("weather.csv", "Temperature")])
def test_weather_file_changes_neither_period_nor_step(climate, name, header):
    hours = pd.date_range("2024-03-01", "2024-03-20", freq="h", name="time")
    log = read_contents((name, pd.DataFrame({header: hours.hour / 4 + 1, "Pressure": 1000}, hours)), climate)
    assert_frame_equal(log[list(climate)], climate)
    assert log.out_temp.tolist() == list(climate.index.hour / 4 + 1)


@pytest.mark.parametrize(
    "headers",
    [
        ["out_temp", "Humidity"],
        ["temperature_2m", "humidity_2m"],
        ["temp", "rhum", "cloud"],
        ["out_temp", "out_rh", "CO2"],
    ],
)
def test_long_weather_file_is_cropped_and_does_not_mask_an_outlier_date(climate, headers):
    hours = pd.date_range("2022-01-01", "2024-06-01", freq="h", name="time")
    weather = pd.DataFrame(dict(zip(headers, [hours.hour / 4, hours.hour + 50, hours.hour + 400], strict=False)), hours)
    log = read_contents(climate.to_csv() + "2023-03-12 10:00:00,20,70\n", weather)
    assert_frame_equal(log[list(climate)], climate)
    assert log.out_rh.tolist() == list(climate.index.hour + 50)


def test_grid_limit_counts_a_column_once_across_files(climate, monkeypatch):
    monkeypatch.setattr("cloche.logs.cleaning.grid.MAX_VALUES", climate.size)
    assert_frame_equal(read_contents(*(climate[start : start + 48] for start in range(0, len(climate), 48))), climate)


@pytest.mark.parametrize("name", ["2024-03-{}_to_2024-03-14.csv", "greenhouse_202403{}.csv", "greenhouse ({}).csv"])
def test_dates_and_copy_numbers_in_file_names_are_ignored(climate, name):
    unqualified = climate.set_axis(["Temperature", "Humidity"], axis=1)
    assert_frame_equal(
        read_contents((name.format(11), unqualified[:400]), (name.format(12), unqualified[50:])), climate
    )


def test_indoor_logger_with_wind_speed_is_not_a_weather_station(climate):
    files = climate.set_axis(["AirTC", "RH"], axis=1).assign(WS_ms=3.0)
    assert_frame_equal(read_contents(files[:200], files[200:])[list(climate)], climate)


@pytest.mark.parametrize(
    ("other_file", "kind"),
    [
        ("time,temp,rh\n", "skipped_file"),
        ("time,message\n2024-03-11 06:00,door left open\n2024-03-11 09:00,cleared\n", "skipped_file"),
        ("time,out_temp\n2023-03-11 06:00,4\n2023-03-11 07:00,5\n", "no_overlap"),
        (lambda climate: climate + 0.3, "rival_files"),
    ],
)
def test_unused_file_is_noted(climate, other_file, kind):
    log = read_contents(climate, other_file(climate) if callable(other_file) else other_file)
    assert_frame_equal(log[list(climate)], climate)
    assert {note["kind"] for note in log.attrs["notes"]} == {kind}


def test_states_are_forward_filled_and_unavailable_starts_a_gap():
    rows = [("temperature", 20, "10:00"), ("temperature", "unavailable", "10:30"), ("temperature", 21, "10:50")]
    rows += [("fan", "off", "10:00"), ("fan", "on", "10:15"), ("humidity", 70, "10:00"), ("humidity", 71, "11:00")]
    log = read_contents(
        "entity_id,state,last_changed\n"
        + "".join(f"sensor.{entity},{state},2024-03-13T{time}Z\n" for entity, state, time in rows)
    )
    assert log.air_temp.fillna(-1).tolist() == [20, 20, 20, -1, -1, 21, 21]
    assert log.fan.tolist() == [0, 0, 0.5, 1, 1, 1, 1]


def test_long_table_of_samples_keeps_its_gaps(climate):
    climate.iloc[50:80] = np.nan
    wide = climate.set_axis(["温度", "湿度"], axis=1)
    long = wide.melt(ignore_index=False, var_name="参数", value_name="数值").dropna().sort_index(kind="stable")
    assert_frame_equal(read_contents(long.assign(单位=long["参数"].map({"温度": "℃", "湿度": "%"}))), climate)


def test_operation_log_becomes_switch_columns(climate):
    events = "device,action,time,by\nFan,start,2024-03-11 06:00,li\nFan,stop,2024-03-11 09:00,wu\n"
    events += "Pad,on,2024-03-12 00:00,li\n"
    log = read_contents(climate, events)
    assert (log.fan["2024-03-11 06:10":].sum(), log.fan.iloc[-1], log["pad"].iloc[-1]) == (18, 0, 1)
    assert log.fan[:"2024-03-11 05:50"].isna().all()


@pytest.mark.parametrize(
    ("headers", "rows", "open_value"),
    [
        ("device,action", ["Vent,Turned on", "Vent,on", "Vent,switch off"], 1),
        ("设备,操作", ["卷膜,手动打开", "卷膜,停止", "卷膜,自动关闭"], 1),
        ("操作内容,操作人", ["打开卷膜,张", "卷膜停止,李", "关闭卷膜,张"], 1),
        ("vent,fan", ["open,", ",on", "closed,"], 1),
        ("device,action", ["vent,open", "vent,100%", "vent,close"], 100),
    ],
)
def test_operation_log_formats(climate, headers, rows, open_value):
    times = ["2024-03-11 06:00", "2024-03-11 06:02", "2024-03-11 09:00"]
    log = read_contents(
        climate, f"time,{headers}\n" + "".join(f"{time},{row}\n" for time, row in zip(times, rows, strict=True))
    )
    assert log.vent["2024-03-11 06:10":].tolist() == [open_value] * 18 + [0] * 377


def test_wind_direction_uses_the_circular_mean():
    log = read_contents("time,temp,wind direction\n2024-03-13 10:05,20,NNW\n2024-03-13 10:10,20,NE\n")
    assert log.out_wind_direction.tolist() == [11.25]


def test_cleaning_raw_readings_equals_read(climate):
    frame = pd.DataFrame(
        {"Temp 1 (°F)": climate.air_temp * 1.8 + 32, "Temp 2": climate.air_temp * 1.8 + 34, "RH": climate.air_rh}
    )
    frame.iloc[9, 0] = -9999
    assert_frame_equal(
        clean_readings(read_raw_readings(InputFile("a.csv", frame.to_csv().encode()))), read_contents(frame)
    )


def test_live_field_names_do_not_depend_on_the_batch():
    normalized = normalize_readings([{"ts": 1710324000, "temp_f": 68, "hum": "66,5", "fan": True, "shed_temp": 3}])
    assert normalized.to_dict("index") == {
        pd.Timestamp("2024-03-13T10:00Z"): {"air_temp": 20, "air_rh": 66.5, "fan": 1, "shed_temp": 3}
    }
    assert list(normalize_readings([{"time": "2024-03-13T10:00", "shed_temp": 3}], columns={"co2": "x"})) == [
        "shed_temp"
    ]
    assert normalize_readings([{"ts": 1710324000, "air_temp": 41}], units={"air_temp": "F"}).air_temp.tolist() == [5]


def test_batch_with_invalid_times_is_rejected():
    valid = [{"time": f"2024-03-13T10:0{minute}", "air_temp": 3} for minute in range(3)]
    with raises_code("logs.invalid_batch_times", match="Give each reading a time"):
        normalize_readings([*valid, {"time": "2024-13-45T10:00", "air_temp": 5}])
    with raises_code("logs.invalid_batch_times"):
        normalize_readings([*valid, {"air_temp": 5}])
    with raises_code("logs.no_time_column"):
        normalize_readings(
            [{"time": "2024-03-13T10:00", "air_temp": 3}, {"time": "noon", "air_temp": 4}, {"air_temp": 5}]
        )


def test_reference_logs_match_their_expected_values(shared):
    find_fault = runpy.run_path(str(shared / "logs" / "check.py"))["find_fault"]
    cases = json.loads((shared / "logs" / "expected.json").read_text(encoding="utf-8"))
    assert [find_fault(shared / "logs", case) for case in cases] == [None] * len(cases)


@pytest.mark.parametrize(("missing_token", "has_outdoor_column"), [("--", False), ("", False), ("", True)])
def test_readings_that_stop_before_the_last_row_are_noted(climate, caplog, missing_token, has_outdoor_column):
    stops_early = climate[:-60].reindex(climate.index)
    stops_early = stops_early.assign(out_temp=climate.air_temp - 9) if has_outdoor_column else stops_early
    with caplog.at_level("INFO", "cloche"):
        log = read_contents(stops_early.to_csv(na_rep=missing_token))
    assert_frame_equal(log[list(climate)], climate[:-60])
    [note] = log.attrs["notes"]
    assert "stop at 2024-03-13 13:50 though the file goes on to 2024-03-13 23:50" in note["text"]
    assert [record.msg for record in caplog.records] == [Message.from_document(note["message"])]
    assert caplog.messages == [note["text"]]


def test_longer_weather_file_or_pending_reading_is_not_an_early_stop(climate):
    weather = (climate.air_temp - 9).to_frame("out_temp")
    assert read_contents(climate[:-60], weather).attrs["notes"] == []
    assert read_contents(weather.join(climate[::6])).attrs["notes"] == []


@pytest.mark.parametrize("order", [1, -1])
def test_conflict_error_suggests_the_outdoor_file(climate, order):
    station = (climate - 9).set_axis(["temperature", "humidity"], axis=1)
    files = [("indoor.csv", climate), ("station.csv", station)][::order]
    with raises_code("logs.large_conflict", match=r'{"out_temp": "station\.csv:temperature"}'):
        read_contents(*files)
    log = read_contents(*files, columns={"out_temp": "station.csv:temperature"})
    np.testing.assert_allclose(log[["air_temp", "air_rh", "out_temp", "out_rh"]], climate.join(station))
