"""The Fourier-basis ELM, sized by empirical mode decomposition (EMD), and its baseline, an ELM with random weights.

Zou, Zhang, Yao and He (2015), doi:10.11975/j.issn.1002-6819.2015.24.029.
"""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
lazy from PyEMD import EMD

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.models.contract import Outlook, Task, Weights
from cloche.models.published.profile import DAY_HARMONICS, FEATURE_LIMIT
from cloche.models.published.regression import Regression, RegressionForecaster, fit_min_max_scale
from cloche.models.published.weather_correction import fit_weather_correction, predict_weather_correction
from cloche.networks import elm, readout
from cloche.networks.data import compute_rms_radius, subsample_rows

Wiring = Literal["sum", "each"]

PAPER_P, PAPER_Q = 30.0, 10.0
# The candidate pairs (p, q), as multiples of the range of a node's input.
FOURIER_PQ_GRID = ((0, 1), (-1, 3), (-4, 9), (-13, 27))
POLYNOMIAL_PQ_GRID = ((0.5, 0.5), (0.5, 1), (0.5, 4))
MAX_EMD_ROWS = 5000
MAX_SELECTION_ROWS = 4000


def compute_modes(signal: Array) -> Array:
    """Return the intrinsic mode functions of the last `MAX_EMD_ROWS` values, shaped (mode, row), with no residue."""
    signal = np.asarray(signal[-MAX_EMD_ROWS:], float)
    decomposition = EMD()
    # EMD's stopping thresholds are absolute, so without scaling the number of modes would depend on the unit.
    std = signal.std() or 1.0
    with np.errstate(divide="ignore", invalid="ignore"):
        decomposition.emd((signal - signal.mean()) / std)
    return np.asarray(std * decomposition.get_imfs_and_residue()[0])


class Layout(NamedTuple):
    """A basis layer whose nodes receive `(x - p) / q`, where x is the sum of the inputs or each input separately.

    It is stored under "layout" as an array of floats, in this order.
    """

    sums_inputs: bool
    p: float
    q: float
    node_count: int

    def compute_activations(self, x: Array, basis: elm.Basis) -> Array:
        inputs = x.sum(axis=1, keepdims=True) if self.sums_inputs else x
        return np.asarray(elm.compute_basis_activations((inputs - self.p) / self.q, basis, int(self.node_count)))


@dataclass(frozen=True)
class FourierElmRegression(Regression):
    """Settings that are None are selected: `nodes` by EMD, and the others by validation error."""

    extrapolation_margin: ClassVar[float] = 0.15
    """Inputs are clipped this fraction beyond their training range, where a Fourier series soon diverges."""

    basis: elm.Basis = "fourier"
    nodes: int | None = None
    wiring: Wiring | None = None
    """Whether the nodes receive the sum of the inputs, as in the paper, or each input has separate nodes."""
    p: float | None = None
    q: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (math.isfinite(self.p or 0) and (self.q is None or 0 < self.q < math.inf)):
            raise InputError("published.invalid_p_or_q", p=self.p, q=self.q)

    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights:
        weights = self.init_weights(x, y)
        selection_x = subsample_rows(x, MAX_SELECTION_ROWS)
        selection_y = readout.subsample_outputs(subsample_rows(y, MAX_SELECTION_ROWS))

        def compute_validation_mae(layout: Layout) -> float:
            activations = self.compute_activations(weights | {"layout": np.array(layout)}, selection_x)
            return readout.select_penalty(activations, selection_y).validation_mae

        layouts = self._list_layouts(x.shape[1], self.select_node_count(y[:, 0]))
        weights["layout"] = np.array(min(layouts, key=compute_validation_mae))
        return weights | self.fit_readout(self.compute_activations(weights, x), y)

    def init_weights(self, x: Array, y: Array) -> Weights:
        """Return the weights that do not depend on the layout."""
        low, span = fit_min_max_scale(x)
        # Scaling an input from its maximum down, if it falls as the target rises, keeps it from cancelling the others.
        is_reversed = (x - x.mean(axis=0)).T @ y[:, 0] < 0
        return {"low": low + is_reversed * span, "span": np.where(is_reversed, -span, span)}

    def select_node_count(self, signal: Array) -> int:
        """Return the setting `nodes`, or else the number of modes in `signal`."""
        return self.nodes or max(1, len(compute_modes(signal)))

    def fit_readout(self, activations: Array, y: Array) -> Weights:
        return readout.fit_weights(activations, y)

    def compute_activations(self, weights: Weights, x: Array) -> Array:
        margin = self.extrapolation_margin
        scaled = ((x - weights["low"]) / weights["span"]).clip(-margin, 1 + margin)
        return Layout(*weights["layout"]).compute_activations(scaled, self.basis)

    def predict_outputs(self, weights: Weights, x: Array) -> Array:
        return np.asarray(readout.compute_outputs(weights, self.compute_activations(weights, x)))

    def _list_layouts(self, feature_count: int, node_count: int) -> list[Layout]:
        """List the distinct candidate layouts that agree with the settings."""
        grid = FOURIER_PQ_GRID if self.basis == "fourier" else POLYNOMIAL_PQ_GRID
        input_ranges = {"sum": feature_count, "each": 1}
        layouts = []
        for wiring, (relative_p, relative_q) in product([self.wiring] if self.wiring else input_ranges, grid):
            p = relative_p * input_ranges[wiring] if self.p is None else self.p
            q = self.q or relative_q * input_ranges[wiring]
            layouts.append(Layout(wiring == "sum", p, q, node_count))
        return list(dict.fromkeys(layouts))


