import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from cloche import InputError
from cloche.report import export


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "a;=1", 'a;"=1', "a\r=1", "＝1"])
@pytest.mark.parametrize("separator", [",", ";"])
def test_no_cell_starts_a_formula_with_either_separator(name, separator):
    frame = pd.DataFrame({name: [name], "n": [1]}, pd.Index([name], name=name))
    text = export.encode_csv(frame).decode("utf-8-sig")
    cells = [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]


def test_negative_numbers_are_not_escaped():
    frame = pd.DataFrame({"a": [-1.2345, np.nan]}, pd.date_range("2026-01-01 06:00", periods=2, freq="h"))
    assert export.encode_csv(frame, decimals=2) == b"time,a\r\n2026-01-01 06:00:00,-1.23\r\n2026-01-01 07:00:00,\r\n"


def test_non_ascii_csv_has_a_byte_order_mark():
    assert export.encode_csv(pd.DataFrame({"温度": [1]}), index=False) == "\ufeff温度\r\n1\r\n".encode()


def test_json_has_null_for_non_finite_values():
    data = {"a": np.array([1, np.nan, np.inf], np.float32), "b": pd.NaT, "c": pd.DataFrame({"n": [np.int8(2)]})}
    assert json.loads(export.encode_json(data)) == {"a": [1, None, None], "b": None, "c": [{"n": 2}]}


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.txt", "report.unknown_output_suffix"),
        ("no/a.csv", "report.output_directory_not_writable"),
        ("d.csv", "report.output_is_directory"),
        ("log.csv", "report.output_is_input"),
    ],
)
def test_invalid_output_path_is_rejected(tmp_path, name, code):
    (tmp_path / "d.csv").mkdir()
    (tmp_path / "log.csv").touch()
    with pytest.raises(InputError, match=name.split("/")[-1]) as raised:
        export.check_output_path(tmp_path / name, [None, tmp_path / "d.csv" / ".." / "log.csv"])
    assert raised.value.code == code
