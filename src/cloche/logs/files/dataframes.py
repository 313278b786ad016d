"""Reading DataFrames and Parquet files."""

from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from pyarrow.parquet import ParquetFile

from cloche.durations import HOUR_S
from cloche.errors import InputError
from cloche.logs.files.limits import MAX_PARQUET_TEXT_BYTES, check_table_size, format_byte_count
from cloche.logs.files.table import Cells, InputFile, Table

_TEXT_BATCH_ROW_COUNT = 1024


def read_parquet(file: InputFile) -> Table:
    try:
        parquet = ParquetFile(pa.BufferReader(file.data))
        check_table_size(file.name, parquet.metadata.num_rows, parquet.metadata.num_columns)
        _check_text_size(file, parquet.metadata)
        frame = parquet.read().to_pandas()
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError("logs.damaged_parquet", file=file.name, detail=str(error)) from error
    return convert_dataframe(file.name, frame)


def _check_text_size(file: InputFile, metadata: Any) -> None:
    """Raise if the text columns expand past the limit. Parquet stores a repeated text once, and not its total size."""
    names = [column.path for column in metadata.schema if column.physical_type.endswith("BYTE_ARRAY")]
    batches = (
        ParquetFile(pa.BufferReader(file.data)).iter_batches(_TEXT_BATCH_ROW_COUNT, columns=names) if names else ()
    )
    for byte_count in accumulate(sum(map(_count_bytes, batch.columns)) for batch in batches):
        if byte_count > MAX_PARQUET_TEXT_BYTES:
            raise InputError("logs.too_much_text", file=file.name, limit=format_byte_count(MAX_PARQUET_TEXT_BYTES))


def _count_bytes(cells: Cells) -> int:
    if pa.types.is_dictionary(cells.type):
        return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
    return int(cells.nbytes)


def convert_dataframe(name: str, frame: pd.DataFrame) -> Table:
    """Convert `frame` to a table. An index that is not of integers becomes a column."""
    if not isinstance(frame.index, pd.RangeIndex) and not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    check_table_size(name, len(frame), frame.shape[1])
    columns = [
        pa.array(column) if column.dtype.kind in "fiubM" else pa.array(list(map(format_cell, column)), pa.string())
        for _, column in frame.items()
    ]
    return Table(name, [str(header) for header in frame.columns], columns)


def format_cell(cell: Any) -> str | None:
    """Return the text that a typed cell would have in a CSV file, or None if it is empty."""
    if isinstance(cell, float):
        text = repr(float(cell)).removesuffix(".0")
        # A fourth decimal keeps 1.234 from being parsed as 1234 among text cells that have decimal commas.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return None
    if isinstance(cell, datetime):
        rounded = cell + timedelta(milliseconds=500) if cell.year < 9999 else cell
        return rounded.isoformat(" ", "seconds") if cell.year > 1900 else f"{rounded:%H:%M:%S}"
    if isinstance(cell, timedelta):
        seconds = round(cell.total_seconds())
        return f"{seconds // HOUR_S}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    # Arrow rejects lone surrogates.
    return str(cell).encode(errors="replace").decode() or None
