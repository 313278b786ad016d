"""tools/pretrain.py, run end to end at a small size."""

import subprocess
import sys
from pathlib import Path

import safetensors.numpy

import cloche
from cloche.evaluate.backtest import score
from cloche.models.local import method

SCRIPT_PATH = Path(__file__).parents[1] / "tools" / "pretrain.py"


def test_short_pretraining_gives_weights_that_beat_the_baselines(log, tmp_path, monkeypatch):
    output_path = tmp_path / "weights.safetensors"
    arguments = ["--batches", "1", "--houses", "16", "--steps", "40", "--output", output_path]
    result = subprocess.run([sys.executable, SCRIPT_PATH, *arguments], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr

    monkeypatch.setattr(method, "_load_pretrained_weights", lambda: safetensors.numpy.load_file(output_path))
    local, persistence, yesterday = (
        score(cloche.train(log.iloc[: 10 * 144], name, "1h", with_weather=False), log).mae
        for name in ("local", "persistence", "yesterday")
    )
    assert (local < persistence).all()
    assert (local < yesterday).all()
