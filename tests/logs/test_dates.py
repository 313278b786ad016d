"""Dates that a spreadsheet has swapped, and 12-hour clocks in other languages."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.logs.helpers import list_note_kinds, raises_code, read_contents


def build_log(start, day_count, step="4h"):
    index = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta(days=day_count), freq=step, name="time")[:-1]
    return pd.DataFrame({"air_temp": (18 + 3 * np.sin(np.arange(len(index)) / 3)).round(1)}, index)


def format_dates(log, early_format, late_format):
    """Write days 1 to 12 in `early_format`, and the others in `late_format`."""
    return log.set_axis(
        [time.strftime(f"{early_format if time.day <= 12 else late_format} %H:%M") for time in log.index]
    )


@pytest.mark.parametrize(
    ("early_format", "late_format", "date_order"),
    [
        ("%m/%d/%Y", "%d/%m/%Y", "dmy"),
        ("%d.%m.%y", "%m.%d.%y", "mdy"),
        ("%Y-%d-%m", "%d/%m/%Y", "dmy"),
        ("%Y-%d-%m", "%m/%d/%Y", "mdy"),
        ("%Y-%d-%m", "%Y-%m-%d", "dmy"),
    ],
)
@pytest.mark.parametrize(("start", "day_count"), [("2025-10-29", 18), ("2024-12-20", 70), ("2025-06-25", 7)])
def test_swapped_days_are_restored(early_format, late_format, date_order, start, day_count):
    expected = build_log(start, day_count)
    written = format_dates(expected, early_format, late_format)
    for log in (read_contents(written), read_contents(written[::-1]), read_contents(written, date_order=date_order)):
        assert_frame_equal(log, expected)
        assert list_note_kinds(log) == ["swapped_dates"]


def test_swapped_days_are_restored_after_sorting_or_in_one_month_only():
    expected = build_log("2025-03-20", 60)
    written = format_dates(expected, "%Y-%d-%m", "%Y-%m-%d")
    assert_frame_equal(read_contents(written.sort_index()), expected)
    april_count = (expected.index.month < 5).sum()
    unswapped = format_dates(expected[april_count:], "%Y-%m-%d", "%Y-%m-%d")
    assert_frame_equal(read_contents(pd.concat([written[:april_count], unswapped])), expected)


def test_log_within_days_1_to_12_is_restored_unless_the_order_is_explicit():
    expected = build_log("2025-11-02", 6)
    written = format_dates(expected, "%Y-%d-%m", "")
    assert_frame_equal(read_contents(written), expected)
    as_written = read_contents(written, date_order="ymd")
    assert (as_written.index[0], list_note_kinds(as_written)) == (pd.Timestamp("2025-02-11"), ["scattered_dates"])


def test_monthly_visits_and_daily_files_are_kept_and_noted():
    days = [build_log(f"2025-{month:02}-05", 1, "1h")[8:17] for month in range(1, 6)]
    for log in (read_contents(pd.concat(days)), read_contents(*days)):
        assert log.dropna().index.equals(pd.concat(days).index)
        assert list_note_kinds(log) == ["scattered_dates"]


@pytest.mark.parametrize("seed", range(10))
def test_log_with_random_gaps_keeps_its_dates(seed):
    rng, log = np.random.default_rng(seed), build_log("2025-01-01", 365)
    is_recorded = np.repeat(rng.random(73) < 0.3, 5 * 6)
    assert read_contents(log[is_recorded]).dropna().index.equals(log.index[is_recorded])


def format_clocks(log, am_word, pm_word, template):
    times = (
        template.format(date=f"{time:%Y-%m-%d}", clock=f"{time:%I:%M}", word=pm_word if time.hour > 11 else am_word)
        for time in log.index
    )
    return "\n".join(f"{time},{value}" for time, value in zip(times, log.air_temp, strict=True))


@pytest.mark.parametrize(
    ("header", "template"),
    [("time", "{date} {clock} {word}"), ("time", "{date} {word} {clock}"), ("date,time", "{date},{clock}:00 {word}")],
)
@pytest.mark.parametrize(
    "words", ["dop. odp.", "de. du.", "午前 午後", "π.μ. μ.μ.", "ÖÖ ÖS", "SA CH", "vorm. nachm.", "a.m. p.m.", "fm em"]
)
def test_am_and_pm_in_other_languages(header, template, words):
    day = build_log("2026-04-18", 1, "30min")
    for expected in (day, day[26:44]):
        log = read_contents(f"{header},air_temp\n" + format_clocks(expected, *words.split(), template))
        assert_frame_equal(log, expected)
        assert not log.attrs["notes"]


@pytest.mark.parametrize("template", ["{date} {clock} {word}", "{date} {word} {clock}"])
def test_unknown_words_are_resolved_by_row_order_or_rejected(template):
    expected = build_log("2026-04-18", 2, "30min")
    for rows in (expected, expected[::-1]):
        log = read_contents("time,air_temp\n" + format_clocks(rows, "asubuhi", "jioni", template))
        assert_frame_equal(log, expected)
    with raises_code("logs.unknown_am_pm", words=["'jioni'"]):
        read_contents("time,air_temp\n" + format_clocks(expected[26:44], "asubuhi", "jioni", template))


@pytest.mark.parametrize(
    "time_format", ["%Y-%m-%d %H:%M Uhr", "%Y-%m-%d %H:%M CEST", "%b %d %Y at %H:%M", "%Y年%m月%d日 周六 %H:%M"]
)
def test_other_words_beside_a_morning_clock_are_ignored(time_format):
    expected = build_log("2026-04-18", 1, "30min")[10:20]
    assert_frame_equal(read_contents(expected.set_axis(expected.index.strftime(time_format))), expected)


def test_weekday_that_spells_am_does_not_move_noon():
    expected = build_log("2026-04-18", 1, "30min")
    assert_frame_equal(read_contents(expected.set_axis(expected.index.strftime("%Y-%m-%d Sa %H:%M"))), expected)
