"""Twelve-hour clocks whose words for AM and PM are missing, or are not in the vocabulary."""

import re

import numpy as np
import pyarrow.compute as pc

from cloche.arrays import IntArray
from cloche.durations import DAY_S, HOUR_S
from cloche.errors import InputError
from cloche.logs.files.cells import factorize_cells
from cloche.logs.files.table import Cells
from cloche.logs.notes import Notes
from cloche.logs.times.formats import cast_to_text
from cloche.logs.times.parsing import CLOCK_PATTERN
from cloche.logs.vocabulary.terms import CLOCK_WORDS, MONTH_NUMBERS
from cloche.logs.vocabulary.text import normalize_key
from cloche.messages import Message

_WORD = r"(?:\pL[\pL\pM.]+)?"
_ZONE_OR_WEEKDAY = re.compile(r"[A-Z]{1,4}T|.*[周週期曜요].*")


def resolve_twelve_hour_clock(name: str, cells: Cells, rows: IntArray, seconds: IntArray, notes: Notes) -> IntArray:
    """Return `seconds`, the times of `rows` of the clock column `cells`, with the afternoons moved by 12 hours.

    Of two unknown words, PM is the one that puts the rows in order. Raise if the order does not determine it.
    """
    hours = seconds % DAY_S // HOUR_S
    if hours.min() < 1 or hours.max() > 12:
        return seconds
    words, codes = _find_unknown_words(cast_to_text(cells.take(rows)))
    if not 1 <= len(words) <= 2:
        _reject_unmarked_clock(name, seconds, hours)
        return seconds
    mornings = seconds - 12 * HOUR_S * (hours == 12)
    candidates = {word: mornings + 12 * HOUR_S * (codes == code) for code, word in words.items()}
    # Every hour of a day is then consistent with its neighbors, whichever way the file is sorted.
    jump_counts = {word: int((np.abs(np.diff(times)) > 12 * HOUR_S).sum()) for word, times in candidates.items()}
    pm_word = min(jump_counts, key=jump_counts.__getitem__)
    if len(words) == 1 or 2 * jump_counts[pm_word] >= max(jump_counts.values()):
        raise InputError("logs.unknown_am_pm", file=name, words=list(map(repr, candidates)))
    notes.add("assumed_date", Message("logs.pm_from_order", file=name, word=pm_word))
    return candidates[pm_word]


def _find_unknown_words(texts: Cells) -> tuple[dict[int, str], IntArray]:
    """Return the unknown words next to the clock times by their code, and each row's code."""
    marked = pc.replace_substring_regex(texts, CLOCK_PATTERN, "\t", max_replacements=1)
    matches = pc.extract_regex(marked, rf"(?P<before>{_WORD}) ?\t ?(?P<after>{_WORD})")
    for side in ("after", "before"):
        words, codes = factorize_cells(pc.struct_field(matches, side))
        if unknown := {code: word for code, word in enumerate(words.to_pylist()) if _is_unknown(word)}:
            break
    return unknown, codes


def _is_unknown(word: str) -> bool:
    key = normalize_key(word)
    return len(key) > 1 and key not in CLOCK_WORDS and key not in MONTH_NUMBERS and not _ZONE_OR_WEEKDAY.fullmatch(word)


def _reject_unmarked_clock(name: str, seconds: IntArray, hours: IntArray) -> None:
    """Raise if the clock goes from 12 to 1 within a date, which would merge each afternoon with its morning."""
    steps = np.diff(seconds)
    if np.sign(steps).sum() < 0:
        seconds, hours, steps = seconds[::-1], hours[::-1], -steps[::-1]
    wraps = np.flatnonzero(steps < -10 * HOUR_S)
    is_within_date = (seconds[wraps] // DAY_S == seconds[wraps + 1] // DAY_S).any()
    if is_within_date and (hours[wraps] == 12).all() and (hours[wraps + 1] == 1).all():
        raise InputError("logs.missing_am_pm", file=name)
