"""Gradient training for every network.

Compiled code cannot be interrupted, so training runs in chunks of a few epochs (see `epochs`) and returns to Python
between them.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from cloche.arrays import Array, BoolArray
from cloche.messages import Message
from cloche.networks.data import Dataset, Network, Weights
from cloche.networks.epochs import UPDATE_RULES, Batches, BestEpoch, ChunkSchedule, TrainingState, run_epochs
from cloche.networks.pruning import ActiveWeightSelector, extract_subnetwork, merge_subnetwork
from cloche.networks.runtime import CPU_COMPILER_OPTIONS, enable_compilation_cache, get_gpu_name

logger = logging.getLogger(__name__)

ROWS_PER_CHUNK = 100_000
"""The approximate number of rows, padding included, that a chunk's epochs cover."""
MAX_EPOCHS_PER_CHUNK = 1000
MIN_PADDED_ROWS = 2**14
"""Samples are padded to this many rows, or the next power of two, so that logs of any length share compiled code."""
CHUNKS_PER_PRUNING = 3
"""Finding the active units costs nearly an epoch, so each selection is used for this many chunks."""
GPU_VALIDATION_BATCH_SIZE = 1024

enable_compilation_cache()


@dataclass(frozen=True)
class TrainingConfig:
    """Hyperparameters and stopping criteria. By default, every epoch runs and the last weights are returned."""

    epochs: int
    learning_rate: float
    batch_size: int | None = 32
    """None uses all samples as one batch."""
    update_rule: Literal["adam", "sgd"] = "adam"
    loss: Literal["squared", "absolute"] = "squared"
    cosine_decay: bool = False
    """Whether the learning rate decays to zero along half a cosine."""
    early_stopping_epochs: int | None = None
    """Stop after this many epochs without a lower validation loss, and return the best weights."""
    target_loss: float = -np.inf
    """Stop once an epoch's training loss is this low."""
    loss_thresholds: tuple[float, ...] = ()
    """Stop after epoch i + 1 if the best validation loss so far exceeds `loss_thresholds[i]`."""


class TrainingResult(NamedTuple):
    """The trained weights, and the mean losses of each epoch that ran."""

    weights: dict[str, Array]
    training_loss: Array
    validation_loss: Array
    """Equal to `training_loss` if there was no validation set."""


def fit_network(
    network: Network,
    weights: Weights,
    config: TrainingConfig,
    training: Dataset,
    validation: Dataset | None = None,
    seed: int = 0,
    select_active: ActiveWeightSelector | None = None,
) -> TrainingResult:
    """Train `network` from the initial `weights`. `seed` determines how the samples are shuffled.

    With `select_active`, every chunk after the first trains only the weights that it selects (see `pruning`).
    """
    trainer = _Trainer(network, [weights], [config], training, validation, seed)
    trainer.run_chunk()
    while not trainer.finished.all():
        if select_active is None:
            trainer.run_chunk()
        else:
            _run_pruned_chunks(trainer, select_active)
    return trainer.get_result(0)


def fit_vectorised(
    network: Network,
    weights: Sequence[Weights],
    configs: Sequence[TrainingConfig],
    training: Dataset,
    validation: Dataset | None = None,
    seed: int = 0,
) -> Iterator[tuple[int, TrainingResult]]:
    """Train several networks under `vmap`, each as `fit_network` would. This is faster only on a GPU.

    Yields each network's index and result as it finishes. All must have the same weight shapes, `batch_size`,
    `update_rule` and `loss`.
    """
    trainer = _Trainer(network, weights, configs, training, validation, seed)
    yielded = np.zeros(len(configs), bool)
    while not yielded.all():
        trainer.run_chunk()
        for index in np.flatnonzero(trainer.finished & ~yielded).tolist():
            yielded[index] = True
            yield index, trainer.get_result(index)


def predict_outputs(network: Network, weights: Weights, x: Array) -> Array:
    """Run the compiled forward pass in single precision."""
    return np.asarray(_apply_network(network, dict(weights), _to_float32(x)))


class _Trainer:
    """The training of one or more networks in progress. Every array of `state` has a leading network axis."""

    def __init__(
        self,
        network: Network,
        weights: Sequence[Weights],
        configs: Sequence[TrainingConfig],
        training: Dataset,
        validation: Dataset | None,
        seed: int,
    ) -> None:
        _log_gpu_once(get_gpu_name())
        self.network, self.configs = network, configs
        batch_size = configs[0].batch_size
        if len(configs) == 1:
            self.training = _build_padded_batches(training, batch_size)
            # With an empty validation set instead of none, a final fit reuses the code compiled for its search.
            empty = self.training._replace(nonempty_count=jax.device_put(np.int32(0)))
            self.validation: Batches | None = _build_padded_batches(validation, batch_size) if validation else empty
        else:
            self.training = _build_batches(training, batch_size)
            self.validation = _build_batches(validation, GPU_VALIDATION_BATCH_SIZE) if validation else None
        self.shuffles = _generate_shuffles(len(training.y), self.training.row_indices.shape, seed)
        self.state: TrainingState = _stack_trees([_init_state(initial, configs[0].update_rule) for initial in weights])
        self.next_epoch = 0
        self.chunk_losses: list[Array] = []

    @property
    def finished(self) -> BoolArray:
        """For each network, whether it has stopped early or run all its epochs."""
        completed = np.array([config.epochs <= self.next_epoch for config in self.configs])
        return np.asarray(np.asarray(self.state.stopped) | completed)

    def run_chunk(self) -> None:
        rows = next(self.shuffles)
        schedules = _stack_trees([_build_schedule(config, self.next_epoch, len(rows)) for config in self.configs])
        config = self.configs[0]
        self.state, losses = _jit_run_epochs()(
            self.network, config.update_rule, config.loss, self.state, schedules, rows, self.training, self.validation
        )
        self.chunk_losses.append(np.asarray(losses))
        self.next_epoch += len(rows)

    def get_result(self, index: int) -> TrainingResult:
        state = self.state
        weights = jax.device_get(state.best.weights if self.configs[index].early_stopping_epochs else state.weights)
        losses = np.concatenate(self.chunk_losses, axis=1)[index, : np.asarray(state.epoch)[index]]
        return TrainingResult({name: values[index] for name, values in weights.items()}, *losses.T)


