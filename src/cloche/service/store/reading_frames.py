"""The table `readings` in bulk. SQLite concatenates the rows and Arrow parses them, so no Python runs per row."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.json

from cloche.arrays import BoolArray, FloatArray, IntArray
from cloche.service.clock import HOUR_US, MICROSECOND, SECOND_PASS, SECOND_US, HouseClock
from cloche.service.store.database import Connection

_UPLOADED_FLAG = 4
_FLAGS_SQL = f"wall_clock + {_UPLOADED_FLAG} * uploaded"
"""Two columns in one integer, which is faster to fetch."""
_MAX_TIME_US = 2**33 * SECOND_US
"""In the year 2242. A reading dated 9999 would overflow in its conversion to UTC."""
_UNCACHED_DURATION_US = HOUR_US
"""The trigger `count_changed_reading` ignores changes within this of a house's last reading."""


class ReadingFrames(NamedTuple):
    live: pd.DataFrame
    """The readings that were sent by HTTP or MQTT, under their senders' field names, sorted by time."""
    uploaded: pd.DataFrame


class _Rows(NamedTuple):
    times_us: IntArray
    flags: IntArray
    names: list[str]
    columns: FloatArray
    """(field, row), with NaN where a row lacks the field."""

    def select_rows(self, row_indices: IntArray) -> Self:
        """Return the rows at `row_indices`, without the fields that they lack."""
        columns = self.columns.take(row_indices, axis=1)
        has_values = ~np.isnan(columns).all(axis=1)
        names = list(compress(self.names, has_values))
        return type(self)(self.times_us[row_indices], self.flags[row_indices], names, columns[has_values])

    def append_rows(self, later: Self) -> Self:
        names, row_count = list(dict.fromkeys([*self.names, *later.names])), len(self.times_us)
        columns = np.full((len(names), row_count + len(later.times_us)), np.nan)
        columns[: len(self.names), :row_count] = self.columns
        columns[list(map(names.index, later.names)), row_count:] = later.columns
        times_us, flags = np.concatenate([self.times_us, later.times_us]), np.concatenate([self.flags, later.flags])
        return type(self)(times_us, flags, names, columns)


class ReadingCache:
    """The rows of one house that were last loaded, so that the next load parses only the newer ones."""

    def __init__(self) -> None:
        self._rows: _Rows | None = None
        self._edit_count = 0

    def load_rows(self, db: Connection, house_id: int, start_us: int, end_us: int) -> _Rows:
        """Return the rows whose stored time is from `start_us` to `end_us`, of which there is at least one."""
        [edit_count] = db.execute("SELECT edit_count FROM houses WHERE id = ?", (house_id,)).fetchone()
        cached = self._rows
        rows: _Rows | None = None
        if cached is not None and edit_count == self._edit_count and (last_us := int(cached.times_us.max())) <= end_us:
            stop_us = max(start_us, last_us - _UNCACHED_DURATION_US)
            row_indices = np.flatnonzero((start_us <= cached.times_us) & (cached.times_us < stop_us))
            query = "SELECT count(*) FROM readings WHERE house = ? AND time >= ? AND time < ?"
            # No row has been deleted, so an equal count shows that none has been inserted.
            if db.execute(query, (house_id, start_us, stop_us)).fetchone()[0] == len(row_indices):
                rows = cached.select_rows(row_indices).append_rows(_parse_rows(db, house_id, stop_us, end_us))
        self._rows, self._edit_count = rows or _parse_rows(db, house_id, start_us, end_us), edit_count
        return self._rows


def load_latest_times(db: Connection, house_id: int, clock: HouseClock, now_us: int) -> IntArray:
    """Return, sorted and in UTC, the times of all readings after `now_us` and of the last ones before it."""
    times, joined_flags = db.execute(
        f"SELECT group_concat(time), group_concat({_FLAGS_SQL}) FROM readings WHERE house = :house AND time >= "
        "(SELECT coalesce(max(time), 0) FROM readings WHERE house = :house AND time <= :now - :margin) - :margin",
        {"house": house_id, "now": now_us, "margin": _get_max_utc_offset_us(clock)},
    ).fetchone()
    times_us, flags = _parse_integers(times).clip(max=_MAX_TIME_US), _parse_integers(joined_flags)
    if (flags % _UPLOADED_FLAG).any():
        times_us = _to_axis_us(_build_index(replace(clock, is_naive=False), times_us, flags))
    return np.sort(times_us)


