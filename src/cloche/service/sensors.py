"""The latest value of each field of a house's live readings, judged by when it arrived.

Measured alerts read nothing else, so they depend on no model, no worker process and no sender's clock.
Times are Unix seconds. Those named `*_at` and `*_since` are by this machine's clock, and the others by the sender's.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from pydantic_core import from_json

from cloche.durations import DAY_S, HOUR_S
from cloche.errors import InputError
from cloche.logs import PROBE_SEPARATOR, normalize_readings
from cloche.quantities import QUANTITIES, TARGETS
from cloche.service.clock import MAX_CLOCK_SKEW_S, SECOND_US, HouseClock, find_last_plausible_time
from cloche.service.houses import HouseSettings
from cloche.service.readings import MAX_FIELD_NAME_LENGTH, Reading, split_sender_field

MIN_TAKEOVER_COUNT = 3
"""A field replaces one that has stopped only once it has this many readings."""

_ESTABLISHED_COUNT = 12
_ESTABLISHED_FRACTION = 0.25
_MAX_BATCH_READING_COUNT = 100
"""Only this many of a batch's last readings are examined."""
_MIN_HISTORY_AGE_S, _MIN_HISTORY_SPAN_S = 7 * DAY_S, 12 * HOUR_S
"""A batch that is both this old and this long is history. A shorter one may be from a logger whose clock has reset."""
_MAX_CURRENT_AGE_S = HOUR_S // 2
_MIN_RH_FRACTION = 0.02

type _Samples = list[tuple[float, float]]
"""Times and values."""


class FieldMeaning(NamedTuple):
    """The target that a field measures, and the linear conversion to cloche's unit."""

    column: str
    """The target, followed by the probe's id if the field names one."""
    scale: float
    offset: float
    is_declared: bool
    """Whether the house's setting `columns` names the field."""

    @property
    def target(self) -> str:
        return self.column.partition(PROBE_SEPARATOR)[0]

    def convert(self, value: float) -> float:
        return round(self.scale * value + self.offset, 6)


@dataclass
class Sensor:
    """One field of one sender. Values are as they were sent."""

    field: str
    sender_id: str
    """Empty if the records name no sender."""
    value: float | None
    """The last plausible value."""
    time: float
    """The time of `value` or, while there is none, of the first reading."""
    received_at: float
    """When that reading arrived."""
    last_value: float
    """The last value, even if it is impossible."""
    last_time: float
    last_received_at: float
    live_since: float
    """Since when readings have arrived without a gap."""
    changed_at: float
    """When `value` last changed."""
    longest_constant_s: float = 0.0
    """The longest completed period in which `value` did not change."""
    reading_count: int = 0
    """The number of plausible values."""
    mean: float = 0.0
    """Their mean."""
    max_mean: float | None = None
    """The highest `mean` after any batch. Later readings do not remove a doubt about the unit that it raised."""


class SensorUpdate(NamedTuple):
    sensors: list[Sensor]
    """The changed and new sensors."""
    superseded: list[Sensor]
    """The states that known thermometers passed through before the batch's last reading."""


def is_stray(reading_count: int, max_reading_count: int) -> bool:
    """Return whether a field has few readings, both in number and beside the most frequent field of its target."""
    return reading_count < min(_ESTABLISHED_COUNT, _ESTABLISHED_FRACTION * max_reading_count)


def resolve_field(field: str, settings: HouseSettings) -> FieldMeaning | None:
    """Return what `field` measures, or None if that is no target. The house's other fields have no influence."""
    return _resolve_field(field, frozendict(settings.columns), frozendict(settings.units))


def update_sensors(
    sensors: Sequence[Sensor],
    readings: Iterable[tuple[Reading, str]],
    settings: HouseSettings,
    clock: HouseClock,
    timeout_s: float,
    now: float,
) -> SensorUpdate:
    """Apply `readings`, each with its sender's id, which arrived at `now`.

    The batch's last reading counts as measured at `now`, whatever its date, unless the batch is history or a backfill.
    """
    samples_by_key = _collect_samples(readings, clock, now)
    batch_end = max((samples[-1][0] for samples in samples_by_key.values()), default=now)
    sensor_by_key, update = {(sensor.field, sensor.sender_id): sensor for sensor in sensors}, SensorUpdate([], [])
    for key, samples in samples_by_key.items():
        if (sensor := sensor_by_key.get(key)) is None:
            first_time, first_value = samples[0]
            first_at = now - (batch_end - first_time)
            sensor = Sensor(*key, None, first_time, first_at, first_value, first_time, first_at, now, first_at)
        elif not (samples := _select_new_samples(sensor, samples, now)):
            continue
        elif now - sensor.last_received_at > timeout_s:
            sensor.live_since = now
        meaning = resolve_field(sensor.field, settings)
        # A new sensor's earlier readings are its history.
        keeps_states = key in sensor_by_key and meaning is not None and meaning.target == "air_temp"
        for time, value in samples:
            received_at = max(now - (batch_end - time), sensor.last_received_at)
            sensor.last_value, sensor.last_time, sensor.last_received_at = value, time, received_at
            if meaning is None or is_plausible(meaning, value, sensor.value):
                _accept_last_value(sensor, timeout_s)
                if keeps_states and time < samples[-1][0]:
                    update.superseded.append(replace(sensor))
        if sensor.reading_count and (sensor.max_mean is None or sensor.mean > sensor.max_mean):
            sensor.max_mean = sensor.mean
        update.sensors.append(sensor)
    return update


