"""Typer's program and commands, with their help and usage errors in the language of `--lang`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise, takewhile
from typing import Any
lazy from difflib import get_close_matches

import typer
from typer.core import TyperCommand, TyperGroup
lazy from pydantic import ValidationError

from cloche.cli.messages import Language, MessagePrinter
from cloche.cli.options.help import HelpPage
from cloche.errors import InputError
from cloche.messages import Message
from cloche.messages.reasons import describe_validation_error

_LANGUAGE_KEY = "cloche.language"
"""The key in `Context.meta`, which the program and its command share."""


class LocalizedCommand(TyperCommand):
    allow_extra_args = True  # Typer's error for them has no attributes to translate from.

    def get_help(self, ctx: Any) -> str:
        return _create_help_page(ctx).format(ctx.make_formatter().width)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _convert_usage_errors(ctx):
            if extra_arguments := super().parse_args(ctx, args):
                raise _create_usage_error(ctx, Message("cli.unexpected_arguments", arguments=extra_arguments))
        return []


class LocalizedProgram(TyperGroup):
    def get_help(self, ctx: Any) -> str:
        return _create_help_page(ctx).format(ctx.make_formatter().width)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The language is read first, because the parser stops at `--help` or an error wherever `--lang` is.
        if language := _find_language(args):
            ctx.meta[_LANGUAGE_KEY] = language
            ctx.default_map = {name: {"language": language} for name in self.commands}
            if printer := ctx.find_object(MessagePrinter):
                printer.language = language
        with _convert_usage_errors(ctx):
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands:
            cause = Message("cli.unknown_command", name=repr(args[0]))
            raise _create_usage_error(ctx, cause, get_close_matches(args[0], self.commands))
        return super().resolve_command(ctx, args)


def _find_language(arguments: Sequence[str]) -> Language | None:
    """Return the value of the last valid `--lang` in `arguments`."""
    tokens = [part for text in takewhile(lambda text: text != "--", arguments) for part in text.split("=", 1)]
    languages = [Language(value) for flag, value in pairwise(tokens) if flag == "--lang" and value in Language]
    return languages[-1] if languages else None


def _create_help_page(context: Any) -> HelpPage:
    return HelpPage(context, context.meta.get(_LANGUAGE_KEY, Language.ENGLISH))


@contextmanager
def _convert_usage_errors(context: Any) -> Iterator[None]:
    try:
        yield
    except typer.TyperException as error:
        suggestions = getattr(error, "possibilities", None) or ()
        raise _create_usage_error(context, _describe_usage_error(context, error), suggestions) from error


def _describe_usage_error(context: Any, error: typer.TyperException) -> Message:
    # Typer exports no subclass but `BadParameter`, so the others are identified by their attributes.
    if flag := getattr(error, "option_name", None):
        for option in context.command.get_params(context):
            if flag in (*option.opts, *option.secondary_opts):
                return Message("cli.unexpected_value" if option.is_flag else "cli.missing_value", name=flag)
        return Message("cli.unknown_option", name=flag)
    if isinstance(error, typer.BadParameter) and error.param:
        name = _create_help_page(context).format_name(error.param).removesuffix("...")
        if isinstance(error.__cause__, ValidationError):
            details = error.__cause__.errors()[0]
            reason = describe_validation_error(details)
            return Message("cli.invalid_value", name=name, value=repr(details["input"]), reason=reason)
        if not error.message:
            return Message("cli.missing_parameter", name=name)
        if match := re.fullmatch(r"\w+ (.+) is not readable\.", error.message):
            return Message("cli.invalid_value", name=name, value=match[1], reason=Message("reasons.os.EACCES"))
    return Message("reasons.untranslated", text=error.format_message())


def _create_usage_error(context: Any, cause: Message, suggestions: Sequence[str] = ()) -> InputError:
    if suggestions:
        cause = Message("cli.suggestion", cause=cause, choices=list(suggestions))
    return InputError("cli.usage", cause=cause, command=context.command_path)
