"""Starts from whole co-occurrence rows, and from a singular value decomposition."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from topica.inference.init.cooccurrence import Cooccurrence, anchor_candidates, recover_weights
from topica.inference.runtime.sharding import sum_over_hosts

SPECTRAL_WORDS = 10_000  # the most words that are tried as anchors, as in R stm
PARTS = 4  # of a product, for threads; words are dealt in turn, since the frequent cost most


def spectral_topics(counts: sparse.csr_array, num_topics: int, weight: Any) -> np.ndarray:
    """p(topic | word) by anchor words among whole co-occurrence rows, as R stm starts.

    It costs the sum of the documents' squared sizes, where `anchor_topics` costs K x the non-zeros.
    """
    pairs, size = Cooccurrence(counts, weight), counts.shape[1]
    candidates = anchor_candidates(counts, num_topics)
    totals = sum_over_hosts(counts.sum(0))
    candidates = candidates[np.argsort(-totals[candidates], kind="stable")[:SPECTRAL_WORDS]]
    weighted = (sparse.diags_array(pairs.weight) @ pairs.matrix).T.tocsr()

    def rows(words: np.ndarray) -> np.ndarray:
        parts = [words[i::PARTS] for i in range(min(PARTS, len(words)))]
        with ThreadPoolExecutor(PARTS) as pool:  # SciPy's product releases the interpreter
            products = list(pool.map(lambda x: (weighted[x] @ pairs.matrix).toarray(), parts))
        rows = np.empty((len(words), size), products[0].dtype)
        for i, product in enumerate(products):
            rows[i::PARTS] = product
        rows = sum_over_hosts(rows)
        rows[np.arange(len(words)), words] -= pairs.diagonal[words, 0]
        return rows / pairs.mass[words]

    distance = np.zeros(size)
    for words in np.array_split(candidates, 1 + len(candidates) * size // 2**22):
        distance[words] = np.square(rows(words)).sum(1)
    least, corners, basis = 1e-5 * distance.max(), list[Any](), np.zeros((0, size))
    while len(corners) < num_topics and distance.max() > least:
        corners.append(rows(np.array([distance.argmax()]))[0].astype(float))
        rest = corners[-1] - basis @ corners[-1] @ basis
        basis = np.vstack([basis, rest / np.linalg.norm(rest)])
        distance -= np.square(pairs.times(basis[-1:].T) / pairs.mass)[:, 0]
    if not corners:
        return basis
    anchors = np.array(corners)
    cross = pairs.times(anchors.T) / pairs.mass
    return recover_weights(anchors @ anchors.T, cross, _onto_simplex).T


def _onto_simplex(rows: np.ndarray) -> np.ndarray:
    excess = np.cumsum(-np.sort(-rows), axis=1) - 1
    return np.maximum(
        rows - (excess / np.arange(1, rows.shape[1] + 1, dtype=rows.dtype)).max(1, keepdims=True), 0
    )


def singular_topics(
    counts: sparse.csr_array, num_topics: int, rng: np.random.Generator, signed: bool
) -> np.ndarray:
    """Right singular vectors times their values; for non-negative topics, their sizes."""
    if num_topics > min(counts.shape):
        raise ValueError(
            f"a singular value decomposition of {counts.shape[0]} documents and "
            f"{counts.shape[1]} words has at most {min(counts.shape)} topics, not {num_topics}"
        )
    if num_topics == min(counts.shape):  # beyond ARPACK, and no larger than a factor
        _, values, vectors = np.linalg.svd(counts.toarray(), full_matrices=False)
    else:
        from scipy.sparse.linalg import svds

        first = rng.standard_normal(min(counts.shape))
        _, values, vectors = svds(counts.astype(float), num_topics, v0=first)
    topics = (values[:, None] * vectors)[np.argsort(-values)]
    return topics if signed else np.abs(topics) + 1e-3 * np.abs(topics).mean()
