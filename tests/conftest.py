import gc
import os
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from cloche.climate.simulator import simulate
from cloche.models.chronos import Chronos2
from tests.browser import browser, page_opener  # noqa: F401

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def auto_means_local():
    """Keep `auto` quick, here and in subprocesses, whether or not the pretrained extra is installed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLOCHE_AUTO", "local")
        yield


@pytest.fixture(scope="session", autouse=True)
def limit_chronos_calibration():
    """Each Chronos-2 forecast takes half a second, and no test depends on the accuracy of its calibration."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Chronos2, "max_calibration_starts", 3)
        yield


def pytest_configure():
    # Tests run side by side, one to a core, so threads of their own would only wait for each other.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    threadpool_limits(1, "blas")
    # The modules of every library stay loaded here, and the default threshold has the collector scan them too often.
    gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def log():
    """Three simulated weeks, shared by all tests: copy before changing."""
    return simulate(21, seed=0)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the measured logs in ../shared are absent")
    return SHARED
