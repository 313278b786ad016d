"""The feed-forward methods, with the settings and defaults of their virtual sensors."""

from dataclasses import dataclass
from typing import ClassVar

from cloche.estimators.base import ArrayMethod, Regressor
from cloche.models.published.bp import BpRegression, PsoBpRegression
from cloche.models.published.elm import ElmRegression, FourierElmRegression, Wiring
from cloche.models.published.rbf import RbfRegression, WoaRbfRegression
from cloche.networks.elm import Basis
from cloche.swarm import Optimiser


@dataclass(kw_only=True, eq=False, repr=False)
class RbfRegressor(Regressor):
    """An RBF network with k-means centres."""

    method_class: ClassVar[type[ArrayMethod]] = RbfRegression

    hidden: int = RbfRegression.hidden


@dataclass(kw_only=True, eq=False, repr=False)
class WoaRbfRegressor(RbfRegressor):
    """An RBF network whose centres and widths a swarm searches."""

    method_class = WoaRbfRegression

    optimiser: str | Optimiser = WoaRbfRegression.optimiser
    population: int = WoaRbfRegression.population
    iterations: int = WoaRbfRegression.iterations
    width_bounds: tuple[float, float] = WoaRbfRegression.width_bounds


@dataclass(kw_only=True, eq=False, repr=False)
class ElmRegressor(Regressor):
    """An extreme learning machine with random nodes."""

    method_class = ElmRegression

    hidden: int = ElmRegression.hidden


@dataclass(kw_only=True, eq=False, repr=False)
class FourierElmRegressor(Regressor):
    """An extreme learning machine with basis functions as nodes. Parameters that are None are selected."""

    method_class = FourierElmRegression

    basis: Basis = FourierElmRegression.basis
    nodes: int | None = None
    wiring: Wiring | None = None
    p: float | None = None
    q: float | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class BpRegressor(Regressor):
    """A perceptron with one hidden layer."""

    method_class: ClassVar[type[ArrayMethod]] = BpRegression

    hidden: int = BpRegression.hidden
    epochs: int | None = None
    learning_rate: float = BpRegression.learning_rate
    batch_size: int = BpRegression.batch_size


@dataclass(kw_only=True, eq=False, repr=False)
class PsoBpRegressor(BpRegressor):
    """A perceptron whose initial weights a swarm searches."""

    method_class = PsoBpRegression

    optimiser: str | Optimiser = PsoBpRegression.optimiser
    population: int = PsoBpRegression.population
    iterations: int = PsoBpRegression.iterations
