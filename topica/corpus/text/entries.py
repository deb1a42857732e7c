"""Lists of words as users give them: untidy lines, a column of a table, and globs."""

import fnmatch
import re
from collections.abc import Iterable
from typing import Any

from topica.corpus.inputs import as_frame, is_frame, is_missing
from topica.corpus.messages import some, warn


def strings(words: Any, name: str) -> list[str]:
    """A collection of strings as a list, unchanged."""
    if isinstance(words, str | bytes) or not isinstance(words, Iterable):
        raise TypeError(f"{name} must be a list of words, like ['oak', 'elm']; got {words!r:.60}.")
    words = list(words)
    if wrong := [word for word in words if not isinstance(word, str)]:
        raise TypeError(f"{name} must hold only strings, but has {some(wrong)}.")
    return words


def cells(words: Any, name: str) -> list[str]:
    """The strings of a list, an open file, a Series or a table of one column, less missing ones."""
    if is_frame(words):
        frame = as_frame(words, name)
        if frame.shape[1] != 1:
            raise ValueError(
                f"{name} is a table with the columns {some(frame.columns)}. Pass the one that "
                "holds the words."
            )
        words = frame.iloc[:, 0]
    if isinstance(words, Iterable) and not isinstance(words, str | bytes):
        words = [word for word in words if not is_missing(word)]
    return strings(words, name)


def tidy(words: Any, name: str) -> list[str]:
    """The distinct entries, without stray white space, blank lines or "# comments"."""
    lines = (" ".join(word.lstrip("\ufeff").split()) for word in cells(words, name))
    entries = list(dict.fromkeys(line for line in lines if line and not line.startswith("# ")))
    return sorted(entries) if isinstance(words, set | frozenset) else entries


def is_glob(entry: str) -> bool:
    """A lone "*", as in a list of punctuation, is not one."""
    return ("*" in entry or "?" in entry) and any(map(str.isalnum, entry))


def glob_pattern(globs: Iterable[str]) -> re.Pattern[str]:
    """Matches the whole words that fit any of the globs. Only * and ? are special."""
    return re.compile("|".join(fnmatch.translate(g.replace("[", "[[]")) for g in globs) or "(?!)")


def warn_unmatched(entries: list[str], what: str) -> None:
    if entries:
        warn(f"{len(entries)} of your {what} match nothing in the texts: {some(entries, 20)}.")
