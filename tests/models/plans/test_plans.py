"""Forecasts under a plan: effects against simulated truth, their signs, cautions, refusals and saving."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche import InputError, edit_plan
from cloche.cautions import CautionKind
from cloche.models.physics.rollout import HEATING
from cloche.models.physics.scenario import Scenario
from cloche.models.physics.state import Physics
from cloche.weather.interpolation import WeatherSeries

STEP = pd.Timedelta("10min")
NIGHT_CUT = "setpoint_heat-=2@18:00-06:00"


@pytest.fixture(scope="module")
def plain_model(log):
    return cloche.train(log.iloc[: 6 * 144], "local", with_weather=False)


def forecast_edits(model, log, *edits):
    return model.forecast(log, plan=edit_plan(log, edits))


def list_plan_cautions(forecast):
    return [(caution.kind.value, caution.column) for caution in forecast.cautions]


@pytest.mark.parametrize("dropped", [[], ["setpoint_heat"]])
def test_the_saving_of_a_cooler_night_matches_houses_of_another_structure(simulated_change, dropped):
    ratios = []
    for log, weather, true_change in zip(*simulated_change, strict=True):
        physics = Physics.from_history(log.drop(columns=dropped), STEP)
        series = WeatherSeries.from_frame(weather, pd.date_range(log.index[-1], periods=145, freq=STEP))
        scenario = Scenario.prepare(physics, log[list(physics.columns)], STEP, series, day_count=1)
        is_night = (np.arange(48) >= 2) & (np.arange(48) < 26)
        rollouts = scenario.run_plans([{"setpoint_heat": scenario.baseline["setpoint_heat"] - 2 * is_night}])
        usual, planned = rollouts.corrected[..., HEATING].clip(0).mean(axis=1) * 24 / 1000
        ratios.append((planned - usual) / true_change)
    assert np.mean(abs(np.array(ratios) - 1) < 0.2) >= 0.8


def check_signs(model, log, weather=None):
    """Check the signs of each lever's effect, from the baseline and from another plan."""
    for first_edits in ([], ["setpoint_heat-=1", "setpoint_vent+=1"]):
        levers = ["setpoint_heat+=0", "setpoint_heat+=0.5", "setpoint_heat+=3", "vent=closed", "vent=open"]
        levers += ["screen=open@20:00-04:00", "screen=closed@20:00-04:00"]
        plans = [edit_plan(log, [*first_edits, edit]) for edit in levers]
        same, warmer, warmest, shut, vented, unscreened, screened = (
            forecast.to_frame(derived={}) for forecast in model.forecast_plans(log, plans, weather)
        )
        for lower, higher in ((same, warmer), (warmer, warmest)):
            assert (higher["air_temp"] > lower["air_temp"] - 0.05).all()
            assert higher["heating"].mean() >= lower["heating"].mean() - 1e-3
        assert warmest["air_temp"].mean() > same["air_temp"].mean() + 0.2
        assert (vented["air_temp"] < shut["air_temp"] + 0.05).all()
        assert vented["air_temp"].mean() < shut["air_temp"].mean() - 1
        screened_heat, unscreened_heat = (
            table["heating"].between_time("20:10", "04:00").sum() for table in (screened, unscreened)
        )
        assert screened_heat <= unscreened_heat


@pytest.mark.parametrize("hours_earlier", [0, 7, 15])
def test_effects_have_their_physical_signs(heated_model, heated_log, hours_earlier):
    check_signs(heated_model, heated_log.iloc[: len(heated_log) - 6 * hours_earlier])


@pytest.mark.parametrize("name", "abcde")
def test_effects_have_their_physical_signs_in_measured_compartments(shared, name):
    log = pd.read_csv(shared / f"trial/compartments/cucumber-{name}.csv", index_col="time", parse_dates=True)
    model = cloche.train(log.iloc[8000:8720], "local", targets=["air_temp", "heating"], with_weather=False)
    for end in np.random.default_rng(0).integers(9000, len(log), 3):
        check_signs(model, log.iloc[:end])


