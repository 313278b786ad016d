"""Parsing a forecast of daily lows and highs, as typed from a phone: a line for each day, in English or Chinese."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from typing import NamedTuple, Self

from cloche.errors import InputError

MAX_DAY_COUNT = 45
MAX_DATE_DISTANCE = timedelta(days=45)
"""A date without a year or a month must be this near the reference date."""

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAYS = frozendict(
    zip(("mon", "tue", "wed", "thu", "fri", "sat", "sun", *"一二三四五六日天"), (*range(7), *range(7), 6), strict=True)
)
_WEEKDAY = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun)(?:s|r|rs|day|sday|nesday|rsday|urday)?\b\.?|(?:周|星期|礼拜)([一二三四五六日天])"
)
_RELATIVE_DAYS = frozendict(
    yesterday=-1,
    today=0,
    tonight=0,
    tomorrow=1,
    昨天=-1,
    昨日=-1,
    今天=0,
    今日=0,
    今夜=0,
    今晚=0,
    明天=1,
    明日=1,
    大后天=3,
    后天=2,
)
_RELATIVE_DAY = re.compile("|".join(_RELATIVE_DAYS))
_DATE_END = r"(?![\d°]|\.\d)"
_DATES = tuple(
    map(
        re.compile,
        (
            r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)[日号]?(?:[ t]0?0:00(?::00(?:\.0+)?)?)?",
            r"(?P<month>\d\d?)月(?P<day>\d\d?)[日号]?",
            r"(?P<day>\d\d?)[日号]",
            rf"(?P<day>\d\d?)(?:st|nd|rd|th)?[ -]{_MONTH}(?:[ -](?P<year>\d{{4}}))?",
            rf"{_MONTH}[ -]?(?P<day>\d\d?)(?:st|nd|rd|th)?{_DATE_END}(?:,? (?P<year>\d{{4}}))?",
            rf"(?P<first>\d\d?)[-/.](?P<second>\d\d?)(?:[-/.](?P<year>\d{{4}}|\d\d))?{_DATE_END}",
            rf"(?P<day>\d\d?)(?:st|nd|rd|th)?(?=\s){_DATE_END}",
        ),
    )
)
"""Each is tried at the start of a line. The last two can also be temperatures."""
_AMBIGUOUS_DATES = _DATES[-2:]
_NUMBER = re.compile(r"(?:(?<![\d°cf度])-)?\d+(?:\.\d+)?")
_OTHER_QUANTITY = re.compile(
    r"\d\d?:\d\d|(?:aqi|uv|空气质量)\D{0,3}\d+|\d+(?:\.\d+)?(?:\s*[-~]\s*\d+)?\s*(?:%|级|mm|km|kph|mph|m/s|in\b|hpa|毫米)"
)
_LOW_HEADER = re.compile(
    r"(?<![a-z])(?:t?min|minimum|lo|lows?|(?:over)?night(?:time)?|mintemp)(?![a-z])|最低|低温|夜间"
)
_HIGH_HEADER = re.compile(r"(?<![a-z])(?:t?max|maximum|hi|highs?|day(?:time)?|maxtemp)(?![a-z])|最高|高温|白天")
_OTHER_HEADER = re.compile(r"wind|gust|humid|(?<![a-z])(?:rh|uv)|precip|rain|dew|apparent|feel|soil|风|湿|雨|体感|天气")
_RANGE_HEADER, _RANGE = re.compile("temp|温"), re.compile(r"[\d°c度]\s*[-~/到至]\s*-?\d")
_NIGHT_HEADER = re.compile(r"night|夜间")
_MORNING_HEADER = re.compile(r"morning[ _](?:low|min)|[清早]晨(?:最低|低温)|temperature_2m_min")
"""Open-Meteo's `temperature_2m_min` is the minimum of a calendar day."""
_TONIGHT = re.compile(r"tonight|今[夜晚]|今天(?:夜间|晚上)")
_FAHRENHEIT, _CELSIUS = (
    re.compile(rf"°\s?{letter}(?![a-z])|[\d(_]{letter}(?![a-z])|{names}")
    for letter, names in (("f", "fahrenheit|华氏"), ("c", "celsius|摄氏"))
)


class LowTiming(StrEnum):
    """When the low on a date's line occurs."""

    MORNING = "morning"
    """At the dawn of that date."""
    EVENING = "evening"
    """In the night after that date."""
    UNSTATED = "unstated"


