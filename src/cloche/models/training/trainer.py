"""Training: fit on the earlier rows of a log, calibrate on the last ones, then refit on all of them."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, WEEK, parse_duration
from cloche.errors import InputError
from cloche.frames import build_history, get_numeric_columns, infer_step, sort_by_time
from cloche.messages import Message, Option
from cloche.models.calibration.ensemble import InputMode
from cloche.models.calibration.hindcast import Hindcast
from cloche.models.catalog import get_member_names, get_method_class
from cloche.models.contract import Task
from cloche.models.member import Member
from cloche.models.model import Model
from cloche.models.physics.record import PIPE_COEFFICIENT, add_heating, list_pipe_columns
from cloche.models.physics.state import Physics
from cloche.models.settings import build_settings
from cloche.quantities import TARGETS

logger = logging.getLogger(__name__)

STEP_RANGE = (pd.Timedelta(minutes=1), pd.Timedelta(hours=3))
MAX_PIPE_COEFFICIENT = 30
MAX_SEED = 2**31 - 1
HELD_OUT_FRACTION = 0.25
HELD_OUT_DAYS_RANGE = (0.5, 25)
MIN_HELD_OUT_DAYS_PER_TARGET = 1 / 8


class InsufficientHistoryError(InputError):
    """The log is shorter than the model needs, or mostly gaps."""

    def __init__(self, model: str, required: pd.Timedelta, available: pd.Timedelta) -> None:
        super().__init__("models.insufficient_history", model=model, required=required, available=available)
        self.available = available


def get_min_history(model: str = "auto") -> pd.Timedelta:
    """Return the length of log that `model` needs for training. Up to half of it may be gaps."""
    return max(get_method_class(name).min_history for name in get_member_names(model))


def get_max_horizon(model: str = "auto") -> pd.Timedelta:
    """Return the longest horizon of `model`: its members', or a week if a physical model continues their forecast."""
    classes = [get_method_class(name) for name in get_member_names(model)]
    return WEEK if any(method.uses_plans for method in classes) else min(method.max_horizon for method in classes)


def train(
    log: pd.DataFrame,
    model: str = "auto",
    horizon: str | timedelta = "24h",
    targets: str | Sequence[str] | None = None,
    seed: int = 0,
    *,
    with_weather: bool = True,
    pipe_coefficient: float | None = None,
    **settings: Any,
) -> Model:
    """Train a model to forecast `targets` up to `horizon` ahead.

    `log` is a frame on an even time grid, which may have gaps. `targets` defaults to those of `air_temp`, `air_rh` and
    `co2` that the log has. `with_weather=False` is faster, and gives a model that accepts no weather forecast. A log
    without a `heating` column has it from `pipe_temp`, at `pipe_coefficient` W/m² for each °C above the air (2.5 by
    default). Further keywords are the model's settings.
    """
    methods = build_settings(model, {name: get_method_class(name) for name in get_member_names(model)}, settings)
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= MAX_SEED:
        raise InputError("models.invalid_seed", option=Option("seed"), max_seed=MAX_SEED, value=repr(seed))
    log = sort_by_time(log, "log")
    pipe_coefficient = _resolve_pipe_coefficient(log, pipe_coefficient)
    log = add_heating(log, pipe_coefficient)
    requested_targets = _resolve_targets(log, targets)
    log = log[get_numeric_columns(log)]
    step = infer_step(log)
    if step is None:
        raise InsufficientHistoryError(model, get_min_history(model), pd.Timedelta(0))
    step_count = _count_horizon_steps(parse_duration(horizon), step, model)
    utc_offset = log.index[-1].utcoffset()
    history = build_history(log, list(log.columns), step, utc_offset)
    for column, dropped_count in (log.count() - history.count()).items():
        if dropped_count:
            logger.warning(Message("models.impossible_readings", column=column, count=dropped_count))

    physics = Physics.from_history(history, step) if any(method.uses_plans for method in methods.values()) else None
    if pipe_coefficient is not None and "heating" not in requested_targets:
        history = history.drop(columns="heating")

    trainable_targets, split_row = _split_history(history[requested_targets], step, model)
    for target in (target for target in requested_targets if target not in trainable_targets):
        if targets is not None:
            required = get_min_history(model)
            raise InputError("models.sparse_target", target=target, required=required, option=Option("targets"))
        logger.warning(Message("models.sparse_target_dropped", target=target))
    inputs = [
        name
        for method in methods.values()
        for name in method.select_inputs(history.iloc[:split_row], trainable_targets)
    ]
    columns = tuple(dict.fromkeys([*trainable_targets, *inputs]))
    covariates = [name for method in methods.values() for name in method.select_future_covariates(columns)]
    task = Task(step, step_count, trainable_targets, columns, tuple(dict.fromkeys(covariates)), int(seed))
    history = history[list(columns)]

    member_task = task.limit_horizon(min(method.max_horizon for method in methods.values()))
    members = [
        Member.fit(name, method.start_training(), member_task, history.iloc[:split_row])
        for name, method in methods.items()
    ]
    max_starts = min(method.max_calibration_starts for method in methods.values())
    hindcast = Hindcast.from_split(member_task, history, split_row, max_starts)
    log_calibration, record = hindcast.calibrate_members(members, InputMode.LOG)
    calibrations = {InputMode.LOG: log_calibration}
    if with_weather and task.weather_columns:
        calibrations[InputMode.WEATHER], _ = hindcast.calibrate_members(members, InputMode.WEATHER)
    trained = Model(
        name=model,
        task=task,
        members=tuple(replace(member.refit(member_task, history), method=methods[member.name]) for member in members),
        trained_to=log.index[-1],
        utc_offset=utc_offset,
        reading={str(key): value for key, value in log.attrs.items()},
        record=record,
        calibrations=calibrations,
        physics=physics,
        pipe_coefficient=pipe_coefficient,
    )
    return trained.fit_physics() if "heating" in trainable_targets or member_task != task else trained


