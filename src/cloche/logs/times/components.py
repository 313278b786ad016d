"""Times that are split into numeric columns: year, month, day, hour and so on."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cloche.durations import DAY_S, HOUR_S
from cloche.logs.files.cells import factorize_cells
from cloche.logs.files.table import Cells, Table
from cloche.logs.notes import Notes
from cloche.logs.times.formats import cast_to_text, parse_time_numbers, sample_cells
from cloche.logs.times.implicit_dates import mask_ditto_marks
from cloche.logs.vocabulary.headers import get_roles
from cloche.messages import Message

DATE_COMPONENTS = ("year", "month", "day", "day_of_year")
_CLOCK_COMPONENTS = ("hour", "minute", "second")
_RANGES = frozendict(
    year=(1990, 2100), month=(1, 12), day=(1, 31), day_of_year=(1, 366), hour=(0, 24), minute=(0, 59), hhmm=(0, 2400)
)
_HEADERLESS_LAYOUTS = (
    ("year", "month", "day", "hour", "minute"),
    ("year", "month", "day", "hhmm"),
    ("year", "day_of_year", "hour", "minute"),
    ("year", "day_of_year", "hhmm"),
)


def find_components(table: Table, samples: dict[int, list[str]]) -> dict[str, int]:
    """Map each component to its column index. Of two columns with the header "mm", the first is the month."""
    indices: dict[str, int] = {}
    for role in (*DATE_COMPONENTS, *_CLOCK_COMPONENTS):
        for index in samples:
            if role in get_roles(table.headers[index]) and index not in indices.values():
                indices.setdefault(role, index)
    if (
        "day" in indices
        and "month" not in indices
        and ("year" in indices or any(cell.isdecimal() and int(cell) > 31 for cell in samples[indices["day"]]))
    ):
        indices["day_of_year"] = indices.pop("day")
    return indices


def infer_components(table: Table) -> dict[str, int]:
    """Map each component to its column index in a table without headers, from the ranges of adjacent columns."""
    samples = [sample_cells(cells) for cells in table.columns[:8]]

    def fits_range(index: int, role: str) -> bool:
        low, high = _RANGES[role]
        sample = samples[index] if index < len(samples) else []
        if role == "minute" and len(set(sample)) > 1 and len(set(samples[index - 1][:3])) == 3:
            return False  # If every row has a new hour, the minute is constant, so this column has readings.
        return bool(sample) and all(cell.isdecimal() and low <= int(cell) <= high for cell in sample)

    for start in range(3):
        for roles in _HEADERLESS_LAYOUTS:
            if all(fits_range(index, role) for index, role in enumerate(roles, start)):
                return {role.replace("hhmm", "hour"): index for index, role in enumerate(roles, start)}
    return {}


def select_main_array(table: Table, notes: Notes) -> Table:
    """Return a headerless table without its infrequent arrays, such as daily summaries.

    A mixed-array logger starts each row with the number of its array, and each array has its own columns.
    """
    if any(table.headers) or infer_components(table).get("year") != 1:
        return table
    arrays, codes = factorize_cells(table.columns[0])
    row_counts = np.bincount(codes)
    is_main = 1.5 * row_counts > row_counts.max()
    if is_main.all():
        return table
    skipped, count = arrays.filter(pa.array(~is_main)).to_pylist()[:10], int(row_counts[~is_main].sum())
    notes.add("bad_rows", Message("logs.skipped_arrays", file=table.name, count=count, arrays=skipped), count)
    return replace(table, columns=[cells.filter(pa.array(is_main[codes])) for cells in table.columns])


def assemble_dates(table: Table, indices: dict[str, int]) -> Cells:
    """Return each row's date as text, or null where its day is blank. Years and months are forward-filled."""

    def read_component(role: str) -> Cells:
        texts = mask_ditto_marks(cast_to_text(table.columns[indices[role]]))
        return texts if role == "day" else pc.fill_null_forward(texts)

    if {"month", "day"} <= set(indices):
        # This separator makes the date parser take the first number as the year.
        return pc.binary_join_element_wise(*map(read_component, ("year", "month", "day")), "年")
    years = pd.to_datetime(read_component("year").to_pandas(), format="%Y", errors="coerce")
    days = pd.Series(parse_time_numbers(table, indices["day_of_year"]))
    dates = years + pd.to_timedelta(days.where(days.between(1, 366.999)) // 1 - 1, unit="D")
    return pc.cast(pc.cast(pa.array(dates), pa.date32()), pa.string())


def assemble_clock_times(table: Table, indices: list[int]) -> Cells:
    """Return clock times as text, from the hour, minute and second columns at `indices`.

    A single column may contain hours, HH.MM, HHMM, HHMMSS or fractions of a day.
    """
    first_column = table.columns[indices[0]]
    if len(indices) == 1 and any(re.search("(?i)[ap]m|[h时時点點시]", cell) for cell in sample_cells(first_column)):
        return cast_to_text(first_column)
    first, *others = (parse_time_numbers(table, index) for index in indices)
    max_value = np.nanmax(first, initial=0)
    hundredths = np.round(first[~np.isnan(first)] % 1 * 100, 3)
    decimals_are_minutes = (hundredths < 60).all() and (hundredths % 25).any() and not (hundredths % 1).any()
    if not others and 1 < max_value <= 24 and decimals_are_minutes:
        seconds = first // 1 * HOUR_S + first % 1 * 6000  # 14.30 means 14:30.
    elif others or 1 < max_value <= 24:
        seconds = np.array([HOUR_S, 60, 1][: len(indices)]) @ np.array([first, *others])
    elif max_value <= 1:
        seconds = first * DAY_S
    else:
        hhmmss = first * 100 if max_value <= 2400 else first
        minutes = hhmmss // 100 % 100
        seconds = np.where(minutes < 60, hhmmss // 1e4 * HOUR_S + minutes * 60 + hhmmss % 100, -1)
    is_valid = (seconds >= 0) & (seconds <= DAY_S)
    rounded = np.round(np.where(is_valid, seconds, 0)).astype(int)
    fields = (rounded // HOUR_S, rounded // 60 % 60, rounded % 60)
    return pc.binary_join_element_wise(*(pa.array(field, mask=~is_valid).cast(pa.string()) for field in fields), ":")
