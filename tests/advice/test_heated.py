"""Advice for a heated house, tried on the simulated house that the log came from."""

import json

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.advice.objective import TEMP, Objective, Tariff
from cloche.advice.summary import AdviceSummary
from cloche.climate.simulator import simulate
from cloche.forecasting.advice import AdviceRequest, run_advice
from cloche.forecasting.forecast import ForecastRequest, run_forecast
from cloche.models.physics.record import STEPS_PER_DAY
from cloche.models.physics.rollout import HEATING, OUTPUTS
from cloche.report.advice.text import format_advice
from cloche.report.words import Words

NO_MOISTURE_LIMITS = {"humid": None, "condensation": None, "dry": None}


def build_tariff(times):
    return pd.Series(np.where((times.hour >= 7) & (times.hour < 23), 0.2, 0.1), times)


@pytest.fixture(scope="module")
def shifting(heated):
    price = build_tariff(heated.houses.times)
    return cloche.advise(heated.model, heated.log, heated.weather, price=price, area=500, **NO_MOISTURE_LIMITS)


def test_a_night_tariff_moves_heat_to_the_night_at_the_same_mean_temperature(heated, shifting):
    usual, advised = heated.follow_plan(shifting.plan[[]]), heated.follow_plan(shifting.plan)
    prices = build_tariff(usual.index - pd.Timedelta(minutes=5)).to_numpy()
    true_change = (advised["heating"] - usual["heating"]) @ prices / 6000
    assert shifting.status == "change"
    assert true_change < -0.03 * usual["heating"] @ prices / 6000
    assert shifting.effects.cost_per_m2.change == pytest.approx(true_change, rel=0.4)
    assert advised["air_temp"].mean() == pytest.approx(usual["air_temp"].mean(), abs=0.25)


def get_mean_change(advice):
    return (advice.forecast.to_frame() - advice.baseline.to_frame())["air_temp"].mean()


def test_the_table_shows_the_forecasts_mean_temperatures(shifting):
    expected = [f"{item.to_frame()['air_temp'].mean():.1f}" for item in (shifting.baseline, shifting.forecast)]
    assert ["Mean temperature (°C)", *expected] in format_advice(shifting.result.summary, Words()).rows
    assert abs(get_mean_change(shifting)) <= 0.15


def test_amounts_are_labelled_as_cost_with_make_up_heat(shifting):
    text = format_advice(shifting.result.summary, Words())
    assert "lowers the cost by" in text.headline
    assert [row[0] for row in text.rows[-2:]] == ["Heating (kWh), with make-up heat", "Cost, with make-up heat"]


def test_a_high_price_does_not_outweigh_the_mean_temperature(heated):
    times = heated.houses.times
    price = pd.Series(np.where((times.hour < 12) | (times.hour >= 18), 1.0, 0.3), times)
    options = {"vary": {"setpoint_heat": (10, 18)}, "price": price, "cold": None, **NO_MOISTURE_LIMITS}
    preserved, free = (
        cloche.advise(heated.model, heated.log, heated.weather, preserve_mean_temperature=is_preserved, **options)
        for is_preserved in (True, False)
    )
    assert get_mean_change(free) < -0.5
    assert abs(get_mean_change(preserved)) <= 0.15


def test_skewed_draws_do_not_hide_a_lower_mean():
    usual = np.zeros((5, STEPS_PER_DAY, len(OUTPUTS)))
    tariff = Tariff(np.ones(STEPS_PER_DAY), np.zeros(STEPS_PER_DAY))
    objective = Objective(usual, usual[0], tariff, [], None, True, np.inf, 0)
    cooler = usual.copy()
    cooler[..., TEMP], cooler[..., HEATING] = np.array([[-0.8], [0.2], [0.2], [0.2], [0.2]]), -60
    usual_value, cooler_value = objective.evaluate_outputs(np.stack([usual, cooler]))
    assert usual_value < cooler_value


def test_bounds_that_force_a_lower_mean_are_not_advised_as_a_saving(heated):
    options = {"vary": {"setpoint_heat": (10, 13)}, "cold": None, **NO_MOISTURE_LIMITS}
    advice = cloche.advise(heated.model, heated.log, heated.weather, **options)
    assert advice.status == "change_nothing"
    assert "keeps the mean temperature" in str(advice)


