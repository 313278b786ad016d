"""Which MQTT messages are stored, and at what time. The payloads follow the devices' documentation."""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import pytest

from cloche.service.mqtt import backlog, client
from tests.service.broker import create_broker  # noqa: F401
from tests.service.helpers import wait_until

ZIGBEE_TOPIC = {"topic": "zigbee2mqtt/{house}"}
TASMOTA_TOPIC = {"topic": "tele/{house}/SENSOR", "fields": {"air_temp": "AM2301.Temperature"}}
BARE_TOPIC = {"topic": "{house}/sensor/{field}/state"}


class Subscriber:
    """A service of which only the MQTT client runs."""

    def __init__(self, broker, start_harness):
        self.broker, self._start_harness, self.harness = broker, start_harness, None

    def start(self, *topic_configs, before_start=lambda service: None, **mqtt_values):
        self.broker.messages.clear()
        mqtt = {"host": "127.0.0.1", "port": self.broker.port, "readings": topic_configs} | mqtt_values
        self.harness = self._start_harness(mqtt=mqtt, timezone="Asia/Shanghai")
        self.client = self.harness.service.mqtt_client
        before_start(self.harness.service)
        self.client.start()
        self.broker.wait_until_online()

    def stop(self):
        self.client.stop()
        self.broker.wait_for_payload("cloche/status", lambda status: status == "offline")

    def get_readings(self, house="east"):
        response = self.harness.client.get(f"/api/houses/{house}/readings")
        return response.json() if response.is_success else []

    def wait_for_readings(self, count, house="east"):
        wait_until(lambda: len(self.get_readings(house)) >= count, timeout_s=30)
        return self.get_readings(house)


@pytest.fixture
def subscriber(broker, start_harness, monkeypatch):
    monkeypatch.setattr(client, "RETRY_INTERVAL_S", 0.05)
    broker.config_path.write_text(f"{broker.config_path.read_text()}queue_qos0_messages true\n")
    broker.start()
    subscriber = Subscriber(broker, start_harness)
    yield subscriber
    subscriber.client.stop()


def compute_age_s(reading):
    timestamp = pd.Timestamp(reading["time"])
    return time.time() - (timestamp if timestamp.tz else timestamp.tz_localize("Asia/Shanghai")).timestamp()


def build_record(index):
    return {"time": 1740780000 + 60 * index, "air_temp": index}


def build_tasmota_payload(temperature, utc_offset_hours, age_s=0):
    device_time = datetime.now(timezone(timedelta(hours=utc_offset_hours))) - timedelta(seconds=age_s)
    return {"Time": f"{device_time:%Y-%m-%dT%H:%M:%S}", "AM2301": {"Temperature": temperature}, "TempUnit": "C"}


def test_corrupt_page_loses_no_message(subscriber, broker, caplog):
    subscriber.start()
    broker.publish("cloche/east/readings", build_record(0))
    subscriber.wait_for_readings(1)
    subscriber.stop()
    database = subscriber.harness.service.database
    database.close()
    with closing(sqlite3.connect(database.path)) as db:
        query = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'readings'"
        page_number, page_size = db.execute(query).fetchone()
    intact, start = database.path.read_bytes(), (page_number - 1) * page_size
    database.path.write_bytes(intact[:start] + b"\xff" * page_size + intact[start + page_size :])

    subscriber.start()
    for index in range(1, 30):  # More than Mosquitto sends without an acknowledgement.
        broker.publish("cloche/east/readings", build_record(index))
    wait_until(lambda: "malformed" in caplog.text and "not acknowledged" in caplog.text)
    subscriber.stop()
    assert subscriber.client.rejected_count == 0
    subscriber.harness.service.database.close()
    database.path.write_bytes(intact)
    subscriber.start()
    assert [row["air_temp"] for row in subscriber.wait_for_readings(30)] == list(range(30))


