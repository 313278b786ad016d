"""Parsing a column of cells as numbers, with decimal marks, units and on/off states."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cloche.arrays import FloatArray, IntArray
from cloche.errors import InputError
from cloche.logs.files.cells import MAX_CELL_LENGTH, cast_to_floats, factorize_cells, has_match
from cloche.logs.files.table import Cells
from cloche.logs.vocabulary.terms import COMPASS_DEGREES, MISSING_TOKENS, parse_state
from cloche.logs.vocabulary.text import normalize_key, strip_cell
from cloche.logs.vocabulary.units import UNITS, Unit, find_unit
from cloche.messages import Message, Option

_FORMATTED_NUMBER = re.compile(
    r"(?P<sign>[-+−–(]?)\s*(?P<digits>\d(?:[\d.,' ’]*\d)?\.?|[.,]\d+)(?P<exponent>[eE][-+]?\d{1,3})?"
    r"(?P<trailing_sign>[-)]?)\s*(?P<suffix>\D.*)?"
)
# The separator in 1,234 marks thousands in some locales and decimals in others.
_AMBIGUOUS_DIGITS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(([.,' ’])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")

# A cell's annotation is an index into _UNIT_LIST, or one of these negative codes.
_UNIT_LIST = list(UNITS.values())
_UNANNOTATED, _ON_OFF, _STOP, _UNREADABLE = -1, -2, -3, -4


class SensorValues(NamedTuple):
    """One sensor's readings, with NaN where it has none."""

    values: FloatArray
    unit: Unit | None = None
    """The unit in the cells, if any."""
    is_switch: bool = False
    """Whether the cells are on/off states."""
    unreadable_count: int = 0


@dataclass(frozen=True)
class NumericColumn:
    """A column's numbers. A long table mixes many sensors in one column, so units and states are kept per cell."""

    values: FloatArray
    annotations: NDArray[np.int8] | None = None

    def select_rows(self, rows: IntArray | slice, is_positioner: bool = False) -> SensorValues:
        """Return the readings in `rows`. A positioner, such as a vent, keeps its position when it is stopped."""
        values = self.values[rows]
        if self.annotations is None:
            return SensorValues(values)
        annotations = self.annotations[rows]
        is_state = (annotations == _ON_OFF) | (annotations == _STOP)
        unit_indices = np.unique(annotations[annotations >= 0])
        is_switch, unit = bool(is_state.any()), _UNIT_LIST[unit_indices[0]] if len(unit_indices) else None
        if is_switch and is_positioner and (values[annotations == _ON_OFF] == 0).any():
            values = values[np.maximum.accumulate(np.where(annotations == _STOP, 0, np.arange(len(values))))]
        if is_switch and is_positioner and unit == UNITS["%"]:
            values = np.where(is_state & (values == 1), 100, values)
        elif is_switch and np.nanmax(values) > 1 and is_state.sum() < (values > 1).sum():
            # "OFF" among measurements is a sensor's error status, not a zero.
            values, is_switch = np.where(is_state, np.nan, values), False
        if unit and len(unit_indices) > 1:
            values, unit = values.copy(), UNITS[unit.base]
            for index in unit_indices:
                values[annotations == index] = _UNIT_LIST[index].convert(values[annotations == index])
        return SensorValues(values, unit, is_switch, int((annotations == _UNREADABLE).sum()))


def encode_unit(unit: Unit | None) -> int:
    """Return the annotation of a cell that is in `unit`."""
    return _UNANNOTATED if unit is None else _UNIT_LIST.index(unit)


def detect_decimal_mark(rows: Iterable[Iterable[str]]) -> str | None:
    """Return the decimal mark that over 80 % of the unambiguous cells use, or None."""
    counts = {".": 0, ",": 0}
    for cell in {cell for row in rows for cell in row}:
        match = _FORMATTED_NUMBER.fullmatch(cell.strip())
        if not match or ":" in cell or _AMBIGUOUS_DIGITS.fullmatch(match["digits"]):
            continue
        if not match["suffix"] or find_unit(match["suffix"]):
            separators = re.sub(r"[^.,]", "", match["digits"])
            if separators and separators.count(separators[-1]) == 1:
                counts[separators[-1]] += 1
    return next((mark for mark, count in counts.items() if count > 0.8 * sum(counts.values())), None)


def parse_compass_points(cells: Cells) -> NumericColumn:
    """Convert cells such as "NNE" to degrees."""
    texts, codes = factorize_cells(cells)
    degrees = np.array([COMPASS_DEGREES.get(normalize_key(text), np.nan) for text in texts.to_pylist()])
    return NumericColumn(degrees[codes])


