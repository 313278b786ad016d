"""Training many recurrent networks on one dataset: LSTMs vectorised on a GPU, and any in worker processes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cloche import parallel
from cloche.networks.data import Dataset
from cloche.networks.recurrent import (
    LSTM,
    Architecture,
    apply_lstm,
    get_padded_size,
    init_lstm,
    select_active_lstm_weights,
)
from cloche.networks.runtime import get_gpu_name
from cloche.networks.training import TrainingConfig, TrainingResult, fit_network, fit_vectorised

OVERHEAD_UNITS = 40
"""An epoch's time is roughly proportional to `(OVERHEAD_UNITS + hidden size)²`."""


class Trial(NamedTuple):
    hidden_size: int
    config: TrainingConfig


@dataclass(frozen=True, eq=False)
class Population:
    """What the trials of one search share. A trial's result does not depend on the other trials."""

    training: Dataset
    validation: Dataset | None
    seed: int
    size: int = 1
    max_hidden_size: int = 1
    """On a GPU, every call is padded to `size` networks of this many units, so that all share compiled code."""
    prune_inactive: bool = False
    """On a CPU, whether to skip the inactive units (see `pruning`). That saves time only in long runs."""
    architecture: Architecture = LSTM

    def fit(self, trials: Sequence[Trial]) -> Iterator[tuple[int, TrainingResult]]:
        """Yield each trial's index and result as it finishes."""
        is_vectorised = trials and self.architecture == LSTM and get_search_gpu_name()
        return self.fit_vectorised(trials) if is_vectorised else self.fit_in_workers(trials)

    def fit_in_workers(self, trials: Sequence[Trial]) -> Iterator[tuple[int, TrainingResult]]:
        order = _order_trials(trials)
        for rank, result in parallel.map_unordered(self._fit_trial, [trials[index] for index in order]):
            yield order[rank], result

    def fit_vectorised(self, trials: Sequence[Trial]) -> Iterator[tuple[int, TrainingResult]]:
        padded_size = max(self.max_hidden_size, *(trial.hidden_size for trial in trials))
        x, y = self.training
        padding_trial = Trial(1, replace(trials[0].config, epochs=0))
        padded_trials = [*trials, *[padding_trial] * (self.size - len(trials))]
        weights = [
            init_lstm(x.shape[-1], trial.hidden_size, y.shape[-1], self.seed, padded_size) for trial in padded_trials
        ]
        configs = [trial.config for trial in padded_trials]
        for index, result in fit_vectorised(apply_lstm, weights, configs, self.training, self.validation, self.seed):
            if index < len(trials):
                yield index, result

    def _fit_trial(self, trial: Trial) -> TrainingResult:
        x = np.concatenate([dataset.x for dataset in (self.training, self.validation) if dataset])
        is_pruned = self.prune_inactive and self.architecture == LSTM
        select_active = partial(select_active_lstm_weights, x) if is_pruned else None
        network, init_weights = self.architecture
        weights = init_weights(x.shape[-1], trial.hidden_size, self.training.y.shape[-1], self.seed)
        return fit_network(network, weights, trial.config, self.training, self.validation, self.seed, select_active)


def get_search_gpu_name() -> str | None:
    """Return the GPU that populations train on, or None if there is none or a cluster is in use."""
    return None if parallel.is_remote() else get_gpu_name()


def _order_trials(trials: Sequence[Trial]) -> list[int]:
    """Return the indices of `trials` in the order in which to start them.

    One trial of each padded size comes first, so that no two workers compile the same code. The rest follow by
    decreasing cost, so that the workers finish together.
    """
    sizes = [get_padded_size(trial.hidden_size) for trial in trials]
    costs = [trial.config.epochs * (OVERHEAD_UNITS + size) ** 2 for trial, size in zip(trials, sizes, strict=True)]
    by_cost = sorted(range(len(trials)), key=lambda index: -costs[index])
    costliest_of_size = {sizes[index]: index for index in reversed(by_cost)}.values()
    return sorted(by_cost, key=lambda index: index not in costliest_of_size)
