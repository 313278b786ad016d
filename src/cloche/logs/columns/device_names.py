"""Device names inside headers, as in "Acme Water Ltd weather station - Temperature".

A device's name is the text that the headers of different quantities share. Its words say nothing about one column.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cloche.logs.columns.channel import Channel, describe_channels
from cloche.logs.columns.classification import classify_channel, parse_label
from cloche.logs.columns.entities import describe_attribute
from cloche.logs.notes import Notes
from cloche.logs.vocabulary.headers import FAMILY_TAGS, QUANTITY_TAGS, Header, Word, parse_header
from cloche.messages import Message, Option

_TOKEN = re.compile(r"[^\s_.:|\-()]+[\s_.:|\-()]*")
_MAX_TOKEN_COUNT = 30
_EXCLUDING_TAGS = frozenset({"other", "command", *FAMILY_TAGS})
_OUTDOOR_TAGS = frozenset({"wind", "direction", "rain"})


class _Device(NamedTuple):
    name: str
    quantity_tags: set[str]
    """What its columns measure."""
    remainder: str
    """One column's header without `name`."""


def describe_device_channels(tables: list[list[Channel]], notes: Notes) -> None:
    """Set the `description` of each channel whose label includes a misleading name of a device."""
    channels = [channel for table in tables for channel in table]
    for channel in channels:
        channel.description = describe_attribute(channel.label)
    indoor_temperatures = [channel for channel in channels if (channel.name or classify_channel(channel)) == "air_temp"]
    has_located_temperature = any(parse_label(channel).location for channel in indoor_temperatures)
    for table in tables:
        for channel, device in _find_devices([channel for channel in table if not channel.description]):
            header = parse_header(device.name)
            is_name = header.unknown_words or "weather" in header.tags or _lists_units(device)
            if channel.description or channel.name or not is_name:
                continue
            is_station = "weather" in header.tags or bool(device.quantity_tags & _OUTDOOR_TAGS)
            words = _select_words(header, device, is_station, is_only_sensor=not indoor_temperatures)
            location = "house" if header.house else "weather" if is_station and has_located_temperature else ""
            if len(words) < len(header.words) or (location and not header.location) or header.unit:
                _apply_description(channel, device, " ".join([*(word.text for word in words), location]), notes)


def _find_devices(table: list[Channel]) -> Iterator[tuple[Channel, _Device]]:
    """Yield the longest prefix of each label that a label of another quantity shares, and then the longest suffix.

    A device with only a temperature counts if its label is like "NAME - air temperature".
    """
    for direction in (1, -1):
        tags_by_affix, affixes = defaultdict[tuple[str, ...], set[str]](set), {}
        for channel in table:
            tokens = _TOKEN.findall(channel.label)[::direction]
            tags = [parse_header(token).tags & QUANTITY_TAGS for token in tokens[:_MAX_TOKEN_COUNT]]
            last = max((index for index, token_tags in enumerate(tags) if token_tags), default=0)
            affixes[channel] = tokens, [tuple(tokens[:length]) for length in range(last, 0, -1)]
            for affix in affixes[channel][1]:
                tags_by_affix[affix].add(min(tags[last]))
        for channel, (tokens, candidates) in affixes.items():
            if shared := next((affix for affix in candidates if len(tags_by_affix[affix]) > 1), None):
                name, remainder = ("".join(part[::direction]) for part in (shared, tokens[len(shared) :]))
                yield channel, _Device(name, tags_by_affix[shared], remainder)
    for channel in table:
        name, _, remainder = channel.label.partition(" - ")
        if {"air", "temp"} <= parse_header(remainder).tags:
            yield channel, _Device(name, {"temp"}, remainder)


def _lists_units(device: _Device) -> bool:
    """Return whether a model's name has the units of all its columns, as in "H°C/%RH"."""
    return "%" in device.name and parse_header(device.name.replace("%", " ")).unit is not None


def _select_words(header: Header, device: _Device, is_station: bool, is_only_sensor: bool) -> list[Word]:
    """Return the words of a device's name that do describe its columns, such as "soil" in "Acme soil probe".

    A word such as "water" is part of a trade name if it precedes the rest of a weather station's name, or if the
    device measures the air and nothing else can be the indoor air.
    """
    name_indices = (index for index, word in enumerate(header.words) if not word.tags or "weather" in word.tags)
    name_end = max(name_indices) if is_station else 0
    measures_air = "co2" in device.quantity_tags or ("humidity" in device.quantity_tags and "soil" not in header.tags)
    measures_air |= "air" in parse_header(device.remainder).tags
    if is_only_sensor and measures_air and not is_station:
        name_end = len(header.words)
    return [
        word
        for index, word in enumerate(header.words)
        if not word.tags & QUANTITY_TAGS and not (index < name_end and word.tags & _EXCLUDING_TAGS)
    ]


def _apply_description(channel: Channel, device: _Device, device_words: str, notes: Notes) -> None:
    previous_name = classify_channel(channel)
    channel.description = f"{device_words} {device.remainder}"
    if _lists_units(device) and channel.unit == parse_header(device.name).unit:
        channel.unit = parse_header(device.remainder).unit
    if classify_channel(channel) == "air_temp" != previous_name and parse_header(device.name).tags & _EXCLUDING_TAGS:
        columns, option = describe_channels([channel]), Option("columns", "HEADER", key="air_temp")
        notes.add(
            "passed_over",
            Message("logs.device_name", device=device.name.strip(" -_:|()"), columns=columns, option=option),
        )
