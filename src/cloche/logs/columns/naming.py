"""Assigning a name to each channel: from the `columns` option, or else to the best-matching header."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from cloche.errors import InputError
from cloche.logs.columns.channel import PROBE_SEPARATOR, Channel, describe_channels, list_table_names
from cloche.logs.columns.classification import classify_channel, flag_weather_tables, is_unlocated_extreme, parse_label
from cloche.logs.columns.device_names import describe_device_channels
from cloche.logs.columns.fallback_names import assign_fallback_names
from cloche.logs.columns.houses import select_house
from cloche.logs.columns.setpoints import assign_control_names
from cloche.logs.files.table import extract_title
from cloche.logs.metadata import NamingReason
from cloche.logs.notes import Notes
from cloche.logs.options import InputKind, ReadOptions
from cloche.logs.vocabulary.headers import FAMILY_TAGS, Header, make_slug, parse_header
from cloche.logs.vocabulary.text import normalize_key
from cloche.messages import Message, Option
from cloche.quantities import MEASURED_QUANTITIES, TARGETS

_MAX_DOSING_VALUE = 150
"""A CO2 column that never exceeds this is a valve position or a dose, not a concentration in ppm."""
_MAX_SECTOR_NUMBER = 36
_MIN_DIRECTION_COUNT = 20
"""In fewer readings, a northerly wind in degrees may stay below _MAX_SECTOR_NUMBER."""


class _Rank(NamedTuple):
    """How well a channel matches a name. It compares as a tuple, so the first field has the highest priority."""

    has_canonical_label: bool
    is_not_extreme: bool
    varies: bool
    """An unplugged probe or a fixed limit is constant."""
    has_only_known_words: bool
    states_location: bool
    states_air: bool
    has_subject: bool
    states_actual: bool
    is_continuous: bool
    """A set-point whose header is not recognized still holds a few levels."""


def assign_names(tables: list[list[Channel]], options: ReadOptions, notes: Notes) -> None:
    """Set each channel's `name` and `reason`. The channels of other greenhouses get no name."""
    input_kind = options.input_kind
    _assign_declared_names(tables, options)
    if input_kind is not InputKind.LIVE_BATCH:
        describe_device_channels(tables, notes)
    select_house(tables, options)
    outdoor_flags = [input_kind is InputKind.WEATHER or is_station for is_station in flag_weather_tables(tables)]
    groups = [
        (name, candidates, any(map(_is_unambiguous, candidates)))
        for table, is_outdoor in zip(tables, outdoor_flags, strict=True)
        for name, candidates in _collect_candidates(table, is_outdoor, input_kind).items()
    ]
    # Declared names have priority, then unambiguous headers. A lower priority cannot take a name for the same period.
    higher_priority = [channel for table in tables for channel in table if channel.name]
    for unambiguous_pass in (True, False):
        time_ranges = defaultdict(list)
        for channel in higher_priority:
            time_ranges[channel.name].append(channel.time_range)
        for name, candidates, is_unambiguous in groups:
            midpoint = int(candidates[0].seconds[len(candidates[0].seconds) // 2])
            is_covered = any(start <= midpoint <= end for start, end in time_ranges[name])
            if is_unambiguous == unambiguous_pass and not is_covered:
                higher_priority += filter(_is_unambiguous, _assign_to_best(name, candidates, input_kind, notes))
    assign_control_names([table for table, flag in zip(tables, outdoor_flags, strict=True) if not flag], input_kind)
    for table, is_outdoor in zip(tables, outdoor_flags, strict=True):
        if input_kind is not InputKind.LIVE_BATCH:
            _assign_lone_percentage(table, notes)
            _note_rejected_weather(table, is_outdoor, notes)
        assign_fallback_names(table, is_outdoor)


def check_recognized(channels: list[Channel], notes: Notes) -> None:
    """Add a note if no channel is the indoor temperature, and raise if the headers are not recognized at all."""
    unclassified = [channel for channel in channels if channel.reason == "other"]
    if not unclassified or any(channel.name == "air_temp" for channel in channels):
        return
    files, columns = list_table_names(channels), describe_channels(unclassified)
    option = Option("columns", unclassified[0].column_number or "HEADER", key="air_temp")
    unrecognized = [channel for channel in unclassified if not parse_header(channel.label).has_subject]
    non_ascii_count = sum(not channel.label.isascii() for channel in unrecognized)
    hint = Message("logs.encoding_hint", option=Option("encoding")) if non_ascii_count else ""
    # "CO2" is readable in any encoding, and must not make a misdecoded file look like a log of CO2 alone.
    is_misdecoded = 2 * non_ascii_count > len(channels) and all(channel.reason != "given" for channel in channels)
    if is_misdecoded or len(unrecognized) == len(channels):
        raise InputError("logs.unrecognized_columns", files=files, columns=columns, option=option, hint=hint)
    notes.add(
        "no_target", Message("logs.no_indoor_temperature", files=files, columns=columns, option=option, hint=hint)
    )


def _assign_declared_names(tables: list[list[Channel]], options: ReadOptions) -> None:
    """Apply `options.columns`. An inherited entry that matches nothing is ignored."""
    channels = [channel for table in tables for channel in table]
    for name, sources in options.columns.items():
        if name == "time":
            continue
        if not make_slug(name) or PROBE_SEPARATOR in name:
            raise InputError("logs.invalid_column_name", name=name)
        is_inherited = options.is_inherited("columns", name)
        # An inherited entry does not apply to a table that already has the name, such as one that cloche wrote.
        eligible_tables = (table for table in tables if not is_inherited or all(other.label != name for other in table))
        eligible = [channel for table in eligible_tables for channel in table]
        for source in sources:
            matches = _match_source(source, eligible)
            if not matches and not is_inherited:
                files, choices = list_table_names(channels), describe_channels(channels)
                raise InputError("logs.column_not_found", files=files, source=source, name=name, choices=choices)
            for channel in matches:
                if channel.name not in ("", name) and not is_inherited:
                    column = channel.display_label
                    raise InputError("logs.column_named_twice", column=column, name=channel.name, other_name=name)
                channel.name, channel.reason = name, "given"


def _match_source(source: str, channels: list[Channel]) -> list[Channel]:
    """Return the channels that `source` refers to: a header or a column number, with an optional "FILE:" prefix."""
    for normalize in (str.strip, normalize_key):
        if matches := [
            channel for channel in channels if channel.label and normalize(channel.label) == normalize(source)
        ]:
            return matches
    if source.isdecimal():
        matches = [channel for channel in channels if channel.column_number == int(source)]
        # A number applies to all files of one layout: those without headers, or else those like the first.
        without_label = [channel for channel in matches if not channel.label]
        return without_label or [channel for channel in matches if channel.label == matches[0].label]
    file_name, _, column = source.partition(":")
    if column and (in_file := [channel for channel in channels if f"/{channel.table_name}".endswith(f"/{file_name}")]):
        return _match_source(column, in_file)
    header = parse_header(source)
    matches = [channel for channel in channels if header.words and parse_header(channel.label).words == header.words]
    if not matches:
        matches = [channel for channel in channels if channel.column_number and channel.label.endswith(f" {source}")]
    matches = [channel for channel in matches if header.house in (None, parse_header(channel.label).house)]
    return matches if len({channel.label for channel in matches}) == 1 else []


def _collect_candidates(table: list[Channel], is_outdoor: bool, input_kind: InputKind) -> dict[str, list[Channel]]:
    """Map each registered name that is still unassigned in `table` to the channels that may have it."""
    is_batch = input_kind is InputKind.LIVE_BATCH
    explicit_indoor_names = {
        channel.name or classify_channel(channel, is_outdoor)
        for channel in table
        if parse_label(channel).location == "in"
    }
    # A weather station's console labels its built-in sensors "indoor", and leaves the outdoor ones unqualified.
    tags = frozenset[str]().union(*(parse_label(channel).tags for channel in table))
    is_console = "wind" in tags and "house" not in tags
    classified_names = {classify_channel(channel, is_outdoor) for channel in table}
    candidates = defaultdict(list)
    for channel in table:
        if channel.reason:
            continue
        name, header = classify_channel(channel, is_outdoor), parse_label(channel)
        if name in explicit_indoor_names and not header.location and not is_batch:
            outdoor_name = classify_channel(channel, is_outdoor=True)
            is_console_outdoor = is_console and outdoor_name not in classified_names and not header.unknown_words
            if "ambient" in header.tags or is_console_outdoor:
                name = outdoor_name
        if name == "co2" and not is_batch and 0 < np.fmax.reduce(channel.values) <= _MAX_DOSING_VALUE:
            continue
        if name == "out_wind_direction" and not is_batch and _is_compass_code(channel):
            continue
        if name in TARGETS and is_unlocated_extreme(channel) and classify_channel(channel, True) in classified_names:
            continue
        if name and all(other.name != name for other in table):
            candidates[name].append(channel)
    return candidates


def _is_compass_code(channel: Channel) -> bool:
    """Return whether a wind direction without a unit is numbered by sector, or has one bit for each sector."""
    sample = channel.sample_values()
    if channel.unit or channel.label in MEASURED_QUANTITIES or len(sample) < _MIN_DIRECTION_COUNT:
        return False
    is_single_bit = np.log2(np.abs(sample)) % 1 == 0
    return bool(sample.max() <= _MAX_SECTOR_NUMBER or is_single_bit.mean() > 0.6)


def _assign_lone_percentage(table: list[Channel], notes: Notes) -> None:
    """Name the only column in % as the humidity, if it is beside the only temperature and nothing contradicts it."""
    temperatures, percentages = (
        [channel for channel in table if channel.unit and channel.unit.base == unit and channel.reason != "other_house"]
        for unit in ("°C", "%")
    )
    if len(temperatures) != 1 or len(percentages) != 1 or temperatures[0].name not in ("air_temp", "out_temp"):
        return
    (channel,), name = percentages, temperatures[0].name.replace("_temp", "_rh")
    header, sample = parse_label(channel), channel.sample_values()
    if channel.reason or header.has_subject or header.tags & {"other", "setpoint", "position", "power"}:
        return
    deltas = np.diff(sample)  # Humidity rises and falls, unlike a battery's charge.
    is_like_humidity = (deltas > 0).any() and (deltas < 0).any() and (channel.values == 0).mean() < 0.05
    if is_like_humidity and all(other.name != name for other in table):
        channel.name, channel.reason = name, "only_one"
        columns, option = describe_channels([channel]), Option("columns", "HEADER", key=name)
        notes.add("by_unit", Message("logs.named_by_unit", name=name, columns=columns, option=option))


def _note_rejected_weather(table: list[Channel], is_outdoor: bool, notes: Notes) -> None:
    """Note the columns that look like the radiation or the wind direction, if the table has no other."""
    unnamed = [channel for channel in table if not channel.reason]
    computed = [channel for channel in unnamed if {"clear_sky", "radiation"} <= parse_label(channel).tags]
    directions = [channel for channel in unnamed if classify_channel(channel, is_outdoor) == "out_wind_direction"]
    for code, name, channels in (
        ("logs.computed_radiation", "out_radiation", computed),
        ("logs.compass_code", "out_wind_direction", list(filter(_is_compass_code, directions))),
    ):
        if channels and all(channel.name != name for channel in table):
            option = Option("columns", "HEADER", key=name)
            notes.add("passed_over", Message(code, columns=describe_channels(channels), option=option))


def _is_unambiguous(channel: Channel) -> bool:
    """Return whether all words of the label are known, and the table's title suggests no other subject."""
    title_tags = parse_header(extract_title(channel.table_name)).tags
    return not parse_label(channel).unknown_words and not title_tags & {"other", *FAMILY_TAGS}


def _rank_channel(name: str, channel: Channel, input_kind: InputKind) -> _Rank:
    header = parse_label(channel)
    sample = channel.values[:: len(channel.values) // 1000 | 1]
    must_vary = input_kind is not InputKind.LIVE_BATCH and name in TARGETS and len(sample) >= 50
    return _Rank(
        has_canonical_label=channel.label == name,
        is_not_extreme="extreme" not in header.tags,
        varies=not must_vary or bool(np.fmin.reduce(sample) != np.fmax.reduce(sample)),
        has_only_known_words=not header.unknown_words,
        states_location=bool(header.location),
        states_air="air" in header.tags,
        has_subject=header.has_subject,
        states_actual="actual" in header.tags,
        is_continuous=not must_vary or bool(np.sort(np.unique_counts(sample).counts)[-2:].sum() < 0.7 * len(sample)),
    )


def _assign_to_best(name: str, candidates: list[Channel], input_kind: InputKind, notes: Notes) -> list[Channel]:
    """Assign `name` to the highest-ranked candidate, or to all of several probes, and return those channels."""
    is_batch = input_kind is InputKind.LIVE_BATCH
    ranks = {channel: _rank_channel(name, channel, input_kind) for channel in candidates}
    best = max(ranks.values())
    if is_batch and not (best.is_not_extreme and best.has_only_known_words):
        return []  # A better field may only be absent from this batch.
    selected = [channel for channel in candidates if ranks[channel] == best]
    others = [channel for channel in candidates if channel not in selected and ranks[channel].is_not_extreme]
    names_house = any("house" in parse_label(channel).tags for channel in selected)
    if name in TARGETS and not is_batch and best.states_location and not names_house:
        # "Indoor" may be the office, if another column names a greenhouse.
        selected += [channel for channel in others if "house" in parse_label(channel).tags]
    if len(selected) > 1 and not _are_probes([parse_label(channel) for channel in selected]):
        selected = _break_tie(name, selected, best, input_kind)
    reason: NamingReason = (
        "own_name" if best.has_canonical_label else "header" if best.has_only_known_words else "only_one"
    )
    for channel in selected:
        channel.name, channel.reason = name, "probe" if len(selected) > 1 else reason
    if selected and name in TARGETS and not best.has_canonical_label:
        columns, option = describe_channels(selected), Option("columns", "HEADER", key=name)
        if rejected := [channel for channel in others if channel.unit == selected[0].unit]:
            message = Message(
                "logs.other_candidates", name=name, columns=columns, others=describe_channels(rejected), option=option
            )
            notes.add("passed_over", message)
        elif not best.has_subject and not best.has_only_known_words:
            notes.add("by_unit", Message("logs.named_by_unit", name=name, columns=columns, option=option))
    return selected


def _break_tie(name: str, tied: list[Channel], rank: _Rank, input_kind: InputKind) -> list[Channel]:
    """Return at most one of equally ranked channels that are not probes. For a target, the user must choose."""
    has_one_header = len({parse_label(channel).words for channel in tied}) == 1
    if has_one_header and len({channel.unit for channel in tied}) == len(tied):
        return tied[:1]  # One sensor in several units.
    if input_kind is InputKind.LIVE_BATCH:
        return []
    if all(np.array_equal(channel.values, tied[0].values, equal_nan=True) for channel in tied):
        return tied[:1]
    if name in TARGETS:
        columns, option = describe_channels(tied), Option("columns", "HEADER", key=name)
        raise InputError("logs.ambiguous_columns", file=tied[0].table_name, name=name, columns=columns, option=option)
    with_unit = [channel for channel in tied if channel.unit]
    return with_unit if len(with_unit) == 1 else tied[:1] if rank.has_only_known_words else []


def _are_probes(headers: list[Header]) -> bool:
    """Return whether `headers` are fully recognized, and each has a different probe number or position."""
    has_unique_ids = len({header.probe_id for header in headers}) == len(headers)
    return has_unique_ids and all(header.has_subject and not header.unknown_words for header in headers)
