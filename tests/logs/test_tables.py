import io

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cloche
from cloche import InputError
from tests.logs.helpers import read_contents

T1, T2, T3 = "2024-03-13 10:00", "2024-03-13 10:10", "2024-03-13 10:20"
LAYOUTS = {
    "title and blank rows": f"Site 4, north\n\ntime,temp,co2\n{T1},1.5,998\n\n{T2},-2,1002\n,,\n{T3},3,1010\n",
    "long preamble": "Setting,5\n" * 300 + f"Start,{T1}\ntime,temp,co2\n{T1},1.5,998\n{T2},-2,1002\n{T3},3,1010",
    "unit row": f"time,A,B\n,°C,ppm\n{T1},1.5,998\n{T2},-2,1002\n{T3},3,1010\n",
    "newest first": f"time,temp,co2\r{T3},3,1010\r{T2},-2,1002\r{T1},1.5,998\r",
    "decimal commas": f"sep=;\ntime;temp;co2\n{T1};1,5;998\n{T2};-2;1.002\n{T3};3;1.010\n",
    "thousands commas": f'time,temp,co2\n{T1},1.5,998\n{T2},(2),"1,002"\n{T3},3,"1,010"\n',
    "units in cells": f"time|temp|co2\n{T1}|34.7 °F|998 ppm\n{T2}|−2°C|1002 ppm\n{T3}|３ °C|1010 ppm\n",
    "spaces": f"time  temp co2\n{T1}  1.5  998\n{T2}   -2 1002\n{T3}    3 1010\n",
    "ragged rows": f"time,temp,co2,note\n{T1},1.5,998\n{T2},-2,1002,ok,\n{T3},3,1010,ok\nMean,0.8,1003\n",
    "repeated header": f"time,temp,co2\n{T1},1.5,998\ntime,temp,co2\n{T2},-2,1002\n{T3},3,1010\n\0\0",
    "truncated last line": f"time,temp,co2\n{T1},1.5,998\n{T2},-2,1002\n{T3},3,1010\n2024-03-13 10:30,1",
    "commented header": f"# made by a script\n# time,temp,co2\n{T1},1.5,998\n{T2},-2,1002\n{T3},3,1010\n",
    "row numbers": f",time,temp,co2\n0,{T1},1.5,998\n1,{T2},-2,1002\n2,{T3},3,1010\n",
    "a note of two lines": f'time,temp,co2,note\n{T1},1.5,998,"vent\nrepaired"\n{T2},-2,1002,\n{T3},3,1010,\n',
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_yields_the_same_readings(text):
    log = read_contents(text)
    assert log.to_dict("list") == {"air_temp": [1.5, -2, 3], "co2": [998, 1002, 1010]}
    assert list(log.index) == list(pd.to_datetime([T1, T2, T3]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("<html><table></table></html>", "web page"),
        (b"PK\x03\x04 broken", "workbook"),
        (b"PAR1 broken", "Parquet"),
        (f"time,temp,rh\n{T1},17,5,80,1\n{T2},17,6,80,2\n", "semicolons"),
        (f'time,temp,note\n{T1},1,a\n{T1},1,"open\n{T2},2,b\n{T3},3,c\n', "quote"),
        (f"time,temp,rh\n{T1},1,50\n{T2},2,50\ntime,rh,temp\n{T3},50,3\n", "different row of headers"),
        (f'time,light\n{T1},"1,234"\n{T2},"1,250"\n', 'decimal="comma"'),
        (f"Date Time Air Temp Rel Hum\n{T1} 21 70\n{T2} 22 71\n", "spaces"),
        ("time" + ",x" * 2500 + f"\n{T1}" + ",1" * 2500, "2,000 columns"),
    ],
    ids=range(10),
)
def test_unreadable_file_is_rejected_with_its_cause(text, cause):
    with pytest.raises(InputError, match=f"log0.csv.*{cause}"):
        read_contents(text)


def test_merged_headers_distinguish_indoor_from_outdoor():
    log = read_contents(f"时间,室内,,室外,\n,温度,湿度,温度,湿度\n{T1},20,80,5,60\n{T2},21,81,6,61\n".encode("gbk"))
    assert log.iloc[0].to_dict() == {"air_temp": 20, "air_rh": 80, "out_temp": 5, "out_rh": 60}


def test_workbook_sheets_are_merged_and_text_sheets_skipped(climate):
    with pd.ExcelWriter(file := io.BytesIO()) as workbook:
        pd.DataFrame({"About": ["Trial 4"]}).to_excel(workbook, sheet_name="Notes", index=False)
        climate[:200].to_excel(workbook, sheet_name="Early", startrow=3, startcol=1)
        climate[200:].to_excel(workbook, sheet_name="Late")
    log = read_contents(file.getvalue())
    assert_frame_equal(log, climate)
    assert [note["kind"] for note in log.attrs["notes"]] == ["skipped_sheet"]


def test_unsplit_csv_in_a_workbooks_first_column_is_read(climate):
    pd.Series(climate.to_csv().splitlines()).to_excel(file := io.BytesIO(), index=False, header=False)
    assert_frame_equal(read_contents(file.getvalue()), climate)


def test_integer_among_trailing_zeros_implies_thousands_commas():
    assert read_contents(f'time,light\n{T1},0\n{T2},"3,916"\n{T3},"15,000"\n').light.tolist() == [
        0,
        3916,
        15000,
    ]


def test_parquet_keeps_its_zone(climate):
    zone_aware = climate.tz_localize("Asia/Shanghai")
    assert_frame_equal(read_contents(zone_aware.to_parquet()), zone_aware, check_freq=False)


def test_model_file_missing_file_and_oversized_file_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"saved model.*model="):
        cloche.read(tmp_path / "house.cloche")
    with pytest.raises(InputError, match="cannot be opened"):
        cloche.read(tmp_path / "absent.csv")
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(3 * 1024**3)
    with pytest.raises(InputError, match="limit of 2 GB"):
        cloche.read(tmp_path / "huge.csv")
