"""What `train` passes to a method: the held-out split, the horizon and the future covariates."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.evaluate.backtest import score
from cloche.models import catalog
from cloche.models.baselines import Persistence
from cloche.models.contract import Method, Outlook
from cloche.models.member import Member


@dataclass(frozen=True)
class TrainingMean(Method):
    def fit(self, task, history):
        return {"mean": history.mean().to_numpy()}

    def predict(self, task, weights, history, future):
        return Outlook.plain(np.tile(weights["mean"], (task.steps, 1)))


@dataclass(frozen=True)
class TwoDayPersistence(Persistence):
    max_horizon: ClassVar[pd.Timedelta] = pd.Timedelta(days=2)


@pytest.fixture
def ramp():
    """Eight days of a temperature that rises by 0.01 °C a step. The last two are held out."""
    return pd.DataFrame({"air_temp": 0.01 * np.arange(1152)}, pd.date_range("2026-01-01", periods=1152, freq="10min"))


def test_fit_does_not_see_held_out_rows(ramp, monkeypatch):
    monkeypatch.setitem(catalog.METHODS, "mean", lambda: TrainingMean)
    altered = ramp.copy()
    altered.iloc[6 * 144 :] += 20
    original_model, altered_model = (cloche.train(log, "mean", "1h") for log in (ramp, altered))
    assert altered_model.members[0].weights["mean"] == original_model.members[0].weights["mean"]
    assert altered_model.record.mae.item() == pytest.approx(original_model.record.mae.item() + 20)


def test_hindcast_and_backtest_forecasts_start_before_the_rows_they_are_scored_on(ramp):
    model = cloche.train(ramp.iloc[: 6 * 144], "persistence", "10min")
    assert model.record.mae.item() == pytest.approx(0.01)
    assert score(model, ramp).mae.item() == pytest.approx(0.01)


def test_method_sets_its_max_horizon(ramp, monkeypatch):
    monkeypatch.setitem(catalog.METHODS, "two-days", lambda: TwoDayPersistence)
    table = cloche.train(ramp, "two-days", "48h").forecast(ramp).to_frame()
    assert len(table) == 288
    assert np.isfinite(table).all(axis=None)
    with pytest.raises(cloche.InputError, match="two-days forecasts at most 2 days ahead, not 3 days") as raised:
        cloche.train(ramp, "two-days", "72h")
    assert raised.value.option.name == "horizon"


def test_method_receives_the_future_covariates_that_it_declares(log, monkeypatch):
    futures = []

    @dataclass(frozen=True)
    class Declaring(Method):
        covariates: tuple[str, ...] = ("vent", "out_temp")

        def select_inputs(self, log, targets):
            return ["out_temp", "out_rh", "vent"]

        def select_future_covariates(self, columns):
            return self.covariates

        def fit(self, task, history):
            return {}

        def predict(self, task, weights, history, future):
            futures.append(future)
            return Outlook.plain(np.zeros((task.steps, len(task.targets))))

    monkeypatch.setitem(catalog.METHODS, "declaring", lambda: Declaring)
    history = log.iloc[: 3 * 144]
    model = cloche.Model.from_bytes(cloche.train(history, "declaring", "1h").to_bytes())
    assert model.task.future_covariates == ("vent", "out_temp")
    assert model.forecast(history, log.interpolate()).used_weather
    future = futures[-1]
    assert future.count().to_dict() == {"vent": 0, "out_temp": 7}

    # In a blend, a member does not receive the covariates of the others.
    Member("other", Declaring(("out_temp",)), {}).predict(model.task, history, future)
    assert list(futures[-1].columns) == ["out_temp"]
