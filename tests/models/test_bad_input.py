"""Invalid input raises an error with its cause and remedy, and never silently gives a wrong forecast."""

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche import InputError


@pytest.fixture(scope="module")
def week(log):
    return log.iloc[: 7 * 144].interpolate()


@pytest.fixture(scope="module")
def model(week):
    return cloche.train(week, "local")


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda log: log.iloc[:100], r"has 16.7 h of readings, and local needs 2 days"),
        (lambda log: log.iloc[:1], "needs 2 days"),
        (lambda log: log.iloc[:0], "no rows"),
        (lambda log: log[["out_temp", "vent"]], "no air_temp, air_rh or co2. Its numeric columns are: out_temp, vent"),
        (lambda log: log.reset_index(), "indexed by time"),
        (lambda log: log.to_numpy(), "DataFrame"),
        (lambda log: log.astype({"co2": str}), "co2 holds text"),
        (lambda log: pd.concat([log, log.iloc[5:6]]), "more than one row at 2026-03-20 00:50"),
        (lambda log: pd.concat([log, log.co2], axis=1), "more than one column called co2"),
        (lambda log: log.set_axis(log.index + pd.to_timedelta(np.arange(len(log)) % 7, "s")), "unevenly spaced"),
        (lambda log: log.iloc[::36], "step of 6 h"),
        (lambda log: log.rename({log.index[0]: pd.Timestamp("1700-01-01")}), "stray dates"),
    ],
)
def test_training_rejects_an_invalid_log(week, corrupt, message):
    with pytest.raises(InputError, match=message):
        cloche.train(corrupt(week), "local")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "lstn"}, "no model called 'lstn'. Choose one of: auto, local"),
        ({"horizon": "8d"}, "at most 7 days"),
        ({"model": "elm", "horizon": "48h"}, "at most 24 h"),
        ({"horizon": 24}, "with its unit"),
        ({"horizon": "soon"}, "not a length of time"),
        ({"targets": "leaf"}, "no numbers under 'leaf'"),
        ({"targets": []}, "No target"),
        ({"seed": -1}, "seed .* must be a whole number from 0 to 2147483647, not -1"),
        ({"hidden": 3}, "no setting called hidden"),
    ],
)
def test_training_rejects_an_invalid_option(week, options, message):
    with pytest.raises(InputError, match=message):
        cloche.train(week, **{"model": "local"} | options)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda log: log.drop(columns="out_temp"), "no numbers for out_temp, which the model was trained with"),
        (lambda log: log.iloc[::6], "step of 60 min and the model one of 10 min"),
        (lambda log: log.reindex(pd.date_range(log.index[0], periods=len(log) + 19, freq="10min")), "last 3 h"),
    ],
)
def test_forecast_rejects_a_log_that_does_not_match_the_model(model, week, corrupt, message):
    with pytest.raises(InputError, match=message):
        model.forecast(corrupt(week))


@pytest.mark.parametrize("level", [80, 0, "0.8", None, float("nan")])
def test_level_must_be_a_fraction(model, week, level):
    with pytest.raises(InputError, match="such as 0.8 for 80 %"):
        model.forecast(week, level=level)


def test_stale_target_is_skipped_and_the_others_are_forecast(model, week):
    stale = week.assign(co2=week.co2.iloc[:-19])
    forecast = model.forecast(stale)
    assert forecast.targets == ("air_temp", "air_rh")
    assert forecast.skipped == {"co2": week.index[-20]}
    assert "co2 is not forecast, and its risks are not judged: its last reading was at" in forecast.notes[0]
    assert forecast.cautions[0].kind == "stale_target"
    assert not forecast.to_frame().filter(like="co2").columns.any()
    assert "co2" in model.forecast(week.assign(co2=week.co2.iloc[:-18])).targets


def test_short_history_and_suspect_unit_give_notes(model, week):
    assert model.forecast(week).notes == ()
    assert "air_temp has only 30 min of recent readings" in model.forecast(week.iloc[-3:]).notes[0]
    fahrenheit = week.assign(air_temp=1.8 * (week.air_temp + 4) + 32)
    assert "Check its sensor and its unit" in model.forecast(fahrenheit).notes[0]


def test_impossible_readings_count_as_gaps(model, week, caplog):
    faulty, with_gaps = week.copy(), week.copy()
    for name, sentinel in {"air_temp": -999, "air_rh": 6553.5, "co2": 0, "vent": -9999, "out_wind": np.inf}.items():
        faulty.loc[week.index[[400, -50, -1]], name] = sentinel
        with_gaps.loc[week.index[[400, -50, -1]], name] = np.nan
    pd.testing.assert_frame_equal(model.forecast(faulty).to_frame(), model.forecast(with_gaps).to_frame())
    records = [cloche.train(frame, "persistence").record for frame in (faulty, with_gaps)]
    pd.testing.assert_frame_equal(*records)
    assert "air_temp has 3 readings that no sensor can give" in caplog.text


@pytest.mark.parametrize(
    "convert",
    [
        lambda log: log.iloc[::-1],
        lambda log: log.astype(object),
        lambda log: log.astype("Float64"),
        lambda log: log.set_axis(log.index.as_unit("s")),
        lambda log: log[log.columns[::-1]].assign(note="fine"),
    ],
)
def test_equivalent_frames_give_the_same_forecast(model, week, convert):
    np.testing.assert_allclose(model.forecast(convert(week)).to_frame(), model.forecast(week).to_frame())


def test_measured_vpd_is_forecast_and_not_derived(week):
    with_vpd = week.assign(vpd=7.0 + np.arange(len(week)) % 2)
    table = cloche.train(with_vpd, "persistence", targets=["air_temp", "air_rh", "vpd"]).forecast(with_vpd).to_frame()
    assert (table.vpd == 8).all()
    assert "dew_point" in table


@pytest.mark.filterwarnings("error")
def test_forecast_times_follow_a_daylight_saving_transition(week):
    zone_aware = week.set_axis(
        pd.date_range(end="2026-03-28 20:00", periods=len(week), freq="10min", tz="Europe/Amsterdam")
    )
    times = cloche.train(zone_aware, "yesterday").forecast(zone_aware).times
    assert [time.isoformat() for time in times[[0, -1]]] == ["2026-03-28T20:10:00+01:00", "2026-03-29T21:00:00+02:00"]


def test_error_for_stale_targets_lists_each_of_them(model, week):
    stale = week.assign(air_temp=week.air_temp.iloc[:-30], air_rh=np.nan, co2=np.nan)
    with pytest.raises(InputError) as raised:
        model.forecast(stale)
    assert "no reading of air_temp, air_rh, co2 in the last 3 h (the last was at 2026-03-26 18:50)" in str(raised.value)
    assert "没有 air_temp、air_rh、co2 的读数" in raised.value.format("zh")


def test_any_target_is_clipped_to_its_physical_range(week):
    night = week[:"2026-03-26 02:00"]
    table = cloche.train(night, "persistence", targets="out_radiation").forecast(night).to_frame()
    assert table.out_radiation_lower.min() == 0
