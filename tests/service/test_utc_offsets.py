"""UTC offsets that no time zone has."""

from datetime import timedelta, timezone

import pandas as pd
import pytest

from tests.service.helpers import convert_to_records


def check_house_works(harness, end):
    harness.run_jobs()
    assert pd.Timestamp(harness.get_json("forecast")["start"]) == end
    assert pd.Timestamp(harness.get_json("readings")[-1]["time"]) == end
    for path in ("/", "/houses/east", "/api/houses", "/api/houses/east/readings?format=csv", "/api/houses/east/record"):
        assert harness.client.get(path).status_code == 200, path


@pytest.mark.parametrize("utc_offset_s", [3630, -18059])
def test_offset_with_seconds_keeps_the_instant(harness, recent_log, utc_offset_s):
    log, zone = recent_log[["air_temp"]].interpolate().iloc[-450:], timezone(timedelta(seconds=utc_offset_s))
    last_time = log.index[-1].to_pydatetime().astimezone(zone).isoformat()
    harness.post_readings([*convert_to_records(log.iloc[:-1]), {"time": last_time, "air_temp": log.iloc[-1, 0]}])
    check_house_works(harness, log.index[-1])


def test_stored_offset_with_seconds_does_not_break_the_house(harness, recent_log):
    harness.post_readings(recent_log[["air_temp"]].interpolate().iloc[-450:])
    for table in ("houses", "readings"):
        harness.execute_sql(f"UPDATE {table} SET utc_offset = 3630")
    check_house_works(harness, recent_log.index[-1])
