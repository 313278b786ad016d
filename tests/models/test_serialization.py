import json
import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

import cloche
from cloche import InputError, Model
from cloche.models.serialization import model_file


@pytest.fixture(scope="module")
def model(log):
    with_attrs = log.copy()
    with_attrs.attrs = {"columns": {"air_temp": "室温"}, "timezone": "Asia/Shanghai"}
    return cloche.train(with_attrs, "yesterday", "2h")


def test_file_is_plain_safetensors_and_stores_the_log_attrs(model, tmp_path):
    model.save(tmp_path / "house.cloche")
    arrays = safetensors.numpy.load_file(tmp_path / "house.cloche")
    assert json.loads(arrays["description"].tobytes())["format"] == 2
    assert cloche.load(tmp_path / "house.cloche").reading == {
        "columns": {"air_temp": "室温"},
        "timezone": "Asia/Shanghai",
    }


def test_any_damage_is_detected(model):
    intact, rng = model.to_bytes(), np.random.default_rng(0)
    header_size = 8 + int.from_bytes(intact[:8], "little")
    damaged = [b"", b"time,air_temp\n", *(intact[:length] for length in rng.integers(len(intact), size=30))]
    for index in [*rng.integers(header_size - 8, size=150), *rng.integers(header_size, len(intact), size=150)]:
        damaged.append(intact[:index] + bytes([intact[index] ^ 1 << rng.integers(8)]) + intact[index + 1 :])
    for data in damaged:
        with pytest.raises(InputError, match="damaged or is not a cloche model"):
            Model.from_bytes(data)


def test_newer_file_asks_for_an_upgrade(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        data = model.to_bytes()
    with pytest.raises(InputError, match="saved by a newer cloche. Upgrade"):
        Model.from_bytes(data)


def test_missing_file_is_named_in_the_error(tmp_path):
    with pytest.raises(InputError, match="absent.cloche cannot be opened"):
        cloche.load(tmp_path / "absent.cloche")


def test_failed_save_leaves_the_earlier_file_intact(model, tmp_path, monkeypatch):
    path = tmp_path / "house.cloche"
    path.write_bytes(b"earlier")

    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        model.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def test_model_file_has_the_keys_of_its_schema(model):
    arrays = safetensors.numpy.load(model.to_bytes())
    description = json.loads(arrays["description"].tobytes())
    assert set(arrays) == {
        *("description", "checksum", "shares/log", "blind_spread/log"),
        *("calibration/log/scale", "calibration/log/shape", "calibration/log/patterns"),
    }
    assert set(description) == {
        *("format", "name", "task", "members", "trained_to", "clock_s", "reading", "record", "tunings"),
        "pipe_coefficient",
    }
    assert set(description["task"]) == {"step", "steps", "targets", "columns", "known", "seed"}


def test_sensor_file_has_its_own_version(log, tmp_path):
    cloche.virtual_sensor(log.iloc[:200], "air_temp", "out_temp", "elm").save(tmp_path / "probe.cloche")
    description = json.loads(safetensors.numpy.load_file(tmp_path / "probe.cloche")["description"].tobytes())
    assert set(description) == {"format", "sensor", "target", "inputs", "record", "reading"}
    assert description["format"] == 1


def test_forecast_from_a_saved_local_model_imports_no_heavy_library(log, tmp_path):
    history = log.iloc[: 3 * 144]
    cloche.train(history, "local", "1h").save(tmp_path / "house.cloche")
    history.to_pickle(tmp_path / "log.pickle")
    program = (
        "import sys, pandas, cloche;"
        "cloche.load('house.cloche').forecast(pandas.read_pickle('log.pickle')).to_frame();"
        "print(sorted({'jax', 'torch', 'pydantic', 'scipy'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.stdout.strip() == "[]", result.stderr
