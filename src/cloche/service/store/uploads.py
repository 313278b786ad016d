"""The tables `uploads` and `upload_readings`, which hold each upload's own readings.

The uploaded rows of `readings` are these, merged field by field in the order of the uploads.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
from pydantic_core import from_json, to_json

from cloche.messages import Message
from cloche.service.clock import SECOND_US, HouseClock, TimeRange
from cloche.service.readings import Reading, ReadingBatch, UploadOptions
from cloche.service.store.database import Connection
from cloche.service.store.documents import decode_upload_options, encode_upload_options
from cloche.service.store.readings import build_range_condition, save_readings

_HOUSE_UPLOADS = "upload IN (SELECT id FROM uploads WHERE house = :house)"


@dataclass(frozen=True)
class UploadRecord:
    """What is known of an upload's files. Schema 2 recorded only their digests and options, and schema 1 nothing."""

    file_digests: list[str]
    options: UploadOptions | None
    received_at: float | None
    file_names: list[str]
    notes: list[Message]


class UploadExtent(NamedTuple):
    reading_count: int
    start_us: int
    end_us: int
    wall_clock: bool

    def get_span(self, clock: HouseClock) -> pd.DatetimeIndex:
        """Return the times of the first and the last reading."""
        return clock.to_index([self.start_us, self.end_us], self.wall_clock)


def save_upload(db: Connection, house_id: int, record: UploadRecord) -> int:
    """Store an upload that has no readings yet, and return its id."""
    row = db.execute(
        "INSERT INTO uploads (house, files, options, received, names, notes) VALUES (?, ?, ?, ?, ?, ?)",
        (
            house_id,
            json.dumps(record.file_digests),
            record.options and encode_upload_options(record.options),
            record.received_at,
            json.dumps(record.file_names),
            json.dumps([note.to_document() for note in record.notes]),
        ),
    )
    assert row.lastrowid is not None
    return row.lastrowid


def list_uploads(db: Connection, house_id: int) -> dict[int, UploadRecord]:
    """Return the house's uploads by id, the newest first."""
    rows = db.execute("SELECT * FROM uploads WHERE house = ? ORDER BY id DESC", (house_id,))
    return {row["id"]: _parse_record(row) for row in rows}


def iterate_extents(db: Connection, house_id: int) -> Iterator[tuple[int, UploadRecord, UploadExtent]]:
    """Yield the id, the record and the extent of each upload that has readings, the newest first."""
    query = "SELECT count(*), min(time), max(time), max(wall_clock) FROM upload_readings WHERE upload = ?"
    for upload_id, record in list_uploads(db, house_id).items():
        if (extent := UploadExtent(*db.execute(query, (upload_id,)).fetchone())).reading_count:
            yield upload_id, record, extent


def save_upload_readings(db: Connection, house_id: int, upload_id: int, batch: ReadingBatch) -> int:
    """Add `batch` to the house's newest upload, and return the number of readings that this added or changed."""
    rows = [(upload_id, row.time_us, row.wall_clock, row.utc_offset_s, row.fields_json) for row in batch.readings]
    db.executemany("INSERT INTO upload_readings VALUES (?, ?, ?, ?, ?)", rows)
    return save_readings(db, house_id, batch)


def remove_upload_readings(db: Connection, house_id: int, upload_id: int, max_count: int) -> int:
    """Remove about `max_count` of an upload's readings, restore those that they covered, and return their number."""
    start_us, end_us = db.execute(
        "SELECT min(time), max(time) FROM (SELECT time FROM upload_readings WHERE upload = ? ORDER BY time LIMIT ?)",
        (upload_id, max_count),
    ).fetchone()
    if start_us is None:
        return 0
    query = "DELETE FROM upload_readings WHERE upload = ? AND time <= ?"
    removed_count = db.execute(query, (upload_id, end_us)).rowcount
    _merge_uploads(db, house_id, start_us, end_us)
    return removed_count


def remove_zoneless_copies(db: Connection, house_id: int, readings: Sequence[Reading]) -> int:
    """Remove from migrated uploads the values that `readings` repeat with a zone, and return the number of readings.

    A migrated upload may hold readings of files that it has no digest of, so they are recognized by their values.
    """
    fields_by_local_time = {
        reading.time_us + reading.utc_offset_s * SECOND_US: reading.fields_json
        for reading in readings
        if not reading.wall_clock
    }
    if not fields_by_local_time:
        return 0
    rows = db.execute(
        "SELECT upload, time, fields FROM upload_readings WHERE wall_clock AND time BETWEEN ? AND ? "
        "AND upload IN (SELECT id FROM uploads WHERE house = ? AND received IS NULL)",
        (min(fields_by_local_time), max(fields_by_local_time), house_id),
    ).fetchall()
    removed_times_us = set()
    for upload_id, time_us, stored_json in rows:
        stored, repeated = from_json(stored_json), from_json(fields_by_local_time.get(time_us, "{}"))
        if repeated and repeated.items() <= stored.items():
            condition, key = "upload = ? AND time = ? AND wall_clock", (upload_id, time_us)
            if remaining := {name: value for name, value in stored.items() if name not in repeated}:
                db.execute(
                    f"UPDATE upload_readings SET fields = ? WHERE {condition}", (to_json(remaining).decode(), *key)
                )
            else:
                db.execute(f"DELETE FROM upload_readings WHERE {condition}", key)
            removed_times_us.add(time_us)
    if removed_times_us:
        _merge_uploads(db, house_id, min(removed_times_us), max(removed_times_us))
    return len(removed_times_us)


def delete_upload_readings(db: Connection, house_id: int, time_range: TimeRange) -> None:
    """Delete the readings in `time_range` from all uploads, so that removing an upload cannot restore them."""
    condition = build_range_condition(db, time_range, uploaded_sql="1")
    db.execute(f"DELETE FROM upload_readings WHERE {_HOUSE_UPLOADS} AND {condition}", {"house": house_id})


def delete_empty_uploads(db: Connection, house_id: int) -> None:
    db.execute(
        "DELETE FROM uploads WHERE house = ? AND NOT EXISTS (SELECT 1 FROM upload_readings WHERE upload = uploads.id)",
        (house_id,),
    )


def _merge_uploads(db: Connection, house_id: int, start_us: int, end_us: int) -> None:
    """Rewrite the house's uploaded readings from `start_us` to `end_us` inclusive from its uploads."""
    parameters = {"house": house_id, "start": start_us, "end": end_us}
    db.execute("DELETE FROM readings WHERE house = :house AND uploaded AND time BETWEEN :start AND :end", parameters)
    db.execute(
        "INSERT INTO readings (house, time, wall_clock, uploaded, utc_offset, fields) "
        "SELECT :house, time, wall_clock, 1, utc_offset, fields FROM upload_readings "
        f"WHERE {_HOUSE_UPLOADS} AND time BETWEEN :start AND :end ORDER BY upload "
        "ON CONFLICT DO UPDATE SET fields = json_patch(fields, excluded.fields)",
        parameters,
    )


def _parse_record(row: sqlite3.Row) -> UploadRecord:
    return UploadRecord(
        file_digests=json.loads(row["files"]),
        options=row["options"] and decode_upload_options(row["options"]),
        received_at=row["received"],
        file_names=json.loads(row["names"]),
        notes=[Message.from_document(document) for document in json.loads(row["notes"])],
    )
