"""Building a table's timeline from its parsed times: UTC offsets, daylight saving time and row order."""

import re
from dataclasses import dataclass
from datetime import timezone, tzinfo
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from cloche.arrays import FloatArray, IntArray
from cloche.durations import DAY_S, HOUR_S
from cloche.errors import InputError
from cloche.logs.files.cells import CellType, classify_cell
from cloche.logs.files.table import Table
from cloche.logs.notes import Notes
from cloche.logs.options import InputKind, ReadOptions
from cloche.logs.times.detection import TimeColumns
from cloche.logs.times.swapped_dates import restore_swapped_dates
from cloche.logs.times.twelve_hour_clock import resolve_twelve_hour_clock
from cloche.logs.timestamps import build_fixed_zone, build_index, build_timestamp, parse_utc_offset
from cloche.logs.vocabulary.text import normalize_key, strip_cell
from cloche.messages import Message, Option

_MIN_TIME_S, _MAX_TIME_S = -2.3e9, 9e9
"""The years 1897 and 2255, in seconds since 1970."""


@dataclass(frozen=True)
class Timeline:
    """The rows of a table that have a valid time, in chronological order."""

    rows: IntArray | slice
    seconds: IntArray
    """Seconds since 1970: in UTC if there is a zone, and on the wall clock otherwise."""
    zone: tzinfo | None


def build_timeline(table: Table, columns: TimeColumns, date_order: str, options: ReadOptions, notes: Notes) -> Timeline:
    all_seconds = columns.times.to_seconds(date_order)
    is_valid = (all_seconds > _MIN_TIME_S) & (all_seconds < _MAX_TIME_S)
    if not is_valid.all():
        _check_rows_without_time(table, columns.used_indices, np.flatnonzero(~is_valid), notes)
    rows = np.flatnonzero(is_valid)
    wall_seconds = all_seconds[is_valid].astype(np.int64)
    clock_cells = table.columns[columns.used_indices[-1]]
    wall_seconds = resolve_twelve_hour_clock(table.name, clock_cells, rows, wall_seconds, notes)
    if (wall_seconds[1:] < wall_seconds[:-1]).sum() > (wall_seconds[1:] > wall_seconds[:-1]).sum():
        rows, wall_seconds = rows[::-1], wall_seconds[::-1]
    is_order_explicit = options.date_order is not None and not options.is_inherited("date_order")
    if options.input_kind is not InputKind.LIVE_BATCH:
        needs_anchor = options.date_order == "ymd" or (is_order_explicit and columns.times.depends_on_date_order)
        wall_seconds = restore_swapped_dates(table.name, wall_seconds, notes, needs_anchor=needs_anchor)

    offsets, zone = _find_utc_offsets(table, columns, rows)
    is_naive = np.ones(len(rows), bool) if offsets is None else np.isnan(offsets)
    seconds = wall_seconds.astype(float) if offsets is None else wall_seconds - offsets
    if options.zone is not None and is_naive.any():
        seconds[is_naive] = _localize_times(table.name, wall_seconds[is_naive], options.zone, notes)
        rows, seconds = rows[~np.isnan(seconds)], seconds[~np.isnan(seconds)]
    elif offsets is None:
        _note_repeated_hours(table.name, wall_seconds, notes)
    elif is_naive.any():
        example = build_timestamp(wall_seconds[is_naive][0], None)
        raise InputError("logs.partly_naive_times", file=table.name, example=example, option=Option("timezone"))
    if not len(rows):
        raise InputError("logs.no_times_in_zone", file=table.name, zone=str(options.zone), option=Option("timezone"))
    zone = options.zone or zone
    if options.until is not None:
        if offsets is not None and options.zone is None and np.ptp(offsets) and isinstance(zone, timezone):
            # A log has the offset of its last row, and `until` changes which row that is.
            is_included = (wall_seconds if options.until.tz is None else seconds) <= options.until.timestamp()
            zone = build_fixed_zone(offsets[is_included][-1]) if is_included.any() else zone
        is_included = seconds <= _convert_until(options.until, zone)
        rows, seconds = rows[is_included], seconds[is_included]
    if (seconds[1:] < seconds[:-1]).any():
        order = np.argsort(seconds, kind="stable")
        rows, seconds = rows[order], seconds[order]
    is_identity = len(rows) == len(all_seconds) and bool((rows[1:] > rows[:-1]).all())
    return Timeline(slice(None) if is_identity else rows, seconds.astype(np.int64), zone)


def _convert_until(until: pd.Timestamp, zone: tzinfo | None) -> float:
    """Return `until` in the seconds of a timeline in `zone`."""
    if until.tz is not None and zone is None:
        raise InputError("logs.until_has_offset", time=str(until), option=Option("timezone"))
    localized = until if until.tz is not None else until.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if pd.isna(localized):
        raise InputError("logs.until_in_clock_change", time=str(until))
    return localized.timestamp()


