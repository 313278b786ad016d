"""The files of an upload request, and the options in its query string."""

from typing import Annotated

from fastapi import Depends, Query, Request
from starlette.datastructures import UploadFile

from cloche.errors import InputError
from cloche.logs import InputFile
from cloche.service.errors import quote_text
from cloche.service.readings import UploadOptions


async def _read_files(
    request: Request, name: Annotated[str, Query(description="Of a file that is the whole body.")] = "log.csv"
) -> list[InputFile]:
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return [InputFile(name, await request.body())]
    async with request.form() as form:
        parts = [part for _, part in form.multi_items() if isinstance(part, UploadFile)]
        if not parts:
            raise InputError("service.form_without_file")
        return [InputFile(part.filename or name, await part.read()) for part in parts]


async def _parse_options(
    column: Annotated[list[str] | None, Query(description="Such as air_temp=T1, or air_temp=2 by position.")] = None,
    unit: Annotated[list[str] | None, Query(description="Such as air_temp=F.")] = None,
    date_order: Annotated[str | None, Query(description="dmy, mdy or ymd, where dates could be either.")] = None,
    decimal: Annotated[str | None, Query(description="point or comma, where numbers could be either.")] = None,
    encoding: Annotated[str | None, Query(description="Such as cp949, where the guess is wrong.")] = None,
    timezone: Annotated[str | None, Query(description="Of times that state none, if not the house's.")] = None,
    part: Annotated[str | None, Query(description="The house to take from a file that holds several.")] = None,
) -> UploadOptions:
    return UploadOptions(
        columns=_parse_assignments(column),
        units={name: values[-1] for name, values in _parse_assignments(unit).items()},
        date_order=date_order,
        decimal=decimal,
        encoding=encoding,
        timezone=timezone,
        house=part,
    )


def _parse_assignments(texts: list[str] | None) -> dict[str, list[str]]:
    """Group the values of NAME=VALUE `texts` by name."""
    values_by_name: dict[str, list[str]] = {}
    for text in texts or []:
        name, _, value = text.partition("=")
        if not value:
            raise InputError("service.invalid_assignment", text=quote_text(name))
        values_by_name.setdefault(name, []).append(value)
    return values_by_name


RequestFiles = Annotated[list[InputFile], Depends(_read_files)]
RequestOptions = Annotated[UploadOptions, Depends(_parse_options)]
