"""The job that trains a house's model, and the comparison that a new model must pass to replace the current one."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.evaluate.backtest import find_first_row_from, score
from cloche.models.model import Model
from cloche.models.training.trainer import InsufficientHistoryError, train
from cloche.quantities import TARGETS
from cloche.service.config import ServiceConfig
from cloche.service.history import add_missing_columns, find_suspect_units, load_history
from cloche.service.houses import House
from cloche.service.status import ModelSpec
from cloche.service.store.database import open_snapshot
from cloche.service.store.models import StoredModel, TrainingOutcome, TrainingResult, has_model, load_model

TRAINING_HISTORY = pd.Timedelta(days=120)
RETRAINING_INTERVAL_S = DAY_S
HOLDOUT_DURATION = pd.Timedelta(days=2)
HOLDOUT_START_COUNT = 24
_ERROR_EPSILON = 1e-9
"""Makes the ratio of two zero errors 1."""


class ModelState(NamedTuple):
    """The stored model, as it relates to the required spec."""

    usable_model: Model | None
    satisfies_spec: bool
    """If so, only a model that is no worse may replace it."""
    is_training_due: bool


class ModelComparison(NamedTuple):
    accepted_model: Model | None = None
    """The new model, if it is no worse than the current one."""
    error_ratio: float | None = None
    """The new model's error divided by the current one's, if that could be measured."""


def assess_stored_model(stored: StoredModel | None, spec: ModelSpec, log_end: float) -> ModelState:
    if (
        stored is None
        or stored.spec.reading_settings != spec.reading_settings
        # It was trained on readings that have since been deleted.
        or stored.trained_to > log_end + stored.spec.step_s
    ):
        return ModelState(None, satisfies_spec=False, is_training_due=True)
    satisfies_spec = stored.spec.satisfies(spec)
    is_outdated = abs(log_end - stored.last_training_log_end) >= RETRAINING_INTERVAL_S
    is_training_due = not satisfies_spec or is_outdated
    # A model from a release without plans is replaced at its next training, whatever its errors.
    lacks_physics = stored.model.physics is None and any(member.method.uses_plans for member in stored.model.members)
    return ModelState(stored.model, satisfies_spec and not lacks_physics, is_training_due)


def train_house_model(
    database_path: Path, config: ServiceConfig, house: House, spec: ModelSpec
) -> TrainingResult | None:
    """Train a model for `spec`. Return None if that is no longer due."""
    clock = house.get_clock(config)
    with open_snapshot(database_path) as db:
        history = load_history(db, house, clock, TRAINING_HISTORY)
        if history is None:
            return None
        log = history.build_log(db, pd.Timedelta(seconds=spec.step_s))
        log = log.drop(columns=list(find_suspect_units(log, spec.step_s, house.settings)))
        log_end = clock.to_unix_seconds(log.index[-1])
        state = assess_stored_model(load_model(db, house.id), spec, log_end)
        outcome: TrainingOutcome = "changed" if has_model(db, house.id) else "first"
    if not state.is_training_due or spec.reading_settings != house.get_reading_settings(config):
        return None

    error_ratio = None
    if state.usable_model is None or not state.satisfies_spec:
        model = train_for_spec(log, spec)
    else:
        accepted_model, error_ratio = train_and_compare(state.usable_model, log, spec)
        if accepted_model is None:
            return TrainingResult("kept", spec, log_end, error_ratio)
        model, outcome = accepted_model, "replaced"
    trained_spec = replace(spec, columns=sorted({*spec.columns, *model.task.columns}))
    trained_to = clock.to_unix_seconds(model.trained_to)
    # Every job decodes the model anew, so a fit that is left to the first plan would be repeated by each.
    return TrainingResult(outcome, trained_spec, log_end, error_ratio, trained_to, model.fit_physics().to_bytes())


def train_for_spec(log: pd.DataFrame, spec: ModelSpec) -> Model:
    """Train on the default targets and, if `spec` has it, on `heating`, which gives a plan its heat and cost."""
    targets = [name for name in TARGETS if name in log and log[name].count()]
    while "heating" in spec.columns and targets:
        try:
            return train(log, spec.model_name, spec.horizon, [*targets, "heating"])
        except InputError as error:
            # `train` drops a sparse default target, but rejects a sparse one that is named, before any fitting.
            if error.code not in ("models.sparse_target", "models.unknown_target"):
                raise
            if error.parameters["target"] not in targets:
                break
            targets.remove(error.parameters["target"])
    return train(log, spec.model_name, spec.horizon)


def train_and_compare(current: Model, log: pd.DataFrame, spec: ModelSpec) -> ModelComparison:
    """Train a candidate without the last days of `log`, and score it and `current` on those from the same starts.

    Neither model has seen the holdout days: they are shortened where `current` was trained on some of them.
    """
    last_index = len(log) - 1
    split_index = max(find_first_row_from(current.trained_to, log), last_index - HOLDOUT_DURATION // current.task.step)
    if split_index >= last_index:
        return ModelComparison()
    try:
        candidate = train_for_spec(log.iloc[: split_index + 1], spec)
    except InsufficientHistoryError:
        return ModelComparison()
    lost_targets = set(current.task.targets) - set(candidate.task.targets)
    if lost_targets & set(spec.columns):
        return ModelComparison()
    # Blanking the rows without a reading of a shared target gives both models the same starts.
    shared_targets = [target for target in current.task.targets if target in candidate.task.targets]
    target_columns = log.columns.intersection([*current.task.targets, *candidate.task.targets])
    log = log.copy()
    log.loc[log[shared_targets].isna().all(axis=1), target_columns] = np.nan
    current_mae, candidate_mae = (
        score(model, add_missing_columns(log, model), candidate.trained_to, HOLDOUT_START_COUNT)["mae"]
        for model in (current, candidate)
    )
    error_ratios = ((candidate_mae + _ERROR_EPSILON) / (current_mae + _ERROR_EPSILON)).dropna()
    if error_ratios.empty:
        return ModelComparison()
    error_ratio = float(error_ratios.mean())
    return ModelComparison(candidate if error_ratio <= 1 else None, error_ratio)
