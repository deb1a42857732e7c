"""Wording shared by errors and warnings."""

import inspect
import warnings
from collections.abc import Iterable
from itertools import islice


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    head = list(islice(items, limit + 1))
    shown = [repr(str(x)[:60]) if isinstance(x, str) else str(x)[:60] for x in head[:limit]]
    return ", ".join(shown + ["..."] * (len(head) > limit))


def warn(message: str) -> None:
    """Raise a UserWarning that points at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("topica."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
