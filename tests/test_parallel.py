import logging
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import loky
import pytest

from cloche import InputError, parallel
from cloche.messages import Message

needs_two_cores = pytest.mark.skipif(loky.cpu_count() < 2, reason="with one core, items run in the calling process")


def start_script(tmp_path, text):
    (tmp_path / "script.py").write_text(text)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, tmp_path / "script.py"], start_new_session=True, **pipes)


def test_results_keep_their_order():
    assert parallel.map_ordered(abs, [-3, 1, -2]) == [3, 1, 2]
    assert parallel.map_ordered(abs, []) == []


def test_an_error_is_raised_and_later_work_still_runs():
    with pytest.raises(ValueError, match="warm"):
        parallel.map_ordered(float, ["1", "warm", "3"])
    assert parallel.map_ordered(float, ["1", "2"]) == [1, 2]


def test_results_come_as_they_finish_from_any_executor():
    with ThreadPoolExecutor(2) as threads, parallel.use_executor(threads):
        assert [index for index, _ in parallel.map_unordered(time.sleep, [0.5, 0])] == [1, 0]


def test_other_items_continue_after_a_failure():
    outcomes = dict(parallel.map_with_errors(float, ["1", "warm", "3"]))
    assert (outcomes[0], type(outcomes[1]), outcomes[2]) == (1, ValueError, 3)


def test_what_an_item_logs_is_logged_here_once(caplog):
    with caplog.at_level(logging.INFO, "cloche"):
        parallel.map_ordered(logging.getLogger("cloche.logs").info, ["100 % humid", "dry"])
    assert sorted(caplog.record_tuples) == [("cloche.logs", logging.INFO, text) for text in ("100 % humid", "dry")]


@needs_two_cores
def test_a_worker_that_dies_gives_a_message_and_later_work_still_runs():
    with pytest.raises(InputError, match="lack of memory"):
        parallel.map_ordered(os._exit, [1, 1])
    assert parallel.map_ordered(abs, [-1, -2]) == [1, 2]


@needs_two_cores
def test_a_script_needs_no_main_guard_and_nested_maps_run_in_the_worker(tmp_path):
    text = """
import os
from cloche import parallel

def get_pid(_):
    return os.getpid()

def map_nested(_):
    return os.getpid(), parallel.map_ordered(get_pid, [0, 1])

print("started")
print(all(pid != os.getpid() and pids == [pid, pid] for pid, pids in parallel.map_ordered(map_nested, [0, 1, 2])))
"""
    assert start_script(tmp_path, text).communicate(timeout=120) == ("started\nTrue\n", "")


@needs_two_cores
def test_workers_keep_to_their_cores_where_a_gpu_is_chosen(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    text = """
from cloche import parallel

def get_backend(_):
    import jax
    return jax.default_backend()

print(*parallel.map_ordered(get_backend, [0, 1]))
"""
    assert start_script(tmp_path, text).communicate(timeout=120)[0] == "cpu cpu\n"


@needs_two_cores
@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_ends_the_workers_quietly(tmp_path):
    text = """
import signal, time
from cloche import parallel

signal.signal(signal.SIGINT, signal.default_int_handler)

def report_and_sleep(seconds):
    if seconds:
        print("working", flush=True)
    time.sleep(seconds)

try:
    parallel.map_ordered(report_and_sleep, [0, 600, 600, 600])
except KeyboardInterrupt:
    print("stopped")
"""
    process = start_script(tmp_path, text)
    assert process.stdout.readline() == process.stdout.readline() == "working\n"
    os.killpg(process.pid, signal.SIGINT)
    # The pipes close only once the workers, which share them, have exited too.
    stdout, stderr = process.communicate(timeout=60)
    assert stdout.endswith("stopped\n")
    assert stderr == ""


def test_a_message_from_a_worker_can_still_be_translated(caplog):
    messages = [Message("evaluate.target_not_scored", target=name) for name in ("co2", "air_rh")]
    parallel.map_ordered(logging.getLogger("cloche.evaluate").warning, messages)
    assert sorted(record.msg.format("zh")[:7] for record in caplog.records) == ["air_rh ", "co2 未参与"]
