"""Replacing a file whole, or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def writable(path: str | os.PathLike[str]) -> Path:
    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        problem = "it is a folder" if target.is_dir() else "its folder does not exist"
        raise ValueError(f"cannot save to {str(path)!r}: {problem}")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str], tag: str = "") -> Iterator[BinaryIO]:
    """A file that takes `path`'s place once it is complete. `tag` fixes its name until then."""
    target = writable(path)
    partial = target.with_name(f".{tag or secrets.token_hex(8)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
