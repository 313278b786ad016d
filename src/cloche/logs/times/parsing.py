"""Parsing date and clock text to seconds, and inferring the order of day, month and year."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cloche.arrays import FloatArray, IntArray
from cloche.durations import DAY_S, HOUR_S
from cloche.logs.files.cells import MAX_CELL_LENGTH, cast_to_floats, factorize_cells, has_match
from cloche.logs.files.table import Cells
from cloche.logs.options import DATE_ORDERS
from cloche.logs.timestamps import parse_utc_offset
from cloche.logs.vocabulary.terms import AM_WORDS, MONTH_NUMBERS, PM_WORDS
from cloche.logs.vocabulary.text import strip_cell

EXCEL_EPOCH_DAYS = 25569
"""1970-01-01 as a spreadsheet's serial date."""

_MINGUO_YEAR_OFFSET = 1911
"""Taiwan's calendar counts 1912 as year 1."""


def _build_word_pattern(spellings: list[str]) -> str:
    """Return a regex for any of `spellings`, whose points are optional. `\\b` applies only to ASCII in Arrow."""
    return "|".join(
        r"\.? ?".join(spelling.rstrip(".").split(".")) + (r"\b" if spelling.isascii() else "") + r"\.?"
        for spelling in sorted(spellings, key=len, reverse=True)
    )


_MERIDIEM, _PM = _build_word_pattern([*AM_WORDS, *PM_WORDS]), _build_word_pattern(PM_WORDS)
CLOCK_PATTERN = (
    rf"(?i)(?P<prefix>{_MERIDIEM})?\s*(?P<hour>\d\d?)\s*[:：时時点點시]\s*(?P<minute>\d\d?)?"
    rf"(?:\s*[:：分분]\s*(?P<second>\d\d?)?(?:[.,:]\d+)?[秒초]?)?[\s\x{{a0}}\x{{202f}}]*"
    rf"(?P<suffix>{_MERIDIEM}|[ap]\b)?\s*(?P<zone>(?:utc|gmt)?\s*[+-]\d\d?(?::?\d\d)?\b|utc|gmt|z\b)?"
)
# Substitutions that insert colons into clock times that have none, applied in order.
_COLON_SUBSTITUTIONS = (
    (r"^(2[1-9]\d{8}(?:\d\d)?)$", r"20\1"),
    (r"^(\d{4}[-_]\d\d[-_]\d\d)[-_]", r"\1 "),
    (r"^((?:19|20)\d{6})[T_ ]?(\d\d)(\d\d)(\d\d)(Z|[+-]\d+)?$", r"\1 \2:\3:\4\5"),
    (r"^((?:19|20)\d{6})[T_ ]?(\d\d)(\d\d)?$", r"\1 \2:\3"),
    (r"^(\S{6,}[T_ ]+)(\d\d?)[.\-h_](\d\d)[.\-_](\d\d)$", r"\1\2:\3:\4"),
    (r"^(\S{6,}[T_ ]+)(\d\d?)(?:[.\-h_]?(\d\d))?( ?[AaPp][Mm])?$", r"\1\2:\3\4"),
)


@dataclass(frozen=True)
class ParsedTimes:
    """A column of times whose date order may still be ambiguous. NaN marks what cannot be parsed."""

    dates_by_order: dict[str, FloatArray]
    """For each possible date order, the midnight of each unique date, in seconds since 1970."""
    date_codes: IntArray
    """Each row's index into the unique dates."""
    clock_seconds: FloatArray
    """Each row's seconds since the midnight of its date."""
    utc_offsets: FloatArray | None = None
    """Each row's UTC offset in seconds."""
    ambiguous_example: str = ""
    rollover_rows: IntArray | None = None
    """(dates, 3): for each date whose rows continue past midnight, its first row, its last row and the next row.

    At the end of the table, the last row is repeated as the next row.
    """

    @classmethod
    def from_seconds(cls, seconds: FloatArray, utc_offset: float | None = None) -> Self:
        offsets = None if utc_offset is None else np.full(len(seconds), float(utc_offset))
        return cls({"ymd": np.zeros(1)}, np.zeros(len(seconds), np.int64), seconds + (utc_offset or 0), offsets)

    @property
    def depends_on_date_order(self) -> bool:
        return len(self.dates_by_order) > 1

    def to_seconds(self, date_order: str) -> FloatArray:
        """Return each row's wall-clock time in seconds since 1970."""
        dates = self.dates_by_order.get(date_order, self.dates_by_order["ymd"])
        return dates[self.date_codes] + self.clock_seconds


