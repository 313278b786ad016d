import json
import logging
import re

import pandas as pd
import pytest

import cloche
from cloche.cli.messages import MessagePrinter
from cloche.report.inspection import _build_gap_map
from cloche.report.words import Words
from tests.cli.commands import run_command, run_failing_command
from tests.logs.helpers import build_climate

MARKUP_HEADER = "<script>alert(1)</script> [bold]"


@pytest.fixture
def log_path(log, tmp_path):
    """Three days in °F, with two error codes, a gap of two hours and a header that looks like markup."""
    readings = log[["air_temp", "air_rh"]][:432].interpolate(limit_direction="both")
    columns = {"Temp (°F)": readings.air_temp * 1.8 + 32, "RH": readings.air_rh, MARKUP_HEADER: 4.5}
    table = pd.DataFrame(columns).round(2)
    table.iloc[[20, 40], 0] = -9999
    table.drop(table.index[100:112]).to_csv(tmp_path / "house.csv")
    return tmp_path / "house.csv"


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")


def test_terminal_view_reports_columns_units_faults_and_gaps(log_path):
    output = " ".join(run_command("inspect", log_path).split())
    for expected in (
        "432 rows, 10 min apart",
        "Temp (°F) air_temp its header says so; °F turned into °C",
        "air_temp: dropped 2 error codes",
        "air_rh: one gap, of 2 h",
        MARKUP_HEADER,
    ):
        assert expected in output
    assert "已剔除故障代码 2 个" in run_command("inspect", log_path, "--lang", "zh")


def test_dropped_values_are_listed_with_their_times(tmp_path):
    frame = build_climate()
    frame.iloc[30, 0], frame.iloc[60:63, 1] = 127, -9999
    frame.assign(Version="1.2.10").to_csv(tmp_path / "house.csv")
    output = " ".join(run_command("inspect", tmp_path / "house.csv").split())
    assert re.search(r"air_temp: dropped one impossible reading\. Values: 127 at [^;]*05:00\.", output)
    assert re.search(r"Values: 3 from [^;]*10:00 to [^;]*10:20, starting with -9999\.", output)
    assert re.search(r"Version \S+ a row number or a fixed label", output)


def test_gap_map_shows_one_missing_row_in_a_long_log():
    log = pd.DataFrame({"air_temp": 20.0}, pd.date_range("2024-01-01", periods=50_000, freq="10min"))
    log.iloc[30_000] = None
    percentages = _build_gap_map(log, Words()).values.iloc[0]
    assert sorted(set(percentages)) == [0, 40]


def test_control_characters_in_a_file_name_are_not_printed(capsys):
    with pytest.raises(cloche.InputError) as raised:
        cloche.read("a\x1b[2J\x9bb.csv")
    printer = MessagePrinter()
    printer.print_error(raised.value)
    printer.emit(logging.makeLogRecord({"msg": raised.value}))
    assert capsys.readouterr().err.count("a [2J b.csv") == 2


def test_csv_output_reads_back_as_the_same_log(log_path):
    run_command("inspect", log_path, "-o", log_path.with_name("tidy.csv"))
    pd.testing.assert_frame_equal(cloche.read(log_path.with_name("tidy.csv")), cloche.read(log_path))


def test_json_output_follows_the_reading_options(log_path):
    run_command(
        "inspect --step 1h --timezone Asia/Shanghai --column soil=4 -o", log_path.with_suffix(".json"), log_path
    )
    document = json.loads(log_path.with_suffix(".json").read_text(encoding="utf-8"))
    assert (document["step"], document["zone"]) == ("1h", "Asia/Shanghai")
    assert [column["name"] for column in document["columns"]] == [None, "air_temp", "air_rh", "soil"]
    assert document["faults"] == {"air_temp": {"sentinel": 2}}


def test_column_with_no_valid_reading_renders_without_nan(log, tmp_path):
    log[["air_temp"]][:200].assign(co2=0).to_csv(tmp_path / "house.csv")
    output = run_command("inspect --fahrenheit -o", tmp_path / "a.html", tmp_path / "house.csv")
    assert "co2: dropped 200 impossible" in output
    assert "nan" not in (tmp_path / "a.html").read_text(encoding="utf-8").lower().split("<body")[1].split("<script")[0]


def test_log_is_never_overwritten(log_path):
    original_content = log_path.read_bytes()
    assert "would be overwritten" in run_failing_command("inspect", log_path, "-o", log_path)
    assert log_path.read_bytes() == original_content


def test_page_has_charts_and_escapes_headers(log_path, page_opener):
    run_command("inspect", log_path, "-o", log_path.with_suffix(".html"))
    page = page_opener(log_path.with_suffix(".html"), 390)
    assert page.locator("#readings figure:visible").count() == 2
    assert "Where readings are missing" in page.inner_text("#problems")
    assert MARKUP_HEADER in page.inner_text("#columns")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
