"""Starting topics, as expected counts of shape (K, V)."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds
from scipy.special import softmax

from topica.inference.data import blocks
from topica.inference.runtime import sharding
from topica.inference.runtime.sharding import summed

NAMES = ("anchors", "spectral", "resampled", "random", "svd")
SPECTRAL_WORDS = 10_000  # the most words that are tried as anchors, as in R stm
SAMPLE_NONZEROS = 8_000_000
SHORT = 30  # tokens a document, below which the anchors' topics are refined as clusters
CLUSTER_SWEEPS = 40


def starting_counts(init: Any, corpus: Any, num_topics: int, seed: int, signed: bool) -> np.ndarray:
    """`init` is one of NAMES, or a checked (K, V) array of weights. `corpus` is the counts."""
    rng = np.random.default_rng([seed, 1])
    if not isinstance(init, str):
        return init if signed else init / init.sum(1, keepdims=True) * corpus.sum() / len(init)
    if init == "svd":
        return _singular(blocks.in_memory(corpus), num_topics, rng, signed)
    counts, tokens = _sample(corpus), corpus.sum()
    found = np.zeros((0, counts.shape[1]))
    if init == "anchors":
        found = _anchored(counts, num_topics, rng)
    elif init != "random":
        # Whole rows are noisier than their leading eigenvectors, so less reweighting moves them.
        weight = _resampled(counts, rng, 64.0) if init == "resampled" else 1.0
        found = _spectral(counts, num_topics, weight)
    start = _completed(found, counts, num_topics, rng)
    if init == "anchors" and counts.dtype.kind in "iu" and tokens < SHORT * corpus.shape[0]:
        start = _clustered(start, counts)
    return start * (tokens / start.sum())


def _sample(corpus: Any) -> sparse.csr_array:
    """Runs of documents from all over a large corpus, with other processes' rows left empty.

    Every sum over these rows is then `summed` over the processes.
    """
    spread, rows = sharding.current(), np.arange(corpus.shape[0])
    step = math.ceil(corpus.nnz / SAMPLE_NONZEROS)
    if step == 1 and not spread.several_hosts:
        return blocks.in_memory(corpus)
    runs = np.random.default_rng(0).permutation(len(rows) // blocks.RUN + 1)
    rows = rows[runs[rows // blocks.RUN] % step == 0]
    own = np.isin(blocks.owners(rows, corpus.shape[0]), spread.own)
    part = corpus[rows[own]]
    indptr = part.indptr[np.append(0, np.cumsum(own))]
    return sparse.csr_array((part.data, part.indices, indptr), (len(rows), corpus.shape[1]))


def guided_counts(
    corpus: Any, num_topics: int, keywords: Sequence[Sequence[int]], seed: int
) -> np.ndarray:
    """The anchors' start, in which the first topics' corners are lists of columns."""
    counts, rng = _sample(corpus), np.random.default_rng([seed, 1])
    shares = _anchored(counts, num_topics, rng, keywords)
    marked = _indicators(keywords, counts.shape[1])
    owners = marked.sum(0)
    # A keyword belongs to its topics even where co-occurrence cannot tell them apart.
    shares *= np.where(owners > 0, 0.2, 1)
    shares[: len(marked)] += 0.8 * marked / np.maximum(owners, 1)
    return _completed(shares, counts, num_topics, rng)


def _completed(
    found: np.ndarray, counts: sparse.csr_array, num_topics: int, rng: np.random.Generator
) -> np.ndarray:
    """Counts from p(topic | word). Topics beyond those `found` start at random."""
    missing = rng.dirichlet(np.ones(num_topics), counts.shape[1]).T[len(found) :]
    shares = np.vstack([found, missing])
    shares = 0.95 * shares / np.maximum(shares.sum(0), 1e-12) + 0.05 / num_topics
    return shares * summed(counts.sum(0))


def _clustered(start: np.ndarray, counts: sparse.csr_array) -> np.ndarray:
    """`start` after EM with one topic a document.

    Mean-field shares of a few tokens follow each word's present topic, so words would stay where
    the anchors put them. A whole document moves its words together. It is scored against each
    cluster without itself (Asuncion et al. 2009), or its own rare words would hold it in place.
    """
    matrix = counts.astype(np.float32)
    squares, cubes, lengths = matrix.power(2), matrix.power(3), matrix.sum(1)[:, None]
    # Common words are expected in every topic, so that no cluster forms around one.
    prior = 0.3 + 0.3 * summed(matrix.sum(0))[:, None] / len(start)
    logs = np.log(start + 0.1) - np.log((start + 0.1).sum(1, keepdims=True))
    members = softmax(matrix @ logs.T.astype(np.float32), axis=1)
    for _ in range(CLUSTER_SWEEPS):
        table = (summed(matrix.T @ members) + prior).astype(np.float32)
        # Two terms of log(table - own counts), which then needs no non-zeros x topics array.
        own = members * (squares @ (1 / table) + members / 2 * (cubes @ table**-2))
        sizes = lengths * np.log(table.sum(0) - members * lengths)
        members = softmax(matrix @ np.log(table) - own - sizes, axis=1)
    return 0.98 * summed(matrix.T @ members).T + 0.02 * start


class _Cooccurrence:
    """The V x V matrix of word pairs, which is only ever multiplied by. `mass` is its row sums."""

    def __init__(self, counts: sparse.csr_array, weight: Any) -> None:
        self.matrix = matrix = counts.astype(np.float32)
        lengths = matrix.sum(1)
        # A token does not co-occur with itself; weights that are not counts have no such term.
        own = float(counts.dtype.kind in "iu")
        pairs = lengths * (lengths - own)
        self.weight = (weight / np.where(pairs > 0, pairs, np.inf)).astype("f4")
        self.diagonal = own * summed(matrix.T @ self.weight)[:, None]
        self.mass = np.maximum(summed(matrix.T @ (self.weight * (lengths - own)))[:, None], 1e-12)

    def times(self, block: np.ndarray) -> np.ndarray:
        spread = self.weight[:, None] * (self.matrix @ block)
        return summed(self.matrix.T @ spread) - self.diagonal * block


def _anchored(
    counts: sparse.csr_array,
    num_topics: int,
    rng: np.random.Generator,
    keywords: Sequence[Sequence[int]] = (),
) -> np.ndarray:
    """p(topic | word) by anchor words (Arora et al. 2013); fewer than K rows if rank runs out."""
    pairs = _Cooccurrence(counts, _resampled(counts, rng))
    marked = _indicators(keywords, counts.shape[1])
    rows = _profiles(pairs, 2 * num_topics, marked, rng)
    candidates = _candidates(counts, num_topics)
    rest = rows[candidates].astype(float)
    least = 1e-8 * np.square(rest).sum(1).max()
    # The root keeps one common keyword from drowning the more telling ones.
    blend = marked * np.sqrt(pairs.mass.T)
    corners = list(blend / blend.sum(1, keepdims=True) @ rows)
    if corners:
        rest -= rest @ np.linalg.pinv(corners) @ corners
    while len(corners) < num_topics:
        distance = np.einsum("ij,ij->i", rest, rest)
        farthest = distance.argmax()
        if distance[farthest] <= least:
            break
        corners.append(rows[candidates[farthest]])
        rest -= np.outer(rest @ rest[farthest] / distance[farthest], rest[farthest])
    if not np.any(corners):
        return np.zeros((len(corners), counts.shape[1]))
    size = np.maximum(np.linalg.norm(corners, axis=1), 1e-12)
    unit = corners / size[:, None]
    weights = _least_squares(unit @ unit.T, rows @ unit.T, lambda x: np.maximum(x, 0)) / size + 1e-9
    return (weights / weights.sum(1, keepdims=True)).T


def _resampled(
    counts: sparse.csr_array, rng: np.random.Generator, shape: float = 4.0
) -> np.ndarray:
    """Documents' weights: a mild Bayesian bootstrap, so that seeds give truly different starts."""
    return rng.gamma(shape, 1 / shape, counts.shape[0])


