"""The `cloche` program: its commands, and the handling of notes, progress and invalid input."""

import logging
import sys
from typing import Annotated
lazy from importlib import metadata

import typer

from cloche import progress
from cloche.cli.advise import advise
from cloche.cli.backup import backup
from cloche.cli.compare import compare
from cloche.cli.demo import demo
from cloche.cli.estimate import estimate
from cloche.cli.forecast import forecast
from cloche.cli.inspect import inspect
from cloche.cli.messages import MessagePrinter
from cloche.cli.options.display import LanguageOption
from cloche.cli.parser import LocalizedCommand, LocalizedProgram
from cloche.cli.serve import serve
from cloche.cli.study import study
from cloche.cli.train import train
from cloche.errors import InputError

INPUT_ERROR_EXIT_CODE = 2

app = typer.Typer(cls=LocalizedProgram, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"cloche {metadata.version('cloche')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def cloche(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", is_eager=True, callback=print_version)
    ] = False,
    language: LanguageOption = None,
) -> None:
    """Forecast a greenhouse's temperature, humidity and CO2 from the logs you already have."""
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(INPUT_ERROR_EXIT_CODE)


for command in (demo, inspect, forecast, advise, train, compare, study, estimate, serve, backup):
    app.command(cls=LocalizedCommand)(command)


def run_app() -> None:
    printer = MessagePrinter()
    logger = logging.getLogger("cloche")
    logger.addHandler(printer)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        with progress.show_progress(printer.console, printer.format_message):
            app(obj=printer)  # `LocalizedProgram` sets its language.
    except InputError as error:
        printer.print_error(error)
        sys.exit(INPUT_ERROR_EXIT_CODE)
