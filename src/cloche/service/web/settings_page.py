"""The settings page: its limits in the visitor's unit, and what a change would do to the stored readings."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cloche.climate.limits import LIMIT_SPECS, RISK_KINDS
from cloche.errors import InputError
from cloche.logs import PROBE_SEPARATOR
from cloche.messages import Message
from cloche.quantities import MEASURED_QUANTITIES
from cloche.report.words import BLANK, Words
from cloche.service.config import ServiceConfig
from cloche.service.editing.settings import apply_changes
from cloche.service.history import load_history
from cloche.service.houses import House, HouseSettings
from cloche.service.store.database import Connection

_COMPARED_DURATION = pd.Timedelta(days=1)
_MAX_READING_COUNT = 10_000


class LimitField(NamedTuple):
    """A limit on the settings page. It is displayed as `offset + scale * value`, in `unit`."""

    name: str
    is_risk: bool
    unit: str
    offset: float = 0
    scale: float = 1

    def format_value(self, value: float) -> str:
        return f"{round(self.offset + self.scale * value, 2):zg} {self.unit}"


def build_limit_field(name: str, words: Words) -> LimitField:
    spec, is_risk = LIMIT_SPECS[name], name in RISK_KINDS
    if spec.unit != "°C":
        return LimitField(name, is_risk, words.get_phrase(f"dashboard.limit_unit.{name}", spec.unit))
    offset, scale = words.convert_unit("air_temp", 0, spec.is_difference), words.convert_unit("air_temp", 1, True)
    return LimitField(name, is_risk, words.get_unit("air_temp"), offset, scale)


def validate_changes(settings: HouseSettings, changes: dict[str, Any], words: Words) -> HouseSettings:
    """Like `apply_changes`, but an invalid limit is reported with the label and the unit that the page shows."""
    try:
        return apply_changes(settings, changes)
    except InputError as error:
        match error.parameters.get("cause"):
            case Message(code="climate.limit_out_of_range", parameters={"name": name}):
                spec, format_value = LIMIT_SPECS[name], build_limit_field(name, words).format_value
                label = words(f"dashboard.limit.{name}")
                minimum, maximum = format_value(spec.minimum), format_value(spec.maximum)
                raise InputError("service.limit_out_of_range", label=label, minimum=minimum, maximum=maximum) from None
            case Message(code="climate.cold_above_heat", parameters={"cold": cold, "heat": heat}):
                cold, heat = (words.format_limit("air_temp", limit) for limit in (cold, heat))
                raise InputError("service.limits_out_of_order", cold=cold, heat=heat) from None
        raise


def compare_readings(db: Connection, old: House, new: House, config: ServiceConfig, words: Words) -> list[list[str]]:
    """Return a row of a label and two descriptions for each aspect of the readings that `old` and `new` differ in."""
    if old.get_reading_settings(config) == new.get_reading_settings(config):
        return []
    before, after = (_describe_readings(db, house, config, words) for house in (old, new))
    rows = ([label, before.get(label, BLANK), after.get(label, BLANK)] for label in before | after)
    return [row for row in rows if row[1] != row[2]]


def _describe_readings(db: Connection, house: House, config: ServiceConfig, words: Words) -> dict[str, str]:
    """Describe, by label, the time of the last reading, and each quantity's last value and recent range."""
    descriptions = {}
    with suppress(InputError):  # Readings that cannot be interpreted have no description.
        if history := load_history(db, house, house.get_clock(config), _COMPARED_DURATION, _MAX_READING_COUNT):
            end = history.readings.index[-1]
            time_text = f"{words.format_datetime(end)} {end:UTC%:z}".removesuffix(" UTC")
            descriptions[words("dashboard.meaning.time")] = time_text
            # Probes are averaged, but nothing is cleaned: an impossible value is what shows a wrong unit.
            quantities = history.readings.columns.str.partition(PROBE_SEPARATOR).get_level_values(0)
            for name in quantities.intersection(list(MEASURED_QUANTITIES)):
                if len(values := history.readings.loc[:, quantities == name].mean(axis=1).dropna().to_numpy()):
                    descriptions[words.get_label(name)] = words(
                        "dashboard.meaning.values",
                        last=words.format_amount(name, values[-1]),
                        low=words.format_value(name, np.min(values)),
                        high=words.format_value(name, np.max(values)),
                    )
    return descriptions
