"""Which words a user's stop list removes."""

from collections.abc import Iterable
from typing import Any

from topica.corpus.text import entries
from topica.corpus.text.languages import language_name, stopwords_for


def resolve(stopwords: Any) -> list[str]:
    """The entries meant by a language name, a collection of words, or None."""
    if stopwords is None or stopwords is False:
        return []
    if not isinstance(stopwords, str):
        return entries.cells(stopwords, "stopwords")
    try:
        language = language_name(stopwords)
    except ValueError:
        raise ValueError(
            f"stopwords={stopwords!r:.60} is not a known language. To give the words themselves, "
            f"pass a list: stopwords={stopwords.replace(',', ' ').split()[:5]}."
        ) from None
    return stopwords_for(language)


class StopMatcher:
    """Finds words and globs, and remembers the entries that it has found.

    `spellings` pairs each entry, as typed, with a form in which words are compared with it.
    """

    def __init__(self, spellings: Iterable[tuple[str, str]]) -> None:
        self.matched: set[str] = set()
        self._words: dict[str, list[str]] = {}
        globs = {}
        for entry, form in spellings:
            self._words.setdefault(form, []).append(entry)
            if entries.is_glob(form):
                globs[entry] = form
        self._globs = {entry: entries.glob_pattern([form]) for entry, form in globs.items()}
        self._any_glob = entries.glob_pattern(globs.values())

    def __bool__(self) -> bool:
        return bool(self._words)

    def matches(self, *forms: str) -> bool:
        """Whether any of a word's forms is on the list."""
        hits = [entry for form in forms for entry in self._words.get(form, ())]
        for form in filter(self._any_glob.match, forms):
            hits += [entry for entry, glob in self._globs.items() if glob.match(form)]
        self.matched.update(hits)
        return bool(hits)


def match_tokens(stopwords: Any, vocabulary: list[str]) -> list[bool]:
    """Which of a user's own tokens are stop words. Letter case matters."""
    listed = resolve(stopwords)
    tidied = entries.tidy(listed, "stopwords")
    matcher = StopMatcher((entry, entry) for entry in listed + tidied)
    removed = [matcher.matches(word) for word in vocabulary]
    if not isinstance(stopwords, str):
        entries.warn_unmatched([x for x in tidied if x not in matcher.matched], "stop words")
    return removed
