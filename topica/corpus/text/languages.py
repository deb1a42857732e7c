"""Language names, stop words and stemmers."""

import tomllib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from importlib.util import find_spec

_NAMES = dict(
    pair.split(":")
    for pair in """
    ar:arabic bg:bulgarian ca:catalan cs:czech da:danish de:german el:greek en:english
    eo:esperanto es:spanish et:estonian eu:basque fa:persian fi:finnish fr:french ga:irish
    gu:gujarati he:hebrew hi:hindi hu:hungarian hy:armenian id:indonesian it:italian ja:japanese
    ko:korean lt:lithuanian ms:malaysian nb:norwegian ne:nepali nl:dutch no:norwegian pl:polish
    pt:portuguese ro:romanian ru:russian sk:slovak sr:serbian sv:swedish ta:tamil tr:turkish
    uk:ukrainian vi:vietnamese yi:yiddish zh:chinese
    """.split()  # noqa: SIM905
)

# The stop-words package has these in sound form. Its other lists hold nouns ("state", "travail"),
# or are damaged.
_PACKAGED = ("danish", "dutch", "german", "indonesian", "norwegian")
_ADDED = {"german": "beim mehr schon wurde wurden worden", "indonesian": "untuk"}
_REMOVED = {"german": "weg", "indonesian": "dekat dini kecil lama mampu pantas percuma wong"}


def language_name(language: object) -> str:
    """The English name of a language given by name or ISO 639-1 code."""
    if not isinstance(language, str):
        raise TypeError(f"language must be a name such as 'spanish', or None; got {language!r}.")
    name = _NAMES.get(language.lower(), language.lower())
    if name not in _NAMES.values():
        raise ValueError(
            f"Unknown language {language!r}. Choose from {', '.join(sorted(set(_NAMES.values())))}"
            "; for any other, pass language=None and your own stopwords=[...]."
        )
    return name


@cache
def _own_lists() -> dict[str, str]:
    return tomllib.loads(files(__package__).joinpath("stopwords.toml").read_text("utf-8"))


def stopwords_for(language: str) -> list[str]:
    """The default stop words of a language."""
    if language not in _PACKAGED:
        return _own_lists()[language].split()
    import stop_words

    words = {*stop_words.get_stop_words(language), *_ADDED.get(language, "").split()}
    return sorted(words - set(_REMOVED.get(language, "").split()))


def installed_languages() -> list[str]:
    """The languages whose stop words can be had here."""
    return sorted([*_own_lists(), *(_PACKAGED if find_spec("stop_words") else ())])


def stemmer_for(language: str | None) -> Callable[[str], str]:
    """The Snowball stemmer of a language (Porter 2001)."""
    import snowballstemmer

    if language not in snowballstemmer.algorithms():
        raise ValueError(
            f"There is no stemmer for language={language!r}. Pass stem=False, or choose from "
            f"{', '.join(sorted(set(snowballstemmer.algorithms()) & set(_NAMES.values())))}."
        )
    return snowballstemmer.stemmer(language).stemWord
