"""Simulated houses that follow any settings, day by day. They share only the fitted model's weather generator.

Each has separate nodes for the crop zone, the air above the screen, the pipe water and two layers of soil or wall. The
cover radiates by the fourth power, pipes emit by a power of 1.25, wind and buoyancy drive the airflow, transpiration
follows radiation, and a PI controller with a lagging pipe heats. Arrays are (house, member), after any axis of rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.climate.air import absolute_humidity
from cloche.climate.greenhouse.weather import Site, simulate_weather

ROWS_PER_DAY, STEPS_PER_ROW, STEP_S = 144, 3, 200
STEFAN_BOLTZMANN = 5.67e-8
MAX_HEATING = 260
OUTPUTS = ("air_temp", "air_rh", "heating", "vent")
WEATHER_ERRORS = {"out_temp": 1.2, "out_rh": 7, "out_wind": 1, "out_radiation": 0.25}
"""Standard deviations of the weather forecast's drifting error. That of radiation is relative."""
SENSOR_NOISE = {"air_temp": 0.08, "air_rh": 0.5}


class State(NamedTuple):
    temp: np.ndarray
    top_temp: np.ndarray
    pipe_temp: np.ndarray
    soil_temp: np.ndarray
    deep_temp: np.ndarray
    vapour: np.ndarray
    integral: np.ndarray


