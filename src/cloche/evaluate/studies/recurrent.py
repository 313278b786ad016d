"""The base class of the two recurrent studies: how each variant is searched and trained."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import ClassVar, Final

import numpy as np
import pandas as pd

from cloche.evaluate.studies.base import Study, Variant
from cloche.evaluate.studies.context import Case
from cloche.evaluate.studies.controls import MethodRun
from cloche.evaluate.studies.sequences import Sequences, TrainingJob, run_ensembles
from cloche.models.published.lstm_search import (
    ENSEMBLE_SIZE,
    PAPER_SPACE,
    VALIDATION_BLOCKS,
    VALIDATION_FRACTION,
    Hyperparameters,
    LstmSearch,
    LstmSearchResult,
)
from cloche.models.published.recurrent import SETTING_RANGES, check_settings
from cloche.models.settings import check_bounds
from cloche.networks.recurrent import Architecture
from cloche.networks.training import TrainingConfig
from cloche.swarm import Dimension

IMPROVED_LOSS: Final = "absolute"
"""Changes are heavy-tailed, and the squared error would fit the few large ones that no input explains."""


@dataclass(frozen=True)
class RecurrentStudy(Study):
    """`hidden`, `learning_rate` and `epochs` apply to the networks that are not searched."""

    reads_target = True
    architecture: ClassVar[Architecture]
    paper_decays_rate: ClassVar[bool]

    window: int = 6
    batch_size: int = 32
    hidden: int = 14
    learning_rate: float = 0.01
    epochs: int = 100
    goal: float = 0.0
    """The validation error, in the target's unit, at which a search stops."""
    hidden_bounds: tuple[int, int] = (2, 100)
    learning_rate_bounds: tuple[float, float] = (1e-4, 1e-2)
    epochs_bounds: tuple[int, int] = (20, 300)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self)
        for name in PAPER_SPACE:
            check_bounds(f"{name}_bounds", getattr(self, f"{name}_bounds"), SETTING_RANGES[name])

    @property
    def untuned(self) -> Hyperparameters:
        return Hyperparameters(self.hidden, self.learning_rate, self.epochs)

    @abstractmethod
    def prepare_inputs(self, case: Case) -> pd.DataFrame:
        """Return the target and the inputs that the method reads, cleaned as in the paper."""

    def prepare_improved_inputs(self, case: Case) -> pd.DataFrame:
        return self.prepare_inputs(case)

    def build_sequences(self, case: Case, cleaned: pd.DataFrame) -> Sequences:
        return Sequences.from_log(cleaned, case.context.log[case.target], case.split_index, self.window, case.lead)

    def build_improved_sequences(self, case: Case, omitted_input: str | None = None) -> Sequences:
        """Return sequences whose output is a change, which stays in range when the season does not."""
        sequences = self.build_sequences(case, _drop_input(self.prepare_improved_inputs(case), omitted_input))
        training_rows, _ = sequences.split_rows(case.split_index)
        return sequences.to_changes(training_rows).add_trend_features(training_rows)

    def run_search(self, case: Case, optimiser_name: str, variant: Variant) -> LstmSearchResult:
        """Search for the networks of `variant` on the training rows.

        The result's losses are in the target's unit: the RMSE for "paper", and the MAE for "improved".
        """

        def run() -> LstmSearchResult:
            is_paper = variant == "paper"
            sequences = (
                self.build_sequences(case, self.prepare_inputs(case))
                if is_paper
                else self.build_improved_sequences(case)
            )
            config = TrainingConfig(0, 0, self.batch_size, loss="squared" if is_paper else IMPROVED_LOSS)
            power = 2 if is_paper else 1
            search = LstmSearch(
                self.optimisers[optimiser_name],
                self.population,
                self.iterations,
                case.context.full and is_paper,
                case.seed,
                self._build_space(variant),
                config,
                target_loss=(self.goal / sequences.output_unit) ** power,
                architecture=self.architecture,
            )
            dataset = sequences.build_dataset(sequences.split_rows(case.split_index)[0])
            result = search.run(*dataset.split_blocks(VALIDATION_FRACTION, VALIDATION_BLOCKS, self.window + case.lead))
            errors = [sequences.output_unit * value ** (1 / power) for value in result.history]
            return result._replace(loss=errors[-1], history=errors)

        return case.memoize(("search", optimiser_name, variant), run)

    def build_paper_job(
        self, case: Case, cleaned: pd.DataFrame, network: Hyperparameters, architecture: Architecture | None = None
    ) -> TrainingJob:
        sequences = self.build_sequences(case, cleaned)
        training_rows, test_rows = sequences.split_rows(case.split_index)
        config = TrainingConfig(
            network.epochs, network.learning_rate, self.batch_size, cosine_decay=self.paper_decays_rate
        )
        return TrainingJob(
            architecture or self.architecture,
            network.hidden_size,
            config,
            sequences,
            training_rows,
            test_rows,
            case.seed,
        )

    def build_improved_jobs(
        self, case: Case, networks: Sequence[Hyperparameters], omitted_input: str | None = None
    ) -> list[TrainingJob]:
        """Return `ENSEMBLE_SIZE` jobs that cycle through `networks`, each with its own seed.

        Their learning rate decays to zero, so that the last epoch is no worse than its neighbours.
        """
        sequences = self.build_improved_sequences(case, omitted_input)
        training_rows, test_rows = sequences.split_rows(case.split_index)
        return [
            TrainingJob(
                self.architecture,
                hidden_size,
                TrainingConfig(epochs, learning_rate, self.batch_size, loss=IMPROVED_LOSS, cosine_decay=True),
                sequences,
                training_rows,
                test_rows,
                seed=ENSEMBLE_SIZE * case.seed + index,
            )
            for index, (hidden_size, learning_rate, epochs) in enumerate(islice(cycle(networks), ENSEMBLE_SIZE))
        ]

    def run_method(self, case: Case, optimiser_name: str | None, omitted_input: str | None = None) -> MethodRun:
        """The search always reads every input, so an ablation retrains its result."""
        search = self.run_search(case, optimiser_name, self.variant) if optimiser_name else None
        networks, cleaned = search.leaders if search else [self.untuned], self.prepare_inputs(case)
        if self.variant == "paper":
            jobs = [self.build_paper_job(case, _drop_input(cleaned, omitted_input), networks[0])]
        else:
            jobs = self.build_improved_jobs(case, networks, omitted_input)
        forecasts = run_ensembles({"method": jobs})["method"].forecasts
        history = np.array(search.history if search else [])
        return MethodRun(forecasts, list(cleaned.columns.drop(case.target)), history, describe_network(networks[0]))

    def _build_space(self, variant: Variant) -> dict[str, Dimension]:
        return {
            "hidden": Dimension(*self.hidden_bounds, integer=True),
            "learning_rate": Dimension(*self.learning_rate_bounds, log=variant == "improved"),
            "epochs": Dimension(*self.epochs_bounds, integer=True),
        }


def describe_network(network: Hyperparameters) -> Mapping[str, float]:
    """Return the hyperparameters under the names of the settings."""
    return {"hidden": network.hidden_size, "learning_rate": network.learning_rate, "epochs": network.epochs}


def describe_ensemble(networks: Sequence[Hyperparameters]) -> dict[str, Mapping[str, float]]:
    return {f"improved_{number}": describe_network(network) for number, network in enumerate(networks, start=1)}


def _drop_input(cleaned: pd.DataFrame, name: str | None) -> pd.DataFrame:
    return cleaned if name is None else cleaned.drop(columns=name)
