"""`cloche study` and `cloche estimate`."""

import json
import re

import pandas as pd
import pytest

from tests.cli.commands import run_command, run_failing_command


@pytest.fixture
def log_path(log, tmp_path):
    """Four days, in the last six hours of which the temperature is missing."""
    rows = log.iloc[: 4 * 144 : 3].copy()
    rows.loc[rows.index[-12] :, "air_temp"] = None
    rows.to_csv(tmp_path / "house.csv", index_label="time")
    return tmp_path / "house.csv"


def test_study_accepts_settings_seeds_and_rows(log_path, tmp_path):
    options = ["--set", "inputs=out_temp,out_rh", "--set", "nodes=4", "--seeds", 2, "--rows", 150]
    output = run_command("study", "fourier-elm", log_path, *options, "-o", tmp_path / "out.json")
    document = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))
    assert (document["inputs"], document["seeds"]) == (["out_temp", "out_rh"], [0, 1])
    assert document["training"]["rows"] + document["test"]["rows"] <= 150
    assert len(document["tables"]["energy.air_temp"]["rows"]) == 4
    assert "Persistence" in output
    assert "±" in output


def test_study_writes_csv_and_prints_chinese(log_path, tmp_path):
    assert "持续性预报" in run_command("study", "fourier-elm", log_path, "--lang", "zh", "-o", tmp_path / "out.csv")
    assert set(pd.read_csv(tmp_path / "out.csv").table) == {"scores", "layouts", "bases", "energy"}


def test_estimate_fills_the_gap_and_keeps_the_readings(log_path, tmp_path):
    assert "It fills 12 of the 12 rows" in run_command(
        "estimate", log_path, "--model", "elm", "-o", tmp_path / "out.csv"
    )
    table = pd.read_csv(tmp_path / "out.csv")
    assert table.air_temp_filled.tolist() == [*table.air_temp[:-12], *table.air_temp_estimate[-12:]]


def test_estimate_renders_a_page(log_path, tmp_path, page_opener):
    run_command("estimate", log_path, "--model", "elm", "--fahrenheit", "-o", tmp_path / "out.html")
    assert "°F on average" in page_opener(tmp_path / "out.html", 390).locator(".lead").inner_text()


@pytest.mark.parametrize(
    ("command", "options", "pattern"),
    [
        (["study", "woa-rbf"], ["--set", "target=leaf"], r"house\.csv: The log has no leaf"),
        (["study", "woa-rbf"], ["--set", "full=true"], "Give it as --full"),
        (["estimate"], ["--target", "leaf"], r"house\.csv: The log has no readings of leaf"),
        (["estimate"], ["--set", "inputs=co2"], r"Give it as --input\."),
    ],
)
def test_invalid_input_is_explained(log_path, command, options, pattern):
    assert re.search(pattern, run_failing_command(*command, log_path, *options))
