"""Errors and notes in the command line's terms: options as flags, and text in the language of `--lang`."""

import copy
import logging
import re
from enum import StrEnum

from rich.console import Console

from cloche.errors import InputError
from cloche.messages import Message, Option
lazy from cloche.report.terminal import replace_control_characters

_FLAGS = frozendict(
    columns="--column",
    inputs="--input",
    models="--model",
    out="-o",
    settings="--set",
    targets="--target",
    units="--unit",
    until="--at",
    with_weather="--weather",
)
"""The Python keywords whose flag is not the keyword itself with hyphens."""
_SHELL_METACHARACTER = re.compile(r"""[\s"'()<>|&;*?$`\\#!\[\]{}]""")


class Language(StrEnum):
    ENGLISH = "en"
    CHINESE = "zh"


def format_cli_option(option: Option) -> str:
    """Write `option` as it is typed: `--column air_temp=T1`."""
    flag = _FLAGS.get(option.name, f"--{option.name.replace('_', '-')}")
    if option.value is None or (isinstance(option.value, bool) and option.key is None):
        return flag if option.key is None else f"{flag} {option.key}="
    argument = str(option.value) if option.key is None else f"{option.key}={option.value}"
    # Double quotes work in POSIX shells and on Windows alike.
    return f'{flag} "{argument}"' if _SHELL_METACHARACTER.search(argument) else f"{flag} {argument}"


class MessagePrinter(logging.Handler):
    """Prints errors and log records to standard error, above any progress bar."""

    def __init__(self) -> None:
        super().__init__()
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.language = "en"

    def format_message(self, message: Message | InputError) -> str:
        return message.format(self.language, format_cli_option)

    def print_error(self, error: InputError) -> None:
        self.console.print(replace_control_characters(f"cloche: {self.format_message(error)}"))

    def emit(self, record: logging.LogRecord) -> None:
        record = copy.copy(record)  # Other handlers receive the same record.
        record.msg = self._localize(record.msg)
        if isinstance(record.args, tuple):
            record.args = tuple(map(self._localize, record.args))
        self.console.print(replace_control_characters(self.format(record)))

    def _localize(self, value: object) -> object:
        return self.format_message(value) if isinstance(value, Message | InputError) else value
