"""Names for the channels that are not a registered quantity: equipment, set-points, soil and everything else."""

import re

from cloche.logs.columns.channel import Channel
from cloche.logs.columns.classification import get_effective_label
from cloche.logs.columns.setpoints import CONTROL_NAMES, resembles_control
from cloche.logs.metadata import NamingReason
from cloche.logs.vocabulary.headers import FAMILY_TAGS, QUANTITY_TAGS, Header, Word, make_slug, parse_header
from cloche.logs.vocabulary.text import normalize_unicode
from cloche.logs.vocabulary.units import extract_unit
from cloche.quantities import MEASURED_QUANTITIES, get_family

_RESERVED_NAMES = frozenset({"time", "heating", *MEASURED_QUANTITIES})
_OMITTED_WORDS = ("sp", "sensor", "binarysensor", "switch")
_TRANSLATED_TAGS = (*sorted(QUANTITY_TAGS), *FAMILY_TAGS, "out", "in", "air", "setpoint")


def assign_fallback_names(table: list[Channel], is_outdoor: bool) -> None:
    """Assign a unique name to each channel of `table` that has no `reason` yet."""
    used_names = {*_RESERVED_NAMES, *CONTROL_NAMES, *(channel.name for channel in table)}
    for channel in table:
        if channel.reason:
            continue
        stem, channel.reason = _derive_name(channel)
        if is_outdoor and not stem.startswith("out_"):
            stem = f"out_{stem}"
        if stem in _RESERVED_NAMES:
            stem = f"other_{stem}"
        candidates = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(used_names) + 2))
        channel.name = next(name for name in candidates if name not in used_names)
        used_names.add(channel.name)


def _derive_name(channel: Channel) -> tuple[str, NamingReason]:
    label, header = get_effective_label(channel), parse_header(get_effective_label(channel))
    family = _detect_family(channel, header)
    is_converted = channel.unit is not None and channel.unit.needs_conversion
    if label == make_slug(label) and family in (None, get_family(label)) and not is_converted:
        name = label
    elif family:
        name = _build_family_name(family, label, header)
        if channel.unit and resembles_control(name, channel.unit):
            name += "_percent" if channel.unit.base == "%" else "_other"  # For when the log is read again.
    elif header.tags & QUANTITY_TAGS and "other" not in header.tags and not is_converted:
        name = make_slug(label)  # Without its unit, "humidity (g/m³)" would be classified as RH when it is read again.
    else:
        _, without_unit = extract_unit(normalize_unicode(label))
        name = make_slug(re.sub(r"(?i)(?<=[\W_])[fk]\W*$", "", without_unit) if is_converted else without_unit)
    reason: NamingReason = "setpoint" if family == "setpoint" else "equipment" if family else "other"
    return name or f"column_{channel.column_number}", reason


def _detect_family(channel: Channel, header: Header) -> str | None:
    default = "lamps" if channel.is_switch and "light" in header.tags else None
    family = next((tag for tag in FAMILY_TAGS if tag in header.tags), default)
    # A climate computer's "ventilation temperature" is the set-point at which the vents open.
    is_setpoint = "setpoint" in header.tags and not {"clear_sky", "radiation"} <= header.tags
    return "setpoint" if is_setpoint or (family == "vent" and "temp" in header.tags) else family


def _build_family_name(family: str, label: str, header: Header) -> str:
    """Return `family` followed by the words that distinguish this column, such as "screen_blackout"."""
    # A synonym of the family is kept only if it is distinctive: both words of "blackout curtain", but not "curtain".
    keep_synonyms = sum(family in word.tags for word in header.words) > 1 or (not label.isascii() and family == "vent")
    synonym_tags = {"lamps": {family, "light"}, "setpoint": set()}.get(family, {family})
    words = [
        _translate_word(word)
        for word in header.words
        if word.text not in (family, *_OMITTED_WORDS) and (keep_synonyms or not synonym_tags & word.tags)
    ]
    return "_".join([family, *(word for word in words if word != family), *filter(None, [header.house])])


def _translate_word(word: Word) -> str:
    """Return a non-ASCII word's English tag, if it has one."""
    return word.text if word.text.isascii() else next((tag for tag in _TRANSLATED_TAGS if tag in word.tags), word.text)
