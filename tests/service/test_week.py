"""A house that is forecast for a week: its document, its pages, its early notices and its track record."""

import json
import time

import numpy as np
import pandas as pd
import pytest

from cloche.durations import DAY, DAY_S, HOUR, HOUR_S
from cloche.models.model import Model
from cloche.service.jobs import forecasting
from tests.service.helpers import STEPS_PER_DAY

LIMITS = {"cold": 5, "heat": 45, "humid": None, "condensation": None, "dry": None}


class WeekHouse:
    """A mild house on a simulated clock. Its model's forecast is made to drop by 20 °C around `frost_time`."""

    def __init__(self, harness, monkeypatch):
        self.harness, self.frost_time = harness, None
        self.now = pd.Timestamp.now("UTC").normalize() + 10 * HOUR
        monkeypatch.setattr(time, "time", lambda: self.now.timestamp())
        forecast_normally = Model.forecast

        def forecast_with_frost(model, log, **options):
            forecast = forecast_normally(model, log, **options)
            if self.frost_time is not None:
                forecast._outlook.center[abs(forecast.times - self.frost_time) <= 2 * HOUR] -= 20
            vars(forecast).update(used_weather=True, outdoor_temperatures=pd.Series(15.0, forecast.times))
            return forecast

        monkeypatch.setattr(Model, "forecast", forecast_with_frost)
        monkeypatch.setattr(
            forecasting, "run_forecast_with_fallback", lambda run, request, *_: (run(request), "used", None)
        )
        harness.update_settings(horizon="7d", limits=LIMITS, timezone="UTC")
        harness.post_and_run_jobs(self._build_readings(10 * DAY))

    def advance(self, duration):
        self.now += duration
        self.harness.post_readings(self._build_readings(duration))
        self.harness.run_forecast_job()

    def take_alerts(self):
        rows = self.harness.execute_sql("DELETE FROM outbox RETURNING alert")
        return [json.loads(text) for (text,) in rows]

    def _build_readings(self, duration):
        times = pd.date_range(end=self.now, periods=duration // HOUR, freq="h")
        cycle = 20 + 4 * np.cos(2 * np.pi * (times.hour - 15) / 24) + 0.2 * np.sin(times.day * 24.0 + times.hour)
        return pd.DataFrame({"air_temp": cycle}, times)


@pytest.fixture
def house(start_harness, mock_server, monkeypatch):
    return WeekHouse(start_harness(alerts={"urls": [f"json://{mock_server.address}/hook"]}), monkeypatch)


def list_states(alerts):
    return [(alert["kind"], alert["state"]) for alert in alerts]


def test_distant_frost_gives_a_notice_and_then_an_alert_with_no_all_clear_between(house):
    assert house.take_alerts() == []
    house.frost_time = house.now + 2 * DAY + 17 * HOUR
    house.advance(HOUR)
    (notice,) = house.take_alerts()
    assert (notice["kind"], notice["state"], notice["title"]) == (
        "cold_ahead",
        "notice",
        "east: early notice (Frost ahead)",
    )
    evening = house.frost_time - DAY
    assert f"{evening:%a} {evening.day} {evening:%b} to {house.frost_time:%a} (over 95 %)" in notice["message"]
    assert house.harness.get_json()["verdict"] == "unlikely"
    assert house.harness.get_json("forecast")["verdict"] == "likely"
    assert "Cold ahead" in house.harness.client.get("/").text
    assert "First night at risk of cold" in house.harness.client.get("/houses/east").text
    assert "最早的低温风险" in house.harness.client.get("/houses/east?lang=zh").text

    house.advance(DAY)
    assert house.take_alerts() == []
    house.advance(DAY)
    assert list_states(house.take_alerts()) == [("cold", "alert")]
    house.advance(7 * HOUR)
    assert "clear" not in [alert["state"] for alert in house.take_alerts()]


def test_notice_is_withdrawn_once_the_risk_has_stayed_away(house):
    house.frost_time = house.now + 4 * DAY
    house.advance(HOUR)
    house.take_alerts()
    house.frost_time = None
    for _ in range(6):
        house.advance(HOUR)
    assert house.take_alerts() == []
    house.advance(HOUR)
    assert list_states(house.take_alerts()) == [("cold_ahead", "clear")]


def test_open_notice_is_repeated_every_third_day(house):
    alert_counts = []
    for _ in range(7):
        house.frost_time = house.now + 4 * DAY
        house.advance(DAY if alert_counts else 7 * HOUR)
        alert_counts.append(len(house.take_alerts()))
    assert alert_counts == [1, 0, 0, 1, 0, 0, 1]


def test_record_scores_the_first_day_at_once_and_later_days_after_the_week(harness, log):
    log, start_index = log[["air_temp"]].interpolate(), 10 * STEPS_PER_DAY
    harness.update_settings(horizon="7d")
    harness.post_and_run_jobs(log.iloc[:start_index])
    issued = pd.DataFrame(harness.get_json("forecasts")[0]["forecast"])
    errors = abs(issued["air_temp"] - log["air_temp"].to_numpy()[start_index:][: len(issued)])
    assert len(harness.get_json("forecast")["forecast"]) == STEPS_PER_DAY + 6 * 24

    def score_after(day_count):
        harness.post_readings(log.iloc[start_index : start_index + day_count * STEPS_PER_DAY + 1])
        harness.run_forecast_job()
        harness.execute_sql("DELETE FROM forecasts WHERE start > (SELECT min(start) FROM forecasts)")
        return {score["lead_hours"]: (score["points"], score["mae"]) for score in harness.get_json("record")["scores"]}

    assert list(score_after(1)) == [1, 6, 12, 24]
    ends_h = [1, 6, 12, 24, 48, 96, 168]
    assert score_after(7) == {
        end_h: (6 * (end_h - start_h), pytest.approx(errors[6 * start_h : 6 * end_h].mean(), abs=1e-3))
        for start_h, end_h in zip([0, *ends_h], ends_h, strict=False)
    }
    assert len(harness.get_json("forecasts")[0]["forecast"]) == STEPS_PER_DAY
    assert "96–168" in harness.client.get("/houses/east").text


def test_one_stored_forecast_a_day_keeps_its_later_days(house):
    for _ in range(6):
        house.advance(8 * HOUR)
    rows = house.harness.execute_sql(
        f"SELECT start / {DAY_S}, start % {DAY_S} / {HOUR_S}, length(bands) / 12 FROM forecasts"
    )
    assert [(hour, step_count) for _, hour, step_count in sorted(rows)] == [
        (10, 168), (18, 24), (2, 168), (10, 24), (18, 24), (2, 168), (10, 24),
    ]  # fmt: skip


@pytest.mark.parametrize("settings", [{"horizon": "8d"}, {"horizon": "soon"}, {"horizon": "2d", "model": "lstm"}])
def test_unsupported_horizon_is_refused(harness, settings):
    assert harness.client.patch("/api/houses/east", json=settings).status_code == 422
