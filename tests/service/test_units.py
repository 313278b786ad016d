"""Units that senders state beside their values. 41 °F is 5 °C, and 36 km/h is 10 m/s."""

import json

import pytest

from cloche.errors import InputError
from cloche.service.config import TopicConfig
from cloche.service.mqtt import topics

TIMES = ("2025-03-01T06:00", "2025-03-01T06:10")


def parse_payload(config, payload):
    records = topics.decode_payload(json.dumps(payload).encode(), config.field)
    return [topics.build_record(config, config.field, values, "t", 1740780000) for values in records]


@pytest.mark.parametrize(
    ("record", "settings", "expected"),
    [
        ({"Temperature": 41, "Humidity": 80, "TempUnit": "F"}, {}, {"air_temp": 5, "air_rh": 80}),
        ({"Temperature": 5, "TempUnit": "C", "PressureUnit": "hPa"}, {}, {"air_temp": 5}),
        ({"air_temp": 41, "TempUnit": "F"}, {"units": {"air_temp": "F"}}, {"air_temp": 5}),
        ({"ch3": 41, "TempUnit": "F"}, {"columns": {"air_temp": "ch3"}}, {"air_temp": 5}),
        ({"sensor": "air_temp", "value": 41, "unit": "F"}, {}, {"air_temp": 5}),
        ({"wind": 36, "windDir": 90, "SpeedUnit": "km/h"}, {}, {"out_wind": 10, "out_wind_direction": 90}),
        ({"temp": 41, "out_temp": 32, "temp_scale": "fahrenheit"}, {}, {"air_temp": 5, "out_temp": 0}),
        ({"air_temp": 5, "out_temp": 32, "out_temp_unit": "°F"}, {}, {"air_temp": 5, "out_temp": 0}),
        ({"温度": 41, "温度单位": "℉"}, {}, {"air_temp": 5}),
        (
            {"AM2301": {"Temperature": 41}, "ESP32": {"Temperature": 122}, "TempUnit": "F"},
            {"columns": {"air_temp": "AM2301.Temperature"}},
            {"air_temp": 5},
        ),
        (
            {"air_temp": {"value": 41, "unit": "F"}, "air_rh": {"value": 80, "unit": "%"}},
            {},
            {"air_temp": 5, "air_rh": 80},
        ),
        ({"air_temp": 5, "unit": "north", "unit_temp_alarm": "ok", "PressureUnit": "mmHg"}, {}, {"air_temp": 5}),
        ({"air_temp": 5, "units": "metric", "air_rh": 80, "air_rh_unit": "RH"}, {}, {"air_temp": 5, "air_rh": 80}),
        ({"tC": 5, "units": "imperial"}, {}, {"air_temp": 5}),
        ({"inTemp": "41.0", "windSpeed": 10, "usUnits": "1.0"}, {}, {"air_temp": 5, "out_wind": 4.4704}),
        ({"inTemp": 5, "windSpeed": 36, "usUnits": 16}, {}, {"air_temp": 5, "out_wind": 10}),
        ({"temperature": 5, "temperature_unit": "fahrenheit", "linkquality": 90}, {}, {"air_temp": 5}),
        ({"temperature": 5, "temperature_unit": "fahrenheit", "last_seen": 1740780000000}, {}, {"air_temp": 5}),
        ({"temperature": 5, "temperature_unit_convert": "fahrenheit"}, {}, {"air_temp": 5}),
    ],
    ids=str,
)
def test_stated_unit_is_converted_once(harness, record, settings, expected):
    harness.update_settings(**settings)
    harness.post_readings([{"time": timestamp} | record for timestamp in TIMES])
    assert harness.build_log().iloc[0][list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("topic_config", "payload"),
    [
        ({"fields": {"air_temp": "AM2301.Temperature"}}, {"AM2301": {"Temperature": 41}, "TempUnit": "F"}),
        ({"fields": {"air_temp": "state"}}, {"state": "41", "attributes": {"unit_of_measurement": "°F"}}),
        ({"fields": {"air_temp": "a.value"}}, {"a": {"value": 41, "unit": "F"}, "b": {"value": 5, "unit": "C"}}),
        ({"fields": {"air_temp": "tmp.tC"}}, {"tmp": {"value": 41, "units": "F", "tC": 5}}),
        ({"fields": {"air_temp": "temperature_F"}}, {"temperature_F": 41}),
        ({"fields": {"air_temp": "t", "co2": "k"}}, {"t": 5, "k": 400}),
        ({"field": "air_temp"}, {"value": 41, "unit": "F"}),
    ],
    ids=str,
)
def test_mapped_topic_keeps_the_unit(harness, topic_config, payload):
    topic_config = TopicConfig(topic="t", house="east", **topic_config)
    for timestamp in TIMES:
        harness.post_readings(parse_payload(topic_config, {"Time": timestamp} | payload))
    assert harness.build_log()["air_temp"].tolist() == [5, 5]


