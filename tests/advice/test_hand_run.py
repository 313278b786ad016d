"""Advice for an unheated house whose vents and blanket are moved by hand, tried on the simulated house itself."""

import pandas as pd
import pytest

import cloche
from cloche.cautions import Caution, CautionKind
from cloche.report.cautions import format_caution
from cloche.report.words import Words


def advise_against_cold(case, degrees_above_low, log=None, model=None, **options):
    """Advise with a cold limit that lies `degrees_above_low` above the low of the forecast without advice."""
    log, model = case.log if log is None else log, model or case.model
    low = model.forecast(log, case.weather).to_frame()["air_temp"].min()
    return cloche.advise(model, log, case.weather, cold=round(low + degrees_above_low, 1), **options)


def test_without_a_risk_nothing_changes(hand_run):
    advice = advise_against_cold(hand_run, -8)
    assert advice.status == "change_nothing"
    assert "no heating" in str(advice)
    assert advice.plan.isna().all(axis=None)


def test_closing_earlier_lowers_the_chance_of_frost(hand_run):
    advice = advise_against_cold(hand_run, -0.5)
    usual, advised = hand_run.follow_plan(advice.plan[[]]), hand_run.follow_plan(advice.plan)
    assert {(action.lever, action.value) for action in advice.actions} <= {("vent", 0), ("screen", 100)}
    assert advice.risks[0].chance < advice.result.baseline.risks[0].chance - 0.1
    assert advised["air_temp"].min() > usual["air_temp"].min() + 0.3
    assert "\nClose the " in str(advice)


def test_where_closing_is_not_enough_a_heater_is_sized(hand_run):
    advice = advise_against_cold(hand_run, 3, area=600)
    heater, limit = advice.result.summary.heater, advice.risks[0].limit
    assert advice.verdict != "unlikely"
    assert "heating" not in advice.plan
    assert "not enough" in str(advice)
    assert "A heater holds the limit if it works as calculated" in str(advice)
    assert "this advice raises the chance of a humid spell" in str(advice)
    assert f"({0.6 * heater.actions[-1].value:.0f} kW)" in str(advice)
    assert heater.get_risk("cold").grade == "possible"
    assert "the chance of cold is still" in str(advice)

    times = pd.date_range(hand_run.log.index[-1], periods=48, freq="30min")
    plan = advice.plan.reindex(times, method="ffill").assign(heating=0.0)
    for action in heater.actions:
        plan.loc[(times >= action.start) & (times < action.end), "heating"] = action.value
    assert hand_run.follow_plan(advice.plan)["air_temp"].min() < limit < hand_run.follow_plan(plan)["air_temp"].min()


@pytest.mark.parametrize("degrees_above_low", [2, 4])
def test_a_heater_runs_only_near_the_cold_and_is_not_oversized(hand_run, degrees_above_low):
    advice = advise_against_cold(hand_run, degrees_above_low, price=0.5, area=600)
    heater, limit = advice.result.summary.heater, advice.risks[0].limit
    unheated_temp = advice.forecast.to_frame()["air_temp"]
    for action in heater.actions:
        assert action.value < 300
        assert unheated_temp[action.start : action.end].max() < limit + 5
    assert limit < heater.min_temp < limit + 4
    assert "may not hold" not in str(advice)
    assert f"at a cost of {0.5 * 600 * heater.effects.heat_kwh_per_m2.change:.0f}" in str(advice)


def test_a_heater_for_a_long_night_has_less_power_in_the_evening(hand_run):
    powers = [action.value for action in advise_against_cold(hand_run, 4.5).result.summary.heater.actions]
    assert powers[0] < max(powers)


def test_the_verdict_gives_the_low_and_the_limit(hand_run):
    advice = advise_against_cold(hand_run, 3)
    cold, verdict = advice.risks[0], str(advice).splitlines()[-1]
    assert verdict.startswith("With this advice, likely: cold")
    assert verdict.endswith(f"Expected low: {cold.extreme:.1f} °C, against a limit of {cold.limit:g} °C.")


def test_a_price_without_a_measure_of_heating_is_explained(hand_run):
    expected = "price and area apply only to heat that advice adds"
    assert expected in str(advise_against_cold(hand_run, -8, price=0.1))
    assert expected in str(advise_against_cold(hand_run, -8, area=600))
    assert expected not in str(advise_against_cold(hand_run, -8))


def test_a_log_without_outdoor_readings_is_referred_to_a_location(hand_run):
    log = hand_run.log[["air_temp"]]
    with pytest.raises(cloche.InputError, match=r"advice need .* out_temp.*--location"):
        cloche.advise(cloche.train(log, "local", with_weather=False), log)


@pytest.mark.parametrize(("column", "expected"), [("vent", "通风口："), ("vent_lee", "通风口（vent_lee）：")])
def test_a_caution_names_equipment_in_the_chosen_language(column, expected):
    caution = Caution(CautionKind.LEVER_UNTESTED, column)
    assert format_caution(caution, pd.Timestamp("2026-01-10"), Words("zh")).startswith(expected)


def test_an_untested_heater_gets_no_all_clear(hand_run):
    advice = advise_against_cold(
        hand_run, 2, vary={"heating": (0, 200), "vent": (0, 50)}, humid=None, condensation=None
    )
    assert advice.risks[0].chance <= 0.1
    assert advice.verdict == "cannot_tell"
    assert 0 < advice.plan["heating"].max() < 200


def test_a_new_thermostat_has_no_usual_value(hand_run):
    advice = advise_against_cold(hand_run, 2, vary={"setpoint_heat": (0, 15)})
    assert {action.usual for action in advice.actions} == {None}
    assert "usually" not in str(advice)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_page_shows_every_line(hand_run, language):
    advice = advise_against_cold(hand_run, 3)
    page = advice.to_html(language).replace("\N{NO-BREAK SPACE}", " ")
    assert page.count("<li>") == len(advice.actions) > 0
    assert "W/m²" in page
