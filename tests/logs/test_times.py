import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from cloche import InputError
from cloche.messages import Option
from tests.logs.helpers import raises_code, read_contents


def render_csv(climate, headers, pattern):
    cells = [pattern(time) if callable(pattern) else f"{time:{pattern}}" for time in climate.index]
    return f"{headers};temp\n" + "".join(
        f"{cell};{temperature}\n" for cell, temperature in zip(cells, climate.air_temp, strict=True)
    )


@pytest.mark.parametrize(
    ("headers", "pattern"),
    [
        ("time", "%d/%m/%Y %H:%M"),
        ("time", "%m/%d/%y %I:%M:%S %p"),
        ("time", "%y-%m-%d %H:%M"),
        ("time", "%d.%m.%Y %H.%M.%S"),
        ("time", "%d-%b-%y %H:%M"),
        ("time", "%b %d, %Y %I:%M %p"),
        ("time", "%a %b %d %H:%M:%S %Y"),
        ("time", "%H:%M %d/%m/%Y"),
        ("time", "%Y%m%d%H%M"),
        ("time", "%Y%m%dT%H%M%S"),
        ("时间", "%Y年%m月%d日 %H时%M分"),
        ("时间", lambda time: f"{time:%Y/%m/%d} {'上午' if time.hour < 12 else '下午'} {time:%I:%M:%S}"),
        ("시간", lambda time: f"{time:%Y. %m. %d.} {'오전' if time.hour < 12 else '오후'} {time:%I:%M}"),
        ("time", lambda time: f"{time:%Y-%m-%d %H:%M}".removesuffix(" 00:00")),
        ("time", lambda time: f"{(time - pd.Timestamp('1899-12-30')) / pd.Timedelta('1D'):.7f}"),
        ("time", lambda time: f"{time:%Y-%d-%m %H:%M}" if time.day <= 12 else f"{time:%d/%m/%Y %H:%M}"),
        ("Datum;Uhrzeit", "%d.%m.%Y;%H:%M"),
        ("date;time", "%Y-%m-%d 00:00:00;%I:%M %p"),
        ("date;time", "%Y%m%d;%H%M"),
        ("date;time", lambda time: f"{time:%Y-%m-%d};{time:%H:%M}" if time == time.normalize() else f";{time:%H:%M}"),
        ("year;month;day;hour;min", "%Y;%m;%d;%H;%M"),
        ("YY;MM;DD;hh;mm", "%y;%m;%d;%H;%M"),
        ("Year;Day;Hour", "%Y;%j;%H%M"),
        ("Year;DOY;HHMM", "%Y;%j;%H%M"),
    ],
)
def test_time_formats_are_parsed(climate, headers, pattern):
    assert_frame_equal(read_contents(render_csv(climate, headers, pattern)), climate[["air_temp"]])


@pytest.mark.parametrize(
    ("headers", "pattern", "first"),
    [
        ("ts", lambda time: int(time.timestamp()), "2024-03-11T00:00:00+00:00"),
        ("when", lambda time: int(time.timestamp() * 1000), "2024-03-11T00:00:00+00:00"),
        ("time", "%Y-%m-%dT%H:%M:%S.250+05:30", "2024-03-11T00:00:00+05:30"),
        ("Date Time, GMT-04:00", "%m/%d/%y %H:%M", "2024-03-11T00:00:00-04:00"),
    ],
)
def test_utc_offset_is_preserved(climate, headers, pattern, first):
    log = read_contents(render_csv(climate, headers, pattern))
    assert (log.index[0].isoformat(), log.air_temp.tolist()) == (first, climate.air_temp.tolist())


def test_date_order_is_resolved_by_all_files_or_by_the_option(climate):
    first, second = (render_csv(climate[start : start + 144], "time", "%d/%m/%Y %H:%M") for start in (0, 144))
    with raises_code("logs.ambiguous_date_order", option=Option("date_order", "dmy")):
        read_contents(first)
    combined = read_contents(first, second)
    assert combined.index[0] == read_contents(first, like=combined.attrs).index[0] == pd.Timestamp("2024-03-11")
    assert read_contents(first, date_order="mdy").index[0] == pd.Timestamp("2024-11-03")


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("%Y-%m-%d", "no time of day"), ("%H:%M", "no dates"), ("%Y-%m-%d %I:%M", "AM and PM"), ("%m-%d %H:%M", "year")],
)
def test_incomplete_times_are_rejected(climate, pattern, cause):
    with pytest.raises(InputError, match=cause):
        read_contents(render_csv(climate, "time", pattern))


