from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.models import catalog
from cloche.models.contract import Method, Outlook


def make_daily_cycle(days, seed=0):
    hours = np.arange(24 * days)
    noise = np.random.default_rng(seed).standard_normal((2, len(hours)))
    cycle = np.sin(2 * np.pi * hours / 24)
    columns = {"air_temp": 4 + 6 * cycle + noise[0], "co2": 600 - 100 * cycle + 30 * noise[1]}
    return pd.DataFrame(columns, pd.date_range("2024-03-01", periods=len(hours), freq="h"))


@dataclass(frozen=True)
class Average(Method):
    """Every row that it is trained on or receives changes its forecast, so any leak shows."""

    shift: float = 0.0

    def fit(self, task, history):
        return {"mean": history.mean().to_numpy()}

    def refit(self, task, history, weights):
        return self.fit(task, history)

    def predict(self, task, weights, history, future):
        center = (weights["mean"] + history.mean().to_numpy()) / 2 + self.shift
        return Outlook.plain(np.tile(center, (task.steps, 1)))


@pytest.fixture
def average(monkeypatch):
    monkeypatch.setitem(catalog.METHODS, "average", lambda: Average)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture(scope="module")
def house():
    log = make_daily_cycle(50)
    log.iloc[900:930, 1] = np.nan
    log.iloc[1000:1010] = np.nan
    return log


@pytest.fixture(scope="module")
def result(house):
    return cloche.compare(house, "yesterday", starts=40)


@pytest.mark.parametrize("target", ["air_temp", "co2"])
@pytest.mark.parametrize(("lead", "hours"), [("all", range(1, 25)), ("0-1h", [1]), ("1-6h", range(2, 7))])
def test_scores_match_a_plain_loop(result, house, target, lead, hours):
    series, hour = house[target], pd.Timedelta("1h")
    points = [
        (series[start + h * hour], series.asof(start + (h - 24) * hour), series.asof(start))
        for start in result.starts
        for h in hours
        if series[start - 3 * hour : start].notna().any() and not np.isnan(series[start + h * hour])
    ]
    y, forecast, persistence = np.array(points).T
    row = result.scores.set_index(["target", "lead", "model"]).loc[target, lead, "yesterday"]
    assert row["points"] == len(points)
    assert row["mae"] == pytest.approx(np.mean(abs(forecast - y)))
    assert row["rmse"] == pytest.approx(np.mean((forecast - y) ** 2) ** 0.5)
    assert row["r2"] == pytest.approx(1 - sum((forecast - y) ** 2) / sum((y - y.mean()) ** 2))
    assert row["skill"] == pytest.approx(1 - sum(abs(forecast - y)) / sum(abs(persistence - y)))
    assert row["mape"] == pytest.approx(
        100 * np.mean(abs(forecast / y - 1)) if target == "co2" else np.nan, nan_ok=True
    )


def test_the_ranking_averages_the_targets_and_tests_the_lead(result):
    first, second = result.ranking.to_dict("records")
    skills = result.scores.query("model == 'yesterday' and lead == 'all'")["skill"]
    assert (first["model"], first["next_model"], first["verdict"]) == ("yesterday", "persistence", "more than chance")
    assert first["skill"] == pytest.approx(skills.mean())
    assert (second["model"], second["skill"]) == ("persistence", 0)
    assert first["train_seconds"] > 0 < first["forecast_seconds"]


def test_forecasts_are_those_that_the_model_gives_by_itself(result, house):
    start = result.starts[7]
    standalone = cloche.train(house[: result.starts[0]], "yesterday").forecast(house[:start]).to_frame()
    points = result.forecasts("yesterday", "air_temp")
    selected = points[points["start"] == start].set_index("time")
    assert selected.index.equals(standalone.index)
    np.testing.assert_allclose(selected[["forecast", "lower", "upper"]], standalone.filter(like="air_temp"))
    points = points.dropna()
    inside = points["measured"].between(points["lower"], points["upper"]).mean()
    assert result.scores.iloc[0]["coverage"] == pytest.approx(inside)


@pytest.mark.usefixtures("average")
@pytest.mark.parametrize("folds", [1, 3])
def test_no_later_row_can_change_a_forecast(folds):
    log = make_daily_cycle(12)
    original = cloche.compare(log, "average", "3h", starts=6, folds=folds)
    before = original.forecasts("average", "co2").drop(columns="measured")
    for start_time in original.starts[:-1]:
        changed = log.copy()
        changed[changed.index > start_time] += 500
        after = cloche.compare(changed, "average", "3h", starts=6, folds=folds).forecasts("average", "co2")
        past = before["start"] <= start_time
        pd.testing.assert_frame_equal(after.loc[past, before.columns], before[past])
        assert (after["forecast"] != before["forecast"])[~past].all()


@pytest.mark.usefixtures("average")
def test_each_fold_is_trained_up_to_its_first_start_with_its_settings():
    log = make_daily_cycle(12)
    result = cloche.compare(log, ["average", "yesterday"], "1h", starts=6, folds=3, shift=7)
    assert result.starts[0] == log.index[int(0.7 * len(log)) - 1]
    expected = [
        (log["co2"][:trained_to].mean() + log["co2"][:start].mean()) / 2 + 7
        for trained_to, start in zip(result.starts[::2].repeat(2), result.starts, strict=True)
    ]
    np.testing.assert_allclose(result.forecasts("average", "co2")["forecast"], expected, rtol=1e-6)


