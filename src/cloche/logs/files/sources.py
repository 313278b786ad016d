"""Loading paths, open files and archives, and dispatching on each file's format."""

import codecs
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pandas as pd

from cloche.errors import InputError
from cloche.logs.files.archives import GZIP_MAGIC, ZIP_MAGIC, extract_files
from cloche.logs.files.compound_cells import expand_compound_cells
from cloche.logs.files.dataframes import read_parquet
from cloche.logs.files.delimited import read_delimited, split_sections
from cloche.logs.files.encoding import transcode_to_utf8
from cloche.logs.files.limits import MAX_BYTES, check_byte_count
from cloche.logs.files.spreadsheets import read_html_table, read_workbook
from cloche.logs.files.table import InputFile, NoRowsError, NoTableError, Table
from cloche.logs.notes import Notes
from cloche.logs.options import ReadOptions
from cloche.messages import Message, Option
from cloche.messages.reasons import describe_os_error
from cloche.progress import track_progress

type Source = str | os.PathLike[str] | InputFile
type Sources = Source | IO[Any] | Iterable[Source | IO[Any]]

_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_PDF_AND_IMAGE_MAGIC = (b"%PDF", b"\x89PNG", b"\xff\xd8\xff")
_TAR_MAGIC_OFFSET = 257


def list_sources(paths: Sources) -> list[Source]:
    """Return the unique sources in `paths`, with open files read into memory."""
    is_single = isinstance(paths, str | bytes | pd.DataFrame) or hasattr(paths, "read")
    items = paths if isinstance(paths, Iterable) and not is_single else [paths]
    if not (sources := list(dict.fromkeys(map(_convert_to_source, items)))):
        raise InputError("logs.no_files")
    return sources


def get_file_name(source: Source) -> str:
    return source.name if isinstance(source, InputFile) else Path(source).name


def load_tables(sources: list[Source], options: ReadOptions, notes: Notes) -> list[Table]:
    """Return the tables of all `sources`. A file without rows is skipped, unless no file has any."""
    names = [get_file_name(source) for source in sources]
    tables: list[Table] = []
    for source in track_progress(sources, Message("progress.reading")) if len(sources) > 1 else sources:
        name = get_file_name(source)
        if names.count(name) > 1 and not isinstance(source, InputFile):
            name = str(source)  # The path distinguishes files of one name in several directories.
        if name.lower().endswith(".cloche"):
            raise InputError("logs.model_as_log", file=name, option=Option("model"))
        try:
            tables += map(expand_compound_cells, _read_members(InputFile(name, _load_bytes(source)), options, notes))
        except NoRowsError:
            if source is sources[-1] and not tables:
                raise
            notes.add("skipped_file", Message("logs.skipped_empty_file", file=name))
    return tables


def _read_members(file: InputFile, options: ReadOptions, notes: Notes) -> list[Table]:
    """Return the tables of a file or an archive. Skip members that have none, such as a README or a chart."""
    tables: list[Table] = []
    errors = {}
    for member in extract_files(file, MAX_BYTES):
        try:
            member_tables = _read_tables(member, options, notes)
        except NoTableError as error:
            errors[member.name] = error
            continue
        tables += [
            table if member.name == file.name else replace(table, container=file.name) for table in member_tables
        ]
    if errors and not tables:
        raise next(iter(errors.values()))
    for name in errors:
        notes.add("skipped_file", Message("logs.skipped_without_table", file=name))
    return tables


def _read_tables(file: InputFile, options: ReadOptions, notes: Notes) -> list[Table]:
    """Return the tables of `file`, whose format is detected from its content."""
    data = file.data
    if data.startswith(b"PAR1"):
        return [read_parquet(file)]
    if data.startswith((ZIP_MAGIC, _XLS_MAGIC)):
        return read_workbook(file, options.decimal_mark, notes)
    if data.startswith(_PDF_AND_IMAGE_MAGIC):
        raise NoTableError("logs.pdf_or_image", file=file.name)
    if data.startswith((GZIP_MAGIC, b"Rar!", b"7z\xbc")) or data.startswith(b"ustar", _TAR_MAGIC_OFFSET):
        raise InputError("logs.unsupported_archive", file=file.name)
    data = transcode_to_utf8(file, options.encoding)
    if re.match(rb"(?is)(\xef\xbb\xbf)?\s*<.*<t[dh]\b", data[:50_000]):
        return [read_html_table(file.name, data.decode())]
    sections = split_sections(file.name, data, notes)
    return [read_delimited(file.name, section, options.decimal_mark, notes) for section in sections]


def _convert_to_source(item: Any) -> Source:
    if isinstance(item, str | os.PathLike | InputFile):
        return item
    if not hasattr(item, "read"):
        raise InputError("logs.invalid_source_type", type_name=type(item).__name__)
    path = getattr(item, "name", None)
    name = Path(path).name if path and isinstance(path, str | Path) else "The open file"
    try:
        content = item.read(MAX_BYTES + 1)
    except (OSError, ValueError, EOFError) as error:
        raise InputError("logs.unreadable_stream", file=name, detail=str(error)) from error
    if not content:
        raise InputError("logs.empty_stream", file=name)
    if isinstance(content, str):
        # The byte order mark keeps the `encoding` option from applying to text that is already decoded.
        content = codecs.BOM_UTF8 + content.removeprefix("\ufeff").encode(errors="replace")
    return InputFile(name, content)


def _load_bytes(source: Source) -> bytes:
    if isinstance(source, InputFile):
        data = source.data
    else:
        try:
            size = Path(source).stat().st_size
            check_byte_count(get_file_name(source), size)
            with Path(source).open("rb") as file:
                # A pipe or a device reports a size of 0, and may never end.
                data = file.read(size or MAX_BYTES + 1)
        except OSError as error:
            raise InputError("logs.cannot_open", file=str(source), detail=describe_os_error(error)) from error
    check_byte_count(get_file_name(source), len(data))
    return data
