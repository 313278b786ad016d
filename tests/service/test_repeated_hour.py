"""A logger that sends wall-clock times while daylight saving time ends."""

import time

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.service.store import readings
from tests.service.helpers import convert_to_records

ZONE = "Europe/Amsterdam"
URL = "/api/houses/east/readings"


def build_transition_night(zone=ZONE, day="2025-10-26", is_constant=False):
    times = pd.date_range(pd.Timestamp(day, tz=zone) - pd.Timedelta(hours=2), periods=48, freq="10min", name="time")
    temperatures = np.full(48, 12.0) if is_constant else 15 - np.arange(48) / 8
    return pd.DataFrame({"air_temp": temperatures, "air_rh": 95 - temperatures}, times)


def get_stored_rows(harness):
    return sorted((row["time"], row["air_temp"], row["air_rh"]) for row in harness.get_json("readings"))


def build_expected_rows(true_log):
    return sorted(
        (timestamp.isoformat(), *row)
        for timestamp, row in zip(true_log.index.tz_localize(None), true_log.to_numpy(), strict=True)
    )


BATCHING_STRATEGIES = {
    "at once": lambda rows: [rows],
    "newest first": lambda rows: [rows[::-1]],
    "one by one": lambda rows: [rows[index : index + 1] for index in range(len(rows))],
    "each twice": lambda rows: [rows[index // 2 : index // 2 + 1] for index in range(2 * len(rows))],
    "in fours": lambda rows: [rows[index : index + 4] for index in range(0, len(rows), 4)],
    "the last three": lambda rows: [rows[max(0, index - 2) : index + 1] for index in range(len(rows))],
    "field by field": lambda rows: [rows[index : index + 1][[name]] for index in range(len(rows)) for name in rows],
}


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("strategy", BATCHING_STRATEGIES)
def test_both_passes_are_stored_and_replay_is_idempotent(harness, strategy, is_constant):
    true_log = build_transition_night(is_constant=is_constant)
    batches = BATCHING_STRATEGIES[strategy](true_log.tz_localize(None))
    for batch in batches:
        harness.post_readings(batch)
    assert get_stored_rows(harness) == build_expected_rows(true_log)
    assert sum(harness.post_readings(batch)["changed"] for batch in batches) == 0
    harness.update_settings(timezone=ZONE)  # The zone may be set after the readings arrive.
    if not is_constant:  # Eight hours without a change are a stuck sensor.
        pd.testing.assert_frame_equal(harness.build_log(), true_log, check_index_type=False, check_freq=False)


@pytest.mark.parametrize(
    ("zone", "day"),
    [("America/Denver", "2025-11-02"), ("America/Santiago", "2025-04-06"), ("Australia/Lord_Howe", "2025-04-06")],
)
def test_other_zones_repeat_other_hours_and_differing_ids_are_no_conflict(harness, zone, day):
    true_log = build_transition_night(zone, day)
    harness.update_settings(timezone=zone)
    harness.post_readings(
        [record | {"id": f"m{index}"} for index, record in enumerate(convert_to_records(true_log.tz_localize(None)))]
    )
    pd.testing.assert_frame_equal(harness.build_log(), true_log, check_index_type=False, check_freq=False)


def test_zone_without_transition_overwrites_in_that_hour(harness):
    harness.update_settings(timezone="Asia/Shanghai")
    for value in (12, 13):
        harness.post_readings({"time": "2025-10-26T02:10", "air_temp": value})
    assert [row["air_temp"] for row in harness.get_json("readings")] == [13]


@pytest.mark.parametrize("row_count", [27, 32])
def test_readings_in_either_pass_are_not_in_the_future(harness, monkeypatch, row_count):
    true_log = build_transition_night().iloc[:row_count]
    monkeypatch.setattr(time, "time", true_log.index[-1].timestamp)
    harness.update_settings(timezone=ZONE)
    harness.post_and_run_jobs(true_log.tz_localize(None))
    house = harness.get_json()
    assert (house["future_readings_ignored"], house["clock"]) == (0, None)
    assert house["last_readings"]["air_temp"]["time"] == true_log.index[-1].isoformat()


def test_upload_keeps_both_passes(harness):
    harness.update_settings(timezone=ZONE)
    harness.client.post(
        "/api/houses/east/upload", content=build_transition_night().tz_localize(None).to_csv()
    ).raise_for_status()
    pd.testing.assert_frame_equal(
        harness.build_log(), build_transition_night(), check_index_type=False, check_freq=False
    )


def ingest_log(harness, ingest_path, true_log):
    if ingest_path == "upload":
        harness.client.post("/api/houses/east/upload", content=true_log.tz_localize(None).to_csv()).raise_for_status()
    else:
        harness.post_readings(true_log if ingest_path == "with offsets" else true_log.tz_localize(None))


@pytest.mark.parametrize("ingest_path", ["post", "upload", "with offsets"])
@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("02:00+01:00", "02:30+01:00"),
        ("02:00+02:00", "02:30+02:00"),
        ("02:40+02:00", "02:10+01:00"),
        ("01:30+02:00", "02:20+02:00"),
        ("02:20+01:00", "03:30+01:00"),
        ("01:00Z", "01:00Z"),
        ("02:10", "02:30"),
    ],
)
def test_time_range_selects_only_the_named_pass(harness, ingest_path, start, end):
    true_log, start, end = build_transition_night(), f"2025-10-26T{start}", f"2025-10-26T{end}"
    harness.update_settings(timezone=ZONE)
    ingest_log(harness, ingest_path, true_log)
    times = true_log.index if pd.Timestamp(start).tz else true_log.index.tz_localize(None)
    in_range, query = (pd.Timestamp(start) <= times) & (times <= pd.Timestamp(end)), f"?start={start}&end={end}"
    assert [row["air_temp"] for row in harness.get_json(f"readings{query}")] == true_log["air_temp"][in_range].tolist()
    assert harness.client.delete(URL + query).json() == {"deleted": in_range.sum()}
    assert [row["air_temp"] for row in harness.get_json("readings")] == true_log["air_temp"][~in_range].tolist()


@pytest.mark.parametrize("ingest_path", ["post", "upload"])
@pytest.mark.parametrize("is_zone_set", [True, False])
@pytest.mark.parametrize(("zone", "day"), [(ZONE, "2025-10-26"), ("Australia/Lord_Howe", "2025-04-06")])
def test_export_is_chronological_and_round_trips(harness, monkeypatch, tmp_path, ingest_path, is_zone_set, zone, day):
    monkeypatch.setattr(readings, "PAGE_SIZE", 7)
    true_log = build_transition_night(zone, day)
    harness.update_settings(timezone=zone if is_zone_set else None)
    ingest_log(harness, ingest_path, true_log)
    assert [row["time"] for row in harness.get_json("readings")] == [
        timestamp.isoformat() for timestamp in true_log.index.tz_localize(None)
    ]
    (path := tmp_path / "export.csv").write_bytes(harness.client.get(f"{URL}?format=csv").content)
    pd.testing.assert_frame_equal(cloche.read(path, timezone=zone), true_log, check_index_type=False, check_freq=False)
    harness.client.post("/api/houses/copy/upload", content=path.read_bytes()).raise_for_status()
    assert harness.get_json("readings", "copy") == harness.get_json("readings")
