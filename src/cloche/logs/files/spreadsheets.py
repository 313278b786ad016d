"""Reading workbooks, and the HTML tables that many platforms export with the extension .xls."""

import html
import io
import re
import zipfile
import zlib
from dataclasses import replace
from itertools import islice, zip_longest
from operator import itemgetter
from typing import IO, Any

import pyarrow as pa
lazy from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from cloche.errors import InputError
from cloche.logs.files.dataframes import format_cell
from cloche.logs.files.delimited import read_delimited
from cloche.logs.files.layout import HEAD_ROW_COUNT, find_layout
from cloche.logs.files.limits import check_byte_count, check_table_size
from cloche.logs.files.numbers import detect_decimal_mark
from cloche.logs.files.table import Cells, InputFile, NoTableError, Rows, Table
from cloche.logs.notes import Notes
from cloche.logs.vocabulary.headers import parse_header
from cloche.messages import Message

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,7})"[^<>/]*>(?!</)')
_MAX_EMPTY_CELLS = 4_000_000
_WORKBOOK_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError, OverflowError)


def read_workbook(file: InputFile, explicit_mark: str | None, notes: Notes) -> list[Table]:
    """Return a table for each visible sheet that has one."""
    sheets = _load_visible_sheets(file)
    tables = []
    for sheet_name, rows in sheets.items():
        name = file.name if len(sheets) == 1 else f"{file.name}[{sheet_name}]"
        try:
            if rows and len(rows[0]) == 1:  # A CSV file that the spreadsheet did not split into columns.
                text = "\n".join(format_cell(row[0]) or "" for row in rows)
                table = read_delimited(name, text.encode(), explicit_mark, notes)
            else:
                table = _build_table(name, rows)
            tables.append(replace(table, container=file.name))
        except NoTableError:
            if any(map(any, rows)):
                notes.add("skipped_sheet", Message("logs.skipped_without_table", file=name))
    if not tables:
        raise NoTableError("logs.no_data_sheet", file=file.name)
    return tables


def read_html_table(name: str, page: str) -> Table:
    rows: Rows = []
    next_free_row: dict[int, int] = {}  # For each column, the first row that no rowspan from above covers.
    for row_index, row_html in enumerate(re.split(r"(?i)<tr\b", page)[1:]):
        cells: list[str] = []
        for cell_html in re.split(r"(?i)<t[dh]\b", row_html)[1:]:
            tag, _, content = cell_html.partition(">")
            spans = {axis.lower(): int(size) for axis, size in re.findall(r"(?i)(col|row)span\W{1,3}(\d{1,2})", tag)}
            while next_free_row.get(len(cells), 0) > row_index:
                cells.append("")
            text = html.unescape(re.sub("<[^<>]*>", "", re.split(r"(?i)</t[dh]", content, maxsplit=1)[0])).strip()
            for offset in range(spans.get("col", 1)):
                next_free_row[len(cells)] = row_index + spans.get("row", 1)
                cells.append("" if offset else text)
        rows.append(cells)
    return _build_table(name, rows)


def _load_visible_sheets(file: InputFile) -> dict[str, list[list[Any]]]:
    try:
        if file.data.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(file.data))
            check_byte_count(file.name, sum(member.file_size for member in archive.infolist()))
            for path in archive.namelist():
                if re.fullmatch(r"xl/worksheets/[^/]+\.xml", path):
                    with archive.open(path) as sheet_xml:
                        _check_sheet_extent(file.name, sheet_xml)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.data))
        return {
            sheet.name: workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(skip_empty_area=False)
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except InputError:
        raise
    except (CalamineError, *_WORKBOOK_ERRORS) as error:
        raise InputError("logs.unreadable_workbook", file=file.name, detail=str(error)) from error


def _check_sheet_extent(name: str, sheet_xml: IO[bytes]) -> None:
    """Raise if a stray cell makes a sheet far larger than its content. calamine allocates the whole rectangle."""
    cell_count, last_column, last_row = 0, b"A", 0
    while chunk := sheet_xml.read(2**22):
        if references := _FILLED_CELL.findall(chunk):
            cell_count, last_row = cell_count + len(references), max(last_row, int(references[-1][1]))
            last_column = max(
                {last_column, *map(itemgetter(0), references)}, key=lambda letters: (len(letters), letters)
            )
    column_count = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(last_column[::-1]))
    if last_row * column_count > _MAX_EMPTY_CELLS + 10 * cell_count:
        raise InputError("logs.stray_cell", file=name, column=last_column.decode(), row=last_row)


def _build_table(name: str, rows: list[list[Any]]) -> Table:
    check_table_size(name, len(rows), max(map(len, rows), default=0))
    layout = find_layout(name, [[format_cell(cell) or "" for cell in row] for row in rows[:HEAD_ROW_COUNT]])
    transposed = islice(zip_longest(layout.headers, *rows[layout.data_start :]), len(layout.headers))
    columns = [_build_column(header, cells) for header, *cells in transposed]
    text_cells = [[cell for cell in row if isinstance(cell, str)] for row in rows[layout.data_start : HEAD_ROW_COUNT]]
    return Table(name, layout.headers, columns, detect_decimal_mark(text_cells), layout.header_row, layout.preamble)


def _build_column(header: str, cells: list[Any]) -> Cells:
    parsed = parse_header(header)
    if parsed.has_subject and not parsed.is_time and all(type(cell) is float or cell == "" for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    return pa.array(map(format_cell, cells), pa.string())
