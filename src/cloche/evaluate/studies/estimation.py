"""The base class of the three estimation studies, in which one column is regressed on others of one row."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY
from cloche.evaluate.backtest import select_starts
from cloche.evaluate.studies.base import Study, merge_leads
from cloche.evaluate.studies.context import Case
from cloche.evaluate.studies.controls import MethodRun
from cloche.evaluate.studies.outputs import Figure, Item
from cloche.evaluate.studies.scores import compute_errors, number_rows
from cloche.messages import Message
from cloche.models.published.regression import ColumnEstimator, Regression
from cloche.progress import track_progress

type FitnessMetric = Literal["mae", "rmse"]

MAX_TRAINING_ROWS = 4000
PLOT_DURATION = 3 * DAY


@dataclass(frozen=True)
class EstimationStudy(Study):
    """The papers estimate the target at the time of the inputs. With a lead, the inputs are that much older."""

    reads_target = False
    fitness_metric: ClassVar[FitnessMetric] = "mae"

    @abstractmethod
    def run_lead(self, case: Case) -> list[Item]: ...

    @abstractmethod
    def build_variant(self, case: Case, optimiser_name: str | None) -> Regression:
        """Return `variant` of the method, with one of `optimisers`."""

    def list_paper_leads(self, step: pd.Timedelta) -> list[int]:
        return [0]

    def list_training_times(self, case: Case) -> pd.Index:
        return select_training_rows(case).index

    def run_experiments(self, cases: Sequence[Case]) -> list[Item]:
        return merge_leads(cases, [self.run_lead(case) for case in cases])

    def run_method(self, case: Case, optimiser_name: str | None, omitted_input: str | None = None) -> MethodRun:
        training, inputs = select_training_rows(case), [name for name in case.inputs if name != omitted_input]
        if not inputs:
            return MethodRun(pd.Series(training[case.target].mean(), case.measured.index), inputs, np.empty(0))
        regression = self.build_variant(case, optimiser_name)
        estimator = ColumnEstimator.fit(regression, training, case.target, inputs, case.seed)
        return MethodRun(
            estimator.estimate(select_test_rows(case)), inputs, get_history(estimator, self.fitness_metric)
        )


@dataclass(frozen=True, eq=False)
class EstimatorComparison:
    """Several regressions, fitted to the same training rows and evaluated on the same test rows."""

    case: Case
    estimators: dict[str, ColumnEstimator]
    predictions: dict[str, pd.Series]
    """Each regression's estimates, followed by the reference forecasts."""

    @classmethod
    def run(cls, regressions: Mapping[str, Regression], case: Case, training: pd.DataFrame) -> Self:
        estimators = {
            name: ColumnEstimator.fit(regressions[name], training, case.target, case.inputs, case.seed)
            for name in track_progress(list(regressions), Message("progress.training"))
        }
        test = select_test_rows(case)
        predictions = {name: estimator.estimate(test) for name, estimator in estimators.items()}
        predictions["training_mean"] = pd.Series(training[case.target].mean(), test.index)
        return cls(case, estimators, predictions | case.forecast_references())

    def build_estimate_figures(self, methods: Sequence[str]) -> list[Figure]:
        """Plot the estimates and errors of the first days, and all the estimates against the measured values."""
        estimates = pd.DataFrame({"measured": self.case.measured} | {name: self.predictions[name] for name in methods})
        complete, target = estimates.dropna(), self.case.target
        first_days = estimates.loc[complete.index[0] : complete.index[0] + PLOT_DURATION]
        return [
            Figure("estimated", first_days, target),
            Figure("errors", compute_errors(first_days), target, y_label="error"),
            Figure("scatter", complete.set_index("measured"), target, kind="scatter", y_label="estimate"),
        ]

    def build_convergence_figure(self, methods: Sequence[str], metric: FitnessMetric) -> Figure:
        """Plot each search's best training error so far."""
        data = number_rows(
            pd.DataFrame({name: get_history(self.estimators[name], metric) for name in methods}), "iteration"
        )
        return Figure("convergence", data, self.case.target, y_label=metric, log_x=True)


def get_history(estimator: ColumnEstimator, metric: FitnessMetric) -> Array:
    """Return the best fitness after each iteration of the estimator's search, if any, in the target's unit."""
    history = estimator.weights.get("convergence", np.empty(0))
    return np.asarray(estimator.span[-1] * (history if metric == "mae" else np.sqrt(history)))


def sample_rows(frame: pd.DataFrame, max_rows: int) -> pd.DataFrame:
    """Take at most `max_rows` rows, evenly distributed but not aligned with the time of day."""
    return frame.iloc[select_starts(frame, list(frame.columns), 0, len(frame) - 1, max_rows)]


def select_training_rows(case: Case) -> pd.DataFrame:
    """Return the complete rows before the split, subsampled unless the study is full."""
    rows = _align_inputs(case).iloc[: case.split_index].dropna()
    return rows if case.context.full else sample_rows(rows, MAX_TRAINING_ROWS)


def select_test_rows(case: Case) -> pd.DataFrame:
    """Return the rows after the split whose inputs are no older than the last training row."""
    return _align_inputs(case).iloc[case.split_index + max(case.lead - 1, 0) :]


def _align_inputs(case: Case) -> pd.DataFrame:
    log = case.context.log
    return log[list(case.inputs)].shift(case.lead).assign(**{case.target: log[case.target]})
