"""A real-coded genetic algorithm: tournament selection, blend crossover (BLX-alpha) and uniform mutation."""

from dataclasses import dataclass

from cloche.swarm.optimiser import AnyArray, Optimiser, Swarm, UniformSampler


@dataclass(frozen=True)
class Ga(Optimiser):
    """Each child blends two parents, each the better of two random personal bests.

    A child replaces its agent's personal best only if it is better, so the best solution is never lost.
    """

    blend_margin: float = 0.5
    """Alpha: how far a gene may lie outside the interval between its parents, as a fraction of that interval."""
    mutation_rate: float = 0.2
    """The expected number of genes in a child that are resampled between the bounds."""

    def move(self, swarm: Swarm, progress: AnyArray, uniform: UniformSampler) -> Swarm:
        pool, fitness = swarm.personal_best, swarm.personal_best_fitness
        xp = pool.__array_namespace__()
        agent_count, dimension_count = pool.shape
        samples = uniform((7, *pool.shape))
        left, right = (samples[:4, :, 0] * agent_count).astype(int).reshape(2, 2, agent_count)
        first_parents, second_parents = pool[xp.where(fitness[left] <= fitness[right], left, right)]
        blend_samples, mutation_samples, gene_samples = samples[4:]
        blend = (1 + 2 * self.blend_margin) * blend_samples - self.blend_margin
        children = first_parents + blend * (second_parents - first_parents)
        mutants = swarm.low + gene_samples * (swarm.high - swarm.low)
        return swarm.moved_to(xp.where(mutation_samples < self.mutation_rate / dimension_count, mutants, children))
