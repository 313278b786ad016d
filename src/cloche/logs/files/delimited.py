"""Reading text that is delimited by commas, semicolons, tabs, vertical bars or spaces."""

import csv
import re
from collections.abc import Callable
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.logs.files.cells import CellType
from cloche.logs.files.fixed_width import split_fixed_width
from cloche.logs.files.layout import HEAD_ROW_COUNT, compute_signature, find_data_pattern, find_layout
from cloche.logs.files.limits import check_table_size
from cloche.logs.files.numbers import detect_decimal_mark
from cloche.logs.files.table import NoRowsError, NoTableError, Rows, Table
from cloche.logs.notes import Notes
from cloche.logs.vocabulary.headers import get_roles, parse_header
from cloche.logs.vocabulary.terms import MISSING_TOKENS
from cloche.messages import Message

_HEAD_BYTES = 256 * 1024
_SAMPLE_ROW_COUNT = 80
_MIN_MULTITHREADED_BYTES = 4 * 1024**2
_DELIMITERS = "\t;|,"
"""In order of preference. The comma is last, since decimal commas split a row into more cells than its delimiter."""
_SECTION_START = re.compile(rb"\n[,;\t]*\r?\n([^\d\r\n,;\t][^\r\n,;\t]{0,40})[,;\t]")
_NULL_VALUES = sorted({set_case(word) for word in MISSING_TOKENS for set_case in (str.lower, str.upper, str.title)})
_NULL_VALUES += ["NaN", "N/A", "n/a", "#N/A", "-", "--", "---"]


class _Head(NamedTuple):
    """The first rows of a file, split at `delimiter`."""

    delimiter: str
    rows: Rows
    row_offsets: list[int]
    """The byte offset at which each row starts."""


class _Body(NamedTuple):
    """The data rows of a file, and their dialect."""

    file_name: str
    data: memoryview
    delimiter: str
    decimal_mark: str
    has_quotes: bool


def split_sections(name: str, data: bytes, notes: Notes) -> list[bytes]:
    """Split text that has several tables, each after a blank line and with its own headers. Each keeps the preamble.

    Sections of daily values or of one current reading, which weather services add, are skipped.
    """
    first = next((match for match in _SECTION_START.finditer(data, 0, _HEAD_BYTES) if _is_time_header(match[1])), None)
    if first is None or data.find(b"\n" + first[1], first.end()) < 0:
        return [data]
    starts = [match.start(1) for match in _SECTION_START.finditer(data, first.start()) if match[1] == first[1]]
    if len(starts) == 1:
        return [data]
    sections = [data[start:end].rstrip(b",;\t\r\n") + b"\n" for start, end in pairwise([*starts, len(data)])]
    preamble, series = data[: starts[0]], list(filter(_is_subdaily_series, sections))
    if not series or re.search(rb"(?m)^\d.*\d:\d\d.*\n\d.*\d:\d\d", preamble):
        return [data]  # The first table has no blank line above it.
    for section in sections:
        if section not in series:
            headers = section.partition(b"\n")[0].decode().strip()[:80]
            notes.add("skipped_sheet", Message("logs.skipped_section", file=name, headers=headers))
    return [preamble + section for section in series]


def _is_time_header(cell: bytes) -> bool:
    return parse_header(cell.decode(errors="replace")).is_time


def _is_subdaily_series(section: bytes) -> bool:
    """Return whether `section` has several rows, and its first column is neither of dates alone nor of Unix days."""
    rows = [re.split(rb"[,;\t]", line) for line in section[:_HEAD_BYTES].splitlines()[1:3]]
    if len(rows) < 2:
        return False
    if all(row[0].isdigit() for row in rows):
        return abs(int(rows[1][0]) - int(rows[0][0])) < 0.9 * DAY_S
    return any(b":" in row[0] or re.fullmatch(rb"\d\d?:[\d:]+", b"".join(row[1:2])) for row in rows)


