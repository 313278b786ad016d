"""From the JSON that a device sends to a batch of readings."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import pyarrow as pa
from pydantic_core import from_json, to_json

from cloche.errors import InputError
from cloche.logs import parse_numbers
from cloche.service.clock import SECOND_US
from cloche.service.errors import quote_text
from cloche.service.ingest import units
from cloche.service.ingest.repeated_hour import is_in_repeated_hour
from cloche.service.ingest.senders import (
    ID_FIELD,
    SENDER_KEY,
    LiveBatch,
    find_sender_id,
    has_sender_key,
    is_house_field,
)
from cloche.service.ingest.timestamps import TIME_FIELDS, find_time_field, parse_time
from cloche.service.readings import MAX_FIELD_NAME_LENGTH, Reading

EXAMPLE_PAYLOAD = '[{"time": "2025-03-01T06:00:00+08:00", "air_temp": 14.2}]'

_NAME_FIELDS = ("sensor", "field", "metric", "tag", "key", "name")
"""Any of these fields may name what a record's `value` measures."""
_NUMERIC_TEXT = re.compile(r"\D*|\W*[\d.,'\s]+\D*\d?\D*")
"""A word, or a number with a unit. It excludes ids and dates, which differ in every record and defeat the cache."""
_MAX_NUMERIC_TEXT_LENGTH = 39

type _RecordValues = tuple[dict[str, float], dict[str, str]]
"""A record's numbers, and its texts that are not numbers, by field name."""


def decode_json(body: bytes) -> Any:
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise InputError("service.invalid_json", reason=str(error), example=EXAMPLE_PAYLOAD) from None


def parse_records(records: Any, columns: Mapping[str, str]) -> LiveBatch:
    """Convert decoded JSON, a record or a list of records, to readings. One invalid record rejects them all.

    `columns` is the house's setting of that name. It determines the fields to which a stated unit can apply.
    """
    records = [records] if isinstance(records, dict) else records
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise InputError("service.records_not_objects", example=EXAMPLE_PAYLOAD)
    batch, numeric_fields = LiveBatch(), dict[str, float]()
    values_by_time = defaultdict[tuple[int, bool, str], list[_RecordValues]](list)
    # The records of a batch usually share their keys, which are then examined once.
    has_unit_key, may_name_sender = lru_cache(1)(units.has_unit_key), lru_cache(1)(has_sender_key)
    for record_number, record in enumerate(records, 1):
        # Lists are not flattened: one could hold more numbers than a house may have fields.
        if dict in map(type, record.values()):
            record = dict(flatten_json(record, (dict,)))
        if (time_field := find_time_field(record)) is None:
            raise InputError("service.record_without_time", record_number=record_number, example=EXAMPLE_PAYLOAD)
        try:
            time_us, utc_offset_s = parse_time(record[time_field])
            record = _pivot_record(record) if "value" in record else record
            keys, (numbers, texts) = tuple(record), _parse_values(record, time_field)
            numbers = _append_units(record, numbers, texts, columns) if has_unit_key(keys) else numbers
        except InputError as error:
            raise InputError("service.invalid_record", record_number=record_number, cause=error.message) from None
        if time_us + (utc_offset_s or 0) * SECOND_US < 0:
            raise InputError("service.record_before_1970", record_number=record_number)
        if texts:
            batch.ignored_counts.update(
                name for name, text in texts.items() if not (numbers and units.states_known_unit(name, text))
            )
        if numbers:
            wall_clock, sender_id = utc_offset_s is None, find_sender_id(record) if may_name_sender(keys) else ""
            # Two probes each get a field, but two greenhouses do not belong in one house.
            names_house = sender_id and any(map(is_house_field, record))
            values_by_time[time_us, wall_clock, "" if names_house else sender_id].append((numbers, texts))
            batch.sender_ids.append(sender_id)
            numeric_fields |= numbers
            batch.readings.append(Reading(time_us, wall_clock, False, utc_offset_s or 0, to_json(numbers).decode()))
    _check_sender_conflicts(values_by_time)
    if batch.ignored_counts and not batch.readings:
        raise InputError("service.no_numbers", example=EXAMPLE_PAYLOAD)
    batch.field_names = list(numeric_fields)
    return batch


