"""`cloche serve` with many houses, whose simulated logs have 10 fields every 10 minutes.

    python benchmarks/service.py ingest [--houses 200]
    python benchmarks/service.py rounds [--houses 1000] [--unheated] [--days 0] [--training-interval 1]

`ingest` posts 45 days to each house, and times alerts and uploads while the houses wait for their first training. It is
compared with the minimum work of such a store: decoding the same bodies and writing them to SQLite as durably, with no
HTTP.

`rounds` trains one house on 16 days, and stores a copy of its readings and model for every other. The service shares
nothing between the copies. A round lasts from the first house's new reading until all houses are forecast, and scores
one earlier forecast of each. With --days, that many days are then replayed, with one round each, for the memory.

The client shares the service's cores.
"""

import argparse
import itertools
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil

from cloche.climate.simulator import simulate

STEPS_PER_DAY, HISTORY_STEP_COUNT, BATCH_SIZE = 144, 45 * 144, 500
TRAINING_STEP_COUNT, ROUND_COUNT = 16 * 144, 2


class ServerProcess:
    def __init__(self, process, url, house_count, database_path):
        self.database_path = database_path
        self.process, self.url, self.house_ids = psutil.Process(process.pid), url, range(house_count)
        self.client = httpx.Client(base_url=url, timeout=120, trust_env=False)
        self.peak_mb = 0

    def post_readings(self, body, house_ids=None):
        for house in house_ids or self.house_ids:
            self.client.post(f"/api/houses/{house}/readings", content=body).raise_for_status()

    def get_metric(self, name):
        lines = self.client.get("/metrics").text.splitlines()
        assert all(line.endswith(" 0.0") for line in lines if line.startswith("cloche_jobs_failing"))
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def wait_for_jobs(self, job):
        while self.get_metric(f'cloche_jobs_waiting{{job="{job}"}}'):
            self.measure_memory_mb()
            time.sleep(0.25)

    def wait_for_forecasts(self, start):
        """Wait until every house has a forecast from `start`. Polling /metrics would cost as much as a house's job."""
        query = "SELECT count(*) FROM houses CROSS JOIN forecasts ON house = houses.id AND start = ?"
        with closing(sqlite3.connect(self.database_path)) as db:
            for poll_index in itertools.count(1):
                if db.execute(query, (start.timestamp(),)).fetchall() == [(len(self.house_ids),)]:
                    return
                if poll_index % 10 == 0:
                    self.measure_memory_mb()
                if poll_index % 600 == 0:
                    self.get_metric("cloche_houses")  # It raises if jobs fail.
                time.sleep(0.1)

    def list_processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def measure_cpu_time_s(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.list_processes())

    def measure_memory_mb(self):
        """Return the resident memory of all the service's processes. Shared pages count once per process."""
        total = sum(process.memory_info().rss for process in self.list_processes()) / 1e6
        self.peak_mb = max(self.peak_mb, total)
        return total


@contextmanager
def run_server(data_directory, house_count):
    stderr_path = data_directory / "notes"
    with stderr_path.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, "-m", "cloche", "serve", "--data", data_directory, "--port=0"], stderr=file
        )
    try:
        while not (url := re.search(r"http://\S+", stderr_path.read_text())):
            assert process.poll() is None, stderr_path.read_text()
            time.sleep(0.05)
        yield ServerProcess(process, url[0], house_count, data_directory / "cloche.db")
    finally:
        process.terminate()
        process.wait()


@contextmanager
def run_webhook():
    """Yield the Apprise URL of a loopback webhook, and the `time.perf_counter` at which each title first arrived."""
    arrival_times = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            title = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["title"]
            arrival_times.setdefault(title, time.perf_counter())
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as webhook:
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        yield f"json://127.0.0.1:{webhook.server_port}/", arrival_times
        webhook.shutdown()


def time_alerts(server, arrival_times, house_names):
    """Send each house a reading of frost, and return the seconds from the start of its request to the webhook."""
    start_times = {}
    for name in house_names:
        start_times[f"{name}: Cold (frost)"] = time.perf_counter()
        server.post_readings(json.dumps({"time": time.time(), "air_temp": -2}), [name])
    while not start_times.keys() <= arrival_times.keys():
        time.sleep(0.01)
    return [arrival_times[title] - start_time for title, start_time in start_times.items()]


