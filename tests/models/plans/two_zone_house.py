"""Simulated houses whose structure differs from the fitted model's. They share only its weather generator.

Each has separate nodes for the crop zone, the air above the screen, the pipe water and two soil layers. The cover
radiates by the fourth power, pipes emit by a power of 1.25, leaks are driven by wind and buoyancy, transpiration
follows radiation, and the boiler is switched by a thermostat with hysteresis. Steps are explicit, of one minute.
"""

import numpy as np
import pandas as pd

from cloche.climate.air import absolute_humidity
from cloche.climate.greenhouse.weather import Site, simulate_weather

STEP_S, STEPS_PER_ROW, ROWS_PER_DAY = 60, 10, 144
PHASE_COUNT = 8
"""The last day runs this many times with other hysteresis, to average the boiler's phase out of the true change."""
STEFAN_BOLTZMANN = 5.67e-8


def simulate_change(house_count, day_count, night_change, seed):
    """Return each house's log up to 17:00 on its last day, the next day's weather, and the true change of heat.

    The change is in kWh/m² over 24 h, when the heating set-point is `night_change` higher from 18:00 to 06:00.
    """
    rng = np.random.default_rng(seed)

    def sample(low, high):
        return np.tile(rng.uniform(low, high, house_count), 2 * PHASE_COUNT)

    start_row = (day_count - 1) * ROWS_PER_DAY + 17 * 6
    row_count = start_row + ROWS_PER_DAY + 7
    site = Site(latitude=rng.uniform(36, 53, house_count), start_day_of_year=rng.uniform(0, 50, house_count))
    weather = simulate_weather(site, row_count, house_count, rng)
    outdoors = {name: np.tile(values, 2 * PHASE_COUNT) for name, values in weather.to_columns().items()}
    cloud_cover = np.tile(weather.cloud_cover, 2 * PHASE_COUNT)
    capacity, screen_conductance, wall_conductance = sample(15e3, 45e3), sample(5, 12), sample(0.4, 1.5)
    emissivity, leak_area, vent_area = sample(0.3, 0.9), sample(1e-4, 5e-4), sample(0.01, 0.03)
    transmission, leaf_area, soil_conductance = sample(0.5, 0.75), sample(0.3, 1), sample(2, 7)
    night_temp, day_increase, has_screen = sample(13, 19), sample(1, 4), sample(0, 1) < 0.7

    temp, top_temp, pipe_temp, soil_temp, deep_temp = (night_temp + offset for offset in (0, -8, 15, 0, -2))
    vapour, is_firing, rows = absolute_humidity(temp, 75), np.zeros_like(temp), []
    is_changed, phase = np.divmod(np.arange(len(temp)) // house_count, PHASE_COUNT)
    for row in range(row_count):
        out_temp, out_rh, sun, wind = (
            outdoors[name][row] for name in ("out_temp", "out_rh", "out_radiation", "out_wind")
        )
        hour = (row - 0.5) / 6 % 24
        setpoint = night_temp + day_increase * (7 <= hour < 17)
        if row > start_row and not 6 <= hour < 18:
            setpoint = setpoint + night_change * is_changed
        screen, heat = has_screen & (sun < 10), 0
        sky_kelvin = (out_temp + 273.15) * (0.75 + 0.22 * cloud_cover[row]) ** 0.25
        for _ in range(STEPS_PER_ROW):
            is_firing = np.where(
                abs(temp - setpoint) > 0.3 - 0.02 * phase * (row > start_row), temp < setpoint, is_firing
            )
            emitted = 2.2 * np.maximum(pipe_temp - temp, 0) ** 1.25
            vent = ((temp - night_temp - 7) / 5).clip(0, 1)
            flow = (leak_area + vent_area * vent) * np.sqrt(0.3 * wind**2 + 0.15 * abs(temp - out_temp))
            upward = np.where(screen, screen_conductance, 40) * (temp - top_temp)
            radiated = 0.4 * emissivity * STEFAN_BOLTZMANN * ((top_temp + 273.15) ** 4 - sky_kelvin**4)
            roof_loss = (3 + 1.2 * wind**0.8) * (top_temp - out_temp) + radiated
            saturated = absolute_humidity(temp, 100)
            transpired = leaf_area * (0.35 * transmission * sun + 3 * (saturated - vapour)) / 2450
            condensed = np.where(screen, 5e-4, 2e-3) * np.maximum(
                vapour - absolute_humidity((temp + out_temp) / 2, 100), 0
            )
            downward = soil_conductance * (temp - soil_temp)
            gain = emitted + 0.7 * transmission * sun - 2450 * transpired - upward - downward
            gain -= (wall_conductance + 1200 * flow) * (temp - out_temp)
            vapour = vapour + STEP_S / 8 * (
                transpired - condensed - flow * (vapour - absolute_humidity(out_temp, out_rh))
            )
            temp, top_temp = temp + STEP_S * gain / capacity, top_temp + STEP_S * (upward - roof_loss) / 8e3
            pipe_temp = pipe_temp + STEP_S * (260 * is_firing - emitted) / 5e3
            deep_flux = 3 * (soil_temp - deep_temp)
            soil_temp = soil_temp + STEP_S * (downward + 0.2 * transmission * sun - deep_flux) / 1.2e5
            deep_temp, heat = deep_temp + STEP_S * deep_flux / 2e6, heat + 260 * is_firing / STEPS_PER_ROW
        rh = np.minimum(100 * vapour / absolute_humidity(temp, 100), 100)
        rows.append((temp, rh, heat, 100 * vent, 100.0 * screen, setpoint))

    indoors = dict(
        zip(("air_temp", "air_rh", "heating", "vent", "screen", "setpoint_heat"), np.stack(rows, axis=1), strict=True)
    )
    times = pd.date_range("2026-01-10", periods=row_count, freq="10min", name="time")
    tables = [
        pd.DataFrame({name: values[:, index] for name, values in (indoors | outdoors).items()}, times)
        for index in range(house_count)
    ]
    energy = indoors["heating"][start_row + 1 :][:ROWS_PER_DAY].mean(axis=0) * 24 / 1000
    usual, changed = energy.reshape(2, PHASE_COUNT, house_count).mean(axis=1)
    logs = [table.iloc[: start_row + 1] for table in tables]
    return logs, [table.iloc[start_row::6][list(outdoors)] for table in tables], changed - usual
