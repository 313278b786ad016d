"""The schema of `log.attrs`: the typed values that it is built from, and the parser for an earlier log's.

Model files store `attrs` as `reading`, so its keys and enumerated values are a stored format.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Literal, NamedTuple, Self

import pandas as pd

from cloche.logs.notes import Note
from cloche.logs.timestamps import build_timestamp, format_step
from cloche.logs.vocabulary.units import UNITS, Unit

type Attrs = dict[Hashable, Any]

type NamingReason = Literal[
    "given", "own_name", "header", "only_one", "probe", "setpoint", "equipment", "other", "other_house"
]
"""Why a channel has its name, or none. "given" means that the `columns` option assigned it."""

type SkipReason = Literal["time", "other_time", "key", "unit", "packed", "counter", "text", "empty", "unused"]
"""Why a source column produced no channel."""

type FaultKind = Literal["sentinel", "impossible", "spike", "stuck", "unreadable"]


@dataclass(frozen=True)
class ColumnRecord:
    """The outcome for one source column: an entry of `attrs["columns"]`."""

    source: str
    name: str | None
    reason: NamingReason | SkipReason | None
    unit: str | None = None
    source_unit: str | None = None
    """The unit that the readings were converted from."""
    mean: float | None = None
    """If a converted source has cloche's own name, the mean of the result, which identifies a copy of the log."""

    def to_document(self) -> dict[str, str | float | None]:
        document: dict[str, str | float | None] = {"source": self.source, "name": self.name, "reason": self.reason}
        if self.unit is not None:
            document["unit"] = self.unit
        if self.source_unit is not None:
            document["from"] = self.source_unit
        if self.mean is not None:
            document["mean"] = self.mean
        return document


@dataclass(frozen=True)
class GapSummary:
    """The runs of missing rows in one column: an entry of `attrs["gaps"]`."""

    gap_count: int
    row_count: int
    longest: tuple[pd.Timestamp, pd.Timestamp]
    """The first and last rows of the longest gap."""

    def to_document(self) -> dict[str, Any]:
        longest = [time.isoformat() for time in self.longest]
        return {"count": self.gap_count, "rows": self.row_count, "longest": longest}


@dataclass(frozen=True)
class DroppedRun:
    """Consecutive readings of one column that were dropped for one reason: an entry of `attrs["dropped"]`."""

    kind: FaultKind
    value: float
    """The first reading."""
    count: int
    start_s: int
    end_s: int

    def to_document(self, zone: tzinfo | None) -> dict[str, Any]:
        start, end = (build_timestamp(seconds, zone).isoformat() for seconds in (self.start_s, self.end_s))
        value = self.value if math.isfinite(self.value) else None
        return {"kind": self.kind, "value": value, "count": self.count, "start": start, "end": end}


@dataclass(frozen=True)
class ProbeRange:
    """The lowest and highest of several thermometers' last readings, which their mean hides: `attrs["probe_range"]`."""

    time: pd.Timestamp
    minimum: float
    maximum: float

    def to_document(self) -> dict[str, Any]:
        return {"time": self.time.isoformat(), "min": self.minimum, "max": self.maximum}


@dataclass(frozen=True)
class CleaningSummary:
    """The grid of a log, and the gaps and dropped readings of those columns that have any."""

    step_s: int
    zone: tzinfo | None
    gaps: Mapping[str, GapSummary]
    fault_counts: Mapping[str, Mapping[FaultKind, int]]
    dropped_runs: Mapping[str, list[DroppedRun]]
    probe_range: ProbeRange | None

    def to_document(self) -> Attrs:
        return {
            "step": format_step(self.step_s),
            "zone": None if self.zone is None else str(self.zone),
            "gaps": {name: gaps.to_document() for name, gaps in self.gaps.items()},
            "faults": {name: dict(counts) for name, counts in self.fault_counts.items()},
            "dropped": {name: [run.to_document(self.zone) for run in runs] for name, runs in self.dropped_runs.items()},
            "probe_range": None if self.probe_range is None else self.probe_range.to_document(),
        }


@dataclass(frozen=True)
class LogMetadata:
    """How a log was read."""

    cleaning: CleaningSummary
    files: list[str]
    columns: list[ColumnRecord]
    date_order: str | None
    notes: list[Note]
    options: Mapping[str, Any]
    end: pd.Timestamp | None
    """The log's last row, unless `until` cut the files short."""

    def to_attrs(self) -> Attrs:
        return {
            **self.cleaning.to_document(),
            "files": self.files,
            "columns": [column.to_document() for column in self.columns],
            "date_order": self.date_order,
            "notes": serialize_notes(self.notes),
            "options": dict(self.options),
            "end": None if self.end is None else self.end.isoformat(),
        }


def serialize_notes(notes: Iterable[Note]) -> list[dict[str, Any]]:
    """Return the value of `attrs["notes"]`."""
    return [
        {"kind": note.kind, "text": note.text, "count": note.count, "message": note.message.to_document()}
        for note in notes
    ]


class PreviousColumn(NamedTuple):
    source: str | None
    name: str | None
    source_unit: Unit | None
    mean: float | None


@dataclass(frozen=True)
class PreviousLog:
    """The part of an earlier log's `attrs` that affects how another file is read."""

    options: Mapping[str, Any] = field(default_factory=dict)
    """The keywords that it was read with, as JSON values."""
    files: tuple[str, ...] = ()
    columns: tuple[PreviousColumn, ...] = ()
    date_order: str | None = None
    has_zone: bool = False

    @classmethod
    def from_attrs(cls, attrs: Mapping[Any, Any] | None) -> Self:
        """Parse `attrs`. Any key may be missing or unknown, since a model can be trained on a user's DataFrame."""
        attrs = attrs or {}
        return cls(
            options=attrs.get("options") or {},
            files=tuple(attrs.get("files") or ()),
            columns=tuple(
                PreviousColumn(
                    column.get("source"), column.get("name"), UNITS.get(column.get("from", "")), column.get("mean")
                )
                for column in attrs.get("columns") or ()
                if isinstance(column, Mapping)
            ),
            date_order=attrs.get("date_order"),
            has_zone=bool(attrs.get("zone")),
        )