def test_unexpected_exception_neither_loses_its_message_nor_blocks_others(subscriber, broker, monkeypatch):
    subscriber.start()
    database = subscriber.harness.service.database
    with database.begin_write() as db:
        db.create_function("check_value", 1, lambda fields: 1 / ("13" not in fields))
        db.execute("CREATE TEMP TRIGGER fault AFTER INSERT ON readings BEGIN SELECT check_value(new.fields); END")
    for value in (13, 14):
        broker.publish("cloche/east/readings", {"air_temp": value})
    assert [row["air_temp"] for row in subscriber.wait_for_readings(1)] == [14]
    subscriber.harness.execute_sql("DROP TRIGGER fault")
    # The order shows that the first has its time of arrival.
    assert [row["air_temp"] for row in subscriber.wait_for_readings(2)] == [13, 14]

    monkeypatch.setattr("cloche.service.service.parse_records", lambda *_: 1 / 0)
    broker.publish("cloche/east/readings", build_record(1))
    broker.publish("cloche/east/readings", "{")
    wait_until(lambda: subscriber.client.rejected_count == 1)
    subscriber.stop()
    monkeypatch.undo()
    subscriber.start()
    assert subscriber.wait_for_readings(3)[0]["air_temp"] == 1
    assert subscriber.client.rejected_count == 0  # The invalid message was acknowledged.


def test_long_untimed_backlog_is_not_stamped_as_current(subscriber, broker, monkeypatch):
    subscriber.start()
    subscriber.stop()
    for index in range(60):
        broker.publish("cloche/west/readings", build_record(index))
        broker.publish("cloche/east/readings", {"air_temp": 27})

    def slow_down_storage(service):
        with service.database.begin_write() as db:
            db.create_function("delay", 0, lambda: time.sleep(0.02))
            db.execute("CREATE TEMP TRIGGER slow AFTER INSERT ON readings BEGIN SELECT delay(); END")

    monkeypatch.setattr(backlog, "MIN_BACKLOG_DURATION_S", 0.5)
    subscriber.start(before_start=slow_down_storage)
    subscriber.wait_for_readings(60, "west")
    wait_until(lambda: broker.publish("cloche/east/readings", {"air_temp": 2}) or subscriber.get_readings())
    assert {row["air_temp"] for row in subscriber.get_readings()} == {2}


def test_untimed_messages_queued_behind_a_storage_fault_are_not_stamped_as_current(subscriber, broker, monkeypatch):
    monkeypatch.setattr(client, "MAX_ACKNOWLEDGEMENT_DELAY_S", 0)
    subscriber.start()
    subscriber.harness.execute_sql("CREATE TEMP TRIGGER fault AFTER INSERT ON readings BEGIN SELECT missing(); END")
    for index in range(30):
        broker.publish("cloche/east/readings", {"air_temp": index})
    wait_until(lambda: len(subscriber.client._retry_queue) == 20)  # Mosquitto's max_inflight_messages.
    repair_time = pd.Timestamp.now("UTC")
    subscriber.harness.execute_sql("DROP TRIGGER fault")
    wait_until(lambda: subscriber.client.rejected_count == 10)
    readings = subscriber.wait_for_readings(20)
    assert [row["air_temp"] for row in readings] == list(range(20))
    assert pd.Timestamp(readings[-1]["time"]) < repair_time


@pytest.mark.parametrize("format_time", [lambda time: time.isoformat(), lambda time: int(time.timestamp() * 1000)])
def test_zigbee_reading_is_stored_at_last_seen_in_celsius(subscriber, broker, format_time):
    subscriber.start({"topic": "z2m/{house}"})
    last_seen = datetime(2025, 3, 1, 6, tzinfo=UTC)
    payload = {"temperature": 14.2, "temperature_unit": "fahrenheit"}
    broker.publish("z2m/east", payload | {"last_seen": format_time(last_seen)})
    assert subscriber.wait_for_readings(1) == [{"time": last_seen.isoformat(), "temperature": 14.2}]


