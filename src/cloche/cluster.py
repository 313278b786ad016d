"""Running `cloche.parallel`'s tasks on a Dask cluster. Dask schedules them, and retries those of a lost worker."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

lazy from distributed import Client, KilledWorker
lazy from distributed.comm.addressing import get_address_host_port
lazy from distributed.protocol.pickle import dumps

from cloche import parallel
from cloche.errors import InputError
from cloche.messages import Message

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_S = 10


@contextmanager
def on_cluster(cluster: Any, timeout: float = CONNECT_TIMEOUT_S) -> Iterator[None]:
    """Run the searches, comparisons and directory trainings inside this block on Dask's workers.

    `cluster` is a scheduler's address, such as "tcp://10.0.0.5:8786", or a Dask cluster object. With None, the tasks
    run locally. `timeout` is the connection timeout in seconds.
    """
    if cluster is None:
        yield
        return
    if find_spec("distributed") is None:
        raise InputError("cluster.dask_not_installed")

    client = _connect_client(cluster, timeout)
    address = client.scheduler.address
    try:
        _check_workers(client)
        with parallel.use_executor(_DaskExecutor(client)):
            yield
    except KilledWorker as error:
        raise InputError("cluster.workers_killed", address=address) from error
    except CancelledError as error:
        raise InputError("cluster.scheduler_lost", address=address) from error
    finally:
        client.close()


def _connect_client(cluster: Any, timeout: float) -> Any:
    if isinstance(cluster, str):
        try:
            get_address_host_port(cluster, strict=True)
        except (ValueError, NotImplementedError) as error:
            raise InputError("cluster.invalid_address", address=repr(cluster)) from error
    try:
        return Client(cluster, timeout=timeout, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, TypeError, ValueError) as error:
        raise InputError("cluster.connection_failed", address=str(cluster), timeout_s=timeout) from error


def _check_workers(client: Any) -> None:
    """Require the local version of cloche on every connected worker."""
    address, local_version = client.scheduler.address, _get_local_version()
    worker_versions = client.run(version, "cloche", on_error="return")
    for worker, worker_version in worker_versions.items():
        if not isinstance(worker_version, str):
            raise InputError("cluster.worker_lacks_cloche", worker=worker, version=local_version, address=address)
        if worker_version != local_version:
            raise InputError(
                "cluster.worker_version_mismatch",
                worker=worker,
                worker_version=worker_version,
                version=local_version,
                address=address,
            )
    if worker_versions:
        logger.info(Message("cluster.worker_count", address=address, count=len(worker_versions)))
    else:
        logger.warning(Message("cluster.no_workers", address=address))


def _get_local_version() -> str:
    return version("cloche")


class _DaskExecutor(Executor):
    """Submits each call pickled, because Dask would otherwise treat tuples in its arguments as nested tasks."""

    def __init__(self, client: Any) -> None:
        self.executor = client.get_executor(pure=False)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        payload = dumps(partial(fn, *args, **kwargs))  # type: ignore[no-untyped-call]
        with warnings.catch_warnings():
            # Each call carries its data. Data scattered once, as Dask advises, is lost with the worker that stores it.
            warnings.filterwarnings("ignore", "Sending large graph")
            future: Future[Any] = self.executor.submit(_run_pickled_call, payload)
        return future


def _run_pickled_call(payload: bytes) -> Any:
    return pickle.loads(payload)()
