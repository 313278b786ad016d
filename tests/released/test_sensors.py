"""Virtual sensor files saved by a release still load and give the same estimates."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cloche

DIRECTORY = Path(__file__).parent / "sensor-1"

pytestmark = pytest.mark.parametrize("method", ["woa-rbf", "rbf", "fourier-elm", "elm", "pso-bp", "bp"])


def read_frame(name):
    return pd.read_csv(DIRECTORY / name, index_col="time", parse_dates=True)


def test_sensor_gives_its_released_estimates(method):
    estimates = cloche.VirtualSensor.load(DIRECTORY / f"{method}.cloche").estimate(read_frame("inputs.csv"))
    expected = read_frame(f"{method}.csv")["air_temp"]
    assert list(estimates.index) == list(expected.index)
    np.testing.assert_allclose(estimates, expected, atol=0.01)


def test_sensor_keeps_its_inputs_and_record(method):
    sensor = cloche.VirtualSensor.load(DIRECTORY / f"{method}.cloche")
    expected = json.loads((DIRECTORY / f"{method}.json").read_text("utf-8"))
    record = expected["record"] | {key: pd.Timestamp(expected["record"][key]) for key in ("first", "last")}
    assert (sensor.model, sensor.target) == (expected["model"], expected["target"])
    assert list(sensor.inputs) == expected["inputs"]
    assert {key: sensor.record[key] for key in record} == record
