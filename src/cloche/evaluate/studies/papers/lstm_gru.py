"""The experiments of Qiao et al.: indoor temperature and RH one step ahead, by an LSTM-GRU on Kalman-filtered data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.evaluate.split import Split
from cloche.evaluate.studies.base import get_middle_case, merge_leads
from cloche.evaluate.studies.context import LIGHT_COLUMNS, MINUTE, Case
from cloche.evaluate.studies.outputs import Claim, Figure, Item, Note, Table
from cloche.evaluate.studies.recurrent import RecurrentStudy, describe_ensemble, describe_network
from cloche.evaluate.studies.scores import (
    align_predictions,
    build_score_table,
    build_settings_table,
    compute_errors,
    compute_scores,
)
from cloche.evaluate.studies.sequences import (
    JobResult,
    TrainingJob,
    build_bp_architecture,
    build_device_note,
    run_ensembles,
)
from cloche.models.published.cleaning import Kalman, fill_from_like_days, interpolate, rank_inputs
from cloche.models.published.lstm_search import Hyperparameters
from cloche.models.published.recurrent import select_smooth_columns
from cloche.models.published.regression import check_search_settings
from cloche.networks.recurrent import GRU, LSTM, LSTM_GRU

TOLERANCES = frozendict(air_temp=0.5, air_rh=5.0)
"""The targets, and the absolute error in each one's unit within which the paper counts a forecast as good."""
OTHER_TOLERANCE = 0.2
"""The tolerance for any other target, in standard deviations of its training rows."""
METRICS = ("r2", "rmse", "mae")
TRAINING_PERCENTAGES = (25, 50, 75, 100)
INPUT_SETS = frozendict(strong_inputs="strong", medium_inputs="medium", all_inputs="very weak")
"""The minimum correlation strength of each set of inputs."""
BASELINES = ("bp", "lstm", "gru")
MAX_INTERPOLATED_GAP = pd.Timedelta(hours=2)
PAPER_STEP = pd.Timedelta(minutes=30)


class Configuration(NamedTuple):
    """One training run. Each experiment varies one field of the paper's configuration."""

    inputs: frozenset[str]
    method: str = "lstm-gru"
    filtered: bool = True
    shuffled: bool = False
    """Whether test rows are sampled at random, as in the paper, instead of following the training rows."""
    training_percentage: int = 100


@dataclass(frozen=True)
class LstmGruStudy(RecurrentStudy):
    """The paper has no search. An `optimiser` adds a searched row, and searches the improved variant too."""

    architecture = LSTM_GRU
    paper_decays_rate = True
    paper_targets = tuple(TOLERANCES)
    paper_inputs = frozendict(
        air_temp=("air_temp",),
        air_rh=("air_rh",),
        light=LIGHT_COLUMNS,
        **{name: (name,) for name in ("out_temp", "out_rh", "out_wind", "out_wind_direction", "out_rain")},
        vent=("vent*",),
    )

    split: Split = 0.9
    population: int = 10
    iterations: int = 4
    window: int = 16
    hidden: int = 16
    epochs: int = 50
    learning_rate: float = 0.005
    hidden_bounds: tuple[int, int] = (8, 48)
    epochs_bounds: tuple[int, int] = (20, 100)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_search_settings(
            self, "population", "iterations", "goal", "hidden_bounds", "learning_rate_bounds", "epochs_bounds"
        )

    def list_paper_leads(self, step: pd.Timedelta) -> list[int]:
        return [1]

    def prepare_inputs(self, case: Case) -> pd.DataFrame:
        return _select_columns(case, _clean_log(case).filtered, _select_inputs(case, "medium"))

    def prepare_improved_inputs(self, case: Case) -> pd.DataFrame:
        """The target is left unfiltered, because its measured values are what is scored."""
        return self.prepare_inputs(case).assign(**{case.target: _clean_log(case).raw[case.target]})

    def run_experiments(self, cases: Sequence[Case]) -> list[Item]:
        middle = get_middle_case(cases)
        target, step, training = middle.target, middle.context.step, _get_training_rows(middle)
        networks = {"lstm-gru": describe_network(self.untuned)}
        best, leaders = self.untuned, [self.untuned]
        if optimiser_name := self.main_optimiser:
            leaders = self.run_search(middle, optimiser_name, "improved").leaders
            best = self.run_search(middle, optimiser_name, "paper").best
            networks |= {f"{optimiser_name}-lstm-gru": describe_network(best)} | describe_ensemble(leaders)
        return [
            *([] if step == PAPER_STEP else [Note("other_step", {"minutes": f"{step / MINUTE:g}"})]),
            *merge_leads(cases, [self._run_lead(case, best, leaders) for case in cases]),
            build_settings_table("chosen", networks, target),
            Table("ranking", rank_inputs(training, target).rename_axis("input"), target),
            Figure("correlations", training.corr().rename_axis("input"), kind="heat"),
        ]

    def _run_lead(self, case: Case, best: Hyperparameters, leaders: Sequence[Hyperparameters]) -> list[Item]:
        variants = {"improved": self.build_improved_jobs(case, leaders)}
        if optimiser_name := self.main_optimiser:
            variants[f"{optimiser_name}-lstm-gru"] = [self.build_paper_job(case, self.prepare_inputs(case), best)]
        experiments = _define_experiments(case)
        jobs: dict[str | Configuration, list[TrainingJob]] = dict(variants.items())
        for rows in experiments.values():
            jobs |= {configuration: [self._build_job(case, configuration)] for configuration in rows.values()}
        results = run_ensembles(jobs)
        by_table = {key: {row: results[job] for row, job in rows.items()} for key, rows in experiments.items()}
        methods = {"lstm-gru": by_table["methods"]["lstm-gru"]} | {name: results[name] for name in variants}
        by_table["methods"] = methods | by_table["methods"]
        return [build_device_note(results), *_build_items(case, by_table)]

    def _build_job(self, case: Case, configuration: Configuration) -> TrainingJob:
        log = _clean_log(case)
        cleaned = _select_columns(case, log.filtered if configuration.filtered else log.raw, configuration.inputs)
        architectures = {"bp": build_bp_architecture(self.window), "lstm": LSTM, "gru": GRU, "lstm-gru": LSTM_GRU}
        job = self.build_paper_job(case, cleaned, self.untuned, architectures[configuration.method])
        training_rows, test_rows = job.training_rows, job.test_rows
        if configuration.shuffled:
            shuffled_rows = np.random.default_rng(case.seed).permutation(job.sequences.valid_rows)
            training_rows, test_rows = map(np.sort, np.split(shuffled_rows, [len(training_rows)]))
        training_rows = training_rows[-round(len(training_rows) * configuration.training_percentage / 100) :]
        return replace(job, training_rows=training_rows, test_rows=test_rows)


