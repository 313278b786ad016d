"""WOA-RBF (Li and Dong, 基于WOA-RBF的温室温度预测研究) and its baseline, a plain RBF network."""

from dataclasses import dataclass

import numpy as np

from cloche.arrays import Array
from cloche.models.contract import Weights
from cloche.models.published.regression import Regression, RegressionForecaster, SwarmRegression
from cloche.models.settings import check_bounds
from cloche.networks import rbf, readout
from cloche.networks.data import Dataset, compute_rms_radius
lazy from cloche.networks.weight_search import search_hidden_layer, search_weights

WIDTH_BOUNDS = (0.2, 3.0)
"""In multiples of the inputs' RMS radius."""
WIDTH_LIMITS = (1e-3, 1e3)
PAPER_OVERSAMPLE = 5
"""The first population is the best of this many times as many random candidates."""
INITIAL_PENALTY = 1e-9
"""Per sample. It keeps the first weights small enough for single precision."""


@dataclass(frozen=True)
class RbfRegression(Regression):
    """Centres by k-means, and output weights by ridge regression."""

    hidden: int = 32

    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights:
        nodes = self.fit_nodes(x, y, seed)
        return nodes | readout.fit_weights(rbf.compute_activations(nodes, x), y)

    def fit_nodes(self, x: Array, y: Array, seed: int) -> Weights:
        """Return the centres and widths."""
        return rbf.fit_kmeans_nodes(x, self.hidden, seed)

    def predict_outputs(self, weights: Weights, x: Array) -> Array:
        return np.asarray(rbf.compute_outputs(weights, x))


@dataclass(frozen=True)
class PlainRbf(RbfRegression):
    """The study's untuned baseline: no offset and no penalty."""

    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights:
        nodes = self.fit_nodes(x, y, seed)
        return nodes | {"output": np.linalg.lstsq(rbf.compute_activations(nodes, x), y)[0]}


@dataclass(frozen=True)
class WoaRbfRegression(RbfRegression, SwarmRegression):
    """WOA searches the centres and widths, with the k-means solution in its first population."""

    width_bounds: tuple[float, float] = WIDTH_BOUNDS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_bounds("width_bounds", self.width_bounds, WIDTH_LIMITS)

    def fit_nodes(self, x: Array, y: Array, seed: int) -> Weights:
        bounds, config = self.compute_node_bounds(x), self.build_search_config(seed)
        nodes = super().fit_nodes(x, y, seed)
        dataset = Dataset(x, y)
        return search_hidden_layer(rbf.compute_activations, bounds, dataset, config, power=1, initial_weights=nodes)

    def compute_node_bounds(self, x: Array) -> dict[str, tuple[Array, Array]]:
        """Bound the centres by the range of `x`, and the widths by `width_bounds` times its RMS radius."""
        radii = np.full(self.hidden, float(compute_rms_radius(x)))
        widths = self.width_bounds[0] * radii, self.width_bounds[1] * radii
        return {"centres": (np.tile(x.min(axis=0), (self.hidden, 1)), x.max(axis=0)), "widths": widths}


@dataclass(frozen=True)
class PaperWoaRbf(WoaRbfRegression):
    """As published: WOA searches the output weights too, to minimise the absolute error.

    The paper starts from whales that are already fit. Here, those have k-means or random nodes, and solved weights.
    """

    hidden: int = 10
    iterations: int = 500
    weight_bounds: tuple[float, float] | None = None
    """If None, they include the weights of every first draw."""

    def fit_weights(self, x: Array, y: Array, seed: int) -> Weights:
        bounds, rng = self.compute_node_bounds(x), np.random.default_rng(seed)
        draws = [rbf.fit_kmeans_nodes(x, self.hidden, seed)]
        for _ in range(PAPER_OVERSAMPLE * self.population - 1):
            draws.append({name: rng.uniform(low, high) for name, (low, high) in bounds.items()})
        # Good weights are large and nearly cancel, so random ones are either far too small or useless.
        for nodes in draws:
            nodes["output"] = readout.solve_ridge(rbf.compute_activations(nodes, x), y, INITIAL_PENALTY * len(y))
        limit = max(abs(nodes["output"]).max() for nodes in draws)
        low, high = self.weight_bounds or (-limit, limit)
        bounds["output"] = np.full((self.hidden, y.shape[1]), low), np.array(high)
        config = self.build_search_config(seed)._replace(oversample=PAPER_OVERSAMPLE)
        return search_weights(rbf.compute_outputs, bounds, Dataset(x, y), config, power=1, initial_weights=draws)


@dataclass(frozen=True)
class Rbf(RegressionForecaster, RbfRegression):
    hidden: int = 64


@dataclass(frozen=True)
class WoaRbf(RegressionForecaster, WoaRbfRegression):
    hidden: int = 64
    iterations: int = 30
