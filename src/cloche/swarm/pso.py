"""Particle swarm optimisation with decreasing inertia, as Guo, Liu, Linghu and Sun use it for strawberry humidity."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from cloche.swarm.optimiser import AnyArray, Optimiser, Swarm, UniformSampler

INERTIA_DECAY_RATE = 5.5
"""With the default `factor`, the inertia ends within 0.005 of `end`."""


@dataclass(frozen=True)
class LinearInertia:
    start: float = 0.95
    end: float = 0.40

    def __call__(self, progress: AnyArray) -> AnyArray:
        return self.start + (self.end - self.start) * progress


@dataclass(frozen=True)
class CurvedInertia:
    """`end + (start - end) exp(-5.5 factor progress²)`.

    The paper's formula is lost, so this one follows its description: a large `factor` makes the inertia decrease
    earlier, and a small one leaves it well above `end`.
    """

    factor: float = 0.9
    start: float = 0.95
    end: float = 0.40

    def __call__(self, progress: AnyArray) -> AnyArray:
        return self.end + (self.start - self.end) * math.e ** (-INERTIA_DECAY_RATE * self.factor * progress**2)


@dataclass(frozen=True)
class Pso(Optimiser):
    """`v = w v + c1 r1 (personal best - x) + c2 r2 (global best - x)`, then `x += v`. Velocities start at zero."""

    inertia: Callable[[AnyArray], AnyArray] = field(default_factory=CurvedInertia)
    """w, as a function of progress."""
    cognitive_weight: float = 2.0
    """c1."""
    social_weight: float = 2.0
    """c2."""
    max_speed: float = 0.1
    """A fraction of each dimension's range: the paper's |v| <= 1 for weights in [-5, 5]."""

    def move(self, swarm: Swarm, progress: AnyArray, uniform: UniformSampler) -> Swarm:
        r1, r2 = uniform((2, *swarm.positions.shape))
        speed_limit = self.max_speed * (swarm.high - swarm.low)
        velocities = (
            self.inertia(progress) * swarm.velocities
            + self.cognitive_weight * r1 * (swarm.personal_best - swarm.positions)
            + self.social_weight * r2 * (swarm.leaders[0] - swarm.positions)
        ).clip(-speed_limit, speed_limit)
        return swarm._replace(velocities=velocities).moved_to(swarm.positions + velocities)
