"""A file of daily lows and highs as an hourly temperature forecast."""

import logging
import time
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, HOUR
from cloche.errors import InputError
from cloche.frames import get_times
from cloche.logs.files.archives import ZIP_MAGIC
from cloche.logs.files.encoding import transcode_to_utf8
from cloche.logs.files.sources import Source, get_file_name, load_tables
from cloche.logs.files.table import InputFile
from cloche.logs.notes import Notes
from cloche.logs.options import ReadOptions
from cloche.logs.vocabulary.units import UNITS, Unit
from cloche.messages import Message
from cloche.quantities import flag_impossible
from cloche.weather.alignment import estimate_solar_noon
from cloche.weather.daily_table import DailyTable, LowTiming

logger = logging.getLogger(__name__)

MAX_BYTE_COUNT = 32_000
DEFAULT_NOON_H = 12.3
LOW_LEAD_H, WARMING_H = 6, 8
"""From the low to solar noon, and to the high."""
COOLING_HOURS, COOLED_FRACTIONS = (0, 1.5, 3, 5, 8, 12, 24 - WARMING_H), (0, 0.06, 0.22, 0.48, 0.72, 0.9, 1)
"""How much of the fall to the next low is complete, by the hours since the high: most of it around sunset."""
MAX_CELSIUS = 56
MAX_EXCESS_C = 10
"""Lows without a unit that are this much warmer than the log's recent ones may be in °F."""
MAX_FILE_DATE_DISTANCE = timedelta(days=7)
DAWN_MARGIN = 3 * HOUR
MAX_LOW_ERROR_C = 5
"""A low that differs by more than this from the outdoor minimum at its date's dawn is not that dawn's."""


class _MeasuredLow(NamedTuple):
    day_index: int
    value: float


def read_daily_weather(
    source: Source, log: pd.DataFrame | None, log_scale: Unit, options: ReadOptions
) -> pd.DataFrame | None:
    """Return hourly `out_temp` on the clock of `log`, or None if `source` is not a file of daily lows and highs."""
    zone = options.zone if log is None else get_times(log).tz
    name, text = get_file_name(source), _load_text(source, options)
    if text is None or (table := DailyTable.parse(name, text, today := _find_today(source, log, zone))) is None:
        return None
    unit = _resolve_unit(name, table, log, options.units.get("out_temp"), log_scale)
    lows, highs = unit.convert(np.array(table.lows)), unit.convert(np.array(table.highs))
    tonight_lows = unit.convert(np.array([] if table.tonight_low is None else [table.tonight_low]))
    if flag_impossible("out_temp", np.r_[lows, highs, tonight_lows]).any():
        raise InputError("weather.impossible_daily_values", file=name, unit=unit.name)
    start = pd.Timestamp(table.dates[0]).as_unit("us").tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    low_h = round(_find_noon_hour(log) - LOW_LEAD_H)
    dawns = start + pd.to_timedelta(low_h + 24 * np.arange(len(lows)), "h")
    past_dawns = dawns[:0] if log is None else dawns[dawns <= log.index[-1]]
    dawn_lows, timing, note_key = _assign_lows(lows, table.low_timing, _measure_last_low(log, past_dawns))
    period = {"file": name, "first": table.dates[0].isoformat(), "last": table.dates[-1].isoformat(), "unit": unit.name}
    logger.info(Message(note_key, **period))
    for tonight_low in tonight_lows:
        index = (today - table.dates[0]).days + 1
        if index <= len(past_dawns):
            dawn_lows[index] = tonight_low
        else:
            # Before dawn, "tonight" can also be the current night.
            dawn_lows[index - 1 : index + 1] = np.minimum(dawn_lows[index - 1 : index + 1], tonight_low)
        logger.info(Message("weather.tonight_low", file=name, value=f"{table.tonight_low:g}", unit=unit.name))
    # The curve runs from the previous noon, since a forecast that is typed in the evening may start tomorrow.
    hours = np.arange(-12, 24 * len(highs) + 9 * (timing is LowTiming.EVENING) + 1)
    times = (start + pd.to_timedelta(hours, "h")).rename("time")
    weather = pd.DataFrame({"out_temp": _build_curve(hours, dawn_lows, highs, low_h)}, times)
    weather.attrs["ignored_columns"] = table.ignored_columns
    return weather


def _measure_last_low(log: pd.DataFrame | None, past_dawns: pd.DatetimeIndex) -> _MeasuredLow | None:
    """Return the lowest `out_temp` within `DAWN_MARGIN` of the last of `past_dawns`, if `log` has it on both sides."""
    if log is None or "out_temp" not in log or past_dawns.empty:
        return None
    dawn, readings = past_dawns[-1], log["out_temp"].dropna()
    readings = readings.sort_index().loc[dawn - DAWN_MARGIN : dawn + DAWN_MARGIN]
    if not readings.index.min() <= dawn <= readings.index.max():
        return None
    return _MeasuredLow(len(past_dawns) - 1, float(readings.min()))


