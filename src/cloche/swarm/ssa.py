"""The sparrow search algorithm of Xue and Shen (2020), doi:10.1080/21642583.2019.1708830."""

from dataclasses import dataclass

from cloche.swarm.optimiser import AnyArray, Optimiser, Swarm, UniformSampler

EPSILON = 1e-12
MAX_EXPONENT = 30
"""Keeps `exp` finite in single precision."""


@dataclass(frozen=True)
class Ssa(Optimiser):
    """Each agent moves from its personal best X by its rank i, given the best B, the worst W and a normal sample Q.

    Producers, the best ranks, move to `X exp(-i / (r T))`, or to `X + Q` after an alarm. Scroungers in the worse half
    move to `Q exp((W - X) / i²)`, and the others to `B + mean(±|X - B|)`. Scouts, chosen at random, instead move to
    `B + Q |X - B|`, or to `X + K |X - W| / (f(X) - f(W))` if they are the best, with K in [-1, 1].

    The original scores agents between these phases. Here all move at once, so an iteration costs as many evaluations
    as any other optimiser's.
    """

    producer_fraction: float = 0.2
    scout_fraction: float = 0.1
    safety_threshold: float = 0.8
    """The probability that an iteration has no alarm."""
    decay_iterations: int = 100
    """T, which the original sets to the number of iterations."""

    def move(self, swarm: Swarm, progress: AnyArray, uniform: UniformSampler) -> Swarm:
        x, best = swarm.personal_best, swarm.leaders[0]
        xp = x.__array_namespace__()
        order = xp.argsort(swarm.personal_best_fitness, stable=True)
        ranks, worst = 1.0 + xp.argsort(order)[:, None], x[order[-1]]
        radii, angles, sign_samples, *agent_samples = uniform((6, *x.shape))
        step_sample, scout_sample, alarm_sample = (samples[:, :1] for samples in agent_samples)
        normals = xp.sqrt(-2 * xp.log1p(-radii)) * xp.cos(2 * xp.pi * angles)  # The Box-Muller transform.

        decay = xp.exp(-ranks / ((1 - step_sample) * self.decay_iterations))
        producers = xp.where(alarm_sample[0] < self.safety_threshold, x * decay, x + normals[:, :1])
        far_scroungers = normals[:, :1] * xp.exp(xp.minimum((worst - x) / ranks**2, MAX_EXPONENT))
        near_scroungers = best + (xp.where(sign_samples < 0.5, -1, 1) * abs(x - best)).mean(axis=1, keepdims=True)
        scroungers = xp.where(ranks > len(x) / 2, far_scroungers, near_scroungers)
        positions = xp.where(ranks <= max(1, round(self.producer_fraction * len(x))), producers, scroungers)

        best_fitness, worst_fitness = xp.nan_to_num(swarm.personal_best_fitness[order[xp.asarray([0, -1])]])
        escapes = x + (2 * step_sample - 1) * abs(x - worst) / (best_fitness - worst_fitness - EPSILON)
        scouts = xp.where(ranks > 1, best + normals * abs(x - best), escapes)
        return swarm.moved_to(xp.where(scout_sample < self.scout_fraction, scouts, positions))