def parse_datetimes(cells: Cells) -> ParsedTimes:
    """Parse texts that each contain a date and a clock time. The clock time may be omitted at midnight."""
    sample = cells[:200].drop_null().to_pylist()
    if not any(":" in text for text in sample) or has_match(cells[:200], r"(?i) \d\d? ?[ap]m$"):
        for pattern, replacement in _COLON_SUBSTITUTIONS:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    try:
        pc.cast(cells[:200], pa.timestamp("us"))  # Arrow is slow to reject a long column.
        microseconds = cast_to_floats(pc.cast(pc.cast(cells, pa.timestamp("us")), pa.int64()))
        return ParsedTimes.from_seconds(np.floor(microseconds / 1e6))
    except pa.ArrowInvalid:
        pass
    cells = pc.fill_null(cells, "")
    # Splitting at one character is ten times as fast as a regex search, and leaves few unique texts on each side.
    separator = "T" if sample and re.search(r"\dT\d", sample[0]) else " "
    halves = pc.split_pattern(pc.binary_join_element_wise(cells, "", separator), separator, max_splits=1)
    dates, date_codes = factorize_cells(pc.list_element(halves, 0))
    clocks, clock_codes = factorize_cells(pc.list_element(halves, 1))
    clocks = pc.utf8_trim(clocks, " T")
    are_clocks = pc.all(pc.match_substring_regex(clocks, rf"^(?:{CLOCK_PATTERN}|\D*)$")).as_py()
    if are_clocks and not has_match(dates, "[:时時시]"):
        seconds, offsets = _parse_clocks(clocks)
        seconds[np.asarray(pc.match_substring_regex(clocks, r"^\D+$"))] = np.nan  # A daily "total" row has no time.
        return _parse_dates(dates, date_codes, seconds[clock_codes], None if offsets is None else offsets[clock_codes])
    without_clocks = pc.replace_substring_regex(cells, CLOCK_PATTERN, " ", max_replacements=1)
    return _parse_dates(*factorize_cells(without_clocks), *_parse_clocks(cells))


def is_clock_time(text: str) -> bool:
    """Return whether `text` is a time of day without a date."""
    return bool(re.fullmatch(r"\D{0,7}\d\d?\s*[:时時点시][\d:.,分秒분초 ]*\D{0,14}([+-][\d:]+)?", strip_cell(text)))


def infer_date_order(columns: list[ParsedTimes]) -> str | None:
    """Return the only date order that fits all `columns`, or None if several fit."""
    columns = [column for column in columns if column.depends_on_date_order]
    if not columns:
        return "ymd"
    orders = [order for order in columns[0].dates_by_order if all(order in column.dates_by_order for column in columns)]
    rows_per_date = np.concatenate(
        [np.bincount(column.date_codes, minlength=len(column.dates_by_order["ymd"])) for column in columns]
    )
    dates = {order: np.concatenate([column.dates_by_order[order] for column in columns]) for order in orders}
    valid_counts = {order: rows_per_date[~np.isnan(dates[order])].sum() for order in orders}
    # The tolerance keeps one mistyped date from excluding the correct order.
    candidates = [order for order in orders if valid_counts[order] >= 0.98 * max(valid_counts.values())]
    scores = {order: _count_consecutive_days(dates[order]) for order in candidates}
    best = max(candidates, key=lambda order: (scores[order], valid_counts[order]))
    alternatives = [order for order in candidates if not np.array_equal(dates[order], dates[best], equal_nan=True)]
    is_unambiguous = all(
        scores[best] > 1.5 * scores[order] or (valid_counts[best] > valid_counts[order] and scores[best])
        for order in alternatives
    )
    return best if is_unambiguous else None


