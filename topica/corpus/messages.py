"""Wording shared by errors and warnings."""

import inspect
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

_QUIET = ContextVar("quiet", default=False)


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    head = list(islice(items, limit + 1))
    shown = [repr(str(x)[:60]) if isinstance(x, str) else str(x)[:60] for x in head[:limit]]
    return ", ".join(shown + ["..."] * (len(head) > limit))


def warn(message: str) -> None:
    """Raise a UserWarning that points at the first caller outside this package."""
    if _QUIET.get():
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("topica."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


@contextmanager
def quiet() -> Iterator[None]:
    """Silence `warn` in this thread alone, which warnings.catch_warnings cannot."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def warn_left_out(ids: Collection[object], total: int) -> None:
    warn(
        f"Left out {len(ids)} of {total} documents that have no words (ids {some(ids)}); "
        "corpus.dropped gives the reasons."
    )
