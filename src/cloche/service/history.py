"""From a house's stored readings and weather to its log, through the same naming and cleaning as `cloche.read`."""

import math
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from cloche.arrays import BoolArray, FloatArray, IntArray
from cloche.durations import DAY_S, HOUR_S, parse_duration
from cloche.errors import InputError
from cloche.logs import (
    PROBE_SEPARATOR,
    Channel,
    choose_step,
    clean_readings,
    normalize_readings,
    select_primary_channels,
)
from cloche.messages import Message
from cloche.models.model import Model
from cloche.models.physics.record import add_heating
from cloche.quantities import QUANTITIES, TARGETS
from cloche.service.clock import (
    MAX_CLOCK_SKEW_S,
    MICROSECOND,
    SECOND_US,
    HouseClock,
    find_last_plausible_time,
    to_axis_seconds,
)
from cloche.service.errors import convert_to_message
from cloche.service.houses import House, HouseSettings
from cloche.service.ingest.units import strip_unit
from cloche.service.readings import split_sender_field
from cloche.service.sensors import MIN_TAKEOVER_COUNT, is_stray, resolve_field
from cloche.service.store.database import Connection
from cloche.service.store.houses import MAX_HOUSE_COUNT
from cloche.service.store.reading_frames import ReadingCache, load_latest_times, load_reading_frames
from cloche.service.store.sensors import list_sensors
from cloche.service.store.weather import load_weather_history
from cloche.weather.forecast import WeatherRows
from cloche.weather.history import MAX_GAP_S, fill_outdoor_columns, interpolate_short_gaps

_MAX_READING_COUNT = 1_000_000
_STEP_SAMPLE_SIZE = 300
"""The step is detected from this many of the latest readings, so that it follows a logger that is reconfigured."""
_WRONG_UNIT_RANGES = frozendict(air_temp=(45, np.inf), air_rh=(0, 1.05))
"""In cloche's units, no crop's air stays within these ranges for a whole day: they suggest °F, and RH as a fraction."""
_MIN_DAY_COVERAGE = 0.8
"""The fraction of a day that must have readings for the unit to be judged."""
_CONCURRENCY_TOLERANCE_S = HOUR_S // 2
"""Two fields are sent concurrently where their readings are no further apart than this."""


@dataclass(frozen=True)
class History:
    house_id: int
    clock: HouseClock
    readings: pd.DataFrame
    """With cloche's column names and units, at their original times."""
    future_reading_count: int
    problem: Message | None
    """Why some fields could not be read. They are left out."""

    def resolve_step(self, configured_step: str | None) -> pd.Timedelta:
        """Return `configured_step`, or else the step that suits the latest readings."""
        if configured_step is not None:
            return parse_duration(configured_step)
        times_s, channels = to_axis_seconds(self.readings.index), []
        for name, values in zip(self.readings.columns, self.readings.to_numpy().T, strict=True):
            if len(row_indices := np.flatnonzero(np.isfinite(values))[-_STEP_SAMPLE_SIZE:]):
                channels.append(Channel("", name, times_s[row_indices], values[row_indices], name=name))
        primary_channels = select_primary_channels(channels)
        # A sensor that stopped over a day ago says nothing about the current interval.
        min_time_s = max((channel.seconds[-1] for channel in primary_channels), default=0) - DAY_S
        active_channels = [channel for channel in primary_channels if channel.seconds[-1] >= min_time_s]
        return pd.Timedelta(seconds=choose_step(active_channels))

    def build_log(self, db: Connection, step: pd.Timedelta) -> pd.DataFrame:
        """Return the clean log. Past weather forecasts substitute for outdoor sensors that are absent or silent."""
        log = clean_readings(self.readings, step)
        weather = _interpolate_weather_history(db, self.house_id, pd.DatetimeIndex(log.index), self.clock)
        return log if weather is None else fill_outdoor_columns(log, weather)


