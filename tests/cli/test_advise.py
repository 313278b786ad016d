"""`cloche advise`: its outputs, the plan that `--plan` reads back, and its refusals."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.advice.houses import ROWS_PER_DAY, sample_houses, simulate_history
from tests.cli.commands import run_command, run_failing_command

INPUTS = "log.csv --model house.cloche --weather weather.csv --price prices.csv --humid off --condensation off"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, rng, start_row = tmp_path_factory.mktemp("house"), np.random.default_rng(0), 6 * ROWS_PER_DAY + 97
    houses = sample_houses(1, 7, seed=3, is_heated=True)
    simulate_history(houses, start_row, rng)[1][0].to_csv(directory / "log.csv")
    houses.sample_weather_forecast(0, start_row, rng).to_csv(directory / "weather.csv")
    (directory / "prices.csv").write_text("time,price\n07:00,0.2\n23:00,0.1\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        run_command("train log.csv -o house.cloche --target air_temp --target air_rh --target heating")
    return directory


@pytest.fixture
def _change_directory(directory, monkeypatch):
    monkeypatch.chdir(directory)


def run_to_json(command_line):
    run_command(f"{command_line} -o result.json")
    return json.loads(Path("result.json").read_text(encoding="utf-8"))


@pytest.mark.usefixtures("_change_directory")
@pytest.mark.parametrize("options", ["--cold 14", "--cold 57 --fahrenheit"])
def test_the_saved_plan_gives_the_advised_forecast_and_chances(options):
    advice = run_to_json(f"advise {INPUTS} {options}")
    output = " ".join(run_command(f"advise {INPUTS} {options} -o plan.csv").split())
    forecast = run_to_json(f"forecast {INPUTS} {options} --plan plan.csv")

    assert advice["status"] == "change"
    assert all(action["instruction"] in output for action in advice["advised"]["actions"])
    assert "never operates equipment" in output
    for expected, actual in zip(forecast["risks"], advice["advised"]["risks"], strict=True):
        assert actual["chance"] == pytest.approx(expected["chance"], abs=0.003)
    expected_table, table = (pd.DataFrame(rows) for rows in (forecast["forecast"], advice["advised"]["forecast"]))
    pd.testing.assert_frame_equal(table, expected_table, atol=0.05)
    plan = pd.read_csv("plan.csv", index_col="time")
    assert plan.iloc[-1].isna().all()
    actions = advice["advised"]["actions"]
    assert plan["setpoint_heat"].nunique() == len(
        {item["value"] for item in actions if item["lever"] == "setpoint_heat"}
    )
    if "--fahrenheit" in options:
        for action in advice["advised"]["actions"]:
            if action["lever"] == "setpoint_heat":
                assert 1.8 * action["value"] + 32 == pytest.approx(round(1.8 * action["value"] + 32))


@pytest.mark.usefixtures("_change_directory")
def test_the_page_is_in_the_chosen_language():
    run_command(f"advise {INPUTS} --vary setpoint_heat=14:17 --free-mean-temperature --lang zh -o advice.html")
    page = Path("advice.html").read_text(encoding="utf-8")
    assert "将加温设定温度设为 14" in page
    assert "cloche 从不操作任何设备" in page


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--vary setpoint_heat=15", "NAME=LOW:HIGH"),
        ("--vary setpoint_heat=22:15", "the lower first"),
        ("--vary setpoint_heat=nan:15", "two numbers"),
        ("--vary lamps=0:100", "cannot vary 'lamps'"),
        ("--vary vent=0:50 --vary vent=0:20", "more than once"),
        ("--max-chance 10", "--max-chance must be from 0.01 to 0.5"),
        ("--horizon 7d", "always covers 24 hours"),
        ("--price -1", "--price"),
    ],
)
def test_invalid_options_are_refused_before_the_log_is_read(options, expected):
    assert expected in run_failing_command(f"advise absent.csv {options}")
