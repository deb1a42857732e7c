"""Held-out perplexity by document completion (Wallach et al. 2009)."""

import hashlib
from typing import Any

import numpy as np
from scipy import sparse

from topica.analysis.inputs import as_corpus, columns_of
from topica.corpus import Corpus
from topica.corpus.messages import warn
from topica.fitted.topics import as_topics, check_count

_PRIOR = 0.1  # pseudo-count on each topic of a document
_UNIFORM = 1e-4  # mixed into every topic, so that no word has probability 0
_STEPS = 100
_BLOCK = 2**18  # non-zeros x topics in a block


def perplexity(fit: Any, held_out: Any, *, seed: int = 0) -> float:
    """How well the topics predict half of each unseen document from its other half.

    Only ``topic_word`` is read, and every model's shares are estimated the same way, so fits from
    different models and libraries can be compared if they have the same vocabulary.

    Parameters
    ----------
    fit : fit, Topics or (topic_word, vocabulary)
    held_out : Corpus, texts or token lists
        Documents that the fit has not seen. Words it lacks are left out, with a warning.
    seed : int
        Picks the halves. A document's split depends on its words and the seed alone, so every fit
        gets the same one, and repeating or reordering documents changes nothing.

    Returns
    -------
    float
        exp(-mean log probability of a scored token). Lower is better; uniform topics give V.
    """
    topics = as_topics(fit)
    topics._require_probabilities("perplexity")
    corpus = as_corpus(held_out, topics, "held_out")
    columns = columns_of(corpus.vocabulary, topics.vocabulary)
    known = np.flatnonzero(columns >= 0)
    seen, scored = (half[:, known] for half in halves(corpus, seed))
    total, kept = corpus.counts.sum(), seen.sum() + scored.sum()
    if not scored.sum():
        raise ValueError(
            f"No token is left to score: the fit knows {kept:.0f} of the {total:.0f} held out. "
            "Give more documents, and check that letter case and stemming match the fit."
        )
    if kept < total:
        warn(
            f"{total - kept:.0f} of {total:.0f} held-out tokens are unknown to the fit and are not "
            "scored. Compare perplexities only between fits with the same vocabulary."
        )
    log_probability = complete(smoothed(topics.topic_word)[:, columns[known]], seen, scored)
    return float(np.exp(-log_probability.sum() / scored.sum()))


def smoothed(topic_word: np.ndarray) -> np.ndarray:
    """Topics (K, V) with a trace of the uniform distribution."""
    return (1 - _UNIFORM) * topic_word + _UNIFORM / topic_word.shape[1]


def has_whole_counts(corpus: Corpus) -> bool:
    """Whether the corpus holds tokens that can be dealt out, rather than weights."""
    return not (corpus.counts.data % 1).any()


def halves(corpus: Corpus, seed: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Deal each token to one of two (D, V) matrices by a fair coin."""
    from scipy.stats import binom

    if not has_whole_counts(corpus):
        raise ValueError("perplexity needs whole counts, and this corpus holds fractional weights.")
    counts, salt = corpus.counts, f"{check_count(seed, 'seed', 0)} "
    digests = (hashlib.sha256((salt + word).encode()).digest()[:8] for word in corpus.vocabulary)
    word_keys = np.frombuffer(b"".join(digests), "<u8")
    entry_keys = _scramble(word_keys[counts.indices] + counts.data.astype(np.uint64))
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(entry_keys)])
    doc_keys = _scramble(np.diff(running[counts.indptr]))
    bits = _scramble(entry_keys ^ np.repeat(doc_keys, np.diff(counts.indptr)))
    uniform = ((bits >> np.uint64(12)) + 0.5) / 2**52

    first = (uniform > 0.5).astype(np.float64)
    several = counts.data != 1
    first[several] = binom.ppf(uniform[several], counts.data[several], 0.5)
    seen, scored = (
        sparse.csr_array((data, counts.indices, counts.indptr), counts.shape, copy=True)
        for data in (first, counts.data - first)
    )
    seen.eliminate_zeros()
    scored.eliminate_zeros()
    return seen, scored


def complete(
    topic_word: np.ndarray, seen: sparse.csr_array, scored: sparse.csr_array
) -> np.ndarray:
    """The (D,) log probabilities of ``scored``, under topic shares estimated from ``seen``."""
    word_topic = np.ascontiguousarray(topic_word.T)
    num_docs, num_topics = seen.shape[0], len(topic_word)
    block_of = (seen.indptr[:-1].astype(np.int64) + scored.indptr[:-1]) * num_topics // _BLOCK
    result = np.empty(num_docs)
    for rows in np.split(np.arange(num_docs), np.flatnonzero(np.diff(block_of)) + 1):
        shares, block = _fold_in(word_topic, seen[rows]), scored[rows].tocoo()
        probability = np.einsum("nk,nk->n", shares[block.row], word_topic[block.col])
        result[rows] = np.bincount(block.row, block.data * np.log(probability), len(rows))
    return result


def _fold_in(word_topic: np.ndarray, counts: sparse.csr_array) -> np.ndarray:
    """Topic shares (D, K) by EM, with the topics fixed."""
    sizes, columns = np.diff(counts.indptr), word_topic[counts.indices]
    shares = np.full((len(sizes), word_topic.shape[1]), 1 / word_topic.shape[1])
    ratio = counts.copy()
    for _ in range(_STEPS):
        ratio.data = counts.data / np.einsum("nk,nk->n", shares.repeat(sizes, axis=0), columns)
        shares = shares * (ratio @ word_topic) + _PRIOR
        shares /= shares.sum(1, keepdims=True)
    return shares


def _scramble(x: np.ndarray) -> np.ndarray:
    """SplitMix64's output function (Steele, Lea and Flood 2014)."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
