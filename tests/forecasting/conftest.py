import pytest

import cloche


@pytest.fixture(scope="session")
def model(log):
    """The baseline `yesterday`, trained on the whole log for 24 h."""
    return cloche.train(log, "yesterday")