def _run_pruned_chunks(trainer: _Trainer, select_active: ActiveWeightSelector) -> None:
    """Prune the trainer's single network, train it for up to `CHUNKS_PER_PRUNING` chunks, and restore its full size."""
    full_state = trainer.state
    indices = select_active({name: np.asarray(values)[0] for name, values in full_state.weights.items()})
    trainer.state = extract_subnetwork(full_state, indices)
    for _ in range(CHUNKS_PER_PRUNING):
        trainer.run_chunk()
        if trainer.finished.all():
            break
    trainer.state = merge_subnetwork(full_state, trainer.state, indices)


@cache
def _jit_run_epochs() -> Any:
    """Wrap `run_epochs` on first use, because the compiler options depend on the backend."""
    options = CPU_COMPILER_OPTIONS if jax.default_backend() == "cpu" else None
    return jax.jit(run_epochs, static_argnums=(0, 1, 2), compiler_options=options)


@partial(jax.jit, static_argnums=0)
def _apply_network(network: Network, weights: Weights, x: jax.Array) -> Any:
    return network(weights, x)


@cache
def _log_gpu_once(gpu_name: str | None) -> None:
    if gpu_name:
        logger.info(Message("published.training_on_gpu", name=gpu_name))


def _to_float32(values: Any) -> Array:
    return np.asarray(values, np.float32)


def _stack_trees(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _init_state(weights: Weights, update_rule: str) -> TrainingState:
    weights = jax.tree.map(_to_float32, dict(weights))
    # Calling `init` directly would compile a small program for each shape.
    shapes = jax.eval_shape(UPDATE_RULES[update_rule].init, weights)
    optimiser_state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    best = BestEpoch(np.int32(0), np.float32(np.inf), weights)
    return TrainingState(weights, optimiser_state, np.int32(0), best, np.False_)


def _build_schedule(config: TrainingConfig, first_epoch: int, epoch_count: int) -> ChunkSchedule:
    epochs = np.arange(first_epoch, first_epoch + epoch_count)
    decay = (1 + np.cos(np.pi * epochs / max(config.epochs, 1))) / 2 if config.cosine_decay else np.ones(epoch_count)
    return ChunkSchedule(
        learning_rates=_to_float32(config.learning_rate * decay),
        loss_thresholds=_to_float32(np.append(config.loss_thresholds, np.inf).take(epochs, mode="clip")),
        max_epochs=np.int32(config.epochs),
        early_stopping_epochs=np.int32(config.early_stopping_epochs or config.epochs + 1),
        target_loss=_to_float32(config.target_loss),
    )


def _build_batches(dataset: Dataset, batch_size: int | None, min_rows: int = 0) -> Batches:
    """Copy `dataset` to the device, padded to a whole number of batches.

    With `min_rows`, empty batches make up that many rows, and the number of non-empty ones is a traced value.
    """
    row_count = len(dataset.y)
    batch_size = min(batch_size or row_count, row_count)
    batch_count = math.ceil(max(row_count, min_rows) / batch_size)
    x = np.zeros((batch_count * batch_size, *dataset.x.shape[1:]), np.float32)
    y = np.full((batch_count * batch_size, *dataset.y.shape[1:]), np.nan, np.float32)
    x[:row_count], y[:row_count] = dataset
    row_indices = np.arange(len(y), dtype=np.int32).reshape(batch_count, batch_size)
    nonempty_count = np.int32(math.ceil(row_count / batch_size)) if min_rows else None
    batches: Batches = jax.device_put(Batches(x, y, row_indices, nonempty_count))
    return batches


def _build_padded_batches(dataset: Dataset, batch_size: int | None) -> Batches:
    """Pad with empty batches, which training skips. A dataset of one batch is not padded."""
    row_count = len(dataset.y)
    if not batch_size or batch_size >= row_count:
        return _build_batches(dataset, batch_size, row_count)
    return _build_batches(dataset, batch_size, max(MIN_PADDED_ROWS, 1 << row_count.bit_length()))


def _generate_shuffles(row_count: int, shape: tuple[int, int], seed: int) -> Iterator[Array]:
    """Yield each chunk's row indices, shaped (epoch, *`shape`). The padding after `row_count` stays at the end."""
    rng = np.random.default_rng(seed)
    batch_count, batch_size = shape
    epoch_count = int(np.clip(ROWS_PER_CHUNK // (batch_count * batch_size), 1, MAX_EPOCHS_PER_CHUNK))
    while True:
        rows = np.tile(np.arange(batch_count * batch_size, dtype=np.int32), (epoch_count, 1))
        if batch_count > 1:
            rows[:, :row_count] = rng.permuted(rows[:, :row_count], axis=1)
        yield rows.reshape(epoch_count, *shape)
