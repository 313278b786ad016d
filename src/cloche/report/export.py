"""Output files: checking their paths, and encoding results as CSV and JSON."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cloche.errors import InputError
from cloche.files import write_atomically

OUTPUT_SUFFIXES = (".csv", ".json", ".html")

# A spreadsheet can start a formula at the start of a cell, or after a character that some locales split cells on.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")


def check_output_path(
    path: Path | None,
    input_paths: Iterable[str | os.PathLike[str] | None] = (),
    suffixes: Sequence[str] = OUTPUT_SUFFIXES,
) -> None:
    """Raise, before any slow work, if `path` cannot be written, has none of `suffixes` or is one of `input_paths`."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise InputError("report.unknown_output_suffix", suffixes=list(suffixes)).add_source(path)
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        raise InputError("report.output_is_directory", path=path)
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise InputError("report.output_directory_not_writable", path=path)
    if not os.access(path, os.F_OK):
        return
    if not os.access(path, os.W_OK):
        raise InputError("report.output_is_read_only", path=path)
    if any(input_path and os.access(input_path, os.F_OK) and path.samefile(input_path) for input_path in input_paths):
        raise InputError("report.output_is_input", path=path)


def write_output(path: Path, *, csv: Callable[[], bytes], json: Callable[[], bytes], html: Callable[[], str]) -> None:
    """Call the one encoder that the suffix of `path` selects, and write its result."""
    match path.suffix.lower():
        case ".csv":
            write_atomically(path, csv())
        case ".json":
            write_atomically(path, json())
        case _:
            write_atomically(path, html().encode(errors="replace"))


def encode_csv(frame: pd.DataFrame, index: bool = True, decimals: int | None = None) -> bytes:
    """Encode `frame` as CSV, escaping text that looks like a formula. An unnamed time index gets the header `time`."""
    table = _move_index_to_columns(frame) if index else frame.copy()
    for column_index, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(column_index, table.iloc[:, column_index].map(_escape_formula).array)
        elif dtype.kind == "f" and decimals is not None:
            table.isetitem(column_index, (table.iloc[:, column_index].round(decimals) + 0.0).array)  # -0.0 becomes 0.0
    text = table.rename(columns=_escape_formula).to_csv(index=False, lineterminator="\r\n")
    # Excel reads a file as UTF-8 only if it starts with a byte-order mark. ASCII needs none, and scripts prefer none.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace")


def encode_json(data: Any) -> bytes:
    text = json.dumps(to_json_compatible(data), ensure_ascii=False, allow_nan=False, indent=1)
    return f"{text}\n".encode("utf-8", "replace")


def to_json_compatible(data: Any) -> Any:
    """Convert `data` to JSON's types: frames to lists of rows, times to ISO 8601, durations to minutes, NaN to None."""
    if isinstance(data, float | np.floating):
        return float(data) if math.isfinite(data) else None
    if data is pd.NaT or data is pd.NA:
        return None
    if isinstance(data, date):
        return data.isoformat()
    if isinstance(data, timedelta):
        return data.total_seconds() / 60
    if isinstance(data, np.generic):
        return data.item()
    if isinstance(data, os.PathLike):
        return os.fspath(data)
    if isinstance(data, pd.DataFrame):
        has_default_index = data.index.names == [None] and pd.api.types.is_integer_dtype(data.index)
        return to_json_compatible((data if has_default_index else _move_index_to_columns(data)).to_dict("records"))
    if isinstance(data, Mapping | pd.Series):
        return {str(to_json_compatible(key)): to_json_compatible(value) for key, value in data.items()}
    if isinstance(data, list | tuple | np.ndarray | pd.Index):
        return [to_json_compatible(item) for item in data]
    return data


def _move_index_to_columns(frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    return frame.reset_index(allow_duplicates=True)


def _escape_formula(cell: Any) -> Any:
    return _FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) else cell
