"""The experiments of Mao et al. (2023): indoor temperature 10, 30 and 60 minutes ahead, by an LSTM that GWO tunes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from cloche.durations import DAY
from cloche.evaluate.split import Split
from cloche.evaluate.studies.base import get_middle_case, stack_tables
from cloche.evaluate.studies.context import MINUTE, Case, list_daylight_columns
from cloche.evaluate.studies.outputs import Claim, Figure, Item, Note, Table
from cloche.evaluate.studies.recurrent import RecurrentStudy, describe_ensemble, describe_network
from cloche.evaluate.studies.scores import (
    align_predictions,
    build_score_table,
    build_settings_table,
    compute_errors,
    number_rows,
)
from cloche.evaluate.studies.sequences import TrainingJob, build_bp_architecture, build_device_note, run_ensembles
from cloche.models.published.cleaning import interpolate, replace_outliers
from cloche.models.published.lstm_search import Hyperparameters, LstmSearchResult
from cloche.models.published.recurrent import select_smooth_columns
from cloche.networks.population import get_search_gpu_name
from cloche.networks.recurrent import LSTM
from cloche.swarm import Optimiser

PAPER_EQUIPMENT = ("fan", "pad", "vent", "lamps", "screen")
"""The families of `quantities.EQUIPMENT` that the paper used. Their order is that of the network's features."""
PAPER_LEAD_MINUTES = (10, 30, 60)
METRICS = ("rmse", "mae", "mape", "r2")
CONSECUTIVE_ROWS = 6
PLOT_DURATION = 3 * DAY


@dataclass(frozen=True)
class GwoLstmStudy(RecurrentStudy):
    architecture = LSTM
    paper_decays_rate = False
    paper_targets = ("air_temp",)
    paper_inputs = frozendict(
        air_temp=("air_temp",),
        air_rh=("air_rh",),
        par=("par", "light"),
        out_temp=("out_temp",),
        out_rh=("out_rh",),
        out_par=list_daylight_columns("out_par"),
        out_wind=("out_wind",),
        **{family: (f"{family}*",) for family in PAPER_EQUIPMENT},
    )

    split: Split = 0.7
    optimiser: str | Optimiser | tuple[str | Optimiser, ...] = "gwo"
    population: int = 20

    def list_paper_leads(self, step: pd.Timedelta) -> list[int]:
        return [max(1, round(minutes * MINUTE / step)) for minutes in PAPER_LEAD_MINUTES]

    def prepare_inputs(self, case: Case) -> pd.DataFrame:
        """The paper's cleaning reads later rows, so the test rows stay as measured."""
        log = case.context.log[list(case.inputs)]
        training = interpolate(log.iloc[: case.split_index])
        training = training.assign(**dict(replace_outliers(select_smooth_columns(training))))
        return pd.concat([training, log.iloc[case.split_index :]])

    def run_experiments(self, cases: Sequence[Case]) -> list[Item]:
        middle, optimiser_name = get_middle_case(cases), next(iter(self.optimisers))
        target, step, method = middle.target, middle.context.step, f"{optimiser_name}-lstm"
        search = self.run_search(middle, optimiser_name, "paper")
        leaders = self.run_search(middle, optimiser_name, "improved").leaders
        jobs = {case: self._build_jobs(case, method, search.best, leaders) for case in cases}
        results = run_ensembles({(case, name): jobs[case][name] for name in jobs[middle] for case in cases})

        claim = Claim("gwo-lstm", ("bp", "lstm"), "rmse") if optimiser_name == "gwo" else None
        scores, predictions = {}, {}
        for case in cases:
            forecasts = {name: results[case, name].forecasts for name in jobs[case]}
            references = case.forecast_references()
            scores[case.lead_minutes] = build_score_table("scores", case, forecasts | references, METRICS, claim)
            del forecasts["improved_untuned"]
            predictions[case] = align_predictions(case.measured, forecasts | {"persistence": references["persistence"]})

        parameters = {"minutes": middle.lead_minutes}
        networks = {method: describe_network(search.best)} | describe_ensemble(leaders)
        networks |= dict.fromkeys(("lstm", "bp"), describe_network(self.untuned))
        convergence = number_rows(pd.DataFrame({"rmse": search.history}), "iteration")
        consecutive = _select_consecutive_rows(predictions[middle], step)
        plotted = {cases[0]: "near", middle: "middle"} | ({cases[-1]: "far"} if len(cases) > 1 else {})
        return [
            stack_tables(scores),
            build_settings_table("chosen", networks, parameters=parameters),
            Note("full_search" if middle.context.full else "short_search", _format_search_cost(search)),
            build_device_note(results, get_search_gpu_name()),
            Figure("convergence", convergence, target, parameters, y_label="rmse"),
            *(
                Figure(
                    f"predicted_{name}",
                    _select_first_days(predictions[case], step),
                    target,
                    {"minutes": case.lead_minutes},
                )
                for case, name in plotted.items()
            ),
            Table("consecutive", consecutive, target, parameters),
            Table("consecutive_errors", compute_errors(consecutive).abs(), target),
        ]

    def _build_jobs(
        self, case: Case, method: str, best: Hyperparameters, leaders: Sequence[Hyperparameters]
    ) -> dict[str, list[TrainingJob]]:
        cleaned = self.prepare_inputs(case)
        return {
            method: [self.build_paper_job(case, cleaned, best)],
            "improved": self.build_improved_jobs(case, leaders),
            "improved_untuned": self.build_improved_jobs(case, [self.untuned]),
            "lstm": [self.build_paper_job(case, cleaned, self.untuned)],
            "bp": [self.build_paper_job(case, cleaned, self.untuned, build_bp_architecture(self.window))],
        }


def _format_search_cost(search: LstmSearchResult) -> dict[str, str]:
    return {
        "candidate_count": str(search.candidate_count),
        "requested_epochs": f"{search.requested_epochs:,}",
        "trained_epochs": f"{search.trained_epochs:,}",
    }


def _select_first_days(predictions: pd.DataFrame, step: pd.Timedelta) -> pd.DataFrame:
    """Take `PLOT_DURATION` of the networks' forecasts, over which their lines can be distinguished."""
    return predictions.drop(columns="persistence").asfreq(to_offset(step)).head(PLOT_DURATION // step)


def _select_consecutive_rows(predictions: pd.DataFrame, step: pd.Timedelta) -> pd.DataFrame:
    """Take the first `CONSECUTIVE_ROWS` rows without a gap, indexed by their formatted times."""
    durations = predictions.index.to_series().diff(CONSECUTIVE_ROWS - 1).shift(1 - CONSECUTIVE_ROWS)
    rows = predictions.iloc[int(np.argmax(durations == (CONSECUTIVE_ROWS - 1) * step)) :].head(CONSECUTIVE_ROWS)
    return rows.set_axis(pd.DatetimeIndex(rows.index).strftime("%Y-%m-%d %H:%M")).rename_axis("time")
