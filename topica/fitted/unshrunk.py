"""Estimates of documents' shares that no prior has pulled towards the mean.

A document's word frequencies f have the mean ``shares @ topics``, so ``f @ A.T`` is unbiased for
any A with ``A @ topics.T = I`` (Arora, Ge, Koehler, Ma and Moitra 2016). One document's estimate is
noisy and may leave [0, 1], but a regression on them has its full size.
"""

from typing import Any

import numpy as np

from topica.corpus import Corpus, passages
from topica.corpus.storage import mapped
from topica.fitted import parts
from topica.fitted.adapters import ROWS_AT_ONCE
from topica.fitted.topics import Topics
from topica.inference.tracing.plan import Plan


def on_used_words(topic_word: np.ndarray, word_counts: np.ndarray) -> np.ndarray:
    """Topics (K, V) without the mass that smoothing gave to words that never occur."""
    used = topic_word * (word_counts > 0)
    return used / np.maximum(used.sum(1, keepdims=True), 1e-300)


def left_inverse(topics: np.ndarray, prevalence: np.ndarray, dead: np.ndarray) -> np.ndarray:
    """The A, (K, V), of least variance for the average document. Dead topics' rows are zero."""
    live, rates = topics[~dead], prevalence[~dead] @ topics[~dead]
    weighted = np.divide(live, rates, out=np.zeros_like(live), where=rates > 0)
    inverse = np.zeros_like(topics)
    inverse[~dead] = np.linalg.pinv(weighted @ live.T, 1e-10, hermitian=True) @ weighted
    return inverse


def estimate_shares(fit: Any, rows: Corpus, plan: Plan) -> np.ndarray | None:
    """(D, K) from the counts of the fitted `rows`; None unless the words mix known topics."""
    record = fit._record
    if record.signed or len(record.topic_word) < 2 or not plan.structure.topics_shape:
        return None
    on_disk = isinstance(record.doc_topic, np.memmap) and record.parents is None
    shape = len(record.lengths), len(record.topic_word)
    shares = (mapped.scratch if on_disk else np.zeros)(shape, np.float32)
    codes, topics = np.zeros(shape[0], int), record.topic_word[None]
    if plan.structure.grouped:
        if (wordings := _topics_by_group(fit)) is None:
            return None
        codes, topics = wordings
    prevalence, dead = record.doc_topic.mean(0), Topics._dead(fit)
    sides: list[tuple[np.ndarray, np.ndarray]] = [(np.arange(shape[0]), record.word_counts)]
    if record.corpus_recipes:  # each corpus's documents have only its words
        words = np.arange(len(record.vocabulary))
        sides = [
            (part.rows, record.word_counts * np.isin(words, part.columns))
            for part in (parts.Part.of(record, name) for name in record.corpus_recipes)
        ]
    for members, word_counts in sides:
        for code in np.unique(codes[members]):
            inverse = left_inverse(on_used_words(topics[code], word_counts), prevalence, dead)
            inverse = np.ascontiguousarray(inverse.T)
            own = members[codes[members] == code]
            for chunk in np.array_split(own, 1 + len(own) // ROWS_AT_ONCE):
                lengths = record.lengths[chunk, None]
                found = rows._rows[chunk] @ inverse / np.where(lengths > 0, lengths, 1)
                shares[chunk] = np.where(lengths > 0, found, prevalence * ~dead)
                mapped.release(shares)
    return passages.pooled(shares, record.parents, record.lengths).astype(np.float32, copy=False)


def _topics_by_group(fit: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's group or time, and the topics of each, (G, K, V), if the fit reports them."""
    settings = fit.model.settings
    if hasattr(type(fit), "topic_word_by_time") and "period" in settings:
        slices = fit.fitted_docs.times(settings["time"], settings["period"])
        return np.asarray(slices.codes), fit.topic_word_by_time
    if hasattr(type(fit), "topic_word_by_group") and settings.get("content"):
        groups = fit.fitted_docs.factor(settings["content"])
        return np.asarray(groups.codes), fit.topic_word_by_group
    return None