def load_history(
    db: Connection,
    house: House,
    clock: HouseClock,
    duration: pd.Timedelta,
    max_count: int = _MAX_READING_COUNT,
    cache: ReadingCache | None = None,
) -> History | None:
    """Load the last `duration` of readings, or the last `max_count` of them. Return None if the house has none."""
    now_us = int(time.time() + MAX_CLOCK_SKEW_S) * SECOND_US
    latest_times_us = load_latest_times(db, house.id, clock, now_us)
    if not len(latest_times_us):
        return None
    if (end_us := find_last_plausible_time(_drop_misdated_times(db, house.id, latest_times_us), now_us)) is None:
        raise InputError("service.only_future_readings")
    # Cached fields keep their first order, and so their column numbers could differ from those of a fresh load.
    if cache is None or any(source.isdecimal() for source in house.settings.columns.values()):
        cache = ReadingCache()
    live, uploaded = load_reading_frames(
        db, house.id, clock, end_us - duration // MICROSECOND, end_us, max_count, cache
    )
    frames, errors = [uploaded], list[InputError]()
    for sender_id, sender_frame in _split_by_sender(live).items():
        for unit_frame in _split_by_unit(sender_frame):
            for part in _split_competing_fields(unit_frame, house.settings):
                frame, part_errors = _normalize_readable_fields(part, house, clock)
                frames.append(_mark_probes(frame, sender_id))
                errors += part_errors
    frames = [frame for frame in frames if not frame.empty]
    if errors and not any(name.startswith(TARGETS) for frame in frames for name in frame.columns):
        raise errors[0]
    future_reading_count = int((latest_times_us > end_us).sum())
    problem = convert_to_message(errors[0]) if errors else None
    readings = frames[0] if len(frames) == 1 else pd.concat(frames).sort_index(kind="stable")
    return History(house.id, clock, readings, future_reading_count, problem)


def select_values(frame: pd.DataFrame, names: list[str]) -> FloatArray:
    """Return `frame[names]` as an array. Building that frame would copy the `attrs`, which is much slower."""
    columns = list(frame.columns)
    return np.asarray(frame.to_numpy(float)[:, [columns.index(name) for name in names]])


