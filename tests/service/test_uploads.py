import gzip
import json
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.service.jobs.request_queue import MAX_PENDING_COUNT
from cloche.service.store.database import DATABASE_FILE_NAME
from tests.service.helpers import wait_until
from tests.service.uploading import build_day_first_csv, build_two_location_csv

URL = "/api/houses/east/readings"
RELEASED = Path(__file__).parents[1] / "released"


def upload_texts(harness, *texts, **query):
    files = [("file", (f"log{index}.csv", text)) for index, text in enumerate(texts)]
    return harness.client.post("/api/houses/east/upload", params=query, files=files).json()


def build_csv(first_row, row_count, **values):
    """Return a file whose rows are 10 minutes apart. Each keyword is a column, and its first value."""
    rows = np.arange(first_row, first_row + row_count)
    index = pd.Index(pd.Timestamp("2025-02-20") + pd.to_timedelta(rows * 10, "min"), name="time")
    return pd.DataFrame({name: value + rows % 4 / 4 for name, value in values.items()}, index).to_csv()


@pytest.mark.parametrize(
    "wrong_options",
    [{"date_order": "mdy"}, {"timezone": "UTC"}, {"column": "out_temp=Temperature"}, {"unit": "air_temp=F"}],
    ids=str,
)
def test_reupload_with_other_options_replaces_first_upload(harness, log, wrong_options):
    january, february = build_day_first_csv(log, "2025-01-02", slice(144, 288)), build_day_first_csv(log, "2025-02-01")
    for text in (january, february):
        harness.client.post("/api/houses/right/upload?date_order=dmy", content=text).raise_for_status()
    upload_texts(harness, january, date_order="dmy")
    upload_texts(
        harness, february, **{"date_order": "dmy"} | wrong_options
    )  # Read month first, it falls on January's day.
    assert upload_texts(harness, february, date_order="dmy")["removed"] == 144
    assert harness.get_json("readings") == harness.get_json("readings", "right")
    assert len({frozenset(json.loads(row[0])) for row in harness.execute_sql("SELECT fields FROM houses")}) == 1
    assert [upload_texts(harness, february, date_order="dmy")[key] for key in ("changed", "removed")] == [0, 0]


def test_reupload_keeps_later_upload_on_the_same_dates(harness, log):
    january, february = build_day_first_csv(log, "2025-01-02", slice(144, 288)), build_day_first_csv(log, "2025-02-01")
    upload_texts(harness, february, date_order="mdy")
    upload_texts(harness, january, date_order="dmy")
    before = harness.get_json("readings")
    upload_texts(harness, february, date_order="dmy")
    assert harness.get_json("readings?end=2025-01-31") == before
    upload_texts(harness, january, date_order="mdy")  # This does not restore the replaced upload.
    assert harness.get_json("readings?end=2025-01-31") == []


def test_model_trained_on_replaced_upload_is_retrained(harness, log):
    text = (log["air_temp"].iloc[:450] + 32).rename("Temperature").to_csv()
    for unit in "CF":
        upload_texts(harness, text, unit=f"air_temp={unit}")
        assert harness.client.get("/api/houses/east/forecast").status_code == 409
        harness.run_jobs()
    assert len(harness.get_json("record")["trainings"]) == 2


def test_removing_a_wrong_upload_restores_the_readings_and_fields(harness):
    upload_texts(harness, build_csv(0, 100, air_temp=20, air_rh=70))
    harness.post_readings([{"time": "2025-02-20T10:00:00", "air_temp": 21}])
    before = harness.get_json("readings")
    wrong = upload_texts(harness, build_csv(50, 100, air_temp=5, co2=500))
    assert harness.get_json("readings?start=2025-02-20T08:20")[0]["air_temp"] == 5.5
    assert [(item["readings"], item["start"], item["files"]) for item in harness.get_json("uploads")] == [
        (100, "2025-02-20T08:20:00", ["log0.csv"]),
        (100, "2025-02-20T00:00:00", ["log0.csv"]),
    ]

    harness.update_settings("west")
    assert harness.client.delete(f"/api/houses/west/uploads/{wrong['upload']}").status_code == 404
    assert harness.client.delete(f"/api/houses/east/uploads/{wrong['upload']}").json() == {"removed": 100}
    assert harness.get_json("readings") == before
    assert "co2" not in harness.client.get(f"{URL}?format=csv").text
    assert harness.client.delete(f"/api/houses/east/uploads/{wrong['upload']}").status_code == 404


