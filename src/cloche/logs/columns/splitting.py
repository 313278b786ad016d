"""Splitting a table into channels. A wide table has a column for each series, and a long table has one value column."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cloche.arrays import FloatArray
from cloche.logs.columns.channel import SAMPLE_SIZE, Channel, estimate_step
from cloche.logs.columns.houses import is_selected_house
from cloche.logs.columns.key_columns import (
    KeyColumn,
    check_series_count,
    detect_key_role,
    group_rows,
    identifies_series,
    interpret_categories,
    is_radio_setting,
    parse_key_column,
    parse_numeric_key_column,
    splits_wide_table,
)
from cloche.logs.files.cells import factorize_cells
from cloche.logs.files.numbers import NumericColumn, encode_unit, parse_compass_points, parse_numbers
from cloche.logs.files.table import Cells, Table
from cloche.logs.metadata import SkipReason
from cloche.logs.options import InputKind, ReadOptions
from cloche.logs.times.alignment import TimedTable
from cloche.logs.vocabulary.headers import FAMILY_TAGS, get_roles, parse_header
from cloche.logs.vocabulary.text import normalize_key
from cloche.logs.vocabulary.units import UNIT_SYSTEMS, Unit, find_unit
from cloche.messages import Message

_UNIT_HINT = re.compile(r"(?i)[°℃℉]|deg|cels|fahr|mph|km/h|knots")


class SplitTable(NamedTuple):
    channels: list[Channel]
    skip_reasons: dict[int, SkipReason]
    """By column index, for the columns that produced no channel."""


def split_table(timed: TimedTable, options: ReadOptions) -> SplitTable:
    """Return the channels of a table. This clears `timed.table.columns`."""
    table, timeline = timed.table, timed.timeline
    is_batch = options.input_kind is InputKind.LIVE_BATCH
    numeric_columns, keys, skip_reasons = _classify_columns(timed, options)
    table_units = _find_table_units(table, keys)
    skip_reasons |= {key.index: "unit" if key.role == "unit" else "text" for key in keys}
    house_keys = [key for key in keys if key.role in ("house", "device", None)]
    value_index = None if is_batch else _find_value_column(table, numeric_columns, keys)
    is_long = value_index is not None
    if value_index is None:
        _apply_unit_columns(table, numeric_columns, keys)
        readings = _select_sensor_values(table, numeric_columns, len(timeline.seconds))
        # The headers already name the variables, so a column of names can only identify devices.
        house_keys += [key for key in keys if key.role == "variable"]
        keys = [
            replace(key, role="device") if key.role == "variable" else key
            for key in keys
            if (key in house_keys and any(is_selected_house(category, options) for category in key.categories))
            or (
                splits_wide_table(key)
                and not is_radio_setting(key, keys, table.headers[key.index], timeline.seconds, readings)
            )
        ]
    else:
        skip_reasons |= {index: "unused" for index in numeric_columns if index != value_index}
        numeric_columns = {value_index: numeric_columns[value_index]}
    skip_reasons |= {key.index: "key" for key in keys if key.role != "unit"}

    channels = []
    for rows, categories in group_rows(table.name, keys, len(numeric_columns)):
        house, words = interpret_categories(keys, categories, table, options.house)
        seconds = timeline.seconds[rows] if keys else timeline.seconds
        key_values = {table.headers[key.index]: key.categories[key.codes[rows][0]] for key in house_keys}
        for index, column in numeric_columns.items():
            header = table.headers[index]
            label = " ".join(words if is_long and words else [*words, header])
            tags = parse_header(label).tags
            sensor = column.select_rows(rows, is_positioner=bool(tags & {"vent", "screen"}))
            if _is_all_missing(sensor.values):
                continue
            unit = sensor.unit or parse_header(label).unit or parse_header(header).unit
            channel = Channel(
                table.name,
                label,
                seconds,
                sensor.values,
                column_number=None if is_long and keys else index + 1,
                unit=unit or table_units.get(_get_base_unit(tags)),
                key_values=key_values,
                issue_seconds=None if timed.issue_seconds is None else timed.issue_seconds[rows],
                house=house,
                is_switch=sensor.is_switch,
                unreadable_count=sensor.unreadable_count,
            )
            channels.append(channel)
    if value_index is not None:
        is_state_log = _is_state_log(timed, value_index)
        for channel in channels:
            channel.is_on_change = is_state_log or channel.is_switch or _is_logged_on_change(channel)
    elif not is_batch:
        channels = _detect_switches(channels)
    return SplitTable(channels, skip_reasons)


def _classify_columns(
    timed: TimedTable, options: ReadOptions
) -> tuple[dict[int, NumericColumn], list[KeyColumn], dict[int, SkipReason]]:
    """Return the numeric columns by index, the candidate key columns, and the reason for skipping each other one."""
    table, timeline = timed.table, timed.timeline
    is_batch = options.input_kind is InputKind.LIVE_BATCH
    skip_reasons: dict[int, SkipReason] = dict.fromkeys(table.compound_indices, "packed")
    skip_reasons |= {index: _explain_time_column(timed, index) for index in timed.time_columns.all_indices}
    pending = {index: cells for index, cells in enumerate(table.columns) if index not in skip_reasons}
    table.columns.clear()  # Each column's cells are freed once they are parsed, which halves the peak memory.
    declared_sources = {normalize_key(source) for sources in options.columns.values() for source in sources}
    numeric_columns, keys, unrecognized_indices, text_columns = {}, [], [], []
    for index in list(pending):
        header, cells = table.headers[index], pending.pop(index)
        cells = cells if isinstance(timeline.rows, slice) else cells.take(timeline.rows)
        is_declared = bool({normalize_key(header), str(index + 1)} & declared_sources)
        role = None if is_declared else detect_key_role(header, cells)
        if role and not is_batch:
            check_series_count(table.name, cells, timeline.seconds)
        if cells.null_count == len(cells):
            skip_reasons[index] = "empty"
        elif role and not is_batch and (key := parse_key_column(index, role, cells)):
            keys.append(key)
        elif (role and is_batch) or (not is_declared and "counter" in get_roles(header)):
            skip_reasons[index] = "counter"
        elif column := _parse_column(table, index, cells, options):
            is_recognized = (
                is_declared
                or is_batch
                or parse_header(header).has_subject
                or bool(get_roles(header) & {"value", "state"})
            )
            if _is_all_missing(column.values):
                skip_reasons[index] = "empty"
            elif _is_row_counter(column.values) and (
                not is_recognized or (not is_declared and _is_titled_index(index, column, options))
            ):
                skip_reasons[index] = "counter"
            else:
                numeric_columns[index] = column
                if not is_recognized and not get_roles(header):
                    unrecognized_indices.append(index)
        elif (
            not is_batch and (key := parse_key_column(index, None, cells)) and identifies_series(key, timeline.seconds)
        ):
            keys.append(key)
        else:
            skip_reasons[index] = "text"
            text_columns.append(cells)
    if not is_batch and all(len(key.categories) == 1 for key in keys):
        for cells in text_columns:
            check_series_count(table.name, cells, timeline.seconds)
    if len(numeric_columns) > 1 and all(len(key.categories) == 1 for key in keys):
        for index in unrecognized_indices:
            if key := parse_numeric_key_column(index, numeric_columns[index].values, timeline.seconds):
                del numeric_columns[index]
                keys.append(key)
                break
    return numeric_columns, keys, skip_reasons


def _explain_time_column(timed: TimedTable, index: int) -> SkipReason:
    """Return why a column that looks like dates or times is skipped. A version such as 1.2.10 looks like a date."""
    header, cells = timed.table.headers[index], timed.table.columns[index]
    if index in timed.time_columns.used_indices:
        return "time"
    is_named_time = parse_header(header).tags & {"time", "secondary_time"} or get_roles(header)
    return "other_time" if is_named_time or len(factorize_cells(cells[:SAMPLE_SIZE])[0]) > 5 else "counter"


def _is_titled_index(index: int, column: NumericColumn, options: ReadOptions) -> bool:
    """Return whether a counter is the row numbers, over which some loggers write their own name."""
    is_exact = len(column.values) > 10 and bool((np.abs(np.diff(column.values)) == 1).all())
    return index == 0 and is_exact and options.input_kind is InputKind.LOG


def _select_sensor_values(table: Table, numeric_columns: dict[int, NumericColumn], row_count: int) -> FloatArray:
    """Return the values of the first column that has a subject, or NaN."""
    columns = (column for index, column in numeric_columns.items() if parse_header(table.headers[index]).has_subject)
    return next((column.values for column in columns), np.broadcast_to(np.nan, row_count))


def _get_base_unit(tags: frozenset[str]) -> str | None:
    """Return cloche's unit for a header's quantity, if a table can state that unit apart from the header."""
    if "temp" in tags:
        return "°C"
    if tags & {"direction", "other", *FAMILY_TAGS}:
        return None
    return "m/s" if "wind" in tags else "mm" if "rain" in tags else None


def _parse_column(table: Table, index: int, cells: Cells, options: ReadOptions) -> NumericColumn | None:
    header = table.headers[index]
    tags = parse_header(header).tags
    source = Message("logs.column_in_file", file=table.name, column=header or index + 1)
    is_below_thousand = bool(tags & {"temp", "humidity"})
    column = parse_numbers(cells, source, table.decimal_mark, options.decimal_mark, is_below_thousand)
    return column or (parse_compass_points(cells) if "direction" in tags else None)


def _find_value_column(table: Table, numeric_columns: dict[int, NumericColumn], keys: list[KeyColumn]) -> int | None:
    """Return the index of a long table's value column, or None for a wide table."""
    if not numeric_columns or any(parse_header(table.headers[index]).has_subject for index in numeric_columns):
        return None
    if sum(key.role == "unit" and key.index - 1 in numeric_columns for key in keys) > 1:
        return None
    candidates = [
        index for role in ("value", "state") for index in numeric_columns if role in get_roles(table.headers[index])
    ]
    if candidates and (keys or len(numeric_columns) == 1):
        return candidates[0]
    keys_have_subjects = any(parse_header(category).has_subject for key in keys for category in key.categories)
    return next(iter(numeric_columns)) if keys_have_subjects and len(numeric_columns) == 1 else None


