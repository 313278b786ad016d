"""`cloche serve`."""

from pathlib import Path
from typing import Annotated

import typer
lazy from platformdirs import user_data_path

from cloche.cli.options.display import LanguageOption
lazy from cloche.service.config import CONFIG_FILE_NAME, read_config
lazy from cloche.service.web.app import run_server

DataDirectory = Annotated[
    Path | None,
    typer.Option(
        "--data", metavar="DIR", help="The directory that holds everything. By default, cloche's own in your home."
    ),
]


def resolve_data_directory(data_directory: Path | None) -> Path:
    return data_directory or user_data_path("cloche", appauthor=False)


def serve(
    data_directory: DataDirectory = None,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    config_path: Annotated[
        Path | None,
        typer.Option("--config", metavar="FILE", help="Settings in TOML. By default DIR/cloche.toml, if it is there."),
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model to train. By default, local.")] = None,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="CLOCHE_TOKEN", help="What callers must send. Other users can see it here: prefer the variable."
        ),
    ] = None,
    language: LanguageOption = None,
) -> None:
    """Run all season: take readings as they come, forecast at every step, show a dashboard and send alerts."""
    data_directory = resolve_data_directory(data_directory)
    config = read_config(
        config_path or data_directory / CONFIG_FILE_NAME,
        required=config_path is not None,
        model=model,
        token=token,
        language=language and language.value,
    )
    run_server(data_directory, config, host, port)
