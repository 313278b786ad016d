"""What Tasmota, Zigbee2MQTT and ESPHome mean by their payloads, where that differs from what the payloads say."""

import math
import re
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from typing import Any

from cloche.logs import MISSING_TOKENS
from cloche.service.config import TopicConfig
from cloche.service.ingest import units

TASMOTA_TIME_FIELD = "Time"
CACHE_REPLAY_DURATION_S = 60.0
"""Zigbee2MQTT republishes its cache when it starts, and 30 s after Home Assistant does."""

_TASMOTA_DEFAULT_ZONE = timezone(timedelta(hours=1))
_TASMOTA_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?")
_TASMOTA_UNSET_YEARS = ("1969-", "1970-")
"""Until it reaches an NTP server, Tasmota counts from 1970."""
_MAX_CLOCK_ERROR_S = 300
_ZIGBEE_BASE_TOPIC = "zigbee2mqtt"
_JSON_NAN = re.compile(rb"(?<=[:,\[])\s*-?nan(?=\s*[,}\]])")


class UnknownClockError(Exception):
    """A delayed message's time cannot be interpreted until its device has sent a live message."""


class TasmotaClocks:
    """Tells the devices on Tasmota's default clock, UTC+1 without an offset, from those that are set to local time."""

    def __init__(self) -> None:
        self._is_default_by_topic: dict[str, bool] = {}

    def resolve_time(self, topic: str, value: Any, received_at: float | None, can_defer: bool) -> Any:
        """Return the time to store for a payload's `Time`. `received_at` is None if the message's age is unknown.

        Raises:
            UnknownClockError: `can_defer` is true, and no live message on `topic` has shown which clock it uses.
        """
        if isinstance(value, str) and value.startswith(_TASMOTA_UNSET_YEARS):
            return received_at
        if (time_s := _parse_default_clock_time(value)) is None:
            return value
        if received_at is not None:
            self._is_default_by_topic[topic] = abs(time_s - received_at) <= _MAX_CLOCK_ERROR_S
        elif can_defer and topic not in self._is_default_by_topic:
            raise UnknownClockError
        # A Unix time, since the offset +01:00 would become the house's zone.
        return time_s if self._is_default_by_topic.get(topic) else value


def list_bridge_topics(configs: Iterable[TopicConfig]) -> set[str]:
    """Return the topics on which the Zigbee2MQTT instances that publish to `configs` announce their start."""
    return {f"{config.topic.partition('/')[0]}/bridge/state" for config in configs if has_zigbee_base(config.topic)}


def has_zigbee_base(topic: str) -> bool:
    return topic.startswith(_ZIGBEE_BASE_TOPIC)


def drop_display_unit(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not units.is_zigbee_display_unit(key)}


def replace_json_nan(payload: bytes) -> bytes:
    """Replace the `nan` that C's printf writes, which is not valid JSON and would lose the payload's other values."""
    return _JSON_NAN.sub(b"NaN", payload)


def is_failed_reading(value: Any) -> bool:
    """Return whether `value` is a marker such as ESPHome's `nan`."""
    if isinstance(value, float):
        return not math.isfinite(value)
    return isinstance(value, str) and value.lower().removeprefix("-") in MISSING_TOKENS


def _parse_default_clock_time(value: Any) -> float | None:
    """Return the Unix time that `value` means on Tasmota's default clock, or None if it has another format."""
    if not (isinstance(value, str) and _TASMOTA_TIME.fullmatch(value)):
        return None
    try:
        return datetime.fromisoformat(value).replace(tzinfo=_TASMOTA_DEFAULT_ZONE).timestamp()
    except ValueError:
        return None
