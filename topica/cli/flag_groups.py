"""Flags that several commands share, declared once as the parameters of a function."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, NamedTuple


class Group(NamedTuple):
    """In ``Annotated``, it marks a command's parameter whose value `build` makes from its flags."""

    build: Callable[..., Any]


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with each group's flags in place of its parameter."""
    signature, parameters, groups = inspect.signature(command), [], {}
    for parameter in signature.parameters.values():
        marks = [x for x in typing.get_args(parameter.annotation) if isinstance(x, Group)]
        if not marks:
            parameters.append(parameter)
            continue
        own = inspect.signature(marks[0].build).parameters
        groups[parameter.name] = marks[0].build, list(own)
        parameters += [flag.replace(kind=flag.KEYWORD_ONLY) for flag in own.values()]

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def gathered(**values: Any) -> None:
        for name, (build, flags) in groups.items():
            values[name] = build(**{flag: values.pop(flag) for flag in flags})
        command(**values)

    gathered.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return gathered
