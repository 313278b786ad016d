"""Worker processes. A job in one delays no request, and its crash or hang loses only that job."""

import gc
import importlib
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, cast, override

from cloche.errors import InputError
from cloche.messages import Message
from cloche.parallel import SINGLE_THREAD_ENVIRONMENT
from cloche.service.errors import JobError, StorageError

PRELOADED_MODULES = (
    "cloche.logs.reading",
    "cloche.models.local.method",
    "cloche.service.jobs.advice",
    "cloche.service.jobs.uploading",
)
"""With their imports, all that the usual jobs need. A fork server imports them once, and its workers share them."""

logger = logging.getLogger(__name__)


class Worker:
    """One process that runs one job at a time. It starts on first use, and again after it has died."""

    def __init__(self, niceness: int, timeout_s: float) -> None:
        self._niceness = niceness
        self._timeout_s = timeout_s
        self._process_and_pipe: tuple[BaseProcess, Connection] | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def run_job[T](self, job: Callable[..., T], *arguments: Any) -> T:
        """Return `job(*arguments)`. `InputError` and `StorageError` pass through; others become `JobError`."""
        process, pipe = self._ensure_started()
        try:
            pipe.send((job, arguments))
            if not pipe.poll(self._timeout_s):
                raise TimeoutError
            result, job_error = pipe.recv()
        except (EOFError, OSError) as error:
            process.kill()
            process.join()
            if isinstance(error, TimeoutError):
                raise JobError(Message("service.worker_timeout", timeout_s=self._timeout_s)) from None
            raise JobError(Message("service.worker_died", exit_code=process.exitcode)) from None
        if job_error is not None:
            raise job_error
        return cast(T, result)

    def close(self) -> None:
        """Kill the process. Workers write nothing, so this loses only the running job."""
        self._is_closed = True
        self._kill_process()

    def _kill_process(self) -> None:
        with self._lock:
            if self._process_and_pipe:
                process, _ = self._process_and_pipe
                process.kill()
                process.join()

    def _ensure_started(self) -> tuple[BaseProcess, Connection]:
        with self._lock:
            if self._is_closed:
                raise JobError(Message("service.stopping"))
            if self._process_and_pipe is None or not self._process_and_pipe[0].is_alive():
                try:
                    self._process_and_pipe = _start_process(None, self._niceness)
                except EOFError, OSError:  # A fork server needs a socket in a writable temporary directory.
                    self._process_and_pipe = _start_process("spawn", self._niceness)
            return self._process_and_pipe


class SingleUseWorker(Worker):
    """A worker whose process ends with each job, which releases its memory. The next process starts in advance."""

    def start(self) -> None:
        threading.Thread(target=self._start_unless_closed, name="worker-start", daemon=True).start()

    @override
    def run_job[T](self, job: Callable[..., T], *arguments: Any) -> T:
        try:
            return super().run_job(job, *arguments)
        finally:
            self._kill_process()
            self.start()

    def _start_unless_closed(self) -> None:
        with suppress(JobError, OSError):  # The next job tries again, and reports the error.
            self._ensure_started()


def _start_process(start_method: str | None, niceness: int) -> tuple[BaseProcess, Connection]:
    """`start_method` None is the platform's default: a fork server on Linux, and otherwise a new interpreter."""
    context: Any = multiprocessing.get_context(start_method)
    context.set_forkserver_preload(["__main__", *PRELOADED_MODULES])
    parent_pipe, child_pipe = context.Pipe()
    with child_pipe:
        process = context.Process(target=_serve_jobs, args=(child_pipe, niceness))
        process.start()
    return process, parent_pipe


def _serve_jobs(pipe: Connection, niceness: int) -> None:
    # Ctrl-C and systemd signal every process, but it is the service that stops its workers.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(niceness)
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # There is already one worker per core.
    # The reader's notes are shown on the dashboard, and would otherwise be logged at every step.
    logging.getLogger("cloche").setLevel(logging.ERROR)
    for module_name in PRELOADED_MODULES:
        importlib.import_module(module_name)
    gc.freeze()  # A collection would scan the imported objects, and copy the pages that they share with other workers.
    with suppress(EOFError, OSError):  # The service has exited.
        while True:
            pipe.send(_call_job(*pipe.recv()))


def _call_job[T](job: Callable[..., T], arguments: tuple[Any, ...]) -> tuple[T | None, Exception | None]:
    try:
        return job(*arguments), None
    except (InputError, StorageError) as error:
        return None, error
    except Exception as error:
        logger.exception(Message("service.job_raised", job=job.__name__))
        return None, JobError(Message("service.unexpected_error", error_type=type(error).__name__, reason=str(error)))


def _exit_with_parent() -> None:
    cast(BaseProcess, multiprocessing.parent_process()).join()
    os._exit(1)