@pytest.mark.parametrize(
    ("topic", "status"), [("zigbee2mqtt/bridge/state", {"state": "online"}), ("homeassistant/status", "online")]
)
def test_untimed_zigbee_cache_is_not_stamped_as_current(subscriber, broker, topic, status):
    broker.publish(topic, status, retain=True)  # From an earlier start.
    subscriber.start(ZIGBEE_TOPIC | {"fields": {"air_temp": "temperature"}}, BARE_TOPIC)
    payload = {"temperature": 14.2, "temperature_unit": "fahrenheit"}
    broker.publish("zigbee2mqtt/east", payload)
    broker.publish(topic, status, retain=True)
    broker.publish("zigbee2mqtt/east", payload)
    broker.publish("west/sensor/air_temp/state", "5")
    subscriber.wait_for_readings(1, "west")
    (reading,) = subscriber.get_readings()
    assert (reading["air_temp"], subscriber.client.rejected_count) == (14.2, 1)


@pytest.mark.parametrize("utc_offset_hours", [1, 8])
def test_tasmota_times_are_right_on_default_and_local_clock(subscriber, broker, utc_offset_hours):
    subscriber.start(TASMOTA_TOPIC)
    subscriber.stop()
    broker.publish("tele/east/SENSOR", build_tasmota_payload(5, utc_offset_hours, age_s=3600), qos=0)
    broker.publish("tele/west/SENSOR", "{")
    subscriber.start(TASMOTA_TOPIC)
    wait_until(lambda: subscriber.client.rejected_count)
    time.sleep(backlog.MIN_BACKLOG_DURATION_S)
    broker.publish("tele/east/SENSOR", build_tasmota_payload(6, utc_offset_hours), qos=0)
    ages_s = {row["air_temp"]: compute_age_s(row) for row in subscriber.wait_for_readings(2)}
    assert ages_s == pytest.approx({5: 3600, 6: 0}, abs=120)


def test_tasmota_without_ntp_gets_arrival_time(subscriber, broker):
    subscriber.start(TASMOTA_TOPIC)
    broker.publish("tele/east/SENSOR", {"Time": "1970-01-01T00:05:14", "AM2301": {"Temperature": 5}}, qos=0)
    assert compute_age_s(subscriber.wait_for_readings(1)[0]) < 120


def test_esphome_nan_is_a_missing_value(subscriber, broker, caplog):
    subscriber.start(BARE_TOPIC, {"topic": "json/{house}"})
    for house, payload in (("west", "nan"), ("east", "nan"), ("east", "-nan"), ("east", "14.2")):
        broker.publish(f"{house}/sensor/air_temp/state", payload)
    broker.publish("json/east", '{"air_temp": nan, "air_rh": 80}')
    values = [{name: row[name] for name in row.keys() - {"time"}} for row in subscriber.wait_for_readings(2)]
    assert values == [{"air_temp": 14.2}, {"air_rh": 80}]
    assert [house["name"] for house in subscriber.harness.client.get("/api/houses").json()] == ["east"]
    assert (subscriber.client.rejected_count, caplog.text.count("failed reading")) == (0, 3)


def test_devices_on_two_topics_do_not_overwrite_each_other(subscriber, broker):
    subscriber.start(TASMOTA_TOPIC | {"topic": "tele/+/SENSOR", "house": "east"})
    for device, temperature in (("a", 2), ("b", 18)):
        broker.publish(f"tele/{device}/SENSOR", {"Time": "2025-03-01T06:00:00", "AM2301": {"Temperature": temperature}})
    expected = [{"time": "2025-03-01T06:00:00", "air_temp": 2, "air_temp [id=tele/b/SENSOR]": 18}]
    wait_until(lambda: subscriber.get_readings() == expected, timeout_s=30)


@pytest.mark.parametrize("birth_topic", ["homeassistant/status", "custom/status"])
def test_birth_message_republishes_discovery_under_custom_prefix(subscriber, broker, birth_topic):
    subscriber.start(discovery_prefix="custom")
    broker.publish("cloche/east/readings", build_record(20))
    subscriber.wait_for_readings(1)
    assert not broker.get_entities()
    broker.publish(birth_topic, "online")
    assert all(topic.startswith("custom/") for topic in wait_until(broker.get_entities, timeout_s=30))
