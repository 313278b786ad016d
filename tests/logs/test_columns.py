import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from cloche import InputError
from cloche.messages import Option
from tests.logs.helpers import raises_code, read_contents

HEADERS_BY_NAME = {
    "air_temp": "Tair|AirTC_Avg|Kastemperatuur|Lufttemperatur in °C|Temperatura interior|棚内温度|室內溫度|내부온도",
    "air_rh": "RH|%RH|Rel. Luftfeuchtigkeit|Relatieve luchtvochtigheid|Humedad relativa|空气相对湿度|相對濕度|상대습도",
    "out_temp": "Tout|Außentemperatur|Buitentemperatuur|Temp. exterior|棚外温度|외부온도|Greenhouse outside temp",
    "out_radiation": "Iglob|Globalstrahlung|Radiación solar|太阳总辐射|Light (W/m2)|외부 일사량",
    "par": "PPFD|PAR light|Light (µmol m-2 s-1)|光合有效辐射",
    "out_wind": "Windsp|Wind speed|风速|Windsnelheid",
    "soil": "Soil temp|Bodentemperatur|土壤温度|土壤湿度|Temperatura del suelo|지온",
    "pipe": "Pipe temperature|Buistemperatuur",
    "setpoint": "Temperature setpoint|sp_co2|Solltemperatur|温度设定值|Ventilatietemperatuur|Stooktemperatuur",
    None: "Note|Leaf temp|Dew point|叶面温度|Taupunkt|Humidity (g/m³)|Water temperature|CPU temp|Radiation sum"
    "|CO2 dosing",
}


@pytest.mark.parametrize(
    ("name", "header"), [(name, header) for name in HEADERS_BY_NAME for header in HEADERS_BY_NAME[name].split("|")]
)
def test_header_determines_the_column_name(climate, name, header):
    log = read_contents(pd.DataFrame({"co2": 600.0, header: climate.air_temp}))
    (column,) = set(log) - {"co2"}
    assert column.startswith(name) if name else not column.startswith(("air_", "out_", "soil", "setpoint"))
    assert_frame_equal(read_contents(log), log)


@pytest.mark.parametrize(
    ("header", "value", "name", "expected"),
    [
        ("Temp (°F)", 68, "air_temp", 20),
        ("tempf", 68, "air_temp", 20),
        ("Temperature [K]", 293.15, "air_temp", 20),
        ("温度(0.1℃)", 205, "air_temp", 20.5),
        ("Temperature", 68, "air_temp", 20),
        ("Humidity", 0.655, "air_rh", 65.5),
        ("Wind (km/h)", 36, "out_wind", 10),
        ("wind_mph", 10, "out_wind", 4.4704),
        ("光照(klx)", 12.5, "light", 12500),
    ],
)
def test_readings_are_converted_to_base_units(climate, header, value, name, expected):
    assert read_contents(pd.DataFrame({header: value}, climate.index))[name].iloc[0] == pytest.approx(expected)


def test_ambiguous_unit_requires_the_option_and_is_then_inherited(climate):
    cold = pd.DataFrame({"temp": climate.air_temp + 24})
    with raises_code("logs.implausible_celsius", option=Option("units", "F", key="air_temp")):
        read_contents(cold)
    log = read_contents(cold, units={"air_temp": "F"})
    assert log.air_temp.iloc[0] == pytest.approx(6.6667, abs=1e-4)
    assert_frame_equal(read_contents(cold, like=log.attrs), log)
    assert_frame_equal(read_contents(log, like=log.attrs), log)


@pytest.mark.parametrize(
    ("unit", "scale", "offset"), [("F", 1.8, 32), ("K", 1, 273.15), ("0.1C", 10, 0)], ids=["F", "K", "tenths"]
)
def test_explicit_unit_is_inherited_under_canonical_headers(climate, unit, scale, offset):
    cold = climate[["air_temp"]] - 18
    source = (cold * scale + offset).round(2)
    previous = read_contents(("earlier.csv", source), units={"air_temp": unit})
    assert_frame_equal(read_contents(source, like=previous.attrs), cold)


def test_inferred_unit_is_inherited_under_canonical_headers(climate):
    warm, cold = climate[["air_temp"]], climate[["air_temp"]] - 18
    assert_frame_equal(read_contents(cold * 1.8 + 32, like=read_contents(("warm.csv", warm * 1.8 + 32)).attrs), cold)


@pytest.mark.parametrize(("unit", "offset"), [("C", 35), ("F", 0)])
def test_same_file_inherits_even_an_implausible_unit(climate, unit, offset):
    extreme = climate[["air_temp"]] + offset
    log = read_contents(extreme, units={"air_temp": unit})
    assert_frame_equal(read_contents(extreme, like=log.attrs), log)


