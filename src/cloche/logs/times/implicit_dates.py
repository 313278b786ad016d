"""Dates for rows that have only a clock time, taken from a row above or from a title."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from cloche.arrays import BoolArray
from cloche.durations import DAY_S, HOUR_S
from cloche.errors import InputError
from cloche.logs.files.cells import factorize_cells
from cloche.logs.files.table import Cells, Table, extract_title
from cloche.logs.notes import Notes
from cloche.logs.times.formats import cast_to_text
from cloche.logs.times.parsing import CLOCK_PATTERN, ParsedTimes, parse_datetimes
from cloche.messages import Message

_MIDNIGHT = r"[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)$"
_DITTO_MARK = r"^(\PN?|同上|''|,,)$"
_DATE_IN_TITLE = re.compile(r"(?<!\d)(20\d\d)(?:[-_./年](\d\d?)[-_./月](\d\d?)|(\d\d)(\d\d))(?!\d)")


def mask_ditto_marks(texts: Cells) -> Cells:
    """Return `texts` with null for each cell that is blank or a ditto mark."""
    unique_texts, codes = factorize_cells(texts)
    return pc.if_else(pc.match_substring_regex(unique_texts, _DITTO_MARK), None, unique_texts).take(codes)


def is_sparse_date_column(cells: Cells, sample: list[str]) -> bool:
    """Return whether a column of midnights only marks each day's first row, as opposed to a daily log's times."""
    are_midnights = all(re.search(_MIDNIGHT, cell) for cell in sample)
    return are_midnights and bool(mask_ditto_marks(cast_to_text(cells)).null_count > len(cells) / 3)


def combine_date_and_clock(dates: Cells | str, clocks: Cells) -> ParsedTimes:
    return parse_datetimes(pc.binary_join_element_wise(dates, clocks, " "))


def parse_with_date_column(dates: Cells, clocks: Cells) -> ParsedTimes:
    """Parse a date column and a clock column. A row without a date has that of the row above."""
    unique_dates, codes = factorize_cells(dates)
    dates = mask_ditto_marks(pc.replace_substring_regex(unique_dates, _MIDNIGHT, "")).take(codes)
    times = combine_date_and_clock(pc.fill_null_forward(dates), clocks)
    return _apply_midnight_rollovers(times, np.asarray(dates.is_valid())) if dates.null_count else times


def parse_with_inline_dates(texts: Cells) -> ParsedTimes | None:
    """Parse a clock column in which each day's first cell includes its date, or follows a cell that is its date."""
    dates = pc.utf8_trim(pc.replace_substring_regex(texts, CLOCK_PATTERN, " ", max_replacements=1), " T")
    dates = pc.if_else(pc.match_substring_regex(dates, r"\d\D+\d"), dates, None)
    if not dates[:3].drop_null():
        return None
    # A row that contains only a date gets a null clock time, which excludes it from the timeline.
    return parse_with_date_column(dates, pc.struct_field(pc.extract_regex(texts, f"(?P<all>{CLOCK_PATTERN})"), "all"))


def parse_with_title_date(table: Table, clocks: Cells, notes: Notes) -> ParsedTimes | None:
    """Parse one day's clock times, with the date in the preamble or else in the name of the sheet or file."""
    for title in (" ".join(cell for row in table.preamble for cell in row), extract_title(table.name), table.name):
        if dates := {"-".join(filter(None, groups)) for groups in _DATE_IN_TITLE.findall(title)}:
            times = combine_date_and_clock(min(dates), clocks)
            seconds = times.to_seconds("ymd")
            steps = np.diff(seconds[~np.isnan(seconds)])
            if len(dates) > 1 or not len(steps) or (np.abs(steps) > DAY_S / 2).any():
                return None
            notes.add("assumed_date", Message("logs.date_from_title", file=table.name, date=min(dates)))
            return times
    return None


def check_rollovers(name: str, times: ParsedTimes, date_order: str, notes: Notes) -> None:
    """Note the dates that were inferred from a midnight rollover, and raise if any of them is ambiguous."""
    if times.rollover_rows is None or not len(times.rollover_rows):
        return
    timestamps = times.to_seconds(date_order)[times.rollover_rows].astype("datetime64[s]")
    dates = timestamps.astype("datetime64[D]")
    one_day = np.timedelta64(1, "D")
    # Rows that span less than a day are one night, which needs no second date.
    is_ambiguous = (abs(timestamps[:, 1] - timestamps[:, 0]) >= one_day) & (abs(dates[:, 2] - dates[:, 1]) > one_day)
    if is_ambiguous.any():
        date, _, next_date = dates[is_ambiguous][0]
        raise InputError("logs.ambiguous_rollover", file=name, date=str(date), next_date=str(next_date))
    message = Message("logs.date_from_rollover", file=name, date=str(dates[0, 0]), next_date=str(dates[0, 1]))
    notes.add("forgotten_date", message, len(dates))


def _apply_midnight_rollovers(times: ParsedTimes, has_date: BoolArray) -> ParsedTimes:
    """Advance the date where the clock wraps around without a new date, provided that this sorts all rows."""
    for date_order in times.dates_by_order if has_date.sum() > 1 else ():
        seconds = times.to_seconds(date_order)
        rows = np.flatnonzero(~np.isnan(seconds))
        starts_date = np.diff(np.cumsum(has_date)[rows], prepend=-1) > 0
        steps = np.diff(seconds[rows], prepend=seconds[rows[:1]])
        direction = np.sign(np.sign(steps).sum())  # -1 if the newest row is first.
        wrap_counts = np.cumsum((direction * steps < -DAY_S / 4) & ~starts_date)
        shifts = np.zeros(len(seconds))
        shifts[rows] = direction * DAY_S * (wrap_counts - np.maximum.accumulate(np.where(starts_date, wrap_counts, 0)))
        if shifts.any() and (direction * np.diff((seconds + shifts)[rows]) >= -HOUR_S).all():
            starts = np.flatnonzero(starts_date)
            spans = rows[np.c_[starts, np.r_[starts[1:], len(rows)] - 1, np.r_[starts[1:], len(rows) - 1]]]
            rollover_rows = spans[shifts[spans[:, 1]] != 0]
            return replace(times, clock_seconds=times.clock_seconds + shifts, rollover_rows=rollover_rows)
    return times
