"""An ask-and-tell search over named dimensions, for any fitness function."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.swarm.catalog import get_optimiser
from cloche.swarm.optimiser import Optimiser, Swarm

type Candidate = dict[str, Any]
"""A value for each dimension, by name."""


@dataclass(frozen=True)
class Dimension:
    """A parameter to search, from `low` to `high` inclusive. With `log`, the swarm's coordinate is its logarithm."""

    low: float
    high: float
    integer: bool = False
    log: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise InputError("swarm.invalid_dimension_bounds", low=self.low, high=self.high)
        if self.log and self.low <= 0:
            raise InputError("swarm.nonpositive_log_bound", low=self.low)
        if self.integer and (self.low % 1 or self.high % 1):
            raise InputError("swarm.fractional_integer_bounds", low=self.low, high=self.high)

    @property
    def coordinate_bounds(self) -> tuple[float, float]:
        """The swarm's bounds. A margin of 0.5 makes the first and last integers as likely as the others."""
        margin = 0.5 if self.integer else 0.0
        return self.to_coordinate(self.low - margin), self.to_coordinate(self.high + margin)

    def to_coordinate(self, value: float) -> float:
        return math.log(value) if self.log else value

    def to_value(self, coordinate: float) -> float:
        value = min(max(math.exp(coordinate) if self.log else coordinate, self.low), self.high)
        return round(value) if self.integer else float(value)


def check_best_fitness(fitness: float) -> None:
    if not fitness < math.inf:
        raise InputError("swarm.no_finite_fitness")


def check_options(population: int, iterations: int, seed: int) -> None:
    if seed < 0:
        raise InputError("swarm.negative_seed", seed=seed)
    if population < 1 or iterations < 1:
        raise InputError("swarm.invalid_budget", population=population, iterations=iterations)


class Search:
    """A search in progress: `ask` for candidates, `tell` their fitness (lower is better), and repeat until `done`.

    Each iteration scores the whole population once. The first population is random, except for the candidates in
    `start`. The search ends early once the best fitness reaches `goal`. The same seed and fitness values give the same
    candidates, so replaying stored fitness values resumes a search.
    """

    def __init__(
        self,
        space: Mapping[str, Dimension],
        optimiser: str | Optimiser = "gwo",
        *,
        population: int = 30,
        iterations: int = 100,
        seed: int = 0,
        goal: float = -math.inf,
        start: Sequence[Candidate] = (),
    ) -> None:
        check_options(population, iterations, seed)
        if not space:
            raise InputError("swarm.empty_space")
        for name, dimension in space.items():
            if not isinstance(dimension, Dimension):
                raise InputError("swarm.not_a_dimension", name=repr(name), value=repr(dimension))
            if not all(isinstance(candidate, Mapping) and name in candidate for candidate in start):
                raise InputError("swarm.incomplete_start", name=repr(name))
        self.space = dict(space)
        self.optimiser = get_optimiser(optimiser)
        self.iterations = iterations
        self.goal = goal
        self.history: list[float] = []
        """The best fitness so far, after each iteration."""
        self._rng = np.random.default_rng(seed)
        low, high = np.array([dimension.coordinate_bounds for dimension in space.values()], dtype=float).T
        positions = self._rng.uniform(low, high, (population, len(space)))
        for position, candidate in zip(positions, start, strict=False):
            position[:] = self._to_position(candidate)
        self._swarm = Swarm.from_positions(positions.clip(low, high), low, high)

    @property
    def done(self) -> bool:
        return len(self.history) >= self.iterations or self.best_fitness <= self.goal

    @property
    def best(self) -> Candidate:
        check_best_fitness(self.best_fitness)
        return self._to_candidate(self._swarm.leaders[0])

    @property
    def best_fitness(self) -> float:
        return float(self._swarm.leader_fitness[0])

    def ask(self) -> list[Candidate]:
        """Return the candidates to score next. They do not change until `tell` is called."""
        return [self._to_candidate(position) for position in self._swarm.positions]

    def tell(self, fitness: ArrayLike) -> None:
        """Record one fitness for each candidate, in the order of `ask`. NaN counts as worst."""
        if self.done:
            raise InputError("swarm.search_finished")
        fitness = np.asarray(fitness, dtype=float)
        if fitness.shape != self._swarm.personal_best_fitness.shape:
            raise InputError("swarm.wrong_fitness_count", count=len(self._swarm.positions))
        progress = len(self.history) / self.iterations
        self._swarm = self.optimiser.move(self._swarm.record_fitness(fitness), progress, self._rng.random)
        self.history.append(self.best_fitness)

    def _to_position(self, candidate: Candidate) -> list[float]:
        return [dimension.to_coordinate(max(candidate[name], dimension.low)) for name, dimension in self.space.items()]

    def _to_candidate(self, position: Array) -> Candidate:
        pairs = zip(self.space.items(), position.tolist(), strict=True)
        return {name: dimension.to_value(coordinate) for (name, dimension), coordinate in pairs}


def minimise(
    function: Callable[..., float], space: Mapping[str, Dimension], optimiser: str | Optimiser = "gwo", **options: Any
) -> Search:
    """Run a `Search` with `options` to its end, calling `function` with each candidate as keyword arguments."""
    search = Search(space, optimiser, **options)
    while not search.done:
        search.tell([function(**candidate) for candidate in search.ask()])
    check_best_fitness(search.best_fitness)
    return search
