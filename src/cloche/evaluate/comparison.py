"""`compare`: train each model on the earlier rows of a log, and rank the models on the later rows."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cloche import parallel
from cloche.arrays import Array
from cloche.durations import DAY, parse_duration
from cloche.errors import InputError
from cloche.evaluate import ranking
from cloche.evaluate.backtest import (
    Observations,
    Predictions,
    fill_grid,
    find_first_row_from,
    find_measured_rows,
    replay_forecasts,
    select_starts,
)
from cloche.evaluate.covariates import Replay
from cloche.evaluate.split import Split, count_training_rows
from cloche.messages import Message, Option
from cloche.models.catalog import METHODS
from cloche.models.contract import Task
from cloche.models.model import Model, load
from cloche.models.physics.record import PIPE_COEFFICIENT, add_heating
from cloche.models.training.spec import TrainingSpec, build_training_specs
from cloche.models.training.trainer import InsufficientHistoryError, get_min_history, train
from cloche.progress import track_progress
from cloche.quantities import TARGETS

logger = logging.getLogger(__name__)

DEFAULT_MODELS = ("auto", "yesterday")
BASELINES = ("persistence", "yesterday")
TRAINING_SHARE = 0.7
MAX_STARTS = 10_000

type ModelSource = str | Path | Model
"""A model's name, which settings may follow as in "lstm:hidden=16:window=3", the path of a model file, or a model."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`. docs/reference/file-formats.md describes every column."""

    ranking: pd.DataFrame
    """A row for each model, best first."""
    scores: pd.DataFrame
    """A row for each target, band of lead times and model."""
    by_step: pd.DataFrame = field(repr=False)
    """A row for each target, model and single step ahead."""
    measured: pd.DataFrame = field(repr=False)
    """The targets' readings, over the whole log."""
    starts: pd.DatetimeIndex = field(repr=False)
    """The forecasts' start times. The first is the last row that the first fold was trained on."""
    horizon: pd.Timedelta
    folds: int
    level: float
    replayed: tuple[str, ...]
    """The future inputs that were given to the models that can use them: `plan`, `weather`, both or none."""
    reading: dict[str, Any] = field(repr=False)
    """The log's `attrs`."""
    _observations: Observations = field(repr=False)
    _forecasts: Mapping[str, Predictions] = field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """Return `ranking`, under the target and lead `all`, followed by `scores`."""
        overall = self.ranking.assign(target=ranking.ALL, lead=ranking.ALL)
        columns = list(dict.fromkeys([*self.scores.columns, *overall.columns]))
        return pd.concat([overall, self.scores], ignore_index=True)[columns]

    def forecasts(self, model: str, target: str) -> pd.DataFrame:
        """Return every forecast of `target` by `model`: `start`, `time`, `forecast`, `lower`, `upper`, `measured`."""
        observations = self._observations
        if model not in self._forecasts or target not in observations.targets:
            raise InputError("evaluate.unknown_forecast", models=list(self._forecasts), targets=observations.targets)
        step_count, target_index = observations.step_count, observations.targets.index(target)
        rows = observations.starts[:, None] + np.arange(1, step_count + 1)
        times = {"start": self.starts.repeat(step_count), "time": self.measured.index[rows.ravel()]}
        center, lower, upper = self._forecasts[model]
        arrays = {"forecast": center, "lower": lower, "upper": upper, "measured": observations.measured}
        return pd.DataFrame(times | {name: array[..., target_index].ravel() for name, array in arrays.items()})


class _Fold(NamedTuple):
    """One parallel job: a model, trained on the rows up to the first start unless it is trained already."""

    label: str
    model: TrainingSpec | Model
    starts: Array
    replayed: tuple[str, ...]


class _FoldResult(NamedTuple):
    predictions: Predictions
    train_seconds: float
    forecast_seconds: float
    used_inputs: set[str]


