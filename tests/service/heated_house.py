"""A simulated heated house, trained once for each module that imports these fixtures."""

import shutil

import pandas as pd
import pytest

from cloche.climate.simulator import simulate
from tests.service.conftest import ServiceHarness

LIMITS = dict.fromkeys(["heat", "humid", "condensation", "dry"]) | {"cold": 13}


@pytest.fixture(scope="module", name="heated_log")
def create_heated_log():
    """Six days up to the present, in which the house is held near its logged set-point of 18 °C."""
    log = simulate(6, seed=1, start="2026-01-10").interpolate()
    log["air_temp"] += 18 - log["air_temp"].quantile(0.2)
    log["pipe_temp"] = log["air_temp"] + 2 * (log["air_temp"] - log["out_temp"]) * (log["out_radiation"] < 100)
    end = pd.Timestamp.now("UTC").floor("10min")
    return log.assign(setpoint_heat=18.0).set_axis(pd.date_range(end=end, periods=len(log), freq="10min", name="time"))


@pytest.fixture(scope="module", name="trained_directory")
def train_house(heated_log, tmp_path_factory):
    harness = ServiceHarness(directory := tmp_path_factory.mktemp("heated"), {"model": "local"})
    harness.update_settings(limits=LIMITS, timezone="UTC")
    harness.post_and_run_jobs(heated_log)
    harness.service.database.close()
    return directory


@pytest.fixture(autouse=True)
def copy_data_directory(trained_directory, tmp_path):
    shutil.copytree(trained_directory, tmp_path / "data")
