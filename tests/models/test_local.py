"""The components of `local` against known results, and the complete method on unseen greenhouses."""

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.climate.simulator import simulate
from cloche.evaluate.backtest import score
from cloche.models.local import method, network
from cloche.models.local.context import ContextWindow
from cloche.models.local.experts.autoregression import predict_linear_balance
from cloche.models.local.experts.weather_response import WeatherResponse, solve_by_blocks
from cloche.models.local.features import FittedExperts
from cloche.models.local.grid import resample_from_grid, resample_future, resample_history


def test_gradients_match_finite_differences(monkeypatch):
    monkeypatch.setattr(network, "TAIL_LOSS_WEIGHT", 0)
    rng = np.random.default_rng(0)
    batch = network.Examples(rng.normal(size=(30, 4)), rng.normal(size=(30, 3)), rng.normal(size=30))
    initial_layers = network.initialise_layers(2, batch, (5, 4), rng)
    layers = {name: 0.3 * rng.normal(size=values.shape) for name, values in initial_layers.items()}

    def compute_loss(layers):
        error = batch.labels - network.run_forward_pass(layers, batch.expert_predictions, batch.gating_features)[0]
        return (np.logaddexp(20 * error, -20 * error) / 40).mean(axis=1).sum()

    for name, gradient in network.compute_gradients(layers, batch).items():
        perturbation = 1e-6 * rng.normal(size=gradient.shape)
        difference = compute_loss(layers | {name: layers[name] + perturbation}) - compute_loss(
            layers | {name: layers[name] - perturbation}
        )
        assert difference / 2 == pytest.approx((gradient * perturbation).sum(), rel=1e-4)


def test_network_learns_the_best_expert_and_the_quantiles():
    rng = np.random.default_rng(0)
    expert_predictions, gating_feature = rng.normal(size=(8000, 2)), rng.choice([-1.0, 1.0], (8000, 1))
    best = np.where(gating_feature[:, 0] > 0, expert_predictions[:, 0], expert_predictions[:, 1])
    examples = network.Examples(expert_predictions, gating_feature, best + rng.normal(0, 0.5, 8000))
    layers = network.train_layers(network.initialise_layers(2, examples, (16,), rng), examples, 400, 0.02, 0, rng)
    center, below, above = network.predict_quantiles(layers, expert_predictions, gating_feature)
    assert abs(center - best).mean() < 0.05
    np.testing.assert_allclose([below.mean(), above.mean()], 1.2816 * 0.5, rtol=0.06)


def test_finer_steps_are_averaged_and_coarser_ones_interpolated():
    ramp = np.arange(30.0)[:, None]
    assert resample_history(ramp, 60).ravel().tolist() == [4.5, 14.5, 24.5]
    np.testing.assert_allclose(resample_history(ramp[:2], 3600).ravel(), np.arange(7) / 6)
    np.testing.assert_allclose(resample_future(ramp[:2], 1800)[:5, 0], [0, 1 / 3, 2 / 3, 1, np.nan])
    minutes = np.arange(1441.0)[:, None]
    np.testing.assert_allclose(resample_from_grid(resample_future(minutes, 60)[1:], 60, 1440)[5:-5], minutes[6:-5])


def test_linear_balance_fits_the_response_to_a_pipe():
    rng = np.random.default_rng(0)
    pipe = rng.uniform(20, 60, 14 * 24).repeat(6)
    air = np.full(len(pipe) + 1, 20.0)
    for row, heat in enumerate(pipe):
        air[row + 1] = air[row] + 0.1 * (heat / 2 - air[row])
    for end in range(-45, -3, 6):
        context = ContextWindow.from_rows(np.column_stack([air[:-1], pipe])[: end + 1])
        assert predict_linear_balance(context, 1)[0, 0] == pytest.approx(air[end] - air[end - 1], abs=0.1)


def test_weather_response_follows_a_temperature_change(log):
    out_temp = log.out_temp.interpolate().to_numpy()[: 14 * 144]
    context = ContextWindow.from_rows(np.column_stack([5 + 0.5 * out_temp, out_temp]))
    today = out_temp[None, -144:].astype(np.float32)
    same, colder = map(WeatherResponse.fit(context, 1, [1]).predict, [today, today - 4])
    assert (colder - same)[:, 36:].mean() == pytest.approx(-2, abs=0.3)


@pytest.mark.parametrize("size", [24, 48, 336])
def test_block_solver_matches_lapack(size):
    rng = np.random.default_rng(size)
    points, right_sides = rng.normal(size=size), rng.normal(size=(size, 3))
    matrix = np.exp(-abs(points[:, None] - points)) + 0.04 * np.eye(size)
    np.testing.assert_allclose(solve_by_blocks(matrix, right_sides), np.linalg.solve(matrix, right_sides), atol=1e-8)