def is_plausible(meaning: FieldMeaning, value: float, previous_value: float | None = None) -> bool:
    """Return whether `value` is in its target's range, and is no jump to a value that failing sensors report."""
    quantity, value = QUANTITIES[meaning.target], meaning.convert(value)
    minimum, maximum = quantity.valid_range
    if meaning.target == "air_rh":
        minimum = _MIN_RH_FRACTION  # The forecast job infers that unit from the whole history.
    jump = 0 if previous_value is None else abs(value - meaning.convert(previous_value))
    return minimum <= value <= maximum and not (value in quantity.reset_values and jump > quantity.spike_threshold)


@lru_cache(8192)
def _resolve_field(field: str, columns: frozendict[str, str], units: frozendict[str, str]) -> FieldMeaning | None:
    """Pass two values of `field` through the log reader, so that both paths name and convert it alike."""
    low, high = 10.0, 20.0
    records = [{"time": "2000-01-01T00:00Z", field: low}, {"time": "2000-01-01T00:10Z", field: high}]
    # The reader would take a number as the position of any field that stands alone.
    columns = frozendict(
        {name: source for name, source in columns.items() if source == field or not source.isdecimal()}
    )
    try:
        frame = normalize_readings(records, columns=dict(columns), units=dict(units))
    except InputError:
        return None
    column = str(frame.columns[0])
    scale = float(frame[column].iloc[-1] - frame[column].iloc[0]) / (high - low)
    meaning = FieldMeaning(column, scale, float(frame[column].iloc[0]) - scale * low, field in columns.values())
    return meaning if meaning.target in TARGETS and math.isfinite(scale) else None


def _collect_samples(
    readings: Iterable[tuple[Reading, str]], clock: HouseClock, now: float
) -> dict[tuple[str, str], _Samples]:
    """Return the last samples of each field and sender id, in time order. History has none."""
    pairs = sorted(readings, key=lambda pair: pair[0].time_us)
    times_us = np.array([reading.time_us for reading, _ in pairs])
    if pairs[-1][0].wall_clock:
        now_us = clock.to_utc_and_wall_clock(int(now) * SECOND_US, wall_clock=0)[1]
    else:
        now_us = int(now) * SECOND_US
    # A row that is wrongly dated in the future must not hide the batch's real last reading.
    end_us = find_last_plausible_time(times_us, now_us + MAX_CLOCK_SKEW_S * SECOND_US) or times_us[-1]
    pairs = pairs[: np.searchsorted(times_us, end_us, "right")]
    if now_us - end_us > _MIN_HISTORY_AGE_S * SECOND_US and end_us - times_us[0] > _MIN_HISTORY_SPAN_S * SECOND_US:
        return {}
    samples_by_key: dict[tuple[str, str], _Samples] = {}
    for reading, sender_id in pairs[-_MAX_BATCH_READING_COUNT:]:
        time = clock.to_utc_and_wall_clock(reading.time_us, reading.wall_clock)[0] / SECOND_US
        for name, value in from_json(reading.fields_json).items():
            field, field_sender_id = split_sender_field(name)
            key = field, sender_id[:MAX_FIELD_NAME_LENGTH] or field_sender_id
            samples_by_key.setdefault(key, []).append((time, value))
    return samples_by_key


def _select_new_samples(sensor: Sensor, samples: _Samples, now: float) -> _Samples:
    """Drop the `samples` that repeat what `sensor` has received, or that fill in its past."""
    end_time, last_sample = samples[-1][0], (sensor.last_time, sensor.last_value)
    if end_time >= sensor.last_time:
        return [sample for sample in samples if sample[0] >= sensor.last_time and sample != last_sample]
    # Older readings are a backfill while the sensor's own clock is right. Otherwise that clock has been set back.
    is_backfill = abs(now - sensor.last_time) <= min(_MAX_CURRENT_AGE_S, abs(now - end_time))
    return [] if is_backfill else samples


def _accept_last_value(sensor: Sensor, timeout_s: float) -> None:
    value, received_at = sensor.last_value, sensor.last_received_at
    if value != sensor.value or received_at - sensor.received_at > timeout_s:
        sensor.longest_constant_s = max(sensor.longest_constant_s, sensor.received_at - sensor.changed_at)
        sensor.changed_at = received_at
    sensor.value, sensor.time, sensor.received_at = value, sensor.last_time, received_at
    sensor.reading_count += 1
    sensor.mean += value / sensor.reading_count - sensor.mean / sensor.reading_count  # This order cannot overflow.
