"""The controlled experiments that any study can add: input ablation, and a comparison of optimisers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.stats import wilcoxon

from cloche.arrays import Array
from cloche.evaluate.studies.context import Case
from cloche.evaluate.studies.outputs import Figure, Item, Table
from cloche.evaluate.studies.scores import build_score_table, build_settings_table, number_rows
from cloche.messages import Message
from cloche.progress import track_progress

CONTROL = "random"
OPTIMISER_TABLE_KEY = "optimisers"
METRICS = ("rmse", "mae")
ALL_INPUTS = "no_omission"


class MethodRun(NamedTuple):
    predictions: pd.Series
    inputs: Sequence[str]
    """The columns that the method read, without the target's own past."""
    history: Array
    """The search's best fitness after each iteration, in the target's unit. Empty without a search."""
    settings: Mapping[str, float] = frozendict()
    """What the search chose, unless it searched weights."""


def build_ablation_table(case: Case, run_without: Callable[[str | None], MethodRun], variant: str) -> Table:
    """Score the method with all its inputs, and without each in turn."""
    complete = run_without(None)
    predictions = {
        name: run_without(name).predictions for name in track_progress(complete.inputs, Message("progress.ablation"))
    }
    table = build_score_table("ablation", case, {ALL_INPUTS: complete.predictions} | predictions, METRICS)
    data = table.data.assign(rmse_change=100 * (table.data.rmse / table.data.rmse[ALL_INPUTS] - 1))
    parameters = {"minutes": case.lead_minutes, "variant": variant}
    return replace(table, data=data.rename_axis("omitted_input"), parameters=parameters)


def compare_optimisers(case: Case, runs: Mapping[str, MethodRun], population: int, variant: str) -> list[Item]:
    """Tabulate and plot `runs`, which share a seed, and so a first population, and a budget."""
    histories = pd.DataFrame({name: pd.Series(run.history, dtype=float) for name, run in runs.items()})
    table = build_score_table(OPTIMISER_TABLE_KEY, case, {name: run.predictions for name, run in runs.items()}, METRICS)
    data = table.data.assign(fitness=histories.min(), evaluations=population * histories.count())
    parameters = {"minutes": case.lead_minutes, "variant": variant}
    curves = number_rows(histories.ffill(), "iteration")
    items: list[Item] = [
        replace(table, data=data.rename_axis("optimiser"), parameters=parameters),
        Figure("optimiser_convergence", curves, case.target, y_label="fitness", is_averaged=True),
    ]
    if settings := {name: run.settings for name, run in runs.items() if run.settings}:
        items.append(build_settings_table("optimiser_settings", settings, case.target))
    return items


def build_paired_table(tables: Sequence[Table]) -> Table:
    """Test each optimiser against the control, from the `compare_optimisers` table of each seed.

    The test is Wilcoxon's two-sided signed-rank test, with Holm's correction over the optimisers.
    """
    frames = {}
    for score in ("fitness", "rmse"):
        scores = pd.DataFrame([table.data[score] for table in tables])
        differences = scores.drop(columns=CONTROL).sub(scores[CONTROL], axis=0)
        nonzero = [values[values != 0] for _, values in differences.items()]
        p_values = np.array([wilcoxon(values).pvalue if len(values) else 1.0 for values in nonzero])
        frames[score] = pd.DataFrame(
            {
                "difference": differences.mean(),
                "wins": (differences < 0).sum(),
                "losses": (differences > 0).sum(),
                "p_value": p_values,
                "holm_p_value": adjust_holm(p_values),
            }
        )
    data = pd.concat(frames, names=["score", "optimiser"])
    return Table("paired", data, tables[0].target, {"seed_count": len(tables)})


def adjust_holm(p_values: Array) -> Array:
    """Return `p_values` adjusted by Holm's step-down method, in the same order."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(adjusted.clip(max=1)[np.argsort(order)])
