"""Parsing a column header into tagged words, a unit and a greenhouse identifier."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from cloche.logs.vocabulary.terms import HEADER_ROLES, WORD_TAGS
from cloche.logs.vocabulary.text import normalize_key, normalize_unicode
from cloche.logs.vocabulary.units import LETTER_UNITS, UNITS, Unit, extract_unit
from cloche.quantities import EQUIPMENT

QUANTITY_TAGS = frozenset({"temp", "humidity", "co2", "par", "light", "radiation", "wind", "direction", "rain"})
FAMILY_TAGS = (*EQUIPMENT, "soil")
"""The tags that become the prefix of a column's name, in order of precedence."""

_SUBJECT_TAGS = QUANTITY_TAGS.union(FAMILY_TAGS)
_MAX_HEADER_LENGTH = 300
_MAX_WORD_LENGTH = 24
_CHINESE_NUMERALS = dict(zip("一二三四五六七八九十", map(str, range(1, 11)), strict=True))
# A serial number such as 8a2f is one token, or its last letter would be parsed as Fahrenheit.
_SERIAL_NUMBER = r"(?i:(?<![a-z\d])(?=\d*[a-f])(?=[a-f]*\d)[a-f\d]{4,}(?![a-z\d]))"
_TOKEN = re.compile(rf"co2|{_SERIAL_NUMBER}|[a-zA-Z]+|\d+|[^\W\da-zA-Z_]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class Word(NamedTuple):
    text: str
    tags: frozenset[str]


@dataclass(frozen=True)
class Header:
    """A parsed header. `words` excludes the unit and the greenhouse identifier."""

    words: tuple[Word, ...]
    tags: frozenset[str]
    unit: Unit | None
    house: str | None

    @property
    def unknown_words(self) -> list[str]:
        return [word.text for word in self.words if not word.tags]

    @property
    def location(self) -> str | None:
        """The location that the header states: "in", "out" or None."""
        for tag, location in (("out", "out"), ("in", "in"), ("house", "in"), ("weather", "out")):
            if tag in self.tags:
                return location
        return None

    @property
    def probe_id(self) -> str:
        """The words that distinguish this probe from others of its quantity, such as a number or "north"."""
        return "_".join(word.text for word in self.words if word.tags & {"number", "probe", "side", "extreme"})

    @property
    def is_time(self) -> bool:
        return "time" in self.tags

    @property
    def has_subject(self) -> bool:
        """Whether the header names a measured quantity, a kind of equipment or the soil."""
        return bool(self.tags & _SUBJECT_TAGS)


@lru_cache(maxsize=4096)
def parse_header(header: str) -> Header:
    text = re.sub(r"\bo(?=[CF]\b)", "°", normalize_unicode(header[:_MAX_HEADER_LENGTH]))
    unit, text = extract_unit(text)
    text = re.sub(r"(?i)c[o0][2?\ufffd]", " co2 ", text)
    text = re.sub(r"(?i)(?<=temp)(?=[cfk]\b)", " ", text)
    text = re.sub(r"(?i)\sin\s+(?=[cfk]\W*$)", " ", text)
    words = [_tag_word(part) for token in _join_phrases(_TOKEN.findall(text)) for part in _split_token(token)]
    # A u is a control input only before what it controls. Elsewhere it is the prefix micro.
    is_control_input = len(words) > 1 and len(words[1].text) > 1
    words = [
        Word("u", frozenset()) if word.text == "u" and (index or not is_control_input) else word
        for index, word in enumerate(words)
    ]
    tags = frozenset[str]().union(*(word.tags for word in words))
    house, words = _extract_house(words)
    if unit in (None, UNITS["°"]) and (letter_index := _find_scale_letter(words)) is not None:
        unit = LETTER_UNITS[words.pop(letter_index).text]
    if unit is None and "rain" in tags and any(word.text == "in" for word in words):
        unit, tags = UNITS["inch"], tags - {"in"}
    return Header(tuple(words), tags, unit, house)


@lru_cache(maxsize=4096)
def get_roles(header: str) -> frozenset[str]:
    """Return the roles in a table's layout, such as "year" or "device", that a column with `header` can have."""
    if header.strip() == "#" or (header and all(_is_counter(normalize_key(part)) for part in header.split())):
        return frozenset({"counter"})
    parsed = parse_header(header)
    content_words = [word for word in parsed.words if not ("filler" in word.tags or _is_counter(word.text))]
    if content_words and all("house" in word.tags for word in content_words) and not parsed.house:
        return frozenset({"house"})
    return HEADER_ROLES.get(normalize_key(header), frozenset())


def make_slug(text: str) -> str:
    """Return `text` as a column name: its lowercase words and numbers, joined by underscores."""
    return "_".join(re.findall(r"[^\W_]+", normalize_unicode(text[:_MAX_HEADER_LENGTH]).lower()))


def _find_scale_letter(words: list[Word]) -> int | None:
    """Return the index of the F in "Temp F", but not of the F in "Row F temp" or "Temp sensor F"."""
    for index, word in reversed(list(enumerate(words))):
        follows_temperature = any("temp" in previous.tags for previous in words[:index]) and (
            words[index - 1].tags - {"probe"}
        )
        if word.text in LETTER_UNITS and (follows_temperature or len(words) == 1):
            return index
    return None


def _is_counter(key: str) -> bool:
    return "counter" in HEADER_ROLES.get(key, ())


def _tag_word(text: str) -> Word:
    text = _CHINESE_NUMERALS.get(text, text)
    return Word(text, frozenset({"number"}) if text.isdigit() else WORD_TAGS.get(text, frozenset()))


def _join_phrases(tokens: list[str]) -> list[str]:
    """Join adjacent tokens that the vocabulary lists as one word, such as "dew point"."""
    joined, start = [], 0
    while start < len(tokens):
        phrases = ("".join(tokens[start : start + length]).lower() for length in (3, 2))
        # Two single letters, as in "T A", are not a phrase, except for "S/N" and "2 m".
        is_known = [phrase in WORD_TAGS and (len(phrase) > 2 or phrase in ("sn", "2m")) for phrase in phrases]
        length = 3 if is_known[0] else 2 if is_known[1] else 1
        joined.append("".join(tokens[start : start + length]))
        start += length
    return joined


def _split_token(token: str) -> list[str]:
    """Split a token that may be a concatenation of several words."""
    lowercase = token.lower()
    if words := _segment_text(lowercase, at_start=True):
        return list(words)
    if token.isascii() and (words := _segment_linked_text(lowercase)):
        return list(words)
    if not token.isalpha() and token.isascii():
        return [lowercase]
    if not token.isascii():
        return _split_at_known_word(lowercase, min_length=1)
    parts = _CAMEL_CASE_BOUNDARY.split(token)
    if len(parts) > 1:
        return [word for part in _join_phrases(parts) for word in _split_token(part.lower())]
    return _split_at_known_word(lowercase, min_length=4)


@lru_cache(maxsize=4096)
def _segment_text(text: str, at_start: bool = False) -> tuple[str, ...] | None:
    """Return the fewest known words that spell all of `text`. The only single letters allowed are a leading t or h."""
    if text in WORD_TAGS and (at_start or len(text) > 1 or not text.isascii()):
        return (text,)
    segmentations = []
    for end in range(min(len(text) - 1, _MAX_WORD_LENGTH), 0, -1):
        word = text[:end]
        is_allowed = end > 1 or not word.isascii() or (at_start and word in "th")
        if is_allowed and word in WORD_TAGS and (remaining_words := _segment_text(text[end:])):
            segmentations.append((word, *remaining_words))
    return min(segmentations, key=len, default=None)


def _segment_linked_text(text: str) -> tuple[str, ...] | None:
    """Return the known words of a Germanic compound with a linking s, such as "verwarmingstemp"."""
    for link in re.finditer("(?<=....)s(?=..)", text):
        if (first := _segment_text(text[: link.start()])) and (second := _segment_text(text[link.end() :])):
            return (*first, *second)
    return None


def _split_at_known_word(text: str, min_length: int) -> list[str]:
    """Split `text` around its longest known word. In Latin script, that word must be a prefix or a suffix."""
    for length in range(min(len(text), _MAX_WORD_LENGTH), min_length - 1, -1):
        for start in (len(text) - length, 0) if text.isascii() else range(len(text) - length + 1):
            if (word := text[start : start + length]) in WORD_TAGS:
                prefix, suffix = text[:start], text[start + length :]
                return [*(_split_token(prefix) if prefix else ()), word, *(_split_token(suffix) if suffix else ())]
    return [text]


def _extract_house(words: list[Word]) -> tuple[str | None, list[Word]]:
    """Return the identifier in "house 2", "GH B", "2号棚" or "north house", and the remaining words."""
    content_indices = [index for index, word in enumerate(words) if "filler" not in word.tags]
    for house_index, word in enumerate(words):
        if "house" not in word.tags:
            continue
        next_index = min((index for index in content_indices if index > house_index), default=None)
        previous_index = max((index for index in content_indices if index < house_index), default=None)
        for index, tags in ((next_index, {"number"}), (previous_index, {"number", "side"})):
            if index is not None and (words[index].tags & tags or re.fullmatch("[a-g]", words[index].text)):
                first, last = sorted((index, house_index))
                return words[index].text.lstrip("0") or "0", words[:first] + words[last + 1 :]
    return None, words
