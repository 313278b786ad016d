"""Selecting one greenhouse, where the files contain several."""

from itertools import pairwise

import numpy as np

from cloche.errors import InputError
from cloche.logs.columns.channel import Channel, are_concurrent, list_table_names
from cloche.logs.columns.classification import classify_channel, flag_weather_tables
from cloche.logs.files.table import extract_title
from cloche.logs.options import ReadOptions
from cloche.logs.vocabulary.headers import parse_header
from cloche.logs.vocabulary.text import normalize_key
from cloche.messages import Option
from cloche.quantities import TARGETS


def select_house(tables: list[list[Channel]], options: ReadOptions) -> None:
    """Set each channel's `house`, and exclude the channels of the greenhouses that are not selected."""
    channels = [channel for table in tables for channel in table]
    house_by_table = _find_houses_in_titles(tables, options)
    requested_house = options.house or _find_declared_key_value(channels)
    _apply_selected_key(tables, requested_house)
    for channel in channels:
        channel.house = channel.house or parse_header(channel.label).house or house_by_table.get(channel.table_name)
    with_house = [channel for channel in channels if channel.house]
    indoor = [channel for channel in with_house if (channel.name or classify_channel(channel)) in TARGETS]
    indoor = indoor or [channel for channel in with_house if not parse_header(channel.label).house]
    houses = {_normalize_house(channel.house): channel.house for channel in indoor}
    if not houses and options.house is not None and not options.is_inherited("house"):
        indoor = [channel for channel in channels if (channel.name or classify_channel(channel)) in TARGETS]
        key_values = {" ".join(channel.key_values.values()) for channel in indoor}
        houses = {_normalize_house(value): value for value in sorted(key_values)} if len(key_values) > 1 else {}
    if len(houses) < 2 and (options.house is None or options.is_inherited("house") or not houses):
        return
    if requested_house is None:
        # Naming a column of one greenhouse selects it, and naming columns of several deliberately combines them.
        declared = (channel for channel in indoor if channel.reason == "given" and parse_header(channel.label).house)
        selected = {_normalize_house(channel.house) for channel in declared}
    else:
        selected = {_normalize_house(requested_house)}
    if not selected or not selected <= set(houses):
        files, choices, option = list_table_names(indoor), list(map(repr, houses.values()))[:20], Option("house")
        if options.house is None:
            raise InputError("logs.several_houses", files=files, choices=choices, option=option)
        raise InputError("logs.unknown_house", files=files, house=options.house, choices=choices, option=option)
    for channel in with_house:
        house, header = _normalize_house(channel.house), parse_header(channel.label)
        is_shared_outdoor = header.house and header.location == "out"
        if house in houses and house not in selected and not is_shared_outdoor:
            channel.name, channel.reason = "", "other_house"


def is_selected_house(name: str, options: ReadOptions) -> bool:
    return options.house is not None and _normalize_house(name) == _normalize_house(options.house)


def _find_declared_key_value(channels: list[Channel]) -> str | None:
    """Return the one category of a key column, such as a location, from which `columns` takes the indoor climate."""
    declared = [channel for channel in channels if channel.reason == "given" and channel.name in TARGETS]
    for header, value in declared[0].key_values.items() if declared else ():
        is_only_declared = all(channel.key_values.get(header) == value for channel in declared)
        table = (channel for channel in channels if channel.table_name == declared[0].table_name)
        if is_only_declared and any(channel.key_values.get(header) != value for channel in table):
            return value
    return None


def _apply_selected_key(tables: list[list[Channel]], house: str | None) -> None:
    """Take the greenhouses from the key column that contains `house`, whatever its header is."""
    if house is None:
        return
    indoor_tables = (table for table, flag in zip(tables, flag_weather_tables(tables), strict=True) if not flag)
    pairs = [(channel, *item) for table in indoor_tables for channel in table for item in channel.key_values.items()]
    selected_header = next(
        (header for _, header, value in pairs if _normalize_house(value) == _normalize_house(house)), None
    )
    for channel, header, value in pairs:
        if (
            header == selected_header
            and value
            and parse_header(value).location != "out"
            and not parse_header(value).has_subject
        ):
            channel.house = value


def _find_houses_in_titles(tables: list[list[Channel]], options: ReadOptions) -> dict[str, str]:
    """Map table names to their titles, if those name concurrent greenhouses or `options.house` matches one."""
    targets_by_table = (
        [channel for channel in table if classify_channel(channel) in TARGETS]
        for table, is_outdoor in zip(tables, flag_weather_tables(tables), strict=True)
        if not is_outdoor
    )
    first_targets = [targets[0] for targets in targets_by_table if targets]
    titles = {channel.table_name: extract_title(channel.table_name) for channel in first_targets}
    if any(is_selected_house(title, options) for title in titles.values()):
        return titles
    with_house = [channel for channel in first_targets if parse_header(titles[channel.table_name]).house]
    with_house.sort(key=lambda channel: channel.seconds[0])
    for earlier, later in pairwise(with_house):
        houses_differ = _normalize_house(titles[earlier.table_name]) != _normalize_house(titles[later.table_name])
        if houses_differ and _are_concurrent_sensors(earlier, later):
            return {channel.table_name: titles[channel.table_name] for channel in with_house}
    return {}


def _are_concurrent_sensors(earlier: Channel, later: Channel) -> bool:
    """Return whether two channels cover the same period, and are not two exports of one sensor."""
    if not are_concurrent(earlier.time_range, later.time_range):
        return False
    _, earlier_rows, later_rows = np.intersect1d(earlier.seconds, later.seconds, return_indices=True)
    return not len(earlier_rows) or bool((earlier.values[earlier_rows] == later.values[later_rows]).mean() < 0.8)


def _normalize_house(name: str | None) -> str:
    return parse_header(name or "").house or normalize_key(name or "").lstrip("0")
