"""The compiled part of training: one chunk of epochs, for one network or for several under `vmap`.

Epoch counts, learning rates, stopping criteria and the number of samples are traced arguments, so the code compiles
once for each network shape.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from cloche.networks.data import AnyArray, Network, Weights

UPDATE_RULES = frozendict(adam=optax.scale_by_adam(eps=1e-7), sgd=optax.identity())
LOSSES: frozendict[str, Callable[[jax.Array], jax.Array]] = frozendict(squared=jnp.square, absolute=jnp.abs)


class BestEpoch(NamedTuple):
    """The epoch with the lowest validation loss so far."""

    epoch: AnyArray
    loss: AnyArray
    weights: Weights


class TrainingState(NamedTuple):
    weights: Weights
    optimiser_state: Any
    epoch: AnyArray
    """The number of completed epochs."""
    best: BestEpoch
    stopped: AnyArray
    """Whether a stopping criterion was met."""


class Batches(NamedTuple):
    """Samples followed by padding rows, whose `y` is NaN."""

    x: AnyArray
    y: AnyArray
    row_indices: AnyArray
    """The unshuffled rows, shaped (batch, sample)."""
    nonempty_count: AnyArray | None
    """The number of batches that contain samples. None if all do: a loop of dynamic length is slow on a GPU."""

    def fold[Carry](self, process_batch: Callable[[jax.Array, Carry], Carry], initial: Carry) -> Carry:
        """Thread a value through `process_batch(batch_index, value)` for each non-empty batch."""
        batch_count = len(self.row_indices) if self.nonempty_count is None else self.nonempty_count
        result: Carry = jax.lax.fori_loop(0, batch_count, process_batch, initial)
        return result


class ChunkSchedule(NamedTuple):
    """The values of a `TrainingConfig` for one chunk. The first two have an entry for each of its epochs."""

    learning_rates: AnyArray
    loss_thresholds: AnyArray
    max_epochs: AnyArray
    early_stopping_epochs: AnyArray
    target_loss: AnyArray


def run_epochs(
    network: Network,
    update_rule: str,
    loss: str,
    states: TrainingState,
    schedules: ChunkSchedule,
    shuffled_rows: jax.Array,
    training: Batches,
    validation: Batches | None,
) -> tuple[TrainingState, jax.Array]:
    """Train each network for the epochs in `shuffled_rows`, shaped (epoch, batch, sample), or until it stops.

    Every array in `states` and `schedules` has a leading network axis. Returns the new states, and the training and
    validation losses shaped (network, epoch, 2). The first three arguments are static under `jax.jit`.
    """

    def compute_batch_loss(weights: Weights, batches: Batches, rows: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the mean loss, and its (sum, count) for accumulating over batches."""
        x, y = (values.take(rows, axis=0, mode="clip") for values in (batches.x, batches.y))
        observed = ~jnp.isnan(y)
        total, count = LOSSES[loss](jnp.where(observed, network(weights, x) - y, 0)).sum(), observed.sum(dtype=y.dtype)
        return total / jnp.maximum(count, 1), jnp.stack([total, count])

    def train_epoch(state: TrainingState, rows: jax.Array, learning_rate: jax.Array) -> tuple[Any, Any, jax.Array]:
        def train_batch(index: jax.Array, carry: tuple[Any, Any, jax.Array]) -> tuple[Any, Any, jax.Array]:
            weights, optimiser_state, sums = carry
            gradient, batch_sums = jax.grad(compute_batch_loss, has_aux=True)(weights, training, rows[index])
            updates, optimiser_state = UPDATE_RULES[update_rule].update(gradient, optimiser_state)
            weights = jax.tree.map(lambda values, update: values - learning_rate * update, weights, updates)
            return weights, optimiser_state, sums + batch_sums

        initial: tuple[Any, Any, jax.Array] = state.weights, state.optimiser_state, jnp.zeros(2)
        weights, optimiser_state, sums = training.fold(train_batch, initial)
        return weights, optimiser_state, sums[0] / sums[1]

    def compute_validation_loss(weights: Weights, batches: Batches | None, training_loss: jax.Array) -> jax.Array:
        """Return the mean loss on `batches`, or `training_loss` if they have no observed output."""
        if batches is None:
            return training_loss

        def add_batch(index: jax.Array, sums: jax.Array) -> jax.Array:
            return sums + compute_batch_loss(weights, batches, batches.row_indices[index])[1]

        total, count = batches.fold(add_batch, jnp.zeros(2))
        return jnp.where(count > 0, total / count, training_loss)

    def train_network(state: TrainingState, schedule: ChunkSchedule) -> tuple[TrainingState, jax.Array]:
        def should_continue(carry: tuple[Any, TrainingState, jax.Array]) -> Any:
            index, state, _ = carry
            return (index < len(shuffled_rows)) & (state.epoch < schedule.max_epochs) & ~state.stopped

        def run_epoch(carry: tuple[Any, TrainingState, jax.Array]) -> tuple[Any, TrainingState, jax.Array]:
            index, state, losses = carry
            learning_rate = schedule.learning_rates[index]
            weights, optimiser_state, training_loss = train_epoch(state, shuffled_rows[index], learning_rate)
            epoch = state.epoch + 1
            validation_loss = compute_validation_loss(weights, validation, training_loss)
            improved = validation_loss < state.best.loss
            best = jax.tree.map(partial(jnp.where, improved), BestEpoch(epoch, validation_loss, weights), state.best)
            stopped = (
                (epoch - best.epoch >= schedule.early_stopping_epochs)
                | (training_loss <= schedule.target_loss)
                | (best.loss > schedule.loss_thresholds[index])
                | ~jnp.isfinite(training_loss)
            )
            state = TrainingState(weights, optimiser_state, epoch, best, stopped)
            return index + 1, state, losses.at[index].set(jnp.stack([training_loss, validation_loss]))

        return jax.lax.while_loop(should_continue, run_epoch, (0, state, jnp.zeros((len(shuffled_rows), 2))))[1:]

    if len(states.epoch) > 1:
        return jax.vmap(train_network)(states, schedules)
    # Batched matrix products do not use the CPU's fastest kernels, even for a batch of one.
    state, schedule = jax.tree.map(lambda leaf: leaf[0], (states, schedules))
    result: tuple[TrainingState, jax.Array] = jax.tree.map(lambda leaf: leaf[None], train_network(state, schedule))
    return result
