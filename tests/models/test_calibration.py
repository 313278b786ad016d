"""Intervals, paths and blends, on errors whose expected distribution is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cloche
from cloche.models.calibration.blend import blend_outlooks, fit_blend_weights
from cloche.models.calibration.intervals import fit_error_distribution
from cloche.models.contract import Outlook


@pytest.fixture(scope="module")
def random_walk():
    """Two anticorrelated series. The temperature's persistence error after k steps is normal with σ = 0.02 √k."""
    positions = np.random.default_rng(0).normal(0, 0.02, 100 * 144).cumsum()
    times = pd.date_range("2026-01-01", periods=len(positions), freq="10min")
    return pd.DataFrame({"air_temp": 20 + positions, "air_rh": 70 - 3 * positions}, times)


@pytest.fixture(scope="module")
def model(random_walk):
    return cloche.train(random_walk, "persistence", "4h")


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_intervals_grow_with_the_lead_like_the_errors(model, random_walk, level):
    table = model.forecast(random_walk, level=level).to_frame()
    expected = stats.norm.ppf((1 + level) / 2) * 0.02 * np.sqrt(np.arange(1, 25))
    np.testing.assert_allclose(table.air_temp_upper - table.air_temp, expected, rtol=0.2)
    np.testing.assert_allclose(table.air_temp - table.air_temp_lower, expected, rtol=0.2)


def test_paths_match_the_interval_and_are_correlated(model, random_walk):
    forecast = model.forecast(random_walk, level=0.8)
    table, paths = forecast.to_frame(), forecast.paths(4000)
    temp, rh = paths["air_temp"], paths["air_rh"]
    is_covered = temp.ge(table.air_temp_lower, axis=0) & temp.le(table.air_temp_upper, axis=0)
    np.testing.assert_allclose(is_covered.mean(axis=1), 0.8, atol=0.03)
    assert temp.iloc[5].corr(temp.iloc[23]) == pytest.approx(np.sqrt(6 / 24), abs=0.15)
    assert temp.iloc[11].corr(rh.iloc[11]) < -0.8


def test_heavy_tails_widen_only_the_high_levels():
    errors = stats.t(3).rvs((3000, 4, 1), random_state=0)
    distribution = fit_error_distribution(errors, day_count=500, step_h=1, predicts_spread=False)
    for level in (0.5, 0.8, 0.98):
        np.testing.assert_allclose(distribution.compute_half_width(level), stats.t(3).ppf((1 + level) / 2), rtol=0.1)


def test_few_days_barely_rescale_a_predicted_spread():
    errors = np.random.default_rng(0).normal(0, 4 / stats.norm.ppf(0.9), (2000, 1, 1))
    few_days_scale, many_days_scale = (
        fit_error_distribution(errors, days, 1, predicts_spread=True).scale.item() for days in (0.5, 500)
    )
    assert 1 < few_days_scale < 1.2
    assert many_days_scale == pytest.approx(4, rel=0.06)


def test_blend_weights_favour_the_better_member_at_each_lead():
    rng = np.random.default_rng(0)
    measured = rng.normal(size=(400, 60, 2))
    is_short_lead = np.arange(60)[:, None] < 10
    centers = [
        measured + rng.normal(size=measured.shape) * np.where(is_short_lead, *error_scales)
        for error_scales in ((0.1, 1), (1, 1))
    ]
    weights = fit_blend_weights(centers, measured)
    np.testing.assert_allclose(weights.sum(axis=0), 1)
    assert weights[0, :4].min() > 0.85
    np.testing.assert_allclose(weights[0, 25:], 0.5, atol=0.06)
    blended = blend_outlooks([Outlook.plain(center) for center in centers], weights).center
    assert abs(blended - measured).mean() < 0.8 * min(abs(center - measured).mean() for center in centers)


@pytest.mark.parametrize("best_index", range(4))
def test_blend_of_four_members_favours_the_best_in_any_order(best_index):
    rng = np.random.default_rng(0)
    measured = rng.normal(size=(400, 6, 2))
    centers = [measured + rng.normal(0, 0.1 if index == best_index else 1, measured.shape) for index in range(4)]
    weights = fit_blend_weights(centers, measured)
    np.testing.assert_allclose(weights.sum(axis=0), 1)
    assert weights.min() >= 0
    assert weights[best_index].min() > 0.75


def test_equally_good_members_get_equal_weights():
    rng = np.random.default_rng(0)
    measured = rng.normal(size=(2000, 6, 2))
    centers = [measured + rng.normal(size=measured.shape) for _ in range(3)]
    np.testing.assert_allclose(fit_blend_weights(centers, measured), 1 / 3, atol=0.06)
