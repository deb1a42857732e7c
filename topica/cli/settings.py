"""A model's flags, read from its constructor, so that a new model needs no code here."""

import argparse
import functools
import inspect
import json
import re
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

DEFAULT_MODEL = "lda"
_SHORTER = {"num_topics": "--topics"}


def model_class(name: str) -> type:
    """The built-in model of that name, in any letter case."""
    from topica import models

    for known in dir(models):
        if known.lower() == name.lower():
            return getattr(models, known)
    raise ValueError(f"--model {name!r} is unknown. Choose from {', '.join(dir(models))}.")


def with_settings(
    command: Callable[..., None], args: list[str] | None, without: str = ""
) -> Callable[..., None]:
    """`command`, with a flag in place of `**settings` for each setting of the model in `args`."""
    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    if args is not None:
        finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        finder.add_argument("--model", nargs="?", default=DEFAULT_MODEL, const=DEFAULT_MODEL)
        kind = model_class(finder.parse_known_args(args)[0].model)
        own = inspect.signature(kind, eval_str=True).parameters.values()
        about = _described(kind)
        for setting in (setting for setting in own if setting.name != without):
            plain = f"The {setting.name} setting of {kind.__name__}."
            parameters.append(_as_option(setting, about.get(setting.name) or plain))

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def extended(**values: Any) -> None:
        command(**values)

    extended.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return extended


def _described(kind: type) -> dict[str, str]:
    """What the docstring's Parameters section says of each setting."""
    section = (inspect.getdoc(kind) or "").partition("Parameters\n----------\n")[2]
    entries = re.findall(r"^(\w+(?:, \w+)*).*((?:\n +.+)*)", section.partition("\n\n")[0], re.M)
    return {
        name: " ".join(text.replace("`", "").split())
        for names, text in entries
        for name in names.split(", ")
    }


def _as_option(setting: inspect.Parameter, about: str) -> inspect.Parameter:
    """Numbers, text and switches are taken as they are, and any other type as JSON."""
    hint = setting.annotation
    union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    kinds = set(typing.get_args(hint) if union else [hint]) - {type(None)}
    flag = _SHORTER.get(setting.name, "--" + setting.name.replace("_", "-"))
    if len(kinds) == 1 and (kind := next(iter(kinds))) in (bool, int, float, str):
        option = typer.Option(f"{flag}/--no-{flag[2:]}" if kind is bool else flag, help=about)
        annotation: Any = Annotated[kind, option]
    else:
        parser = functools.partial(_json, or_text=str in kinds)
        option = typer.Option(flag, help=about, metavar="JSON", parser=lambda value: parser(value))
        annotation = Annotated[str, option]
    return setting.replace(kind=setting.KEYWORD_ONLY, annotation=annotation)


def _json(value: Any, or_text: bool) -> Any:
    """JSON as typed, or from a file named *.json. A setting that may be text needs no quotes."""
    if not isinstance(value, str):
        return value
    try:
        in_file = value.lower().endswith(".json")
        return json.loads(Path(value).expanduser().read_text("utf-8-sig") if in_file else value)
    except OSError as error:
        raise typer.BadParameter(f"{value!r} cannot be read ({error.strerror}).") from None
    except ValueError as error:
        if or_text:
            return value
        raise typer.BadParameter(f"it must be JSON, or a .json file ({error}).") from None
