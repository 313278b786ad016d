"""Weather forecasts that the user posts."""

import json
import time
from collections import defaultdict

import numpy as np

from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.quantities import DAYLIGHT_FACTORS, MEASURED_QUANTITIES
from cloche.service.clock import SECOND_US, HouseClock
from cloche.service.ingest import units
from cloche.service.ingest.senders import LiveBatch
from cloche.service.ingest.timestamps import parse_time
from cloche.service.store.weather import POSTED_SOURCE
from cloche.weather.forecast import WeatherForecast

_COLUMNS = ("out_temp", "out_rh", *DAYLIGHT_FACTORS, "out_wind")
_MAX_ROW_COUNT = 10_000
_MAX_LEAD_S = 400 * DAY_S


def parse_posted_weather(batch: LiveBatch, issue_time: str | None, clock: HouseClock) -> WeatherForecast:
    """Convert `batch` to a weather forecast. One invalid value rejects it all, since models also train on it."""
    if not 0 < len(batch.readings) <= _MAX_ROW_COUNT:
        raise InputError("service.weather_row_count", max_count=_MAX_ROW_COUNT, count=len(batch.readings))
    rows = defaultdict[int, dict[str, float]](dict)
    first_sender_ids: dict[tuple[int, str], str] = {}
    for reading, sender_id in zip(batch.readings, batch.sender_ids, strict=True):
        if not 0 < reading.time_us / SECOND_US < time.time() + _MAX_LEAD_S:
            raise InputError("service.weather_time_out_of_range")
        for field, number in json.loads(reading.fields_json).items():
            if (column := units.strip_unit(field)) in _COLUMNS:
                time_s = _to_unix_seconds(reading.time_us, bool(reading.wall_clock), clock)
                value = _convert_value(field, column, number)
                is_other_sender = first_sender_ids.setdefault((time_s, column), sender_id) != sender_id
                if is_other_sender and rows[time_s][column] != value:
                    raise InputError("ingest.weather_conflict", column=column)
                rows[time_s][column] = value
    if not rows:
        raise InputError("service.no_weather_columns", columns=_COLUMNS)
    issued_at = time.time()
    if issue_time:
        time_us, utc_offset_s = parse_time(issue_time)
        issued_at = min(issued_at, _to_unix_seconds(max(time_us, 0), utc_offset_s is None, clock))
    return WeatherForecast(issued_at, POSTED_SOURCE, sorted(rows.items()))


def _convert_value(field: str, column: str, number: float) -> float:
    """Convert `number` from the unit in the name `field` to that of `column`, and check its range."""
    unit = units.find_unit_in_name(field, column)
    value = float(unit.convert(np.float64(number))) if unit else number
    min_value, max_value = MEASURED_QUANTITIES[column].valid_range
    if not min_value <= value <= max_value:
        raise InputError("service.weather_value_out_of_range", column=column, value=value)
    return value


def _to_unix_seconds(time_us: int, wall_clock: bool, clock: HouseClock) -> int:
    if wall_clock:
        return int(clock.to_unix_seconds(clock.to_index([time_us], wall_clock=True)[0]))
    return time_us // SECOND_US
