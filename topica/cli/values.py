"""Text options as they are typed, turned into the values that `Corpus.from_file` takes."""

import os
from pathlib import Path


def documents(flag: str, typed: str | None) -> float | None:
    """A number of documents if written as a whole number, and otherwise a share of them."""
    if typed is None:
        return None
    try:
        return int(typed) if typed.strip().isdecimal() else float(typed)
    except ValueError:
        raise ValueError(
            f"{flag} must be a number of documents, like 5, or a share, like 0.05; got {typed!r}."
        ) from None


def lengths(typed: str) -> int | tuple[int, ...]:
    """The longest n-gram, or the shortest and the longest."""
    try:
        sizes = tuple(map(int, typed.strip("()").split(",")))
    except ValueError:
        raise ValueError(
            f"--ngrams must be the longest length, like 2, or a range, like 2,3; got {typed!r}."
        ) from None
    return sizes[0] if len(sizes) == 1 else sizes


def sizes(typed: str) -> list[int]:
    """Numbers of topics, separated by commas."""
    parts = words(typed)
    if not parts or not all(part.isdecimal() and int(part) for part in parts):
        raise ValueError(f"--topics must list numbers of topics, like 10,20,30; got {typed!r}.")
    return list(map(int, parts))


def topics(typed: str) -> list[int | str]:
    """Topics' numbers or names, separated by commas."""
    return [int(x) if x.isdecimal() else x for x in map(str.strip, typed.split(","))]


def words(typed: str) -> list[str]:
    """Words separated by commas or white space."""
    return typed.replace(",", " ").split()


def stop_list(typed: str | None) -> bool | str | list[str]:
    """The corpus's own language, "none", another language, or a file of words."""
    from topica.corpus.text.languages import language_name

    if typed is None or typed.lower() == "none":
        return typed is None
    if path := file_named(typed):
        lines = _lines("--stopwords", path)
        return words(" ".join(line for line in lines if not line.startswith("# ")))
    try:
        return language_name(typed)
    except ValueError:
        raise ValueError(
            f"--stopwords {typed!r} is not a file, a language or 'none'. To add words to the "
            "list, use --extra-stopwords."
        ) from None


def phrases(learn: bool, typed: str | None) -> bool | list[str]:
    """Whether to learn them; or the lines of a file; or those between commas."""
    if typed is None:
        return learn
    if learn:
        raise ValueError("Give --phrases to learn phrases, or --phrase-list, but not both.")
    path = file_named(typed)
    if not path and typed.lower().endswith((".txt", ".csv")):
        raise ValueError(f"--phrase-list {typed!r} is not a file.")
    return _lines("--phrase-list", path) if path else typed.split(",")


def file_named(typed: str | None) -> Path | None:
    """The file, for a flag that takes either a file or a value."""
    path = os.path.expanduser(typed or "")
    return Path(path) if os.path.isfile(path) else None


def _lines(flag: str, path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig").splitlines()
    except UnicodeError:
        raise ValueError(f"{flag} {str(path)!r} is not UTF-8 text. Save it as UTF-8.") from None
