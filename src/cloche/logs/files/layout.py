"""Locating the header rows and the first data row among a file's first rows."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from cloche.errors import InputError
from cloche.logs.files.cells import CellType, classify_cell
from cloche.logs.files.limits import check_table_size
from cloche.logs.files.table import NoRowsError, NoTableError, Rows
from cloche.logs.vocabulary.headers import get_roles, parse_header

type Signature = tuple[CellType, ...]
"""The type of each cell in a row, up to the last one that is not empty."""

HEAD_ROW_COUNT = 1000
"""The number of leading rows that are searched for the table."""


@dataclass(frozen=True)
class Layout:
    """The rows before `data_start` are the preamble and the headers, if the table has any."""

    data_start: int
    headers: list[str]
    header_row: list[str]
    preamble: Rows


class DataPattern(NamedTuple):
    """The most common signature of a data row, or (), and the number of non-empty cells in all rows that have it."""

    signature: Signature
    cell_count: int


def compute_signature(row: list[str]) -> Signature:
    types = [classify_cell(cell) for cell in row]
    while types and types[-1] is CellType.EMPTY:
        types.pop()
    return tuple(types)


def find_data_pattern(rows: Rows) -> DataPattern:
    cell_counts: Counter[Signature] = Counter()
    for row in rows:
        signature = compute_signature(row)
        count = len(signature) - signature.count(CellType.EMPTY)
        if count > 1 and (CellType.TIME in signature or signature.count(CellType.NUMBER) > 1):
            cell_counts[signature] += count
    return DataPattern(*cell_counts.most_common(1)[0]) if cell_counts else DataPattern((), 0)


def find_layout(name: str, rows: Rows) -> Layout:
    """Find the headers and the first data row in `rows`, the first rows of the file `name`."""
    signature = find_data_pattern(rows).signature
    if not signature:
        nonempty_rows = [row for row in rows if compute_signature(row)]
        if len(nonempty_rows) < 5 and not any(re.search(r"\d:\d\d", cell) for row in nonempty_rows for cell in row):
            raise NoRowsError("logs.no_data_rows", file=name)
        raise NoTableError("logs.no_data_rows", file=name)
    first_match = next(index for index, row in enumerate(rows) if compute_signature(row) == signature)
    width = Counter(len(row) for row in rows[first_match:] if compute_signature(row) == signature).most_common(1)[0][0]
    check_table_size(name, len(rows), width)
    best = max(range(first_match), key=lambda index: (_score_header_row(rows[index], signature), index), default=None)
    if best is None or not _score_header_row(rows[best], signature):
        start = next(index for index, row in enumerate(rows) if index == first_match or _has_time(row, signature))
        return Layout(start, [""] * max(map(len, rows[start:])), [], rows[:start])
    header_row = rows[best]
    header_index = rows.index(header_row)

    start, data_types = header_index + 1, {CellType.TIME, CellType.NUMBER}
    while start < min(first_match, header_index + 5) and data_types.isdisjoint(compute_signature(rows[start])):
        start += 1
    group_rows = takewhile(lambda row: _is_group_row(row, signature), rows[:header_index][::-1][:3])
    above = [_fill_merged_cells(row, width) for row in group_rows][::-1]
    below = [row for row in rows[header_index + 1 : start] if len(compute_signature(row)) > 1 and row != header_row]
    # Under a header that is merged over several columns, a second row distinguishes the columns.
    is_merged = any(parse_header(cell).has_subject for row in below for cell in row)
    header_rows = [*above, _fill_merged_cells(header_row, width) if is_merged else header_row, *below]
    header_rows = _align_headers(name, header_rows, len(above), signature, width)
    headers = [_join_header_cells(header_rows, index) for index in range(max(width, len(header_rows[len(above)])))]
    return Layout(start, headers, header_row, rows[: header_index - len(above)])


def _join_header_cells(header_rows: Rows, column_index: int) -> str:
    cells = [" ".join(row[column_index].split()) for row in header_rows if column_index < len(row)]
    return " ".join(dict.fromkeys(cell.strip('"') for cell in cells if cell))


def _has_time(row: list[str], data_signature: Signature) -> bool:
    """Return whether `row` has at least two cells, and a time in the same column as the data rows."""
    if CellType.TIME not in data_signature:
        return False
    signature, time_index = compute_signature(row), data_signature.index(CellType.TIME)
    return len(signature) > max(1, time_index) and signature[time_index] is CellType.TIME


def _score_header_row(row: list[str], data_signature: Signature) -> int:
    """Score `row` as the main header row. A score of 0 rules it out."""
    signature, width = compute_signature(row), len(data_signature)
    texts = [cell for cell, cell_type in zip(row, signature, strict=False) if cell_type is CellType.TEXT]
    if CellType.TIME in signature or len(signature) < 2 or not texts:
        return 0
    if signature.count(CellType.NUMBER) > len(texts) + 1:
        return 0
    known_count = sum(
        bool(parse_header(cell).has_subject or parse_header(cell).is_time or get_roles(cell)) for cell in texts
    )
    # A line of prose that happens to contain the delimiter spans few of the columns.
    if len(signature) < width - 1 and 2 * known_count <= len(texts):
        return 0
    has_time_header = (
        CellType.TIME in data_signature[: len(row)] and parse_header(row[data_signature.index(CellType.TIME)]).is_time
    )
    return (
        min(len(texts), width) + 2 * min(known_count, width) + width * (len(signature) >= width) + 3 * has_time_header
    )


def _is_group_row(row: list[str], data_signature: Signature) -> bool:
    """Return whether a row above the headers groups them, as opposed to being a title or a setting."""
    signature = compute_signature(row)
    if len(signature) < 2 or CellType.TIME in signature:
        return False
    first_header = parse_header(row[0])
    starts_with_time = len(first_header.words) == 1 and first_header.is_time and len(row) >= len(data_signature)
    if signature[0] is CellType.EMPTY or starts_with_time:
        return True
    return sum(map(_is_location, row)) > 1 and CellType.NUMBER not in signature


def _is_location(cell: str) -> bool:
    header = parse_header(cell)
    has_location = header.location or header.tags & {"air", "soil"}
    return bool(has_location and not header.unknown_words and not get_roles(cell) - {"house"})


def _fill_merged_cells(row: list[str], width: int) -> list[str]:
    """Repeat each cell over the empty cells to its right. The first cell is repeated only if it is a location."""
    filled = [*row, *[""] * (width - len(row))]
    # In a nearly full row, each cell is the first line of one header, and an empty cell means a one-line header.
    is_dense = sum(bool(cell.strip()) for cell in filled) > max(8, 0.7 * width)
    for index in range(1 if _is_location(filled[0]) else 2, len(filled)):
        if not is_dense or _is_location(filled[index - 1]):
            filled[index] = filled[index].strip() or filled[index - 1]
    return filled


def _align_headers(name: str, header_rows: Rows, main_index: int, data_signature: Signature, width: int) -> Rows:
    """Insert an empty first header if the time column has none. Raise if other numeric columns lack headers."""
    headers = header_rows[main_index]
    if len(headers) >= len(data_signature) or CellType.NUMBER not in data_signature[len(headers) :]:
        return header_rows
    if len(headers) == len(data_signature) - 1 and (
        data_signature[1] is CellType.TIME
        or (data_signature[0] is CellType.TIME and not parse_header(headers[0]).is_time)
    ):
        return [["", *row] for row in header_rows]
    raise InputError("logs.header_count_mismatch", file=name, header_count=len(headers), cell_count=width)
