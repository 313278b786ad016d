"""Resolving each channel's unit, and converting its readings to cloche's."""

from collections.abc import Callable

import numpy as np

from cloche.errors import InputError
from cloche.logs.columns.channel import Channel
from cloche.logs.columns.setpoints import CONTROL_NAMES
from cloche.logs.notes import Notes
from cloche.logs.options import InputKind, ReadOptions
from cloche.logs.units.inference import infer_unit, infer_unit_from_neighbors, reject_constant_heat, reject_scale_change
from cloche.logs.units.inheritance import find_previous_unit, is_in_previous_log, select_converted_channels
from cloche.logs.vocabulary.headers import parse_header
from cloche.logs.vocabulary.text import normalize_key
from cloche.logs.vocabulary.units import UNITS, Unit
from cloche.messages import Message, Option
from cloche.quantities import MEASURED_QUANTITIES, SENTINELS, get_quantity

type UnitResolver = Callable[[list[Channel], Notes], None]
"""Sets the `unit` of those channels of one table that have none, from information outside the files."""


def convert_units(
    tables: list[list[Channel]], options: ReadOptions, notes: Notes, resolve_units: UnitResolver | None = None
) -> None:
    """Convert the values of the named channels in place.

    A unit comes from the first of: the `units` option, the file, the previous log, `resolve_units`, the readings.
    """
    named_tables = [[channel for channel in table if channel.name] for table in tables]
    keys = {
        normalize_key(text) for table in named_tables for channel in table for text in (channel.name, channel.label)
    }
    for name in options.units:
        if normalize_key(name) not in keys and not options.is_inherited("units", name):
            raise InputError("logs.unit_for_unknown_column", name=name)
    for table in named_tables:
        _convert_table(table, options, notes, resolve_units)


def _convert_table(
    channels: list[Channel], options: ReadOptions, notes: Notes, resolve_units: UnitResolver | None
) -> None:
    is_batch = options.input_kind is InputKind.LIVE_BATCH
    already_converted = select_converted_channels(channels, options)
    option_units = {}
    for channel in channels:
        is_canonical = channel in already_converted or (channel.label in MEASURED_QUANTITIES and not is_batch)
        option_units[channel] = _find_option_unit(channel, options, is_canonical)
    for channel in channels:
        previous_unit = None if channel in already_converted else find_previous_unit(channel, options)
        channel.unit = option_units[channel] or _validate_stated_unit(channel) or previous_unit
    if resolve_units:
        resolve_units(channels, notes)
    _infer_missing_units(channels, options, notes)
    for channel in channels:
        if channel.unit and channel.unit.needs_conversion:
            # Sentinels stay unchanged, so that cleaning recognizes them.
            is_sentinel = np.isin(channel.values, SENTINELS)
            channel.values = np.where(is_sentinel, channel.values, channel.unit.convert(channel.values))
        if channel.name in ("air_temp", "out_temp") and not is_batch:
            reject_scale_change(channel)
            if option_units[channel] is None:
                reject_constant_heat(channel)


def _infer_missing_units(channels: list[Channel], options: ReadOptions, notes: Notes) -> None:
    is_batch = options.input_kind is InputKind.LIVE_BATCH
    without_unit = [
        channel
        for channel in channels
        if channel.unit is None and not (is_batch and channel.label in MEASURED_QUANTITIES)
    ]
    for channel in without_unit:
        channel.unit = infer_unit(channel)
    # A logger uses one scale for all temperatures, and a cold night in °F looks like a hot day in °C.
    scales = {channel.unit for channel in channels if channel.unit and channel.unit.base == "°C"}
    for channel in without_unit:
        is_temperature = "temp" in parse_header(channel.name).tags and channel.label not in MEASURED_QUANTITIES
        is_temperature |= channel.name in CONTROL_NAMES and get_quantity(channel.name).unit == "°C"
        if channel.unit is None and not is_batch and not is_in_previous_log(channel, options):
            channel.unit = infer_unit_from_neighbors(channel, channels)
        if channel.unit is None and is_temperature and not is_batch and scales == {UNITS["°F"]}:
            channel.unit = UNITS["°F"]
            if channel.name == "air_temp" and len(sample := channel.sample_values()) and np.median(sample) < 32:
                raise InputError(
                    "logs.fahrenheit_below_freezing",
                    file=channel.table_name,
                    column=channel.display_label,
                    option=Option("units", "C", key="air_temp"),
                    alternative=Option("units", "F", key="air_temp"),
                )
        if channel.unit:
            option = Option("units", "UNIT", key=channel.name)
            message = Message("logs.assumed_unit", column=channel.display_label, unit=channel.unit.name, option=option)
            notes.add("assumed_unit", message)


def _find_option_unit(channel: Channel, options: ReadOptions, is_canonical: bool) -> Unit | None:
    """Return the channel's unit in `options.units`.

    An inherited entry neither overrides a stated unit, nor converts a column that has cloche's name (`is_canonical`).
    """
    for name, unit in options.units.items():
        if name == channel.name or normalize_key(name) == normalize_key(channel.label):
            if options.is_inherited("units", name) and (channel.unit or (is_canonical and unit.needs_conversion)):
                return None
            if (quantity := MEASURED_QUANTITIES.get(channel.name)) and unit.base != quantity.unit:
                raise InputError("logs.incompatible_unit", unit=unit.name, name=channel.name, base_unit=quantity.unit)
            return unit
    return None


def _validate_stated_unit(channel: Channel) -> Unit | None:
    """Return the unit that the file states, and raise if it does not fit the channel's quantity."""
    quantity = MEASURED_QUANTITIES.get(channel.name)
    if channel.unit is None or quantity is None or channel.unit.base == quantity.unit:
        return channel.unit
    if channel.unit.base == "°":
        return None  # A degree sign without a scale.
    raise InputError(
        "logs.incompatible_stated_unit",
        file=channel.table_name,
        column=channel.display_label,
        name=channel.name,
        base_unit=quantity.unit,
        option=Option("units", "UNIT", key=channel.name),
    )
