"""The experiment of Guo, Liu, Linghu and Sun: humidity from light and temperature, by an MLP that PSO initialises."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cloche.evaluate.split import Split
from cloche.evaluate.studies.context import LIGHT_COLUMNS, Case
from cloche.evaluate.studies.estimation import EstimationStudy, EstimatorComparison, sample_rows, select_training_rows
from cloche.evaluate.studies.outputs import Claim, Figure, Item, Note
from cloche.evaluate.studies.scores import align_predictions, build_score_table, compute_errors, number_rows
from cloche.models.published.bp import PAPER_WEIGHT_BOUNDS, PaperBp, PaperPsoBp, PsoBpRegression
from cloche.models.published.regression import MAX_WEIGHT, Regression
from cloche.models.settings import check_bounds, check_range
from cloche.swarm import CurvedInertia, LinearInertia, Optimiser

PAPER_TRAINING_ROWS, PAPER_TEST_ROWS = 20, 10
METRICS = ("mape", "mae", "rmse")
CLAIM = Claim("pso-bp", ("bp", "pso-linear-bp"), "mape")


@dataclass(frozen=True)
class PsoBpStudy(EstimationStudy):
    paper_targets = ("air_rh",)
    paper_inputs = frozendict(light=LIGHT_COLUMNS, air_temp=("air_temp",))
    fitness_metric = "rmse"

    split: Split = PAPER_TRAINING_ROWS / (PAPER_TRAINING_ROWS + PAPER_TEST_ROWS)
    optimiser: str | Optimiser | tuple[str | Optimiser, ...] = "pso"
    iterations: int = 1000
    hidden: int = 5
    factor: float = 0.9
    """The control factor of the nonlinear inertia."""
    epochs: int = 1000
    learning_rate: float = 0.05
    weight_bounds: tuple[float, float] = PAPER_WEIGHT_BOUNDS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, factor=(0, 100))
        check_bounds("weight_bounds", self.weight_bounds, (-MAX_WEIGHT, MAX_WEIGHT))
        self._build_paper_regression("pso")  # Validates the other settings.

    def build_variant(self, case: Case, optimiser_name: str | None) -> Regression:
        build = self._build_paper_regression if self.variant == "paper" else self._build_improved_regression
        return build(self.optimisers[str(optimiser_name)])

    def run_lead(self, case: Case) -> list[Item]:
        target, (name, optimiser) = case.target, next(iter(self.optimisers.items()))
        searches = {
            "pso-bp": self._build_paper_regression("pso"),
            "pso-linear-bp": self._build_paper_regression("pso-linear"),
            f"{name}-bp": self._build_paper_regression(optimiser),
        }
        regressions: dict[str, Regression] = {**searches, "bp": PaperBp(self.hidden, self.epochs, self.learning_rate)}
        training = select_training_rows(case)
        paper_sized = EstimatorComparison.run(regressions, case, sample_rows(training, PAPER_TRAINING_ROWS))
        improved = {"pso-bp": searches["pso-bp"], "improved": self._build_improved_regression(optimiser)}
        full_sized = EstimatorComparison.run(improved | regressions, case, training)
        test_rows = sample_rows(align_predictions(case.measured, paper_sized.predictions), PAPER_TEST_ROWS)
        test_predictions = {method: test_rows[method] for method in paper_sized.predictions}
        samples = number_rows(test_rows[["measured", *regressions]], "sample")
        inertia = self._compute_inertia_curves()
        return [
            build_score_table("thirty", case, test_predictions, METRICS, CLAIM),
            Note("references"),
            Figure("samples", samples, target),
            Figure("sample_errors", compute_errors(samples), target, y_label="error"),
            build_score_table("whole", case, full_sized.predictions, METRICS, CLAIM),
            *full_sized.build_estimate_figures(list(regressions)),
            full_sized.build_convergence_figure(list(searches), self.fitness_metric),
            Figure("descent", _compute_training_curves(full_sized), target, y_label="rmse", log_x=True),
            Figure("inertia", inertia, parameters={"factor": f"{self.factor:g}"}, y_label="inertia"),
            Note("stages"),
        ]

    def _build_paper_regression(self, optimiser: str | Optimiser) -> PaperPsoBp:
        names = ("hidden", "population", "iterations", "factor", "epochs", "learning_rate", "weight_bounds")
        return PaperPsoBp(optimiser, **{name: getattr(self, name) for name in names})

    def _build_improved_regression(self, optimiser: str | Optimiser) -> PsoBpRegression:
        # Each of its evaluations solves a system, so it keeps to the virtual sensor's budget.
        iterations = min(self.iterations, PsoBpRegression.iterations)
        return PsoBpRegression(optimiser, self.population, iterations, self.hidden)

    def _compute_inertia_curves(self) -> pd.DataFrame:
        progress = np.arange(self.iterations) / self.iterations
        curves = {"linear": LinearInertia()(progress), "nonlinear": CurvedInertia(self.factor)(progress)}
        return number_rows(pd.DataFrame(curves), "iteration")


def _compute_training_curves(comparison: EstimatorComparison) -> pd.DataFrame:
    """Return the training RMSE of each epoch of back-propagation, in the target's unit."""
    curves = {
        name: pd.Series(estimator.span[-1] * np.sqrt(estimator.weights["descent"]))
        for name, estimator in comparison.estimators.items()
        if "descent" in estimator.weights
    }
    return number_rows(pd.DataFrame(curves), "epoch")
