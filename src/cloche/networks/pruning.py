"""Temporary pruning: cutting a single network's training state down to its active units, and merging it back.

A unit whose ReLU is zero for every sample affects no output and receives no gradient. Training leaves about half of a
wide LSTM's units so, and omitting them saves their arithmetic.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax

from cloche.networks.data import Weights
from cloche.networks.epochs import TrainingState

type WeightIndices = Mapping[str, Any]
"""A NumPy index into each weight array. Together they select a subnetwork."""
type ActiveWeightSelector = Callable[[Weights], WeightIndices]


def extract_subnetwork(state: TrainingState, indices: WeightIndices) -> TrainingState:
    """Return the state of the subnetwork: its weights, best weights and optimiser moments, and the same counters."""

    def extract_leaf(path: Any, values: Any) -> Any:
        name = _get_weight_name(path)
        return values if name is None else values[0][indices[name]][None]

    substate: TrainingState = jax.tree.map_with_path(extract_leaf, jax.device_get(state))
    return substate


def merge_subnetwork(state: TrainingState, substate: TrainingState, indices: WeightIndices) -> TrainingState:
    """Write the trained `substate` back into the `state` that it was extracted from."""

    def merge_leaf(path: Any, values: Any, subvalues: Any) -> Any:
        if (name := _get_weight_name(path)) is None:
            return subvalues
        values = values.copy()
        values[0][indices[name]] = subvalues[0]
        return values

    state, substate = jax.device_get((state, substate))
    if substate.best.epoch > state.best.epoch:
        # The pruned weights were frozen during the new best epoch, so their current values belong to it.
        state = state._replace(best=state.best._replace(weights=state.weights))
    merged: TrainingState = jax.tree.map_with_path(merge_leaf, state, substate)
    return merged


def _get_weight_name(path: Any) -> str | None:
    """Return the weight array that the state's leaf at `path` is shaped like, or None for a counter or a loss."""
    return path[-1].key if isinstance(path[-1], jax.tree_util.DictKey) else None
