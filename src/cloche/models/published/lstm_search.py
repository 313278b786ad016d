"""GWO-LSTM's hyperparameter search: a swarm optimiser selects a network's size, learning rate and epochs."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cloche.arrays import Array
from cloche.messages import Message
from cloche.models.published.checkpoints import CheckpointStore
from cloche.networks.data import Dataset
from cloche.networks.population import Population, Trial
from cloche.networks.recurrent import LSTM, Architecture
from cloche.networks.training import TrainingConfig
from cloche.progress import track_progress
from cloche.swarm import Dimension, Optimiser, Search

logger = logging.getLogger(__name__)

type NetworkKey = tuple[int, float]
"""A hidden size and a learning rate. Candidates that share them differ only in where they stop."""

VALIDATION_FRACTION = 0.15
"""The fraction of the training samples on which recurrent networks are validated."""
VALIDATION_BLOCKS = 3
SMOOTHING_EPOCHS = 5
"""At a constant learning rate, the validation loss of one epoch is mostly noise, so fitness averages this many."""
ENSEMBLE_SIZE = 3
UNPADDED_SIZE_MULTIPLE = 8
"""Every size of a network other than an LSTM is compiled separately, so only multiples of this are tried."""
PAPER_SPACE = frozendict(
    hidden=Dimension(2, 100, integer=True),
    learning_rate=Dimension(1e-4, 1e-2),
    epochs=Dimension(20, 300, integer=True),
)
SURVIVAL_FRACTIONS = frozendict({5: 1 / 2, 10: 1 / 4, 20: 1 / 8, 40: 1 / 16, 80: 1 / 32})
"""Successive halving: to continue after this epoch, a candidate must rank in this best fraction of the earlier ones."""


class Hyperparameters(NamedTuple):
    hidden_size: int
    learning_rate: float
    epochs: int

    @property
    def network_key(self) -> NetworkKey:
        return self.hidden_size, self.learning_rate


class LstmSearchResult(NamedTuple):
    leaders: list[Hyperparameters]
    """Up to `ENSEMBLE_SIZE` distinct networks with finite fitness, the best first."""
    loss: float
    """The fitness of `best`."""
    history: list[float]
    """The best loss so far, after each iteration."""
    candidate_count: int
    requested_epochs: int
    """The sum of all candidates' epochs."""
    trained_epochs: int
    """The epochs that ran, after early stopping and the reuse of loss curves."""

    @property
    def best(self) -> Hyperparameters:
        return self.leaders[0]


@dataclass(frozen=True)
class LstmSearch:
    """A search's settings. The defaults are the paper's, except for `full`.

    In a `full` search, a candidate runs all its epochs and its fitness is the last validation loss. Otherwise its
    fitness is the lowest mean of `SMOOTHING_EPOCHS` losses that ends within the bounds on epochs, and it stops when it
    no longer improves or ranks below `SURVIVAL_FRACTIONS`.
    """

    optimiser: str | Optimiser = "gwo"
    population: int = 20
    iterations: int = 10
    full: bool = False
    seed: int = 0
    space: Mapping[str, Dimension] = PAPER_SPACE
    base_config: TrainingConfig = field(default_factory=lambda: TrainingConfig(epochs=0, learning_rate=0))
    """Each candidate is trained with this, but with its epochs and learning rate."""
    early_stopping_epochs: int = 30
    target_loss: float = -np.inf
    """The search ends at a validation loss this low."""
    architecture: Architecture = field(default=LSTM, repr=False)
    """The `repr` of a function varies between processes, and that of the search identifies its checkpoints."""

    def run(self, training: Dataset, validation: Dataset) -> LstmSearchResult:
        """Run the search. Finished trials are checkpointed, so repeating an interrupted call resumes it."""
        search = Search(
            self.space,
            self.optimiser,
            population=self.population,
            iterations=self.iterations,
            seed=self.seed,
            goal=self.target_loss,
        )
        max_hidden_size = int(self.space["hidden"].high)
        population = Population(
            training, validation, self.seed, self.population, max_hidden_size, self.full, self.architecture
        )
        checkpoints = CheckpointStore.open((self, self.architecture.network.__name__), *training, *validation)
        curves = _LossCurves(population, checkpoints)
        all_scores: list[tuple[float, Hyperparameters]] = []
        requested_epochs = 0
        while not search.done:
            candidates = [
                Hyperparameters(
                    self._round_hidden_size(values["hidden"]),
                    self._round_learning_rate(values["learning_rate"]),
                    values["epochs"],
                )
                for values in search.ask()
            ]
            label = Message("progress.iteration", number=len(search.history) + 1, total=self.iterations)
            curves.train_candidates(candidates, self._build_config(curves), label)
            scores = [self._score_candidate(candidate, curves.get_curve(candidate)) for candidate in candidates]
            search.tell([loss for loss, _ in scores])
            all_scores += scores
            requested_epochs += sum(candidate.epochs for candidate in candidates)
        leaders: dict[NetworkKey, Hyperparameters] = {}
        for loss, candidate in sorted(all_scores):
            if len(leaders) < ENSEMBLE_SIZE and (loss < np.inf or not leaders):
                leaders.setdefault(candidate.network_key, candidate)
        return LstmSearchResult(
            list(leaders.values()),
            search.best_fitness,
            search.history,
            len(all_scores),
            requested_epochs,
            curves.trained_epochs,
        )

    def _build_config(self, curves: _LossCurves) -> TrainingConfig:
        if self.full:
            return self.base_config
        thresholds = curves.compute_loss_thresholds()
        return replace(self.base_config, early_stopping_epochs=self.early_stopping_epochs, loss_thresholds=thresholds)

    def _round_hidden_size(self, size: int) -> int:
        multiple = 1 if self.architecture == LSTM else UNPADDED_SIZE_MULTIPLE
        return int(self.space["hidden"].to_value(multiple * round(size / multiple)))

    def _round_learning_rate(self, rate: float) -> float:
        """Round to two significant digits, so that more curves are reused, unless the search is full."""
        bounds = self.space["learning_rate"]
        return rate if self.full else min(max(float(f"{rate:.2g}"), bounds.low), bounds.high)

    def _score_candidate(self, candidate: Hyperparameters, curve: Array) -> tuple[float, Hyperparameters]:
        """Return the candidate's fitness, and the candidate with the number of epochs that gave it."""
        if self.full:
            return float(curve[-1]), candidate
        min_epochs = int(self.space["epochs"].low)
        loss, epochs = min(
            (float(curve[:epochs][-SMOOTHING_EPOCHS:].mean()), epochs)
            for epochs in range(min(min_epochs, len(curve)), len(curve) + 1)
        )
        return loss, candidate._replace(epochs=max(epochs, min_epochs))


