"""Reading plans and prices from CSV files whose first column gives the time from which each row holds."""

import csv
import os
import re
from collections.abc import Iterable
from datetime import datetime, time, timedelta

import pandas as pd

from cloche.errors import InputError
from cloche.models.serialization.container import read_file

MAX_FILE_BYTES = 5_000_000
REPEATED_DAYS = range(-1, 9)
"""The days, counted from the forecast's start, on which a file with times of day repeats."""

_TIME_OF_DAY = re.compile(r"\d?\d:\d\d")


def read_plan(path: str | os.PathLike[str], start: pd.Timestamp) -> pd.DataFrame:
    """Return the plan in the file, with its values as text. Times without an offset are on the clock of `start`.

    Times are ISO 8601, or all of them are times of day such as `18:00`, which repeat every day.
    """
    header, *rows = _read_rows(path)
    texts = [row[0] for row in rows]
    table = pd.DataFrame([row[1:] for row in rows], texts, [name.lower() for name in header[1:]], dtype=object)
    try:
        if all(map(_TIME_OF_DAY.fullmatch, texts)):
            return repeat_daily(table, start)
        return table.set_axis(_convert_times(map(datetime.fromisoformat, texts), start))
    except ValueError as error:
        raise InputError("plans.invalid_time", reason=str(error)).add_source(path) from error


def repeat_daily(table: pd.DataFrame, start: pd.Timestamp) -> pd.DataFrame:
    """Return `table`, which is indexed by times of day such as `18:00`, repeated on the days around `start`."""
    days = [start.date() + timedelta(days=offset) for offset in REPEATED_DAYS]
    times = [datetime.combine(day, time.fromisoformat(text.zfill(5))) for day in days for text in table.index]
    repeated = pd.concat([table] * len(days)).set_axis(pd.DatetimeIndex(times)).sort_index(kind="stable")
    index = _convert_times(repeated.index, start)
    # Times in the hour that daylight saving time skips all move to its end, where only the last of them holds.
    is_superseded = index.duplicated(keep="last") & ~repeated.index.duplicated(keep="last")
    return repeated.set_axis(index)[~is_superseded]


def read_prices(path: str | os.PathLike[str], start: pd.Timestamp) -> pd.Series:
    """Return the prices in a file of two columns, whose times are as in a plan."""
    table = read_plan(path, start)
    if table.shape[1] != 1:
        raise InputError("plans.invalid_price_file").add_source(path)
    prices = pd.to_numeric(table.iloc[:, 0], errors="coerce")
    if prices.isna().any():
        raise InputError("plans.invalid_price_file").add_source(path)
    return prices


def _read_rows(path: str | os.PathLike[str]) -> list[list[str]]:
    if os.path.isfile(path) and os.path.getsize(path) > MAX_FILE_BYTES:  # noqa: PTH113, PTH202 - these never raise here
        raise InputError("plans.file_too_large", max_megabytes=MAX_FILE_BYTES // 10**6).add_source(path)
    lines = read_file(path).decode("utf-8-sig", "replace").splitlines()
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines) if any(row)]
    except csv.Error:
        rows = []
    # A first row that starts with a digit is data, which would be lost as the header.
    if len(rows) < 2 or len({*map(len, rows)}) > 1 or len(rows[0]) < 2 or rows[0][0][:1].isdigit():
        raise InputError("plans.invalid_file").add_source(path)
    return rows


def _convert_times(times: Iterable[datetime], start: pd.Timestamp) -> pd.DatetimeIndex:
    return pd.DatetimeIndex([_convert_time(pd.Timestamp(value), start) for value in times], name="time")


def _convert_time(value: pd.Timestamp, start: pd.Timestamp) -> pd.Timestamp:
    if value.tz is None:
        return value.tz_localize(start.tz, ambiguous=True, nonexistent="shift_forward")
    return value if start.tz is None else value.tz_convert(start.tz)
