"""Blending the outlooks of several members, with a weight for each member and lead."""

from collections.abc import Sequence

import numpy as np

from cloche.arrays import Array
from cloche.models.calibration.intervals import get_pooled_leads
from cloche.models.contract import Outlook

CANDIDATE_WEIGHTS = np.linspace(0, 1, 21)
EQUAL_WEIGHT_PENALTY = 0.25
"""Held-out days are few, so the squared distance from equal weights is added to the relative error with this factor."""


def blend_outlooks(outlooks: Sequence[Outlook], weights: Array) -> Outlook:
    """Return the weighted mean of `outlooks`, with `weights` (member, step)."""
    return Outlook(
        *(np.einsum("ms,m...st->...st", weights, np.stack(arrays)) for arrays in zip(*outlooks, strict=True))
    )


def fit_blend_weights(centers: Sequence[Array], measured: Array) -> Array:
    """Return (member, step) weights that sum to 1 and reduce the absolute error of `centers` (start, step, target).

    Members are added one at a time: each is weighed against the blend of those before it.
    """
    weights, blended = np.ones((1, measured.shape[1])), centers[0]
    for index, center in enumerate(centers[1:], start=1):
        retained = _fit_pair_weight(blended, center, measured, prior_weight=index / (index + 1))
        weights = np.vstack([weights * retained, 1 - retained])
        blended = retained[:, None] * blended + (1 - retained[:, None]) * center
    return weights


def _fit_pair_weight(first: Array, second: Array, measured: Array, prior_weight: float) -> Array:
    """Return (step): the weight of `first` in a blend with `second`, by grid search, smoothed over the leads."""
    losses = np.stack(
        [np.nansum(abs(weight * first + (1 - weight) * second - measured), axis=0) for weight in CANDIDATE_WEIGHTS]
    )
    penalties = EQUAL_WEIGHT_PENALTY * (CANDIDATE_WEIGHTS - prior_weight) ** 2
    leads = range(measured.shape[1])
    best_weights = np.empty(len(leads))
    for lead in leads:
        pooled_losses = losses[:, get_pooled_leads(lead)].sum(axis=1) + 1e-9
        # Each target's loss is divided by its mean, so that its unit does not matter.
        relative_losses = (pooled_losses / pooled_losses.mean(axis=0)).mean(axis=1)
        best_weights[lead] = CANDIDATE_WEIGHTS[np.argmin(relative_losses + penalties)]
    return np.array([best_weights[get_pooled_leads(lead)].mean() for lead in leads])
