"""Crashes, a full disk, stopping, backups and the schema's versions."""

import itertools
import os
import random
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import pandas as pd
import psutil
import pytest

import cloche
from cloche.service.store import database
from tests.service.helpers import convert_to_records, wait_until
from tests.service.server import PYTHON_COMMAND

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits and namespaces")
SCHEMA_1_ROWS = Path(__file__).with_name("schema_1.sql")


def build_batch(batch_index, size=50):
    return [
        {"time": 1_700_000_000 + 600 * index, "count": index}
        for index in range(batch_index * size, (batch_index + 1) * size)
    ]


def get_stored_counts(client):
    return [row["count"] for row in client.get("/api/houses/meter/readings").json()]


def is_training(server):
    """Return whether a training worker, the only process with niceness 19, has a job."""
    has_pending_job = 'cloche_jobs_waiting{job="training"} 0.0' not in server.client.get("/metrics").text
    return has_pending_job and any(
        child.nice() == 19 for child in psutil.Process(server.process.pid).children(recursive=True)
    )


@linux_only
def test_twenty_kills_lose_no_acknowledged_reading_and_corrupt_no_model(start_server, log, tmp_path):
    rng, batch_indices, acknowledged = random.Random(0), itertools.count(), set()
    history, model_count = convert_to_records(log[["air_temp"]].iloc[:450]), 0

    def post_batches(server, first_acknowledgement):
        with server.create_client() as client, suppress(httpx.TransportError):
            for batch_index in batch_indices:
                client.post("/api/houses/meter/readings", json=build_batch(batch_index)).raise_for_status()
                acknowledged.add(batch_index)
                first_acknowledgement.set()

    for kill_index in range(20):
        # Every fourth kill comes during a queue of trainings, some of them stored and some not.
        during_training, first_acknowledgement = kill_index % 4 == 0, threading.Event()
        # The others come so early that a fork server would outlive them until it had finished its imports.
        server = start_server('model = "yesterday"', **{} if during_training else {"preloaded_modules": ()})
        if during_training:
            for house in range(12):
                server.client.post(f"/api/houses/{kill_index}-{house}/readings", json=history).raise_for_status()
            wait_until(lambda: "cloche_trainings_total{" in server.client.get("/metrics").text)  # noqa: B023
        with ThreadPoolExecutor(2) as executor:
            futures = [executor.submit(post_batches, server, first_acknowledgement) for _ in range(2)]
            first_acknowledgement.wait(60)
            time.sleep(rng.uniform(0, 0.05 if during_training else 0.2))
            workers = psutil.Process(server.process.pid).children(recursive=True)
            server.process.kill()
            server.process.wait()
        assert [future.result() for future in futures] == [None, None]
        wait_until(lambda: not any(map(is_alive, workers)))  # noqa: B023

        # Inspecting a copy leaves the recovery to the next start.
        shutil.copytree(tmp_path / "data", tmp_path / "copy", dirs_exist_ok=True)
        with closing(sqlite3.connect(tmp_path / "copy" / "cloche.db")) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            files = db.execute("SELECT file FROM models").fetchall()
            assert db.execute("SELECT count(DISTINCT house) FROM trainings").fetchone() == (len(files),)
        assert len(files) >= model_count + during_training
        for (file,) in files if during_training else []:
            assert cloche.Model.from_bytes(file).forecast(log.iloc[:450]).to_frame().notna().all(axis=None)
        model_count = len(files)

    server = start_server('model = "yesterday"')
    stored_counts = get_stored_counts(server.client)
    stored_batch_indices = {count // 50 for count in stored_counts}
    assert len(stored_counts) == 50 * len(stored_batch_indices)  # No batch was stored partially.
    assert stored_batch_indices >= acknowledged
    assert len(acknowledged) >= 20
    wait_until(
        lambda: all(
            server.get_forecast(f"{kill_index}-{house}") for kill_index in range(0, 20, 4) for house in range(12)
        )
    )


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(params=["a small disk", "a limit on file size"])
def server_with_small_disk(request, start_server, tmp_path):
    """A server that will run out of disk space, and the function that frees some."""
    if request.param == "a limit on file size":
        process = psutil.Process((server := start_server()).process.pid)
        process.rlimit(psutil.RLIMIT_FSIZE, (600_000, psutil.RLIM_INFINITY))
        return server, lambda: process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    unshare_command = ["unshare", "--map-root-user", "--mount"]
    probe_command = [*unshare_command, "mount", "-t", "tmpfs", "none", tmp_path]
    if not shutil.which("unshare") or subprocess.run(probe_command, capture_output=True).returncode:
        pytest.skip("this system lets no user mount a small disk")
    script = 'mount -t tmpfs -o size=4m none "$0" && head -c 3000000 /dev/zero > "$0/filler" && exec "$@"'
    server = start_server(command=[*unshare_command, "sh", "-c", script, tmp_path / "data", *PYTHON_COMMAND])
    return server, Path(f"/proc/{server.process.pid}/root{tmp_path}/data/filler").unlink


@linux_only
def test_full_disk_returns_507_and_stores_nothing(server_with_small_disk):
    server, free_space = server_with_small_disk
    for batch_index in range(100):
        if not (
            response := server.client.post("/api/houses/meter/readings", json=build_batch(batch_index, 2000))
        ).is_success:
            break
    assert (response.status_code, batch_index > 0) == (507, True)
    assert "free space" in response.json()["detail"]
    assert server.client.get("/healthz").status_code == 503
    assert "disk may be full" in server.client.get("/").text
    assert get_stored_counts(server.client) == list(range(2000 * batch_index))

    free_space()
    assert (
        server.client.post("/api/houses/meter/readings", json=build_batch(batch_index, 2000)).json()["changed"] == 2000
    )
    assert server.client.get("/healthz").status_code == 200
    assert get_stored_counts(server.client) == list(range(2000 * (batch_index + 1)))


@linux_only
def test_sigterm_during_training_exits_cleanly_and_online_backup_restores(start_server, log, tmp_path):
    server, data_directory = start_server(command=PYTHON_COMMAND), tmp_path / "data"
    server.client.post(
        "/api/houses/east/readings", json=(records := convert_to_records(log[["air_temp"]].iloc[:450].dropna()))
    )
    wait_until(lambda: is_training(server))
    with closing(sqlite3.connect(data_directory / "cloche.db")) as db:
        db.execute("VACUUM INTO ?", (str(tmp_path / "backup.db"),))
    workers = psutil.Process(server.process.pid).children(recursive=True)
    os.killpg(server.process.pid, signal.SIGTERM)  # As systemd does.
    assert server.process.wait(60) == 0
    wait_until(lambda: not any(map(is_alive, workers)))
    assert "failed" not in server.stderr_path.read_text()

    shutil.rmtree(data_directory)
    data_directory.mkdir()
    shutil.copy(tmp_path / "backup.db", data_directory / "cloche.db")
    assert start_server().client.get("/api/houses/east/readings").json() == records


def test_stalled_client_at_sigterm_is_disconnected_without_traceback(start_server):
    script = "import cloche.cli, cloche.service.web.app as app; app.SHUTDOWN_TIMEOUT_S = 1; cloche.cli.main()"
    server = start_server(command=[sys.executable, "-c", script])
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as connection:
        head = "POST /api/houses/east/readings HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
        connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert b"100 Continue" in connection.recv(100)
        assert server.stop() == 0
    assert "Traceback" not in server.stderr_path.read_text()


@pytest.fixture
def schema_1_database(tmp_path):
    """A database of schema 1. Every release must open it, so the SQL file is never edited."""
    (tmp_path / "data").mkdir()
    with closing(sqlite3.connect(path := tmp_path / "data" / "cloche.db")) as db:
        for script in (database.MIGRATIONS[0], SCHEMA_1_ROWS):
            db.executescript(script.read_text(encoding="utf-8"))
    return path


def test_schema_1_database_opens_and_forecasts(schema_1_database, start_harness):
    harness = start_harness(model="persistence", horizon="6h")
    # The model file has versions of its own, so the stored one is made here.
    times = pd.date_range(end="2025-03-04 00:00", periods=25, freq="3h", tz="Asia/Shanghai")
    model = cloche.train(pd.DataFrame({"air_temp": range(25)}, times, dtype=float), "persistence", "6h")
    harness.execute_sql("UPDATE models SET file = ?", model.to_bytes())
    house, record = harness.get_json(house="东棚"), harness.get_json("record", "东棚")
    assert (house["settings"]["crop"], house["settings"]["limits"], house["alerts"]) == (
        "tomato",
        {"cold": 12},
        ["cold"],
    )
    assert harness.get_json("readings", "东棚")[0] == {"time": "2025-03-01T00:00:00", "air_temp": 15}
    assert harness.get_json("forecast", "东棚")["start"] == harness.get_json("forecasts", "东棚")[0]["start"]
    assert harness.get_json("weather", "东棚")["source"] == "posted"
    assert [score["points"] for score in record["scores"]] == [2]
    assert harness.client.get("/houses/东棚").status_code == 200

    harness.post_and_run_jobs([{"time": "2025-03-04T12:00:00+08:00", "T1": 21}], "东棚")
    forecast = harness.get_json("forecast", "东棚")
    assert (forecast["start"], forecast["forecast"][0]["air_temp"]) == ("2025-03-04T12:00:00+08:00", 21)
    assert harness.get_json("record", "东棚")["trainings"] == record["trainings"]  # The stored model made it.


def test_migration_runs_once_and_atomically(schema_1_database, tmp_path, monkeypatch):
    def get_schema_state():
        with closing(sqlite3.connect(schema_1_database)) as db:
            table_count = db.execute("SELECT count(*) FROM sqlite_master WHERE name = 'added'").fetchone()[0]
            return db.execute("PRAGMA user_version").fetchone()[0], table_count

    version, script = len(database.MIGRATIONS), tmp_path / "next.sql"
    with monkeypatch.context() as patch:
        patch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, script])
        script.write_text("CREATE TABLE added (a); SELECT * FROM absent;")
        with pytest.raises(cloche.InputError, match="cannot be opened"):
            database.Database(schema_1_database.parent)
        assert get_schema_state() == (version, 0)
        script.write_text("CREATE TABLE added (a);")
        for _ in range(2):
            database.Database(schema_1_database.parent).close()
        assert get_schema_state() == (version + 1, 1)
    with pytest.raises(cloche.InputError, match="newer cloche"):
        database.Database(schema_1_database.parent)


def test_non_database_file_is_rejected_and_unchanged(tmp_path):
    (path := tmp_path / "cloche.db").write_text("notes " * 200)
    with pytest.raises(cloche.InputError, match="restore a backup"):
        database.Database(tmp_path)
    assert path.read_text() == "notes " * 200
