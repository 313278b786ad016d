"""`edit_plan`: the grammar of an edit, and the baseline that it starts from."""

import numpy as np
import pandas as pd
import pytest

from cloche import InputError, edit_plan


def build_log(timezone=None, end="2026-03-10 17:10"):
    """Five days with set-points of 20 °C from 07:00 to 17:00 and of 16 °C otherwise."""
    times = pd.date_range(end=end, periods=5 * 144, freq="10min", tz=timezone)
    hours = times.hour + times.minute / 60
    setpoint = np.where((hours > 7) & (hours <= 17), 20.0, 16.0)
    columns = {
        "air_temp": setpoint + 0.2,
        "out_temp": 5 + 3 * np.sin(hours / 24 * 2 * np.pi),
        "setpoint_heat": setpoint,
    }
    return pd.DataFrame(
        columns | {"screen": 100.0 * (setpoint < 20), "lamps": 1.0 * (hours < 4), "vent_lee": 10.0, "vent_wind": 0.0},
        times,
    )


def get_value(plan, column, time):
    return plan[column].loc[: pd.Timestamp(time, tz=plan.index.tz)].iloc[-1]


def test_a_period_applies_from_its_first_minute_until_its_last():
    plan = edit_plan(build_log(), ["setpoint_heat-=2@18:05-06:00"])
    times = ["2026-03-10 18:04", "2026-03-10 18:05", "2026-03-11 05:59", "2026-03-11 06:00", "2026-03-11 12:00"]
    assert [get_value(plan, "setpoint_heat", time) for time in times] == [16, 14, 14, 16, 20]


def test_a_single_time_applies_from_then_on_and_leaves_the_controller_until_then():
    plan = edit_plan(build_log(), "heating = off @ 23:00")
    assert np.isnan(get_value(plan, "heating", "2026-03-10 22:59"))
    assert plan.loc["2026-03-10 23:00":, "heating"].eq(0).all()


def test_times_are_on_the_logs_clock_across_a_change_to_daylight_saving_time():
    plan = edit_plan(build_log("Europe/Amsterdam", "2026-03-28 17:10"), ["heating=0@02:30", "screen=open@04:00-05:00"])
    assert str(plan["heating"].first_valid_index()) == "2026-03-29 03:00:00+02:00"
    assert [get_value(plan, "screen", f"2026-03-29 {time}") for time in ("03:59", "04:00", "05:00")] == [100, 0, 100]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ("screen=closed", {"screen": 100}),
        ("screen=open", {"screen": 0}),
        ("lamps=on", {"lamps": 1}),
        ("pad=on", {"pad": 100}),
        ("vent=open", {"vent_lee": 100, "vent_wind": 100}),
        ("vent=closed", {"vent_lee": 0, "vent_wind": 0}),
        ("vent+=95", {"vent_lee": 100, "vent_wind": 95}),
    ],
)
def test_positions_are_on_the_logs_scale(edit, expected):
    assert edit_plan(build_log(), [edit])[list(expected)].drop_duplicates().to_dict("records") == [expected]


def test_edits_apply_in_order_and_on_top_of_a_plan():
    log = build_log()
    given = pd.DataFrame({"setpoint_heat": [12, np.nan]}, pd.to_datetime(["2026-03-10 20:00", "2026-03-11 02:00"]))
    plan = edit_plan(log, ["setpoint_heat=10@22:00-23:00", "setpoint_heat+=1"], plan=given)
    times = ["2026-03-10 19:00", "2026-03-10 21:00", "2026-03-10 22:30", "2026-03-11 03:00"]
    assert [get_value(plan, "setpoint_heat", time) for time in times] == [17, 13, 11, 17]


@pytest.mark.parametrize("dropped", [["setpoint_heat"], ["setpoint_heat", "heating"]])
def test_a_set_point_that_the_log_lacks_is_inferred(heated_log, dropped):
    plan = edit_plan(heated_log.drop(columns=dropped), ["setpoint_heat+=0"])
    night_setpoint = heated_log["setpoint_heat"].min()
    assert plan["setpoint_heat"].between_time("22:00", "05:00").to_numpy() == pytest.approx(night_setpoint, abs=0.5)


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        ("setpoint_heat", "invalid_edit"),
        ("setpoint_heat*=2", "invalid_edit"),
        ("setpoint_heat=nan", "invalid_edit"),
        ("setpoint_heat=18@25:00", "invalid_edit"),
        ("screen+=open", "invalid_edit"),
        (18, "invalid_edit"),
        ("air_temp=18", "unknown_lever"),
        ("fan=on", "unknown_opening"),
        ("setpoint_heat=65", "out_of_range"),
        ("lamps=50", "out_of_range"),
        ("setpoint_heat=on", "needs_number"),
        ("heating-=10", "no_usual_value"),
        ("heating=0@12:00", "edit_after_horizon"),
    ],
)
def test_an_edit_that_cannot_be_represented_is_refused(edit, code):
    with pytest.raises(InputError) as raised:
        edit_plan(build_log(), [edit], horizon="6h")
    assert raised.value.code == f"plans.{code}"
