import time

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.durations import DAY_S
from cloche.models.training.trainer import get_min_history
from cloche.service.houses import ReadingSettings
from cloche.service.jobs import training
from cloche.service.status import ModelSpec
from cloche.service.store.forecasts import ForecastScores, StoredForecast, save_forecast, save_scores
from tests.service.helpers import STEPS_PER_DAY

TARGETS = ["air_temp", "air_rh", "co2"]


def get_training_outcomes(harness):
    return [entry["outcome"] for entry in reversed(harness.get_json("record")["trainings"])]


def test_house_reports_missing_history_and_then_serves_its_models_forecast(start_harness, log):
    harness, log = start_harness(model="local"), log[TARGETS]
    harness.post_and_run_jobs(log.iloc[:STEPS_PER_DAY])
    response = harness.client.get("/api/houses/east/forecast")
    required_hours = get_min_history("local") / pd.Timedelta(hours=1)
    assert (response.status_code, response.json()["hours_still_needed"]) == (409, required_hours - 24)

    harness.post_and_run_jobs(log.iloc[STEPS_PER_DAY : 5 * STEPS_PER_DAY])
    forecast = harness.get_json("forecast")
    model = cloche.Model.from_bytes(harness.client.get("/api/houses/east/model").content)
    expected = model.forecast(cloche.logs.clean_readings(log.iloc[: 5 * STEPS_PER_DAY])).to_frame()
    table = pd.DataFrame(forecast["forecast"])
    assert table["time"].tolist() == [timestamp.isoformat() for timestamp in expected.index]
    np.testing.assert_allclose(table[expected.columns], expected, atol=1e-3)
    assert forecast["stale"]
    assert harness.get_json()["state"] == "stale"


def test_forecast_from_recent_readings_equals_forecast_from_whole_log(start_harness, log):
    harness, log = start_harness(model="local"), log[["air_temp"]]
    harness.post_and_run_jobs(log.iloc[: 3 * STEPS_PER_DAY])
    harness.post_readings(log)
    harness.run_forecast_job()
    expected = cloche.Model.from_bytes(harness.client.get("/api/houses/east/model").content).forecast(
        cloche.logs.clean_readings(log)
    )
    table = pd.DataFrame(harness.get_json("forecast")["forecast"]).drop(columns="time")
    np.testing.assert_allclose(table, expected.to_frame(), atol=1e-3)


def test_future_reading_is_stored_but_does_not_move_forecast_start(harness, recent_log):
    harness.post_and_run_jobs(recent_log[TARGETS].iloc[-3 * STEPS_PER_DAY :])
    future_times = [recent_log.index[-1] + pd.Timedelta(hours=hours) for hours in (5, 24 * 3000)]
    harness.post_and_run_jobs([{"time": timestamp.isoformat(), "air_temp": 20} for timestamp in future_times])
    forecast = harness.get_json("forecast")
    assert (pd.Timestamp(forecast["start"]), forecast["stale"]) == (recent_log.index[-1], False)
    assert harness.get_json()["future_readings_ignored"] == 2
    assert pd.Timestamp(harness.get_json("readings")[-1]["time"]) == future_times[-1]


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "America/Denver"])
def test_wall_clock_readings_are_fresh_in_configured_zone(harness, recent_log, zone):
    harness.update_settings(timezone=zone)
    harness.post_and_run_jobs(recent_log[TARGETS].iloc[-3 * STEPS_PER_DAY :].tz_convert(zone).tz_localize(None))
    forecast = harness.get_json("forecast")
    assert (forecast["start"], forecast["stale"]) == (recent_log.index[-1].tz_convert(zone).isoformat(), False)


def test_stuck_sensor_is_reported_in_response_and_page(harness, log):
    filled_log = log[TARGETS].iloc[: 4 * STEPS_PER_DAY].interpolate()
    harness.post_and_run_jobs(filled_log.iloc[:-24])
    assert harness.get_json("forecast")["frozen"] == {}
    assert "stuck" not in harness.client.get("/houses/east").text
    harness.post_and_run_jobs(filled_log.iloc[-24:].assign(air_temp=21.37))
    assert harness.get_json("forecast")["frozen"] == {"air_temp": filled_log.index[-24].isoformat()}
    assert "stuck" in harness.client.get("/houses/east").text


