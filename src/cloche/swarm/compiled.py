"""A whole search as one compiled JAX loop, for fitness functions that JAX can trace."""

from collections.abc import Callable, Hashable
from dataclasses import fields
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cloche.errors import InputError
from cloche.swarm.catalog import get_optimiser, get_optimiser_name
from cloche.swarm.optimiser import Optimiser, Swarm
from cloche.swarm.search import check_best_fitness, check_options


class SearchResult(NamedTuple):
    best: NDArray[np.float32]
    history: NDArray[np.float32]
    """The best fitness so far, after each iteration."""


def minimise(
    fitness: Callable[[jax.Array, Any], jax.Array],
    low: ArrayLike,
    high: ArrayLike,
    optimiser: str | Optimiser = "gwo",
    *,
    data: Any = None,
    population: int = 30,
    iterations: int = 100,
    seed: int = 0,
    oversample: int = 1,
    start: ArrayLike | None = None,
) -> SearchResult:
    """Find the vector between `low` and `high` that minimises `fitness(vector, data)`.

    The first population is the best of `oversample * population` random vectors, of which the first are replaced by
    the rows of `start`. Pass arrays through `data`, not in a closure: the loop is compiled once for each function and
    set of shapes.
    """
    check_options(min(population, oversample), iterations, seed)
    low, high = np.asarray(low, np.float32), np.asarray(high, np.float32)
    if low.ndim != 1 or not low.size or low.shape != high.shape:
        raise InputError("swarm.invalid_bounds_shape")
    if not (np.isfinite(low) & np.isfinite(high) & (low <= high)).all():
        raise InputError("swarm.invalid_bounds")
    optimiser = get_optimiser(optimiser)
    # Compiled code is cached by the optimiser's hash, which covers only the fields of a frozen dataclass.
    if not isinstance(optimiser, Hashable) or vars(optimiser).keys() - {field.name for field in fields(optimiser)}:
        raise InputError("swarm.unhashable_optimiser", name=get_optimiser_name(optimiser))
    rng = np.random.default_rng(seed)
    positions = rng.uniform(low, high, (population * oversample, len(low))).astype(np.float32)
    if start is not None:
        start_positions = np.atleast_2d(start)[: len(positions)]
        if start_positions.shape[1:] != low.shape:
            raise InputError("swarm.invalid_start_shape", count=len(low))
        positions[: len(start_positions)] = start_positions.clip(low, high)
    key = rng.integers(2**32, size=2, dtype=np.uint32)
    # A GPU's default matmul keeps three significant digits: too few to solve equations or expand a square.
    with jax.default_matmul_precision("highest"):
        best, history = _run_search(fitness, optimiser, population, iterations, positions, low, high, key, data)
    result = SearchResult(np.asarray(best), np.asarray(history))
    check_best_fitness(result.history[-1])
    return result


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _run_search(
    fitness: Callable[[jax.Array, Any], jax.Array],
    optimiser: Optimiser,
    population: int,
    iterations: int,
    positions: jax.Array,
    low: jax.Array,
    high: jax.Array,
    key: jax.Array,
    data: Any,
) -> tuple[jax.Array, jax.Array]:
    score_positions: Callable[[Any], Any] = jax.vmap(lambda position: fitness(position, data))

    def run_iteration(swarm: Swarm, inputs: tuple[jax.Array, jax.Array]) -> tuple[Swarm, jax.Array]:
        progress, key = inputs
        swarm = swarm.record_fitness(score_positions(swarm.positions))
        return _trace_move(optimiser, swarm, progress, key), swarm.leader_fitness[0]

    if len(positions) > population:
        positions = positions[jnp.argsort(score_positions(positions))[:population]]
    keys = jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32"), iterations)
    initial_swarm = Swarm.from_positions(positions, low, high)
    swarm, history = jax.lax.scan(run_iteration, initial_swarm, (jnp.arange(iterations) / iterations, keys))
    return swarm.leaders[0], history


def _trace_move(optimiser: Optimiser, swarm: Swarm, progress: jax.Array, key: jax.Array) -> Swarm:
    # A JAX key always gives the same numbers, so each further call within a move derives its own.
    keys = (jax.random.fold_in(key, index) if index else key for index in count())
    try:
        return optimiser.move(swarm, progress, lambda shape: jax.random.uniform(next(keys), shape))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError("swarm.untraceable_move", name=get_optimiser_name(optimiser)) from error