def flatten_json(item: Any, container_types: tuple[type, ...], path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value inside nested `container_types` with its dotted path, such as "AM2301.Temperature"."""
    if type(item) in container_types:
        for key, value in item.items() if isinstance(item, dict) else enumerate(item):
            yield from flatten_json(value, container_types, f"{path}.{key}" if path else str(key))
    else:
        yield path, item


def _pivot_record(record: dict[str, Any]) -> dict[str, Any]:
    """Convert {"sensor": "co2", "value": 400} to {"co2": 400}."""
    name_field = next((name for name in _NAME_FIELDS if isinstance(record.get(name), str)), None)
    if name_field is None or record[name_field] in record or record[name_field].lower() in TIME_FIELDS:
        return record
    other_fields = {name: value for name, value in record.items() if name != name_field}
    return units.rename_value_field(other_fields, record[name_field])


def _parse_values(record: dict[str, Any], time_field: str) -> _RecordValues:
    values = record.copy()
    for name in (time_field, SENDER_KEY):
        values.pop(name, None)
    # This usual case runs no Python for each value. The sum is finite only if every value is.
    if {*map(type, values.values())} == {float} and math.isfinite(sum(values.values())):
        return values, {}
    numbers, texts = {}, {}
    for name, value in values.items():
        if value is not None:
            number = value if type(value) is float else _parse_number(value)
            if math.isfinite(number):
                numbers[name] = number
            else:
                texts[name] = str(value)
    return numbers, texts


def _append_units(
    record: dict[str, Any], numbers: dict[str, float], texts: dict[str, str], columns: Mapping[str, str]
) -> dict[str, float]:
    """Return `numbers` with the units that `record` states appended to their names."""
    field_units = units.resolve_field_units(record, numbers, columns)
    numbers = {
        units.append_unit(name, field_units[name]) if name in field_units else name: number
        for name, number in numbers.items()
    }
    units.check_unit_is_applied(texts, numbers)
    return numbers


def _check_sender_conflicts(values_by_time: dict[tuple[int, bool, str], list[_RecordValues]]) -> None:
    """Reject values for one field and time from senders that `separate_senders` cannot tell apart."""
    for (time_us, wall_clock, _), records in values_by_time.items():
        if len(records) == 1 or (conflict := _find_sender_conflict(records)) is None:
            continue
        if not (wall_clock and is_in_repeated_hour(time_us, zone_name=None)):
            field, id_field = conflict
            raise InputError("service.sender_conflict", field=quote_text(field), id_field=quote_text(id_field))


def _find_sender_conflict(records: list[_RecordValues]) -> tuple[str, str] | None:
    """Return a field to which two senders give different values, and the text or id field that distinguishes them."""
    previous: dict[str, tuple[float, dict[str, Any]]] = {}
    for numbers, texts in records:
        ids = {name: value for name, value in numbers.items() if ID_FIELD.fullmatch(name[:MAX_FIELD_NAME_LENGTH])}
        sender = texts | ids
        for name, number in numbers.items():
            if name in sender:
                continue
            previous_number, previous_sender = previous.get(name, (number, {}))
            if previous_number != number:
                for id_field, previous_id in previous_sender.items():
                    if sender.get(id_field, previous_id) != previous_id:
                        return name, id_field
            previous[name] = number, sender
    return None


def _parse_number(value: Any) -> float:
    """Return `value` as a number, or NaN."""
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        is_short_text = isinstance(value, str) and len(value) <= _MAX_NUMERIC_TEXT_LENGTH
        return _parse_numeric_text(value) if is_short_text and _NUMERIC_TEXT.fullmatch(value) else math.nan


@lru_cache(4096)
def _parse_numeric_text(text: str) -> float:
    """Parse `text` like a cell of a file: "21,5", "on", "65 %".

    A value in a unit that needs conversion gives NaN, since its field's name may state a unit too.
    """
    try:
        numbers = parse_numbers(pa.array([text]), "", None)
    except InputError:
        return math.nan
    series = numbers and numbers.select_rows(slice(None))
    if not series or (series.unit and units.needs_conversion(series.unit)):
        return math.nan
    return float(series.values[0])
