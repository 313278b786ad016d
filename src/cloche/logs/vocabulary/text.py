"""Text normalization for headers and cells."""

import re
import unicodedata
from functools import lru_cache

_LIGATURES = str.maketrans({"ß": "ss", "æ": "ae", "Æ": "Ae", "ø": "o", "Ø": "O"})
"""Letters that have no decomposition."""


def normalize_unicode(text: str) -> str:
    """Remove accents, and replace full-width forms, superscripts and look-alike degree signs. Preserve case."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKD", re.sub("[º˚]|Â°", "°", text).translate(_LIGATURES))
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f\u200b\ufeff]", "", text))


@lru_cache(maxsize=4096)
def normalize_key(text: str) -> str:
    """Return the lowercase letters and digits of `text`, which is how the vocabulary spells its keys."""
    return re.sub(r"[\W_]", "", normalize_unicode(text).lower())


def strip_cell(cell: str) -> str:
    """Normalize `cell`, and strip the spaces, quotes and equals sign that spreadsheets wrap around text."""
    return normalize_unicode(cell).strip().removeprefix("=").strip("'\"").strip()
