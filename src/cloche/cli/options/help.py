"""`--help`, as plain text in the language of `--lang`.

Typer's own has no translations, wraps by characters rather than by terminal cells, and groups options only with Rich
markup, which takes too long to import.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len
from typer.core import TyperArgument, TyperGroup

from cloche.messages import CATALOG_DIRECTORY, load_catalog

_INDENT = "  "
_UNBREAKABLE_TEXT = re.compile(r" *（?(?:\[[^]]*]|[一-鿿]|[^ （一-鿿，。、；：）]+)[，。、；：）]*")
"""A bracketed note, a Chinese character or a word, with the spaces before it and the punctuation around it."""


def load_translations(language: str) -> Mapping[str, str]:
    """Return the help texts of `language` by their English text."""
    return {} if language == "en" else load_catalog(CATALOG_DIRECTORY / "help", language)


@dataclass(frozen=True)
class HelpPage:
    """The help of the command of a Typer `context`."""

    context: Any
    language: str

    def format(self, width: int) -> str:
        """Return the page, in lines of at most `width` cells."""
        command = self.context.command
        arguments = [parameter for parameter in command.params if isinstance(parameter, TyperArgument)]
        placeholders = ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in command.get_params(self.context):
            heading = "Arguments" if parameter in arguments else parameter.rich_help_panel or "Options"
            sections.setdefault(heading, []).append((self._format_term(parameter), self._describe(parameter)))
        if isinstance(command, TyperGroup):
            placeholders.append(command.subcommand_metavar)
            sections["Commands"] = [(name, self._list_paragraphs(each)[0]) for name, each in command.commands.items()]

        usage = " ".join([self.context.command_path, *map(self._translate, placeholders)])
        blocks = [[self._translate("Usage: {usage}").format(usage=usage)]]
        for paragraph in self._list_paragraphs(command):
            blocks.append([_INDENT + line for line in _wrap_text(paragraph, width - len(_INDENT))])
        for heading, rows in sections.items():
            if rows:
                title = self._translate("{heading}:").format(heading=self._translate(heading))
                blocks.append([title, *_format_rows(rows, width)])
        return "\n\n".join("\n".join(lines) for lines in blocks)

    def format_name(self, parameter: Any) -> str:
        """Return an argument's placeholder, or an option's flag."""
        is_argument = isinstance(parameter, TyperArgument)
        return self._translate(str(parameter.metavar)) if is_argument else str(parameter.opts[0])

    def _translate(self, text: str) -> str:
        return load_translations(self.language).get(text, text)

    def _list_paragraphs(self, command: Any) -> list[str]:
        return [self._translate(" ".join(paragraph.split())) for paragraph in command.help.split("\n\n")]

    def _format_term(self, parameter: Any) -> str:
        if isinstance(parameter, TyperArgument):
            return self.format_name(parameter)
        flags = " / ".join([", ".join(sorted(parameter.opts, key=len)), *parameter.secondary_opts])
        return flags if parameter.is_flag else f"{flags} {self._translate(parameter.metavar or parameter.name.upper())}"

    def _describe(self, parameter: Any) -> str:
        parts = [self._translate(parameter.help)]
        if parameter.envvar:
            parts.append(self._translate("[env var: {name}]").format(name=parameter.envvar))
        if parameter.show_default and parameter.default is not None and parameter.default is not False:
            value = parameter.opts[0] if parameter.default is True else parameter.default
            parts.append(self._translate("[default: {value}]").format(value=value))
        if parameter.required and not isinstance(parameter, TyperArgument):
            parts.append(self._translate("[required]"))
        return " ".join(parts)


def _format_rows(rows: Sequence[tuple[str, str]], width: int) -> list[str]:
    """Return the lines of a table of terms and their descriptions."""
    term_width = max(cell_len(term) for term, _ in rows)
    lines = []
    for term, description in rows:
        for line in _wrap_text(description, width - term_width - 2 * len(_INDENT)):
            lines.append(f"{_INDENT}{term}{' ' * (term_width - cell_len(term))}{_INDENT}{line}")
            term = ""
    return lines


def _wrap_text(text: str, width: int) -> list[str]:
    lines = [""]
    for part in _UNBREAKABLE_TEXT.findall(text):
        if lines[-1] and cell_len(lines[-1] + part) > width:
            lines.append(part.lstrip())
        else:
            lines[-1] += part
    return lines