def test_forecasts_continue_when_columns_or_step_change(harness, log):
    harness.post_and_run_jobs(log[["air_temp", "air_rh"]].iloc[: 3 * STEPS_PER_DAY])
    harness.post_and_run_jobs(log[["air_temp", "co2"]].iloc[3 * STEPS_PER_DAY : 3 * STEPS_PER_DAY + 30])
    assert list(harness.get_json("forecast")["skipped"]) == ["air_rh"]
    harness.post_and_run_jobs(log[["air_temp", "co2"]].iloc[3 * STEPS_PER_DAY + 30 : 6 * STEPS_PER_DAY])
    assert "co2" in harness.get_json("forecast")["forecast"][0]
    harness.post_and_run_jobs(log[["air_temp", "co2"]].iloc[6 * STEPS_PER_DAY : 12 * STEPS_PER_DAY : 3])
    assert len(harness.get_json("forecast")["forecast"]) == 48
    assert get_training_outcomes(harness) == ["first", "changed", "changed"]


def test_house_without_target_fails_until_columns_are_set(harness, log):
    harness.post_and_run_jobs(log[["air_temp"]].iloc[: 3 * STEPS_PER_DAY].rename(columns={"air_temp": "ch3"}))
    assert harness.get_json()["state"] == "failing"
    assert "ch3" in harness.get_json()["message"]
    assert "没有找到气温" in harness.client.get("/?lang=zh").text
    harness.update_settings(columns={"air_temp": "ch3"})
    harness.run_jobs()
    assert "air_temp" in harness.get_json("forecast")["forecast"][0]


@pytest.mark.parametrize(
    ("corrupt_log", "expected_detail"),
    [
        (lambda log: log * 0 - 999, "Every reading of air_temp, air_rh is impossible"),
        (lambda log: log.iloc[::36], "at least every 3 h"),
        (lambda log: log.iloc[:1].shift(36_500, "D"), "Every reading is dated in the future"),
    ],
)
def test_unusable_readings_are_reported_as_the_problem(harness, log, corrupt_log, expected_detail):
    harness.post_and_run_jobs(corrupt_log(log[["air_temp", "air_rh"]].iloc[: 3 * STEPS_PER_DAY].dropna()))
    house = harness.get_json()
    assert house["state"] == "failing"
    assert expected_detail in house["message"]


@pytest.mark.parametrize(
    ("name", "unit", "scale", "offset"), [("air_temp", "F", 1.8, 32), ("air_rh", "fraction", 0.01, 0)]
)
def test_field_in_wrong_unit_is_not_forecast_until_unit_is_set(harness, name, unit, scale, offset):
    times = pd.date_range("2025-03-01", periods=3 * STEPS_PER_DAY, freq="10min")
    true_values = pd.DataFrame(
        {name: (12 if name == "air_temp" else 80) + 2 * np.sin(np.arange(3 * STEPS_PER_DAY) / 23)}, times
    )
    harness.post_and_run_jobs(true_values * scale + offset)
    assert "Give its unit" in harness.client.get("/api/houses/east/forecast").json()["detail"]
    harness.update_settings(units={name: unit})
    harness.run_jobs()
    assert harness.get_json("forecast")["forecast"][0][name] == pytest.approx(true_values[name].iloc[-1], abs=0.5)


def test_clock_ahead_is_reported_and_forecast_still_expires(harness, recent_log, monkeypatch):
    harness.post_and_run_jobs(recent_log[TARGETS].iloc[-3 * STEPS_PER_DAY :].shift(8, "h"))
    assert (harness.get_json()["clock"], harness.get_json("forecast")["stale"]) == ("ahead", False)
    assert "dated in the future" in harness.client.get("/houses/east").text
    future_time = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: future_time)
    harness.run_jobs()
    assert harness.get_json("forecast")["stale"]


def test_corrupt_model_is_retrained(harness, log):
    harness.post_and_run_jobs(log[TARGETS].iloc[: 3 * STEPS_PER_DAY])
    harness.execute_sql("UPDATE models SET file = x'00'")
    harness.post_and_run_jobs(log[TARGETS].iloc[3 * STEPS_PER_DAY : 3 * STEPS_PER_DAY + 1])
    assert harness.get_json("forecast")["start"] == log.index[3 * STEPS_PER_DAY].isoformat()


