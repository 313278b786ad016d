import logging
import subprocess
import sys

import pytest

from cloche.cli.messages import MessagePrinter, format_cli_option
from cloche.messages import Message, Option


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (Option("columns", "T1", key="air_temp"), "--column air_temp=T1"),
        (Option("columns", "Temp (C)", key="air_temp"), '--column "air_temp=Temp (C)"'),
        (Option("units", "F", key="air_temp"), "--unit air_temp=F"),
        (Option("settings", 33, key="hidden"), "--set hidden=33"),
        (Option("until", "2026-03-14 18:00"), '--at "2026-03-14 18:00"'),
        (Option("date_order", "dmy"), "--date-order dmy"),
        (Option("house", "东棚"), "--house 东棚"),
        (Option("targets"), "--target"),
        (Option("with_weather", False), "--weather"),
    ],
)
def test_option_is_written_as_it_is_typed(option, expected):
    assert format_cli_option(option) == expected


def test_logged_message_follows_the_language_and_names_flags(capsys):
    message = Message("forecasting.targets_differ", name="100%.cloche", targets=["co2"], option=Option("targets"))
    record, printer = logging.makeLogRecord({"msg": message}), MessagePrinter()
    printer.language = "zh"
    printer.handle(record)
    assert capsys.readouterr().err == "100%.cloche 预报的是 co2。--target 只能在训练时指定。\n"
    assert record.msg is message


@pytest.mark.parametrize(
    ("options", "expected"),
    [("--cold x", "cloche: --cold cannot be 'x'."), ("--horizon 6 --lang zh", "cloche: '6' 不是时长。")],
)
def test_input_error_is_printed_in_the_chosen_language_with_exit_code_2(options, expected, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    command = [sys.executable, "-m", "cloche", "forecast", "absent.csv", *options.split()]
    process = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert process.returncode == 2
    assert process.stderr.startswith(expected)
