import math
from collections import Counter

import numpy as np
import pytest

from cloche import InputError
from cloche.swarm import OPTIMISERS, Dimension, Optimiser, Search, compiled, minimise

SWARM_NAMES = [name for name in OPTIMISERS if name != "random"]
OPTIMUM = np.array([31.0, -47.0, 12.0, 58.0, -23.0])
SPACE_1D = {"x": Dimension(-1, 1)}


def compute_sphere(x, optimum):
    return ((x - optimum) ** 2).sum(axis=-1)


def compute_rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (x[:, :-1] - 1) ** 2).sum(axis=1)


def find_best_fitness(function, optimiser, dimension_count, bound, **options):
    search = Search({f"x{index}": Dimension(-bound, bound) for index in range(dimension_count)}, optimiser, **options)
    while not search.done:
        search.tell(function(np.array([list(candidate.values()) for candidate in search.ask()])))
    return search.best_fitness


@pytest.mark.parametrize("name", SWARM_NAMES)
def test_swarms_beat_random_search_away_from_the_origin(name):
    def compute_median_fitness(optimiser):
        fitness = [
            find_best_fitness(lambda x: compute_sphere(x, OPTIMUM), optimiser, 5, 100, iterations=200, seed=seed)
            for seed in range(5)
        ]
        return np.median(fitness)

    assert compute_median_fitness(name) < compute_median_fitness("random") / 3


@pytest.mark.parametrize("name", SWARM_NAMES)
def test_compiled_search_converges_away_from_the_origin(name):
    def run_search(seed):
        low, high = [-100] * 2, [100] * 2
        return compiled.minimise(compute_sphere, low, high, name, data=OPTIMUM[:2], iterations=200, seed=seed)

    results = [run_search(seed) for seed in range(9)]
    # Random search with as many evaluations reaches about 1.5.
    assert np.median([result.history[-1] for result in results]) < 0.01
    assert compute_sphere(results[0].best, OPTIMUM[:2]) == pytest.approx(results[0].history[-1], rel=1e-3, abs=1e-6)
    assert (np.diff(results[0].history) <= 0).all()
    np.testing.assert_array_equal(run_search(0).history, results[0].history)


@pytest.mark.parametrize(("name", "max_fitness"), [("gwo", 1e-24), ("woa", 1e-30)])
def test_unshifted_sphere_converges_as_far_as_published(name, max_fitness):
    assert find_best_fitness(lambda x: compute_sphere(x, 0), name, 30, 100, iterations=500) < max_fitness


def test_gwo_reaches_the_rosenbrock_valley():
    assert find_best_fitness(compute_rosenbrock, "gwo", 30, 30, iterations=500) < 29


def test_integer_and_log_dimensions():
    space = {"units": Dimension(2, 100, integer=True), "rate": Dimension(1e-6, 1, log=True)}
    search = minimise(lambda units, rate: (units - 33) ** 2 + math.log10(rate / 1e-4) ** 2, space, "pso")
    assert search.best == {"units": 33, "rate": pytest.approx(1e-4, rel=0.01)}
    assert isinstance(search.best["units"], int)
    assert len(search.history) == 100


def test_first_population_is_uniform_over_integers_and_decades():
    space = {"n": Dimension(1, 3, integer=True), "rate": Dimension(1e-4, 1, log=True)}
    candidates = Search(space, population=3000).ask()
    assert Counter(candidate["n"] for candidate in candidates) == pytest.approx({1: 1000, 2: 1000, 3: 1000}, rel=0.1)
    assert np.mean([candidate["rate"] < 1e-2 for candidate in candidates]) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("name", OPTIMISERS)
def test_nan_is_never_best_and_a_seed_is_reproducible(name):
    def run_search(seed):
        return minimise(lambda x: math.nan if x < 0.2 else x, SPACE_1D, name, iterations=10, seed=seed)

    assert 0.2 <= run_search(0).best["x"] < 0.3
    assert run_search(0).history == run_search(0).history != run_search(1).history


def test_search_evaluates_its_start_and_stops_at_its_goal():
    assert minimise(lambda x: abs(x - 0.25), SPACE_1D, start=[{"x": 0.25}], goal=0).history == [0]
    low, high = [-100] * 5, [100] * 5
    result = compiled.minimise(compute_sphere, low, high, data=OPTIMUM, iterations=1, oversample=3, start=OPTIMUM)
    assert result.history.tolist() == [0]


