"""The cache directory, and atomic file writes: a crash or a full disk never leaves a partial file."""

import errno
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

lazy from platformdirs import user_cache_path

from cloche.errors import InputError
from cloche.messages.reasons import describe_os_error


def get_cache_directory() -> Path:
    """Return $CLOCHE_CACHE, or else cloche's directory in the user's cache."""
    return Path(os.environ.get("CLOCHE_CACHE") or user_cache_path("cloche", appauthor=False))


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path` with `content`, or leave it unchanged. Its permissions and links to it are kept."""
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        with temporary.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno == errno.EACCES:
            raise InputError("common.write_denied", path=path, reason=describe_os_error(error)) from error
        if error.errno == errno.ENOSPC:
            raise InputError("common.disk_full", path=path, reason=describe_os_error(error)) from error
        raise InputError("common.write_failed", path=path, reason=describe_os_error(error)) from error
    finally:
        with suppress(OSError):
            temporary.unlink()
