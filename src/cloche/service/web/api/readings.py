"""The routes for readings and uploads."""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from cloche.errors import InputError
from cloche.messages import Message
from cloche.report.export import encode_csv
from cloche.service.editing import deletion
from cloche.service.editing.uploads import parse_upload, remove_upload, store_upload
from cloche.service.errors import convert_to_message
from cloche.service.ingest.payloads import EXAMPLE_PAYLOAD, decode_json
from cloche.service.ingest.repeated_hour import sort_chronologically
from cloche.service.ingest.uploads import Upload
from cloche.service.readings import convert_to_records
from cloche.service.store import houses, readings, uploads
from cloche.service.web.api.formats import (
    HOUSE_PATH,
    JSON_TYPE,
    RECORDS_SCHEMA,
    EndTime,
    StartTime,
    describe_body,
    format_utc_time,
    parse_time_range,
)
from cloche.service.web.dependencies import (
    CurrentService,
    ExistingHouse,
    RawBody,
)
from cloche.service.web.errors import HttpError, UploadError, format_upload_message
from cloche.service.web.upload.request import RequestFiles, RequestOptions

_MAX_IGNORED_FIELD_COUNT = 20

router = APIRouter()


@router.post(f"{HOUSE_PATH}/readings", openapi_extra=describe_body(RECORDS_SCHEMA, json.loads(EXAMPLE_PAYLOAD)))
def post_readings(service: CurrentService, house: str, body: RawBody) -> dict[str, Any]:
    """Store readings. The first post creates the house. The response comes once they are on disk.

    Repeats are harmless, and readings with the same time merge. A 507 means that nothing was stored.
    """
    batch, changed_count = service.ingest_records(house, decode_json(body))
    ignored_counts = dict(batch.ignored_counts.most_common(_MAX_IGNORED_FIELD_COUNT))
    return {"received": len(batch.readings), "changed": changed_count, "ignored": ignored_counts}


@router.get(f"{HOUSE_PATH}/readings")
def get_readings(
    service: CurrentService,
    house: ExistingHouse,
    start: StartTime = None,
    end: EndTime = None,
    format: Literal["json", "csv"] = "json",
) -> Response:
    """Every stored reading as it was sent, in time order."""
    stored = readings.iterate_readings(service.database, house.id, parse_time_range(service, house, start, end))
    chronological = sort_chronologically(stored, house.get_zone_name(service.config))
    pages = map(convert_to_records, batched(chronological, readings.PAGE_SIZE, strict=False))
    if format == "json":
        return StreamingResponse(_stream_json(pages), media_type=JSON_TYPE)
    headers = {"Content-Disposition": f'attachment; filename="house-{house.id}-readings.csv"'}
    return StreamingResponse(_stream_csv(pages, house.field_names), headers=headers, media_type="text/csv")


@router.delete(f"{HOUSE_PATH}/readings")
def delete_readings(service: CurrentService, house: ExistingHouse, start: str, end: str) -> dict[str, int]:
    """Delete the readings from `start` to `end`, both included."""
    return {"deleted": deletion.delete_readings(service, house, parse_time_range(service, house, start, end))}


@router.post(
    f"{HOUSE_PATH}/upload", openapi_extra=describe_body({"type": "string", "format": "binary"}, media_type="*/*")
)
def upload_log(service: CurrentService, house: str, files: RequestFiles, options: RequestOptions) -> dict[str, Any]:
    """Store the readings in a logger's exports, read as `cloche.read` would read them together.

    Send the files as a multipart form, or one file as the whole body. If they were misread, send them again with
    other options: that replaces the first upload.
    """
    with service.database.begin_read() as db:
        existing = houses.find_house_by_name(db, house)
    try:
        parsed = parse_upload(service, existing, Upload(files, options))
        result = store_upload(service, house, parsed)
    except InputError as error:
        raise UploadError(422, convert_to_message(error), code=error.code) from None
    return {
        "upload": result.upload_id,
        "received": result.received_count,
        "changed": result.changed_count,
        "removed": result.removed_count,
        "columns": parsed.columns,
        "notes": [
            document | {"text": format_upload_message(note)}
            for document, note in zip(parsed.note_documents, parsed.notes, strict=True)
        ],
    }


@router.get(f"{HOUSE_PATH}/uploads")
def list_uploads(service: CurrentService, house: ExistingHouse) -> list[dict[str, Any]]:
    """The house's uploads, the newest first. Where they overlap, the newest value is used."""
    clock = house.get_clock(service.config)
    with service.database.begin_read() as db:
        return [
            {
                "upload": upload_id,
                "files": record.file_names,
                "uploaded": record.received_at and format_utc_time(record.received_at),
                "readings": extent.reading_count,
                "start": extent.get_span(clock)[0].isoformat(),
                "end": extent.get_span(clock)[1].isoformat(),
                "notes": list(map(format_upload_message, record.notes)),
            }
            for upload_id, record, extent in uploads.iterate_extents(db, house.id)
        ]


@router.delete(f"{HOUSE_PATH}/uploads/{{upload}}")
def delete_upload(service: CurrentService, house: ExistingHouse, upload: int) -> dict[str, int]:
    """Remove an upload's readings, restore those that it covered, and train the model again."""
    if (removed_count := remove_upload(service, house, upload)) is None:
        raise HttpError(404, Message("service.unknown_upload", upload=upload))
    return {"removed": removed_count}


def _stream_json(pages: Iterable[list[dict[str, Any]]]) -> Iterator[bytes]:
    yield b"["
    for page_index, page in enumerate(pages):
        yield (b"," if page_index else b"") + to_json(page)[1:-1]
    yield b"]"


def _stream_csv(pages: Iterable[list[dict[str, Any]]], field_names: list[str]) -> Iterator[bytes]:
    columns = list(dict.fromkeys(["time", *field_names]))
    yield encode_csv(pd.DataFrame(columns=columns), index=False)
    schema = pa.schema([(name, pa.string() if name == "time" else pa.float64()) for name in columns])
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    for page in pages:
        pyarrow.csv.write_csv(pa.Table.from_pylist(page, schema), buffer := io.BytesIO(), options)
        yield buffer.getvalue().replace(b"\n", b"\r\n")
