"""A member of a model: one method with its fitted weights."""

from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from cloche.models.contract import Method, Outlook, Task, Weights


@dataclass(frozen=True, eq=False)
class Member:
    """Its functions take the model's task. The method receives only the future covariates that it declared."""

    name: str
    method: Method
    weights: Weights = field(repr=False)

    @classmethod
    def fit(cls, name: str, method: Method, task: Task, history: pd.DataFrame) -> Self:
        return cls(name, method, method.fit(_restrict_task(task, method), history))

    def refit(self, task: Task, history: pd.DataFrame) -> Self:
        return replace(self, weights=self.method.refit(_restrict_task(task, self.method), history, self.weights))

    def predict(self, task: Task, history: pd.DataFrame, future: pd.DataFrame | None) -> Outlook:
        method_task = _restrict_task(task, self.method)
        if future is not None and method_task is not task:
            future = future[list(method_task.future_covariates)] if method_task.future_covariates else None
        recent_history = history.iloc[-(self.method.lookback // task.step) :]
        return self.method.predict(method_task, self.weights, recent_history, future)


def _restrict_task(task: Task, method: Method) -> Task:
    covariates = tuple(name for name in method.select_future_covariates(task.columns) if name in task.future_covariates)
    return task if covariates == task.future_covariates else replace(task, future_covariates=covariates)