def test_each_column_of_the_context_is_filled_as_it_would_be_alone():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3 * 144, 5)) + 10 * np.arange(5)
    rows[:, 1:][rng.random((len(rows), 4)) < 0.3] = np.nan
    rows[-9:, 1], rows[:9, 2], rows[:, 3], rows[-1, 4] = np.nan, np.nan, np.nan, np.nan
    values = ContextWindow.from_rows(rows).values
    np.testing.assert_allclose(values.T[np.isfinite(rows)], rows[np.isfinite(rows)], rtol=1e-6)
    np.testing.assert_allclose(values.mean(axis=1), [0, 10, 20, 0, 40], atol=0.3)
    for column in range(1, 5):
        np.testing.assert_allclose(values[column], ContextWindow.from_rows(rows[:, [0, column]]).values[1], rtol=1e-6)


@pytest.fixture(scope="module")
def month():
    return simulate(32, seed=5)


@pytest.mark.parametrize("step", ["5min", "10min", "15min", "1h", "3h"])
def test_local_beats_yesterday_with_calibrated_intervals_at_any_step(month, step):
    log = month.resample("5min").interpolate() if step == "5min" else month
    log = log.resample(step, closed="right", label="right").mean()
    local, yesterday = (score(cloche.train(log[:"2026-03-30"], name), log) for name in ("local", "yesterday"))
    assert (local.mae < yesterday.mae).all()
    assert 0.7 < local.coverage.mean() < 0.9


def test_fine_tuning_is_seeded_and_tolerates_gaps_and_serialization(log):
    log_with_gaps = log.mask(np.random.default_rng(0).random(log.shape) < 0.03)
    log_with_gaps.iloc[1000:1300] = np.nan
    log_with_gaps.iloc[1500:2000, log_with_gaps.columns.str.startswith("out_")] = np.nan
    first, repeated, other_seed = (cloche.train(log_with_gaps, "local", "3h", seed=seed) for seed in (1, 1, 2))
    table = first.forecast(log).to_frame()
    assert np.isfinite(table).all(axis=None)
    pd.testing.assert_frame_equal(cloche.Model.from_bytes(repeated.to_bytes()).forecast(log).to_frame(), table)
    assert not other_seed.forecast(log).to_frame().air_temp.equals(table.air_temp)


def test_training_fits_the_experts_once_at_each_start_and_keeps_none(log, monkeypatch):
    hourly, fit, sample_examples = log.resample("1h").mean(), FittedExperts.fit, method.sample_examples
    histories, retained, starts = {}, [], []

    def record_fit(task, history):
        assert all(history.tobytes() != earlier.tobytes() for earlier in histories.values())
        experts = fit(task, history)
        histories[id(experts)] = history
        retained.append(experts)  # This keeps the ids distinct.
        return experts

    def record_start(task, history, start, lead_count, rng, experts):
        np.testing.assert_array_equal(histories[id(experts)][-3:], history[start - 2 : start + 1])
        starts.append(start)
        return sample_examples(task, history, start, lead_count, rng, experts)

    monkeypatch.setattr(FittedExperts, "fit", record_fit)
    monkeypatch.setattr(method, "sample_examples", record_start)
    model = cloche.train(hourly[["air_temp", "out_temp"]], "local", "1h")
    assert len(retained) < len(starts)
    assert model.members[0].method == method.Local()


@pytest.fixture(scope="module")
def model(log):
    return cloche.train(log.iloc[: 10 * 144], "local")


def test_forecast_follows_a_shift_after_training(model, log):
    warmer = log.assign(air_temp=log.air_temp + 6 * (log.index > "2026-04-02"))
    original, changed = (model.forecast(history).to_frame().air_temp for history in (log, warmer))
    assert (changed - original).mean() == pytest.approx(6, abs=1)


def test_interval_is_narrow_at_night_and_wide_by_day(model, log):
    tables = [model.forecast(log.iloc[: day * 144]).to_frame() for day in range(14, 21)]
    width = pd.concat(table.air_temp_upper - table.air_temp_lower for table in tables)
    assert width.between_time("11:00", "15:00").mean() > 1.5 * width.between_time("01:00", "04:00").mean()


@pytest.mark.parametrize("row_count", [1, 6])
def test_very_short_history_gives_a_wide_interval(model, log, row_count):
    short, full = (model.forecast(history).to_frame() for history in (log.iloc[-row_count:], log))
    assert (short.air_temp_upper - short.air_temp_lower).mean() > (full.air_temp_upper - full.air_temp_lower).mean()


@pytest.mark.filterwarnings("error")
def test_constant_reading_gives_a_constant_forecast():
    constant = pd.DataFrame(
        {"air_temp": 18.0, "air_rh": 100.0}, pd.date_range("2026-01-01", periods=2200, freq="10min")
    )
    table = cloche.train(constant, "local").forecast(constant).to_frame()
    np.testing.assert_allclose(table[["air_temp", "air_rh"]], [[18, 100]] * 144, atol=0.01)


def test_training_without_weather_changes_no_forecast_from_the_log(log):
    week = log.iloc[: 7 * 144]
    full, log_only = (cloche.train(week, "local", "6h", with_weather=enabled) for enabled in (True, False))
    log_only = cloche.Model.from_bytes(log_only.to_bytes())
    pd.testing.assert_frame_equal(log_only.forecast(week).to_frame(), full.forecast(week).to_frame(), check_exact=True)
    weather = log.filter(like="out_").interpolate()
    assert full.forecast(week, weather).used_weather
    with pytest.raises(cloche.InputError, match="with_weather was off in training"):
        log_only.forecast(week, weather)
