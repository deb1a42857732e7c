"""The recipe that turns a text into tokens, kept so that new texts are treated alike."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral
from typing import Any

from topica.corpus.messages import some, warn
from topica.corpus.text.languages import language_name, stemmer_for, stopwords_for

# Saved recipes rely on the rules in this file: a change to them needs a new version.
VERSION = 1
MAX_NGRAM = 5

_ELIDING = ("catalan", "french", "italian")  # l'eau is two words
_SENTENCE_ENDS = frozenset(".!?…。！？؟।॥։\n")
_TITLES = ("dr", "mr", "mrs", "ms", "prof", "st", "vs")
_CACHED_WORDS = 1_000_000


@cache
def _patterns(language: str | None) -> tuple[Any, Any]:
    """What to find in a folded text (links, words, sentence ends), and which finds to discard."""
    import regex

    letters = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*"  # marks included: Indic vowel signs are not letters
    joiners = "\u200c\u200d" + ("" if language in _ELIDING else "'")
    find = [
        r"(?:https?://|www\.)\S*[\w/]",
        r"[a-z](?:\.[a-z])+\b\.?",
        rf"(?:{'|'.join(_TITLES)})\.",
        rf"{letters}(?:[{joiners}]{letters})*",
        r"[.!?…](?![\p{L}\p{N}])|[。！？؟।॥։]|\n(?=[^\S\n]*\n)",
    ]
    suffix = "(?:st|nd|rd|th|'?s)?" if language == "english" else ""
    return regex.compile("|".join(find)), regex.compile(rf"\p{{N}}+{suffix}|(?:https?:|www\.).*")


def _fold(text: str, language: str | None) -> str:
    """Lower case, composed accents, one kind of apostrophe and no soft hyphens."""
    if language == "turkish":
        text = unicodedata.normalize("NFC", text).replace("I", "ı").replace("İ", "i")
    return unicodedata.normalize("NFC", text.lower().replace("’", "'").replace("\xad", ""))


@dataclass(frozen=True)
class Recipe:
    """Resolved text options. `Recipe.build` makes one from a user's arguments."""

    language: str | None
    stopwords: frozenset[str] = field(repr=False)
    stem: bool
    ngrams: tuple[int, int]
    custom: bool = False  # stays true after loading, when the tokenizer itself is gone
    tokenizer: Callable[[str], Iterable[str]] | None = None
    _terms: dict[str, str] = field(default_factory=dict, repr=False, compare=False, init=False)

    @classmethod
    def build(
        cls,
        language: str | None = "english",
        stopwords: Iterable[str] | bool | None = True,
        extra_stopwords: Iterable[str] | None = None,
        stem: bool = False,
        ngrams: int | tuple[int, int] = 1,
        tokenizer: Callable[[str], Iterable[str]] | None = None,
    ) -> "Recipe":
        """Check the text options of `Corpus.from_texts`, and look up the stop words."""
        language = None if language is None else language_name(language)
        if tokenizer is not None and not callable(tokenizer):
            raise TypeError("tokenizer must be a function from a text to tokens, like str.split.")
        if stem not in (True, False):
            raise TypeError(f"stem must be True or False, not {stem!r}; language= picks the rules.")
        if stem:
            stemmer_for(language)

        own = [] if extra_stopwords is None else _word_list(extra_stopwords, "extra_stopwords")
        if stopwords is True:
            stopwords = language
        words = resolve_stopwords(stopwords)
        if not isinstance(stopwords, str):
            own += words
        folded = frozenset(_fold(word, language).rstrip(".") or word for word in words + own)
        if tokenizer is None:
            find = _patterns(language)[0].findall
            if split := [word for word in own if len(find(_fold(word, language).rstrip("."))) > 1]:
                warn(f"Stop words {some(split)} remove nothing, as texts are split inside them.")
        return cls(language, folded, bool(stem), _ngram_range(ngrams), bool(tokenizer), tokenizer)

    def tokenize(self, text: str) -> list[str]:
        """The tokens of one text, in order; an n-gram follows its first word."""
        return [token for sentence in self.sentences(text) for token in sentence]

    def sentences(self, text: str) -> list[list[str]]:
        """The tokens of one text by sentence. A user's tokenizer gives a single sentence."""
        if self.custom:
            found = self._call_tokenizer(text)
        else:
            found = _patterns(self.language)[0].findall(_fold(text, self.language))

        terms = self._terms
        if len(terms) > _CACHED_WORDS:
            terms.clear()
        if unseen := {word for word in found if word not in terms}:
            stem = stemmer_for(self.language) if self.stem else str
            terms.update({word: stem(self._clean(word)) for word in unseen})

        sentences: list[list[str]] = [[]]
        for word in found:
            if term := terms[word]:
                sentences[-1].append(term)
            elif word in _SENTENCE_ENDS and not self.custom:
                sentences.append([])
        return [self._with_ngrams(words) for words in sentences if words]

    def _clean(self, word: str) -> str:
        """The word as it is counted, before stemming; empty if it is discarded."""
        if self.custom:
            folded = _fold(word, self.language)
            return word if word.strip() and folded not in self.stopwords else ""
        if word in _SENTENCE_ENDS or _patterns(self.language)[1].fullmatch(word):
            return ""
        word = word.rstrip(".")
        bare = word.removesuffix("'s") if self.language == "english" else word
        return "" if word in self.stopwords or bare in self.stopwords else bare

    def _with_ngrams(self, words: list[str]) -> list[str]:
        low, high = self.ngrams
        if high == 1:
            return words
        return [
            "_".join(words[start : start + size])
            for start in range(len(words))
            for size in range(low, min(high, len(words) - start) + 1)
        ]

    def _call_tokenizer(self, text: str) -> list[str]:
        if self.tokenizer is None:
            raise ValueError(
                "This fit's corpus used your own tokenizer, which is not saved with it. Pass a "
                "Corpus instead of texts: Corpus.from_texts(texts, tokenizer=..., min_df=1), with "
                "the text options of the original."
            )
        return _word_list(self.tokenizer(text), "The result of tokenizer")

    def to_json(self) -> dict[str, Any]:
        """Everything but a user's tokenizer, as plain JSON values."""
        return {
            "version": VERSION,
            "language": self.language,
            "stopwords": sorted(self.stopwords),
            "stem": self.stem,
            "ngrams": list(self.ngrams),
            "custom_tokenizer": self.custom,
        }

    @classmethod
    def from_json(cls, saved: Any) -> "Recipe":
        """The inverse of `to_json`; ValueError if `saved` is damaged."""
        try:
            if saved["version"] != VERSION:
                raise ValueError(f"it has version {saved['version']!r:.20}; upgrade topica")
            kinds = {"stopwords": list, "stem": bool, "ngrams": list, "custom_tokenizer": bool}
            if wrong := [key for key, kind in kinds.items() if not isinstance(saved[key], kind)]:
                raise TypeError(f"{some(wrong)} has the wrong type")
            return cls(
                None if saved["language"] is None else language_name(saved["language"]),
                frozenset(_word_list(saved["stopwords"], "stopwords")),
                saved["stem"],
                _ngram_range(saved["ngrams"]),
                saved["custom_tokenizer"],
            )
        except (KeyError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"The saved text recipe cannot be read: {cause}") from error


