"""Decoding a text file."""

import codecs
import re

import numpy as np
import pyarrow as pa
lazy import chardet

from cloche.errors import InputError
from cloche.logs.files.table import InputFile, NoTableError
from cloche.messages import Option

_DETECTED_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_WINDOW_BYTES = 2**16


def detect_encoding(data: bytes) -> str:
    # UTF-16 can consist of ASCII bytes too, but includes NULs.
    if data.isascii() and b"\0" not in data:
        return "utf-8"
    # chardet inspects only 200 kB, so it gets the part from just before the first byte that is not ASCII.
    evidence = None if data.isascii() else re.search(rb"[\x80-\xff]", data)
    start = evidence.start() // _WINDOW_BYTES * _WINDOW_BYTES if evidence else 0
    # The NUL padding that a power loss leaves would make chardet classify the file as binary.
    sample = data[start : start + 4 * _WINDOW_BYTES].rstrip(b"\0")
    encoding = chardet.detect(sample, include_encodings=_DETECTED_ENCODINGS)["encoding"]
    return encoding if encoding and encoding != "ascii" else "utf-8"


def transcode_to_utf8(file: InputFile, encoding: str | None) -> bytes:
    """Return the contents of `file` as valid UTF-8. A UTF-8 byte order mark overrides `encoding`."""
    data = file.data
    encoding = encoding or detect_encoding(data)
    if data.startswith(codecs.BOM_UTF8) or encoding.lower().startswith("utf-8"):
        if _is_valid_utf8(data):
            return data
        encoding = "utf-8"
    try:
        return data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        if not data[error.end :].strip(b"\0"):
            # A power loss truncated the last character. U+FFFD keeps the incomplete cell from parsing as a number.
            return f"{data[: error.start].decode(encoding)}\ufffd".encode()
        offset, option = error.start, Option("encoding")
        if b"\0" in data:
            raise NoTableError("logs.binary_file", file=file.name, encoding=encoding, option=option) from error
        raise InputError("logs.undecodable", file=file.name, encoding=encoding, offset=offset, option=option) from error


def _is_valid_utf8(data: bytes) -> bool:
    """Validate `data` in place, since decoding would copy a file of up to 2 GB."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
