"""The bodies of plan and what-if requests, and their conversion to a `Plan`."""

from itertools import groupby
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, StrictFloat, StringConstraints, ValidationError, model_validator

from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.models.plans.edits import Edit, edit_plan
from cloche.models.plans.frame import MINUTE
from cloche.quantities import get_family
from cloche.service.clock import SECOND_US, HouseClock
from cloche.service.config import StrictModel
from cloche.service.errors import convert_validation_errors, quote_text
from cloche.service.houses import FloorArea, PriceSetting
from cloche.service.ingest.timestamps import parse_time
from cloche.service.plans import Plan, PlanValues

MAX_ROW_COUNT = 3000
MAX_LEVER_COUNT = 32
MAX_PLAN_DAYS = 14
"""How far from the house's last reading a row may be."""
LAST_ROW_DURATION_S = DAY_S
"""How long a last row holds if it has values."""

_Text = Annotated[str, StringConstraints(max_length=100)]
_Row = Annotated[dict[_Text, bool | StrictFloat | _Text | None], Field(max_length=MAX_LEVER_COUNT + 1)]


class PlanBody(StrictModel):
    changes: list[_Text] = Field([], max_length=MAX_LEVER_COUNT, description="Such as setpoint_heat-=2@18:00-06:00.")
    rows: list[_Row] = Field([], max_length=MAX_ROW_COUNT, description="Each has a time, and holds until the next.")

    @classmethod
    def parse(cls, document: Any) -> Self:
        """Validate decoded JSON. A list stands for `rows`."""
        try:
            return cls.model_validate({"rows": document} if isinstance(document, list) else document)
        except ValidationError as error:
            raise convert_validation_errors(error.errors()) from None

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.changes and self.rows:
            raise InputError("service.plan_rows_and_changes")
        return self

    def resolve_plan(self, log: pd.DataFrame, horizon: pd.Timedelta, clock: HouseClock) -> Plan | None:
        """Return the plan for the forecast from the end of `log`, or None if there are neither rows nor changes."""
        if not (self.changes or self.rows):
            return None
        start = clock.to_unix_seconds(log.index[-1])
        rows = _resolve_changes(self.changes, log, horizon, clock) if self.changes else self._parse_rows(clock, start)
        if rows[-1][1]:
            rows.append((rows[-1][0] + LAST_ROW_DURATION_S, {}))
        plan = Plan([next(run) for _, run in groupby(rows, key=lambda row: row[1])], self.changes)
        if not 0 < len(plan.lever_names) <= MAX_LEVER_COUNT:
            raise InputError("service.plan_lever_count", max_count=MAX_LEVER_COUNT)
        if plan.expires_at <= start:
            raise InputError("service.plan_in_past", time=clock.to_timestamp(plan.expires_at))
        return plan

    def _parse_rows(self, clock: HouseClock, start: float) -> list[tuple[int, PlanValues]]:
        values_by_time: dict[int, PlanValues] = {}
        for row in self.rows:
            if (time := row.get("time")) is None:
                raise InputError("service.plan_row_without_time")
            time_us, utc_offset_s = parse_time(time)
            time_s = clock.to_utc_and_wall_clock(time_us, wall_clock=utc_offset_s is None)[0] // SECOND_US
            if abs(time_s - start) > MAX_PLAN_DAYS * DAY_S:
                raise InputError("service.plan_row_too_far", time=quote_text(str(time)), max_days=MAX_PLAN_DAYS)
            if time_s in values_by_time:
                raise InputError("service.plan_duplicate_time", time=quote_text(str(time)))
            values_by_time[time_s] = {
                name: ("on" if value else "off") if isinstance(value, bool) else value
                for name, value in row.items()
                if name != "time" and value is not None and value != ""
            }
        return sorted(values_by_time.items())


class WhatIfBody(PlanBody):
    price: PriceSetting | None = Field(default=None, description="Per kWh of heat, in place of the house's own.")
    area: FloorArea | None = Field(default=None, description="m² of floor, in place of the house's own.")


def _resolve_changes(
    changes: list[str], log: pd.DataFrame, horizon: pd.Timedelta, clock: HouseClock
) -> list[tuple[int, PlanValues]]:
    """Return a row for each minute of `horizon` and one for its end, with only the values that `changes` set.

    `edit_plan` also fills in the baseline, which would become outdated as later forecasts start from newer readings.
    """
    edits = list(map(Edit.parse, changes))
    times = pd.date_range(log.index[-1], periods=horizon // MINUTE, freq=MINUTE)
    frame = edit_plan(log, edits, horizon).reindex(times, method="ffill")
    is_set = np.zeros(frame.shape, bool)
    for edit in edits:
        names = [edit.name] if edit.name in frame else [name for name in frame if get_family(str(name)) == edit.name]
        is_set |= np.outer(edit.select_minutes(np.asarray(60 * times.hour + times.minute)), frame.columns.isin(names))
    start = int(clock.to_unix_seconds(times[0]))
    rows: list[PlanValues] = [
        {name: value for name, value, flag in zip(frame.columns, values, flags, strict=True) if flag}
        for values, flags in zip(frame.to_numpy().round(4).tolist(), is_set, strict=True)
    ]
    return [(start + 60 * minute, values) for minute, values in enumerate([*rows, {}])]