def test_training_is_daily_and_worse_model_is_rejected(harness, log, monkeypatch):
    log = log[TARGETS]
    harness.post_and_run_jobs(log.iloc[: 3 * STEPS_PER_DAY])
    harness.post_and_run_jobs(log.iloc[3 * STEPS_PER_DAY : 4 * STEPS_PER_DAY - 1])
    assert get_training_outcomes(harness) == ["first"]
    harness.post_and_run_jobs(log.iloc[4 * STEPS_PER_DAY - 1 : 4 * STEPS_PER_DAY])
    model_file = harness.client.get("/api/houses/east/model").content
    monkeypatch.setattr(training, "train", lambda log, *_: cloche.train(log, "persistence"))
    harness.post_and_run_jobs(log.iloc[4 * STEPS_PER_DAY : 6 * STEPS_PER_DAY])
    assert get_training_outcomes(harness) == ["first", "replaced", "kept"]
    assert harness.get_json("record")["trainings"][0]["error_ratio"] > 1
    assert harness.client.get("/api/houses/east/model").content == model_file


@pytest.mark.parametrize(("current_day_count", "candidate_day_count"), [(3, 5), (6, 6)])
def test_neither_model_is_trained_on_holdout_days(log, monkeypatch, current_day_count, candidate_day_count):
    log, score_calls, score = log[TARGETS].iloc[: 7 * STEPS_PER_DAY], [], training.score

    def record_score_call(model, log, since, start_count):
        score_calls.append((model.trained_to, since, (scores := score(model, log, since, start_count))["points"].sum()))
        return scores

    monkeypatch.setattr(training, "score", record_score_call)
    current_model = cloche.train(log.iloc[: current_day_count * STEPS_PER_DAY], "persistence")
    spec = ModelSpec("yesterday", "24h", 600, ReadingSettings({}, {}, None), TARGETS)
    accepted_model, error_ratio = training.train_and_compare(current_model, log, spec)
    assert error_ratio < 1
    assert accepted_model.trained_to == log.index[candidate_day_count * STEPS_PER_DAY - 1]
    assert all(trained_to <= since == accepted_model.trained_to for trained_to, since, _ in score_calls)
    assert score_calls[0][2] == score_calls[1][2]


def test_record_equals_errors_of_issued_forecasts(harness, log):
    log = log[["air_temp"]].interpolate()
    harness.post_and_run_jobs(log.iloc[: 3 * STEPS_PER_DAY])
    issued = pd.DataFrame(harness.get_json("forecast")["forecast"])
    harness.post_and_run_jobs(log.iloc[3 * STEPS_PER_DAY : 4 * STEPS_PER_DAY])
    assert harness.get_json("record")["scores"] == []
    harness.post_and_run_jobs(log.iloc[4 * STEPS_PER_DAY : 4 * STEPS_PER_DAY + 1])
    harness.run_jobs()

    measured, last_value = (
        log["air_temp"].to_numpy()[3 * STEPS_PER_DAY : 4 * STEPS_PER_DAY],
        log["air_temp"].iloc[3 * STEPS_PER_DAY - 1],
    )
    scores = harness.get_json("record")["scores"]
    for score, rows in zip(scores, [slice(0, 6), slice(6, 36), slice(36, 72), slice(72, 144)], strict=True):
        band = issued.iloc[rows]
        assert score["points"] == len(band)
        assert score["mae"] == pytest.approx(abs(band["air_temp"] - measured[rows]).mean(), abs=1e-3)
        assert score["persistence_mae"] == pytest.approx(abs(last_value - measured[rows]).mean())
        is_covered = (band["air_temp_lower"] <= measured[rows]) & (measured[rows] <= band["air_temp_upper"])
        assert score["coverage"] == pytest.approx(is_covered.mean())
    oldest = harness.get_json("forecasts")[-1]
    assert oldest["start"] == log.index[3 * STEPS_PER_DAY - 1].isoformat()
    assert oldest["forecast"][5]["air_temp"] == pytest.approx(issued["air_temp"][5], abs=2e-3)


def test_old_forecasts_are_thinned_to_hours_and_then_days(harness):
    harness.update_settings()
    with harness.service.database.begin_write() as db:
        for start in range(0, 20 * DAY_S, 600):
            save_forecast(db, 1, StoredForecast(start, False, 0, 600, "local", False, {}, np.empty((0, 0, 3))))
            if start % 7200 == 0:
                save_scores(db, 1, ForecastScores(starts_s=list(range(start - 6600, start + 1, 600))))
    count_by_day = dict(harness.execute_sql("SELECT start / 86400, count(*) FROM forecasts GROUP BY 1"))
    assert [count_by_day[day] for day in (0, 4, 6, 16, 18, 19)] == [1, 1, 24, 24, 144, 144]
