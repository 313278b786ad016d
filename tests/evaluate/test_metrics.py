import math

import numpy as np
import pytest

from cloche.evaluate import metrics

MEASURED = [10.0, 20.0, np.nan, 40.0, 30.0]
FORECAST = [12.0, 17.0, 99.0, 40.0, np.nan]


def test_scores_match_arithmetic_on_the_points_that_both_have():
    variance = (10**2 + 20**2 + 40**2) / 3 - (70 / 3) ** 2
    assert metrics.scores(MEASURED, FORECAST) == pytest.approx(
        {"mse": 13 / 3, "rmse": math.sqrt(13 / 3), "mae": 5 / 3, "mape": 35 / 3, "r2": 1 - 13 / 3 / variance}
    )


def test_a_gap_in_persistence_drops_the_point_from_every_score():
    result = metrics.scores(MEASURED, FORECAST, persistence=[np.nan, 10, 0, 38, 0])
    assert result["mae"] == 1.5
    assert result["skill"] == 1 - 3 / 12


@pytest.mark.parametrize("measured", [[0, 20], [-3, 20], [0.3, 0.5], [5, 900]])
def test_mape_is_blank_near_zero(measured):
    assert math.isnan(metrics.mape(measured, [1, 1]))


def test_intervals():
    measured, lower, upper = [5, 0, 10, 6, np.nan], [4, 1, 4, 6, 0], [6, 3, 8, 6, 1]
    assert metrics.coverage(measured, lower, upper) == 0.5
    assert metrics.interval_score(measured, lower, upper, 0.8) == pytest.approx((2 + (2 + 10) + (4 + 20) + 0) / 4)


@pytest.mark.filterwarnings("error")
def test_what_cannot_be_scored_is_nan():
    assert all(math.isnan(value) for value in metrics.scores([np.nan], [1], [1]).values())
    assert math.isnan(metrics.r2([0.1] * 3, [1, 2, 3]))
    assert math.isnan(metrics.skill([1, 2], [2, 3], reference=[1, 2]))


def test_unequal_shapes_are_refused():
    with pytest.raises(ValueError, match="same shape"):
        metrics.mae(np.zeros(3), np.zeros((3, 1)))
