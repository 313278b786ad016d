"""Naming the set-points that a plan can change, and the heating power."""

from collections import defaultdict

import numpy as np

from cloche.logs.columns.channel import Channel
from cloche.logs.columns.classification import parse_label
from cloche.logs.options import InputKind
from cloche.logs.vocabulary.headers import Header, make_slug, parse_header
from cloche.logs.vocabulary.units import UNITS, Unit
from cloche.quantities import TARGETS, Kind, get_quantity, list_names

CONTROL_NAMES = tuple(name for name in list_names(Kind.SETPOINT, Kind.ENERGY) if name != "setpoint")

_TYPICAL_RANGES = frozendict(
    setpoint_heat=(1.5, 32),
    setpoint_vent=(5, 40),
    setpoint_vent_wind=(5, 40),
    setpoint_pipe_min=(5, 80),
    setpoint_vent_min=(0, 100),
    setpoint_co2=(150, 3000),
    setpoint_deficit=(0.1, 30),
    setpoint_rh=(30, 100),
    heating=(0, 1000),
)
"""The range of each column's usual values, other than zero. It excludes a valve's position or a pipe's temperature."""
_MIN_FAHRENHEIT_MEDIAN = 40
_QUALIFYING_TAGS = frozenset({"heat", "cooling", "deficit", "power"})


def assign_control_names(tables: list[list[Channel]], input_kind: InputKind) -> None:
    """In each of the indoor `tables`, give each of CONTROL_NAMES to the unnamed channel that matches it best."""
    targets = [channel for table in tables for channel in table if channel.name in TARGETS]
    houses = {channel.house for channel in targets}
    is_fahrenheit = any(_is_fahrenheit(channel) for channel in targets if channel.name == "air_temp")
    for table in tables:
        candidates = defaultdict(list)
        for channel in table:
            name = None if channel.reason or channel.is_switch else _classify_control(channel)
            # A live field must get the same name in every batch, whatever its values.
            if name and (input_kind is InputKind.LIVE_BATCH or _has_typical_values(name, channel, is_fahrenheit)):
                candidates[name].append(channel)
        for name in candidates.keys() - {channel.name for channel in table}:
            best = max(candidates[name], key=lambda channel: _rank_control(name, channel, houses))
            best.name, best.reason = name, "header" if name == "heating" else "setpoint"


def resembles_control(name: str, unit: Unit) -> bool:
    """Return whether a column in `unit` would be mistaken for one of CONTROL_NAMES under the header `name`."""
    control_name = _classify_header(parse_header(name), None)
    return control_name is not None and get_quantity(control_name).unit != unit.base


def _classify_control(channel: Channel) -> str | None:
    """Return the one of CONTROL_NAMES that the label and the unit of `channel` allow, or None."""
    header, unit = parse_label(channel), channel.unit.base if channel.unit else None
    name = slug if (slug := make_slug(channel.label)) in CONTROL_NAMES else _classify_header(header, unit)
    expected_unit = get_quantity(name).unit if name else None
    return name if unit in (None, expected_unit) or (unit, expected_unit) == ("°", "°C") else None


def _classify_header(header: Header, unit: str | None) -> str | None:
    tags = header.tags
    if tags & {"period", "limit", "soil", "screen", "lamps", "pad", "fan", "out", "predicted"}:
        return None
    is_setpoint, is_temperature = "setpoint" in tags, "temp" in tags or unit == "°C"
    # "Minimum pipe" is a setting, but "pipe temperature min" is a statistic.
    leading_words = [word for word in header.words if "filler" not in word.tags][:-1]
    is_minimum = "minimum" in tags and (is_setpoint or any("minimum" in word.tags for word in leading_words))
    # Without a temperature's unit, a demand or a command is a percentage. Models of greenhouses call any setting u.
    is_output = "command" in tags and header.words[0].text != "u" and not is_temperature
    if "pipe" in tags:
        return "setpoint_pipe_min" if is_minimum else None
    if "co2" in tags:
        return "setpoint_co2" if is_setpoint and "extreme" not in tags else None
    if any("other" in word.tags and not word.tags & _QUALIFYING_TAGS for word in header.words):
        return None
    if "vent" in tags and is_minimum and not is_temperature:
        return "setpoint_vent_min"
    if tags & {"deficit", "humidity"} and not is_temperature:
        is_deficit = "deficit" in tags or unit == "g/m³"
        if not is_setpoint or is_minimum or (is_output and not is_deficit):
            return None
        return "setpoint_deficit" if is_deficit else "setpoint_rh"
    if "heat" in tags and unit == "W/m²":
        return None if header.unknown_words or (is_setpoint and "command" not in tags) else "heating"
    if is_output or tags & {"extreme", "position", "power"} or not (is_setpoint or is_temperature):
        return None
    if "vent" in tags or ("cooling" in tags and is_setpoint):
        return None if "heat" in tags else "setpoint_vent_wind" if tags & {"wind", "windward"} else "setpoint_vent"
    return "setpoint_heat" if "heat" in tags else None


def _is_fahrenheit(channel: Channel) -> bool:
    if channel.unit:
        return channel.unit == UNITS["°F"]
    return bool(len(sample := channel.sample_values()) and np.median(sample) > _MIN_FAHRENHEIT_MEDIAN)


def _has_typical_values(name: str, channel: Channel, is_fahrenheit: bool) -> bool:
    sample, tags = channel.sample_values(), parse_label(channel).tags
    if name == "heating" and not channel.unit:
        return bool(sample.max(initial=0) != 1)  # A heater's on/off state, or its duty cycle.
    if channel.label == name or not len(sample):
        return True
    is_temperature = get_quantity(name).unit == "°C"
    if unit := channel.unit or (UNITS["°F"] if is_fahrenheit and is_temperature else None):
        sample = unit.convert(sample)
    if name.startswith("setpoint_vent") and is_temperature and not channel.unit and "temp" not in tags:
        is_position = (channel.values == 0).mean() > 0.2 or np.quantile(sample, 0.98) > get_quantity(name).valid_range[
            1
        ]
        if is_position:
            return False
    if name == "setpoint_heat" and "setpoint" not in tags and (np.diff(sample) == 0).sum() < len(sample) / 3:
        return False  # A "heating temperature" that never holds a value is a measurement.
    low, high = _TYPICAL_RANGES[name]
    return bool(low <= np.quantile(sample, 0.95) and np.median(sample) <= high)


def _rank_control(name: str, channel: Channel, houses: set[str | None]) -> tuple[bool, ...]:
    header = parse_label(channel)
    return (
        channel.label == name,
        channel.house in houses,
        "command" not in header.tags,
        "setpoint" in header.tags,
        "cooling" not in header.tags,
        name == "setpoint_vent_wind" or not header.tags & {"wind", "windward"},
        not header.unknown_words,
    )
