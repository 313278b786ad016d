"""Errors and notes as data, so that each interface can word them in its own terms and language.

The code `logs.ambiguous_date_order` names the entry `ambiguous_date_order` of logs.toml in this directory. An entry
holds a `str.format` template for each language, and may add `en_one` for a `count` of 1.
"""

import json
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, Self

CATALOG_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class Option:
    """An argument that the user can give, named by its Python keyword, with an optional example.

    `Option("columns", "T1", key="air_temp")` is `columns={"air_temp": "T1"}` in Python, `--column air_temp=T1` on the
    command line and `column=air_temp=T1` in a query string.
    """

    name: str
    value: str | int | None = None
    key: str | None = None
    """For an option that is a mapping, the key that `value` belongs to."""


@dataclass(frozen=True)
class TranslatedName:
    """A name from data, such as a crop's, that the user may also type in another language. It is stored in English."""

    name: str
    translations: Mapping[str, str]

    def __str__(self) -> str:
        return self.name


type OptionFormatter = Callable[[Option], str]


def format_python_option(option: Option) -> str:
    """Write `option` as a keyword argument. A model's setting is a keyword of its own."""
    if option.name == "settings" and option.key is not None:
        option = Option(option.key, option.value)
    if option.value is None:
        return f"{option.name}="
    example = option.value if option.key is None else {option.key: option.value}
    return f"{option.name}={json.dumps(example, ensure_ascii=False)}"


@dataclass(frozen=True, init=False)
class Message:
    """A template's code and its parameters.

    These parameter types are worded by language or interface: a nested `Message`, an `Option`, a `TranslatedName`, a
    `timedelta`, a `datetime` (to the minute), and a list or tuple of any (joined with commas). Others go to
    `str.format` unchanged.
    """

    code: str
    parameters: frozendict[str, Any]

    def __init__(self, code: str, /, **parameters: Any) -> None:
        object.__setattr__(self, "code", code)
        object.__setattr__(self, "parameters", frozendict(parameters))

    def __str__(self) -> str:
        return self.format()

    def format(self, language: str = "en", format_option: OptionFormatter = format_python_option) -> str:
        """Return the text in `language`. A code that is not in the catalog is its own text."""

        def format_value(value: Any) -> Any:
            match value:
                case Message():
                    return value.format(language, format_option)
                case Option():
                    return format_option(value)
                case TranslatedName():
                    return value.name if language == "en" else value.translations.get(language, value.name)
                case timedelta():
                    return _describe_duration(value).format(language)
                case datetime():
                    return f"{value:%Y-%m-%d %H:%M}"
                case list() | tuple():
                    return Message("common.list_separator").format(language).join(map(str, map(format_value, value)))
            return value

        if not (entry := find_entry(CATALOG_DIRECTORY, self.code)):
            return self.code
        return fill_template(entry, language, {name: format_value(value) for name, value in self.parameters.items()})

    def to_document(self) -> dict[str, Any]:
        """Return the message in JSON's types, for `log.attrs` and for storage. A stored code must never change."""
        return {"code": self.code, "parameters": {name: _encode(value) for name, value in self.parameters.items()}}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(document["code"], **{name: _decode(value) for name, value in document["parameters"].items()})


def find_entry(directory: Path, key: str) -> Mapping[str, Any]:
    """Return the templates by language that a dotted `key` names among the TOML files in `directory`, or {}."""
    file_stem, *names = key.split(".")
    if file_stem not in list_catalogs(directory):
        return {}
    entry = load_catalog(directory, file_stem)
    for name in names:
        child = entry.get(name)
        entry = child if isinstance(child, dict) else {}
    return entry if "en" in entry else {}


def fill_template(entry: Mapping[str, Any], language: str, values: Mapping[str, Any]) -> str:
    """Format the template of `entry` for `language`, in its singular form where it has one and `count` is 1."""
    form = f"{language}_one" if values.get("count") in (1, "1") else language
    return str(entry.get(form, entry[language]).format_map(values))


@cache
def list_catalogs(directory: Path) -> frozenset[str]:
    return frozenset(path.stem for path in directory.glob("*.toml"))


@cache
def load_catalog(directory: Path, file_stem: str) -> dict[str, Any]:
    return tomllib.loads((directory / f"{file_stem}.toml").read_text(encoding="utf-8"))


def _describe_duration(duration: timedelta) -> Message:
    if duration >= timedelta(days=2):
        return Message("common.days", amount=round(duration / timedelta(days=1), 1))
    if duration >= timedelta(hours=2):
        return Message("common.hours", amount=round(duration / timedelta(hours=1), 1))
    return Message("common.minutes", amount=round(duration / timedelta(minutes=1), 1))


def _encode(value: Any) -> Any:
    match value:
        case Message():
            return value.to_document()
        case Option():
            return {"option": [value.name, value.value, value.key]}
        case timedelta():
            return {"seconds": value.total_seconds()}
        case datetime():
            return {"time": value.isoformat()}
        case list() | tuple():
            return [_encode(item) for item in value]
        case str() | int() | float() | None:
            return value
    return value.item() if hasattr(value, "dtype") else str(value)


def _decode(value: Any) -> Any:
    match value:
        case {"code": _}:
            return Message.from_document(value)
        case {"option": fields}:
            return Option(*fields)
        case {"seconds": seconds}:
            return timedelta(seconds=seconds)
        case {"time": text}:
            return datetime.fromisoformat(text)
        case list():
            return [_decode(item) for item in value]
    return value
