import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.commands import run_command, run_failing_command


def run_estimate(options):
    """Return the output of `cloche estimate`, with its whitespace collapsed."""
    return " ".join(run_command(f"estimate {options}").split())


@pytest.fixture
def readings(log, tmp_path, monkeypatch):
    """The rows of log.csv, whose headers need `--column`. probe.cloche is trained on them."""
    monkeypatch.chdir(tmp_path)
    readings = log[["air_temp", "out_temp", "out_rh"]].set_axis(["T1", "T2", "out_rh"], axis=1).iloc[:600]
    readings.to_csv("log.csv")
    run_estimate("log.csv --column air_temp=T1 --column out_temp=T2 --model elm -o probe.cloche")
    return readings


@pytest.mark.parametrize(
    "remove_probe", [lambda readings: readings.assign(T1=np.nan), lambda readings: readings.drop(columns="T1")]
)
def test_saved_sensor_fills_a_log_without_its_target(readings, remove_probe):
    remove_probe(readings).to_csv("later.csv")
    run_estimate("log.csv --column air_temp=T1 --column out_temp=T2 --model elm -o trained.csv")
    run_estimate("later.csv --model probe.cloche -o filled.csv")
    run_estimate("later.csv --model probe.cloche -o filled.html")
    np.testing.assert_allclose(
        pd.read_csv("filled.csv")["air_temp_filled"], pd.read_csv("trained.csv")["air_temp_estimate"]
    )


@pytest.mark.parametrize("options", ["--model probe.cloche", "--column air_temp=T1 --column out_temp=T2 --model elm"])
def test_frozen_target_is_filled_like_a_missing_one(readings, options):
    last_reading_time = readings.index[-25]
    readings = readings.assign(air_rh=readings.out_rh / 2 + 40)  # A log ends at its last indoor reading.
    readings.assign(T1=readings.T1[:last_reading_time]).to_csv("missing.csv")
    readings.assign(T1=readings.T1[:last_reading_time].reindex(readings.index).ffill()).to_csv("frozen.csv")
    assert "has not changed" not in run_estimate(f"missing.csv {options} -o expected.csv")
    assert "the estimates stand in for it" in run_estimate(f"frozen.csv {options} -o filled.csv")
    filled, expected = (pd.read_csv(name)["air_temp_filled"] for name in ("filled.csv", "expected.csv"))
    np.testing.assert_allclose(filled, expected)


def test_frozen_input_is_reported(readings):
    readings.assign(T2=readings.T2[:-24].reindex(readings.index).ffill()).to_csv("frozen.csv")
    assert "the estimates since then are wrong" in run_estimate("frozen.csv --model probe.cloche -o filled.json")
    assert list(json.loads(Path("filled.json").read_bytes())["frozen"]) == ["out_temp"]


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ("--model probe.cloche --target co2", "trained already, to estimate air_temp"),
        ("--model probe.cloche -o probe.cloche", "one of the input files"),
        ("--model local", "Choose one of: woa-rbf"),
    ],
)
def test_invalid_input_is_explained(readings, options, pattern):
    assert re.search(pattern, run_failing_command(f"estimate log.csv {options}"))
