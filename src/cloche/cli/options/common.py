"""The options for the output file and the model. Each is a type to annotate a command's parameter with."""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from cloche.cli.messages import format_cli_option
from cloche.errors import InputError
from cloche.messages import Message, Option
lazy from cloche.durations import parse_duration


def _check_horizon(horizon: str | None) -> str | None:
    """Validate `--horizon` before the log is read, so that its error is early and is not attributed to the file."""
    if horizon is not None:
        parse_duration(horizon)
    return horizon


def _declare_horizon(help_text: str) -> Any:
    return typer.Option("--horizon", metavar="SPAN", help=help_text, callback=_check_horizon)


OutputPath = Annotated[
    Path | None,
    typer.Option("--out", "-o", metavar="OUT", help="Write the result to this .csv, .json or .html file."),
]
Horizon = Annotated[str, _declare_horizon("How far ahead, such as 30min, 6h or 24h.")]
OptionalHorizon = Annotated[
    str | None, _declare_horizon("How far ahead, such as 6h. Otherwise 24h, or a saved model's.")
]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--target",
        metavar="COLUMN",
        help="A column to forecast; repeat for several. Otherwise air_temp, air_rh and co2, where the log has them.",
    ),
]
SettingPairs = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting of the model, such as hidden=33; repeat for several."),
]
Seed = Annotated[int, typer.Option("--seed", min=0, metavar="N", help="The same seed gives the same result.")]
Level = Annotated[
    float, typer.Option("--level", metavar="SHARE", help="The share of readings that the range should hold.")
]
ClusterAddress = Annotated[
    str | None,
    typer.Option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler there, such as tcp://10.0.0.5:8786."),
]

_RESERVED_KEYWORDS = ("model", "horizon", "targets", "seed", "log")
_FLAGS_OF_NON_OPTIONS: Mapping[str, str | Message] = frozendict(
    log="LOG", folder="LOG", read=Message("cli.reading_flags")
)
"""What replaces each reserved keyword that has no flag of its own."""


def is_model_file(model: str, model_names: Collection[str]) -> bool:
    """Return whether the value of `--model` is a file rather than one of `model_names`. Raise if it is neither."""
    if model in model_names:
        return False
    if not (Path(model).suffix or os.access(model, os.F_OK)):
        raise InputError("cli.unknown_model", name=repr(model), choices=list(model_names))
    return True


def parse_settings(pairs: Iterable[str] | None, reserved_keywords: Collection[str] = ()) -> dict[str, Any]:
    """Parse the `--set` pairs into keywords: numbers, true, false, none, comma-separated tuples, or else text.

    `reserved_keywords` are those that the command passes itself, beyond the ones that every command does.
    """
    settings = {}
    for pair in pairs or []:
        name, _, text = (part.strip() for part in pair.partition("="))
        name = name.replace("-", "_")
        if not name or not text:
            raise InputError("cli.invalid_setting", text=repr(pair))
        if name in _RESERVED_KEYWORDS or name in reserved_keywords:
            flags = _FLAGS_OF_NON_OPTIONS.get(name) or format_cli_option(Option(name))
            raise InputError("cli.reserved_setting", name=name, flags=flags)
        if name in settings:
            raise InputError("cli.repeated_setting", name=name)
        values = tuple(_parse_value(item.strip()) for item in text.split(","))
        settings[name] = values if len(values) > 1 else values[0]
    return settings


def _parse_value(text: str) -> Any:
    for parse in (int, float, json.loads):
        try:
            return parse(text.lower().replace("none", "null"))
        except ValueError:
            continue
    return text
