"""Set-points, thermostats, and the names that columns had in earlier logs."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cloche
from tests.logs.helpers import read_contents

HEADERS_BY_NAME = {
    ("setpoint_heat", 16): "Heating setpoint|t_heat_sp|Heat SP (°C)|Stooktemperatuur|berekende verwarmingstemperatuur"
    "|Sollwert Heizung|Heizungssollwert|Consigna calefacción"
    "|加热设定温度|난방설정온도|Varmesætpunkt|Varme krav °C|暖房設定温度",
    (
        "setpoint_vent",
        22,
    ): "Vent setpoint|t_ventlee_sp|Cooling setpoint|Ventilatietemperatuur luwzijde|Lüftungstemperatur"
    "|Consigna de ventilación|通风温度设定|환기설정온도|Udluftningstemperatur|換気設定温度",
    ("setpoint_vent_wind", 24): "t_ventwind_sp|Ventilatietemperatuur windzijde|Ventilation temperature windward",
    (
        "setpoint_pipe_min",
        40,
    ): "Minimum pipe|t_rail_min_sp|minimumbuis ber|Mindestrohrtemperatur|Minimum rørtemperatur|最低管道温度"
    "|最低パイプ温度|최소파이프온도",
    ("setpoint_vent_min", 5): "Min vent position (%)|Minimum raamstand|sp_min_vent_lee|最小通风开度|天窓最小開度",
    ("setpoint_deficit", 3): "HD setpoint|dx_sp|Streefwaarde vochtdeficit|Humidity setpoint (g/m³)|飽差設定",
    ("setpoint_rh", 80): "RH setpoint|Max humidity target (%)|Sollfeuchte|RV gewenst|湿度设定值|Fugt sætpunkt|目標湿度",
    ("setpoint_co2", 700): "CO2 setpoint|CO2 ber|CO2 demand (ppm)|CO2 Sollwert|二氧化碳目标值|CO2 krav|炭酸ガス設定",
    ("heating", 60): "heating|Heating (W/m²)|Heating power W/m2|Heizleistung [W/m²]|加热功率(W/m²)",
}


def build_schedule(climate, level):
    return level + 2.0 * (climate.index.hour >= 12)


@pytest.fixture
def measured(climate):
    climate = climate[:144].assign(co2=10 * climate.air_rh)
    return climate.set_axis(["Temperature (°C)", "Humidity (%)", "CO2 (ppm)"], axis=1)


@pytest.mark.parametrize(
    ("name", "level", "header"),
    [(*key, header) for key in HEADERS_BY_NAME for header in HEADERS_BY_NAME[key].split("|")],
)
def test_setpoint_gets_its_name_beside_the_measurement(measured, name, level, header):
    frame = measured.assign(**{header: build_schedule(measured, level)})
    log = read_contents(frame)
    assert_frame_equal(log, frame.set_axis(["air_temp", "air_rh", "co2", name], axis=1))
    assert_frame_equal(read_contents(log), log)


@pytest.mark.parametrize(
    ("header", "level"),
    [
        ("Heat demand", 20),
        ("Heating setpoint (%)", 20),
        ("Heating setpoint", 60),
        ("Night heating setpoint", 16),
        ("Heating alarm limit", 5),
        ("Vent setpoint", 70),
        ("Window position setpoint", 20),
        ("Pipe temp min", 40),
        ("CO2 control", 1),
        ("VPD setpoint", 1),
        ("Heating (%)", 20),
        ("Soil heat flux (W/m²)", 20),
        ("Temperature demand", 20),
        ("Humidity demand", 60),
        ("Temp SV", 20),
    ],
)
def test_other_setting_is_neither_a_plans_setpoint_nor_a_probe(measured, header, level):
    log = read_contents(measured.assign(**{header: build_schedule(measured, level)}))
    assert log.columns[3] not in [name for name, _ in HEADERS_BY_NAME]
    assert log.iloc[:, :3].to_numpy() == pytest.approx(measured.to_numpy())
    assert_frame_equal(read_contents(log), log)


def test_heaters_state_is_not_its_power(climate):
    assert "heating" not in read_contents(climate.assign(heating=1.0 * (climate.air_temp < 18)))


def test_schedule_with_an_unknown_header_is_not_the_measurement(climate):
    frame = pd.DataFrame({"Asetus (°C)": build_schedule(climate, 16), "Mittaus (°C)": climate.air_temp})
    assert read_contents(frame).air_temp.tolist() == climate.air_temp.tolist()


def test_setpoint_follows_the_logs_temperature_scale(climate):
    frame = pd.DataFrame({"Temp (°F)": climate.air_temp * 1.8 + 32, "Heat setpoint": 41, "Cool setpoint": 77})
    assert read_contents(frame).iloc[0].to_dict() == {"air_temp": 20, "setpoint_heat": 5, "setpoint_vent": 25}


def build_history(climate, entity, state, action):
    thermostat = pd.DataFrame(
        {
            "entity_id": entity,
            "state": state,
            "current_temperature": climate.air_temp,
            "hvac_action": action,
            "temperature": 19,
        }
    )
    sensor = pd.DataFrame({"entity_id": "sensor.greenhouse_humidity", "state": climate.air_rh})
    return pd.concat([sensor, thermostat]).rename_axis("last_changed")


@pytest.mark.parametrize("entity", ["climate.greenhouse_heater", "climate.soil_cable_control", "climate.kas_ketel"])
@pytest.mark.parametrize(
    ("state", "activity", "name"), [("heat", "heating", "setpoint_heat"), ("cool", "cooling", "setpoint_vent")]
)
def test_thermostat_gives_the_air_its_setpoint_and_its_state(climate, entity, state, activity, name):
    is_running = climate.air_temp < 19
    log = read_contents(build_history(climate, entity, state, np.where(is_running, activity, "idle")))
    assert_frame_equal(log[["air_temp", "air_rh"]], climate)
    assert set(log[name]) == {19}
    assert log.filter(like="hvac_action").mean().item() == pytest.approx(is_running.mean(), abs=0.01)


def test_heating_and_cooling_are_separate_states(climate):
    actions = np.select([climate.air_temp < 17, climate.air_temp > 24], ["heating", "cooling"], "idle")
    history = build_history(climate, "climate.tunnel", "heat_cool", actions)
    for log in (read_contents(history), read_contents(climate.assign(Status=actions))):
        for activity in ("heating", "cooling"):
            assert log.filter(regex=f"_{activity}$").mean().item() == pytest.approx(
                (actions == activity).mean(), abs=0.01
            )


@pytest.mark.parametrize(
    ("source", "former_name", "name"),
    [("sp_pipe_minimum", "setpoint_pipe_minimum", "setpoint_pipe_min"), ("Radn", "radn", "out_radiation")],
)
def test_column_is_also_read_under_its_former_name(climate, source, former_name, name):
    previous_attrs = {"columns": [{"source": source, "name": former_name, "reason": "other"}]}
    for header in (source, former_name):
        log = read_contents(climate.assign(**{header: build_schedule(climate, 40)}), like=previous_attrs)
        assert log[former_name].tolist() == log[name].tolist() == build_schedule(climate, 40).tolist()


def test_indoor_column_is_not_copied_to_an_outdoor_name(climate):
    previous_attrs = {"columns": [{"source": "temperature", "name": "out_temp", "reason": "header"}]}
    assert list(read_contents(climate.air_temp.to_frame("temperature"), like=previous_attrs)) == ["air_temp"]


def test_sensor_trained_on_a_former_name_estimates_from_a_new_log(climate):
    log = read_contents(climate.assign(Radn=10 * climate.air_rh))
    former_log = log.rename(columns={"out_radiation": "radn"})
    former_log.attrs["columns"][-1]["name"] = "radn"
    sensor = cloche.virtual_sensor(former_log, "air_temp", inputs=["radn"], model="elm")
    assert sensor.estimate(log).equals(sensor.estimate(former_log))
