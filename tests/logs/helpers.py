"""Helpers for the tests of log and weather files."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.logs import InputFile


def build_climate():
    """Return three synthetic days at a 10-minute step. They include the 13th, which determines the date order."""
    index = pd.date_range("2024-03-11", periods=432, freq="10min", name="time")
    wave = np.sin(np.arange(432) * 2 * np.pi / 144)
    return pd.DataFrame({"air_temp": 20 + 5 * wave, "air_rh": 70 - 12 * wave}, index).round(1)


def read_contents(*contents, **options):
    """Call `cloche.read` on in-memory files. Each is text, bytes, a DataFrame, or a (file name, content) pair."""
    return cloche.read([_build_file(index, content) for index, content in enumerate(contents)], **options)


def list_note_kinds(log):
    return [note["kind"] for note in log.attrs["notes"]]


@contextmanager
def raises_code(code, match=None, **expected_parameters):
    """Assert that the block raises an InputError with `code` and `expected_parameters`."""
    with pytest.raises(cloche.InputError, match=match) as raised:
        yield
    assert raised.value.code == code
    assert {name: raised.value.parameters[name] for name in expected_parameters} == expected_parameters


def _build_file(index, content):
    name, content = content if isinstance(content, tuple) else (f"log{index}.csv", content)
    content = content.to_csv() if isinstance(content, pd.DataFrame) else content
    return InputFile(name, content.encode() if isinstance(content, str) else content)
