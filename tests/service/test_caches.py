"""The shortcuts of a forecast job give what a fresh load of the whole history would."""

import random
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cloche.logs import normalize_readings
from cloche.models.model import Model
from cloche.service import history
from cloche.service.clock import HouseClock
from cloche.service.houses import HouseSettings
from cloche.service.jobs import cache
from cloche.service.jobs.cache import BoundedCache
from cloche.service.store import reading_frames
from cloche.service.store.houses import find_house_by_name
from cloche.service.store.reading_frames import ReadingCache
from tests.service.helpers import STEPS_PER_DAY


def load_readings(harness, reading_cache=None):
    with harness.service.database.begin_read() as db:
        house = find_house_by_name(db, "east")
        clock = house.get_clock(harness.service.config)
        return history.load_history(db, house, clock, pd.Timedelta(hours=12), cache=reading_cache).readings


@pytest.mark.parametrize("seed", range(3))
def test_cached_readings_follow_random_edits(harness, seed):
    rng, reading_cache, end_s = random.Random(seed), ReadingCache(), 1_740_000_000

    def post_reading(time_s):
        fields = {name: rng.uniform(40, 50) for name in rng.sample(["air_temp", "air_rh", "vent"], rng.randint(1, 2))}
        harness.service.ingest_records("east", {"time": time_s} | fields)

    harness.post_readings([{"time": end_s - 600 * index, "air_temp": 20 + index / 10} for index in range(100)])
    for _ in range(40):
        time_s = end_s - 300 * rng.choice([0, 1, 11, 12, 13, 14, rng.randrange(160)])
        match rng.choice(["append", "append", "post", "post", "delete", "replace", "upload"]):
            case "append":
                post_reading(end_s := end_s + rng.choice([600, 600, 7200]))
            case "post":
                post_reading(time_s)
            case "delete" | "replace" as edit:
                harness.execute_sql("DELETE FROM readings WHERE time = ?", time_s * 10**6)
                if edit == "replace":
                    post_reading(time_s)
            case "upload":
                times = pd.to_datetime([time_s - 600, time_s], unit="s", utc=True).rename("time")
                text = pd.DataFrame({"air_temp": round(rng.uniform(10, 20), 2)}, times).to_csv()
                harness.client.post("/api/houses/east/upload", content=text).raise_for_status()
        pd.testing.assert_frame_equal(load_readings(harness, reading_cache), load_readings(harness), check_like=True)


def test_next_forecast_decodes_no_model_and_parses_only_the_last_hour(harness, recent_log, monkeypatch):
    log = recent_log[["air_temp"]].interpolate().iloc[-3 * STEPS_PER_DAY :]
    harness.post_and_run_jobs(log.iloc[:-1])
    parsed, parse_rows = [], reading_frames._parse_rows
    with monkeypatch.context() as patch:
        patch.setattr(Model, "from_bytes", lambda *_: pytest.fail("The model was decoded again."))
        patch.setattr(reading_frames, "_parse_rows", lambda *args: parsed.append(parse_rows(*args)) or parsed[-1])
        harness.post_and_run_jobs(log.iloc[-1:])
    assert [len(rows.times_us) for rows in parsed] == [8]
    assert pd.Timestamp(harness.get_json("forecast")["start"]) == log.index[-1]

    harness.update_settings(model="persistence")
    harness.run_jobs()
    assert harness.get_json("forecast")["model"] == "persistence"


@pytest.mark.parametrize("zone_name", [None, "Europe/Amsterdam"])
@pytest.mark.parametrize("settings", [{}, {"units": {"air_temp": "F"}}, {"columns": {"air_temp": "pipe_temp"}}])
def test_fields_are_normalized_as_by_the_log_reader(harness, zone_name, settings):
    harness.update_settings()
    with harness.service.database.begin_read() as db:
        house = replace(find_house_by_name(db, "east"), settings=HouseSettings(**settings))
    rng, clock = np.random.default_rng(0), HouseClock.from_zone(zone_name, None)
    names = ["air_temp", "air_rh", "co2", "out_temp", "vent", "pipe_temp", "heating", "setpoint_heat", "humidity", "id"]
    for _ in range(12):
        fields = list(map(str, rng.choice(names, rng.integers(1, 4), replace=False)))
        values = rng.uniform(0.5, 1, (30, len(fields))) * rng.choice([1, 20, 90], len(fields))
        live = pd.DataFrame(values, clock.to_index(1_761_400_000 * 10**6 + 3_600_700_000 * np.arange(30)), fields)
        if fields == ["id"]:
            continue
        expected = normalize_readings(live.reset_index(), **settings)
        expected = expected if clock.is_naive else expected.tz_convert(zone_name)
        pd.testing.assert_frame_equal(history._normalize_live_readings(live, house, clock), expected)


def test_full_cache_keeps_its_entries_until_they_are_idle(monkeypatch):
    arrays = BoundedCache()
    for key in "abc":
        arrays.store_value(key, np.zeros(1000), 20_000)
    assert 16_000 < arrays.byte_count < 17_000
    assert (arrays.pop_value("a") is None, arrays.get_value("c") is None) == (False, True)

    later = time.monotonic() + cache.MAX_IDLE_S + 1
    monkeypatch.setattr(time, "monotonic", lambda: later)
    arrays.store_value("c", np.zeros(2000), 20_000)
    assert (arrays.pop_value("b"), len(arrays.pop_value("c")), arrays.byte_count) == (None, 2000, 0)
