"""The experiments of Zou et al. (2015): indoor temperature and humidity from the weather of the same row."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from cloche.evaluate.split import Split
from cloche.evaluate.studies.context import Case, list_daylight_columns
from cloche.evaluate.studies.controls import MethodRun
from cloche.evaluate.studies.estimation import EstimationStudy, EstimatorComparison, select_training_rows
from cloche.evaluate.studies.outputs import Claim, Figure, Item, Note, Table
from cloche.evaluate.studies.scores import build_score_table, build_settings_table, compute_errors, number_rows
from cloche.models.published.elm import (
    PAPER_P,
    PAPER_Q,
    ClassicElm,
    FourierElmRegression,
    Layout,
    PaperFourierElm,
    Wiring,
    compute_modes,
)
from cloche.models.published.regression import SETTING_RANGES, ColumnEstimator, Regression, check_search_settings
from cloche.models.settings import check_bounds, check_range
from cloche.networks.elm import Basis
from cloche.networks.readout import VALIDATION_FRACTION
from cloche.swarm import Dimension, Search, minimise

LAYOUTS = frozendict({f"{basis} {wiring}": (basis, wiring) for basis in get_args(Basis) for wiring in get_args(Wiring)})
CLAIM = Claim("fourier-elm", ("elm",), "rmse")
MAX_P_OR_Q = 1e6


@dataclass(frozen=True)
class FourierElmStudy(EstimationStudy):
    """The paper has no search. With an `optimiser`, a further row has the p and q with the lowest validation error."""

    paper_targets = ("air_temp", "air_rh")
    paper_inputs = frozendict(
        out_temp=("out_temp",), out_rh=("out_rh",), out_wind=("out_wind",), out_light=list_daylight_columns("out_light")
    )

    split: Split = 1440 / 1872
    """The paper's training rows over all its rows."""
    population: int = 10
    nodes: int | None = None
    """If None, the number of modes that EMD finds."""
    p: float = PAPER_P
    q: float = PAPER_Q
    p_bounds: tuple[float, float] = (-30, 30)
    q_bounds: tuple[float, float] = (1, 30)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_search_settings(self, "population", "iterations", "p_bounds", "q_bounds")
        check_range(self, population=SETTING_RANGES["population"], iterations=SETTING_RANGES["iterations"])
        check_bounds("p_bounds", self.p_bounds, (-MAX_P_OR_Q, MAX_P_OR_Q))
        check_bounds("q_bounds", self.q_bounds, (1 / MAX_P_OR_Q, MAX_P_OR_Q))
        PaperFourierElm(nodes=self.nodes, p=self.p, q=self.q)  # Validates the other settings.

    def build_variant(self, case: Case, optimiser_name: str | None) -> Regression:
        regression = self._build_regression(case, self.variant)
        return self._search_layout(case, regression, optimiser_name)[0] if optimiser_name else regression

    def run_method(self, case: Case, optimiser_name: str | None, omitted_input: str | None = None) -> MethodRun:
        run = super().run_method(case, optimiser_name, omitted_input)
        if optimiser_name is None:
            return run
        _, search = self._search_layout(case, self._build_regression(case, self.variant), optimiser_name)
        return run._replace(history=np.array(search.history), settings=search.best)

    def run_lead(self, case: Case) -> list[Item]:
        target, training, modes = case.target, select_training_rows(case), _compute_mode_frame(case)
        paper, node_count = self._build_regression(case, "paper"), self._count_nodes(case)
        methods: dict[str, Regression] = {"fourier-elm": paper, "chosen": self._build_regression(case, "improved")}
        if optimiser_name := self.main_optimiser:
            methods[f"{optimiser_name}-fourier-elm"] = self._search_layout(case, paper, optimiser_name)[0]
        methods["elm"] = ClassicElm(node_count)
        layouts = {name: FourierElmRegression(basis, node_count, wiring) for name, (basis, wiring) in LAYOUTS.items()}
        comparison = EstimatorComparison.run(methods | layouts, case, training)

        table = build_score_table("scores", case, comparison.predictions, ["rmse", "r2"], CLAIM)
        errors = compute_errors(table.predictions[case.lead_minutes].dropna())
        scores = table.data.rename(columns={"r2": "validity"}).assign(least_error=errors.min(), most_error=errors.max())
        settings = {name: _describe_layout(comparison.estimators[name]) for name in methods | layouts if name != "elm"}
        layout_scores = scores.loc[list(layouts), ["rmse", "validity"]].join(
            pd.DataFrame(settings).T[["p", "q"]].astype(float)
        )
        layout_scores.index = pd.MultiIndex.from_tuples(LAYOUTS.values(), names=["basis", "wiring"])
        return [
            replace(table, data=scores.drop(list(layouts)), parameters={"nodes": node_count}),
            Note("references"),
            *comparison.build_estimate_figures(list(methods)),
            build_settings_table("layouts", {name: settings[name] for name in methods if name in settings}, target),
            Table("bases", layout_scores, target),
            Figure("modes", modes, target, {"modes": modes.shape[1]}, kind="stack", y_label="mode"),
            Table("energy", _compute_node_energy(comparison.estimators["fourier-elm"], paper, training), target),
        ]

    def _count_nodes(self, case: Case) -> int:
        return self.nodes or max(1, _compute_mode_frame(case).shape[1])

    def _build_regression(self, case: Case, variant: str) -> FourierElmRegression:
        nodes = self._count_nodes(case)
        return (
            PaperFourierElm(nodes=nodes, p=self.p, q=self.q)
            if variant == "paper"
            else FourierElmRegression(nodes=nodes)
        )

    def _search_layout(
        self, case: Case, regression: FourierElmRegression, optimiser_name: str
    ) -> tuple[FourierElmRegression, Search]:
        """Return `regression` with the p and q that have the lowest MAE on the last training rows, and the search."""
        rows = select_training_rows(case)
        split_index = round((1 - VALIDATION_FRACTION) * len(rows))
        training, validation = rows.iloc[:split_index], rows.iloc[split_index:]

        def compute_mae(p: float, q: float) -> float:
            estimator = ColumnEstimator.fit(
                replace(regression, p=p, q=q), training, case.target, case.inputs, case.seed
            )
            return float((estimator.estimate(validation) - validation[case.target]).abs().mean())

        def run_search() -> Search:
            space = {"p": Dimension(*self.p_bounds), "q": Dimension(*self.q_bounds)}
            budget = {"population": self.population, "iterations": self.iterations}
            return minimise(compute_mae, space, self.optimisers[optimiser_name], seed=case.seed, **budget)

        search = case.memoize((regression, optimiser_name), run_search)
        return replace(regression, **search.best), search


