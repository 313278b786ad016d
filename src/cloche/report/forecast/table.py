"""A forecast as a short table."""

import math

import pandas as pd

from cloche.quantities import Kind, list_names
from cloche.report.words import Words

BOUND_SUFFIXES = ("", "_lower", "_upper")
"""The suffixes of a quantity's center and bounds in a forecast's frame."""

_DERIVED_COLUMNS = list_names(Kind.DERIVED)
_ROW_INTERVALS = tuple(pd.Timedelta(minutes=minutes) for minutes in (1, 10, 30, 60, 120, 180, 360, 480))


def select_main_quantities(table: pd.DataFrame) -> list[str]:
    """Return the targets of a forecast's frame, followed by `leaf_vpd` or else `vpd` where the frame has one."""
    columns = [column for column in table.columns if f"{column}_lower" in table]
    if "air_temp" not in columns or "air_rh" not in columns:
        return columns
    targets = [column for column in columns if column not in _DERIVED_COLUMNS]
    return [*targets, "leaf_vpd" if "leaf_vpd" in columns else "vpd"]


def build_summary_table(
    table: pd.DataFrame, columns: list[str], now: pd.Timestamp, max_rows: int, words: Words
) -> tuple[list[str], list[list[str]]]:
    """Return headers and at most `max_rows` rows at round times, with each of `columns` as `18.2 (16.9–19.4)`."""
    times = pd.DatetimeIndex(table.index)
    selection = _select_rows(times, times[0] - now, max_rows)
    rows = []
    for time, row in zip(times[selection], table.iloc[selection].to_dict("records"), strict=True):
        cells = [words.format_time(time, now)]
        for column in columns:
            center, lower, upper = (words.format_value(column, row[column + suffix]) for suffix in BOUND_SUFFIXES)
            cells.append(f"{center} ({format_range(lower, upper)})")
        rows.append(cells)
    return [words("common.time"), *map(words.format_heading, columns)], rows


def format_range(lower: str, upper: str) -> str:
    """Join two numbers with a dash, or with dots if either is negative."""
    return f"{lower}{' … ' if '-' in lower + upper else '–'}{upper}"


def _select_rows(times: pd.DatetimeIndex, step: pd.Timedelta, max_rows: int) -> slice:
    """Select at most `max_rows` evenly spaced rows, aligned to the clock where `step` divides a round interval."""
    strides = [interval // step for interval in _ROW_INTERVALS if not interval % step]
    min_stride = math.ceil(len(times) / max_rows)
    stride = next((stride for stride in strides if stride >= min_stride), min_stride)
    time_of_day_s = (times.hour * 60 + times.minute) * 60
    first_index = int((time_of_day_s % (stride * step).total_seconds())[:stride].argmin())
    return slice(first_index, None, stride)