def compare(
    log: pd.DataFrame,
    models: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource] | None = None,
    horizon: str | timedelta | None = None,
    targets: str | Sequence[str] | None = None,
    seed: int = 0,
    *,
    split: Split | None = None,
    starts: int = 150,
    folds: int = 1,
    level: float = 0.8,
    replay_plan: bool = False,
    replay_weather: bool = False,
    **settings: Any,
) -> Comparison:
    """Rank `models` by a rolling backtest of `log`. Persistence is always among them.

    A model is a name, a trained `Model` or the path of one; a mapping gives each a label. Named models are trained on
    the first 70 % of the log, and again before each further one of `folds`. All then forecast from the same `starts`
    times in the rest, each with the log up to that time. A trained model is used as it is, and the starts lie after its
    training rows.

    `split` is another share to train on, or the first time to test on. A name may carry settings of its own, as in
    "lstm:hidden=16:window=3", so one model can be compared with itself.

    With `replay_plan`, models that take a plan get the logged set-points, screens and lamps after each start, by the
    hour. With `replay_weather`, those that use weather get the measured weather with a forecast's simulated errors.

    `horizon` and `targets` default to those of `train`, or to what the trained models forecast. Further keywords are
    settings, each for the named models that have it.
    """
    if not 1 <= folds <= starts <= MAX_STARTS:
        raise InputError("evaluate.invalid_starts", max_starts=MAX_STARTS)
    candidates = label_models(models)
    trained = {label: model for label, model in candidates.items() if isinstance(model, Model)}
    named = {label: _parse_named_model(model) for label, model in candidates.items() if isinstance(model, str)}
    names = [name for name, _ in named.values()]
    if horizon is None:
        horizon = min((model.task.steps * model.task.step for model in trained.values()), default=DAY)
    if targets is None and trained:
        targets = next(iter(trained.values())).task.targets
    shared = build_training_specs(Message("evaluate.comparison"), names, horizon, targets, seed, settings)
    specs = {
        label: build_training_specs(name, [name], horizon, targets, seed, {**shared[name].settings, **own})[name]
        for label, (name, own) in named.items()
    }

    replayed = ("plan",) * replay_plan + ("weather",) * replay_weather
    grid = fill_grid(log)
    if "heating" in ([targets] if isinstance(targets, str) else targets or ()):
        grid = add_heating(grid, next((model.pipe_coefficient for model in trained.values()), None) or PIPE_COEFFICIENT)
    limiting_model = max(names, key=lambda name: (get_min_history(name), name not in BASELINES))
    try:
        # Training persistence is nearly free, and validates the log and the options before any long work.
        task = train(grid, "persistence", horizon, targets, seed).task
        if targets is None:  # The omitted targets have just been reported, and each fold would report them again.
            grid = grid.drop(columns=[name for name in TARGETS if name in grid and name not in task.targets])
        first_row, last_row = _find_test_rows(grid, task, limiting_model, trained, split)
        start_rows = select_starts(grid, task.targets, first_row, last_row, starts)
        fold_starts = np.array_split(start_rows, min(folds, len(start_rows)))
        jobs = [
            _Fold(label, specs[label] if isinstance(model, str) else model, rows, replayed)
            for label, model in candidates.items()
            for rows in (fold_starts if isinstance(model, str) else [start_rows])
        ]
        results = _run_folds(jobs, grid, task, level)
    except InsufficientHistoryError as error:
        training = get_min_history(limiting_model)
        raise InputError(
            "evaluate.insufficient_history",
            available=error.available,
            required=training + DAY + parse_duration(horizon),
            training=training,
            model=limiting_model,
        ) from error

    for name in replayed:
        if not any(name in fold.used_inputs for fold_results in results.values() for fold in fold_results):
            raise InputError("plans.nothing_to_replay", option=Option(f"replay_{name}"))
    forecasts = {
        label: Predictions(*map(np.concatenate, zip(*(fold.predictions for fold in fold_results), strict=True)))
        for label, fold_results in results.items()
    }
    observations = Observations.from_log(grid, start_rows, task.targets, task.step, task.steps)
    observations = observations.keep_common_points(forecasts.values())
    if np.isnan(observations.measured).all():
        raise InputError("evaluate.nothing_scored")
    table = ranking.rank_overall(observations, forecasts)
    table["train_seconds"] = [np.mean([fold.train_seconds for fold in results[name]]) for name in table["model"]]
    table["forecast_seconds"] = [
        sum(fold.forecast_seconds for fold in results[name]) / len(start_rows) for name in table["model"]
    ]
    scores = ranking.score_by_band(observations, forecasts, level)
    for target in set(task.targets) - set(scores["target"]):
        logger.warning(Message("evaluate.target_not_scored", target=target))
    return Comparison(
        ranking=table,
        scores=scores,
        by_step=ranking.score_by_step(observations, forecasts),
        measured=grid[list(task.targets)],
        starts=pd.DatetimeIndex(grid.index[start_rows]),
        horizon=observations.horizon,
        folds=len(fold_starts),
        level=level,
        replayed=replayed,
        reading={str(key): value for key, value in log.attrs.items()},
        _observations=observations,
        _forecasts=forecasts,
    )


def label_models(
    models: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource] | None,
) -> dict[str, str | Model]:
    """Return each model under its label, with files loaded. Persistence comes first, so that it wins a tie."""
    if not isinstance(models, Mapping):
        sources = DEFAULT_MODELS if models is None else [models] if isinstance(models, str | Path | Model) else models
        models = {
            f"saved {model.name} ({number})" if isinstance(model, Model) else str(model): model
            for number, model in enumerate(sources, start=1)
        }
    if models.get("persistence", "persistence") != "persistence":
        raise InputError("evaluate.reserved_label")
    return {"persistence": "persistence"} | {label: _load_if_path(model) for label, model in models.items()}