@pytest.mark.parametrize("has_heating_target", [True, False])
def test_a_plan_equal_to_the_baseline_changes_nothing(heated_model, heated_log, plain_model, log, has_heating_target):
    model, log = (heated_model, heated_log) if has_heating_target else (plain_model, log)
    expected = model.forecast(log)
    blank = pd.DataFrame({"setpoint_heat": np.nan, "vent": np.nan}, log.index[-1:])
    for plan in (edit_plan(log, []), edit_plan(log, ["setpoint_heat+=0"]), blank):
        forecast = model.forecast(log, plan=plan)
        pd.testing.assert_frame_equal(forecast.to_frame(), expected.to_frame(), atol=1e-3)
        assert forecast.cautions == expected.cautions


def test_a_failed_heater_gives_no_heat_and_a_cold_house(heated_model, heated_log):
    usual = heated_model.forecast(heated_log).to_frame()
    failed = forecast_edits(heated_model, heated_log, "heating=0@23:00").to_frame()
    pd.testing.assert_series_equal(failed["air_temp"].iloc[:33], usual["air_temp"].iloc[:33], atol=1e-3)
    assert failed["heating_upper"].iloc[36:].max() < 0.01
    assert failed["air_temp"].min() < usual["air_temp"].min() - 4


def test_a_solar_greenhouse_cools_without_its_blanket_and_has_no_heater_to_fail(solar_house):
    log, true_drop = solar_house
    model, dawn_row = cloche.train(log, "local", with_weather=False), 14 * 6 - 1
    usual = model.forecast(log).sample_effects()["air_temp"][0]
    drops = usual[dawn_row] - forecast_edits(model, log, "screen=open").sample_effects()["air_temp"][:, dawn_row]
    assert drops[0] > 2
    assert abs(drops[0] - true_drop) < 1.28 * drops[1:].std()
    assert forecast_edits(model, log, "heating=0").to_frame()["air_temp"].to_numpy() == pytest.approx(usual, abs=0.2)


def test_what_the_log_cannot_show_gets_a_caution_and_a_wider_range(heated_model, heated_log):
    def compute_relative_range(forecast):
        heat, usual_heat = (
            item.sample_effects()["heating"].mean(axis=1) for item in (forecast, heated_model.forecast(heated_log))
        )
        return heat[1:].std() / abs(heat[0] - usual_heat[0])

    supported, distant, untested, hot = (
        forecast_edits(heated_model, heated_log, edit)
        for edit in (NIGHT_CUT, "setpoint_heat-=6", "lamps=on", "heating=600")
    )
    assert list_plan_cautions(supported) == []
    assert list_plan_cautions(distant) == [("plan_outside_log", "setpoint_heat")]
    assert list_plan_cautions(untested) == [("lever_untested", "lamps")]
    assert ("heating_beyond_log", "heating") in list_plan_cautions(hot)
    assert min(map(compute_relative_range, (distant, untested))) > 1.5 * compute_relative_range(supported)


def test_a_house_that_the_physical_model_cannot_reproduce_gets_a_caution(heated_model, heated_log):
    log = heated_log.assign(air_temp=heated_log["air_temp"] + 12 * (heated_log.index.hour % 8 < 4))
    assert ("physics_misfit", "air_temp") in list_plan_cautions(forecast_edits(heated_model, log, NIGHT_CUT))
    assert ("physics_misfit", "air_temp") not in list_plan_cautions(heated_model.forecast(log))


def test_a_plain_model_follows_a_plan_on_inferred_set_points(plain_model, log):
    usual, forecast = plain_model.forecast(log), forecast_edits(plain_model, log, "setpoint_heat=18")
    assert usual.to_frame()["air_temp"].min() < 15 < 17 < forecast.to_frame()["air_temp"].iloc[6:].min()
    assert [caution.names for caution in forecast.cautions if caution.kind is CautionKind.SETPOINTS_INFERRED] == [
        ("setpoint_heat",)
    ]


def test_a_changed_log_is_not_answered_from_the_last_one(heated_model, heated_log):
    log = heated_log.copy()
    plan = edit_plan(log, [NIGHT_CUT])
    before = heated_model.forecast(log, plan=plan).to_frame()["air_temp"].iloc[0]
    log.loc[log.index[-3:], "air_temp"] += 2
    assert heated_model.forecast(log, plan=plan).to_frame()["air_temp"].iloc[0] > before + 0.5


