"""Which topic each token of a document came from."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from topica.corpus.quoting import Quotation
from topica.display import highlighting
from topica.fitted import display
from topica.fitted.documents import Documents


class WordTopics(pd.DataFrame):
    """Shows in a notebook as highlighted text. Whatever is made from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["_page"]
    _page: str

    def _repr_html_(self) -> str:
        return self._page


def own_topics(fit: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each document's group or time (D,), and the topics of each (G, K, V). Often G is 1."""
    if hasattr(type(fit), "topic_word_by_time"):
        settings = fit.model.settings
        times = fit.fitted_docs.times(settings["time"], settings["period"])
        return np.asarray(times.codes), fit.topic_word_by_time
    if hasattr(type(fit), "topic_word_by_group") and hasattr(fit, "groups"):
        groups = fit.fitted_docs.factor(fit.model.settings["content"])
        return np.asarray(groups.codes), fit.topic_word_by_group
    return np.zeros(len(fit.doc_topic), int), fit.topic_word[None]


def in_vocabulary(quoted: Quotation, columns: Mapping[str, int]) -> tuple[Quotation, np.ndarray]:
    """The quotation with only the tokens that the fit knows, and their columns (N,)."""
    known = [i for i, word in enumerate(quoted.words) if word in columns]
    words, spans = [quoted.words[i] for i in known], [quoted.spans[i] for i in known]
    return quoted._replace(words=words, spans=spans), np.array([columns[w] for w in words], int)


def responsibilities(shares: np.ndarray, topic_word: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """p(topic | word, document), (N, K). A word that no topic has keeps the `shares` (K,)."""
    joint = shares * topic_word[:, columns].T
    total = joint.sum(1, keepdims=True)
    return np.divide(joint, total, out=np.tile(shares, (len(joint), 1)), where=total > 0)


def table(fit: Any, documents: Documents, id: Any) -> pd.DataFrame:
    row, (codes, topics) = documents.row_of(id), own_topics(fit)
    (quoted,) = documents.quotations(np.array([row]))
    quoted, columns = in_vocabulary(quoted, {word: j for j, word in enumerate(fit.vocabulary)})
    values = responsibilities(fit.doc_topic[row], topics[codes[row]], columns)
    result = WordTopics(values, pd.Index(quoted.words, name="word"), fit.topic_names)
    names = zip(display.given_names(fit), display.shown_words(fit, 3), strict=True)
    labels = [f"{k} {name or ', '.join(top)}" for k, (name, top) in enumerate(names)]
    result._page = highlighting.to_html(quoted.text, quoted.spans, values, labels)
    return result
