"""Validating a plan's frame, and converting it to the physical model's steps."""

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.frames import get_times, sort_by_time, to_datetime64
from cloche.messages import Option
from cloche.models.physics.levers import INACTIVE_SETPOINTS, POSITION_FAMILIES, Levers, is_override
from cloche.models.physics.record import STEP_S, Record, compute_mean
from cloche.quantities import get_family, get_quantity

MINUTE = pd.Timedelta(minutes=1)
MINUTES_PER_STEP = STEP_S // 60
TOLERANCE = 1e-4
WORDS = ("on", "off", "open", "closed")


def convert_word(word: str, name: str, levers: Levers) -> float:
    """Return the value of the lever `name` that `word` stands for. A closed screen is on, and a closed vent off."""
    if name == "heating" and word in ("off", "closed"):
        return 0
    if name == "heating" and (span := levers.spans.get(name)) and span.maximum > 0:
        return span.maximum
    if get_family(name) not in POSITION_FAMILIES:
        raise InputError("plans.needs_number", name=name, value=word, unit=get_quantity(name).unit)
    return levers.get_scale(name) * (word in ("on", "closed" if get_family(name) == "screen" else "open"))


def check_values(name: str, values: Array, levers: Levers) -> None:
    low, high = levers.get_range(name)
    if (is_outside := (values < low) | (values > high)).any():
        limit = f"{high:g} {get_quantity(name).unit}".rstrip()
        raise InputError(
            "plans.out_of_range", name=name, value=f"{values[is_outside][0]:g}", low=f"{low:g}", high=limit
        )


def sample_minutes(plan: pd.DataFrame, start: pd.Timestamp, horizon: pd.Timedelta, levers: Levers) -> Record:
    """Validate `plan`, and return each lever that it sets at every minute of `horizon`, with NaN where it does not."""
    plan = sort_by_time(plan, "plan")
    times = get_times(plan)
    if (times.tz is None) != (start.tz is None):
        raise InputError("plans.timezone_mismatch", option=Option("timezone"))
    if times[0] >= start + horizon:
        raise InputError("plans.starts_late", time=times[0], start=start, end=start + horizon)
    minutes = start.to_datetime64() + np.arange(-(-horizon // MINUTE)) * MINUTE.to_timedelta64()
    rows = to_datetime64(times).searchsorted(minutes, "right") - 1
    sampled: Record = {}
    # A family's column goes first, so that a column of one of its members replaces it.
    for column, cells in sorted(plan.items(), key=lambda item: item[0] not in POSITION_FAMILIES):
        for name in levers.resolve_name(column):
            values = _convert_column(cells, name, levers)
            check_values(name, values, levers)
            values = np.concatenate([values, [np.nan]])[rows]
            sampled[name] = np.where(np.isnan(values), sampled[name], values) if name in sampled else values
    return sampled


def average_steps(minutes: Record, baseline: Record) -> Record:
    """Return the mean over each step of `baseline`, for the levers in `minutes` that differ from it.

    Unset minutes take the baseline's value. An override holds in a step if it is set for half of it, and is else NaN.
    """
    plan: Record = {}
    step_count = len(baseline["setpoint_heat"])
    for name in sorted(minutes):
        steps = np.full((step_count, MINUTES_PER_STEP), np.nan)
        steps.reshape(-1)[: len(minutes[name])] = minutes[name]
        is_set = np.isfinite(steps)
        if is_override(name):
            plan |= {name: np.where(is_set.mean(axis=1) >= 0.5, compute_mean(steps.T), np.nan)} if is_set.any() else {}
            continue
        # A log without a set-point for the wind side has one for all vents.
        default = (
            (baseline | plan)["setpoint_vent"] if name == "setpoint_vent_wind" else INACTIVE_SETPOINTS.get(name, 0)
        )
        usual = baseline.get(name, default + np.zeros(step_count))
        values = np.where(is_set, steps, usual[:, None]).mean(axis=1)
        if abs(values - usual).max() > TOLERANCE:
            plan[name] = values
    return plan


def _convert_column(column: pd.Series, name: str, levers: Levers) -> Array:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float)

    def convert_cell(cell: object) -> float:
        text = str(cell).strip().lower()
        text = {"true": "on", "false": "off"}.get(text, text)
        try:
            return convert_word(text, name, levers) if text in WORDS else float(text or "nan")
        except InputError:
            raise
        except ValueError:
            raise InputError("plans.invalid_value", name=name, value=repr(cell), words=WORDS) from None

    return np.array([convert_cell(cell) for cell in column.astype(object).where(column.notna(), "")])
