import re
from dataclasses import fields

import pytest

from cloche import InputError, read_weather
from cloche.cli.app import app
from cloche.cli.options.common import parse_settings
from cloche.cli.options.limits import LimitOptions
from cloche.cli.options.reading import LogOptions
from cloche.climate.limits import LIMIT_SPECS
from tests.cli.commands import run_command


def test_setting_values_are_parsed_by_type():
    settings = parse_settings(
        ["hidden=33", "learning-rate = 1e-2", "tune=False", "rule=Adam", "sizes=4,8", "goal=none"]
    )
    assert settings == {
        "hidden": 33,
        "learning_rate": 0.01,
        "tune": False,
        "rule": "Adam",
        "sizes": (4, 8),
        "goal": None,
    }


@pytest.mark.parametrize(
    ("pair", "code"),
    [
        ("hidden", "cli.invalid_setting"),
        ("=3", "cli.invalid_setting"),
        ("hidden=", "cli.invalid_setting"),
        ("horizon=6h", "cli.reserved_setting"),
    ],
)
def test_invalid_setting_is_rejected(pair, code):
    with pytest.raises(InputError) as raised:
        parse_settings([pair])
    assert raised.value.code == code


def test_every_limit_has_an_option():
    assert [field.name for field in fields(LimitOptions)] == list(LIMIT_SPECS)


def test_limits_are_parsed_with_or_without_units():
    limits = LimitOptions(cold="41 °F", heat="30,5℃", humid="90%", dry="OFF").parse_overrides(fahrenheit=False)
    assert limits == {"cold": 5, "heat": 30.5, "humid": 90, "dry": None}
    limits = LimitOptions(cold="50", heat="30C", leaf_offset="-1.8", humid="90").parse_overrides(fahrenheit=True)
    assert limits == {"cold": 10, "heat": 30, "leaf_offset": -1, "humid": 90}
    limits = LimitOptions(humid_hours="6 h", dry="1.5kPa").parse_overrides(fahrenheit=True)
    assert limits == {"humid_hours": 6, "dry": 1.5}


@pytest.mark.parametrize(
    ("header", "expected"), [("Temperature", [5, 0]), ("out_temp", [5, 0]), ("Temperature (°C)", [41, 32])]
)
def test_outdoor_unit_applies_to_a_weather_file_without_one(tmp_path, header, expected):
    log_path, weather_path = tmp_path / "log.csv", tmp_path / "tomorrow.csv"
    log_path.write_text("time,Inside temp,Outside temp,Wind\n2026-04-13 17:00,59,50,3\n2026-04-13 18:00,57,48,4\n")
    weather_path.write_text(f"time,{header}\n2026-04-13 18:00,41\n2026-04-13 19:00,32\n", encoding="utf-8")
    logs = LogOptions([log_path], unit_pairs=["air_temp=F", "out_temp=F", "out_wind=mph"])
    assert read_weather(weather_path, log=logs.read_log())["out_temp"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("command", ["", *(entry.callback.__name__ for entry in app.registered_commands)])
def test_help_has_no_python_types_and_no_truncation(command):
    output = run_command(command, "--help")
    assert "--help" in output
    assert not re.search(r"[{}]|<[a-z]|[a-z]\.\.\.", output)


def test_help_shows_arguments_as_typed_and_groups_options():
    output = run_command("study --help")
    assert "study [OPTIONS] NAME LOG...\n" in output
    assert "Reading the log:\n  --column NAME=SOURCE" in output


def test_a_repeated_setting_is_refused():
    with pytest.raises(InputError, match="hidden_bounds is given twice"):
        parse_settings(["hidden_bounds=2,8", "hidden-bounds=4,16"])
