"""Splitting a sheet into adjacent tables that each have a time column: "Time, Temp, Time, RH"."""

from dataclasses import replace
from itertools import pairwise

import pyarrow as pa

from cloche.logs.files.table import Table
from cloche.logs.times.formats import detect_time_format, sample_cells
from cloche.logs.vocabulary.headers import parse_header


def split_side_by_side(table: Table) -> list[Table]:
    """Return the adjacent tables in `table`, or `[table]` if it is a single one."""
    time_words = {
        index: [word for word in header.words if not word.tags or word.tags & {"time", "secondary_time"}]
        for index, header in enumerate(map(parse_header, table.headers))
        if header.is_time
    }
    first_words = next(iter(time_words.values()), None)
    indices = [index for index, words in time_words.items() if words == first_words]
    if len(indices) < 2 or all(table.columns[index].equals(table.columns[indices[0]]) for index in indices[1:]):
        return [table]
    width = len(table.headers)
    is_time_last = indices[-1] == width - 1
    boundaries = [0, *(index + 1 for index in indices)] if is_time_last else [0, *indices[1:], width]
    spans = [range(*pair) for pair in pairwise(boundaries)]
    if any(set(span) <= set(time_words) for span in spans):
        return [table]
    if not all(detect_time_format("", sample_cells(table.columns[index]), is_declared=True) for index in indices):
        return [table]
    # The other tables' columns become null, so that every column keeps its index.
    nulls = pa.nulls(len(table.columns[0]), pa.string())
    return [
        replace(
            table,
            headers=[header if index in span else "" for index, header in enumerate(table.headers)],
            columns=[cells if index in span else nulls for index, cells in enumerate(table.columns)],
        )
        for span in spans
    ]
