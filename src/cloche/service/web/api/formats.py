"""What the routes share: their path, the formats of times, and the descriptions of bodies."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query

from cloche.service.clock import TimeBound, TimeRange
from cloche.service.houses import House
from cloche.service.ingest.timestamps import parse_time
from cloche.service.service import Service

HOUSE_PATH = "/api/houses/{house}"
JSON_TYPE = "application/json"

StartTime = Annotated[str | None, Query(description="The first time. Without an offset, on the house's clock.")]
EndTime = Annotated[str | None, Query(description="The last time.")]


def describe_body(schema: dict[str, Any], example: Any = None, media_type: str = JSON_TYPE) -> dict[str, Any]:
    """Return the OpenAPI description of a body that the route parses itself."""
    content = {"schema": schema} | ({"example": example} if example else {})
    return {"requestBody": {"required": True, "content": {media_type: content}}}


_TIME_SCHEMA = {
    "type": ["string", "number"],
    "description": "ISO 8601, best with its offset, or Unix seconds or milliseconds.",
}
RECORDS_SCHEMA = {
    "type": "array",
    "items": {
        "type": "object",
        "required": ["time"],
        "properties": {"time": _TIME_SCHEMA},
        "additionalProperties": True,
    },
}


def format_utc_time(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%SZ}"


def parse_time_range(service: Service, house: House, start: str | None, end: str | None) -> TimeRange:
    bounds = {}
    for name, text in (("start", start), ("end", end)):
        if text is not None:
            time_us, utc_offset_s = parse_time(restore_plus_sign(text))
            bounds[name] = TimeBound(time_us, wall_clock=utc_offset_s is None)
    return TimeRange(house.get_clock(service.config), **bounds)


def restore_plus_sign(text: str) -> str:
    """Repair a time from a query string, in which the unescaped + of a UTC offset has become a space."""
    time_text, space, offset_text = text.rpartition(" ")
    return f"{time_text}+{offset_text}" if space and ":" in time_text and offset_text[:1].isdigit() else text
