import pytest

from tests.logs.helpers import build_climate


@pytest.fixture
def climate():
    return build_climate()