def parse_numbers(
    cells: Cells,
    source: str | Message,
    table_mark: str | None,
    explicit_mark: str | None = None,
    is_below_thousand: bool = False,
) -> NumericColumn | None:
    """Parse a column as numbers, or return None if it contains text or times.

    Args:
        source: Identifies the column in an error message.
        table_mark: The decimal mark detected in the whole table. It applies if the column shows none.
        explicit_mark: The user's decimal mark, which overrides detection.
        is_below_thousand: Whether the quantity never reaches 1,000, so that an ambiguous comma marks decimals.
    """
    if pa.types.is_temporal(cells.type):
        return None
    if not pa.types.is_string(cells.type):
        states = np.full(len(cells), _ON_OFF, np.int8) if pa.types.is_boolean(cells.type) else None
        return NumericColumn(cast_to_floats(cells), states)
    if (explicit_mark or table_mark) != ",":
        try:
            cast_to_floats(cells[:500])  # Arrow is slow to reject a long column.
            return NumericColumn(cast_to_floats(cells))
        except pa.ArrowInvalid:
            pass
    texts, codes = factorize_cells(cells)
    texts = pc.utf8_trim_whitespace(texts)
    mark = explicit_mark or detect_decimal_mark([texts[:300].to_pylist()]) or table_mark
    if mark is None and has_match(texts, ","):
        mark = "," if is_below_thousand else "." if _has_thousands_commas(texts) else None
    is_simple = pc.match_substring_regex(texts, rf"^-?[0-9]+([{mark or '.'}][0-9]+)?$")
    values = cast_to_floats(pc.replace_substring(pc.if_else(is_simple, texts, None), ",", ".")).copy()
    unparsed_indices = np.flatnonzero(np.isnan(values))
    annotations = np.full(len(texts), _UNANNOTATED, np.int8)
    for index, cell in zip(unparsed_indices, texts.take(unparsed_indices).to_pylist(), strict=True):
        values[index], annotations[index] = _parse_cell(strip_cell(cell[:MAX_CELL_LENGTH]), mark, source)
    if (annotations == _UNANNOTATED).all():
        return NumericColumn(values[codes])
    row_counts = np.bincount(codes, minlength=len(texts))
    if row_counts[annotations == _UNREADABLE].sum() > 4 * row_counts[~np.isnan(values)].sum():
        return None
    return NumericColumn(values[codes], annotations[codes])


def _has_thousands_commas(texts: Cells) -> bool:
    """Return whether 1,002 occurs with 998, or 1,500 with 0. With decimal commas those would be 1,5 or 0,000."""
    return has_match(texts, r"^[1-9]\d\d$") or (has_match(texts, r"^\d+$") and has_match(texts, r",\d\d0$"))


def _parse_cell(text: str, decimal_mark: str | None, source: str | Message) -> tuple[float, int]:
    """Return the value and the annotation of one cell."""
    if normalize_key(text) in MISSING_TOKENS:
        return np.nan, _UNANNOTATED
    match = _FORMATTED_NUMBER.fullmatch(text)
    if not match and (state := parse_state(text)):
        return float(state == "on"), _STOP if state == "stop" else _ON_OFF
    unit = find_unit(match["suffix"]) if match and match["suffix"] else None
    value = _parse_number(match, decimal_mark, source) if match and (unit or not match["suffix"]) else np.nan
    return value, _UNREADABLE if np.isnan(value) else encode_unit(unit)


def _parse_number(match: re.Match[str], decimal_mark: str | None, source: str | Message) -> float:
    digits, exponent = match["digits"], match["exponent"] or ""
    is_ambiguous = _AMBIGUOUS_DIGITS.fullmatch(digits) and not exponent
    if is_ambiguous and decimal_mark is None and "," in digits:
        raise InputError(
            "logs.ambiguous_decimal_mark",
            source=source,
            value=digits,
            option=Option("decimal", "comma"),
            alternative=Option("decimal", "point"),
        )
    grouped = _GROUPED_DIGITS.fullmatch(digits)
    if grouped and not exponent and not (is_ambiguous and (decimal_mark or ".") in digits):
        digits = re.sub(r"\D", "", digits[: grouped.end(1)]) + "." + (grouped[3] or "0")
    try:
        value = float(digits.replace(",", ".") + exponent)
    except ValueError:
        return np.nan
    return -value if match["sign"] not in ("", "+") or match["trailing_sign"] == "-" else value
