"""Probes that send one field and differ only in an id."""

import random

import pandas as pd
import pytest

TIMES = [f"2025-03-01T06:{minute}0:00+08:00" for minute in range(4)]


@pytest.mark.parametrize("is_one_batch", [False, True])
@pytest.mark.parametrize(
    ("id_field", "ids"), [("id", (1, 2)), ("nodeId", (1, 2)), ("sensor", ("north", "south")), ("unit", "xy")]
)
def test_two_probes_at_one_time_are_both_kept_and_averaged(harness, id_field, ids, is_one_batch):
    records = [
        {"time": time, id_field: sender_id, "air_temp": value}
        for time in TIMES
        for sender_id, value in zip(ids, (2, 18), strict=True)
    ]
    for batch in [records] if is_one_batch else records:
        harness.post_readings(batch)
    assert harness.post_readings(records)["changed"] == 0
    assert [(row["air_temp"], row[f"air_temp [id={ids[1]}]"]) for row in harness.get_json("readings")] == [(2, 18)] * 4
    assert harness.build_log()["air_temp"].tolist() == [10] * 4


def test_second_probe_follows_columns_setting_and_its_own_unit(harness):
    harness.update_settings(columns={"air_temp": "T9"})
    for time in TIMES:
        harness.post_readings({"time": time, "id": "a", "T9": 32, "TempUnit": "F"})
        harness.post_readings({"time": time, "id": "b", "T9": 50, "TempUnit": "F"})
    assert harness.build_log()["air_temp"].tolist() == pytest.approx([5] * 4)


@pytest.mark.parametrize(
    ("second_id", "expected"), [("a", {"air_temp": 18}), ("b", {"air_temp": 2, "air_temp [id=b]": 18})]
)
def test_sender_is_remembered_across_settings_change_and_restart(start_harness, second_id, expected):
    harness = start_harness()
    harness.post_readings({"time": TIMES[0], "id": "a", "air_temp": 2})
    harness.update_settings(crop="tomato")
    harness = start_harness()
    harness.post_readings({"time": TIMES[0], "id": second_id, "air_temp": 18})
    assert harness.get_json("readings") == [{"time": TIMES[0]} | expected]


def test_ids_that_never_share_a_time_keep_one_field(harness):
    for index, time in enumerate(TIMES):
        harness.post_readings({"time": time, "id": f"row-{index}", "air_temp": index})
    assert harness.get_json("readings") == [{"time": time, "air_temp": index} for index, time in enumerate(TIMES)]


def test_correction_with_new_message_id_replaces_the_value(harness):
    for index in range(2):
        harness.post_readings({"time": TIMES[0], "id": "a", "message_id": f"m{index}", "air_temp": index})
    assert harness.get_json("readings") == [{"time": TIMES[0], "air_temp": 1}]


@pytest.mark.parametrize("seed", range(5))
def test_no_order_of_arrival_loses_a_value(harness, seed):
    senders = [(time, sender_id) for time in TIMES for sender_id in ("a", "x" * 200, "x" * 201, "[北]\n")]
    records = [{"time": time, "id": sender_id, "air_temp": index} for index, (time, sender_id) in enumerate(senders)]
    random.Random(seed).shuffle(records)
    for record in records:
        harness.post_readings(record)
    stored = pd.DataFrame(harness.get_json("readings")).set_index("time").stack().dropna()
    assert sorted(stored) == list(range(len(records)))


def test_weather_from_two_senders_is_rejected(harness):
    harness.update_settings()
    rows = [{"time": TIMES[0], "station": name, "out_temp": value} for value, name in enumerate("xy")]
    response = harness.client.post("/api/houses/east/weather", json=rows)
    assert (response.status_code, "Two senders give out_temp" in response.text) == (422, True)
