"""Cleaning one corpus's texts, and reporting what that removed and what looks wrong."""

from collections import Counter
from collections.abc import Callable, Iterable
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
    Kind.STOP: "stop words",
    Kind.USER_STOP: "stop words",
    Kind.NUMBER: "numbers",
    Kind.ADDRESS: "links or handles",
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
        words: Counter[str] = Counter()
        removed: Counter[str] = Counter()
        kept = set()
        for term, kind, count in self.encoder.occurrences():
            if kind <= Kind.KEPT:
                words[term] += count
                if kind == Kind.KEPT:
                    kept.add(term.lower())
            elif kind in _CAUSES:
                removed[_CAUSES[kind]] += count
        written = words.total() + removed.total()
        # Stop words are about half of ordinary prose, so only a much larger loss is news.
        if 0 < words.total() < 0.2 * written:
            warn(
                f"Only {words.total()} tokens are left of {written} words. Numbers, symbols and "
                "stop words are removed: check stopwords=, or pass your own tokenizer=."
            )
        if words and not self.recipe.custom:
            _warn_if_unsegmented(words)
        if self.recipe.language and self._default_stopwords:
            _warn_if_foreign(words, written, self.recipe.language)

        analyser, totals = self.encoder.analyser, self.encoder.phrase_totals
        matched = analyser.user_stopwords.matched | {
            x for x, p in analyser.stop_phrases if totals[p]
        }
        unmatched = [x for x in self.recipe.user_stopwords if x not in matched]
        entries.warn_unmatched([x for x in unmatched if any(map(str.isalpha, x))], "stop words")
        entries.warn_unmatched([x for x, p in self._listed.items() if not totals[p]], "phrases")
        absent = [word for word in self.recipe.keep_words if word.lower() not in kept]
        entries.warn_unmatched(absent, "keep_words")
        return dict(removed)


def _warn_if_foreign(words: Counter[str], written: int, language: str) -> None:
    """Warn when many of the words that were kept are another language's function words."""
    commonest: Counter[str] = Counter()
    for word, count in words.most_common(300):
        commonest[word.lower()] += count
    hits: dict[str, Iterable[str]] = {}
    for other in installed_languages():
        shared = commonest.keys() & set(map(Splitter(other).fold, stopwords_for(other)))
        if other != language and len(shared) >= _FOREIGN_WORDS:
            hits[other] = [word for word, _ in commonest.most_common() if word in shared]
    shares = {other: sum(map(commonest.__getitem__, x)) / written for other, x in hits.items()}
    if shares and shares[other := max(shares, key=shares.__getitem__)] > _FOREIGN_SHARE:
        warn(
            f"Much of the text seems to be {other.title()}, but {language.title()} stop words were "
            f"removed, so {some(hits[other])} will head the topics. Pass language={other!r}."
        )


def _warn_if_unsegmented(words: Counter[str]) -> None:
    """Warn when whole phrases of a script written without spaces were taken as words."""
    import regex

    script = regex.compile(r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
    unspaced = [(w.split("_")[0], n) for w, n in words.items() if not w.isascii()]
    # Segmented Chinese and Japanese words are rarely over four characters; Thai ones are longer.
    runs = [
        (word, count)
        for word, count in unspaced
        if script.search(word) and len(word) > (4 if max(word) >= "\u3000" else 14)
    ]
    if runs and sum(len(w) * n for w, n in runs) > 0.3 * sum(len(w) * n for w, n in words.items()):
        warn(
            f"The text seems unsegmented: {some([max((w for w, _ in runs), key=len)])} was taken "
            "as one word. Pass a word segmenter as tokenizer= (jieba.lcut for Chinese, say), or "
            "put spaces between words."
        )