@pytest.mark.parametrize("field", ["air_temp", "AM2301.Temperature"])
def test_sensor_switched_to_fahrenheit_stays_one_column(harness, field):
    harness.update_settings(columns={"air_temp": field})
    sent = [(4, "C"), (4.5, "C"), (41, "F"), (41.9, "F")]
    harness.post_readings(
        [
            {"time": f"2025-03-01T06:{index}0", field: value, "TempUnit": unit}
            for index, (value, unit) in enumerate(sent)
        ]
    )
    assert harness.build_log()["air_temp"].tolist() == pytest.approx([4, 4.5, 5, 5.5])


def test_nested_payload_is_flattened_and_unit_key_is_not_reported_as_ignored(harness):
    sent = {"AM2301": {"Temperature": 41, "Humidity": 88}, "Switch1": "ON", "Raw": [1, 2], "TempUnit": "F"}
    assert harness.post_readings({"Time": TIMES[0]} | sent)["ignored"] == {"Raw": 1}
    stored = {"AM2301.Temperature (°F)": 41, "AM2301.Humidity": 88, "Switch1": 1}
    assert harness.get_json("readings") == [{"time": f"{TIMES[0]}:00"} | stored]
    harness.post_and_run_jobs({"Time": TIMES[1]} | sent)
    assert all(word in harness.get_json()["message"] for word in ("AM2301.Temperature", "Say which field"))
    harness.update_settings(columns={"air_temp": "AM2301.Temperature", "air_rh": "AM2301.Humidity"})
    assert harness.build_log()[["air_temp", "air_rh"]].iloc[0].tolist() == [5, 88]


@pytest.mark.parametrize(
    "record",
    [
        {"Temperature": 41, "TempUnit": "Farenheit"},
        {"AM2301": {"Temperature": 41}, "TempUnit": "°X"},
        {"air_temp": 5, "soil_temp": 41, "soil_temp_unit": "Farenheit"},
        {"sensor": "air_temp", "value": 41, "unit": "Farenheit"},
        {"wind": 9, "SpeedUnit": "ft/s"},
        {"温度": 41, "温度单位": "花氏"},
    ],
    ids=str,
)
def test_unknown_unit_is_rejected(harness, record):
    response = harness.client.post("/api/houses/east/readings", json={"time": TIMES[0]} | record)
    assert response.status_code == 422
    assert "no unit that cloche knows" in response.json()["detail"]
    assert harness.client.get("/api/houses").json() == []


@pytest.mark.parametrize(
    ("topic_config", "payload"),
    [
        ({"fields": {"air_temp": "AM2301.Temperature"}}, {"AM2301": {"Temperature": 41}, "TempUnit": "Farenheit"}),
        ({"fields": {"air_temp": "value"}}, {"value": 41, "unit": "Farenheit"}),
        ({"field": "air_temp"}, {"value": 41, "unit": "Farenheit"}),
    ],
    ids=str,
)
def test_unknown_unit_on_topic_is_rejected(harness, topic_config, payload):
    topic_config = TopicConfig(topic="t", house="east", **topic_config)
    with pytest.raises(InputError, match="no unit that cloche knows"):
        harness.service.ingest_records("east", parse_payload(topic_config, payload))


def test_posted_weather_may_state_its_unit(harness):
    harness.update_settings()
    rows = [{"time": timestamp, "out_temp": 41, "temperature_unit": "fahrenheit"} for timestamp in TIMES]
    harness.client.post("/api/houses/east/weather", json=rows).raise_for_status()
    assert [row["out_temp"] for row in harness.get_json("weather")["weather"]] == [5, 5]
