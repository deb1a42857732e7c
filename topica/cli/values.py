"""Text options as they are typed, turned into the values that `Corpus.from_file` takes."""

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


def words(typed: str) -> list[str]:
    """Words separated by commas or white space."""
    return typed.replace(",", " ").split()


def stop_list(typed: str | None) -> bool | str | list[str]:
    """The corpus's own language, "none", another language, or a file of words."""
    from topica.corpus.text.languages import language_name

    if typed is None or typed.lower() == "none":
        return typed is None
    path = Path(typed).expanduser()
    try:
        return words(path.read_text("utf-8-sig")) if path.is_file() else language_name(typed)
    except UnicodeError:
        raise ValueError(f"--stopwords {typed!r} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError:
        raise ValueError(
            f"--stopwords {typed!r} is not a file, a language or 'none'. To add words to the "
            "list, use --extra-stopwords."
        ) from None
