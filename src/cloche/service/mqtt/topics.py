"""Topic names and patterns, and the conversion of a message on a configured topic to records."""

import re
from typing import Any
from urllib.parse import quote, unquote

from cloche.errors import InputError
from cloche.service.config import TopicConfig
from cloche.service.ingest import units
from cloche.service.ingest.payloads import decode_json, flatten_json
from cloche.service.ingest.senders import SENDER_KEY, find_sender_id
from cloche.service.ingest.timestamps import find_time_field
from cloche.service.mqtt.devices import replace_json_nan


def escape_house_name(name: str) -> str:
    """Return `name` as one level of a topic, which cannot contain a wildcard."""
    return re.sub("[%+#]", lambda match: quote(match[0]), name)


def unescape_house_name(level: str) -> str:
    return re.sub("%(25|2B|23)", lambda match: unquote(match[0]), level)


def build_topic_filter(config: TopicConfig) -> str:
    """Return the filter to subscribe to, with wildcards in place of {house} and {field}."""
    return re.sub(r"\{\w+\}", "+", config.topic)


def match_topic(config: TopicConfig, topic: str) -> dict[str, str] | None:
    """Return the values of the placeholders `house` and `field`, or None if `topic` does not match the pattern."""
    patterns, levels = config.topic.split("/"), topic.split("/")
    if patterns[-1] == "#":
        patterns, levels = patterns[:-1], levels[: len(patterns) - 1]
    if len(patterns) != len(levels):
        return None
    pairs = list(zip(patterns, levels, strict=True))
    if any(pattern not in (level, "+", "{house}", "{field}") for pattern, level in pairs):
        return None
    return {pattern[1:-1]: level for pattern, level in pairs if pattern.startswith("{")}


def decode_payload(payload: bytes, field: str | None) -> list[dict[str, Any]]:
    """Return the values of each record in `payload` by their dotted paths. `field` names a bare value."""
    text = payload.decode("utf-8-sig", "replace").strip()
    content = decode_json(replace_json_nan(payload)) if text.startswith(("{", "[")) else text.strip('"')
    if isinstance(content, str):
        if field is None:
            raise InputError("service.mqtt_bare_value")
        content = {field: content}
    return [dict(flatten_json(item, (dict, list))) for item in (content if isinstance(content, list) else [content])]


def build_record(
    config: TopicConfig, field: str | None, values: dict[str, Any], topic: str, received_at: float | None
) -> dict[str, Any]:
    """Return the record that `config` makes of `values`, with a key `time`.

    A record without a time gets `received_at`, which is None if its age is unknown.
    """
    values = units.rename_value_field(values, field) if field is not None and "value" in values else dict(values)
    time_field = config.time or find_time_field(values)
    if time_field is not None and time_field not in values:
        raise InputError("service.mqtt_missing_time", path=repr(time_field))
    time = received_at if time_field is None else values.pop(time_field)
    record = _map_fields(values, config.fields) if config.fields else values
    if config.fields and not record and field is None:
        raise InputError("service.mqtt_no_fields")
    # Unless the house and the field determine the topic, devices on several topics may give one field.
    sender_topic = topic if config.house or re.search("[+#]", config.topic) else ""
    sender_id = f"{sender_topic} {find_sender_id(values)}".strip()
    return record | {"time": time} | ({SENDER_KEY: sender_id} if sender_id else {})


def _map_fields(values: dict[str, Any], path_by_column: dict[str, str]) -> dict[str, Any]:
    """Return the values at the paths under their columns' names, with any unit that the payload or the path states."""
    path_by_column = {column: path for column, path in path_by_column.items() if path in values}
    unit_by_path = units.resolve_field_units(values, path_by_column.values(), path_by_column)
    record = {column: values[path] for column, path in path_by_column.items()}
    for column, path in path_by_column.items():
        if unit := unit_by_path.get(path) or units.find_unit_in_name(path, column):
            record[f"{column} unit"] = unit.name
    return record
