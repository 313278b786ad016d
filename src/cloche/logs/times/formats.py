"""Detecting a column's time format, and parsing a column that contains complete timestamps."""

import re
from collections.abc import Sized
from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cloche.arrays import FloatArray
from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.logs.files.cells import CellType, cast_to_floats, classify_cell
from cloche.logs.files.numbers import parse_numbers
from cloche.logs.files.table import Cells, Table
from cloche.logs.times.parsing import EXCEL_EPOCH_DAYS, ParsedTimes, is_clock_time, parse_datetimes
from cloche.logs.vocabulary.headers import get_roles, parse_header
from cloche.logs.vocabulary.text import strip_cell

_MAX_SERIAL_DATE = 1e5
"""Smaller numbers are a spreadsheet's serial dates, and larger ones are Unix times."""
_SCIENTIFIC_NOTATION = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
_COMPACT_SHORT_YEAR = re.compile(r"2[1-9](0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d){1,2}")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([T_ ]?[0-2]\d([0-5]\d){0,2}(Z|[+-]\d+)?)?")


class TimeFormat(Enum):
    DATETIME = auto()
    NUMERIC = auto()
    """Unix times, or a spreadsheet's serial dates with a fraction."""
    DATE = auto()
    CLOCK = auto()


def cast_to_text(cells: Cells) -> Cells:
    return pc.utf8_trim(pc.cast(cells, pa.string()), " \t'\"=\xa0")


def sample_cells(cells: Cells) -> list[str]:
    """Return non-empty cells from the start of the column, which show the step, and from its whole length."""
    cells = cells.drop_null() if cells.null_count > len(cells) / 2 else cells
    strided = [cells[index : index + 1] for index in range(12, len(cells), max(1, len(cells) // 23) | 1)]
    texts = [cell for chunk in (cells[:12], *strided) for cell in chunk.cast(pa.string()).to_pylist()]
    return [strip_cell(text) for text in texts if text and classify_cell(text) is not CellType.EMPTY]


def detect_time_format(header: str, sample: list[str], is_declared: bool) -> TimeFormat | None:
    """Return a column's time format, or None. `is_declared` means that it is known to be a time column."""
    parsed = parse_header(header)
    is_named_time = is_declared or parsed.is_time
    time_cells = [cell for cell in sample if classify_cell(cell) is CellType.TIME]
    if not sample or (parsed.has_subject and not is_named_time and not time_cells):
        return None
    if is_named_time and all(_COMPACT_SHORT_YEAR.fullmatch(cell) for cell in sample):
        return TimeFormat.DATETIME
    compact_cells = [cell for cell in sample if _COMPACT.fullmatch(cell)]
    if _is_majority(compact_cells, sample) and (is_named_time or len(set(compact_cells)) > 1):
        return TimeFormat.DATETIME if any(len(cell) > 8 for cell in compact_cells) else TimeFormat.DATE
    numbers = [float(cell.replace(",", ".")) for cell in sample if re.fullmatch(r"\d+([.,]\d+)?([eE]\+?\d+)?", cell)]
    if _is_majority(numbers, sample):
        return _detect_numeric_format(header, numbers, sample, is_named_time)
    if not _is_majority(time_cells, sample):
        return None
    if _is_majority([cell for cell in time_cells if is_clock_time(cell)], sample):
        return TimeFormat.CLOCK
    if any(map(_has_nonzero_clock, time_cells)) or _are_midnight_readings(time_cells):
        return TimeFormat.DATETIME
    return TimeFormat.DATE


def parse_time_numbers(table: Table, index: int) -> FloatArray:
    """Return the numbers in the column at `index`, which is a numeric time or a component of one."""
    column = parse_numbers(table.columns[index], table.name, table.decimal_mark or ".")
    if column is None:
        raise InputError("logs.invalid_time_column", file=table.name, column=table.headers[index])
    return column.values


def parse_timestamp_column(table: Table, index: int, time_format: TimeFormat) -> ParsedTimes:
    cells = table.columns[index]
    if pa.types.is_timestamp(cells.type):
        floored = pc.floor_temporal(pc.cast(cells, pa.timestamp(cells.type.unit)), unit="second")
        seconds = cast_to_floats(pc.cast(pc.cast(floored, "timestamp[s]"), pa.int64()))
        return ParsedTimes.from_seconds(seconds, 0 if cells.type.tz else None)
    if time_format is TimeFormat.NUMERIC:
        sample = sample_cells(cells) if pa.types.is_string(cells.type) else []
        if rounded := next(filter(_SCIENTIFIC_NOTATION.fullmatch, sample), None):
            raise InputError("logs.rounded_times", file=table.name, example=rounded)
        seconds, is_unix = _convert_numeric_times(parse_time_numbers(table, index))
        return ParsedTimes.from_seconds(seconds, 0 if is_unix else None)
    return parse_datetimes(cast_to_text(cells))


def _is_majority(subset: Sized, sample: Sized) -> bool:
    return 2 * len(subset) > len(sample)


def _detect_numeric_format(
    header: str, numbers: list[float], sample: list[str], is_named_time: bool
) -> TimeFormat | None:
    seconds, _ = _convert_numeric_times(np.array(numbers))
    seconds = seconds[~np.isnan(seconds)]
    steps = np.diff(seconds)
    is_monotonic = len(steps) > 1 and max((steps >= 0).mean(), (steps <= 0).mean()) > 0.9 and steps.any()
    if not _is_majority(seconds, sample) or not (is_named_time or (is_monotonic and not get_roles(header))):
        return None
    if len(steps) > 10 and np.median(np.abs(steps[:10])) > 2 * DAY_S:
        return None  # The logger's uptime in seconds, which is in the range of serial dates.
    if np.median(numbers) < _MAX_SERIAL_DATE and not any(number % 1 for number in numbers):
        return TimeFormat.DATE if is_named_time else None
    return TimeFormat.NUMERIC if is_named_time or not parse_header(header).has_subject else None


def _has_nonzero_clock(cell: str) -> bool:
    date_number_count = 2 if re.search("[a-z]{3}.*:", cell.lower()) else 3  # A month's name replaces one number.
    return bool("".join(re.findall(r"\d+", cell)[date_number_count:]).strip("0"))


def _are_midnight_readings(time_cells: list[str]) -> bool:
    """Return whether cells at 00:00 are real timestamps, as opposed to the format of a date column."""
    return all(":" in cell for cell in time_cells) and len(set(time_cells)) in (1, len(time_cells))


def _convert_numeric_times(numbers: FloatArray) -> tuple[FloatArray, bool]:
    """Convert serial dates, or Unix times of any precision, to seconds since 1970. Also return whether it was Unix."""
    finite = numbers[np.isfinite(numbers)]
    if len(finite) and np.median(finite) < _MAX_SERIAL_DATE:
        is_plausible = (numbers > 2e4) & (numbers < 8e4)  # From 1954 to 2119.
        return np.where(is_plausible, np.round((numbers - EXCEL_EPOCH_DAYS) * DAY_S), np.nan), False
    ticks_per_second = np.select([numbers > 1e17, numbers > 1e14, numbers > 1e11], [1e9, 1e6, 1e3], 1)
    seconds = np.floor(numbers / ticks_per_second + 1e-6)
    is_plausible = (seconds > 6e8) & (seconds < 5e9)  # From 1989 to 2128.
    return np.where(is_plausible, seconds, np.nan), True
