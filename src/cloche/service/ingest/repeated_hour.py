"""The hour that a wall clock repeats when daylight saving time ends.

A logger that sends wall-clock times sends 02:10 twice on that night. Readings merge by time, so the second would
overwrite the first unless it is marked `SECOND_PASS`. But a sender that retries also sends 02:10 twice, and a retry
must change nothing. This module distinguishes the two by the values and their order, separately for each field.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import cache, lru_cache
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo, available_timezones

from cloche.service.clock import DAY_US, EPOCH, FIRST_PASS, HOUR_US, SECOND_PASS, restore_original_time
from cloche.service.readings import Reading
from cloche.service.store.database import Connection
from cloche.service.store.readings import get_latest_wall_clock_time, list_wall_clock_readings

_NO_TIME = -1


def is_in_repeated_hour(time_us: int, zone_name: str | None) -> bool:
    """Return whether the wall-clock time `time_us` occurs twice in the zone or, without a `zone_name`, in any zone."""
    time = EPOCH + timedelta(microseconds=time_us)
    zones = _find_zones_with_transition(time_us // DAY_US, zone_name)
    return any(zone.utcoffset(time) > zone.utcoffset(time.replace(fold=1)) for zone in zones)  # type: ignore[operator]


def mark_second_passes(db: Connection, house_id: int, zone_name: str | None, batch: list[Reading]) -> list[Reading]:
    """Return the readings of `batch`, with `wall_clock` set to `SECOND_PASS` in those that belong to one."""
    times_us = [reading.time_us for reading in batch if reading.wall_clock]
    if not times_us:
        return batch
    latest_stored_us = get_latest_wall_clock_time(db, house_id)
    if times_us[0] > latest_stored_us and _is_strictly_increasing(times_us):
        return batch  # The usual case: no time repeats.

    result: list[Reading] = []
    readings_by_repeated_hour = defaultdict[int, list[Reading]](list)
    for reading in reversed(batch) if _is_newest_first(times_us) else batch:
        if reading.wall_clock and is_in_repeated_hour(reading.time_us, zone_name):
            readings_by_repeated_hour[reading.time_us // HOUR_US].append(reading)
        else:
            result.append(reading)
    for hour, readings in readings_by_repeated_hour.items():
        stored = list_wall_clock_readings(db, house_id, hour * HOUR_US, (hour + 1) * HOUR_US - 1)
        result += _mark_hour(readings, stored, is_hour_in_progress=latest_stored_us // HOUR_US == hour)
    return result


def sort_chronologically(readings: Iterable[Reading], zone_name: str | None) -> Iterator[Reading]:
    """Reorder `readings`, which are sorted by stored time, so that each second pass follows its whole first pass.

    In an exported file, only this order distinguishes the two passes.
    """

    def is_second_pass(reading: Reading) -> bool:
        time_us, wall_clock = restore_original_time(reading.time_us, reading.wall_clock, reading.uploaded)
        return wall_clock == SECOND_PASS and is_in_repeated_hour(time_us, zone_name)

    for _, readings_in_hour in groupby(readings, lambda reading: reading.time_us // HOUR_US):
        yield from sorted(readings_in_hour, key=is_second_pass)


class _ReadingIndex:
    """A set of readings, indexed by time and by field."""

    def __init__(self, readings: Iterable[Reading] = ()) -> None:
        self._fields_by_time = defaultdict[int, dict[str, float]](dict)
        self._last_time_by_field: dict[str, int] = {}
        for reading in readings:
            self.add(reading.time_us, json.loads(reading.fields_json))

    def add(self, time_us: int, fields: dict[str, float]) -> None:
        self._fields_by_time[time_us] |= fields
        for name in fields:
            self._last_time_by_field[name] = max(time_us, self._last_time_by_field.get(name, _NO_TIME))

    def contains(self, time_us: int, fields: dict[str, float]) -> bool:
        """Return whether the set has exactly these values of `fields` at `time_us`."""
        return fields.items() <= self._fields_by_time[time_us].items()

    def get_last_time(self, field_names: Iterable[str]) -> int:
        """Return the latest time that every one of `field_names` has reached, or `_NO_TIME` if one is absent."""
        return min(self._last_time_by_field.get(name, _NO_TIME) for name in field_names)


def _mark_hour(batch: list[Reading], stored: list[Reading], is_hour_in_progress: bool) -> Iterator[Reading]:
    """Yield the readings that a batch has in one repeated hour, with those of the second pass marked.

    Args:
        batch: The new readings in that hour, in the order in which they were measured.
        stored: The stored readings in that hour.
        is_hour_in_progress: Whether the house's latest stored reading is in that hour.
    """
    first_pass = _ReadingIndex(reading for reading in stored if reading.wall_clock == FIRST_PASS)
    second_pass = _ReadingIndex(reading for reading in stored if reading.wall_clock == SECOND_PASS)
    earlier_in_batch = _ReadingIndex()
    is_batch_increasing = _is_strictly_increasing([reading.time_us for reading in batch])

    def is_second_pass(time_us: int, fields: dict[str, float]) -> bool:
        if not first_pass.contains(time_us, fields):
            # New values cannot be a retry. They are of the second pass if the first has already reached their time.
            return first_pass.get_last_time(fields) >= time_us
        # The values equal those of the first pass: either a retry, or an unchanged climate an hour later.
        if not (is_hour_in_progress and is_batch_increasing):
            # In a replay, the second pass starts where the batch's own times go back.
            return earlier_in_batch.get_last_time(fields) >= time_us
        if (second_pass_end_us := second_pass.get_last_time(fields)) != _NO_TIME:
            # The second pass has begun, and a reading that extends it belongs to it.
            return time_us > second_pass_end_us
        # A retry would end with the latest stored reading, so a batch that ends earlier begins the second pass.
        return batch[-1].time_us < first_pass.get_last_time(fields)

    for reading in batch:
        fields = json.loads(reading.fields_json)
        if is_second_pass(reading.time_us, fields):
            yield reading._replace(wall_clock=SECOND_PASS)
        else:
            first_pass.add(reading.time_us, fields)
            yield reading
        earlier_in_batch.add(reading.time_us, fields)


def _is_strictly_increasing(times_us: list[int]) -> bool:
    return times_us == sorted(set(times_us))


def _is_newest_first(times_us: list[int]) -> bool:
    """Return whether `times_us` mostly decrease. A single decrease may be the clock change itself."""
    decrease_count = sum(current < previous for previous, current in pairwise(times_us))
    increase_count = sum(current > previous for previous, current in pairwise(times_us))
    return decrease_count > max(1, increase_count)


@lru_cache(4096)
def _find_zones_with_transition(day: int, zone_name: str | None) -> list[ZoneInfo]:
    """Return the zones whose UTC offset changes on this `day` since 1970: among all, or only `zone_name`."""
    start = EPOCH + timedelta(days=day)
    if start.year > datetime.now().year + 1:  # Such a date is wrong, and not worth a search of all zones.
        return []
    end = (start + timedelta(days=1)).replace(fold=1)
    zones = [ZoneInfo(zone_name)] if zone_name else _load_all_zones()
    return [zone for zone in zones if zone.utcoffset(start) != zone.utcoffset(end)]


@cache
def _load_all_zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]