@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
@pytest.mark.parametrize("step", ["10min", "1h"])
@pytest.mark.parametrize("direction", [1, -1])
def test_dst_transitions_lose_no_rows_with_a_timezone(climate, start, step, direction):
    expected = climate.set_axis(
        pd.date_range(start, periods=len(climate), freq=step, tz="Europe/Amsterdam", name="time")
    )
    assert_frame_equal(read_contents(expected.tz_localize(None)[::direction], timezone="Europe/Amsterdam"), expected)
    assert (read_contents(expected).index == expected.index).all()


def test_repeated_hour_is_averaged_and_noted_without_a_timezone(climate):
    wall_times = pd.date_range("2024-10-26", periods=len(climate), freq="10min", tz="Europe/Amsterdam").tz_localize(
        None
    )
    log = read_contents(climate.set_axis(wall_times))
    assert log.air_temp["2024-10-27 02:10"] == pytest.approx(climate.air_temp[wall_times == "2024-10-27 02:10"].mean())
    assert [note["kind"] for note in log.attrs["notes"]] == ["repeated_hour"]


def test_mixing_aware_and_naive_files_requires_a_timezone(climate):
    files = climate[["air_temp"]], climate[["air_rh"]].tz_localize("Asia/Shanghai").tz_convert("UTC")
    with raises_code("logs.partly_naive_files", match="timezone="):
        read_contents(*files)
    assert read_contents(*files, timezone="Asia/Shanghai").to_numpy().tolist() == climate.to_numpy().tolist()


def test_jitter_leaves_no_gaps(climate):
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-20, 21, len(climate)), unit="s")
    assert_frame_equal(read_contents(climate.set_axis(climate.index + jitter)), climate)


def test_row_is_the_mean_of_the_preceding_step(climate):
    fine = climate.set_axis(pd.date_range("2024-03-11 00:00:30", periods=len(climate), freq="97s", name="time"))
    assert_frame_equal(read_contents(fine), fine.resample("10min", closed="right", label="right").mean())


@pytest.mark.parametrize("outlier", ["1970-01-01 00:00:00", "2099-12-31 10:00:00", "2025-03-12 10:00:00"])
def test_outlier_date_is_noted_and_does_not_extend_the_grid(climate, outlier):
    log = read_contents(climate.to_csv() + f"{outlier},20,70\n")
    assert_frame_equal(log, climate)
    assert outlier[:10] in log.attrs["notes"][0]["text"]


def test_rows_after_a_clock_reset_are_dropped_even_if_more_numerous(climate):
    assert_frame_equal(read_contents(pd.concat([climate[:100], climate[100:].shift(-8836, "D")])), climate[:100])


def test_step_finer_than_the_readings_leaves_gaps_and_is_noted(climate):
    log = read_contents(climate[::6], step="10min")
    assert_frame_equal(log.dropna(), climate[::6], check_freq=False)
    assert "every 1h" in log.attrs["notes"][0]["text"]


def test_oversized_grid_is_rejected(climate):
    with pytest.raises(InputError, match="6,000,000 rows"):
        read_contents(climate, climate.shift(400, "D"), step="1s")


def to_unix_time(time):
    """Return the Unix time of a naive time in UTC+8."""
    return int(time.timestamp()) - 8 * 3600


@pytest.mark.parametrize(
    ("headers", "pattern"),
    [
        ("timestamp;time", lambda time: f"{to_unix_time(time)};{time}"),
        ("采集时间;时间戳", lambda time: f"{time};{to_unix_time(time)}000"),
        ("epoch;Local", lambda time: f"{to_unix_time(time) + 23};{time:%d/%m/%Y %H:%M}"),
        ("ts;created_at", lambda time: f"{to_unix_time(time)};{time + pd.Timedelta('4s')}"),
        ("ts;date;time", lambda time: f"{to_unix_time(time)};{time:%Y-%m-%d;%H:%M}"),
        ("ts;year;month;day;hour;minute", lambda time: f"{to_unix_time(time)};{time:%Y;%m;%d;%H;%M}"),
        ("ts;time", lambda time: f"{to_unix_time(time)};{time:%H:%M}"),
        ("ts;time", lambda time: f"{to_unix_time(time)};{time if time.minute else ''}"),
        ("time;local time", lambda time: f"{pd.Timestamp(to_unix_time(time), unit='s').isoformat()}Z;{time}"),
        ("time (UTC);date;time", lambda time: f"{pd.Timestamp(to_unix_time(time), unit='s')};{time:%Y-%m-%d;%H:%M}"),
    ],
)
def test_local_time_is_preferred_to_utc(climate, headers, pattern):
    assert_frame_equal(read_contents(render_csv(climate, headers, pattern)), climate[["air_temp"]])