def resolve_stopwords(stopwords: Any) -> list[str]:
    """The words meant by a language name, a collection of words, or None."""
    if stopwords is None or stopwords is False:
        return []
    if not isinstance(stopwords, str):
        return _word_list(stopwords, "stopwords")
    try:
        language = language_name(stopwords)
    except ValueError:
        raise ValueError(
            f"stopwords={stopwords!r:.60} is not a known language. To give the words themselves, "
            f"pass a list: stopwords={stopwords.replace(',', ' ').split()[:5]}."
        ) from None
    return stopwords_for(language)


def _word_list(words: Any, name: str) -> list[str]:
    if isinstance(words, str | bytes) or not isinstance(words, Iterable):
        raise TypeError(f"{name} must be a list of words, like ['oak', 'elm']; got {words!r:.60}.")
    words = list(words)
    if wrong := [word for word in words if not isinstance(word, str)]:
        raise TypeError(f"{name} must hold only strings, but has {some(wrong)}.")
    return words


def _ngram_range(ngrams: Any) -> tuple[int, int]:
    pair = tuple(ngrams) if isinstance(ngrams, tuple | list) else (1, ngrams)
    whole = all(isinstance(size, Integral) and not isinstance(size, bool) for size in pair)
    if not (whole and len(pair) == 2 and 1 <= pair[0] <= pair[1] <= MAX_NGRAM):
        raise ValueError(
            f"ngrams must be the longest length (2 gives words and pairs) or (shortest, longest), "
            f"from 1 to {MAX_NGRAM}; got {ngrams!r:.60}."
        )
    return int(pair[0]), int(pair[1])
