import json

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.forecasting.forecast import ForecastRequest, run_forecast
from cloche.report.export import to_json_compatible
from cloche.report.forecast.document import build_forecast_document, build_row_documents
from cloche.report.words import Words


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_fast_row_conversion_equals_the_general_one(zone):
    times = pd.date_range("2026-03-29 01:00", periods=3, freq="h", tz=zone)
    table = pd.DataFrame({"air_temp": [1.23456, np.nan, -2], "vpd": [0.5, 1, np.inf]}, times)
    assert build_row_documents(table) == to_json_compatible(table.round(3))


def test_document_is_plain_json_in_celsius(log):
    model, log = cloche.train(log, "yesterday"), log.assign(co2=log["co2"].ffill().iloc[:-40])
    result = run_forecast(ForecastRequest(model, log, crop="strawberry", stage="fruiting", limit_overrides={"cold": 5}))
    document = build_forecast_document(result, Words("zh", fahrenheit=True))
    assert json.loads(json.dumps(document, allow_nan=False)) == document
    assert document["limits"]["cold"] == 5
    assert document["skipped"] == {"co2": log.index[-41].isoformat()}
    assert document["cautions"][0].startswith("未预报CO₂")
