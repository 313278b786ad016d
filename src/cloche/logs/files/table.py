"""The input and the output of the file stage, and the errors for a file that contains no table."""

import re
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from cloche.errors import InputError

type Cells = Any
"""One column as an Arrow array, chunked or not."""

type Rows = list[list[str]]


class NoTableError(InputError):
    """A file or a sheet contains no table of timestamped readings. An archive or a workbook skips it."""


class NoTimeOfDayError(NoTableError):
    """A table has dates, but no time of day."""


class NoRowsError(NoTableError):
    """A file is empty, or has only headers."""


@dataclass(frozen=True)
class InputFile:
    """An in-memory file. It is accepted wherever a path is."""

    name: str
    data: bytes = field(repr=False)


@dataclass
class Table:
    """One table of a file."""

    name: str
    """The file's name, as `archive.zip/file.csv` for an archive member and `book.xlsx[sheet]` for a sheet."""
    headers: list[str]
    """One for each column, merged from all header rows. It is "" for a column without a header."""
    columns: list[Cells]
    decimal_mark: str | None = None
    header_row: list[str] = field(default_factory=list)
    """The main header row as it is in the file."""
    preamble: Rows = field(default_factory=list)
    container: str | None = None
    """The name of the workbook or archive that contains the table."""
    compound_indices: set[int] = field(default_factory=set)
    """The columns whose cells were expanded into further columns."""


def extract_title(table_name: str) -> str:
    """Return the sheet's name, or the file's name without its extension, for parsing as a header."""
    sheet = re.search(r"\[(.*)\]$", table_name)
    title = sheet[1] if sheet else PurePath(re.sub(r"(?i)\.gz$", "", table_name)).stem
    # The "to" in a date range would be parsed as "To", the outdoor temperature.
    return re.sub(r"(?i)(?<=[^a-z])to(?=[^a-z])", " ", title)
