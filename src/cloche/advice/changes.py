"""Changes of a lever over part of the coming day, and the settings and the plan that they give."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY
from cloche.models.physics.levers import Levers
from cloche.models.physics.record import STEPS_PER_DAY, Record
from cloche.models.plans.frame import MINUTE, MINUTES_PER_STEP, average_steps
from cloche.quantities import get_family

DAY_MINUTES = STEPS_PER_DAY * MINUTES_PER_STEP


class Change(NamedTuple):
    """`name` holds `value` from the minute `first` up to the minute `stop`, both counted from the forecast's start."""

    first: int
    stop: int
    name: str
    """A lever, or a family of them."""
    value: float


type Changes = tuple[Change, ...]
"""In time order."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """The coming day's settings without advice, to which changes apply."""

    start: pd.Timestamp
    levers: Levers
    baseline: Record
    """At each step, as on recent days."""
    planned: Record
    """At each minute, the settings of the user's own plan, or NaN."""
    _steps_by_changes: dict[tuple[str, Changes], Record] = field(default_factory=dict)

    def build_settings(self, changes: Changes) -> Record:
        """Return the levers that differ from `baseline` under `changes`, at each step."""
        settings: Record = {}
        for name, lever_changes in self._group_by_lever(changes).items():
            # A search combines the same few schedules of each lever many times.
            if (key := (name, lever_changes)) not in self._steps_by_changes:
                minutes = self._apply_changes(name, lever_changes)
                self._steps_by_changes[key] = average_steps({name: minutes}, self.baseline)
            settings |= self._steps_by_changes[key]
        return settings

    def build_plan(self, changes: Changes, names: Iterable[str]) -> pd.DataFrame:
        """Return `build_sparse_plan` with each set-point's usual values wherever it has no other."""
        columns = self._build_columns(changes, names)
        for name, values in columns.items():
            if get_family(name) == "setpoint" and name in self.baseline:
                usual = self.baseline[name].repeat(MINUTES_PER_STEP)
                np.copyto(values, usual, where=np.isnan(values) & (usual == usual.clip(*self.levers.get_range(name))))
        return self._build_frame(columns)

    def build_sparse_plan(self, changes: Changes, names: Iterable[str]) -> pd.DataFrame:
        """Return the plan under `changes`, with a row at each change, and a column for each of the levers `names`.

        A cell is NaN where neither `changes` nor the user's own plan set the lever.
        """
        return self._build_frame(self._build_columns(changes, names))

    def _build_columns(self, changes: Changes, names: Iterable[str]) -> Record:
        grouped: dict[str, Changes] = {lever: () for name in names for lever in self.levers.resolve_name(name)}
        grouped.update(self._group_by_lever(changes))
        return {name: self._apply_changes(name, lever_changes) for name, lever_changes in grouped.items()}

    def _build_frame(self, columns: Record) -> pd.DataFrame:
        times = pd.date_range(self.start, periods=DAY_MINUTES, freq=MINUTE, name="time")
        frame = pd.DataFrame(columns, times)
        is_repeated = ((frame == frame.shift()) | (frame.isna() & frame.shift().isna())).all(axis=1)
        return frame[~is_repeated | (times == self.start)]

    def _group_by_lever(self, changes: Changes) -> Mapping[str, Changes]:
        grouped: dict[str, Changes] = dict.fromkeys(self.planned, ())
        for change in changes:
            for name in self.levers.resolve_name(change.name):
                grouped[name] = (*grouped.get(name, ()), change)
        return grouped

    def _apply_changes(self, name: str, changes: Changes) -> Array:
        values = self.planned[name].copy() if name in self.planned else np.full(DAY_MINUTES, np.nan)
        for change in changes:
            values[change.first : change.stop] = change.value
        return values


def close_plan(plan: pd.DataFrame) -> pd.DataFrame:
    """Return `plan` with an empty row after its day, so that no value holds on in a longer or a later forecast."""
    return plan if plan.iloc[-1].isna().all() else plan.reindex(plan.index.insert(len(plan), plan.index[0] + DAY))
