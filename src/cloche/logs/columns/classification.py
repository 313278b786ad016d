"""Classifying a channel as a registered quantity, from its header, its unit and its table."""

from cloche.logs.columns.channel import Channel
from cloche.logs.files.table import extract_title
from cloche.logs.vocabulary.headers import FAMILY_TAGS, QUANTITY_TAGS, Header, get_roles, parse_header
from cloche.quantities import EQUIPMENT, MEASURED_QUANTITIES, TARGETS

_NAMES_BY_TAG = {
    "temp": ("air_temp", "out_temp"),
    "humidity": ("air_rh", "out_rh"),
    "co2": ("co2", None),
    "par": ("par", "out_par"),
    "light": ("light", "out_light"),
    "radiation": (None, "out_radiation"),
    "wind": (None, "out_wind"),
    "direction": (None, "out_wind_direction"),
    "rain": (None, "out_rain"),
}
"""The indoor and the outdoor column of each quantity tag."""
_TAG_BY_UNIT = {
    MEASURED_QUANTITIES[name].unit: tag
    for tag in ("temp", "co2", "light", "par", "radiation")
    for name in filter(None, _NAMES_BY_TAG[tag])
}
"""The units that identify a quantity. Others, such as %, do not."""


def get_effective_label(channel: Channel) -> str:
    """Return a channel's label, or its table's title if the label is only "value"."""
    return extract_title(channel.table_name) if "value" in get_roles(channel.label) else channel.label


def parse_label(channel: Channel) -> Header:
    return parse_header(channel.description or get_effective_label(channel))


def classify_channel(channel: Channel, is_outdoor: bool = False) -> str | None:
    """Return the registered quantity that `channel` may be. `is_outdoor` applies if its label states no location."""
    is_canonical = channel.label in MEASURED_QUANTITIES and channel.description is None
    if is_canonical and (channel.label.startswith("out_") or not is_outdoor):
        return channel.label
    header, base_unit = parse_label(channel), channel.unit.base if channel.unit else None
    tags = header.tags
    if tags & {"setpoint", "other", *FAMILY_TAGS} or {"in", "out"} <= tags or ("predicted" in tags and not is_outdoor):
        return None
    if (quantity_tag := _select_quantity_tag(channel, header, base_unit)) is None:
        return None
    indoor_name, outdoor_name = _NAMES_BY_TAG[quantity_tag]
    location = header.location or ("out" if is_outdoor or not indoor_name else "in")
    # "greenhouse" is often only the device's name, so it does not make wind or rain an indoor quantity.
    is_outdoor_only = not indoor_name and "in" not in tags and quantity_tag != "radiation"
    name = outdoor_name if location == "out" or is_outdoor_only else indoor_name
    if name and (base_unit in (None, MEASURED_QUANTITIES[name].unit) or (base_unit == "°" and quantity_tag == "temp")):
        return name
    return None


def is_unlocated_extreme(channel: Channel) -> bool:
    """Return whether `channel` is like "Hi Temp", which belongs to whichever temperature its table has."""
    header = parse_label(channel)
    return "extreme" in header.tags and not header.location and not channel.name


def flag_weather_tables(tables: list[list[Channel]]) -> list[bool]:
    """Return for each table whether its unqualified "temperature" and "humidity" are outdoor readings."""
    station_flags = [_is_weather_station(table) for table in tables]
    has_indoor_table = any(
        not is_station and any((channel.name or classify_channel(channel)) in TARGETS for channel in table)
        for table, is_station in zip(tables, station_flags, strict=True)
    )
    return [
        is_station and len(tables) > 1 and (has_indoor_table or _get_title_location(table) == "out")
        for table, is_station in zip(tables, station_flags, strict=True)
    ]


def _select_quantity_tag(channel: Channel, header: Header, base_unit: str | None) -> str | None:
    """Return the one quantity that the header's tags and the unit agree on, or None."""
    tags = header.tags & QUANTITY_TAGS
    if "wind" in tags and ("direction" in tags or (base_unit == "°" and "temp" not in tags)):
        tags = tags - {"wind"} | {"direction"}
    if channel.is_switch and tags != {"rain"}:
        return None
    # The words for light are used interchangeably, so the unit overrides them.
    unit_decides = tags <= {"par", "light", "radiation"} if tags else base_unit == "°C" or not header.unknown_words
    if base_unit in _TAG_BY_UNIT and unit_decides:
        if not (tags == {"par"} and base_unit == "W/m²"):
            tags = frozenset({_TAG_BY_UNIT[base_unit]})
    elif "par" in tags:
        tags -= {"light", "radiation"}
    elif {"light", "radiation"} <= tags:
        tags -= {"light"}
    if len(tags) > 1 and base_unit in ("°C", "%"):
        tags &= {"temp" if base_unit == "°C" else "humidity"}
    elif len(tags) > 1:
        # A label may start with the device's name, as in "CO2 monitor temperature".
        *earlier_tags, last_tags = [word.tags & QUANTITY_TAGS for word in header.words if word.tags & QUANTITY_TAGS]
        if channel.column_number is None or last_tags in earlier_tags:
            tags = last_tags
    return next(iter(tags)) if len(tags) == 1 else None


def _get_title_location(table: list[Channel]) -> str | None:
    return parse_header(extract_title(table[0].table_name)).location


def _is_weather_station(table: list[Channel]) -> bool:
    """Return whether no channel is clearly indoors, while the title, the wind or the only temperature is outdoors."""
    headers = [parse_header(channel.description or channel.label) for channel in table]
    names = {channel.name or classify_channel(channel) for channel in table if not is_unlocated_extreme(channel)}
    if not table or any(header.location == "in" for header in headers) or {"air_temp", "out_temp"} <= names:
        return False
    if location := _get_title_location(table):
        return location == "out"
    tags = frozenset[str]().union(*(header.tags for header in headers))
    if tags & {"co2", *EQUIPMENT} or any(channel.label in TARGETS or channel.name in TARGETS for channel in table):
        return False
    return bool(tags & {"wind", "rain", "station"}) or {"out_temp", "air_rh"} <= names
