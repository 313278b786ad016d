"""Classifying single cells, and basic operations on a column of cells."""

import re
from enum import IntEnum
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cloche.arrays import FloatArray, IntArray
from cloche.logs.files.table import Cells
from cloche.logs.vocabulary.terms import MISSING_TOKENS, MONTH_NUMBERS
from cloche.logs.vocabulary.text import normalize_key, strip_cell

MAX_CELL_LENGTH = 80
"""The number of leading characters that determine a cell's type and value."""

# These patterns match a cell's template, in which every digit is replaced by 0.
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_NUMBER = re.compile(r"[-+−(]?(0[0.,' ]*|[.,]0+)(e[-+]?0+)?\)?\s*(%.{0,3}|°.?|[a-zμ/]{1,9}0?)?")
_DATE = r"0{1,4}\s*[-/.年년]\s*0{1,2}\s*[-/.月월]\s*0{1,4}|0{1,2}[-/.月월]\s?0{1,2}[日일]?\s+0{1,2}:00"
_MERIDIEM_PREFIX = r"[上下]午|오[전후]|[^\W\da-z][^\d,;:]{1,5}0{1,2}:00"
_TIME = re.compile(
    rf"({_DATE}|0{{1,2}}:00|0{{8}}[t_ ]0{{4}}|{_MERIDIEM_PREFIX})([0\s\-+/.:,_()年月日时時分秒点년월일시분초]|[^\W\d])*"
)
_NUMERIC_TIMESTAMP = re.compile(r"(0{10}|0{12,14}|0{16}|0{19})([.,]0+)?")


class CellType(IntEnum):
    EMPTY = 0
    TIME = 1
    NUMBER = 2
    TEXT = 3


@lru_cache(maxsize=8192)
def classify_cell(cell: str) -> CellType:
    return _classify_template(cell[:MAX_CELL_LENGTH].translate(_DIGITS_TO_ZERO))


def factorize_cells(cells: Cells) -> tuple[Cells, IntArray]:
    """Return a column's unique texts, and each row's index into them. A null cell becomes ""."""
    texts = pc.fill_null(pc.cast(cells, pa.string()), "")
    encoded = pc.dictionary_encode(texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts)
    return encoded.dictionary, encoded.indices.to_numpy()


def cast_to_floats(cells: Cells) -> FloatArray:
    return np.asarray(pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False), dtype=float)


def has_match(texts: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


@lru_cache(maxsize=8192)
def _classify_template(template: str) -> CellType:
    template = strip_cell(template).lower().translate(_DIGITS_TO_ZERO)
    template = re.sub(r"(?<=:00|000) ?[(\[]\D+$", "", template).strip("[]")  # A zone's name may follow a time.
    if normalize_key(template) in MISSING_TOKENS:
        return CellType.TEXT if template in ("#", "%", "°") else CellType.EMPTY
    if _NUMERIC_TIMESTAMP.fullmatch(template):
        return CellType.TIME
    words = re.findall(r"[a-z]+", template)
    without_weekday = re.sub(r"^[a-z]{2,10}\.?,? ", "", template)
    if len(words) < 5 and _TIME.fullmatch(without_weekday) and not _has_trailing_cells(template):
        return CellType.TIME
    has_month_name = any(word in MONTH_NUMBERS for word in words)
    if has_month_name and len(re.findall("0+", template)) > 1 and not _has_trailing_cells(template):
        return CellType.TIME if len(words) < 6 and not re.search(r"[;\t|]|[a-z]:", template) else CellType.TEXT
    return CellType.NUMBER if _NUMBER.fullmatch(template) else CellType.TEXT


def _has_trailing_cells(template: str) -> bool:
    """Return whether more cells follow a time, as they do when a line was split at the wrong delimiter."""
    return bool(re.search(r"\t|:00.*,.*[,.]|:00[^,]*,[^0]|(?<!:00):00,", template))
