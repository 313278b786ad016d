"""Cautions: conditions that limit how far a forecast and its risks can be trusted.

To add one, add its kind here and its template to messages/cautions.toml. `risks/verdict.py` decides which risks it
leaves undecided.
"""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from typing import Any, Self

import pandas as pd

from cloche.messages import Message
from cloche.quantities import get_quantity


class CautionKind(StrEnum):
    """In display order. The values appear in JSON and in the service's database, so they never change."""

    OLD_LOG = "old_log"
    PLAN_UNUSABLE = "plan_unusable"
    SUDDEN_JUMP = "sudden_jump"
    FALLING = "falling"
    RISING = "rising"
    PROBE_PAST_LIMIT = "probe_past_limit"
    STALE_TARGET = "stale_target"
    MISSING_TARGET = "missing_target"
    TEMPERATURE_NOT_FORECAST = "temperature_not_forecast"
    FROZEN_SENSOR = "frozen_sensor"
    IMPOSSIBLE_READINGS = "impossible_readings"
    SHORT_HISTORY = "short_history"
    CLOCK_SHIFTED = "clock_shifted"
    WEATHER_UNAVAILABLE = "weather_unavailable"
    WEATHER_HINDSIGHT = "weather_hindsight"
    WEATHER_SHIFTED = "weather_shifted"
    WEATHER_MISMATCH = "weather_mismatch"
    WEATHER_PRIOR = "weather_prior"
    WEATHER_UNSUPPORTED = "weather_unsupported"
    WEATHER_LACKS_TEMPERATURE = "weather_lacks_temperature"
    DAYS_WITHOUT_WEATHER = "days_without_weather"
    WEATHER_ENDS_EARLY = "weather_ends_early"
    PHYSICS_MISFIT = "physics_misfit"
    HEATING_BEYOND_LOG = "heating_beyond_log"
    PLAN_OUTSIDE_LOG = "plan_outside_log"
    LEVER_UNTESTED = "lever_untested"
    SETPOINTS_INFERRED = "setpoints_inferred"
    COLD_AFTER_HORIZON = "cold_after_horizon"
    HEAT_AFTER_HORIZON = "heat_after_horizon"
    WEATHER_COLUMNS_FAULTY = "weather_columns_faulty"
    WEATHER_COLUMNS_UNUSED = "weather_columns_unused"
    HORIZON_TOO_SHORT = "horizon_too_short"
    TRAINING_OVERLAP = "training_overlap"
    PLAN_FOLLOWED = "plan_followed"


@dataclass(frozen=True)
class Caution:
    """One condition. Its template in messages/cautions.toml shows which fields its kind has, and what they mean."""

    kind: CautionKind
    column: str | None = None
    """The quantity that it is about. `value`, `reference`, `rate` and `limit` are in this column's unit."""
    _: KW_ONLY
    value: float | None = None
    reference: float | None = None
    """The value that `value` is compared with."""
    rate: float | None = None
    """The size of a change per hour or, for `PHYSICS_MISFIT`, of an error."""
    limit: float | None = None
    """The crop's limit that `value` has passed, or that a change would reach at `time`."""
    time: pd.Timestamp | None = None
    duration: pd.Timedelta | None = None
    """For `WEATHER_SHIFTED` and `CLOCK_SHIFTED`, it is negative if the weather forecast or the log runs early."""
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        """Return the English text, with column names and the registry's units."""
        numbers = {"value": self.value, "reference": self.reference, "rate": self.rate, "limit": self.limit}
        unit = get_quantity(self.column or "").unit
        amounts = {name: f"{round(value, 1):g} {unit}".rstrip() for name, value in numbers.items() if value is not None}
        duration = None if self.duration is None else abs(self.duration)
        return str(Message(self.code, name=self.column, time=self.time, duration=duration, names=self.names, **amounts))

    @property
    def code(self) -> str:
        """The key of its template."""
        if self.kind is CautionKind.WEATHER_SHIFTED and self.duration is not None and self.duration.days < 0:
            return "cautions.weather_shifted_early"
        if self.kind is CautionKind.HEATING_BEYOND_LOG and not self.reference:
            return "cautions.heating_not_in_log"
        is_projected = self.limit is not None and self.time is not None
        return f"cautions.{self.kind}{'_to_limit' if is_projected else ''}"

    def to_document(self) -> dict[str, Any]:
        """Return the fields that are set, in JSON's types: times in ISO 8601, durations in minutes."""
        fields = {
            "kind": self.kind.value,
            "column": self.column,
            "value": self.value,
            "reference": self.reference,
            "rate": self.rate,
            "limit": self.limit,
            "time": None if self.time is None else self.time.isoformat(),
            "duration": None if self.duration is None else self.duration.total_seconds() / 60,
            "names": list(self.names) or None,
        }
        return {key: value for key, value in fields.items() if value is not None}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(
            CautionKind(document["kind"]),
            document.get("column"),
            value=document.get("value"),
            reference=document.get("reference"),
            rate=document.get("rate"),
            limit=document.get("limit"),
            time=pd.Timestamp(document["time"]) if "time" in document else None,
            duration=pd.Timedelta(minutes=document["duration"]) if "duration" in document else None,
            names=tuple(document.get("names", ())),
        )


def sort_cautions(cautions: Iterable[Caution]) -> tuple[Caution, ...]:
    return tuple(sorted(cautions, key=lambda caution: list(CautionKind).index(caution.kind)))
