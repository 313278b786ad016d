"""The grey wolf optimiser, as Mao et al. (2023) use it: doi:10.13733/j.jcam.issn.2095-5553.2023.01.017."""

from dataclasses import dataclass

from cloche.swarm.optimiser import LEADER_COUNT, AnyArray, Optimiser, Swarm, UniformSampler


@dataclass(frozen=True)
class Gwo(Optimiser):
    """Each agent X moves to the mean of `L - A |C L - X|` over the three leaders L, even if its fitness gets worse.

    `A = a (2 r1 - 1)` and `C = 2 r2` are sampled for each agent, leader and dimension; `a` decreases from 2 to 0.
    """

    def move(self, swarm: Swarm, progress: AnyArray, uniform: UniformSampler) -> Swarm:
        r1, r2 = uniform((2, LEADER_COUNT, *swarm.positions.shape))
        step_scale = 2 * (1 - progress) * (2 * r1 - 1)
        leaders = swarm.leaders[:, None]
        return swarm.moved_to((leaders - step_scale * abs(2 * r2 * leaders - swarm.positions)).mean(axis=0))