def _parse_named_model(text: str) -> tuple[str, dict[str, str | None]]:
    """Split "name:key=value:key=value". The values stay text, which `build_settings` converts."""
    name, *pairs = text.split(":")
    settings = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value or key in settings:
            raise InputError("evaluate.invalid_model_settings", text=repr(text))
        settings[key] = None if value.lower() == "none" else value
    return name, settings


def _load_if_path(model: ModelSource) -> str | Model:
    is_path = isinstance(model, Path) or (
        isinstance(model, str) and model.partition(":")[0] not in ("auto", *METHODS) and Path(model).suffix
    )
    return model if isinstance(model, Model) else load(model) if is_path else str(model)


def _find_test_rows(
    log: pd.DataFrame, task: Task, limiting_model: str, trained: Mapping[str, Model], split: Split | None
) -> tuple[int, int]:
    """Return the first row to forecast from, and the last from which a whole horizon can be scored."""
    rows, min_history = find_measured_rows(log, task.targets), get_min_history(limiting_model)
    min_training_rows, max_training_rows = min_history // task.step, len(rows) - task.steps - task.steps_per_day
    if max_training_rows < min_training_rows:
        raise InsufficientHistoryError(limiting_model, min_history, len(rows) * task.step)
    if split is None:
        training_count = min(max(int(TRAINING_SHARE * len(rows)), min_training_rows), max_training_rows)
    else:
        training_count = count_training_rows(split, log.index[rows])
    if not min_training_rows <= training_count <= max_training_rows:
        first, last = log.index[rows[[min_training_rows, max_training_rows]]]
        raise InputError("evaluate.split_out_of_range", option=Option("split"), first=first, last=last)
    first_row = int(rows[training_count - 1])
    for label, model in trained.items():
        _check_compatible(label, model.task, task)
        first_row = max(first_row, find_first_row_from(model.trained_to, log))
        if first_row > rows[max_training_rows - 1]:
            raise InputError(
                "evaluate.no_rows_after_training",
                label=label,
                trained_to=model.trained_to,
                required=DAY + task.steps * task.step,
                model=model.name,
            )
    return first_row, int(rows[-1]) - task.steps


def _check_compatible(label: str, model_task: Task, task: Task) -> None:
    if model_task.step != task.step:
        raise InputError("evaluate.step_mismatch", label=label, model_step=model_task.step, log_step=task.step)
    if model_task.steps < task.steps:
        horizon = model_task.steps * model_task.step
        raise InputError("evaluate.horizon_too_long", label=label, horizon=horizon, option=Option("horizon"))
    if missing := [target for target in task.targets if target not in model_task.targets]:
        raise InputError("evaluate.missing_target", label=label, target=missing[0], option=Option("targets"))


def _run_folds(folds: Sequence[_Fold], log: pd.DataFrame, task: Task, level: float) -> dict[str, list[_FoldResult]]:
    """Return each label's results in time order. Baselines run here, which is quicker than sending them to a worker."""
    run_fold = partial(_run_fold, log, task, level)
    local_folds = [fold for fold in folds if fold.model.name in BASELINES]
    parallel_folds = [fold for fold in folds if fold.model.name not in BASELINES]
    results = [run_fold(fold) for fold in local_folds]
    by_index = dict(
        track_progress(
            parallel.map_unordered(run_fold, parallel_folds), Message("progress.comparing"), len(parallel_folds)
        )
    )
    results += [by_index[index] for index in range(len(parallel_folds))]
    by_label: dict[str, list[_FoldResult]] = {}
    for fold, result in zip(local_folds + parallel_folds, results, strict=True):
        by_label.setdefault(fold.label, []).append(result)
    return by_label


def _run_fold(log: pd.DataFrame, task: Task, level: float, fold: _Fold) -> _FoldResult:
    model, train_seconds = fold.model, np.nan
    if isinstance(model, TrainingSpec):
        start_time = time.perf_counter()
        model = model.train(log.iloc[: fold.starts[0] + 1], with_weather="weather" in fold.replayed)
        train_seconds = time.perf_counter() - start_time
    start_time = time.perf_counter()
    description = Message("progress.forecasting", name=fold.label)
    replay = Replay(model, log, "plan" in fold.replayed, "weather" in fold.replayed)
    predictions = replay_forecasts(model, log, fold.starts, task.targets, task.steps, level, description, replay)
    used_inputs = {
        name for name, columns in (("plan", replay.plan_columns), ("weather", replay.weather_columns)) if columns
    }
    return _FoldResult(predictions, train_seconds, time.perf_counter() - start_time, used_inputs)
