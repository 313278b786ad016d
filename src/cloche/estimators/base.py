"""The adapter from a published method to scikit-learn's interface."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from cloche.arrays import Array
from cloche.models.contract import Weights
from cloche.models.published.regression import fit_min_max_scale
from cloche.models.settings import build_settings

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('cloche.estimators needs the extra "sklearn": pip install ".[sklearn]"') from error

MIN_SAMPLES = 5
"""Enough to hold one out for validation."""
MAX_SEED = 2**31 - 1


class ArrayMethod(Protocol):
    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights: ...

    def predict_outputs(self, weights: Weights, x: Array) -> Array: ...


@dataclass(kw_only=True, eq=False, repr=False)
class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Min-max scales `X` and `y`, and fits `method_class`, whose settings are the other parameters.

    Rows should be in time order, because the methods validate on the last ones. Subclasses are dataclasses, for
    the `__init__` that scikit-learn inspects.
    """

    method_class: ClassVar[type[ArrayMethod]]

    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        name, settings = type(self).__name__, self.get_params(deep=False)
        state = settings.pop("random_state")
        method = build_settings(name, {name: self.method_class}, settings)[name]
        generator = check_random_state(state)  # Validates an integer too.
        seed = int(state if isinstance(state, Integral) else generator.randint(MAX_SEED))
        x, targets = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True, ensure_min_samples=MIN_SAMPLES
        )
        targets = np.asarray(targets, float)
        self.x_low_, self.x_span_ = fit_min_max_scale(x)
        self.y_low_, self.y_span_ = fit_min_max_scale(targets)
        scaled_targets = ((targets - self.y_low_) / self.y_span_).reshape(len(x), -1)
        self.method_, self.weights_ = method, method.fit_weights(self._scale_inputs(x), scaled_targets, seed)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "weights_")
        x = validate_data(self, X, dtype=np.float64, reset=False)
        outputs = self._predict_scaled(self._scale_inputs(x))
        return np.asarray(self.y_low_ + self.y_span_ * outputs.reshape(len(x), *np.shape(self.y_low_)))

    def _predict_scaled(self, x: Array) -> Array:
        return self.method_.predict_outputs(self.weights_, x)

    def _scale_inputs(self, x: Array) -> Array:
        return np.asarray((x - self.x_low_) / self.x_span_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