def _resolve_pipe_coefficient(log: pd.DataFrame, coefficient: float | None) -> float | None:
    """Return the coefficient by which `log` has its heating from pipe temperatures, or None if it does not."""
    option, has_pipes = Option("pipe_coefficient"), bool(list_pipe_columns(log))
    if coefficient is None:
        return PIPE_COEFFICIENT if has_pipes else None
    if not has_pipes:
        raise InputError("plans.unused_pipe_coefficient", option=option)
    if not isinstance(coefficient, Real) or not 0 < coefficient <= MAX_PIPE_COEFFICIENT:
        raise InputError(
            "plans.invalid_pipe_coefficient", option=option, high=MAX_PIPE_COEFFICIENT, value=repr(coefficient)
        )
    return float(coefficient)


def _resolve_targets(log: pd.DataFrame, targets: str | Sequence[str] | None) -> list[str]:
    """Return the distinct names in `targets`, or the default targets, after checking that they are numeric columns."""
    numeric_columns = get_numeric_columns(log)
    choices = numeric_columns or Message("models.no_columns")
    if targets is None and not (targets := [name for name in TARGETS if name in log and log[name].count()]):
        raise InputError(
            "models.no_default_target", columns=choices, option=Option("columns"), targets_option=Option("targets")
        )
    names = [targets] if isinstance(targets, str) else list(dict.fromkeys(targets))
    if not names:
        raise InputError("models.empty_targets", columns=choices, option=Option("targets"))
    for name in names:
        if name not in log:
            raise InputError("models.unknown_target", target=repr(name), columns=choices)
        if name not in numeric_columns:
            raise InputError("models.text_target", target=name)
    return names


def _count_horizon_steps(horizon: pd.Timedelta, step: pd.Timedelta, model: str) -> int:
    min_step, max_step = STEP_RANGE
    if not min_step <= step <= max_step:
        raise InputError("models.unsupported_step", step=step, min_step=min_step, max_step=max_step)
    if horizon > (max_horizon := get_max_horizon(model)):
        raise InputError(
            "models.horizon_too_long", model=model, max_horizon=max_horizon, horizon=horizon, option=Option("horizon")
        )
    return math.ceil(horizon / step)


def _split_history(targets: pd.DataFrame, step: pd.Timedelta, model: str) -> tuple[tuple[str, ...], int]:
    """Return the columns of `targets` with enough readings on both sides of the split, and the first held-out row."""
    min_history, steps_per_day = get_min_history(model), DAY / step
    observed_rows: dict[str, Array] = {name: np.flatnonzero(targets[name].notna()) for name in targets.columns}
    candidates = {name: rows for name, rows in observed_rows.items() if 2 * len(rows) >= min_history // step}
    if not candidates or len(targets) < min_history // step:
        raise InsufficientHistoryError(model, min_history, max(map(len, observed_rows.values())) * step)

    def find_split_row(rows: Array) -> int:
        held_out_count = np.clip(HELD_OUT_FRACTION * len(rows), *np.multiply(HELD_OUT_DAYS_RANGE, steps_per_day))
        return int(rows[-round(held_out_count)])

    split_row = max(map(find_split_row, candidates.values()))
    min_held_out_count = max(2, MIN_HELD_OUT_DAYS_PER_TARGET * steps_per_day)
    return tuple(
        name for name, rows in candidates.items() if (rows >= split_row).sum() >= min_held_out_count
    ), split_row
