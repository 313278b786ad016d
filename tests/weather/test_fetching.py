"""`fetch_weather`, its cache, and past weather in a log."""

import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.durations import DAY_S, HOUR_S
from cloche.weather.alignment import estimate_solar_shift
from cloche.weather.bias import correct_site_bias
from cloche.weather.location import Location
from tests.mock_server import (  # noqa: F401
    build_met_norway_response,
    build_open_meteo_response,
    compute_temperature,
    disabled_proxy,
    mock_server,
    provider,
)


def to_seconds(times):
    return times.as_unit("s").astype("int64").to_numpy()


def advance_clock(monkeypatch, seconds):
    now_s = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: now_s)


def test_response_is_cached_for_an_hour_and_a_corrupt_entry_is_a_miss(provider, monkeypatch, tmp_path):  # noqa: F811
    weather = cloche.fetch_weather(52, 4.3)
    assert (provider.requests[0]["query"]["past_days"], provider.requests[0]["query"]["forecast_days"]) == ("30", "9")
    pd.testing.assert_frame_equal(cloche.fetch_weather(52, 4.3), weather)
    assert len(provider.requests) == 1
    advance_clock(monkeypatch, HOUR_S + 1)
    cloche.fetch_weather(52, 4.3)
    (path,) = tmp_path.glob("cache/weather/*.json")
    path.write_text("[1")
    cloche.fetch_weather(52, 4.3)
    cloche.fetch_weather(52, 4.4)
    assert len(provider.requests) == 4


def test_retry_after_is_obeyed_across_calls(provider, monkeypatch):  # noqa: F811
    provider.build_response = lambda query: (429, {"error": True, "reason": "Limit exceeded"}, ("Retry-After", "600"))
    for latitude in (52, 53):
        with pytest.raises(cloche.InputError, match="429: Limit exceeded"):
            cloche.fetch_weather(latitude, 4.3)
    assert len(provider.requests) == 1
    provider.build_response = build_open_meteo_response
    advance_clock(monkeypatch, 601)
    assert len(cloche.fetch_weather(52, 4.3))


@pytest.mark.parametrize(("archive_status", "expected_days"), [(200, 200), (403, 92)])
def test_days_before_the_forecast_apis_past_come_from_the_archive(provider, caplog, archive_status, expected_days):  # noqa: F811
    provider.build_response = lambda query: (
        (403, {}) if "start_date" in query and archive_status == 403 else build_open_meteo_response(query)
    )
    temps = cloche.fetch_weather(52, 4.3, past_days=200)["out_temp"].dropna()
    times_s = to_seconds(temps.index)
    assert (time.time() - times_s[0]) / DAY_S == pytest.approx(expected_days, abs=1.1)
    assert set(np.diff(times_s)) == {HOUR_S}
    np.testing.assert_allclose(temps, compute_temperature(times_s))
    assert ("no past weather before" in caplog.text) == (archive_status == 403)


def test_met_norways_earlier_forecasts_become_past_weather(provider, monkeypatch):  # noqa: F811
    provider.build_response = lambda query: build_met_norway_response(
        query, {"User-Agent": provider.request_headers["User-Agent"], "If-Modified-Since": None}
    )
    fetch = partial(cloche.fetch_weather, 60, 11, provider="met-norway", contact="grower@example.com")
    first = fetch()
    advance_clock(monkeypatch, DAY_S)
    second = fetch()
    assert second.index[0] == first.index[0]
    assert set(np.diff(to_seconds(second.index))) == {HOUR_S}
    assert second.index[-1] > first.index[-1]


@pytest.mark.parametrize(
    "arguments", [(91, 0), (0, 181), (np.nan, 0), ("52", 4), (52, 4, -1), (52, 4, 1.5), (52, 4, 30, 17)]
)
def test_invalid_arguments_send_no_request(provider, arguments):  # noqa: F811
    with pytest.raises(cloche.InputError):
        cloche.fetch_weather(*arguments)
    assert provider.requests == []