def report_alert_latency(server, arrival_times):
    """The readings go to further houses, so that the others' logs stay as they are."""
    single_s = [time_alerts(server, arrival_times, [f"single-{index}"])[0] for index in range(20)]
    all_s = time_alerts(server, arrival_times, [f"all-{index}" for index in server.house_ids])
    training_count = server.get_metric('cloche_jobs_waiting{job="training"}')
    print(
        f"A reading of frost to the webhook, with {training_count:.0f} trainings due or running: "
        f"median {np.median(single_s):.2f} s, at most {max(single_s):.2f} s; "
        f"in {len(all_s)} houses at once, at most {max(all_s):.2f} s"
    )
    for name in [*(f"single-{index}" for index in range(20)), *(f"all-{index}" for index in server.house_ids)]:
        server.client.delete(f"/api/houses/{name}").raise_for_status()


def encode_body(rows):
    return rows.reset_index().to_json(orient="records", date_format="iso").encode()


def measure_sqlite_rate(data_directory, bodies, house_count=20):
    with closing(sqlite3.connect(data_directory / "bare.db")) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; "
            "CREATE TABLE readings (house, time, fields, PRIMARY KEY (house, time)) WITHOUT ROWID"
        )
        start_time = time.perf_counter()
        for house in range(house_count):
            for body in bodies:
                with db:
                    rows = [(house, row.pop("time"), json.dumps(row)) for row in json.loads(body)]
                    db.executemany("INSERT INTO readings VALUES (?, ?, ?)", rows)
        return house_count * HISTORY_STEP_COUNT / (time.perf_counter() - start_time)


