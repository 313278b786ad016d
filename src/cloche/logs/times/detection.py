"""Detecting which columns of a table contain the time of each row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cloche.errors import InputError
from cloche.logs.files.table import Cells, NoTableError, NoTimeOfDayError, Table
from cloche.logs.notes import Notes
from cloche.logs.options import ReadOptions
from cloche.logs.times.components import (
    DATE_COMPONENTS,
    assemble_clock_times,
    assemble_dates,
    find_components,
    infer_components,
)
from cloche.logs.times.formats import TimeFormat, cast_to_text, detect_time_format, parse_timestamp_column, sample_cells
from cloche.logs.times.implicit_dates import (
    combine_date_and_clock,
    is_sparse_date_column,
    parse_with_date_column,
    parse_with_inline_dates,
    parse_with_title_date,
)
from cloche.logs.times.local_clock import convert_to_local_clock
from cloche.logs.times.parsing import ParsedTimes, infer_date_order
from cloche.logs.timestamps import parse_utc_offset
from cloche.logs.vocabulary.headers import get_roles, parse_header
from cloche.logs.vocabulary.terms import AM_WORDS, PM_WORDS
from cloche.logs.vocabulary.text import normalize_key
from cloche.messages import Option

_MERIDIEM_KEYS = frozenset(map(normalize_key, [*AM_WORDS, *PM_WORDS, "a", "p"]))


@dataclass(frozen=True)
class TimeColumns:
    times: ParsedTimes
    used_indices: list[int]
    """The columns that `times` were parsed from."""
    all_indices: set[int]
    """All columns that contain times, and therefore no readings."""


@dataclass(frozen=True)
class _Candidates:
    """The columns of a table that may contain the time, by column index."""

    table: Table
    samples: dict[int, list[str]]
    formats: dict[int, TimeFormat]
    components: dict[str, int]

    @classmethod
    def from_table(cls, table: Table, declared_indices: list[int]) -> Self:
        samples = {index: sample_cells(table.columns[index]) for index in declared_indices or _list_candidates(table)}
        formats = {}
        for index, sample in samples.items():
            time_format = detect_time_format(table.headers[index], sample, is_declared=bool(declared_indices))
            if time_format is TimeFormat.DATETIME and is_sparse_date_column(table.columns[index], sample):
                formats[index] = TimeFormat.DATE
            elif time_format:
                formats[index] = time_format
        if not declared_indices and {TimeFormat.DATETIME, TimeFormat.DATE} & set(formats.values()):
            # If the table has text dates, an increasing number without a time header is a cumulative meter.
            formats = {
                index: time_format
                for index, time_format in formats.items()
                if time_format is not TimeFormat.NUMERIC or parse_header(table.headers[index]).is_time
            }
        remaining = {index: sample for index, sample in samples.items() if sample and index not in formats}
        components = find_components(table, remaining) if formats or any(table.headers) else infer_components(table)
        return cls(table, samples, formats, components)

    @property
    def has_date_components(self) -> bool:
        roles = set(self.components)
        return "year" in roles and ("day_of_year" in roles or {"month", "day"} <= roles)

    def exclude_columns(self, indices: list[int]) -> Self:
        samples = {index: sample for index, sample in self.samples.items() if index not in indices}
        formats = {index: self.formats[index] for index in samples if index in self.formats}
        return replace(self, samples=samples, formats=formats)

    def select_column(self, *formats: TimeFormat) -> int | None:
        """Return the column in one of `formats` that has the readings' times, and not a sunrise or a planting date."""
        unique_counts = {
            index: len(set(self.samples[index])) for index in self.formats if self.formats[index] in formats
        }
        threshold = 0.7 * max(unique_counts.values(), default=0)
        return max(
            unique_counts,
            key=lambda index: (unique_counts[index] > threshold, *_rank_header(self.table.headers[index])),
            default=None,
        )


def find_time_columns(table: Table, options: ReadOptions, notes: Notes) -> TimeColumns:
    """Parse the time of each row from one column, or from a date and a clock time in several."""
    candidates = _Candidates.from_table(table, _list_declared_columns(table, options))
    columns = _parse_single_column(candidates) or _parse_multiple_columns(candidates, notes)
    local = _parse_local_columns(candidates, columns) if options.zone is None else None
    return local if local and (not options.prefer_utc or _has_utc_offset(table, local)) else columns


def _parse_single_column(candidates: _Candidates) -> TimeColumns | None:
    """Parse the best column of complete timestamps. Return None if separate date and clock columns are better."""
    table, samples = candidates.table, candidates.samples
    index = candidates.select_column(TimeFormat.DATETIME, TimeFormat.NUMERIC)
    if index is None:
        return None
    if (clock_index := candidates.select_column(TimeFormat.CLOCK)) is not None:
        has_date_column = candidates.select_column(TimeFormat.DATE) is not None
        is_coarser = 2 * len(set(samples[index])) <= len(set(samples[clock_index]))
        if is_coarser or (has_date_column and not _is_reading_time(table.headers[index])):
            return None
    # "HR" also means humidity and "min" a minimum, so a component counts only if the larger ones are present.
    component_indices = {
        component_index
        for role, component_index in candidates.components.items()
        if candidates.has_date_components or (role == "hour" and _are_hours(samples[component_index]))
    }
    times = parse_timestamp_column(table, index, candidates.formats[index])
    return TimeColumns(times, [index], {*candidates.formats, *component_indices})


