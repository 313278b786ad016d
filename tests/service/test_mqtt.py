"""MQTT, through a real Mosquitto that each test starts on a loopback port."""

import getpass
import json
import re
import signal
import subprocess

import jinja2
import pandas as pd
import pytest

from cloche import InputError
from cloche.service.config import MqttConfig, TopicConfig
from cloche.service.mqtt import topics
from cloche.service.mqtt.client import MqttClient
from tests.service.broker import create_broker, find_free_port  # noqa: F401
from tests.service.helpers import convert_to_records, wait_until

TARGETS = ["air_temp", "air_rh"]


def build_start_predicate(time):
    return lambda forecast: pd.Timestamp(forecast["start"]) == time


def test_replay_publishes_forecasts_and_alerts_across_broker_restart(broker, start_server, recent_log):
    log = recent_log[TARGETS].interpolate().iloc[-3 * 144 :]
    records = convert_to_records(log)
    broker.start()
    server = start_server(broker.toml)
    server.client.patch("/api/houses/东棚", json={"limits": {"cold": 24, "dry": None}}).raise_for_status()
    broker.wait_until_online()
    for record in records[:-3]:
        broker.publish("cloche/东棚/readings", record)
    forecast = broker.wait_for_payload("cloche/东棚/forecast", build_start_predicate(log.index[-4]))
    assert (forecast["model"], len(forecast["forecast"])) == ("local", 144)
    alert = broker.wait_for_payload("cloche/东棚/alert", lambda alert: alert["kind"] == "cold")
    assert (alert["house"], alert["state"], alert["risk"]["limit"]) == ("东棚", "alert", 24)

    # An alert that is raised while the broker is down waits for it. The earlier one is not raised again.
    broker.stop()
    server.client.patch("/api/houses/东棚", json={"limits": {"cold": 24, "dry": 0.3}}).raise_for_status()
    wait_until(lambda: "dry" in server.client.get("/api/houses/东棚").json()["alerts"])
    server.process.send_signal(signal.SIGSTOP)  # So that the test's client is the first to subscribe.
    broker.start()
    server.process.send_signal(signal.SIGCONT)
    broker.wait_until_online()
    for record, time in zip(records[-3:], log.index[-3:], strict=True):
        broker.publish("cloche/东棚/readings", record)
        broker.wait_for_payload("cloche/东棚/forecast", build_start_predicate(time))
    broker.wait_for_payload("cloche/东棚/alert", lambda alert: alert["kind"] == "dry")
    assert [episode["kind"] for episode in server.client.get("/api/houses/东棚/record").json()["alerts"]].count(
        "cold"
    ) == 1
    assert server.client.get("/api/houses/东棚/readings").json() == records

    assert server.stop() == 0
    broker.wait_for_payload("cloche/status", lambda status: status == "offline")


def test_discovery_is_republished_when_home_assistant_restarts(broker, start_server, recent_log):
    server = start_server(f'model = "yesterday"\n{broker.toml}')  # Before the broker starts.
    url = "/api/houses/温室%23+1"
    server.client.patch(url, json={"limits": {"cold": 24}})
    server.client.post(f"{url}/readings", json=convert_to_records(recent_log[TARGETS].interpolate().iloc[-450:]))
    wait_until(lambda: server.get_forecast("温室%23+1"))
    broker.start()
    topic = "cloche/温室%23%2B1"
    state = broker.wait_for_payload(f"{topic}/state", lambda state: state["cold_alert"])
    entities, entity_states = broker.get_entities(), {}
    for config_topic, entity in entities.items():
        assert re.fullmatch(r"homeassistant/(binary_)?sensor/[\w-]+/[\w-]+/config", config_topic, re.ASCII)
        assert re.fullmatch(r"(binary_)?sensor\.[a-z0-9_]+", entity["default_entity_id"])
        assert (entity["state_topic"], entity["availability_topic"]) == (f"{topic}/state", "cloche/status")
        template = jinja2.Template(entity["value_template"], undefined=jinja2.StrictUndefined)
        entity_states[entity["default_entity_id"].replace("cloche_house_1_", "")] = template.render(value_json=state)
    rows = broker.wait_for_payload(f"{topic}/forecast")["forecast"]
    assert float(entity_states["sensor.air_temp_1h"]) == round(rows[5]["air_temp"], 1)
    assert float(entity_states["sensor.air_rh_high"]) == round(max(row["air_rh"] for row in rows), 1)
    assert (entity_states["binary_sensor.cold_alert"], entity_states["binary_sensor.silent"]) == ("ON", "OFF")
    assert "sensor.co2_1h" not in entity_states
    assert len(json.dumps(state["hourly"])) < 16_000

    broker.messages.clear()
    broker.publish("homeassistant/status", "online")
    wait_until(lambda: broker.get_entities() == entities)
    server.client.delete(url)
    wait_until(lambda: not broker.get_entities())


