import math

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.climate.simulator import simulate
from cloche.models.published.bp import PaperBp, PaperPsoBp
from cloche.models.published.elm import ClassicElm, FourierElmRegression, Layout, PaperFourierElm, compute_modes
from cloche.models.published.rbf import PaperWoaRbf, PlainRbf

X = np.random.default_rng(0).random((200, 2))
X[:2] = [[0, 0], [1, 1]]
Y = 0.5 + 0.4 * np.sin(3 * X[:, :1]) * X[:, 1:]


def test_paper_elm_weights_are_the_ridge_solution():
    activations = np.array([[math.cos(n * math.pi * (sum(x) - 30) / 10) for n in range(1, 10)] for x in X])
    y = Y + X[:, :1]  # It rises with both inputs, so neither is reversed.
    expected = np.linalg.lstsq(np.vstack([activations, np.eye(9)]), np.vstack([y, np.zeros((9, 1))]))[0]
    regression = PaperFourierElm(nodes=9)
    weights = regression.fit_weights(X, y, seed=0)
    np.testing.assert_allclose(weights["output"], expected, atol=1e-9)
    np.testing.assert_allclose(regression.predict_outputs(weights, X), activations @ expected, atol=1e-9)


def test_the_classic_elm_uses_the_pseudo_inverse():
    weights = ClassicElm(5).fit_weights(X, Y, seed=0)
    activations = 1 / (1 + np.exp(-(X @ weights["input"] + weights["bias"])))
    np.testing.assert_allclose(weights["output"], np.linalg.pinv(activations) @ Y, rtol=1e-6)


@pytest.mark.parametrize(("y", "sums_inputs"), [(np.sin(4 * X.sum(axis=1)), True), (X[:, 0] - 3 * X[:, 1], False)])
def test_validation_chooses_the_wiring_that_fits(y, sums_inputs):
    assert Layout(*FourierElmRegression(nodes=6).fit_weights(X, y[:, None], 0)["layout"]).sums_inputs == sums_inputs


def test_emd_separates_two_tones_in_any_unit():
    fast, slow = (np.sin(2 * np.pi * np.arange(1000) / period) for period in (12, 170))
    modes = compute_modes(20 + fast + 3 * slow)
    # Only the middle is free of EMD's end effects, which reach far into the slow tone.
    np.testing.assert_allclose(modes[0, 300:700], fast[300:700], atol=1e-3)
    np.testing.assert_allclose(modes[1, 300:700] / 3, slow[300:700], atol=0.1)
    assert len(compute_modes((20 + fast + 3 * slow) / 1e4)) == len(modes)
    assert len(compute_modes(np.ones(50))) == 0


def test_paper_woa_rbf_searches_70_weights_to_minimise_absolute_error():
    x = np.random.default_rng(1).random((200, 5))
    y, regression = x[:, :1] * x[:, 1:2], PaperWoaRbf(iterations=60)
    weights = regression.fit_weights(x, y, seed=0)
    convergence = weights.pop("convergence")
    assert sum(values.size for values in weights.values()) == 70
    assert convergence[-1] == pytest.approx(abs(regression.predict_outputs(weights, x) - y).mean(), rel=1e-3)
    baseline = PlainRbf(10)
    assert convergence[-1] < convergence[0]
    assert convergence[-1] < 0.8 * abs(baseline.predict_outputs(baseline.fit_weights(x, y, 0), x) - y).mean()


def test_paper_elm_does_not_let_opposed_inputs_cancel():
    x = np.column_stack([X[:, 0], 1 - X[:, 0]])
    regression = PaperFourierElm(nodes=9)
    errors = regression.predict_outputs(regression.fit_weights(x, x[:, :1], seed=0), x) - x[:, :1]
    assert errors.std() < 0.5 * x[:, 0].std()


def test_paper_pso_bp_starts_backpropagation_from_the_21_searched_weights():
    weights = PaperPsoBp(iterations=200, epochs=50).fit_weights(X, Y, seed=0)
    convergence, training_loss = weights.pop("convergence"), weights.pop("descent")
    assert sum(values.size for values in weights.values()) == 21
    assert training_loss[0] == pytest.approx(convergence[-1], rel=1e-3)
    assert training_loss[-1] <= training_loss[0] < PaperBp(epochs=50).fit_weights(X, Y, seed=0)["descent"][-1] / 5


def test_weather_forecast_lowers_fourier_elm_error():
    log = simulate(30, seed=2)
    model = cloche.train(log.iloc[: 22 * 144], "fourier-elm", "12h", "air_temp")
    weather = log.filter(like="out_").interpolate().iloc[::6]

    def compute_mae(weather):
        forecasts = [model.forecast(log.iloc[:row], weather).to_frame() for row in range(22 * 144, 29 * 144, 50)]
        return pd.concat([(forecast.air_temp - log.air_temp).dropna() for forecast in forecasts]).abs().mean()

    assert compute_mae(weather) < 0.95 * compute_mae(None)


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        ("woa-rbf", {"optimiser": "ants"}),
        ("woa-rbf", {"population": 0}),
        ("pso-bp", {"learning_rate": -1}),
        ("pso-bp", {"optimiser": "ants"}),
        ("bp", {"batch_size": 0}),
        ("elm", {"hidden": 10**6}),
        ("rbf", {"window": 200}),
        ("fourier-elm", {"q": 0}),
        ("fourier-elm", {"basis": "wavelet"}),
    ],
)
def test_invalid_setting_is_named_in_the_error(log, model, setting):
    with pytest.raises(cloche.InputError, match=rf"\b{next(iter(setting))}\b"):
        cloche.train(log.iloc[:500], model, "1h", **setting)
