"""The optimiser interface: an update rule that moves a swarm, given a source of random numbers.

An optimiser takes its array namespace from its arguments and has no random state, so one definition runs both on NumPy
and inside compiled JAX.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

type AnyArray = Any
"""A NumPy or JAX array."""
type UniformSampler = Callable[[tuple[int, ...]], AnyArray]
"""Returns new uniform samples in [0, 1) of the requested shape."""

LEADER_COUNT = 3


class Swarm(NamedTuple):
    """The state of a search. Positions are shaped (agent, dimension), and lower fitness is better."""

    low: AnyArray
    high: AnyArray
    positions: AnyArray
    velocities: AnyArray
    personal_best: AnyArray
    """Each agent's best position so far."""
    personal_best_fitness: AnyArray
    leaders: AnyArray
    """The `LEADER_COUNT` best positions so far, best first."""
    leader_fitness: AnyArray

    @classmethod
    def from_positions(cls, positions: AnyArray, low: AnyArray, high: AnyArray) -> Self:
        """Create a swarm with zero velocities and infinite fitness."""
        xp = positions.__array_namespace__()
        fitness = xp.full_like(positions[:, 0], xp.inf)
        leader_indices = xp.zeros(LEADER_COUNT, dtype=int)
        return cls(
            low=low,
            high=high,
            positions=positions,
            velocities=xp.zeros_like(positions),
            personal_best=positions,
            personal_best_fitness=fitness,
            leaders=positions[leader_indices],
            leader_fitness=fitness[leader_indices],
        )

    def record_fitness(self, fitness: AnyArray) -> Self:
        """Update the personal bests and leaders from the `fitness` of the current positions. NaN counts as worst."""
        xp = self.positions.__array_namespace__()
        fitness = xp.where(xp.isnan(fitness), xp.inf, fitness)
        improved = fitness < self.personal_best_fitness
        pooled_fitness = xp.concat([self.leader_fitness, fitness])
        leader_indices = xp.argsort(pooled_fitness, stable=True)[:LEADER_COUNT]
        return self._replace(
            personal_best=xp.where(improved[:, None], self.positions, self.personal_best),
            personal_best_fitness=xp.minimum(fitness, self.personal_best_fitness),
            leaders=xp.concat([self.leaders, self.positions])[leader_indices],
            leader_fitness=pooled_fitness[leader_indices],
        )

    def moved_to(self, positions: AnyArray) -> Self:
        """Return a copy of the swarm at `positions`, clipped to its bounds."""
        return self._replace(positions=positions.clip(self.low, self.high))


@dataclass(frozen=True)
class Optimiser(ABC):
    """An update rule for a swarm. Its fields are its hyperparameters."""

    @abstractmethod
    def move(self, swarm: Swarm, progress: AnyArray, uniform: UniformSampler) -> Swarm:
        """Return the swarm after one update. `progress` is the fraction of the iterations completed, in [0, 1)."""


@dataclass(frozen=True)
class RandomSearch(Optimiser):
    """New uniform samples at every iteration: the baseline for the other optimisers."""

    def move(self, swarm: Swarm, progress: AnyArray, uniform: UniformSampler) -> Swarm:
        return swarm.moved_to(swarm.low + uniform(swarm.positions.shape) * (swarm.high - swarm.low))
