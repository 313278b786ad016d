"""`chronos2` and `auto`, on the real weights. The contract test covers `chronos2` too."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
lazy from chronos import Chronos2Pipeline
lazy from huggingface_hub import snapshot_download, try_to_load_from_cache

import cloche
from cloche import InputError, Model
from cloche.models import catalog, chronos
from cloche.models.calibration.ensemble import InputMode

needs_extra = pytest.mark.skipif(
    not chronos.has_pretrained_extra() and not os.environ.get("CI"), reason="the pretrained extra is not installed"
)
FAST_SETTINGS = {"horizon": "3h", "context_days": 2}


@pytest.fixture(autouse=True)
def default_environment(monkeypatch):
    monkeypatch.delenv("CLOCHE_AUTO")


@pytest.fixture
def history(log):
    return log[["air_temp", "air_rh", "out_temp"]].iloc[: 4 * 144].interpolate()


def remove_extra(monkeypatch):
    for module in (catalog, chronos):
        monkeypatch.setattr(module, "has_pretrained_extra", lambda: False)


@needs_extra
def test_chronos2_gives_the_median_of_the_library(history):
    temperature_log = history[["air_temp"]]
    actual = cloche.train(temperature_log, "chronos2", **FAST_SETTINGS).forecast(temperature_log).to_frame().air_temp
    library = Chronos2Pipeline.from_pretrained(Path(try_to_load_from_cache("amazon/chronos-2", "config.json")).parent)
    (expected,), _ = library.predict_quantiles([temperature_log.air_temp.to_numpy(copy=True)[-288:]], 18, [0.5])
    np.testing.assert_allclose(actual, expected.numpy().ravel(), atol=0.15)


@needs_extra
def test_auto_blends_its_members_and_its_file_requires_the_extra(history, monkeypatch):
    model = cloche.train(history, **FAST_SETTINGS)
    forecast = model.forecast(history)
    assert forecast.members == ("local", "chronos2")
    member_models = [cloche.train(history, "local", "3h"), cloche.train(history, "chronos2", **FAST_SETTINGS)]
    blend_weights = model.calibrations[InputMode.LOG].blend_weights
    centers = [member.forecast(history).to_frame().air_temp for member in member_models]
    np.testing.assert_allclose(forecast.to_frame().air_temp, (blend_weights * centers).sum(axis=0))

    remove_extra(monkeypatch)
    with pytest.raises(InputError, match="needs the extra `pretrained`"):
        Model.from_bytes(model.to_bytes())


def test_auto_is_local_without_the_extra(history, monkeypatch):
    remove_extra(monkeypatch)
    auto, local = (cloche.train(history, name).forecast(history) for name in ("auto", "local"))
    assert auto.members == ("local",)
    pd.testing.assert_frame_equal(auto.to_frame(), local.to_frame())


@needs_extra
def test_weights_load_from_a_directory(history, tmp_path):
    directory = snapshot_download("amazon/chronos-2", allow_patterns=chronos.MODEL_FILES)
    by_name, by_directory = (
        cloche.train(history, "chronos2", source=source, **FAST_SETTINGS).forecast(history)
        for source in ("amazon/chronos-2", directory)
    )
    pd.testing.assert_frame_equal(by_directory.to_frame(), by_name.to_frame())
    with pytest.raises(InputError, match="does not hold a whole Chronos-2 model"):
        cloche.train(history, "chronos2", source=str(tmp_path))


class BlockedHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(503)


class MockHub(BaseHTTPRequestHandler):
    """Serves a repository whose files each contain `{}`."""

    def do_HEAD(self):
        self.send_headers(b"{}")

    def do_GET(self):
        document = {}
        if "/tree/" in self.path:
            document = [{"type": "file", "path": name, "size": 2, "oid": "b" * 40} for name in chronos.MODEL_FILES]
        elif self.path.startswith("/api/"):
            document = {
                "id": "owner/model",
                "sha": "a" * 40,
                "siblings": [{"rfilename": name} for name in chronos.MODEL_FILES],
            }
        body = json.dumps(document).encode()
        self.send_headers(body)
        self.wfile.write(body)

    def send_headers(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", "b" * 40)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()


@contextmanager
def serve_hub(handler_class, cache_directory):
    """Serve a hub on localhost, and yield the environment of a process that uses it."""
    with HTTPServer(("127.0.0.1", 0), handler_class) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield os.environ | {
                "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
                "HF_HUB_CACHE": str(cache_directory),
            }
        finally:
            hub.shutdown()


@needs_extra
def test_first_download_is_announced_and_its_failure_names_the_remedy(history, tmp_path):
    history.to_csv(tmp_path / "log.csv")
    with serve_hub(BlockedHub, tmp_path / "cache") as environment:
        command = [sys.executable, "-m", "cloche", "forecast", tmp_path / "log.csv", "--model", "auto"]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert "Downloading amazon/chronos-2 (about 480 MB)" in result.stderr
    assert "Set HF_ENDPOINT to a mirror" in result.stderr
    assert "Traceback" not in result.stderr


@needs_extra
def test_download_works_with_a_very_large_etag_timeout(tmp_path):
    program = "from cloche.models import chronos; print(chronos._resolve_model_directory('owner/model'))"
    with serve_hub(MockHub, tmp_path / "cache") as environment:
        environment["HF_HUB_ETAG_TIMEOUT"] = str(10**12)
        result = subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=120
        )
    assert result.returncode == 0, result.stderr
    assert sorted(path.name for path in Path(result.stdout.strip()).iterdir()) == chronos.MODEL_FILES
