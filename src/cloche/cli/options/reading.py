"""The LOG argument and the options for reading it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd

from cloche.errors import InputError
lazy from cloche.logs import read


def _declare_option(flag: str, metavar: str, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help_text, rich_help_panel="Reading the log", show_default=False)


@dataclass(frozen=True)
class LogOptions:
    """The log's files, and how to read them. A command lists it last, because LOG is variadic."""

    paths: Annotated[
        list[Path],
        typer.Argument(metavar="LOG...", help="Logs of one greenhouse: CSV, TSV, Excel, Parquet, zip or gzip."),
    ]
    column_pairs: Annotated[
        list[str] | None,
        _declare_option(
            "--column", "NAME=SOURCE", "Say what a column is, by header or position: air_temp=T1. Repeatable."
        ),
    ] = None
    unit_pairs: Annotated[
        list[str] | None,
        _declare_option("--unit", "NAME=UNIT", "Say what unit a column is in: air_temp=F. Repeatable."),
    ] = None
    house: Annotated[
        str | None, _declare_option("--house", "NAME", "The greenhouse to read, where a file has several.")
    ] = None
    timezone: Annotated[str | None, _declare_option("--timezone", "ZONE", "The log's zone, such as Asia/Shanghai.")] = (
        None
    )
    step: Annotated[str | None, _declare_option("--step", "STEP", "The time between rows, such as 15min.")] = None
    date_order: Annotated[str | None, _declare_option("--date-order", "ORDER", "dmy, mdy or ymd.")] = None
    decimal: Annotated[str | None, _declare_option("--decimal", "MARK", "The decimal mark: point or comma.")] = None
    encoding: Annotated[
        str | None, _declare_option("--encoding", "NAME", "The text encoding, such as big5 or cp949.")
    ] = None

    def read_log(self, like: Mapping[str, Any] | None = None, until: str | None = None) -> pd.DataFrame:
        """Read the files. `like` is a saved model's `reading`, whose options apply where none was given."""
        sources_by_name = _parse_pairs(self.column_pairs)
        return read(
            self.paths,
            columns={name: sources[0] if len(sources) == 1 else sources for name, sources in sources_by_name.items()},
            units={name: units[-1] for name, units in _parse_pairs(self.unit_pairs).items()},
            house=self.house,
            timezone=self.timezone,
            step=self.step,
            date_order=self.date_order,
            decimal=self.decimal,
            encoding=self.encoding,
            until=until,
            like=like,
        )


@contextmanager
def attribute_errors_to(paths: Iterable[Path]) -> Iterator[None]:
    """Add `paths` to an `InputError` from code that received only their rows."""
    try:
        yield
    except InputError as error:
        error.add_source(", ".join(map(str, paths)))
        raise


def _parse_pairs(pairs: Iterable[str] | None) -> dict[str, list[str]]:
    """Parse NAME=VALUE `pairs` into the values of each name."""
    values_by_name: dict[str, list[str]] = {}
    for pair in pairs or []:
        name, _, value = (part.strip() for part in pair.partition("="))
        if not name or not value:
            raise InputError("cli.invalid_pair", text=repr(pair))
        values_by_name.setdefault(name, []).append(value)
    return values_by_name
