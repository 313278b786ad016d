"""Running the command line within the test's process."""

import shlex

import pytest
from typer.testing import CliRunner

from cloche import InputError
from cloche.cli.app import app
from cloche.cli.messages import format_cli_option


def run_command(command_line, *arguments):
    """Run `cloche` with the shell-split `command_line` and then `arguments`, and return its standard output."""
    arguments = [*shlex.split(command_line), *map(str, arguments)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_failing_command(command_line, *arguments):
    """Run a command that must raise an `InputError`, and return the error's text as the command line words it."""
    with pytest.raises(InputError) as raised:
        run_command(command_line, *arguments)
    return raised.value.format("en", format_cli_option)