def _parse_multiple_columns(candidates: _Candidates, notes: Notes) -> TimeColumns:
    table, components = candidates.table, candidates.components
    if (date_index := candidates.select_column(TimeFormat.DATE)) is not None:
        date_indices, dates = [date_index], cast_to_text(table.columns[date_index])
    elif candidates.has_date_components:
        date_indices = [components[role] for role in DATE_COMPONENTS if role in components]
        dates = assemble_dates(table, components)
    else:
        return _parse_clock_column(candidates, notes)
    clock_indices, clocks = _find_clock_times(candidates, date_indices)
    if not clock_indices:
        raise NoTimeOfDayError("logs.no_time_of_day", file=table.name, example=dates.drop_null()[0].as_py())
    indices = [*date_indices, *clock_indices]
    return TimeColumns(parse_with_date_column(dates, clocks), indices, {*candidates.formats, *indices})


def _find_clock_times(candidates: _Candidates, date_indices: list[int]) -> tuple[list[int], Cells]:
    """Return the columns that contain the time of day, and each row's clock time as text. Return [] if none do."""
    table, samples, components = candidates.table, candidates.samples, candidates.components
    if (clock_index := candidates.select_column(TimeFormat.CLOCK)) is not None:
        meridiem_indices = [
            index for index, sample in samples.items() if sample and {*map(normalize_key, sample)} <= _MERIDIEM_KEYS
        ]
        indices = [clock_index, *meridiem_indices[:1]]
        return indices, pc.binary_join_element_wise(*(cast_to_text(table.columns[index]) for index in indices), " ")
    numeric_clock_indices = (
        index
        for index in samples
        if index not in date_indices and index not in candidates.formats and parse_header(table.headers[index]).is_time
    )
    if (hour_index := components.get("hour", next(numeric_clock_indices, None))) is None:
        return [], None
    indices = [hour_index, *(components[role] for role in ("minute", "second") if role in components)]
    return indices, assemble_clock_times(table, indices)


def _parse_clock_column(candidates: _Candidates, notes: Notes) -> TimeColumns:
    """Parse a table that has no date column."""
    table, option = candidates.table, Option("columns", "HEADER", key="time")
    if (index := candidates.select_column(TimeFormat.CLOCK)) is None:
        raise NoTableError("logs.no_time_column", file=table.name, option=option)
    clocks = cast_to_text(table.columns[index])
    if times := parse_with_inline_dates(clocks) or parse_with_title_date(table, clocks, notes):
        return TimeColumns(times, [index], set(candidates.formats))
    raise NoTableError("logs.no_dates", file=table.name, option=option)


def _parse_local_columns(candidates: _Candidates, primary: TimeColumns) -> TimeColumns | None:
    """If `primary` is in UTC and other columns repeat it in local time, return those."""
    table, remaining = candidates.table, candidates.exclude_columns(primary.used_indices)
    if not (remaining.formats or remaining.has_date_components) or not _is_utc(table, primary):
        return None
    try:
        secondary, has_dates = _parse_single_column(remaining) or _parse_multiple_columns(remaining, Notes()), True
    except InputError:
        if (index := remaining.select_column(TimeFormat.CLOCK)) is None:
            return None
        clock_times = combine_date_and_clock("1970-01-01", cast_to_text(table.columns[index]))
        secondary, has_dates = TimeColumns(clock_times, [index], set()), False
    if _is_utc(table, secondary):
        return None
    times = convert_to_local_clock(
        primary.times.to_seconds(infer_date_order([primary.times]) or "ymd"),
        secondary.times,
        has_dates=has_dates,
        is_reading_time=_is_reading_time(table.headers[secondary.used_indices[0]]),
    )
    if times is None:
        return None
    return TimeColumns(times, secondary.used_indices, {*primary.all_indices, *secondary.used_indices})


def _has_utc_offset(table: Table, columns: TimeColumns) -> bool:
    if columns.times.utc_offsets is not None:
        return True
    return any(parse_utc_offset(table.headers[index]) is not None for index in columns.used_indices)


def _is_utc(table: Table, columns: TimeColumns) -> bool:
    if columns.times.utc_offsets is None:
        return any(parse_utc_offset(table.headers[index]) == 0 for index in columns.used_indices)
    return not np.nan_to_num(columns.times.utc_offsets).any()


def _list_candidates(table: Table) -> list[int]:
    """Return the indices of all columns, except float columns that clearly contain readings."""
    has_timestamp_column = any(pa.types.is_timestamp(cells.type) for cells in table.columns)
    return [
        index
        for index, (header, cells) in enumerate(zip(table.headers, table.columns, strict=False))
        if not pa.types.is_floating(cells.type)
        or get_roles(header)
        or parse_header(header).is_time
        or not (has_timestamp_column or parse_header(header).has_subject)
    ]


def _list_declared_columns(table: Table, options: ReadOptions) -> list[int]:
    """Return the indices of the columns that the `columns` option names as "time"."""
    return [
        index
        for source in options.columns.get("time", [])
        for index, header in enumerate(table.headers)
        if source == str(index + 1) or (header and normalize_key(source) == normalize_key(header))
    ]


def _is_reading_time(header: str) -> bool:
    """Return whether a column may have the readings' times, and not those of an upload or a daily maximum."""
    return "secondary_time" not in parse_header(header).tags and not parse_header(header).has_subject


def _rank_header(header: str) -> tuple[bool, ...]:
    """Return a sort key that prefers a reading's time to an upload's, and local time to UTC."""
    parsed = parse_header(header)
    return (
        "secondary_time" not in parsed.tags,
        not parsed.has_subject,
        parsed.is_time,
        parse_utc_offset(header) is None,
        not parsed.unknown_words,
    )


def _are_hours(sample: list[str]) -> bool:
    return len(sample) > 20 and all(cell.isdecimal() and int(cell) <= 24 for cell in sample)