@pytest.mark.parametrize("zone", ["Europe/Amsterdam", "America/Santiago"])
def test_past_weather_follows_a_naive_logs_daylight_saving_time(provider, zone):  # noqa: F811
    provider.build_response = partial(build_open_meteo_response, zone_name=zone)
    times = pd.date_range(end=pd.Timestamp.now(zone).tz_localize(None).floor("D"), periods=300, freq="D")
    times += pd.Timedelta("-11h")
    log = pd.DataFrame({"air_temp": 20.0}, times)
    filled = cloche.add_past_weather(log, cloche.fetch_weather(52, 4.3, past_days=305))
    np.testing.assert_allclose(filled["out_temp"], compute_temperature(to_seconds(times.tz_localize(zone))))
    assert (list(log), log.attrs, filled.attrs["weather_source"]["timezone"]) == (["air_temp"], {}, zone)


def test_measured_readings_are_kept_and_a_late_or_silent_sensor_is_extended():
    times = pd.date_range("2026-03-01", periods=240, freq="h")
    log = pd.DataFrame({"air_temp": 20.0, "out_temp": 1.0, "out_par": [7.0] * 200 + [np.nan] * 40}, times)
    weather = pd.DataFrame({"out_temp": 5.0, "out_radiation": 100.0, "out_rh": 80.0, "out_wind": np.nan}, times)
    weather.loc[times[-5:], "out_wind"] = 2
    log.loc[times[:10], "out_temp"] = np.nan
    filled = cloche.add_past_weather(log, weather)
    assert filled["out_temp"].tolist() == [5] * 10 + [1] * 230
    assert filled.iloc[10].to_dict() == {"air_temp": 20, "out_temp": 1, "out_par": 7, "out_rh": 80}
    assert filled.iloc[-1].to_dict() == {"air_temp": 20, "out_temp": 1, "out_par": 200, "out_rh": 80}


@pytest.mark.parametrize(("offset", "is_corrected"), [(-2, True), (-12, False)])
def test_forecast_is_moved_to_the_probe_unless_that_is_implausible(offset, is_corrected):
    times = pd.date_range("2026-03-01", periods=24 * 12, freq="h")
    weather = pd.DataFrame({"out_temp": compute_temperature(to_seconds(times))}, times)
    probe = weather + offset - np.cos(2 * np.pi * times.hour.to_numpy() / 24)[:, None]
    pd.testing.assert_frame_equal(correct_site_bias(weather, probe.iloc[: 24 * 5]), probe if is_corrected else weather)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("36.861，118.789", (36.86, 118.79)), (" -33.9, 18.4", (-33.9, 18.4)), ("40.8°N 81.9°W", (40.8, -81.9))],
)
def test_location_is_parsed_and_rounded(text, expected):
    assert Location.parse(text) == Location(*expected)


def test_sun_position_matches_nrels_example():
    """Reda and Andreas, Solar Position Algorithm, A.5: a zenith angle of 50.11°, and the transit at 11:46:05."""
    location = Location(39.742476, -105.1786)
    times_s = to_seconds(pd.DatetimeIndex(["2003-10-17 12:30:30-07:00", "2003-10-17 11:46:05-07:00"]))
    assert np.degrees(np.arccos(location.compute_sun_height(times_s)[0])) == pytest.approx(50.11, abs=0.05)
    assert location.compute_solar_hour(times_s)[1] == pytest.approx(12, abs=0.005)


def test_afternoon_shade_on_the_light_sensor_is_no_clock_shift(log):
    shaded = log[["out_radiation"]].mul(np.where(log.index.hour >= 10, 0.1, 1), axis=0)
    assert estimate_solar_shift(shaded.tz_localize("UTC"), Location(40, -4)) is None


@pytest.mark.parametrize("column", ["out_radiation", "out_temp", "air_temp"])
@pytest.mark.parametrize("shift_h", [0, -8, 5])
def test_clock_shift_is_found_from_any_daily_cycle(log, column, shift_h):
    # The simulated solar noon is at about 12:20, as it is here in spring in UTC.
    shift = estimate_solar_shift(log[[column]].shift(freq=f"{shift_h}h").tz_localize("UTC"), Location(40, -4))
    assert shift is None if shift_h == 0 else abs(shift - pd.Timedelta(hours=shift_h)) <= pd.Timedelta(hours=1)
