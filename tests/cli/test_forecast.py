import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.models import catalog
from cloche.models.local.method import Local
from tests.cli.commands import run_command, run_failing_command


@pytest.fixture(scope="module")
def log_directory(log, tmp_path_factory):
    directory = tmp_path_factory.mktemp("forecast")
    log.to_csv(directory / "log.csv")
    log.iloc[:50].to_csv(directory / "short.csv")
    log.resample("1h").mean().to_csv(directory / "hourly.csv")
    (directory / "empty.csv").touch()
    log.tz_localize("Asia/Shanghai").to_csv(directory / "zoned.csv")
    log.assign(air_rh=log["air_rh"].iloc[:-40]).to_csv(directory / "stale.csv")
    for name, hours in {"weather": 26, "short-weather": 5}.items():
        times = pd.date_range(log.index[-1].floor("h"), periods=hours, freq="h", name="time")
        temperatures = np.interp(range(hours), [0, 4, 25], [log["out_temp"].iloc[-1], -5, -8])
        pd.DataFrame({"out_temp": temperatures}, times).to_csv(directory / f"{name}.csv")
    cloche.train(cloche.read(directory / "log.csv").iloc[-6 * 144 :], "local").save(directory / "house.cloche")
    return directory


@pytest.fixture(autouse=True)
def working_directory(log_directory, monkeypatch):
    monkeypatch.chdir(log_directory)


def run_json_forecast(options):
    """Run `cloche forecast` with `options`, and return the JSON document that it writes."""
    run_command(f"forecast {options} -o out.json")
    return json.loads(Path("out.json").read_text(encoding="utf-8"))


def test_csv_matches_the_python_api():
    output = run_command("forecast log.csv --model house.cloche --level 0.9 --fahrenheit -o OUT.CSV")
    actual = pd.read_csv("OUT.CSV", index_col="time", parse_dates=True)
    expected = cloche.load("house.cloche").forecast(cloche.read("log.csv"), level=0.9).to_frame()
    assert list(actual.index) == list(expected.index)
    np.testing.assert_allclose(actual[expected.columns], expected, atol=0.001)
    assert "Low of" in output
    assert "°C" not in output
    assert len(output.splitlines()) < 45


def test_at_hides_later_rows_from_training(log):
    start_time = log.index[-700]
    log[:start_time].to_csv("truncated.csv")
    limited, truncated = (
        run_json_forecast(f"log.csv --model yesterday --at '{start_time}'"),
        run_json_forecast(f"truncated.csv --model yesterday --at '{start_time}'"),
    )
    assert limited["start"] == start_time.isoformat()
    assert limited == truncated


def test_at_hides_later_rows_from_fault_detection(log):
    spiked = log[["air_temp"]].copy()
    start_time = spiked.index[-700]
    spiked.loc[start_time] += 15  # Only the rows after it show this to be a spike.
    spiked.to_csv("spiked.csv")
    spiked[:start_time].to_csv("truncated.csv")
    assert pd.isna(cloche.read("spiked.csv").loc[start_time, "air_temp"])
    assert run_json_forecast(f"spiked.csv --model persistence --at '{start_time}'") == run_json_forecast(
        f"truncated.csv --model persistence --at '{start_time}'"
    )


def test_at_within_a_short_gap_is_the_start(log):
    log.drop(log.loc["2026-04-05 17:00":"2026-04-05 19:00"].index).to_csv("gap.csv")
    assert run_json_forecast("gap.csv --model yesterday --at '2026-04-05 18:00'")["start"] == "2026-04-05T18:00:00"


def test_at_is_parsed_in_the_logs_time_zone():
    for start_time in ("2026-04-05 18:05", "2026-04-05T10:00Z", "2026/4/5 18:00"):
        assert (
            run_json_forecast(f"zoned.csv --model persistence --horizon 1h --at '{start_time}'")["start"]
            == "2026-04-05T18:00:00+08:00"
        )


def test_training_overlap_of_a_saved_model_is_reported():
    assert "no fair test" in run_command("forecast log.csv --model house.cloche --at 2026-04-05")


def test_saved_model_reuses_its_reading_options(log):
    log[["air_temp"]].set_axis(["probe 7"], axis=1).to_csv("custom.csv")
    cloche.train(cloche.read("custom.csv", columns={"air_temp": "probe 7"}), "yesterday").save("custom.cloche")
    assert [risk["kind"] for risk in run_json_forecast("custom.csv --model custom.cloche")["risks"]] == ["cold", "heat"]


def test_shorter_horizon_truncates_the_rows_and_the_risks():
    document = run_json_forecast("log.csv --model house.cloche --horizon 10min --humid-hours 48")
    assert len(document["forecast"]) == 1
    assert {risk["extreme_time"] for risk in document["risks"]} == {document["forecast"][0]["time"]}
    assert [caution["kind"] for caution in document["caution_details"]] == ["old_log", "horizon_too_short"]
    assert "humid spell is not judged" in document["cautions"][1]


def test_limit_options_change_the_chances():
    risks = run_json_forecast("log.csv --model house.cloche --crop tomato --cold 86F --heat 59 --dry off")["risks"]
    chances = {risk["kind"]: risk["chance"] for risk in risks}
    assert (chances["cold"], chances["heat"], "dry" in chances) == (1, 0, False)


