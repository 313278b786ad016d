"""A radial basis function network: `y = sum of w exp(-|x - c|² / (2 s²))` over nodes with centre c and width s."""

import numpy as np
lazy from scipy.cluster.vq import kmeans

from cloche.networks import readout
from cloche.networks.data import AnyArray, Weights, compute_rms_radius, subsample_rows

MAX_KMEANS_ROWS = 4000


def fit_kmeans_nodes(x: AnyArray, node_count: int, seed: int) -> dict[str, AnyArray]:
    """Return centres from k-means, each with the RMS radius of `x` as its width."""
    samples = np.asarray(subsample_rows(x, MAX_KMEANS_ROWS), float)
    initial_centres = np.random.default_rng(seed).choice(samples, min(node_count, len(samples)), replace=False)
    centres, _ = kmeans(samples, initial_centres, thresh=1e-3)
    # k-means drops empty clusters, so centres are repeated to make up the count.
    centres = np.resize(centres, (node_count, x.shape[1]))
    return {"centres": centres, "widths": np.full(node_count, compute_rms_radius(samples))}


def compute_activations(weights: Weights, x: AnyArray) -> AnyArray:
    xp = x.__array_namespace__()
    centres, widths = weights["centres"], weights["widths"][:, None]
    # Expanding |x - c|² into -2 c·x + |x|² + |c|² makes all the exponents one matrix product.
    node_terms = xp.concat([-2 * centres, xp.ones_like(widths), (centres**2).sum(axis=1, keepdims=True)], axis=1)
    sample_terms = readout.append_intercept(xp.concat([x, (x**2).sum(axis=1, keepdims=True)], axis=1))
    return xp.exp(node_terms / (-2 * widths**2) @ sample_terms.T).T


def compute_outputs(weights: Weights, x: AnyArray) -> AnyArray:
    return readout.compute_outputs(weights, compute_activations(weights, x))
