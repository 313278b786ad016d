"""`cloche backup`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from cloche.cli.options.display import LanguageOption
from cloche.cli.serve import DataDirectory, resolve_data_directory
from cloche.messages import Message
lazy from cloche.service.store.database import back_up_database

logger = logging.getLogger(__name__)


def backup(
    output_path: Annotated[Path, typer.Argument(metavar="FILE", help="The file to create.")],
    data_directory: DataDirectory = None,
    language: LanguageOption = None,
) -> None:
    """Copy the service's database to one file, also while the service runs."""
    back_up_database(resolve_data_directory(data_directory), output_path)
    logger.info(Message("alerts.backup_written", path=str(output_path)))