@pytest.mark.parametrize("seed", range(3))
def test_readings_are_the_remaining_uploads_merged_in_order(harness, monkeypatch, seed):
    monkeypatch.setattr("cloche.service.editing.uploads.BATCH_SIZE", 7)
    random, rows_by_upload = np.random.default_rng(seed), {}
    for step in range(14):
        first_row, row_count = map(int, random.integers([0, 5], [40, 30]))
        if len(rows_by_upload) < 2 or (choice := random.random()) < 0.4:
            values = {"air_temp": 10 + step, str(random.choice(["air_rh", "out_rh"])): 50 + step}
            upload_id = upload_texts(harness, build_csv(first_row, row_count, **values))["upload"]
            rows_by_upload[upload_id] = {
                row: {name: value + row % 4 / 4 for name, value in values.items()}
                for row in range(first_row, first_row + row_count)
            }
        elif choice < 0.85:
            upload_id = random.choice(list(rows_by_upload))
            harness.client.delete(f"/api/houses/east/uploads/{upload_id}")
            del rows_by_upload[upload_id]
        else:
            start = pd.Timestamp("2025-02-20") + pd.Timedelta(minutes=10 * first_row)
            harness.client.delete(URL, params={"start": str(start), "end": str(start + pd.Timedelta(minutes=20))})
            for rows in rows_by_upload.values():
                for row in range(first_row, first_row + 3):
                    rows.pop(row, None)
        expected = {}
        for rows in rows_by_upload.values():
            for row, fields in rows.items():
                time = pd.Timestamp("2025-02-20") + pd.Timedelta(minutes=10 * row)
                expected.setdefault(time.isoformat(), {}).update(fields)
        assert {reading.pop("time"): reading for reading in harness.get_json("readings")} == expected


def test_removed_upload_leaves_no_utc_offset(harness):
    upload_texts(harness, build_csv(0, 20, air_temp=20))
    before = harness.get_json("uploads")
    wrong = upload_texts(harness, build_csv(0, 20, air_temp=5), timezone="Asia/Kathmandu")
    harness.client.delete(f"/api/houses/east/uploads/{wrong['upload']}")
    assert harness.get_json("uploads") == before


def test_deleted_readings_free_their_field_names(harness):
    harness.post_readings([{"time": "2025-02-20T10:00:00"} | {f"stray{index}": 1 for index in range(200)}])
    reading = {"time": "2025-02-21T10:00:00", "air_temp": 20}
    assert harness.client.post(URL, json=reading).json()["code"] == "service.too_many_fields"
    harness.client.delete(f"{URL}?start=2025-02-20&end=2025-02-21")
    assert harness.post_readings([reading])["changed"] == 1


def test_part_selects_one_location_for_every_quantity(harness, log):
    upload_texts(harness, build_two_location_csv(log), part="North")
    columns = ["air_temp", "air_rh"]
    np.testing.assert_allclose(harness.build_log()[columns], log[columns].iloc[:300].round(1), atol=1e-6)


@pytest.fixture
def start_released_harness(start_harness, tmp_path):
    """`start_released_harness(schema, sql)` serves a copy of a released database, after running `sql` on it."""

    def start_copy(schema, sql=""):
        (tmp_path / "data").mkdir()
        path = shutil.copyfile(RELEASED / f"database-{schema}" / "cloche.db", tmp_path / "data" / DATABASE_FILE_NAME)
        with closing(sqlite3.connect(path)) as db:
            db.executescript(sql)
        return start_harness()

    return start_copy


def test_file_uploaded_under_schema_1_can_be_sent_again_with_a_zone(start_released_harness):
    harness = start_released_harness(1)
    before = harness.get_json("readings", "uploaded")
    assert [item["readings"] for item in harness.get_json("uploads", "uploaded")] == [98]
    text = pd.DataFrame(before[:60]).to_csv(index=False)
    response = harness.client.post("/api/houses/uploaded/upload?timezone=Asia/Shanghai", content=text)
    assert response.json()["removed"] == 60
    expected = [reading | {"time": f"{reading['time']}+08:00"} for reading in before[:60]] + before[60:]
    assert harness.get_json("readings", "uploaded") == expected


@pytest.mark.parametrize("sql", ["", "DELETE FROM uploads WHERE id = 1"], ids=["over an upload", "over schema 1"])
def test_upload_of_schema_2_can_be_removed(start_released_harness, sql):
    harness = start_released_harness(2, sql)
    before, (newer, older) = (harness.get_json(route, "uploaded") for route in ("readings", "uploads"))
    assert (newer["readings"], older["readings"]) == (18, 90)
    assert "earlier version" in harness.client.get("/houses/uploaded").text
    harness.client.delete(f"/api/houses/uploaded/uploads/{newer['upload']}").raise_for_status()
    after = harness.get_json("readings", "uploaded")
    changes = [new["air_temp"] - old["air_temp"] for new, old in zip(after, before[:90], strict=True)]
    assert changes == pytest.approx([0] * 80 + [-0.5] * 10)
    harness.client.delete(f"/api/houses/uploaded/uploads/{older['upload']}").raise_for_status()
    assert harness.get_json("readings", "uploaded") == []


