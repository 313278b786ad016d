"""The experiment of Li and Dong: temperature from five other readings of the same row, by an RBF network."""

from dataclasses import dataclass

from cloche.evaluate.studies.context import Case
from cloche.evaluate.studies.estimation import EstimationStudy, EstimatorComparison, select_training_rows
from cloche.evaluate.studies.outputs import Claim, Item, Note
from cloche.evaluate.studies.scores import build_score_table
from cloche.models.published.rbf import WIDTH_BOUNDS, PaperWoaRbf, PlainRbf, WoaRbfRegression
from cloche.models.published.regression import MAX_WEIGHT, Regression
from cloche.models.settings import check_bounds
from cloche.swarm import Optimiser

CLAIM = Claim("woa-rbf", ("rbf",), "mae")


@dataclass(frozen=True)
class WoaRbfStudy(EstimationStudy):
    paper_targets = ("air_temp",)
    paper_inputs = frozendict(
        air_rh=("air_rh",),
        co2=("co2",),
        soil_n=("soil_n", "soil_n_*", "soil_nitr*", "soil*氮*"),
        soil_p=("soil_p", "soil_p_*", "soil_phos*", "soil*磷*"),
        soil_k=("soil_k", "soil_k_*", "soil_pota*", "soil*钾*"),
    )

    optimiser: str | Optimiser | tuple[str | Optimiser, ...] = "woa"
    iterations: int = 500
    hidden: int = 10
    width_bounds: tuple[float, float] = WIDTH_BOUNDS
    weight_bounds: tuple[float, float] | None = None
    """If None, they include the weights of every first draw."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_bounds("weight_bounds", self.weight_bounds or (0, 0), (-MAX_WEIGHT, MAX_WEIGHT))
        self._build_paper_regression("woa")  # Validates the other settings.

    def build_variant(self, case: Case, optimiser_name: str | None) -> Regression:
        build = self._build_paper_regression if self.variant == "paper" else self._build_improved_regression
        return build(self.optimisers[str(optimiser_name)])

    def run_lead(self, case: Case) -> list[Item]:
        name, optimiser = next(iter(self.optimisers.items()))
        searches = {
            "woa-rbf": self._build_paper_regression("woa"),
            f"{name}-rbf": self._build_paper_regression(optimiser),
        }
        regressions: dict[str, Regression] = {
            **searches,
            "solved": self._build_improved_regression(optimiser),
            "rbf": PlainRbf(self.hidden),
            "random-rbf": self._build_paper_regression("random"),
        }
        comparison = EstimatorComparison.run(regressions, case, select_training_rows(case))
        return [
            build_score_table("scores", case, comparison.predictions, ["mae", "mse", "mape"], CLAIM),
            Note("references"),
            *comparison.build_estimate_figures([*searches, "rbf"]),
            comparison.build_convergence_figure([*searches, "random-rbf"], self.fitness_metric),
        ]

    def _build_paper_regression(self, optimiser: str | Optimiser) -> PaperWoaRbf:
        return PaperWoaRbf(
            optimiser, self.population, self.iterations, self.hidden, self.width_bounds, self.weight_bounds
        )

    def _build_improved_regression(self, optimiser: str | Optimiser) -> WoaRbfRegression:
        # Each of its evaluations solves a system, so it keeps to the virtual sensor's budget.
        iterations = min(self.iterations, WoaRbfRegression.iterations)
        return WoaRbfRegression(optimiser, self.population, iterations, self.hidden, self.width_bounds)