@dataclass(frozen=True)
class Houses:
    times: pd.DatetimeIndex
    parameters: dict
    weather: dict
    cloud_cover: np.ndarray
    timetable: dict
    """Each grower's fixed settings at every row. A house that is run by hand has `vent`, and no set-points."""
    has_screen: np.ndarray

    def build_initial_state(self):
        temp = self.timetable.get("setpoint_heat", self.weather["out_temp"] + 10)[0]
        return State(temp, temp - 6, temp, temp, temp - 1, absolute_humidity(temp, 75), 0 * temp)

    def simulate_rows(self, state, rows, settings):
        """Return the state after the slice `rows`, and `OUTPUTS` in each of them. `settings` are for those rows."""
        results = []
        for index, row in enumerate(range(rows.start, rows.stop)):
            state, outputs = self._step_row(state, row, {name: values[index] for name, values in settings.items()})
            results.append(np.broadcast_arrays(*outputs))
        return state, dict(zip(OUTPUTS, np.stack(results, axis=1), strict=True))

    def get_timetable(self, rows):
        return {name: values[rows] for name, values in self.timetable.items()}

    def apply_plans(self, rows, plans):
        """Return the settings in the slice `rows` under each house's plan, or else its fixed ones."""
        settings = {name: values.copy() for name, values in self.get_timetable(rows).items()}
        midpoints = self.times[rows] - pd.Timedelta(minutes=5)
        for house, plan in enumerate(plans):
            for name, column in plan.reindex(midpoints, method="ffill").items():
                values = settings.setdefault(name, np.nan * settings["screen"])[:, house, 0]
                np.copyto(values, column, where=column.notna())
        return settings

    def build_logs(self, rows, columns, rng):
        """Return each house's log of the slice `rows`, from the first member of `columns`, with sensor noise."""
        columns = columns | {name: values[rows] for name, values in self.weather.items()}
        logs = []
        for house, has_screen in enumerate(self.has_screen):
            log = pd.DataFrame({name: values[:, house, 0] for name, values in columns.items()}, self.times[rows])
            for name, deviation in SENSOR_NOISE.items():
                log[name] += rng.normal(0, deviation, len(log))
            absent = ["heating"] * ("vent" in self.timetable) + ["screen"] * (not has_screen)
            logs.append(log.drop(columns=absent).astype(float).round(2))
        return [log.assign(air_rh=log["air_rh"].clip(upper=100)) for log in logs]

    def build_plan(self, house, start_row):
        """Return the fixed settings of `house` for the day after `start_row`."""
        rows = slice(start_row + 1, start_row + 1 + ROWS_PER_DAY)
        columns = {name: values[rows, house, 0] for name, values in self.timetable.items()}
        plan = pd.DataFrame(columns, self.times[start_row:][:ROWS_PER_DAY], dtype=float)
        return plan if self.has_screen[house] else plan.drop(columns="screen")

    def sample_weather_forecast(self, house, start_row, rng):
        """Return hourly weather for 26 hours, with errors that drift over about 8 hours."""
        rows = slice(start_row, start_row + ROWS_PER_DAY + 13)
        frame = pd.DataFrame({name: values[rows, house, 0] for name, values in self.weather.items()}, self.times[rows])
        frame = frame.rolling(7, center=True, min_periods=1).mean().iloc[::6]
        hours = np.arange(len(frame))
        factor = np.linalg.cholesky(np.exp(-abs(hours[:, None] - hours) / 8))
        for name, deviation in WEATHER_ERRORS.items():
            errors = deviation * factor @ rng.standard_normal(len(frame))
            frame[name] += errors * frame[name] if name == "out_radiation" else errors
        return frame.clip({"out_temp": -60, "out_rh": 5, "out_radiation": 0, "out_wind": 0}).assign(
            out_rh=lambda clipped: clipped["out_rh"].clip(upper=100)
        )

    def _step_row(self, state, row, settings):
        temp, top_temp, pipe_temp, soil_temp, deep_temp, vapour, integral = state
        house = self.parameters
        out_temp, out_rh, radiation, wind = (values[row] for values in self.weather.values())
        screen, heat = settings["screen"] / 100, 0
        sky_radiation = STEFAN_BOLTZMANN * (out_temp + 273.15) ** 4 * (0.75 + 0.22 * self.cloud_cover[row])
        roof, out_vapour = 3 + 1.2 * wind**0.8, absolute_humidity(out_temp, out_rh)
        sun = house["transmission"] * radiation * (1 - house["screen_shading"] * screen)
        upward = 40 + (house["screen_conductance"] - 40) * screen
        condensation, saturated = 2e-3 - 1.5e-3 * screen, absolute_humidity(temp, 100)
        cover_vapour = absolute_humidity((temp + out_temp) / 2, 100)
        airflow = np.sqrt(0.3 * wind**2 + 0.15 * abs(temp - out_temp))
        for _ in range(STEPS_PER_ROW):
            if "setpoint_heat" not in settings:
                vent, supply = settings["vent"] / 100, np.nan_to_num(settings.get("heating", 0))
            else:
                drying = 0.01 * (100 * vapour / saturated - 85).clip(0, 5)
                vent = np.maximum((temp - settings["setpoint_vent"]) / 6, drying).clip(0, 1)
                if "vent" in settings:
                    vent = np.where(np.isnan(settings["vent"]), vent, settings["vent"] / 100)
                error = settings["setpoint_heat"] - temp
                integral = (integral + STEP_S * 0.01 * error).clip(0, MAX_HEATING)
                supply = (integral + 40 * error).clip(0, MAX_HEATING)
            flow = (house["leak_area"] + house["vent_area"] * vent) * airflow
            emitted = 2.2 * np.maximum(pipe_temp - temp, 0) ** 1.25
            transpired = house["leaf_area"] * (0.35 * sun + 3 * (saturated - vapour)) / 2450
            downward = house["soil_conductance"] * (temp - soil_temp)
            squared_kelvin = (top_temp + 273.15) ** 2
            radiated = 0.4 * house["emissivity"] * (STEFAN_BOLTZMANN * squared_kelvin**2 - sky_radiation)
            top_temp = (40 * top_temp + upward * temp + roof * out_temp - radiated) / (40 + upward + roof)
            outward = house["wall_conductance"] + 1200 * flow
            gain = emitted + (0.9 - house["absorption"]) * sun - 2450 * transpired - downward
            gain = gain - upward * (temp - top_temp) - outward * (temp - out_temp)
            pipe_temp = pipe_temp + STEP_S * (supply - emitted) / 5e3
            temp = temp + gain / (house["capacity"] / STEP_S + outward)
            condensed = condensation * np.maximum(vapour - cover_vapour, 0)
            vapour = vapour + (transpired - condensed - flow * (vapour - out_vapour)) / (8 / STEP_S + flow)
            deep_flux = 4 * (soil_temp - deep_temp)
            soil_gain = downward + house["absorption"] * sun - deep_flux
            soil_temp = soil_temp + STEP_S * soil_gain / house["soil_capacity"]
            deep_temp, heat = deep_temp + STEP_S * deep_flux / 2e6, heat + supply / STEPS_PER_ROW
        saturated = absolute_humidity(temp, 100)
        vapour = np.minimum(vapour, saturated)
        state = State(temp, top_temp, pipe_temp, soil_temp, deep_temp, vapour, integral)
        return state, (temp, 100 * vapour / saturated, heat, 100 * vent)


