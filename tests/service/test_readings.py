import io
import json

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.service import history
from cloche.service.clock import find_last_plausible_time
from cloche.service.store import readings

URL = "/api/houses/east/readings"


def test_repeats_are_idempotent_and_late_and_partial_readings_merge(harness):
    records = [{"time": "2025-03-01T06:10:00+08:00", "air_temp": 14.2}]
    assert harness.post_readings(records)["changed"] == 1
    assert harness.post_readings(records)["changed"] == 0
    harness.post_readings([{"time": "2025-02-28T22:10:00Z", "air_rh": 80, "air_temp": None}])
    harness.post_readings({"time": "2025-03-01T06:00:00+08:00", "air_temp": -999})
    assert harness.get_json("readings") == [
        {"time": "2025-03-01T06:00:00+08:00", "air_temp": -999},
        {"time": "2025-03-01T06:10:00+08:00", "air_temp": 14.2, "air_rh": 80},
    ]
    assert len(harness.get_json("readings?start=2025-03-01T06:05:00+08:00")) == 1


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        (1740780000, "2025-02-28T22:00:00+00:00"),
        (1740780000250, "2025-02-28T22:00:00.250000+00:00"),
        ("1740780000000000000", "2025-02-28T22:00:00+00:00"),
        (1740780000.5, "2025-02-28T22:00:00.500000+00:00"),
        ("20250301060510", "2025-03-01T06:05:10"),
        (202503010605, "2025-03-01T06:05:00"),
        ("20250301060510250", "2025-03-01T06:05:10.250000"),
        ("2025-03-01 06:05:00 UTC", "2025-03-01T06:05:00+00:00"),
        ("1970-01-01T00:00:05+08:00", "1970-01-01T00:00:05+08:00"),
        ("2025/3/1 6:05", "2025-03-01T06:05:00"),
        ("2025年3月1日 6:05:00", "2025-03-01T06:05:00"),
        ("2025-03-01 06:05-04:00", "2025-03-01T06:05:00-04:00"),
        ("9999-12-31T23:59:59-04:00", "9999-12-31T23:59:59-04:00"),
    ],
)
def test_device_time_formats_are_parsed(harness, sent, stored):
    harness.post_and_run_jobs([{"time": sent, "air_temp": 1}])
    assert harness.get_json("readings")[0]["time"] == stored


def test_numeric_text_is_parsed_and_other_text_is_reported(harness):
    response_body = harness.post_readings(
        [{"ts": 1740780000, "a": "21,5", "b": "on", "c": False, "d": "65 %", "id": "x7", "e": "NaN"}]
    )
    assert response_body["ignored"] == {"id": 1, "e": 1}
    assert harness.get_json("readings") == [{"time": "2025-02-28T22:00:00+00:00", "a": 21.5, "b": 1, "c": 0, "d": 65}]


def test_one_record_per_sensor_is_merged(harness):
    values = {"air_temp": 14, "air_rh": 80}
    harness.post_readings(
        [{"time": "2025-03-01T06:00:00", "sensor": name, "value": value} for name, value in values.items()]
    )
    assert harness.get_json("readings") == [{"time": "2025-03-01T06:00:00"} | values]


def test_devices_with_distinct_fields_merge_and_can_overwrite_their_values(harness):
    sent = [{"id": 1, "air_temp": 12}, {"id": 2, "air_rh": 80}, {"id": 1, "air_temp": 13}]
    harness.post_readings([{"time": "2025-03-01T06:00"} | fields for fields in sent])
    assert [(row["air_temp"], row["air_rh"]) for row in harness.get_json("readings")] == [(13, 80)]


def test_unit_in_field_name_is_converted_and_base_unit_is_accepted(harness):
    sent = [("air_temp (°F)", 41, None), ("air_rh", 80, "%RH"), ("pressure", 1013, "hPa")]
    times = ("2025-03-01T06:00", "2025-03-01T06:10")
    harness.post_readings(
        [
            {"time": timestamp, "sensor": name, "value": value, "unit": unit}
            for timestamp in times
            for name, value, unit in sent
        ]
    )
    assert harness.build_log()[["air_temp", "air_rh"]].iloc[0].tolist() == [5, 80]


