"""The exception for input that the user can correct."""

from collections.abc import Mapping
from typing import Any, Self

from cloche.messages import Message, Option, OptionFormatter, format_python_option


class InputError(ValueError):
    """Invalid input, with its cause and its remedy. `str(error)` gives them in English and in Python's terms.

    Args:
        code: The key of a template in `cloche/messages/`, such as "logs.ambiguous_date_order". Code outside cloche,
            such as a user's own method, may give a plain sentence instead.
        parameters: The template's values. The one named `option` is the `Option` that answers the error.
    """

    def __init__(self, code: str, /, **parameters: Any) -> None:
        self.message = Message(code, **parameters)
        self.sources: tuple[str, ...] = ()
        """The files that the error is about, where the code that raised it was given only their contents."""
        super().__init__(self.format())

    @property
    def code(self) -> str:
        return self.message.code

    @property
    def parameters(self) -> Mapping[str, Any]:
        return self.message.parameters

    @property
    def option(self) -> Option | None:
        return self.parameters.get("option")

    def add_source(self, source: object) -> Self:
        """Prefix the text with `source`, such as a file name, and keep the code and parameters."""
        self.sources = (str(source), *self.sources)
        self.args = (self.format(),)
        return self

    def format(self, language: str = "en", format_option: OptionFormatter = format_python_option) -> str:
        """Return the text in `language`, with each option written by the interface's `format_option`."""
        return ": ".join([*self.sources, self.message.format(language, format_option)])

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross process boundaries. Bypassing `__init__` lets a subclass have its own signature.
        return type(self).__new__, (type(self), *self.args), vars(self)