@pytest.mark.parametrize("row_count", [1, 30, 200])
def test_a_short_or_broken_log_gives_a_finite_forecast(heated_model, heated_log, row_count):
    log = heated_log.iloc[-row_count:].copy()
    log.iloc[5:25] = np.nan
    log["screen"] = np.nan
    assert np.isfinite(forecast_edits(heated_model, log, NIGHT_CUT, "screen=closed").to_frame()).all(axis=None)


def test_an_hourly_log_and_a_short_horizon_work(heated_log):
    log = heated_log.resample("h", closed="right", label="right").mean()
    model = cloche.train(log, "local", "6h", ["air_temp", "heating"], with_weather=False)
    change = forecast_edits(model, log, "setpoint_heat+=2").to_frame() - model.forecast(log).to_frame()
    assert change["air_temp"].iloc[-3:].to_numpy() == pytest.approx(2, abs=0.4)


def test_a_saved_model_gives_the_same_forecast_without_jax(tmp_path, heated_model, heated_log, plain_model, log):
    for model, history in ((plain_model, log), (heated_model, heated_log)):
        expected = forecast_edits(model, history, NIGHT_CUT).to_frame()
        model.save(tmp_path / "model.cloche")
        pd.testing.assert_frame_equal(
            forecast_edits(cloche.load(tmp_path / "model.cloche"), history, NIGHT_CUT).to_frame(), expected
        )
    heated_log.to_pickle(tmp_path / "log.pickle")
    script = """if True:
        import sys, pandas, cloche
        log = pandas.read_pickle("log.pickle")
        cloche.load("model.cloche").forecast(log, plan=cloche.edit_plan(log, ["vent=open"]))
        assert "jax" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_heating_comes_from_pipes_at_the_stated_coefficient(log):
    log = log.iloc[: 3 * 144].assign(air_temp=15.0, pipe_temp=35.0)
    model = cloche.train(log, "persistence", "1h", "heating", pipe_coefficient=4)
    assert cloche.Model.from_bytes(model.to_bytes()).forecast(log).to_frame()["heating"].tolist() == [80] * 6
    for frame, coefficient in ((log, -1), (log.assign(heating=1.0), 4)):
        with pytest.raises(InputError, match="pipe_coefficient"):
            cloche.train(frame, "persistence", pipe_coefficient=coefficient)


@pytest.mark.parametrize(
    ("columns", "delay", "code"),
    [
        ({"irrigation": 1}, "0h", "unknown_lever"),
        ({"setpoint_heat": 64}, "0h", "out_of_range"),
        ({"setpoint_heat": np.inf}, "0h", "out_of_range"),
        ({"screen": "half"}, "0h", "invalid_value"),
        ({"setpoint_heat": 18}, "24h", "starts_late"),
    ],
)
def test_a_plan_that_cannot_be_represented_is_refused(heated_model, heated_log, columns, delay, code):
    with pytest.raises(InputError) as raised:
        heated_model.forecast(heated_log, plan=pd.DataFrame(columns, heated_log.index[-1:] + pd.Timedelta(delay)))
    assert raised.value.code == f"plans.{code}"


def test_models_that_cannot_follow_a_plan_refuse_it(log):
    log = log.iloc[: 3 * 144]
    plan = edit_plan(log, [NIGHT_CUT])
    released = [cloche.load(path) for path in (Path(__file__).parents[2] / "released").rglob("*local*.cloche")]
    cases = [
        (cloche.train(log, "yesterday"), "cannot follow a plan"),
        (cloche.train(log.drop(columns="out_temp"), "local", "1h", with_weather=False), "none of out_temp"),
        (cloche.train(log, "local", "1h", ["air_temp", "vent"], with_weather=False), "plan on vent is unknown"),
        (released[0], "Train it again"),
    ]
    for model, expected in cases:
        with pytest.raises(InputError, match=expected):
            model.forecast(log, plan=plan)
