"""A parallel map: one function over many items, on the local cores or on a cluster.

The function must depend on its argument alone, so that an item gives the same result wherever it runs. Log records
from a worker process come back with the item's result, and are logged in the calling process.
"""

import logging
import os
import platform
import signal
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, NamedTuple

lazy import loky

from cloche.errors import InputError
from cloche.messages import Message

SINGLE_THREAD_ENVIRONMENT = {"JAX_PLATFORMS": "cpu"} | dict.fromkeys(
    ("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC"), "1"
)
"""A worker has one core, so its libraries start no threads. Workers that shared a GPU would exhaust its memory."""
IDLE_TIMEOUT_S = 30


class _LogEntry(NamedTuple):
    logger_name: str
    level: int
    message: Message | str


_executor: ContextVar[Executor | None] = ContextVar("executor", default=None)
_worker_log: ContextVar[list[_LogEntry] | None] = ContextVar("worker_log", default=None)
"""In a worker, what the running item has logged. None elsewhere."""


@contextmanager
def use_executor(executor: Executor) -> Iterator[None]:
    """Send the maps inside this block to `executor`, as `cloche.on_cluster` does for a Dask cluster."""
    token = _executor.set(executor)
    try:
        yield
    finally:
        _executor.reset(token)


def is_remote() -> bool:
    """Return whether maps go to the caller's executor, so that this machine's devices do not matter."""
    return _executor.get() is not None


def map_unordered[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[tuple[int, R]]:
    """Yield each item's index and result as it finishes. Items start in order.

    An item's exception is raised here. That, Ctrl-C or leaving the loop cancels the remaining items. The environment
    variable LOKY_MAX_CPU_COUNT limits the number of cores.
    """
    with closing(map_with_errors(function, items)) as outcomes:
        for index, outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
            yield index, outcome


def map_ordered[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return the results of `map_unordered` in the order of `items`."""
    results = dict(map_unordered(function, items))
    return [results[index] for index in range(len(items))]


def map_with_errors[T, R](function: Callable[[T], R], items: Sequence[T]) -> Generator[tuple[int, R | Exception]]:
    """Like `map_unordered`, but yield a failed item's exception and continue. A lost worker still raises."""
    executor = _executor.get()
    # A single item runs here, so that a map nested in it gets the workers. Inside a worker, the others are busy.
    if len(items) < 2 or _worker_log.get() is not None or (executor is None and loky.cpu_count() < 2):
        for index, item in enumerate(items):
            yield index, _catch_error(function, item)
    elif executor is not None:
        futures = _submit_items(executor, function, items)
        try:
            yield from _collect_results(futures)
        finally:
            for future in futures:
                future.cancel()
    else:
        # Unlike multiprocessing, loky neither forks JAX's threads nor runs the user's script again in each worker.
        pool = loky.get_reusable_executor(
            timeout=IDLE_TIMEOUT_S, initializer=_ignore_interrupts, env=SINGLE_THREAD_ENVIRONMENT
        )
        try:
            yield from _collect_results(_submit_items(pool, function, items))
        except loky.process_executor.TerminatedWorkerError as error:
            raise InputError("common.worker_terminated") from error
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise


def _submit_items[T](executor: Executor, function: Callable[[T], Any], items: Sequence[T]) -> dict[Future[Any], int]:
    run_item = partial(_run_in_worker, _get_process_id(), function)
    return {executor.submit(run_item, item): index for index, item in enumerate(items)}


def _collect_results(indices: dict[Future[Any], int]) -> Iterator[tuple[int, Any]]:
    for future in as_completed(indices):
        result, entries = future.result()
        for entry in entries:
            logging.getLogger(entry.logger_name).log(entry.level, entry.message)
        yield indices.pop(future), result


def _catch_error[T, R](function: Callable[[T], R], item: T) -> R | Exception:
    try:
        return function(item)
    except Exception as error:
        return error


def _run_in_worker[T, R](caller_id: str, function: Callable[[T], R], item: T) -> tuple[R | Exception, list[_LogEntry]]:
    if caller_id != _get_process_id():
        _install_log_handler()
    entries: list[_LogEntry] = []
    token = _worker_log.set(entries)
    try:
        result = _catch_error(function, item)
    finally:
        _worker_log.reset(token)
    if isinstance(result, Exception) and not isinstance(result, InputError):
        # Pickling drops the traceback.
        result.add_note(f"In a worker on {platform.node()}:\n{''.join(traceback.format_tb(result.__traceback__))}")
    return result, entries


class _WorkerLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (entries := _worker_log.get()) is not None:
            message = record.msg if isinstance(record.msg, Message) else record.getMessage()
            entries.append(_LogEntry(record.name, record.levelno, message))


@cache
def _install_log_handler() -> None:
    logger = logging.getLogger("cloche")
    logger.handlers, logger.propagate = [_WorkerLogHandler()], False
    logger.setLevel(logging.INFO)


def _get_process_id() -> str:
    return f"{os.getpid()}@{platform.node()}"


def _ignore_interrupts() -> None:
    """Ctrl-C reaches every process of a terminal, and only the parent should handle it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
