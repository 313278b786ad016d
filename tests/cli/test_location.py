"""`--location`, against loopback mocks of the providers."""

import json
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cloche
from tests.cli.commands import run_command, run_failing_command
from tests.mock_server import (  # noqa: F401
    build_met_norway_response,
    build_open_meteo_response,
    compute_temperature,
    disabled_proxy,
    mock_server,
    provider,
)

ZONE = "Asia/Shanghai"
LOCATION = "--location 36.8612,118.7891"
FORECAST = "forecast log.csv --model local --horizon 24h -o out.json"


@pytest.fixture(autouse=True)
def working_directory(provider, tmp_path, monkeypatch):  # noqa: F811
    provider.build_response = partial(build_open_meteo_response, zone_name=ZONE)
    monkeypatch.chdir(tmp_path)
    write_log()


def write_log(age="0h", clock_zone=ZONE, day_count=10):
    """Write an indoor log without a zone, of a house that is 3 °C warmer than the mock's weather."""
    end = pd.Timestamp.now("UTC").floor("h") - pd.Timedelta(age)
    times = pd.date_range(end=end, periods=24 * day_count, freq="h", unit="s", name="time")
    temps = compute_temperature(times.astype("int64").to_numpy()) + 3
    pd.Series(temps.round(2), times.tz_convert(clock_zone).tz_localize(None), name="air_temp").to_csv("log.csv")


def run_forecast(options):
    output = run_command(f"{FORECAST} {options}")
    document = json.loads(Path("out.json").read_text(encoding="utf-8"))
    # Whether the weather turns just after the horizon depends on the time at which the test runs.
    kinds = [caution["kind"] for caution in document["caution_details"] if "after_horizon" not in caution["kind"]]
    return document, kinds, output


def test_indoor_log_is_forecast_with_fetched_weather_and_credits_it(provider):  # noqa: F811
    document, cautions, output = run_forecast(LOCATION)
    assert (document["used_weather"], cautions) == (True, [])
    rows = pd.DataFrame(document["forecast"])
    times_s = pd.DatetimeIndex(rows["time"]).tz_localize(ZONE).as_unit("s").astype("int64").to_numpy()
    np.testing.assert_allclose(rows["air_temp"], compute_temperature(times_s) + 3, atol=1.5)
    assert document["weather_source"] == {
        "provider": "open-meteo",
        "latitude": 36.86,
        "longitude": 118.79,
        "timezone": ZONE,
        "non_commercial": True,
        "credit": "Weather data by Open-Meteo.com (CC BY 4.0)",
        "url": "https://open-meteo.com/",
    }
    run_command(f"{FORECAST} {LOCATION} -o out.html")
    page = Path("out.html").read_text(encoding="utf-8")
    assert 'href="https://open-meteo.com/"' in page
    assert all("Weather data by Open-Meteo.com" in text and "non-commercial" in text for text in (output, page))
    (request,) = provider.requests
    assert (request["query"]["latitude"], request["query"]["longitude"]) == ("36.86", "118.79")


def test_nothing_is_requested_or_credited_without_a_location(provider):  # noqa: F811
    document, _, output = run_forecast("")
    assert (provider.requests, document["weather_source"], "Open-Meteo" in output) == ([], None, False)


def test_failed_request_gives_the_forecast_from_the_log_and_no_all_clear(provider, caplog):  # noqa: F811
    expected, _, _ = run_forecast("--cold -20 --heat 50")
    provider.build_response = lambda query: (503, b"")
    document, cautions, _ = run_forecast(f"--cold -20 --heat 50 {LOCATION}")
    assert (document["forecast"], cautions) == (expected["forecast"], ["weather_unavailable"])
    assert (expected["verdict"], document["verdict"]) == ("unlikely", "cannot_tell")
    assert "answered 503" in caplog.text
    assert "answered 503" in run_failing_command(f"train log.csv --model local -o a.cloche {LOCATION}")


def test_saved_model_works_with_the_location_with_a_file_and_after_a_failure(provider, monkeypatch):  # noqa: F811
    assert "Open-Meteo" in run_command(f"train log.csv --model local -o a.cloche {LOCATION}")
    assert "out_temp" in cloche.load("a.cloche").task.weather_columns
    document, cautions, _ = run_forecast(f"--model a.cloche {LOCATION} --change heating=50")
    assert (document["used_weather"], "what_if" in document, "weather_prior" in cautions) == (True, True, False)

    provider.requests.clear()
    assert "--location 36.86,118.79" in run_failing_command(f"{FORECAST} --model a.cloche")
    times = pd.date_range(pd.Timestamp.now(ZONE).floor("h").tz_localize(None), periods=30, freq="h", name="time")
    pd.Series(5, times.shift(-1), name="out_temp").to_csv("weather.csv")
    assert run_forecast("--model a.cloche --weather weather.csv")[0]["used_weather"]
    assert provider.requests == []

    monkeypatch.setenv("CLOCHE_CACHE", "empty")
    provider.build_response = lambda query: (429, {"error": True, "reason": "Limit exceeded"})
    document, cautions, _ = run_forecast(f"--model a.cloche {LOCATION}")
    assert (document["used_weather"], cautions) == (False, ["weather_unavailable"])