def drop_columns(log: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    return log.drop(columns=list(names)) if names else log


def find_suspect_units(log: pd.DataFrame, step_s: int, settings: HouseSettings) -> dict[str, Message]:
    """Return the targets whose last day is implausible in cloche's unit, each with a message."""
    problems = {}
    for name, (min_value, max_value) in _WRONG_UNIT_RANGES.items():
        if name not in log or name in settings.units:
            continue
        last_day = select_values(log, [name])[-(DAY_S // step_s) :, 0]
        last_day = last_day[np.isfinite(last_day)]
        if len(last_day) * step_s >= DAY_S * _MIN_DAY_COVERAGE:
            low, high = float(last_day.min()), float(last_day.max())
            if min_value < low and high < max_value:
                unit = QUANTITIES[name].unit
                problems[name] = Message("service.suspect_unit", name=name, low=low, high=high, unit=unit)
    return problems


def add_missing_columns(log: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Return `log` with every column that `model` reads. One that is no longer sent becomes a long gap."""
    log = add_heating(log, model.pipe_coefficient)
    columns = dict.fromkeys([*model.task.columns, *(model.physics.columns if model.physics else ())])
    missing_columns = [name for name in columns if name not in log]
    return log.reindex(columns=[*log.columns, *missing_columns]) if missing_columns else log


def build_weather_frame(rows: WeatherRows, clock: HouseClock) -> pd.DataFrame:
    """Return weather `rows` as a frame on the house's clock."""
    index = clock.to_index([time_s * SECOND_US for time_s, _ in rows])
    frame = pd.DataFrame([values for _, values in rows], index, dtype=float)
    return frame[~frame.index.duplicated()].sort_index()  # A wall clock repeats an hour in autumn.


def _interpolate_weather_history(
    db: Connection, house_id: int, grid: pd.DatetimeIndex, clock: HouseClock
) -> pd.DataFrame | None:
    start_s, end_s = clock.to_unix_seconds(grid[0]), clock.to_unix_seconds(grid[-1])
    if not (rows := load_weather_history(db, house_id, start_s - MAX_GAP_S, end_s + MAX_GAP_S)):
        return None
    weather = build_weather_frame(rows, clock)
    grid_s, weather_times_s = to_axis_seconds(grid), to_axis_seconds(weather.index)
    columns = {}
    for name, values in zip(weather.columns, weather.to_numpy().T, strict=True):
        is_valid = ~np.isnan(values)
        columns[name] = interpolate_short_gaps(grid_s, weather_times_s[is_valid], values[is_valid], MAX_GAP_S)
    return pd.DataFrame(columns, grid)


def _split_by_sender(live: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the fields of each sender id under the names that they were sent with, so that all are named alike."""
    names_by_sender = defaultdict[str, dict[str, str]](dict)
    for name in live.columns:
        sent_name, sender_id = split_sender_field(name)
        names_by_sender[sender_id][name] = sent_name
    if list(names_by_sender) == [""]:
        return {"": live}
    return {
        sender_id: live[list(names)].rename(columns=names).dropna(how="all")
        for sender_id, names in names_by_sender.items()
    }


def _mark_probes(readings: pd.DataFrame, sender_id: str) -> pd.DataFrame:
    """Make each column of `readings` a probe of its own, if they are from a separate sender."""
    return readings.add_suffix(f"{PROBE_SEPARATOR}id={sender_id}") if sender_id else readings


def _split_by_unit(live: pd.DataFrame) -> list[pd.DataFrame]:
    """Split `live` so that no frame has one field in two units.

    A sensor that is switched to °F goes from "T1" to "T1 (°F)". In one frame, only one of them would get its column.
    """
    switched_names = [name for name in live.columns if name != strip_unit(name) and strip_unit(name) in live]
    frames = [live.drop(columns=switched_names), live[switched_names]] if switched_names else [live]
    return [frame for frame in frames if not frame.empty]


def _drop_misdated_times(db: Connection, house_id: int, times_us: IntArray) -> IntArray:
    """Drop the future `times_us` if the last reading was dated at about its arrival: the clock has been corrected."""
    sensor = max(list_sensors(db, house_id), key=lambda item: (item.last_received_at, item.last_time), default=None)
    if sensor is None or abs(sensor.last_time - sensor.last_received_at) > MAX_CLOCK_SKEW_S:
        return times_us
    return times_us[times_us <= math.ceil(max(time.time(), sensor.last_time)) * SECOND_US]


def _split_competing_fields(live: pd.DataFrame, settings: HouseSettings) -> list[pd.DataFrame]:
    """Split off each field that would compete with a more frequent field of its target, and keep it only in the gaps.

    The reader names neither of "temperature" and "temp" if it sees both, however rare one of them is.
    """
    meanings = {name: meaning for name in live.columns if (meaning := resolve_field(name, settings))}
    if len({meaning.target for meaning in meanings.values()}) == len(meanings):
        return [live]
    times_s, counts, parts = to_axis_seconds(live.index), live.count(), []
    for target in TARGETS:
        names = sorted((name for name in meanings if meanings[name].target == target), key=lambda name: -counts[name])
        if any(meanings[name].is_declared for name in names):
            continue
        for name in names[1:]:
            is_present, max_count = live[name].notna().to_numpy(), counts[names[0]]
            is_concurrent = _find_concurrent_rows(times_s, times_s[live[names[0]].notna().to_numpy()])
            is_other_probe = meanings[name].column != meanings[names[0]].column
            is_always_sent = 2 * (is_present & is_concurrent).sum() >= max_count
            if is_always_sent or (is_other_probe and not is_stray(counts[name], max_count)):
                continue
            if len(part := live.loc[is_present & ~is_concurrent, [name]]) >= MIN_TAKEOVER_COUNT:
                parts.append(part)
            live = live.drop(columns=name)
    return [live, *parts]


def _find_concurrent_rows(times_s: IntArray, reference_times_s: IntArray) -> BoolArray:
    """Return which of `times_s` are near one of the sorted `reference_times_s`."""
    start_indices = np.searchsorted(reference_times_s, times_s - _CONCURRENCY_TOLERANCE_S, "left")
    return np.searchsorted(reference_times_s, times_s + _CONCURRENCY_TOLERANCE_S, "right") > start_indices


def _normalize_readable_fields(
    live: pd.DataFrame, house: House, clock: HouseClock
) -> tuple[pd.DataFrame, list[InputError]]:
    """Name and convert `live`. If the reader rejects it, leave out the fields that it rejects alone, and say why."""
    with suppress(InputError):
        return _normalize_live_readings(live, house, clock), []
    errors = {}
    for name in live.columns:
        try:
            _normalize_live_readings(live[[name]].dropna(), house, clock)
        except InputError as error:
            errors[name] = error
    live = live.drop(columns=list(errors))
    return live if live.empty else _normalize_live_readings(live, house, clock), list(errors.values())


def _normalize_live_readings(live: pd.DataFrame, house: House, clock: HouseClock) -> pd.DataFrame:
    settings = house.settings
    if _are_fields_normalized(tuple(live.columns), frozendict(settings.columns), frozendict(settings.units)):
        times_s = to_axis_seconds(live.index)  # The reader truncates times to seconds too.
        return live.set_axis(clock.to_index(times_s * SECOND_US, wall_clock=clock.is_naive))
    normalized = normalize_readings(live.reset_index(), columns=settings.columns, units=settings.units)
    return normalized if clock.is_naive else normalized.tz_convert(clock.zone)


@lru_cache(MAX_HOUSE_COUNT)
def _are_fields_normalized(names: tuple[str, ...], columns: frozendict[str, str], units: frozendict[str, str]) -> bool:
    """Return whether the log reader leaves fields with these `names` as they are, whatever their values."""
    # Where the reader would infer °F from a field's values, it does so from these.
    values = 60.5 + np.add.outer([0, 10], np.arange(len(names)) / len(names))
    sample = pd.DataFrame(values, pd.date_range("2000-01-01", periods=2, freq="10min", name="time"), list(names))
    with suppress(InputError):
        normalized = normalize_readings(sample.reset_index(), columns=dict(columns), units=dict(units))
        return tuple(normalized.columns) == names and np.array_equal(normalized.to_numpy(), values)
    return False
