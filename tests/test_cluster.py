"""A real Dask scheduler and two worker processes, started as the manual describes."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from typer.testing import CliRunner

import cloche
from cloche import cluster, parallel
from cloche.cli.app import app
from cloche.models.published.lstm_search import LstmSearch
from cloche.networks.data import Dataset
from cloche.networks.population import Population
from cloche.swarm import Dimension

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

X = np.random.default_rng(0).random((160, 2, 3))
Y = X[:, 0, :1] * X[:, 1, 1:2]
SPACE = {
    "hidden": Dimension(2, 16, integer=True),
    "learning_rate": Dimension(1e-4, 1e-2),
    "epochs": Dimension(20, 60, integer=True),
}


@contextmanager
def start_dask(*arguments, **environment):
    command = [sys.executable, "-m", "dask", *map(str, arguments), "--host=127.0.0.1", "--no-dashboard"]
    command.append("--dashboard-address=127.0.0.1:0")
    process = subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def start_scheduler(directory):
    scheduler_file = directory / "scheduler.json"
    with (
        start_dask("scheduler", "--port=0", "--scheduler-file", scheduler_file) as process,
        Client(scheduler_file=str(scheduler_file), set_as_default=False, timeout=60) as client,
    ):
        yield process, client


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dask")
    with start_scheduler(directory) as (_, client):
        options = ["--nworkers=2", "--nthreads=1", "--local-directory", directory]
        with start_dask("worker", client.scheduler.address, *options, PJRT_NPROC="1"):
            yield client


@pytest.fixture
def address(client):
    client.wait_for_workers(2, timeout=120)
    return client.scheduler.address


def count_executed_tasks(client):
    """Return the number of tasks that each worker has run."""
    return pd.Series(client.run(lambda dask_worker: dask_worker.state.executed_count))


def run_search(cache_directory):
    """Run a search. It needs an empty `cache_directory`, or it would resume an earlier one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLOCHE_CACHE", str(cache_directory))
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        datasets = Dataset(X[:100], Y[:100]), Dataset(X[100:], Y[100:])
        return LstmSearch(population=6, iterations=4, space=SPACE).run(*datasets)


@pytest.fixture(scope="module")
def local_result(tmp_path_factory):
    return run_search(tmp_path_factory.mktemp("cache"))


def run_cli(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False).stdout


def test_search_result_matches_the_local_one(client, address, local_result, tmp_path):
    before = count_executed_tasks(client)
    with cloche.on_cluster(address):
        assert run_search(tmp_path) == local_result
    assert (count_executed_tasks(client) > before).all()


def test_search_survives_a_worker_killed_with_pending_tasks(client, address, local_result, tmp_path, monkeypatch):
    worker, pid = client.run(os.getpid).popitem()
    original_fit, iterations, lost_tasks = Population.fit, [], []

    def fit_and_kill_worker(self, trials):
        iterations.append(trials)
        if len(iterations) == 2:
            os.kill(pid, signal.SIGSTOP)  # So that it cannot finish its tasks before it is killed.
        for result in original_fit(self, trials):
            if len(iterations) == 2 and not lost_tasks:
                lost_tasks.append(client.processing()[worker])
                os.kill(pid, signal.SIGKILL)
            yield result

    monkeypatch.setattr(Population, "fit", fit_and_kill_worker)
    with cloche.on_cluster(address):
        assert run_search(tmp_path) == local_result
    assert lost_tasks[0]
    assert worker not in client.nthreads()


def test_comparison_scores_match_the_local_ones(client, address, log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    log[["air_temp"]].iloc[: 8 * 144].to_csv("log.csv")
    command = ["compare", "log.csv", "--model=local", "--horizon=2h", "--starts=8", "--folds=2"]
    before = count_executed_tasks(client).sum()
    run_cli(*command, "-o", "local.csv")
    run_cli(*command, "-o", "remote.csv", "--cluster", address)
    assert count_executed_tasks(client).sum() == before + 2
    local, remote = (pd.read_csv(name).filter(regex="(?<!seconds)$") for name in ("local.csv", "remote.csv"))
    pd.testing.assert_frame_equal(remote, local, atol=2e-4)


def test_directory_training_needs_no_shared_file_system(client, address, log, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)  # The workers have another working directory.
    (tmp_path / "houses").mkdir()
    log[["air_temp"]].to_csv("houses/east.csv")
    log[["air_temp"]].assign(co2=log["co2"].iloc[:30]).to_csv("houses/west.csv")
    before = count_executed_tasks(client).sum()
    with caplog.at_level(logging.INFO, "cloche"):
        run_cli("train", "houses", "--model=yesterday", "-o", "models", "--cluster", address)
    assert count_executed_tasks(client).sum() == before + 2
    expected = cloche.train(cloche.read("houses/east.csv"), "yesterday")
    pd.testing.assert_frame_equal(cloche.load("models/east.cloche").record, expected.record)
    assert "co2 has too few readings" in caplog.text


def test_items_are_sent_unchanged_and_errors_propagate(address):
    with cloche.on_cluster(address):
        assert parallel.map_ordered(list, [(abs, -1), (len, "ab")]) == [[abs, -1], [len, "ab"]]
        with pytest.raises(ValueError, match="warm"):
            parallel.map_ordered(float, ["1", "warm"])


def test_workers_with_another_version_are_rejected(address, monkeypatch):
    monkeypatch.setattr(cluster, "_get_local_version", lambda: "99")
    with pytest.raises(cloche.InputError, match="Install cloche 99 on every worker"), cloche.on_cluster(address):
        pass


def test_lost_scheduler_ends_the_wait_for_workers(tmp_path, caplog):
    with (
        start_scheduler(tmp_path) as (process, client),
        pytest.raises(cloche.InputError, match="was lost"),
        cloche.on_cluster(client.scheduler.address, timeout=3),
    ):
        client.close()
        threading.Timer(0.5, process.kill).start()
        parallel.map_ordered(abs, [1, 2])
    assert "no workers yet" in caplog.text


def test_connection_failure_names_the_address():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"
        with pytest.raises(cloche.InputError, match=f"answered at {address}"), cloche.on_cluster(address, timeout=0.3):
            pass


@pytest.mark.parametrize("text", ["", "tcp://", "tcp://127.0.0.1:port"])
def test_invalid_address_is_rejected(text):
    with pytest.raises(cloche.InputError, match="Write it like"), cloche.on_cluster(text):
        pass