class _Day(NamedTuple):
    """What a line states of its date."""

    numbers: dict[str, int]
    """The groups of one of `_DATES`."""
    weekday: int | None
    offset: int | None
    """In days after today."""


@dataclass(frozen=True)
class DailyTable:
    dates: list[date]
    """Consecutive."""
    lows: list[float]
    highs: list[float]
    unit: str | None
    """°C or °F, if the file states it."""
    low_timing: LowTiming
    tonight_low: float | None
    """From a line such as `Tonight -4`."""
    ignored_columns: list[str]

    @classmethod
    def parse(cls, file_name: str, text: str, today: date) -> Self | None:
        """Return the table in `text`, or None if it has times of day or no lines that start with a day."""
        text = unicodedata.normalize("NFKC", text.replace("º", "°").replace("˚", "°")).lower().replace('"', "")
        text = re.sub(r"[−–—]|零下\s*|minus\s*", "-", text)
        lines = [line.strip(" \ufeff") for line in text.splitlines() if line.strip(" \t,;\ufeff")]
        lines, tonight_low = _extract_tonight_low(file_name, lines)
        splits = [_split_day(line) for line in lines]
        first_row = next((index for index, split in enumerate(splits) if split), None)
        if first_row is None or len(lines) - first_row > MAX_DAY_COUNT:
            return None
        header = _Header.parse(lines[first_row - 1]) if first_row else None
        has_times = any(re.match(r"[\W_t]*\d\d?[:时点]", split[1]) for split in splits if split)
        days = [split[0] for split in splits if split]
        if has_times or (len(days) > 1 and days[0] == days[1]):
            return None
        pairs = [
            split and (header.get_pair(line) if header else _find_pair(split[1]))
            for line, split in zip(lines[first_row:], splits[first_row:], strict=True)
        ]
        # Under a header that names other columns, two numbers need not be a low and a high.
        title = lines[first_row - 1] if first_row else ""
        has_other_columns = bool(re.search(r"[,;\t].*[,;\t]", title)) and not (
            _RANGE_HEADER.search(title) and all(split and _RANGE.search(split[1]) for split in splits[first_row:])
        )
        if not header and (has_other_columns or 2 * pairs.count(None) > len(pairs)):
            return None
        lows, highs = [], []
        for line, pair in zip(lines[first_row:], pairs, strict=True):
            if pair is None or pair[0] > pair[1]:
                raise InputError("weather.invalid_daily_line", file=file_name, line=repr(line[:80]))
            lows.append(pair[0])
            highs.append(pair[1])
        units = [unit for unit, pattern in (("°C", _CELSIUS), ("°F", _FAHRENHEIT)) if pattern.search(text)]
        if len(units) > 1:
            raise InputError("weather.mixed_daily_units", file=file_name)
        low_timing = _detect_low_timing(" ".join(lines[:first_row]), lines[-1])
        dates = _resolve_dates(file_name, days, today)
        if tonight_low is not None and not dates[0] - timedelta(days=1) <= today <= dates[-1]:
            raise InputError("weather.invalid_daily_dates", file=file_name, today=today.isoformat())
        ignored_columns = header.other_names if header else []
        return cls(dates, lows, highs, next(iter(units), None), low_timing, tonight_low, ignored_columns)


@dataclass(frozen=True)
class _Header:
    """A header that names the columns of the low and the high."""

    separator: str
    names: list[str]
    low_index: int
    high_index: int

    @classmethod
    def parse(cls, line: str) -> Self | None:
        separator = next((mark for mark in "\t;,|" if mark in line), None)
        if separator is None:
            return None
        names = [name.strip() for name in line.split(separator)]
        candidates = [(index, name) for index, name in enumerate(names) if index and not _OTHER_HEADER.search(name)]
        low_indices = [index for index, name in candidates if _LOW_HEADER.search(name)]
        high_indices = [index for index, name in candidates if _HIGH_HEADER.search(name)]
        if not low_indices or not high_indices or low_indices[-1] == high_indices[-1]:
            return None
        return cls(separator, names, low_indices[-1], high_indices[-1])

    @property
    def other_names(self) -> list[str]:
        used_indices = (0, self.low_index, self.high_index)
        return [name for index, name in enumerate(self.names) if name and index not in used_indices]

    def get_pair(self, line: str) -> tuple[float, float] | None:
        cells = [cell.replace(",", ".") for cell in line.split(self.separator)]
        if len(cells) < len(self.names) or any(map(str.strip, cells[len(self.names) :])):
            return None
        low, high = (_find_numbers(cells[index]) for index in (self.low_index, self.high_index))
        return (low[0], high[0]) if len(low) == len(high) == 1 else None


