"""The reasons that the operating system and pydantic give, as messages. An unlisted one keeps its English text."""

import errno
from collections.abc import Mapping
from typing import Any

from cloche.messages import CATALOG_DIRECTORY, Message, find_entry


def describe_os_error(error: Exception) -> Message:
    """Return the reason for `error` without its path, or its whole text if it has no error number."""
    name = errno.errorcode.get(getattr(error, "errno", None) or 0)
    return _select_message(f"reasons.os.{name}", getattr(error, "strerror", None) or str(error), {})


def describe_validation_error(details: Mapping[str, Any]) -> Message:
    """Return the reason, without a full stop, for one item of pydantic's `ValidationError.errors()`."""
    parameters = dict(details.get("ctx", {}))
    if "expected" in parameters:
        *first_choices, last_choice = parameters["expected"].rsplit(" or ", 1)
        if first_choices:
            parameters["expected"] = Message("reasons.either", first=first_choices[0], second=last_choice)
    english_text = details["msg"].removeprefix("Value error, ").rstrip(".")
    return _select_message(f"reasons.validation.{details['type']}", english_text, parameters)


def _select_message(code: str, english_text: str, parameters: Mapping[str, Any]) -> Message:
    if find_entry(CATALOG_DIRECTORY, code):
        return Message(code, **parameters)
    return Message("reasons.untranslated", text=english_text)
