import multiprocessing.forkserver
import os
import threading
import time
from contextlib import closing

import psutil
import pytest

from cloche import InputError
from cloche.durations import parse_duration
from cloche.messages import Message
from cloche.retry import ExponentialBackoff
from cloche.service.errors import JobError
from cloche.service.jobs import scheduler as scheduler_module
from cloche.service.jobs.scheduler import JobScheduler
from cloche.service.jobs.worker import SingleUseWorker, Worker
from tests.service.helpers import wait_until


def test_worker_recovers_from_exception_and_crash_and_times_out():
    with closing(Worker(0, timeout_s=60)) as worker:
        with pytest.raises(JobError, match="ValueError"):
            worker.run_job(int, "x")
        with pytest.raises(JobError, match="exit code 3"):
            worker.run_job(os._exit, 3)
        assert worker.run_job(abs, -2) == 2
        with pytest.raises(InputError) as raised:
            worker.run_job(parse_duration, "soon")
        assert raised.value.message == Message("common.invalid_duration", value="'soon'")
    with pytest.raises(JobError, match="took over"):
        Worker(0, timeout_s=0.2).run_job(time.sleep, 600)


def test_single_use_worker_starts_in_advance_and_exits_after_each_job():
    other_processes = set(multiprocessing.active_children())
    with closing(SingleUseWorker(0, timeout_s=60)) as worker:
        worker.start()
        for _ in range(2):
            [process] = wait_until(lambda: set(multiprocessing.active_children()) - other_processes)
            assert worker.run_job(os.getpid) == process.pid
            assert not psutil.pid_exists(process.pid)
        with pytest.raises(JobError, match="exit code 3"):
            worker.run_job(os._exit, 3)
        assert worker.run_job(abs, -2) == 2
    assert set(multiprocessing.active_children()) <= other_processes


def test_worker_starts_without_a_fork_server(monkeypatch):
    def refuse_connection(_):
        raise FileNotFoundError

    monkeypatch.setattr(multiprocessing.forkserver, "connect_to_new_process", refuse_connection)
    with closing(Worker(0, timeout_s=60)) as worker:
        assert worker.run_job(os.getppid) == os.getpid()


def test_failing_job_is_retried_and_blocks_no_other_house(monkeypatch, caplog):
    monkeypatch.setattr(scheduler_module, "BACKOFF", ExponentialBackoff(0.01, 600))
    called_ids, failing_ids = [], {1}

    def run_job(worker, house_id):
        called_ids.append(house_id)
        if house_id in failing_ids:
            raise InputError("No good.")

    scheduler = JobScheduler("forecast", run_job, [Worker(0, 1)], {1: "East"}.get)
    for house_id in (1, 2, 2, 3):
        scheduler.schedule_job(house_id)
    scheduler.start()
    wait_until(lambda: called_ids.count(1) >= 3)
    assert (called_ids[:3], called_ids.count(2), scheduler.errors) == ([1, 2, 3], 1, {1: Message("No good.")})
    assert caplog.messages == ["East: the forecast failed. No good."]
    failing_ids.clear()
    wait_until(lambda: not scheduler.errors and not scheduler.pending_count)
    scheduler.stop()


def test_postponed_job_runs_after_others_and_within_max_postponement(monkeypatch):
    monkeypatch.setattr(scheduler_module, "MAX_POSTPONEMENT_S", 3600)
    called_ids = []
    scheduler = JobScheduler("training", lambda _, house_id: called_ids.append(house_id), [Worker(0, 1)], str)
    scheduler.postpone_job(1, 3600)
    for house_id in (1, 2):
        scheduler.schedule_job(house_id)
    scheduler.start()
    assert wait_until(lambda: list(called_ids)) == [2]
    monkeypatch.setattr(scheduler_module, "MAX_POSTPONEMENT_S", 0)
    scheduler.schedule_job(3)
    wait_until(lambda: called_ids == [2, 1, 3])
    scheduler.stop()


def test_house_returns_to_its_first_worker_unless_that_is_busy():
    calls, releases = [], {house_id: threading.Semaphore(0) for house_id in (1, 2, 3)}

    def run_job(worker, house_id):
        calls.append((house_id, worker))
        assert releases[house_id].acquire(timeout=60)

    def start_job(house_id):
        calls.clear()
        scheduler.schedule_job(house_id)
        return wait_until(lambda: list(calls))[0][1]

    def finish_job(house_id):
        releases[house_id].release()
        wait_until(lambda: not scheduler.is_pending(house_id))

    scheduler = JobScheduler("forecast", run_job, [Worker(0, 1), Worker(0, 1)], str)
    scheduler.start()
    first_worker, second_worker = start_job(1), start_job(2)
    finish_job(1)
    finish_job(2)
    assert start_job(1) is first_worker
    finish_job(1)
    assert (start_job(3), start_job(1)) == (first_worker, second_worker)
    finish_job(3)
    finish_job(1)
    assert start_job(1) is first_worker
    finish_job(1)
    scheduler.stop()