def test_utc_is_preferred_to_naive_local_time_if_a_zone_is_known(climate):
    text = render_csv(climate, "ts;time", lambda time: f"{to_unix_time(time)};{time}")
    previous = read_contents(render_csv(climate, "ts", to_unix_time))
    assert_frame_equal(read_contents(text, like=previous.attrs), previous)
    assert read_contents(text, timezone="Asia/Tokyo").index[0].isoformat() == "2024-03-11T01:00:00+09:00"
    text = render_csv(climate, "ts;time", lambda time: f"{to_unix_time(time)};{time}+08:00")
    assert read_contents(text).index[0].isoformat() == "2024-03-11T00:00:00+08:00"


@pytest.mark.parametrize(
    ("header", "format_other_time"),
    [
        ("sunrise", lambda time: f"{time:%Y-%m-%d} 06:20"),
        ("sunrise", lambda time: "06:20"),
        ("end", lambda time: f"{time - pd.Timedelta('7h')}Z"),
        ("planted", lambda time: "2024-02-01"),
        ("upload time", lambda time: time.ceil("h")),
        ("time", lambda time: time - pd.Timedelta("8h")),
    ],
)
def test_unrelated_time_columns_are_not_local_time(climate, header, format_other_time):
    log = read_contents(
        render_csv(climate, f"ts;{header}", lambda time: f"{to_unix_time(time)};{format_other_time(time)}")
    )
    assert_frame_equal(log, read_contents(render_csv(climate, "ts", to_unix_time)))


@pytest.mark.parametrize("step", ["10min", "1h", "6h"])
@pytest.mark.parametrize(
    ("headers", "first", "later"),
    [
        ("date;time", "%Y-%m-%d;%H:%M", ";%H:%M"),
        ("date;time", "%Y-%m-%d 00:00:00;%H:%M:%S", ";%H:%M:%S"),
        ("date;time", "%m/%d/%Y 12:00:00 AM;%I:%M %p", " ;%I:%M %p"),
        ("date;time", "%Y-%m-%d 00:00:00;%H%M", ";%H%M"),
        ("日期;时间", "%Y年%m月%d日;%H:%M", "〃;%H:%M"),
        ("year;month;day;time", "%Y;%m;%d;%H:%M", ";;;%H:%M"),
        ("date;time", "%Y-%m-%d;;\n;%H:%M", ";%H:%M"),
        ("time", "%d.%m.%Y %H:%M", "%H:%M"),
        ("time", "%Y-%m-%d;\n%H:%M", "%H:%M"),
    ],
)
def test_date_on_each_days_first_row_is_forward_filled(climate, step, headers, first, later):
    climate = climate.set_axis(pd.date_range("2024-03-11", periods=len(climate), freq=step, name="time"))
    text = render_csv(climate, headers, lambda time: time.strftime(first if time == time.normalize() else later))
    assert_frame_equal(read_contents(text), climate[["air_temp"]])


@pytest.mark.parametrize("direction", [1, -1])
def test_missing_date_is_inferred_from_the_midnight_rollover(climate, direction):
    dated_times = climate.index[::direction][[0, 288]]
    text = render_csv(
        climate[::direction], "date;time", lambda time: f"{time.date() if time in dated_times else ''};{time:%H:%M}"
    )
    log = read_contents(text)
    assert_frame_equal(log, climate[["air_temp"]])
    assert [note["kind"] for note in log.attrs["notes"]] == ["forgotten_date"]
    assert "to 2024-03-12" in log.attrs["notes"][0]["text"]


@pytest.mark.parametrize("direction", [1, -1])
def test_missing_date_next_to_a_skipped_day_is_rejected(climate, direction):
    climate = climate.set_axis(climate.index.where(climate.index < "2024-03-12", climate.index + pd.Timedelta("1D")))[
        ::direction
    ]
    text = render_csv(
        climate, "date;time", lambda time: f"{time.date() if time in climate.index[[0, 288]] else ''};{time:%H:%M}"
    )
    with pytest.raises(InputError, match=r"under 2024-03-1[14] with no new date, and the next date is 2024-03-1[14]"):
        read_contents(text)


def test_separate_nights_need_only_the_evening_date():
    nights = "date,time,temp\n2024-03-14,23:00,5\n,00:00,4\n,01:00,3\n2024-03-20,23:00,3\n,00:00,2\n,01:00,2\n"
    assert read_contents(nights).air_temp.dropna().index.day.tolist() == [14, 15, 15, 20, 21, 21]


def test_consecutive_greenhouses_under_one_date_cause_no_rollover(climate):
    rows = [
        f"{day if (house, time) == (1, time.normalize()) else ''},{time:%H:%M},{house},{temp + house - 2}\n"
        for day, part in climate.groupby(climate.index.date)
        for house in (1, 2)
        for time, temp in part.air_temp.items()
    ]
    assert_frame_equal(read_contents("date,time,house,temp\n" + "".join(rows), house=2), climate[["air_temp"]])