def _candidates(counts: sparse.csr_array, num_topics: int) -> np.ndarray:
    """The words that may be anchors. A rare word's row is mostly noise, and looks like a corner."""
    frequency = summed(np.bincount(counts.indices, minlength=counts.shape[1]))
    enough = np.sort(frequency)[::-1][min(len(frequency), 10 * num_topics) - 1]
    common = max(10, 0.005 * counts.shape[0])
    return np.flatnonzero(frequency >= max(1, min(common, enough)))


def _indicators(keywords: Sequence[Sequence[int]], num_words: int) -> np.ndarray:
    marked = np.zeros((len(keywords), num_words), np.float32)
    for row, columns in zip(marked, keywords, strict=True):
        row[list(columns)] = 1
    return marked


def _profiles(
    pairs: _Cooccurrence, rank: int, marked: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each word's co-occurrence profile in the leading eigenvectors' space, (V, about rank).

    The profiles of the `marked` sets of words join that space, which a small theme may miss.
    """
    scale = pairs.mass**-0.5
    basis = rng.standard_normal((len(scale), rank + 10), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(scale * pairs.times(scale * basis))[0]
    image = pairs.times(scale * basis)
    leading = np.linalg.eigh((scale * basis).T @ image)[1][:, -rank:]
    if not len(marked):
        return image @ leading / pairs.mass
    basis = np.linalg.qr(np.hstack([basis @ leading, scale * pairs.times(marked.T)]))[0]
    return pairs.times(scale * basis) / pairs.mass


def _spectral(counts: sparse.csr_array, num_topics: int, weight: Any) -> np.ndarray:
    """p(topic | word) by anchor words among whole co-occurrence rows, as R stm starts.

    It costs the sum of the documents' squared sizes, where `_anchored` costs K x the non-zeros.
    """
    pairs, size = _Cooccurrence(counts, weight), counts.shape[1]
    candidates = _candidates(counts, num_topics)
    totals = summed(counts.sum(0))
    candidates = candidates[np.argsort(-totals[candidates], kind="stable")[:SPECTRAL_WORDS]]
    weighted = (sparse.diags_array(pairs.weight) @ pairs.matrix).T.tocsr()

    def rows(words: np.ndarray) -> np.ndarray:
        found = summed((weighted[words] @ pairs.matrix).toarray())
        found[np.arange(len(words)), words] -= pairs.diagonal[words, 0]
        return found / pairs.mass[words]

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
    return _least_squares(anchors @ anchors.T, cross, _onto_simplex).T


def _least_squares(
    gram: np.ndarray, cross: np.ndarray, project: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Constrained weights of every row on the corners, (V, K), by accelerated projection."""
    step = 1 / np.linalg.eigvalsh(gram)[-1]
    best = ahead = project(cross @ np.linalg.pinv(gram, hermitian=True))
    for i in range(50):
        new = project(ahead - step * (ahead @ gram - cross))
        best, ahead = new, new + i / (i + 3) * (new - best)
    return best


def _onto_simplex(rows: np.ndarray) -> np.ndarray:
    excess = np.cumsum(-np.sort(-rows), axis=1) - 1
    return np.maximum(rows - (excess / np.arange(1, rows.shape[1] + 1)).max(1, keepdims=True), 0)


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
