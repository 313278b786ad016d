"""Hidden layers of extreme learning machines. They are fixed: only the output weights are fitted.

The orthogonal bases follow Zou, Zhang, Yao and He (2015), doi:10.11975/j.issn.1002-6819.2015.24.029.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from cloche.networks.data import AnyArray, Weights
from cloche.networks.mlp import apply_sigmoid

Basis = Literal["fourier", "chebyshev", "legendre", "hermite"]

RECURRENCES: frozendict[str, Callable[[int, AnyArray, AnyArray, AnyArray], AnyArray]] = frozendict(
    chebyshev=lambda n, z, current, previous: 2 * z * current - previous,
    legendre=lambda n, z, current, previous: ((2 * n + 1) * z * current - n * previous) / (n + 1),
    hermite=lambda n, z, current, previous: (z * current - math.sqrt(n) * previous) / math.sqrt(n + 1),
)
"""The polynomial of degree n + 1 at z, from those of degrees n and n - 1. The Hermite polynomials are orthonormal."""


def compute_basis_activations(z: AnyArray, basis: Basis, node_count: int) -> AnyArray:
    """Evaluate `cos(l pi z)`, or the polynomial of degree l, for l from 1 to `node_count`.

    Returns an array shaped (sample, column of `z` * node). Polynomials diverge outside [-1, 1], so `z` is clipped.
    """
    xp = z.__array_namespace__()
    z = xp.cos(xp.pi * z) if basis == "fourier" else z.clip(-1, 1)
    # cos(l t) is the Chebyshev polynomial of cos(t).
    compute_next_term = RECURRENCES["chebyshev" if basis == "fourier" else basis]
    terms = [xp.ones_like(z), z]
    for degree in range(1, node_count):
        terms.append(compute_next_term(degree, z, terms[-1], terms[-2]))
    return xp.stack(terms[1:], axis=-1).reshape(len(z), -1)


def init_random_weights(feature_count: int, node_count: int, seed: int) -> dict[str, AnyArray]:
    """Return the classic ELM's input weights and biases, uniform in [-1, 1]."""
    rng = np.random.default_rng(seed)
    return {"input": rng.uniform(-1, 1, (feature_count, node_count)), "bias": rng.uniform(-1, 1, node_count)}


def compute_random_activations(weights: Weights, x: AnyArray) -> AnyArray:
    return apply_sigmoid(x @ weights["input"] + weights["bias"])
