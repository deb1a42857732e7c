"""What becomes of each word: whether it is a stop word, and the term under which it counts."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from topica.corpus.text import entries
from topica.corpus.text.splitters import WORD, CustomSplitter, Kind, Splitter, Token
from topica.corpus.text.stopwords import StopMatcher

Phrase = tuple[str, ...]


def join_phrase(phrase: Iterable[str]) -> str:
    """A phrase's one token. Punctuation is matched, as in "R&D", but not spelled."""
    return "_".join(term for term in phrase if any(map(str.isalnum, term)))


class Analyser:
    """A splitter, stop words and a stemmer. `stop_phrases` pairs typed entries with their terms."""

    def __init__(
        self,
        splitter: Splitter,
        stopwords: frozenset[str],
        user_stopwords: Sequence[str],
        stemmer: Callable[[str], str] | None,
    ) -> None:
        self.splitter, self._stopwords, self._stemmer = splitter, stopwords, stemmer
        self.stems, self._has_user_stopwords = stemmer is not None, bool(user_stopwords)
        self.custom = isinstance(splitter, CustomSplitter)
        self.user_stopwords = StopMatcher(
            (entry, form) for entry in user_stopwords for form in self._single_forms(entry)
        )
        self.stop_phrases = [
            (entry, phrase) for entry in user_stopwords for phrase in self._phrase_forms(entry)
        ]

    def classify(self, token: Token) -> Token:
        """A splitter's token as its term and its final kind."""
        word, kind = token
        if kind is not WORD:
            return token
        term, kind = self._term(word)
        if self._has_user_stopwords:
            forms = word, word.removesuffix(self.splitter.possessive), term
            if self.user_stopwords.matches(*map(self.splitter.fold, forms)) and kind == Kind.WORD:
                kind = Kind.USER_STOP
        return term, kind

    def parse(self, entry: str) -> list[Token]:
        """The terms of a typed word or phrase, without punctuation at its ends."""
        return [self._term(w) if k == Kind.WORD else (w, k) for w, k in self._split(entry)]

    def _term(self, word: str) -> Token:
        bare = word.removesuffix(self.splitter.possessive)
        listed = self.splitter.fold(word) if self.custom else word
        if listed in self._stopwords or (bare != word and bare in self._stopwords):
            return bare, Kind.STOP
        term = self._stemmer(bare) if self._stemmer else bare
        return (term, WORD) if term else (bare, Kind.STOP)

    def _split(self, entry: str) -> list[Token]:
        splitter = self.splitter
        # A user's tokenizer is gone from a loaded recipe, so entries never pass through it.
        pieces = entry.split() if self.custom else splitter.split(splitter.clean(entry))
        tokens = [token for piece in pieces for token in splitter.analyse(piece) if token[0]]
        words = [i for i, (_, kind) in enumerate(tokens) if kind != Kind.PUNCTUATION]
        return tokens[words[0] : words[-1] + 1] if words else []

    def _single_forms(self, entry: str) -> Iterator[str]:
        yield self.splitter.fold(entry)
        if entries.is_glob(entry):
            if not self.custom:
                yield self.splitter.fold(entry).lstrip("#").replace(" ", "_")
        elif not self.custom and len(tokens := self._split(entry)) == 1:
            yield tokens[0][0]

    def _phrase_forms(self, entry: str) -> set[Phrase]:
        """Its words may be stems already, and may be joined by "_" as a topic shows them."""
        if entries.is_glob(entry):
            return set()
        forms: set[Phrase] = set()
        for typed in entry, entry.replace("_", " "):
            forms |= {tuple(term for term, _ in f(typed)) for f in (self._split, self.parse)}
        return {form for form in forms if len(form) > 1}
