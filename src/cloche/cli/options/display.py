"""The options for the language and the units of the output."""

from dataclasses import dataclass
from typing import Annotated

import typer

from cloche.cli.messages import Language, format_cli_option
lazy from cloche.report.words import Words

LanguageOption = Annotated[
    Language | None,
    typer.Option("--lang", metavar="en|zh", help="English or Simplified Chinese.", rich_help_panel="Display"),
]
FahrenheitOption = Annotated[
    bool,
    typer.Option("--fahrenheit", help="Show temperatures in °F. CSV and JSON stay in °C.", rich_help_panel="Display"),
]


@dataclass(frozen=True)
class DisplayOptions:
    language: LanguageOption = None
    fahrenheit: FahrenheitOption = False

    @property
    def words(self) -> Words:
        return Words(self.language or Language.ENGLISH, self.fahrenheit, format_cli_option)
