"""Localisation of phrases, numbers, units and times.

Phrases are data. The key `forecast.title` is the entry `title` of phrases/forecast.toml, which holds a `str.format`
template for each language. An entry may add `en_one`, which is used where `count` is 1.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from cloche.errors import InputError
from cloche.messages import Message, OptionFormatter, fill_template, find_entry, format_python_option, load_catalog
from cloche.quantities import get_quantity
from cloche.report.temperature import convert_to_fahrenheit
from cloche.weather.forecast import WeatherSource

LANGUAGES = frozendict(en="en", zh="zh-Hans")
"""Each language's BCP 47 tag, for a page's `lang` attribute."""
PHRASE_DIRECTORY = Path(__file__).with_name("phrases")
BLANK = "–"
"""The text for a missing value."""

_MIN_HOURS_AS_DAYS = 48
_MAX_DAYS_AS_WEEKDAY = 5
"""A weekday further away than this could be taken for the one in another week."""


@dataclass(frozen=True)
class Words:
    """One user's language and units. Call it with a phrase's key and values. Every result is plain text."""

    lang: str = "en"
    fahrenheit: bool = False
    format_option: OptionFormatter = format_python_option
    """Writes the options that a `Message` names in the terms of the user's interface."""

    def __post_init__(self) -> None:
        if self.lang not in LANGUAGES:
            raise InputError("report.unknown_language", language=repr(self.lang), choices=list(LANGUAGES))

    def __call__(self, key: str, /, **values: Any) -> str:
        entry = find_entry(PHRASE_DIRECTORY, key)
        if self.lang not in entry:
            raise KeyError(f"no phrase {key!r} in {self.lang}")
        return fill_template(entry, self.lang, values)

    def format_message(self, message: Message | InputError) -> str:
        return message.format(self.lang, self.format_option)

    def get_phrase(self, key: str, default: str) -> str:
        """Return the unfilled template for `key`, or `default` if there is none, as for a key built from data."""
        return str(find_entry(PHRASE_DIRECTORY, key).get(self.lang, default))

    def get_label(self, column: str) -> str:
        """Return the display name of `column`. A user-defined column keeps its name."""
        return str(load_catalog(PHRASE_DIRECTORY, "common")["quantity"].get(column, {}).get(self.lang, column))

    def get_unit(self, column: str) -> str:
        """Return the display unit of `column`."""
        unit = get_quantity(column).unit
        return "°F" if unit == "°C" and self.fahrenheit else unit

    def format_heading(self, column: str) -> str:
        """Return the label and the unit: `Temperature (°C)`."""
        label, unit = self.get_label(column), self.get_unit(column)
        return self("common.with_unit", name=label, unit=unit) if unit else label

    def convert_unit(self, column: str, values: Any, difference: bool = False) -> Any:
        """Convert `values` of `column` to the display unit. Set `difference` for an error or an offset."""
        if self.get_unit(column) != "°F":
            return values
        return convert_to_fahrenheit(values, difference or get_quantity(column).is_difference)

    def format_value(self, column: str, value: float, difference: bool = False) -> str:
        """Return the number alone, in the display unit: `6.1`. A `difference` has at least one decimal."""
        decimals = get_quantity(column).decimals
        return self.format_number(self.convert_unit(column, value, difference), max(decimals, int(difference)))

    def format_amount(self, column: str, value: float, difference: bool = False) -> str:
        """Return the number with its unit: `6.1 °C`."""
        return self._append_unit(self.format_value(column, value, difference), column)

    def format_limit(self, column: str, value: float) -> str:
        """Return a limit with its unit and without trailing zeros: `5 °C`."""
        return self._append_unit(f"{round(self.convert_unit(column, value), 2):zg}", column)

    def format_number(self, value: float | None, decimals: int = 1) -> str:
        return BLANK if value is None or not math.isfinite(value) else f"{value:z.{decimals}f}"

    def format_percent(self, fraction: float | None, decimals: int = 0) -> str:
        """Return `35 %` for 0.35."""
        if fraction is None or not math.isfinite(fraction):
            return BLANK
        return self("common.percent", number=self.format_number(100 * fraction, decimals))

    def format_duration(self, duration: timedelta) -> str:
        """Return `40 min`, `2 h 30 min`, `24 h` or `3 days`."""
        hours, minutes = divmod(round(duration.total_seconds() / 60), 60)
        if hours >= _MIN_HOURS_AS_DAYS:
            return self("common.days", count=f"{round(hours / 24, 1):g}")
        parts = [self("common.hours", count=hours)] if hours else []
        return " ".join([*parts, self("common.minutes", count=minutes)] if minutes or not hours else parts)

    def format_date(self, time: datetime) -> str:
        """Return `3 Feb`."""
        return self("common.date", day=time.day, month=self("common.months").split()[time.month - 1])

    def format_datetime(self, time: datetime) -> str:
        """Return `3 Feb 2024, 05:40`."""
        return self("common.datetime", date=self.format_date(time), year=time.year, time=f"{time:%H:%M}")

    def format_weekday(self, time: datetime) -> str:
        return self("common.weekdays").split()[time.weekday()]

    def format_day(self, time: datetime) -> str:
        """Return `Sat 3 Feb`."""
        return self("common.day", weekday=self.format_weekday(time), date=self.format_date(time))

    def format_time(self, time: datetime, now: datetime) -> str:
        """Return `05:40` on the day of `now`, else `Sat 05:40`, which unlike "tomorrow" stays true overnight."""
        if time.date() == now.date():
            return f"{time:%H:%M}"
        if abs(time - now).days <= _MAX_DAYS_AS_WEEKDAY:
            return f"{self.format_weekday(time)} {time:%H:%M}"
        return f"{self.format_date(time)} {time:%H:%M}"

    def join_items(self, items: Iterable[str]) -> str:
        return self("common.list_separator").join(items)

    def format_credit(self, source: WeatherSource | None) -> list[str]:
        """Return the lines that the licence of the weather's `source` requires, if there is one."""
        if source is None:
            return []
        credit = f"{self('common.weather_credit', name=source.credit.name)} · {source.credit.url}"
        return [credit, *[self("common.non_commercial")] * source.non_commercial]

    def join_sentences(self, sentences: Iterable[str]) -> str:
        """Join the `sentences` that are not empty."""
        return self("common.sentence_separator").join(filter(None, sentences))

    def _append_unit(self, number: str, column: str) -> str:
        unit = self.get_unit(column)
        return self("common.percent", number=number) if unit == "%" else f"{number} {unit}".rstrip()


def resolve_words(words: Words | str) -> Words:
    """Return `words`, or those of the language that it names."""
    return Words(words) if isinstance(words, str) else words
