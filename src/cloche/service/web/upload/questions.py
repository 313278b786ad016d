"""The choices on an upload's preview. Each sets one reading option, and is derived from the reader's messages."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from cloche.logs import UNITS, find_unit
from cloche.messages import CATALOG_DIRECTORY, Message, Option, find_entry
from cloche.quantities import TARGETS, get_quantity
from cloche.report.words import Words
from cloche.service.houses import format_setting_option
from cloche.service.readings import UploadOptions
from cloche.service.web.errors import QUERY_KEY_BY_OPTION

type SourceColumns = Sequence[Mapping[str, str | None]]
"""The reader's account of each column in the files, as in a log's `attrs`."""

_STANDARD_OPTIONS = (
    *(Option("columns", key=target) for target in TARGETS),
    Option("units", key="air_temp"),
    *map(Option, ("date_order", "decimal", "encoding", "timezone", "house")),
)
"""These can be set for every upload."""
_ENCODINGS = ("utf-8", "gbk", "big5", "shift_jis", "cp949", "cp1250", "cp1251", "cp1252")


@dataclass(frozen=True)
class Question:
    """One query key of the upload. `column` is the NAME of a key whose value is NAME=VALUE."""

    query_key: str
    column: str | None
    label: str
    choices: dict[str, str] = field(default_factory=dict)
    """Labels by value. Without any, the answer is typed."""
    answer: str = ""
    is_asked: bool = False
    """Whether the upload depends on the answer. The other questions only offer a correction."""


def build_questions(
    options: UploadOptions, doubts: Sequence[Message], notes: Sequence[Message], columns: SourceColumns, words: Words
) -> list[Question]:
    """Ask about the options that `doubts` name, and offer those that `notes` name, the given and the standard ones."""
    source_choices = {
        _parse_source(str(column["source"])): str(column["source"]) for column in columns if column["name"]
    }
    questions: dict[tuple[str, str | None], Question] = {}

    def add_question(option: Option, choices: dict[str, str], *, is_asked: bool = False) -> None:
        if option.name not in QUERY_KEY_BY_OPTION or (option.name, option.key) in questions:
            return
        if option.name == "columns" and option.key != "time":
            choices = choices | source_choices if not (is_asked and choices) else choices
        choices, answer = choices or _list_fixed_choices(option, words), _get_answer(options, option)
        if choices and answer:
            choices = choices | {answer: choices.get(answer, answer)}
        label = _format_label(option, words)
        questions[option.name, option.key] = Question(
            QUERY_KEY_BY_OPTION[option.name], option.key, label, choices, answer, is_asked
        )

    for message in doubts:
        for option, parameters in _iterate_options(message):
            is_asked = option is not parameters.get("alternative")
            add_question(option, _list_stated_choices(option, parameters, words), is_asked=is_asked)
    if not options.house and (averaged_names := _list_averaged_series(columns)):
        add_question(Option("house"), {name: name for name in averaged_names}, is_asked=True)
    given = [Option(name, key=key) for name in ("columns", "units") for key in getattr(options, name)]
    for option in (*_STANDARD_OPTIONS, *given, *(option for note in notes for option, _ in _iterate_options(note))):
        add_question(replace(option, value=None), {})
    return list(questions.values())


def format_page_message(message: Message, words: Words) -> str:
    """Return the text of one of the reader's messages, with each option written as the page names its control."""

    def format_option(option: Option) -> str:
        if option.name not in QUERY_KEY_BY_OPTION:
            return format_setting_option(option, words.lang)
        unit = find_unit(str(option.value)) if option.name == "units" else None
        choice = _list_fixed_choices(option, words).get(unit.name if unit else str(option.value))
        return words("dashboard.quoted", text=choice or _format_label(option, words))

    if message.code == "service.with_source":
        cause = format_page_message(message.parameters["cause"], words)
        return Message(message.code, source=message.parameters["source"], cause=cause).format(words.lang)
    page_code = message.code.replace("logs.", "service.page.")
    if find_entry(CATALOG_DIRECTORY, page_code):
        message = Message(page_code, **message.parameters)
    return message.format(words.lang, format_option)


def _iterate_options(message: Message) -> Iterator[tuple[Option, Mapping[str, Any]]]:
    """Yield each option that `message` or a message within it names, with the parameters that it is among."""
    for value in message.parameters.values():
        if isinstance(value, Option):
            yield value, message.parameters
        elif isinstance(value, Message):
            yield from _iterate_options(value)


def _get_answer(options: UploadOptions, option: Option) -> str:
    match getattr(options, option.name):
        case dict() as values if option.name == "columns":
            return str(values.get(option.key, [""])[0])
        case dict() as values:
            return str(values.get(option.key, ""))
        case value:
            return str(value or "")


def _format_label(option: Option, words: Words) -> str:
    name = words("common.time") if option.key == "time" else words.get_label(option.key or "")
    return words(f"dashboard.option.{option.name}", name=name)


def _list_fixed_choices(option: Option, words: Words) -> dict[str, str]:
    match option.name:
        case "units":
            base = get_quantity(option.key or "").unit
            return {
                name: words.get_phrase(f"dashboard.unit.{name}", name) for name in UNITS if UNITS[name].base == base
            }
        case "date_order":
            return {order: words(f"dashboard.date_order.{order}") for order in ("dmy", "mdy", "ymd")}
        case "decimal":
            return {mark: words(f"dashboard.decimal.{mark}") for mark in ("point", "comma")}
        case "encoding":
            return {encoding: encoding for encoding in _ENCODINGS}
    return {}


def _list_stated_choices(option: Option, parameters: Mapping[str, Any], words: Words) -> dict[str, str]:
    """Return the columns or houses that a message lists as the candidates for `option`."""
    if option.name not in ("columns", "house"):
        return {}
    if option.name == "columns" and ":" in str(option.value):  # FILE:HEADER, where two files conflict.
        return {str(option.value): str(option.value)}
    items = parameters.get("choices" if option.name == "house" else "columns", [])
    choices = {}
    for item in items.parameters["items"] if isinstance(items, Message) else items:
        if isinstance(item, Message):  # A column whose header is missing or repeated.
            choices[str(item.parameters["number"])] = words.format_message(item)
        else:
            text = ast.literal_eval(item)  # Messages quote names with `repr`.
            choices[text] = text
    return choices


def _parse_source(source: str) -> str:
    """Return the value of the option `columns` that selects a source column. One without a header is "column 3"."""
    return match[1] if (match := re.fullmatch(r"column (\d+)", source)) else source


def _list_averaged_series(columns: SourceColumns) -> list[str]:
    """Return the categories of a key column, such as North and South, whose readings are averaged as probes."""
    if all(column["reason"] != "key" for column in columns):
        return []
    for target in TARGETS:
        # Each source is a category followed by the header that they share.
        probes = (column for column in columns if column["reason"] == "probe" and column["name"] == target)
        sources = [str(column["source"]).split() for column in probes]
        words_from_end = zip(*map(reversed, sources), strict=False)
        if header_length := len(list(takewhile(lambda words: len(set(words)) == 1, words_from_end))):
            return [" ".join(source[:-header_length]) for source in sources]
    return []
