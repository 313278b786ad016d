"""Readings in their stored form, and their conversion back to the records that were sent."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta, timezone
from typing import Any, NamedTuple

from pydantic_core import from_json

from cloche.errors import InputError
from cloche.service.clock import EPOCH, MICROSECOND, SECOND_US, restore_original_time, truncate_utc_offset
from cloche.service.errors import quote_text

MAX_FIELD_COUNT = 200
MAX_FIELD_NAME_LENGTH = 100

_SENDER_FIELD = re.compile(r"(.+) \[id=([^\[\]]+)\]")


class Reading(NamedTuple):
    """A row of the table `readings`, in the order of its columns."""

    time_us: int
    wall_clock: int
    """0 for UTC, `FIRST_PASS` or `SECOND_PASS`."""
    uploaded: bool
    """Whether it is from a file, and so has cloche's column names and units. Otherwise it is as it was sent."""
    utc_offset_s: int
    fields_json: str
    """A JSON object of numbers by field name."""


@dataclass
class ReadingBatch:
    readings: list[Reading] = field(default_factory=list)
    field_names: list[str] = field(default_factory=list)
    """The fields that hold numbers, in order of first appearance."""
    ignored_counts: Counter[str] = field(default_factory=Counter)
    """The number of values of each field that were not numbers."""


@dataclass(frozen=True)
class UploadOptions:
    """How to read uploaded files. The fields without the prefix `default_` are keywords of `cloche.read`."""

    columns: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    date_order: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    timezone: str | None = None
    house: str | None = None
    default_columns: dict[str, str] = field(default_factory=dict)
    """The house's setting `columns`, which applies only where it fits the files."""
    default_units: dict[str, str] = field(default_factory=dict)
    """Likewise, its setting `units`."""


def merge_field_names(stored_names: list[str], field_names: Iterable[str]) -> list[str]:
    """Return `stored_names` followed by the new ones among `field_names`, after checking their number and form."""
    names = list(dict.fromkeys([*stored_names, *field_names]))
    if len(names) > MAX_FIELD_COUNT:
        raise InputError("service.too_many_fields", max_count=MAX_FIELD_COUNT, count=len(names))
    for name in names[len(stored_names) :]:
        if not (0 < len(name) <= MAX_FIELD_NAME_LENGTH and name.isprintable()):
            raise InputError("service.invalid_field_name", name=quote_text(name), max_length=MAX_FIELD_NAME_LENGTH)
    return names


def split_sender_field(name: str) -> tuple[str, str]:
    """Return the field as it was sent, and its sender id, which is empty unless `name` is a sender field."""
    match = _SENDER_FIELD.fullmatch(name)
    return (match[1], match[2]) if match else (name, "")


def convert_to_records(readings: Sequence[Reading]) -> list[dict[str, Any]]:
    """Return `readings` as the JSON records that were sent, with `time` in ISO 8601."""
    all_fields = from_json(f"[{','.join(reading.fields_json for reading in readings)}]")
    return [{"time": _format_time(reading)} | fields for reading, fields in zip(readings, all_fields, strict=True)]


def _format_time(reading: Reading) -> str:
    time_us, _ = restore_original_time(reading.time_us, reading.wall_clock, reading.uploaded)
    utc_offset_s = truncate_utc_offset(reading.utc_offset_s)
    time = EPOCH + (time_us + utc_offset_s * SECOND_US) * MICROSECOND
    if not reading.wall_clock:
        time = time.replace(tzinfo=timezone(timedelta(seconds=utc_offset_s)))
    return time.isoformat()