def _assign_lows(lows: Array, timing: LowTiming, measured: _MeasuredLow | None) -> tuple[Array, LowTiming, str]:
    """Return the low at each date's dawn and at the dawn after the last, the timing used, and its note's key."""
    as_morning, as_evening = np.r_[lows, lows[-1]], np.r_[lows[0], lows]
    if timing is not LowTiming.UNSTATED:
        return as_morning if timing is LowTiming.MORNING else as_evening, timing, f"weather.{timing}_lows"
    # The lower of the two interpretations cannot hide a frost that either of them has.
    lower = np.minimum(as_morning, as_evening)
    if measured is None or abs(measured.value - lows[measured.day_index]) <= MAX_LOW_ERROR_C:
        return lower, timing, "weather.unstated_lows"
    as_evening[measured.day_index : measured.day_index + 2] = measured.value, lower[measured.day_index + 1]
    return as_evening, LowTiming.EVENING, "weather.inferred_evening_lows"


def _load_text(source: Source, options: ReadOptions) -> str | None:
    """Return the text of a small file, or the cells of a small workbook as tab-separated lines."""
    try:
        if not isinstance(source, InputFile):
            path = Path(source)
            if not path.is_file() or path.stat().st_size > MAX_BYTE_COUNT:
                return None
            source = InputFile(path.name, path.read_bytes())
        if len(source.data) > MAX_BYTE_COUNT:
            return None
        if not source.data.startswith(ZIP_MAGIC):
            return bytes(transcode_to_utf8(source, options.encoding)).decode(errors="replace")
        table, *others = load_tables([source], options, Notes())
    except OSError, InputError:
        return None  # The reader of hourly files reports it.
    rows = [table.headers, *zip(*(column.to_pylist() for column in table.columns), strict=True)]
    lines = ("\t".join("" if cell is None else str(cell) for cell in row) for row in rows)
    return None if others else "\n".join(lines)


def _find_today(source: Source, log: pd.DataFrame | None, zone: tzinfo | None) -> date:
    """Return the date on which `source` was saved, or else that of the end of `log` if the two are far apart."""
    saved_at_s = time.time() if isinstance(source, InputFile) else Path(source).stat().st_mtime
    saved_at = datetime.fromtimestamp(saved_at_s, zone)
    log_date: date = saved_at.date() if log is None else log.index[-1].date()
    return saved_at.date() if abs(saved_at.date() - log_date) <= MAX_FILE_DATE_DISTANCE else log_date


def _resolve_unit(
    file_name: str, table: DailyTable, log: pd.DataFrame | None, given_unit: Unit | None, log_scale: Unit
) -> Unit:
    """Return the unit of `table`. Raise where a wrong guess is possible: 28 °F read as °C would hide a frost."""
    if unit := UNITS[table.unit] if table.unit else given_unit:
        return unit
    if max(table.highs) > MAX_CELSIUS:
        return UNITS["°F"]
    is_plausible = log_scale == UNITS["°C"]
    if log is not None and (name := next((name for name in ("out_temp", "air_temp") if name in log), None)):
        recent_low = log[name].loc[log.index[-1] - 3 * DAY :].quantile(0.1)
        is_plausible &= not np.median(table.lows) > recent_low + MAX_EXCESS_C
    if not is_plausible:
        raise InputError("weather.ambiguous_daily_unit", file=file_name)
    return UNITS["°C"]


def _find_noon_hour(log: pd.DataFrame | None) -> float:
    """Return the hour of solar noon on the clock of `log`, which need not be local time."""
    if log is None or (noon := estimate_solar_noon(log)) is None:
        return DEFAULT_NOON_H
    return float((noon[0] + (log.index[-1].utcoffset() or timedelta()) / HOUR) % 24)


def _build_curve(hours: Array, lows: Array, highs: Array, low_h: int) -> Array:
    """Return the temperature at `hours` after the first midnight. It meets each low and high at a whole hour."""
    days, phase_h = np.divmod(hours - low_h, 24)
    low, next_low = (lows[(days + offset).clip(0, len(lows) - 1)] for offset in (0, 1))
    high = highs[days.clip(0, len(highs) - 1)]
    warming = low + (high - low) * np.sin(np.pi / 2 * np.minimum(phase_h / WARMING_H, 1)) ** 1.5
    cooled = np.interp(phase_h - WARMING_H, COOLING_HOURS, COOLED_FRACTIONS)
    return np.asarray(np.where(phase_h <= WARMING_H, warming, high + (next_low - high) * cooled))