def test_mapped_topics_survive_invalid_messages_and_service_restart(broker, start_server):
    config_toml = f"""{broker.toml}
        [[mqtt.readings]]
        topic = "tele/{{house}}/SENSOR"
        fields = {{ air_temp = "AM2301.Temperature", air_rh = "AM2301.Humidty" }}
        [[mqtt.readings]]
        topic = "farm/{{field}}"
        house = "west"
    """

    def build_tasmota_payload(minute):
        return {"Time": f"2025-03-01T06:{minute}:00", "AM2301": {"Temperature": minute, "DewPoint": 3}}

    def get_temperatures(house):
        response = server.client.get(f"/api/houses/{house}/readings")
        return [row["air_temp"] for row in response.json()] if response.is_success else []

    broker.start()
    broker.publish("farm/air_temp", "99", retain=True)  # Of unknown age.
    server = start_server(config_toml)
    broker.wait_until_online()
    for payload in ("{", "warm", {"Time": "soon", "AM2301": {"Temperature": 1}}, build_tasmota_payload(10)):
        broker.publish("tele/east/SENSOR", payload)
    broker.publish("farm/air_temp", "21.5")
    assert (wait_until(lambda: get_temperatures("west")), get_temperatures("east")) == ([21.5], [10])
    assert "cloche_mqtt_refused_total 4.0" in server.client.get("/metrics").text
    stderr = server.stderr_path.read_text()
    assert (stderr.count("unknown age"), stderr.count("no 'AM2301.Humidty' for air_rh")) == (1, 1)

    server.process.kill()
    broker.wait_for_payload("cloche/status", lambda status: status == "offline")
    broker.publish("tele/east/SENSOR", build_tasmota_payload(20))
    server = start_server(config_toml)
    wait_until(lambda: get_temperatures("east") == [10, 20])


def test_broker_with_tls_and_password(broker, tmp_path, caplog):
    certificate, key, passwords, port = *(tmp_path / name for name in ("crt", "key", "passwords")), find_free_port()
    openssl_command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*openssl_command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "farm", "right"], check=True, capture_output=True)
    broker.config_path.write_text(
        f"per_listener_settings true\nuser {getpass.getuser()}\n{broker.config_path.read_text()}"
        f"listener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}\npassword_file {passwords}\n"
    )
    broker.start()
    for changes, expected_warning in (
        ({"ca_file": None}, "certificate"),
        ({"password": "wrong"}, "Check mqtt.username"),
        ({}, None),
    ):
        defaults = {"host": "127.0.0.1", "port": port, "tls": True, "ca_file": certificate, "username": "farm"}
        mqtt_client = MqttClient(MqttConfig(**defaults | {"password": "right"} | changes), "test", print, lambda: None)
        mqtt_client.start()
        try:
            if expected_warning is None:
                wait_until(lambda: broker.get_payloads("cloche/status") == ["online"])
            else:
                wait_until(lambda warning=expected_warning: warning in caplog.text)
            assert mqtt_client.is_connected == (expected_warning is None)
        finally:
            mqtt_client.stop()


@pytest.mark.parametrize(
    ("topic_config", "payload", "expected"),
    [
        ({}, '{"temperature": 21, "a": {"b": [5]}}', [{"temperature": 21, "a.b.0": 5, "time": 7}]),
        ({"field": "co2"}, '{"value": 400, "ts": 9}', [{"co2": 400, "time": 9}]),
        ({"field": "vent"}, '"ON"', [{"vent": "ON", "time": 7}]),
        ({"time": "at.utc", "fields": {"co2": "c"}}, '[{"at": {"utc": 9}, "c": 1, "d": 2}]', [{"co2": 1, "time": 9}]),
        ({"time": "at"}, '{"co2": 1}', "no 'at'"),
        ({"fields": {"co2": "c"}}, '{"d": 1}', "none of this topic's"),
    ],
)
def test_payload_is_parsed_to_records(topic_config, payload, expected):
    config = TopicConfig(topic="{house}", **topic_config)

    def parse_payload():
        records = topics.decode_payload(payload.encode(), config.field)
        return [topics.build_record(config, config.field, values, "east", 7) for values in records]

    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            parse_payload()
    else:
        assert parse_payload() == expected


@pytest.mark.parametrize("name", ["a+b#", "100%", "%23", "%41", "东棚"])
def test_house_name_round_trips_through_topic_level(name):
    level = topics.escape_house_name(name)
    assert (topics.unescape_house_name(level), set(level) & set("+#")) == (name, set())
