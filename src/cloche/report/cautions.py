"""The wording of cautions, in the reader's language and units."""

import pandas as pd

from cloche.cautions import Caution, CautionKind
from cloche.messages import Message
from cloche.quantities import get_family
from cloche.report.words import Words

_DATED_KINDS = (
    CautionKind.OLD_LOG,
    CautionKind.STALE_TARGET,
    CautionKind.TRAINING_OVERLAP,
    CautionKind.WEATHER_ENDS_EARLY,
)
"""Their times may be far from the forecast's start, so they are given with the date."""


def format_caution(caution: Caution, now: pd.Timestamp, words: Words) -> str:
    """Word a `caution` of the forecast that starts at `now`."""
    column = caution.column or ""
    fields = {"name": _get_column_label(column, words), "names": words.join_items(map(words.get_label, caution.names))}
    for name, value in {"value": caution.value, "reference": caution.reference, "rate": caution.rate}.items():
        if value is not None:
            fields[name] = words.format_amount(column, value, difference=name == "rate")
    if caution.limit is not None:
        fields["limit"] = words.format_limit(column, caution.limit)
    if (time := caution.time) is not None:
        fields["time"] = words.format_datetime(time) if caution.kind in _DATED_KINDS else words.format_time(time, now)
    if caution.duration is not None:
        fields["duration"] = words.format_duration(abs(caution.duration))
    return words.format_message(Message(caution.code, **fields))


def _get_column_label(column: str, words: Words) -> str:
    """Return the label of a quantity or of equipment: `Vents`, or `Vents (vent_lee)` for one column of a family."""
    family, label = get_family(column), words.get_label(column)
    if label != column or not (family_label := words.get_phrase(f"dashboard.lever.{family}", "")):
        return label
    return family_label if column == family else words("common.with_unit", name=family_label, unit=column)