def _count_consecutive_days(dates: FloatArray) -> int:
    """Count the adjacent dates that are one day apart, in file order plus in sorted order."""
    dates = dates[~np.isnan(dates)]
    return int((np.abs(np.diff(dates)) == DAY_S).sum() + (np.diff(np.unique(dates)) == DAY_S).sum())


def _parse_clocks(texts: Cells) -> tuple[FloatArray, FloatArray | None]:
    """Return seconds since midnight, and UTC offsets in seconds. Spreadsheets omit the clock time at midnight."""
    matches = pc.extract_regex(texts, CLOCK_PATTERN)
    groups = {name: pc.fill_null(pc.struct_field(matches, name), "") for name in matches.type.names}
    hour, minute, second = (cast_to_floats(pc.utf8_lpad(groups[name], 1, "0")) for name in ("hour", "minute", "second"))
    meridiem = pc.binary_join_element_wise(groups["prefix"], groups["suffix"], "")
    is_pm = np.asarray(pc.match_substring_regex(meridiem, f"(?i)^(?:p$|{_PM})"))
    has_meridiem = np.asarray(pc.not_equal(meridiem, ""))
    # A word for AM beside 13:00 has another meaning, as "Sa" does in a German date.
    if not (has_meridiem & ~is_pm & (hour > 12)).any():
        hour = np.where(has_meridiem & (hour <= 12), hour % 12 + 12 * is_pm, hour)
    seconds = hour * HOUR_S + minute * 60 + second
    seconds[(seconds > DAY_S) | (minute > 59) | (second > 60)] = np.nan
    zones, zone_codes = factorize_cells(groups["zone"])
    offsets = np.array([parse_utc_offset(zone) for zone in zones.to_pylist()], dtype=float)
    return seconds, None if np.isnan(offsets).all() else offsets[zone_codes]


def _parse_dates(
    unique_dates: Cells, date_codes: IntArray, clock_seconds: FloatArray, utc_offsets: FloatArray | None
) -> ParsedTimes:
    texts = [strip_cell(text[:MAX_CELL_LENGTH]).lower() for text in unique_dates.to_pylist()]
    midnights = np.array([_parse_date(text) for text in texts], dtype=float).reshape(-1, len(DATE_ORDERS))
    dates = dict(zip(DATE_ORDERS, midnights.T, strict=True))
    is_fixed = (dates["dmy"] == dates["ymd"]) & (dates["mdy"] == dates["ymd"])
    is_ambiguous = ~is_fixed & ~np.isnan(midnights).all(axis=1)
    if not is_ambiguous.any():
        return ParsedTimes({"ymd": dates["ymd"]}, date_codes, clock_seconds, utc_offsets)
    return ParsedTimes(dates, date_codes, clock_seconds, utc_offsets, texts[int(is_ambiguous.argmax())])


def _parse_date(text: str) -> list[float]:
    """Return the midnight of the date `text` in seconds since 1970, for each of DATE_ORDERS."""
    if re.fullmatch(r"[2-7]\d{4}([.,]\d+)?", text):
        return [round((float(text.replace(",", ".")) - EXCEL_EPOCH_DAYS) * DAY_S)] * 3
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)(?!\d)", r"\1-\2-\3", text)
    numbers = re.findall(r"[0-9]+", text)
    months = [MONTH_NUMBERS[word] for word in re.findall("[a-z]+", text) if word in MONTH_NUMBERS]
    if len(numbers) == 2 and months:
        day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
        return [_compute_midnight(year, str(months[-1]), day)] * 3
    if len(numbers) != 3:
        return [np.nan] * 3
    first, second, third = numbers
    if re.fullmatch(r"1[0-4]\d", first):
        first = str(int(first) + _MINGUO_YEAR_OFFSET)
    year_first = _compute_midnight(first, second, third)
    if len(first) == 4 or re.search("[年년]", text):
        return [year_first] * 3
    return [_compute_midnight(third, second, first), _compute_midnight(third, first, second), year_first]


def _compute_midnight(year: str, month: str, day: str) -> float:
    if len(year) not in (2, 4) or len(day) > 2 or len(month) > 2:
        return np.nan
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        return (date(century + int(year), int(month), int(day)) - date(1970, 1, 1)).days * DAY_S
    except ValueError:
        return np.nan
