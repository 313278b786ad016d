"""The connection to the broker. It connects and reconnects in the background, and nothing else waits for it."""

import logging
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from cloche.errors import InputError
from cloche.messages import Message
from cloche.service.config import MqttConfig
from cloche.service.errors import convert_to_message
from cloche.service.mqtt import devices, topics
from cloche.service.mqtt.backlog import BacklogDetector
from cloche.service.mqtt.receiver import Delivery, ReadingReceiver, RecordHandler
from cloche.service.notifications import Alert
from cloche.service.store.documents import encode_alert

RETRY_INTERVAL_S = 1.0
MAX_ACKNOWLEDGEMENT_DELAY_S = 30.0
"""A broker limits the unacknowledged messages. After a longer delay, those behind them count as a backlog."""
MAX_RETRY_QUEUE_MB = 32

_DEFAULT_BIRTH_TOPIC = "homeassistant/status"
"""Home Assistant's default, whatever its discovery prefix."""
_MESSAGE_OVERHEAD_BYTES = 500
_OUTPUT_TOPICS = ("forecast", "state", "alert")
_PLAIN_PORT, _TLS_PORT = 1883, 8883
_ALERT_CONFIRMATION_TIMEOUT_S = 5
_MAX_WARNING_COUNT = 1000

logger = logging.getLogger(__name__)


class _PendingMessage(NamedTuple):
    """A message that has not been acknowledged."""

    delivery: Delivery
    packet_id: int
    connection_number: int
    arrival_time: float
    """By `time.monotonic`."""

    @property
    def byte_count(self) -> int:
        return len(self.delivery.payload) + _MESSAGE_OVERHEAD_BYTES