def test_a_saved_model_is_scored_only_after_its_training_and_sets_the_task(house, tmp_path):
    saved = cloche.train(house.iloc[:1100], "yesterday", "6h", "co2")
    saved.save(file := tmp_path / "house.cloche")
    result = cloche.compare(house, {"mine": saved, "again": file, "yesterday": "yesterday"}, starts=10)
    assert result.starts[0] == saved.trained_to
    assert result.horizon == pd.Timedelta("6h")
    assert set(result.scores["target"]) == {"co2"}
    table = result.ranking.set_index("model")
    assert table.loc["mine", "skill"] == table.loc["again", "skill"] == table.loc["yesterday", "skill"]
    assert np.isnan(table.loc["mine", "train_seconds"])
    assert set(table["verdict"].dropna()) == {"too few days"}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.s_[:], {}, "trained on rows up to 2024-04-19 23:00.*needs 30 h of them"),
        (np.s_[:900], {"horizon": "12h"}, "only 6 h ahead"),
        (np.s_[:900], {"targets": "air_temp"}, "does not forecast air_temp"),
        (np.s_[:900:2], {}, "step of 2 h"),
    ],
)
def test_an_incompatible_saved_model_is_refused(house, rows, options, message):
    with pytest.raises(cloche.InputError, match=message):
        cloche.compare(house, cloche.train(house.iloc[rows], "yesterday", "6h", "co2"), **options)


@pytest.mark.parametrize("rows", [1, 30, 95])
def test_the_error_for_a_short_log_gives_the_required_length(rows):
    with pytest.raises(cloche.InputError, match="Comparing needs 4 days"):
        cloche.compare(make_daily_cycle(4).iloc[:rows], "yesterday")


def test_the_required_length_is_enough():
    assert len(cloche.compare(make_daily_cycle(4), "yesterday").starts) == 25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "magic"}, "no model called 'magic'"),
        ({"hidden": 3}, "setting called hidden"),
        ({"folds": 0}, "at least one fold"),
        ({"starts": 10**9}, "10,000 starts"),
        ({"level": 80}, "share between 0 and 1"),
        ({"targets": "wind"}, "'wind'"),
    ],
)
def test_bad_options_are_named(house, options, message):
    with pytest.raises(cloche.InputError, match=message):
        cloche.compare(house, **{"models": "yesterday"} | options)


def test_an_unsorted_frame_across_a_clock_change_scores_as_the_clean_one(house, result):
    irregular = house.dropna(how="all").tz_localize("UTC").tz_convert("Europe/Amsterdam").assign(note="ok").iloc[::-1]
    pd.testing.assert_frame_equal(cloche.compare(irregular, "yesterday", starts=40).scores, result.scores)


def test_a_sensor_added_late_is_left_out_with_a_note(caplog):
    log = make_daily_cycle(20)
    log.iloc[:400, 1] = np.nan
    result = cloche.compare(log, "yesterday", starts=10)
    assert set(result.scores["target"]) == {"air_temp"}
    assert "co2 is not scored" in caplog.text


def test_a_constant_target_does_not_affect_the_ranking():
    log = make_daily_cycle(10)
    standalone, with_constant = (
        cloche.compare(frame, "yesterday", starts=10) for frame in (log, log.assign(air_rh=100.0))
    )
    assert list(with_constant.ranking["skill"]) == pytest.approx(list(standalone.ranking["skill"]))


def test_other_cores_give_the_same_scores(monkeypatch):
    log = make_daily_cycle(10)
    saved = [cloche.train(log.iloc[:100], name) for name in ("yesterday", "persistence")]
    scores = []
    for cores in "12":
        monkeypatch.setenv("LOKY_MAX_CPU_COUNT", cores)
        scores.append(cloche.compare(log, saved, starts=10).scores)
    pd.testing.assert_frame_equal(*scores)


def test_one_model_is_compared_under_several_settings(average):
    models = ["average", "average:shift=0.5", "average:shift=-2"]
    result = cloche.compare(make_daily_cycle(10), models, "2h", "air_temp", starts=5, shift=1)
    shared, *own = (result.forecasts(model, "air_temp").forecast for model in models)
    np.testing.assert_allclose(own, [shared - 0.5, shared - 3], atol=1e-4)


@pytest.mark.parametrize("split", [0.5, "2024-03-06"])
def test_split_sets_the_last_training_row(split):
    result = cloche.compare(make_daily_cycle(10), "yesterday", "2h", split=split, starts=5)
    assert result.starts[0] == pd.Timestamp("2024-03-05 23:00")


@pytest.mark.parametrize(
    ("model", "split", "message"),
    [
        ("yesterday", 0.01, "too few rows"),
        ("yesterday", "2030-01-01", "to 2024-03-09 22:00"),
        ("yesterday", "soon", "share between 0 and 1"),
        ("elm:hidden", None, "each setting once"),
        ("elm:hidden=1:hidden=2", None, "each setting once"),
        ("elm:trust=0.5", None, "no setting called trust"),
    ],
)
def test_invalid_split_or_model_settings_are_explained(model, split, message):
    with pytest.raises(cloche.InputError, match=message):
        cloche.compare(make_daily_cycle(10), model, "2h", split=split)
