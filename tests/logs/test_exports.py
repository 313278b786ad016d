"""Synthetic readings, laid out as many kinds of logger, climate computer and platform export them."""

import pandas as pd
import pytest

from tests.logs.helpers import read_contents

TIME = "{time:%Y-%m-%d %H:%M:%S}"
# The header rows, and the template of one timestamp's rows: T is °C, F is °F, H is RH, and X is something else.
EXPORTS = {
    "numbered sensors": ("time,Temp 01 (°C),RH 01 (%)", "@,{T},{H}"),
    "tenths": ("时间,温度(0.1℃),湿度(0.1%)", "@,{T10},{H10}"),
    "alarm limits": (
        "GH1,Time,Celsius(°C),High Alarm,Humidity(%rh),Dew Point(°C),Serial",
        "{row_number},@,{T},40,{H},{X},",
    ),
    "three header rows": (
        "\tTemperature\tHumidity\tDew Point\n\t*F\t%\t*F\nDate and Time\tA\tB\tC",
        "@\t{F}\t{H}\t{X}",
    ),
    "a table of settings above": (
        "latitude,longitude,elevation,timezone,timezone_abbreviation\n52,4.3,1,x,y\n\ntime,temp,rh",
        "@,{T},{H}",
    ),
    "a row of locations above": (
        "Name;Long;Module;Type\nFarm;4.3;Room;Outdoor\nTime;Temperature;Humidity",
        "@;{T};{H}",
    ),
    "unit columns": ("Place,Time,Value,Unit,Value,Unit", "{row_number},@,{H},%RH,{T},DEGREE C"),
    "an unplugged probe": ("时间,温度1,温度2,湿度1,湿度2", "@,0,{T},{H},0"),
    "a thermostat": ("time,current_temperature,temperature,humidity", "@,{T},18,{H}"),
    "measured and calculated": (
        ";Meas grh temp;Calc heat t;Meas RH;Meas HD\n;Cmp 1;Cmp 1;Cmp 1;Cmp 1\n;°C;°C;%;g/m³",
        "@;{T};18;{H};{X}",
    ),
    "named in the cells": ("", "@ Temp={F}*F Humidity={H}%"),
    "named in one cell": ("时间,设备,数据内容", "@,1号棚,温度:{T}℃;湿度:{H}%;土壤温度:{X}℃"),
    "a JSON payload": ("id,payload,time", '{row_number},"{{""soil_temp"":{X},""temp"":{T},""hum"":{H}}}",@'),
    "ISO times, which are not a payload": ("time,temp,rh", "{time:%Y-%m-%dT%H:%M:%S},{T},{H}"),
    "rows quoted whole": ('"time,temp,rh"', '"@,{T},{H}"'),
    "full-width commas": ("时间，温度，湿度", "@，{T}，{H}"),
    "Taiwan's years": ("日期,時間,溫度,濕度", "113/{time:%m/%d},{time:%H:%M},{T},{H}"),
    "soil and water in a name": ("时间,基地水果棚温度,基地水果棚湿度", "@,{T},{H}"),
    "a device named for both": ("变量名称,从机名称,值,时间", "温度,温湿度传感器,{T},@\n湿度,温湿度传感器,{H},@"),
    "entities": (
        "entity_id,state,last_changed",
        "sensor.temperature_humidity_sensor_8a2f_temperature,{T},@\nsensor.temperature_humidity_sensor_8a2f_humidity,{H},@"
        "\nsensor.temperature_humidity_sensor_8a2f_signal_strength,{X},@\nsensor.openweathermap_temperature,{X},@",
    ),
    "a device's log": ("Time,Device Event,DP ID,Event Details", "@,Report,Temperature,{T}℃\n@,Report,Humidity,{H}%"),
}


def render_export(climate, header_rows, template):
    rows = [
        template.replace("@", TIME).format(
            row_number=row_number,
            time=time,
            T=temp,
            F=round(temp * 1.8 + 32, 2),
            H=rh,
            X=temp - 7,
            T10=round(temp * 10),
            H10=round(rh * 10),
        )
        for row_number, (time, temp, rh) in enumerate(climate.itertuples(), 1)
    ]
    return "\n".join([header_rows, *rows, ""])


@pytest.mark.parametrize(("header_rows", "template"), EXPORTS.values(), ids=EXPORTS)
def test_every_export_format_yields_the_same_log(climate, header_rows, template):
    pd.testing.assert_frame_equal(read_contents(render_export(climate, header_rows, template))[list(climate)], climate)


@pytest.mark.parametrize("comments", [("Light rain", "Wind"), ("High temperature", "Soil dry"), ("Fan on", "Lamp off")])
def test_comment_column_with_known_words_does_not_split_the_table(climate, comments):
    pd.testing.assert_frame_equal(
        read_contents(climate.assign(note=[comments[row % 50 < 9] for row in range(len(climate))])), climate
    )


def test_interleaved_rows_are_split_by_their_key_column(climate):
    rows = pd.concat(
        [
            climate.air_temp.to_frame("temp").assign(source="lamp"),
            (climate.air_temp[::6] - 3).to_frame("temp").assign(source="soil"),
        ]
    )
    assert read_contents(rows).soil_temp[::6].tolist() == (climate.air_temp[::6] - 3).tolist()


def test_unqualified_humidity_of_a_weather_console_is_outdoor(climate):
    log = read_contents(
        render_export(climate, "Date,Humidity,Wind speed,Indoor temperature,Indoor humidity", "@,{X},3,{T},{H}")
    )
    assert (log.air_rh.iloc[0], log.out_rh.iloc[0]) == (70, 13)
