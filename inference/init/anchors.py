"""Anchor words, or keywords, in the leading eigenvectors of the co-occurrence matrix."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import softmax

from topica.inference.init.cooccurrence import (
    Cooccurrence,
    anchor_candidates,
    bootstrap_weights,
    recover_weights,
)
from topica.inference.runtime.sharding import sum_over_hosts

CLUSTER_SWEEPS = 40  # of EM, each three sparse products


def anchor_topics(
    counts: sparse.csr_array,
    num_topics: int,
    rng: np.random.Generator,
    keywords: Sequence[Sequence[int]] = (),
) -> np.ndarray:
    """p(topic | word) by anchor words (Arora et al. 2013); fewer than K rows if rank runs out."""
    pairs = Cooccurrence(counts, bootstrap_weights(counts, rng))
    marked = keyword_indicators(keywords, counts.shape[1])
    rows = _profiles(pairs, 2 * num_topics, marked, rng)
    candidates = anchor_candidates(counts, num_topics)
    rest = rows[candidates].astype(float)
    least = 1e-8 * np.square(rest).sum(1).max()
    # The root keeps one common keyword from drowning the more telling ones.
    blend = marked * np.sqrt(pairs.mass.T)
    corners = list(blend / blend.sum(1, keepdims=True) @ rows)
    if corners:
        rest -= rest @ np.linalg.pinv(corners) @ corners
    distance, basis = np.square(rest).sum(1), np.zeros((num_topics, rest.shape[1]))
    while len(corners) < num_topics and distance[farthest := distance.argmax()] > least:
        direction = rest[farthest] - basis @ rest[farthest] @ basis
        basis[len(corners)] = direction = direction / np.linalg.norm(direction)
        distance -= np.square(rest @ direction)
        corners.append(rows[candidates[farthest]])
    if not np.any(corners):
        return np.zeros((len(corners), counts.shape[1]))
    size = np.maximum(np.linalg.norm(corners, axis=1), 1e-12)
    unit = corners / size[:, None]
    weights = recover_weights(unit @ unit.T, rows @ unit.T) / size + 1e-9
    return (weights / weights.sum(1, keepdims=True)).T


def keyword_indicators(keywords: Sequence[Sequence[int]], num_words: int) -> np.ndarray:
    marked = np.zeros((len(keywords), num_words), np.float32)
    for row, columns in zip(marked, keywords, strict=True):
        row[list(columns)] = 1
    return marked


def _profiles(
    pairs: Cooccurrence, rank: int, marked: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each word's co-occurrence profile in the leading eigenvectors' space, (V, about rank).

    The profiles of the `marked` sets of words join that space, which a small theme may miss.
    """
    scale = pairs.mass**-0.5
    basis = rng.standard_normal((len(scale), rank + 10), np.float32)
    for _ in range(2):
        basis = _orthonormal(scale * pairs.times(scale * basis))
    image = pairs.times(scale * basis)
    leading = np.linalg.eigh((scale * basis).T @ image)[1][:, -rank:]
    if not len(marked):
        return image @ leading / pairs.mass
    basis = np.linalg.qr(np.hstack([basis @ leading, scale * pairs.times(marked.T)]))[0]
    return pairs.times(scale * basis) / pairs.mass


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis of the columns. Their Gram matrix gives one far faster than QR, at full rank."""
    if len(columns) > 10 * columns.shape[1]:
        exact = columns.astype(float)
        values, vectors = np.linalg.eigh(exact.T @ exact)
        if values[0] > 1e-9 * values[-1]:
            return (exact @ (vectors / np.sqrt(values))).astype(columns.dtype)
    return np.linalg.qr(columns)[0]


def refine_as_clusters(start: np.ndarray, counts: sparse.csr_array) -> np.ndarray:
    """`start` after EM with one topic a document.

    Mean-field shares of a few tokens follow each word's present topic, so words would stay where
    the anchors put them. A whole document moves its words together. It is scored against each
    cluster without itself (Asuncion et al. 2009), or its own rare words would hold it in place.
    """
    matrix = counts.astype(np.float32)
    squares, cubes, lengths = matrix.power(2), matrix.power(3), matrix.sum(1)[:, None]
    # Common words are expected in every topic, so that no cluster forms around one.
    prior = 0.3 + 0.3 * sum_over_hosts(matrix.sum(0)).astype(np.float32)[:, None] / len(start)
    logs = np.log(start + 0.1) - np.log((start + 0.1).sum(1, keepdims=True))
    members = softmax(matrix @ logs.T.astype(np.float32), axis=1)
    for _ in range(CLUSTER_SWEEPS):
        table = (sum_over_hosts(matrix.T @ members) + prior).astype(np.float32, copy=False)
        # Two terms of log(table - own counts), which then needs no non-zeros x topics array.
        inverse = 1 / table
        left_out = members * (squares @ inverse + members / 2 * (cubes @ np.square(inverse)))
        sizes = lengths * np.log(table.sum(0) - members * lengths)
        members = softmax(matrix @ np.log(table) - left_out - sizes, axis=1)
    return 0.98 * sum_over_hosts(matrix.T @ members).T + 0.02 * start
