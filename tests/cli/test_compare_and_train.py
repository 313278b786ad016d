import json
import re
import subprocess
import sys

import pandas as pd
import pytest

import cloche
from tests.cli.commands import run_command, run_failing_command


@pytest.fixture
def log_directory(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = log[["air_temp", "co2"]].iloc[: 8 * 144].round(2).rename_axis("time")
    table.to_csv("all.csv")
    table.iloc[: 6 * 144].to_csv("early.csv")
    return tmp_path


def test_trained_model_is_saved_described_and_compared(log_directory):
    output = run_command("train early.csv --model yesterday --horizon 6h --target co2 -o my.cloche")
    model = cloche.load("my.cloche")
    assert (model.name, model.task.steps, model.task.targets) == ("yesterday", 36, ("co2",))
    assert "Trained yesterday" in output
    assert f"{model.record.loc['co2', 'mae']:.1f} ppm" in output

    assert "my.cloche" in run_command("compare all.csv --model my.cloche --starts 12 -o out.json")
    document = json.loads((log_directory / "out.json").read_text())
    assert {row["model"] for row in document["ranking"]} == {"my.cloche", "persistence"}
    assert pd.Timestamp(document["starts"][0]) == model.trained_to
    assert (document["horizon_minutes"], len(document["starts"]), len(document["by_step"])) == (360, 12, 2 * 36)


def test_csv_and_html_match_the_python_api(log_directory):
    for name in ("out.csv", "out.html"):
        run_command("compare all.csv --model yesterday --starts 12 --folds 2 --lang zh -o", name)
    expected = cloche.compare(cloche.read("all.csv"), "yesterday", starts=12, folds=2).to_frame()
    columns = ["target", "lead", "model", "rmse", "mae", "r2", "skill", "coverage"]
    pd.testing.assert_frame_equal(pd.read_csv("out.csv")[columns], expected[columns], atol=1e-4, check_dtype=False)
    assert "重新训练了 1 次" in (log_directory / "out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        (["train", "absent.csv", "-o", "nowhere/my.cloche"], "directory is missing"),
        (["train", "early.csv", "-o", "all.csv"], r"End it with.*\.cloche"),
        (["train", "log.cloche", "-o", "log.cloche"], "would be overwritten"),
        (["train", "all.csv", "--model", "yesterday", "--set", "hidden=3", "-o", "my.cloche"], "no setting"),
        (["compare", "all.csv", "-o", "all.csv"], "would be overwritten"),
        (["compare", "all.csv", "--model", "absent.cloche"], "absent.cloche cannot be opened"),
        (["compare", "all.csv", "--set", "folds=2"], "--folds"),
    ],
)
def test_invalid_input_leaves_every_file_unchanged(log_directory, arguments, pattern):
    (log_directory / "log.cloche").write_bytes((log_directory / "all.csv").read_bytes())
    original_contents = {path: path.read_bytes() for path in log_directory.iterdir()}
    assert re.search(pattern, run_failing_command(*arguments))
    assert {path: path.read_bytes() for path in log_directory.iterdir()} == original_contents


@pytest.mark.parametrize(
    "command",
    [
        "inspect all.csv",
        "forecast all.csv --model yesterday",
        "compare all.csv --model yesterday --starts 4",
        "estimate all.csv --model elm",
        "study fourier-elm all.csv --rows 200 --set inputs=co2",
    ],
)
def test_output_file_is_written_when_stdout_is_closed(log_directory, command):
    arguments = [sys.executable, "-m", "cloche", *command.split(), "-o", "out.json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert json.loads((log_directory / "out.json").read_bytes())


def test_compare_takes_a_split_and_a_models_own_settings(log_directory):
    run_command("compare all.csv --model elm:hidden=4 --split 0.5 --horizon 1h --starts 3 -o out.json")
    document = json.loads((log_directory / "out.json").read_text())
    assert {row["model"] for row in document["ranking"]} == {"elm:hidden=4", "persistence"}
    assert pd.Timestamp(document["starts"][0]) == cloche.read("all.csv").index[4 * 144 - 1]
