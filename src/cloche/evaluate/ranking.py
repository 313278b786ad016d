"""Tables that rank several models' forecasts, on the same points for all."""

import math
from collections.abc import Iterator, Mapping
from typing import TypedDict

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import HOUR
from cloche.evaluate import bootstrap, metrics
from cloche.evaluate.backtest import Observations, Predictions
from cloche.models.scoring import split_leads

ALL = "all"
SIGNIFICANT, NOT_SIGNIFICANT, TOO_FEW_DAYS = "more than chance", "could be chance", "too few days"


class _Rank(TypedDict):
    """The columns that the ranking and the scores share."""

    rank: int
    model: str
    next_model: str | None
    p_value: float
    verdict: str | None
    points: int
    days: int


def rank_overall(observations: Observations, forecasts: Mapping[str, Predictions]) -> pd.DataFrame:
    """Return a row for each model, best first. Targets weigh equally: `skill` is the mean of their skills."""
    persistence_errors = observations.sum_errors(next(iter(forecasts.values())), (0, 1)).persistence_error
    # A constant target has no skill to measure.
    weights = 1 / np.where(persistence_errors > 0, persistence_errors * np.count_nonzero(persistence_errors), np.inf)
    losses = {name: np.abs(forecast.center - observations.measured) * weights for name, forecast in forecasts.items()}
    return pd.DataFrame(
        {
            **row,
            "skill": round(1 - np.nansum(losses[row["model"]]), 12) + 0.0 if persistence_errors.any() else math.nan,
            "coverage": float(observations.sum_errors(forecasts[row["model"]], None).coverage),
        }
        for row in _rank_models(losses, observations)
    )


def score_by_band(observations: Observations, forecasts: Mapping[str, Predictions], level: float) -> pd.DataFrame:
    """Return a row for each target, band of lead times and model."""
    rows = []
    for target_index, target in enumerate(observations.targets):
        for lead, steps in _split_leads(observations).items():
            index = np.s_[:, steps, target_index]
            measured = observations.measured[index]
            losses = {name: np.abs(forecast.center[index] - measured) for name, forecast in forecasts.items()}
            for row in _rank_models(losses, observations):
                sums = observations.sum_errors(forecasts[row["model"]], None, index)
                center, lower, upper = (values[index] for values in forecasts[row["model"]])
                scores = {
                    "rmse": float(sums.rmse),
                    "mae": float(sums.mae),
                    "mape": metrics.mape(measured, center),
                    "r2": metrics.r2(measured, center),
                    "skill": float(sums.skill),
                    "coverage": float(sums.coverage),
                    "interval_score": metrics.interval_score(measured, lower, upper, level),
                }
                rows.append({"target": target, "lead": lead, **row, **scores})
    return pd.DataFrame(rows)


def score_by_step(observations: Observations, forecasts: Mapping[str, Predictions]) -> pd.DataFrame:
    """Return a row for each target, model and single step ahead."""
    lead_minutes = np.arange(1, observations.step_count + 1) * observations.step.total_seconds() / 60
    tables = []
    for target_index, target in enumerate(observations.targets):
        for name, forecast in forecasts.items():
            sums = observations.sum_errors(forecast, 0, np.s_[..., target_index])
            scores = {"rmse": sums.rmse, "mae": sums.mae, "coverage": sums.coverage}
            tables.append(pd.DataFrame({"target": target, "model": name, "lead_minutes": lead_minutes, **scores}))
    return pd.concat(tables, ignore_index=True)


def _split_leads(observations: Observations) -> dict[str, slice]:
    bands, start_h = {}, 0.0
    for band_end_h, steps in split_leads(observations.step, observations.step_count):
        end_h = min(band_end_h, observations.horizon / HOUR)
        bands[f"{start_h:.3g}-{end_h:.3g}h"], start_h = steps, end_h
    return {ALL: slice(None)} | (bands if len(bands) > 1 else {})


def _rank_models(losses: Mapping[str, Array], observations: Observations) -> Iterator[_Rank]:
    """Order models by total loss, and test each against the next. Losses are shaped (start, ...)."""
    days = observations.day_indices
    point_counts = np.isfinite(next(iter(losses.values()))).reshape(len(days), -1).sum(axis=1)
    is_scored_day = np.bincount(days, point_counts) > 0
    if not is_scored_day.any():
        return
    daily_losses = {
        name: np.bincount(days, np.nansum(loss.reshape(len(loss), -1), axis=1))[is_scored_day]
        for name, loss in losses.items()
    }
    order = sorted(daily_losses, key=lambda name: daily_losses[name].sum())
    for rank, (name, next_name) in enumerate(zip(order, [*order[1:], None], strict=True), start=1):
        p_value, verdict = math.nan, None
        if next_name is not None:
            p_value = bootstrap.compute_p_value(daily_losses[next_name] - daily_losses[name], observations.horizon)
            verdict = (
                TOO_FEW_DAYS if math.isnan(p_value) else SIGNIFICANT if p_value <= bootstrap.ALPHA else NOT_SIGNIFICANT
            )
        yield _Rank(
            rank=rank,
            model=name,
            next_model=next_name,
            p_value=p_value,
            verdict=verdict,
            points=int(point_counts.sum()),
            days=int(is_scored_day.sum()),
        )
