"""Edits such as `setpoint_heat-=2@18:00-06:00`, and the plans that they make of the recent days' settings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, Self, cast

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import parse_duration
from cloche.errors import InputError
from cloche.frames import build_history, get_numeric_columns, infer_step, sort_by_time
from cloche.models.physics.levers import TIMETABLE_FAMILIES, Levers
from cloche.models.physics.periods import Course
from cloche.models.physics.record import (
    CONTEXT,
    PIPE_COEFFICIENT,
    STEP,
    Record,
    add_heating,
    compute_recent_day,
    drop_empty_columns,
    resample_history,
)
from cloche.models.physics.settings import build_baseline
from cloche.models.physics.state import MAX_TRAINING_HISTORY, select_columns
from cloche.models.plans.frame import MINUTE, MINUTES_PER_STEP, WORDS, check_values, convert_word, sample_minutes
from cloche.quantities import get_family

_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d|24:00"
_EDIT = re.compile(
    rf"(?P<name>\w+)(?:=(?P<word>{'|'.join(WORDS)})|(?P<operator>[+-]?=)(?P<number>[+-]?(?:\d+\.?\d*|\.\d+)))"
    rf"(?:@(?P<first>{_CLOCK})(?:-(?P<last>{_CLOCK}))?)?"
)
_DAY_MINUTES = 24 * 60

type Operator = Literal["=", "+=", "-="]


@dataclass(frozen=True)
class Edit:
    text: str
    """As it was written."""
    name: str
    operator: Operator
    value: float | str
    """A number, or one of `WORDS`."""
    first_minute: int | None
    """Of the day, on the log's clock. Without `last_minute`, the edit holds from its next occurrence on."""
    last_minute: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        compact = re.sub(r"\s*([=@+-])\s*", r"\1", text.strip().lower()) if isinstance(text, str) else ""
        if not (match := _EDIT.fullmatch(compact)):
            raise InputError("plans.invalid_edit", text=repr(text))
        first, last = (
            int(clock[:-3]) * 60 + int(clock[-2:]) if clock else None for clock in match.group("first", "last")
        )
        value = match["word"] or float(match["number"])
        return cls(text, match["name"], cast(Operator, match["operator"] or "="), value, first, last)

    def select_minutes(self, minutes_of_day: Array) -> Array:
        """Flag the consecutive minutes, given by `minutes_of_day`, in which the edit holds."""
        if self.first_minute is None:
            return np.ones(len(minutes_of_day), bool)
        elapsed = (minutes_of_day - self.first_minute) % _DAY_MINUTES
        if self.last_minute is None:
            # `elapsed` wraps at the given time, or just after it if daylight saving time skips that.
            has_wrapped = np.diff(elapsed, prepend=elapsed[0]) < -_DAY_MINUTES / 2
            return np.asarray(np.logical_or.accumulate(has_wrapped | (elapsed == 0)))
        return np.asarray(elapsed <= (self.last_minute - self.first_minute - 1) % _DAY_MINUTES)


def edit_plan(
    log: pd.DataFrame,
    edits: str | Iterable[str | Edit],
    horizon: str | timedelta = "24h",
    *,
    plan: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return the plan that runs the house as on the last days of `log`, or as in `plan`, with `edits` applied in order.

    An edit is `NAME=V`, `NAME+=V` or `NAME-=V`. `@18:00-06:00` limits it to part of each day, and `@23:00` starts it
    then. The plan has the log's set-points and timetabled equipment, and the edited columns.
    """
    parsed = [
        edit if isinstance(edit, Edit) else Edit.parse(edit) for edit in ([edits] if isinstance(edits, str) else edits)
    ]
    duration = parse_duration(horizon)
    if duration > CONTEXT:
        raise InputError("plans.horizon_too_long", horizon=duration, max_horizon=CONTEXT)
    log = sort_by_time(log, "log")
    course = _build_course(log)
    levers, record, start = course.levers, course.record, log.index[-1]
    times = pd.date_range(start, periods=-(-duration // MINUTE), freq=MINUTE, name="time")

    def repeat_day(values: Array) -> Array:
        return np.resize(values.repeat(MINUTES_PER_STEP), len(times))

    baseline = {}
    for name, values in build_baseline(record, course.settings).items():
        # A logged value that a plan could not set is left to mean "as on recent days".
        baseline[name] = repeat_day(np.where(values == values.clip(*levers.get_range(name)), values, np.nan))
    columns = {name: values for name, values in baseline.items() if name in record}
    for name, values in ({} if plan is None else sample_minutes(plan, start, duration, levers)).items():
        columns[name] = np.where(np.isnan(values), baseline.get(name, np.nan), values)
    for edit in parsed:
        is_selected = edit.select_minutes(np.asarray(60 * times.hour + times.minute))
        if not is_selected.any():
            raise InputError("plans.edit_after_horizon", text=edit.text, start=start, end=start + duration)
        for name in levers.resolve_name(edit.name):
            current = columns.get(name, baseline.get(name, np.full(len(times), np.nan)))
            usual = repeat_day(compute_recent_day(record[name])) if name in record else _get_default(name)
            edited = _apply_edit(edit, name, np.where(np.isnan(current), usual, current)[is_selected], levers)
            columns[name] = current.copy()
            columns[name][is_selected] = edited
    return _drop_repeated_rows(columns, times)


def _build_course(log: pd.DataFrame) -> Course:
    log = add_heating(log[log.index > log.index[-1] - MAX_TRAINING_HISTORY], PIPE_COEFFICIENT)
    step = infer_step(log) or STEP
    history = build_history(log, select_columns(get_numeric_columns(log)), step, None)
    levers = Levers({}).include_record(drop_empty_columns(resample_history(history, step)))
    return Course(
        drop_empty_columns(resample_history(history[history.index > history.index[-1] - CONTEXT], step)), levers
    )


def _get_default(name: str) -> float:
    """Return the usual value of a lever that the log lacks, or NaN if it is unknown."""
    return 0 if name == "setpoint_vent_min" or get_family(name) in TIMETABLE_FAMILIES else np.nan


def _apply_edit(edit: Edit, name: str, values: Array, levers: Levers) -> Array:
    amount = convert_word(edit.value, name, levers) if isinstance(edit.value, str) else edit.value
    if edit.operator == "=":
        check_values(name, np.array([amount]), levers)
        return np.full_like(values, amount)
    if np.isnan(values).any():
        raise InputError("plans.no_usual_value", text=edit.text, name=name)
    return (values + (amount if edit.operator == "+=" else -amount)).clip(*levers.get_range(name))


def _drop_repeated_rows(columns: Record, times: pd.DatetimeIndex) -> pd.DataFrame:
    """Keep a row for each of the physical model's steps, and for each change within one."""
    frame = pd.DataFrame(columns, times)
    has_change = np.diff(np.nan_to_num(frame.to_numpy(float), nan=-1e9), axis=0, prepend=-1e9).any(axis=1)
    return frame.take(np.flatnonzero(has_change | (np.arange(len(times)) % MINUTES_PER_STEP == 0)))
