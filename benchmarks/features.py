"""Every feature through each interface that has it: cold and warm, on 10 days, 100 days and 3 years, with peak memory.

    python benchmarks/features.py [PATTERN] [--days 10 100 1095] [--cpu] [--directory DIR]

PATTERN is a regular expression that picks rows, such as "cli forecast" or "python (train|study)". The logs are
simulated: ten-minute rows from a seed that nothing was tuned on. `auto` means `local`. The published methods and the
studies run with few epochs and small swarms, since the question here is how their cost grows.

Cold is a new process with an empty cache of compiled code. Warm is the same again: a second call in Python, a second
process on the command line, a second house over HTTP. Growth is the most that ten times the data costs, in time (cold
or warm) and in memory. The exit status is 1 if any is over twelve.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from service import encode_body, run_server

import cloche
from cloche import parallel
from cloche.climate.simulator import simulate

STEPS_PER_DAY, SEED, MAX_GROWTH = 144, 7411, 12
CHANGE, PRICE = "setpoint_heat=18@18:00-06:00", 0.08
HEATED_MODEL = "cloche.train(log, targets=['air_temp', 'air_rh', 'co2', 'heating'])"
SWARM = {"population": 4, "iterations": 2}
METHODS = {
    **{name: {"epochs": 2} for name in ("lstm", "gru", "lstm-gru", "bp")},
    **{name: {} for name in ("rbf", "elm", "fourier-elm")},
    "gwo-lstm": SWARM | {"epochs": 2, "hidden": 16},
    "woa-rbf": SWARM,
    "pso-bp": SWARM | {"epochs": 2},
    "chronos2": {},
}
STUDIES = {
    "gwo-lstm": SWARM | {"epochs": 2},
    "lstm-gru": {"epochs": 1},
    "woa-rbf": SWARM,
    "fourier-elm": {},
    "pso-bp": SWARM | {"epochs": 20},
}


def format_settings(settings):
    return " ".join(f"--set {key}={value}" for key, value in settings.items())


# Each feature as a Python statement, and as a command.
FEATURES = {
    "pandas alone": ("pd.read_csv('log.csv', parse_dates=['time'])", None),
    "help": (None, "--help"),
    "demo": (None, "demo --no-open"),
    "read": ("cloche.read('log.csv')", "inspect log.csv"),
    "read page": (None, "inspect log.csv -o out.html"),
    "train": ("cloche.train(log)", "train log.csv -o out.cloche"),
    "train directory": ("cloche.train_folder('houses', 'models')", "train houses -o models"),
    "forecast": ("cloche.train(log).forecast(log).to_frame()", "forecast log.csv -o out.csv"),
    "saved forecast": (
        "cloche.load('house.cloche').forecast(log).to_frame()",
        "forecast log.csv --model house.cloche -o out.csv",
    ),
    "saved page": (
        "from cloche.report.briefing import brief; brief(cloche.load('house.cloche'), log).to_html('en')",
        "forecast log.csv --model house.cloche -o out.html",
    ),
    "week": ("cloche.train(log, horizon='7d').forecast(log).to_frame()", "forecast log.csv --horizon 7d -o out.csv"),
    "what-if": (
        f"[forecast.to_frame() for forecast in "
        f"{HEATED_MODEL}.forecast_plans(log, [None, cloche.edit_plan(log, [{CHANGE!r}])])]",
        f"forecast log.csv --change {CHANGE} --price {PRICE} -o out.csv",
    ),
    "advice": (f"cloche.advise({HEATED_MODEL}, log, price={PRICE})", f"advise log.csv --price {PRICE} -o out.csv"),
    "compare": ("cloche.compare(log)", "compare log.csv -o out.html"),
    "estimate": ("cloche.virtual_sensor(log, 'air_temp')", "estimate log.csv -o out.csv"),
    **{
        f"method {name}": (
            f"cloche.train(log, {name!r}, **{settings}).forecast(log)",
            f"forecast log.csv --model {name} {format_settings(settings)}",
        )
        for name, settings in METHODS.items()
    },
    **{
        f"study {name}": (
            f"cloche.study({name!r}, log, **{settings})",
            f"study {name} log.csv {format_settings(settings)}",
        )
        for name, settings in STUDIES.items()
    },
}
WITHOUT_A_LOG = ("help", "demo")

# Finished candidates are forgotten between runs, or a search would resume instead of running.
TIMING_SCRIPT = """
import json, shutil, time
import pandas as pd
import cloche