@dataclass
class _LossCurves:
    """A cache of each network's validation loss by epoch, which is infinite where training diverged.

    A curve serves every candidate of that network with fewer epochs, and all of them if it stopped early.
    """

    population: Population
    checkpoints: CheckpointStore
    curves: dict[NetworkKey, Array] = field(default_factory=dict)
    stopped_early: set[NetworkKey] = field(default_factory=set)
    trained_epochs: int = 0

    def get_curve(self, candidate: Hyperparameters) -> Array:
        return self.curves.get(candidate.network_key, np.empty(0))[: candidate.epochs]

    def train_candidates(self, candidates: list[Hyperparameters], config: TrainingConfig, label: Message) -> None:
        """Add the curves that `candidates` lack, from checkpoints or by training. `label` titles the progress bar."""
        trials: dict[NetworkKey, Trial] = {}
        for candidate in sorted(candidates):  # A network's longest run comes last, and replaces its shorter ones.
            if len(self.get_curve(candidate)) < candidate.epochs and candidate.network_key not in self.stopped_early:
                trial_config = replace(config, learning_rate=candidate.learning_rate, epochs=candidate.epochs)
                trials[candidate.network_key] = Trial(candidate.hidden_size, trial_config)
        curves = self._load_or_train(list(trials.values()), label)
        for key, trial in trials.items():
            self.curves[key] = curves[trial]
            self.trained_epochs += len(curves[trial])
            if len(curves[trial]) < trial.config.epochs:
                self.stopped_early.add(key)

    def compute_loss_thresholds(self) -> tuple[float, ...]:
        """Return `TrainingConfig.loss_thresholds`. Only finished iterations count, so timing cannot affect them."""
        thresholds = np.full(max(SURVIVAL_FRACTIONS), np.inf)
        if self.curves:
            for epoch, fraction in SURVIVAL_FRACTIONS.items():
                best_losses = sorted(curve[:epoch].min() for curve in self.curves.values())
                thresholds[epoch - 1] = best_losses[int(fraction * len(best_losses))]
        return tuple(thresholds.tolist())

    def _load_or_train(self, trials: list[Trial], label: Message) -> dict[Trial, Array]:
        curves = {trial: curve for trial in trials if (curve := self.checkpoints.load(trial)) is not None}
        if curves and not self.curves:
            logger.info(Message("published.resuming_search"))
        pending = [trial for trial in trials if trial not in curves]
        for index, result in track_progress(self.population.fit(pending), label, len(pending)):
            curves[pending[index]] = np.nan_to_num(result.validation_loss, nan=np.inf, posinf=np.inf)
            self.checkpoints.save(pending[index], curves[pending[index]])
        return curves
