import pytest

from cloche.cautions import Caution, CautionKind
from cloche.climate import air, crops
from cloche.durations import HOUR
from cloche.forecasting.forecast import ForecastRequest, run_forecast
from cloche.report.risks import assess


def test_risks_equal_those_of_assess(model, log):
    request = ForecastRequest(model, log, crop="tomato", stage="flowering", limit_overrides={"cold": 17}, step_count=72)
    result = run_forecast(request)
    assert result.risks == assess(result.forecast, crops.limits("tomato", "flowering", cold=17), log, steps=72)
    assert [profile.name for profile in result.crop_profiles] == ["tomato", "flowering"]
    assert (result.horizon, result.cautions) == (12 * HOUR, ())


def test_leaf_vpd_interval_covers_its_level_of_independent_paths(model, log):
    result = run_forecast(ForecastRequest(model, log, limit_overrides={"leaf_offset": -1.5}))
    paths, table = result.forecast.paths(2000, seed=1), result.table
    samples = air.leaf_vpd(paths["air_temp"], paths["air_rh"], -1.5)
    is_covered = samples.ge(table["leaf_vpd_lower"], axis=0) & samples.le(table["leaf_vpd_upper"], axis=0)
    assert is_covered.to_numpy().mean() == pytest.approx(0.8, abs=0.03)


def test_sensor_faults_are_cautions(model, log):
    log = log.assign(air_rh=log["air_rh"].ffill().iloc[:-40], co2=float("nan"))
    log.loc[log.index[-19] :, "air_temp"] = 17.3
    assert run_forecast(ForecastRequest(model, log)).cautions == (
        Caution(CautionKind.STALE_TARGET, "air_rh", time=log.index[-41]),
        Caution(CautionKind.MISSING_TARGET, "co2"),
        Caution(CautionKind.FROZEN_SENSOR, "air_temp", value=17.3, time=log.index[-19], duration=3 * HOUR),
    )


def test_short_horizon_and_training_overlap_are_cautions(model, log):
    request = ForecastRequest(model, log.iloc[:-144], limit_overrides={"humid_hours": 48}, step_count=1)
    assert run_forecast(request).cautions == (
        Caution(CautionKind.HORIZON_TOO_SHORT, duration=48 * HOUR),
        Caution(CautionKind.TRAINING_OVERLAP, time=log.index[-1]),
    )
