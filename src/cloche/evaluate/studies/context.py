"""What every study works with: the log, its train-test split, the paper's inputs in it, and reference forecasts."""

import logging
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.evaluate.backtest import select_starts
from cloche.evaluate.split import Split, count_training_rows
from cloche.evaluate.studies.outputs import InputSelection
from cloche.messages import Message, Option
from cloche.models.training.trainer import train
from cloche.progress import track_progress
from cloche.quantities import DAYLIGHT_FACTORS, TARGETS

logger = logging.getLogger(__name__)

type InputPatterns = Mapping[str, Sequence[str]]
"""For each of a paper's inputs, glob patterns for its columns in order of preference."""

MINUTE = pd.Timedelta(minutes=1)
MAX_LOCAL_FORECASTS = 500
MIN_SPLIT_ROWS = 10
LIGHT_COLUMNS = ("light", "par", *reversed(tuple(DAYLIGHT_FACTORS)))
"""The substitutes for a paper's indoor illuminance, the most similar first."""


def list_daylight_columns(preferred: str) -> tuple[str, ...]:
    """Return the outdoor daylight columns, with `preferred` first."""
    return tuple(dict.fromkeys([preferred, *DAYLIGHT_FACTORS]))


@dataclass(frozen=True, eq=False)
class StudyContext:
    log: pd.DataFrame
    """Float columns on a regular time index, with NaN for missing readings."""
    step: pd.Timedelta
    full: bool
    """Whether to use the paper's whole budget and every row."""
    _local_forecasts: dict[tuple[int, int], dict[str, Array]] = field(default_factory=dict, repr=False)
    """A cache of `_forecast_local`, by split index and horizon."""

    def select_targets(self, targets: Iterable[str]) -> list[str]:
        """Return those `targets` that have readings. If none has, return all, for `find_split_index` to report."""
        targets = list(targets)
        return [name for name in targets if name in self.log and self.log[name].count()] or targets

    def find_split_index(self, split: Split, targets: Sequence[str]) -> int:
        """Return the first test row. A share counts only the rows with all `targets`."""
        for target in targets:
            if target not in self.log:
                option = Option("columns", "HEADER", key=target)
                raise InputError("studies.missing_target", target=target, columns=list(self.log), option=option)
        rows = np.flatnonzero(self.log[list(targets)].notna().all(axis=1))
        training_count = count_training_rows(split, self.log.index[rows])
        if min(training_count, len(rows) - training_count) < MIN_SPLIT_ROWS:
            raise InputError(
                "studies.too_few_rows",
                targets=list(targets),
                training_count=training_count,
                test_count=len(rows) - training_count,
                min_count=MIN_SPLIT_ROWS,
            )
        return int(rows[training_count])

    def select_inputs(self, patterns: InputPatterns, split_index: int) -> InputSelection:
        """Select for each input the usable columns that match its first pattern with any match.

        A column is usable if it varies in the training rows, and has at least half as many readings as the most
        complete column in both the training and the test rows.
        """
        training, test = self.log.iloc[:split_index], self.log.iloc[split_index:]
        is_usable = training.nunique() > 1
        for counts in (training.count(), test.count()):
            is_usable &= 2 * counts >= counts.max()
        usable = is_usable.index[is_usable]

        def match_columns(alternatives: Sequence[str]) -> list[str]:
            matches = ([column for column in usable if fnmatchcase(column, pattern)] for pattern in alternatives)
            return next(filter(None, matches), [])

        columns_by_input = {name: match_columns(alternatives) for name, alternatives in patterns.items()}
        return InputSelection(
            columns=tuple(dict.fromkeys(column for columns in columns_by_input.values() for column in columns)),
            missing=tuple(name for name, columns in columns_by_input.items() if not columns),
        )

    def forecast_references(
        self, target: str, split_index: int, lead: int = 1, horizon: int | None = None
    ) -> dict[str, pd.Series]:
        """Return the forecasts of `persistence` and `local` for each row, made `lead` rows earlier.

        `local` trains on the rows before `split_index`, and is omitted if they are too few. Unless the study is
        `full`, it makes at most `MAX_LOCAL_FORECASTS` forecasts. Calls with the same `horizon`, the longest lead,
        share them.
        """
        references = {"persistence": self.log[target].ffill().shift(lead)}
        horizon = horizon or lead
        cached = self._local_forecasts.setdefault((split_index, horizon), {})
        if target not in cached:
            cached |= self._forecast_local(target, split_index, horizon)
        if len(forecasts := cached[target]):
            references["local"] = pd.Series(forecasts[:, lead - 1], self.log.index).shift(lead)
        return references

    def _forecast_local(self, target: str, split_index: int, horizon: int) -> dict[str, Array]:
        """Return forecasts shaped (origin row, lead) by target, or an empty array for a `target` that has none.

        A default target is trained together with the other default targets, whose forecasts are returned too.
        """
        training, custom_target = self.log.iloc[:split_index], None if target in TARGETS else target
        try:
            model = train(training, "local", horizon * self.step, custom_target, with_weather=False)
        except InputError as error:
            logger.warning(Message("studies.local_omitted", reason=error.message))
            return {target: np.empty(0)}
        targets, row_count = list(model.task.targets), len(self.log)
        max_origins = row_count if self.full else MAX_LOCAL_FORECASTS
        origins = select_starts(self.log, targets, split_index - 1, row_count - 2, max_origins)
        forecasts = np.full((row_count, horizon, len(targets)), np.nan)
        for origin in track_progress(origins, Message("progress.forecasting", name="local")):
            forecasts[origin] = model.forecast(self.log.iloc[: origin + 1]).to_frame().reindex(columns=targets)
        return {target: np.empty(0)} | {name: forecasts[..., index] for index, name in enumerate(targets)}


@dataclass(frozen=True, eq=False)
class Case:
    """One target at one lead, with one seed."""

    context: StudyContext
    target: str
    inputs: tuple[str, ...]
    split_index: int
    lead: int
    """In steps."""
    max_lead: int
    """The study's longest lead."""
    seed: int
    _cache: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @property
    def lead_minutes(self) -> int:
        return round(self.lead * self.context.step / MINUTE)

    @property
    def measured(self) -> pd.Series:
        """The target in the test rows."""
        return self.context.log[self.target].iloc[self.split_index :]

    def forecast_references(self) -> dict[str, pd.Series]:
        """Return `StudyContext.forecast_references`. They read the target, so their lead is at least one step."""
        return self.context.forecast_references(self.target, self.split_index, max(self.lead, 1), self.max_lead)

    def memoize[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, which runs once for each `key`."""
        if key not in self._cache:
            self._cache[key] = compute()
        result: T = self._cache[key]
        return result
