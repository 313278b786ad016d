"""Units that a record states beside its values, as Tasmota does with `"TempUnit": "F"`.

Only numbers are stored, so such a unit is appended to the name of each field that it applies to. A *unit key* is a key
such as "TempUnit", and its *subject* is the rest of its name: "temp". A *base unit* is cloche's unit for a quantity.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from cloche.errors import InputError
from cloche.logs import MISSING_TOKENS, UNITS, Unit, find_unit, normalize_key, parse_header
from cloche.quantities import MEASURED_QUANTITIES
from cloche.service.errors import quote_text
from cloche.service.ingest.timestamps import LAST_SEEN_FIELD
from cloche.service.readings import MAX_FIELD_NAME_LENGTH

_MAX_UNIT_LENGTH = 40
_UNIT_WORD = re.compile(r"unitofmeasure(ment)?|unitsystem|units?|uom|scale|单位|單位")
_ZIGBEE_KEYS = ("linkquality", LAST_SEEN_FIELD, "temperature_unit_convert")
_ZIGBEE_DISPLAY_UNIT = re.compile(r"(?=.*(temp|display))[a-z_]*(unit|scale)[a-z_]*")
_US_UNITS = ("°F", "mph", "inch")
_UNIT_SYSTEMS = frozendict(us=_US_UNITS, imperial=_US_UNITS)
_WEEWX_UNIT_SYSTEMS = frozendict({"1": _US_UNITS, "16": ("km/h",)})
_NO_CONVERSION_WORDS = frozenset({"metric", "si", "rh", "度", *MISSING_TOKENS})
"""These name no single unit, but imply that no value needs conversion."""
_COLUMN_BY_TAG = frozendict(
    direction="out_wind_direction",
    temp="air_temp",
    humidity="air_rh",
    wind="out_wind",
    light="light",
    radiation="out_radiation",
    rain="out_rain",
)
_BASE_UNIT_BY_TAG = frozendict({tag: MEASURED_QUANTITIES[column].unit for tag, column in _COLUMN_BY_TAG.items()})
"""The base unit of a field whose name has this tag. The first match counts."""


def has_unit_key(keys: Iterable[str]) -> bool:
    return bool(_UNIT_WORD.search(" ".join(keys).lower()))


def states_known_unit(key: str, text: str) -> bool:
    return has_unit_key([key]) and bool(_parse_stated_units(key[:MAX_FIELD_NAME_LENGTH], text))


def is_zigbee_record(record: Mapping[str, Any]) -> bool:
    return any(key in record for key in _ZIGBEE_KEYS)


def is_zigbee_display_unit(key: str) -> bool:
    """Return whether `key` is one with which Zigbee2MQTT reports the unit of a display. Its values are always °C."""
    return bool(_ZIGBEE_DISPLAY_UNIT.fullmatch(key))


def needs_conversion(unit: Unit) -> bool:
    return unit.name != unit.base


def append_unit(field: str, unit: Unit) -> str:
    return f"{field} ({unit.name})"


def strip_unit(field: str) -> str:
    """Reverse `append_unit`."""
    name, _, unit_name = field.rpartition(" (")
    return name if unit_name.removesuffix(")") in UNITS else field


def find_unit_in_name(field: str, column: str) -> Unit | None:
    """Return the unit in a name such as "temperature_F", if it needs conversion to the base unit of `column`."""
    unit = parse_header(field[:MAX_FIELD_NAME_LENGTH]).unit
    return unit if unit and needs_conversion(unit) and unit.base == _get_base_unit(column) else None


def rename_value_field(record: Mapping[str, Any], field: str) -> dict[str, Any]:
    """Return `record` with its `value` under the name `field`.

    In other records, a `unit` such as "north" may name the sender. Beside a `value` it must be a unit, so an unknown
    one gets `field` as its subject, which makes `resolve_field_units` reject it.
    """
    new_names = {"value": field}
    for key, value in record.items():
        if _UNIT_WORD.fullmatch(key.lower()) and _states_unknown_unit(key, value):
            new_names[key] = f"{field} {key}"
    return {new_names.get(key, key): value for key, value in record.items()}


def resolve_field_units(
    record: Mapping[str, Any], fields: Iterable[str], columns: Mapping[str, str]
) -> dict[str, Unit]:
    """Return the units that `record` states for its `fields`, where those need conversion.

    `columns` gives the field that holds each of cloche's columns, for fields whose names do not tell.
    """
    keys = [key for key in record if len(key) <= MAX_FIELD_NAME_LENGTH]
    if is_zigbee_record(record):
        keys = [key for key in keys if not is_zigbee_display_unit(key)]
    units_by_subject, unknown_key_by_subject = defaultdict[str, set[Unit]](set), {}
    for key in keys:
        if has_unit_key([key]):
            subject = _UNIT_WORD.sub("", normalize_key(key))
            units_by_subject[subject].update(_parse_stated_units(key, record[key]))
            if _states_unknown_unit(key, record[key]):
                unknown_key_by_subject[subject] = key
    # "soil_temp_unit" applies to one field. "TempUnit" and "unit" apply to every field with a matching base unit.
    specific_subjects = {_get_subject(key) for key in keys if len(parse_header(key).words) > 1}
    general_units = {
        unit for subject in units_by_subject.keys() - specific_subjects for unit in units_by_subject[subject]
    }

    column_by_field = {field: column for column, field in columns.items()}
    field_units = {}
    for field in fields:
        if len(field) > MAX_FIELD_NAME_LENGTH or parse_header(field).unit:
            continue
        base_unit, field_subject = _get_base_unit(column_by_field.get(field, field)), _get_subject(field)
        for subject, key in unknown_key_by_subject.items():
            is_general_match = subject not in specific_subjects and _get_base_unit(subject) == base_unit
            applies_to_field = (subject or "value") == field_subject or is_general_match
            if applies_to_field and base_unit in _BASE_UNIT_BY_TAG.values():
                raise InputError(
                    "service.unknown_unit",
                    key=repr(key),
                    value=quote_text(record[key]),
                    field=quote_text(field),
                    base_unit=base_unit,
                )
        candidates = {unit for unit in units_by_subject.get(field_subject, ()) if base_unit in (None, unit.base)}
        candidates = candidates or {unit for unit in general_units if unit.base == base_unit}
        if any(map(needs_conversion, candidates)):
            if len(candidates) > 1:
                raise InputError("service.conflicting_units", field=quote_text(field))
            field_units[field] = candidates.pop()
    return field_units


def check_unit_is_applied(texts: Mapping[str, str], fields: Iterable[str]) -> None:
    """Reject a record whose plain `unit`, among its `texts`, applies to none of its `fields` and so would be lost."""
    base_units = {MEASURED_QUANTITIES[field].unit for field in fields if field in MEASURED_QUANTITIES}
    units_in_names = {parse_header(field[:MAX_FIELD_NAME_LENGTH]).unit for field in fields}
    for key, text in texts.items():
        if not _UNIT_WORD.fullmatch(normalize_key(key[:MAX_FIELD_NAME_LENGTH])):
            continue
        if not (unit := find_unit(text[:_MAX_UNIT_LENGTH])) or unit in units_in_names:
            continue
        # A bare "°" may mean °C.
        if needs_conversion(unit) or (base_units and unit.base not in (*base_units, "°")):
            raise InputError("service.unused_unit", unit=quote_text(text), key=repr(key))


def _parse_stated_units(key: str, value: Any) -> list[Unit]:
    """Return the unit that `value` names, or the units of the system that it names."""
    text = str(value)[:_MAX_UNIT_LENGTH]
    if normalize_key(key) == "usunits":
        system = _WEEWX_UNIT_SYSTEMS.get(text.removesuffix(".0"))
    else:
        system = _UNIT_SYSTEMS.get(text.lower())
    if system:
        return [UNITS[name] for name in system]
    return [unit] if (unit := find_unit(text)) else []


def _states_unknown_unit(key: str, value: Any) -> bool:
    """Return whether `key` ends in a unit word, unlike "unit1_state", and `value` is a word that is no known unit."""
    if not isinstance(value, str):
        return False
    text = value[:_MAX_UNIT_LENGTH]
    if not any(map(str.isalpha, text)) or normalize_key(text) in _NO_CONVERSION_WORDS:
        return False
    return bool(re.search(f"({_UNIT_WORD.pattern})$", normalize_key(key))) and not _parse_stated_units(key, value)


def _get_subject(field: str) -> str:
    """Return the subject of a unit key for `field`: "air_temp.value" has that of "air_temp.unit"."""
    return normalize_key(field).removesuffix("value") or "value"


def _get_base_unit(name: str) -> str | None:
    if name in MEASURED_QUANTITIES:
        return MEASURED_QUANTITIES[name].unit
    tags = {"wind"} if name == "speed" else parse_header(name).tags  # Tasmota's SpeedUnit is that of the wind.
    return next((unit for tag, unit in _BASE_UNIT_BY_TAG.items() if tag in tags), None)
