"""The service's exceptions, and the conversion of any error to a `Message` that can be stored and translated."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

from cloche.errors import InputError
from cloche.messages import Message
from cloche.messages.reasons import describe_validation_error

MAX_QUOTED_LENGTH = 40
"""How many characters of a sender's text an error message quotes."""
_MAX_VALIDATION_ERRORS = 5


class ServiceError(Exception):
    """A failure that is not caused by the user's input."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message


class StorageError(ServiceError):
    """The database could not be read, or a transaction did not reach the disk and was rolled back."""


class CorruptDatabaseError(StorageError):
    """A page of the database file is corrupt."""


class TransactionError(StorageError):
    """SQLite rejected one transaction, as for a violated constraint. The storage itself is intact."""


class JobError(ServiceError):
    """A job crashed, timed out or raised an unexpected exception."""


class BusyError(ServiceError):
    """Too many requests of one kind are pending."""


def convert_to_message(error: Exception) -> Message:
    """Return the message of `error`, with the file names of an `InputError` in front."""
    if isinstance(error, InputError):
        message = error.message
        for source in reversed(error.sources):
            message = Message("service.with_source", source=source, cause=message)
        return message
    return error.message if isinstance(error, ServiceError) else Message(str(error))


def quote_text(text: str) -> str:
    """Quote the start of a sender's `text` for an error message."""
    return repr(text[:MAX_QUOTED_LENGTH])


def convert_validation_errors(errors: Iterable[Mapping[str, Any]]) -> InputError:
    """Combine pydantic's `errors` into one. It omits the input values, which may be secrets."""
    messages = [_locate_validation_error(error) for error in errors][:_MAX_VALIDATION_ERRORS]
    cause = reduce(lambda first, second: Message("service.two_sentences", first=first, second=second), messages)
    return InputError("service.validation_failed", cause=cause)


def _locate_validation_error(error: Mapping[str, Any]) -> Message:
    if isinstance(exception := error.get("ctx", {}).get("error"), InputError):
        cause = convert_to_message(exception)
    elif error["type"] == "extra_forbidden":
        cause = Message("service.unknown_setting")
    else:
        cause = Message("service.invalid_value", reason=describe_validation_error(error))
    path = ".".join(str(part) for part in error["loc"] if part not in ("body", "query", "path", "[key]"))
    return Message("service.with_source", source=path, cause=cause) if path else cause
