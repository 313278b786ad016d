import numpy as np
import pandas as pd
import pytest

from cloche import InputError
from cloche.models.published.cleaning import Kalman, fill_from_like_days, interpolate, rank_inputs, replace_outliers

NAN = np.nan


def build_log(step="10min", **columns):
    table = pd.DataFrame(columns, dtype=float)
    return table.set_axis(pd.date_range("2024-03-01", periods=len(table), freq=step))


def test_only_short_interior_gaps_are_interpolated():
    log = build_log(x=[NAN, 1, NAN, NAN, 4, NAN, NAN, NAN, 8, NAN])
    np.testing.assert_array_equal(interpolate(log, 2).x, [NAN, 1, 2, 3, 4, NAN, NAN, NAN, 8, NAN])
    np.testing.assert_array_equal(interpolate(log).x, [NAN, 1, 2, 3, 4, 5, 6, 7, 8, NAN])


def test_a_gap_is_filled_from_the_earlier_day_nearest_in_weather():
    log = build_log(
        "12h",
        out_temp=[0, 9, 5, 21, 0, 1, 5, 20, 5, 20],
        air_temp=[NAN, 11, NAN, 22, 30, 33, NAN, NAN, 50, 55],
    )
    # The fourth day is most similar to the second, which lacks its first reading; the fifth is identical but later.
    np.testing.assert_array_equal(fill_from_like_days(log).air_temp, [NAN, 11, NAN, 22, 30, 33, 30, 22, 50, 55])
    np.testing.assert_array_equal(fill_from_like_days(log[["air_temp"]]).air_temp[6:8], [30, 33])


def test_filling_keeps_every_reading_across_a_clock_change():
    times = pd.date_range("2024-10-25", "2024-10-29", freq="h", tz="Europe/Amsterdam")
    log = pd.DataFrame({"air_temp": np.arange(len(times), dtype=float)}, times)
    log.iloc[30] = NAN
    pd.testing.assert_frame_equal(fill_from_like_days(log), log.fillna(6.0))


def test_a_spike_is_replaced_but_a_step_is_kept():
    readings = np.r_[np.full(100, 10.0), np.full(100, 30.0)]
    with_spikes = readings.copy()
    with_spikes[[40, 150]] = 35, 5
    np.testing.assert_array_equal(replace_outliers(build_log(x=with_spikes)).x, readings)


def test_the_kalman_filter_solves_the_least_squares_problem_of_its_model():
    """Its estimate at a row is the last value of a smoothing spline through the readings up to that row."""
    readings = 20 + np.random.default_rng(0).normal(size=30).cumsum()
    readings[[7, 15, 16, 17]] = NAN
    noise = 2.5
    filtered = Kalman({"x": noise}).filter(build_log(x=readings)).x
    assert filtered.isna().tolist() == np.isnan(readings).tolist()
    for row in np.flatnonzero(np.isfinite(readings))[2:]:
        past_readings = readings[: row + 1]
        second_differences = np.diff(np.eye(row + 1), 2, axis=0)
        curve = np.linalg.solve(
            np.diag(np.isfinite(past_readings)) + noise * second_differences.T @ second_differences,
            np.nan_to_num(past_readings),
        )
        assert filtered.iloc[row] == pytest.approx(curve[-1], abs=1e-5)


def test_the_kalman_filter_finds_the_noise_and_reduces_it():
    rng = np.random.default_rng(1)
    truth = rng.normal(0, 0.5, 50_000).cumsum().cumsum()
    log = build_log(
        noisy=truth + rng.normal(0, 1, len(truth)), smooth=np.sin(np.arange(len(truth)) / 20), constant=0 * truth
    )
    kalman = Kalman.fit(log)
    assert kalman.noise == {"noisy": pytest.approx(4, rel=0.25), "smooth": 0, "constant": 0}
    filtered = kalman.filter(log)
    assert (filtered.noisy - truth).std() < 0.85
    pd.testing.assert_frame_equal(filtered[["smooth", "constant"]], log[["smooth", "constant"]])


def test_inputs_are_ranked_by_the_size_of_their_correlation():
    log = build_log(
        y=[1, 2, 3, 4, 5], constant=[1] * 5, medium=[2, 1, 5, 4, 3], weak=[3, 1, 5, 2, 4], negative=[5, 4, NAN, 2, 1]
    )
    ranking = rank_inputs(log, "y")
    assert ranking.r.to_dict() == pytest.approx({"negative": -1, "medium": 0.5, "weak": 0.3, "constant": 0})
    assert ranking.strength.tolist() == ["very strong", "medium", "weak", "very weak"]
    assert rank_inputs(log, "y", "medium").index.tolist() == ["negative", "medium"]


@pytest.mark.parametrize(
    ("target", "strength", "message"), [("note", "weak", "no numbers under"), ("y", "fair", "medium")]
)
def test_ranking_rejects_invalid_arguments(target, strength, message):
    with pytest.raises(InputError, match=message):
        rank_inputs(build_log(y=[1, 2, 3], x=[3, 1, 2]).assign(note="text"), target, strength)
