"""Key columns: those that identify the greenhouse, device, probe or variable of each row."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from cloche.arrays import FloatArray, IntArray
from cloche.errors import InputError
from cloche.logs.columns.channel import SAMPLE_SIZE
from cloche.logs.files.cells import factorize_cells, has_match
from cloche.logs.files.limits import MAX_COLUMNS
from cloche.logs.files.table import Cells, Table
from cloche.logs.vocabulary.headers import get_roles, parse_header
from cloche.logs.vocabulary.terms import MISSING_TOKENS
from cloche.logs.vocabulary.text import normalize_key, strip_cell
from cloche.logs.vocabulary.units import find_unit

type KeyRole = Literal["house", "device", "probe", "variable", "unit"]

_ROLES_BY_PRECEDENCE: tuple[KeyRole, ...] = ("house", "device", "probe", "variable", "unit")


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """A categorical column that identifies the series of each row."""

    index: int
    role: KeyRole | None
    categories: list[str]
    codes: IntArray
    """Each row's index into `categories`."""


def detect_key_role(header: str, cells: Cells) -> KeyRole | None:
    """Return the role that `header` states. An "id" whose values repeat identifies a device, not a row."""
    is_id = normalize_key(header) in ("id", "no", "nr", "编号", "編號")
    if is_id and 3 * len(factorize_cells(cells)[0]) <= len(cells):
        return "device"
    return next((role for role in _ROLES_BY_PRECEDENCE if role in get_roles(header)), None)


def parse_key_column(index: int, role: KeyRole | None, cells: Cells) -> KeyColumn | None:
    """Return `cells` as a key column, or None if they are not categorical."""
    unique_cells, codes = factorize_cells(cells)
    if len(unique_cells) > MAX_COLUMNS:
        return None
    texts = [strip_cell(text) for text in unique_cells.to_pylist()]
    # A column with the header "Greenhouse" or "Sensor" may instead contain readings, or row numbers.
    decimal_count = sum(bool(re.fullmatch(r"-?\d+[.,]\d+", text)) for text in texts)
    if decimal_count > (0 if role in ("probe", "variable") else 20) or 20 < len(texts) == len(cells):
        return None
    category_codes, categories = pd.factorize(np.array(texts, dtype=object))
    if not role and all(find_unit(text) or normalize_key(text) in MISSING_TOKENS for text in texts):
        role = "unit"
    elif not role and all(parse_header(text).house for text in texts):
        role = "house"
    return KeyColumn(index, role, list(categories), category_codes[codes])


def check_series_count(table_name: str, cells: Cells, seconds: IntArray) -> None:
    """Raise if `cells`, which are too varied for a key column, name series: they recur, or their rows share a time."""
    if len(seconds) <= MAX_COLUMNS or len(names := factorize_cells(cells)[0]) <= MAX_COLUMNS:
        return
    share_times = (np.diff(seconds[:SAMPLE_SIZE]) == 0).mean() > 0.5
    are_recurring_words = 2 * len(names) <= len(cells) and has_match(names[:1], r"^\pL\S*( \S+){0,2}$")
    if (share_times or are_recurring_words) and not has_match(names[:100], r"^-?\d+[.,]\d+$"):
        raise InputError("logs.too_many_series", file=table_name, count=len(names), limit=MAX_COLUMNS)


def parse_numeric_key_column(index: int, values: FloatArray, seconds: IntArray) -> KeyColumn | None:
    """Return a key column if `values` are a few integers, such as plot numbers, that differ in rows of equal time."""
    is_same_time = np.diff(seconds[:SAMPLE_SIZE]) == 0
    if is_same_time.sum() < max(12, 0.3 * len(is_same_time)):
        return None
    if (np.diff(values[:SAMPLE_SIZE])[is_same_time] == 0).mean() > 0.02:
        return None
    numbers, codes = np.unique(values, return_inverse=True)
    if (numbers % 1 != 0).any() or len(numbers) > 2 / max(1 - is_same_time.mean(), 0.01):
        return None
    return KeyColumn(index, None, [f"{number:.0f}" for number in numbers], codes)


def identifies_series(key: KeyColumn, seconds: IntArray) -> bool:
    """Return whether a text column with an unknown header identifies series, as opposed to containing comments."""
    if key.role or all(parse_header(category).has_subject for category in key.categories):
        return True
    is_change, is_same_time = np.diff(key.codes) != 0, np.diff(seconds) == 0
    if len(is_change) <= 2 or "" in key.categories:
        return False
    return bool(is_change.mean() > 0.8 or (is_change & is_same_time).mean() > 0.2)


def splits_wide_table(key: KeyColumn) -> bool:
    """Return whether the rows of a wide table belong to different series according to `key`."""
    if key.role == "unit":
        return False
    if key.role == "house":
        return len(key.categories) > 1
    locations = {parse_header(category).location for category in key.categories}
    houses = {parse_header(category).house for category in key.categories}
    return _is_interleaved(key) or len(locations) > 1 or len(houses) > 1


