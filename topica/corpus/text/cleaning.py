"""Cleaning one corpus's texts, and reporting what that removed and what looks wrong."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from topica.corpus.messages import some, warn
from topica.corpus.text import entries
from topica.corpus.text.analyser import Phrase
from topica.corpus.text.languages import installed_languages, stopwords_for
from topica.corpus.text.phrases import TextSample
from topica.corpus.text.recipe import Recipe
from topica.corpus.text.splitters import Kind, Splitter

_CAUSES = {
    "stop words": (Kind.STOP, Kind.USER_STOP),
    "numbers": (Kind.NUMBER,),
    "links or handles": (Kind.ADDRESS,),
}
# Function words are 30 to 55% of prose, and two languages' lists share under a tenth of that.
_FOREIGN_SHARE, _FOREIGN_WORDS = 0.15, 5


class Cleaner:
    """The text options of `Corpus.from_texts`, checked, and an encoder that applies them.

    `sample` is called only if phrases are to be learned.
    """

    def __init__(
        self, sample: Callable[[], TextSample], phrases: Any = None, **options: Any
    ) -> None:
        recipe = Recipe.build(**options)
        self._default_stopwords = options.get("stopwords", True) is True
        self._listed: dict[str, Phrase] = {}
        if isinstance(phrases, bool | np.bool_) and phrases:
            self.encoder = recipe.encoder()
            self.recipe = recipe.with_phrases(self.encoder.learn_phrases(sample().texts))
            return
        if phrases is not None and not isinstance(phrases, bool | np.bool_):
            self._listed = recipe.parse_phrases(phrases)
        self.recipe = recipe.with_phrases(self._listed.values())
        self.encoder = self.recipe.encoder()

    def explain_empty(self, text: str | None) -> str:
        if text is None:
            return "missing text"
        if not text.strip():
            return "empty text"
        if self.recipe.ngrams[0] > 1:
            return "no n-gram fits"
        return "only stop words, numbers or symbols"

    def report(self) -> dict[str, int]:
        """Warn of what looks wrong in the texts so far, and count the tokens lost, by cause."""
        encoder = self.encoder
        counted = encoder.totals(Kind.WORD, Kind.KEPT)
        removed = {cause: int(encoder.totals(*kinds).sum()) for cause, kinds in _CAUSES.items()}
        left = int(counted.sum())
        written = left + sum(removed.values())
        # Stop words are about half of ordinary prose, so only a much larger loss is news.
        if 0 < left < 0.2 * written:
            warn(
                f"Only {left} tokens are left of {written} words. Numbers, symbols and "
                "stop words are removed: check stopwords=, or pass your own tokenizer=."
            )
        if not self.recipe.custom:
            _warn_if_unsegmented(encoder.terms, counted)
        if self.recipe.language and self._default_stopwords:
            _warn_if_foreign(encoder.terms, counted, written, self.recipe.language)

        totals = encoder.phrase_totals
        matched = {x for x, phrase in encoder.analyser.stop_phrases if totals[phrase]}
        matched |= encoder.analyser.user_stopwords.matched
        unmatched = [x for x in self.recipe.user_stopwords if x not in matched]
        entries.warn_unmatched([x for x in unmatched if any(map(str.isalpha, x))], "stop words")
        entries.warn_unmatched([x for x, p in self._listed.items() if not totals[p]], "phrases")
        kept = {encoder.terms[i].lower() for i in np.flatnonzero(encoder.totals(Kind.KEPT))}
        absent = [word for word in self.recipe.keep_words if word.lower() not in kept]
        entries.warn_unmatched(absent, "keep_words")
        return {cause: count for cause, count in removed.items() if count}


@cache
def _function_words(language: str) -> frozenset[str]:
    return frozenset(map(Splitter(language).fold, stopwords_for(language)))


def _warn_if_foreign(terms: list[str], counts: np.ndarray, written: int, language: str) -> None:
    """Warn when many of the words that were kept are another language's function words."""
    commonest: Counter[str] = Counter()
    for i in np.argsort(-counts, kind="stable")[: min(300, np.count_nonzero(counts))].tolist():
        commonest[terms[i].lower()] += int(counts[i])
    hits = {
        other: [word for word in commonest if word in _function_words(other)]
        for other in installed_languages()
        if other != language
    }
    shares = {
        other: sum(commonest[word] for word in words) / written
        for other, words in hits.items()
        if len(words) >= _FOREIGN_WORDS
    }
    if shares and shares[other := max(shares, key=shares.__getitem__)] > _FOREIGN_SHARE:
        warn(
            f"Much of the text seems to be {other.title()}, but {language.title()} stop words were "
            f"removed, so {some(hits[other])} will head the topics. Pass language={other!r}."
        )


def _warn_if_unsegmented(terms: list[str], counts: np.ndarray) -> None:
    """Warn when whole phrases of a script written without spaces were taken as words."""
    import regex

    script = regex.compile(r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
    unspaced = [(w.split("_")[0], counts[i]) for i, w in enumerate(terms) if not w.isascii()]
    # Segmented Chinese and Japanese words are rarely over four characters; Thai ones are longer.
    runs = [
        (word, count)
        for word, count in unspaced
        if count and script.search(word) and len(word) > (4 if max(word) >= "\u3000" else 14)
    ]
    if runs and sum(len(w) * n for w, n in runs) > 0.3 * (counts @ list(map(len, terms))):
        warn(
            f"The text seems unsegmented: {some([max((w for w, _ in runs), key=len)])} was taken "
            "as one word. Pass a word segmenter as tokenizer= (jieba.lcut for Chinese, say), or "
            "put spaces between words."
        )
