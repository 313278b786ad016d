"""Probes that send the same field and differ only in an id, such as {"id": 2, "air_temp": 18}.

Readings merge by time and field, so one probe would overwrite another. From the first time that it would, its values
go to a *sender field*, "air_temp [id=2]", which is read as a further probe of the same column. An id alone separates
nothing: it may belong to a replaced probe, or count the records.
"""

import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from pydantic_core import from_json, to_json

from cloche.errors import InputError
from cloche.service.errors import quote_text
from cloche.service.houses import House
from cloche.service.ingest import units
from cloche.service.ingest.repeated_hour import is_in_repeated_hour
from cloche.service.readings import MAX_FIELD_NAME_LENGTH, Reading, ReadingBatch
from cloche.service.store import senders as store
from cloche.service.store.database import Connection

SENDER_KEY = "@sender"
"""Gives a record's sender id directly, for a record that was made from an MQTT message."""
MAX_SENDER_COUNT = 32
"""The number of sender fields that one field may have."""
ID_FIELD = re.compile(
    r"(?i)(.*[\W_])?id|(device|dev|sensor|node|station|probe|channel|ch|unit|zone|house|greenhouse)[\W_]?(id|no)?"
    r"|addr|address|serial|sn|.*编号|设备号?"
)
"""The fields that hold an identifier, even if it is a number."""

_NAME_FIELD = re.compile(r"(?i)(.*\.)?((device|sensor|probe|friendly)?[\W_]?name|dev_?eui|mac|location|position|位置)")
_RECORD_ID_FIELD = re.compile(r"(?i).*(message|msg|request|event|packet|record|reading|row|seq|trace|batch)[\W_]?id")
_HOUSE_FIELD = re.compile(r"(?i)(green)?house[\W_]?(id|no)?")
_MAX_SENDER_ID_LENGTH = 32


@dataclass
class LiveBatch(ReadingBatch):
    sender_ids: list[str] = field(default_factory=list)
    """One for each reading, as parsed. It is empty if the record names no sender."""


def find_sender_id(record: Mapping[str, Any]) -> str:
    """Return the values in `record` that identify its sender, or an empty string."""
    if SENDER_KEY in record:
        return str(record[SENDER_KEY])
    ids = sorted(
        (key, value)
        for key, value in record.items()
        if _is_sender_key(key[:MAX_FIELD_NAME_LENGTH], isinstance(value, str))
    )
    return " ".join(
        str(value).removesuffix(".0")
        for key, value in ids
        if value is not None and not units.states_known_unit(key, str(value))
    )


def has_sender_key(keys: Iterable[str]) -> bool:
    """Return whether a record with these `keys` can identify its sender."""
    return any(key == SENDER_KEY or _is_sender_key(key[:MAX_FIELD_NAME_LENGTH], True) for key in keys)


def is_house_field(name: str) -> bool:
    return bool(_HOUSE_FIELD.fullmatch(name))


def separate_senders(db: Connection, house: House, zone_name: str | None, batch: LiveBatch) -> None:
    """Move to sender fields, in place, the values of `batch` that have one or would overwrite another sender's."""
    if not any(batch.sender_ids):
        return
    stored_sender_ids = store.load_sender_ids(db, house.id)
    sender_ids_by_field = {name: list(ids) for name, ids in stored_sender_ids.items()}
    known_names = set(house.field_names)
    load_stored_fields = lru_cache(1)(partial(store.load_live_fields, db, house.id))
    batch_values: dict[tuple[int, int], dict[str, float]] = {}
    batch_names: dict[str, None] = {}

    def would_overwrite(reading: Reading, name: str, number: float) -> bool:
        stored = load_stored_fields(reading) | batch_values.get(reading[:2], {})
        if stored.get(name, number) == number:
            return False
        # In a repeated hour, a different value is kept as the second pass.
        return not (reading.wall_clock and is_in_repeated_hour(reading.time_us, zone_name))

    def resolve_name(reading: Reading, sender_id: str, name: str, number: float) -> str:
        if (sender_field := _build_sender_field(name, sender_id)) in known_names:
            return sender_field
        sender_ids = sender_ids_by_field.setdefault(name, [])
        if any(other_id != sender_id for other_id in sender_ids) and would_overwrite(reading, name, number):
            if sum(known.startswith(f"{name} [id=") for known in known_names) >= MAX_SENDER_COUNT:
                raise InputError("ingest.too_many_senders", max_count=MAX_SENDER_COUNT, field=quote_text(name))
            known_names.add(sender_field)
            return sender_field
        if sender_id not in sender_ids and len(sender_ids) < 2:
            sender_ids.append(sender_id)
        return name

    for index, (reading, full_sender_id) in enumerate(zip(batch.readings, batch.sender_ids, strict=True)):
        numbers = from_json(reading.fields_json)
        if sender_id := _shorten_sender_id(full_sender_id):
            new_names = {
                name: resolve_name(reading, sender_id, name, number)
                for name, number in numbers.items()
                if not _is_sender_key(name[:MAX_FIELD_NAME_LENGTH], is_text=False)
            }
            if any(name != new_name for name, new_name in new_names.items()):
                # A numeric id is now in the names. As a field, it would label the other sender's values.
                numbers = {new_name: numbers[name] for name, new_name in new_names.items()}
                batch.readings[index] = reading._replace(fields_json=to_json(numbers).decode())
        batch_values.setdefault(reading[:2], {}).update(numbers)
        batch_names |= dict.fromkeys(numbers)
    batch.field_names = list(batch_names)
    if sender_ids_by_field != stored_sender_ids:
        store.save_sender_ids(db, house.id, sender_ids_by_field)


@lru_cache(4096)
def _is_sender_key(key: str, is_text: bool) -> bool:
    return bool(ID_FIELD.fullmatch(key) or (is_text and _NAME_FIELD.fullmatch(key))) and not _RECORD_ID_FIELD.fullmatch(
        key
    )


def _shorten_sender_id(sender_id: str) -> str:
    """Return `sender_id` in a form that fits in a field's name, with a checksum if that loses characters."""
    short_id = re.sub(r"[^\w ./:-]", "", sender_id[:_MAX_SENDER_ID_LENGTH])
    if short_id == sender_id:
        return sender_id
    return f"{short_id[:-9]}~{zlib.crc32(sender_id.encode(errors='replace')):08x}"


def _build_sender_field(name: str, sender_id: str) -> str:
    return f"{name} [id={sender_id}]"
