"""The scores of a topic-word array, the same for every library."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

import topica
from libraries.worker import Record


def score(
    topic_word: np.ndarray,
    vocabulary: list[str],
    train: sparse.csr_matrix,
    held_out: sparse.csr_matrix | None,
) -> Record:
    """NPMI on the training documents, and perplexity on the held-out ones if there are any."""
    topics = topica.Topics(topic_word, vocabulary)
    npmi = topica.coherence(topics, topica.Corpus.from_matrix(train, vocabulary))
    scores = {"npmi": float(npmi.mean(skipna=False))}
    if held_out is not None:
        corpus = topica.Corpus.from_matrix(held_out, vocabulary)
        scores["perplexity"] = float(topica.perplexity(topics, corpus))
    return scores


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between each row of `a` and each row of `b`. A row of zeros resembles nothing."""
    a, b = (m / np.maximum(np.linalg.norm(m, axis=1, keepdims=True), 1e-30) for m in (a, b))
    return a @ b.T


def aligned_cosine(a: np.ndarray, b: np.ndarray) -> float:
    """Mean cosine between the rows of two (K, V) arrays, under the best one-to-one matching."""
    cosine = cosines(a, b)
    return float(cosine[linear_sum_assignment(cosine, maximize=True)].mean())