class _CleanedLog(NamedTuple):
    raw: pd.DataFrame
    """With the gaps in the training rows filled."""
    filtered: pd.DataFrame


def _clean_log(case: Case) -> _CleanedLog:
    def clean() -> _CleanedLog:
        training, test = _get_training_rows(case), case.context.log[list(case.inputs)].iloc[case.split_index :]
        raw = pd.concat([fill_from_like_days(interpolate(training, MAX_INTERPOLATED_GAP // case.context.step)), test])
        return _CleanedLog(raw, Kalman.fit(select_smooth_columns(training)).filter(raw))

    return case.memoize("cleaned", clean)


def _get_training_rows(case: Case) -> pd.DataFrame:
    return case.context.log[list(case.inputs)].iloc[: case.split_index]


def _select_inputs(case: Case, min_strength: str) -> frozenset[str]:
    return frozenset(rank_inputs(_get_training_rows(case), case.target, min_strength).index)


def _select_columns(case: Case, cleaned: pd.DataFrame, inputs: frozenset[str]) -> pd.DataFrame:
    return cleaned[[name for name in cleaned.columns if name in inputs or name == case.target]]


def _define_experiments(case: Case) -> dict[str, dict[str, Configuration]]:
    """Return the configurations by table and row."""
    input_sets = {name: _select_inputs(case, strength) for name, strength in INPUT_SETS.items()}
    paper = Configuration(input_sets["medium_inputs"])
    return {
        "methods": {method: paper._replace(method=method) for method in ("lstm-gru", *BASELINES)},
        "filtering": {"raw": paper._replace(filtered=False), "filtered": paper},
        "shuffled": {"raw": paper._replace(filtered=False, shuffled=True), "filtered": paper._replace(shuffled=True)},
        "amounts": {str(percent): paper._replace(training_percentage=percent) for percent in TRAINING_PERCENTAGES},
        "input_sets": {name: paper._replace(inputs=inputs) for name, inputs in input_sets.items()},
    }


def _build_items(case: Case, results: Mapping[str, Mapping[str, JobResult]]) -> list[Item]:
    """Build one lead's tables and figures from the `results` by table and row."""
    target, references = case.target, case.forecast_references()
    tolerance = TOLERANCES.get(target) or float(f"{OTHER_TOLERANCE * _get_training_rows(case)[target].std():.2g}")

    def get_forecasts(key: str) -> dict[str, pd.Series]:
        return {row: result.forecasts for row, result in results[key].items()}

    def score_experiment(key: str, claim: Claim | None = None) -> Table:
        table = build_score_table(key, case, get_forecasts(key) | references, METRICS, claim)
        scores = table.data.rename_axis("share" if key == "amounts" else "method")
        if key == "methods":
            errors = compute_errors(table.predictions[case.lead_minutes].dropna())
            scores["within"] = 100 * errors.abs().le(tolerance).mean()
        training_times = {row: result.training_time_s for row, result in results[key].items()}
        return replace(table, data=scores.assign(seconds=pd.Series(training_times)))

    methods = replace(
        score_experiment("methods", Claim("lstm-gru", BASELINES, "rmse")), parameters={"band": f"{tolerance:g}"}
    )
    forecasts = get_forecasts("methods") | {"persistence": references["persistence"]}
    predictions = align_predictions(case.measured, forecasts).reindex(case.measured.index)
    return [
        methods,
        Figure("predicted", predictions[["measured", "lstm-gru", "persistence"]], target),
        Figure("errors", compute_errors(predictions)[[*BASELINES, "lstm-gru"]], target, kind="dots", y_label="error"),
        score_experiment("filtering", Claim("filtered", ("raw",), "rmse")),
        _score_shuffled(case, results["shuffled"]),
        score_experiment("amounts"),
        score_experiment("input_sets"),
    ]


def _score_shuffled(case: Case, results: Mapping[str, JobResult]) -> Table:
    """Score each network and persistence against the series that the network was trained on, as the paper does."""
    scores, predictions = [], []
    for row, series in {
        "raw": case.context.log[case.target],
        "filtered": _clean_log(case).filtered[case.target],
    }.items():
        aligned = align_predictions(
            series, {row: results[row].forecasts, f"{row}_persistence": series.shift(case.lead)}
        )
        scores.append(compute_scores(aligned, METRICS).assign(seconds=[results[row].training_time_s, np.nan]))
        predictions.append(aligned if row == "raw" else aligned.rename(columns={"measured": "filtered_target"}))
    return Table(
        "shuffled", pd.concat(scores), case.target, predictions={case.lead_minutes: predictions[0].join(predictions[1])}
    )
