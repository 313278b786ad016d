"""Text whose columns are aligned by position, so that a header may have spaces, span rows or be blank."""

import re
from bisect import bisect_right
from itertools import pairwise, product, takewhile
from unicodedata import east_asian_width

import numpy as np

from cloche.logs.files.cells import CellType, classify_cell

_HEAD_LINE_COUNT = 300
_MAX_HEADER_ROW_COUNT = 3
_TOKEN = re.compile(r"\S+")
_RULE = re.compile(r"[\s+|]*[-=_]{3}[-=_\s+|]*")


def split_fixed_width(data: bytes) -> bytes:
    """Return `data` with tabs between its columns and one row of headers, or unchanged if it is not aligned."""
    lines = [line for line in data.decode(errors="replace").lstrip("\ufeff").splitlines() if not _RULE.fullmatch(line)]
    data_indices = [index for index, line in enumerate(lines[:_HEAD_LINE_COUNT]) if _is_data_line(line)]
    if not data_indices:
        return data
    start, sample = data_indices[0], [lines[index] for index in data_indices]
    above = "\n".join(lines[:start]).rstrip().split("\n")
    header_lines = list(takewhile(lambda line: "  " in line.rstrip(), above[::-1][:_MAX_HEADER_ROW_COUNT]))[::-1]
    spans = _find_column_spans(sample)
    if not header_lines or len(spans) < max(len(line.split()) for line in sample):
        return data
    # Headers are right-aligned, left-aligned or centered. The boundaries that divide the fewest words show which.
    gaps = [(end, next_start) for (_, end), (next_start, _) in pairwise(spans)]
    alignments = ([end for end, _ in gaps], [start for _, start in gaps], [sum(gap) // 2 for gap in gaps])
    layouts = product([header_lines, list(map(_pad_wide_characters, header_lines))], alignments)
    padded_lines, boundaries = min(layouts, key=lambda layout: _count_misfits(*layout))
    if _count_misfits(padded_lines, boundaries) >= 3 + len(spans) // 10:
        return data
    header_rows = [[cell.replace("\0", "") for cell in _split_line(line, boundaries)] for line in padded_lines]
    headers = [" ".join(filter(None, cells)) for cells in zip(*header_rows, strict=True)]
    if not all(headers[3:]):
        return data  # Only a date, a clock time and its AM or PM can share one header.
    rows = (
        cells if len(cells := line.split()) == len(spans) else _split_line(line, boundaries)
        for line in lines[start:]
        if line not in header_lines
    )
    return "\n".join([*above[: -len(header_lines)], *map("\t".join, [headers, *rows]), ""]).encode()


def _pad_wide_characters(line: str) -> str:
    """Append a NUL to each character that a terminal draws in two positions, such as a Chinese one."""
    return "".join(character + "\0" * (east_asian_width(character) in "WF") for character in line)


def _is_data_line(line: str) -> bool:
    types = [classify_cell(token) for token in line.split()]
    return CellType.NUMBER in types and types[0] is not CellType.TEXT and 2 * types.count(CellType.TEXT) < len(types)


def _find_column_spans(lines: list[str]) -> list[tuple[int, int]]:
    """Return the start and the exclusive end of each run of positions that any of `lines` occupies."""
    is_occupied = np.zeros(max(map(len, lines)), bool)
    for line in lines:
        for token in _TOKEN.finditer(line):
            is_occupied[token.start() : token.end()] = True
    edges = np.flatnonzero(np.diff(is_occupied, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _count_misfits(header_lines: list[str], boundaries: list[int]) -> float:
    """Count the words that `boundaries` divide, and the columns without a header. Blank cells break a tie."""
    tokens = (token for line in header_lines for token in _TOKEN.finditer(line))
    divided_count = sum(
        bisect_right(boundaries, token.start()) != bisect_right(boundaries, token.end() - 1) for token in tokens
    )
    is_blank = np.array([_split_line(line, boundaries) for line in header_lines]) == ""
    return float(divided_count + is_blank.all(axis=0).sum() + is_blank.mean() / 2)


def _split_line(line: str, boundaries: list[int]) -> list[str]:
    """Assign each word of `line` to the column that contains its middle."""
    cells: list[list[str]] = [[] for _ in range(len(boundaries) + 1)]
    for token in _TOKEN.finditer(line):
        cells[bisect_right(boundaries, (token.start() + token.end() - 1) // 2)].append(token[0])
    return [" ".join(words) for words in cells]