def load_reading_frames(
    db: Connection, house_id: int, clock: HouseClock, start_us: int, end_us: int, max_count: int, cache: ReadingCache
) -> ReadingFrames:
    """Load the readings from `start_us` to `end_us` in UTC, or the last `max_count` of them, on the house's clock."""
    margin_us = _get_max_utc_offset_us(clock)
    [min_time_us] = db.execute(
        "SELECT coalesce((SELECT time FROM readings WHERE house = :house AND time BETWEEN :start AND :end "
        "ORDER BY time DESC LIMIT 1 OFFSET :max_count), :start)",
        {"house": house_id, "start": start_us - margin_us, "end": end_us + margin_us, "max_count": max_count},
    ).fetchone()
    rows = cache.load_rows(db, house_id, min_time_us, end_us + margin_us)
    index = _build_index(clock, rows.times_us, rows.flags)
    axis_us, (first_us, last_us) = _to_axis_us(index), _to_axis_us(clock.to_index([start_us, end_us]))
    in_range, is_uploaded = (first_us <= axis_us) & (axis_us <= last_us), rows.flags >= _UPLOADED_FLAG

    def build_frame(row_mask: BoolArray) -> pd.DataFrame:
        row_indices = np.flatnonzero(row_mask)
        row_indices = row_indices[np.argsort(axis_us[row_indices], kind="stable")]
        selected = rows.select_rows(row_indices)
        return pd.DataFrame(selected.columns.T, index[row_indices], selected.names, copy=False)

    return ReadingFrames(build_frame(in_range & ~is_uploaded), build_frame(in_range & is_uploaded))


def _parse_rows(db: Connection, house_id: int, start_us: int, end_us: int) -> _Rows:
    times, flags, json_lines = db.execute(
        f"SELECT group_concat(time), group_concat({_FLAGS_SQL}), CAST(group_concat(fields, char(10)) AS BLOB) "
        "FROM readings WHERE house = ? AND time BETWEEN ? AND ?",
        (house_id, start_us, end_us),
    ).fetchone()
    table: Any = pyarrow.json.read_json(pa.BufferReader(json_lines), pyarrow.json.ReadOptions(use_threads=False))
    columns = np.array([column.to_numpy() for column in table.columns], float)
    return _Rows(_parse_integers(times), _parse_integers(flags), table.column_names, columns)


def _to_axis_us(times: pd.DatetimeIndex) -> IntArray:
    return times.to_numpy("datetime64[us]").view(np.int64)


def _build_index(clock: HouseClock, times_us: IntArray, flags: IntArray) -> pd.DatetimeIndex:
    wall_clock = flags % _UPLOADED_FLAG
    if clock.is_naive or not wall_clock.any():
        return clock.to_index(times_us, wall_clock=clock.is_naive)
    # The vectorized form of `restore_original_time`.
    second_pass = (wall_clock == SECOND_PASS) | ((flags >= _UPLOADED_FLAG) & (times_us % SECOND_US > 0))
    localized = clock.to_index(times_us, wall_clock=True, second_pass=second_pass)
    return localized.where(wall_clock > 0, clock.to_index(times_us))


def _get_max_utc_offset_us(clock: HouseClock) -> int:
    """Return the largest difference between the wall clock and UTC, allowing an hour for daylight saving time."""
    return (abs(datetime.now(clock.zone).utcoffset() or timedelta()) + timedelta(hours=1)) // MICROSECOND


def _parse_integers(comma_separated: str | None) -> IntArray:
    return np.fromstring(comma_separated or "", np.int64, sep=",")
