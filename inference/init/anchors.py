"""Anchor words, or keywords, in the leading eigenvectors of the co-occurrence matrix."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from topica.inference.init.cooccurrence import (
    Cooccurrence,
    anchor_candidates,
    bootstrap_weights,
    recover_weights,
)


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
