import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from cloche import InputError, estimators
from cloche.models.published.rbf import RbfRegression
from cloche.swarm import De

SEARCH = {"population": 3, "iterations": 2}
TRAINING = {"hidden": 8, "epochs": 40, "learning_rate": 0.02}
NUMPY_ESTIMATORS = [estimators.RbfRegressor(), estimators.ElmRegressor(), estimators.FourierElmRegressor(nodes=3)]
JAX_ESTIMATORS = [
    estimators.WoaRbfRegressor(optimiser=De(), **SEARCH),
    estimators.BpRegressor(**TRAINING),
    estimators.PsoBpRegressor(**TRAINING, **SEARCH),
    estimators.LstmRegressor(**TRAINING),
    estimators.GruRegressor(**TRAINING),
    estimators.LstmGruRegressor(**TRAINING),
    estimators.GwoLstmRegressor(hidden=8, epochs=60, **SEARCH),
]
X = np.random.default_rng(0).uniform(10, 30, (200, 4))
Y = 500 + 3 * X[:, 0] - 2 * X[:, 3]


@pytest.fixture(autouse=True)
def single_process_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOCHE_CACHE", str(tmp_path))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def get_class_name(estimator):
    return type(estimator).__name__


@pytest.mark.parametrize("estimator", NUMPY_ESTIMATORS, ids=get_class_name)
def test_all_estimator_checks_pass(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.skipif(
    "CLOCHE_SLOW_TESTS" not in os.environ, reason="each check's shapes are compiled; set CLOCHE_SLOW_TESTS"
)
@pytest.mark.parametrize("estimator", JAX_ESTIMATORS, ids=get_class_name)
def test_all_estimator_checks_pass_with_compiled_training(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("estimator", NUMPY_ESTIMATORS + JAX_ESTIMATORS, ids=get_class_name)
def test_estimator_learns_in_a_pipeline(estimator):
    pipeline = make_pipeline(StandardScaler(), clone(estimator)).fit(X[:150], Y[:150])
    assert pipeline.score(X[150:], Y[150:]) > 0.8
    np.testing.assert_allclose(pipeline.predict(X[7:8]), pipeline.predict(X)[7:8], rtol=1e-12)


def test_grid_search_finds_the_better_size():
    grid = {"elmregressor__hidden": np.array([1, 40])}
    search = GridSearchCV(make_pipeline(estimators.ElmRegressor()), grid, cv=TimeSeriesSplit(2)).fit(X, Y)
    assert search.best_params_ == {"elmregressor__hidden": 40}


def test_adapter_gives_the_methods_own_predictions():
    x, y = (X - X.min(axis=0)) / np.ptp(X, axis=0), (Y[:, None] - Y.min()) / np.ptp(Y)
    method = RbfRegression(hidden=5)
    expected = Y.min() + np.ptp(Y) * method.predict_outputs(method.fit_weights(x, y, seed=3), x)[:, 0]
    np.testing.assert_allclose(estimators.RbfRegressor(hidden=5, random_state=3).fit(X, Y).predict(X), expected)


def test_a_row_is_split_into_time_steps():
    estimator = estimators.LstmRegressor(window=2, **TRAINING).fit(X[:150], Y[:150])
    assert estimator.score(X[150:], Y[150:]) > 0.8
    with pytest.raises(InputError, match="4 columns"):
        estimator.set_params(window=3).fit(X, Y)


def test_invalid_parameter_is_named():
    with pytest.raises(InputError, match="hidden"):
        estimators.RbfRegressor(hidden=0).fit(X, Y)


def test_missing_extra_is_explained():
    script = "import sys; sys.modules['sklearn'] = None; import cloche.estimators"
    assert (
        'needs the extra "sklearn"'
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