def _apply_unit_columns(table: Table, numeric_columns: dict[int, NumericColumn], keys: list[KeyColumn]) -> None:
    """Apply each unit column of a wide table to the readings on its left. The unit may be all that identifies them.

    A column of unit systems applies to all readings whose header states no unit.
    """
    for key in keys:
        index = key.index - 1
        if key.role == "unit" and any(systems := _parse_unit_systems(table.headers[key.index], key.categories)):
            for index, column in numeric_columns.items():
                header = parse_header(table.headers[index])
                units = [units_by_base.get(_get_base_unit(header.tags)) for units_by_base in systems]
                if any(units) and header.unit is None:
                    annotations = np.array(list(map(encode_unit, units)), np.int8)
                    numeric_columns[index] = NumericColumn(column.values, annotations[key.codes])
        elif key.role == "unit" and index in numeric_columns:
            annotations = np.array([encode_unit(find_unit(category)) for category in key.categories], np.int8)
            numeric_columns[index] = NumericColumn(numeric_columns[index].values, annotations[key.codes])
            if len(key.categories) == 1 and not parse_header(table.headers[index]).has_subject:
                table.headers[index] += f" ({key.categories[0]})"


def _parse_unit_systems(header: str, categories: list[str]) -> list[dict[str | None, Unit]]:
    """Return the units of each category that names a unit system, by base unit."""
    keys = (normalize_key(category.removesuffix(".0")) for category in categories)
    systems = (UNIT_SYSTEMS.get(f"{normalize_key(header)} {key}") or UNIT_SYSTEMS.get(key, []) for key in keys)
    return [{unit.base: unit for unit in system} for system in systems]


