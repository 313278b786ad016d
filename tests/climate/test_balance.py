"""The balance and the controller, against closed-form answers, on NumPy and on JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cloche.climate.greenhouse.balance import Climate, Equipment, predict_responses, step_balance
from cloche.climate.greenhouse.controller import Setpoints, step_controller
from cloche.climate.greenhouse.forcing import Conditions, compute_forcing
from cloche.climate.greenhouse.house import House

STEP_S = 1800
NIGHT = Conditions(
    out_temp=0.0,
    out_vapour_kpa=0.5,
    radiation=0.0,
    wind_speed=2.5,
    cloud_cover=1.0,
    screen=0.0,
    shade=0.0,
    lamps=0.0,
    pad=0.0,
)
SETPOINTS = Setpoints(
    heating_temp=15.0,
    vent_temp=25.0,
    vent_band=6.0,
    max_rh=200.0,
    min_rh=0.0,
    co2=0.0,
    max_heating=300.0,
    max_co2_dosing=0.0,
)


def run_steps(house, conditions, setpoints, step_count, xp=np):
    climate, equipment = Climate(*xp.asarray([15.0, 15.0, 1.0, 420.0])), Equipment()
    forcing = compute_forcing(house, conditions)
    for _ in range(step_count):
        responses = predict_responses(house, climate, forcing, STEP_S)
        equipment = step_controller(house, equipment, setpoints, responses, STEP_S)
        climate = step_balance(house, climate, forcing, responses, equipment, setpoints.min_rh, STEP_S)
    return climate, equipment


@pytest.mark.parametrize(("screen", "expected_share"), [(0.0, 1.0), (1.0, 0.6)])
def test_steady_heating_equals_the_loss_through_cover_and_leaks(screen, expected_share):
    climate, equipment = run_steps(House(canopy=0.0), NIGHT._replace(screen=screen), SETPOINTS, 400)
    leakage_conductance = 1200 * 0.5 * 4.5 / 3600
    assert climate.temp == pytest.approx(15, abs=0.01)
    assert equipment.heating == pytest.approx(expected_share * (6.5 + leakage_conductance) * 15, rel=0.002)


def test_vents_with_a_narrow_band_settle_on_it_at_long_steps():
    house = House(ventilation_rate=120.0, vent_stages=1e6, vent_time_constant_h=0.01)
    sunny = NIGHT._replace(out_temp=15.0, radiation=800.0)
    climate, equipment = run_steps(house, sunny, SETPOINTS._replace(vent_band=1.0), 60)
    assert 0 < equipment.vent < 1
    assert climate.temp == pytest.approx(25 + equipment.vent, abs=0.001)


def test_a_wet_pad_cools_below_the_outdoor_air_and_adds_moisture():
    house, desert = House(ventilation_rate=60.0, pad_efficiency=0.8), NIGHT._replace(out_temp=38.0, radiation=300.0)
    dry, _ = run_steps(house, desert, SETPOINTS, 60)
    wet, _ = run_steps(house, desert._replace(pad=1.0), SETPOINTS, 60)
    assert wet.temp < 38 - 5 < dry.temp
    assert wet.vapour_kpa > dry.vapour_kpa


def test_jax_gives_numpys_values_and_their_derivative():
    def compute_temp(cover_conductance, xp):
        house = House(cover_conductance=cover_conductance)
        return run_steps(house, NIGHT, SETPOINTS._replace(max_heating=20.0), 2, xp)[0].temp

    value, derivative = jax.jit(jax.value_and_grad(lambda conductance: compute_temp(conductance, jnp)))(6.5)
    assert value == pytest.approx(compute_temp(6.5, np), rel=1e-5)
    assert derivative == pytest.approx((compute_temp(6.51, np) - compute_temp(6.49, np)) / 0.02, rel=1e-3)
