"""The recipe that turns a text into tokens, kept so that new texts are treated alike."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from topica.corpus.messages import some
from topica.corpus.text import entries
from topica.corpus.text.analyser import Analyser, Phrase
from topica.corpus.text.encoder import Encoder
from topica.corpus.text.languages import language_name, stemmer_for, stopwords_for
from topica.corpus.text.splitters import CustomSplitter, Kind, Splitter
from topica.corpus.text.splitters_v1 import CustomSplitterV1, SplitterV1
from topica.corpus.text.stopwords import resolve

VERSION = 2
MAX_NGRAM = 5


@dataclass(frozen=True)
class Recipe:
    """Resolved text options. `Recipe.build` makes one from a user's arguments."""

    language: str | None
    stopwords: frozenset[str] = field(repr=False)
    stem: bool
    ngrams: tuple[int, int]
    custom: bool = False  # stays true after loading, when the tokenizer itself is gone
    tokenizer: Callable[[str], Iterable[str]] | None = None
    user_stopwords: tuple[str, ...] = field(default=(), repr=False)  # as typed
    keep_words: tuple[str, ...] = ()
    phrases: tuple[Phrase, ...] = field(default=(), repr=False)
    version: int = VERSION

    @classmethod
    def build(
        cls,
        language: str | None = "english",
        stopwords: Iterable[str] | bool | None = True,
        extra_stopwords: Iterable[str] | None = None,
        stem: bool = False,
        ngrams: int | tuple[int, int] = 1,
        tokenizer: Callable[[str], Iterable[str]] | None = None,
        keep_words: Iterable[str] | None = None,
    ) -> "Recipe":
        """Check the text options of `Corpus.from_texts`, and look up the stop words."""
        language = None if language is None else language_name(language)
        if tokenizer is not None and not callable(tokenizer):
            raise TypeError("tokenizer must be a function from a text to tokens, like str.split.")
        if stem not in (True, False):
            raise TypeError(f"stem must be True or False, not {stem!r}; language= picks the rules.")
        if stem:
            stemmer_for(language)
        splitter = Splitter(language)

        keep = [] if keep_words is None else entries.tidy(keep_words, "keep_words")
        if wrong := [word for word in keep if " " in word or entries.is_glob(word)]:
            raise ValueError(
                f"keep_words takes single words as they are written, not {some(wrong)}. List "
                "phrases in phrases=."
            )
        typed = [] if extra_stopwords is None else entries.tidy(extra_stopwords, "extra_stopwords")
        stopwords = language if stopwords is True else stopwords
        listed = entries.tidy(resolve(stopwords), "stopwords")
        if listed and not isinstance(stopwords, str):
            # Ordinary function words are not taken as stems: "will" would remove "willing".
            usual = set(map(splitter.fold, stopwords_for(language) if language else ()))
            typed += [word for word in listed if splitter.fold(word) not in usual]
        return cls(
            language,
            frozenset(splitter.fold(word).rstrip(".") or word for word in listed),
            bool(stem),
            _ngram_range(ngrams),
            tokenizer is not None,
            tokenizer,
            tuple(sorted(set(typed))),
            tuple(sorted(keep if tokenizer else map(splitter.normalise, keep))),
        )

    def with_phrases(self, phrases: Iterable[Phrase]) -> "Recipe":
        return replace(self, phrases=tuple(sorted(set(phrases))))

    def analyser(self) -> Analyser:
        """These options as applied to single words. Each user takes its own: it has state."""
        splitter: Splitter
        if self.custom:
            custom = CustomSplitterV1 if self.version == 1 else CustomSplitter
            splitter = custom(self.language, self._call_tokenizer, self.keep_words)
        else:
            built_in = SplitterV1 if self.version == 1 else Splitter
            splitter = built_in(self.language, self.keep_words)
        stemmer = stemmer_for(self.language) if self.stem else None
        return Analyser(splitter, self.stopwords, self.user_stopwords, stemmer)

    def encoder(self) -> Encoder:
        return Encoder(self.analyser(), self.phrases, self.ngrams)

    def parse_phrases(self, phrases: Any) -> dict[str, Phrase]:
        """A user's list of phrases, each as the terms that it matches."""
        analyser, parsed = self.analyser(), {}
        for entry in entries.tidy(phrases, "phrases"):
            if entries.is_glob(entry):
                raise ValueError(f"phrases takes no globs, as in {entry!r}. List each form.")
            # A segmenter's words may hold "_" themselves, so it is a space only where none is.
            tokens = analyser.parse(entry if " " in entry else entry.replace("_", " "))
            if sum(kind < Kind.ADDRESS for _, kind in tokens) < 2:
                raise ValueError(
                    f"phrases has {entry!r}, which is not two or more words. To keep a single "
                    "word, use keep_words=."
                )
            parsed[entry] = tuple(term for term, _ in tokens)
        return parsed

    def tokenize(self, text: str) -> list[str]:
        """The tokens of one text, in order; an n-gram follows its first word."""
        return [token for sentence in self.sentences(text) for token in sentence]

    def sentences(self, text: str) -> list[list[str]]:
        """The tokens of one text by sentence. A user's tokenizer gives a single sentence."""
        order, words = self.encoder().encode([text])
        firsts = np.zeros(0) if order.sentence_starts is None else order.sentence_starts
        starts = np.flatnonzero(firsts)[1:]
        return [[words[i] for i in ids] for ids in np.split(order.ids, starts) if len(ids)]

    def _call_tokenizer(self, text: str) -> list[str]:
        if self.tokenizer is None:
            raise ValueError(
                "This fit's corpus used your own tokenizer, which is not saved with it. Pass a "
                "Corpus instead of texts: Corpus.from_texts(texts, tokenizer=...)."
            )
        return entries.strings(self.tokenizer(text), "The result of tokenizer")

    def to_json(self) -> dict[str, Any]:
        """Everything but a user's tokenizer, as plain JSON values."""
        saved = {
            "version": self.version,
            "language": self.language,
            "stopwords": sorted(self.stopwords),
            "stem": self.stem,
            "ngrams": list(self.ngrams),
            "custom_tokenizer": self.custom,
        }
        if self.version == 1:
            return saved
        return saved | {
            "user_stopwords": list(self.user_stopwords),
            "keep_words": list(self.keep_words),
            "phrases": [list(phrase) for phrase in self.phrases],
        }

    @classmethod
    def from_json(cls, saved: Any) -> "Recipe":
        """The inverse of `to_json`; ValueError if `saved` is damaged."""
        try:
            if saved["version"] not in (1, VERSION):
                raise ValueError(f"it has version {saved['version']!r:.20}; upgrade topica")
            added = "user_stopwords", "keep_words", "phrases"
            if saved["version"] == 1:
                saved = saved | {key: [] for key in added}
            kinds = {"stopwords": list, "stem": bool, "ngrams": list, "custom_tokenizer": bool}
            kinds |= dict.fromkeys(added, list)
            if wrong := [key for key, kind in kinds.items() if not isinstance(saved[key], kind)]:
                raise TypeError(f"{some(wrong)} has the wrong type")
            phrases = tuple(tuple(entries.strings(x, "a phrase")) for x in saved["phrases"])
            if any(len(phrase) < 2 or "" in phrase for phrase in phrases):
                raise ValueError("a phrase lacks words")
            return cls(
                None if saved["language"] is None else language_name(saved["language"]),
                frozenset(entries.strings(saved["stopwords"], "stopwords")),
                saved["stem"],
                _ngram_range(saved["ngrams"]),
                saved["custom_tokenizer"],
                None,
                tuple(entries.strings(saved["user_stopwords"], "user_stopwords")),
                tuple(entries.strings(saved["keep_words"], "keep_words")),
                phrases,
                saved["version"],
            )
        except (KeyError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"The saved text recipe cannot be read: {cause}") from error


def _ngram_range(ngrams: Any) -> tuple[int, int]:
    pair = tuple(ngrams) if isinstance(ngrams, tuple | list) else (1, ngrams)
    integral = all(isinstance(size, Integral) and not isinstance(size, bool) for size in pair)
    if not (integral and len(pair) == 2 and 1 <= pair[0] <= pair[1] <= MAX_NGRAM):
        raise ValueError(
            f"ngrams must be the longest length (2 gives words and pairs) or (shortest, longest), "
            f"from 1 to {MAX_NGRAM}; got {ngrams!r:.60}."
        )
    return int(pair[0]), int(pair[1])