def _check_rows_without_time(table: Table, time_indices: list[int], rows: IntArray, notes: Notes) -> None:
    """Note or reject those `rows` that contain readings. Ignore blank lines, footers and repeated headers."""
    row_count = len(table.columns[0])
    sampled_rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), 2000)).astype(int)]
    sample = zip(*(column.take(sampled_rows).cast(pa.string()).to_pylist() for column in table.columns), strict=True)
    header_keys = [normalize_key(cell) for cell in table.header_row]
    invalid_times = []
    for row in sample:
        keys = [normalize_key(cell or "") for cell in row]
        types = [classify_cell(cell or "") for cell in row]
        if CellType.NUMBER in types or CellType.TIME in types:
            time_text = " ".join(strip_cell(row[index] or "") for index in time_indices).strip()
            has_readings = any(
                cell_type is not CellType.EMPTY for index, cell_type in enumerate(types) if index not in time_indices
            )
            if has_readings and (re.search(r"\d", time_text) or time_text.lower() in ("", "nan")):
                invalid_times.append(time_text)
        elif (
            set(keys) & set(header_keys) - {""}
            and types.count(CellType.TEXT) > 1
            and keys[: len(header_keys)] != header_keys
        ):
            raise InputError("logs.second_header_row", file=table.name, headers=", ".join(filter(None, row))[:80])
    count = round(len(invalid_times) * len(rows) / len(sampled_rows))
    example = next(filter(None, invalid_times), "")[:40]
    problem = Message("logs.invalid_times", file=table.name, count=count, example=example)
    if len(rows) == row_count or count > max(5, row_count / 10):
        raise InputError("logs.too_many_invalid_times", problem=problem, option=Option("date_order"))
    if count:
        notes.add("bad_times", Message("logs.rows_skipped", problem=problem), count)


def _find_utc_offsets(table: Table, columns: TimeColumns, rows: IntArray) -> tuple[FloatArray | None, tzinfo | None]:
    """Return the UTC offset of each of `rows`, from its cell, its header or the preamble, and the log's zone."""
    if columns.times.utc_offsets is not None and not np.isnan(offsets := columns.times.utc_offsets[rows]).all():
        cells = table.columns[columns.used_indices[0]]
        if pa.types.is_timestamp(cells.type):
            return offsets, cells[:0].to_pandas().dt.tz
        preamble_offset = None if offsets.any() else _find_preamble_offset(table)
        return offsets, build_fixed_zone(preamble_offset or offsets[~np.isnan(offsets)][-1])
    header_offsets = (parse_utc_offset(table.headers[index]) for index in columns.used_indices)
    offset = next((offset for offset in header_offsets if offset is not None), _find_preamble_offset(table))
    return (None, None) if offset is None else (np.full(len(rows), float(offset)), build_fixed_zone(offset))


def _find_preamble_offset(table: Table) -> int | None:
    """Return the `utc_offset_seconds` that Open-Meteo writes above its table, or None."""
    for names, values in pairwise(table.preamble):
        for name, value in zip(names, values, strict=False):
            is_offset = normalize_key(name) == "utcoffsetseconds" and re.fullmatch(r"-?\d{1,5}", value)
            if is_offset and abs(int(value)) < DAY_S:
                return int(value)
    return None


def _localize_times(name: str, wall_seconds: IntArray, zone: tzinfo, notes: Notes) -> FloatArray:
    """Convert wall-clock times, in the order they were logged, to UTC seconds. Nonexistent times become NaN."""
    index = build_index(wall_seconds, None)

    def convert_to_utc(is_dst: bool) -> FloatArray:
        localized = index.tz_localize(zone, ambiguous=np.full(len(index), is_dst), nonexistent="NaT")
        return np.where(localized.isna(), np.nan, localized.as_unit("s").to_numpy("datetime64[s]").astype(np.int64))

    as_dst, as_standard = convert_to_utc(is_dst=True), convert_to_utc(is_dst=False)
    seconds, second_pass = np.minimum(as_dst, as_standard), np.maximum(as_dst, as_standard)
    ambiguous_rows = np.flatnonzero(second_pass > seconds)
    duplicates_are_common = len(wall_seconds) > 6 and (np.diff(wall_seconds) == 0).mean() > 0.3
    for run in np.split(ambiguous_rows, np.flatnonzero(np.diff(ambiguous_rows) > 1) + 1):
        steps = np.diff(wall_seconds[run])
        if (steps < 0).any():
            seconds[run[steps.argmin() + 1 :]] = second_pass[run[steps.argmin() + 1 :]]
        elif not duplicates_are_common:
            seconds[run[1:][steps == 0]] = second_pass[run[1:][steps == 0]]
    if count := int(np.isnan(seconds).sum()):
        problem = Message("logs.nonexistent_times", file=name, count=count, zone=str(zone))
        notes.add("bad_times", Message("logs.nonexistent_times_skipped", problem=problem), count)
    return seconds


def _note_repeated_hours(name: str, wall_seconds: IntArray, notes: Notes) -> None:
    """Note where naive times go back by an hour at night, as at the end of daylight saving time."""
    steps = np.diff(wall_seconds)
    typical_step = float(np.median(steps[:1000])) if len(steps) else 0
    if not typical_step:
        return
    backward_rows = np.flatnonzero(steps <= 0 if (steps == 0).sum() < len(steps) / 20 else steps < 0)
    starts = [
        wall_seconds[row + 1]
        for row in backward_rows
        if abs(steps[row] + HOUR_S - typical_step) <= typical_step / 2 and wall_seconds[row + 1] % DAY_S < 4 * HOUR_S
    ]
    if starts:
        start = build_timestamp(starts[0], None)
        message = Message("logs.repeated_hour", file=name, start=start, option=Option("timezone"))
        notes.add("repeated_hour", message, len(starts))