def test_a_mean_that_gives_way_to_heat_is_stated_and_is_no_saving(heated):
    plan = cloche.edit_plan(heated.log, ["setpoint_heat=28", "setpoint_vent=30"])
    options = {"vary": {"setpoint_heat": (15, 20), "setpoint_vent": (20, 22)}, "heat": 27, **NO_MOISTURE_LIMITS}
    advice = cloche.advise(heated.model, heated.log, heated.weather, plan=plan, **options)
    assert f"lowers the day's mean temperature by {-get_mean_change(advice):.1f} °C" in str(advice)
    assert advice.effects.heat_kwh_per_m2.change < 0
    assert "saves" not in str(advice).lower()


def test_the_document_words_the_advice_as_the_result_does(shifting):
    document = json.loads(shifting.to_json("zh"))
    words = Words("zh")
    assert format_advice(AdviceSummary.from_document(document), words).list_lines(words) == document["summary"]
    assert len(document["summary"]) == 1 + len(shifting.actions)


def test_actions_are_few_and_round_and_within_what_the_house_has_done(heated, shifting):
    setpoints = heated.log["setpoint_heat"]
    assert 1 < len(shifting.actions) <= 6
    for action in shifting.actions:
        assert {action.start.minute, action.end.minute} <= {0, 30}
        if action.lever == "setpoint_heat":
            assert action.value % 0.5 == 0
            assert setpoints.min() <= action.value <= setpoints.max()


def test_the_lines_add_up_and_their_ranges_contain_them(shifting):
    costs = [action.effects.cost_per_m2 for action in shifting.actions]
    assert sum(cost.change for cost in costs) == pytest.approx(shifting.effects.cost_per_m2.change)
    assert all(cost.lower < cost.change < cost.upper for cost in costs)


def test_the_forecasts_are_those_that_the_model_gives(heated, shifting):
    for forecast, plan in ((shifting.forecast, shifting.plan), (shifting.baseline, None)):
        expected = heated.model.forecast(heated.log, heated.weather, plan=plan)
        pd.testing.assert_frame_equal(forecast.to_frame(), expected.to_frame())


def test_bounds_that_allow_only_more_heat_change_nothing(heated):
    advice = cloche.advise(
        heated.model, heated.log, heated.weather, {"setpoint_heat": (17.5, 20)}, **NO_MOISTURE_LIMITS
    )
    assert (advice.status, advice.actions) == ("change_nothing", ())
    assert advice.forecast is advice.baseline
    assert str(advice).startswith("Change nothing")


def test_a_free_mean_lowers_the_set_point_as_far_as_the_cold_limit_allows(heated):
    options = {"vary": {"setpoint_heat": (9, 16)}, "preserve_mean_temperature": False, "cold": 12, **NO_MOISTURE_LIMITS}
    advice, bolder = (
        cloche.advise(heated.model, heated.log, heated.weather, max_chance=chance, **options) for chance in (0.02, 0.4)
    )
    assert advice.plan["setpoint_heat"].between(9, 16).all()
    assert advice.risks[0].chance <= 0.02 < bolder.risks[0].chance <= 0.4
    assert bolder.effects.heat_kwh_per_m2.change < advice.effects.heat_kwh_per_m2.change < 0
    usual, advised = heated.follow_plan(advice.plan[[]]), heated.follow_plan(advice.plan)
    assert advised["heating"].mean() < 0.95 * usual["heating"].mean()


def test_a_saving_does_not_prolong_a_humid_spell_that_is_about_to_end(heated):
    options = {"vary": {"setpoint_heat": (13, 19)}, "preserve_mean_temperature": False}
    careless = cloche.advise(heated.model, heated.log, heated.weather, **NO_MOISTURE_LIMITS, **options)
    advice = cloche.advise(heated.model, heated.log, heated.weather, **options)
    request = ForecastRequest(heated.model, heated.log, weather=heated.weather, plan=careless.plan)
    assert run_forecast(request).risks[2].chance > 0.5
    assert (advice.status, advice.verdict) == ("change", "unlikely")


def test_a_cold_limit_above_the_set_point_is_met_at_a_cost(heated):
    advice = cloche.advise(
        heated.model, heated.log, heated.weather, {"setpoint_heat": (15, 20)}, cold=15.5, **NO_MOISTURE_LIMITS
    )
    assert advice.result.baseline.risks[0].chance > 0.9
    assert advice.risks[0].chance <= 0.1
    assert heated.follow_plan(advice.plan)["air_temp"].min() > 15.5
    assert "the chance of cold goes from" in str(advice)