@dataclass(frozen=True)
class PaperFourierElm(FourierElmRegression):
    """As published: one sum of the inputs, and output weights from `(H'H + I) b = H'T`."""

    extrapolation_margin: ClassVar[float] = math.inf

    wiring: Wiring | None = "sum"
    p: float | None = PAPER_P
    q: float | None = PAPER_Q

    def fit_readout(self, activations: Array, y: Array) -> Weights:
        return {"output": readout.solve_ridge(activations, y, penalty=1)}


@dataclass(frozen=True)
class ElmRegression(Regression):
    """Random sigmoid nodes, scaled to the inputs' RMS radius, and output weights by ridge regression."""

    hidden: int = 128

    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights:
        weights = elm.init_random_weights(x.shape[1], self.hidden, seed)
        weights["input"] *= 2 / compute_rms_radius(x)
        return weights | readout.fit_weights(elm.compute_random_activations(weights, x), y)

    def predict_outputs(self, weights: Weights, x: Array) -> Array:
        return np.asarray(readout.compute_outputs(weights, elm.compute_random_activations(weights, x)))


@dataclass(frozen=True)
class ClassicElm(ElmRegression):
    """The paper's baseline: output weights by the pseudo-inverse."""

    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights:
        weights = elm.init_random_weights(x.shape[1], self.hidden, seed)
        return weights | {"output": np.linalg.lstsq(elm.compute_random_activations(weights, x), y)[0]}


@dataclass(frozen=True)
class Elm(RegressionForecaster, ElmRegression):
    pass


@dataclass(frozen=True)
class FourierElm(RegressionForecaster, FourierElmRegression):
    """A forecaster that also applies the paper's outdoor-to-indoor regression to a weather forecast, if it gets one."""

    uses_weather: ClassVar[bool] = True

    def fit(self, task: Task, history: pd.DataFrame) -> Weights:
        node_count = self.select_node_count(history[task.targets[0]].dropna().to_numpy())
        weights = RegressionForecaster.fit(replace(self, nodes=node_count), task, history)

        def forecast_from_log(rows: pd.DataFrame) -> Array:
            return RegressionForecaster.predict(self, task, weights, rows, None).center

        regression = self._build_weather_regression(node_count)
        return weights | fit_weather_correction(regression, task, history, forecast_from_log)

    def refit(self, task: Task, history: pd.DataFrame, weights: Weights) -> Weights:
        return replace(self, nodes=int(Layout(*weights["layout"]).node_count)).fit(task, history)

    def predict(self, task: Task, weights: Weights, history: pd.DataFrame, future: pd.DataFrame | None) -> Outlook:
        outlook = super().predict(task, weights, history, None)
        if future is None:
            return outlook
        regression = self._build_weather_regression()
        correction = predict_weather_correction(regression, task, weights, history, future, outlook.center)
        return outlook._replace(center=outlook.center + correction)

    def init_weights(self, x: Array, y: Array) -> Weights:
        """The features already share a scale, and scaling each by its own range would magnify the least varied."""
        limits = np.full(x.shape[1], float(FEATURE_LIMIT))
        return {"low": -limits, "span": 2 * limits, "time_feature_count": np.array([2 * len(DAY_HARMONICS)])}

    def compute_activations(self, weights: Weights, x: Array) -> Array:
        """Add each input's first node times the Fourier basis of the time of day, on which the input's effect depends.

        Node l is divided by l², so the ridge penalty prefers smooth curves. Weights from older files have neither.
        """
        activations = super().compute_activations(weights, x)
        if "time_feature_count" not in weights:
            return activations
        nodes = activations.reshape(len(x), -1, int(Layout(*weights["layout"]).node_count))
        damped = nodes / np.arange(1, nodes.shape[-1] + 1) ** 2
        modulated = nodes[..., :1] * x[:, None, -weights["time_feature_count"][0] :]
        return np.concatenate([damped, modulated], axis=-1).reshape(len(x), -1)

    def _build_weather_regression(self, node_count: int | None = None) -> Regression:
        return FourierElmRegression(self.basis, node_count, self.wiring, self.p, self.q)
