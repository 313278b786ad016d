import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cloche.evaluate import bootstrap

DAY = pd.Timedelta("24h")


def sample_overlapping_differences(rng, days):
    """Equally good models whose errors on neighbouring days share half of their causes, with a heavy tail."""
    shocks = rng.standard_t(5, days + 1)
    return (shocks[1:] + shocks[:-1]) / 2


@pytest.mark.parametrize("days", [8, 14, 40])
def test_false_positives_stay_near_the_level_where_a_plain_t_test_fails(days, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 199)
    rng = np.random.default_rng(days)
    trials = [sample_overlapping_differences(rng, days) for _ in range(1000)]
    assert 0.025 <= np.mean([bootstrap.compute_p_value(differences, DAY) <= 0.05 for differences in trials]) <= 0.085
    assert np.mean(stats.ttest_1samp(trials, 0, axis=1).pvalue <= 0.05) > 0.13


def test_a_real_difference_is_significant():
    rng = np.random.default_rng(0)
    assert (
        np.mean(
            [bootstrap.compute_p_value(sample_overlapping_differences(rng, 30) + 1, DAY) <= 0.05 for _ in range(40)]
        )
        > 0.8
    )


def test_the_p_value_is_invariant_to_scale_and_sign():
    differences = sample_overlapping_differences(np.random.default_rng(1), 20) + 0.3
    assert bootstrap.compute_p_value(differences, DAY) == bootstrap.compute_p_value(-1000 * differences, DAY)


def test_seven_days_give_no_p_value():
    assert math.isnan(bootstrap.compute_p_value(np.full(7, 100.0), DAY))


@pytest.mark.filterwarnings("error")
def test_identical_models_have_a_p_value_of_one():
    assert bootstrap.compute_p_value(np.zeros(20), DAY) == 1