def simulate_log(step_count):
    """Return `step_count` rows that end at the present."""
    log = simulate(step_count // STEPS_PER_DAY + 1).interpolate().round(2).iloc[:step_count]
    end = pd.Timestamp.now("UTC").floor("10min")
    return log.set_axis(pd.date_range(end=end, periods=step_count, freq="10min", name="time"))


def report_upload_latency(server, rows):
    durations_s = []
    for _ in range(5):
        time.sleep(1)
        response = server.client.post("/preview/upload", content=rows.to_csv()).raise_for_status()
        assert 'id="extent"' in response.text
        durations_s.append(response.elapsed.total_seconds())
    print(f"The preview of an upload of {len(rows)} rows: {', '.join(f'{value:.2f}' for value in durations_s)} s")


def run_ingest(data_directory, options, arrival_times):
    log = simulate_log(HISTORY_STEP_COUNT)
    bodies = [encode_body(log.iloc[index : index + BATCH_SIZE]) for index in range(0, len(log), BATCH_SIZE)]
    sqlite_rate = measure_sqlite_rate(data_directory, bodies)
    with run_server(data_directory, options.houses) as server:
        time.sleep(2)  # The workers' imports follow the server's own.
        report_upload_latency(server, log.iloc[:STEPS_PER_DAY])
        start_time = time.perf_counter()
        for house in server.house_ids:
            for body in bodies:
                server.post_readings(body, [house])
        rate = options.houses * len(log) / (time.perf_counter() - start_time)
        print(f"Ingest in batches of {BATCH_SIZE}, while houses train: {rate:,.0f} readings/s")
        print(f"Bare SQLite: {sqlite_rate:,.0f} readings/s; the service takes {sqlite_rate / rate:.1f} times as long")
        server.wait_for_jobs("forecast")
        report_alert_latency(server, arrival_times)


def store_trained_houses(data_directory, history, house_count):
    """Train the first house on `history`, and copy it. Each house gets forecasts that the timed rounds will score."""
    with run_server(data_directory, 1) as server:
        server.post_readings(encode_body(history))
        server.wait_for_forecasts(history.index[-1])
    with closing(sqlite3.connect(data_directory / "cloche.db")) as db, db:

        def list_columns(table, *excluded):
            return ", ".join(row[1] for row in db.execute(f"PRAGMA table_info({table})") if row[1] not in excluded)

        columns = list_columns("forecasts", "start")
        db.executemany(
            f"INSERT INTO forecasts (start, {columns}) "
            f"SELECT start - 600 * ?, {columns} FROM forecasts WHERE start = ?",
            [(STEPS_PER_DAY - index, history.index[-1].timestamp()) for index in range(ROUND_COUNT)],
        )
        db.execute("DELETE FROM forecasts WHERE start = ?", (history.index[-1].timestamp(),))
        columns = list_columns("houses", "id", "name")
        db.executemany(
            f"INSERT INTO houses (name, {columns}) SELECT ?, {columns} FROM houses WHERE id = 1",
            [(str(index),) for index in range(1, house_count)],
        )
        for table in ("readings", "sensors", "models", "trainings", "forecasts"):
            columns = list_columns(table, "id", "house")
            db.execute(
                f"INSERT INTO {table} (house, {columns}) SELECT houses.id, original.* FROM houses "
                f"CROSS JOIN (SELECT {columns} FROM {table} WHERE house = 1) AS original WHERE houses.id > 1"
            )


def time_forecast_round(server, label, start, body=None):
    start_time, start_cpu_time_s = time.perf_counter(), server.measure_cpu_time_s()
    if body is not None:
        server.post_readings(body)
    server.wait_for_forecasts(start)
    seconds, cpu_time_s = time.perf_counter() - start_time, server.measure_cpu_time_s() - start_cpu_time_s
    print(
        f"{label}: {seconds:.1f} s; {1000 * cpu_time_s / len(server.house_ids):.0f} ms of CPU time a house; "
        f"{server.measure_memory_mb():.0f} MB"
    )


def time_reads(server, replay_future):
    latencies_ms = []
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        while not replay_future.done():
            start_time = time.perf_counter()
            client.get(f"/api/houses/{len(latencies_ms) % len(server.house_ids)}/forecast").raise_for_status()
            latencies_ms.append(1000 * (time.perf_counter() - start_time))
            time.sleep(0.005)
    return latencies_ms


def replay_day(server, rows, waits_for_training):
    """Post a day of readings. Days pass faster here than all houses can retrain, so at most one training is awaited."""
    training_count = server.get_metric("cloche_trainings_total")
    server.post_readings(encode_body(rows))
    server.wait_for_forecasts(rows.index[-1])
    while waits_for_training and server.get_metric("cloche_trainings_total") == training_count:
        server.measure_memory_mb()
        time.sleep(2)


def replay_days(server, log, training_interval):
    memory_by_day_mb = []
    with ThreadPoolExecutor(1) as executor:
        for day, index in enumerate(range(0, len(log), STEPS_PER_DAY)):
            rows = log.iloc[index : index + STEPS_PER_DAY]
            replay = executor.submit(replay_day, server, rows, waits_for_training=day % training_interval == 0)
            if day == 1:
                latencies_ms = time_reads(server, replay)
                median, p99 = np.percentile(latencies_ms, [50, 99])
                print(
                    f"{len(latencies_ms):,} reads amid ingest, forecasts and training: "
                    f"median {median:.1f} ms, 99th percentile {p99:.1f} ms"
                )
            replay.result()
            memory_by_day_mb.append(server.measure_memory_mb())
    counts = (server.get_metric(f"cloche_{kind}_total") for kind in ("forecasts", "trainings"))
    print("{} days replayed, with {:,.0f} forecasts and {:.0f} trainings".format(len(memory_by_day_mb), *counts))
    print(f"Memory by day, MB: {' '.join(f'{mb:.0f}' for mb in memory_by_day_mb)}; peak {server.peak_mb:.0f}")


def run_rounds(data_directory, options, _arrival_times):
    replay_index = TRAINING_STEP_COUNT + ROUND_COUNT
    log = simulate_log(replay_index + options.days * STEPS_PER_DAY)
    log = log.drop(columns="pipe_temp") if options.unheated else log
    store_trained_houses(data_directory, log.iloc[:TRAINING_STEP_COUNT], options.houses)
    print(f"{options.houses:,} houses {'without' if options.unheated else 'with'} heating readings, all copies of one")
    with run_server(data_directory, options.houses) as server:
        time_forecast_round(server, "The first round after a start", log.index[TRAINING_STEP_COUNT - 1])
        for index in range(TRAINING_STEP_COUNT, replay_index):
            time_forecast_round(server, "A round", log.index[index], encode_body(log.iloc[[index]]))
        if options.days:
            replay_days(server, log.iloc[replay_index:], options.training_interval)
    print(f"Database: {(data_directory / 'cloche.db').stat().st_size / 1e6:,.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for name, run, house_count in (("ingest", run_ingest, 200), ("rounds", run_rounds, 1000)):
        command = commands.add_parser(name)
        command.add_argument("--houses", type=int, default=house_count)
        command.set_defaults(run=run)
    command.add_argument("--unheated", action="store_true", help="Omit pipe_temp, and so the physical model.")
    command.add_argument("--days", type=int, default=0)
    command.add_argument("--training-interval", type=int, default=1, help="Await a training every this many days.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, run_webhook() as (webhook_url, arrival_times):
        (data_directory := Path(name)).joinpath("cloche.toml").write_text(f'[alerts]\nurls = ["{webhook_url}"]')
        options.run(data_directory, options, arrival_times)


if __name__ == "__main__":
    main()
