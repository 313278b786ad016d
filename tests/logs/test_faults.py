import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.logs.helpers import read_contents


@pytest.mark.parametrize(
    ("column", "rows", "value", "kind"),
    [
        ("air_temp", range(50, 53), -9999, "sentinel"),
        ("air_temp", range(50, 70), -40, "sentinel"),
        ("air_temp", range(410, 422), 0, "sentinel"),
        ("air_temp", range(420, 432), -40, "sentinel"),
        ("air_temp", range(50, 60), -46.85, "sentinel"),
        ("air_temp", [50], 85, "impossible"),
        ("air_rh", [50], 0, "impossible"),
        ("air_temp", [36], 35, "spike"),
        ("air_temp", [50, 52], 55, "spike"),
        ("air_temp", [50, 51], 55, "spike"),
        ("air_temp", [0, 429], 55, "spike"),
        ("vent", [50], -999, "sentinel"),
    ],
)
def test_faults_are_dropped_and_counted(climate, column, rows, value, kind):
    climate["vent"] = 30.0
    faulty, column_index = climate.copy(), list(climate).index(column)
    faulty.iloc[list(rows), column_index], climate.iloc[list(rows), column_index] = value, np.nan
    log = read_contents(faulty)
    assert_frame_equal(log, climate)
    assert log.attrs["faults"] == {column: {kind: len(rows)}}


@pytest.mark.parametrize(("count", "value"), [(1, 55), (1, 2), (12, 0), (100, 2)])
def test_plausible_newest_readings_are_kept(climate, count, value):
    climate.iloc[-count:, 0] = value
    assert_frame_equal(read_contents(climate), climate)


def test_fault_is_dropped_once_it_has_lasted_a_day_or_its_probe_has_fallen_silent(climate):
    lasting, silent = climate.copy(), climate.copy()
    lasting.iloc[-150:, 0] = 0
    silent.iloc[-40:, 0] = [0] * 5 + [np.nan] * 35
    assert [read_contents(log).air_temp.count() for log in (lasting, silent)] == [432 - 150, 432 - 40]


def test_stuck_sensor_keeps_only_its_first_reading(climate):
    climate.iloc[100:160, 0] = 15.33
    log = read_contents(climate)
    assert list(np.flatnonzero(log.air_temp.isna())) == list(range(101, 160))
    assert log.attrs["gaps"]["air_temp"] == {
        "count": 1,
        "rows": 59,
        "longest": ["2024-03-11T16:50:00", "2024-03-12T02:30:00"],
    }


@pytest.mark.parametrize("probe_count", [2, 3])
@pytest.mark.parametrize(("header", "name"), [("Temp", "air_temp"), ("RH", "air_rh"), ("Outside temp", "out_temp")])
@pytest.mark.parametrize("start", [60, 407])
def test_stuck_probe_is_dropped_once_the_other_probes_change(climate, header, name, probe_count, start):
    expected = climate.air_rh * 1.5 - 40 if name == "air_rh" else climate.air_temp
    probes = pd.DataFrame(
        {f"{header} {number + 1}": expected + number - (probe_count - 1) / 2 for number in range(probe_count)}
    )
    probes.iloc[start : start + 25, 0] = probes.iloc[start, 0]
    log = read_contents(probes)
    assert log[name].to_numpy() == pytest.approx(expected.to_numpy())
    assert log.attrs["faults"] == {name: {"stuck": 24}}


def test_coarse_or_saturated_probe_is_not_flagged_as_stuck(climate):
    probes = {"Temp 1": climate.air_temp.round(), "Temp 2": climate.air_temp}
    probes |= {"RH 1": (climate.air_rh * 3 - 110).clip(upper=100), "RH 2": climate.air_rh * 2 - 66}
    assert read_contents(pd.DataFrame(probes), columns={"air_rh": ["RH 1", "RH 2"]}).attrs["faults"] == {}


def test_real_extremes_and_steps_are_not_flagged(climate):
    hours = np.arange(len(climate)) / 6
    sun = np.sin(hours * np.pi / 12).clip(0)
    climate["air_temp"] += (45 * sun**2).round(1)  # A closed greenhouse reaches 70 °C.
    climate.iloc[37:60, 0] -= 12  # A vent opens.
    climate.iloc[70:200, 1] = 100
    climate["out_temp"] = (4 * np.sin(hours * np.pi / 12)).round()  # Whole degrees, through zero.
    climate["par"] = (900 * sun).round()
    assert_frame_equal(read_contents(climate), climate)


@pytest.mark.parametrize("row", [100, 101, 130, 200, 250])
def test_until_equals_reading_a_truncated_file(climate, row):
    climate.iloc[100, 0] += 9  # Only the next row shows this to be a spike.
    climate.iloc[110:170, 1] = 61.37
    later_file = climate[["air_rh"]].shift(9, "D")
    across_dst = (
        climate.shift(19, "D").tz_localize("+01:00").tz_convert("Europe/Amsterdam")
    )  # Its offset changes at row 156.
    for frame, other_files in ((climate, [later_file]), (across_dst, [])):
        time, expected = frame.index[row], read_contents(frame[: row + 1])
        for until in (time, f"{time:%Y-%m-%d %H:%M}"):
            log = read_contents(frame, *other_files, until=until)
            assert_frame_equal(log, expected)
            assert log.attrs["options"] == {}


def test_cleaning_is_causal(climate):
    climate.iloc[200:, 0] -= 9
    probes = pd.DataFrame({"T1": climate.air_temp, "T2": climate.air_temp * 1.05, "Tout": climate.air_temp[::6] - 8})
    probes.iloc[190:230, 1] = np.nan
    full_log = read_contents(probes)
    for end in (195, 201, 202, 231):
        assert_frame_equal(read_contents(probes[:end]), full_log[:end])
