"""Estimates of documents' shares that no prior has pulled towards the mean.

A document's word frequencies f have the mean ``shares @ topics``, so ``f @ A.T`` is unbiased for
any A with ``A @ topics.T = I`` (Arora, Ge, Koehler, Ma and Moitra 2016). One document's estimate is
noisy and may leave [0, 1], but a regression on them has its full size.

The topics were fitted to these same words, and smoothed, which would inflate effects where words
are rare. So A is calibrated: the tokens that the fit gives to topic k have the mean estimate e_k.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from topica.corpus import Corpus, passages
from topica.corpus.storage import mapped
from topica.fitted import parts
from topica.fitted.adapters import ROWS_AT_ONCE
from topica.fitted.inversion import left_inverse, on_used_words
from topica.fitted.record import Record
from topica.fitted.topics import Topics
from topica.inference.data import blocks
from topica.inference.runtime import sharding
from topica.inference.tracing.plan import Plan

MOST_WORK = 4e8  # non-zeros times topics; a larger corpus is calibrated on a sample
CELLS_AT_ONCE = 2**17  # non-zeros times topics, which then stay in the cache
THREADS, LEAST_THREADED = 4, 1e7  # the latter counts non-zeros times topics


def estimate_shares(fit: Any, rows: Corpus, plan: Plan, size: int) -> np.ndarray | None:
    """(D, K) from the fitted `rows`, read `size` at a time; None unless they mix known topics."""
    record = fit._record
    if record.signed or len(record.topic_word) < 2 or not plan.structure.topics_shape:
        return None
    on_disk = isinstance(record.doc_topic, np.memmap) and record.parents is None
    shape = len(record.lengths), len(record.topic_word)
    shares = (mapped.scratch if on_disk else np.zeros)(shape, np.float32)
    codes, topics = np.zeros(shape[0], int), record.topic_word[None]
    if plan.feeding("group"):  # layers are no groups: their topics average to `topic_word`
        if (wordings := _topics_by_group(fit)) is None:
            return None
        codes, topics = wordings
    prevalence, dead = Topics._prevalence(fit), Topics._dead(fit)
    stride, mixing = 1 + int(rows._rows.nnz * shape[1] / MOST_WORK), np.zeros((shape[1], shape[1]))
    tokens = np.zeros(shape[1])
    # In a cluster, each process reads its own devices' documents alone.
    owners = blocks.owners(np.arange(shape[0]), shape[0])
    is_local = np.isin(owners, sharding.current().local_shards)
    for members, group_topics in _alike(record, codes, topics):
        inverse = np.ascontiguousarray(left_inverse(group_topics, prevalence, dead).T)
        sampled, fitted, single = [], [], inverse.astype(np.float32)
        for chunk in _chunks(members[is_local[members]], min(size, ROWS_AT_ONCE)):
            counts = sparse.csr_array(rows._rows[chunk])
            # A row that pairs several corpora gets a part from the words of each.
            shares[chunk] += _product(counts, single) / np.maximum(
                record.lengths[chunk, None], 1e-300
            )
            parents = chunk if record.parents is None else record.parents[chunk]
            sampled.append(counts[::stride])
            fitted.append(record.doc_topic[parents[::stride]])
            mapped.release(shares, record.doc_topic)
        if sampled:  # at once, since each call costs topics x words
            given = _expected_counts(sparse.vstack(sampled, "csr"), np.vstack(fitted), group_topics)
            mixing, tokens = mixing + given @ inverse, tokens + given.sum(1)
    mixing, tokens = sharding.sum_over_hosts(mixing), sharding.sum_over_hosts(tokens)
    calibration = np.linalg.pinv(mixing / np.maximum(tokens, 1e-300)[:, None] * ~dead[:, None])
    for chunk in _chunks(np.arange(shape[0])):
        has_words = record.lengths[chunk, None] > 0
        calibrated = sharding.sum_over_hosts(shares[chunk]) @ calibration
        shares[chunk] = np.where(has_words, calibrated, prevalence) * ~dead
        mapped.release(shares)
    return passages.pooled(shares, record.parents, record.lengths).astype(np.float32, copy=False)


def _product(counts: sparse.csr_array, matrix: np.ndarray) -> np.ndarray:
    """SciPy's product waits on memory, and releases the interpreter."""
    if counts.nnz * matrix.shape[1] < LEAST_THREADED:
        return np.asarray(counts.astype(matrix.dtype) @ matrix)
    parts = np.array_split(np.arange(counts.shape[0]), THREADS)
    with ThreadPoolExecutor(THREADS) as pool:
        return np.vstack(
            [*pool.map(lambda rows: counts[rows].astype(matrix.dtype) @ matrix, parts)]
        )


def _alike(
    record: Record, codes: np.ndarray, topics: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of each group, in each of any stacked corpora, and their topics (K, V)."""
    corpora: list[tuple[np.ndarray, np.ndarray]] = [(np.arange(len(codes)), record.word_counts)]
    if record.corpus_recipes:  # each corpus's documents have only its words
        words = np.arange(len(record.vocabulary))
        corpora = [
            (part.rows, record.word_counts * np.isin(words, part.columns))
            for part in (parts.Part.of(record, name) for name in record.corpus_recipes)
        ]
    for members, word_counts in corpora:
        for code in np.unique(codes[members]):
            yield members[codes[members] == code], on_used_words(topics[code], word_counts)


def _chunks(rows: np.ndarray, size: int = ROWS_AT_ONCE) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _expected_counts(counts: Any, shares: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """Each word's tokens in each topic, (K, V), given the documents' shares (n, K)."""
    left, right = shares.astype(np.float32), np.ascontiguousarray(topics.T, np.float32)
    docs, step = (
        np.repeat(np.arange(len(left)), np.diff(counts.indptr)),
        1 + CELLS_AT_ONCE // len(topics),
    )
    rates = np.empty(counts.nnz, np.float32)
    for start in range(0, counts.nnz, step):
        span = slice(start, start + step)
        rates[span] = np.einsum(
            "nk,nk->n", left.take(docs[span], 0), right.take(counts.indices[span], 0)
        )
    ratios = np.divide(counts.data, rates, out=np.zeros(counts.nnz), where=rates > 0)
    return (
        topics
        * (sparse.csr_array((ratios, counts.indices, counts.indptr), counts.shape).T @ shares).T
    )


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