def read_delimited(name: str, data: bytes, explicit_mark: str | None, notes: Notes) -> Table:
    """Read `data`, which must be valid UTF-8. `explicit_mark` overrides the detected decimal mark."""
    if b"\0" in data:
        data = data.replace(b"\0", b"")  # A power loss pads a file on a memory card with NUL bytes.
    if re.match(rb"(\xef\xbb\xbf)?\s*(<(\?xml|!doctype|html|table|meta)|\[\s*\{|\{\s*\")", data, re.IGNORECASE):
        raise NoTableError("logs.markup_file", file=name)
    head = _detect_delimiter(data)
    preprocess = None if find_data_pattern(head.rows).signature else _find_preprocessor(data[:_HEAD_BYTES])
    if preprocess:
        data = preprocess(data)
        head = _detect_delimiter(data)
    layout = find_layout(name, head.rows)
    sample, body_offset = head.rows[layout.data_start :], head.row_offsets[layout.data_start]
    header_count = len(compute_signature(layout.header_row))
    if preprocess is _replace_spaces_with_tabs and header_count > max(map(len, sample), default=0):
        raise InputError("logs.spaces_in_headers", file=name)
    body_data = memoryview(data)[body_offset:]
    if not body_data:
        raise NoRowsError("logs.headers_only", file=name)
    mark = detect_decimal_mark(sample[:_SAMPLE_ROW_COUNT]) or detect_decimal_mark(sample)
    if mark is None and head.delimiter == ";" and re.search(rb";\s*-?\d+,\d", bytes(body_data[:_HEAD_BYTES])):
        mark = ","  # Locales that delimit with semicolons do so because the comma marks decimals.

    has_quotes = data.find(b'"', body_offset) >= 0
    body = _Body(name, body_data, head.delimiter, explicit_mark or mark or ".", has_quotes)
    types = [_infer_type(header, index, sample, body.decimal_mark) for index, header in enumerate(layout.headers)]
    try:
        # Parsing numbers in the CSV reader halves the time, and works unless a numeric column contains text.
        table = _parse_body(body, types, notes)
    except pa.ArrowInvalid, csv.Error:
        try:
            table = _parse_body(body, [pa.string()] * len(types), notes)
        except (pa.ArrowInvalid, csv.Error) as error:
            raise InputError("logs.malformed_csv", file=name) from error
    check_table_size(name, len(table), table.num_columns)
    return Table(name, layout.headers, list(table.columns), mark, layout.header_row, layout.preamble)


def _find_preprocessor(data: bytes) -> Callable[[bytes], bytes] | None:
    """Return the transformation that makes a table of a text that none of the usual delimiters splits."""
    for preprocess in (_unwrap_rows, split_fixed_width, _replace_spaces_with_tabs):
        if find_data_pattern(_detect_delimiter(preprocess(data)).rows).signature:
            return preprocess
    return None


def _unwrap_rows(data: bytes) -> bytes:
    """Split rows that parse as one cell, because a spreadsheet quoted them whole or their commas are full-width."""
    quoted_row = rb'(?m)^(?:\xef\xbb\xbf)?"(.*)"[,;]*(?=\r?$)'
    return re.sub(quoted_row, lambda match: match[1].replace(b'""', b'"'), data).replace("，".encode(), b",")


def _replace_spaces_with_tabs(data: bytes) -> bytes:
    return re.sub(rb"(?<=[^\s=:]) +(?=[^\s(\[=])(?![AP]M\b)", b"\t", data)


def _detect_delimiter(data: bytes) -> _Head:
    """Split the first lines of `data` at the delimiter that best yields data rows."""
    lines = data[:_HEAD_BYTES].splitlines(keepends=True)[: -1 if len(data) > _HEAD_BYTES else None]
    for row_count in (_SAMPLE_ROW_COUNT, HEAD_ROW_COUNT):
        heads = {delimiter: _parse_head(lines, delimiter, row_count) for delimiter in _DELIMITERS}
        patterns = {delimiter: find_data_pattern(head.rows) for delimiter, head in heads.items()}
        candidates = [delimiter for delimiter in heads if CellType.TIME in patterns[delimiter].signature] or list(heads)
        max_cell_count = max(patterns[delimiter].cell_count for delimiter in candidates)
        best = next(delimiter for delimiter in candidates if 4 * patterns[delimiter].cell_count >= max_cell_count)
        rows, signature = heads[best].rows, patterns[best].signature
        if len(rows) < row_count or (signature and {compute_signature(row) for row in rows[-20:]} == {signature}):
            break
    return heads[best]


