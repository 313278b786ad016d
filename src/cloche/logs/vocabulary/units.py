"""Units of measurement: their conversions, and recognizing them in text."""

import re
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_lowercase
from typing import Any

from cloche.logs.vocabulary.terms import VOCABULARY
from cloche.logs.vocabulary.text import normalize_key, normalize_unicode


@dataclass(frozen=True)
class Unit:
    """A unit and its conversion to `base`, the unit that cloche uses: (value + shift) * scale."""

    name: str
    base: str
    spellings: str
    scale: float = 1
    shift: float = 0

    @property
    def needs_conversion(self) -> bool:
        return self.name != self.base

    def convert(self, values: Any) -> Any:
        """Convert a NumPy array or scalar to `base`."""
        return ((values + self.shift) * self.scale).round(8) if self.needs_conversion else values


UNITS = {name: Unit(name, **fields) for name, fields in VOCABULARY["units"].items()}
LETTER_UNITS = {"c": UNITS["°C"], "f": UNITS["°F"], "k": UNITS["K"]}
UNIT_SYSTEMS = {key: [UNITS[name] for name in names] for key, names in VOCABULARY["unit_systems"].items()}

_SPELLINGS_LONGEST_FIRST = sorted(
    ((spelling, unit) for unit in UNITS.values() for spelling in unit.spellings.split()), key=lambda pair: -len(pair[0])
)


def extract_unit(text: str) -> tuple[Unit | None, str]:
    """Return the unit named in `text`, and `text` without it. `text` must have passed `normalize_unicode`."""
    # Compiling a pattern for every spelling would take longer than reading a month's log.
    lowercase = text.lower()
    candidates = [
        (spelling, unit)
        for spelling, unit in _SPELLINGS_LONGEST_FIRST
        if all(part in lowercase for part in spelling.split("/"))
    ]
    pattern = "(?i)" + "|".join(_build_pattern(spelling) for spelling, _ in candidates)
    if not candidates or not (matches := list(re.finditer(pattern, text))):
        return None, text
    _, unit = candidates[min(match.lastindex or 1 for match in matches) - 1]
    return unit, re.sub(pattern, " ", re.sub(r"(?<=\s)in\s+(?=[°%])", "", text))


@lru_cache(maxsize=1024)
def find_unit(text: str) -> Unit | None:
    """Return the unit that `text` names, or None if it names none or contains other words too."""
    unit, remainder = extract_unit(normalize_unicode(text))
    if unit is None:
        return UNITS.get(text) or LETTER_UNITS.get(normalize_key(text))
    return unit if normalize_key(remainder) in ("", "h", "rh", "hr", "rf", "rv", "co2") else None


def _build_pattern(spelling: str) -> str:
    """Return a regex group that matches `spelling` as a whole word, with any separator for each slash."""
    body = r"[\s/_.·*^()\-−]{0,3}".join(map(re.escape, spelling.split("/")))
    lookbehind = r"(?<![\d.])" if spelling[0].isdigit() else r"(?<![a-zμ])" if spelling[0] in ascii_lowercase else ""
    lookahead = "(?![a-z])" if spelling[-1].isascii() and spelling[-1].isalnum() else ""
    return f"({lookbehind}{body}{lookahead})"
