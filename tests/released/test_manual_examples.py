"""The Python examples in the manual of a release still run, unchanged."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cloche.climate.simulator import simulate

EXAMPLES = Path(__file__).parent / "examples-0.2.0"
ROWS_PER_DAY = 144
# For each page, the variables that its examples define. README.zh has the same example as README.
EXPECTED_VARIABLES = {
    "README": {"forecast"},
    "architecture": {"Settle"},
    "comparing": {"result", "model"},
    "forecasting": {"briefing", "risks"},
    "reading": {"log"},
    "reference": {"chance_of_cold", "estimates"},
    "studies": {"table", "sensor", "found", "history", "filtered"},
}


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """A simulated log.csv, and weather.csv for the day after it."""
    directory, log_rows = tmp_path_factory.mktemp("inputs"), 7 * ROWS_PER_DAY
    simulated = simulate(9)
    simulated.iloc[:log_rows].to_csv(directory / "log.csv")
    simulated.filter(like="out_").interpolate().iloc[log_rows - 12 :: 6].to_csv(directory / "weather.csv")
    return directory


@pytest.mark.parametrize("page", EXPECTED_VARIABLES)
def test_examples_run(page, input_directory, tmp_path, monkeypatch):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    if page == "forecasting":  # A shell example on that page saves the model that the Python examples load.
        arguments = ["train", "log.csv", "--model", "yesterday", "-o", "house.cloche"]
        subprocess.run([sys.executable, "-m", "cloche", *arguments], check=True, timeout=120)
    namespace = {"__name__": "__main__"}
    for path in sorted((EXAMPLES / page).glob("*.txt")):
        exec(compile(path.read_text("utf-8"), path, "exec"), namespace)
    assert EXPECTED_VARIABLES[page] <= namespace.keys()
