"""Lookup tables for the header words and cell values in vocabulary.toml."""

import re
import tomllib
from importlib.resources import files

from cloche.logs.vocabulary.text import normalize_key


def _invert_section(section: dict[str, str]) -> dict[str, frozenset[str]]:
    """Map each spelling to the keys of `section` that list it."""
    keys_by_spelling: dict[str, frozenset[str]] = {}
    for key, spellings in section.items():
        for spelling in spellings.split():
            keys_by_spelling[spelling] = keys_by_spelling.get(spelling, frozenset()) | {key}
    return keys_by_spelling


VOCABULARY = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text(encoding="utf-8"))
_CELLS = VOCABULARY["cells"]

WORD_TAGS = {word: tags - {"unknown"} for word, tags in _invert_section(VOCABULARY["words"]).items()}
HEADER_ROLES = _invert_section(VOCABULARY["roles"])
MISSING_TOKENS = frozenset(["", *_CELLS["missing"].split()])
COMPASS_DEGREES = {point: 22.5 * index for index, point in enumerate(_CELLS["compass"].split())}
AM_WORDS, PM_WORDS = _CELLS["am"].split(), _CELLS["pm"].split()
CLOCK_WORDS = frozenset(_CELLS["clock_words"].split())
ACTIVITIES = frozenset(_CELLS["activities"].split())
ENTITY_ATTRIBUTES: dict[str, dict[str, str]] = VOCABULARY["entities"]
MONTH_NUMBERS = {name: number for number, names in enumerate(_CELLS["months"], 1) for name in names.split()}

_STATES = {word: state for state in ("on", "off", "stop") for word in _CELLS[state].split()}
_MODIFIERS = f"(?:{'|'.join(_CELLS['state_modifiers'].split())})*"
_STATE_PATTERN = f"{_MODIFIERS}({'|'.join(_STATES)}){_MODIFIERS}"


def parse_state(text: str) -> str | None:
    """Return "on", "off" or "stop" for a cell such as "Turned on" or "手动关闭", and None for any other text."""
    match = re.fullmatch(_STATE_PATTERN, normalize_key(text))
    return _STATES[match[1]] if match else None
