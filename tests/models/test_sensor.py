import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.models.sensor import SENSOR_METHODS, VirtualSensor

FAST_SETTINGS = {"woa-rbf": {"iterations": 10}, "pso-bp": {"iterations": 10}}


@pytest.fixture(scope="module")
def house():
    """A log whose temperature is a function of two columns. The third column is noise."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.random((1000, 3)) * [20, 800, 1], columns=["out_temp", "out_radiation", "soil_ec"])
    log["air_temp"] = 10 + 0.5 * log.out_temp + 0.4 * np.sqrt(log.out_radiation + 50)
    return log.set_axis(pd.date_range("2024-03-01", periods=len(log), freq="10min"))


@pytest.mark.parametrize("model", SENSOR_METHODS)
def test_sensor_estimates_a_failed_probe_and_survives_serialization(house, model, tmp_path):
    failed = house.assign(air_temp=house.air_temp.iloc[:800])
    sensor = cloche.virtual_sensor(failed, "air_temp", model=model, **FAST_SETTINGS.get(model, {}))
    error = (sensor.estimate(house.drop(columns="air_temp")) - house.air_temp).iloc[800:].abs().mean(skipna=False)
    assert error < 0.25 * house.air_temp.std()
    assert sensor.record["mae"] < sensor.record["usual_mae"] / 2

    sensor.save(tmp_path / "probe.cloche")
    loaded = VirtualSensor.load(tmp_path / "probe.cloche")
    pd.testing.assert_series_equal(loaded.estimate(house), sensor.estimate(house), check_exact=True)
    assert (loaded.model, loaded.inputs, loaded.record) == (model, sensor.inputs, sensor.record)


def test_sensor_and_model_files_are_distinguished(house, tmp_path):
    cloche.virtual_sensor(house, "air_temp", model="elm").save(tmp_path / "probe.cloche")
    cloche.train(house, "persistence").save(tmp_path / "house.cloche")
    with pytest.raises(cloche.InputError, match="is a virtual sensor, for `cloche estimate`"):
        cloche.load(tmp_path / "probe.cloche")
    with pytest.raises(cloche.InputError, match="is a forecasting model"):
        VirtualSensor.load(tmp_path / "house.cloche")


def test_held_out_rows_are_the_last_and_unseen(house):
    shifted = house.copy()
    shifted.iloc[800:, -1] += 5
    record = cloche.virtual_sensor(shifted, "air_temp", model="elm").record
    assert (record["first"], record["rows"]) == (house.index[800], 200)
    assert record["mae"] == pytest.approx(5, abs=0.2)


def test_sentinel_is_a_gap_in_training_and_estimation(house):
    with_sentinels = house.copy()
    with_sentinels.iloc[100:110, -1] = with_sentinels.iloc[200:210, 0] = -999
    from_sentinels, from_gaps = (
        cloche.virtual_sensor(log, "air_temp", model="elm").estimate(log)
        for log in (with_sentinels, with_sentinels.replace(-999, np.nan))
    )
    pd.testing.assert_series_equal(from_sentinels, from_gaps)
    assert from_sentinels.isna().sum() == 10


@pytest.mark.parametrize("outage_row", [500, 997])
def test_isolated_reading_in_an_outage_removes_no_inputs(house, outage_row):
    log = house.copy()
    log.iloc[outage_row : outage_row + 3] = np.nan
    log.iloc[outage_row + 1, 2] = 0.5
    assert cloche.virtual_sensor(log, "air_temp", model="elm").inputs == ("out_temp", "out_radiation", "soil_ec")


@pytest.mark.parametrize("failure_row", [900, 998])
def test_columns_that_fail_with_the_target_or_derive_from_it_are_not_inputs(house, failure_row):
    failed = house.assign(air_rh=100 - house.air_temp, dew_point=house.air_temp - 3, lamps=1.0)
    failed.loc[failed.index[failure_row] :, ["air_temp", "air_rh"]] = np.nan
    assert cloche.virtual_sensor(failed, "air_temp", model="elm").inputs == ("out_temp", "out_radiation", "soil_ec")


def test_estimates_are_clipped_and_nan_where_an_input_is_missing(house):
    log = house.assign(air_rh=(60 + 3 * house.out_temp).clip(upper=100))
    sensor = cloche.virtual_sensor(log, "air_rh", "out_temp", "elm")
    log.iloc[5, 0] = np.nan
    estimates = sensor.estimate(log)
    assert estimates.max() == 100
    assert estimates.index[estimates.isna()].tolist() == [log.index[5]]


@pytest.mark.parametrize(
    ("row_count", "options", "message"),
    [
        (1000, {"target": "co2"}, "no readings of co2"),
        (1000, {"inputs": ["wind"]}, "no readings of wind"),
        (1000, {"inputs": ["air_temp"]}, "needs other columns"),
        (1000, {"model": "local"}, "not a virtual sensor"),
        (1000, {"depth": 2}, "no setting called depth"),
        (1000, {"nodes": "many"}, "cannot take nodes=many. Input should be a valid integer"),
        (1000, {"nodes": 0}, "^The setting nodes must be from 1 to 32, not 0"),
        (1000, {"seed": -1}, "must be 0 or more, not -1"),
        (30, {}, "has 30 rows"),
    ],
)
def test_invalid_arguments_are_named_in_the_error(house, row_count, options, message):
    with pytest.raises(cloche.InputError, match=message):
        cloche.virtual_sensor(house.head(row_count), **{"target": "air_temp"} | options)