log, seconds = pd.read_parquet("log.parquet"), []
for _ in range(2):
    shutil.rmtree("cache/searches", ignore_errors=True)
    start_time = time.{clock}()
    {statement}
    seconds.append(time.{clock}() - start_time)
print(json.dumps(seconds))
"""


def prepare_directories(root, sizes):
    """Create a directory for each length of log. The shorter logs are the ends of the longest."""
    directories = {days: root / str(days) for days in sizes}
    if missing := [days for days, directory in directories.items() if not (directory / "house.cloche").exists()]:
        start = pd.Timestamp.now().normalize() - pd.Timedelta(days=max(missing))
        longest_log = simulate(max(missing), SEED, str(start))
    for days in missing:
        directory, log = directories[days], longest_log.tail(days * STEPS_PER_DAY)
        (directory / "houses").mkdir(parents=True, exist_ok=True)
        log.to_parquet(directory / "log.parquet")
        for name in ("log.csv", "houses/east.csv", "houses/west.csv"):
            log.to_csv(directory / name)
        cloche.train(cloche.read(directory / "log.csv")).save(directory / "house.cloche")
    return directories


@contextmanager
def sample_memory():
    """Yield a list that fills with the resident megabytes of all child processes together."""
    samples, done = [0], threading.Event()

    def poll_children():
        while not done.wait(0.02):
            with suppress(psutil.Error):
                children = psutil.Process().children(recursive=True)  # Finding them costs far more than a reading.
                for _ in range(10 if children else 0):
                    samples.append(sum(child.memory_info().rss for child in children) / 1e6)
                    done.wait(0.02)

    sampler = threading.Thread(target=poll_children)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def run_python(directory, *arguments):
    environment = os.environ | {"CLOCHE_CACHE": str(directory / "cache")}
    process = subprocess.run(
        [sys.executable, *arguments], cwd=directory, env=environment, capture_output=True, text=True
    )
    if process.returncode:
        sys.exit(process.stderr)
    return process.stdout


def time_python(directory, statement, cpu):
    program = TIMING_SCRIPT.format(statement=statement, clock="process_time" if cpu else "perf_counter")
    return json.loads(run_python(directory, "-c", program))


def time_command(directory, command, cpu):
    clock = (lambda: os.times().children_user + os.times().children_system) if cpu else time.perf_counter
    seconds = []
    for _ in range(2):
        shutil.rmtree(directory / "cache" / "searches", ignore_errors=True)
        start_time = clock()
        run_python(directory, "-m", "cloche", *shlex.split(command))
        seconds.append(clock() - start_time)
    return seconds


def time_http(directory):
    """Return each route's feature, seconds and memory. `train`, `advice` and `week` include the wait for their jobs."""
    log = pd.read_parquet(directory / "log.parquet")
    # The service withholds advice if the last reading is old.
    log.index = pd.date_range(end=pd.Timestamp.now("UTC").floor("10min"), periods=len(log), freq="10min", name="time")
    text, batch_size = log.to_csv().encode(), 10 * STEPS_PER_DAY
    bodies = [encode_body(log.iloc[first : first + batch_size]) for first in range(0, len(log), batch_size)]
    with tempfile.TemporaryDirectory() as data, run_server(Path(data), 0) as server:

        def send_request(method, path, content=None, json=None):
            return server.client.request(method, path, content=content, json=json).raise_for_status()

        def wait_for_jobs(_):
            for job in ("forecast", "training", "forecast", "advice"):
                server.wait_for_jobs(job)

        def change_settings_and_get(house, settings, route):
            send_request("PATCH", f"/api/houses/{house}", json=settings)
            wait_for_jobs(house)
            return send_request("GET", f"/api/houses/{house}/{route}").json()

        def get_advice(house):
            advice = change_settings_and_get(house, {"advice": True, "price": PRICE}, "advice")
            assert advice["status"] != "withheld", advice

        def get_week(house):
            assert change_settings_and_get(house, {"advice": False, "horizon": "7d"}, "forecast")["days"]

        steps = {
            "read": lambda house: send_request("POST", f"/api/houses/{house}/upload", text),
            "train": wait_for_jobs,
            "saved forecast": lambda house: send_request("GET", f"/api/houses/{house}/forecast"),
            "saved page": lambda house: send_request("GET", f"/houses/{house}"),
            "what-if": lambda house: send_request("POST", f"/api/houses/{house}/what-if", json={"changes": [CHANGE]}),
            "advice": get_advice,
            "week": get_week,
            "export": lambda house: send_request("GET", f"/api/houses/{house}/readings?format=csv"),
            "post": lambda house: [
                send_request("POST", f"/api/houses/{house}-posted/readings", body) for body in bodies
            ],
        }
        results = {name: ([], []) for name in steps}
        for house in ("east", "west"):
            wait_for_jobs(house)
            for name, step in steps.items():
                with sample_memory() as samples:
                    start_time = time.perf_counter()
                    step(house)
                    results[name][0].append(time.perf_counter() - start_time)
                results[name][1].append(max(*samples, server.measure_memory_mb()))
    return {f"http {name}": (*seconds, max(memory)) for name, (seconds, memory) in results.items()}