def _extract_tonight_low(file_name: str, lines: list[str]) -> tuple[list[str], float | None]:
    """Return `lines` without the one that has only tonight's low, and that low, if there is such a line."""
    for index, line in enumerate(lines):
        if (match := _TONIGHT.match(line)) and len(numbers := _find_numbers(line[match.end() :])) == 1:
            before, after = lines[:index], lines[index + 1 :]
            if not any(map(_split_day, before + after)):
                raise InputError("weather.invalid_daily_line", file=file_name, line=repr(line[:80]))
            if before and (split := _split_day(before[-1])) and len(_find_numbers(split[1])) == 1:
                before[-1] += f" / {numbers[0]}"  # Today's line has only the high.
            return before + after, numbers[0]
    return lines, None


def _detect_low_timing(header_text: str, last_line: str) -> LowTiming:
    if _NIGHT_HEADER.search(header_text) or "夜间" in last_line:
        return LowTiming.EVENING
    return LowTiming.MORNING if _MORNING_HEADER.search(header_text) else LowTiming.UNSTATED


def _split_day(line: str) -> tuple[_Day, str] | None:
    """Return the day that `line` starts with, and the rest of the line. None if it starts with no day."""
    numbers: dict[str, int] = {}
    weekday = offset = None
    while line := line.lstrip(" \t,;|:()"):
        if weekday is None and (match := _WEEKDAY.match(line)):
            weekday = _WEEKDAYS[match[1] or match[2]]
        elif offset is None and (match := _RELATIVE_DAY.match(line)):
            offset = _RELATIVE_DAYS[match[0]]
        elif not numbers and (match := _match_date(line)):
            groups = {name: value for name, value in match.groupdict().items() if value}
            numbers = {
                name: int(value) if value.isdigit() else _MONTHS.index(value) + 1 for name, value in groups.items()
            }
        else:
            break
        line = line[match.end() :]
    return (_Day(numbers, weekday, offset), line) if numbers or weekday is not None or offset is not None else None


def _match_date(line: str) -> re.Match[str] | None:
    for pattern in _DATES:
        match = pattern.match(line)
        if match and (pattern not in _AMBIGUOUS_DATES or len(_find_numbers(line[match.end() :])) >= 2):
            return match
    return None


def _find_numbers(text: str) -> list[float]:
    """Return the numbers in `text` that could be temperatures."""
    text = re.sub(r"^(\s*)-\s+(?=\d)", r"\1-", _OTHER_QUANTITY.sub(" ", text))
    return [float(number) for number in _NUMBER.findall(text)]


def _find_pair(text: str) -> tuple[float, float] | None:
    numbers = _find_numbers(text)
    return (min(numbers), max(numbers)) if len(numbers) == 2 else None


def _resolve_dates(file_name: str, days: Sequence[_Day], today: date) -> list[date]:
    """Return the consecutive dates that agree with all that `days` state, and that start nearest to `today`."""
    for first_date in _list_first_dates(days, today):
        dates = [first_date + timedelta(days=index) for index in range(len(days))]
        for month_key, day_key in (("first", "second"), ("second", "first")):
            if all(_is_date_of(*pair, today, month_key, day_key) for pair in zip(dates, days, strict=True)):
                return dates
    raise InputError("weather.invalid_daily_dates", file=file_name, today=today.isoformat())


def _list_first_dates(days: Sequence[_Day], today: date) -> Iterator[date]:
    numbers = days[0].numbers
    if numbers.keys() >= {"year", "month", "day"}:
        with suppress(ValueError):
            yield date(numbers["year"], numbers["month"], numbers["day"])
    distance = MAX_DATE_DISTANCE.days
    yield from (today + timedelta(days=offset) for offset in sorted(range(-distance, distance + 1), key=abs))


def _is_date_of(candidate: date, day: _Day, today: date, month_key: str, day_key: str) -> bool:
    year = candidate.year % 100 if day.numbers.get("year", 0) < 100 else candidate.year
    expected = {"year": year, "month": candidate.month, "day": candidate.day}
    expected |= {month_key: candidate.month, day_key: candidate.day}
    return (
        all(expected[name] == value for name, value in day.numbers.items())
        and day.weekday in (None, candidate.weekday())
        and day.offset in (None, (candidate - today).days)
    )
