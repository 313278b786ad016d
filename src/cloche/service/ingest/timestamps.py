"""Parsing the times that devices send."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from cloche.errors import InputError
from cloche.service.clock import EPOCH, MICROSECOND, SECOND_US, truncate_utc_offset
from cloche.service.errors import quote_text

TIME_FIELDS = ("time", "timestamp", "ts", "datetime", "时间")
LAST_SEEN_FIELD = "last_seen"
"""Zigbee2MQTT's time of a device's last message."""

_UTC_EPOCH = EPOCH.replace(tzinfo=UTC)
_TIME_START = re.compile(r"\d{9}|\d{4}-")
"""Other senders use `last_seen` for an age in seconds."""
_ISO_TIME_START = re.compile(r"\d{4}-\d\d-\d\dT\d\d:")
_UNIX_TIME = re.compile(r"\d{9,19}(\.\d+)?")
_COMPACT_TIME = re.compile(r"(20\d{6})(\d{4}|\d{6}|\d{9})")
"""Such as 202503010605. As Unix times, these would lie in 1976 or after 2600."""
_YEAR_FIRST_TIME = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?[ T]*(\d\d?)(:.*)")


def find_time_field(record: Mapping[str, Any]) -> str | None:
    if "time" in record:
        return "time"
    fallback = LAST_SEEN_FIELD if _TIME_START.match(str(record.get(LAST_SEEN_FIELD))) else None
    return next((name for name in record if name.lower() in TIME_FIELDS), fallback)


def parse_time(value: Any) -> tuple[int, int | None]:
    """Return microseconds since 1970, and the UTC offset in seconds. A wall-clock time has the offset None."""
    text = str(value).strip()
    try:
        if _ISO_TIME_START.match(text):
            pass  # The usual form needs no rewriting.
        elif match := _COMPACT_TIME.fullmatch(text):
            text = f"{match[1]}T{match[2][:6]:0<6}.{match[2][6:]:0<3}"
        elif _UNIX_TIME.fullmatch(text):
            return _parse_unix_time(text), 0
        elif not isinstance(value, str):
            raise ValueError(text)
        elif match := _YEAR_FIRST_TIME.fullmatch(text):
            text = "{}-{:0>2}-{:0>2}T{:0>2}{}".format(*match.groups())
        time = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
    except ValueError:
        raise InputError("service.invalid_time", value=quote_text(str(value))) from None
    if (offset := time.utcoffset()) is None:
        return (time - EPOCH) // MICROSECOND, None
    return (time - _UTC_EPOCH) // MICROSECOND, truncate_utc_offset(offset.total_seconds())


def _parse_unix_time(text: str) -> int:
    """Return microseconds. The number of digits tells seconds, milliseconds, microseconds and nanoseconds apart."""
    tick_count = float(text) if "." in text else int(text)
    digit_count = len(text.partition(".")[0])
    ticks_per_second: int = 1000 ** ((digit_count - 9) // 3)
    return round(tick_count * SECOND_US // ticks_per_second)
