"""Model files saved by a release still load and give the same forecasts."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
lazy from huggingface_hub import try_to_load_from_cache

import cloche

RELEASED = Path(__file__).parent
AUTO = RELEASED / "model-1-auto"
METHODS = [
    *("local", "persistence", "yesterday", "gwo-lstm", "lstm", "lstm-gru", "gru"),
    *("woa-rbf", "rbf", "fourier-elm", "elm", "pso-bp", "bp"),
]
AUTO_MODELS = [
    "auto-local",
    pytest.param(
        "auto-chronos2",
        marks=pytest.mark.skipif(find_spec("chronos") is None, reason="the extra `pretrained` is not installed"),
    ),
]


def read_frame(path):
    return pd.read_csv(path, index_col="time", parse_dates=True)


def assert_forecast_matches(actual, expected_path):
    expected = read_frame(expected_path)
    assert list(actual.index) == list(expected.index)
    np.testing.assert_allclose(actual[expected.columns], expected, rtol=2e-3, atol=0.02)


def skip_without_chronos_weights():

    if not isinstance(try_to_load_from_cache("amazon/chronos-2", "model.safetensors"), str):
        pytest.skip("the weights of amazon/chronos-2 are not in the Hugging Face cache")


@pytest.mark.parametrize("method", METHODS)
def test_model_gives_its_released_forecast(method):
    directory = RELEASED / "model-1"
    history = read_frame(directory / "simulated.csv")
    weather = history.filter(like="out_").interpolate().shift(freq="1D")
    forecast = cloche.load(directory / f"{method}.cloche").forecast(history, weather)
    assert_forecast_matches(forecast.to_frame(), directory / f"{method}.csv")


@pytest.mark.parametrize("name", AUTO_MODELS)
def test_auto_model_keeps_its_members_and_record(name):
    model = cloche.load(AUTO / f"{name}.cloche")
    expected = json.loads((AUTO / f"{name}.json").read_text("utf-8"))
    assert model.name == expected["name"]
    assert [member.name for member in model.members] == expected["members"]
    assert model.trained_to == pd.Timestamp(expected["trained_to"])
    for target, scores in expected["record"].items():
        assert {key: model.record.loc[target, key] for key in scores} == pytest.approx(scores)


@pytest.mark.parametrize("with_weather", [True, False], ids=["with-weather", "without-weather"])
@pytest.mark.parametrize("name", AUTO_MODELS)
def test_auto_model_gives_its_released_forecast(name, with_weather):
    if name == "auto-chronos2":
        skip_without_chronos_weights()
    weather = read_frame(AUTO / "weather.csv") if with_weather else None
    forecast = cloche.load(AUTO / f"{name}.cloche").forecast(read_frame(AUTO / "simulated.csv"), weather)
    assert forecast.used_weather == with_weather
    assert_forecast_matches(forecast.to_frame(), AUTO / f"{name}.{'with' if with_weather else 'without'}-weather.csv")


def test_model_reads_a_log_with_its_saved_columns_units_and_timezone(tmp_path):
    directory, output_path = RELEASED / "model-1-reading", tmp_path / "forecast.csv"
    arguments = ["forecast", directory / "simulated.csv", "--model", directory / "yesterday.cloche", "-o", output_path]
    result = subprocess.run([sys.executable, "-m", "cloche", *arguments], capture_output=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert_forecast_matches(read_frame(output_path), directory / "yesterday.csv")
