"""Building the timelines of all tables, and checking that they can be combined."""

from typing import NamedTuple

from cloche.arrays import IntArray
from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.logs.files.table import NoTableError, Table
from cloche.logs.notes import Notes
from cloche.logs.options import InputKind, ReadOptions
from cloche.logs.times.components import select_main_array
from cloche.logs.times.detection import TimeColumns, find_time_columns
from cloche.logs.times.implicit_dates import check_rollovers
from cloche.logs.times.issue_times import find_issue_times
from cloche.logs.times.parsing import infer_date_order
from cloche.logs.times.side_by_side import split_side_by_side
from cloche.logs.times.swapped_dates import note_scattered_dates
from cloche.logs.times.timeline import Timeline, build_timeline
from cloche.logs.timestamps import build_timestamp
from cloche.messages import Message, Option


class TimedTable(NamedTuple):
    table: Table
    time_columns: TimeColumns
    date_order: str
    timeline: Timeline
    issue_seconds: IntArray | None
    """For each row of the timeline of a weather forecast."""


def align_tables(tables: list[Table], options: ReadOptions, notes: Notes) -> list[TimedTable]:
    """Return the tables that have rows up to `options.until`, with their timelines."""
    detected = _detect_time_columns(tables, options, notes)
    timed_tables = []
    for table, columns in detected:
        date_order = _resolve_date_order(table, columns, detected, options)
        check_rollovers(table.name, columns.times, date_order, notes)
        timeline = build_timeline(table, columns, date_order, options, notes)
        if len(timeline.seconds):
            is_forecast = options.input_kind is InputKind.WEATHER
            issue_seconds = find_issue_times(table, columns, date_order, timeline) if is_forecast else None
            timed_tables.append(TimedTable(table, columns, date_order, timeline, issue_seconds))
    if not timed_tables:
        raise InputError("logs.until_before_start", time=str(options.until), file=tables[0].name)
    _check_zones(timed_tables, options)
    note_scattered_dates([timed.timeline.seconds for timed in timed_tables], notes)
    return timed_tables


def _check_zones(timed_tables: list[TimedTable], options: ReadOptions) -> None:
    aware_names = [timed.table.name for timed in timed_tables if timed.timeline.zone is not None]
    naive_names = [timed.table.name for timed in timed_tables if timed.timeline.zone is None]
    if aware_names and naive_names:
        option = Option("timezone", "Asia/Shanghai")
        raise InputError("logs.partly_naive_files", aware_file=aware_names[0], naive_file=naive_names[0], option=option)
    if options.until is not None and options.until.tz is None:
        end = max(timed.timeline.seconds[-1] for timed in timed_tables)
        zones = (timed.timeline.zone for timed in timed_tables if timed.timeline.seconds[-1] > end - DAY_S)
        if len({build_timestamp(end, zone).utcoffset() for zone in zones}) > 1:
            raise InputError("logs.until_with_several_zones", time=str(options.until), option=Option("timezone"))


def _detect_time_columns(tables: list[Table], options: ReadOptions, notes: Notes) -> list[tuple[Table, TimeColumns]]:
    """Skip a table without times, such as daily totals, if its workbook or archive has another with times."""
    detected, failures = [], []
    for table in [part for sheet in tables for part in split_side_by_side(select_main_array(sheet, notes))]:
        try:
            detected.append((table, find_time_columns(table, options, notes)))
        except NoTableError as error:
            failures.append((table, error))
    for table, failure in failures:
        if table.container is None or all(other.container != table.container for other, _ in detected):
            raise failure
        notes.add("skipped_sheet", Message("logs.skipped_without_table", file=table.name))
    return detected


def _resolve_date_order(
    table: Table, columns: TimeColumns, detected: list[tuple[Table, TimeColumns]], options: ReadOptions
) -> str:
    """Use the explicit option, the table's dates, its header, tables with equal headers, or else the previous log."""
    if options.date_order and not options.is_inherited("date_order"):
        return options.date_order
    date_order = (
        infer_date_order([columns.times])
        or _find_header_date_order(table, columns)
        or infer_date_order(
            [other_columns.times for other, other_columns in detected if other.headers == table.headers]
        )
        or options.date_order
        or options.previous_log.date_order
    )
    if date_order is None:
        example, option = columns.times.ambiguous_example, Option("date_order", "dmy")
        raise InputError("logs.ambiguous_date_order", file=table.name, example=example, option=option)
    return date_order


def _find_header_date_order(table: Table, columns: TimeColumns) -> str | None:
    """Return the date order that a header such as "Date (dd/mm/yyyy)" states, or None."""
    header = "".join(table.headers[index] for index in columns.used_indices).lower()
    date_order = "".join(sorted("dmy", key=lambda letter: header.find(letter * 2)))
    is_stated = all(letter * 2 in header for letter in "dmy") and date_order in columns.times.dates_by_order
    return date_order if is_stated else None