@pytest.mark.parametrize(
    ("body", "expected_detail"),
    [
        ("{", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[1]", "list of objects"),
        ('[{"time": "2025-03-01", "a": 1}, {"a": 1}]', "Reading 2 has no time"),
        ('[{"time": "01/02/2025 10:00", "a": 1}]', "not a time"),
        ('[{"time": "20251301060000", "a": 1}]', "not a time"),
        ('[{"time": "0001-01-01T00:00:00Z", "a": 1}]', "before 1970"),
        (
            json.dumps([{"time": "2025-03-01", "site": site, "a": value} for value, site in enumerate("xy")]),
            "differ in 'site'",
        ),
        ('{"time": "2025-03-01", "sensor": "ch3", "value": 41, "unit": "F"}', "is in 'F'"),
        ('{"time": "2025-03-01", "co2": 20, "UOM": "km/h"}', "is in 'km/h'"),
        ('{"time": "2025-03-01", "air_temp": 41, "unit": "C", "TempUnit": "F"}', "two units"),
        ('{"time": "2025-03-01", "air_rh": 9, "unit": "g/m3"}', "is in 'g/m3'"),
        (
            json.dumps([{"time": "2025-03-01", "house": number, "air_temp": 12 * number} for number in (1, 2)]),
            "differ in 'house'",
        ),
        (json.dumps([{"ts": 1740780000, "id": index, "a": index} for index in range(40)]), "Over 32 senders give 'a'"),
        ('[{"time": 45123.5, "a": 1}]', "not a time"),
        ('[{"time": "2025-03-01", "air_temp": "warm"}]', "No value is a number"),
        ('[{"time": "2025-03-01", "a\\n": 1}]', "cannot name a field"),
        (json.dumps({"time": "2025-03-01"} | {f"f{index}": 1 for index in range(201)}), "200 fields"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_batch_is_rejected_entirely_with_its_cause(harness, body, expected_detail):
    response = harness.client.post(URL, content=body)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]
    assert harness.client.get("/api/houses").json() == []


def test_export_spans_pages_and_escapes_formulas(harness, monkeypatch):
    monkeypatch.setattr(readings, "PAGE_SIZE", 7)
    times = pd.date_range("2025-03-01", periods=30, freq="s")
    harness.post_readings(pd.DataFrame({"=1+1": np.arange(30.0), "温度": 1.5}, times))
    assert [row["=1+1"] for row in harness.get_json("readings")] == list(range(30))
    table = pd.read_csv(io.BytesIO(harness.client.get(f"{URL}?format=csv").content))
    assert list(table) == ["time", "'=1+1", "温度"]
    assert table["'=1+1"].tolist() == list(range(30))


def test_csv_export_keeps_every_digit_and_leaves_gaps_empty(harness):
    harness.post_readings(
        [{"time": "2025-03-01T06:00+08:00", "a": 0.1 + 0.2}, {"time": "2025-03-01T06:10+08:00", "b": 2}]
    )
    assert harness.client.get(f"{URL}?format=csv").text == (
        "time,a,b\r\n2025-03-01T06:00:00+08:00,0.30000000000000004,\r\n2025-03-01T06:10:00+08:00,,2\r\n"
    )


def test_deletion_requires_a_range_and_removes_only_that(harness):
    harness.post_readings(pd.DataFrame({"air_temp": [1.0, 2, 3]}, pd.date_range("2025-03-01", periods=3, freq="h")))
    assert harness.client.delete(URL).status_code == 422
    assert harness.client.delete(f"{URL}?start=2025-03-01T01:00&end=2025-03-01T01:00").json() == {"deleted": 1}
    assert [row["air_temp"] for row in harness.get_json("readings")] == [1, 3]
    assert harness.client.delete("/api/houses/east").status_code == 204
    assert harness.execute_sql("SELECT count(*) FROM readings") == [(0,)]


def test_deletion_during_a_job_does_not_fail_it(harness, monkeypatch):
    load_frames = history.load_reading_frames

    def delete_and_load_frames(*arguments):
        assert harness.client.delete(f"{URL}?start=2025-01-01&end=2026-01-01").json() == {"deleted": 1}
        return load_frames(*arguments)

    harness.post_readings({"time": "2025-03-01T06:00", "air_temp": 14})
    monkeypatch.setattr(history, "load_reading_frames", delete_and_load_frames)
    harness.run_forecast_job()
    assert harness.get_json()["last_readings"] == {}


@pytest.mark.parametrize("sender_zone", [None, "UTC", "Asia/Shanghai"])
@pytest.mark.parametrize("noon", ["2025-03-01T12:00", "2025-03-01T12:00+08:00", "2025-03-01 04:00 UTC", "1740801600"])
def test_time_range_is_independent_of_time_format(harness, sender_zone, noon):
    times = pd.date_range("2025-03-01", periods=24, freq="h", tz="Asia/Shanghai")
    harness.update_settings(timezone="Asia/Shanghai")
    harness.post_readings(
        pd.DataFrame(
            {"hour": np.arange(24.0)}, times.tz_convert(sender_zone) if sender_zone else times.tz_localize(None)
        )
    )
    assert [row["hour"] for row in harness.get_json(f"readings?start={noon}")] == list(range(12, 24))
    assert harness.client.delete(f"{URL}?start=0001-01-01&end={noon}").json() == {"deleted": 13}
    assert [row["hour"] for row in harness.get_json("readings?end=9999-12-31")] == list(range(13, 24))


@pytest.mark.parametrize("ingest_path", ["post", "upload"])
def test_posted_and_uploaded_readings_give_the_same_log_as_read(harness, log, tmp_path, ingest_path):
    table = pd.DataFrame({"温度(°F)": log["air_temp"] * 1.8 + 32, "Humidity": log["air_rh"]}).iloc[:600].round(2)
    table.iloc[100, 0], table.iloc[200, 1] = -999, 250
    table.to_csv(path := tmp_path / "log.csv")
    if ingest_path == "post":
        for rows in (table.iloc[300:], table.iloc[:300, :1], table.iloc[:300, 1:]):
            harness.post_readings(rows)
    else:
        assert harness.client.post("/api/houses/east/upload", content=path.read_bytes()).status_code == 200
    pd.testing.assert_frame_equal(harness.build_log(), cloche.read(path), check_index_type=False)


@pytest.mark.parametrize(
    ("hours", "end"),
    [
        ([-2, -1, 5], -1),
        ([-2, -1, 5, 5.001, 5.002], -1),
        ([-2, -1, 9000, 9001, 9002], -1),
        ([-1, 1, 2, 3, 8, 9000], 3),
        ([6, 7, 8], 8),
        ([9000], None),
    ],
)
def test_isolated_future_times_are_distinguished_from_a_clock_ahead(hours, end):
    hour_us = 3_600_000_000
    assert find_last_plausible_time((np.array(hours) * hour_us).astype(int), 0) == (end and end * hour_us)
