"""The keywords of `read`, validated and parsed."""

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from enum import Enum, auto
from typing import Any, Self
from zoneinfo import ZoneInfo

import pandas as pd

from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.logs.metadata import PreviousLog
from cloche.logs.timestamps import build_fixed_zone, parse_utc_offset
from cloche.logs.vocabulary.units import Unit, find_unit
from cloche.messages import Option

type ColumnMapping = Mapping[str, str | int | Sequence[str | int]]

DATE_ORDERS = ("dmy", "mdy", "ymd")
_DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


class InputKind(Enum):
    """What is being read."""

    LOG = auto()
    """The files of a greenhouse's history."""
    WEATHER = auto()
    """A weather forecast, in which a header that states no location means outdoors."""
    LIVE_BATCH = auto()
    """A few live readings of one greenhouse, with a column for each field.

    A field must get the same name in every batch, so heuristics that compare columns or need a long series are off.
    """


@dataclass(frozen=True)
class ReadOptions:
    """The settings of one read."""

    input_kind: InputKind = InputKind.LOG
    columns: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, Unit] = field(default_factory=dict)
    house: str | None = None
    zone: tzinfo | None = None
    prefer_utc: bool = False
    """Whether the times will be combined with zone-aware ones, so that a UTC column is better than a naive one."""
    step_s: int | None = None
    date_order: str | None = None
    decimal_mark: str | None = None
    encoding: str | None = None
    until: pd.Timestamp | None = None
    keywords: dict[str, Any] = field(default_factory=dict)
    """The explicit and inherited keywords as JSON values, for `attrs["options"]`."""
    previous_log: PreviousLog = field(default_factory=PreviousLog)
    """The log of `like`, which resolves what is ambiguous in this one."""
    inherited: frozenset[tuple[str, str | None]] = frozenset()
    """The (keyword, key) pairs that come from `previous_log`. The key is None for a keyword as a whole."""

    @classmethod
    def from_keywords(cls, like: Mapping[str, Any] | None = None, until: object = None, **keywords: Any) -> Self:
        """Validate and parse the keywords of `read`."""
        return cls.inherit_from(PreviousLog.from_attrs(like), until, keywords)

    @classmethod
    def inherit_from(cls, previous_log: PreviousLog, until: object, keywords: Mapping[str, Any]) -> Self:
        """Validate and parse `keywords`, with the options of `previous_log` as their defaults."""
        explicit = {name: _to_json(value) for name, value in keywords.items() if value is not None and value != {}}
        merged = {**previous_log.options, **explicit}
        inherited: set[tuple[str, str | None]] = {(keyword, None) for keyword in merged if keyword not in explicit}
        for keyword in ("columns", "units"):
            if not isinstance(entries := explicit.get(keyword, {}), dict):
                raise InputError("logs.option_not_mapping", option=Option(keyword))
            if keyword in merged:
                merged[keyword] = previous_log.options.get(keyword, {}) | entries
                inherited |= {(keyword, name) for name in merged[keyword] if name not in entries}
        return cls(
            columns={
                name: [str(source) for source in (sources if isinstance(sources, list) else [sources])]
                for name, sources in merged.get("columns", {}).items()
            },
            units={name: _parse_unit(str(text)) for name, text in merged.get("units", {}).items()},
            house=str(merged["house"]) if "house" in merged else None,
            zone=_parse_zone(str(merged["timezone"])) if "timezone" in merged else None,
            prefer_utc="timezone" in merged or previous_log.has_zone,
            step_s=_parse_step(str(merged["step"])) if "step" in merged else None,
            date_order=_parse_choice(merged, "date_order", {order: order for order in DATE_ORDERS}),
            decimal_mark=_parse_choice(merged, "decimal", _DECIMAL_MARKS),
            encoding=_parse_encoding(str(merged["encoding"])) if "encoding" in merged else None,
            until=None if until is None else _parse_until(until),
            keywords=merged,
            previous_log=previous_log,
            inherited=frozenset(inherited),
        )

    def is_inherited(self, keyword: str, key: str | None = None) -> bool:
        """Return whether an option, or its entry `key`, comes from `previous_log`. If so, it is only a default."""
        return (keyword, key) in self.inherited


def _to_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    return value if isinstance(value, int) else str(value)


def _parse_zone(name: str) -> tzinfo:
    if "/" not in name and (offset_s := parse_utc_offset(name)) is not None:
        return build_fixed_zone(offset_s)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise InputError("logs.invalid_timezone", value=name) from error


def _parse_step(text: str) -> int:
    try:
        step = pd.Timedelta(text.replace("d", "D") if re.fullmatch(r"\d+d", text) else text)
        if step >= pd.Timedelta(seconds=1) and not step.microseconds and DAY_S % step.total_seconds() == 0:
            return int(step.total_seconds())
    except ValueError, OverflowError:
        pass
    raise InputError("logs.invalid_step", value=text)


def _parse_until(value: object) -> pd.Timestamp:
    """Accept only year-first dates, since 02/03 is ambiguous."""
    text = str(value).strip()
    timestamp = pd.to_datetime(text, format="ISO8601", errors="coerce")
    if pd.isna(timestamp) or not re.match(r"\d{4}", text):
        raise InputError("logs.invalid_until", value=text)
    return value if isinstance(value, pd.Timestamp) else timestamp


def _parse_unit(text: str) -> Unit:
    if (unit := find_unit(text)) is None:
        raise InputError("logs.unknown_unit", value=text)
    return unit


def _parse_choice(keywords: Mapping[str, Any], keyword: str, choices: Mapping[str, str]) -> str | None:
    if keyword not in keywords:
        return None
    value = keywords[keyword]
    if (parsed := choices.get(str(value).lower())) is None:
        names = [choice for choice in choices if choice.isalpha()]
        raise InputError("logs.invalid_choice", option=Option(keyword), value=str(value), choices=names)
    return parsed


def _parse_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError) as error:
        raise InputError("logs.invalid_encoding", value=name) from error
    return codecs.lookup(name).name
