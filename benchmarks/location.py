"""What is lost when fetched weather replaces a site's own outdoor probe?

    python benchmarks/location.py TRIAL_DIRECTORY [--model local] [--past-error 1.0]

Each site of the week trial is forecast twice, from the same starts with the same simulated forecast errors: with its
outdoor columns, and with those removed and served by a loopback mock of Open-Meteo, by the hour and with a bias. The
score is the MAE of the nightly lows of days 2 to 7. The command line is then run once, on the log moved to the present.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import cloche
from cloche.forecasting.site_weather import Site
from cloche.weather.location import Location
from cloche.weather.providers.client import create_client

SITES = ("polytunnel", "passive-mexico")
LOCATION, ZONE = "36.86,118.79", "Asia/Shanghai"
TEMPERATURE_BIAS_C, RH_BIAS, RADIATION_FACTOR = 1.5, -6, 1.15
ERROR_CORRELATION = 0.9
"""From one hour to the next, of `--past-error`."""
VARIABLES = {
    "temperature_2m": "out_temp",
    "relative_humidity_2m": "out_rh",
    "wind_speed_10m": "out_wind",
    "shortwave_radiation": "out_radiation",
}


def build_response(weather: pd.DataFrame, query: dict[str, str]) -> dict:
    """Answer `query` from hourly `weather` in local time. What the site did not measure is null."""
    if "start_date" in query:
        start, end = pd.Timestamp(query["start_date"]), pd.Timestamp(query["end_date"]) + pd.Timedelta(days=1)
    else:
        today = pd.Timestamp.now(ZONE).tz_localize(None).normalize()
        start = today - pd.Timedelta(days=int(query["past_days"]))
        end = today + pd.Timedelta(days=int(query["forecast_days"]))
    times = pd.date_range(start, end, freq="h", inclusive="left", unit="s")
    rows = weather.reindex(times, columns=list(VARIABLES.values()))
    rows["out_temp"] += TEMPERATURE_BIAS_C
    rows["out_rh"] = (rows["out_rh"] + RH_BIAS).clip(1, 100)
    # Open-Meteo's radiation is the mean of the preceding hour.
    rows["out_radiation"] = RADIATION_FACTOR * rows["out_radiation"].rolling(2, min_periods=1).mean()
    rows = rows.round(1).astype(object).where(rows.notna(), None)
    hourly = {name: rows[column].tolist() for name, column in VARIABLES.items()}
    return {"timezone": ZONE, "hourly": {"time": times.tz_localize(ZONE).astype("int64").tolist(), **hourly}}


@contextmanager
def serve_weather(weather: pd.DataFrame):
    """Yield the URL of a mock that serves `weather`, with an empty cache."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(build_response(weather, dict(parse_qsl(urlsplit(self.path).query)))).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, tempfile.TemporaryDirectory() as cache_directory:
        os.environ.update(CLOCHE_CACHE=cache_directory, NO_PROXY="*", no_proxy="*")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1/forecast"
        server.shutdown()


def measure_site(week, site, model_name: str, past_error_c: float) -> None:
    indoor, past = site.log.drop(columns=site.weather_columns), site._hourly_weather.copy()
    noise = np.random.default_rng(0).standard_normal(len(past))
    past["out_temp"] += past_error_c * lfilter([np.sqrt(1 - ERROR_CORRELATION**2)], [1, -ERROR_CORRELATION], noise)

    def build_weather(origin: int) -> pd.DataFrame:
        future = week.weather(site, origin).iloc[1:]
        return pd.concat([past[past.index < future.index[0]], future])

    def create_site(url: str) -> Site:
        return Site(Location.parse(LOCATION), create_client(url=url))

    with serve_weather(past) as url:
        training_log = create_site(url).prepare_training_log(indoor.iloc[: len(indoor) // 2])
    model = cloche.train(training_log, model_name, horizon="7d")

    def forecast_extremes(origin: int) -> np.ndarray:
        with serve_weather(build_weather(origin)) as url:
            inputs = create_site(url).prepare_forecast(indoor.iloc[: origin + 1], pd.Timedelta(days=7), model)
        assert inputs.weather is not None
        paths = model.forecast(inputs.log, inputs.weather).paths(400)["air_temp"]
        return np.moveaxis(np.quantile(week.extremes(paths), [0.1, 0.5, 0.9], axis=-1), 0, -1)

    fetched, probe = week.score(site, forecast_extremes), week.run_cloche(site, model=model_name)
    for index, extreme in enumerate(fetched["extreme"]):
        print(
            f"{site.name:15} {extreme:4}  MAE {fetched.mae[index]:.2f} °C fetched, {probe.mae[index]:.2f} °C with the "
            f"probe, ratio {fetched.mae[index] / probe.mae[index]:.3f}; coverage {fetched.coverage[index]:.2f}, "
            f"{probe.coverage[index]:.2f}",
            flush=True,
        )

    origin = week.origins(site)[0]
    shift = pd.Timestamp.now(ZONE).tz_localize(None).normalize() - indoor.index[origin].normalize()
    with serve_weather(build_weather(origin).shift(freq=shift)) as url, tempfile.TemporaryDirectory() as directory:
        indoor.iloc[: origin + 1].shift(freq=shift).to_csv(Path(directory, "log.csv"))
        command = f"forecast log.csv --location {LOCATION} --horizon 7d --crop tomato -o week.html --model {model_name}"
        environment = os.environ | {"CLOCHE_WEATHER_URL": url}
        arguments = [sys.executable, "-m", "cloche", *command.split()]
        subprocess.run(arguments, cwd=directory, env=environment, check=True, stdout=subprocess.DEVNULL)
        page = Path(directory, "week.html").read_text(encoding="utf-8")
    assert "with a weather forecast" in page
    assert "Weather data by Open-Meteo.com" in page
    print(f"{site.name:15} cloche {command}: {len(page) // 1000} kB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="has week.py, trial.py and sites/")
    parser.add_argument("--model", default="local")
    parser.add_argument("--site", action="append", help=f"by default {' and '.join(SITES)}")
    parser.add_argument("--past-error", type=float, default=0, help="a drifting error of the past temperature, in °C")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.directory))
    import week

    for site in week.sites_in(arguments.directory):
        if site.name in (arguments.site or SITES):
            measure_site(week, site, arguments.model, arguments.past_error)


if __name__ == "__main__":
    main()
