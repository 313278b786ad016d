"""Frames of predictions, which have a column "measured" and one for each method, and their errors and scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from cloche.errors import InputError
from cloche.evaluate import metrics
from cloche.evaluate.studies.context import Case
from cloche.evaluate.studies.outputs import Claim, Table


def align_predictions(measured: pd.Series, predictions: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Join `measured` and the methods' `predictions` on the rows where all have a value."""
    aligned = pd.DataFrame({"measured": measured, **predictions}, index=measured.index).dropna()
    if aligned.empty:
        raise InputError("studies.no_complete_test_rows")
    return aligned


def compute_errors(predictions: pd.DataFrame) -> pd.DataFrame:
    """Subtract the measured values from each method's column."""
    return predictions.drop(columns="measured").sub(predictions["measured"], axis=0)


def compute_scores(predictions: pd.DataFrame, metric_names: Sequence[str]) -> pd.DataFrame:
    """Return a row for each method, and a column for each named function of `metrics`."""
    methods, measured = predictions.drop(columns="measured"), predictions["measured"]
    scores = {name: [getattr(metrics, name)(measured, methods[method]) for method in methods] for name in metric_names}
    return pd.DataFrame(scores, methods.columns).rename_axis("method")


def build_score_table(
    key: str, case: Case, predictions: Mapping[str, pd.Series], metric_names: Sequence[str], claim: Claim | None = None
) -> Table:
    """Score `predictions` on the test rows that all of them cover, and keep them all in the table."""
    scores = compute_scores(align_predictions(case.measured, predictions), metric_names)
    frame = pd.DataFrame({"measured": case.measured, **predictions}, index=case.measured.index)
    return Table(key, scores, case.target, claim=claim, predictions={case.lead_minutes: frame})


def build_settings_table(
    key: str, settings: Mapping[str, Mapping[str, Any]], target: str = "", parameters: Mapping[str, Any] = frozendict()
) -> Table:
    """Tabulate the `settings` of each method."""
    data = pd.DataFrame(list(settings.values()), pd.Index(list(settings), name="method"))
    return Table(key, data, target, parameters, lists_settings=True)


def number_rows(frame: pd.DataFrame, index_name: str) -> pd.DataFrame:
    """Replace the index of `frame` with 1, 2, 3 and so on."""
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name=index_name))