def test_advice_starts_from_a_given_plan_and_keeps_its_other_columns(heated):
    plan = cloche.edit_plan(heated.log, ["setpoint_heat=17", "setpoint_vent=24"])
    advice = cloche.advise(
        heated.model, heated.log, heated.weather, {"setpoint_heat": (16, 18)}, None, None, None, False, plan=plan
    )
    assert {action.usual for action in advice.actions} == {17}
    assert (advice.plan["setpoint_vent"] == 24).all()
    expected = heated.model.forecast(heated.log, heated.weather, plan=plan)
    pd.testing.assert_frame_equal(advice.baseline.to_frame(), expected.to_frame())


def test_a_humidity_aim_is_approached_by_venting(heated):
    vary = {"vent": (0, 30), "setpoint_heat": (15, 19)}
    advice = cloche.advise(heated.model, heated.log, heated.weather, vary, "strawberry", "fruiting")
    usual, advised = (heated.follow_plan(plan)["air_rh"] for plan in (advice.plan[[]], advice.plan))
    assert "vent" in {action.lever for action in advice.actions}
    assert abs(advised - advised.clip(60, 70)).mean() < 0.75 * abs(usual - usual.clip(60, 70)).mean()


def test_an_aim_asks_for_no_stronger_heater_than_the_log_shows():
    log = simulate(6, start="2026-01-10")
    model = cloche.train(log, "local", targets=["air_temp", "air_rh"], with_weather=False)
    advice = cloche.advise(model, log, crop="strawberry", stage="flowering", cold=None)
    assert advice.effects.aim_distance.upper < 0
    assert "heating_beyond_log" not in {caution.kind for caution in advice.cautions}


def test_steady_lows_alone_bring_no_set_point_advice_unless_it_is_asked_for(heated):
    log = heated.log[["air_temp", "out_temp", "out_radiation"]]
    model = cloche.train(log, "local", with_weather=False)
    assert "setpoint_heat" not in cloche.advise(model, log).plan
    advice = cloche.advise(model, log, vary={"setpoint_heat": (10, 18)}, preserve_mean_temperature=False)
    assert advice.effects.heat_kwh_per_m2.upper < 0
    priced = cloche.advise(model, log, vary={"setpoint_heat": (10, 18)}, price=0.1)
    assert "apply to heat that is estimated from general physics" in str(priced)


def test_advice_is_withheld_while_the_temperature_falls_fast(heated):
    log = heated.log.copy()
    log.loc[log.index[-6:], "air_temp"] -= np.linspace(1.5, 9, 6)
    advice = cloche.advise(heated.model, log, heated.weather, price=build_tariff(heated.houses.times))
    assert (advice.status, advice.actions) == ("withheld", ())
    assert advice.cautions
    assert advice.verdict != "unlikely"


@pytest.mark.parametrize(("age_hours", "expected"), [(8, "withheld"), (60, "change")])
def test_an_old_log_gets_advice_only_once_its_day_is_over(heated, age_hours, expected):
    now = heated.log.index[-1] + pd.Timedelta(hours=age_hours)
    forecast = ForecastRequest(heated.model, heated.log, weather=heated.weather, now=now)
    request = AdviceRequest(forecast, vary={"setpoint_heat": (13, 19)}, preserve_mean_temperature=False)
    summary = run_advice(request).summary
    assert (summary.status, summary.advised.cautions[0].kind) == (expected, "old_log")
    assert "check the house" not in format_advice(summary, Words()).headline


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"vary": {}}, "one or more settings"),
        ({"vary": {"setpoint_heat": 18}}, "two numbers"),
        ({"vary": {"setpoint_heat": (59, 70)}}, "59"),
        ({"vary": {"fan": (0, 1)}}, "fan"),
        ({"max_chance": 0}, "max_chance="),
        ({"price": "cheap"}, "price="),
    ],
)
def test_invalid_options_are_refused(heated, options, expected):
    with pytest.raises(cloche.InputError, match=expected):
        cloche.advise(heated.model, heated.log, heated.weather, **options)


def test_a_week_model_advises_for_one_day_and_a_shorter_model_is_refused(heated):
    options = {"targets": ["air_temp"], "with_weather": False}
    week_model, short_model = (cloche.train(heated.log, "local", horizon, **options) for horizon in ("3d", "6h"))
    advice = cloche.advise(week_model, heated.log, vary={"setpoint_heat": (13, 19)}, preserve_mean_temperature=False)
    end = heated.log.index[-1] + pd.Timedelta(hours=24)
    assert advice.effects.heat_kwh_per_m2.upper < 0
    assert advice.forecast.times[-1] == advice.plan.index[-1] == end
    assert advice.plan.iloc[-1].isna().all()
    with pytest.raises(cloche.InputError, match="Advice covers 24 hours"):
        cloche.advise(short_model, heated.log)