def _parse_head(lines: list[bytes], delimiter: str, row_count: int) -> _Head:
    line_offsets = [0, *accumulate(map(len, lines))]
    # The file is valid UTF-8, but a sample of its first bytes can end inside a character.
    texts = (line.decode(errors="replace").removeprefix("\ufeff") for line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    rows, row_offsets = [], [0]
    try:
        for row in islice(reader, row_count):
            rows.append(row)
            row_offsets.append(line_offsets[reader.line_num])
    except csv.Error:
        pass  # A cell exceeds the field size limit, so only the rows before it are used.
    return _Head(delimiter, rows, row_offsets)


def _infer_type(header: str, index: int, sample: Rows, decimal_mark: str) -> Any:
    """Return float64 for a column that clearly contains readings. Numeric times and labels must remain strings."""
    cells = [row[index] for row in sample[:_SAMPLE_ROW_COUNT] if index < len(row) and row[index] not in _NULL_VALUES]
    number = re.compile(rf"-?\d{{1,7}}([{decimal_mark}]\d+)?")
    if get_roles(header) or parse_header(header).is_time or not all(map(number.fullmatch, cells)):
        return pa.string()
    is_reading = parse_header(header).has_subject or any(decimal_mark in cell for cell in cells)
    return pa.float64() if is_reading else pa.string()


def _read_regular_rows(body: _Body, schema: Any) -> tuple[Any, dict[int, str]]:
    """Return an Arrow table of the rows that match `schema` in length, and the other lines by row index."""
    ragged_lines: dict[int, str] = {}

    def record_ragged_row(row: Any) -> str:
        ragged_lines[row.number - 1] = row.text
        return "skip"

    def read_csv(use_threads: bool, invalid_row_handler: Callable[[Any], str] | None) -> Any:
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body.data)),
            pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=use_threads),
            pyarrow.csv.ParseOptions(
                delimiter=body.delimiter, newlines_in_values=body.has_quotes, invalid_row_handler=invalid_row_handler
            ),
            pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=_NULL_VALUES, strings_can_be_null=True, decimal_point=body.decimal_mark
            ),
        )

    if len(body.data) > _MIN_MULTITHREADED_BYTES:
        try:
            return read_csv(use_threads=True, invalid_row_handler=None), ragged_lines
        except pa.ArrowInvalid as error:
            if "conversion error" in str(error):
                raise
    # Only the single-threaded reader reports the numbers of invalid rows.
    return read_csv(use_threads=False, invalid_row_handler=record_ragged_row), ragged_lines


def _parse_body(body: _Body, types: list[Any], notes: Notes) -> Any:
    """Return all data rows as an Arrow table with columns of `types`."""
    schema = pa.schema({str(index): column_type for index, column_type in enumerate(types)})
    table, ragged_lines = _read_regular_rows(body, schema)
    embedded_row = rf"[\r\n].*\d.*{re.escape(body.delimiter)}.*\d"
    for column in table.columns if body.has_quotes else ():
        if pa.types.is_string(column.type) and (pc.max(pc.binary_length(column)).as_py() or 0) > 30:
            multirow_cells = column.filter(pc.match_substring_regex(column, embedded_row))
            _reject_unclosed_quote(body.file_name, multirow_cells[:1].to_pylist())
    if not ragged_lines:
        return table
    check_table_size(body.file_name, len(table) + len(ragged_lines), len(types))
    rows = _resize_ragged_rows(body, ragged_lines, len(types), len(table), notes)
    columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
    if body.decimal_mark == ",":
        # The marks are swapped, so that a thousands point fails to parse here as it does in the regular rows.
        swap_marks = str.maketrans(",.", ".,")
        for index, column_type in enumerate(types):
            if column_type == pa.float64():
                cells = [row[index] and str(row[index]).translate(swap_marks) for row in rows]
                columns[index] = pa.array(cells, pa.string())
    combined = pa.concat_tables([table, pa.table(columns, names=schema.names).cast(schema)])
    ragged_indices = np.fromiter(ragged_lines, int)
    if ragged_indices[0] == len(table):
        return combined
    regular_indices = np.delete(np.arange(len(combined)), ragged_indices)
    return combined.take(np.argsort(np.concatenate([regular_indices, ragged_indices]), kind="stable"))


def _reject_unclosed_quote(file_name: str, multirow_texts: list[str]) -> None:
    if multirow_texts:
        raise InputError("logs.unclosed_quote", file=file_name, text=multirow_texts[0][:40])


def _resize_ragged_rows(
    body: _Body, ragged_lines: dict[int, str], width: int, regular_count: int, notes: Notes
) -> list[list[str | None]]:
    """Pad or truncate each ragged row to `width` cells. A row whose extra cells contain a digit becomes empty."""
    lines = list(ragged_lines.values())
    row_count = regular_count + len(lines)
    _reject_unclosed_quote(body.file_name, [line for line in lines if re.search(r"[\r\n].*\d:\d\d", line)])
    rows = [next(csv.reader([line], delimiter=body.delimiter, skipinitialspace=True), []) for line in lines]
    is_truncated = body.data[-1] not in b"\r\n" and row_count - 1 in ragged_lines and len(rows[-1]) < width
    if is_truncated and (regular_count or len(rows[-1]) < len(rows[0])) and len(rows) < 3:
        rows[-1] = rows[-1][:-1]  # The logger was still writing the last cell.
    overlong_indices = [index for index, row in enumerate(rows) if re.search(r"\d", "".join(row[width:]))]
    if count := len(overlong_indices):
        example = lines[overlong_indices[0]][:80]
        problem = Message("logs.overlong_rows", file=body.file_name, count=count, width=width, example=example)
        if count > max(2, row_count / 20):
            raise InputError("logs.too_many_overlong_rows", problem=problem)
        notes.add("bad_rows", Message("logs.rows_skipped", problem=problem), count)
    for index in overlong_indices:
        rows[index] = []
    return [[cell or None for cell in row[:width]] + [None] * (width - len(row)) for row in rows]
