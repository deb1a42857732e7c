"""Opening a user's file, which may be compressed, and naming it in errors."""

import bz2
import gzip
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class MissingFileError(FileNotFoundError, ValueError):
    """A path that does not exist; like all bad input, also a ValueError."""


def existing(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"path must be a file name, not {type(path).__name__}. For data in memory, use "
            "Corpus.from_dataframe or Corpus.from_texts."
        )
    path = Path(path).expanduser()
    if not os.path.exists(path):
        raise MissingFileError(f"There is no file or folder {str(path)!r:.200}.")
    return path


def uncompressed(path: Path) -> Path:
    """The path less a suffix such as ``.gz``."""
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


@dataclass(frozen=True)
class Lines:
    """A file's lines, read afresh for each loop."""

    path: Path
    encoding: str

    def __iter__(self) -> Iterator[str]:
        problem = (
            f"{self.path.name} is not {self.encoding} text. Pass its encoding: encoding='cp1252' "
            "for most files from Windows, or encoding='utf-16' for Excel's Unicode text."
        )
        opener = OPENERS.get(self.path.suffix.lower(), open)
        try:
            with opener(self.path, "rt", encoding=self.encoding) as file:
                if "\0" in (first := file.readline()):
                    raise ValueError(problem)
                yield first.lstrip("\ufeff")
                yield from file
        except UnicodeError:
            raise ValueError(problem) from None