def test_converted_file_is_not_converted_again(climate):
    raw = pd.DataFrame({"Inside temp": climate.air_temp + 40, "out_wind": 10.0, "soil_temp": 59.0})
    log = read_contents(raw, units={"air_temp": "F", "out_wind": "mph", "soil_temp": "F"})
    assert log.iloc[0].tolist() == pytest.approx([15.5556, 4.4704, 15], abs=1e-4)
    assert_frame_equal(read_contents(raw, like=log.attrs), log)
    assert_frame_equal(read_contents(log, like=log.attrs), log)


def test_converted_file_with_its_sources_headers_is_detected_or_rejected(climate):
    fractions = read_contents(("earlier.csv", climate.assign(air_rh=climate.air_rh / 100)))
    assert_frame_equal(read_contents(climate, like=fractions.attrs), climate)
    metric = pd.DataFrame({"air_temp": climate.air_temp, "out_temp": climate.air_temp - 5})
    for unit, source in (("F", metric * 1.8 + 32), ("0.1C", metric * 10)):
        previous = read_contents(("earlier.csv", source), units=dict.fromkeys(metric, unit))
        assert_frame_equal(read_contents(metric, like=previous.attrs), metric)
        with raises_code("logs.previous_unit_mismatch", option=Option("units", "°C", key="air_temp")):
            read_contents(metric[:200], like=previous.attrs)
        assert_frame_equal(read_contents(metric, like=previous.attrs, units={"air_temp": "°C"}), metric)


@pytest.mark.parametrize(
    "headers",
    [["field1", "field2"], ["Indoor temp", "Tomato house temp"], ["Kitchen temp", "Porch temp"], ["T1", "T2"]],
)
def test_ambiguous_columns_are_listed_and_can_be_declared(climate, headers):
    frame = pd.DataFrame({headers[0]: climate.air_temp - 9, headers[1]: climate.air_temp})
    with pytest.raises(InputError, match=f"'{headers[0]}', '{headers[1]}'.*columns"):
        read_contents(frame)
    for source in (headers[1], 3):
        assert read_contents(frame, columns={"air_temp": source}).air_temp.tolist() == climate.air_temp.tolist()
    with pytest.raises(InputError, match="no column 'T9'"):
        read_contents(frame, columns={"air_temp": "T9"})


def test_missing_probe_causes_no_discontinuity(climate):
    probes = pd.DataFrame({"Temp north": climate.air_temp - 1, "Temp south": climate.air_temp + 1, "Temp max": 40.0})
    probes.iloc[100:200, 0] = probes.iloc[400:, 1] = None
    assert read_contents(probes).air_temp.to_numpy() == pytest.approx(climate.air_temp.to_numpy())


def test_fahrenheit_is_not_assumed_if_it_implies_indoor_frost(climate):
    with pytest.raises(InputError, match="below freezing"):
        read_contents(pd.DataFrame({"temp": climate.air_temp, "Outside temp (°F)": climate.air_temp + 30}))


def test_dosing_valve_is_not_the_co2_concentration(climate):
    assert list(read_contents(climate.assign(CO2=100.0 * (climate.air_temp > 20)))) == [
        "air_temp",
        "air_rh",
        "other_co2",
    ]


def test_column_named_by_its_unit_alone_is_noted(climate):
    log = read_contents(pd.DataFrame({"Sıcaklık (°C)": climate.air_temp}))
    assert (list(log), log.attrs["notes"][0]["kind"]) == (["air_temp"], "by_unit")


def build_two_houses(climate, layout):
    first, second = climate.air_temp, climate.air_temp + 0.3
    if layout == "files":
        return [("house 1.csv", first.to_frame()), ("house 2.csv", second.to_frame())]
    if "{}" in layout:
        return [pd.DataFrame({layout.format(1): first, layout.format(2): second})]
    return [pd.concat([first.to_frame().assign(**{layout: 1}), second.to_frame().assign(**{layout: 2})])]


@pytest.mark.parametrize(
    "layout",
    ["{}号棚温度", "GH{} temp", "Afdeling {} kastemperatuur", "house", "大棚编号", "device_id", "id", "plot", "files"],
)
def test_greenhouses_are_never_averaged(climate, layout):
    with raises_code("logs.several_houses", option=Option("house")):
        read_contents(*build_two_houses(climate, layout))
    assert (
        read_contents(*build_two_houses(climate, layout), house=2).air_temp.tolist()
        == (climate.air_temp + 0.3).tolist()
    )


def test_irregularly_interleaved_greenhouses_are_separated(climate):
    delays = pd.to_timedelta(np.random.default_rng(0).integers(60, size=2 * len(climate)), unit="s")
    combined = pd.concat([climate.assign(name="Tomato"), (climate + 0.3).assign(name="Pepper")])
    with raises_code("logs.several_houses", match="house=.*Pepper"):
        read_contents(combined.set_axis(combined.index + delays).sort_index())


def test_series_without_a_key_column_are_rejected(climate):
    with pytest.raises(InputError, match="several rows for each time"):
        read_contents(pd.concat([climate, climate + 3]))
    with pytest.raises(InputError, match="different readings"):
        read_contents(climate, climate + 3)
