"""Starting topics, as expected counts of shape (K, V)."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

NAMES = ("anchors", "random", "svd")


def starting_counts(
    init: Any, counts: sparse.csr_array, num_topics: int, seed: int, signed: bool
) -> np.ndarray:
    """`init` is one of NAMES, or a checked (K, V) array of weights."""
    rng = np.random.default_rng([seed, 1])
    if not isinstance(init, str):
        return init if signed else init / init.sum(1, keepdims=True) * counts.sum() / len(init)
    if init == "svd":
        return _singular(counts, num_topics, rng, signed)
    found = (
        _anchored(counts, num_topics, rng) if init == "anchors" else np.zeros((0, counts.shape[1]))
    )
    # Topics beyond what the co-occurrences can support start at random.
    missing = rng.dirichlet(np.ones(num_topics), counts.shape[1]).T[len(found) :]
    shares = np.vstack([found, missing])
    shares = 0.95 * shares / np.maximum(shares.sum(0), 1e-12) + 0.05 / num_topics
    return shares * counts.sum(0)


def _anchored(counts: sparse.csr_array, num_topics: int, rng: np.random.Generator) -> np.ndarray:
    """p(topic | word) by anchor words (Arora et al. 2013); fewer than K rows if rank runs out."""
    rows = _cooccurrence_rows(counts, 2 * num_topics, rng)
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    # A rare word's row is mostly noise, and would look like a corner.
    enough = np.sort(frequency)[::-1][min(len(frequency), 10 * num_topics) - 1]
    common = max(10, 0.005 * counts.shape[0])
    candidates = np.flatnonzero(frequency >= max(1, min(common, enough)))
    rest, anchors = rows[candidates].astype(float), []
    least = 1e-8 * np.square(rest).sum(1).max()
    for _ in range(num_topics):
        distance = np.einsum("ij,ij->i", rest, rest)
        farthest = distance.argmax()
        if distance[farthest] <= least:
            break
        anchors.append(candidates[farthest])
        rest -= np.outer(rest @ rest[farthest] / distance[farthest], rest[farthest])
    if not anchors:
        return np.zeros((0, counts.shape[1]))
    weights = _nonnegative_fit(rows, rows[anchors]) + 1e-9
    return (weights / weights.sum(1, keepdims=True)).T


def _cooccurrence_rows(counts: sparse.csr_array, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Each word's co-occurrence profile in the leading eigenvectors' space, (V, rank).

    The V x V matrix is only ever multiplied by. Documents are reweighted at random, a mild
    Bayesian bootstrap, so that seeds give truly different starts.
    """
    matrix = counts.astype(np.float32)
    lengths = matrix.sum(1)
    # A token does not co-occur with itself; weights that are not counts have no such term.
    own = float(counts.dtype.kind in "iu")
    pairs = lengths * (lengths - own)
    weight = (rng.gamma(4.0, 0.25, len(lengths)) / np.where(pairs > 0, pairs, np.inf)).astype("f4")
    diagonal = own * (matrix.T @ weight)[:, None]
    mass = np.maximum((matrix.T @ (weight * (lengths - own)))[:, None], 1e-12)
    scale = mass**-0.5

    def times(block: np.ndarray) -> np.ndarray:
        return matrix.T @ (weight[:, None] * (matrix @ block)) - diagonal * block

    basis = rng.standard_normal((matrix.shape[1], rank + 10), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(scale * times(scale * basis))[0]
    image = times(scale * basis)
    vectors = np.linalg.eigh((scale * basis).T @ image)[1]
    return image @ vectors[:, -rank:] / mass


def _nonnegative_fit(rows: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Non-negative least squares of every row on the corners, by accelerated projection."""
    size = np.linalg.norm(corners, axis=1)
    corners = corners / size[:, None]
    gram, cross = corners @ corners.T, rows @ corners.T
    step = 1 / np.linalg.eigvalsh(gram)[-1]
    best = ahead = np.maximum(cross @ np.linalg.pinv(gram, hermitian=True), 0)
    for i in range(50):
        new = np.maximum(ahead - step * (ahead @ gram - cross), 0)
        best, ahead = new, new + i / (i + 3) * (new - best)
    return best / size


def _singular(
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
        first = rng.standard_normal(min(counts.shape))
        _, values, vectors = svds(counts.astype(float), num_topics, v0=first)
    topics = (values[:, None] * vectors)[np.argsort(-values)]
    return topics if signed else np.abs(topics) + 1e-3 * np.abs(topics).mean()