def sample_houses(house_count, day_count, seed, is_heated):
    """Return winter houses: heated glasshouses, or unheated ones with a blanket, whose vents are moved by hand."""
    rng = np.random.default_rng(seed)

    def sample(low, high):
        return rng.uniform(low, high, (house_count, 1)).astype(np.float32)

    def sample_half_hour(low, high):
        return np.round(2 * sample(low, high)) / 2

    row_count = (day_count + 2) * ROWS_PER_DAY
    site = Site(
        latitude=sample(*((36, 52) if is_heated else (34, 42)))[:, 0],
        start_day_of_year=sample(0, 40 if is_heated else 20)[:, 0],
        mean_temp=sample(*((10, 15) if is_heated else (8, 11)))[:, 0],
    )
    weather = simulate_weather(site, row_count, house_count, rng)
    parameters = {
        "capacity": sample(15e3, 45e3),
        "wall_conductance": sample(0.4, 1.5),
        "emissivity": sample(0.3, 0.9),
        "leak_area": sample(1e-4, 5e-4),
        "vent_area": sample(0.01, 0.03),
        "transmission": sample(0.5, 0.75),
        "leaf_area": sample(0.3, 1),
        "screen_conductance": sample(5, 12) if is_heated else sample(1.5, 3.5),
        "screen_shading": sample(0.2, 0.4) if is_heated else sample(0.9, 1),
        "soil_conductance": sample(2, 7) if is_heated else sample(5, 10),
        "soil_capacity": sample(1e5, 2e5) if is_heated else sample(2e5, 5e5),
        "absorption": sample(0.15, 0.25) if is_heated else sample(0.3, 0.5),
    }
    # A row ends at its time, so it has the settings of five minutes earlier.
    hours = (np.arange(row_count, dtype=np.float32)[:, None, None] - 0.5) / 6 % 24
    half_day = (weather.sun_height > 0).mean(axis=0)[:, None] * 12
    sunrise, sunset = np.round(2 * (12.3 - half_day)) / 2, np.round(2 * (12.3 + half_day)) / 2
    has_screen = (sample(0, 1) < 0.7) | (not is_heated)
    is_open = (hours >= sunrise + sample_half_hour(*((-0.5, 0.5) if is_heated else (0.5, 1.5)))) & (
        hours < sunset + sample_half_hour(0, 1)
    )
    timetable = {"screen": 100 * (has_screen & ~is_open)}
    if is_heated:
        night_temp, day_increase = sample_half_hour(13, 19), sample_half_hour(2, 5)
        timetable["setpoint_heat"] = night_temp + day_increase * ((hours >= 7) & (hours < 17))
        timetable["setpoint_vent"] = night_temp + day_increase + sample_half_hour(2, 5) + 0 * hours
    else:
        is_aired = (hours >= sample_half_hour(10, 11.5)) & (hours < sunset - sample_half_hour(0, 1.5))
        timetable["vent"] = 10 * np.round(sample(2, 5)) * is_aired
    return Houses(
        times=pd.date_range("2026-01-10", periods=row_count, freq="10min", name="time"),
        parameters=parameters,
        weather={name: values[..., None].astype(np.float32) for name, values in weather.to_columns().items()},
        cloud_cover=weather.cloud_cover[..., None].astype(np.float32),
        timetable={name: values.astype(np.float32) for name, values in timetable.items()},
        has_screen=has_screen[:, 0],
    )


def simulate_history(houses, start_row, rng):
    """Run the fixed settings up to `start_row`, and return the state there and each house's log."""
    rows = slice(0, start_row + 1)
    settings = houses.get_timetable(rows)
    state, outputs = houses.simulate_rows(houses.build_initial_state(), rows, settings)
    return state, houses.build_logs(rows, outputs | settings, rng)
