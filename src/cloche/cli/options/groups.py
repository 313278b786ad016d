"""Option groups: dataclasses whose fields are options, so that a command declares many options as one parameter."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Present each dataclass parameter of `command` to Typer as its fields, and pass the instance to `command`."""
    parameters = list(_flatten_parameters(command))

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        _call_with_groups(command, arguments)

    # Only keyword-only parameters may lack a default after one that has it.
    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _flatten_parameters(function: Callable[..., object]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        yield from _flatten_parameters(parameter.annotation) if _is_group(parameter) else [parameter]


def _call_with_groups(function: Callable[..., object], arguments: Mapping[str, Any]) -> object:
    return function(
        **{
            name: _call_with_groups(parameter.annotation, arguments) if _is_group(parameter) else arguments[name]
            for name, parameter in inspect.signature(function).parameters.items()
        }
    )


def _is_group(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation)
