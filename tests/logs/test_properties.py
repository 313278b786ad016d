import contextlib
import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from cloche import InputError
from tests.logs.helpers import read_contents

HEADERS = [
    (["Time", "Temperature (°C)", "Humidity", "CO2", "Outside temp"], ["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    (["采集时间", "空气温度(℃)", "空气湿度(%)", "二氧化碳", "室外温度"], ["utf-8", "gbk", "utf-16"]),
    (["Zeit", "Lufttemperatur", "Luftfeuchte", "CO2 [ppm]", "Außentemperatur"], ["utf-8", "cp1252"]),
    (["Fecha", "Temperatura", "Humedad", "Concentración de CO2", "Temperatura exterior"], ["utf-8", "cp1252"]),
]
TIME_FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%d/%m/%Y %H:%M",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%Y %H:%M:%S",
    "%Y/%m/%d %H:%M",
    "%d %b %Y %H:%M",
]


def choose_item(rng, choices):
    return choices[rng.integers(len(choices))]


def generate_log(rng):
    start = pd.Timestamp("2019-01-01") + pd.Timedelta(days=rng.integers(2000))
    index = pd.date_range(
        start, start + pd.Timedelta("3D"), freq=choose_item(rng, ["10min", "15min", "30min", "1h"]), name="time"
    )
    wave = np.sin(np.arange(len(index)) / 9)[:, None] + rng.normal(0, 0.05, (len(index), 4))
    log = pd.DataFrame([18, 70, 950, 1] + wave * [6, 15, 200, 5], index, ["air_temp", "air_rh", "co2", "out_temp"])
    log.iloc[1:-1, :3] = log.iloc[1:-1, :3].mask(rng.random((len(index) - 2, 3)) < 0.05)
    return log.round(choose_item(rng, [1, 2, 3]))


def serialize_log(log, rng):
    headers, encodings = choose_item(rng, HEADERS)
    table = log.reset_index().set_axis(headers, axis=1)[:: choose_item(rng, [1, -1])]
    file_format = choose_item(rng, ["wide"] * 5 + ["long", "xlsx", "parquet"])
    if file_format == "parquet":
        return table.to_parquet(index=False)
    if file_format == "xlsx":
        table.to_excel(file := io.BytesIO(), index=False, startrow=rng.integers(3))
        return file.getvalue()
    table[headers[0]] = table[headers[0]].dt.strftime(choose_item(rng, TIME_FORMATS))
    if file_format == "long":
        table = table.melt(headers[0])
    delimiter, decimal = choose_item(rng, [",.", ";,", ";.", "\t.", "\t,", "|.", ",,"])
    text = table[list(rng.permutation(table.columns))].to_csv(
        index=False,
        sep=delimiter,
        decimal=decimal,
        na_rep=choose_item(rng, ["", "NaN", "--", "-9999"]),
        lineterminator="\n",
    )
    text = choose_item(rng, ["", "Export\n\n", f"Serial{delimiter}1042\nFrom{delimiter}2019-01-01\n"]) + text
    return text.replace("\n", choose_item(rng, ["\n", "\r\n", "\n\n"])).encode(choose_item(rng, encodings))


@pytest.mark.parametrize("seed", range(120))
def test_log_round_trips_through_any_format(seed):
    rng = np.random.default_rng(seed)
    log = generate_log(rng)
    assert_frame_equal(read_contents(serialize_log(log, rng)), log)


@pytest.mark.parametrize("seed", range(60))
def test_corrupted_bytes_yield_a_log_or_an_input_error(seed):
    rng = np.random.default_rng(seed)
    valid_data = serialize_log(generate_log(rng)[:12], rng)
    fragments = [
        b",",
        b";",
        b'"',
        b"\n",
        b"\r",
        b"\0",
        b"\xff",
        b"9999",
        b":",
        b"-",
        b" ",
        b"e400",
        b"Z",
        b"",
        "٣".encode(),
    ]
    for _ in range(12):
        data = bytearray(valid_data[: rng.integers(2 * len(valid_data))])
        for offset in rng.integers(len(data) + 1, size=rng.integers(1, 12)):
            data[offset : offset + rng.integers(4)] = choose_item(rng, [*fragments, rng.bytes(3), rng.bytes(200)])
        # Latin-1 decodes any bytes, so the later stages also receive the data that fails to decode.
        for encoding in (None, "latin-1"):
            with contextlib.suppress(InputError):
                log = read_contents(bytes(data), encoding=encoding)
                assert log.index.freq is not None and (log.dtypes == "float64").all()
                assert not np.isinf(log).any(axis=None)
