"""The whale optimisation algorithm, as Li and Dong use it in 基于WOA-RBF的温室温度预测研究."""

from dataclasses import dataclass

from cloche.swarm.optimiser import AnyArray, Optimiser, Swarm, UniformSampler


@dataclass(frozen=True)
class Woa(Optimiser):
    """With equal probability, each agent X encircles a reference position R or spirals round the best position B.

    Encircling is `R - A |C R - X|`, with `A = a (2 r1 - 1)`, `C = 2 r2` and `a` decreasing from 2 to 0. R is B while
    `|A| < 1`, and a random agent otherwise. The spiral is `B + |B - X| exp(b l) cos(2 pi l)`, with l in [-1, 1].
    Each random number is sampled once per agent and shared by its dimensions.
    """

    spiral: float = 1.0
    """The constant b."""

    def move(self, swarm: Swarm, progress: AnyArray, uniform: UniformSampler) -> Swarm:
        positions, best = swarm.positions, swarm.leaders[0]
        xp = positions.__array_namespace__()
        r1, r2, branch_sample, phase_sample, agent_sample = uniform((5, len(positions), 1))
        step_scale = 2 * (1 - progress) * (2 * r1 - 1)
        random_agents = positions[(agent_sample[:, 0] * len(positions)).astype(int)]
        references = xp.where(abs(step_scale) < 1, best, random_agents)
        encircling = references - step_scale * abs(2 * r2 * references - positions)
        phase = 2 * phase_sample - 1
        spiralling = best + abs(best - positions) * xp.exp(self.spiral * phase) * xp.cos(2 * xp.pi * phase)
        return swarm.moved_to(xp.where(branch_sample < 0.5, encircling, spiralling))
