"""`cloche serve` in a process of its own."""

import multiprocessing
import multiprocessing.forkserver
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import httpx

import cloche.cli
from cloche.service.jobs import worker
from tests.service.helpers import wait_until

PYTHON_COMMAND = [sys.executable, "-c", "from cloche.cli import main; main()"]
HAS_FORK_SERVER = sys.platform == "linux"


def start_fork_server():
    """Import the service once, so that each `ForkedCommand` saves the two seconds that this takes."""
    if HAS_FORK_SERVER:
        modules = ["__main__", __name__, "cloche.cli.app", "cloche.service.web.app", *worker.PRELOADED_MODULES]
        multiprocessing.set_forkserver_preload(modules)
        multiprocessing.forkserver.ensure_running()


def run_command(arguments, environment, stderr_path, preloaded_modules):
    worker.PRELOADED_MODULES = preloaded_modules
    os.setsid()
    os.dup2(os.open(stderr_path, os.O_WRONLY | os.O_APPEND), 2)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = map(str, arguments)
    cloche.cli.main()


class ForkedCommand:
    """`cloche ARGUMENTS` in a new session, with the part of `subprocess.Popen`'s interface that the tests use."""

    def __init__(self, arguments, stderr_path, preloaded_modules):
        context = multiprocessing.get_context("forkserver")
        self._process = context.Process(
            target=run_command, args=(arguments, dict(os.environ), stderr_path, preloaded_modules)
        )
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def send_signal(self, signal_number):
        os.kill(self.pid, signal_number)

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self._process.exitcode is not None, f"The process did not exit within {timeout} s."
        return self._process.exitcode


class ServerProcess:
    """`cloche serve` on a free loopback port. With `command`, that starts it in place of a fork."""

    def __init__(self, data_directory, stderr_path, command=None, preloaded_modules=worker.PRELOADED_MODULES):
        self.stderr_path = stderr_path
        arguments = ["serve", "--data", data_directory, "--port", "0"]
        with stderr_path.open("w") as stderr:
            if command is None and HAS_FORK_SERVER:
                self.process = ForkedCommand(arguments, stderr_path, preloaded_modules)
            else:
                command = [*(command or PYTHON_COMMAND), *arguments]
                self.process = subprocess.Popen(command, stderr=stderr, start_new_session=True)

        def find_url():
            assert self.process.poll() is None, stderr_path.read_text()
            return re.search(r"http://127\S+", stderr_path.read_text())

        self.url = wait_until(find_url)[0]
        self.client = self.create_client()

    def create_client(self):
        # Plain HTTP needs no certificates, and loading them takes longer than most requests.
        return httpx.Client(base_url=self.url, timeout=60, verify=False)

    def get_forecast(self, house="east"):
        response = self.client.get(f"/api/houses/{house}/forecast")
        return response.json() if response.status_code == 200 else None

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def close(self):
        self.client.close()
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
