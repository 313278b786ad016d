"""One update of each optimiser against scalar arithmetic, on NumPy and on JAX."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

from cloche.swarm import OPTIMISERS, CurvedInertia, De, Ga, Gwo, LinearInertia, Pso, RandomSearch, Ssa, Woa
from cloche.swarm.optimiser import Swarm

POSITIONS = [[1.0, -2.0], [3.0, 4.0], [-4.0, 0.5], [2.0, 2.0]]
FITNESS = [2.0, 0.5, math.nan, 1.0]
LEADERS = [POSITIONS[1], POSITIONS[3], POSITIONS[0]]


@pytest.fixture(params=[np, jnp], ids=["numpy", "jax"])
def xp(request):
    return request.param


@pytest.fixture
def swarm(xp):
    swarm = Swarm.from_positions(xp.array(POSITIONS), xp.full(2, -5.0), xp.full(2, 5.0))
    return swarm.record_fitness(xp.array(FITNESS))


def clip_to_bounds(x):
    return min(max(x, -5), 5)


def test_leaders_are_the_three_best_so_far_and_nan_is_worst(swarm, xp):
    assert swarm.leaders.tolist() == LEADERS
    updated = swarm.moved_to(xp.zeros((4, 2))).record_fitness(xp.array([9.0, math.nan, 0.75, 9.0]))
    assert updated.leaders.tolist() == [[3, 4], [0, 0], [2, 2]]
    assert updated.personal_best.tolist() == [[1, -2], [3, 4], [0, 0], [2, 2]]


def test_gwo_moves_to_the_mean_over_the_three_leaders(swarm, xp):
    r = np.random.default_rng(1).random((2, 3, 4, 2))
    a = 1.5
    expected = np.zeros((4, 2))
    for agent, d in np.ndindex(4, 2):
        terms = [
            leader[d] - (2 * a * r[0, k, agent, d] - a) * abs(2 * r[1, k, agent, d] * leader[d] - POSITIONS[agent][d])
            for k, leader in enumerate(LEADERS)
        ]
        expected[agent, d] = clip_to_bounds(sum(terms) / 3)
    moved = Gwo().move(swarm, 0.25, lambda shape: xp.array(r).reshape(shape))
    np.testing.assert_allclose(moved.positions, expected, atol=1e-5)


def test_woa_encircles_explores_and_spirals(swarm, xp):
    r1, r2 = [0.6, 0.9, 0.0, 0.0], [0.25, 0.5, 0.0, 0.0]
    branch, phase, agent = [0.1, 0.4, 0.5, 0.9], [0.0, 0.0, 0.25, 0.5], [0.6, 0.1, 0.0, 0.0]
    moved = Woa().move(swarm, 0.25, lambda shape: xp.array([r1, r2, branch, phase, agent]).reshape(shape))
    expected = [
        [3 - 0.3 * 0.5, 4 - 0.3 * 4],  # A = 0.3, C = 0.5: the reference is the best position, (3, 4)
        [1 - 1.2 * 2, -5],  # A = 1.2, C = 1: the reference is agent 0; clipped from -9.2
        [3 - 7 * math.exp(-0.5), 4 - 3.5 * math.exp(-0.5)],  # l = -0.5
        [3 + 1, 5],  # l = 0; clipped from 6
    ]
    np.testing.assert_allclose(moved.positions, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("inertia", "w"),
    [(LinearInertia(), 0.675), (CurvedInertia(), 0.4 + 0.55 * math.exp(-1.2375)), (lambda progress: 0.1, 0.1)],
)
def test_pso_accelerates_towards_the_personal_and_global_best(swarm, xp, inertia, w):
    rng = np.random.default_rng(2)
    r, v, x = rng.random((2, 4, 2)) / 4, rng.uniform(-1, 1, (4, 2)), rng.uniform(-5, 5, (4, 2))
    velocities = np.zeros((4, 2))
    for i, d in np.ndindex(4, 2):
        acceleration = 2 * r[0, i, d] * (POSITIONS[i][d] - x[i, d]) + 2 * r[1, i, d] * (LEADERS[0][d] - x[i, d])
        velocities[i, d] = min(max(w * v[i, d] + acceleration, -1), 1)
    assert 0 < (abs(velocities) == 1).sum() < velocities.size
    swarm = swarm._replace(positions=xp.array(x), velocities=xp.array(v))
    moved = Pso(inertia).move(swarm, 0.5, lambda shape: xp.array(r).reshape(shape))
    np.testing.assert_allclose(moved.velocities, velocities, atol=1e-5)
    np.testing.assert_allclose(moved.positions, np.vectorize(clip_to_bounds, otypes=[float])(x + velocities), atol=1e-5)


def test_curved_inertia_matches_the_papers_description():
    assert CurvedInertia()(0) == pytest.approx(0.95)
    assert CurvedInertia()(1) == pytest.approx(0.40, abs=0.005)
    assert CurvedInertia(0.9)(0.5) < LinearInertia()(0.5) < CurvedInertia(0.1)(0.5)
    assert CurvedInertia(0.1)(1) > 0.7


def test_random_search_ignores_the_leaders(swarm, xp):
    moved = RandomSearch().move(swarm, 0.5, lambda shape: xp.full(shape, 0.25))
    assert moved.positions.tolist() == [[-2.5, -2.5]] * 4


def test_de_crosses_each_parent_with_a_mutant_of_three_others(swarm, xp):
    # Each row: the forced dimension, two crossover samples, and a sort key for each donor.
    samples = [
        [0.0, 0.5, 0.5, 0.0, 0.1, 0.2, 0.3],
        [0.0, 0.95, 0.95, 0.3, 0.0, 0.2, 0.1],
        [0.9, 0.95, 0.95, 0.1, 0.2, 0.0, 0.3],
        [0.0, 0.5, 0.5, 0.3, 0.2, 0.1, 0.0],
    ]
    moved = De().move(swarm.moved_to(xp.zeros((4, 2))), 0.5, lambda shape: xp.array(samples).reshape(shape))
    expected = [
        [3 + (-4 - 2) / 2, 4 + (0.5 - 2) / 2],  # Donors 1, 2 and 3.
        [2 + (-4 - 1) / 2, 4],  # Donors 3, 2 and 0, in the forced dimension only.
        [-4, -2 + (4 - 2) / 2],
        [-4 + (3 - 1) / 2, 0.5 + (4 + 2) / 2],
    ]
    np.testing.assert_allclose(moved.positions, expected, atol=1e-5)


def test_ga_blends_two_tournament_winners_and_mutates(swarm, xp):
    samples = np.full((7, 4, 2), 0.75)
    samples[:4] = np.array([0.1, 0.6, 0.3, 0.9])[:, None, None]  # Agent 0 loses to 1, and agent 2 to 3.
    samples[4, 1], samples[5, 2, 1] = 0.0, 0.05
    moved = Ga().move(swarm, 0.5, lambda shape: xp.array(samples).reshape(shape))
    np.testing.assert_allclose(moved.positions, [[2, 2], [3.5, 5], [2, 2.5], [2, 2]], atol=1e-5)


@pytest.mark.parametrize(
    ("alarm_sample", "scout_sample", "expected"),
    [
        (0.5, 0.5, [[-math.exp(-5 / 9), -math.exp(2.5 / 9)], [3 * math.exp(-0.04), 4 * math.exp(-0.04)], [-1, -1]]),
        (0.9, 0.5, [[-math.exp(-5 / 9), -math.exp(2.5 / 9)], [3 - 1, 4 - 1], [-1, -1]]),
        (0.5, 0.0, [[3 - 2, 4 - 6], [3 - 0.5 * 7 / 3.5, 4 - 0.5 * 3.5 / 3.5], [3 - 7, 4 - 3.5]]),
    ],
)
def test_ssa_moves_producers_scroungers_and_scouts(swarm, xp, alarm_sample, scout_sample, expected):
    swarm = swarm._replace(personal_best_fitness=xp.array([2.0, 0.5, 4.0, 1.0]))
    # The first two samples give Q = -1, and the fourth gives r = 0.25 and K = 0.5.
    samples = (
        np.ones((6, 4, 2)) * np.array([1 - math.exp(-0.5), 0.5, 0.9, 0.75, scout_sample, alarm_sample])[:, None, None]
    )
    moved = Ssa().move(swarm, 0.5, lambda shape: xp.array(samples).reshape(shape))
    second_ranked = [3 + 1.5, 5] if scout_sample else [3 - 1, 4 - 2]
    np.testing.assert_allclose(moved.positions, [*expected, second_ranked], atol=1e-5)


@pytest.mark.parametrize("name", OPTIMISERS)
@pytest.mark.parametrize("agent_count", [1, 2, 3])
@pytest.mark.parametrize("fitness", [1.0, math.nan])
def test_small_swarms_with_equal_fitness_stay_within_the_bounds(name, agent_count, fitness):
    rng = np.random.default_rng(0)
    swarm = Swarm.from_positions(np.array(POSITIONS[:agent_count]), np.full(2, -5.0), np.full(2, 5.0))
    for _ in range(30):
        swarm = OPTIMISERS[name].move(swarm.record_fitness(np.full(agent_count, fitness)), 0.5, rng.random)
        assert (abs(swarm.positions) <= 5).all()