def test_reupload_of_one_of_several_files_is_rejected(harness, log):
    first_csv, second_csv = (
        build_day_first_csv(log, "2025-02-01"),
        build_day_first_csv(log, "2025-02-02", slice(144, 288)),
    )
    upload_texts(harness, first_csv, second_csv, date_order="dmy", timezone="UTC")
    assert "beside other files" in upload_texts(harness, first_csv, date_order="dmy")["detail"]
    harness.client.delete(f"{URL}?start=2000-01-01&end=2100-01-01")
    assert upload_texts(harness, first_csv, date_order="dmy")["changed"] == 144


def test_notes_name_the_query_key(harness, log):
    notes = upload_texts(harness, (log["air_temp"].iloc[:300] * 1.8 + 32).rename("Temperature").to_csv())["notes"]
    assert [note["text"][-24:] for note in notes if note["kind"] == "assumed_unit"] == ["give unit=air_temp=UNIT."]


def test_files_uploaded_together_are_read_together(harness, log, tmp_path):
    probes = {"north.csv": log["air_temp"].iloc[:300], "south.csv": log["air_temp"].iloc[:300] + 1}
    for name, probe in probes.items():
        rows = pd.concat([probe, probe.iloc[[50]] * 0 - 999]).sort_index()  # One time is written twice.
        rows.rename(f"Temperature {name[:5]}").to_csv(tmp_path / name)
    files = [("file", (name, (tmp_path / name).read_bytes())) for name in probes]
    changed_counts = [harness.client.post("/api/houses/east/upload", files=files).json()["changed"] for _ in range(2)]
    assert (changed_counts[0] > 290, changed_counts[1]) == (True, 0)
    expected = cloche.read([tmp_path / name for name in probes])
    pd.testing.assert_frame_equal(harness.build_log(), expected, check_index_type=False)


def test_later_zone_change_applies_to_uploaded_readings(harness, log):
    harness.update_settings(timezone="Europe/Amsterdam")
    harness.client.post("/api/houses/east/upload", content=log[["air_temp"]].iloc[:50].to_csv()).raise_for_status()
    harness.update_settings(timezone="Asia/Shanghai")
    assert harness.build_log().index[0] == log.index[0].tz_localize("Asia/Shanghai")


def test_uploaded_and_live_readings_form_one_log(harness, log):
    past, later = log[["air_temp"]].iloc[:300], log[["air_temp"]].iloc[300:400]
    harness.update_settings(timezone="Asia/Shanghai", columns={"air_temp": "T1"}, units={"air_temp": "F"})
    content = past.rename(columns={"air_temp": "Temperature (°C)"}).to_csv()
    assert harness.client.post("/api/houses/east/upload", content=content).json()["received"] == len(past.dropna())
    harness.post_readings(
        (later * 1.8 + 32).rename(columns={"air_temp": "T1"}).tz_localize("Asia/Shanghai").tz_convert("UTC")
    )
    actual = harness.build_log()
    assert actual.index[0] == log.index[0].tz_localize("Asia/Shanghai")
    np.testing.assert_allclose(actual["air_temp"], log["air_temp"].iloc[:400], atol=1e-6)


def test_upload_error_names_the_query_key(harness, log):
    content = (log["air_temp"].iloc[:300] * 10).rename("Temperature").to_csv()
    detail = harness.client.post("/api/houses/east/upload", content=content).json()["detail"]
    assert ("with unit=air_temp=" in detail, "--" in detail, "Python" in detail) == (True, False, False)


def test_non_log_file_is_rejected_and_creates_no_house(harness):
    response = harness.client.post("/api/houses/east/upload?name=notes.txt", content=b"nothing here")
    assert response.status_code == 422
    assert "notes.txt" in response.json()["detail"]
    assert harness.client.get("/api/houses").json() == []


def test_archive_is_read_unless_it_expands_beyond_the_limit(harness, log):
    text = build_day_first_csv(log, "2025-01-20").encode()
    assert upload_texts(harness, gzip.compress(text))["changed"] == 144
    before = harness.get_json("readings")
    assert "64 MB" in str(upload_texts(harness, gzip.compress(text + b"\n" * 2**26, 1)))
    assert "64 MB" in str(upload_texts(harness, *[gzip.compress(text + b"\n" * 2**25, 1)] * 2))
    assert harness.get_json("readings") == before


def test_pending_uploads_are_limited_and_counted(harness, log):
    queue, release = harness.service.upload_queue, threading.Event()
    with ThreadPoolExecutor(MAX_PENDING_COUNT) as executor:
        for _ in range(MAX_PENDING_COUNT):
            executor.submit(queue.run_job, release.wait, 60)
        wait_until(lambda: 'cloche_jobs_waiting{job="upload"} 8.0' in harness.client.get("/metrics").text)
        response = harness.client.post("/api/houses/east/upload", content=build_day_first_csv(log, "2025-01-20"))
        release.set()
    assert (response.status_code, response.json()["code"]) == (429, "service.upload_busy")
    assert harness.client.post("/api/houses/east/upload", content=response.request.content).status_code == 200
