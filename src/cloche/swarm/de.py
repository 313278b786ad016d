"""Differential evolution, in the form DE/rand/1/bin of Storn and Price (1997)."""

from dataclasses import dataclass

from cloche.swarm.optimiser import AnyArray, Optimiser, Swarm, UniformSampler


@dataclass(frozen=True)
class De(Optimiser):
    """Each agent crosses its parent with the mutant `a + F (b - c)` of three other parents.

    The parents are the personal bests, so a trial replaces its parent only if it is better. With fewer than four
    agents, the three cannot all differ.
    """

    weight: float = 0.5
    """F."""
    crossover_rate: float = 0.9
    """The probability that a dimension comes from the mutant. One random dimension always does."""

    def move(self, swarm: Swarm, progress: AnyArray, uniform: UniformSampler) -> Swarm:
        parents = swarm.personal_best
        xp = parents.__array_namespace__()
        agent_count, dimension_count = parents.shape
        samples = uniform((agent_count, 1 + dimension_count + agent_count))
        forced_sample, crossover_samples, donor_samples = xp.split(samples, [1, 1 + dimension_count], axis=1)
        # Adding the identity sorts each agent last among its own donors.
        donors = xp.argsort(donor_samples + xp.eye(agent_count), axis=1)
        a, b, c = (parents[donors[:, rank % agent_count]] for rank in range(3))
        is_forced = xp.arange(dimension_count) == (forced_sample * dimension_count).astype(int)
        is_mutated = is_forced | (crossover_samples < self.crossover_rate)
        return swarm.moved_to(xp.where(is_mutated, a + self.weight * (b - c), parents))
