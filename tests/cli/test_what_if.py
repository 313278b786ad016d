"""What-if on the command line: plans, prices and areas, in each output, and the replay of `compare`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.evaluate.covariates import Replay
from tests.cli.commands import run_command, run_failing_command
from tests.models.plans.two_zone_house import simulate_change

FORECAST = "forecast log.csv --model house.cloche"
NIGHT_CUT = "--change setpoint_heat-=2@18:00-06:00"


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    """A directory with a simulated log that ends at 17:00 and its model, and what `cloche train` printed."""
    directory = tmp_path_factory.mktemp("house")
    simulate_change(house_count=1, day_count=6, night_change=0, seed=1)[0][0].round(2).to_csv(directory / "log.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        return directory, run_command("train log.csv -o house.cloche --target air_temp --target heating")


@pytest.fixture(autouse=True)
def change_directory(house, monkeypatch):
    monkeypatch.chdir(house[0])


def run_to_json(options):
    run_command(f"{FORECAST} {options} -o result.json")
    return json.loads(Path("result.json").read_text(encoding="utf-8"))["what_if"]


def test_train_shows_the_parameters_that_a_grower_can_check(house):
    heat_loss = cloche.load("house.cloche").physics.estimate_parameters()["cover_conductance"]
    assert 3 < heat_loss.value < 12
    assert f"{heat_loss.lower:.1f}–{heat_loss.upper:.1f}" in house[1]


def test_heat_and_cost_add_up_from_the_rows():
    Path("prices.csv").write_text("time,price\n07:00,0.2\n23:00,0.1\n")
    what_if = run_to_json(f"{NIGHT_CUT} --price prices.csv --area 500")
    differences = what_if["differences"]
    for side in ("baseline", "planned"):
        table = pd.DataFrame(what_if[side]["forecast"])
        clock = table["time"].str[11:16]
        energy = table["heating"] / 6 / 1000
        assert differences["heat_kwh_per_m2"][side] == pytest.approx(energy.sum(), rel=1e-3)
        assert differences["heat_kwh"][side] == pytest.approx(500 * energy.sum(), rel=1e-3)
        prices = np.where((clock > "07:00") & (clock <= "23:00"), 0.2, 0.1)
        assert differences["cost"][side] == pytest.approx(500 * energy @ prices, rel=1e-3)
    cost = differences["cost"]
    assert cost["change_lower"] < cost["change"] < cost["change_upper"] < 0
    assert differences["lowest_temp"]["change"] == pytest.approx(-2, abs=0.4)


def test_no_plan_can_save_more_heat_than_the_baseline_uses():
    heat = run_to_json("--change heating=0")["differences"]["heat_kwh_per_m2"]
    assert heat["planned"] == 0
    assert heat["change_lower"] == heat["change"] == -heat["baseline"] < -0.5


def test_a_file_an_edit_and_fahrenheit_give_the_same_plan():
    Path("plan.csv").write_text("Time,setpoint_heat\n6:00,\n18:00,15\n")
    Path("fahrenheit.csv").write_text("time,setpoint_heat\n2026-01-15 18:00,59\n2026-01-16 06:00,\n")
    expected = run_to_json("--change setpoint_heat=15@18:00-06:00")["differences"]
    assert abs(expected["mean_temp"]["change"]) > 0.1
    for options in (
        "--plan plan.csv",
        "--plan fahrenheit.csv --fahrenheit",
        "--change setpoint_heat=68@18:00-06:00 --change setpoint_heat-=9@18:00-06:00 --fahrenheit",
    ):
        assert run_to_json(options)["differences"] == expected


@pytest.mark.parametrize(("language", "expected"), [("en", "Cost per m²"), ("zh", "每平方米费用")])
def test_the_terminal_and_the_page_set_the_plan_beside_the_baseline(language, expected):
    Path("a&b.csv").write_text("time,lamps\n00:00,on\n")
    output = run_command(f"{FORECAST} --plan a&b.csv --price 0.1 --lang {language} -o page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert expected in output and expected in page
    assert "a&amp;b.csv" in page
    assert {"en": "shows no change", "zh": "未见变动"}[language] in page


def test_a_price_alone_gives_the_bill_and_a_plans_csv_has_the_baseline():
    assert "Cost per m²" in run_command(f"{FORECAST} --price 0.1")
    run_command(f"{FORECAST} {NIGHT_CUT} -o result.csv")
    table = pd.read_csv("result.csv")
    assert table["heating"].sum() < table["heating_baseline"].sum()


@pytest.mark.parametrize(
    ("options", "content", "expected"),
    [
        ("--change warmer", "", "is not a change"),
        ("--price -1", "", "--price must be"),
        ("--price nan", "", "--price must be"),
        ("--area 0", "", "--area must be"),
        ("--pipe-coefficient 3", "", "trained already"),
        ("--plan absent.csv", "", "absent.csv"),
        ("--plan file.csv", "18:00,15\n06:00,18\n", "header row"),
        ("--plan file.csv", "time,setpoint_heat\n18:00,15,5\n", "header row"),
        ("--plan file.csv", "time,setpoint_heat\n15/01/2026 18:00,15\n", "Write every time"),
        ("--plan file.csv", "time,setpoint_heat\n2026-01-15T18:00Z,15\n", "time zone"),
        ("--plan file.csv --fahrenheit", "time,setpoint_heat,setpoint_heat\n18:00,60,61\n", "setpoint_heat"),
        ("--plan file.csv -o file.csv", "time,setpoint_heat\n18:00,15\n", "file.csv"),
        ("--price file.csv", "time,price\n07:00,cheap\n", "two columns"),
        ("--price file.csv", "time,price\n2026-01-15 17:00,1\n2026-01-15 18:00,2\n", "no price for"),
    ],
)
def test_bad_input_is_refused(options, content, expected):
    Path("file.csv").write_text(content)
    assert expected in run_failing_command(f"{FORECAST} {options}")


def test_a_price_needs_a_forecast_of_heating():
    assert "needs a forecast of heating" in run_failing_command(
        "forecast log.csv --model yesterday --target air_temp --price 1"
    )


def test_compare_replays_settings_and_weather_where_it_can():
    options = "--target air_temp --horizon 3h --starts 3 --replay-plan"
    output = run_command(f"compare log.csv --model local {options} --replay-weather")
    assert "settings that followed" in output and "simulated forecast errors" in output
    assert "--replay-plan has nothing" in run_failing_command(f"compare log.csv --model yesterday {options}")


def test_a_replay_gives_the_settings_and_imperfect_weather_but_no_response_to_the_climate():
    log = cloche.read("log.csv")
    start = log.index[-1] - pd.Timedelta("2D")
    covariates = Replay(cloche.load("house.cloche"), log, replays_plan=True, replays_weather=True)(start)
    assert set(covariates["plan"]) == {"setpoint_heat", "screen"}
    assert covariates["plan"]["setpoint_heat"].iloc[0] == log["setpoint_heat"].min() < log.loc[start, "setpoint_heat"]
    assert 0.2 < (covariates["weather"]["out_temp"] - log["out_temp"]).abs().mean() < 4


def test_no_risk_is_unlikely_under_a_setting_that_never_moved():
    what_if = run_to_json("--change pad=on --cold 0")
    baseline, planned = ({risk["grade"] for risk in what_if[name]["risks"]} for name in ("baseline", "planned"))
    assert ("unlikely" in baseline, "unlikely" in planned) == (True, False)
