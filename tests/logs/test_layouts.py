"""Fixed-width text, headerless arrays, sections, and input past the limits."""

import io
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from pandas.testing import assert_frame_equal

from tests.logs.helpers import list_note_kinds, raises_code, read_contents


def format_station_rows(climate):
    rows = [
        ["", "", "Temp", "Hi", "Out", "Wind", "", "Solar", "Hi Solar", "In", "In"],
        ["Date", "Time", "Out", "Temp", "Hum", "Speed", "Bar", "Rad.", "Rad.", "Temp", "Hum"],
    ]
    for time, (temp, rh) in zip(climate.index, climate.to_numpy(), strict=True):
        outdoor = [f"{temp - 12:.1f}", f"{temp - 11:.1f}", f"{rh + 5:.1f}", f"{temp / 10:.1f}", "1008.0"]
        rows.append([f"{time:%d/%m/%y}", f"{time:%H:%M}", *outdoor, f"{rh:.0f}", f"{2 * rh:.0f}", str(temp), str(rh)])
    return rows


@pytest.mark.parametrize("alignment", [">", "<", "^", "tab"])
@pytest.mark.parametrize("title", ["", "Station report for March 2024\n\n"])
def test_two_header_rows_are_aligned_by_position(climate, alignment, title):
    rows = format_station_rows(climate)
    rows[5][4] = ""
    if alignment == "tab":
        lines = list(map("\t".join, rows))
    else:
        lines = ["".join(f"{cell:{alignment}10}" for cell in row).rstrip() for row in rows]
        lines.insert(2, "-" * 110)
    log = read_contents(title + "\r\n".join(lines))
    assert_frame_equal(log[["air_temp", "air_rh"]], climate)
    assert log.out_temp.tolist() == pytest.approx((climate.air_temp - 12).tolist())
    assert log.out_radiation.tolist() == pytest.approx(climate.air_rh.tolist(), abs=0.5)
    assert log.out_rh.isna().sum() == 1


def test_wide_characters_and_a_separate_letter_for_am_or_pm(climate):
    header = "日期        时间       室内    室外\n                       温度    温度\n"
    rows = (
        f"{time:%Y-%m-%d  %I:%M} {'ap'[time.hour // 12]}    {temp:4.1f}    {temp - 9:4.1f}\n"
        for time, temp in climate.air_temp.items()
    )
    log = read_contents(header + "".join(rows))
    assert_frame_equal(log, climate[["air_temp"]].assign(out_temp=climate.air_temp - 9))


def test_printed_frame_with_spaces_in_its_headers(climate):
    text = climate.set_axis(["Air temp (°C)", "Relative humidity"], axis=1).reset_index().to_string(index=False)
    assert_frame_equal(read_contents(text), climate)


def format_array_time(time):
    """Return year, day and hhmm, with midnight as 2400 of the previous day."""
    day = time - pd.Timedelta("1min")
    return f"{day.year},{day.day_of_year},{time.hour * 100 + time.minute or 2400}"


@pytest.mark.parametrize("start", ["2024-03-11", "2024-12-30 12:00", "2025-01-03"])
@pytest.mark.parametrize("format_time", [format_array_time, lambda time: f"{time:%Y,%m,%d,%H,%M}"])
@pytest.mark.parametrize("prefix", ["", "101,"])
def test_time_components_without_headers(climate, start, format_time, prefix):
    climate.index = pd.date_range(start, periods=len(climate), freq="10min", name="time")
    lines = [f"{prefix}{format_time(time)},{temp},{rh}\n" for time, temp, rh in climate.itertuples()]
    width = lines[0].count(",") + 1
    log = read_contents("".join(lines), columns={"air_temp": width - 1, "air_rh": width})
    assert_frame_equal(log[["air_temp", "air_rh"]], climate)


def test_integer_readings_after_an_hour_column_are_not_minutes(climate):
    hourly = climate[["air_temp"]][::6].round()
    text = "".join(f"{time:%Y,%m,%d,%H},{temp:.0f}\n" for time, temp in hourly.itertuples())
    assert_frame_equal(read_contents(text, columns={"air_temp": 5}), hourly)


@pytest.mark.parametrize("summary", ["33.3", "33.3,1405,2.5,530"])
def test_daily_array_is_not_mixed_into_the_readings(climate, summary):
    text = "".join(
        f"110,{format_array_time(time)},{temp},{rh}\n"
        + (f"124,{format_array_time(time)},{summary}\n" if time == time.normalize() else "")
        for time, temp, rh in climate.itertuples()
    )
    log = read_contents(text, columns={"air_temp": 5, "air_rh": 6})
    assert_frame_equal(log[["air_temp", "air_rh"]], climate)
    assert list_note_kinds(log) == ["bad_rows"]


def test_repeated_times_are_noted_for_a_file_whose_name_ends_another(climate):
    first, second = (pd.concat([part, part[:3]]) for part in (climate[:200], climate[200:]))
    log = read_contents(("data.csv", first), ("a.csv", second))
    assert [note["message"]["parameters"]["file"] for note in log.attrs["notes"]] == ["data.csv", "a.csv"]


@pytest.mark.parametrize("options", [{}, {"store_schema": False}])
def test_parquet_text_that_expands_past_the_limit_is_rejected(options):
    comments = pa.DictionaryArray.from_arrays(np.zeros(200_000, np.int32), ["x" * 20_000])
    pyarrow.parquet.write_table(pa.table({"comment": comments}), buffer := io.BytesIO(), **options)
    with raises_code("logs.too_much_text"):
        read_contents(buffer.getvalue())


@pytest.mark.parametrize("column", ["Z", "XFD"])
def test_workbook_with_a_distant_cell_is_rejected(column):
    rows = f'<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="{column}1048576"><v>1</v></c></row>'
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
        archive.writestr("xl/worksheets/sheet1.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
    with raises_code("logs.stray_cell", column=column, row=1048576):
        read_contents(buffer.getvalue())


def test_series_past_the_limit_that_never_share_a_time_are_rejected():
    index = pd.date_range("2024-03-13", periods=7500, freq="s", name="time")
    with raises_code("logs.too_many_series", count=2500):
        read_contents(pd.DataFrame({"sensor": [f"temp_{row % 2500}" for row in range(7500)], "value": 20.5}, index))


@pytest.mark.parametrize(("header", "template"), [("sensor", "temp {}"), ("device_id", "{}"), ("Messstelle", "box{}")])
def test_long_table_past_the_series_limit_is_rejected_for_that(climate, header, template):
    index = pd.MultiIndex.from_product([climate.index[:3], map(template.format, range(2500))], names=["time", header])
    with raises_code("logs.too_many_series", count=2500):
        read_contents(pd.DataFrame({"temperature": np.random.default_rng(0).normal(20, 3, 7500).round(1)}, index))