def test_week_is_forecast_from_each_source_of_weather(provider, monkeypatch):  # noqa: F811
    write_log(day_count=20)
    run_command(f"train log.csv --model local --horizon 7d -o a.cloche {LOCATION}")
    week = "--model a.cloche --horizon 7d"
    document, cautions, _ = run_forecast(f"{week} {LOCATION}")
    assert (document["used_weather"], len(document["forecast"]), cautions) == (True, 7 * 24, [])

    dates = pd.date_range(pd.Timestamp.now(ZONE).date(), periods=8)
    lows = [8, 8, 8, 8, 8, -10, 8, 8]
    Path("week.txt").write_text("".join(f"{day:%b %d} {low} 18\n" for day, low in zip(dates, lows, strict=True)))
    temps = pd.DataFrame(run_forecast(f"{week} {LOCATION} --weather week.txt")[0]["forecast"]).set_index("time")[
        "air_temp"
    ]
    assert (temps.idxmin()[:10], temps.min() < 2) == (f"{dates[5]:%Y-%m-%d}", True)
    temps = pd.DataFrame(run_forecast(f"{week} --weather week.txt")[0]["forecast"]).set_index("time")["air_temp"]
    assert (temps.idxmin()[:10], temps.min() < 2) == (f"{dates[5]:%Y-%m-%d}", True)

    monkeypatch.setenv("CLOCHE_CACHE", "empty")
    provider.build_response = lambda query: (500, b"")
    document, cautions, _ = run_forecast(f"{week} {LOCATION}")
    assert (len(document["forecast"]), "weather_unavailable" in cautions) == (7 * 24, True)


def test_log_in_utc_is_off_the_sun_until_its_zone_is_given():
    write_log(clock_zone="UTC")
    document, cautions, _ = run_forecast(f"--cold -20 --heat 50 {LOCATION}")
    assert (cautions[0], document["verdict"]) == ("clock_shifted", "cannot_tell")
    assert (document["caution_details"][0]["duration"], ZONE in document["cautions"][0]) == (-8 * 60, True)
    assert run_forecast(f"{LOCATION} --timezone UTC")[1] == []


@pytest.mark.parametrize(("age", "expected_key"), [("20D", "past_days"), ("400D", "start_date")])
def test_old_log_gets_the_weather_of_its_own_dates_with_a_caution(provider, age, expected_key):  # noqa: F811
    write_log(age)
    document, cautions, _ = run_forecast(LOCATION)
    assert (document["used_weather"], cautions) == (True, ["old_log", "weather_hindsight"])
    assert [expected_key in request["query"] for request in provider.requests] == [True]


def test_log_before_the_archive_is_forecast_alone_with_the_reason(provider, caplog):  # noqa: F811
    provider.build_response = lambda query: (400, {"error": True, "reason": "'start_date' is out of allowed range"})
    write_log("5000D")
    assert run_forecast(LOCATION)[1] == ["old_log", "weather_unavailable"]
    assert "out of allowed range. Weather this old comes from its archive" in caplog.text


@pytest.mark.parametrize(("age", "expected_kind"), [("5h", "weather_prior"), ("2D", "weather_unavailable")])
def test_met_norway_serves_a_recent_log_only(provider, age, expected_kind):  # noqa: F811
    provider.build_response = lambda query: build_met_norway_response(query, provider.request_headers)
    options = f"{LOCATION} --provider met-norway --contact grower@example.com"
    write_log(age)
    assert "--timezone" in run_failing_command(f"{FORECAST} {options}")
    _, cautions, output = run_forecast(f"{options} --timezone {ZONE}")
    assert cautions[:2] == ["old_log", expected_kind]
    assert ("Weather data by MET Norway" in output, "non-commercial" in output) == (age == "5h", False)
    assert "too little past weather" in run_failing_command(f"train log.csv -o a.cloche {options} --timezone {ZONE}")


def test_comparison_says_that_past_weather_is_optimistic():
    output = run_command(f"compare log.csv --model yesterday --horizon 3h --starts 5 {LOCATION} -o out.html")
    for text in (output, Path("out.html").read_text(encoding="utf-8")):
        assert "these errors are optimistic" in text
        assert "Weather data by Open-Meteo.com" in text


def test_timeout_is_reported_by_the_python_function(provider):  # noqa: F811
    provider.build_response = lambda query: (time.sleep(1), (200, {}))[1]
    with pytest.raises(cloche.InputError, match="did not answer within 0.2 s"):
        cloche.fetch_weather(36.86, 118.79, timeout_s=0.2)


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ("--location Shouguang", "is not a location"),
        ("--location 118.79,36.86", "The latitude comes first"),
        ("--provider met-norway", "--provider has no effect without --location"),
        (f"{LOCATION} --contact a@example.com", "--contact has no effect without --provider met-norway"),
        (f"{LOCATION} --provider met-norway", "--contact you@example.com"),
        (f"{LOCATION} --provider noaa", "Choose from open-meteo, met-norway"),
    ],
)
def test_invalid_options_are_refused_before_the_log_is_read(options, expected_text):
    assert expected_text in run_failing_command(f"forecast absent.csv {options}")