def _find_table_units(table: Table, keys: list[KeyColumn]) -> dict[str | None, Unit]:
    """Return the units of temperature and wind, by base unit, if the preamble and the unit columns name exactly one."""
    texts = [cell for row in table.preamble[:100] for cell in row[:20] if _UNIT_HINT.search(cell)]
    units = [parse_header(text).unit for text in texts]
    units += [find_unit(category) for key in keys if key.role == "unit" for category in key.categories]
    stated = {base: {unit for unit in units if unit and unit.base == base} for base in ("°C", "m/s")}
    return {base: choices.pop() for base, choices in stated.items() if len(choices) == 1}


def _detect_switches(channels: list[Channel]) -> list[Channel]:
    """Flag a wide table's switches. A table with only switches and an irregular step is an operation log."""
    for channel in channels:
        if parse_header(channel.label).tags & {"light", "co2", "humidity"} and len(channel.values) > 50:
            channel.is_switch |= bool(np.fmax.reduce(channel.values) == 1 and not (channel.values % 1 > 0).any())
    if not channels or not all(channel.is_switch for channel in channels):
        return channels
    steps, typical_step = np.diff(channels[0].seconds), estimate_step(channels[0].seconds)
    if len(steps) > 10 and (np.abs(steps - typical_step) <= typical_step / 8).mean() > 0.7:
        return channels
    for channel in channels:
        channel.seconds, channel.values = channel.drop_missing()
        channel.is_on_change = True
    return channels


def _is_state_log(timed: TimedTable, value_index: int) -> bool:
    """Return whether the headers of a long table show that it records state changes, as Home Assistant's do."""
    headers = timed.table.headers
    time_keys = (normalize_key(headers[index]) for index in timed.time_columns.used_indices)
    has_change_times = any(key.startswith(("lastchanged", "lastupdated")) for key in time_keys)
    return has_change_times or "state" in get_roles(headers[value_index])


def _is_logged_on_change(channel: Channel) -> bool:
    """Return whether a coarsely quantized series never repeats a value, and often skips a step."""
    if len(channel.values) < 50 or (np.diff(channel.values) == 0).mean() > 0.005:
        return False
    is_quantized = len(np.unique(channel.values)) < len(channel.values) / 2
    return is_quantized and bool((np.diff(channel.seconds) > 1.5 * estimate_step(channel.seconds)).mean() > 0.1)


def _is_all_missing(values: FloatArray) -> bool:
    # Testing the first value avoids a scan of nearly every column.
    return bool(np.isnan(values[0]) and np.isnan(values).all())


def _is_row_counter(values: FloatArray) -> bool:
    if len(values) <= 2 or abs(values[1] - values[0]) != 1:
        return False
    has_unit_steps = (np.abs(np.diff(values)) == 1).mean() > 0.9
    return bool(has_unit_steps and np.nanmax(values) - np.nanmin(values) > 0.8 * len(values) - 1)
