"""The MLP, the RBF network and the ELM against scalar arithmetic, on NumPy and on JAX."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.polynomial import Chebyshev, HermiteE, Legendre

from cloche.networks import elm, mlp, rbf, readout
from cloche.networks.weight_search import CrossValidationLoss

RNG = np.random.default_rng(0)
X = RNG.random((6, 3))


@pytest.fixture(params=[np, jnp], ids=["numpy", "jax"])
def xp(request):
    return request.param


@pytest.mark.parametrize("output_count", [1, 2])
def test_rbf_is_a_weighted_sum_of_gaussians(xp, output_count):
    centres, widths, output = RNG.random((4, 3)), 0.3 + RNG.random(4), RNG.normal(size=(4, output_count))
    nodes = list(zip(centres, widths, output, strict=True))
    expected = [sum(w * math.exp(-(math.dist(x, c) ** 2) / (2 * s**2)) for c, s, w in nodes) for x in X]
    weights = {"centres": xp.array(centres), "widths": xp.array(widths), "output": xp.array(output)}
    np.testing.assert_allclose(rbf.compute_outputs(weights, xp.array(X)), expected, atol=1e-5)


def test_paper_mlp_applies_tanh_then_sigmoid(xp):
    w = mlp.init_weights(3, 5, 1, seed=0) | {"bias": RNG.normal(size=5), "offset": np.array([0.3])}
    sums = [0.3 + sum(w["output"][j, 0] * math.tanh(x @ w["input"][:, j] + w["bias"][j]) for j in range(5)) for x in X]
    expected = [[1 / (1 + math.exp(-total))] for total in sums]
    np.testing.assert_allclose(mlp.compute_sigmoid_outputs(w, xp.array(X)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("basis", "compute_node"),
    [
        ("fourier", lambda n, z: math.cos(n * math.pi * z)),
        ("chebyshev", lambda n, z: Chebyshev.basis(n)(z)),
        ("legendre", lambda n, z: Legendre.basis(n)(z)),
        ("hermite", lambda n, z: HermiteE.basis(n)(z) / math.sqrt(math.factorial(n))),
    ],
)
def test_elm_bases(xp, basis, compute_node):
    z = 2 * X - 1
    expected = [[compute_node(n, value) for value in row for n in range(1, 10)] for row in z]
    np.testing.assert_allclose(elm.compute_basis_activations(xp.array(z), basis, 9), expected, atol=1e-4)


def test_k_means_finds_separate_clusters():
    x = np.concatenate([RNG.normal(centre, 0.01, (100, 1)) for centre in (0, 5)])
    assert sorted(rbf.fit_kmeans_nodes(x, 2, seed=0)["centres"][:, 0]) == pytest.approx([0, 5], abs=0.01)


def test_readout_fits_a_signal_and_shrinks_noise():
    activations = RNG.normal(size=(300, 40))
    signal = readout.fit_weights(activations, 2 * activations[:, :1] + 3)
    assert [signal["output"][0, 0], signal["offset"][0]] == pytest.approx([2, 3], abs=1e-3)
    noise = readout.fit_weights(activations, RNG.normal(size=(300, 30)))
    assert readout.compute_outputs(noise, activations).std() < 0.1


def test_cross_validation_loss_scores_the_other_fold_without_lapack():
    x, y, vector = RNG.random((40, 3)), RNG.random((40, 2)), RNG.normal(size=16)
    activations = np.column_stack([np.tanh(x @ vector[:12].reshape(3, 4) + vector[12:]), np.ones(40)])
    errors = [
        activations[validation]
        @ np.linalg.solve(
            activations[training].T @ activations[training] + np.eye(5) / 2, activations[training].T @ y[training]
        )
        - y[validation]
        for training, validation in [(slice(20), slice(20, 40)), (slice(20, 40), slice(20))]
    ]
    loss = jax.jit(CrossValidationLoss(mlp.compute_activations, (("input", (3, 4)), ("bias", (4,))), power=1))
    assert loss(vector, (x, y, 0.5)) == pytest.approx(np.abs(errors).mean(), rel=1e-4)
    # Batched LAPACK calls can deadlock JAX's thread pool.
    assert "lapack" not in loss.lower(vector, (x, y, 0.5)).as_text()
