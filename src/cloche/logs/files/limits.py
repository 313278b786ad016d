"""Limits on the size of the input."""

from cloche.errors import InputError
from cloche.messages import Message

MAX_BYTES = 2 * 1024**3
MAX_COLUMNS = 2000
MAX_CELLS = 250_000_000
MAX_PARQUET_TEXT_BYTES = 200 * 1024**2


def check_byte_count(name: str | Message, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise InputError("logs.file_too_large", file=name, limit=format_byte_count(limit))


def check_table_size(name: str, row_count: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise InputError(
            "logs.table_too_large",
            file=name,
            column_count=column_count,
            row_count=row_count,
            max_columns=MAX_COLUMNS,
            max_cells=MAX_CELLS,
        )


def format_byte_count(size: int) -> str:
    return f"{size >> 30} GB" if size >> 30 else f"{size >> 20} MB"
