import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.evaluate.studies import study
from cloche.evaluate.studies.context import Case, StudyContext
from cloche.evaluate.studies.outputs import Note
from cloche.evaluate.studies.runner import build_study
from cloche.evaluate.studies.sequences import Sequences
from cloche.networks.runtime import get_gpu_name

GWO_LSTM_SETTINGS = {"population": 2, "iterations": 2, "window": 2, "epochs": 30, "hidden_bounds": (2, 16)}
LSTM_GRU_SETTINGS = {"window": 2, "hidden": 8, "epochs": 30}


@pytest.fixture(scope="module", autouse=True)
def single_process_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLOCHE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        yield


@pytest.fixture(scope="module")
def short_log(log):
    return log[["air_temp", "air_rh", "out_temp"]].iloc[:800].interpolate()


@pytest.fixture
def without_local(monkeypatch):
    """Omit `local`, which takes longer than the networks, from a test that reads none of its scores."""
    monkeypatch.setattr(StudyContext, "_forecast_local", lambda self, target, *_: {target: np.empty(0)})


@pytest.fixture(scope="module")
def gwo_lstm_result(short_log):
    return study("gwo-lstm", short_log, **GWO_LSTM_SETTINGS)


@pytest.fixture(scope="module")
def lstm_gru_result(short_log):
    return study("lstm-gru", short_log, **LSTM_GRU_SETTINGS)


def compute_rmse(errors):
    return np.sqrt((errors**2).mean())


def test_windows_end_one_lead_before_their_target_and_are_scaled_by_training_rows():
    log = pd.DataFrame({"out_temp": -np.arange(40.0), "air_temp": np.arange(40.0)})
    log.loc[33, "air_temp"] = np.nan
    sequences = Sequences.from_log(log, log.air_temp, split_index=31, window=3, lead=2)
    training, test = sequences.split_rows(31)
    assert list(training) == list(range(4, 31))
    assert list(test) == [32, 34, 36, 37, 38, 39]
    x, y = sequences.build_dataset(np.array([36]))
    np.testing.assert_allclose(30 * x[0], [[32, -2], [32, -3], [34, -4]], rtol=1e-5)
    assert sequences.unscale_outputs(np.array([36]), y).to_dict() == {36: pytest.approx(36)}


