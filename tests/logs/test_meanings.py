"""Headers whose words mislead, units that are stated elsewhere, and means of a past interval."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.logs.helpers import list_note_kinds, raises_code, read_contents


def assert_climate(log, climate):
    assert_frame_equal(log[["air_temp", "air_rh"]], climate, atol=0.01)


@pytest.mark.parametrize(
    "template",
    [
        "Acme TH°C/%RH Bench {}",
        "Zenith Plant Factory - {} - averages",
        "Norda Climate Control | {}",
        "{} (Brook Water Systems)",
        "SunPeak Solar Zx - {}",
        "Temperature sensor °C/%RH {}",
        "Orbis CO2 Monitor: {}",
    ],
)
def test_device_name_does_not_decide_the_quantity(climate, template):
    assert_climate(read_contents(climate.set_axis(map(template.format, ["Temperature", "Humidity"]), axis=1)), climate)


@pytest.mark.parametrize(
    "device", ["Root Crop weather station Oost", "Nutrient Solutions Ltd", "Kestrel Zx", "丰源水肥气象站"]
)
def test_station_in_a_header_is_outdoors(climate, device):
    station = {"Temperature (°C)": climate.air_temp - 9, "Wind speed (m/s)": 3.0, "Soil temperature (°C)": 9.0}
    log = read_contents(
        climate.set_axis(["kastemperatuur", "RV kas"], axis=1).join(pd.DataFrame(station).add_prefix(f"{device} - "))
    )
    assert_climate(log, climate)
    assert log.out_temp.tolist() == pytest.approx((climate.air_temp - 9).tolist())
    assert log.out_wind.mean() == 3


@pytest.mark.parametrize("device", ["Teros soil probe", "Acme canopy", "Outlet duct"])
def test_described_device_is_not_the_air_beside_an_air_sensor(climate, device):
    other = (climate + 2).set_axis([f"{device} temperature", f"{device} humidity"], axis=1)
    assert_climate(read_contents(climate.set_axis(["Zx temp", "Zx RH"], axis=1).join(other)), climate)


@pytest.mark.parametrize("name", ["Greenhouse temp", "Tunnel RH", "CO2 trial"])
def test_logger_name_over_row_numbers_is_not_a_reading(climate, name):
    frame = climate.set_axis(["Celsius(°C)", "Humidity(%rh)"], axis=1).reset_index()
    assert_frame_equal(read_contents(frame.set_axis(frame.index + 1).rename_axis(name)), climate)


@pytest.mark.parametrize(
    ("header", "is_humidity"),
    [
        ("Ch.2 (%)", True),
        ("Nem [%]", True),
        ("Battery (%)", False),
        ("Akku [%]", False),
        ("Batería (%)", False),
        ("Moisture %", False),
    ],
)
def test_lone_percentage_beside_a_temperature(climate, header, is_humidity):
    assert ("air_rh" in read_contents(climate.set_axis(["Ch.1 (°C)", header], axis=1))) == is_humidity


def test_monotonic_percentage_is_not_humidity(climate):
    frame = climate.assign(air_rh=np.linspace(95, 70, len(climate)).round())
    assert "air_rh" not in read_contents(frame.set_axis(["Ch.1 (°C)", "Pile (%)"], axis=1))


@pytest.mark.parametrize(("header", "prefix"), [("channel", ""), ("dataRate", "SF")])
@pytest.mark.parametrize("is_cyclic", [False, True])
def test_radio_setting_is_not_a_probe(climate, header, prefix, is_cyclic):
    settings = np.arange(len(climate)) % 8 if is_cyclic else np.random.default_rng(0).integers(8, size=len(climate))
    assert_climate(read_contents(climate.assign(**{header: [f"{prefix}{number}" for number in settings]})), climate)


@pytest.mark.parametrize("delay", ["0s", "5s", "5min"])
def test_channels_of_different_probes_remain_probes(climate, delay):
    second = (climate + 1).assign(channel=2).set_axis(climate.index - pd.Timedelta(delay))
    assert "probes" in list_note_kinds(read_contents(pd.concat([climate.assign(channel=1), second]).sort_index()))


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("PAR (uE/m2/s)", "par"),
        ("CO2 uL/L", "co2"),
        ("soil EC uS", "soil"),
        ("Rs", "out_radiation"),
        ("Radn", "out_radiation"),
        ("SlrW_Avg", "out_radiation"),
        ("SW_IN", "out_radiation"),
        ("Wind (deg)", "out_wind_direction"),
        ("Udetemperatur", "out_temp"),
        ("外気温", "out_temp"),
    ],
)
def test_abbreviations(climate, header, name):
    values = climate.air_temp * (1 if name == "out_temp" else 10)
    assert read_contents(climate.assign(**{header: values})).columns[2].startswith(name)


@pytest.mark.parametrize(
    "header",
    [
        "Clear sky GHI",
        "potential_radiation",
        "maxSolarRad",
        "理论辐射",
        "Solar radiation cloudless",
        "Globalstrahlung klarer Himmel",
        "Straling heldere hemel",
        "Radiación solar cielo despejado",
        "청천일사량",
    ],
)
def test_computed_radiation_is_not_the_measured(climate, header):
    frame = climate.assign(**{header: 30 * climate.air_temp})
    log = read_contents(frame)
    assert ("out_radiation" in log, list_note_kinds(log)) == (False, ["passed_over"])
    assert (
        read_contents(frame.assign(**{"Zx radiation": climate.air_rh})).out_radiation.tolist()
        == climate.air_rh.tolist()
    )


@pytest.mark.parametrize("codes", [range(16), [1, 2, 4, 8, 16, 32, 64, 128]])
def test_compass_code_is_not_degrees(climate, codes):
    log = read_contents(climate.assign(Winddir=np.resize(codes, len(climate))))
    assert ("out_wind_direction" in log, list_note_kinds(log)) == (False, ["passed_over"])


@pytest.mark.parametrize("name", ["light", "par"])
def test_plain_light_in_an_outdoor_file_is_outdoors(climate, name):
    station = pd.DataFrame({"temperature": climate.air_temp - 9, name: 20 * climate.air_rh, "wind": 3})
    log = read_contents(climate.assign(**{name: climate.air_rh}), station)
    assert log[f"out_{name}"].tolist() == pytest.approx((20 * log[name]).tolist())


def test_unit_system_applies_to_each_row(climate):
    metric = pd.DataFrame({"usUnits": 17, "inTemp": climate.air_temp - 14, "windSpeed": 4.4704, "rain": 2.54})
    us = metric.assign(usUnits=1, inTemp=metric.inTemp * 1.8 + 32, windSpeed=10, rain=0.1)
    centimeters = metric.assign(usUnits=16, windSpeed=16.09344, rain=0.254)
    named = us.drop(columns="usUnits").assign(units="imperial")
    for frame in (metric, us, centimeters, named, pd.concat([us[:100], centimeters[100:200], metric[200:]])):
        log = read_contents(frame)
        assert log[["air_temp", "out_wind", "out_rain"]].to_numpy() == pytest.approx(metric.to_numpy()[:, 1:])


@pytest.mark.parametrize(
    ("neighbors", "expected"),
    [
        ({"Outside temp (°F)": 50}, 4.4704),
        ({"Outside temp (°F)": 50, "Gust (km/h)": 20}, 2.7778),
        ({"Outside temp": 9}, 10),
    ],
)
def test_wind_unit_follows_its_neighbors(climate, neighbors, expected):
    log = read_contents(climate, pd.DataFrame({"Wind": 10} | neighbors, climate.index))
    assert log.out_wind.mean() == pytest.approx(expected, abs=1e-4)
    assert ("assumed_unit" in list_note_kinds(log)) == (expected != 10)


@pytest.mark.parametrize("code", [-1000, -9990, -555, -32767, -327.68])
def test_error_code_is_dropped_from_any_column(climate, code):
    frame = climate.assign(
        soil_moisture=climate.air_rh / 2, rssi=-climate.air_rh - 20, heat_flux=600 - 12 * climate.air_rh
    )
    frame.iloc[50:70, 2] = code
    log = read_contents(frame)
    assert log.attrs["faults"] == {"soil_moisture": {"sentinel": 20}}
    assert log.attrs["dropped"]["soil_moisture"] == [
        {"kind": "sentinel", "value": code, "count": 20, "start": "2024-03-11T08:20:00", "end": "2024-03-11T11:30:00"}
    ]


@pytest.mark.parametrize(
    "names", [("North", "South"), ("Greenhouse", "Tunnel"), ("North house", "South house"), ("Sensor 1", "Sensor 2")]
)
def test_house_option_selects_from_a_location_column(climate, names):
    first, second = climate.assign(Location=names[0]), (climate + 2).assign(Location=names[1])
    outside = (climate - 9).assign(Location="Outside")
    for contents in ([pd.concat([first, second, outside])], [first, second]):
        assert_climate(read_contents(*contents, house=names[1]), climate + 2)


def test_humidity_of_two_locations_is_not_averaged(climate):
    frame = pd.concat([climate.assign(Location="North"), (climate + 2).assign(Location="South")])
    with raises_code("logs.several_houses"):
        read_contents(frame, columns={"air_temp": "air_temp"})


def test_location_is_selected_by_one_of_its_columns_and_must_exist(climate):
    frame = pd.concat([climate.assign(Location="Sensor 1"), (climate + 2).assign(Location="Sensor 2")])
    assert_frame_equal(read_contents(frame, columns={"air_temp": "Sensor 2 air_temp"}), climate + 2)
    with raises_code("logs.unknown_house", choices=["'Sensor 1'", "'Sensor 2'"]):
        read_contents(frame, house="Sensor 3")


def test_trade_name_before_the_only_air_temperature(climate):
    assert list(read_contents(climate.air_temp.to_frame("PlantLink - Air temperature"))) == ["air_temp"]


@pytest.mark.parametrize("name", ["air_temp", "out_temp", "out_wind"])
def test_cleaned_copy_with_its_sources_headers_is_not_converted_again(climate, name):
    unit = "mph" if name == "out_wind" else "F"
    source = (climate.air_temp + (0 if name == "out_wind" else 75)).to_frame(name)
    log = read_contents(("raw.csv", source), units={name: unit})
    for copy in (log, log.round(2), log[200:]):
        assert_frame_equal(read_contents(copy, like=log.attrs), copy)
    assert_frame_equal(read_contents(source[200:], like=log.attrs), log[200:])


def test_rounded_part_of_a_cleaned_copy_is_rejected_as_ambiguous(climate):
    log = read_contents(("raw.csv", climate[["air_temp"]] + 75), units={"air_temp": "F"})
    with raises_code("logs.previous_unit_mismatch"):
        read_contents(log[200:].round(1), like=log.attrs)


def test_radiation_of_the_past_hour_covers_that_hour(climate):
    hours = pd.date_range("2024-03-11", "2024-03-14", freq="h", name="time")
    station = pd.DataFrame(
        {"temperature_2m (°C)": 9 + hours.hour / 10, "shortwave_radiation (W/m²)": 10.0 * hours.hour}, hours
    )
    log = read_contents(climate, station)
    assert log.out_radiation["2024-03-12 09:00":"2024-03-12 10:10"].tolist() == [90, *[100] * 6, 110]
    assert log.out_temp["2024-03-12 09:50"] == 9.9


def test_hourly_statistics_before_the_states_cover_the_past_hour():
    times = ["07:00:00", "08:00:00", "09:00:00", "10:00:00", "10:07:31", "10:47:02", "11:00:00"]
    rows = (f"sensor.temperature,{15 + index},2024-03-13T{time}Z\n" for index, time in enumerate(times))
    log = read_contents("entity_id,state,last_changed\n" + "".join(rows))
    assert log.air_temp.tolist() == [15, *[16] * 6, *[17] * 6, *[18] * 6, *[19] * 4, 20, 21]
