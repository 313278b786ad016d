"""Preparation of a `ForecastRequest`: checks of a saved model, and the log's end."""

import math
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import pandas as pd

from cloche.durations import parse_duration
from cloche.errors import InputError
from cloche.frames import sort_by_time
from cloche.messages import Option
from cloche.models.diagnostics.history import MAX_READING_AGE
from cloche.models.model import Model
from cloche.models.physics.record import PIPE_COEFFICIENT, add_heating
from cloche.quantities import TARGETS

MIN_TARGET_COVERAGE = 0.25


def check_saved_model(
    model: Model, name: str, *, targets: Collection[str] | None, settings: Mapping[str, Any], seed: int
) -> None:
    """Raise if the training options conflict with the already trained `model`, which errors call `name`."""
    if "pipe_coefficient" in settings:
        raise InputError("plans.saved_pipe_coefficient", name=name, option=Option("pipe_coefficient"))
    if settings or seed:
        raise InputError(
            "forecasting.already_trained", name=name, option=Option("settings"), seed_option=Option("seed")
        )
    if targets and set(targets) != set(model.task.targets):
        raise InputError("forecasting.targets_differ", name=name, targets=model.task.targets, option=Option("targets"))


def select_what_if_targets(log: pd.DataFrame) -> list[str] | None:
    """Return the default targets and `heating`, or None for the defaults alone if `log` has no measure of heating."""
    log = add_heating(log, PIPE_COEFFICIENT)
    targets = [
        name for name in (*TARGETS, "heating") if name in log and log[name].count() > len(log) * MIN_TARGET_COVERAGE
    ]
    return targets if "heating" in targets else None


def count_horizon_steps(model: Model, name: str, horizon: str) -> int:
    """Return how many steps of `model`, which errors call `name`, cover `horizon`. Raise if it has fewer."""
    task = model.task
    step_count = math.ceil(parse_duration(horizon) / task.step)
    if step_count > task.steps:
        raise InputError(
            "forecasting.horizon_too_long",
            name=name,
            max_horizon=task.steps * task.step,
            horizon=horizon,
            option=Option("horizon", horizon),
        )
    return step_count


def extend_log(log: pd.DataFrame, until: str) -> pd.DataFrame:
    """Append empty rows up to `until` to a `log` that was read with that option, so that a forecast starts there.

    A time without an offset is on the log's clock. Raise if the last row is more than `MAX_READING_AGE` before it.
    """
    last_time, end_time = log.index[-1], pd.Timestamp(until.strip())
    end_time = end_time.tz_localize(last_time.tz) if end_time.tz is None else end_time.tz_convert(last_time.tz)
    if end_time - last_time > MAX_READING_AGE:
        raise InputError(
            "forecasting.start_without_readings", option=Option("until", until), last_reading_time=last_time
        )
    if len(log) < 2:
        return log
    step = last_time - log.index[-2]
    return log.reindex(pd.date_range(log.index[0], max(end_time, last_time), freq=step, name=log.index.name))


def get_present_time(log: pd.DataFrame) -> pd.Timestamp | None:
    """Return the local time if `log` runs to the end of the files that it was read from, and otherwise None.

    A caller who cuts a log short has chosen the forecast's start, and needs no caution that it is in the past.
    """
    times = pd.DatetimeIndex(sort_by_time(log, "log").index)
    is_whole = log.attrs.get("end") == times[-1].isoformat()
    return pd.Timestamp(datetime.now().astimezone()) if is_whole else None