def test_cold_weather_forecast_lowers_the_minimum():
    without_weather, with_weather = (
        run_json_forecast(f"log.csv --model house.cloche {option}") for option in ("", "--weather weather.csv")
    )
    assert (without_weather["used_weather"], with_weather["used_weather"]) == (False, True)
    assert with_weather["risks"][0]["extreme"] < without_weather["risks"][0]["extreme"]


def test_risks_of_a_stale_target_are_not_assessed():
    output = run_command("forecast stale.csv --model house.cloche --lang zh -o stale.html")
    assert "未预报相对湿度" in output
    assert "结露" not in output


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ("absent.csv -o out.txt", "out.txt"),
        ("absent.csv --crop rice", "no crop called 'rice'"),
        ("absent.csv --heat 90", "°C"),
        ("absent.csv --fahrenheit --cold 8 --heat 30", "--heat cannot be 30 °F. Give a number from 32 to 140, in °F"),
        ("absent.csv --leaf-offset 20F", "--leaf-offset cannot be 20 °F. Give a number from -18 to 18, in °F"),
        ("absent.csv --fahrenheit --cold 100", r"\(100 °F\) is not below the heat limit \(95 °F\)"),
        ("absent.csv --cold chilly", "--cold"),
        ("absent.csv --horizon 6", "^'6' is not a length of time"),
        ("absent.csv --level 80", "0.8"),
        ("log.csv -o log.csv", "input files"),
        ("short.csv", r"short\.csv.*needs"),
        ("log.csv --model locl", "Choose one of"),
        ("log.csv --model gone.cloche", "gone.cloche"),
        ("log.csv --model house.cloche --horizon 30h", "24 h ahead"),
        ("log.csv --model house.cloche --set a=1", "trained already"),
        ("log.csv --model house.cloche --target co2", "--target"),
        ("log.csv --model house.cloche --weather short-weather.csv", "short-weather.csv"),
        ("log.csv --at 04/05/2026", "year first"),
        ("log.csv --at 2030-01-01", "outside the log"),
        ("log.csv --at 2020-01-01", "outside the log"),
        ("log.csv --at 2026-04-05T10:00Z", "offset"),
        (".", "cannot be opened"),
        ("empty.csv", r"empty\.csv has no rows"),
        ("house.cloche", r"^house\.cloche"),
        ("log.csv --model empty.csv", "not a cloche model"),
        ("log.csv -o log.csv/out.csv", "cannot be written"),
        ("hourly.csv --model house.cloche", r"hourly\.csv.*60 min.*10 min"),
    ],
)
def test_invalid_input_is_explained(options, pattern):
    assert re.search(pattern, run_failing_command(f"forecast {options}"))


def test_cautions_follow_the_language(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    command = [sys.executable, "-m", "cloche", "forecast", "stale.csv", "--model", "house.cloche", "--lang", "zh"]
    output = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    assert "未预报相对湿度" in output


def test_ascii_terminal_still_shows_the_risks(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "cloche", "forecast", "log.csv", "--model", "house.cloche"]
    assert b"Low of" in subprocess.run(command, capture_output=True, check=True).stdout


def run_offline(command_line):
    """Run a command in a process that fails on a network connection. Return its imported packages and its output."""
    program = """
import atexit, sys
from cloche.cli import main

def forbid_network(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo")

sys.addaudithook(forbid_network)
atexit.register(lambda: print(*{name.partition(".")[0] for name in sys.modules}))
main()
"""
    command = [sys.executable, "-c", program, *command_line.split()]
    output = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    return set(output.splitlines()[-1].split()), output


def test_help_imports_no_slow_package():
    packages, _ = run_offline("--help")
    assert "typer" in packages
    assert not packages & {"numpy", "pandas", "pydantic", "fastapi", "jax", "torch"}


def test_saved_local_model_forecasts_without_jax_or_pytorch():
    packages, _ = run_offline("forecast log.csv --model house.cloche -o light.csv")
    assert "safetensors" in packages
    assert not packages & {"jax", "torch", "scipy", "distributed", "fastapi"}


@pytest.mark.parametrize(
    ("options", "members", "has_note"),
    [
        ("", ["local"], True),
        ("--model local", ["local"], False),
        ("--model auto", ["local", "chronos2"], False),
        ("--set context_days=2", ["local", "chronos2"], False),
    ],
)
def test_chronos_joins_a_forecast_only_on_request(options, members, has_note, monkeypatch, caplog):
    @dataclass(frozen=True)
    class FakeChronos(Local):
        context_days: float = 14

    monkeypatch.delenv("CLOCHE_AUTO")
    monkeypatch.setattr(catalog, "has_pretrained_extra", lambda: True)
    monkeypatch.setitem(catalog.METHODS, "chronos2", lambda: FakeChronos)
    caplog.set_level("INFO", "cloche")
    assert run_json_forecast(f"hourly.csv --at 2026-03-23 --horizon 1h {options}")["members"] == members
    assert ("adds Chronos-2" in caplog.text) == has_note


def test_demo_runs_local_offline_and_is_labelled_as_simulated(monkeypatch):
    monkeypatch.delenv("CLOCHE_AUTO")
    packages, output = run_offline("demo")
    assert "torch" not in packages
    assert "model local ·" in output
    assert "Simulated greenhouse" in output
    assert "Simulated greenhouse" in Path("cloche-demo.html").read_text(encoding="utf-8")