def test_fitness_has_full_single_precision_on_a_gpu_too():
    matrix = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
    start = matrix[0].astype(float)

    def compute_max_error(vector, data):
        return abs(vector @ data[0] - data[1]).max()

    data = matrix, (start @ matrix).astype(np.float32)
    result = compiled.minimise(compute_max_error, [-9] * 64, [9] * 64, data=data, iterations=1, start=start)
    assert result.history[0] < 1e-4


@pytest.mark.parametrize(
    ("code", "text", "invalid_call"),
    [
        ("invalid_dimension_bounds", "not 1 and 0", lambda: Dimension(1, 0)),
        ("nonpositive_log_bound", "above 0, not 0", lambda: Dimension(0, 1, log=True)),
        ("fractional_integer_bounds", "not 0.5 and 3", lambda: Dimension(0.5, 3, integer=True)),
        ("empty_space", "at least one dimension", lambda: Search({})),
        ("not_a_dimension", "'x' as Dimension", lambda: Search({"x": (0, 1)})),
        ("incomplete_start", "a value for 'x'", lambda: Search(SPACE_1D, start=[{"y": 0}])),
        ("negative_seed", "not -1", lambda: Search(SPACE_1D, seed=-1)),
        ("no_finite_fitness", "finite fitness", lambda: Search(SPACE_1D).best),
        ("no_finite_fitness", "None", lambda: minimise(lambda x: None, SPACE_1D, iterations=2)),
        ("no_finite_fitness", "NaN", lambda: minimise(lambda x: math.nan, SPACE_1D, iterations=2)),
        ("no_finite_fitness", "NaN", lambda: compiled.minimise(compute_sphere, [-1], [1], data=math.nan, iterations=2)),
        ("invalid_bounds", "may exceed", lambda: compiled.minimise(compute_sphere, [1], [-1], data=0)),
        ("invalid_bounds_shape", "every dimension", lambda: compiled.minimise(compute_sphere, -1, 1, data=0)),
        ("negative_seed", "not -1", lambda: compiled.minimise(compute_sphere, [-1], [1], data=0, seed=-1)),
        ("invalid_start_shape", "needs 1", lambda: compiled.minimise(compute_sphere, [-1], [1], data=0, start=[0, 0])),
        ("unknown_optimiser", "'ants'. Choose one of: gwo, woa", lambda: Search(SPACE_1D, "ants")),
        ("invalid_budget", "not 0 and 100", lambda: Search(SPACE_1D, population=0)),
        ("wrong_fitness_count", "30 candidates", lambda: Search(SPACE_1D).tell([1.0])),
        ("search_finished", "`done`", lambda: minimise(lambda x: x, SPACE_1D, population=1, iterations=1).tell([0.0])),
    ],
)
def test_invalid_arguments_raise_a_specific_error(code, text, invalid_call):
    with pytest.raises(InputError, match=text) as caught:
        invalid_call()
    assert caught.value.code == f"swarm.{code}"


def test_each_sampler_call_of_a_compiled_move_gives_new_numbers():
    class RandomWalk(Optimiser):
        def move(self, swarm, progress, uniform):
            shape = swarm.positions.shape
            return swarm.moved_to(swarm.leaders[0] + uniform(shape) - uniform(shape))

    history = compiled.minimise(compute_sphere, [-100] * 2, [100] * 2, RandomWalk(), data=OPTIMUM[:2]).history
    assert history[-1] < history[0] / 100


def test_a_move_that_jax_cannot_trace_is_explained():
    class NumpyOnly(Optimiser):
        def move(self, swarm, progress, uniform):
            return swarm.moved_to(np.sin(swarm.positions))

    with pytest.raises(InputError, match="cannot compile the `move` of the optimiser numpyonly"):
        compiled.minimise(compute_sphere, [-1], [1], NumpyOnly(), data=0.0)


def test_parameters_outside_the_fields_are_refused_since_compiled_code_would_ignore_them():
    class Scaling(Optimiser):
        def __init__(self, factor):
            self.factor = factor

        def move(self, swarm, progress, uniform):
            return swarm.moved_to(self.factor * swarm.positions)

    with pytest.raises(InputError, match="frozen=True"):
        compiled.minimise(compute_sphere, [-1], [1], Scaling(0.5), data=0.0)
