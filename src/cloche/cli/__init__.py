"""The command line. Each command is a thin function over the Python API, and is named as it is typed."""

import atexit
import gc
import os

lazy from cloche.cli.app import run_app


def main() -> None:
    # The matrices are small, so BLAS threads cost more than they gain, and busy-wait on cores that other work needs.
    # NumPy reads the variable when it is first imported, which the lazy import above defers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Skip the garbage collection over every module's objects at exit.
    atexit.register(gc.freeze)
    run_app()