def test_gwo_lstm_scores_each_lead_against_measured_readings(gwo_lstm_result, short_log):
    scores = gwo_lstm_result.tables["scores.air_temp"].data
    methods = ["gwo-lstm", "improved", "improved_untuned", "lstm", "bp", "persistence", "local"]
    assert list(scores.index) == [(minutes, method) for minutes in (10, 30, 60) for method in methods]
    for minutes in (10, 30, 60):
        expected = compute_rmse(short_log.air_temp.diff(minutes // 10).iloc[560 + minutes // 10 - 1 :])
        assert scores.rmse[minutes, "persistence"] == pytest.approx(expected)
    assert scores.r2[10].min() > 0.5
    assert {"par", "fan", "out_wind"} <= set(gwo_lstm_result.output.inputs.missing)


def test_gwo_lstm_lists_six_consecutive_forecasts(gwo_lstm_result, short_log):
    consecutive, errors = (
        gwo_lstm_result.tables[f"{key}.air_temp"].data for key in ("consecutive", "consecutive_errors")
    )
    np.testing.assert_allclose(consecutive.measured, short_log.air_temp.iloc[562:568])
    np.testing.assert_allclose(errors.persistence, short_log.air_temp.diff(3).abs().iloc[562:568])


@pytest.mark.usefixtures("without_local")
def test_gwo_lstm_merges_leads_that_round_to_the_same_step(log):
    result = study("gwo-lstm", log[["air_temp", "air_rh", "out_temp"]].iloc[:1500:3], **GWO_LSTM_SETTINGS)
    assert list(result.tables["scores.air_temp"].data.index.unique("lead_minutes")) == [30, 60]


@pytest.mark.parametrize(
    ("name", "settings", "fixture", "figure"),
    [
        ("gwo-lstm", GWO_LSTM_SETTINGS | {"leads": "30min"}, "gwo_lstm_result", "predicted_middle.air_temp"),
        ("lstm-gru", LSTM_GRU_SETTINGS | {"target": "air_temp"}, "lstm_gru_result", "errors.air_temp"),
    ],
)
def test_later_rows_change_no_earlier_forecast(request, short_log, name, settings, fixture, figure):
    altered = short_log.copy()
    altered.iloc[-20:] *= 1.2
    before = request.getfixturevalue(fixture).figures[figure].data
    request.getfixturevalue("without_local")
    after = study(name, altered, **settings).figures[figure].data
    pd.testing.assert_frame_equal(after.iloc[:-20], before.iloc[:-20], check_exact=True)
    assert not after.equals(before)


@pytest.mark.parametrize(("target", "tolerance"), [("air_temp", 0.5), ("air_rh", 5)])
def test_lstm_gru_runs_every_experiment(lstm_gru_result, short_log, target, tolerance):
    methods, filtering, shuffled, amounts, input_sets = (
        lstm_gru_result.tables[f"{key}.{target}"].data
        for key in ("methods", "filtering", "shuffled", "amounts", "input_sets")
    )
    changes = short_log[target].diff().iloc[720:]
    assert list(methods.index) == ["lstm-gru", "improved", "bp", "lstm", "gru", "persistence", "local"]
    assert methods.rmse["persistence"] == pytest.approx(compute_rmse(changes))
    assert methods.within["persistence"] == pytest.approx(100 * (changes.abs() <= tolerance).mean())
    paper_rmse = methods.rmse["lstm-gru"]
    assert paper_rmse == filtering.rmse["filtered"] == amounts.rmse["100"] == input_sets.rmse["medium_inputs"]
    assert amounts.rmse.nunique() == len(amounts)
    assert pd.concat([filtering, shuffled]).rmse.nunique() == 8


def test_each_study_names_its_device(gwo_lstm_result, lstm_gru_result):
    for result in (gwo_lstm_result, lstm_gru_result):
        assert Note("trained_on", {"devices": get_gpu_name() or "CPU"}) in result.output.items


@pytest.mark.usefixtures("without_local")
def test_search_gpu_is_listed_with_the_workers_device(short_log, monkeypatch):
    monkeypatch.setattr("cloche.evaluate.studies.papers.gwo_lstm.get_search_gpu_name", lambda: "GPU")
    monkeypatch.setattr("cloche.evaluate.studies.sequences.get_gpu_name", lambda: None)
    result = study("gwo-lstm", short_log, leads="30min", **GWO_LSTM_SETTINGS)
    assert Note("trained_on", {"devices": "CPU, GPU"}) in result.output.items


@pytest.mark.parametrize("name", ["gwo-lstm", "lstm-gru"])
def test_short_log_and_invalid_setting_are_rejected(short_log, name):
    with pytest.raises(cloche.InputError, match="longer log"):
        study(name, short_log.iloc[:110], window=100)
    with pytest.raises(cloche.InputError, match="batch_size"):
        study(name, short_log, batch_size=0)


def test_changes_are_added_back_to_the_last_reading():
    log = pd.DataFrame({"air_temp": np.arange(40.0) ** 2})
    sequences, rows = Sequences.from_log(log, log.air_temp, split_index=31, window=3, lead=2), np.arange(4, 40)
    changes = sequences.to_changes(rows[:20])
    y = changes.build_dataset(rows).y
    assert y[:20].std() == pytest.approx(1)
    np.testing.assert_allclose(changes.unscale_outputs(rows, y), rows**2, rtol=1e-5)
    np.testing.assert_allclose(changes.unscale_outputs(rows, 0 * y), (rows - 2) ** 2, rtol=1e-5)


def test_trend_features_are_differences_scaled_by_training_rows_and_the_local_time():
    times = pd.date_range("2024-03-01", periods=8, freq="6h", tz="Asia/Shanghai")
    log = pd.DataFrame({"air_temp": [20.0, 22, 20, 22, 20, 21, 90, 90], "fan": 0.0}, times)
    sequences = Sequences.from_log(log, log.air_temp, split_index=5, window=1, lead=1)
    features = sequences.add_trend_features(np.arange(1, 5)).scaled
    np.testing.assert_array_equal(features[:, :2], sequences.scaled)
    np.testing.assert_allclose(4 * features[:, 2], [0, 1, -1, 1, -1, 0.5, 5, 0])
    assert not features[:, 3].any()
    np.testing.assert_allclose(features[:4, 4:], [[0, 1], [1, 0], [0, -1], [-1, 0]], atol=1e-6)


@pytest.mark.parametrize(("variant", "expected"), [("paper", 0.5), ("improved", 0.5 * np.sqrt(2 / np.pi))])
def test_search_reports_its_variants_error_in_the_targets_unit(short_log, variant, expected):
    """The target is unpredictable noise with a standard deviation of 0.5, which gives the RMSE and the MAE."""
    noise = np.random.default_rng(0).normal(20, 0.5, (3000, 3))
    log = pd.DataFrame(noise, pd.date_range("2024-03-01", periods=3000, freq="10min"), short_log.columns)
    case = Case(StudyContext(log, pd.Timedelta("10min"), full=False), "air_temp", tuple(log), 2900, 1, 1, seed=0)
    settings = GWO_LSTM_SETTINGS | {"epochs_bounds": (10, 10), "learning_rate_bounds": (0.005, 0.01), "goal": 0.6}
    search = build_study("gwo-lstm", settings).run_search(case, "gwo", variant)
    assert search.history == pytest.approx([expected], rel=0.1)


@pytest.mark.usefixtures("without_local")
def test_gwo_lstm_takes_a_target_inputs_leads_and_bounds(short_log):
    settings = GWO_LSTM_SETTINGS | {"target": "air_rh", "inputs": ("air_temp", "out_temp"), "leads": "20min"}
    result = study("gwo-lstm", short_log, **settings, epochs_bounds=(7, 9), optimiser=["de"], variant="improved")
    scores = result.tables["scores.air_rh"].data
    assert scores.rmse[20, "persistence"] == pytest.approx(compute_rmse(short_log.air_rh.diff(2).iloc[561:]))
    assert result.tables["optimisers.air_rh"].data.rmse["de"] == pytest.approx(scores.rmse[20, "improved"])
    assert result.tables["optimiser_settings.air_rh"].data.epochs.between(7, 9).all()


@pytest.mark.usefixtures("without_local")
def test_lstm_gru_is_searched_and_ablated_on_request(short_log):
    settings = LSTM_GRU_SETTINGS | {"target": "air_temp", "epochs": 2, "leads": ("10min", "30min"), "ablation": True}
    search = {"optimiser": "ga", "population": 2, "iterations": 2, "hidden_bounds": (6, 9), "epochs_bounds": (3, 5)}
    result = study("lstm-gru", short_log, **settings, **search)
    rmse, ablation = result.tables["methods.air_temp"].data.rmse, result.tables["ablation.air_temp"].data.rmse
    assert rmse[30, "persistence"] == pytest.approx(compute_rmse(short_log.air_temp.diff(3).iloc[722:]))
    assert rmse[10, "lstm-gru"] != rmse[10, "ga-lstm-gru"] == pytest.approx(ablation["no_omission"])
    assert ablation.nunique() == len(ablation) > 1
    assert 3 <= result.tables["chosen.air_temp"].data.epochs["ga-lstm-gru"] <= 5
