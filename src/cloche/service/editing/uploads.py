"""Uploads: reading their files, comparing them with the stored readings, storing them and removing them."""

import time
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from pydantic_core import from_json

from cloche.errors import InputError
from cloche.messages import Message
from cloche.service.clock import HouseClock, TimeBound, TimeRange
from cloche.service.editing.deletion import edit_lock, invalidate_model
from cloche.service.houses import House
from cloche.service.ingest.uploads import (
    BATCH_SIZE,
    Upload,
    compute_stored_times,
    has_wall_clock_times,
    iterate_batches,
)
from cloche.service.jobs.uploading import read_upload
from cloche.service.readings import merge_field_names
from cloche.service.service import Service
from cloche.service.store import houses, readings, uploads
from cloche.service.store.database import Connection


@dataclass(frozen=True)
class ParsedUpload:
    house_id: int | None
    """Of the house that it was read for, unless that is new."""
    upload: Upload
    """With the house's settings as its default options."""
    frame: pd.DataFrame
    """The readings, with cloche's column names and units."""
    columns: list[dict[str, str | None]]
    """As in a log's `attrs`."""
    note_documents: list[dict[str, Any]]
    """As in a log's `attrs`."""
    notes: list[Message]


@dataclass(frozen=True)
class Overlap:
    """How an upload relates to a house's stored readings."""

    stored_count: int = 0
    """The number of stored readings, from any source, within the upload's time span."""
    covered_count: int = 0
    """The number of uploaded readings in which it would change a value."""
    is_repeat: bool = False
    """Whether it would replace an upload of the same files."""


@dataclass(frozen=True)
class UploadResult:
    upload_id: int
    received_count: int
    changed_count: int
    removed_count: int
    """The number of readings that were removed because the same files had been read with other options."""


def parse_upload(service: Service, house: House | None, upload: Upload) -> ParsedUpload:
    """Read the files in a worker process. This stores nothing."""
    if house is not None:
        options = replace(upload.options, default_columns=house.settings.columns, default_units=house.settings.units)
        upload = replace(upload, options=options)
    frame = service.upload_queue.run_job(read_upload, upload)
    attrs, frame.attrs = frame.attrs, {}
    merge_field_names(house.field_names if house else [], frame.columns)  # Raises if the house cannot hold them.
    notes = [Message.from_document(note["message"]) for note in attrs["notes"]]
    return ParsedUpload(house.id if house else None, upload, frame, attrs["columns"], attrs["notes"], notes)


def measure_overlap(db: Connection, house: House, clock: HouseClock, parsed: ParsedUpload) -> Overlap:
    times_us, wall_clock = compute_stored_times(parsed.frame), has_wall_clock_times(parsed.frame)
    span = TimeRange(clock, TimeBound(int(times_us[0]), wall_clock), TimeBound(int(times_us[-1]), wall_clock))
    stored_count, covered_count = readings.count_readings(db, house.id, span), 0
    for batch in iterate_batches(parsed.frame) if stored_count else ():
        start_us, end_us = batch.readings[0].time_us, batch.readings[-1].time_us
        stored_json = readings.load_uploaded_fields(db, house.id, start_us, end_us, wall_clock)
        for reading in batch.readings:
            stored, fields = from_json(stored_json.get(reading.time_us, "{}")), from_json(reading.fields_json)
            covered_count += any(stored.get(name, value) != value for name, value in fields.items())
    return Overlap(stored_count, covered_count, is_repeat=bool(_find_superseded(db, house, parsed.upload)))


def store_upload(service: Service, house_name: str, parsed: ParsedUpload) -> UploadResult:
    """Store an upload in place of any upload of the same files, creating the house if it is new.

    The earlier upload is removed last, so an interruption loses nothing, and sending the files again completes it.
    """
    upload = parsed.upload
    file_names = [file.name for file in upload.files]
    record = uploads.UploadRecord(upload.compute_digests(), upload.options, time.time(), file_names, parsed.notes)
    with edit_lock:
        with service.database.begin_write() as db:
            house = houses.get_or_create_house(db, house_name)
            if parsed.house_id not in (None, house.id):
                raise InputError("service.house_deleted")
            superseded = _find_superseded(db, house, upload)
            houses.add_field_names(db, house.id, parsed.frame.columns)
            upload_id = uploads.save_upload(db, house.id, record)
        received_count = changed_count = removed_count = 0
        for batch in iterate_batches(parsed.frame):
            with service.database.begin_write() as db:
                if houses.find_house_by_id(db, house.id) is None:
                    raise InputError("service.house_deleted")
                changed_count += uploads.save_upload_readings(db, house.id, upload_id, batch)
            received_count += len(batch.readings)
        for old_id, old_record in superseded.items():
            reading_count = _remove_readings(service, house, old_id)
            removed_count += reading_count if old_record.options != upload.options else 0
        with service.database.begin_read() as db:
            has_migrated_upload = any(old.received_at is None for old in uploads.list_uploads(db, house.id).values())
        for batch in iterate_batches(parsed.frame) if has_migrated_upload else ():
            with service.database.begin_write() as db:
                removed_count += uploads.remove_zoneless_copies(db, house.id, batch.readings)
        _finish_edit(service, house, removed_count)
    service.reading_counter.inc(received_count)
    return UploadResult(upload_id, received_count, changed_count, removed_count)


def remove_upload(service: Service, house: House, upload_id: int) -> int | None:
    """Remove an upload and restore what it covered. Return its number of readings, or None if it is unknown."""
    with edit_lock:
        with service.database.begin_read() as db:
            if upload_id not in uploads.list_uploads(db, house.id):
                return None
        removed_count = _remove_readings(service, house, upload_id)
        _finish_edit(service, house, removed_count)
    return removed_count


def _find_superseded(db: Connection, house: House, upload: Upload) -> dict[int, uploads.UploadRecord]:
    """Return the stored uploads, by id, whose files are all in `upload`."""
    digests, superseded = set(upload.compute_digests()), {}
    for upload_id, record in uploads.list_uploads(db, house.id).items():
        if digests.isdisjoint(record.file_digests):
            continue
        if digests.issuperset(record.file_digests):
            superseded[upload_id] = record
        elif record.options != upload.options:
            raise InputError("service.incomplete_reupload")
    return superseded


def _remove_readings(service: Service, house: House, upload_id: int) -> int:
    """Remove all readings of an upload, in transactions that are short enough not to delay live readings."""
    removed_count = 0
    while True:
        with service.database.begin_write() as db:
            if not (count := uploads.remove_upload_readings(db, house.id, upload_id, BATCH_SIZE)):
                return removed_count
        removed_count += count


def _finish_edit(service: Service, house: House, removed_count: int) -> None:
    """Drop what was derived from removed readings, and forecast again."""
    with service.database.begin_write() as db:
        uploads.delete_empty_uploads(db, house.id)
        if removed_count:
            houses.delete_unused_field_names(db, house.id)
            houses.reset_utc_offset(db, house.id)
            service.invalidate_forecast(db, house.id)
            invalidate_model(db, house.id)
    if removed_count:
        service.unpublish_forecast(house)
    service.reschedule_house(house.id)