def run_measurements(directories, pattern, cpu):
    """Yield each row's name, and its cold seconds, warm seconds and megabytes by days of log."""
    for feature, statements in FEATURES.items():
        for interface, run, text in zip(("python", "cli"), (time_python, time_command), statements, strict=True):
            if text and re.search(pattern, name := f"{interface} {feature}"):
                row = {}
                for days, directory in list(directories.items())[: 1 if feature in WITHOUT_A_LOG else None]:
                    shutil.rmtree(directory / "cache", ignore_errors=True)
                    with sample_memory() as samples:
                        row[days] = (*run(directory, text, cpu), max(samples))
                yield name, row
    if re.search(pattern, "http") and not cpu:
        served = {days: time_http(directory) for days, directory in directories.items()}
        for name in next(iter(served.values())):
            yield name, {days: rows[name] for days, rows in served.items()}


def compute_growth(row):
    """Return the worst factor in time and in memory between neighbouring sizes, scaled to ten times the data."""
    powers = np.diff(np.log10(list(row.values())), axis=0) / np.diff(np.log10(list(row)))[:, None]
    cold, warm, memory = 10 ** powers.max(axis=0)
    return max(cold, warm), memory


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="the rows to run; the HTTP ones go together, as http")
    parser.add_argument("--days", type=int, nargs="+", default=[10, 100, 1095])
    parser.add_argument("--cpu", action="store_true", help="count CPU seconds with no workers, for a busy machine")
    parser.add_argument("--directory", type=Path, help="keep the logs and their models here, for the next run")
    args = parser.parse_args()
    os.environ["CLOCHE_AUTO"] = "local"
    if args.cpu:
        os.environ.update(parallel.SINGLE_THREAD_ENVIRONMENT)
    too_steep = []
    with tempfile.TemporaryDirectory() as scratch:
        directories = prepare_directories(
            args.directory.resolve() if args.directory else Path(scratch), sorted(args.days)
        )
        headers = "".join(f"{f'{days} days: cold, warm s':>25}{'MB':>6}" for days in directories)
        print(f"{'':26}{headers}  growth: time, memory")
        for name, row in run_measurements(directories, args.pattern, args.cpu):
            cells = "".join(f"{cold:17.3f}{warm:8.3f}{memory:6.0f}" for cold, warm, memory in row.values())
            factors = compute_growth(row) if len(row) > 1 else ()
            print(f"{name:26}{cells}     ", *(f"{factor:7.1f}" for factor in factors), flush=True)
            too_steep += [name] * any(factor > MAX_GROWTH for factor in factors)
    if too_steep:
        sys.exit(f"Ten times the data costs over {MAX_GROWTH} times as much for: {', '.join(too_steep)}.")


if __name__ == "__main__":
    main()