def _compute_mode_frame(case: Case) -> pd.DataFrame:
    """Return the intrinsic mode functions of the target's training rows, one in each column."""

    def decompose() -> pd.DataFrame:
        signal = case.context.log[case.target].iloc[: case.split_index].dropna()
        modes = compute_modes(signal.to_numpy())
        times = signal.index[len(signal) - modes.shape[1] :]
        return pd.DataFrame(modes.T, times, range(1, len(modes) + 1)).asfreq(to_offset(case.context.step))

    return case.memoize("modes", decompose)


def _describe_layout(estimator: ColumnEstimator) -> dict[str, str | float]:
    layout = Layout(*estimator.weights["layout"])
    return {"wiring": "sum" if layout.sums_inputs else "each", "p": layout.p, "q": layout.q, "nodes": layout.node_count}


def _compute_node_energy(
    estimator: ColumnEstimator, regression: FourierElmRegression, training: pd.DataFrame
) -> pd.DataFrame:
    """Return each node's share of the output's energy, in % of the scaled target's.

    The nodes are not orthogonal on measured inputs, so their own energies would count the same signal many times.
    They are orthogonalised in order, which makes the shares add up to the output's energy, at most 100 %.
    """
    activations = regression.compute_activations(estimator.weights, estimator.scale_inputs(training))
    coordinates = np.linalg.qr(activations).R @ estimator.weights["output"][:, 0]
    target_energy = (((training[estimator.target] - estimator.low[-1]) / estimator.span[-1]) ** 2).sum()
    return number_rows(pd.DataFrame({"energy": 100 * coordinates**2 / (target_energy or np.nan)}), "node")
