"""Checking, before any work, that a result can be written and destroys no input."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

TABLES: tuple[str, ...] = (".csv", ".xlsx", ".tex", ".md")
FIGURES: tuple[str, ...] = (".pdf", ".svg", ".png")


def output(flag: str, path: Path, suffixes: Sequence[str], others: Iterable[Path | None]) -> Path:
    """As `writable`, for a file whose suffix names its format."""
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{flag} must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}.")
    return writable(flag, path, others)


def writable(flag: str, path: Path, others: Iterable[Path | None]) -> Path:
    """Where to write `path`, unless that is impossible or is one of the command's other files."""
    target = path.expanduser().resolve()
    named = f"{flag} {str(path)!r}"
    for other in filter(None, others):
        source = other.expanduser().resolve()
        linked = target.exists() and source.exists() and target.samefile(source)
        among_texts = source in target.parents and target.suffix.lower() == ".txt"
        if target == source or linked or among_texts:
            raise ValueError(f"{named} would write over {str(other)!r}. Choose another name.")
    if target.exists() and not target.is_file():
        raise ValueError(f"{named} is a folder or a device. Give a file name.")
    if not target.parent.is_dir():
        raise ValueError(f"{named} is in a folder that does not exist.")
    if not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
        raise ValueError(f"{named} cannot be written: permission is denied.")
    return target