def is_radio_setting(key: KeyColumn, keys: list[KeyColumn], header: str, seconds: IntArray, values: FloatArray) -> bool:
    """Return whether `key` changes between the packets of one sensor, as a radio channel does.

    The rows are then evenly spaced, and `values` change less from row to row than within one category.
    """
    if len(key.categories) < 2 or not (key.role == "probe" or "radio" in parse_header(header).tags):
        return False
    if any(parse_header(category).has_subject or parse_header(category).location for category in key.categories):
        return False
    sample = slice(SAMPLE_SIZE)
    devices = [other.codes[sample] for other in keys if other.role in ("house", "device")]
    rows = pd.DataFrame({"seconds": seconds[sample], "values": values[sample]})
    merged, within = (
        rows.groupby([np.zeros(len(rows)), *devices, *codes]).diff().abs() for codes in ([], [key.codes[sample]])
    )
    is_even = merged["seconds"].quantile(0.25) * len(key.categories) >= 0.4 * within["seconds"].median()
    return bool(is_even and merged["values"].mean() <= 1.1 * within["values"].mean())


def group_rows(table_name: str, keys: list[KeyColumn], column_count: int) -> list[tuple[IntArray | slice, list[str]]]:
    """Return the rows of each combination of categories, with its category in each of `keys`."""
    if not keys:
        return [(slice(None), [])]
    groups = pd.DataFrame({key.index: key.codes for key in keys}).groupby([key.index for key in keys], sort=False)
    if (series_count := groups.ngroups * column_count) > MAX_COLUMNS:
        raise InputError("logs.too_many_series", file=table_name, count=series_count, limit=MAX_COLUMNS)
    return [
        (rows, [key.categories[key.codes[rows[0]]] for key in keys])
        for rows in map(np.asarray, groups.indices.values())
    ]


def interpret_categories(
    keys: list[KeyColumn], categories: list[str], table: Table, selected_house: str | None
) -> tuple[str | None, list[str]]:
    """Return the greenhouse of a group of rows, and the words that its categories add to a channel's label."""
    houses, words = [], []
    for key, category in zip(keys, categories, strict=True):
        header = parse_header(category)
        has_subjects = any(parse_header(other).has_subject for other in key.categories)
        is_location = key.role != "house" and header.location and not header.house and not header.unknown_words
        is_constant = len(key.categories) == 1
        if key.role == "unit":
            words.append(f"({category})" if category else "")
        elif has_subjects or is_location:
            # A constant, such as a database's measurement name, would contradict the column of variable names.
            has_variables = any(len(other.categories) > 1 and other.role == "variable" for other in keys)
            words.append("" if has_subjects and is_constant and has_variables else category)
        elif header.location == "out" or is_constant:
            words.append(category if header.location == "out" else "")
        elif key.role == "house" or header.house:
            houses.append(category)
        elif key.role in ("probe", "variable") or (not header.unknown_words and _is_probe_name(category)):
            is_probe_number = key.role == "probe" and category.isdigit()
            words.append(f"{table.headers[key.index]} {category}" if is_probe_number else category)
            # "North" and "South" are probes, unless the user selects one of them as a greenhouse.
            if selected_house and normalize_key(selected_house) in map(normalize_key, key.categories):
                houses.append(category)
        elif not _is_redundant(key, keys):
            houses.append(category)
    return " ".join(houses) or None, [word for word in words if word]


def _is_interleaved(key: KeyColumn) -> bool:
    """Return whether the series are concurrent, and not consecutive as when a logger is replaced."""
    run_starts = np.flatnonzero(np.diff(key.codes, prepend=-1))
    if key.role not in (None, "variable"):
        return len(run_starts) > 3 * len(key.categories) + 1
    # A comment such as "light rain" also recurs, but in runs of several rows.
    run_counts = np.bincount(key.codes[run_starts], minlength=len(key.categories))
    row_counts = np.bincount(key.codes, minlength=len(key.categories))
    return bool(((run_counts > 3) & (run_counts > 0.45 * row_counts)).any())


def _is_probe_name(name: str) -> bool:
    """Return whether a device's name is like "sensor 2", and not like "B2" or "north", which may be a greenhouse."""
    return any("probe" in word.tags and word.text not in "abcdef" for word in parse_header(name).words)


def _is_redundant(key: KeyColumn, keys: list[KeyColumn]) -> bool:
    """Return whether the other `keys` determine `key`, as when no two devices report the same variable."""
    other_codes = [other.codes for other in keys if other is not key and other.role != "unit"]
    return bool(other_codes) and bool(pd.Series(key.codes).groupby(other_codes).nunique().max() == 1)
