"""From messages on the configured topics to stored readings."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from cloche.errors import InputError
from cloche.messages import Message
from cloche.service.config import MqttConfig, TopicConfig
from cloche.service.ingest import units
from cloche.service.ingest.senders import SENDER_KEY
from cloche.service.ingest.timestamps import find_time_field
from cloche.service.mqtt import devices, topics

MAX_PAYLOAD_MB = 1

type RecordHandler = Callable[[str, list[dict[str, Any]]], object]
"""Stores the records of the named house."""


class Delivery(NamedTuple):
    topic: str
    payload: bytes
    qos: int
    received_at: float | None
    """In Unix seconds. None if the message was retained or queued, so that its age is unknown."""


class ReadingReceiver:
    def __init__(self, config: MqttConfig, on_records: RecordHandler, warn: Callable[[Message, str], None]) -> None:
        """`warn` is called with a warning and its topic."""
        self.topic_configs = config.readings or (TopicConfig(topic=f"{config.prefix}/{{house}}/readings"),)
        self._on_records, self._warn = on_records, warn
        self._tasmota_clocks = devices.TasmotaClocks()
        self._zigbee_topics: set[str] = set()
        self._cache_replay_start = -devices.CACHE_REPLAY_DURATION_S

    def expect_cached_readings(self) -> None:
        self._cache_replay_start = time.time()

    def store_readings(self, delivery: Delivery) -> None:
        """Store the readings in `delivery`. A repeated call stores nothing twice.

        Raises:
            InputError: The message, or a part of it, can never be stored.
        """
        first_error = None
        for config in self.topic_configs:
            if (placeholders := topics.match_topic(config, delivery.topic)) is not None:
                try:
                    self._store_topic_readings(config, placeholders, delivery)
                except InputError as error:  # The message may still be valid for another entry.
                    first_error = first_error or error
        if first_error is not None:
            raise first_error

    def _store_topic_readings(self, config: TopicConfig, placeholders: dict[str, str], delivery: Delivery) -> None:
        if len(delivery.payload) > MAX_PAYLOAD_MB * 2**20:
            raise InputError("service.mqtt_payload_too_large", max_mb=MAX_PAYLOAD_MB)
        field = config.field or placeholders.get("field")
        records = [
            self._build_record(config, field, values, delivery)
            for values in topics.decode_payload(delivery.payload, field)
        ]
        for column, path in config.fields.items():
            if field is None and not any(column in record for record in records):
                self._warn(Message("service.mqtt_missing_field", path=repr(path), column=column), delivery.topic)
        timed_records = [record for record in records if record["time"] is not None]
        # A message without a value must not create a house.
        if any(
            value is not None and name not in ("time", SENDER_KEY)
            for record in timed_records
            for name, value in record.items()
        ):
            self._on_records(config.house or topics.unescape_house_name(placeholders["house"]), timed_records)
        if len(timed_records) < len(records):
            raise InputError("service.mqtt_unknown_age")

    def _build_record(
        self, config: TopicConfig, field: str | None, values: dict[str, Any], delivery: Delivery
    ) -> dict[str, Any]:
        topic, received_at = delivery.topic, delivery.received_at
        if units.is_zigbee_record(values):  # A cached payload may lack the keys that identify it.
            self._zigbee_topics.add(topic)
        if topic in self._zigbee_topics or devices.has_zigbee_base(topic):
            values = devices.drop_display_unit(values)
            if 0 <= (received_at or 0) - self._cache_replay_start < devices.CACHE_REPLAY_DURATION_S:
                received_at = None
        if (
            time_field := config.time or find_time_field(values)
        ) == devices.TASMOTA_TIME_FIELD and time_field in values:
            # Tasmota publishes at QoS 0. A deferred message at QoS 1 would block those behind it in the broker.
            values[time_field] = self._tasmota_clocks.resolve_time(
                topic, values[time_field], received_at, can_defer=delivery.qos == 0
            )
        record = topics.build_record(config, field, values, topic, received_at)
        for name, value in record.items():
            if name != "time" and (name == field or not isinstance(value, str)) and devices.is_failed_reading(value):
                record[name] = None
                self._warn(Message("ingest.failed_reading"), topic)
        return record