class MqttClient:
    """Receives readings and publishes messages. It is also an `AlertSender`."""

    key = "mqtt"
    name = "MQTT"

    def __init__(
        self,
        config: MqttConfig,
        installation_id: str,
        on_records: RecordHandler,
        on_new_subscriber: Callable[[], None],
    ) -> None:
        """
        Args:
            on_records: Stores the records of the named house.
            on_new_subscriber: Republishes everything. It is called on connecting, and when Home Assistant starts.
        """
        self.config = config
        self.status_topic = f"{config.prefix}/status"
        self.rejected_count = 0
        self._on_new_subscriber = on_new_subscriber
        self._receiver = ReadingReceiver(config, on_records, self._warn_once)
        self._birth_topics = {_DEFAULT_BIRTH_TOPIC, f"{config.discovery_prefix}/status"}
        self._startup_topics = self._birth_topics | devices.list_bridge_topics(self._receiver.topic_configs)
        self._output_pattern = re.compile(f"{re.escape(config.prefix)}/(status|[^/]+/({'|'.join(_OUTPUT_TOPICS)}))")
        # Unsubscribing from an unused filter is a round trip that has no effect and needs no permission.
        self._backlog = BacklogDetector(lambda: self._client.unsubscribe(f"{config.prefix}/unused"))
        self._connection_number = 0
        self._retry_queue = deque[_PendingMessage]()
        self._retry_byte_count = 0
        self._retry_lock = threading.Lock()
        self._in_flight: tuple[Alert, MQTTMessageInfo] | None = None
        self._warning_keys: set[tuple[str, str]] = set()
        self._stop_event = threading.Event()

        # The session outlives a restart, so the broker queues QoS 1 readings meanwhile.
        client = Client(CallbackAPIVersion.VERSION2, f"cloche{installation_id}", clean_session=False, manual_ack=True)
        client.on_connect, client.on_message = self._handle_connect, self._handle_message
        # paho calls this while it handles the exception, and passes that in no other way.
        client.on_connect_fail = lambda *_: self._warn_once(
            Message("service.mqtt_cannot_connect", reason=str(sys.exception()))
        )
        client.on_disconnect = lambda *_: self._warn_once(Message("service.mqtt_disconnected"))
        client.on_subscribe = lambda _client, _data, _mid, codes, _properties: self._handle_subscribe(codes)
        client.on_unsubscribe = lambda *_: self._backlog.handle_response()
        client.enable_logger(logging.getLogger("paho"))
        client.suppress_exceptions = True
        client.max_queued_messages_set(100)
        client.reconnect_delay_set(min_delay=1, max_delay=30)
        client.will_set(self.status_topic, "offline", qos=1, retain=True)
        if config.username is not None:
            client.username_pw_set(config.username, config.password.get_secret_value() if config.password else None)
        self._uses_tls = config.tls or config.ca_file is not None
        if self._uses_tls:
            try:
                client.tls_set(str(config.ca_file) if config.ca_file else None)
            except OSError as error:
                raise InputError("service.mqtt_invalid_ca_file", path=str(config.ca_file), reason=str(error)) from None
        self._client = client

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected()

    def start(self) -> None:
        self._client.connect_async(self.config.host, self.config.port or (_TLS_PORT if self._uses_tls else _PLAIN_PORT))
        self._client.loop_start()
        threading.Thread(target=self._run_retry_loop, name="mqtt-retry", daemon=True).start()

    def stop(self) -> None:
        self._stop_event.set()
        self.publish(self.status_topic, "offline", retain=True)
        self._client.disconnect()
        self._client.loop_stop()

    def build_topic(self, house_name: str, output: str) -> str:
        return f"{self.config.prefix}/{topics.escape_house_name(house_name)}/{output}"

    def publish(self, topic: str, payload: str, retain: bool = False) -> None:
        """Publish if connected. Nothing is queued, since the latest state is republished on connecting."""
        if self.is_connected:
            self._client.publish(topic, payload, retain=retain)

    def send(self, alert: Alert) -> bool:
        """Publish `alert`, and return whether the broker confirmed it. paho itself resends one that is in flight."""
        if self._in_flight is None or self._in_flight[0] != alert:
            if not self.is_connected:
                return False
            topic = self.build_topic(alert.house_name, "alert")
            self._in_flight = alert, self._client.publish(topic, encode_alert(alert), qos=1)
        _, publication = self._in_flight
        with suppress(RuntimeError, ValueError):
            publication.wait_for_publish(_ALERT_CONFIRMATION_TIMEOUT_S)
            return publication.is_published()
        self._in_flight = None
        return False

    def _handle_connect(
        self, client: Client, _data: Any, flags: ConnectFlags, reason: ReasonCode, _properties: Any
    ) -> None:
        if reason.is_failure:
            self._warn_once(Message("service.mqtt_connection_refused", reason=str(reason)))
            return
        logger.info(Message("service.mqtt_connected", host=self.config.host))
        self._warning_keys.clear()
        self._connection_number += 1
        self._backlog.reset()
        if flags.session_present:
            self._backlog.expect_backlog()
        topic_filters = {*map(topics.build_topic_filter, self._receiver.topic_configs), *self._startup_topics}
        client.subscribe([(topic_filter, 1) for topic_filter in topic_filters])
        client.publish(self.status_topic, "online", retain=True)
        self._on_new_subscriber()

    def _handle_subscribe(self, codes: list[ReasonCode]) -> None:
        if any(code.is_failure for code in codes):
            self._warn_once(Message("service.mqtt_subscription_refused"))

    def _handle_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        is_age_known = not (self._backlog.register_message() or message.retain)
        delivery = Delivery(message.topic, bytes(message.payload), message.qos, time.time() if is_age_known else None)
        pending = _PendingMessage(delivery, message.mid, self._connection_number, time.monotonic())
        if message.topic in self._startup_topics:
            self._acknowledge_message(pending)
            self._handle_startup(message)
        elif not message.payload or self._output_pattern.fullmatch(message.topic):
            self._acknowledge_message(pending)
        elif not self._try_store_message(pending):
            self._queue_retry(pending)

    def _handle_startup(self, message: MQTTMessage) -> None:
        """Handle the status of Home Assistant or Zigbee2MQTT. A retained one announces no start."""
        if b"online" in message.payload and not message.retain:
            self._receiver.expect_cached_readings()
            if message.topic in self._birth_topics:
                self._on_new_subscriber()

    def _try_store_message(self, pending: _PendingMessage) -> bool:
        """Acknowledge a message once it is on disk or is known to be invalid, and return whether that happened."""
        topic = pending.delivery.topic
        try:
            self._receiver.store_readings(pending.delivery)
        except InputError as error:
            self.rejected_count += 1
            self._warn_once(convert_to_message(error), topic)
        except devices.UnknownClockError:
            self._warn_once(Message("ingest.unknown_clock"), topic)
            return False
        except Exception as error:
            self._warn_once(Message("ingest.not_stored", cause=convert_to_message(error)), topic)
            return False
        self._acknowledge_message(pending)
        return True

    def _acknowledge_message(self, pending: _PendingMessage) -> None:
        # After a reconnection the broker sends the message again, and its packet id may belong to another.
        if pending.delivery.qos and pending.connection_number == self._connection_number:
            if time.monotonic() - pending.arrival_time > MAX_ACKNOWLEDGEMENT_DELAY_S:
                self._backlog.expect_backlog()
            self._client.ack(pending.packet_id, pending.delivery.qos)

    def _queue_retry(self, pending: _PendingMessage) -> None:
        """Keep a message in memory, so that it blocks no other. The broker itself limits those above QoS 0."""
        with self._retry_lock:
            if pending.delivery.qos or self._retry_byte_count < MAX_RETRY_QUEUE_MB * 2**20:
                self._retry_queue.append(pending)
                self._retry_byte_count += pending.byte_count
                return
        self.rejected_count += 1
        self._warn_once(Message("ingest.retry_queue_full", max_mb=MAX_RETRY_QUEUE_MB))

    def _run_retry_loop(self) -> None:
        """Retry each topic's messages until one fails. That one moves to the end, since it may fail every time."""
        while not self._stop_event.wait(RETRY_INTERVAL_S):
            failed_by_topic: dict[str, _PendingMessage] = {}
            for _ in range(len(self._retry_queue)):
                pending = self._retry_queue.popleft()
                if pending.delivery.topic in failed_by_topic:
                    self._retry_queue.append(pending)
                elif self._try_store_message(pending):
                    with self._retry_lock:
                        self._retry_byte_count -= pending.byte_count
                else:
                    failed_by_topic[pending.delivery.topic] = pending
            self._retry_queue.extend(failed_by_topic.values())

    def _warn_once(self, message: Message, topic: str = "") -> None:
        """Log once per `topic` and kind or, without a topic, once per text: a sensor repeats its error all day."""
        key = (topic, f"{message.code} {message.parameters.get('column')}" if topic else str(message))
        if key in self._warning_keys or len(self._warning_keys) >= _MAX_WARNING_COUNT or self._stop_event.is_set():
            return
        self._warning_keys.add(key)
        logger.warning(Message("service.with_source", source=f"MQTT {topic!r}" if topic else "MQTT", cause=message))
